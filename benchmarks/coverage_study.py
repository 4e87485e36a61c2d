"""How often is a verdict of ``tabrl.estimate`` wrong, and what does ``tabrl.improve`` truly earn?

    TABRL_DATA=path/to/data python benchmarks/coverage_study.py [--logs 200] [--only PATTERN]

A pattern chooses cases by "group/name", as in ``--only 'sepsis/*' --only '*/good'``. Every truth is
exact, since the logs of ``log_cases.py`` come from known models. Prints Markdown.
"""

import argparse
import fnmatch
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import log_cases as cases
import numpy as np
from log_cases import LOGGERS, Case

import tabrl

ROUNDING = 1e-8  # below which two true values are equal
SHARED = ["Case", "Probabilities"]
RATES = ["Covered", "Wrong", "Better", "Width"]
ESTIMATE_COLUMNS = [*SHARED, "Target", "True gain", *RATES, "Not Markov", "Bias", "RMS error"]
IMPROVE_COLUMNS = [*SHARED, "Logged", "Gained", "Changed", "Harmed", *RATES]
UNTUNED = (
    cases.delayed_bill,
    cases.big_spenders,
    cases.drifting_rollout,
    cases.few_stores,
    cases.final_exam,
)

type Group = dict[str, Callable[[], Case]]


def by_logger(make: Callable[..., Case]) -> Group:
    return {logger: partial(make, logger) for logger in LOGGERS}


GROUPS: dict[str, Group] = {
    "sepsis": {
        **{f"skill {skill}": partial(cases.sepsis, skill) for skill in (0, 0.5, 0.8, -0.5)},
        "skill 0, 1,000 episodes": partial(cases.sepsis, 0, episodes=1000),
        "skill 0.8, 1,000 episodes": partial(cases.sepsis, 0.8, episodes=1000),
    },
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
    "untuned": {make.__name__: make for make in UNTUNED},
}


class Trial(NamedTuple):
    """What tabrl said of one log, and the truth."""

    true_gain: float
    difference: float
    low: float
    high: float
    not_markov: bool | None  # None if no step has a past
    changed: bool

    @classmethod
    def of(cls, estimate: tabrl.Estimate, true_gain: float, *, changed: bool = True) -> Self:
        low, high = estimate.difference_interval
        not_markov = estimate.markov.failed if estimate.markov else None
        return cls(true_gain, estimate.difference, low, high, not_markov, changed)


# By the kind of probabilities and the name of the target, which is None for ``improve``.
type Trials = dict[tuple[str, str | None], list[Trial]]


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


def study(case: Case, seeds: range) -> Trials:
    """Judge each target of a case, and improve on its logging policy, once for each seed."""
    logged = case.logged_value
    gains = {target: case.value(policy) - logged for target, policy in case.targets.items()}
    trials = defaultdict(list)
    for seed in seeds:
        for kind, log in logs_of(case, seed):
            for target, policy in case.targets.items():
                found = tabrl.estimate(log, as_argument(policy), discount=case.discount)
                trials[kind, target].append(Trial.of(found, gains[target]))
            safer = tabrl.improve(log, discount=case.discount)
            gain = case.earned(safer) - logged
            trials[kind, None].append(Trial.of(safer.estimate, gain, changed=bool(safer.changed)))
    return trials


def of_estimate(trials: list[Trial]) -> list[str]:
    error = np.array([trial.difference - trial.true_gain for trial in trials])
    alarms = [trial.not_markov for trial in trials]
    return [
        number(trials[0].true_gain),
        *rates(trials),
        "" if None in alarms else percent(alarms),
        number(error.mean()),
        number(np.sqrt(np.mean(error**2))),
    ]


def of_improve(trials: list[Trial]) -> list[str]:
    gain = np.array([trial.true_gain for trial in trials])
    changed = np.array([trial.changed for trial in trials])
    harmed = changed & (gain < -ROUNDING)
    return [number(gain.mean()), percent(changed), percent(harmed), *rates(trials)]


def rates(trials: list[Trial]) -> list[str]:
    """Return the coverage of the gain, the shares of wrong and "better", and the median width."""
    low = np.array([trial.low for trial in trials])
    high = np.array([trial.high for trial in trials])
    gain = np.array([trial.true_gain for trial in trials])
    wrong = ((low > 0) & (gain <= ROUNDING)) | ((high < 0) & (gain >= -ROUNDING))
    covered = (low - ROUNDING <= gain) & (gain <= high + ROUNDING)
    return [percent(covered), percent(wrong), percent(low > 0), number(np.median(high - low))]


def percent(flags: object) -> str:
    return f"{100 * np.mean(flags):.3g}%"


def number(x: float) -> str:
    if np.isinf(x):
        return "∞"
    return f"{round(x, 4) + 0.0:.4f}" if abs(x) < 1 else f"{x:.2f}"


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] * len(columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in (columns, rule, *rows))


def tables(group: str, findings: dict[str, tuple[float, Trials]]) -> str:
    """Return a group's tables, given the logged value and the trials of each case by name."""
    estimated = []
    improved = []
    for name, (logged, trials) in findings.items():
        for (kind, target), own in trials.items():
            if target is None:
                improved.append([name, kind, number(logged), *of_improve(own)])
            else:
                estimated.append([name, kind, target, *of_estimate(own)])
    heading = f"### `{group}`\n"
    return "\n".join(
        [heading, markdown(ESTIMATE_COLUMNS, estimated), markdown(IMPROVE_COLUMNS, improved)]
    )


def chosen(patterns: list[str]) -> dict[str, Group]:
    """Return the cases that some pattern matches, by group."""
    groups: dict[str, Group] = defaultdict(dict)
    for group, makers in GROUPS.items():
        for name, make in makers.items():
            if any(fnmatch.fnmatchcase(f"{group}/{name}", pattern) for pattern in patterns):
                groups[group][name] = make
    return groups


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("--logs", type=int, default=200, help="logs per case")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", action="append", metavar="PATTERN")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.logs)
    groups = chosen(arguments.only or ["*"])
    if not groups:
        parser.error(f"No case matches. Write group/name, with a group of {', '.join(GROUPS)}.")

    for group, makers in groups.items():
        if group == "sepsis" and "TABRL_DATA" not in os.environ:
            print("ICU-Sepsis is left out, since TABRL_DATA does not name the outside data.\n")
            continue
        findings = {}
        for name, make in makers.items():
            case = make()
            findings[name] = (case.logged_value, study(case, seeds))
        print(tables(group, findings), flush=True)


if __name__ == "__main__":
    main()
