"""Time whole commands, from a warm cache of compiled code and from an empty one. Prints Markdown.

Usage: python benchmarks/waiting.py [warm] [cold] [first_use] [overhead]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import best_time, heading, line, run_sections, timed

EXAMPLES = Path(__file__).parent.parent / "examples"
SOLVE = f"solve {shlex.quote(str(EXAMPLES / 'maintenance.csv'))} --discount 0.95"
FIRST_EXAMPLE = (
    "compare cliff-walking sarsa q-learning expected-sarsa --alpha 0.1,0.3,0.5 "
    "--epsilon 0.1 --episodes 500 "
    "--runs 1000 --out cliff"
)


def command(arguments, *, cold=False):
    """Run a command in a new folder, which with ``cold`` also holds its cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        program = [sys.executable, "-m", "tabrl", *shlex.split(arguments)]
        subprocess.run(program, cwd=folder, env=environment, check=True, capture_output=True)


def warm():
    heading("Whole commands, warm", "Command|Seconds")
    commands = {"--help": "--help", "list": "list", "solve` of a small file`": SOLVE}
    commands |= {
        "learn cliff-walking q-learning": "learn cliff-walking q-learning",
        "compare` of the README`": FIRST_EXAMPLE,
    }
    for name, arguments in commands.items():
        line(
            f"`tabrl {name}`".replace("``", ""),
            best_time(lambda arguments=arguments: command(arguments)),
        )
    line("`tabrl reproduce all`", best_time(lambda: command("reproduce all --out gallery"), 1))


def cold():
    heading("Whole commands, with nothing compiled yet", "Command|Seconds")
    line("`tabrl compare` of the README", timed(lambda: command(FIRST_EXAMPLE, cold=True)))
    line("`tabrl solve` of a small file", timed(lambda: command(SOLVE, cold=True)))


def first_use():
    from tabrl.learning.methods import METHODS

    times = {}
    for name, kind in METHODS.items():
        code = (
            "import time, tabrl; mdp = tabrl.problems."
            f"{'access_control' if kind.continuing else 'cliff_walking'}(); "
            f"began = time.perf_counter(); tabrl.learn(mdp, tabrl.{kind.__name__}(), steps=1000, "
            f"policy={None if kind.controls else 'uniform'!r}); print(time.perf_counter() - began)"
        )
        with tempfile.TemporaryDirectory() as folder:
            environment, began = os.environ | {"NUMBA_CACHE_DIR": folder}, time.perf_counter()
            call = float(subprocess.check_output([sys.executable, "-c", code], env=environment))
            times[name] = call, time.perf_counter() - began
    heading(
        "A method's first use, with nothing compiled yet",
        "Method|The call, s|With imports and the model, s",
    )
    slowest = sorted(times, key=times.get, reverse=True)
    for name in slowest[:3]:
        line(name, *times[name])
    line(f"The fastest of the other {len(slowest) - 3}", *times[slowest[-1]])


def overhead():
    import tabrl

    heading("Warm calls on a tiny model", "Call|Milliseconds")
    grid, method = tabrl.problems.gridworld_5x5(), tabrl.QLearning()
    line("`solve`", 1e3 * best_time(lambda: tabrl.solve(grid), 200))
    line("`learn`, 100 steps", 1e3 * best_time(lambda: tabrl.learn(grid, method, steps=100), 200))


if __name__ == "__main__":
    run_sections(warm, cold, first_use, overhead)
