"""A study for reading: short tables, verdicts and warnings."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabrl._core.statistics import Interval
from tabrl._core.summary import Summary, cell
from tabrl.experiments.data import StudyData
from tabrl.experiments.measures import Score
from tabrl.experiments.reporting.contrasts import MOST_PAIRED, Contrast, contrasts
from tabrl.experiments.trial import Trial

FEW_METHODS = 3  # with more, a sentence for every pair would be too long to read


def headline(study: StudyData, rows: int) -> Summary:
    """Return what a study prints: its facts, the headline scores, and the verdicts on them."""
    methods = [trial.method for trial in study.featured]
    fresh_by_method = sorted(study.fresh, key=lambda trial: methods.index(trial.method))
    table = score_table(study, fresh_by_method or study.trials)
    return replace(
        table,
        title=study.title,
        facts=_facts(study),
        rows=table.rows[:rows],
        notes=[*_verdicts(study)[:rows], *_warnings(study)],
    )


def score_table(study: StudyData, trials: Sequence[Trial]) -> Summary:
    """Return a row for each trial, with the mean and median of the headline scores."""
    scores = study.headline_scores
    adds_never_ends = "never_ends" in study.measures and study.select != "final never_ends"
    columns = ["method"]
    for score in scores:
        columns += [score.heading(study.in_costs), "median"]
    if adds_never_ends:
        columns.append("never ends")

    rows = []
    for trial in trials:
        row = [trial.label]
        for statistics in map(trial.statistics, scores):
            row += [with_margin(statistics["mean"]), number(statistics["median"].value)]
        if adds_never_ends:
            row.append(f"{trial.final['never_ends'].mean():.1%}")
        rows.append(row)
    return Summary("", columns=columns, rows=rows, total_rows=len(rows))


def with_margin(interval: Interval) -> str:
    """Show a mean ± the half-width of its interval, to two significant digits of that width."""
    value, low, high = interval
    half = (high - low) / 2
    has_width = math.isfinite(half) and half > 1e-9 * abs(value)  # beyond rounding
    if not has_width:
        return number(value)
    is_symmetric = math.isclose(high - value, half, rel_tol=0.01)
    if not is_symmetric:
        return f"{value:.3g} ({low:.3g} to {high:.3g})"
    decimals = 1 - math.floor(math.log10(half))
    if not -4 < decimals < 8:  # too many zeros to count
        return f"{value:.4g} ± {half:.2g}"
    decimals = max(decimals, 0)
    return f"{value:.{decimals}f} ± {half:.{decimals}f}"


def number(value: float) -> str:
    """Show a number briefly. Adding 0 takes the sign off −0."""
    if 1e4 <= abs(value) < 1e7:  # where an exponent would take more room than the digits
        return f"{value:.0f}"
    return "n/a" if math.isnan(value) else f"{value + 0.0:.5g}"


def _facts(study: StudyData) -> dict[str, str]:
    record = study.record
    budget = f"{record[study.unit]:,} {study.unit}"
    facts = {
        "source": f"{record['source']}, discount {cell(record['discount'])}",
        "runs": f"{study.runs:,} of {budget} at each setting, seed {study.seed}",
    }
    if study.true_value is not None:
        name = "best possible value" if "value" in study.measures else "true value"
        facts[name] = cell(study.true_value)
    if study.fresh:
        chosen_by = study.select
        if study.fresh != study.featured:
            chosen_by = " and by ".join(map(str, study.headline_scores))
        facts["shown"] = f"each method's best setting by {chosen_by}, run again on fresh seeds"
    return facts


def _verdicts(study: StudyData) -> list[str]:
    """Say how each two methods differ in each headline score or, of many, the leader and each."""
    leader_only = FEW_METHODS < len(study.featured) <= MOST_PAIRED
    sentences = []
    for score in study.headline_scores:
        shown = contrasts(study, score)
        if leader_only:
            shown = _with_leader(shown)
        sentences += [_verdict(score, contrast) for contrast in shown]
    if leader_only:
        sentences.append(
            "These set the leader in each score against the rest. "
            "The table of differences has every pair."
        )
    return sentences


def _with_leader(pairs: list[Contrast]) -> list[Contrast]:
    """Return the contrasts of the method that wins the most of them."""
    wins = Counter(pair.better for pair in pairs if pair.better)
    leader = max(wins, key=wins.__getitem__, default=pairs[0].first)
    return [pair for pair in pairs if leader in (pair.first, pair.second)]


def _verdict(score: Score, contrast: Contrast) -> str:
    first, second, difference, better, by_method = contrast
    if better is second:  # name the winner first
        first, second = second, first
        mean, low, high = difference.mean
        difference = difference._replace(
            mean=Interval(-mean, -high, -low), above=difference.below, below=difference.above
        )

    if math.isfinite(difference.mean.value):
        evidence = f"paired difference {with_margin(difference.mean)}"
    else:
        evidence = f"higher in {difference.above:,} runs, lower in {difference.below:,}"
    if by_method and (first.settings or second.settings):
        evidence += f" ({first.setting or 'as given'} against {second.setting or 'as given'})"

    if better is not None:
        verb = "beats"
    elif difference.sign:
        verb = "differs from"
    else:
        verb = "is not clearly different from"
    claim = f"{cell(contrast.name(first))} {verb} {cell(contrast.name(second))}"
    return f"By {score}, {claim}: {evidence}."


def _warnings(study: StudyData) -> list[str]:
    trials = study.trials + study.fresh
    notes = list(study.notes)
    if "value" in study.measures and any(map(_has_endless_policy, trials)):
        notes.append(
            "A policy that never ends has an infinite value here, and so then has the mean. "
            "Read the median."
        )
    diverged = sum(int(trial.diverged.sum()) for trial in trials)
    if diverged:
        where = "; ".join(cell(trial.label) for trial in study.trials if trial.diverged.any())
        notes.append(
            f"The values overflowed in {diverged:,} runs, which count as infinitely bad: "
            f"{where:.300}."
        )
    cut = sum(int(trial.cut_episodes.sum()) for trial in trials)
    if cut:
        notes.append(f"{cut:,} episodes were cut short. Their returns count as far as they went.")
    return notes


def _has_endless_policy(trial: Trial) -> bool:
    """Whether some run's final value is infinite, though its table did not overflow."""
    return bool(np.isinf(trial.final["value"][~trial.diverged]).any())
