"""Time and memory from a Parquet log to a full estimate, each size in a fresh process.

    python benchmarks/log_speed.py [--rows 1e6 --rows 1e7] [--states 1e5]

The model is random: 4 actions with 5 outcomes each. Episodes end by chance or are cut at 50 steps. Prints Markdown.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import tabrl

ACTIONS, OUTCOMES, LIMIT, ENDING, DISCOUNT = 4, 5, 50, 0.02, 0.95


def write_log(path: Path, rows: int, states: int) -> None:
    """Write a log of the uniform policy, a step of all episodes at a time, so that episodes are interleaved."""
    rng = np.random.default_rng(0)
    successor, pay = (
        rng.integers(states, size=(states, ACTIONS, OUTCOMES)),
        rng.random((states, ACTIONS)),
    )
    episode = np.arange(round(rows * ENDING / (1 - (1 - ENDING) ** LIMIT)))
    state, steps = rng.integers(states, size=len(episode)), []
    for step in range(LIMIT):
        action, ends = rng.integers(ACTIONS, size=len(state)), rng.random(len(state)) < ENDING
        after = successor[state, action, rng.integers(OUTCOMES, size=len(state))]
        reward = pay[state, action] + rng.normal(size=len(state))
        columns = {
            "episode": episode,
            "step": step,
            "state": state,
            "action": action,
            "reward": reward,
        }
        steps.append(
            pl.DataFrame(
                columns | {"next_state": after, "terminated": ends, "behavior_prob": 1 / ACTIONS}
            )
        )
        episode, state = episode[~ends], after[~ends]
    pl.concat(steps).write_parquet(path)


def measure(path: Path, states: int) -> str:
    policy = np.random.default_rng(1).dirichlet(np.ones(ACTIONS), states)
    began = time.perf_counter()
    log = tabrl.Log.from_table(path)
    read = time.perf_counter()
    tabrl.estimate(log, policy, discount=DISCOUNT)
    done = time.perf_counter()
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return f"| {len(log):,} | {states:,} | {read - began:.1f} | {done - read:.1f} | {done - began:.1f} | {peak:.2f} |"


def in_fresh_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=float, action="append")
    parser.add_argument("--states", type=float, default=1e5)
    arguments = parser.parse_args()
    print(
        "| Rows | States | Reading (s) | Estimate (s) | Total (s) | Peak memory (GB) |\n"
        + "| --- " * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.parquet")
        write_log(path, 1000, 10)
        measure(path, 10)  # fills the cache of compiled code
        for rows in arguments.rows or (2.5e6, 5e6, 1e7):
            in_fresh_process(write_log, path, int(rows), int(arguments.states))
            print(in_fresh_process(measure, path, int(arguments.states)), flush=True)


if __name__ == "__main__":
    main()
