"""A disk cache for compiled code that is never stale.

Numba's own watches only the kernel's file, and numbers the signatures in one index that two
processes can race for. Here each signature has its own file, named after all the source that is
compiled in, and after the processor and the versions of Python and Numba, so that machines can
share a folder. Code from outside tabrl may depend on anything, so it is never cached.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

type Signature = tuple[Any, ...]  # the Numba type of each argument

_IMPORT = re.compile(r"^from (tabrl[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]


def is_cacheable(signature: Signature) -> bool:
    """Whether every class in a signature is one of tabrl's own."""
    return all(cls.__module__.startswith("tabrl.") for cls in _classes(signature))


class _SourceKeyedCache(FunctionCache):
    def _point_at(self, signature: Signature, compiler: str, *settings: object) -> None:
        """Choose the file for a signature, as compiled by some module with some settings.

        Files of one family differ only in their source, so the newest replaces the others.
        """
        classes = list(_classes(signature))
        modules = {compiler, self._py_func.__module__, *(cls.__module__ for cls in classes)}
        variant = _digest(str(signature), classes, numba.__version__, *settings)
        self._family = f"{self._impl.filename_base}-{variant}"
        stem = f"{self._family}-{_fingerprint(modules)}"
        self._cache_file = IndexDataCacheFile(self._cache_path, stem, source_stamp=None)

    def _remove_outdated(self) -> None:
        for path in Path(self._cache_path).glob(f"{self._family}-*.nb[ic]"):
            path.unlink(missing_ok=True)


class CpuCache(_SourceKeyedCache):
    """Takes the place of a Numba dispatcher's own cache."""

    def load_overload(self, signature: Signature, context: Any) -> Any:
        if is_cacheable(signature):
            with contextlib.suppress(Exception):  # a damaged file is compiled afresh
                # All that loading needs; Numba would also import its whole compiler, for 0.6 s.
                rtsys.initialize(context)
                self._point_at_processor(signature, context.codegen())
                return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Signature, result: Any) -> None:
        if is_cacheable(signature):
            with contextlib.suppress(OSError):  # a full disk costs the cache, not the answer
                self._point_at_processor(signature, result.codegen)
                self._remove_outdated()
                super().save_overload(signature, result)

    def _point_at_processor(self, signature: Signature, codegen: Any) -> None:
        processor = codegen.magic_tuple()  # its platform, name and features
        self._point_at(signature, "tabrl._jit.kernel", processor, numba.config.BOUNDSCHECK)


def _classes(signature: Signature) -> Iterator[type]:
    for item in signature:
        if isinstance(item, types.BaseNamedTuple):
            yield item.instance_class
        if isinstance(item, types.BaseTuple):
            yield from _classes(item.types)


def _fingerprint(modules: set[str]) -> str:
    """Hash the source of some modules, and of every tabrl module that their imports reach."""
    seen = set(modules)
    waiting = list(modules)
    while waiting:
        for home, names in _IMPORT.findall(_source(waiting.pop())):
            submodules = {f"{home}.{name}" for name in re.findall(r"\w+", names)}
            found = {home, *submodules} - seen
            seen |= found
            waiting += found
    return _digest(*map(_source, sorted(seen)))


@functools.cache
def _source(module: str) -> str:
    """Return the text of a module or of a package's ``__init__.py``, or nothing for other names."""
    stem = _ROOT.joinpath(*module.split("."))
    for path in stem.with_suffix(".py"), stem / "__init__.py":
        if path.is_file():
            return path.read_text(encoding="utf-8")
    return ""


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
