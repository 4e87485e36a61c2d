"""The glue to Numba: kernels with a disk cache that is never stale, and classes whose methods compile.

``@kernel`` marks a function that Python calls. ``decorators.py`` has the marks for what only kernels call.
"""

import contextlib
import functools
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, overload

import numba
from numba import types
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import register_jitable

from tabrl._core.progress import notice
from tabrl._jit import intrinsics  # noqa: F401, since importing it teaches Numba the primitives
from tabrl._jit.decorators import new_functions, new_methods

# Without Numba's runtime there is no reference counting, hence no allocation either.
_INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from (tabrl[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]
_method_names: set[str] = set()
_kernel_modules: set[str] = set()


@overload
def kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on its first call, free of the GIL and cached on disk. Options go to ``numba.njit``."""
    if function is None:
        return functools.partial(kernel, **options)
    _kernel_modules.add(function.__module__)
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    # No folder is writable, so each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _SourceKeyedCache(function)
    return dispatcher


class _BeforeCompiling(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__ in _kernel_modules:
            is_kept = _are_ours(_classes(started.data["args"]))
            notice(
                "Compiling for this machine. Later runs reuse the result."
                if is_kept
                else "Compiling your code."
            )
            _register_marked()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _BeforeCompiling())


def _register_marked() -> None:
    """Tell Numba of everything marked ``@inline`` or ``@compiled`` so far."""
    while new_functions:
        function, options = new_functions.pop()
        register_jitable(**_INLINED | options)(function)
    while new_methods:
        method = new_methods.pop()
        if method.__name__ not in _method_names:
            _method_names.add(method.__name__)
            _register_method(method.__name__, inspect.signature(method))


def _register_method(name: str, signature: inspect.Signature) -> None:
    def resolve(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, name)

    resolve.__signature__ = signature  # type: ignore[attr-defined]
    numba.extending.overload(resolve, strict=False, jit_options=_INLINED)(resolve)

    @infer_getattr
    class Method(
        make_overload_method_template(types.BaseNamedTuple, name, resolve, inline="never")
    ):  # type: ignore[misc]
        def _resolve(self, owner: Any, attribute: str) -> Any:
            """Leave alone the tuples, ours or another library's, in which the name is a field."""
            is_method = inspect.isfunction(vars(owner.instance_class).get(attribute))
            return super()._resolve(owner, attribute) if is_method else None


@functools.cache
def _source(module: str) -> str:
    """Return the text of a module or of a package's ``__init__.py``, or nothing if the name is neither."""
    stem = _ROOT.joinpath(*module.split("."))
    for path in stem.with_suffix(".py"), stem / "__init__.py":
        if path.is_file():
            return path.read_text(encoding="utf-8")
    return ""


def _fingerprint(modules: set[str]) -> str:
    """Hash the source of some modules and of every tabrl module that they import, directly or not."""
    seen, waiting = set(modules), list(modules)
    while waiting:
        for home, names in _IMPORT.findall(_source(waiting.pop())):
            found = {home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))} - seen
            seen |= found
            waiting += found
    return _digest(*map(_source, sorted(seen)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _classes(signature: Any) -> Iterator[type]:
    for item in signature:
        if isinstance(item, types.BaseNamedTuple):
            yield item.instance_class
        if isinstance(item, types.BaseTuple):
            yield from _classes(item.types)


def _are_ours(classes: Iterable[type]) -> bool:
    return all(cls.__module__.startswith("tabrl.") for cls in classes)


class _SourceKeyedCache(FunctionCache):
    """Numba's cache, with one file for each signature, named after all the source that is compiled in.

    Numba watches only the kernel's own file, and numbers the signatures in one index that two processes can
    race for. Code from outside tabrl may depend on anything, so it is never cached.
    """

    def _point_at(self, signature: Any) -> bool:
        classes = list(_classes(signature))
        modules = {self._py_func.__module__, *(cls.__module__ for cls in classes)}
        if not _are_ours(classes):
            return False
        flavour = _digest(str(signature), classes, numba.__version__, numba.config.BOUNDSCHECK)
        self._family = f"{self._impl.filename_base}-{flavour}"
        self._stem = f"{self._family}-{_fingerprint(modules)}"
        self._cache_file = IndexDataCacheFile(self._cache_path, self._stem, source_stamp=None)
        return True

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):  # a damaged file is compiled afresh
            # All that loading needs; Numba would also import its whole compiler, for 0.6 s.
            rtsys.initialize(context)
            return self._load_overload(signature, context) if self._point_at(signature) else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._point_at(signature):
            with contextlib.suppress(OSError):  # a full disk costs the cache, not the answer
                for outdated in Path(self._cache_path).glob(f"{self._family}-*.nb[ic]"):
                    outdated.unlink(missing_ok=True)
                super().save_overload(signature, result)
