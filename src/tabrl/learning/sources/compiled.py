"""A ``Simulator`` as a source, compiled into the driver or called in Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.typing import NDArray

from tabrl._core.arrays import Indices
from tabrl._core.labels import Labels, plain
from tabrl._jit.primitives import U
from tabrl._jit.user_code import (
    compile_user_class,
    compiled_once,
    explain_compile_errors,
    plain_function,
)
from tabrl.errors import InputError
from tabrl.learning.rng import Random
from tabrl.learning.sources.callback import Callback, CallingWorld, PythonWorld, Task, finite
from tabrl.learning.sources.growing import GrowingInstance, OpenSource, grown
from tabrl.learning.sources.simulator import Simulator
from tabrl.learning.sources.state_index import SIZE, StateIndex, refill
from tabrl.learning.state import ask_for_room
from tabrl.model.pairs import Pairs

UNCOMPILED = (
    "It may use numbers, tuples, arrays and rng, whose integers(low, high) needs both bounds; mark its helpers with "
    "numba.njit. To run it as plain Python, far more slowly, pass compiled=False to Simulator."
)


class SimulatorSource(OpenSource):
    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.discount, self.in_threads = (
            simulator,
            simulator.discount,
            simulator.compiled,
        )
        self.compiles_user_code = simulator.compiled
        self.sign = -1.0 if simulator.in_costs else 1.0
        self.actions = Labels.of(
            range(simulator.actions) if isinstance(simulator.actions, int) else simulator.actions
        )
        self._example = plain(simulator.reset(np.random.default_rng(0)))
        self.checked(self._example)
        if simulator.compiled:
            shape = len(self._example), len(self.actions), self.sign
            functions = simulator.reset, simulator.step, simulator.legal or _always
            self.compiled_class = compiled_once(_compile, *functions, *shape)

    def example(self) -> Any:
        return self._example

    def checked(self, key: Any) -> Any:
        state = plain(key)
        if not (
            isinstance(state, tuple) and state and all(isinstance(part, int) for part in state)
        ):
            raise InputError(
                f"A simulator's state must be a tuple of integers, such as (3,), not {state!r}."
            )
        if len(state) != len(self._example):
            raise InputError(
                f"A simulator's states must have one length, unlike {state!r} and {self._example!r}."
            )
        return tuple(map(int, state))

    def world(self, clock: NDArray[Any]) -> GrowingInstance:
        simulator, rng, here = self.simulator, np.random.default_rng(int(clock["bits"][0])), None
        if simulator.compiled:
            return CompiledWorld(self, clock, rng)
        legal, actions = simulator.legal, range(len(self.actions))

        def reset() -> tuple[Any, None]:
            nonlocal here
            return (here := simulator.reset(rng)), None

        def step(action: int) -> tuple[Any, ...]:
            nonlocal here
            if not (
                isinstance(outcome := simulator.step(here, action, rng), tuple)
                and len(outcome) == 3
            ):
                raise InputError(
                    f"step must return (next_state, reward, terminated), not {outcome!r:.80}."
                )
            here, reward, terminated = outcome
            return here, self.sign * reward, terminated, False, None

        mask = legal and (lambda state, _: bytes(bool(legal(state, action)) for action in actions))
        return PythonWorld(
            self, clock, Task(reset, step, actions, plain, mask, rng.bit_generator, reset())
        )


class CompiledWorld(CallingWorld):
    """It calls Python only to describe a new state, and only for a method that has policies or features."""

    def __init__(
        self, source: SimulatorSource, clock: NDArray[Any], rng: np.random.Generator
    ) -> None:
        self._keys, self._size = (
            np.zeros((0, len(source.example()) + 1), np.int64),
            np.zeros(1, SIZE),
        )
        self._class, self._rng = source.compiled_class, rng
        super().__init__(source, clock)
        self._callback = self.callback(self._respond)

    def _resize(self, states: int) -> None:
        super()._resize(1 << (states - 1).bit_length())
        self._keys = grown(self._keys, self.room_for_states + 1)
        self._index = StateIndex(
            self._keys[None], np.zeros((1, 4 * self.room_for_states), np.uint32), self._size
        )
        refill(self._index)

    def _respond(self, state: int) -> None:
        try:
            self.describe(state)
            self.answer[1] = 0
        except BaseException as error:
            self._failure.append(error)

    def relist(self, pairs: Pairs) -> None:
        self._size["states"] = count = len(pairs.states)
        self._keys[:count, :-1], self._keys[:count, -1] = pairs.states.items, ~pairs.live
        refill(self._index)

    def position(self) -> Any:
        return int(self._size["current"][0]), self._rng.bit_generator.state

    def return_to(self, position: Any) -> None:
        self._size["current"], self._rng.bit_generator.state = position

    def is_in(self, states: NDArray[Any]) -> bool:
        return bool((states == self._size["current"]).all())

    def size(self) -> int:
        return int(self._size["states"][0])

    def labels(self, states: slice) -> Sequence[Any]:
        return list(zip(*self._keys[states, :-1].T.tolist()))

    def compiled(self) -> Any:
        arrays = self.offsets[None], self.action[None]
        return self._class(self._index, *arrays, self._rng, self._callback, bool(self._columns))


def _typed(
    name: str, function: Any, arguments: tuple[Any, ...], result: Any, wanted: str
) -> Callable[..., Any]:
    """Compile one of the user's functions to a set type, which what it returns must fit without rounding."""
    function = plain_function(name, function)
    options = {"nogil": True, "boundscheck": True, "_nrt": True, "error_model": "python"}
    with explain_compile_errors(function, UNCOMPILED):
        trial = numba.njit(arguments, **options)(function)
    if not _fits(found := trial.nopython_signatures[0].return_type, result):
        raise InputError(f"{name} must return {wanted}, but it returns {found}.")
    return trial if found == result else numba.njit(result(*arguments), **options)(function)


def _fits(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, types.BaseTuple):
        return (
            isinstance(found, types.BaseTuple)
            and len(found) == len(wanted)
            and all(map(_fits, found, wanted))
        )
    return isinstance(found, types.Integer | types.Boolean) or (
        isinstance(found, types.Float) and wanted == types.float64
    )


def _always(state: Any, action: int) -> bool:
    return True


def _compile(reset: Any, step: Any, legal: Any, width: int, actions: int, sign: float) -> Any:
    state_type, rng_type = (
        types.UniTuple(types.int64, width),
        numba.typeof(np.random.default_rng(0)),
    )
    a_state, outcome = (
        f"a tuple of {width} integers",
        types.Tuple((state_type, types.float64, types.boolean)),
    )
    reset = _typed("reset", reset, (rng_type,), state_type, a_state)
    step = _typed(
        "step",
        step,
        (state_type, types.int64, rng_type),
        outcome,
        f"({a_state}, reward, terminated)",
    )
    legal = _typed("legal", legal, (state_type, types.int64), types.boolean, "a bool")

    class Simulated(NamedTuple):
        states: StateIndex
        first: Indices
        action: Indices
        generator: np.random.Generator
        python: Callback
        describes: bool

        def enter(self, state: Any, terminated: bool, rng: Random) -> int:
            keys, size = self.states.keys, self.states.size
            new = size.states
            for j in range(width):
                keys[new, j] = state[j]
            keys[new, width] = terminated
            size.current = self.states.find(new)
            if size.current == new:
                size.states, end = new + U(1), U(self.first[new])
                for action in range(0 if terminated else actions):
                    self.action[end] = action
                    end += U(legal(state, action))
                self.first[new + U(1)] = end
                if not terminated and end == self.first[new]:
                    raise InputError(
                        "legal() allows no action in a state that step() did not mark as terminated."
                    )
                if self.describes and not terminated:
                    self.python.ask(np.int64(new))
                if new + U(4) > U(len(keys)):
                    ask_for_room(rng.clock)
            return size.current

        def begin_episode(self, rng: Random) -> int:
            return self.enter(reset(self.generator), False, rng)

        def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
            here = to_fixed_tuple(self.states.keys[self.states.size.current], width)
            state, reward, terminated = step(here, np.int64(self.action[pair]), self.generator)
            return sign * finite(reward), self.enter(state, terminated, rng), terminated, False

    return compile_user_class(Simulated)
