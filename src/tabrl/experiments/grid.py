"""From methods and grids of settings to the list of what a study runs."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError, listing, suggestion
from tabrl.learning.methods.base import Learner

MOST_VARIANTS = 10_000  # so that a mistaken grid is refused, rather than run for days

type Grid = Mapping[str, UserInput]  # for each setting, its values or one value
type MethodEntry = Learner | tuple[Learner, Grid]
type Methods = MethodEntry | Sequence[MethodEntry] | Mapping[str, MethodEntry]
type ShownValue = int | float | str  # a setting's value, as tables show it
type _Axes = dict[str, list[object]]  # a grid, checked


class Variant(NamedTuple):
    """One method at one point of its grid."""

    name: str
    settings: dict[str, ShownValue]  # those that the grid varies
    method: Learner


def expand(methods: Methods, grid: Grid | None) -> list[Variant]:
    """Cross each method with its own grid, and with the settings of the shared grid that it has."""
    named = _named(methods)
    shared = _axes({} if grid is None else grid)
    known = {setting for method, _ in named.values() for setting in method.setting_names()}
    for setting in shared:
        if setting not in known:
            hint = suggestion(setting, known)
            raise InputError(f"None of the methods has a setting {setting!r}.{hint}")

    variants: list[Variant] = []
    for name, (method, own) in named.items():
        axes = _axes_of_method(name, method, shared, own)
        if len(variants) + math.prod(map(len, axes.values())) > MOST_VARIANTS:
            raise InputError(
                f"The grids have more than {MOST_VARIANTS:,} points. "
                "Try fewer values of each setting."
            )
        varied = [setting for setting, values in axes.items() if len(values) > 1]
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values))
            shown = {setting: _shown(point[setting]) for setting in varied}
            try:
                variants.append(Variant(name, shown, method.with_settings(**point)))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    return variants


def _axes_of_method(name: str, method: Learner, shared: _Axes, own: _Axes) -> _Axes:
    settings = method.setting_names()
    for setting in own:
        if setting not in settings:
            hint = suggestion(setting, settings) or f" Its settings are {listing(settings, 40)}."
            raise InputError(f"{name} has no setting {setting!r}.{hint}")
    return {setting: values for setting, values in shared.items() if setting in settings} | own


def _named(methods: Methods) -> dict[str, tuple[Learner, _Axes]]:
    """Give each method a name: the user's, or its kind's, or its repr if that is not enough."""
    if isinstance(methods, Mapping):
        names = [str(name) for name in methods]
        entries = [_entry(given) for given in methods.values()]
    else:
        listed = methods if isinstance(methods, list | tuple) else [methods]
        entries = [_entry(given) for given in listed]
        kinds = Counter(method.name() for method, _ in entries)
        names = [
            method.name() if kinds[method.name()] == 1 else repr(method) for method, _ in entries
        ]
    if not names:
        raise InputError(
            'There is no method to compare. Give some, as in {"Q": tabrl.QLearning()}.'
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"The method {name} is given twice. Leave one out, or give each its own name."
            )
    return dict(zip(names, entries))


def _entry(given: object) -> tuple[Learner, _Axes]:
    match given:
        case Learner():
            return given, {}
        case tuple((Learner() as method, grid)):
            return method, _axes(grid)
    raise InputError(
        "Each method must be a learning method such as tabrl.QLearning(), "
        f"or a pair (method, grid), not {given!r}."
    )


def _axes(grid: object) -> _Axes:
    if not isinstance(grid, Mapping):
        raise InputError(
            f'A grid maps settings to lists, as in {{"alpha": [0.1, 0.5]}}, unlike {grid!r}.'
        )
    axes = {}
    for setting, given in grid.items():
        if isinstance(given, np.ndarray | np.generic):
            given = given.tolist()
        values = list(given) if isinstance(given, list | tuple | range) else [given]
        if not values or len(set(map(_shown, values))) < len(values):
            raise InputError(
                f"The grid's values of {setting} must be one or more that all differ, "
                f"not {values!r}."
            )
        axes[setting] = values
    return axes


def _shown(value: UserInput) -> ShownValue:
    """Return a number or text as it is, a function by its name, and anything else by its repr."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (int, float, str):
        return value
    return getattr(value, "__name__", repr(value))
