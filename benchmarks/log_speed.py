"""Time and memory from a Parquet log to a full estimate, each size in a fresh process.

    python benchmarks/log_speed.py [--rows 1e6 --rows 1e7] [--states 1e5]

The model is random: 4 actions with 5 outcomes each. Episodes end by chance or are cut at 50 steps.
Prints Markdown.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import tabrl

ACTIONS = 4
OUTCOMES = 5  # of each action
LIMIT = 50  # steps
ENDING = 0.02  # the chance at each step
DISCOUNT = 0.95
COLUMNS = ["Rows", "States", "Reading (s)", "Estimate (s)", "Total (s)", "Peak memory (GB)"]


def write_log(path: Path, rows: int, states: int) -> None:
    """Write a log of the uniform policy, a step at a time, so that its episodes are interleaved."""
    rng = np.random.default_rng(0)
    successor = rng.integers(states, size=(states, ACTIONS, OUTCOMES))
    mean_reward = rng.random((states, ACTIONS))
    mean_length = (1 - (1 - ENDING) ** LIMIT) / ENDING
    episode = np.arange(round(rows / mean_length))
    state = rng.integers(states, size=len(episode))
    steps = []
    for step in range(LIMIT):
        action = rng.integers(ACTIONS, size=len(state))
        terminated = rng.random(len(state)) < ENDING
        next_state = successor[state, action, rng.integers(OUTCOMES, size=len(state))]
        columns = {
            "episode": episode,
            "step": step,
            "state": state,
            "action": action,
            "reward": mean_reward[state, action] + rng.normal(size=len(state)),
            "next_state": next_state,
            "terminated": terminated,
            "behavior_prob": 1 / ACTIONS,
        }
        steps.append(pl.DataFrame(columns))
        episode = episode[~terminated]
        state = next_state[~terminated]
    pl.concat(steps).write_parquet(path)


def measure(path: Path, states: int) -> list[str]:
    """Return a row of the table."""
    policy = np.random.default_rng(1).dirichlet(np.ones(ACTIONS), states)
    began = time.perf_counter()
    log = tabrl.Log.from_table(path)
    read = time.perf_counter()
    tabrl.estimate(log, policy, discount=DISCOUNT)
    done = time.perf_counter()
    seconds = [f"{span:.1f}" for span in (read - began, done - read, done - began)]
    return [f"{len(log):,}", f"{states:,}", *seconds, f"{peak_bytes() / 1e9:.2f}"]


def peak_bytes() -> int:
    """Return the most memory that this process has held, on Linux."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def in_fresh_process[T](function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("--rows", type=float, action="append")
    parser.add_argument("--states", type=float, default=1e5)
    arguments = parser.parse_args()
    states = int(arguments.states)

    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.parquet")
        write_log(path, rows=20_000, states=1000)
        measure(path, states=1000)  # fills the cache of compiled code
        for rows in arguments.rows or (2.5e6, 5e6, 1e7):
            in_fresh_process(write_log, path, int(rows), states)
            print_row(in_fresh_process(measure, path, states))


if __name__ == "__main__":
    main()
