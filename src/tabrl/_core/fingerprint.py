"""A hash of all that decides a result, so that saved work is reused only where it is still true.

The user's functions count by their code and by all that they refer to. What cannot be read gets a
new hash each time, so is never reused.

Stopped runs hold the hashes of their model, log and policies. The hashes of plain values, arrays,
tuples, labels and the classes in ``fields`` are therefore file format, class names included.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tabrl._core.labels import Labels

type Fields = Mapping[type, tuple[str, ...]]
type Part = Any  # whatever the user's objects refer to

_PLAIN = {type(None), bool, int, float, complex, str, bytes, range, types.EllipsisType}
_INSTALL_FOLDERS = tuple(
    sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")
)
_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property)
# The functions that evaluate annotations on demand. A class's refers to its whole namespace, with
# line numbers and caches that change although the class does not.
_ANNOTATORS = ("__annotate__", "__annotate_func__")
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # from Python 3.15


def fingerprint(*values: object, fields: Fields | None = None) -> str:
    """Hash some values. For the classes in ``fields``, only the attributes listed there count."""
    digest = hashlib.sha256()
    # By id: the order in which each object was met, and the object, so that its id is not reused.
    seen: dict[int, tuple[int, object]] = {}
    waiting: list[Part] = [values]
    while waiting:
        value = _imported(waiting.pop())
        if _is_plain(value):
            digest.update(f"{value!r};".encode())
        elif id(value) in seen:
            order, _ = seen[id(value)]
            digest.update(f"@{order};".encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            # Whether equal tuples or slices are one object is an accident of compiling.
            if not isinstance(value, tuple | slice):
                seen[id(value)] = (len(seen), value)
            if fields and type(value) in fields:
                parts = [getattr(value, name) for name in fields[type(value)]]
            else:
                parts = _parts(value)
            digest.update(f"{type(value).__name__}({len(parts)})".encode())
            waiting += parts
    return digest.hexdigest()[:32]


@functools.cache
def own_code() -> str:
    """Hash the source of tabrl."""
    package = Path(__file__).parents[1]
    paths = sorted(package.rglob("*.py"), key=Path.as_posix)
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


def _imported(value: Part) -> Part:
    """Return what a ``lazy import`` stands for, so that its first use changes no hash."""
    if type(value) is _LAZY_IMPORT:
        try:
            return value.resolve()
        except ImportError:
            return None
    return value


def _is_plain(value: Part) -> bool:
    """Whether a value's ``repr`` says all there is to it."""
    if type(value) in (list, tuple):
        return set(map(type, value)) <= _PLAIN
    return type(value) in _PLAIN


def _parts(value: Part) -> list[Part]:
    """Return the values that make up another, and decide what it does."""
    if callable(value):
        value = getattr(value, "py_func", value)  # the source of what Numba has compiled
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
        return _parts_of_code(value)
    if isinstance(value, types.ModuleType):
        return _library(value.__name__) or _definitions(vars(value))
    if isinstance(value, type):
        return _parts_of_class(value)
    if isinstance(value, types.FunctionType):
        return _parts_of_function(value)
    if isinstance(value, _DESCRIPTORS):
        return [getattr(value, name, None) for name in ("fget", "fset", "__func__", "func")]
    return _parts_as_pickled(value)


def _parts_of_code(code: types.CodeType) -> list[Part]:
    """Leave out the file and the line numbers, so that moving a function changes nothing."""
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    return [
        code.co_code,
        code.co_consts,
        code.co_names,
        code.co_varnames,
        code.co_exceptiontable,
        signature,
    ]


def _parts_of_class(kind: type) -> list[Part]:
    library = _library(kind.__module__)
    if library:
        return [kind.__qualname__, *library]
    return [kind.__qualname__, *kind.__bases__, *_definitions(vars(kind))]


def _parts_of_function(function: types.FunctionType) -> list[Part]:
    empty_cell = types.CellType()
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != empty_cell]
    library = _library(function.__module__)
    if library:
        return [function.__qualname__, *library, *enclosed]
    module = function.__globals__
    used = []
    for code in _with_nested(function.__code__):
        used += [(name, module[name]) for name in code.co_names if name in module]
        used += _user_imports(code, module)
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, *defaults, vars(function), *enclosed, *used]


def _parts_as_pickled(value: Part) -> list[Part]:
    try:
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):  # it is pickled by name, as a cached function is
            return [reduced, getattr(value, "__wrapped__", None)]
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return [getattr(value, "__dict__", None), *parts]
    except Exception:
        return [os.urandom(16)]


def _library(module: str | None) -> list[Part]:
    """Identify an installed module by its name and time of installation. The user's give []."""
    package, _, _ = (module or "").partition(".")
    if package == "tabrl":
        return [module]  # `own_code` stands for its contents
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package != "__main__" and file.startswith(_INSTALL_FOLDERS):
        return [module, Path(file).stat().st_mtime_ns]
    if package in sys.stdlib_module_names and not file:
        return [module]  # it is built into Python
    return []


def _definitions(namespace: Mapping[str, Part]) -> list[Part]:
    """Return what a module or class defines, without Python's own records of it."""

    def is_defined(name: str, value: Part) -> bool:
        if not name.startswith(("__", "_abc_")):
            return True
        return isinstance(value, (types.FunctionType, *_DESCRIPTORS)) and name not in _ANNOTATORS

    return [(name, value) for name, value in namespace.items() if is_defined(name, value)]


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield some code, and that of each function and class defined within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _user_imports(code: types.CodeType, module: dict[str, Part]) -> list[Part]:
    """Return the user's modules that some code imports when it runs. They are imported now."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    imported = []
    # An import loads its number of leading dots and the names after `import`, and then acts.
    for dots, names, step in zip(steps, steps[1:], steps[2:]):
        if step.opname != "IMPORT_NAME":
            continue
        with contextlib.suppress(ImportError):  # the code may never reach it, or may catch it
            if dots.argval or _is_users(step.argval):
                wanted = names.argval if isinstance(names.argval, tuple) else ()
                imported.append(__import__(step.argval, module, None, wanted, dots.argval))
    return imported


def _is_users(module: str) -> bool:
    """Tell whether a module is the user's own, without importing it."""
    package, _, _ = module.partition(".")
    if package in sys.modules:
        return not _library(package)
    spec = importlib.util.find_spec(package)
    if spec is None or package in sys.stdlib_module_names:
        return False
    return not (spec.origin or "").startswith(_INSTALL_FOLDERS)
