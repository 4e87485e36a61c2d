"""Kernels that call the user's code. That may depend on anything, so they are never cached."""

import functools
from collections.abc import Callable
from typing import overload

import numba
from numba.core.dispatcher import Dispatcher

from tabrl._jit.decorators import Function
from tabrl._jit.kernel import _kernel_modules
from tabrl._jit.user_code import explain_compile_errors, plain_function

# Unlike tabrl's own kernels, the user's code may allocate, and fails as it would in Python.
USER_OPTIONS = {"nogil": True, "boundscheck": True, "_nrt": True, "error_model": "python"}


@overload
def user_kernel[F: Function](function: F, /) -> F: ...
@overload
def user_kernel[F: Function](**options: object) -> Callable[[F], F]: ...
def user_kernel(function: Function | None = None, /, **options: object) -> Function:
    if function is None:
        return functools.partial(user_kernel, **options)
    _kernel_modules.add(function.__module__)
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def compile_user_function(
    name: str, given: object, signature: object, advice: str, **options: object
) -> Dispatcher:
    """Compile one of the user's functions, or raise an error that names the line at fault."""
    function = plain_function(name, given)
    with explain_compile_errors(function, advice):
        return numba.njit(signature, **USER_OPTIONS, **options)(function)
