"""A ``Simulator`` as a source, compiled into the driver or called in Python."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Indices
from tabrl._core.labels import Labels, plain
from tabrl._jit.features import Addressable
from tabrl._jit.intrinsics import to_fixed_tuple
from tabrl._jit.primitives import U
from tabrl._jit.state_index import SLOTS_PER_STATE, StateIndex, refill
from tabrl._jit.user_code import (
    compile_user_class,
    compiled_once,
)
from tabrl.errors import InputError
from tabrl.learning.approximation.variables import Variables
from tabrl.learning.protocols import Environment
from tabrl.learning.rng import Random
from tabrl.learning.sources.base import Snapshot
from tabrl.learning.sources.callback import (
    CODE,
    Callback,
    CallingInstance,
    finite,
)
from tabrl.learning.sources.growing import STATES_PER_STEP, GrowingInstance, OpenSource, grown
from tabrl.learning.sources.interpreted import InterpretedInstance
from tabrl.learning.sources.task import Opening, Task
from tabrl.learning.sources.user_functions import (
    State,
    TypedSimulator,
    UserFunction,
    addressable_of,
    all_typed,
    always_legal,
    example_of,
)
from tabrl.learning.state import Record, ask_for_room, record
from tabrl.model.pairs import Pairs
from tabrl.model.simulator import Simulator

SIZE = record(states="u8", current="u8")  # how many states are listed, and the one a run is in


class SimulatorSource(OpenSource):
    """Its states are tuples of numbers, all of one length."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.discount = simulator.discount
        self.sign = -1.0 if simulator.in_costs else 1.0
        self.in_threads = simulator.compiled
        self.compiles_user_code = simulator.compiled
        actions = simulator.actions
        self.actions = Labels.of(range(actions) if isinstance(actions, int) else actions)
        self.episode_limit = simulator.max_episode_steps
        self.has_illegal_actions = simulator.legal is not None
        self._example = example_of(simulator)
        self._is_integer = tuple(isinstance(part, int) for part in self._example)
        self.has_floats = not all(self._is_integer)
        self._functions = simulator.reset, simulator.step, simulator.legal or always_legal
        # Makes a run's `rng` from its seed. Roll-outs put their own in its place.
        self.new_generator: Callable[[int], np.random.Generator] = np.random.default_rng
        if simulator.bounds is not None and len(simulator.bounds) != len(self._example):
            raise InputError(
                f"bounds has {len(simulator.bounds)} pairs, but a state has "
                f"{len(self._example)} variables."
            )

    def prepare_numbering(self) -> None:
        super().prepare_numbering()
        if self.simulator.compiled:
            self.environment_class = self._compiled_by(_environment_class, len(self._example))

    def addressable(self) -> Addressable | None:
        if not self.simulator.compiled:
            return None
        return self._compiled_by(addressable_of, self._is_integer)

    def typed(self) -> TypedSimulator:
        return compiled_once(all_typed, *self._functions, self._is_integer)

    def _compiled_by[T](self, compile_: Callable[..., T], form: object) -> T:
        return compiled_once(compile_, *self._functions, form, len(self.actions), self.sign)

    def declared_variables(self) -> Variables:
        unbounded = [(-np.inf, np.inf)] * len(self._example)
        low, high = np.transpose(self.simulator.bounds or unbounded)
        return Variables.declared(low, high, list(self._is_integer))

    def example(self) -> State:
        return self._example

    def checked(self, key: UserLabel) -> State:
        state = plain(key)
        is_integers = isinstance(state, tuple) and all(isinstance(part, int) for part in state)
        if not (is_integers and state):
            raise InputError(
                f"A simulator's state must be a tuple of integers, such as (3,), not {state!r}. "
                "For floats, have reset return floats too."
            )
        if len(state) != len(self._example):
            raise InputError(
                f"A simulator's states must have one length, unlike {state!r} and "
                f"{self._example!r}."
            )
        return tuple(map(int, state))

    def world(self, clock: AnyArray) -> GrowingInstance:
        seed = int(clock["bits"][0])
        if self.simulator.compiled:
            return CompiledInstance(self, clock, self.new_generator(seed))
        return InterpretedInstance(self, clock, self.python_task(seed))

    def python_task(self, seed: int) -> Task:
        """Put the simulator in Gymnasium's form, in which the task keeps its own state."""
        rng = self.new_generator(seed)
        simulator = self.simulator
        actions = range(len(self.actions))
        legal = simulator.legal or always_legal
        state = None

        def reset() -> Opening:
            nonlocal state
            state = simulator.reset(rng)
            return state, None

        def step(action: int) -> tuple[UserInput, ...]:
            nonlocal state
            outcome = simulator.step(state, action, rng)
            if not (isinstance(outcome, tuple) and len(outcome) == 3):
                raise InputError(
                    f"step must return (next_state, reward, terminated), not {outcome!r:.80}."
                )
            state, reward, terminated = outcome
            return state, self.sign * reward, terminated, False, None

        def mask(observation: State, info: None) -> bytes:
            return bytes(bool(legal(observation, action)) for action in actions)

        return Task(
            reset=reset,
            step=step,
            actions=actions,
            label=plain,
            mask=None if simulator.legal is None else mask,
            bit_generator=rng.bit_generator,
            opening=reset(),
        )


class CompiledInstance(CallingInstance):
    """One run on a compiled simulator.

    It calls Python only to fill in a new state's policies and features, if the method has any.
    """

    def __init__(self, source: SimulatorSource, clock: AnyArray, rng: np.random.Generator) -> None:
        self._environment_class = source.environment_class
        self._rng = rng
        # Each key is a state, and whether it was entered as terminal. These must exist before the
        # base class sizes them.
        self._keys = np.zeros((0, len(source.example()) + 1), np.int64)
        self._size = np.zeros(1, SIZE)
        super().__init__(source, clock)
        self._callback = self.callback(self._respond)

    def compiled(self) -> Environment:
        return self._environment_class(
            states=StateIndex(self._keys[None], self._slots[None]),
            size=self._size,
            first=self.offsets[None],
            action=self.action[None],
            generator=self._rng,
            python=self._callback,
            has_columns=bool(self._columns),
        )

    def size(self) -> int:
        return int(self._size["states"][0])

    def labels(self, states: slice) -> Sequence[State]:
        return list(zip(*self._keys[states, :-1].T.tolist()))

    def relist(self, pairs: Pairs) -> None:
        count = len(pairs.states)
        self._size["states"] = count
        self._keys[:count, :-1] = pairs.states.items
        self._keys[:count, -1] = ~pairs.live
        self._refill()

    def position(self) -> Snapshot:
        return int(self._size["current"][0]), self._rng.bit_generator.state

    def return_to(self, position: Snapshot) -> None:
        current, stream = position
        self._size["current"] = current
        self._rng.bit_generator.state = stream

    def is_in(self, states: AnyArray) -> bool:
        return bool((states == self._size["current"]).all())

    def _resize(self, states: int) -> None:
        power_of_two = 1 << (states - 1).bit_length()
        super()._resize(power_of_two)
        self._keys = grown(self._keys, self.room_for_states + 1)
        self._slots = np.zeros(SLOTS_PER_STATE * self.room_for_states, np.uint32)
        self._refill()

    def _refill(self) -> None:
        refill(StateIndex(self._keys, self._slots), self.size())

    def _respond(self, state: int) -> None:
        try:
            self.fill_columns(state)
            self.answer[CODE] = 0
        except BaseException as error:
            self.failures.append(error)


def _environment_class(
    reset: UserFunction,
    step: UserFunction,
    legal: UserFunction,
    width: int,
    actions: int,
    sign: float,
) -> Callable[..., Environment]:
    """Compile a simulator over tuples of ``width`` integers into a class that the driver steps."""
    reset, step, legal = compiled_once(all_typed, reset, step, legal, (True,) * width)

    class Simulated(NamedTuple):
        states: StateIndex
        size: Record
        first: Indices
        action: Indices
        generator: np.random.Generator
        python: Callback
        has_columns: bool  # whether Python must hear of each new live state

        def begin_episode(self, rng: Random) -> int:
            return self.enter(reset(self.generator), False, rng)

        def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
            state = to_fixed_tuple(self.states.keys[self.size.current], width)
            action = np.int64(self.action[pair])
            next_state, reward, terminated = step(state, action, self.generator)
            signed_reward = sign * finite(reward)
            return signed_reward, self.enter(next_state, terminated, rng), terminated, False

        def enter(self, state: State, terminated: bool, rng: Random) -> int:
            """Make a state the current one, and return its number."""
            # Look it up from the first free row, where it stays if it is new.
            keys = self.states.keys
            size = self.size
            new = size.states
            for j in range(width):
                keys[new, j] = state[j]
            keys[new, width] = terminated
            size.current = self.states.find(new)
            if size.current == new:
                size.states = new + U(1)
                # Each action is written and, without a branch, kept only if it is legal.
                end = U(self.first[new])
                for action in range(0 if terminated else actions):
                    self.action[end] = action
                    end += U(legal(state, action))
                self.first[new + U(1)] = end
                if not terminated and end == self.first[new]:
                    raise InputError(
                        "legal() allows no action in a state that step() did not mark as "
                        "terminated."
                    )
                if self.has_columns and not terminated:
                    self.python.ask(new)
                room = U(len(keys) - 1)
                if size.states + U(STATES_PER_STEP) > room:
                    ask_for_room(rng.clock)
            return size.current

    return compile_user_class(Simulated)
