"""What ``compare`` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._core.paths import ARCHIVE_SUFFIX, TABLE_SUFFIXES, PathLike, as_path
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing
from tabrl.experiments.measures import MEASURES, WHEN, score_of
from tabrl.experiments.reporting import tables
from tabrl.experiments.reuse import agree
from tabrl.experiments.store import ARCHIVE, Folder
from tabrl.experiments.trial import Trial, best_trials
from tabrl.io.archive.saveable import Stored
from tabrl.learning.results import Learned

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Study(Printable, Stored):
    """Every run of a comparison, in the source's units. All intervals are 95% intervals over runs.

    A score is a measure's name, alone or after "final" (at the last checkpoint) or "overall" (over the whole run).
    """

    title: str
    trials: tuple[Trial, ...]  # one for each method and point of its grid
    fresh: tuple[Trial, ...]  # on new seeds: the best settings by `select`, then others online
    checkpoints: Integers  # in episodes or steps
    measures: tuple[str, ...]
    select: str  # the score that chose the best settings
    in_costs: bool
    true_value: float | None  # of the start: optimal, or under the policy being evaluated
    record: dict[str, Any]  # the settings, seed and versions
    # The first featured run of each method, where its states lie on a map.
    examples: dict[str, Learned]
    notes: tuple[str, ...] = ()

    @property
    def seed(self) -> int:
        return int(self.record["seed"])

    @property
    def runs(self) -> int:
        return len(self.trials[0].runs)

    @property
    def unit(self) -> str:
        return "episodes" if "episodes" in self.record else "steps"

    @property
    def featured(self) -> tuple[Trial, ...]:
        """The one trial by which to judge each method: with a grid, its best setting on fresh seeds."""
        return self.fresh[: len({trial.method for trial in self.trials})] or self.trials

    def contenders(self, score: str) -> list[Trial]:
        """Return each method's best setting by a score, on runs that had no part in choosing it.

        Those are the fresh seeds if all these settings had them. Otherwise the first half of the
        runs chooses, and the second half is returned. A score with no better direction chooses
        nothing, and gives the featured trials.
        """
        when, measure = score_of(score, self.measures)
        if not (self.fresh and MEASURES[measure].better):
            return list(self.featured)
        fresh = {(trial.method, trial.setting): trial for trial in self.fresh}
        best = best_trials(self.trials, (when, measure), self.in_costs)
        if all((trial.method, trial.setting) in fresh for trial in best):
            return [fresh[trial.method, trial.setting] for trial in best]
        half = self.runs // 2
        if not half:
            return best  # one run gives no interval, and so no verdict
        whole = {trial.part(slice(half)): trial for trial in self.trials}
        best = best_trials(list(whole), (when, measure), self.in_costs)
        return [whole[trial].part(slice(half, None)) for trial in best]

    @property
    def varied(self) -> list[str]:
        """The settings that the grids vary."""
        return list(dict.fromkeys(setting for trial in self.trials for setting in trial.settings))

    def trial(self, method: str, **settings: Any) -> Trial:
        """Return a method's trial at one point of its grid or, given no settings, its featured trial."""
        check_choice("method", method, (trial.method for trial in self.featured))
        own = [
            trial
            for trial in (self.trials if settings else self.featured)
            if trial.method == method
        ]
        wanted = {
            name: value if isinstance(value, int | float | str) else repr(value)
            for name, value in settings.items()
        }
        for trial in own:
            if trial.settings == wanted or (not settings and len(own) == 1):
                return trial
        raise InputError(
            f"{method} was not run at {settings}. Its grid has {listing(t.settings for t in own)}."
        )

    def summary(self, *scores: str) -> "pl.DataFrame":
        """Return the mean, median and interquartile mean of each score, with intervals, for each method and setting."""
        return tables.summary(self, self.trials, scores)

    def best(self, *scores: str) -> "pl.DataFrame":
        """Return the summary of each method's best setting, from fresh seeds that had no part in choosing it."""
        return tables.summary(self, self.featured, scores)

    def differences(self, *scores: str) -> "pl.DataFrame":
        """Return the paired difference of each two methods, each at its best setting by that score.

        For each score, the intervals hold all at once.
        """
        return tables.differences(self, scores)

    def curves(self) -> "pl.DataFrame":
        """Return the statistics of each measure at each checkpoint."""
        return tables.curves(self)

    def to_frame(self, *, curves: bool = False) -> "pl.DataFrame":
        """Return one row for each run, with its scores; or with ``curves``, one for each run and checkpoint."""
        return tables.runs(self, curves)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        return tables.headline(self, rows)

    def plot(
        self,
        ax: "Axes | None" = None,
        measure: str | None = None,
        *,
        statistic: str | None = None,
        every: bool = False,
    ) -> "Axes":
        """Draw a measure over time, by default the first, for each method's best setting or for ``every`` setting.

        ``statistic`` is "mean", "median" or "iqm". It is the mean by default, or the median if some mean is infinite.
        """
        from tabrl.experiments.reporting.plots import plot_study

        if isinstance(ax, str):
            raise InputError(f"plot takes the axes first. Write plot(measure={ax!r}).")
        return plot_study(self, ax, measure or self.measures[0], statistic, every)

    def plot_sensitivity(
        self,
        setting: str | None = None,
        score: str | None = None,
        *,
        ax: "Axes | None" = None,
        statistic: str | None = None,
    ) -> "Axes":
        """Draw a score, by default the one that selects, against a setting of the grid, by default the first."""
        from tabrl.experiments.reporting.plots import plot_sensitivity

        if not self.varied:
            raise InputError(
                'This study varies no setting. Give compare a grid, such as {"alpha": [0.1, 0.5]}.'
            )
        check_choice("setting", setting := setting or self.varied[0], self.varied)
        return plot_sensitivity(self, ax, setting, score or self.select, statistic)

    def _scores(self) -> dict[str, Floats]:
        """Return (trials, runs) each score."""
        scores = (f"{when} {measure}" for measure in self.measures for when in WHEN)
        trials = self.trials + self.fresh
        return {score: np.array([trial.scores(score) for trial in trials]) for score in scores}

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder with the tables, the figure, the HTML report and the study itself, for ``tabrl.load``.

        Files that are not this study's are replaced only with ``overwrite``. A name that ends in .tabrl gives the
        study alone, and one such as runs.csv the table of runs.
        """
        if (
            as_path(path).suffix.lower() in (ARCHIVE_SUFFIX, *TABLE_SUFFIXES)
            and not as_path(path).is_dir()
        ):
            return super().save(path)
        from tabrl.experiments.reporting.report import write_figure, write_report
        from tabrl.io.tables.writer import write_table

        folder = Folder(path, self.record, overwrite=overwrite)
        earlier = folder.saved_study()
        if isinstance(earlier, Study) and not agree(earlier._scores(), self._scores()):
            raise folder.other_numbers()
        folder.write(ARCHIVE, super().save)
        tables = {"summary": self.summary, "best": self.best, "differences": self.differences}
        for name, table in (tables | {"curves": self.curves, "runs": self.to_frame}).items():
            folder.write(f"{name}.csv", lambda file, table=table: write_table(table(), file))  # type: ignore[misc]
        folder.write("figure.png", lambda file: write_figure(self, file))
        folder.write(
            "report.html", lambda file: write_report(self, file, folder.path / "figure.png")
        )
        return folder.path
