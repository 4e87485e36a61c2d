"""What ``compare`` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.paths import ARCHIVE_SUFFIX, TABLE_SUFFIXES, PathLike, as_path
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing
from tabrl.experiments.data import StudyData
from tabrl.experiments.measures import WHEN
from tabrl.experiments.reporting import tables, text
from tabrl.experiments.reuse import agree
from tabrl.experiments.store import ARCHIVE, FIGURE, REPORT, Folder
from tabrl.experiments.trial import Trial
from tabrl.io.archive.saveable import Stored

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Study(StudyData, Printable, Stored):
    """Every run of a comparison, in the source's units. All intervals are 95% intervals over runs.

    A score is a measure's name, alone or after "final" (at the last checkpoint) or "overall" (over
    the whole run).

    Attributes:
        title: Heads the summary and the report.
        trials: One for each method and point of its grid.
        fresh: Trials on new seeds: the best settings by ``select``, then any others best online.
        checkpoints: Where the measures were taken, in episodes or steps.
        measures: The names of what was measured.
        select: The score that chose the best settings.
        in_costs: Whether the source is in costs, so that less is better.
        true_value: The start's value: optimal, or under the policy being evaluated.
        record: The settings, seed and versions.
        examples: The first featured run of each method, where the states lie on a map.
        notes: What the reader should know of the runs.
    """

    def trial(self, method: str, **settings: object) -> Trial:
        """Find the runs of one method.

        Args:
            method: Its name in the study.
            **settings: A point of its grid.

        Returns:
            The trial at that point or, given no settings, the method's featured trial.

        Raises:
            InputError: The study has no such method, or did not run it at that point.
        """
        check_choice("method", method, (trial.method for trial in self.featured))
        candidates = self.trials if settings else self.featured
        own = [trial for trial in candidates if trial.method == method]
        if not settings and len(own) == 1:
            return own[0]

        wanted = {
            name: value if isinstance(value, int | float | str) else repr(value)
            for name, value in settings.items()
        }
        for trial in own:
            if trial.settings == wanted:
                return trial
        points = listing(trial.settings for trial in own)
        raise InputError(f"{method} was not run at {settings}. Its grid has {points}.")

    def summary(self, *scores: str) -> "pl.DataFrame":
        """Summarise every method at every setting.

        Args:
            *scores: By default, the usual score of each measure.

        Returns:
            A row for each trial and score: the mean, median and interquartile mean, with intervals.

        Raises:
            InputError: The study does not have one of the scores.
        """
        return tables.summary(self, self.trials, scores)

    def best(self, *scores: str) -> "pl.DataFrame":
        """Summarise each method's best setting, on fresh seeds that had no part in choosing it.

        Args:
            *scores: By default, the usual score of each measure.

        Returns:
            A table like that of ``summary``.

        Raises:
            InputError: The study does not have one of the scores.
        """
        return tables.summary(self, self.featured, scores)

    def differences(self, *scores: str) -> "pl.DataFrame":
        """Compare each two methods run by run, each at its best setting by the score in question.

        Args:
            *scores: By default, the usual score of each measure.

        Returns:
            A row for each score and pair of methods. A score's intervals hold all at once.

        Raises:
            InputError: The study does not have one of the scores.
        """
        return tables.differences(self, scores)

    def curves(self) -> "pl.DataFrame":
        """Tabulate the learning curves.

        Returns:
            A row for each trial, measure and checkpoint, with the statistics over runs.
        """
        return tables.curves(self)

    def to_frame(self, *, curves: bool = False) -> "pl.DataFrame":
        """Tabulate the single runs.

        Args:
            curves: Give the measures at each checkpoint, in place of the scores.

        Returns:
            A row for each run or, with ``curves``, for each run and checkpoint.

        Raises:
            InputError: ``curves`` is set, and the study did not keep them.
        """
        return tables.run_curves(self) if curves else tables.run_scores(self)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the study, as it prints.

        Args:
            rows: The most trials, and the most verdicts, to show.

        Returns:
            The headline scores of each method, and how the methods differ.
        """
        return text.headline(self, rows)

    def plot(
        self,
        ax: "Axes | None" = None,
        measure: str | None = None,
        *,
        statistic: str | None = None,
        every: bool = False,
    ) -> "Axes":
        """Draw a measure over time, with its interval.

        Args:
            ax: Where to draw. By default, on new axes.
            measure: By default the study's first.
            statistic: "mean", "median" or "iqm". By default the mean, or the median if some mean
                is infinite.
            every: Draw every setting, and not only each method's best.

        Returns:
            The axes.

        Raises:
            InputError: There is no such measure or statistic.
        """
        from tabrl.experiments.reporting.plots import plot_measure

        if isinstance(ax, str):
            raise InputError(f"plot takes the axes first. Write plot(measure={ax!r}).")
        return plot_measure(self, measure or self.measures[0], ax, statistic, every)

    def plot_sensitivity(
        self,
        setting: str | None = None,
        score: str | None = None,
        *,
        ax: "Axes | None" = None,
        statistic: str | None = None,
    ) -> "Axes":
        """Draw a score against a setting of the grid.

        Args:
            setting: By default the first that the grid varies.
            score: By default the one that selects.
            ax: Where to draw. By default, on new axes.
            statistic: As in ``plot``.

        Returns:
            The axes.

        Raises:
            InputError: The grid does not vary the setting, or there is no such score or statistic.
        """
        from tabrl.experiments.reporting.plots import plot_sensitivity

        if not self.varied:
            raise InputError(
                'This study varies no setting. Give compare a grid, such as {"alpha": [0.1, 0.5]}.'
            )
        setting = setting or self.varied[0]
        check_choice("setting", setting, self.varied)
        return plot_sensitivity(self, setting, score or self.select, ax, statistic)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder with the tables, the figure, the HTML report and the study itself.

        Args:
            path: The folder, which ``tabrl.load`` reads. A name that ends in .tabrl gives the
                study alone, and one such as runs.csv the table of runs.
            overwrite: Replace files in the folder that are not this study's.

        Returns:
            The path.

        Raises:
            InputError: The folder holds another study, or other files of the same names.
        """
        path = as_path(path)
        if path.suffix.lower() in (ARCHIVE_SUFFIX, *TABLE_SUFFIXES) and not path.is_dir():
            return super().save(path)
        from tabrl.experiments.reporting.report import write_figure, write_report

        folder = Folder(path, self.record, overwrite=overwrite)
        earlier = folder.read_study()
        if isinstance(earlier, Study) and not agree(earlier._all_scores(), self._all_scores()):
            raise folder.other_numbers_error()

        folder.write_result(ARCHIVE, super().save)
        folder.write_result("summary.csv", partial(_write_table, self.summary))
        folder.write_result("best.csv", partial(_write_table, self.best))
        folder.write_result("differences.csv", partial(_write_table, self.differences))
        folder.write_result("curves.csv", partial(_write_table, self.curves))
        folder.write_result("runs.csv", partial(_write_table, self.to_frame))
        folder.write_result(FIGURE, partial(write_figure, self))
        folder.write_result(REPORT, partial(write_report, self, figure=folder.path / FIGURE))
        return folder.path

    def _all_scores(self) -> dict[str, Floats]:
        """Return (trials, runs) each score."""
        scores = (f"{when} {measure}" for measure in self.measures for when in WHEN)
        trials = self.trials + self.fresh
        return {score: np.array([trial.scores(score) for trial in trials]) for score in scores}


def _write_table(make_table: Callable[[], "pl.DataFrame"], path: Path) -> None:
    from tabrl.io.tables.writer import write_table

    write_table(make_table(), path)
