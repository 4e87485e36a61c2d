"""The parts of a result that say what an estimate rests on, in plain words."""

from dataclasses import dataclass

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import Floats, Integers
from tabrl._core.labels import text_of
from tabrl._core.summary import cell
from tabrl.errors import listing
from tabrl.offline.interval import Interval

type NamedPairs = tuple[tuple[UserLabel, UserLabel], ...]  # (state, action)
SHOWN = 5  # names in a sentence


@dataclass(frozen=True, eq=False)
class WeightSummary:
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
    """Where a policy goes beyond the log. Names are the most visited first, and at most 1,000."""

    share_of_visits: float  # of the policy's discounted steps
    share_of_episodes: float  # the discounted chance of at least one such step
    count: int  # of unsupported pairs
    pairs: NamedPairs
    dead_ends: tuple[UserLabel, ...]  # states from which the log does not show the way on
    value_range: Interval  # what is allowed for beyond the log
    difference_if_typical: Interval  # if what lies beyond were like the rest of its state
    excluded: NamedPairs = ()  # those of `pairs` that the logging policy ruled out
    withheld: NamedPairs = ()  # logged pairs that it ruled out in some rows
    range_is_given: bool = False  # if not, nothing bounds the value of those two kinds
    typical_value: float | None = None  # what the estimate takes them to be worth
    break_even: float | None = None  # their value, at which the verdict would be lost

    def words(self, owner: str, unit: str) -> list[str]:
        """Describe the support of "The policy" or "The baseline", in "value" or "cost"."""
        if not self.share_of_episodes:
            return []
        said = []
        if self.pairs:
            names = _named(self.pairs, self.count)
            said.append(f"{owner} takes actions that the log never tried: {names}.")
        if self.withheld:
            said.append(
                f"{owner} takes actions that, by the logged probabilities, were ruled out in part "
                f"of the log: {_named(self.withheld, len(self.withheld))}. That part may differ "
                "from the rest. If the probabilities are wrong instead, pass behavior='counts'.",
            )
        if self.dead_ends:
            states = listing(self.dead_ends, SHOWN)
            said.append(f"The log does not show how to go on from the states {states}.")

        reach = f"{owner} goes beyond the log in {_percent(self.share_of_episodes)} of episodes"
        if self.share_of_visits:
            reach += f" and {_percent(self.share_of_visits)} of its visits"
        if self.typical_value is None or self.range_is_given:
            said.append(
                f"{reach}. The intervals allow any {unit} from {span(self.value_range)} there.",
            )
        else:
            ruled_out = self.excluded + self.withheld
            names = _named(ruled_out, len(ruled_out))
            said.append(
                f"{reach}. By this log, the logging policy excluded {names}, so nothing "
                f"limits the {unit} there. Pass value_range= if you can.",
            )
        if self.break_even is not None and self.typical_value is not None:
            side = "below" if self.break_even < self.typical_value else "above"
            said.append(
                f"To overturn the verdict, the {unit} from an excluded action onwards would have "
                f"to be {side} {self.break_even:.5g}, where {self.typical_value:.5g} is typical.",
            )
        return said


def span(interval: Interval) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def _named(pairs: NamedPairs, count: int) -> str:
    shown = pairs[:SHOWN]
    names = (f"{cell(text_of(action))} in {cell(text_of(state))}" for state, action in shown)
    if count > SHOWN:
        return f"{', '.join(names)} and {count - SHOWN:,} more"
    return ", ".join(names)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
