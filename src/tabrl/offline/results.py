"""What ``estimate`` and ``improve`` return, and how it reads in plain words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tabrl.arrays import Floats, Integers
from tabrl.errors import listing
from tabrl.labels import text_of
from tabrl.model.policy import Policy
from tabrl.storage import Stored
from tabrl.summary import ROWS_SHOWN, Printable, Summary, cell

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "cannot tell"]
HEADLINE = "marginal-doubly-robust"
ESTIMATORS = (
    "ordinary-is",
    "weighted-is",
    "per-decision-is",
    "weighted-per-decision-is",
    "model",
    "doubly-robust",
    "weighted-doubly-robust",
    HEADLINE,
)
UNTESTABLE = (
    "No log can test two assumptions: that nothing unrecorded swayed both the actions and their outcomes, and that "
    "the state holds all of the past that matters."
)
PLENTY = 100  # effective episodes, below which importance sampling is expected to stray
_SOURCES = {"log": "from the log", "policy": "from the given policy", "counts": "estimated from counts"}


@dataclass(frozen=True, eq=False)
class Weights:
    """How evenly an estimator leans on the episodes or steps of a log."""

    count: int
    effective: float  # (Σ w)² / Σ w², the number of equal weights that would be as informative
    mean: float
    largest: float
    heaviest: Integers  # (points,) numbers of the heaviest weights
    carried: Floats  # (points,) the share of all weight that those carry
    capped: bool = False  # some weights were too large for floating point

    def words(self, unit: str) -> str:
        sizes = f"mean weight {self.mean:.3g}, largest {self.largest:.3g}"
        return f"rests on about {self.effective:,.0f} of {self.count:,} {unit} ({sizes})"


@dataclass(frozen=True)
class Support:
    """Where the policy goes beyond the log. Names are the most visited first, and at most 1,000."""

    share_of_visits: float  # of the policy's discounted steps
    share_of_episodes: float  # the discounted chance of at least one such step
    count: int  # of unsupported pairs
    pairs: tuple[tuple[Any, Any], ...]  # (state, action)
    dead_ends: tuple[Any, ...]  # states from which the log does not show the way on
    value_range: Interval  # what is allowed for beyond the log
    difference_if_typical: Interval  # if what lies beyond were like the average of what the log shows

    def words(self) -> list[str]:
        if not self.share_of_episodes:
            return []
        said = []
        if self.pairs:
            shown = ", ".join(f"{cell(text_of(a))} in {cell(text_of(s))}" for s, a in self.pairs[:5])
            more = f" and {self.count - 5:,} more" * (self.count > 5)
            said.append(f"The policy takes actions that the log never tried: {shown}{more}.")
        if self.dead_ends:
            said.append(f"The log does not show how the policy goes on from the states {listing(self.dead_ends, 5)}.")
        return [
            *said,
            f"That affects {_percent(self.share_of_visits)} of its visits, in {_percent(self.share_of_episodes)} of "
            f"episodes. The intervals allow any value from {span(self.value_range)} there. If those steps were "
            f"typical of the log, the difference would be {span(self.difference_if_typical)}.",
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Printable, Stored):
    """A policy's value as a log shows it. Numbers are in the log's units, so in costs a better policy is lower."""

    value: float
    interval: Interval
    logged_value: float  # of the policy that made the log
    difference: float  # value − logged_value
    difference_interval: Interval
    verdict: Verdict
    estimators: dict[str, float | None]  # None where the log lacks what an estimator needs
    confidence: float
    discount: float
    in_costs: bool
    behavior: Literal["log", "policy", "counts"]  # where the behaviour probabilities came from
    episodes: int | None
    steps: int
    step_weights: Weights  # of the headline
    episode_weights: Weights | None  # of importance sampling
    support: Support
    remarks: tuple[str, ...]
    horizon: int | None = None  # the step at which all episodes end, if the log shows one

    @property
    def notes(self) -> list[str]:
        """The diagnostics, in plain words."""
        said = [*self.remarks, *self.support.words(), f"The headline, {HEADLINE}, {self.step_weights.words('steps')}."]
        if self.horizon:
            said.insert(
                0,
                f"Episodes end after {self.horizon:,} steps whatever their state, so the values count that many. If "
                "the task goes on and only the record stops, give those rows terminated = false.",
            )
        if self.episode_weights is None:
            said.append("The six estimators that weight whole episodes need episodes, and their own start states.")
        else:
            capped = " Heavier weights are held there, to keep them finite." * self.episode_weights.capped
            said.append(f"Importance sampling {self.episode_weights.words('episodes')}.{capped}")
        low, high = self.interval
        if apart := [name for name, x in self.estimators.items() if x is not None and not low <= x <= high]:
            cause = "Uneven weights or rare pairs explain that"
            if self.episode_weights is None or self.episode_weights.effective >= PLENTY:
                cause += "; with plenty of data, suspect the state or the behaviour probabilities"
            said.append(f"Outside the headline's interval: {', '.join(apart)}. {cause}.")
        return [*said, UNTESTABLE]

    def to_frame(self) -> "pl.DataFrame":
        """Return ``estimator, value, low, high``, with last rows for the logged policy and the difference."""
        import polars as pl

        rows = [
            (name, x, *(self.interval if name == HEADLINE else (None, None))) for name, x in self.estimators.items()
        ]
        rows += [("logged", self.logged_value, None, None), ("difference", self.difference, *self.difference_interval)]
        schema = {"estimator": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        level, unit = f"{100 * self.confidence:g}% interval", "cost" if self.in_costs else "value"
        size = f"{self.steps:,} steps" + (f" in {self.episodes:,} episodes" if self.episodes else "")
        facts = {
            unit: f"{self.value:.5g}  ({level} {span(self.interval)})",
            f"logged policy's {unit}": f"{self.logged_value:.5g}",
            "difference": f"{self.difference:+.4g}  ({level} {span(self.difference_interval)})",
            "log": f"{size}, at discount {self.discount:g}",
            "behaviour probabilities": _SOURCES[self.behavior],
        }
        table = [(name, x) for name, x in self.estimators.items() if x is not None]
        title = f"Against the logged policy{f', over {self.horizon:,} steps' if self.horizon else ''}: {self.verdict}"
        return Summary(title, facts, ("estimator", unit), table[:rows], len(table), self.notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how much of the weight the heaviest episodes and steps carry."""
        from tabrl.offline.plots import plot_weights

        return plot_weights(self, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Printable, Stored):
    """A policy fitted to some of a log, and its estimate on the rest."""

    policy: Policy
    logged: Floats  # (pairs,) the logged policy's probabilities, over `policy.pairs`
    estimate: Estimate  # on the rows that the policy was not fitted to
    changed: tuple[Any, ...]  # the states in which it departs from the logged policy
    min_visits: int
    remarks: tuple[str, ...]

    @property
    def value(self) -> float:
        return self.estimate.value

    @property
    def interval(self) -> Interval:
        return self.estimate.interval

    @property
    def difference(self) -> float:
        return self.estimate.difference

    @property
    def difference_interval(self) -> Interval:
        return self.estimate.difference_interval

    @property
    def verdict(self) -> Verdict:
        return self.estimate.verdict

    def to_frame(self) -> "pl.DataFrame":
        """Return the policy's table, which reads back as a policy, with each action's share under the logged one."""
        import polars as pl

        return self.policy.to_frame().with_columns(pl.Series("logged", self.logged[self.policy.taken]))

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        judged, pairs, weights = self.estimate.describe(), self.policy.pairs, self.policy.weights
        facts = {"held-out log" if name == "log" else name: fact for name, fact in judged.facts.items()}
        title = f"A policy that departs from the logged one in {len(self.changed):,} of {len(self.policy):,} states"
        moved = np.flatnonzero(abs(weights - self.logged) > 1e-9)
        table = [(*map(text_of, pairs.label(i)), float(self.logged[i]), float(weights[i])) for i in moved[:rows]]
        columns, notes = ("state", "action", "logged", "probability"), [*self.remarks, *judged.notes]
        return Summary(title, {"verdict": self.verdict} | facts, columns, table, len(moved), notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the weights behind the held-out estimate."""
        return self.estimate.plot(ax)


def span(interval: Interval) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
