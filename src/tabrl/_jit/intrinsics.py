"""The few things that kernels need, and that Numba does not offer in Python.

An intrinsic takes the types of its arguments, and returns its signature with a function that emits
its instructions.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from operator import getitem
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, type_callable
from numba.np.unsafe.ndarray import to_fixed_tuple as to_fixed_tuple  # private, so only here

from tabrl._jit import primitives
from tabrl._jit.decorators import Function

type Values = Sequence[ir.Value]
type Emitter = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


@intrinsic
def of_run(typing: Any, whole: Any, run: Any) -> Any:
    """Return a nest of named tuples with ``array[run]`` in place of each writable array."""
    return _type_of_run(whole)(whole, run), _emit_run


def _type_of_run(whole: types.Type) -> types.Type:
    if isinstance(whole, types.BaseNamedTuple):
        parts = [_type_of_run(part) for part in whole]
        return types.BaseTuple.from_types(parts, whole.instance_class)
    if not (isinstance(whole, types.Array) and whole.mutable):
        return whole
    return whole.copy(ndim=whole.ndim - 1) if whole.ndim > 1 else whole.dtype


def _emit_run(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    whole_type, run_type = signature.args
    whole, run = arguments

    def select(kind: types.Type, value: ir.Value) -> ir.Value:
        selected = _type_of_run(kind)
        if isinstance(kind, types.BaseNamedTuple):
            parts = map(select, kind, cgutils.unpack_tuple(builder, value, len(kind)))
            return context.make_tuple(builder, selected, list(parts))
        if selected == kind:
            return value
        index = context.get_function(getitem, selected(kind, run_type))
        return index(builder, (value, run))

    return select(whole_type, whole)


@intrinsic
def call(typing: Any, address: Any, argument: Any) -> Any:
    """Call the C function ``void f(int64)`` at an address."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        kind = ir.FunctionType(ir.VoidType(), [INT64])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.none(types.int64, types.int64), emit


def emits(primitive: Function, result: types.Type) -> Callable[[Emitter], None]:
    """Return a decorator that gives one of the primitives its instructions."""

    def typer(*_: types.Type) -> types.Type:
        return result

    typer.__signature__ = inspect.signature(primitive)  # type: ignore[attr-defined]

    def register(emit: Emitter) -> None:
        type_callable(primitive)(lambda _: typer)
        arguments = [types.Any] * primitive.__code__.co_argcount
        lower_builtin(primitive, *arguments)(emit)

    return register


@emits(primitives.prefetch, types.none)
def _prefetch(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.uint64)
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    # To read it, into every level of the cache, as data.
    builder.call(prefetch, [address, INT32(0), INT32(3), INT32(1)])
    return context.get_dummy_value()


@emits(primitives.folded_product, types.uint64)
def _folded_product(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    wide = ir.IntType(128)
    a, b = (builder.zext(factor, wide) for factor in arguments)
    product = builder.mul(a, b)
    high = builder.lshr(product, wide(64))
    return builder.trunc(builder.xor(product, high), INT64)


@emits(primitives.top_of_few, types.Tuple((types.float64, types.uint64)))
def _top_of_few(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
    half = primitives.FEW // 2  # a narrower vector is quicker
    count = arguments[2]
    with builder.if_else(builder.icmp_unsigned("<=", count, INT64(half))) as branches:
        for branch, width in zip(branches, (half, primitives.FEW)):
            with branch:
                builder.store(_top_of_vector(context, builder, signature, arguments, width), result)
    return builder.load(result)


def _top_of_vector(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values, width: int
) -> ir.Value:
    array, first, count, changed, value = arguments
    floats = ir.VectorType(ir.DoubleType(), width)
    flags = ir.VectorType(ir.IntType(1), width)

    def shuffled(vector: ir.Value, order: Iterable[int]) -> ir.Value:
        return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, width)(list(order)))

    def lanes(bits: ir.Value) -> ir.Value:
        return builder.bitcast(builder.trunc(bits, ir.IntType(width)), flags)

    # Load `count` values, with −∞ in the other lanes.
    data = context.make_array(signature.args[0])(context, builder, array).data
    address = builder.bitcast(builder.gep(data, [first]), floats.as_pointer())
    kind = ir.FunctionType(floats, [address.type, INT32, flags, floats])
    load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{width}f64.p0")
    wanted = builder.sub(builder.shl(INT64(1), count), INT64(1))
    stored = builder.call(load, [address, INT32(8), lanes(wanted), floats([-math.inf] * width)])

    # Put the new value in its lane.
    everywhere = shuffled(builder.insert_element(stored, value, INT32(0)), [0] * width)
    own = builder.select(lanes(builder.shl(INT64(1), changed)), everywhere, stored)

    # Compare lanes at halving distances, which leaves the largest in all of them.
    top = own
    distance = width // 2
    while distance:
        other = shuffled(top, (lane ^ distance for lane in range(width)))
        top = builder.select(builder.fcmp_ordered(">", other, top), other, top)
        distance //= 2

    equal = builder.bitcast(builder.fcmp_ordered("==", own, top), ir.IntType(width))
    largest = builder.extract_element(top, INT32(0))
    leaders = builder.and_(builder.zext(equal, INT64), wanted)
    return context.make_tuple(builder, signature.return_type, (largest, leaders))
