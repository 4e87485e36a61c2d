"""How often is a verdict of ``tabrl.estimate`` wrong, and what does ``tabrl.improve`` truly earn?

    TABRL_DATA=path/to/data python benchmarks/coverage_study.py [--logs 200] [--only sepsis]

Every truth is exact, since the logs of ``log_cases.py`` come from known models. Prints Markdown.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import log_cases as cases
import numpy as np
from log_cases import LOGGERS, Case

import tabrl

ROUNDING = 1e-8  # below which two true values are equal
SHARED = ["Case", "Probabilities"]
RATES = ["Covered", "Wrong", "Better", "Width"]
ESTIMATE_COLUMNS = [*SHARED, "Target", "True gain", *RATES, "Not Markov", "Bias", "RMS error"]
IMPROVE_COLUMNS = [*SHARED, "Logged", "Gained", "Changed", "Harmed", *RATES]


def by_logger(make: Callable[..., Case]) -> dict[str, Callable[[], Case]]:
    return {logger: partial(make, logger) for logger in LOGGERS}


GROUPS = {
    "sepsis": {f"skill {skill}": partial(cases.sepsis, skill) for skill in (0, 0.5, 0.8, -0.5)}
    | {f"skill {skill}, 1,000 episodes": partial(cases.sepsis, skill, 1000) for skill in (0, 0.8)},
    "blackjack": {
        **by_logger(cases.blackjack),
        "poor, 10,000 hands": partial(cases.blackjack, episodes=10_000),
    },
    "access_control": by_logger(cases.access_control),
    "hidden_type": by_logger(cases.hidden_type),
    "carry_over": by_logger(cases.carry_over),
    "late_launch": by_logger(cases.late_launch),
    "untried_disaster": by_logger(cases.untried_disaster),
    "rare_purchase": {
        **by_logger(cases.rare_purchase),
        "contrary, 300 rows": partial(cases.rare_purchase, rows=300),
    },
    "churn_panel": by_logger(cases.churn_panel),
    "upgrade_trial": by_logger(cases.upgrade_trial),
    "untuned": {
        make.__name__: make
        for make in (
            cases.delayed_bill,
            cases.big_spenders,
            cases.drifting_rollout,
            cases.few_stores,
            cases.final_exam,
        )
    },
}


class Trial(NamedTuple):
    """What tabrl said of one log, and the truth."""

    estimate: tabrl.Estimate
    gain: float
    changed: bool = True


def logs_of(case: Case, seed: int) -> Iterator[tuple[str, tabrl.Log]]:
    known = tabrl.Log.from_table(case.draw(seed))
    yield "known", known
    if not case.needs_probabilities:
        yield "counted", replace(known, behavior_prob=None)


def as_argument(policy: np.ndarray) -> object:
    """A policy for each step is a list of mappings."""
    if policy.ndim == 2:
        return policy
    return [{s: dict(enumerate(row)) for s, row in enumerate(step)} for step in policy]


def study(name: str, case: Case, seeds: range) -> tuple[list[list[str]], list[list[str]]]:
    """Return the table rows of ``estimate`` and of ``improve`` for one case."""
    logged = case.logged_value
    gains = {target: case.value(policy) - logged for target, policy in case.targets.items()}
    estimated = defaultdict(list)
    improved = defaultdict(list)
    for seed in seeds:
        for kind, log in logs_of(case, seed):
            for target, policy in case.targets.items():
                found = tabrl.estimate(log, as_argument(policy), discount=case.discount)
                estimated[kind, target].append(Trial(found, gains[target]))
            safer = tabrl.improve(log, discount=case.discount)
            gain = case.earned(safer) - logged
            improved[kind].append(Trial(safer.estimate, gain, bool(safer.changed)))
    return (
        [[name, kind, target, *of_estimate(own)] for (kind, target), own in estimated.items()],
        [[name, kind, number(logged), *of_improve(own)] for kind, own in improved.items()],
    )


def of_estimate(trials: list[Trial]) -> list[str]:
    error = np.array([trial.estimate.difference - trial.gain for trial in trials])
    checks = [trial.estimate.markov for trial in trials]
    alarms = percent([check.failed for check in checks]) if all(checks) else ""
    sizes = [number(error.mean()), number(np.sqrt(np.mean(error**2)))]
    return [number(trials[0].gain), *rates(trials), alarms, *sizes]


def of_improve(trials: list[Trial]) -> list[str]:
    gain = np.array([trial.gain for trial in trials])
    changed = np.array([trial.changed for trial in trials])
    harmed = changed & (gain < -ROUNDING)
    return [number(gain.mean()), percent(changed), percent(harmed), *rates(trials)]


def rates(trials: list[Trial]) -> list[str]:
    """Return the coverage of the gain, the shares of wrong and "better", and the median width."""
    least, most = np.array([trial.estimate.difference_interval for trial in trials]).T
    gain = np.array([trial.gain for trial in trials])
    wrong = ((least > 0) & (gain <= ROUNDING)) | ((most < 0) & (gain >= -ROUNDING))
    covered = (least - ROUNDING <= gain) & (gain <= most + ROUNDING)
    return [percent(covered), percent(wrong), percent(least > 0), number(np.median(most - least))]


def percent(flags: object) -> str:
    return f"{100 * np.mean(flags):g}%"


def number(x: float) -> str:
    if np.isinf(x):
        return "∞"
    return f"{round(x, 4) + 0.0:.4f}" if abs(x) < 1 else f"{x:.2f}"


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (columns, ["---"] * len(columns), *rows))


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("--logs", type=int, default=200, help="logs per case")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", choices=GROUPS, action="append")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.logs)

    for group in arguments.only or GROUPS:
        if group == "sepsis" and "TABRL_DATA" not in os.environ:
            print("ICU-Sepsis is left out, since TABRL_DATA does not name the outside data.\n")
            continue
        estimated, improved = [], []
        for name, make in GROUPS[group].items():
            of_estimates, of_improvements = study(name, make(), seeds)
            estimated += of_estimates
            improved += of_improvements
        print(f"### `{group}`\n")
        print(markdown(ESTIMATE_COLUMNS, estimated))
        print(markdown(IMPROVE_COLUMNS, improved), flush=True)


if __name__ == "__main__":
    main()
