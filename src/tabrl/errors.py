"""The errors that tabrl raises, and the phrases that their messages share."""

import difflib
from collections.abc import Iterable
from itertools import islice

MOST_COMPARED = 20_000  # names searched for a near miss; more would delay the error


class Error(Exception):
    """The base of everything that tabrl raises."""


class InputError(Error, ValueError):
    """A fault in the caller's input. The message names the place and what would work."""


class UnknownLabelError(InputError, KeyError):
    """A label that is not among the states or actions."""

    __str__ = InputError.__str__  # KeyError would put quotes round the message


class ConvergenceError(Error, ArithmeticError):
    """A computation could not reach the accuracy asked for, or its values overflowed."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item) for item in islice(items, most + 1)]
    if len(shown) > most:
        shown[most] = "…"
    return ", ".join(shown)


def suggestion(wrong: object, known: Iterable[object]) -> str:
    """Return " Did you mean …?" for the nearest of the known names, or nothing."""
    by_text = {str(name).casefold(): name for name in islice(known, MOST_COMPARED)}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    if not nearest:
        return ""
    return f" Did you mean {by_text[nearest[0]]!r}?"
