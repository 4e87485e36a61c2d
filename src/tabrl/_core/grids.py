"""Grids: the values to try for each of some settings."""

from collections.abc import Mapping

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError

MOST_POINTS = 10_000  # so that a mistaken grid is refused, rather than run for days

type Grid = Mapping[str, UserInput]  # for each setting, its values or one value
type Axes = dict[str, list[object]]  # a grid, checked
type ShownValue = int | float | str  # a setting's value, as tables show it


def check_size(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"The grids have more than {MOST_POINTS:,} points. Try fewer values of each setting."
        )


def axes_of(grid: object) -> Axes:
    if not isinstance(grid, Mapping):
        raise InputError(
            f'A grid maps settings to lists, as in {{"alpha": [0.1, 0.5]}}, unlike {grid!r}.'
        )
    axes = {}
    for setting, given in grid.items():
        if isinstance(given, np.ndarray | np.generic):
            given = given.tolist()
        values = list(given) if isinstance(given, list | tuple | range) else [given]
        if not values or len(set(map(shown, values))) < len(values):
            raise InputError(
                f"The grid's values of {setting} must be one or more that all differ, "
                f"not {values!r}."
            )
        axes[setting] = values
    return axes


def shown(value: UserInput) -> ShownValue:
    """Return a number or text as it is, a function by its name, and anything else by its repr."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (int, float, str):
        return value
    return getattr(value, "__name__", repr(value))
