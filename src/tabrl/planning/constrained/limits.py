"""The user's limits, checked, as one-sided inequalities."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_number
from tabrl.errors import InputError
from tabrl.model.mdp import MDP

AT_MOST = 1
AT_LEAST = -1
DIGITS_SHOWN = 6


class Limit(NamedTuple):
    """The inequality ``sense × amount ≤ sense × level``, on a total or on one step's amount."""

    name: str
    sense: int
    level: float
    step: int | None = None

    @property
    def group(self) -> tuple[str, int, bool]:
        """What is alike for the limits that one entry of the user's sets for each step."""
        return self.name, self.sense, self.step is None

    def words(self, level: float) -> str:
        """Describe the limit with some level, rounded so that it is no tighter."""
        loose = self.sense * rounded_up(self.sense * level)
        side = "at most" if self.sense == AT_MOST else "at least"
        return f"{self.name} {side} {loose + 0.0:g}"


def rounded_up(number: float) -> float:
    """Round up to the digits that are shown, but not for the sake of floating-point noise."""
    return float(Context(DIGITS_SHOWN, ROUND_CEILING).create_decimal(f"{number:.10g}"))


def checked_limits(
    mdp: MDP, limits: UserInput, step_limits: UserInput, horizon: int | None
) -> list[Limit]:
    """Return the inequalities of ``limits=`` and ``step_limits=``."""
    checked: list[Limit] = []
    for name, given in _entries("limits", limits, mdp):
        checked += _sides(f"limits[{name!r}]", name, given, None)
    for name, given in _entries("step_limits", step_limits, mdp):
        place = f"step_limits[{name!r}]"
        if horizon is None:
            raise InputError(
                "step_limits hold at each step of a horizon. Give horizon= too, or use limits= for "
                "a total or a long-run mean."
            )
        is_by_step = np.iterable(given) and not isinstance(given, tuple | str | Mapping)
        levels = list(given) if is_by_step else [given] * horizon
        if len(levels) != horizon:
            raise InputError(
                f"{place} lists {len(levels):,} limits, but the horizon is {horizon:,}. Give one "
                "for each step, one number for all, or a tuple (low, high)."
            )
        for step, level in enumerate(levels):
            checked += _sides(place, name, level, step)
    return checked


def _entries(keyword: str, given: UserInput, mdp: MDP) -> Iterator[tuple[str, UserInput]]:
    if given is None:
        return
    if not isinstance(given, Mapping):
        raise InputError(
            f"{keyword} must be a mapping from measures, such as {{'downtime': 5}}, not {given!r}."
        )
    for name, level in given.items():
        mdp.check_measure(name, keyword)
        yield name, level


def _sides(place: str, name: str, given: UserInput, step: int | None) -> list[Limit]:
    """Return the limits of a number, which is the most allowed, or of a pair (low, high)."""
    is_pair = isinstance(given, Sequence) and not isinstance(given, str) and len(given) == 2
    low, high = given if is_pair else (None, given)
    sides = []
    if low is not None and low != -math.inf:
        sides.append(Limit(name, AT_LEAST, check_number(place, low), step))
    if high is not None and high != math.inf:
        sides.append(Limit(name, AT_MOST, check_number(place, high), step))
    if len(sides) == 2 and low > high:
        raise InputError(f"{place} is {given!r}, but must be (low, high), with the lower first.")
    return sides
