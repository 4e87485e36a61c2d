"""A policy function with its parameters, in the form in which it compiles."""

import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numba
from numba import literal_unroll

from tabrl._core.aliases import UserInput
from tabrl._core.labels import Labels
from tabrl._jit.decorators import Function
from tabrl._jit.user_code import compile_user_function, plain_function
from tabrl.errors import InputError
from tabrl.learning.sources.callback import NOT_FINITE
from tabrl.learning.sources.user_functions import NumbaType, State

# Compiled code compares text slowly, so an action's name becomes this plus its position. It is far
# from any number that a function would return by mistake.
FIRST_NAME = 0x5EED << 40
FAULT = -1  # in place of an action's position

type Arguments = tuple[UserInput, ...]


class Rule(NamedTuple):
    """``function(state, *arguments) -> action``."""

    function: Function
    arguments: Arguments

    @classmethod
    def of(cls, policy: UserInput) -> Self:
        """Take a function apart from what ``functools.partial`` and its defaults give it."""
        keywords = {}
        if isinstance(policy, functools.partial) and not policy.args:
            keywords = policy.keywords
            policy = policy.func
        function = plain_function("The policy", policy)
        signature = inspect.signature(function)
        kinds = [parameter.kind for parameter in signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL in kinds or inspect.Parameter.VAR_KEYWORD in kinds:
            raise InputError(f"{function.__name__}() takes any number of arguments.")
        bound = signature.bind(None, **keywords)
        bound.apply_defaults()
        _, *arguments = bound.arguments.values()
        return cls(function, tuple(arguments))


def is_function(policy: UserInput) -> bool:
    """Whether a policy argument is a plain function, with or without Numba or ``partial``."""
    policy = policy.func if isinstance(policy, functools.partial) else policy
    return inspect.isfunction(getattr(policy, "py_func", policy))


def in_one_type(points: list[Arguments], actions: Labels) -> list[Arguments]:
    """Return each point's arguments, coded, and as floats where another point has a float."""
    codes = name_codes(actions)
    has_float = [any(isinstance(value, float) for value in values) for values in zip(*points)]
    alike = [
        tuple(
            float(value) if widen and isinstance(value, int) else coded(value, codes)
            for value, widen in zip(point, has_float)
        )
        for point in points
    ]
    if len(set(map(numba.typeof, alike))) > 1:
        raise InputError("The values of a parameter are of several types.")
    return alike


def chooser(
    function: Function, actions: Labels, legal: Function, state: NumbaType, arguments: NumbaType
) -> Function:
    """Compile a function into ``choose(state, arguments)``: a legal action, or else ``FAULT``."""
    count = len(actions)
    function = with_codes(function, name_codes(actions))
    policy = compile_user_function("The policy", function, (state, *arguments), "")
    inlined = functools.partial(numba.njit, _nrt=False, forceinline=True, no_cfunc_wrapper=True)
    position_of = inlined(position_finder(actions))

    def choose(state: State, arguments: Arguments) -> int:
        for part in literal_unroll(state):
            if part - part != 0:  # NaN or infinity; for an integer this compiles to nothing
                raise InputError(NOT_FINITE)
        action = position_of(policy(state, *arguments))
        if action != FAULT and legal(state, action):
            return action
        # Where there is only one action, it is taken whatever the policy says.
        choices = 0
        for other in range(count):
            if legal(state, other):
                choices += 1
                action = other
        return action if choices == 1 else FAULT

    try:
        return inlined((state, arguments))(choose)
    except numba.NumbaError:
        raise InputError("It does not always return one action, as a number or a name.") from None


def name_codes(actions: Labels) -> dict[str, int]:
    """Return the number that stands for each action's name, if all the actions are text."""
    if not all(isinstance(action, str) for action in actions):
        return {}
    return {str(action): FIRST_NAME + position for position, action in enumerate(actions)}


def coded(value: UserInput, codes: Mapping[str, int]) -> UserInput:
    """Return a value with numbers for any names of actions."""
    if isinstance(value, str):
        return codes.get(value, value)
    if isinstance(value, types.CodeType):
        return value.replace(co_consts=coded(value.co_consts, codes))
    if type(value) in (tuple, list):
        return tuple(coded(part, codes) for part in value)
    return value


def with_codes(function: Function, codes: Mapping[str, int]) -> Function:
    """Return a copy of a function in which all that it reads is ``coded``."""
    if not codes:
        return function
    code = function.__code__
    scope = function.__globals__
    read = {name: coded(scope[name], codes) for name in code.co_names if name in scope}
    enclosed = (coded(cell.cell_contents, codes) for cell in function.__closure__ or ())
    return types.FunctionType(
        coded(code, codes),
        scope | read,
        closure=tuple(map(types.CellType, enclosed)),
    )


def position_finder(actions: Labels) -> Callable[[UserInput], int]:
    """Return a function from a coded answer to its action's position, or ``FAULT``."""
    labels = tuple(name_codes(actions).values()) or tuple(actions)
    first: UserInput = labels[0]
    count = len(labels)

    def in_range(answer: int) -> int:
        position = int(answer - first)
        is_label = 0 <= position < count and position + first == answer
        return position if is_label else FAULT

    def among_labels(answer: UserInput) -> int:
        for position in range(count):
            if labels[position] == answer:
                return position
        return FAULT

    is_range = isinstance(first, int) and labels == tuple(range(first, first + count))
    return in_range if is_range else among_labels
