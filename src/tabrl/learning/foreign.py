"""Compiling the user's own functions, and saying where that fails."""

import itertools
import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tabrl.errors import InputError
from tabrl.fingerprint import fingerprint
from tabrl.inlined import compiled

T = TypeVar("T", bound=type)
_serial = itertools.count()
_compiled: dict[Any, Any] = {}


def foreign(cls: T) -> T:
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
    return function


@contextmanager
def blaming(function: Callable[..., Any], remedy: str) -> Iterator[None]:
    """Turn a failure to compile into an error that names the user's line."""
    from numba.core.errors import NumbaError, UnsupportedBytecodeError

    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        code, text = function.__code__, re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        own = {line for *_, line in code.co_lines() if line}
        named = [int(found) for found in re.findall(r'(?:", line |\.py \(|> \()(\d+)', text)]
        line = next((number for number in named if number in own), code.co_firstlineno)
        causes = re.findall(r"Failed in nopython mode pipeline.*\n\s*(?:- Resolution.*\n\s*)?(.+)", text) or [text]
        source = linecache.getline(code.co_filename, line).strip()
        raise InputError(
            f"{code.co_filename}, line {line}: {code.co_name}() cannot be compiled at `{source}`: "
            f"{causes[-1].splitlines()[0].strip(' .:')}. {remedy}"
        ) from None
