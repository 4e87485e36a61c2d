"""The errors that tabrl raises, and the checks of single settings that most of them come from."""

import difflib
import math
import numbers
from collections.abc import Iterable
from itertools import islice
from typing import Any


class Error(Exception):
    """The base of everything that tabrl raises."""


class InputError(Error, ValueError):
    """A fault in the caller's input. The message names the place and what would work."""


class UnknownLabelError(InputError, KeyError):
    """A label that is not among the states or actions."""

    __str__ = InputError.__str__


class ConvergenceError(Error, ArithmeticError):
    """A computation could not reach the accuracy asked for, or its values overflowed."""


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))


def suggestion(wrong: Any, known: Iterable[Any]) -> str:
    """Return " Did you mean …?" for the nearest of the known names, or nothing."""
    by_text = {str(name).casefold(): name for name in islice(known, 20_000)}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    return f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return a finite number from ``low`` to ``high`` as a float. ``above`` excludes ``low`` itself."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and low <= value <= high and not (above and value == low)):
        limits = [f"{'above' if above else 'at least'} {low:g}"] * math.isfinite(low)
        limits += [f"at most {high:g}"] * math.isfinite(high)
        raise InputError(
            f"{name} must be a {'number ' + ' and '.join(limits) if limits else 'finite number'}, not {value!r}."
        )
    return float(value)


def check_count(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """Return a whole number from ``low`` to ``high`` as an int. ``1e6`` counts as whole."""
    is_whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or not low <= int(value) <= high:
        limit = f"from {low:,} to {high:,}" if is_whole and int(value) > high else f"of at least {low:,}"
        raise InputError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    choices = tuple(choices)
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 40)}, not {value!r}.{suggestion(value, choices)}")
