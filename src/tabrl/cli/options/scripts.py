"""The user's own Python files, named as ``my_model.py:name``."""

import contextlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from tabrl._core.paths import as_path
from tabrl.errors import InputError, suggestion

SCRIPT = re.compile(r"(.+\.py)(?::(\w*))?")

# The Python files that were run, so that errors inside them can be told from tabrl's.
user_files: set[Path] = set()


def load_name(spec: str) -> Any:
    """Return what ``my_file.py:name`` names, or ``None`` for an argument of another form."""
    script = SCRIPT.fullmatch(spec)
    return script and _from_script(*script.groups())


def _from_script(file: str, name: str | None) -> Any:
    """Run a Python file as a module, and return one of its names."""
    path = as_path(file).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    if not name:
        raise InputError(f"Say which name of {file} to use, as in {file}:model.")
    module_name = f"_tabrl_user_{path.stem}"
    if getattr(sys.modules.get(module_name), "__file__", None) != str(path):
        spec: Any = importlib.util.spec_from_file_location(module_name, path)
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        user_files.add(path)
        sys.path.append(str(path.parent))  # so that it can import its neighbours
        try:
            with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
                spec.loader.exec_module(module)
        except SyntaxError as error:
            raise InputError(
                f"{Path(error.filename or file).name}, line {error.lineno}: {error.msg}."
            ) from None
    names = vars(sys.modules[module_name])
    if names.get(name) is None:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, names)}")
    return names[name]


def accepts(function: Any, *arguments: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError, ValueError:
        return False
    return True


def called(function: Any, spec: str) -> Any:
    if not accepts(function):
        raise InputError(
            f"{spec} must be a model, or a function without arguments that returns one."
        )
    with contextlib.redirect_stdout(sys.stderr):
        return function()
