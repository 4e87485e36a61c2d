"""A study's tables: frames for analysis, and short ones for reading."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabrl._core.statistics import RISK, STATISTICS, Interval, Paired, paired
from tabrl._core.summary import Summary, cell
from tabrl.errors import InputError
from tabrl.experiments.measures import MEASURES, WHEN, headline_scores, score_of
from tabrl.experiments.trial import Trial

if TYPE_CHECKING:
    import polars as pl

    from tabrl.experiments.study import Study

COLUMNS = [f"{name}{end}" for name in STATISTICS for end in ("", "_low", "_high")]
MOST_PAIRED = 20  # methods; past it, each is paired with the first alone


def summary(study: "Study", trials: Sequence[Trial], scores: Sequence[str]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        {
            "measure": measure,
            "when": when,
            "runs": int(np.sum(~np.isnan(trial.scores(f"{when} {measure}")))),
        }
        | dict(zip(COLUMNS, itertools.chain(*trial.statistics(f"{when} {measure}").values())))
        for trial in trials
        for when, measure in _scores(study, scores)
    ]
    return _keys(study, trials, len(rows) // len(trials)).hstack(pl.DataFrame(rows))


def differences(study: "Study", scores: Sequence[str]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        {"method": pair.name(pair.first), "minus": pair.name(pair.second)}
        | {"measure": measure, "when": when}
        | dict(zip(COLUMNS, pair.gap.mean))
        | {"median": pair.gap.median, "above": pair.gap.above, "below": pair.gap.below}
        | {"better": None if pair.better is None else pair.name(pair.better)}
        | {"setting": pair.first.setting or None, "minus_setting": pair.second.setting or None}
        | {"runs": len(pair.first.runs)}
        for when, measure in _scores(study, scores)
        for pair in _pairs(study, f"{when} {measure}")
    ]
    schema: dict[str, Any] = dict.fromkeys(("method", "minus", "measure", "when"), pl.String)
    schema |= dict.fromkeys((*COLUMNS[:3], "median"), pl.Float64) | {
        "above": pl.Int64,
        "below": pl.Int64,
    }
    schema |= dict.fromkeys(("better", "setting", "minus_setting"), pl.String) | {"runs": pl.Int64}
    return pl.DataFrame(rows, schema)


def curves(study: "Study") -> "pl.DataFrame":
    import polars as pl

    trials, count = study.trials + study.fresh, len(study.checkpoints)
    table = np.hstack(
        [trial.bands[name].reshape(-1, count) for trial in trials for name in study.measures]
    )
    columns = {
        "fresh": np.repeat([trial in study.fresh for trial in trials], len(study.measures) * count),
        "measure": np.tile(np.repeat(study.measures, count), len(trials)),
        study.unit: np.tile(study.checkpoints, len(trials) * len(study.measures)),
    }
    return _keys(study, trials, len(study.measures) * count).hstack(
        pl.DataFrame(columns | dict(zip(COLUMNS, table)))
    )


def runs(study: "Study", with_curves: bool) -> "pl.DataFrame":
    import polars as pl

    trials, each = study.trials + study.fresh, len(study.checkpoints) if with_curves else 1

    def columns(trial: Trial) -> dict[str, Any]:
        run = np.repeat(np.arange(trial.runs.start, trial.runs.stop), each)
        found = {"fresh": np.full(len(run), trial in study.fresh), "run": run}
        if not with_curves:
            found |= {"diverged": trial.diverged, "cut_episodes": trial.cut_episodes}
            return found | {
                f"{when}_{name}": trial.scores(f"{when} {name}")
                for name in study.measures
                for when in WHEN
            }
        if trial.curves is None:
            raise InputError(
                "This study kept only each run's scores. Run it with keep_curves=True."
            )
        found[study.unit] = np.tile(study.checkpoints, study.runs)
        return found | {name: values.ravel() for name, values in trial.curves.items()}

    return _keys(study, trials, study.runs * each).hstack(
        pl.concat(pl.DataFrame(columns(trial)) for trial in trials)
    )


def _keys(study: "Study", trials: Sequence[Trial], repeat: int) -> "pl.DataFrame":
    """Return the method and settings of each trial, several times over. A setting is text unless always a number."""
    import polars as pl

    columns = [pl.Series("method", [trial.method for trial in trials])]
    for name in study.varied:
        kinds = {type(trial.settings[name]) for trial in study.trials if name in trial.settings}
        kind: Any = str if str in kinds else float if float in kinds else int
        values = [
            kind(trial.settings[name]) if name in trial.settings else None for trial in trials
        ]
        columns.append(pl.Series(name, values, kind))
    return pl.DataFrame(columns)[np.repeat(np.arange(len(trials)), repeat)]


def _scores(study: "Study", scores: Sequence[str]) -> list[tuple[str, str]]:
    return [score_of(score, study.measures) for score in scores or study.measures]


class _Pair(NamedTuple):
    """Two methods, set against each other by one score."""

    first: Trial
    second: Trial
    gap: Paired
    better: Trial | None  # if that is clear
    by_method: bool  # whether each method has one trial, so that its name is enough

    def name(self, trial: Trial) -> str:
        return trial.method if self.by_method else trial.label


def _pairs(study: "Study", score: str) -> Iterator[_Pair]:
    trials = study.contenders(score)
    direction = MEASURES[score.split()[1]].direction(study.in_costs)
    pairs = list(
        itertools.combinations(trials, 2)
        if len(trials) <= MOST_PAIRED
        else ((trials[0], b) for b in trials[1:])
    )
    for a, b in pairs:
        gap = paired(a.scores(score), b.scores(score), RISK / len(pairs))
        better = {1: a, 0: None, -1: b}[direction * gap.sign]
        yield _Pair(a, b, gap, better, by_method=bool(study.fresh))


def main_scores(study: "Study") -> list[str]:
    """Return what was earned while learning, and the score that selects."""
    scores = headline_scores(study.measures, score_of(study.select, study.measures))
    return [f"{when} {measure}" for when, measure in scores]


def headline(study: "Study", rows: int) -> Summary:
    record = study.record
    facts = {
        "source": f"{record['source']}, discount {cell(record['discount'])}",
        "runs": f"{study.runs:,} of {record[study.unit]:,} {study.unit} at each setting, seed {study.seed}",
    }
    if study.true_value is not None:
        facts["true value" if "value" not in study.measures else "best possible value"] = cell(
            study.true_value
        )
    if study.fresh:
        chosen_by = study.select
        if study.fresh != study.featured:
            chosen_by = " and by ".join(main_scores(study))
        facts["shown"] = f"each method's best setting by {chosen_by}, run again on fresh seeds"
    methods = [trial.method for trial in study.featured]
    shown = sorted(study.fresh, key=lambda trial: methods.index(trial.method))
    table = score_table(study, shown or study.trials, "")
    notes = [*verdicts(study)[:rows], *warnings(study)]
    return Summary(study.title, facts, table.columns, table.rows[:rows], len(table.rows), notes)


def score_table(study: "Study", trials: Sequence[Trial], title: str) -> Summary:
    scores, endless = (
        main_scores(study),
        "never_ends" in study.measures and study.select != "final never_ends",
    )
    columns = [
        "method",
        *(name for score in scores for name in (score, "median")),
        *["never ends"] * endless,
    ]
    rows = []
    for trial in trials:
        row = [trial.label]
        for found in map(trial.statistics, scores):
            row += [with_margin(found["mean"]), number(found["median"].value)]
        rows.append(row + ([f"{trial.final['never_ends'].mean():.1%}"] if endless else []))
    return Summary(title, {}, columns, rows, len(rows))


def verdicts(study: "Study") -> list[str]:
    """Say in a sentence how each two methods differ in each main score or, of many, the leader and each other."""
    sentences: list[str] = []
    for score in main_scores(study):
        pairs = list(_pairs(study, score))
        if 3 < len(study.featured) <= MOST_PAIRED:
            wins = Counter(pair.better for pair in pairs if pair.better)
            leader = wins.most_common(1)[0][0] if wins else pairs[0].first
            pairs = [pair for pair in pairs if leader in (pair.first, pair.second)]
        sentences += (_verdict(score, pair) for pair in pairs)
    if 3 < len(study.featured) <= MOST_PAIRED:
        sentences.append(
            "These set the leader in each score against the rest. The table of differences has every pair."
        )
    return sentences


def _verdict(score: str, pair: _Pair) -> str:
    first, second, gap, better, _ = pair
    if better is second:
        first, second = second, first
        mean, low, high = gap.mean
        gap = gap._replace(mean=Interval(-mean, -high, -low), above=gap.below, below=gap.above)
    if math.isfinite(gap.mean.value):
        evidence = f"paired difference {with_margin(gap.mean)}"
    else:
        evidence = f"higher in {gap.above:,} runs, lower in {gap.below:,}"
    if pair.by_method and (first.settings or second.settings):
        evidence += f" ({first.setting or 'as given'} against {second.setting or 'as given'})"
    verb = "is not clearly different from"
    if better is not None:
        verb = "beats"
    elif gap.sign:
        verb = "differs from"
    return f"By {score}, {cell(pair.name(first))} {verb} {cell(pair.name(second))}: {evidence}."


def warnings(study: "Study") -> list[str]:
    trials, notes = study.trials + study.fresh, list(study.notes)
    if "value" in study.measures and any(
        np.isinf(trial.final["value"][~trial.diverged]).any() for trial in trials
    ):
        notes.append(
            "A policy that never ends has an infinite value here, and so then has the mean. Read the median."
        )
    if count := sum(int(trial.diverged.sum()) for trial in trials):
        where = "; ".join(cell(trial.label) for trial in study.trials if trial.diverged.any())
        notes.append(
            f"The values overflowed in {count:,} runs, which count as infinitely bad: {where:.300}."
        )
    if count := sum(int(trial.cut_episodes.sum()) for trial in trials):
        notes.append(f"{count:,} episodes were cut short. Their returns count as far as they went.")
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
