"""How good a policy each control method learns with no settings, by its exact value.

Usage: python benchmarks/defaults.py [methods] [on_policy] [hidden_rewards]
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
ON_POLICY = (
    tabrl.Sarsa,
    tabrl.ExpectedSarsa,
    tabrl.NStepSarsa,
    tabrl.SarsaLambda,
    tabrl.MonteCarloControl,
    tabrl.Reinforce,
    tabrl.ActorCritic,
)
MARSH = """
S..#....H.
.#.#.##...
.#...H#.#.
.H##..#.#.
....#...#.
##..H.#...
....#.#H.G
"""


def stockroom(room=12):
    """In costs, for ever: order stock, and pay to hold it and for each sale that is lost."""

    def outcomes(stock, order):
        for demand, chance in enumerate([0.15, 0.25, 0.3, 0.2, 0.1]):
            left = stock + order - demand
            cost = 6 * (order > 0) + order + 0.4 * max(left, 0) + 8 * max(-left, 0)
            yield chance, max(left, 0), cost

    def orders(stock):
        return range(room - stock + 1)

    return tabrl.MDP.from_function(0, orders, outcomes, discount=0.99, in_costs=True)


def held_out():
    """Return the tasks that played no part in choosing the defaults of ``ON_POLICY``."""
    return {
        "Marsh": tabrl.problems.gridworld(MARSH, slip=0.2, discount=0.99),
        "Stockroom": stockroom(),
        "Car rental": tabrl.problems.car_rental(capacity=10, max_move=3, discount=0.99),
    }


def usual():
    return {name: tabrl.MDP.from_gymnasium(env, discount=0.99) for name, env in TASKS.items()}


def in_nine_of_ten(shares):
    percent = 100 * np.quantile(shares, 0.9, method="inverted_cdf")
    return f"{percent:,.{1 if percent < 100 else 0}f}%"


def loss(mdp, method, steps):
    result = tabrl.learn(mdp, method, steps=steps, runs=RUNS, seed=SEED)
    return in_nine_of_ten(result.loss / abs(result.optimum))


def methods():
    models = usual().values()
    heading("Loss that nine runs in ten stay within", "Method|Steps|" + "|".join(TASKS))
    for kind in METHODS.values():
        if kind.controls and not kind.continuing and kind not in ON_POLICY:
            steps = {tabrl.ModelBased: 300_000, tabrl.DynaQ: 1_000_000}.get(kind, 3_000_000)
            line(f"`{kind.__name__}`", f"{steps:,}", *(loss(mdp, kind(), steps) for mdp in models))


def on_policy():
    models = usual() | held_out()
    for steps in 3_000_000, 300_000:
        heading(f"The on-policy methods at {steps:,} steps", "Method|" + "|".join(models))
        for kind in ON_POLICY:
            line(f"`{kind.__name__}`", *(loss(mdp, kind(), steps) for mdp in models.values()))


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
    run_sections(methods, on_policy, hidden_rewards)
