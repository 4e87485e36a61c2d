"""Names with settings, such as ``q-learning:alpha=0.5,epsilon=linear(1,0.05)`` or ``gambler:p=0.25``."""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from tabrl.errors import InputError, listing, suggestion

Table = Mapping[str, Callable[..., Any]]
DEEPEST = 20  # levels of brackets or of TOML's tables
_WORDS = {"true": True, "false": False, "none": None}


def learning_method(spec: str) -> Any:
    from tabrl.learning.methods import METHODS

    return parse_spec(spec, METHODS, "method")


def exact_method(spec: str) -> Any:
    from tabrl.planning.methods.settings import METHODS

    return parse_spec(spec, METHODS, "method")


def parse_spec(spec: str, table: Table, noun: str) -> Any:
    """Call what ``name``, ``name:settings`` or ``name(settings)`` names in a table. Case and hyphens do not matter."""
    match = re.fullmatch(r"\s*([\w-]+)\s*(?::(.*)|\((.*)\)\s*)?", spec)
    if not match:
        raise InputError(
            f"Cannot read {spec!r} as a {noun}. Write its name, or name:setting=value,setting=value."
        )
    name = {_key(name): name for name in table}.get(_key(match[1]))
    if name is None:
        hint = suggestion(match[1], table) or f" The choices are {listing(table, 40)}."
        raise InputError(f"There is no {noun} {match[1]!r}.{hint}")
    values, settings = parse_settings(match[2] or match[3] or "")
    signature = inspect.signature(table[name])
    known = list(signature.parameters)
    if unknown := [setting for setting in settings if setting not in known]:
        raise InputError(
            f"{name} has no setting {unknown[0]!r}.{suggestion(unknown[0], known)} "
            f"Its settings are {listing(known, 40) or 'none'}."
        )
    try:
        signature.bind(*values, **settings)
    except TypeError as error:
        raise InputError(
            f"Cannot use {spec!r}: {error}. Its settings are {listing(known, 40)}."
        ) from None
    return table[name](*values, **settings)


def parse_settings(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Read ``1,0.05,over=100`` as values by position and by name."""
    values: list[Any] = []
    settings: dict[str, Any] = {}
    for item in _split(text):
        if not (match := re.fullmatch(r"([\w-]+)\s*=(.*)", item)):
            values.append(parse_value(item))
        elif (name := match[1].replace("-", "_")) in settings:
            raise InputError(f"{text!r} sets {name} twice.")
        else:
            settings[name] = parse_value(match[2])
    return values, settings


def parse_value(text: str) -> Any:
    """Read a number, a fraction, true, false, none, a [list], a schedule such as ``linear(1,0.05)``, or a word."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.startswith("[") and text.endswith("]"):
        return list(map(parse_value, _split(text[1:-1])))
    if re.fullmatch(r"[\w-]+\(.*\)", text):
        from tabrl.learning.components.schedules import SCHEDULES

        return parse_spec(text, SCHEDULES, "schedule")
    for number in (int, float, _fraction):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return number(text)
    return text.strip("'\"")


def _fraction(text: str) -> float:
    numerator, denominator = text.split("/")
    return float(numerator) / float(denominator)


def _split(text: str) -> list[str]:
    """Cut at the commas that no bracket encloses."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if depth > DEEPEST:
            raise InputError(
                f"The brackets of {text[:40]!r}… are nested past the limit of {DEEPEST} levels."
            )
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    if depth:
        raise InputError(f"The brackets of {text!r} do not match.")
    return [item.strip() for item in items if item.strip()]


def _key(name: str) -> str:
    return re.sub("[-_]", "", name).lower()
