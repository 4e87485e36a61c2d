"""Compiling the user's own functions, and saying where that fails."""

import dis
import inspect
import itertools
import linecache
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, TypeGuard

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
_CAUSE = re.compile(r"Failed in nopython mode pipeline.*\n\s*(?:- Resolution.*\n\s*)?(.+)")

# Unlike tabrl's own kernels, the user's code may allocate, and fails as it would in Python.
USER_OPTIONS = {"nogil": True, "boundscheck": True, "_nrt": True, "error_model": "python"}

_serial = itertools.count()
_compiled: dict[tuple[Function, str], Any] = {}


def compile_user_class[T: type](cls: T) -> T:
    """Mark as ``@compiled`` a class that calls the user's code."""
    cls.__module__ = "foreign"  # outside tabrl, so it is never cached on disk
    cls.__name__ += str(next(_serial))  # Numba tells classes apart by their names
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


def names_used(function: Function) -> set[str]:
    """Return the names in a function and in the compiled functions that it calls.

    Each module that it reaches is among them, as ``"module."``.
    """
    names: set[str] = set()
    functions = [function]
    for caller in functions:  # which grows as helpers are found
        for code in _nested_code(caller.__code__):
            names.update(code.co_names)
            for value in _values_loaded(code, caller):
                if inspect.ismodule(value):
                    names.add(f"{value.__name__}.")
                elif _draws_from_global_generator(value):
                    names.add("random.")
                else:
                    helper = getattr(value, "py_func", value)
                    if _is_users(helper) and helper not in functions:
                        functions.append(helper)
    return names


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
        line = _line_at_fault(code, message)
        source = linecache.getline(code.co_filename, line).strip()
        raise InputError(
            f"{code.co_filename}, line {line}: {code.co_name}() cannot be compiled at `{source}`: "
            f"{_cause(message)}. {remedy}"
        ) from None


def _line_at_fault(code: CodeType, message: str) -> int:
    """Return the first of a function's lines that a message names, or else where it begins."""
    own = {line for _, _, line in code.co_lines() if line}
    named = map(int, _LINE_NUMBER.findall(message))
    return next((line for line in named if line in own), code.co_firstlineno)


def _cause(message: str) -> str:
    causes = _CAUSE.findall(message) or [message]
    first_line = causes[-1].splitlines()[0]
    without_types, _, _ = first_line.partition(" of type ")
    return without_types.strip(" .:")
