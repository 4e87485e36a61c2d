"""Rerun every benchmark, each in a process of its own, and print Markdown. Keep the machine idle.

Usage: python benchmarks/run_all.py
"""

import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SCRIPTS = (
    "learners",
    "features",
    "solvers",
    "qvbs",
    "hard_models",
    "tactics",
    "large_models",
    "limits",
    "sensitivity",
    "waiting",
    "growth",
    "log_speed",
    "defaults",
    "coverage_study",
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
)

if __name__ == "__main__":
    print(
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    )
    for script in SCRIPTS:
        print(f"\n## {script}.py", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py")], check=True)
