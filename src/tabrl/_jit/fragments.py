"""Compiling tabrl's helpers only as far as a kernel needs them.

Numba optimises every function and turns it into machine code, and does both again in each caller.
Python never calls a compiled helper, so here one stops at LLVM's code, for a kernel to link in.
"""

from typing import Any

from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from tabrl._jit.decorators import Function


class HelperCompiler(Compiler):
    def compile_extra(self, function: Function) -> Any:
        # The user's code may print, for which it needs to be loaded like any other function.
        if function.__module__.startswith("tabrl."):
            context = self.state.targetctx
            self.state.library = _Fragment(context.codegen(), function.__qualname__)
            context.get_executable = _name_only
        return super().compile_extra(function)


class _Fragment(JITCodeLibrary):
    """Each function is still simplified by itself, which spares the kernel more than it costs."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _name_only(library: _Fragment, description: Any, environment: Any) -> Function:
    """Return what Numba knows a compiled function by. It has no address to call."""
    module = description.lookup_module()
    return _dynfunc.make_function(module, description.qualname, "", 0, environment, (library,))
