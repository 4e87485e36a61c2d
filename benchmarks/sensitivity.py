"""Time the draws of a small model, and the ranges of models with 2,000 states.

Usage: python benchmarks/sensitivity.py [draws] [ranges]
"""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import best_time, heading, line, run_sections

import tabrl

PAVEMENT = Path(__file__).parents[1] / "tests/uncertainty/tables/pavement_counts.csv"
SHARES = {"excellent": 0.2, "good": 0.3, "fair": 0.25, "poor": 0.15, "failed": 0.1}
STATES = 2000


def draws():
    heading("10,000 draws of the pavement model", "Criterion|Seconds|Target")
    mdp = tabrl.MDP.from_table(PAVEMENT, discount=0.96, start=SHARES)
    for name, average in ("discounted", False), ("average", True):
        line(name, best_time(partial(tabrl.sensitivity, mdp, average=average, draws=10_000)), 0.2)


def random_model(actions, outcomes, reach):
    """Each outcome is within ``reach`` states, round a ring."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(STATES * actions), actions)
    pair = np.repeat(np.arange(len(state)), outcomes)
    next_state = (state[pair] + rng.integers(-reach, reach + 1, len(pair))) % STATES
    P = sparse.csr_array((rng.random(len(pair)), (pair, next_state)), (len(state), STATES))
    R = rng.random(len(state))
    return tabrl.MDP.from_pairs(state, action, P, R, discount=0.95, normalize=True)


def all_ranges(mdp):
    doubts = tabrl.sensitivity(mdp)
    assert not doubts.to_frame()["low"].has_nulls()
    return doubts.discount_range


def ranges():
    heading("Every range of 2,000 states, and the discount's", "Model|Numbers|Seconds|Target")
    models = {
        "scattered": random_model(actions=8, outcomes=10, reach=STATES),
        "local": random_model(actions=4, outcomes=5, reach=10),
    }
    for name, mdp in models.items():
        numbers = len(mdp.pairs) + mdp.outcome_count
        line(name, f"{numbers:,}", best_time(partial(all_ranges, mdp), repeats=1), 5)


if __name__ == "__main__":
    run_sections(draws, ranges)
