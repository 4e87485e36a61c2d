"""What ``rollout`` returns, for one policy and for several."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core import statistics
from tabrl._core.arrays import Floats
from tabrl._core.grids import ShownValue
from tabrl._core.statistics import Interval
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary, cell
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.archive.saveable import Stored
from tabrl.learning.formatting import POINTS_DRAWN

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

COLUMNS = ("policy", "value", "value_low", "value_high", "gap", "gap_low", "gap_high")
MOST_NOTES = 5  # that a comparison prints of its policies' own


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts(Printable, Stored):
    """What ``rollout`` returns.

    Attributes:
        returns: (episodes,) the discounted return of each, in the source's units. With
            ``average=True``, each one's reward per step.
        discount: The discount of those returns.
        cut_episodes: How many were cut short. They count as far as they went.
        unseen_states: How many states were reached that a learned policy had never met. It acted
            uniformly there.
        seed: It repeats these episodes.
        notes: Sentences on the source and the policy.
        counted_steps: With ``average=True``, the first step that counts and the limit on steps.
    """

    returns: Floats
    discount: float
    cut_episodes: int
    unseen_states: int
    seed: int
    notes: tuple[str, ...] = ()
    counted_steps: tuple[int, int] | None = None

    @property
    def value(self) -> float:
        """The mean of the ``returns``."""
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the mean, by Student's t."""
        _, low, high = statistics.mean(self.returns)
        return float(low), float(high)

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the returns.

        Returns:
            The columns ``episode, return``.
        """
        import polars as pl

        return pl.DataFrame({"episode": np.arange(len(self.returns)), "return": self.returns})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as it prints.

        Args:
            rows: Not used, since the summary has no table.

        Returns:
            The value, its interval, and what to bear in mind beside them.
        """
        count = len(self.returns)
        low, high = self.interval
        facts = {
            f"value in {count:,} roll-outs": self.value,
            "its 95% interval": _span(low, high),
        }
        notes = self._cautions()
        if low == high:
            # The rule of three: a 95% bound on the probability of what has never been seen.
            chance = min(1, 3 / count)
            notes.append(
                f"All returns were equal, which leaves a chance of up to {chance:.2g} of another."
            )
        return Summary(_title(self), facts, notes=notes)

    def _cautions(self) -> list[str]:
        notes = []
        if self.cut_episodes == 1:
            notes.append("1 roll-out was cut, and counts as far as it went.")
        elif self.cut_episodes:
            notes.append(
                f"{self.cut_episodes:,} roll-outs were cut, and count as far as they went."
            )
        if self.unseen_states:
            notes.append(f"The policy never saw {self.unseen_states:,} of the states reached.")
        return [*notes, *self.notes]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the share of episodes whose return is at most each value.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.
        """
        from tabrl.display.plots import plot_curves

        shares = np.linspace(0, 1, POINTS_DRAWN + 1)
        quantiles = np.quantile(self.returns, shares)
        curve = {"roll-outs": (shares, shares, shares)}  # a line in a band of no width
        return plot_curves(quantiles, curve, ax, xlabel="return", ylabel="share of episodes")


@dataclass(frozen=True, eq=False, repr=False)
class RolloutComparison(Printable, Stored):
    """What ``rollout`` returns for ``policies=`` or ``grid=``. ``result[label]`` is one policy's.

    Attributes:
        names: The name of each policy, once for each of its points of the grid.
        parameters: The values that the grid gave to each.
        rollouts: The episodes of each, which drew the same random numbers.
        in_costs: Whether less is better.
        fresh: With a grid, the best policy's episodes on other random numbers. Its first value
            flatters it, since it was chosen for that.
    """

    names: tuple[str, ...]
    parameters: tuple[dict[str, ShownValue], ...]
    rollouts: tuple[Rollouts, ...]
    in_costs: bool
    fresh: Rollouts | None = None

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """Each policy's name with its parameters, such as ``"order(s=3, S=10)"``."""
        return tuple(map(label_of, self.names, self.parameters))

    @property
    def best(self) -> str:
        """The label of the policy with the best mean."""
        return self.labels[self._ranking[0]]

    @property
    def best_parameters(self) -> dict[str, ShownValue]:
        """That policy's point of the grid."""
        return dict(self.parameters[self._ranking[0]])

    def __getitem__(self, label: str) -> Rollouts:
        if label not in self.labels:
            hint = suggestion(label, self.labels) or f" There are {listing(self.labels)}."
            raise InputError(f"There is no policy {label!r}.{hint}")
        return self.rollouts[self.labels.index(label)]

    def difference(self, first: str, second: str) -> Interval:
        """Compare two policies that were not picked for their results, episode by episode.

        Args:
            first: The label of one.
            second: The label of the other.

        Returns:
            The first's value less the second's as ``value``, and its 95% interval as ``low`` and
            ``high``.

        Raises:
            InputError: No policy has such a label.
        """
        return statistics.mean_difference(self[first].returns, self[second].returns)

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the policies, with the best first.

        Returns:
            The columns ``policy``, one for each parameter, ``value`` and ``gap``, which is how much
            worse than the best it did. Both have intervals, as in ``gap_low`` and ``gap_high``. All
            those of the gaps hold together with 95% confidence, whichever policy came first.
        """
        import polars as pl

        name, *figures = COLUMNS
        columns = {name: pl.Series([self.names[k] for k in self._ranking])}
        for parameter in dict.fromkeys(each for point in self.parameters for each in point):
            values = [self.parameters[k].get(parameter) for k in self._ranking]
            columns[parameter] = pl.Series(values, strict=False)
        scores = [(self.rollouts[k].value, *self.rollouts[k].interval) for k in self._ranking]
        numbers = np.hstack([scores, self._gaps]).T
        return pl.DataFrame({**columns, **dict(zip(figures, numbers))})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as it prints.

        Args:
            rows: The most policies to show.

        Returns:
            The best policy, and how far each of the others is behind it.
        """
        best = self[self.best]
        facts: dict[str, object] = {"roll-outs of each": f"{len(best.returns):,}"}
        facts["cheapest" if self.in_costs else "best"] = self.best
        if self.fresh is not None:
            facts["its value in fresh roll-outs"] = self.fresh.value
        facts["its 95% interval"] = _span(*(self.fresh or best).interval)
        table: list[tuple[object, ...]] = [
            (self.labels[k], self.rollouts[k].value, gap.value, _span(gap.low, gap.high))
            for k, gap in zip(self._ranking[:rows], self._gaps)
        ]
        table[:1] = [(*first[:2], None, None) for first in table[:1]]
        columns = ("policy", "cost" if self.in_costs else "value", "behind by", "interval")
        return Summary(_title(best), facts, columns, table, len(self.names), self._notes())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how far the leading policies are behind the best, with the intervals.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.
        """
        from tabrl.display.style import axes

        ax = axes(ax)
        gap, low, high = np.transpose(self._gaps[:ROWS_SHOWN])
        places = np.arange(len(gap))
        ax.axvline(0, color="0.7", linewidth=1)
        ax.errorbar(gap, places, xerr=(gap - low, high - gap), fmt="o")
        labels = [self.labels[k] for k in self._ranking[:ROWS_SHOWN]]
        ax.set_yticks(places, labels, parse_math=False)
        ax.set_ylim(len(gap) - 0.5, -0.5)
        ax.set_xlabel("behind the best by")
        return ax

    @functools.cached_property
    def _ranking(self) -> list[int]:
        sign = 1 if self.in_costs else -1
        return sorted(range(len(self.rollouts)), key=lambda k: sign * self.rollouts[k].value)

    @functools.cached_property
    def _gaps(self) -> list[Interval]:
        """In the order of the ranking. All pairs share the risk, since any could be shown."""
        sign = -1 if self.in_costs else 1
        best, *others = (sign * self.rollouts[k].returns for k in self._ranking)
        risk = statistics.RISK / max(math.comb(len(self.rollouts), 2), 1)
        gaps = [statistics.mean_difference(best, other, risk) for other in others]
        return [Interval(0.0, 0.0, 0.0), *gaps]

    def _notes(self) -> list[str]:
        notes = []
        close = sum(gap.low <= 0 for gap in self._gaps[1:])
        if len(self.names) > 1:
            notes.append("All the intervals in the table hold together, with 95% confidence.")
        if close:
            notes.append(f"{close:,} of the others cannot be told from the best in these episodes.")
        notes += self._edges_reached()
        about: dict[str, list[str]] = {}
        for k in self._ranking:
            for note in self.rollouts[k]._cautions():
                about.setdefault(note, []).append(self.labels[k])
        for note, labels in list(about.items())[:MOST_NOTES]:
            is_of_all = len(labels) == len(self.labels)
            notes.append(note if is_of_all else f"{listing(labels, 3)}: {note}")
        if len(about) > MOST_NOTES:
            notes.append(f"The policies' own results have {len(about) - MOST_NOTES:,} more notes.")
        return notes

    def _edges_reached(self) -> list[str]:
        best_name = self.names[self._ranking[0]]
        points = [point for name, point in zip(self.names, self.parameters) if name == best_name]
        notes = []
        for name, value in self.best_parameters.items():
            tried = {point[name] for point in points if name in point}
            is_ordered = len(tried) > 2 and not any(isinstance(each, str) for each in tried)
            if is_ordered and value in (min(tried), max(tried)):
                notes.append(f"The best {name}, {cell(value)}, is at the edge of the grid.")
        return notes


def label_of(name: str, parameters: dict[str, ShownValue]) -> str:
    settings = ", ".join(f"{parameter}={value}" for parameter, value in parameters.items())
    return f"{name}({settings})" if settings else name


def _title(rollouts: Rollouts) -> str:
    if rollouts.counted_steps is None:
        return f"Roll-outs at discount {rollouts.discount:g}"
    warm_up, limit = rollouts.counted_steps
    return f"The average of {limit - warm_up:,} steps, after a warm-up of {warm_up:,}"


def _span(low: float, high: float) -> str:
    return f"{low:.5g} to {high:.5g}"
