"""Maximisation bias: the largest of several noisy estimates is too large (section 6.7)."""

import math

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import ANSWERS, TOL, Sheet
from tabrl.model.mdp import MDP

# Each method's name, its key among the answers, and its class.
METHODS = (
    ("Q-learning", "q_learning", tabrl.QLearning),
    ("Double Q", "double_q", tabrl.DoubleQLearning),
)


def two_coins(sheet: Sheet) -> None:
    known = ANSWERS["two_coins"]
    runs = sheet.runs(10_000)

    def sample_means(mdp: MDP, samples: int, count: int) -> Floats:
        """Return (count, runs) independent means of so many samples of the return."""
        learned = sheet.learn(
            mdp,
            tabrl.MonteCarloPrediction(),
            policy="uniform",
            episodes=samples,
            runs=count * runs,
            max_episode_steps=3,
        )
        return learned.values[:, mdp.start.argmax()].reshape(count, runs)

    def check_mean(label: str, samples: Floats, exact: float) -> None:
        sheet.mean(label, samples, (exact, samples.std(ddof=1), math.inf))

    flips = [1, 2, 3, 5, 10, 100]
    same = []
    fresh = []
    for n in flips:
        expected = known["expected_max_of_means_by_flips"][str(n)]
        choosing, valuing = sample_means(problems.two_coins(), n, count=4).reshape(2, 2, runs)
        same.append(choosing.max(axis=0))
        fresh.append(valuing[choosing.argmax(axis=0), np.arange(runs)])
        sheet.near(f"{n} of each: expected report", _expected_report(n), expected)
        check_mean(f"{n} of each: mean report", same[-1], expected)
        check_mean(f"{n} of each: mean report from fresh flips", fresh[-1], 0)

    # In state B each reward is normal, with mean −0.1 and variance 1.
    in_b = problems.maximization_bias().with_start("B")
    normals = sample_means(in_b, samples=1, count=10) + 0.1
    for n in (2, 10):
        expected = known["expected_max_of_standard_normals"][str(n)]
        check_mean(f"largest of {n} normal estimates", normals[:n].max(axis=0), expected)

    lines = {
        "by the flips that chose it": np.transpose(same),
        "by fresh flips": np.transpose(fresh),
    }
    axes = {"xlabel": "flips per coin", "ylabel": "mean report", "xscale": "log"}
    sheet.show(curves("Valuing the better coin", flips, lines, axes))


def _expected_report(flips: int) -> float:
    """Return the expected larger mean of two coins.

    They average 0, so it is half the gap between their means. That gap is a random walk.
    """

    def outcomes(state: tuple[int, int], _: str) -> UserInput:
        done, gap = state
        if done == flips:
            return [(1, state, abs(gap) / flips, True)]
        changes = {-1: 0.25, 0: 0.5, 1: 0.25}
        return [(p, (done + 1, gap + change), 0) for change, p in changes.items()]

    walk = tabrl.MDP.from_function((0, 0), lambda _: ["flip"], outcomes, discount=1)
    return float(tabrl.solve(walk).start_value)


def maximization_bias(sheet: Sheet) -> None:
    runs = sheet.runs(10_000)
    axes = {"xlabel": "episode", "ylabel": "share that go left", "ylim": (0, 1)}
    by_exploring = {"": 0.05}  # ε / 2
    for actions in (2, 10, 100):
        mdp = problems.maximization_bias(actions)
        lines = {}
        for name, key, method in METHODS:
            label = f"{name}, {actions} actions"
            known = ANSWERS["maximization_bias"][f"{key} {actions}"]
            _, _, known_runs = known["episodes_1_300"]
            learned = sheet.learn(mdp, method(alpha=0.1, epsilon=0.1), episodes=300, runs=runs)
            left = learned.lengths - 1  # only going left takes a second step
            for n in (10, 25, 50, 100, 300):
                share = known["share_left"][str(n)]
                sheet.share(f"{label}: left in episode {n}", left[:, n - 1], share, known_runs)
            sheet.mean(f"{label}: left in all 300", left.mean(axis=1), known["episodes_1_300"])
            lines[name] = left
        sheet.show(curves(f"{actions} actions in B", range(1, 301), lines, axes, by_exploring))


def noisy_grid(sheet: Sheet) -> None:
    mdp = problems.noisy_grid()
    known = ANSWERS["noisy_grid"]
    best = tabrl.solve(mdp, tol=TOL)
    values = [[best.value((i, j)) for j in range(3)] for i in range(3)]
    sheet.near("optimal values", values, known["v_optimal"])
    per_step = {}
    for name, policy in {"optimal": best.policy, "random": "uniform"}.items():
        episode = tabrl.evaluate(mdp.with_discount(1), policy, tol=TOL)
        per_step[name] = episode.start_value / episode.episode_length
        sheet.near(f"{name} reward per step", per_step[name], known[f"{name}_reward_per_step"])

    def max_q_at_start(learned: tabrl.Learned) -> Floats:
        return learned.values[:, mdp.start.argmax()]

    steps = range(250, 10_001, 250)
    runs = sheet.runs(1000)
    rewards = {}
    estimates = {}
    for name, key, kind in METHODS:
        for power in (1.0, 0.8):
            label = f"{name}, ω = {power}"
            expected = known[f"{key} {power}"]
            method = kind(alpha=tabrl.PerVisit(power), epsilon=tabrl.PerVisit(0.5))
            max_q, learned = sheet.follow(
                mdp, method, max_q_at_start, steps, runs=runs, unit="steps"
            )
            late = learned.reward_per_step[:, -4:].mean(axis=1)
            overall = learned.reward_per_step.mean(axis=1)
            late_label = f"{label}: reward per step, last 1,000"
            sheet.mean(late_label, late, expected["reward_per_step_last_1000"])
            sheet.mean(f"{label}: reward per step, all", overall, expected["reward_per_step_all"])
            sheet.mean(f"{label}: final max Q at the start", max_q[:, -1], expected["max_q_start"])
            rewards[label] = learned.reward_per_step
            estimates[label] = max_q

    axes = {"xlabel": "steps", "ylabel": "reward per step", "ylim": (-1.7, 0.4)}
    sheet.show(curves("What they earn", steps, rewards, axes, per_step))
    axes = {"xlabel": "steps", "ylabel": "max Q at the start"}
    sheet.show(curves("What they expect", steps, estimates, axes, {"true": best.start_value}))
