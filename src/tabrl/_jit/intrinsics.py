"""The few things that kernels need that Numba does not offer in Python."""

import inspect
import math
from operator import getitem
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from tabrl._jit import primitives

WORD = ir.IntType(64)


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
            return context.get_function(getitem, _one_run(kind)(kind, run))(
                builder, (value, arguments[1])
            )

        return select(whole, arguments[0])

    return _one_run(whole)(whole, run), build


@intrinsic
def call(typing: Any, address: Any, argument: Any) -> Any:
    """Call the C function ``void f(int64)`` at an address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.none(types.int64, types.int64), build


def _compiles(function: Any, result: Any) -> Any:
    """Give one of the primitives the instructions that a function of (context, builder, types, arguments) builds."""

    def register(build: Any) -> None:
        type_callable(function)(lambda _: _typer(function, result))
        arguments = [types.Any] * function.__code__.co_argcount
        lower_builtin(function, *arguments)(build)

    return register


def _typer(function: Any, result: Any) -> Any:
    def typer(*_: Any) -> Any:
        return result

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return typer


@_compiles(primitives.prefetch, types.none)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.uint64)
    address, word = (
        builder.bitcast(builder.gep(data, [index]), ir.IntType(8).as_pointer()),
        ir.IntType(32),
    )
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind),
        [address, *map(word, (0, 3, 1))],
    )
    return context.get_dummy_value()


@_compiles(primitives.folded_product, types.uint64)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    product = builder.mul(*(builder.zext(factor, ir.IntType(128)) for factor in arguments))
    return builder.trunc(builder.xor(product, builder.lshr(product, product.type(64))), WORD)


@_compiles(primitives.top_of_few, types.Tuple((types.float64, types.uint64)))
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    result, half = (
        cgutils.alloca_once(builder, context.get_value_type(signature.return_type)),
        primitives.FEW // 2,
    )
    with builder.if_else(builder.icmp_unsigned("<=", arguments[2], WORD(half))) as branches:
        for branch, width in zip(branches, (half, primitives.FEW)):  # a narrower vector is quicker
            with branch:
                builder.store(_top_of_vector(context, builder, signature, arguments, width), result)
    return builder.load(result)


def _top_of_vector(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    array, first, count, changed, value = arguments
    floats, flags, int32 = (
        ir.VectorType(ir.DoubleType(), width),
        ir.VectorType(ir.IntType(1), width),
        ir.IntType(32),
    )

    def shuffled(vector: Any, order: Any) -> Any:
        return builder.shuffle_vector(vector, vector, ir.VectorType(int32, width)(list(order)))

    def lanes(bits: Any) -> Any:
        return builder.bitcast(builder.trunc(bits, ir.IntType(width)), flags)

    address = builder.gep(
        context.make_array(signature.args[0])(context, builder, array).data, [first]
    )
    address = builder.bitcast(address, floats.as_pointer())
    load = ir.FunctionType(floats, [address.type, int32, flags, floats])
    load = cgutils.get_or_insert_function(builder.module, load, f"llvm.masked.load.v{width}f64.p0")
    wanted = builder.sub(builder.shl(WORD(1), count), WORD(1))
    own = builder.call(load, [address, int32(8), lanes(wanted), floats([-math.inf] * width)])
    new = shuffled(builder.insert_element(own, value, int32(0)), [0] * width)
    top = own = builder.select(lanes(builder.shl(WORD(1), changed)), new, own)
    for distance in (4, 2, 1)[width < 8 :]:
        other = shuffled(top, (lane ^ distance for lane in range(width)))
        top = builder.select(builder.fcmp_ordered(">", other, top), other, top)
    equal = builder.zext(
        builder.bitcast(builder.fcmp_ordered("==", own, top), ir.IntType(width)), WORD
    )
    parts = builder.extract_element(top, int32(0)), builder.and_(equal, wanted)
    return context.make_tuple(builder, signature.return_type, parts)
