"""Compiling the user's own functions, and saying where that fails."""

import dis
import inspect
import itertools
import linecache
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tabrl._core.fingerprint import fingerprint
from tabrl._jit.decorators import compiled
from tabrl.errors import InputError

_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_serial = itertools.count()
_compiled: dict[Any, Any] = {}


def compile_user_class[T: type](cls: T) -> T:
    """Compile a class that calls the user's code. It is never cached on disk, and Numba needs its name to be new."""
    cls.__module__, cls.__name__ = "foreign", f"{cls.__name__}{next(_serial)}"
    return compiled(cls)


def compiled_once(compile_: Callable[..., Any], *arguments: Any) -> Any:
    """Return ``compile_(*arguments)``, afresh only if the user's code, or a value that it reads, has changed."""
    key = compile_, fingerprint(arguments)
    if key not in _compiled:
        _compiled[key] = compile_(*arguments)
    return _compiled[key]


def plain_function(name: str, function: Any) -> Callable[..., Any]:
    function = getattr(function, "py_func", function)
    if not hasattr(function, "__code__") or hasattr(function, "__self__"):
        raise InputError(f"{name} must be a plain function to be compiled, not {function!r}.")
    if {"random.", "numpy.random."} & names_used(function):
        raise InputError(
            f"{function.__name__}() draws from a global generator, which no seed decides. Draw from rng."
        )
    return function


def names_used(function: Any, seen: set[Any] | None = None) -> set[str]:
    """Return the names in a function and in those that it calls, with each module that it reaches as ``"module."``."""
    seen, names = {function} | (seen or set()), set()
    codes, scope = [function.__code__], inspect.getclosurevars(function).nonlocals
    for code in codes:
        codes += (item for item in code.co_consts if inspect.iscode(item))
        names.update(code.co_names)
        value = None
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = scope.get(step.argval, function.__globals__.get(step.argval))
            else:
                value = (
                    vars(value).get(step.argval)
                    if step.opname in _ATTRIBUTE and inspect.ismodule(value)
                    else None
                )
            if inspect.ismodule(value):
                names.add(f"{value.__name__}.")
            elif isinstance(
                getattr(value, "__self__", None), random.Random | np.random.RandomState
            ):
                names.add("random.")
            elif (
                inspect.isfunction(helper := getattr(value, "py_func", None)) and helper not in seen
            ):
                names |= names_used(helper, seen)
    return names


@contextmanager
def explain_compile_errors(function: Callable[..., Any], remedy: str) -> Iterator[None]:
    """Turn a failure to compile into an error that names the user's line."""
    from numba.core.errors import NumbaError, UnsupportedBytecodeError

    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        code, text = function.__code__, re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        own = {line for *_, line in code.co_lines() if line}
        named = [int(found) for found in re.findall(r'(?:", line |\.py \(|> \()(\d+)', text)]
        line = next((number for number in named if number in own), code.co_firstlineno)
        causes = re.findall(
            r"Failed in nopython mode pipeline.*\n\s*(?:- Resolution.*\n\s*)?(.+)", text
        ) or [text]
        source = linecache.getline(code.co_filename, line).strip()
        raise InputError(
            f"{code.co_filename}, line {line}: {code.co_name}() cannot be compiled at `{source}`: "
            f"{causes[-1].splitlines()[0].partition(' of type ')[0].strip(' .:')}. {remedy}"
        ) from None
