"""Rerun every benchmark, each in a process of its own, and print Markdown. Keep the machine idle.

Usage: python benchmarks/run_all.py [--logs N]
"""

import argparse
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SCRIPTS = (
    "qvbs",
    "hard_models",
    "features",
    "own_methods",
    "rollouts",
    "cluster",
    "large_models",
    "solvers",
    "tactics",
    "learners",
    "waiting",
    "limits",
    "sensitivity",
    "log_speed",
    "growth",
    "defaults",
)
PACKAGES = (
    "tabrl",
    "numba",
    "numpy",
    "scipy",
    "polars",
    "gymnasium",
    "jax",
    "quantecon",
    "stormpy",
    "mdpsolver",
    "dynaplex",
    "mdpax",
)


def run(script, *arguments):
    """Return whether a script succeeded. One that fails does not stop the others."""
    print(f"\n## {script}.py", flush=True)
    path = Path(__file__).with_name(f"{script}.py")
    return subprocess.run([sys.executable, path, *arguments]).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", default="200", help="for each case of the coverage study")
    logs = parser.parse_args().logs
    versions = (f"{name} {version(name)}" for name in PACKAGES)
    print(f"Python {platform.python_version()}", *versions, sep=", ")
    commands = [*([script] for script in SCRIPTS), ["coverage_study", "--logs", logs]]
    failed = [command[0] for command in commands if not run(*command)]
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
