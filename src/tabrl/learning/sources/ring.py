"""A simulator or an environment as a learner with features sees it, in constant memory.

No state is looked up or kept. Each observation takes the next slot of a ring, where its features
are written, and the slot's number is the "state" that the rule gets. The ring is longer than any
rule's memory.

Where some actions are illegal, only the even slots are used. The odd slot after each holds the
pairs that are left over, so that every state's pairs still end where the next one's begin.
"""

import copy
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, Integers, frozen
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory
from tabrl._jit.decorators import compiled
from tabrl._jit.features import call_simulator
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.io.archive.checks import check_offsets, require
from tabrl.learning.approximation.encoding import (
    BinaryRows,
    Coder,
    Encoding,
    NoCoder,
    encoding_of,
    shared,
    taken,
)
from tabrl.learning.approximation.policy import chances_of, linear_policy_in
from tabrl.learning.approximation.values import Representation
from tabrl.learning.approximation.variables import Variables
from tabrl.learning.rng import Random
from tabrl.learning.sources.base import Places, Snapshot, Source, SourceInstance, uncovered
from tabrl.learning.sources.callback import NOT_FINITE, RESET, REWARD, Callback, Calling, finite
from tabrl.learning.sources.growing import PAIR_LIMIT, OpenSource
from tabrl.learning.sources.observers import DESCRIBE, TERMINATED, TRUNCATED, Observer, observer_of
from tabrl.learning.state import Record, record
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy

PLACE = record(state="u8")
# The states at which a run is checked for divergence are those in its ring. More would see more of
# it, and crowd the weights out of the processor's first cache.
FEWEST_SLOTS = 64
SPARE_SLOTS = 2  # beyond the steps that a rule remembers: the next state, and a new episode's first
BYTES_PER_FEATURE = 12
BYTES_PER_PAIR = 32
# Of random play, from which features learn their scale. It is under 1% of the default budget.
SAMPLED_STEPS = 2000


@compiled
class Ring(NamedTuple):
    """The `Environment`. A compiled simulator, or else Python, writes ``point`` and ``legal``."""

    simulator: int  # its address, or 0
    generator: Integers  # the simulator's, as `store_generator` wrote it
    python: Callback
    memory: Integers  # the simulator's state
    point: Floats  # (variables,) the numbers of the current state
    legal: Flags  # (actions,) in the current state; empty if all always are
    coder: Coder
    feature: Indices  # (states, width) the rows
    value: Floats  # (states, width); without columns for features that are 0 or 1
    first: Indices
    action: Indices
    place: Record
    slots: int  # a power of two, and the number of the terminal state
    needs_describing: bool  # whether Python writes some of each state: its features, or a policy

    def begin_episode(self, rng: Random) -> int:
        self.act(RESET)
        return self.occupy()

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        reward, terminated, truncated = self.act(int(np.int64(self.action[pair])))
        state = U(self.slots) if terminated else self.occupy()
        return finite(reward), state, terminated, truncated

    def act(self, action: int) -> tuple[float, bool, bool]:
        """Take an action in the task, or ``RESET`` it."""
        if self.simulator:
            reward, terminated = call_simulator(
                self.simulator, self.memory, self.point, self.legal, action, self.generator
            )
            return reward, terminated, False
        code = self.python.ask(action)
        total = 0.0
        for number in self.point:
            total += number
        if not math.isfinite(total):
            raise InputError(NOT_FINITE)
        return self.python.answer[REWARD], code == TERMINATED, code == TRUNCATED

    def occupy(self) -> int:
        """Put the current state in the next slot, and return that."""
        stride = U(2) if len(self.legal) else U(1)
        state = (self.place.state + stride) & U(self.slots - 1)
        self.place.state = state
        self.coder.encode(self.point, self.feature[state], self.value[state])
        if len(self.legal):
            self.list_legal(state)
        if self.needs_describing:
            self.python.ask(DESCRIBE)
        return state

    def list_legal(self, state: int) -> None:
        end = U(self.first[state])
        for action in range(len(self.legal)):
            if self.legal[action]:
                self.action[end] = action
                end += U(1)
        if end == self.first[state]:
            raise InputError("A state that is not terminal has no legal action.")
        self.first[state + U(1)] = end


class RingSource(Source):
    """An open source whose states are not numbered. It is the `StateSpace` of its features."""

    discovers = True
    keeps_states = False

    def __init__(self, task: OpenSource, features: UserInput) -> None:
        """``features`` is None for a run that only follows a policy."""
        self.task = task
        self.sign = task.sign
        self.discount = task.discount
        self.episode_limit = task.episode_limit
        self.in_threads = task.in_threads
        self.compiles_user_code = task.compiles_user_code
        self.simulator = task.addressable()
        self.slots = FEWEST_SLOTS
        self.to_cover: tuple[UserInput, UserInput] | None = None
        self.is_masked = False  # known once a run has begun
        self.encoding: Encoding | None = None
        if features is not None:
            self.encoding = encoding_of(features, self, task.all_states())

    def declared_variables(self) -> Variables:
        return self.task.declared_variables()

    def sample(self) -> Sequence[UserLabel]:
        return self._sample

    @functools.cached_property
    def _sample(self) -> list[UserLabel]:
        """Play at random with a fixed seed, so that all runs and all calls have one scale."""
        task = self.task.python_task(0)
        rng = np.random.default_rng(1)
        observation, info = task.opening
        states = []
        time = 0
        for _ in range(SAMPLED_STEPS):
            states.append(copy.deepcopy(observation))  # the task may use its array again
            legal = np.flatnonzero(task.legal_in(observation, info))
            action = task.actions[legal[rng.integers(len(legal))]]
            observation, _, terminated, truncated, info = task.step(action)
            time += 1
            if terminated or truncated or time == self.episode_limit:
                observation, info = task.reset()
                time = 0
        return states

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.task.notes

    def remember(self, steps: int) -> None:
        self.slots = max(FEWEST_SLOTS, 1 << (steps + SPARE_SLOTS).bit_length())

    def identity(self) -> object:
        return self.task.identity()

    def policy(self, given: UserInput) -> UserInput:
        linear = linear_policy_in(given)
        if linear is not None:
            linear.check_acts_in(self.task.actions)
            return linear
        policy = self.task.policy(given)
        if isinstance(policy, Policy) and self.task.has_floats:
            raise InputError(
                'A table cannot act in states that hold floats. Give "uniform", a function of '
                "the state, or a policy that was learned with features."
            )
        return policy

    def require_coverage(self, policy: UserInput, behavior: UserInput) -> None:
        self.to_cover = policy, behavior

    def unite(self, parts: Sequence[Pairs]) -> tuple[Pairs, list[Places]]:
        raise NotImplementedError  # no state outlives its slot

    def world(self, clock: AnyArray) -> RingInstance:
        observer = observer_of(self.task, self.simulator, int(clock["bits"][0]))
        self.is_masked = observer.is_masked
        return RingInstance(self, observer)


class RingInstance(Calling, SourceInstance):
    """One run's ring."""

    def __init__(self, source: RingSource, observer: Observer) -> None:
        super().__init__()
        self.source = source
        self._observer = observer
        actions = len(source.task.actions)
        stride = 2 if observer.is_masked else 1
        self._slots = stride * source.slots
        self.most_actions = actions
        self.room_for_states = self._slots + 1
        self.room_for_pairs = source.slots * actions

        # Slots that are never reached hold the first state, so that every slot holds some state.
        encoding = source.encoding
        rows = BinaryRows(np.zeros((1, 0), np.uint32), ())
        first_row = rows if encoding is None else encoding.rows([observer.state()])
        self._check_room(first_row.feature.shape[1])
        self._rows = taken(first_row, np.zeros(self.room_for_states, np.int64))
        self._coder = None if encoding is None else encoding.coder()
        self._describes_rows = encoding is not None and self._coder is None

        blocks = np.minimum(-(-np.arange(self._slots + 2) // stride), source.slots)
        self._first = (blocks * actions).astype(np.uint32)
        self.first = frozen(self._first)
        self._action = np.tile(np.arange(actions, dtype=np.uint32), source.slots)
        self._state_of = np.repeat(np.arange(0, self._slots, stride, dtype=np.uint32), actions)
        self._place = np.zeros(1, PLACE)
        self._policies: dict[int, tuple[UserInput, Floats]] = {}  # by id, with their columns
        self._callback = self.callback(observer.responder(self, self._describe))

    def _check_room(self, width: int) -> None:
        what = f"Remembering {self.source.slots:,} steps"
        size = BYTES_PER_FEATURE * width * self.room_for_states
        size += BYTES_PER_PAIR * self.room_for_pairs
        check_memory(size, what, "Lower max_episode_steps.")
        if self.room_for_pairs >= PAIR_LIMIT:
            raise InputError(f"{what} takes too many pairs. Lower max_episode_steps.")

    def compiled(self) -> Ring:
        observer = self._observer
        rows = self._rows
        value = np.zeros((len(rows.feature), 0)) if isinstance(rows, BinaryRows) else rows.value
        return Ring(
            simulator=observer.address,
            generator=frozen(observer.generator_words),
            python=self._callback,
            memory=observer.memory[None],
            point=observer.point[None],
            legal=observer.legal[None],
            coder=NoCoder() if self._coder is None else self._coder,
            feature=rows.feature[None],
            value=value[None],
            first=self._first[None],
            action=self._action[None],
            place=self._place,
            slots=self._slots,
            needs_describing=self._describes_rows or bool(self._policies),
        )

    def representation(self, features: UserInput) -> Representation:
        assert self.source.encoding is not None
        return Representation(
            encoding=self.source.encoding,
            rows=shared(self._rows),
            first=self.first,
            state=self._state_of,
            action=self._action,
            actions=self.source.task.actions,
        )

    def layout(self) -> Pairs:
        slots = Labels(range(self.room_for_states))
        return Pairs(slots, self.source.task.actions, self._first.copy(), self._action.copy())

    def pairs(self) -> Pairs:
        """Return the actions, in one nameless state that stands for all."""
        task = self.source.task
        first = np.array([0, self.most_actions], np.uint32)
        action = np.arange(self.most_actions, dtype=np.uint32)
        return Pairs(Labels([None]), task.actions, first, action, action_array=task.action_array)

    def weights(self, policy: UserInput) -> Floats:
        is_uniform = isinstance(policy, str)
        if is_uniform and not self._observer.is_masked:
            return frozen(np.full(self.room_for_pairs, 1 / self.most_actions))
        _, column = self._policies.setdefault(id(policy), (policy, np.zeros(self.room_for_pairs)))
        return frozen(column)

    def weights_by_step(self, policies: Sequence[Policy]) -> Floats:
        raise InputError("A table for each step cannot act in states that hold floats.")

    def pair_features(self, given: UserInput) -> Floats | None:
        raise NotImplementedError  # a method that has such features gets numbered states

    def state_features(self, given: UserInput) -> Floats | None:
        raise NotImplementedError

    def _describe(self) -> None:
        """Write what only Python knows of the current state."""
        slot = int(self._place["state"][0])
        state = self._observer.state()
        if self._describes_rows:
            assert self.source.encoding is not None and not isinstance(self._rows, BinaryRows)
            self._rows.value[slot] = self.source.encoding.rows([state]).amounts()[0]
        if not self._policies:
            return

        pairs = slice(self._first[slot], self._first[slot + 1])
        legal = self._action[pairs]
        actions = self.source.task.actions
        label = state if self.source.task.has_floats else self._observer.label(state)
        chances = functools.partial(
            chances_of, observation=state, label=label, actions=actions, legal=legal
        )
        for policy, column in self._policies.values():
            column[pairs] = chances(policy)
        if self.source.to_cover is not None:
            wanted, acting = map(chances, self.source.to_cover)
            missed = (wanted > 0) & (acting == 0)
            if missed.any():
                raise uncovered(label, actions[legal[missed.argmax()]])

    def _arrays(self) -> list[AnyArray]:
        rows = [part for part in self._rows if isinstance(part, np.ndarray)]
        columns = [column for _, column in self._policies.values()]
        return [*rows, self._first, self._action, self._place, *columns]

    def state(self) -> Snapshot:
        return self._arrays(), self._observer.position()

    def restore(self, state: Snapshot) -> None:
        arrays, position = state
        starts = self._first[:: self._slots // self.source.slots].copy()
        for own, saved in zip(self._arrays(), arrays, strict=True):
            require(own.shape == saved.shape and own.dtype == saved.dtype, "its ring is misshapen")
            own[:] = saved
        self._check_ring(starts)
        self._observer.return_to(position)

    def _check_ring(self, starts: Indices) -> None:
        stride = self._slots // self.source.slots
        slot = int(self._place["state"][0])
        check_offsets(self._first, "its ring", self.room_for_states, self.room_for_pairs)
        require((self._first[::stride] == starts).all(), "its ring is misshapen")
        require(slot < self._slots and slot % stride == 0, "a run is outside its ring")
        require(self._action.max() < self.most_actions, "an action is unknown")
        if self.source.encoding is not None:
            require(self._rows.feature.max() < self.source.encoding.size, "a feature is unknown")

    def is_in(self, states: AnyArray) -> bool:
        return bool((states == self._place["state"]).all())
