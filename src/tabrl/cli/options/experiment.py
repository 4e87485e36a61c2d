"""An experiment, from the command line's arguments or from a TOML file."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabrl._core.paths import as_path
from tabrl.cli.options.files import path_of
from tabrl.cli.options.sources import load_method
from tabrl.cli.options.specs import DEEPEST, parse_settings, parse_value
from tabrl.errors import InputError, listing, suggestion

LARGEST_FILE = 2**20  # bytes
# A dotted key takes tomllib time and memory in the square of its parts, so it is found before parsing.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{DEEPEST}}}", re.MULTILINE)


@dataclass(frozen=True)
class Experiment:
    source: str
    methods: dict[str, Any]  # as `compare` takes them
    grid: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # other keywords of `compare`
    reading: dict[str, Any] = field(default_factory=dict)  # of `AnySourceOptions`
    live: bool = False


def from_flags(specs: Sequence[str]) -> dict[str, Any]:
    """Read ``[NAME=]METHOD[:setting=value,…]``, where a value may be a list."""
    if not specs:
        raise InputError(
            "Name the methods to compare, such as: sarsa q-learning. `tabrl list` shows them all."
        )
    found = []
    for spec in specs:
        match: Any = re.fullmatch(
            r"(?:([^:=(]+)=)?(.*?\.py:\w+|[^:(]*)(?::(.*)|\((.*)\))?|(.*)", spec, re.DOTALL
        )
        values, settings = parse_settings(match[3] or match[4] or "")
        if values:
            raise InputError(f"The settings of {spec!r} need names, as in q-learning:alpha=0.5.")
        kind = match[2] or spec
        found.append((match[1], kind, spec, (load_method(kind), settings)))
    kinds = Counter(kind for _, kind, _, _ in found)
    methods = {
        name or (kind if kinds[kind] == 1 else spec): entry for name, kind, spec, entry in found
    }
    if len(methods) < len(specs):
        raise InputError(
            "Two of the methods have the same name. Leave one out, or name it, as in Other=sarsa."
        )
    return methods


def read_experiment(file: str) -> Experiment:
    """Read an experiment file. Its errors are reported together, each under its key."""
    from tabrl.cli.options.schema import READING, checked

    folder = as_path(file).parent
    settings, faults = checked(_read_toml(file))
    tables = settings.pop("methods", {})
    methods = {
        name: _from_table(name, dict(table), folder, faults) for name, table in tables.items()
    }
    users = [entry[0] for entry in methods.values() if entry]
    grid = settings.pop("grid", {})
    for name in grid if users and len(users) == len(methods) else ():
        grid[name] = _values(f"grid.{name}", name, grid[name], users, faults)
    if faults:
        raise InputError(
            "\n  ".join([f"{file} has {len(faults)} fault{'s' * (len(faults) > 1)}:", *faults])
        )
    for key in settings.keys() & {"source", "policy", "behavior", "model"}:
        settings[key] = _beside(folder, settings[key])
    if "out" in settings:
        settings["out"] = folder / as_path(settings["out"])
    reading = {key: settings.pop(key) for key in READING if key in settings}
    reading["columns"] = tuple(
        f"{ours}={theirs}" for ours, theirs in reading.get("columns", {}).items()
    )
    source, live = settings.pop("source"), settings.pop("live", False)
    return Experiment(source, methods, grid, settings, reading, live)


def _read_toml(file: str) -> dict[str, Any]:
    too_deep = InputError(f"{file} has tables or lists nested past the limit of {DEEPEST} levels.")
    try:
        if as_path(file).stat().st_size > LARGEST_FILE:
            raise InputError(
                f"{file} is larger than the limit of {LARGEST_FILE:,} bytes for an experiment."
            )
        text = as_path(file).read_text("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise too_deep
        document = tomllib.loads(text)
        if _depth(document) > DEEPEST:
            raise too_deep
    except InputError:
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
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _from_table(name: str, table: dict[str, Any], folder: Path, faults: list[str]) -> Any:
    key = f"methods.{name}" + ".method" * ("method" in table)
    try:
        method = load_method(_beside(folder, str(table.pop("method", name))))
    except InputError as error:
        faults.append(f"{key}: {error}")
        return None
    own = {
        setting: _values(f"methods.{name}.{setting}", setting, table[setting], [method], faults)
        for setting in table
    }
    return method, own


def _values(key: str, setting: str, given: Any, methods: list[Any], faults: list[str]) -> list[Any]:
    """Read the value or values of a setting, and have the methods that take it check each."""
    from tabrl.experiments.grid import expand

    try:
        values = [
            parse_value(v) if isinstance(v, str) else v
            for v in (given if isinstance(given, list) else [given])
        ]
        known = list(dict.fromkeys(name for method in methods for name in method.setting_names()))
        if setting not in known:
            raise InputError(
                f"There is no such setting.{suggestion(setting, known) or f' Use {listing(known, 40)}.'}"
            )
        expand(
            [next(method for method in methods if setting in method.setting_names())],
            {setting: values},
        )
    except InputError as error:
        faults.append(f"{key}: {error}")
        return []
    return values


def _beside(folder: Path, spec: str) -> str:
    """Take a relative file name as relative to the experiment's file."""
    is_file = (
        path_of(spec).suffix
        and not re.match(r"[\w-]+:(?![\\/])", spec)
        and not spec.startswith("~")
    )
    return str(folder / spec) if is_file else spec
