"""The user's own Python files, named as ``my_model.py:name``."""

import contextlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from tabrl._core.aliases import UserInput
from tabrl._core.paths import as_path
from tabrl.errors import Error, InputError, suggestion

SCRIPT = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w*))?")

# The Python files that were run, so that errors inside them can be told from tabrl's.
_user_files: set[Path] = set()


def load_name(spec: str) -> UserInput:
    """Return what ``my_file.py:name`` names, or ``None`` for an argument of another form."""
    script = SCRIPT.fullmatch(spec)
    if script is None:
        return None
    file, name = script.groups()
    path = as_path(file).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    if not name:
        raise InputError(f"Say which name of {file} to use, as in {file}:model.")
    names = vars(_run_once(path))
    if names.get(name) is None:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, names)}")
    return names[name]


def accepts(function: Callable[..., object], *arguments: object) -> bool:
    """Whether a function's signature fits these arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError, ValueError:
        return False
    return True


def call_factory(function: Callable[[], UserInput], spec: str) -> UserInput:
    """Return the source that a function of the user's makes."""
    if not accepts(function):
        raise InputError(
            f"{spec} must be a model, or a function without arguments that returns one."
        )
    with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
        return function()


def explain_users_error(error: BaseException) -> str | None:
    """Describe an error that passed through the user's files, at the last line that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) in _user_files]
    if not own:
        return None
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}"
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    notes = getattr(error, "__notes__", ())
    return " ".join([f"{place}: {kind}{error}", *notes])


def _run_once(path: Path) -> ModuleType:
    """Return a Python file as a module, running it unless an earlier argument did."""
    name = f"_tabrl_user_{path.stem}"
    if name in sys.modules and sys.modules[name].__file__ == str(path):
        return sys.modules[name]

    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"Cannot run {path}, since its name does not end in .py.")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _user_files.add(path)
    sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
            spec.loader.exec_module(module)
    except SyntaxError as error:
        file = Path(error.filename or path).name
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    return module
