"""The few things the driver needs that Numba does not offer in Python."""

from operator import getitem
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _one_run(whole: Any) -> Any:
    if isinstance(whole, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_one_run(part) for part in whole], whole.instance_class)
    if isinstance(whole, types.Array) and whole.mutable:
        return whole.copy(ndim=whole.ndim - 1) if whole.ndim > 1 else whole.dtype
    return whole


@intrinsic
def of_run(typing: Any, whole: Any, run: Any) -> Any:
    """Return a nest of named tuples with ``array[run]`` in place of each writable array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def select(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseNamedTuple):
                parts = map(select, kind, cgutils.unpack_tuple(builder, value, len(kind)))
                return context.make_tuple(builder, _one_run(kind), list(parts))
            if _one_run(kind) == kind:
                return value
            return context.get_function(getitem, _one_run(kind)(kind, run))(builder, (value, arguments[1]))

        return select(whole, arguments[0])

    return _one_run(whole)(whole, run), build


@intrinsic
def call(typing: Any, address: Any, argument: Any) -> Any:
    """Call the C function ``void f(int64)`` at an address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.none(types.int64, types.int64), build
