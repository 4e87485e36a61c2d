"""Compiling the user's rules, and finding the types of what they give."""

import inspect
from types import CellType, FunctionType
from typing import NamedTuple

import numba
import numpy as np
from numba import types

from tabrl._core.aliases import UserInput
from tabrl._jit.decorators import Function
from tabrl._jit.keys import Key, NumbaType, Value, example_of, is_integer, is_number
from tabrl._jit.user_code import compile_user_function
from tabrl.errors import InputError
from tabrl.model.build.rules import AFTER_FORM, FORM, Rules

COMPILE_ADVICE = (
    "It may use numbers, tuples and arrays, and must give one type on all its paths; mark its "
    "helpers with numba.njit. To run it as plain Python, far more slowly, leave out compiled=True."
)
STATE_FORM = "With compiled=True a state must be an integer or a tuple of integers"
# For code that only kernels call. An entry from Python would take longer to compile than the code.
INNER = {"forceinline": True, "no_cpython_wrapper": True}


class TypedRules(NamedTuple):
    """Compiled rules, with an example of each type of value that they take."""

    actions: Function
    outcomes: Function
    after: Function | None
    state: int | Key
    action: Value
    post: int | Key
    outcome_length: int

    @property
    def has_endings(self) -> bool:
        return self.outcome_length > 3

    @property
    def has_noise(self) -> bool:
        return self.outcome_length > 4

    @property
    def row_arguments(self) -> tuple[Value, Value]:
        """Examples of what names a row: a state and an action, or a post-decision state alone."""
        return (self.state, self.action) if self.after is None else (self.post, None)


def typed_rules(rules: Rules, state: int | Key) -> TypedRules:
    """Compile rules for states that are like an example."""
    actions, given = _compiled("actions", rules.actions, state)
    action = _action_like(given)
    after = None
    post: int | Key = 0
    if rules.after is None:
        outcomes, given = _compiled("outcomes", rules.outcomes, state, action)
    else:
        after, given = _compiled("after", rules.after, state, action)
        post = _post_like(given)
        outcomes, given = _compiled("outcomes", rules.outcomes, post)
    return TypedRules(actions, outcomes, after, state, action, post, _outcome_length(given, state))


def _compiled(name: str, function: UserInput, *examples: Value) -> tuple[Function, NumbaType]:
    arguments = tuple(map(numba.typeof, examples))
    compiled = compile_user_function(
        name, _with_own_arrays(function), arguments, COMPILE_ADVICE, no_cfunc_wrapper=True, **INNER
    )
    return compiled, compiled.nopython_signatures[0].return_type


def _with_own_arrays(given: UserInput) -> UserInput:
    """Return a function with copies of the arrays that it names.

    Numba copies only small ones, so a later change to a large one would change a model.
    """
    function = getattr(given, "py_func", given)
    if not inspect.isfunction(function):
        return given
    named = inspect.getclosurevars(function)
    copies = {
        name: value.copy()
        for name, value in {**named.globals, **named.nonlocals}.items()
        if isinstance(value, np.ndarray)
    }
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    closure = tuple(CellType(copies[name]) if name in copies else cell for name, cell in cells)
    scope = function.__globals__ | copies
    return FunctionType(function.__code__, scope, None, function.__defaults__, closure)


def _item_type(iterable: NumbaType) -> NumbaType | None:
    is_iterable = isinstance(iterable, types.IterableType) and iterable != types.unicode_type
    return types.unliteral(iterable.iterator_type.yield_type) if is_iterable else None


def _action_like(given: NumbaType) -> Value:
    kind = _item_type(given)
    if isinstance(kind, types.Float):
        return 0.0
    if kind == types.unicode_type:
        return ""
    example = example_of(kind)
    if example is None:
        raise InputError(
            "With compiled=True, actions() must give a list or a range of numbers, of texts or of "
            f"tuples of integers, but it gives {given}."
        )
    return example


def _post_like(given: NumbaType) -> int | Key:
    is_pair = isinstance(given, types.BaseTuple) and len(given) == 2 and is_number(given[1])
    example = example_of(given[0]) if is_pair else None
    if example is None:
        raise InputError(f"after() must return {AFTER_FORM}, but it returns {given}. {STATE_FORM}.")
    return example


def _outcome_length(given: NumbaType, state: int | Key) -> int:
    outcome = _item_type(given)
    if not isinstance(outcome, types.BaseTuple) or not 3 <= len(outcome) <= 5:
        raise InputError(f"outcomes() gives {outcome or given}, not {FORM}.")
    p, next_state, reward, *rest = outcome
    are_numbers = all(map(is_number, (p, reward, *rest[1:])))
    if not (are_numbers and all(map(is_integer, rest[:1]))):
        raise InputError(f"outcomes() gives {outcome}, not {FORM}.")
    if example_of(next_state) != state:
        form = "an integer" if isinstance(state, int) else f"a tuple of {len(state)} integers"
        raise InputError(
            f"outcomes() gives next states of type {next_state}, but the start is {form}. "
            f"{STATE_FORM}, all of one length."
        )
    return len(outcome)
