"""Chapters 9 to 11: values that are linear in features."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import NO_LIMIT, TOL, Sheet
from tabrl.learning.approximation.results import LearnedFunction
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STATES = 1000
START = 500
LONGEST_JUMP = 100
GROUPS = 10

BAIRD_DISCOUNT = 0.99
BAIRD_STEPS = 1000
BAIRD_START = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])
BAIRD_ALPHA = 0.01  # the book's, which is not divided by |x|²
LOWER = 6  # the state that the solid action leads to
SOLID_CHANCE = 1 / 7


def thousand_states(sheet: Sheet) -> None:
    moves, reward = _walk()
    mdp = _walk_model()
    truth = tabrl.evaluate(mdp, "uniform", tol=TOL)
    values = np.array([truth.value(state) for state in range(1, STATES + 1)])
    sheet.near("true values", values, np.linalg.solve(np.eye(STATES) - moves, reward))

    # Both limits follow from the model, with each state weighted by its visits in an episode.
    visits = np.linalg.solve(np.eye(STATES) - moves.T, np.eye(STATES)[START - 1])
    x = np.repeat(np.eye(GROUPS), STATES // GROUPS, axis=0)
    weighted = x.T * visits
    least_squares = np.linalg.solve(weighted @ x, weighted @ values)
    fixed_point = np.linalg.solve(weighted @ (x - moves @ x), weighted @ reward)

    groups = tabrl.Tiles(tilings=1, tiles=GROUPS)
    steps = tabrl.Exponential(0.01, 0.00001)
    methods = {
        "Monte Carlo": tabrl.MonteCarloPrediction(features=groups, visit="every"),
        "TD": tabrl.TD(features=groups, alpha=steps),
    }
    lines = {"true": values}
    for (name, method), limit in zip(methods.items(), (least_squares, fixed_point)):
        learned = sheet.learn(mdp, method, episodes=100_000, runs=sheet.runs(10, fewest=4))
        weights = learned.weights.mean(axis=0)
        sheet.near(f"{name}: the groups' values", weights, limit, tolerance=0.02)
        lines[name] = x @ weights

    errors = {name: np.average((lines[name] - values) ** 2, weights=visits) for name in methods}
    sheet.between("TD's squared error over Monte Carlo's", errors["TD"] / errors["Monte Carlo"], 2)
    axes = {"xlabel": "state", "ylabel": "value"}
    sheet.show(curves("Ten groups of states", range(1, STATES + 1), lines, axes))


def _jumps(state: int) -> Iterator[int]:
    """Yield where each jump from a state lands. 0 and 1,001 are the ends."""
    for length in range(1, LONGEST_JUMP + 1):
        yield max(state - length, 0)
        yield min(state + length, STATES + 1)


def _walk() -> tuple[Floats, Floats]:
    """Return the chance of each move between states 1 to 1,000, and each one's mean reward."""
    counts = [np.bincount(list(_jumps(s)), minlength=STATES + 2) for s in range(1, STATES + 1)]
    chances = np.array(counts) / (2 * LONGEST_JUMP)
    return chances[:, 1:-1], chances[:, -1] - chances[:, 0]


def _walk_model() -> MDP:
    rewards = {0: -1, STATES + 1: 1}

    def actions(state: int) -> list[str]:
        return [] if state in rewards else ["jump"]

    def outcomes(state: int, action: str) -> list[tuple[float, int, int]]:
        return [(0.5 / LONGEST_JUMP, to, rewards.get(to, 0)) for to in _jumps(state)]

    return MDP.from_function(START, actions, outcomes, discount=1)


def mountain_car(sheet: Sheet) -> None:
    car = problems.mountain_car()
    tiles = tabrl.Tiles(tilings=8, tiles=8)
    lines = {}
    for alpha in (0.1, 0.2, 0.5):
        # Values start at 0, above any true one, which is exploration enough.
        method = tabrl.Sarsa(features=tiles, alpha=alpha, epsilon=0)
        runs = sheet.runs(100, fewest=10)
        learned = sheet.learn(car, method, episodes=500, runs=runs, max_episode_steps=NO_LIMIT)
        lines[f"α = {alpha}"] = learned.lengths

    # The book prints no number, so these ranges are read from its figure.
    early = [lengths[:, :100].mean() for lengths in lines.values()]
    sheet.between("first 100 episodes: steps at 0.1 over 0.2", early[0] / early[1], 1.1)
    sheet.between("first 100 episodes: steps at 0.2 over 0.5", early[1] / early[2], 1.1)
    for name, lengths in lines.items():
        sheet.between(f"{name}: steps in the last 50 episodes", lengths[:, -50:].mean(), 100, 200)
    axes = {"xlabel": "episode", "ylabel": "steps", "yscale": "log", "ylim": (100, 1000)}
    ticks = [100, 200, 300, 400, 600, 1000]
    axes |= {"yticks": ticks, "yticklabels": ticks}
    sheet.show(curves("Steps to the goal", range(1, 501), lines, axes))

    method = tabrl.Sarsa(features=tiles, alpha=0.1, epsilon=0)
    episodes = 2000 if sheet.quick else 9000
    final = sheet.learn(car, method, episodes=episodes, max_episode_steps=NO_LIMIT)
    cost_to_go = -final.value((-0.5, 0.0))
    sheet.between("learned steps to go from the valley", cost_to_go, 90, 140)

    def values(ax: "Axes") -> None:
        cast(LearnedFunction, final).plot_values(ax)
        ax.set(title=f"Values after {episodes:,} episodes", xlabel="position", ylabel="velocity")

    def policy(ax: "Axes") -> None:
        final.policy.plot(ax).set(title="Its policy", xlabel="position", ylabel="velocity")
        legend = ax.get_legend()
        assert legend is not None
        for text, name in zip(legend.get_texts(), ("push left", "coast", "push right")):
            text.set_text(name)

    sheet.show(values)
    sheet.show(policy)


def baird(sheet: Sheet) -> None:
    x = np.zeros((7, 8))
    x[:, :7] = np.diag([2, 2, 2, 2, 2, 2, 1])
    x[:, 7] = [1, 1, 1, 1, 1, 1, 2]
    mdp = _baird_model()
    features = x[list(mdp.states)]
    solid = dict.fromkeys(range(7), "solid")
    behavior = {state: {"dashed": 1 - SOLID_CHANCE, "solid": SOLID_CHANCE} for state in range(7)}
    squared_norm = np.square(x).sum(axis=1).max()
    method = tabrl.TD(features=features, alpha=BAIRD_ALPHA * squared_norm, initial=BAIRD_START)

    runs = sheet.runs(1000)
    checkpoints = range(10, BAIRD_STEPS + 1, 10)
    weights = np.empty((runs, len(checkpoints), 8))

    def watch(checkpoint: int, batch: Learned) -> None:
        weights[batch.first_run : batch.first_run + len(batch.weights), checkpoint] = batch.weights

    options = {"steps": BAIRD_STEPS, "runs": runs, "keep_diverged": True, "behavior": behavior}
    off = sheet.learn(mdp, method, policy=solid, checkpoints=checkpoints, watch=watch, **options)
    for j, expected in enumerate(_expected_baird_weights(x)):
        last = weights[:, -1, j]
        sheet.mean(f"mean of w{j + 1}", last, (expected, last.std(ddof=1), math.inf))
    sheet.equal("share of runs marked as diverged", off.diverged.mean(), 1)

    # The same update is stable when it learns about the policy that acts.
    on = sheet.learn(mdp, method, policy=behavior, **options)
    sheet.equal("share marked on-policy", on.diverged.mean(), 0)
    sheet.between("largest value on-policy", np.abs(on.values).max(), 0, (x @ BAIRD_START).max())

    means = weights.mean(axis=0).T
    lines = {"w1 to w6": means[:6].mean(axis=0), "w7": means[6], "w8": means[7]}
    axes = {"xlabel": "steps", "ylabel": "mean weight"}
    sheet.show(curves("Every true value is 0", checkpoints, lines, axes))


def _baird_model() -> MDP:
    def outcomes(state: int, action: str) -> list[tuple[float, int, int]]:
        if action == "solid":
            return [(1, LOWER, 0)]
        return [(1 / LOWER, upper, 0) for upper in range(LOWER)]

    return MDP.from_function(0, lambda _: ["dashed", "solid"], outcomes, discount=BAIRD_DISCOUNT)


def _expected_baird_weights(x: Floats) -> Floats:
    """Return the exact mean of the weights, by following ``E[w; S = s]`` for each state."""
    by_state = np.zeros((7, 8))
    by_state[0] = BAIRD_START
    for _ in range(BAIRD_STEPS):
        errors = ((BAIRD_DISCOUNT * x[LOWER] - x) * by_state).sum(axis=1)
        mean = by_state.sum(axis=0)
        by_state[:LOWER] = mean * (1 - SOLID_CHANCE) / LOWER  # a dashed step has the ratio 0
        by_state[LOWER] = mean * SOLID_CHANCE + BAIRD_ALPHA * errors @ x
    return by_state.sum(axis=0)
