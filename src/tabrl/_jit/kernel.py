"""Kernels: the compiled functions that Python calls.

``decorators.py`` has the marks for what only kernels call.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import overload

import numba
from numba import extending
from numba.core import event
from numba.core.typing import templates

from tabrl._core.progress import notice
from tabrl._jit import intrinsics  # noqa: F401, since importing it teaches Numba the primitives
from tabrl._jit.cache import CpuCache, Signature, is_cacheable
from tabrl._jit.decorators import Function
from tabrl._jit.fragments import HelperCompiler
from tabrl._jit.registration import Registry

# Without Numba's runtime there is no reference counting, hence no allocation either.
_INLINED = {
    "forceinline": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": HelperCompiler,
}
_registry = Registry("cpu", extending, templates, _INLINED)
_kernel_modules: set[str] = set()


@overload
def kernel[F: Function](function: F, /) -> F: ...
@overload
def kernel[F: Function](**options: object) -> Callable[[F], F]: ...
def kernel(
    function: Function | None = None, /, *, cached: object = True, **options: object
) -> Function:
    """Compile a function on its first call, free of the GIL and cached on disk.

    One that calls the user's code must not be ``cached``. Other options go to ``numba.njit``.
    """
    if function is None:
        return functools.partial(kernel, cached=cached, **options)
    _kernel_modules.add(function.__module__)
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher = jit(function)
    if cached:
        # If no folder is writable, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = CpuCache(function)
    return dispatcher


def announce_compiling(signature: Signature) -> None:
    if is_cacheable(signature):
        notice("Compiling for this machine. Later runs reuse the result.")
    else:
        notice("Compiling your code.")


class _BeforeCompiling(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__ in _kernel_modules:
            announce_compiling(started.data["args"])
            _registry.update()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _BeforeCompiling())
