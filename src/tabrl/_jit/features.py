"""The instructions that learning with features needs: tiles in one vector, and calls by address.

A simulator that is called by its address is no part of the driver's type. So one driver, cached on
disk, serves every simulator and every live environment.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from tabrl._core.arrays import Integers
from tabrl._jit import primitives
from tabrl._jit.decorators import Function
from tabrl._jit.intrinsics import INT32, Values, emits
from tabrl._jit.kernel import kernel

_OUTCOME = types.Tuple((types.float64, types.boolean))
_ARGUMENTS = (
    types.CPointer(types.int64),
    types.CPointer(types.float64),
    types.CPointer(types.uint8),
    types.int64,
    types.CPointer(types.int64),
)
_GENERATOR = numba.typeof(np.random.default_rng(0))
GENERATOR_WORDS = 16  # more than Numba's record of a generator takes


class Addressable:
    """``function(memory, point, legal, action, generator) -> (reward, terminated)``, compiled.

    All but ``action`` are pointers. The address is good for as long as this object lives.
    """

    def __init__(self, function: Function) -> None:
        self._dispatcher = numba.njit(_OUTCOME(*_ARGUMENTS), _nrt=False)(function)
        [result] = self._dispatcher.overloads.values()
        self.address: int = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call_simulator(
    typing: Any, address: Any, memory: Any, point: Any, legal: Any, action: Any, generator: Any
) -> Any:
    """Call an `Addressable` with the data of its arrays, and pass on any exception."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        given = [
            _data(context, builder, kind, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args[1:], arguments[1:])
        ]
        convention = context.call_conv
        kind = convention.get_function_type(_OUTCOME, _ARGUMENTS)
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        status, outcome = convention.call_function(builder, function, _OUTCOME, _ARGUMENTS, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return outcome

    return _OUTCOME(types.int64, memory, point, legal, types.int64, generator), emit


@kernel
def store_generator(generator: np.random.Generator, words: Integers) -> None:
    """Write a generator for ``load_generator``. It must outlive all use of the words.

    Numba is slow to find the type of any argument that holds a generator, and quick with words.
    """
    _store_generator(generator, words)


@intrinsic
def _store_generator(typing: Any, generator: Any, words: Any) -> Any:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        record = cgutils.create_struct_proxy(generator)(context, builder, value=arguments[0])
        record.meminfo = record.meminfo.type(None)  # so that nothing counts references to it
        value = record._getvalue()
        assert context.get_abi_sizeof(value.type) <= 8 * GENERATOR_WORDS
        data = _data(context, builder, words, arguments[1])
        builder.store(value, builder.bitcast(data, value.type.as_pointer()))

    return types.none(generator, words), emit


@intrinsic
def load_generator(typing: Any, words: Any) -> Any:
    """Return the generator at a pointer."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        pointer = context.get_value_type(_GENERATOR).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer))

    return _GENERATOR(words), emit


@intrinsic
def load_state(typing: Any, memory: Any, like: Any) -> Any:
    """Return the tuple at a pointer. Its parts have 64 bits each, and the types of ``like``'s."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.load(builder.bitcast(arguments[0], arguments[1].type.as_pointer()))

    return like(memory, like), emit


@intrinsic
def store_state(typing: Any, memory: Any, point: Any, state: Any) -> Any:
    """Write a tuple for ``load_state``, and again as floats. Return their sum."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        raw, floats, value = arguments
        total = ir.DoubleType()(-0.0)
        builder.store(value, builder.bitcast(raw, value.type.as_pointer()))
        for j, part in enumerate(cgutils.unpack_tuple(builder, value, len(state))):
            number = context.cast(builder, part, state[j], types.float64)
            builder.store(number, builder.gep(floats, [INT32(j)]))
            total = builder.fadd(total, number)
        return total

    return types.float64(memory, point, state), emit


@emits(primitives.find_tiles, types.none)
def _find_tiles(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    variables, tilings = map(len, signature.args[-2:])
    vector = ir.VectorType(INT32, tilings)
    arrays = [
        context.make_array(kind)(context, builder, array)
        for kind, array in zip(signature.args[:5], arguments)
    ]
    found, whole, offsets, multipliers, first = arrays

    def row(array: Any, number: ir.Value) -> ir.Value:
        start = builder.gep(array.data, [builder.mul(number, number.type(tilings))])
        return builder.bitcast(start, vector.as_pointer())

    def in_all_lanes(number: ir.Value) -> ir.Value:
        single = builder.insert_element(vector(ir.Undefined), number, INT32(0))
        return builder.shuffle_vector(single, single, vector(None))

    total = vector(None)
    for j in map(INT32, range(variables)):
        position = in_all_lanes(builder.load(builder.gep(whole.data, [j])))
        shifted = builder.add(position, builder.load(row(offsets, j), align=4))
        coordinate = builder.ashr(shifted, vector([primitives.TILE_BITS] * tilings))
        term = builder.mul(coordinate, builder.load(row(multipliers, j), align=4))
        total = builder.add(total, term)
    tile = builder.lshr(total, in_all_lanes(builder.trunc(arguments[5], INT32)))
    feature = builder.add(tile, builder.load(row(first, INT32(0)), align=4))
    builder.store(feature, row(found, INT32(0)), align=4)
    return context.get_dummy_value()


def _data(context: BaseContext, builder: ir.IRBuilder, kind: types.Type, array: ir.Value) -> Any:
    return context.make_array(kind)(context, builder, array).data
