"""Checks of single settings."""

import math
import numbers
from collections.abc import Iterable

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError, listing, suggestion

LARGEST_COUNT = 2**62  # leaves a 64-bit counter room to pass it


def check_number(
    name: str,
    value: UserInput,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
) -> float:
    """Return a finite number from ``low`` to ``high`` as a float. ``above`` excludes ``low``."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and math.isfinite(value):
        is_high_enough = value > low if above else value >= low
        if is_high_enough and value <= high:
            return float(value)

    limits = []
    if math.isfinite(low):
        limits.append(f"above {low:g}" if above else f"at least {low:g}")
    if math.isfinite(high):
        limits.append(f"at most {high:g}")
    needed = f"number {' and '.join(limits)}" if limits else "finite number"
    raise InputError(f"{name} must be a {needed}, not {value!r}.")


def check_count(name: str, value: UserInput, low: int = 1, high: int = LARGEST_COUNT) -> int:
    """Return a whole number from ``low`` to ``high`` as an int. ``1e6`` counts as whole."""
    if isinstance(value, float):
        is_whole = value.is_integer()
    else:
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low:,}, not {value!r}.")
    if int(value) > high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not among some choices."""
    choices = tuple(choices)
    if value not in choices:
        hint = suggestion(value, choices)
        raise InputError(f"{name} must be one of {listing(choices, 40)}, not {value!r}.{hint}")


def check_bounds(bounds: UserInput) -> tuple[tuple[float, float], ...]:
    """Return ``(low, high)`` for each variable of a state, as floats. Either may be infinite."""
    try:
        pairs = tuple((float(low), float(high)) for low, high in bounds)
    except TypeError, ValueError:
        pairs = ()
    if not (pairs and all(low < high for low, high in pairs)):
        raise InputError(
            "bounds must give (low, high) for each variable, with low below high, as in "
            f"[(0, 1), (-5, 5)]. It is {bounds!r:.80}."
        )
    return pairs
