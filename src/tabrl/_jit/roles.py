"""Integers that know whether they are a state or a pair, so that a mix-up can be caught.

Both are 64-bit signed integers in every other way, and arithmetic on them gives a plain one.
"""

import operator
from numbers import Integral
from typing import Any

import numpy as np
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, models, overload, register_model

from tabrl._jit.decorators import Function

NEITHER = -1  # stands for anything but the kind of position that was wanted


class State(int):
    """The position of a state."""


class Pair(int):
    """The position of a state and an action."""


class Role(types.Integer):
    """Numba's type for a `State` or a `Pair`."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__("int64")  # the name by which NumPy's functions know it

    @property
    def key(self) -> type:
        return self.kind

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        conversion = context.can_convert(types.int64, other)
        return None if conversion is None else max(conversion, Conversion.promote)

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        if isinstance(other, types.Integer):
            return types.int64
        return context.unify_pairs(types.int64, other)


register_model(Role)(models.IntegerModel)


def without_role(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, Role) else kind


def _compile_comparison(compare: Function) -> None:
    """Code for lists and tuples looks a comparison up by its types, with no conversion."""

    @lower_builtin(compare, Role, Role)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = types.boolean(types.int64, types.int64)
        return context.get_function(compare, plain)(builder, values)


for _compare in operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt:
    _compile_comparison(_compare)


def state_number(given: Any) -> int:
    """Return an integer as a plain one, or ``NEITHER`` for a pair or anything else."""
    return int(given) if isinstance(given, Integral) and type(given) is not Pair else NEITHER


def pair_number(given: Any) -> int:
    """Return an integer as a plain one, or ``NEITHER`` for a state or anything else."""
    return int(given) if isinstance(given, Integral) and type(given) is not State else NEITHER


def is_compiled_as(value: object, kind: type) -> bool:
    """Whether compiled code knows a value to be of a class of named tuple.

    Plain Python never says so, because there ``_replace`` can change one and keep its class.
    """
    return False


@overload(is_compiled_as, strict=False, jit_options={"forceinline": True})
def _compile_test(value: types.Type, kind: types.Type) -> Function:
    own_class = getattr(value, "instance_class", None)
    answer = own_class is kind.instance_class
    return lambda value, kind: answer


def is_marked_state(given: object) -> bool:
    return type(given) is State


@overload(is_marked_state, strict=False, jit_options={"forceinline": True})
def _compile_state_test(given: types.Type) -> Function:
    answer = given == Role(State)
    return lambda given: answer


def as_state(number: int) -> int:
    return State(number)


def as_pair(number: int) -> int:
    return Pair(number)


def _compile_marking(mark: Function, kind: type) -> None:
    @intrinsic
    def marked(typing: Any, number: types.Type) -> Any:
        return Role(kind)(types.int64), lambda context, builder, signature, values: values[0]

    overload(mark, jit_options={"forceinline": True})(
        lambda number: lambda number: marked(np.int64(number))
    )


def _compile_reading(read: Function, refused: type) -> None:
    @overload(read, strict=False, jit_options={"forceinline": True})
    def choose(given: types.Type) -> Function:
        kind = given.type if isinstance(given, types.Optional) else given
        if not isinstance(kind, types.Integer) or kind == Role(refused):
            return lambda given: NEITHER
        return lambda given: NEITHER if given is None else np.int64(given)


_compile_marking(as_state, State)
_compile_marking(as_pair, Pair)
_compile_reading(state_number, refused=Pair)
_compile_reading(pair_number, refused=State)
