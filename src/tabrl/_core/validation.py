"""Checks of single settings."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

from tabrl.errors import InputError, listing, suggestion


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return a finite number from ``low`` to ``high`` as a float. ``above`` excludes ``low`` itself."""
    is_number = (
        isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    )
    if not (is_number and low <= value <= high and not (above and value == low)):
        limits = [f"{'above' if above else 'at least'} {low:g}"] * math.isfinite(low)
        limits += [f"at most {high:g}"] * math.isfinite(high)
        raise InputError(
            f"{name} must be a {'number ' + ' and '.join(limits) if limits else 'finite number'}, not {value!r}."
        )
    return float(value)


def check_count(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """Return a whole number from ``low`` to ``high`` as an int. ``1e6`` counts as whole."""
    is_whole = isinstance(value, numbers.Integral) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not is_whole or not low <= int(value) <= high:
        limit = (
            f"from {low:,} to {high:,}"
            if is_whole and int(value) > high
            else f"of at least {low:,}"
        )
        raise InputError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    choices = tuple(choices)
    if value not in choices:
        raise InputError(
            f"{name} must be one of {listing(choices, 40)}, not {value!r}.{suggestion(value, choices)}"
        )
