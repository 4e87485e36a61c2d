"""An experiment, from the command line's arguments or from a TOML file."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tabrl._core.aliases import UserInput
from tabrl._core.paths import as_path
from tabrl.cli.options.files import AnySourceOptions, matrices_of, path_of, spells_number
from tabrl.cli.options.sources import load_method
from tabrl.cli.options.specs import DEEPEST, parse_settings, parse_value
from tabrl.errors import InputError, listing, suggestion
from tabrl.experiments.grid import Grid, expand
from tabrl.learning.methods.base import Learner

if TYPE_CHECKING:
    from tabrl.cli.options.schema import Document

LARGEST_FILE = 2**20  # bytes; far above any experiment, and still quick to parse
FILE_KEYS = ("source", "policy", "behavior", "model", "rewards", "costs")  # which may name a file

# A dotted key costs tomllib time and memory in the square of its parts, so it is looked for first.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{DEEPEST}}}", re.MULTILINE)

_METHOD_ARGUMENT = re.compile(
    r"""
    (?: (?P<name> [^:=(]+ ) = )?
    (?P<kind> .*?\.py:\w+ | [^:(]* )
    (?: : (?P<after_colon> .* ) | \( (?P<in_brackets> .* ) \) )?
    """,
    re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Experiment:
    """What to compare, with its files not yet read."""

    source: str
    methods: dict[str, tuple[Learner, Grid]]
    grid: dict[str, UserInput] = field(default_factory=dict)
    keywords: dict[str, UserInput] = field(default_factory=dict)  # the others of `compare`
    reading: AnySourceOptions = field(default_factory=AnySourceOptions)
    live: bool = False


class _MethodArgument(NamedTuple):
    text: str
    name: str | None
    kind: str
    method: Learner
    grid: Grid


def from_arguments(source: str, specs: Sequence[str]) -> Experiment:
    """Return the experiment of a file, or of a source and some methods."""
    if not source.lower().endswith(".toml"):
        return Experiment(source, _named_methods(specs))
    if specs:
        raise InputError(f"{source} names its own methods, so leave out {specs[0]!r}.")
    return _read_experiment(source)


def _named_methods(specs: Sequence[str]) -> dict[str, tuple[Learner, Grid]]:
    """Name each method as the user did, or by its kind, or else by its whole text."""
    if not specs:
        raise InputError(
            "Name the methods to compare, such as: sarsa q-learning. `tabrl list` shows them all."
        )
    arguments = [_parse_method(spec) for spec in specs]
    kinds = Counter(argument.kind for argument in arguments)
    methods = {}
    for argument in arguments:
        default_name = argument.kind if kinds[argument.kind] == 1 else argument.text
        methods[argument.name or default_name] = argument.method, argument.grid
    if len(methods) < len(specs):
        raise InputError(
            "Two of the methods have the same name. Leave one out, or name it, as in Other=sarsa."
        )
    return methods


def _parse_method(spec: str) -> _MethodArgument:
    """Read ``[NAME=]METHOD[:setting=value,…]``, where a value may be a list."""
    match = _METHOD_ARGUMENT.fullmatch(spec)
    if match is None:  # load_method says what is wrong with it
        return _MethodArgument(spec, None, spec, load_method(spec), {})
    unnamed, grid = parse_settings(match["after_colon"] or match["in_brackets"] or "")
    if unnamed:
        raise InputError(f"The settings of {spec!r} need names, as in q-learning:alpha=0.5.")
    kind = match["kind"] or spec
    return _MethodArgument(spec, match["name"], kind, load_method(kind), grid)


def _read_experiment(file: str) -> Experiment:
    """Read an experiment file. Its faults are reported together, each under its key."""
    from tabrl.cli.options.schema import READING_KEYS, checked  # pydantic is slow to import

    folder = as_path(file).parent
    keys, faults = checked(_read_toml(file))
    tables = keys.pop("methods", {})
    methods = _methods_of_tables(tables, folder, faults)
    grid = keys.pop("grid", {})
    if methods and len(methods) == len(tables):  # or a faulty method might own the setting
        learners = [method for method, _ in methods.values()]
        grid = _checked_grid("grid", grid, learners, faults)
    if faults:
        noun = "fault" if len(faults) == 1 else "faults"
        raise InputError("\n  ".join([f"{file} has {len(faults)} {noun}:", *faults]))

    for key in keys.keys() & FILE_KEYS:
        keys[key] = _beside(folder, keys[key])
    if "out" in keys:
        keys["out"] = folder / as_path(keys["out"])
    if "columns" in keys:
        keys["columns"] = tuple(f"{name}={header}" for name, header in keys["columns"].items())
    reading = AnySourceOptions(**{key: keys.pop(key) for key in READING_KEYS if key in keys})
    source = keys.pop("source")
    live = keys.pop("live", False)
    return Experiment(source, methods, grid, keys, reading, live)


def _read_toml(file: str) -> "Document":
    path = as_path(file)
    too_deep = InputError(f"{file} has tables or lists nested past the limit of {DEEPEST} levels.")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(
                f"{file} is larger than the limit of {LARGEST_FILE:,} bytes for an experiment."
            )
        text = path.read_text("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise too_deep
        document = tomllib.loads(text)
        if _depth(document) > DEEPEST:
            raise too_deep
    except InputError:  # which is a ValueError too
        raise
    except RecursionError:
        raise too_deep from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from None
    return document


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return 1 + max(map(_depth, value), default=0)
    return 0


def _methods_of_tables(
    tables: "dict[str, Document]", folder: Path, faults: list[str]
) -> dict[str, tuple[Learner, Grid]]:
    """Return the methods that can be loaded, each with its grid. What is wrong joins ``faults``."""
    methods: dict[str, tuple[Learner, Grid]] = {}
    for name, table in tables.items():
        key = f"methods.{name}"
        try:
            method = load_method(_beside(folder, str(table.get("method", name))))
        except InputError as error:
            place = f"{key}.method" if "method" in table else key
            faults.append(f"{place}: {error}")
            continue
        settings = {setting: value for setting, value in table.items() if setting != "method"}
        methods[name] = method, _checked_grid(key, settings, [method], faults)
    return methods


def _checked_grid(
    key: str, table: "Document", methods: Sequence[Learner], faults: list[str]
) -> dict[str, list[UserInput]]:
    """Return the values of a table's sound settings. What is wrong joins ``faults``."""
    grid = {}
    for setting, given in table.items():
        try:
            grid[setting] = _checked_values(setting, given, methods)
        except InputError as error:
            faults.append(f"{key}.{setting}: {error}")
    return grid


def _checked_values(setting: str, given: object, methods: Sequence[Learner]) -> list[UserInput]:
    """Read the value or values of a setting, and have a method that takes it check each."""
    listed = given if isinstance(given, list) else [given]
    values = [parse_value(value) if isinstance(value, str) else value for value in listed]
    takers = [method for method in methods if setting in method.setting_names()]
    if not takers:
        known = list(dict.fromkeys(name for method in methods for name in method.setting_names()))
        hint = suggestion(setting, known) or f" Use {listing(known, 40)}."
        raise InputError(f"There is no such setting.{hint}")
    expand(takers[:1], {setting: values})
    return values


def _beside(folder: Path, spec: str) -> str:
    """Take a relative file name as relative to the experiment's file."""
    matrices = matrices_of(spec)
    if matrices:
        return ",".join(f"{action}={_beside(folder, file)}" for action, file in matrices.items())
    has_settings = re.match(r"[\w-]+:(?![\\/])", spec)  # as in gambler:p=0.25, but not C:\
    is_file = path_of(spec).suffix and not has_settings and not spells_number(spec)
    if is_file and not spec.startswith("~"):
        return str(folder / spec)
    return spec
