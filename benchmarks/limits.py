"""Time the best policy within two limits, on unlike models of 10,000 states.

Each pair gets two random measures. Each limit lies a third of the way from what the unlimited
policy uses to the least that any policy can, so both bind.

Usage: python benchmarks/limits.py [totals] [steps]
"""

import hard_models
import numpy as np
from timing import heading, line, run_sections, timed

import tabrl

STATES = 10_000
MEASURES = ("first", "second")


def garnet(states, discount, actions=4, branching=5):
    rng = np.random.default_rng(0)
    successors = rng.integers(states, size=(states, actions, branching))
    probability = rng.dirichlet(np.ones(branching), (states, actions))
    return hard_models.model(successors, probability, rng.random((states, actions)), discount)


def measured(mdp):
    """Return a model with two more columns, read from a table as a user's would be."""
    rng = np.random.default_rng(1)
    outcomes = np.diff(mdp.first_outcome)
    columns = {name: np.repeat(rng.random(len(outcomes)), outcomes) for name in MEASURES}
    table = mdp.to_frame().with_columns(**columns)
    return tabrl.MDP.from_table(table, discount=mdp.discount, measures=MEASURES)


def binding_limits(mdp, **criterion):
    used = tabrl.solve(mdp, **criterion).measures
    least = {
        name: tabrl.solve(mdp, objective=name, maximize=False, **criterion).start_value
        for name in MEASURES
    }
    return {name: (2 * used[name] + least[name]) / 3 for name in MEASURES}


def report(name, mdp, **keywords):
    found = []
    seconds = timed(lambda: found.append(tabrl.solve(mdp, **keywords)))
    [best] = found
    gap = abs(best.bound / best.start_value - 1)
    line(name, f"{len(mdp.states):,}", seconds, gap, len(best.random_choices))


def warm_up():
    small = measured(garnet(3000, 0.9))
    for criterion in {}, {"average": True}, {"horizon": 2}:
        tabrl.solve(small, limits=binding_limits(small, **criterion), **criterion)


def totals():
    heading("Two limits", "Model|States|Seconds|Relative gap to the bound|Random choices")
    cases = {
        "random, discount 0.99": (garnet(STATES, 0.99), {}),
        "random, average": (garnet(STATES, 1), {"average": True}),
        "random, horizon 10": (garnet(STATES, 1), {"horizon": 10}),
        "queue, discount 0.99": (hard_models.queue(STATES, 0.99), {}),
        "grid, discount 0.99": (hard_models.diffusion(STATES, 0.99), {}),
        "grid, average": (hard_models.diffusion(STATES), {"average": True}),
    }
    for name, (plain, criterion) in cases.items():
        mdp = measured(plain)
        report(name, mdp, limits=binding_limits(mdp, **criterion), **criterion)


def steps():
    heading("A limit at each step", "Model|States|Seconds|Relative gap to the bound|Random choices")
    for states, horizon in (50, 100), (250, 20), (500, 10):
        mdp = measured(garnet(states, 1))
        report(f"random, horizon {horizon}", mdp, horizon=horizon, step_limits={"first": 0.4})


if __name__ == "__main__":
    warm_up()
    run_sections(totals, steps)
