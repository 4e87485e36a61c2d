"""Chapter 13: policy gradients."""

import math
from functools import partial
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import ANSWERS, Sheet

WINDOWS = (1, 100), (101, 200), (401, 500), (901, 1000)
# Relative, for 200 runs or more; one long episode can wreck a run, so means will not do.
MEDIAN_TOLERANCE = 0.07
STUCK = -200


def same_everywhere(state: int, action: str) -> list[bool]:
    return [action == "right", action == "left"]


def short_corridor(sheet: Sheet) -> None:
    mdp, known = problems.short_corridor(), ANSWERS["short_corridor"]

    def value(p: float) -> float:
        return float(
            tabrl.evaluate(mdp, lambda _: {"right": p, "left": 1 - p}, tol=1e-9).start_value
        )

    for p, (expected, *_) in zip(known["p_right"], known["state_values"]):
        sheet.near(f"value at p = {p:.3g}", value(p), expected)
    sheet.near("gradient at θ = 0", tabrl.policy_gradient(mdp, [0, 0], same_everywhere), [2, -2])
    best = 2 - math.sqrt(2)
    sheet.near(
        "gradient at p = 2 − √2",
        tabrl.policy_gradient(mdp, np.log([best, 1 - best]), same_everywhere),
        0,
    )

    actor: dict[str, Any] = {"features": same_everywhere, "theta": np.log([0.05, 0.95])}
    rates: dict[str, Any] = {"alpha": 2**-9, "critic_alpha": 2**-6}
    one_weight: dict[str, Any] = {"critic_features": lambda _: [1]}
    reinforce, critic = (
        partial(tabrl.Reinforce, on_cut="keep", **actor),
        partial(tabrl.ActorCritic, **actor, **rates),
    )
    powers = {12: "2⁻¹²", 13: "2⁻¹³", 14: "2⁻¹⁴"}
    plain: dict[tuple[str, str], Any] = {
        (f"α = {a}", f"reinforce 2^-{k}"): reinforce(alpha=2**-k, baseline=False)
        for k, a in powers.items()
    }
    helped: dict[tuple[str, str], Any] = {
        ("baseline", "baseline 2^-9 2^-6"): reinforce(**rates, **one_weight),
        ("one-weight critic", "actor_critic one weight"): critic(**one_weight),
        ("tabular critic", "actor_critic tabular"): critic(),
    }
    chances, level = np.linspace(0.03, 0.97, 48), {"best": value(best)}
    axes = {"ylabel": "return", "ylim": (-90, -5)}
    sheet.show(
        curves(
            "Exact value",
            chances,
            {"": list(map(value, chances))},
            level,
            xlabel="p of right",
            **axes,
        )
    )
    for title, methods in {
        "REINFORCE, median run": plain,
        "With a critic, median run": helped,
    }.items():
        medians = {}
        for (name, key), method in methods.items():
            learned = sheet.learn(
                mdp, method, episodes=1000, runs=sheet.runs(400, 200), max_episode_steps=1000
            )
            for first, last in WINDOWS:
                returns = learned.returns[:, first - 1 : last].mean(axis=1)
                median, label = (
                    known[key]["return_quartiles"][f"{first}-{last}"][1],
                    f"episodes {first} to {last}",
                )
                sheet.near(
                    f"{name}: median of {label}",
                    np.median(returns),
                    median,
                    -MEDIAN_TOLERANCE * median,
                )
            final, median = (
                1 / (1 + np.exp(learned.theta @ (-1, 1))),
                known[key]["final_p_right_quartiles"][1],
            )
            sheet.near(
                f"{name}: median final p", np.median(final), median, MEDIAN_TOLERANCE * median
            )
            # Fewer are too rare to have a standard error.
            if (stuck := known[key]["runs_stuck"]) >= 10:
                sheet.share(f"{name}: share of runs stuck", returns < STUCK, stuck / 1000, 1000)
            medians[name] = np.median(learned.returns.reshape(-1, 50, 20).mean(axis=2), axis=0)
        sheet.show(curves(title, range(10, 1000, 20), medians, level, xlabel="episode", **axes))
