"""The log."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Floats, Indices, Integers
from tabrl.errors import InputError
from tabrl.model.labels import Labels
from tabrl.model.pairs import Pairs
from tabrl.summary import Printable


@dataclass(frozen=True, eq=False, repr=False)
class Log(Printable):
    """Logged steps, sorted by episode and step. Read one with ``from_table``, or make one with ``tabrl.collect``.

    Episode ``e`` is rows ``first_row[e]:first_row[e + 1]``. Its last row is either ``terminated``, so that nothing
    follows and ``next_state`` does not matter, or ``truncated``, so that the task went on from ``next_state``
    unrecorded. No other row is either. A log without episodes is a bag of transitions, none of them truncated.

    ``pairs`` holds only what the log shows. A state that is never acted in has none, although a row that is not
    terminated may lead to it. Arrays are contiguous and read-only, and a log in costs holds them negated.
    """

    pairs: Pairs
    pair: Indices  # (rows,)
    reward: Floats  # (rows,)
    next_state: Indices  # (rows,)
    terminated: Flags  # (rows,)
    truncated: Flags  # (rows,)
    behavior_prob: Floats | None  # (rows,) the chance that the logging policy gave the action; None if unknown
    first_row: Integers | None  # (episodes + 1,); None without episodes
    in_costs: bool = False
    notes: tuple[str, ...] = ()  # what had to be inferred in reading the log

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @classmethod
    def from_codes(
        cls,
        states: Labels,
        actions: Labels,
        *,
        state: NDArray[Any],
        action: NDArray[Any],
        reward: Floats,
        next_state: NDArray[Any],
        terminated: Flags,
        first_row: Integers | None,
        behavior_prob: Floats | None = None,
        in_costs: bool = False,
        notes: tuple[str, ...] = (),
    ) -> Self:
        """Take over valid, sorted (rows,) arrays of positions in the labels and of rewards to be maximised.

        An episode whose last row is not ``terminated`` was cut.
        """
        if not len(state):
            raise InputError("A log needs at least one step.")
        pairs, pair = pairs_shown(states, actions, state, action)
        truncated = np.zeros(len(pair), np.bool_)
        if first_row is not None:
            first_row = np.ascontiguousarray(first_row, np.int64)
            truncated[first_row[1:] - 1] = ~terminated[first_row[1:] - 1]
        return cls(
            pairs,
            pair,
            np.ascontiguousarray(reward, np.float64),
            np.ascontiguousarray(next_state, np.uint32),
            np.ascontiguousarray(terminated, np.bool_),
            truncated,
            None if behavior_prob is None else np.ascontiguousarray(behavior_prob, np.float64),
            first_row,
            in_costs,
            notes,
        )

    def __len__(self) -> int:
        return len(self.pair)

    @property
    def states(self) -> Labels:
        return self.pairs.states

    @property
    def actions(self) -> Labels:
        return self.pairs.actions

    @property
    def episodes(self) -> int | None:
        return None if self.first_row is None else len(self.first_row) - 1

    @property
    def sign(self) -> float:
        """The factor that turns a stored reward or value into the user's units."""
        return -1.0 if self.in_costs else 1.0

    @functools.cached_property
    def visits(self) -> Integers:
        """(pairs,) the number of rows that show each pair."""
        return np.bincount(self.pair, minlength=len(self.pairs))


def pairs_shown(states: Labels, actions: Labels, state: NDArray[Any], action: NDArray[Any]) -> tuple[Pairs, Indices]:
    """Return the distinct pairs among some rows of positions, and the pair of each row."""
    key = state.astype(np.int64) * len(actions) + action.astype(np.int64, copy=False)
    if len(states) * len(actions) <= 4 * len(key):  # a table of all keys is no larger than the rows, and spares a sort
        shown = np.bincount(key) > 0
        keys, pair = np.flatnonzero(shown), (np.cumsum(shown) - 1).astype(np.uint32)[key]
    else:
        keys, pair = np.unique(key, return_inverse=True)
    first = np.searchsorted(keys, np.arange(len(states) + 1) * len(actions)).astype(np.uint32)
    return Pairs(states, actions, first, (keys % len(actions)).astype(np.uint32)), pair.astype(np.uint32, copy=False)
