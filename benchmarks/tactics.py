"""What each tactic of the default solver is worth: a model's time with it, and without.

Usage: python benchmarks/tactics.py
"""

import hard_models
import numpy as np
import workloads
from timing import best_time, heading, line

import tabrl
from tabrl.planning.tactics import Tactic

AVERAGE = {"average": True}


def family(make, *settings):
    m = make(*settings)
    return tabrl.MDP.from_pairs(m.s_idx, m.a_idx, m.P, m.R, discount=m.gamma)


def stages(n=20_000):
    """A model without cycles, in which each action skips a few states ahead."""
    rng = np.random.default_rng(0)
    successors = np.minimum(np.arange(n)[:, None, None] + rng.integers(1, 9, (n, 2, 2)), n - 1)
    return hard_models.model(successors, 0.5, -rng.random((n, 2)), terminal=[n - 1])


def retries(n=20_000, width=4):
    """A line of small components, in each of which a step seldom fails to move on."""
    rng = np.random.default_rng(0)
    s = np.arange(n)
    again = s // width * width + (s + 1) % width
    onward = np.minimum(s[:, None] + rng.integers(width, 3 * width, (n, 2)), n - 1)
    successors = np.stack([onward, again[:, None].repeat(2, 1)], 2)
    return hard_models.model(successors, [0.95, 0.05], -rng.random((n, 2)), terminal=[n - 1])


MODELS = {
    "tiny": (lambda: family(workloads.tiny), {}),
    "dense": (lambda: family(workloads.dense, 500), {}),
    "garnet": (lambda: family(workloads.garnet, 60_000), {}),
    "maze": (lambda: family(workloads.maze, 250), {}),
    "network": (lambda: family(workloads.network), {}),
    "retries": (retries, {}),
    "stages": (stages, {}),
    "lake": (lambda: hard_models.lake(10_000), {}),
    "plateau": (lambda: hard_models.plateau(10_000), {}),
    "river, average": (lambda: hard_models.river(3000), AVERAGE),
    "gambler": (lambda: hard_models.gambler(10_000), {}),
    "lollipop, average": (lambda: hard_models.lollipop(10_000), AVERAGE),
    "diffusion, average": (lambda: hard_models.diffusion(10_000), AVERAGE),
}
NEEDED_BY = {
    Tactic.ONE_CALL: "tiny",
    Tactic.ACTION_ELIMINATION: "dense",
    Tactic.POLICY_SWEEPS: "garnet",
    Tactic.TOPOLOGICAL_ORDER: "stages",
    Tactic.GAUSS_SEIDEL: "retries",
    Tactic.IMPROVEMENT_SWEEPS: "gambler",
    Tactic.ATTRACTOR: "maze",
    Tactic.SHORTCUT: "river, average",
    Tactic.VALUE_ORDER: "lake",
    Tactic.ORDERED_ELIMINATION: "gambler",
    Tactic.CHAIN_SWEEPS: "plateau",
    Tactic.SPARSE_ELIMINATION: "lollipop, average",
    Tactic.BICGSTAB: "network",
    Tactic.MULTIGRID: "diffusion, average",
}


def seconds(mdp, method, criterion):
    return best_time(lambda: tabrl.solve(mdp, method, **criterion))


if __name__ == "__main__":
    heading("Tactics", "Tactic|Model|States|With it, s|Without, s|Gain")
    for tactic in Tactic:
        make, criterion = MODELS[NEEDED_BY[tactic]]
        mdp = make()
        with_it = seconds(mdp, tabrl.Adaptive(), criterion)
        without = seconds(mdp, tabrl.Adaptive(without=tactic), criterion)
        gain = f"{without / with_it:.1f}×"
        line(f"`{tactic}`", NEEDED_BY[tactic], f"{len(mdp.states):,}", with_it, without, gain)
