"""Sources whose states are numbered as a run meets them, so that memory follows the states met."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Floats, frozen, offsets_of
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.learning.approximation.variables import Variables
from tabrl.learning.components.features import as_rows
from tabrl.learning.sources.base import Places, Snapshot, Source, SourceInstance, uncovered
from tabrl.learning.sources.randomness import StrayStreams
from tabrl.learning.sources.task import Task
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policies.from_function import steady
from tabrl.model.policies.in_state import probabilities_in
from tabrl.model.policy import Policy

if TYPE_CHECKING:
    from tabrl._jit.features import Addressable

STATES_PER_STEP = 2  # that a step can meet: the start of its episode, and the next

# A run's first room, which doubles when it is full. Each doubling builds the agent again, while
# room that is never used costs memory in every run.
FIRST_PAIRS = 2**16
FEWEST_FIRST_STATES = 16
MOST_FIRST_STATES = 1024

# Rough sizes of a run's tables and labels, for refusing early what cannot fit.
BYTES_PER_STATE = 100
BYTES_PER_PAIR = 40
PAIR_LIMIT = 2**31  # so that positions fit in 32 bits

# Gives the entries of a column, for a state and its legal actions.
type Entries = Callable[[UserLabel, list[UserLabel]], UserInput]


class OpenSource(Source):
    """A source that has a fixed list of actions, and no list of states."""

    discovers = True

    actions: Labels
    state_keys: tuple[str, ...] = ()  # of observations that are dicts
    action_array: tuple[str, tuple[int, ...]] | None = None  # as in `Pairs`
    # A target policy and the behavior that must cover it, which are compared in each new state.
    to_cover: tuple[UserInput, UserInput] | None = None
    strays: StrayStreams | None = None  # watched from the first run on
    has_floats = False  # in its states, which then cannot be numbered
    has_illegal_actions = False  # as far as it is known before a run

    def prepare_numbering(self) -> None:
        """Get ready for runs that number the states, or raise if no table can hold them."""
        if self.has_floats:
            raise InputError(
                "This source's states hold floats, so no table can list them. To learn, give the "
                "method features=tabrl.Tiles(), or leave the method out."
            )

    @abstractmethod
    def declared_variables(self) -> Variables:
        """Return what the source itself says of the numbers in a state."""

    @abstractmethod
    def python_task(self, seed: int) -> Task:
        """Return the task in Python, seeded and reset."""

    def addressable(self) -> "Addressable | None":
        """Return the task as compiled code that a ring can call, if it has such a form."""
        return None

    @abstractmethod
    def example(self) -> UserLabel:
        """Return some state, on which to try the user's features."""

    @abstractmethod
    def checked(self, key: UserLabel) -> Label:
        """Return the label of a newly met state, or raise if it cannot be one."""

    def all_states(self) -> Labels | None:
        """Return every possible state, if results should list them all."""
        return None

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.strays is None else self.strays.notes()

    def identity(self) -> list[object]:
        return [type(self).__name__, repr(self.example()), len(self.actions)]

    def require_coverage(self, policy: UserInput, behavior: UserInput) -> None:
        self.to_cover = policy, behavior

    def policy(self, given: UserInput) -> UserInput:
        """Return a policy argument as "uniform", a function of the state, or a ``Policy``."""
        if isinstance(given, str) and given == "uniform":
            return given
        if callable(given) and not isinstance(given, Policy):
            return steady(given, flat=self.action_array is not None)
        if isinstance(given, np.ndarray | list | tuple):
            states = self.all_states()
            if states is not None:
                return as_policy(given, _all_pairs(states, self.actions))
        return as_policy(given, None)

    def unite(self, parts: Sequence[Pairs]) -> tuple[Pairs, list[Places]]:
        """The states are sorted, so that their order does not depend on how they were met."""
        states = self.all_states()
        if states is None:
            met = {label for part in parts for label in part.states}
            states = Labels(sorted(met), self.state_keys)
        positions = [states.positions(part.states) for part in parts]

        is_legal = np.zeros((len(states), len(self.actions)), np.bool_)
        for part, position in zip(parts, positions):
            is_legal[position[part.state], part.action] = True
        first = offsets_of(is_legal.sum(axis=1))
        action = is_legal.nonzero()[1].astype(np.uint32)
        pairs = Pairs(states, self.actions, first, action, action_array=self.action_array)

        pair_at = np.cumsum(is_legal).reshape(is_legal.shape) - 1
        places = [
            Places(position, pair_at[position[part.state], part.action])
            for part, position in zip(parts, positions)
        ]
        return pairs, places


@dataclass
class _Column:
    """A policy's probabilities, or features, which are filled in as each state is met."""

    rows: Floats
    per_pair: bool  # or else per state
    entries: Entries


class GrowingInstance(SourceInstance):
    """One run's states. One that is entered as terminal is numbered apart, and has no pairs."""

    def __init__(self, source: OpenSource, clock: AnyArray) -> None:
        self.source = source
        self.clock = clock
        self.most_actions = len(source.actions)
        self.offsets = np.zeros(1, np.uint32)  # `first`, but writable
        self.action = np.zeros(0, np.uint32)  # (pairs,) position in the source's actions
        self._columns: dict[tuple[str, int], _Column] = {}  # by kind, and the id of the argument
        states = min(MOST_FIRST_STATES, FIRST_PAIRS // self.most_actions)
        self._resize(max(FEWEST_FIRST_STATES, states))

    @abstractmethod
    def size(self) -> int:
        """Return the number of states met."""

    @abstractmethod
    def labels(self, states: slice) -> Sequence[Label]:
        """Return the labels of some of the states met."""

    @abstractmethod
    def relist(self, pairs: Pairs) -> None:
        """Number the states of an earlier instance as it did."""

    @abstractmethod
    def position(self) -> Snapshot:
        """Return where the task and its random stream are, for ``return_to``."""

    @abstractmethod
    def return_to(self, position: Snapshot) -> None:
        """Bring the task and its random stream to where an earlier instance had them."""

    def layout(self) -> Pairs:
        first = self.offsets[: self.size() + 1].copy()
        action = self.action[: first[-1]].copy()
        return Pairs(Labels(range(self.size())), self.source.actions, first, action)

    def pairs(self) -> Pairs:
        """Here two states may have one label, if it was met both as terminal and not."""
        labels = self.labels(slice(self.size()))
        return replace(self.layout(), states=Labels(labels))

    def state(self) -> Snapshot:
        labels = self.labels(slice(self.size()))
        return self.room_for_states, self.layout(), labels, self.position()

    def restore(self, state: Snapshot) -> None:
        room, layout, labels, position = state
        pairs = replace(layout, states=Labels(labels))
        self._resize(room)
        self.offsets[: len(pairs.first)] = pairs.first
        self.action[: len(pairs)] = pairs.action
        self.relist(pairs)
        for live in np.flatnonzero(pairs.live).tolist():
            self.fill_columns(live)
        self.return_to(position)

    def make_room(self) -> None:
        if self.size() + STATES_PER_STEP > self.room_for_states:
            self._resize(2 * self.room_for_states)

    def _resize(self, states: int) -> None:
        pairs = states * self.most_actions
        size = BYTES_PER_STATE * states + BYTES_PER_PAIR * pairs
        check_memory(size, f"A table of {states:,} states", "Use fewer steps, or coarser states.")
        if pairs >= PAIR_LIMIT:
            raise InputError(
                "This run has met more than 2 billion state-action pairs. Use coarser states."
            )
        self.room_for_states = states
        self.room_for_pairs = pairs
        self.offsets = grown(self.offsets, states + 1)
        self.first = frozen(self.offsets)
        self.action = grown(self.action, pairs)
        for column in self._columns.values():
            column.rows = grown(column.rows, pairs if column.per_pair else states)

    def fill_columns(self, state: int) -> None:
        """Fill in the policies and features of a new live state."""
        if not self._columns:
            return
        [label] = self.labels(slice(state, state + 1))
        pairs = slice(self.offsets[state], self.offsets[state + 1])
        legal = [self.source.actions[action] for action in self.action[pairs].tolist()]
        for column in self._columns.values():
            rows = pairs if column.per_pair else state
            column.rows[rows] = column.entries(label, legal)
        if self.source.to_cover is not None:
            policy, behavior = self.source.to_cover
            wanted = probabilities_in(policy, label, legal)
            taken = probabilities_in(behavior, label, legal)
            missed = (wanted > 0) & (taken == 0)
            if missed.any():
                raise uncovered(label, legal[missed.argmax()])

    def weights(self, policy: UserInput) -> Floats:
        def entries(state: UserLabel, legal: list[UserLabel]) -> Floats:
            return probabilities_in(policy, state, legal)

        return self._column(("policy", id(policy)), entries, shape=(), per_pair=True)

    def weights_by_step(self, policies: Sequence[Policy]) -> Floats:
        def entries(state: UserLabel, legal: list[UserLabel]) -> Floats:
            return np.column_stack([probabilities_in(policy, state, legal) for policy in policies])

        return self._column(("steps", id(policies)), entries, shape=(len(policies),), per_pair=True)

    def pair_features(self, given: UserInput) -> Floats | None:
        def vectors(state: UserLabel, legal: list[UserLabel]) -> list[UserInput]:
            return [given(state, action) for action in legal]

        return self._features("features", given, vectors, per_pair=True)

    def state_features(self, given: UserInput) -> Floats | None:
        def vectors(state: UserLabel, legal: list[UserLabel]) -> list[UserInput]:
            return [given(state)]

        return self._features("critic_features", given, vectors, per_pair=False)

    def _features(
        self, name: str, given: UserInput, vectors: Entries, *, per_pair: bool
    ) -> Floats | None:
        if given is None:
            return None
        if not callable(given):
            raise InputError(
                f"{name} must be a function here, because the states are not known in advance."
            )
        key = name, id(given)
        if key in self._columns:
            return frozen(self._columns[key].rows)
        sample = vectors(self.source.example(), [self.source.actions[0]])
        width = as_rows(name, sample).shape[1]

        def entries(state: UserLabel, legal: list[UserLabel]) -> Floats:
            return as_rows(name, vectors(state, legal), width)

        return self._column(key, entries, shape=(width,), per_pair=per_pair)

    def _column(
        self, key: tuple[str, int], entries: Entries, *, shape: tuple[int, ...], per_pair: bool
    ) -> Floats:
        """Return the rows of a column, each of some shape. A new column begins empty."""
        if key not in self._columns:
            length = self.room_for_pairs if per_pair else self.room_for_states
            self._columns[key] = _Column(np.zeros((length, *shape)), per_pair, entries)
        return frozen(self._columns[key].rows)


def grown(array: AnyArray, length: int) -> AnyArray:
    """Return a copy of an array, lengthened with zeros."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _all_pairs(states: Labels, actions: Labels) -> Pairs:
    """Return the pairs for which every action is legal in every state."""
    first = np.arange(len(states) + 1, dtype=np.uint32) * np.uint32(len(actions))
    action = np.tile(np.arange(len(actions), dtype=np.uint32), len(states))
    return Pairs(states, actions, first, action)
