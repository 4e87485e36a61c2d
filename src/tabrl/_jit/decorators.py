"""Marks for code that kernels call. Marking imports no Numba, so a method's settings and its rule can share a file."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

# Kernels drain these before they compile.
new_functions: list[tuple[Callable[..., Any], dict[str, Any]]] = []
new_methods: list[Callable[..., Any]] = []


@overload
def inline[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def inline[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def inline(function: Any = None, /, **options: Any) -> Any:
    """Let kernels call a function that allocates nothing. It stays callable as plain Python."""
    if function is None:
        return functools.partial(inline, **options)
    new_functions.append((function, options))
    return function


def compiled[T: type](cls: T) -> T:
    """Let kernels call the public methods of a ``NamedTuple``. The tuple's class picks the method at compile time.

    Methods of one name take the same number of arguments in every class.
    """
    new_methods.extend(
        item for name, item in vars(cls).items() if inspect.isfunction(item) and name[0] != "_"
    )
    return cls
