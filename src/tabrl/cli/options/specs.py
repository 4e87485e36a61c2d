"""Names with settings, such as ``q-learning:alpha=0.5,epsilon=linear(1,0.05)``."""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from tabrl.learning.methods.base import Learner

DEEPEST = 20  # levels of brackets or of TOML's tables; far within Python's limit on recursion
_WORDS = {"true": True, "false": False, "none": None}
_SPEC = re.compile(r"\s*(?P<name>[\w-]+)\s*(?::(?P<after_colon>.*)|\((?P<in_brackets>.*)\)\s*)?")
_SETTING = re.compile(r"(?P<name>[\w-]+)\s*=(?P<value>.*)")


def learning_method(spec: str) -> "Learner":
    from tabrl.learning.methods import METHODS

    return parse_spec(spec, METHODS, "method")


def with_settings(method: "Learner", text: str) -> "Learner":
    """Change a method by ``:setting=value,…`` or ``(setting=value,…)``, or by nothing."""
    unnamed, settings = parse_settings(text[1:-1] if text.startswith("(") else text[1:])
    if unnamed:
        raise InputError(f"The settings {text!r} need names, as in alpha=0.5.")
    for name in settings:
        check_choice("Each setting", name, method.setting_names())
    return method.with_settings(**settings)


def exact_method(spec: str) -> UserInput:
    from tabrl.planning.methods.settings import METHODS

    return parse_spec(spec, METHODS, "method")


def parse_spec[T](spec: str, choices: Mapping[str, Callable[..., T]], noun: str) -> T:
    """Call the choice that ``name``, ``name:settings`` or ``name(settings)`` names.

    Case and hyphens in the name do not matter. ``noun`` says in messages what is being chosen.
    """
    match = _SPEC.fullmatch(spec)
    if not match:
        raise InputError(
            f"Cannot read {spec!r} as a {noun}. "
            "Write its name, or name:setting=value,setting=value."
        )
    names = {_normalised(name): name for name in choices}
    name = names.get(_normalised(match["name"]))
    if name is None:
        hint = suggestion(match["name"], choices) or f" The choices are {listing(choices, 40)}."
        raise InputError(f"There is no {noun} {match['name']!r}.{hint}")

    values, settings = parse_settings(match["after_colon"] or match["in_brackets"] or "")
    signature = inspect.signature(choices[name])
    known = list(signature.parameters)
    for setting in settings:
        if setting not in known:
            raise InputError(
                f"{name} has no setting {setting!r}.{suggestion(setting, known)} "
                f"Its settings are {listing(known, 40) or 'none'}."
            )
    try:
        signature.bind(*values, **settings)
    except TypeError as error:
        raise InputError(
            f"Cannot use {spec!r}: {error}. Its settings are {listing(known, 40)}."
        ) from None
    return choices[name](*values, **settings)


def parse_settings(text: str) -> tuple[list[UserInput], dict[str, UserInput]]:
    """Read ``1,0.05,over=100`` as values by position and by name."""
    values = []
    settings = {}
    for item in _split(text):
        match = _SETTING.fullmatch(item)
        if match is None:
            values.append(parse_value(item))
            continue
        name = match["name"].replace("-", "_")
        if name in settings:
            raise InputError(f"{text!r} sets {name} twice.")
        settings[name] = parse_value(match["value"])
    return values, settings


def parse_value(text: str) -> UserInput:
    """Read a number, a fraction, true, false, none, a [list], a schedule, features or a word."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(item) for item in _split(text[1:-1])]
    if re.fullmatch(r"[\w-]+\(.*\)", text):
        from tabrl.learning.approximation.bases import BASES
        from tabrl.learning.components.schedules import SCHEDULES

        choices: dict[str, Callable[..., object]] = {**SCHEDULES, **BASES}
        return parse_spec(text, choices, "schedule or kind of features")
    for read_number in (int, float, _fraction):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return read_number(text)
    return text.strip("'\"")


def _fraction(text: str) -> float:
    numerator, denominator = text.split("/")
    return float(numerator) / float(denominator)


def _split(text: str) -> list[str]:
    """Cut at the commas that no bracket encloses."""
    items = [""]
    depth = 0
    for character in text:
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if depth > DEEPEST:
            raise InputError(
                f"The brackets of {text[:40]!r}… are nested past the limit of {DEEPEST} levels."
            )
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    if depth:
        raise InputError(f"The brackets of {text!r} do not match.")
    return [item.strip() for item in items if item.strip()]


def _normalised(name: str) -> str:
    return re.sub("[-_]", "", name).lower()
