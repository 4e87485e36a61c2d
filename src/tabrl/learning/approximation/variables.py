"""A state as a list of numbers, and the range of each of them."""

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Flags, Floats
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.model.pairs import Pairs

type Bounds = tuple[tuple[float, float], ...]  # (low, high) of each variable

NO_LIMIT = 1e38  # some spaces give the largest float32 in place of infinity
PASSED_BY = 0.01  # of the range seen: a bound that is passed by less was only rounded
# A declared range that is so many times the one seen says nothing. At the default of 8 tiles, all
# that was seen would fill less than half a tile.
LOOSEST = 20
TRUSTED_INTEGERS = 10_000  # a range of so few is used as declared, as a walk may see little of it
MOST_SHOWN = 6  # ranges in a note


@dataclass(frozen=True, eq=False)
class Variables:
    """The range of each of a state's numbers. An integer's reaches a half past its last values."""

    low: Floats
    high: Floats
    is_integer: Flags
    is_bounded: Flags  # or else the range is infinite, or only a guess

    @classmethod
    def declared(cls, low: UserInput, high: UserInput, is_integer: UserInput) -> Self:
        """Return variables that lie from ``low`` to ``high``, which may be infinite."""
        is_integer = np.asarray(is_integer, np.bool_)
        low = np.asarray(low, np.float64) - is_integer / 2
        high = np.asarray(high, np.float64) + is_integer / 2
        high = np.where(high == low, low + 1, high)  # a constant fits any width
        low = np.where(low > -NO_LIMIT, low, -np.inf)
        high = np.where(high < NO_LIMIT, high, np.inf)
        return cls(low, high, is_integer, np.isfinite(low) & np.isfinite(high))

    @classmethod
    def spanning(cls, points: Floats) -> Self:
        """Return the variables of some states, which are all that there are."""
        is_integer = (points == points.round()).all(axis=0)
        return cls.declared(points.min(axis=0), points.max(axis=0), is_integer)

    def __len__(self) -> int:
        return len(self.low)

    @property
    def width(self) -> Floats:
        return self.high - self.low

    def check_loaded(self) -> None:
        count = len(self)
        for bound in self.low, self.high:
            require(bound.dtype == np.float64 and bound.shape == (count,), "a range is misshapen")
        require(count > 0 and (self.width > 0).all(), "a range is empty")

    def notes(self) -> tuple[str, ...]:
        """Return a sentence on the ranges that had to be guessed, if any were."""
        guessed = np.flatnonzero(~self.is_bounded)
        ranges = [f"{j}: {self.low[j]:.3g} to {self.high[j]:.3g}" for j in guessed[:MOST_SHOWN]]
        if not ranges:
            return ()
        if len(guessed) > MOST_SHOWN:
            ranges.append("…")
        return (
            f"Random play set the scale of some variables ({'; '.join(ranges)}). To set it "
            "yourself, give the features bounds=.",
        )

    def guessed_from(self, points: Floats, *, may_be_wrong: bool) -> Variables:
        """Put, in place of each range that says nothing, twice the range of some sampled states.

        If the bounds ``may_be_wrong``, so do those that are far too wide, or were passed.
        """
        low = points.min(axis=0) - self.is_integer / 2
        high = points.max(axis=0) + self.is_integer / 2
        seen = high - low
        is_kept = self.is_bounded
        is_passed = np.zeros(len(self), np.bool_)
        if may_be_wrong:
            is_passed = np.maximum(self.low - low, high - self.high) > PASSED_BY * seen
            is_few = self.is_integer & (self.width <= TRUSTED_INTEGERS)
            is_tight = is_few | (self.width <= LOOSEST * seen) | (seen == 0)
            is_kept = is_kept & is_tight & ~is_passed

        margin = np.where(seen > 0, seen, np.maximum(np.abs(low), 1)) / 2
        margin = np.where(self.is_integer, np.floor(margin), margin)
        low = np.maximum(low - margin, np.where(is_passed, -np.inf, self.low))
        high = np.minimum(high + margin, np.where(is_passed, np.inf, self.high))
        low = np.where(is_kept, self.low, low)
        high = np.where(is_kept, self.high, high)
        if not (low < high).all():
            raise InputError(
                f"Variable {np.argmin(low < high)} of the state was never within its bounds. "
                "Correct them."
            )
        return Variables(low, high, self.is_integer, is_kept)


class StateSpace(Protocol):
    """What features may ask of a source, to fit themselves to its states."""

    def declared_variables(self) -> Variables: ...

    def sample(self) -> Sequence[UserLabel]:
        """Return all the states that have actions, or else some that random play meets."""


@dataclass(frozen=True)
class ListedStates:
    """The `StateSpace` of a model or a log."""

    pairs: Pairs

    def declared_variables(self) -> Variables:
        return Variables.spanning(points_of(self.sample()))

    def sample(self) -> Sequence[UserLabel]:
        return list(itertools.compress(self.pairs.states, self.pairs.live))


def variables_of(space: StateSpace, bounds: Bounds | None) -> Variables:
    """Return the ranges that the user gave, or else the source's, guessing any that are missing."""
    variables = space.declared_variables()
    if bounds is not None:
        if len(bounds) != len(variables):
            raise InputError(
                f"bounds has {len(bounds)} pairs, but a state has {len(variables)} variables."
            )
        low, high = np.transpose(bounds)
        variables = Variables.declared(low, high, variables.is_integer)
        if variables.is_bounded.all():
            return variables
    points = points_of(space.sample(), len(variables))
    return variables.guessed_from(points, may_be_wrong=bounds is None)


def numbers_of(state: UserLabel) -> list[float]:
    """Return the numbers in a nest of arrays, tuples and dicts. A dict's go by sorted key."""
    if isinstance(state, np.ndarray | np.generic) and state.dtype.kind in "biuf":
        return state.ravel().tolist()
    if isinstance(state, numbers.Real):
        return [float(state)]
    if isinstance(state, Mapping):
        state = [state[key] for key in sorted(state, key=str)]
    if not isinstance(state, tuple | list):
        raise InputError(
            f"Tiles and Fourier need states that are made of numbers, unlike {state!r:.80}. Give "
            "features as a function of the state."
        )
    return [number for part in state for number in numbers_of(part)]


def points_of(states: Sequence[UserLabel], count: int | None = None) -> Floats:
    """Return (states, variables) the numbers of some states, which each have ``count`` of them."""
    listed = [numbers_of(state) for state in states]
    if count is None:
        count = len(listed[0])
    for state, own in zip(states, listed):
        if len(own) != count:
            raise InputError(f"A state must have {count} numbers here, unlike {state!r:.80}.")
    points = np.array(listed, np.float64).reshape(len(states), count)
    if not np.isfinite(points).all():
        state = states[int(np.isfinite(points).all(axis=1).argmin())]
        raise InputError(f"A state must be made of finite numbers, unlike {state!r:.80}.")
    return points


def flattener(example: UserLabel) -> Callable[[UserLabel], UserInput] | None:
    """Return what lists the numbers of states like this one, or None if they are lists already."""
    is_vector = isinstance(example, np.ndarray) and example.ndim == 1
    is_flat = isinstance(example, tuple) and all(isinstance(x, numbers.Real) for x in example)
    return None if is_vector or is_flat else numbers_of
