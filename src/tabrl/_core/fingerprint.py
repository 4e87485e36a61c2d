"""A name for everything that decides a result, so that saved work is reused only where it is still true.

The user's functions count by their code and by all that they refer to. What cannot be read gets a name of its own each
time, so is never reused.
"""

import dataclasses
import functools
import hashlib
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tabrl
from tabrl._core.labels import Labels

Fields = Mapping[type, tuple[str, ...]]
_PLAIN = {type(None), bool, int, float, complex, str, bytes, range, type(...)}
_INSTALLED = tuple(
    {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
)


def fingerprint(*values: Any, fields: Fields | None = None) -> str:
    """Hash some values. For the classes in ``fields``, only the attributes listed there count."""
    digest, seen, waiting = hashlib.sha256(), dict[int, tuple[int, Any]](), [values]
    while waiting:
        value: Any = waiting.pop()
        if type(value) in _PLAIN or (
            type(value) in (list, tuple) and set(map(type, value)) <= _PLAIN
        ):
            digest.update(f"{value!r};".encode())
        elif id(value) in seen:
            digest.update(f"@{seen[id(value)][0]};".encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            if not isinstance(value, tuple):  # whether equal tuples are one object is an accident
                seen[id(value)] = len(seen), value
            if fields and type(value) in fields:
                parts = [getattr(value, name) for name in fields[type(value)]]
            else:
                parts = _parts(value)
            digest.update(f"{type(value).__name__}({len(parts)})".encode())
            waiting += parts
    return digest.hexdigest()[:32]


@functools.cache
def own_code() -> str:
    """Name the source of tabrl."""
    root = Path(tabrl.__file__).parent
    paths = sorted(root.rglob("*.py"), key=Path.as_posix)
    return fingerprint([path.read_text("utf-8") for path in paths])


def user_modules() -> list[types.ModuleType]:
    """Return the imported Python files that are not installed."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType
        and module.__name__ == name
        and str(vars(module).get("__file__")).endswith(".py")
        and not _library(name)
    ]


def _parts(value: Any) -> list[Any]:
    value = getattr(value, "py_func", value) if callable(value) else value
    if isinstance(value, Labels):
        return [repr(value.items)]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("tabrl."):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, types.CodeType):
        return [
            value.co_code,
            value.co_consts,
            value.co_names,
            value.co_varnames,
            value.co_exceptiontable,
        ]
    if isinstance(value, types.ModuleType):
        return _library(value.__name__) or _namespace(vars(value))
    if isinstance(value, type):
        return [
            value.__qualname__,
            *(_library(value.__module__) or [*value.__bases__, *_namespace(vars(value))]),
        ]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        if library := _library(value.__module__):
            return [value.__qualname__, *library, *cells]
        used = [
            (name, value.__globals__[name])
            for name in _names(value.__code__)
            if name in value.__globals__
        ]
        return [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            vars(value),
            *cells,
            *used,
        ]
    if isinstance(value, property | staticmethod | classmethod | functools.cached_property):
        return [getattr(value, name, None) for name in ("fget", "__func__", "func")]
    try:
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced, getattr(value, "__wrapped__", None)]
        return [
            getattr(value, "__dict__", None),
            *(list(p) if isinstance(p, Iterator) else p for p in reduced),
        ]
    except Exception:
        return [os.urandom(16)]


def _library(module: str | None) -> list[Any]:
    """Return the name of an installed module with the time of its installation, and nothing for one of the user's."""
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package not in ("tabrl", "__main__") and file.startswith(_INSTALLED):
        return [module, Path(file).stat().st_mtime_ns]
    return (
        [module] if package == "tabrl" or (package in sys.stdlib_module_names and not file) else []
    )


def _namespace(names: Mapping[str, Any]) -> list[Any]:
    """Return what a module or class defines, without Python's own records of it."""
    return [
        (name, value)
        for name, value in names.items()
        if isinstance(value, types.FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _names(code: types.CodeType) -> list[str]:
    inner = (
        name for item in code.co_consts if isinstance(item, types.CodeType) for name in _names(item)
    )
    return [*code.co_names, *inner]
