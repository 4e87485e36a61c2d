"""From rules to the answer, beside programs that are written by hand for each model.

Usage: python benchmarks/large_models.py [building] [lost_sales] [savings] [peers]

Times leave out compiling, except where a column says so. Each job with a figure for memory runs in
a process of its own.
"""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import by_hand
import numpy as np
from timing import heading, line, run_sections, timed

import tabrl
from tabrl import MDP


def rules_of(problem, **settings):
    """Return the arguments with which a built-in problem calls ``MDP.from_function``."""
    build = MDP.from_function
    MDP.from_function = staticmethod(lambda *functions, **options: (functions, options))
    try:
        return problem(**settings)
    finally:
        MDP.from_function = staticmethod(build)


def tandem(size=700):
    """Two queues in series, with three speeds of service."""

    def actions(_):
        return range(3)

    def outcomes(state, speed):
        first, second = state
        cost = first + 2.0 * second + 5.0 * speed
        service = 0.2 + 0.1 * speed
        yield 0.3, (min(first + 1, size), second), cost
        yield service, (first - 1, second + 1) if first and second < size else state, cost
        yield 0.7 - service, (first, max(second - 1, 0)), cost

    return ((0, 0), actions, outcomes), {"discount": 0.99, "in_costs": True}


def repairs(machines=16):
    """Machines that fail one at a time. A state is the set of failed ones, as bits."""
    rates = np.linspace(0.01, 0.04, machines)

    def actions(_):
        return range(machines)

    def outcomes(failed, repaired):
        left = 1.0
        for machine in range(machines):
            bit = 1 << machine
            p = rates[machine] if not failed & bit else 0.3 * (machine == repaired)
            left -= p
            yield p, failed ^ bit, -1.0 * (failed & bit > 0)
        yield left, failed, 0.0

    return (0, actions, outcomes), {"discount": 0.99}


def building():
    heading("Building", "Model|States|Outcomes|Plain, s|Compiled, s|Gain|Compiling, s")
    models = {
        "lost sales, lead time 5": rules_of(tabrl.problems.lost_sales, lead=5),
        "tandem queues": tandem(),
        "repairs": repairs(),
    }
    for name, (functions, options) in models.items():

        def build(compiled, functions=functions, options=options):
            return MDP.from_function(*functions, **options | {"compiled": compiled})

        first = timed(lambda: build(True))
        fast = min(timed(lambda: build(True)) for _ in range(3))
        slow = timed(lambda: build(False))
        mdp = build(True)
        sizes = f"{len(mdp.states):,}", f"{mdp.outcome_count:,}"
        line(name, *sizes, slow, fast, f"{slow / fast:.0f}×", first - fast)


def answer(name, settings, criterion):
    """Return the answer, the model's sizes, the seconds to build and to solve, and peak GB."""
    functions, options = rules_of(getattr(tabrl.problems, name), **settings)
    options["compiled"] = True
    small = {"lost_sales": {"lead": 4}, "savings": {"assets": 150, "incomes": 20}}[name]
    warm_functions, _ = rules_of(getattr(tabrl.problems, name), **small)
    tabrl.solve(MDP.from_function(*warm_functions, **options), **criterion)
    # Nothing can be reached from a terminal start, so this only compiles.
    dry = MDP.from_function(*functions, **options, terminal=[functions[0]])
    if dry.recomputed is not None:
        nothing = np.empty(0, np.uint32)
        dry.outcomes_of(nothing)
        dry.recomputed.write_means(nothing, nothing, *np.zeros((3, 0)))
    found = []
    built = timed(lambda: found.append(MDP.from_function(*functions, **options)))
    solved = timed(lambda: found.append(tabrl.solve(found[0], **criterion)))
    mdp, solution = found
    return solution.start_value, len(mdp.states), mdp.outcome_count, built, solved, peak_memory()


def peak_memory():
    """Return this process's, in GB. ``getrusage`` would count that of the one that started it."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def race(label, hand_written, *job):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        value, states, outcomes, built, solved, peak = pool.submit(answer, *job).result()
    theirs = timed(hand_written)
    sizes = f"{states:,}", f"{outcomes:,}"
    ratio = f"{(built + solved) / theirs:.1f}×"
    line(label, *sizes, f"{value:.5f}", built, solved, peak, theirs, ratio)


COLUMNS = "States|Transitions|Answer|Build, s|Solve, s|Peak, GB|By hand, s|Time over that"


def lost_sales():
    heading("Lost sales at penalty 4", f"Lead time|{COLUMNS}")
    by_hand.lost_sales(2)
    for lead in range(2, 8):
        job = "lost_sales", {"lead": lead}, {"average": True}
        race(lead, lambda lead=lead: by_hand.lost_sales(lead), *job)


def savings():
    heading("Savings", f"Assets × incomes|{COLUMNS}")
    by_hand.savings(20, 5)
    for size in (200, 25), (1000, 100):
        job = "savings", dict(zip(("assets", "incomes"), size)), {}
        race("{:,} × {}".format(*size), lambda size=size: by_hand.savings(*size), *job)


# Each peer is tried with these settings, and its best cold time and best warm time are shown.
PEER_SETTINGS = {
    "dynaplex": [(5,), (10,), (30,)],  # sweeps for each improvement
    # States in a batch, and devices. On two it fails if the batches divide the states evenly.
    "mdpax": [(1000, 1), (100, 2), (1000, 2)],
}


def in_own_process(*arguments):
    """Return the cost that a library finds, and its seconds cold and warm."""
    command = [sys.executable, Path(__file__).with_name("large_peers.py"), *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, text=True).split()[-3:]]


def best_of(runs):
    costs, colds, warms = zip(*runs)
    return costs[0], min(colds), min(warms)


def peers():
    columns = "Lead time|Penalty|Peer|Its answer|Warm, s|tabrl|Lead|Cold, s|tabrl|Lead"
    heading("Lost sales beside other libraries", columns)
    for case in (4, 4), (5, 4), (5, 9):
        # The first of these may also fill the cache of tabrl's own kernels.
        cost, my_cold, my_warm = best_of(in_own_process("tabrl", *case, 0) for _ in range(3))
        for peer, settings in PEER_SETTINGS.items():
            runs = (in_own_process(peer, *case, 1e-6 * cost, *each) for each in settings)
            theirs, cold, warm = best_of(runs)
            warm_cells = warm, my_warm, f"{warm / my_warm:.1f}×"
            line(*case, peer, f"{theirs:.5f}", *warm_cells, cold, my_cold, f"{cold / my_cold:.1f}×")


if __name__ == "__main__":
    run_sections(building, lost_sales, savings, peers)
