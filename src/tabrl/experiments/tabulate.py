"""A study's tables: frames for analysis, and short ones for reading."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl.errors import InputError
from tabrl.experiments.measures import MEASURES, WHEN, score_of
from tabrl.experiments.trial import Trial
from tabrl.statistics import RISK, STATISTICS, Interval, Paired, paired
from tabrl.summary import Summary, cell

if TYPE_CHECKING:
    import polars as pl

    from tabrl.experiments.study import Study

COLUMNS = [f"{name}{end}" for name in STATISTICS for end in ("", "_low", "_high")]
MOST_PAIRED = 20  # methods; past it, each is paired with the first alone


def summary(study: "Study", trials: Sequence[Trial], scores: Sequence[str]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        {"measure": measure, "when": when, "runs": int(np.sum(~np.isnan(trial.scores(f"{when} {measure}"))))}
        | dict(zip(COLUMNS, itertools.chain(*trial.statistics(f"{when} {measure}").values())))
        for trial in trials
        for when, measure in _scores(study, scores)
    ]
    return _keys(study, trials, len(rows) // len(trials)).hstack(pl.DataFrame(rows))


def differences(study: "Study", scores: Sequence[str]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        (a, b, measure, when, *gap.mean, gap.median, gap.above, gap.below, better)
        for when, measure in _scores(study, scores)
        for a, b, gap, better in _pairs(study, f"{when} {measure}")
    ]
    schema: dict[str, Any] = dict.fromkeys(("method", "minus", "measure", "when"), pl.String)
    schema |= dict.fromkeys((*COLUMNS[:3], "median"), pl.Float64) | {"above": pl.Int64, "below": pl.Int64}
    return pl.DataFrame(rows, schema | {"better": pl.String}, orient="row")


def curves(study: "Study") -> "pl.DataFrame":
    import polars as pl

    trials, count = study.trials + study.fresh, len(study.checkpoints)
    table = np.hstack([trial.bands[name].reshape(-1, count) for trial in trials for name in study.measures])
    columns = {
        "fresh": np.repeat([trial in study.fresh for trial in trials], len(study.measures) * count),
        "measure": np.tile(np.repeat(study.measures, count), len(trials)),
        study.unit: np.tile(study.checkpoints, len(trials) * len(study.measures)),
    }
    return _keys(study, trials, len(study.measures) * count).hstack(pl.DataFrame(columns | dict(zip(COLUMNS, table))))


def runs(study: "Study", with_curves: bool) -> "pl.DataFrame":
    import polars as pl

    trials, each = study.trials + study.fresh, len(study.checkpoints) if with_curves else 1

    def columns(trial: Trial) -> dict[str, Any]:
        run = np.repeat(np.arange(trial.runs.start, trial.runs.stop), each)
        found = {"fresh": np.full(len(run), trial in study.fresh), "run": run}
        if not with_curves:
            found |= {"diverged": trial.diverged, "cut_episodes": trial.cut_episodes}
            return found | {
                f"{when}_{name}": trial.scores(f"{when} {name}") for name in study.measures for when in WHEN
            }
        if trial.curves is None:
            raise InputError("This study kept only each run's scores. Run it with keep_curves=True.")
        found[study.unit] = np.tile(study.checkpoints, study.runs)
        return found | {name: values.ravel() for name, values in trial.curves.items()}

    return _keys(study, trials, study.runs * each).hstack(pl.concat(pl.DataFrame(columns(trial)) for trial in trials))


def _keys(study: "Study", trials: Sequence[Trial], repeat: int) -> "pl.DataFrame":
    """Return the method and settings of each trial, several times over. A setting is text unless always a number."""
    import polars as pl

    columns = [pl.Series("method", [trial.method for trial in trials])]
    for name in study.varied:
        kinds = {type(trial.settings[name]) for trial in study.trials if name in trial.settings}
        kind: Any = str if str in kinds else float if float in kinds else int
        values = [kind(trial.settings[name]) if name in trial.settings else None for trial in trials]
        columns.append(pl.Series(name, values, kind))
    return pl.DataFrame(columns)[np.repeat(np.arange(len(trials)), repeat)]


def _scores(study: "Study", scores: Sequence[str]) -> list[tuple[str, str]]:
    return [score_of(score, study.measures) for score in scores or study.measures]


def _pairs(study: "Study", score: str) -> Iterator[tuple[str, str, Paired, str | None]]:
    """Give each two methods, their difference, and the name of the better if it is clear."""
    trials, direction = study.featured, MEASURES[score.split()[1]].direction(study.in_costs)
    pairs = list(
        itertools.combinations(trials, 2) if len(trials) <= MOST_PAIRED else ((trials[0], b) for b in trials[1:])
    )
    for a, b in pairs:
        gap = paired(a.scores(score), b.scores(score), RISK / len(pairs))
        first, second = (trial.method if study.fresh else trial.label for trial in (a, b))
        yield first, second, gap, {1: first, 0: None, -1: second}[direction * gap.sign]


def main_scores(study: "Study") -> list[str]:
    """Return what was earned while learning, and the score that selects."""
    online = [f"overall {name}" for name in ("return", "reward") if name in study.measures]
    return list(dict.fromkeys([*online[:1], study.select]))


def headline(study: "Study", rows: int) -> Summary:
    record = study.record
    facts = {
        "source": f"{record['source']}, discount {cell(record['discount'])}",
        "runs": f"{study.runs:,} of {record[study.unit]:,} {study.unit} at each setting, seed {study.seed}",
    }
    if study.true_value is not None:
        facts["true value" if "value" not in study.measures else "best possible value"] = cell(study.true_value)
    if study.fresh:
        facts["shown"] = f"each method's best setting by {study.select}, run again on fresh seeds"
    table = score_table(study, study.featured, "")
    notes = [*verdicts(study)[:rows], *warnings(study)]
    return Summary(study.title, facts, table.columns, table.rows[:rows], len(table.rows), notes)


def score_table(study: "Study", trials: Sequence[Trial], title: str) -> Summary:
    scores, endless = main_scores(study), "never_ends" in study.measures and study.select != "final never_ends"
    columns = ["method", *(name for score in scores for name in (score, "median")), *["never ends"] * endless]
    rows = []
    for trial in trials:
        row = [trial.label]
        for found in map(trial.statistics, scores):
            row += [with_margin(found["mean"]), number(found["median"].value)]
        rows.append(row + ([f"{trial.final['never_ends'].mean():.1%}"] if endless else []))
    return Summary(title, {}, columns, rows, len(rows))


def verdicts(study: "Study") -> list[str]:
    """Say in a sentence how each two methods differ in each main score or, of many, the leader and each other."""
    sentences = []
    for score in main_scores(study):
        pairs = list(_pairs(study, score))
        if 3 < len(study.featured) <= MOST_PAIRED:
            wins = Counter(better for *_, better in pairs if better)
            leader = wins.most_common(1)[0][0] if wins else pairs[0][0]
            pairs = [pair for pair in pairs if leader in pair[:2]]
        for a, b, gap, better in pairs:
            flipped = better == b
            first, second, higher, lower = (b, a, gap.below, gap.above) if flipped else (a, b, gap.above, gap.below)
            if math.isfinite(gap.mean.value):
                mean, low, high = gap.mean
                evidence = f"paired difference {with_margin(Interval(-mean, -high, -low) if flipped else gap.mean)}"
            else:
                evidence = f"higher in {higher:,} runs, lower in {lower:,}"
            verb = "beats" if better else "differs from" if gap.sign else "is not clearly different from"
            sentences.append(f"By {score}, {cell(first)} {verb} {cell(second)}: {evidence}.")
    if 3 < len(study.featured) <= MOST_PAIRED:
        sentences.append(
            "These set the leader in each score against the rest. The table of differences has every pair."
        )
    return sentences


def warnings(study: "Study") -> list[str]:
    trials, notes = study.trials + study.fresh, list(study.notes)
    if "value" in study.measures and any(np.isinf(trial.final["value"][~trial.diverged]).any() for trial in trials):
        notes.append("A policy that never ends has an infinite value here, and so then has the mean. Read the median.")
    if count := sum(int(trial.diverged.sum()) for trial in trials):
        where = "; ".join(cell(trial.label) for trial in study.trials if trial.diverged.any())
        notes.append(f"The values overflowed in {count:,} runs, which count as infinitely bad: {where:.300}.")
    if count := sum(int(trial.cut_episodes.sum()) for trial in trials):
        notes.append(f"A step limit cut {count:,} episodes short. Their returns count as far as they went.")
    return notes


def with_margin(interval: Interval) -> str:
    """Show a mean ± the half-width of its interval, to the digits that are worth reading."""
    half = (interval.high - interval.low) / 2
    if not (math.isfinite(half) and half > 1e-9 * abs(interval.value)):
        return number(interval.value)
    if not math.isclose(interval.high - interval.value, half, rel_tol=0.01):
        return "{:.3g} ({:.3g} to {:.3g})".format(*interval)
    digits = 1 - math.floor(math.log10(half))
    if not -4 < digits < 8:
        return f"{interval.value:.4g} ± {half:.2g}"
    return f"{interval.value:.{max(digits, 0)}f} ± {half:.{max(digits, 0)}f}"


def number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value + 0.0:.5g}"
