"""The legal state-action pairs, over which every table in tabrl is a flat array."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory
from tabrl.errors import UnknownLabelError, listing
from tabrl.io.archive.checks import check_array, check_offsets, require


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """The pairs of state ``s`` are ``first[s]:first[s + 1]``, by rising action. A terminal state has none."""

    states: Labels
    actions: Labels
    first: Indices  # (states + 1,)
    action: Indices  # (pairs,) position in `actions`
    # (states,) named as terminal, but with one last step in which they pay their reward; None if there are none.
    last_step: Flags | None = None
    # The dtype and shape of the arrays that an environment takes as actions, whose labels are flat tuples.
    action_array: tuple[str, tuple[int, ...]] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self.first.setflags(write=False)
        self.action.setflags(write=False)

    def check_loaded(self) -> None:
        require(
            isinstance(self.states, Labels) and isinstance(self.actions, Labels),
            "the labels are missing",
        )
        require(
            len(self.states) > 0 and len(self.actions) < 2**31,
            "the number of labels is out of range",
        )
        check_array(self.action, "action", np.uint32, len(self), high=len(self.actions) - 1)
        check_offsets(self.first, "first", len(self.states), len(self))
        rising = (self.action[1:] > self.action[:-1]) | (self.state[1:] > self.state[:-1])
        require(rising.all(), "a state's actions are out of order")
        if self.last_step is not None:
            check_array(self.last_step, "last_step", np.bool_, len(self.states))
            require((self.counts[self.last_step] == 1).all(), "a last step has a choice")
        if self.action_array is not None:
            require(
                np.dtype(self.action_array[0]).kind in "biu",
                "actions are arrays of another kind than integers",
            )

    def __len__(self) -> int:
        return len(self.action)

    @functools.cached_property
    def counts(self) -> Integers:
        """(states,) the number of legal actions."""
        return np.diff(self.first).astype(np.int64)

    @functools.cached_property
    def live(self) -> Flags:
        """(states,) whether a state has any action."""
        return self.first[1:] > self.first[:-1]

    @property
    def ongoing(self) -> Flags:
        """(states,) whether a state is not terminal to the user: it is live, and not only to pay a last reward."""
        return self.live if self.last_step is None else self.live & ~self.last_step

    @functools.cached_property
    def state(self) -> Indices:
        """(pairs,) position in ``states``."""
        return np.repeat(np.arange(len(self.states), dtype=np.uint32), self.counts)

    def label(self, pair: int) -> tuple[Any, Any]:
        """Return the state and action of a pair, as the user names them."""
        return self.states[int(np.searchsorted(self.first, pair, "right")) - 1], self.actions[
            int(self.action[pair])
        ]

    def of(self, state: Any) -> slice:
        """Return the pairs of a state, given its label."""
        s = self.states.index(state)
        return slice(int(self.first[s]), int(self.first[s + 1]))

    def index(self, state: Any, action: Any) -> int:
        """Return the pair with these labels."""
        own = self.of(state)
        legal = self.action[own].tolist()
        if (position := self.actions.find(action)) not in legal:
            choices = listing(self.actions[a] for a in legal) or "none, as it is terminal"
            raise UnknownLabelError(
                f"State {state!r} has no action {action!r}. Its actions are {choices}."
            )
        return own.start + int(legal.index(position))

    def find(self, state: NDArray[Any], action: NDArray[Any]) -> Integers:
        """Return the pair of each state and action position, or −1 where there is none or a position is −1."""
        keys = np.append(
            self.state.astype(np.int64) * len(self.actions) + self.action, np.iinfo(np.int64).max
        )
        wanted = state.astype(np.int64) * len(self.actions) + action
        pair = np.searchsorted(keys, wanted)
        return np.where((keys[pair] == wanted) & (state >= 0) & (action >= 0), pair, -1)

    def reduce(self, operation: np.ufunc, table: NDArray[Any], empty: Any = 0) -> NDArray[Any]:
        """Reduce a (…, pairs) table over each state's actions, to (…, states). Terminal states get ``empty``."""
        reduced = operation.reduceat(table, self.first[:-1][self.live].astype(np.intp), axis=-1)
        result = np.full((*table.shape[:-1], len(self.states)), empty, reduced.dtype)
        result[..., self.live] = reduced
        return result

    def total(self, table: NDArray[Any]) -> Floats:
        """Return (states,) the sum of a (pairs,) table over each state's actions."""
        return np.bincount(self.state, table, len(self.states)).astype(np.float64, copy=False)

    def first_best(self, table: NDArray[Any], empty: int = 0) -> Integers:
        """Return (states,) the first pair with the largest entry of a (pairs,) table. Terminal states get ``empty``."""
        is_best = table == self.reduce(np.maximum, table)[self.state]
        return self.reduce(np.minimum, np.where(is_best, np.arange(len(self)), len(self)), empty)

    def spread(self, table: NDArray[Any], fill: Any) -> NDArray[Any]:
        """Turn a (…, pairs) table into (…, states, actions), with ``fill`` at illegal actions."""
        shape = (*table.shape[:-1], len(self.states), len(self.actions))
        check_memory(
            np.prod(shape, dtype=float) * table.itemsize,
            f"An array of shape {shape}",
            "Use to_frame().",
        )
        result = np.full(shape, fill, table.dtype)
        result[..., self.state, self.action] = table
        return result


class OverPairs:
    """The base of whatever has ``pairs``, and rewards that may be costs."""

    pairs: Pairs
    in_costs: bool

    @property
    def states(self) -> Labels:
        return self.pairs.states

    @property
    def actions(self) -> Labels:
        return self.pairs.actions

    @property
    def sign(self) -> float:
        """The factor that turns a stored reward or value into the user's units."""
        return -1.0 if self.in_costs else 1.0


def pairs_shown(
    states: Labels, actions: Labels, state: NDArray[Any], action: NDArray[Any]
) -> tuple[Pairs, Indices]:
    """Return the distinct pairs among some rows of positions, and the pair of each row."""
    key = state.astype(np.int64) * len(actions) + action.astype(np.int64, copy=False)
    # A table of all keys is no larger than the rows, and spares a sort.
    if len(states) * len(actions) <= 4 * len(key):
        shown = np.bincount(key) > 0
        keys, pair = np.flatnonzero(shown), (np.cumsum(shown) - 1)[key]
    else:
        keys, pair = np.unique(key, return_inverse=True)
    first = np.searchsorted(keys, np.arange(len(states) + 1) * len(actions)).astype(np.uint32)
    return Pairs(states, actions, first, (keys % len(actions)).astype(np.uint32)), pair.astype(
        np.uint32, copy=False
    )
