"""The legal state-action pairs, over which every table in tabrl is a flat array."""

import functools
from dataclasses import dataclass, field

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, Integers, sums_by
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory
from tabrl.errors import UnknownLabelError, listing
from tabrl.io.archive.checks import check_array, check_offsets, require

# Counting into a table of all possible pairs spares a sort, but takes memory. It is done while the
# table has at most this many entries for each row.
MOST_KEYS_PER_ROW = 4


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """The pairs of state ``s`` are ``first[s]:first[s + 1]``, by rising action.

    A terminal state has none.
    """

    states: Labels
    actions: Labels
    first: Indices  # (states + 1,)
    action: Indices  # (pairs,) position in `actions`
    # (states,) named as terminal, but with a last step that pays their reward; None if none is.
    last_step: Flags | None = None
    # The dtype and shape of an environment's actions, if they are arrays. Labels are flat tuples.
    action_array: tuple[str, tuple[int, ...]] | None = field(default=None, compare=False)
    # For plots, the rows of a map in the letters of `problems.gridworld`, if the task has one. A
    # state is then a (row, column), or a cell's number in reading order.
    terrain: tuple[str, ...] = field(default=(), compare=False)
    moves: tuple[str, ...] = field(default=(), compare=False)  # the way of each numbered action

    def __post_init__(self) -> None:
        self.first.setflags(write=False)
        self.action.setflags(write=False)

    def check_loaded(self) -> None:
        """Raise ``ValueError`` unless the fields, just read from a file, are valid."""
        has_labels = isinstance(self.states, Labels) and isinstance(self.actions, Labels)
        require(has_labels, "the labels are missing")
        labels_fit = len(self.states) > 0 and len(self.actions) < 2**31
        require(labels_fit, "the number of labels is out of range")
        check_array(self.action, "action", np.uint32, len(self), high=len(self.actions) - 1)
        check_offsets(self.first, "first", len(self.states), len(self))
        rising = (self.action[1:] > self.action[:-1]) | (self.state[1:] > self.state[:-1])
        require(rising.all(), "a state's actions are out of order")
        if self.last_step is not None:
            check_array(self.last_step, "last_step", np.bool_, len(self.states))
            require((self.counts[self.last_step] == 1).all(), "a last step has a choice")
        if self.action_array is not None:
            kind = np.dtype(self.action_array[0]).kind
            require(kind in "biu", "actions are arrays of another kind than integers")
        is_text = all(isinstance(text, str) for text in (*self.terrain, *self.moves))
        require(is_text and len(set(map(len, self.terrain))) <= 1, "the map is out of shape")
        require(len(self.moves) in (0, len(self.actions)), "the moves do not fit the actions")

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
        """(states,) whether a state is live, and not only to pay a terminal state's reward."""
        if self.last_step is None:
            return self.live
        return self.live & ~self.last_step

    @functools.cached_property
    def state(self) -> Indices:
        """(pairs,) position in ``states``."""
        return np.repeat(np.arange(len(self.states), dtype=np.uint32), self.counts)

    def label(self, pair: int) -> tuple[UserLabel, UserLabel]:
        """Return the state and action of a pair, as the user names them."""
        state = int(np.searchsorted(self.first, np.uint32(pair), "right")) - 1
        action = int(self.action[pair])
        return self.states[state], self.actions[action]

    def of(self, state: UserLabel) -> slice:
        """Return the pairs of a state, given its label."""
        s = self.states.index(state)
        return slice(int(self.first[s]), int(self.first[s + 1]))

    def legal_actions(self, state: UserLabel) -> list[UserLabel]:
        """Return the labels of a state's actions, given its label."""
        return [self.actions[a] for a in self.action[self.of(state)]]

    def index(self, state: UserLabel, action: UserLabel) -> int:
        """Return the pair with these labels."""
        own = self.of(state)
        legal = self.action[own].tolist()
        position = self.actions.find(action)
        if position not in legal:
            choices = listing(self.legal_actions(state)) or "none, as it is terminal"
            raise UnknownLabelError(
                f"State {state!r} has no action {action!r}. Its actions are {choices}."
            )
        return own.start + int(legal.index(position))

    def find(self, state: AnyArray, action: AnyArray) -> Integers:
        """Return the pair of each state and action position, or −1 if there is none.

        A position may be −1 itself.
        """
        beyond_all = np.iinfo(np.int64).max  # so that every search lands on a key
        keys = np.append(pair_keys(self.state, self.action, len(self.actions)), beyond_all)
        wanted = pair_keys(state, action, len(self.actions))
        pair = np.searchsorted(keys, wanted)
        return np.where((keys[pair] == wanted) & (state >= 0) & (action >= 0), pair, -1)

    def reduce(self, operation: np.ufunc, table: AnyArray, empty: float = 0) -> AnyArray:
        """Reduce a (…, pairs) table over each state's actions, to (…, states).

        Terminal states get ``empty``.
        """
        reduced = operation.reduceat(table, self.first[:-1][self.live].astype(np.intp), axis=-1)
        result = np.full((*table.shape[:-1], len(self.states)), empty, reduced.dtype)
        result[..., self.live] = reduced
        return result

    def total(self, table: AnyArray) -> Floats:
        """Return (states,) the sum of a (pairs,) table over each state's actions."""
        return sums_by(self.state, table, len(self.states))

    def first_best(self, table: AnyArray, empty: int = 0) -> Integers:
        """Return (states,) the first pair with the largest entry of a (pairs,) table.

        Terminal states get ``empty``.
        """
        is_best = table == self.reduce(np.maximum, table)[self.state]
        return self.reduce(np.minimum, np.where(is_best, np.arange(len(self)), len(self)), empty)

    def spread(self, table: AnyArray, fill: float) -> AnyArray:
        """Turn a (…, pairs) table into (…, states, actions), with ``fill`` at illegal actions."""
        shape = (*table.shape[:-1], len(self.states), len(self.actions))
        size = np.prod(shape, dtype=float) * table.itemsize
        check_memory(size, f"An array of shape {shape}", "Use to_frame().")
        result = np.full(shape, fill, table.dtype)
        result[..., self.state, self.action] = table
        return result

    def uniform_weights(self) -> Floats:
        """Return (pairs,) the probabilities of picking among legal actions at random."""
        return 1 / self.counts[self.state]


class OverPairs:
    """The base of whatever has ``pairs``, and rewards that may be costs."""

    pairs: Pairs
    in_costs: bool

    @property
    def states(self) -> Labels:
        """The labels of the states, in the order of every (states,) array."""
        return self.pairs.states

    @property
    def actions(self) -> Labels:
        """The labels of the actions, in the order of every (…, actions) array."""
        return self.pairs.actions

    @property
    def sign(self) -> float:
        """The factor that turns a stored reward or value into the user's units."""
        return -1.0 if self.in_costs else 1.0


def pair_keys(state: AnyArray, action: AnyArray, actions: int) -> Integers:
    """Return one number for each state and action position, which sorts as pairs do."""
    return state.astype(np.int64) * actions + action


def pairs_shown(
    states: Labels, actions: Labels, state: AnyArray, action: AnyArray
) -> tuple[Pairs, Indices]:
    """Return the distinct pairs among some rows of positions, and the pair of each row."""
    key = pair_keys(state, action.astype(np.int64, copy=False), len(actions))
    if len(states) * len(actions) <= MOST_KEYS_PER_ROW * len(key):
        is_shown = np.bincount(key) > 0
        keys = np.flatnonzero(is_shown)
        pair = (np.cumsum(is_shown) - 1)[key]
    else:
        keys, pair = np.unique(key, return_inverse=True)
    first = np.searchsorted(keys, np.arange(len(states) + 1) * len(actions)).astype(np.uint32)
    pairs = Pairs(states, actions, first, (keys % len(actions)).astype(np.uint32))
    return pairs, pair.astype(np.uint32, copy=False)
