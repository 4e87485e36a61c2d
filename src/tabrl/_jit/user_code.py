"""Compiling the user's own functions, and saying where that fails."""

import dis
import inspect
import itertools
import linecache
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeGuard

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.fingerprint import fingerprint
from tabrl._jit.decorators import Function, compiled
from tabrl.errors import InputError

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Numba's messages give a line as `File "f.py", line 3`, `f.py (3)` or `<cell> (3)`.
_LINE_NUMBER = re.compile(r'(?:", line |\.py \(|> \()(\d+)')
# Each function on the way to a fault adds one of these. The last is the fault itself.
_CAUSE = re.compile(r"(?:Failed in nopython mode pipeline.*\n\s*(?:- Resolution.*\n\s*)?)+(.+)")

# Unlike tabrl's own kernels, the user's code may allocate, and fails as it would in Python.
USER_OPTIONS = {"nogil": True, "boundscheck": True, "_nrt": True, "error_model": "python"}

_serial = itertools.count()
_compiled: dict[tuple[Function, str], Any] = {}


class Line(NamedTuple):
    """A line of a function, for messages."""

    code: CodeType
    number: int

    @classmethod
    def first_of(cls, function: Function) -> Self:
        """Return where a function begins, or the user's one that it ``stands_for``."""
        code = getattr(function, "stands_for", function).__code__
        return cls(code, code.co_firstlineno)

    @property
    def place(self) -> str:
        return f"{self.code.co_filename}, line {self.number}: {self.code.co_name}()"

    @property
    def source(self) -> str:
        return linecache.getline(self.code.co_filename, self.number).strip()


def is_own(cls: type) -> bool:
    """Whether a class is the user's, and not tabrl's."""
    return not cls.__module__.startswith("tabrl.")


def is_in_tabrl(code: CodeType) -> bool:
    return Path(code.co_filename).is_relative_to(Path(__file__).parents[1])


def unique_name(cls: type) -> str:
    """Return a new name for a class, since Numba tells classes apart by their names."""
    return f"{cls.__name__}_{next(_serial)}"


def compile_user_class[T: type](cls: T) -> T:
    """Mark as ``@compiled`` a class that calls the user's code."""
    cls.__module__ = "foreign"  # outside tabrl, so it is never cached on disk
    cls.__name__ = unique_name(cls)
    return compiled(cls)


def compiled_once[T](compile_: Callable[..., T], *arguments: object) -> T:
    """Return ``compile_(*arguments)``, afresh only if their code or what it reads has changed."""
    key = compile_, fingerprint(arguments)
    if key not in _compiled:
        _compiled[key] = compile_(*arguments)
    return _compiled[key]


def plain_function(name: str, given: UserInput) -> Function:
    """Return the Python function behind a setting, or raise if it cannot be part of a run."""
    function = getattr(given, "py_func", given)  # from under @numba.njit
    if not inspect.isfunction(function):
        raise InputError(f"{name} must be a plain function to be compiled, not {function!r}.")
    if {"random.", "numpy.random."} & names_used(function):
        raise InputError(
            f"{function.__name__}() draws from a global generator, which no seed decides. Draw "
            "from rng."
        )
    return function


def compile_user_function(
    name: str, given: object, signature: object, advice: str, **options: object
) -> "Dispatcher":
    """Compile one of the user's functions, or raise an error that names the line at fault."""
    import numba

    function = plain_function(name, given)
    with explain_compile_errors(function, advice):
        return numba.njit(signature, **USER_OPTIONS, **options)(function)


def with_helpers(function: Function, convert: Callable[[Function], Function]) -> Function:
    """Return ``convert`` of a copy of a function, whose helpers are all converted likewise.

    A helper is a function of the user's, plain or under ``numba.njit``. Numba compiles a function
    once, with its globals as they then are, and a copy is new to it.
    """
    done: dict[Function, Function] = {}

    def replaced(value: Any, names: set[str]) -> Any:
        if inspect.ismodule(value) and _has_helpers(value, names):
            module = ModuleType(value.__name__)
            vars(module).update(vars(value))
            for name in names & vars(value).keys():
                setattr(module, name, replaced(vars(value)[name], names - {name}))
            return module
        helper = getattr(value, "py_func", value)
        return converted(helper) if _is_users(helper) else value

    def converted(given: Function) -> Function:
        if given not in done:
            scope = dict(given.__globals__)
            cells = tuple(CellType() for _ in given.__closure__ or ())
            copy = FunctionType(given.__code__, scope, None, given.__defaults__, cells)
            done[given] = convert(copy)  # before its helpers, which may call it
            names = {name for code in _nested_code(given.__code__) for name in code.co_names}
            scope.update({name: replaced(scope[name], names) for name in names & scope.keys()})
            for cell, original in zip(cells, given.__closure__ or ()):
                cell.cell_contents = replaced(original.cell_contents, names)
        return done[given]

    return converted(function)


def _has_helpers(module: ModuleType, names: set[str]) -> bool:
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        return False
    values = (vars(module)[name] for name in names & vars(module).keys())
    return any(_is_users(getattr(value, "py_func", value)) for value in values)


def uncompiled(function: Function) -> Function:
    """Return a function that is plain Python throughout: itself, unless a helper is compiled."""
    if any(hasattr(value, "py_func") for _, value in _reached(function)):
        return with_helpers(function, lambda copy: copy)
    return function


def names_used(function: Function) -> set[str]:
    """Return the names in a function and in the compiled functions that it calls.

    Each module that it reaches is among them, as ``"module."``.
    """
    names: set[str] = set()
    for code, value in _reached(function):
        names.update(code.co_names)
        if inspect.ismodule(value):
            names.add(f"{value.__name__}.")
        elif _draws_from_global_generator(value):
            names.add("random.")
    return names


def _reached(function: Function) -> Iterator[tuple[CodeType, object]]:
    """Yield the code of a function and of its helpers: with None, and with each value it loads."""
    functions = [function]
    for caller in functions:  # which grows as helpers are found
        for code in _nested_code(caller.__code__):
            yield code, None
            for value in _values_loaded(code, caller):
                yield code, value
                helper = getattr(value, "py_func", value)
                if _is_users(helper) and helper not in functions:
                    functions.append(helper)


def _is_users(value: object) -> TypeGuard[FunctionType]:
    """Whether a value is a Python function from outside NumPy, Numba and tabrl."""
    if not inspect.isfunction(value):
        return False
    return str(value.__module__).partition(".")[0] not in ("numpy", "numba", "tabrl")


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _nested_code(constant)


def _values_loaded(code: CodeType, function: Function) -> Iterator[object]:
    """Yield the globals, closed-over values and attributes of modules that some code reads."""
    scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = scope.get(instruction.argval)
        elif instruction.opname == "LOAD_ATTR" and inspect.ismodule(value):
            value = vars(value).get(instruction.argval)
        elif instruction.opname == "EXTENDED_ARG":  # a prefix, which loads nothing itself
            continue
        else:
            value = None
        if value is not None:
            yield value


def _draws_from_global_generator(value: object) -> bool:
    """Such as ``randint``, imported by name, which is a method of a hidden generator."""
    owner = getattr(value, "__self__", None)
    return isinstance(owner, random.Random | np.random.RandomState)


@contextmanager
def explain_compile_errors(function: Function, remedy: str) -> Iterator[None]:
    """Turn a failure to compile into an error that names the user's line."""
    from numba.core.errors import NumbaError, UnsupportedBytecodeError

    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        code = function.__code__
        message = _COLOUR.sub("", str(error))
        line = Line(code, _line_at_fault(code, message, getattr(error, "loc", None)))
        raise InputError(
            f"{line.place} cannot be compiled at `{line.source}`: {_cause(message)}. {remedy}"
        ) from None


def _line_at_fault(code: CodeType, message: str, place: Any) -> int:
    """Return the first of a function's lines that a message names, or else where it begins."""
    own = {line for _, _, line in code.co_lines() if line}
    if place is not None and place.filename == code.co_filename and place.line in own:
        return place.line
    named = map(int, _LINE_NUMBER.findall(message))
    return next((line for line in named if line in own), code.co_firstlineno)


def _cause(message: str) -> str:
    causes = _CAUSE.findall(message) or [message]
    first_line = causes[-1].splitlines()[0]
    if first_line.startswith("No implementation of function"):
        name = re.search(r"(\w+)(?:'?>\)| at 0x)", first_line)
        called = name[1] if name and "<locals>" not in first_line else "A call"
        return f"{called} cannot take these arguments"
    without_types, _, _ = first_line.partition(" of type ")
    return without_types.strip(" .:")
