"""Marks for code that kernels call.

Marking imports no Numba, so a method's settings and its rule can share a file.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

type Function = Callable[..., Any]

# Everything marked so far. Numba is told of what is new before it compiles a kernel.
marked_functions: list[tuple[Function, dict[str, object]]] = []
marked_methods: list[Function] = []


@overload
def inline[F: Function](function: F, /) -> F: ...
@overload
def inline[F: Function](**options: object) -> Callable[[F], F]: ...
def inline(function: Function | None = None, /, **options: object) -> Function:
    """Let kernels call a function that allocates nothing. It stays callable as plain Python."""
    if function is None:
        return functools.partial(inline, **options)
    marked_functions.append((function, options))
    return function


def compiled[T: type](cls: T) -> T:
    """Let kernels call the public methods of a ``NamedTuple``.

    The tuple's class picks the method at compile time. Methods of one name take the same number of
    arguments in every class.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            marked_methods.append(member)
    return cls
