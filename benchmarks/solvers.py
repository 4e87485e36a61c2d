"""Time ``tabrl.solve`` with no settings beside the best peer at its best, and print Markdown.

Usage: python benchmarks/solvers.py [families] [shuffled] [discounts] [further] [storm] [large]

tabrl proves each state's error within 1e-6 of its own scale. A peer need only aim at 1e-6 of the
largest value. Times are wall times, the best of a few fresh solves, each solver in a forked
process of its own. A peer is stopped at LIMIT seconds, or once it has lost to another peer. Each
model meets the winner of a wider search, and then ten settings of the peers.
"""

import multiprocessing
import signal
import statistics
import sys
import threading
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import peers
import psutil
import scipy.sparse as sp
import workloads
from timing import heading, run_sections

import tabrl

LIMIT = 10.0
LISTS = 8_000_000  # transitions past which peers that load from Python lists are left out
HEADER = (
    "Model|States|Transitions|Best peer|Peer, s|tabrl, s|Lead|One thread, s|Lead|"
    "Load and solve: peer, s|tabrl, s"
)


class Timing(NamedTuple):
    load: float
    solve: float
    values: np.ndarray


def timed(adapter, method, m, tolerance, limit=LIMIT):
    """Return the best of a few loads and solves, or None if the first solve passed the limit."""

    def child():
        began, runs = time.perf_counter(), 0
        while runs == 0 or time.perf_counter() - began < (1.5 if runs < 5 else 0.1):
            start = time.perf_counter()
            solve = adapter(m)
            # Its default action ends this process, even in native code.
            signal.setitimer(signal.ITIMER_REAL, limit)
            loaded = time.perf_counter()
            values = solve(method, tolerance)
            solved = time.perf_counter()
            signal.setitimer(signal.ITIMER_REAL, 0)
            sender.send(Timing(loaded - start, solved - loaded, None if runs else values))
            runs += 1
            del solve  # so that the next load reuses its memory; fresh pages can cost much

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process, runs = context.Process(target=child), []
    process.start()
    sender.close()
    try:
        while True:
            runs.append(receiver.recv())
    except EOFError:
        process.join()
    return (
        Timing(min(run.load for run in runs), min(run.solve for run in runs), runs[0].values)
        if runs
        else None
    )


def ours(m):
    mdp = tabrl.MDP.from_pairs(m.s_idx, m.a_idx, m.P, m.R, discount=m.gamma)

    def solve(options, _):
        solution = tabrl.solve(mdp, **options)
        return solution.values if solution.gain is None else solution.gain

    return solve


def row(name, m, candidates, **options):
    """Print a model's line, and return the lead. A peer that errs tenfold does not count."""
    both, one = (timed(ours, options | {"threads": threads}, m, None, 60) for threads in (None, 1))
    tolerance, best, label = 1e-6 * abs(both.values).max(), None, "none in time"
    for adapter, method in dict.fromkeys(candidates):
        timing = timed(
            adapter, method, m, tolerance, max(1.2 * best.solve, 0.05) if best else LIMIT
        )
        if timing and (error := abs(timing.values - both.values).max() / tolerance) > 10:
            print(
                f"{name}: {adapter.__name__} {method}, {timing.solve:.3g} s, "
                f"errs by {error:.0f}e-6",
                file=sys.stderr,
            )
        elif timing and (best is None or timing.solve < best.solve):
            best, label = timing, f"{adapter.__name__} {method}"
    peer, over = best or Timing(0, LIMIT, None), "" if best else "> "
    cells = [name, f"{m.n_states:,}", f"{m.P.nnz:,}", label, f"{over}{peer.solve:.3g}"]
    for timing in (both, one):
        cells += [f"{timing.solve:.3g}", f"{over}{peer.solve / timing.solve:.1f}×"]
    print(
        "|",
        " | ".join(
            [*cells, f"{over}{peer.load + peer.solve:.3g}", f"{both.load + both.solve:.3g}"]
        ),
        "|",
        flush=True,
    )
    return peer.solve / both.solve


def table(title, leads):
    heading(title, HEADER)
    leads = list(leads)
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.1f}×, least {min(leads):.1f}×.")


def searched(name, m):
    candidates = [peers.BEST.get(name, (peers.quantecon, "mpi-50")), *peers.DISCOUNTED]
    return row(
        name, m, [pair for pair in candidates if m.P.nnz < LISTS or pair[0] is peers.quantecon]
    )


def families():
    table("Seven families", (searched(name, m) for name, m in suite(workloads.LARGE)))


def suite(sizes=workloads.SEARCHED):
    for name, make in workloads.SUITE.items():
        yield name, make(sizes[name]) if name in sizes else make()


def shuffled():
    table(
        "States numbered at random", (searched(name, workloads.shuffled(m)) for name, m in suite())
    )


def discounts():
    for gamma in (0.9, 0.9999):
        table(f"Discount {gamma}", (searched(name, replace(m, gamma=gamma)) for name, m in suite()))


def further():
    table("Further families", (searched(name, make()) for name, make in workloads.FURTHER.items()))


def storm():
    def lines():
        methods = ("default", "pi", "sound")
        yield row(
            "maze, discount 1",
            workloads.maze(300, gamma=1),
            [(peers.storm_total, how) for how in methods],
        )
        for name, size in {
            "garnet": 50_000,
            "inventory": 80,
            "tandem": 100,
            "forest": 100_000,
        }.items():
            yield row(
                f"{name}, average",
                workloads.SUITE[name](size),
                [(peers.storm_average, "default")],
                average=True,
            )

    table("Discount 1 and average reward, beside Storm", lines())


def large(states=10_000_000, actions=2, outcomes=5):
    """Build and solve a random model, and watch the memory beyond the caller's arrays."""
    rng, pairs = np.random.default_rng(0), states * actions
    p = rng.random((pairs, outcomes))
    p /= p.sum(axis=1, keepdims=True)
    arrays = (
        p.ravel(),
        rng.integers(states, size=p.size, dtype=np.int32),
        np.arange(pairs + 1, dtype=np.int32) * outcomes,
    )
    P, R = sp.csr_array(arrays, shape=(pairs, states)), rng.random(pairs)
    s_idx, a_idx = np.divmod(np.arange(pairs), actions)
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    mdp = tabrl.MDP.from_pairs(s_idx, a_idx, P, R, discount=0.99)
    built = time.perf_counter()
    tabrl.solve(mdp)
    solved = time.perf_counter()
    done.set()
    size, extra = (
        sum(array.nbytes for array in (*arrays, R, s_idx, a_idx)),
        max(resident) - resident[0],
    )
    heading(
        "A large model",
        "States|Transitions|Build, s|Solve, s|Caller's arrays, GB|Peak on top, GB|Ratio",
    )
    print(
        f"| {states:,} | {P.nnz:,} | {built - began:.2f} | {solved - built:.2f} | "
        f"{size / 1e9:.2f} | ",
        end="",
    )
    print(f"{extra / 1e9:.2f} | {extra / size:.2f} |")


def warm_up():
    """Compile and import everything once, before any process is forked."""
    for m in (
        workloads.garnet(5000),
        workloads.tandem(100),
        workloads.maze(60),
        workloads.tiny(),
        workloads.dense(9, 2),
    ):
        ours(m)({}, None)
    ours(workloads.maze(60, gamma=1))({}, None)
    ours(workloads.tandem(20))({"average": True}, None)
    for m in (workloads.tiny(), workloads.dense(9, 2)):
        for adapter, method in peers.BEST.values():
            adapter(m)(method, 1e-3)


if __name__ == "__main__":
    warm_up()
    run_sections(families, shuffled, discounts, further, storm, large)
