"""The runs of one method at one setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl._core.grids import ShownValue
from tabrl._core.statistics import STATISTICS, Interval, describe, merit
from tabrl._core.summary import cell
from tabrl._core.validation import check_choice
from tabrl.experiments.grid import Variant
from tabrl.experiments.measures import MEASURES, Score, online_scores, score_of

# The names of the (runs,) arrays that come with a trial's measures.
DIVERGED = "diverged"
CUT_EPISODES = "cut"


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """The runs of one method at one point of its grid. Its arrays are keyed by measure.

    Attributes:
        method: The method's name in the study.
        settings: Those that the grid varies.
        runs: The runs' numbers.
        final: (runs,) each measure at the last checkpoint.
        overall: (runs,) its mean over the checkpoints, each weighted by its share of the budget.
        bands: (statistics, 3, checkpoints) each statistic over runs, and the ends of its interval.
        curves: (runs, checkpoints) each measure, unless that was too large to keep.
        diverged: (runs,) whether the values overflowed.
        cut_episodes: (runs,) how many episodes were cut short.
    """

    method: str
    settings: dict[str, ShownValue]
    runs: range
    final: dict[str, Floats]
    overall: dict[str, Floats]
    bands: dict[str, Floats]
    curves: dict[str, Floats] | None
    diverged: Flags
    cut_episodes: Integers

    @property
    def measures(self) -> tuple[str, ...]:
        """The names of what was measured."""
        return tuple(self.final)

    @property
    def setting(self) -> str:
        """The point of the grid, as in "alpha=0.5, n=4"."""
        return settings_text(self.settings)

    @property
    def label(self) -> str:
        """The method with its point of the grid."""
        return f"{self.method} ({self.setting})" if self.settings else self.method

    def __repr__(self) -> str:
        return f"<{len(self.runs):,} runs of {self.label}>"

    def scores(self, score: str | Score) -> Floats:
        """Return (runs,) a score such as "value", "final return" or "overall value_error"."""
        when, measure = score_of(score, self.measures)
        return self.final[measure] if when == "final" else self.overall[measure]

    def part(self, rows: slice) -> Trial:
        """Return the scores of some of the runs. The bands stay those of all."""
        return replace(
            self,
            runs=self.runs[rows],
            final={name: scores[rows] for name, scores in self.final.items()},
            overall={name: scores[rows] for name, scores in self.overall.items()},
            curves=None,
            diverged=self.diverged[rows],
            cut_episodes=self.cut_episodes[rows],
        )

    def statistics(self, score: str | Score) -> dict[str, Interval]:
        """Return the mean, median and interquartile mean of a score, each with its 95% interval."""
        is_share = score_of(score, self.measures) == Score("final", "never_ends")
        table = describe(self.scores(score), is_share=is_share)
        return {name: Interval(*row) for name, row in zip(STATISTICS, table.tolist())}

    def band(self, measure: str, statistic: str = "mean") -> Interval:
        """Return (checkpoints,) a statistic of a measure over the runs, with its 95% interval."""
        check_choice("statistic", statistic, STATISTICS)
        bands = self.bands[score_of(measure, self.measures).measure]
        value, low, high = bands[STATISTICS.index(statistic)]
        return Interval(value, low, high)


def settings_text(settings: Mapping[str, ShownValue]) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in settings.items())


def make_trial(
    variant: Variant,
    runs: range,
    arrays: Mapping[str, AnyArray],
    checkpoints: Integers,
    keep_curves: bool,
) -> Trial:
    """Reduce (checkpoints, runs) measures to scores and bands."""
    measured = [(name, values) for name, values in arrays.items() if name in MEASURES]
    widths = np.diff(checkpoints, prepend=0)
    return Trial(
        method=variant.name,
        settings=variant.settings,
        runs=runs,
        final={name: values[-1].copy() for name, values in measured},
        overall={name: _weighted_mean(values, widths) for name, values in measured},
        bands={name: describe(values, is_share=name == "never_ends") for name, values in measured},
        curves={name: values.T for name, values in measured} if keep_curves else None,
        diverged=arrays[DIVERGED],
        cut_episodes=arrays[CUT_EPISODES],
    )


def _weighted_mean(values: Floats, widths: Integers) -> Floats:
    weights = ~np.isnan(values) * widths[:, None]
    with np.errstate(invalid="ignore"):
        # Unlike a sum, a running sum adds in the same order for any number of runs.
        return np.nancumsum(values * weights, 0)[-1] / weights.sum(0)


def best_trials(trials: Sequence[Trial], score: Score, in_costs: bool) -> list[Trial]:
    """Return each method's best trial by a score.

    The fewest overflowed runs win first. The online return breaks ties, and then the grid's order.
    By a score of which neither more nor less is better, no trial can be left out.
    """
    if not MEASURES[score.measure].better:
        return list(trials)
    deciding = [score, *online_scores(trials[0].measures)]

    def rank(trial: Trial) -> tuple[int, list[tuple[int, float]]]:
        merits = [
            merit(MEASURES[each.measure].direction(in_costs) * trial.scores(each))
            for each in deciding
        ]
        return -int(trial.diverged.sum()), merits

    by_method: dict[str, list[Trial]] = {}
    for trial in trials:
        by_method.setdefault(trial.method, []).append(trial)
    return [max(own, key=rank) for own in by_method.values()]
