"""The user's states and actions as keys, which are tuples of 64-bit integers, and back.

These work only in compiled code, where the types of their arguments pick what they do.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import call_iternext
from numba.extending import intrinsic, overload

type Key = tuple[int, ...]
type Value = Any  # one of the user's states, actions or outcomes
type NumbaType = Any

_INLINED = {"forceinline": True}


def is_integer(kind: NumbaType) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def is_number(kind: NumbaType) -> bool:
    return is_integer(kind) or isinstance(kind, types.Float)


def example_of(kind: NumbaType) -> int | Key | None:
    """Return a value like those of a type, if that is an integer or a tuple of them."""
    if is_integer(kind):
        return 0
    if isinstance(kind, types.BaseTuple) and len(kind) and all(map(is_integer, kind)):
        return (0,) * len(kind)
    return None


def key_of(value: Value) -> Key:
    """Return the key of an integer, a tuple of them, a float or a text."""
    raise NotImplementedError


def item_like(example: Value, table: Value, row: int) -> Value:
    """Return a row of a table as a value of the example's type."""
    raise NotImplementedError


def arguments_of(state: Value, action: Value) -> tuple[Value, ...]:
    """Return the arguments of ``outcomes``. A post-decision state has None for an action."""
    raise NotImplementedError


def whole_outcome(outcome: Value) -> tuple[float, Value, float, bool, float]:
    """Return an outcome's probability, next state, reward, ending and reward_std."""
    raise NotImplementedError


@intrinsic
def borrowed(typing: Any, whole: NumbaType) -> Any:
    """Return a nest of tuples whose arrays count no references. The caller must keep them alive.

    Counting is atomic, and costs more than a row of outcomes when threads share the arrays.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def borrow(kind: NumbaType, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                parts = map(borrow, kind, cgutils.unpack_tuple(builder, value, len(kind)))
                return context.make_tuple(builder, kind, list(parts))
            if not isinstance(kind, types.Array):
                return value
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()

        return borrow(whole, arguments[0])

    return whole(whole), build


@intrinsic
def advanced(typing: Any, iterator: NumbaType) -> Any:
    """Return an iterator's next item, and whether it had one.

    In a ``for`` loop, a generator asks at each turn whether it has begun, so the compiler can move
    nothing out of the loop. Once the first item is taken before the loop, it can.
    """
    result = types.Tuple((iterator.yield_type, types.boolean))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = call_iternext(context, builder, iterator, arguments[0])
        return context.make_tuple(builder, result, (found.yielded_value(), found.is_valid()))

    return result(iterator), build


@intrinsic
def _row_like(typing: Any, example: NumbaType, table: NumbaType, row: NumbaType) -> Any:
    key = types.UniTuple(types.int64, len(example))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(table)(context, builder, arguments[1])
        position = context.cast(builder, arguments[2], row, types.intp)

        def part(column: int) -> Any:
            place = [position, context.get_constant(types.intp, column)]
            item = builder.load(cgutils.get_item_pointer(context, builder, table, array, place))
            return context.cast(builder, item, table.dtype, types.int64)

        return context.make_tuple(builder, key, list(map(part, range(len(key)))))

    return key(example, table, row), build


@intrinsic
def _widened(typing: Any, parts: NumbaType) -> Any:
    key = types.UniTuple(types.int64, len(parts))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], parts, key)

    return key(parts), build


@overload(key_of, jit_options=_INLINED, strict=False)
def _key_of(value: NumbaType) -> Any:
    if isinstance(value, types.BaseTuple):
        return lambda value: _widened(value)
    if isinstance(value, types.Float):
        return lambda value: (np.float64(value + 0.0).view(np.int64),)
    if is_integer(value):
        return lambda value: (np.int64(value),)
    return lambda value: (hash(value),)


@overload(item_like, jit_options=_INLINED, strict=False)
def _item_like(example: NumbaType, table: NumbaType, row: NumbaType) -> Any:
    if isinstance(example, types.BaseTuple):
        return lambda example, table, row: _row_like(example, table, row)
    if isinstance(example, types.NoneType):
        return lambda example, table, row: None
    if is_integer(example):
        return lambda example, table, row: np.int64(table[row, 0])
    if is_number(example):
        return lambda example, table, row: table[row, 0]
    return lambda example, table, row: str(table[row, 0])


@overload(arguments_of, jit_options=_INLINED, strict=False)
def _arguments_of(state: NumbaType, action: NumbaType) -> Any:
    if isinstance(action, types.NoneType):
        return lambda state, action: (state,)
    return lambda state, action: (state, action)


@overload(whole_outcome, jit_options=_INLINED, strict=False)
def _whole_outcome(outcome: NumbaType) -> Any:
    if len(outcome) == 3:
        return lambda outcome: (float(outcome[0]), outcome[1], float(outcome[2]), False, 0.0)
    if len(outcome) == 4:
        return lambda outcome: (
            float(outcome[0]),
            outcome[1],
            float(outcome[2]),
            bool(outcome[3]),
            0.0,
        )
    return lambda outcome: (
        float(outcome[0]),
        outcome[1],
        float(outcome[2]),
        bool(outcome[3]),
        float(outcome[4]),
    )
