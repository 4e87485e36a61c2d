"""From methods and grids of settings to the list of what a study runs."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tabrl.errors import InputError, listing, suggestion
from tabrl.learning.methods.base import Learner

MOST_VARIANTS = 10_000
Grid = Mapping[str, Any]


class Variant(NamedTuple):
    """One method at one point of its grid."""

    name: str
    settings: dict[str, Any]  # those that the grid varies, as numbers or text
    method: Learner


def expand(methods: Any, grid: Grid | None) -> list[Variant]:
    """Cross each method with its own grid, and with the settings of the shared grid that it has."""
    named, shared = _named(methods), _lists({} if grid is None else grid)
    known = {setting for method, _ in named.values() for setting in method.setting_names()}
    if unknown := [setting for setting in shared if setting not in known]:
        raise InputError(
            f"None of the methods has a setting {unknown[0]!r}.{suggestion(unknown[0], known)}"
        )
    variants: list[Variant] = []
    for name, (method, own) in named.items():
        has = method.setting_names()
        if unknown := [setting for setting in own if setting not in has]:
            hint = suggestion(unknown[0], has) or f" Its settings are {listing(has, 40)}."
            raise InputError(f"{name} has no setting {unknown[0]!r}.{hint}")
        axes = {setting: values for setting, values in shared.items() if setting in has} | own
        if len(variants) + math.prod(map(len, axes.values())) > MOST_VARIANTS:
            raise InputError(
                f"The grids have more than {MOST_VARIANTS:,} points. Try fewer values of each setting."
            )
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values))
            varied = {
                setting: _shown(value) for setting, value in point.items() if len(axes[setting]) > 1
            }
            try:
                variants.append(Variant(name, varied, method.with_settings(**point)))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    return variants


def _named(methods: Any) -> dict[str, tuple[Any, dict[str, list[Any]]]]:
    if isinstance(methods, Mapping):
        names, entries = list(map(str, methods)), list(map(_entry, methods.values()))
    else:
        entries = list(map(_entry, methods if isinstance(methods, list | tuple) else [methods]))
        kinds = Counter(method.name() for method, _ in entries)
        names = [
            method.name() if kinds[method.name()] == 1 else repr(method) for method, _ in entries
        ]
    if not names:
        raise InputError(
            'There is no method to compare. Give some, as in {"Q": tabrl.QLearning()}.'
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The method {repeated[0]} is given twice. Leave one out, or give each its own name."
        )
    return dict(zip(names, entries))


def _entry(given: Any) -> tuple[Learner, dict[str, list[Any]]]:
    method, grid = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
    if not isinstance(method, Learner):
        raise InputError(
            f"Each method must be a learning method such as tabrl.QLearning(), or a pair (method, grid), not {given!r}."
        )
    return method, _lists(grid)


def _lists(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise InputError(
            f'A grid maps settings to lists, as in {{"alpha": [0.1, 0.5]}}, unlike {grid!r}.'
        )
    lists = {}
    for setting, given in grid.items():
        values = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        lists[setting] = values = (
            list(values) if isinstance(values, list | tuple | range) else [values]
        )
        if not values or len(set(map(_shown, values))) < len(values):
            raise InputError(
                f"The grid's values of {setting} must be one or more that all differ, not {values!r}."
            )
    return lists


def _shown(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (int, float, str) else getattr(value, "__name__", repr(value))
