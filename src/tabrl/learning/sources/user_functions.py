"""A simulator's own functions: the form of their states, and compiling them for that form."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray
from tabrl._core.labels import plain
from tabrl._jit.features import Addressable, load_generator, load_state, store_state
from tabrl._jit.user_code import (
    compile_user_function,
    compiled_once,
)
from tabrl.errors import InputError
from tabrl.learning.sources.callback import NOT_FINITE, RESET
from tabrl.model.simulator import Simulator

type NumbaType = Any
type UserFunction = Callable[..., UserInput]
type TypedSimulator = tuple[UserFunction, UserFunction, UserFunction]  # reset, step and legal
type State = tuple[float, ...]

# Taken in Python, to see which parts of a state become floats. More would delay every call.
TRIAL_STEPS = 20
COMPILE_ADVICE = (
    "It may use numbers, tuples, arrays and rng, whose integers(low, high) needs both bounds; mark "
    "its helpers with numba.njit. To run it as plain Python, far more slowly, pass compiled=False "
    "to Simulator."
)


def always_legal(state: State, action: int) -> bool:
    return True


def example_of(simulator: Simulator) -> State:
    """Return a start, with a float for each part that is one there or after a few steps."""
    rng = np.random.default_rng(0)
    start = plain(simulator.reset(rng))
    if not _is_numbers(start):
        raise InputError(
            f"A simulator's state must be a tuple of numbers, such as (3,), not {start!r}."
        )
    states = [start]
    if any(isinstance(part, float) for part in start):  # so a part that is 0 may be meant as 0.0
        states += _next_states(simulator, start, rng)
    is_float = [any(isinstance(part, float) for part in parts) for parts in zip(*states)]
    return tuple(float(part) if floats else int(part) for part, floats in zip(start, is_float))


def _is_numbers(state: object) -> bool:
    if not (isinstance(state, tuple) and state):
        return False
    return all(isinstance(part, int | float) for part in state)


def _next_states(simulator: Simulator, state: State, rng: np.random.Generator) -> Iterator[State]:
    """Yield the states of a short random episode, for as long as they are well formed."""
    count = simulator.actions if isinstance(simulator.actions, int) else len(simulator.actions)
    legal = simulator.legal or always_legal
    width = len(state)
    for _ in range(TRIAL_STEPS):
        actions = [action for action in range(count) if legal(state, action)]
        if not actions:
            return
        outcome = simulator.step(state, int(rng.choice(actions)), rng)
        if not (isinstance(outcome, tuple) and len(outcome) == 3):
            return
        next_state, _, terminated = outcome
        state = plain(next_state)
        if not (_is_numbers(state) and len(state) == width):
            return
        yield state
        if terminated:
            return


def addressable_of(
    reset: UserFunction,
    step: UserFunction,
    legal: UserFunction,
    is_integer: tuple[bool, ...],
    actions: int,
    sign: float,
) -> Addressable:
    """Compile a simulator into the function that a ring calls."""
    like = _state_like(is_integer)
    masked_actions = 0 if legal is always_legal else actions
    reset, step, legal = compiled_once(all_typed, reset, step, legal, is_integer)

    def advance(
        memory: AnyArray, point: AnyArray, is_legal: AnyArray, action: int, words: AnyArray
    ) -> tuple[float, bool]:
        rng = load_generator(words)
        if action == RESET:
            state = reset(rng)
            reward = 0.0
            terminated = False
        else:
            state, reward, terminated = step(load_state(memory, like), action, rng)
        total = store_state(memory, point, state)
        if not (terminated or math.isfinite(total)):
            raise InputError(NOT_FINITE)
        for other in range(0 if terminated else masked_actions):
            is_legal[other] = np.uint8(legal(state, other))
        return sign * reward, terminated

    return Addressable(advance)


def all_typed(
    reset: UserFunction, step: UserFunction, legal: UserFunction, is_integer: tuple[bool, ...]
) -> TypedSimulator:
    """Compile the user's functions over states whose parts are integers or else floats."""
    like = _state_like(is_integer)
    state_type = numba.typeof(like)
    a_state = f"a tuple of numbers like {like}"
    if all(is_integer):
        a_state = f"a tuple of {len(like)} integers"
    action_type = types.int64
    rng_type = numba.typeof(np.random.default_rng(0))
    outcome_type = types.Tuple((state_type, types.float64, types.boolean))
    an_outcome = f"({a_state}, reward, terminated)"
    return (
        _typed("reset", reset, state_type(rng_type), a_state),
        _typed("step", step, outcome_type(state_type, action_type, rng_type), an_outcome),
        _typed("legal", legal, types.boolean(state_type, action_type), "a bool"),
    )


def _state_like(is_integer: tuple[bool, ...]) -> State:
    return tuple(0 if integer else 0.0 for integer in is_integer)


def _typed(name: str, function: UserFunction, signature: NumbaType, wanted: str) -> UserFunction:
    """Compile one of the user's functions to a signature, or say that it must return ``wanted``."""
    inferred = compile_user_function(name, function, signature.args, COMPILE_ADVICE)
    found = inferred.nopython_signatures[0].return_type
    if found == signature.return_type:
        return inferred
    if not _fits(found, signature.return_type):
        raise InputError(f"{name} must return {wanted}, but it returns {found}.")
    return compile_user_function(name, function, signature, COMPILE_ADVICE)


def _fits(found: NumbaType, wanted: NumbaType) -> bool:
    """Whether one type converts to another without rounding."""
    if isinstance(wanted, types.BaseTuple):
        is_alike = isinstance(found, types.BaseTuple) and len(found) == len(wanted)
        return is_alike and all(map(_fits, found, wanted))
    if isinstance(found, types.Float):
        return wanted == types.float64
    return isinstance(found, types.Integer | types.Boolean)
