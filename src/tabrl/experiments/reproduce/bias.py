"""Maximisation bias: the largest of several noisy estimates is too large (section 6.7)."""

import math
from functools import partial
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import ANSWERS, Sheet

METHODS = {
    ("Q-learning", "q_learning"): tabrl.QLearning,
    ("Double Q", "double_q"): tabrl.DoubleQLearning,
}


def expected_report(flips: int) -> float:
    """Return the expected larger mean of two coins: half their gap, since they average 0, as a walk of that gap."""

    def outcomes(state: tuple[int, int], _: str) -> list[Any]:
        done, gap = state
        if done == flips:
            return [(1, state, abs(gap) / flips, True)]
        return [(p, (done + 1, gap + change), 0) for p, change in ((0.25, -1), (0.5, 0), (0.25, 1))]

    return float(
        tabrl.solve(
            tabrl.MDP.from_function((0, 0), lambda _: ["flip"], outcomes, discount=1)
        ).start_value
    )


def two_coins(sheet: Sheet) -> None:
    known, runs = ANSWERS["two_coins"], sheet.runs(10_000)

    def means(mdp: Any, policy: Any, samples: int, count: int) -> Any:
        """Return (count, runs) independent means of some samples of the return."""
        options = {
            "policy": policy,
            "episodes": samples,
            "runs": count * runs,
            "max_episode_steps": 3,
        }
        return (
            sheet.learn(mdp, tabrl.MonteCarloPrediction(), **options)
            .values[:, mdp.start.argmax()]
            .reshape(count, -1)
        )

    def check(label: str, samples: Any, exact: float) -> None:
        sheet.mean(label, samples, (exact, samples.std(ddof=1), math.inf))

    flips, same, fresh = [1, 2, 3, 5, 10, 100], [], []
    for n in flips:
        expected = known["expected_max_of_means_by_flips"][str(n)]
        first, second = means(problems.two_coins(), "uniform", n, 4).reshape(2, 2, runs)
        same.append(first.max(axis=0))
        fresh.append(second[first.argmax(axis=0), np.arange(runs)])
        sheet.near(f"{n} of each: expected report", expected_report(n), expected)
        check(f"{n} of each: mean report", same[-1], expected)
        check(f"{n} of each: mean report from fresh flips", fresh[-1], 0)
    normals = means(problems.maximization_bias().with_start("B"), "uniform", 1, 10) + 0.1
    for n in (2, 10):
        check(
            f"largest of {n} normal estimates",
            normals[:n].max(axis=0),
            known["expected_max_of_standard_normals"][str(n)],
        )
    lines = {
        "by the flips that chose it": np.transpose(same),
        "by fresh flips": np.transpose(fresh),
    }
    sheet.show(
        curves(
            "Valuing the better coin",
            flips,
            lines,
            xlabel="flips per coin",
            ylabel="mean report",
            xscale="log",
        )
    )


def maximization_bias(sheet: Sheet) -> None:
    for actions in (2, 10, 100):
        mdp, lefts = problems.maximization_bias(actions), {}
        for (name, key), method in METHODS.items():
            label, expected = (
                f"{name}, {actions} actions",
                ANSWERS["maximization_bias"][f"{key} {actions}"],
            )
            learned = sheet.learn(
                mdp, method(alpha=0.1, epsilon=0.1), episodes=300, runs=sheet.runs(10_000)
            )
            left = lefts[name] = learned.lengths - 1  # only going left takes a second step
            overall = expected["episodes_1_300"]
            for n in (10, 25, 50, 100, 300):
                sheet.share(
                    f"{label}: left in episode {n}",
                    left[:, n - 1],
                    expected["share_left"][str(n)],
                    overall[2],
                )
            sheet.mean(f"{label}: left in all 300", left.mean(axis=1), overall)
        axes = {"xlabel": "episode", "ylabel": "share that go left", "ylim": (0, 1)}
        sheet.show(curves(f"{actions} actions in B", range(1, 301), lefts, {"": 0.05}, **axes))


def noisy_grid(sheet: Sheet) -> None:
    mdp, known = problems.noisy_grid(), ANSWERS["noisy_grid"]
    best, start = tabrl.solve(mdp, tol=1e-9), mdp.start.argmax()
    sheet.near(
        "optimal values",
        [[best.value((i, j)) for j in range(3)] for i in range(3)],
        known["v_optimal"],
    )
    per_step = {}
    for name, policy in {"optimal": best.policy, "random": "uniform"}.items():
        episode = tabrl.evaluate(mdp.with_discount(1), policy, tol=1e-9)
        per_step[name] = episode.start_value / episode.episode_length
        sheet.near(f"{name} reward per step", per_step[name], known[f"{name}_reward_per_step"])

    rewards, estimates = {}, {}
    for (name, key), method in METHODS.items():
        for power in (1.0, 0.8):
            label, expected = f"{name}, ω = {power}", known[f"{key} {power}"]
            learner = method(alpha=tabrl.PerVisit(power), epsilon=tabrl.PerVisit(0.5))
            estimates[label], learned = sheet.follow(
                mdp,
                learner,
                lambda part: part.values[:, start],
                steps=range(250, 10_001, 250),
                runs=sheet.runs(1000),
            )
            earned = rewards[label] = learned.reward_per_step
            last = earned[:, -4:].mean(axis=1)
            sheet.mean(
                f"{label}: reward per step, last 1,000", last, expected["reward_per_step_last_1000"]
            )
            sheet.mean(
                f"{label}: reward per step, all",
                earned.mean(axis=1),
                expected["reward_per_step_all"],
            )
            sheet.mean(
                f"{label}: final max Q at the start",
                estimates[label][:, -1],
                expected["max_q_start"],
            )
    panel = partial(curves, x=range(250, 10_001, 250), xlabel="steps")
    sheet.show(
        panel(
            "What they earn",
            lines=rewards,
            levels=per_step,
            ylabel="reward per step",
            ylim=(-1.7, 0.4),
        ),
        panel(
            "What they expect",
            lines=estimates,
            levels={"true": best.start_value},
            ylabel="max Q at the start",
        ),
    )
