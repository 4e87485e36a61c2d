"""How good a policy each control method learns with no settings, by its exact value. Prints Markdown.

Usage: python benchmarks/defaults.py
"""

import gymnasium
import numpy as np
from timing import heading, line

import tabrl
from tabrl.learning.methods import METHODS

RUNS = 40
TASKS = {
    "FrozenLake 8x8": gymnasium.make("FrozenLake8x8-v1"),
    "Slippery cliff": gymnasium.make("CliffWalkingSlippery-v1"),
    "Rainy Taxi": gymnasium.make("Taxi-v4", is_rainy=True),
}


def loss(mdp, method, steps):
    best = tabrl.solve(mdp).start_value
    learned = tabrl.learn(mdp, method, steps=steps, runs=RUNS, seed=2027).start_value
    percent = 100 * np.quantile((best - learned) / abs(best), 0.9, method="inverted_cdf")
    return f"{abs(percent):,.{1 if percent < 100 else 0}f}%"


if __name__ == "__main__":
    models = [tabrl.MDP.from_gymnasium(env, discount=0.99) for env in TASKS.values()]
    heading("Loss that nine runs in ten stay within", "Method|Steps|" + "|".join(TASKS))
    for kind in METHODS.values():
        if kind.controls and not kind.continuing:
            steps = {tabrl.ModelBased: 300_000, tabrl.DynaQ: 1_000_000}.get(kind, 3_000_000)
            line(f"`{kind.__name__}`", f"{steps:,}", *(loss(mdp, kind(), steps) for mdp in models))
