"""Chapter 13: policy gradients."""

import math
from functools import partial

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import ANSWERS, TOL, Sheet
from tabrl.learning.methods.base import Learner
from tabrl.model.mdp import MDP

KNOWN = ANSWERS["short_corridor"]
KNOWN_RUNS = 1000
WINDOWS = (1, 100), (101, 200), (401, 500), (901, 1000)  # of episodes
# Relative, for 200 runs or more; one long episode can wreck a run, so means will not do.
MEDIAN_TOLERANCE = 0.07
STUCK = -200  # a run whose mean return in the last window is below this


def same_everywhere(state: int, action: str) -> list[bool]:
    """Return features that cannot tell the states apart."""
    return [action == "right", action == "left"]


def one_weight(state: int) -> list[int]:
    return [1]


def short_corridor(sheet: Sheet) -> None:
    mdp = problems.short_corridor()

    def value(p: float) -> float:
        """Return the value of going right with probability p."""
        return float(
            tabrl.evaluate(mdp, lambda _: {"right": p, "left": 1 - p}, tol=TOL).start_value
        )

    for p, state_values in zip(KNOWN["p_right"], KNOWN["state_values"]):
        sheet.near(f"value at p = {p:.3g}", value(p), state_values[0])
    best_p = 2 - math.sqrt(2)
    at_best = tabrl.policy_gradient(mdp, np.log([best_p, 1 - best_p]), same_everywhere)
    sheet.near("gradient at θ = 0", tabrl.policy_gradient(mdp, [0, 0], same_everywhere), [2, -2])
    sheet.near("gradient at p = 2 − √2", at_best, 0)

    p_right = np.linspace(0.03, 0.97, 48)
    level = {"best": value(best_p)}
    axes = {"xlabel": "p of right", "ylabel": "return", "ylim": (-90, -5)}
    sheet.show(curves("Exact value", p_right, {"": [value(p) for p in p_right]}, axes, level))

    theta = np.log([0.05, 0.95])
    reinforce = partial(tabrl.Reinforce, features=same_everywhere, theta=theta, on_cut="keep")
    actor_critic = partial(tabrl.ActorCritic, features=same_everywhere, theta=theta)
    middles = range(10, 1000, 20)  # of each 20 episodes
    axes = axes | {"xlabel": "episode"}

    medians = {}
    for power, name in {12: "α = 2⁻¹²", 13: "α = 2⁻¹³", 14: "α = 2⁻¹⁴"}.items():
        plain = reinforce(alpha=2**-power, baseline=False)
        medians[name] = _check_learning(sheet, mdp, plain, name, f"reinforce 2^-{power}")
    sheet.show(curves("REINFORCE, median run", middles, medians, axes, level))

    medians = {}
    for name, key, kind, features in (
        ("baseline", "baseline 2^-9 2^-6", reinforce, one_weight),
        ("one-weight critic", "actor_critic one weight", actor_critic, one_weight),
        ("tabular critic", "actor_critic tabular", actor_critic, None),
    ):
        method = kind(alpha=2**-9, critic_alpha=2**-6, critic_features=features)
        medians[name] = _check_learning(sheet, mdp, method, name, key)
    sheet.show(curves("With a critic, median run", middles, medians, axes, level))


def _check_learning(sheet: Sheet, mdp: MDP, method: Learner, name: str, key: str) -> Floats:
    """Check a method, and return the median over runs of the mean return of each 20 episodes."""
    known = KNOWN[key]
    runs = sheet.runs(400, 200)
    learned = sheet.learn(mdp, method, episodes=1000, runs=runs, max_episode_steps=1000)

    def check_median(label: str, samples: Floats, quartiles: list[float]) -> None:
        _, median, _ = quartiles
        sheet.near(f"{name}: {label}", np.median(samples), median, MEDIAN_TOLERANCE * abs(median))

    for first, last in WINDOWS:
        returns = learned.returns[:, first - 1 : last].mean(axis=1)
        quartiles = known["return_quartiles"][f"{first}-{last}"]
        check_median(f"median of episodes {first} to {last}", returns, quartiles)
    final_p = 1 / (1 + np.exp(learned.theta @ (-1, 1)))
    check_median("median final p", final_p, known["final_p_right_quartiles"])

    if known["runs_stuck"] >= 10:  # fewer are too rare to have a standard error
        share = known["runs_stuck"] / KNOWN_RUNS
        sheet.share(f"{name}: share of runs stuck", returns < STUCK, share, KNOWN_RUNS)
    return np.median(learned.returns.reshape(-1, 50, 20).mean(axis=2), axis=0)
