"""The runs of one method at one setting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.statistics import STATISTICS, Interval, describe, merit
from tabrl._core.summary import cell
from tabrl._core.validation import check_choice
from tabrl.experiments.measures import MEASURES, score_of

if TYPE_CHECKING:
    from tabrl.experiments.grid import Variant


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """The runs of one method at one point of its grid. Each dictionary of arrays is keyed by measure."""

    method: str
    settings: dict[str, Any]  # those that the grid varies
    runs: range  # their numbers
    final: dict[str, Floats]  # (runs,) at the last checkpoint
    # (runs,) the mean over the checkpoints, each weighted by its share of the budget.
    overall: dict[str, Floats]
    bands: dict[str, Floats]  # (statistics, 3, checkpoints)
    curves: dict[str, Floats] | None  # (runs, checkpoints), unless they were too large to keep
    diverged: Flags  # (runs,)
    cut_episodes: Integers  # (runs,)

    @property
    def setting(self) -> str:
        return ", ".join(f"{name}={cell(value)}" for name, value in self.settings.items())

    @property
    def label(self) -> str:
        return f"{self.method} ({self.setting})" if self.settings else self.method

    def __repr__(self) -> str:
        return f"<{len(self.runs):,} runs of {self.label}>"

    def scores(self, score: str) -> Floats:
        """Return (runs,) a score such as "value", "final return" or "overall value_error"."""
        when, measure = score_of(score, tuple(self.final))
        return (self.final if when == "final" else self.overall)[measure]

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

    def statistics(self, score: str) -> dict[str, Interval]:
        """Return the mean, median and interquartile mean of a score, each with its 95% interval."""
        table = describe(
            self.scores(score),
            is_share=score_of(score, tuple(self.final)) == ("final", "never_ends"),
        )
        return {name: Interval(*row) for name, row in zip(STATISTICS, table.tolist())}

    def band(self, measure: str, statistic: str = "mean") -> Interval:
        """Return (checkpoints,) a statistic of a measure over the runs, and the ends of its 95% interval."""
        check_choice("statistic", statistic, STATISTICS)
        return Interval(
            *self.bands[score_of(measure, tuple(self.final))[1]][STATISTICS.index(statistic)]
        )


def make_trial(
    variant: "Variant", runs: range, table: dict[str, Any], checkpoints: Integers, keep: bool
) -> Trial:
    """Reduce (checkpoints, runs) measures to scores and bands."""
    diverged, cut, widths = table.pop("diverged"), table.pop("cut"), np.diff(checkpoints, prepend=0)
    final = {name: values[-1].copy() for name, values in table.items()}
    overall = {name: _weighted_mean(values, widths) for name, values in table.items()}
    bands = {
        name: describe(values, is_share=name == "never_ends") for name, values in table.items()
    }
    curves = {name: values.T for name, values in table.items()} if keep else None
    return Trial(variant.name, variant.settings, runs, final, overall, bands, curves, diverged, cut)


def _weighted_mean(values: Floats, widths: Integers) -> Floats:
    weights = ~np.isnan(values) * widths[:, None]
    with np.errstate(invalid="ignore"):
        # A running sum has one order for any shape.
        return np.nancumsum(values * weights, 0)[-1] / weights.sum(0)


def best_trials(trials: Sequence[Trial], score: tuple[str, str], in_costs: bool) -> list[Trial]:
    """Return each method's best trial by a score. The overall online return breaks ties, and then the grid's order.

    By a score of which neither more nor less is better, no trial can be left out.
    """
    if not MEASURES[score[1]].better:
        return list(trials)
    scores = [
        score,
        *(("overall", name) for name in ("return", "reward") if name in trials[0].final),
    ]

    def rank(trial: Trial) -> list[Any]:
        merits = (
            merit(MEASURES[m].direction(in_costs) * trial.scores(f"{when} {m}"))
            for when, m in scores
        )
        return [-int(trial.diverged.sum()), *merits]

    methods = dict.fromkeys(trial.method for trial in trials)
    return [
        max((trial for trial in trials if trial.method == method), key=rank) for method in methods
    ]
