"""How good a policy each control method learns with no settings, by its exact value.

Usage: python benchmarks/defaults.py [methods] [hidden_rewards]
"""

import gymnasium
import numpy as np
from hidden_rewards import HELD_OUT, TUNED, as_environment, as_simulator, losses
from timing import heading, line, run_sections

import tabrl
from tabrl.learning.methods import METHODS

RUNS = 40
SEED = 2027
TASKS = {
    "FrozenLake 8x8": gymnasium.make("FrozenLake8x8-v1"),
    "Slippery cliff": gymnasium.make("CliffWalkingSlippery-v1"),
    "Rainy Taxi": gymnasium.make("Taxi-v4", is_rainy=True),
}


def in_nine_of_ten(shares):
    percent = 100 * np.quantile(shares, 0.9, method="inverted_cdf")
    return f"{percent:,.{1 if percent < 100 else 0}f}%"


def loss(mdp, method, steps):
    result = tabrl.learn(mdp, method, steps=steps, runs=RUNS, seed=SEED)
    return in_nine_of_ten(result.loss / abs(result.optimum))


def methods():
    models = [tabrl.MDP.from_gymnasium(env, discount=0.99) for env in TASKS.values()]
    heading("Loss that nine runs in ten stay within", "Method|Steps|" + "|".join(TASKS))
    for kind in METHODS.values():
        if kind.controls and not kind.continuing:
            steps = {tabrl.ModelBased: 300_000, tabrl.DynaQ: 1_000_000}.get(kind, 3_000_000)
            line(f"`{kind.__name__}`", f"{steps:,}", *(loss(mdp, kind(), steps) for mdp in models))


def hidden_rewards():
    columns = "Task|As a model|As a simulator|As an environment|With `exploring=0`|`QLearning`"
    heading("The default learner where a small reward hides a large one", columns)
    for name, make in (TUNED | HELD_OUT).items():
        mdp = make()
        sources = mdp, as_simulator(mdp), as_environment(mdp)
        found = [losses(mdp, source, RUNS, SEED) for source in sources]
        for method in tabrl.ModelBased(exploring=0), tabrl.QLearning():
            found.append(losses(mdp, mdp, RUNS, SEED, method))
        line(name, *map(in_nine_of_ten, found))


if __name__ == "__main__":
    run_sections(methods, hidden_rewards)
