"""Compiling the parts of a user's agent: every index is checked, and every fault has its line.

Their methods belong to their own class alone, so unlike those of ``@compiled`` classes they may
have any name and any arguments.
"""

import collections
import ctypes
import functools
import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeGuard

import numba
from llvmlite import ir as llvm
from numba import types
from numba.core import compiler, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.errors import TypingError
from numba.core.typing import templates
from numba.extending import lower_builtin

from tabrl._jit.decorators import Function
from tabrl._jit.roles import Pair, Role, State, without_role
from tabrl._jit.user_code import (
    USER_OPTIONS,
    Line,
    compiled_once,
    explain_compile_errors,
    is_in_tabrl,
    unique_name,
    with_helpers,
)

type Axes = tuple[str | int, ...]  # of a table: "states", "pairs" or a length

WHAT_COMPILES = (
    "It may use numbers, loops, math, NumPy, plain functions and what tabrl.agents lists, and can "
    "change only tables. To run it as plain Python, give learn compiled=False."
)
_MIX_UPS = {
    ("states", Role(Pair)): "A table over states is given a pair",
    ("pairs", Role(State)): "A table over pairs is given a state",
}
_NUMBERED_AS_MET = (
    "This source numbers its states as it meets them, so nothing that is known beforehand can be "
    "matched to a state or a pair. Learn from a model, as from MDP.from_gymnasium"
)
_RAISES = (ir.Raise, ir.StaticRaise, ir.DynamicRaise)
# The operations that only ever hand on memory that is already there.
_BORROWING = {"getattr", "static_getitem", "getiter", "iternext", "pair_first", "exhaust_iter"}
_OF_TUPLES = {"build_tuple", "binop"}  # which do so if they give a tuple

_lines: list[Line] = []  # all at which compiled code can fail
_unwinding = threading.local()


@ctypes.CFUNCTYPE(None, ctypes.c_int64)
def _note_line(number: int) -> None:
    vars(_unwinding).setdefault("lines", []).append(_lines[number])


@contextmanager
def lines_unwound() -> Iterator[list[Line]]:
    """Collect the lines that an exception in this thread passes through, from the innermost."""
    _unwinding.lines = []
    yield _unwinding.lines


def methods_of(cls: type) -> dict[str, Function]:
    """Return the methods that were written for a named tuple."""
    members = inspect.getmembers(cls, inspect.isfunction)
    return {
        name: member
        for name, member in members
        if not name.startswith("__") and member.__module__ != "collections"
    }


def checked_class(cls: Any, axes: Mapping[str, Axes], *, discovers: bool) -> Any:
    """Return a named tuple like ``cls`` for compiled code, given the axes of its tables.

    Where the source ``discovers`` its states, the code cannot know their numbers beforehand.
    """
    # A fingerprint leaves out where the code is, which its errors must give.
    places = [Line.first_of(method).place for method in methods_of(cls).values()]
    return compiled_once(_checked_class, cls, axes, places, discovers)


def _checked_class(cls: Any, axes: Mapping[str, Axes], places: list[str], discovers: bool) -> Any:
    jit = numba.njit(
        pipeline_class=_DiscoveringCompiler if discovers else _Compiler,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        **USER_OPTIONS,
    )
    methods = {name: with_helpers(method, jit) for name, method in methods_of(cls).items()}
    for name in methods:
        _lower_method(name)
    fields: Any = collections.namedtuple("fields", cls._fields)  # type: ignore[misc]
    facts = {"__module__": "foreign", "_methods": methods, "_table_axes": axes}
    return type(unique_name(cls), (fields,), facts)


@templates.infer_getattr
class _OwnMethods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        if name not in getattr(owner.instance_class, "_methods", ()):
            return None

        class Call(templates.AbstractTemplate):
            key = (_OwnMethods, name)

            def generic(self, args: Any, kws: Any) -> Any:
                call = _method(owner, name).get_call_type(self.context, (owner, *args), kws)
                return call.as_method()

        return types.BoundFunction(Call, owner)


def _method(owner: Any, name: str) -> Any:
    return types.Dispatcher(owner.instance_class._methods[name])


@functools.cache
def _lower_method(name: str) -> None:
    @lower_builtin((_OwnMethods, name), types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        call = context.get_function(_method(signature.args[0], name), signature)
        return call(builder, arguments)


class _Lower(lowering.Lower):
    """Emits a function's instructions, with a note of the line wherever an exception leaves."""

    context: Any

    def init(self) -> None:
        super().init()
        self._sources = collections.defaultdict(list)  # what each variable is assigned
        for statement in self._statements(ir.Assign):
            self._sources[statement.target.name].append(statement.value)
        if not self._may_allocate():
            # Counting references to every table would cost more than the update itself.
            self.context = self.context.subtarget(enable_nrt=False)

    def _statements(self, *kinds: type) -> Iterator[Any]:
        for block in self.blocks.values():
            yield from block.find_insts(kinds)

    def _holds_memory(self, kind: types.Type) -> bool:
        return self.context.data_model_manager[kind].contains_nrt_meminfo()

    def _may_allocate(self) -> bool:
        stores = self._statements(ir.SetItem, ir.StaticSetItem)
        handed_on = [self.fndesc.restype, *(self.typeof(each.value.name) for each in stores)]
        made = [
            self.typeof(name)
            for name, sources in self._sources.items()
            if not all(self._borrows(source, self.typeof(name)) for source in sources)
        ]
        return any(map(self._holds_memory, handed_on + made))

    def _borrows(self, source: Any, kind: types.Type) -> bool:
        if not isinstance(source, ir.Expr):
            return True
        if source.op == "getitem":  # which copies, given an array of positions
            return not self._holds_memory(self.typeof(source.index.name))
        if source.op in _OF_TUPLES:
            return isinstance(kind, types.BaseTuple)
        return source.op in _BORROWING

    def lower_inst(self, statement: Any) -> None:
        self._check_statement(statement)
        self._check_roles(statement)
        if self.metadata.get("discovers") and self._presumes_numbering(statement):
            raise TypingError(_NUMBERED_AS_MET, statement.loc)
        if isinstance(statement, _RAISES):
            self._note(self.builder, statement.loc)
        earlier = len(self.function.blocks)
        try:
            super().lower_inst(statement)
        except NotImplementedError:
            raise TypingError("Numba cannot do this", statement.loc) from None
        if isinstance(statement, ir.Return):
            return
        for block in self.function.blocks[earlier:]:
            if isinstance(block.terminator, llvm.Ret):
                builder = llvm.IRBuilder(block)
                builder.position_before(block.terminator)
                self._note(builder, statement.loc)

    def _note(self, builder: llvm.IRBuilder, place: ir.Loc) -> None:
        word = llvm.IntType(64)
        address = word(ctypes.cast(_note_line, ctypes.c_void_p).value)
        kind = llvm.FunctionType(llvm.VoidType(), [word])
        builder.call(builder.inttoptr(address, kind.as_pointer()), [word(len(_lines))])
        _lines.append(Line(self.func_ir.func_id.code, place.line))

    def _check_statement(self, statement: Any) -> None:
        """Refuse what Numba would do wrongly, or would refuse without saying why."""
        if not isinstance(statement, ir.Assign | ir.SetAttr | ir.SetItem | ir.StaticSetItem):
            return
        target = self.typeof(statement.target.name)
        if isinstance(target, types.NumpyFlatType):
            raise TypingError("No index of flat can be checked, so use ravel()", statement.loc)
        if isinstance(statement, ir.SetAttr) and isinstance(target, types.BaseTuple):
            fault = "A field cannot change, so keep the number in a builder.table(1)"
            raise TypingError(fault, statement.loc)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            holds_integers = isinstance(getattr(target, "dtype", None), types.Integer)
            if holds_integers and isinstance(self.typeof(statement.value.name), types.Float):
                raise TypingError("A table of integers is given a float", statement.loc)

    def _check_roles(self, statement: Any) -> None:
        """Refuse a state as the index of a pair, or the reverse."""
        if isinstance(statement, ir.SetItem):
            table, index = statement.target, statement.index
        elif isinstance(statement, ir.Assign) and _is_expression(statement.value, "getitem"):
            table, index = statement.value.value, statement.value.index
        else:
            return
        kind = self.metadata["types_with_roles"].get(index.name)
        for use in zip(self._axes(table), kind if isinstance(kind, types.BaseTuple) else [kind]):
            if use in _MIX_UPS:
                raise TypingError(_MIX_UPS[use], statement.loc)

    def _presumes_numbering(self, statement: Any) -> bool:
        """Whether it looks a position up in fixed data, or compares a state with a fixed number."""
        kinds = self.metadata["types_with_roles"]
        value = statement.value if isinstance(statement, ir.Assign) else None
        if _is_expression(value, "getitem"):
            table = kinds[value.value.name]
            index = kinds[value.index.name]
            is_fixed = isinstance(table, types.BaseTuple) or not getattr(table, "mutable", True)
            parts = index if isinstance(index, types.BaseTuple) else [index]
            return is_fixed and any(isinstance(part, Role) for part in parts)
        if _is_expression(value, "binop"):
            sides = {kinds[value.lhs.name], kinds[value.rhs.name]}
            is_comparison = kinds[statement.target.name] == types.boolean
            return is_comparison and Role(State) in sides and any(map(_names_a_state, sides))
        return False

    def _axes(self, variable: ir.Var) -> Axes:
        """Return the axes of a part's table or of a row of one, or nothing for other values."""
        source, *others = self._sources[variable.name]
        if others:
            return ()
        if isinstance(source, ir.Var):
            return self._axes(source)
        if _is_expression(source, "getattr"):
            owner = getattr(self.typeof(source.value.name), "instance_class", None)
            return getattr(owner, "_table_axes", {}).get(source.attr, ())
        if _is_expression(source, "getitem"):
            is_row = isinstance(self.typeof(source.index.name), types.Integer)
            return self._axes(source.value)[1:] if is_row else ()
        return ()


def _names_a_state(kind: types.Type) -> bool:
    """Whether this is the type of a constant, such as 15 or (5, 7), that could be a state."""
    if isinstance(kind, types.IntegerLiteral):
        return bool(kind.literal_value >= 0)
    return isinstance(kind, types.Float | types.BaseTuple)  # a rule's parameters are floats


def _is_expression(value: object, operation: str) -> TypeGuard[Any]:
    return isinstance(value, ir.Expr) and value.op == operation


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "tabrl_checked_lowering"

    @property
    def lowering_class(self) -> type:
        return _Lower


class _HidingRoles:
    """A typing context that shows NumPy and the built-in functions plain integers."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if isinstance(function, types.Function | types.NumberClass):
            args = tuple(map(without_role, args))
        return self._context.resolve_function_type(function, args, kws)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    _name = "tabrl_checked_typing"

    def run_pass(self, state: Any) -> bool:
        context = state.typingctx
        state.typingctx = _HidingRoles(context)
        super().run_pass(state)
        state.typingctx = context
        # An expression of arrays takes its types from its variables, and not from its calls.
        state.metadata["types_with_roles"] = dict(state.typemap)
        for call, signature in state.calltypes.items():
            if signature is not None and isinstance(signature.return_type, types.Array):
                for name in (variable.name for variable in call.list_vars()):
                    state.typemap[name] = without_role(state.typemap.pop(name))
        return True


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        own = {typed_passes.NopythonTypeInference: _Typing, typed_passes.NativeLowering: _Lowering}
        pipeline.passes = [(own.get(step, step), purpose) for step, purpose in pipeline.passes]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Function) -> Any:
        if is_in_tabrl(function.__code__):  # so the fault is its caller's
            return super().compile_extra(function)
        with explain_compile_errors(function, WHAT_COMPILES):
            return super().compile_extra(function)


class _DiscoveringCompiler(_Compiler):
    def compile_extra(self, function: Function) -> Any:
        self.state.metadata["discovers"] = True
        return super().compile_extra(function)
