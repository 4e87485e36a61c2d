"""A study's tables, as frames for analysis. polars is imported only when one is made."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import AnyArray
from tabrl._core.statistics import STATISTICS
from tabrl.errors import InputError
from tabrl.experiments.data import StudyData
from tabrl.experiments.measures import WHEN, Score, score_of
from tabrl.experiments.reporting.contrasts import contrasts
from tabrl.experiments.trial import Trial

if TYPE_CHECKING:
    import polars as pl

STATISTIC_COLUMNS = [f"{name}{end}" for name in STATISTICS for end in ("", "_low", "_high")]
DIFFERENCE_COLUMNS = {
    "method": str,
    "minus": str,
    "measure": str,
    "when": str,
    "mean": float,
    "mean_low": float,
    "mean_high": float,
    "median": float,
    "above": int,
    "below": int,
    "better": str,
    "setting": str,
    "minus_setting": str,
    "runs": int,
}


def summary(study: StudyData, trials: Sequence[Trial], wanted: Sequence[str]) -> "pl.DataFrame":
    """Return a row for each trial and score."""
    import polars as pl

    scores = _scores(study, wanted)
    rows = []
    for trial, score in itertools.product(trials, scores):
        measured_runs = int(np.count_nonzero(~np.isnan(trial.scores(score))))
        statistics = itertools.chain.from_iterable(trial.statistics(score).values())
        row = {"measure": score.measure, "when": score.when, "runs": measured_runs}
        rows.append(row | dict(zip(STATISTIC_COLUMNS, statistics)))
    return _with_keys(study, trials, pl.DataFrame(rows))


def differences(study: StudyData, wanted: Sequence[str]) -> "pl.DataFrame":
    """Return a row for each score and pair of methods."""
    import polars as pl

    rows = [
        {
            "method": contrast.name(contrast.first),
            "minus": contrast.name(contrast.second),
            "measure": score.measure,
            "when": score.when,
            "mean": contrast.difference.mean.value,
            "mean_low": contrast.difference.mean.low,
            "mean_high": contrast.difference.mean.high,
            "median": contrast.difference.median,
            "above": contrast.difference.above,
            "below": contrast.difference.below,
            "better": None if contrast.better is None else contrast.name(contrast.better),
            "setting": contrast.first.setting or None,
            "minus_setting": contrast.second.setting or None,
            "runs": len(contrast.first.runs),
        }
        for score in _scores(study, wanted)
        for contrast in contrasts(study, score)
    ]
    return pl.DataFrame(rows, DIFFERENCE_COLUMNS)


def curves(study: StudyData) -> "pl.DataFrame":
    """Return a row for each trial, measure and checkpoint."""
    import polars as pl

    trials = study.trials + study.fresh
    points = len(study.checkpoints)
    measures = study.measures
    bands = [trial.bands[name].reshape(-1, points) for trial in trials for name in measures]
    columns = {
        "fresh": np.repeat([trial in study.fresh for trial in trials], len(measures) * points),
        "measure": np.tile(np.repeat(measures, points), len(trials)),
        study.unit: np.tile(study.checkpoints, len(trials) * len(measures)),
        **dict(zip(STATISTIC_COLUMNS, np.hstack(bands))),
    }
    return _with_keys(study, trials, pl.DataFrame(columns))


def run_scores(study: StudyData) -> "pl.DataFrame":
    """Return a row for each run."""
    import polars as pl

    trials = study.trials + study.fresh
    frames = []
    for trial in trials:
        columns = _run_columns(study, trial, rows_per_run=1)
        columns["diverged"] = trial.diverged
        columns["cut_episodes"] = trial.cut_episodes
        for measure, when in itertools.product(study.measures, WHEN):
            columns[f"{when}_{measure}"] = trial.scores(Score(when, measure))
        frames.append(pl.DataFrame(columns))
    return _with_keys(study, trials, pl.concat(frames))


def run_curves(study: StudyData) -> "pl.DataFrame":
    """Return a row for each run and checkpoint."""
    import polars as pl

    trials = study.trials + study.fresh
    frames = []
    for trial in trials:
        if trial.curves is None:
            raise InputError(
                "This study kept only each run's scores. Run it with keep_curves=True."
            )
        columns = _run_columns(study, trial, rows_per_run=len(study.checkpoints))
        columns[study.unit] = np.tile(study.checkpoints, study.runs)
        for measure, values in trial.curves.items():
            columns[measure] = values.ravel()
        frames.append(pl.DataFrame(columns))
    return _with_keys(study, trials, pl.concat(frames))


def _run_columns(study: StudyData, trial: Trial, rows_per_run: int) -> dict[str, AnyArray]:
    run = np.repeat(np.arange(trial.runs.start, trial.runs.stop), rows_per_run)
    return {"fresh": np.full(len(run), trial in study.fresh), "run": run}


def _with_keys(study: StudyData, trials: Sequence[Trial], table: "pl.DataFrame") -> "pl.DataFrame":
    """Put the method and settings before a table that has equally many rows for each trial."""
    import polars as pl

    keys = [pl.Series("method", [trial.method for trial in trials])]
    for name in study.varied:
        kind = _setting_type(study, name)
        values = [trial.settings.get(name) for trial in trials]
        converted = [None if value is None else kind(value) for value in values]
        keys.append(pl.Series(name, converted, pl.DataType.from_python(kind)))
    trial_of_row = np.repeat(np.arange(len(trials)), len(table) // len(trials))
    return pl.DataFrame(keys)[trial_of_row].hstack(table)


def _setting_type(study: StudyData, name: str) -> type:
    """Return the type of a setting's column, which is text unless every value is a number."""
    kinds = {type(trial.settings[name]) for trial in study.trials if name in trial.settings}
    if str in kinds:
        return str
    return float if float in kinds else int


def _scores(study: StudyData, wanted: Sequence[str]) -> list[Score]:
    return [score_of(name, study.measures) for name in wanted or study.measures]
