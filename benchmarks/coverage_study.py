"""How often do the intervals of ``tabrl.estimate`` hold the truth, and what does ``tabrl.improve`` truly earn?

    TABRL_DATA=path/to/data python benchmarks/coverage_study.py [--logs 200] [--only icu-sepsis]

Logs are simulated from known models, so every truth is an exact evaluation. Prints Markdown.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import tabrl
from tabrl import MDP

SIZES = (1_000, 10_000)
HARM = 0.002  # a loss against the logging policy that counts as harm


@dataclass(frozen=True)
class Setting:
    mdp: MDP
    logging: np.ndarray  # (states, actions)
    targets: dict[str, np.ndarray]
    max_episode_steps: int | None = None


def icu_sepsis() -> Setting:
    data = np.load(Path(os.environ["TABRL_DATA"], "icu_sepsis", "dynamics.npz"))
    ends = {"start": data["d_0"], "terminal": [713, 714, 715]}
    mdp = MDP.from_arrays(data["tx_mat"], data["r_mat"], discount=1, layout="state-first", **ends)
    expert, q = data["expert_policy"], tabrl.solve(mdp, tol=1e-10).q
    favourite = np.where(q >= q.max(axis=1, keepdims=True) - 1e-9, expert, -1).argmax(axis=1)
    optimal = np.eye(25)[favourite]
    mix, uniform = 0.8 * expert + 0.2 * optimal, np.full_like(expert, 1 / 25)
    return Setting(mdp, expert, {"logging": expert, "optimal": optimal, "80/20 mix": mix, "uniform": uniform})


def blackjack() -> Setting:
    """The log sticks on 20 or 21, but does the opposite one time in five."""
    mdp = tabrl.problems.blackjack()
    sticks = np.array([total >= 20 for total, _, _ in mdp.states])
    return against_optimal(mdp, np.where(sticks[:, None] == (np.array(mdp.actions) == "stick"), 0.8, 0.2))


def access_control() -> Setting:
    """The log decides by a coin. It is cut after 20 steps, when 36% of the value is still to come."""
    mdp = tabrl.problems.access_control(discount=0.95)
    return against_optimal(mdp, tabrl.Policy.uniform(mdp).probabilities, max_episode_steps=20)


def against_optimal(mdp: MDP, logging: np.ndarray, max_episode_steps: int | None = None) -> Setting:
    optimal = tabrl.solve(mdp).policy.probabilities
    targets = {"logging": logging, "optimal": optimal, "80/20 mix": 0.8 * logging + 0.2 * optimal}
    return Setting(mdp, logging, targets, max_episode_steps)


SETTINGS = {"icu-sepsis": icu_sepsis, "blackjack": blackjack, "access-control": access_control}


def study(setting: Setting, episodes: int, seeds: range) -> tuple[list[list[str]], list[list[str]]]:
    """Return the table rows of ``estimate`` and of ``improve`` for one size of log."""

    def truth(policy: object) -> float:
        return tabrl.evaluate(setting.mdp, policy).start_value

    estimates, improvements, discount = defaultdict(list), defaultdict(list), setting.mdp.discount
    for seed in seeds:
        limit = setting.max_episode_steps
        known = tabrl.collect(setting.mdp, setting.logging, episodes=episodes, seed=seed, max_episode_steps=limit)
        for kind, log in ("known", known), ("counted", replace(known, behavior_prob=None)):
            for name, target in setting.targets.items():
                estimates[kind, name].append(tabrl.estimate(log, target, discount=discount))
            safer = tabrl.improve(log, discount=discount)
            improvements[kind].append((safer.estimate, truth(safer.policy)))

    logged, size = truth(setting.logging), f"{episodes:,}"
    first, second = [], []
    for (kind, name), results in estimates.items():
        value = truth(setting.targets[name])
        error = np.array([[result.value, result.estimators["weighted-is"]] for result in results]) - value
        sizes = (error[:, 0].mean(), *np.sqrt((error**2).mean(axis=0)))
        first.append([size, kind, name, f"{value - logged:+.3f}", *rates(results, value, logged), *map(number, sizes)])
    for kind, pairs in improvements.items():
        results, earned = zip(*pairs)
        harmed = f"{np.mean(np.array(earned) < logged - HARM):.1%}"
        second.append([size, kind, number(logged), number(np.mean(earned)), harmed, *rates(results, earned, logged)])
    return first, second


def rates(results: list[tabrl.Estimate], value: object, logged: float) -> Iterator[str]:
    """Yield the two coverages, the shares of wrong verdicts and of "better", and the difference's median width."""
    value = np.asarray(value)
    low, high, least, most = np.array([(*result.interval, *result.difference_interval) for result in results]).T
    verdict, gain = np.array([result.verdict for result in results]), value - logged
    wrong = ((verdict == "better") & (gain <= 0)) | ((verdict == "worse") & (gain >= 0))
    for holds in (low <= value) & (value <= high), (least <= gain) & (gain <= most), wrong, verdict == "better":
        yield f"{holds.mean():.1%}"
    yield number(np.median(most - least))


def number(x: float) -> str:
    return f"{x:.4f}" if abs(x) < 1 else f"{x:.2f}"


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (columns, ["---"] * len(columns), *rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=200, help="logs per case")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", choices=SETTINGS, action="append")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.logs)

    shared = ["Value covered", "Difference covered", "Wrong verdict", "Called better", "Width"]
    errors, improved = ["Bias", "RMS error", "RMS of weighted IS"], []
    for name in arguments.only or SETTINGS:
        if name == "icu-sepsis" and "TABRL_DATA" not in os.environ:
            print("ICU-Sepsis is left out. Set TABRL_DATA to a folder that holds icu_sepsis/dynamics.npz.\n")
            continue
        setting, estimated = SETTINGS[name](), []
        for episodes in SIZES:
            first, second = study(setting, episodes, seeds)
            estimated += first
            improved += [[name, *row] for row in second]
        print(f"### `estimate` on {name}\n")
        print(markdown(["Episodes", "Probabilities", "Target", "True gain", *shared, *errors], estimated), flush=True)
    print("### `improve`\n")
    print(markdown(["Model", "Episodes", "Probabilities", "Logged", "Earned", "Harmed", *shared], improved))


if __name__ == "__main__":
    main()
