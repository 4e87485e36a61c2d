"""From methods and grids of settings to the list of what a study runs."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tabrl._core.grids import Axes, Grid, ShownValue, axes_of, check_size, shown
from tabrl.errors import InputError, listing, suggestion
from tabrl.learning.methods.base import Learner

type MethodEntry = Learner | tuple[Learner, Grid]
type Methods = MethodEntry | Sequence[MethodEntry] | Mapping[str, MethodEntry]


class Variant(NamedTuple):
    """One method at one point of its grid."""

    name: str
    settings: dict[str, ShownValue]  # those that the grid varies
    method: Learner


def expand(methods: Methods, grid: Grid | None) -> list[Variant]:
    """Cross each method with its own grid, and with the settings of the shared grid that it has."""
    named = _named(methods)
    shared = axes_of({} if grid is None else grid)
    known = {setting for method, _ in named.values() for setting in method.setting_names()}
    for setting in shared:
        if setting not in known:
            hint = suggestion(setting, known)
            raise InputError(f"None of the methods has a setting {setting!r}.{hint}")

    variants: list[Variant] = []
    for name, (method, own) in named.items():
        axes = _axes_of_method(name, method, shared, own)
        check_size(len(variants) + math.prod(map(len, axes.values())))
        varied = [setting for setting, values in axes.items() if len(values) > 1]
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values))
            settings = {setting: shown(point[setting]) for setting in varied}
            try:
                variants.append(Variant(name, settings, method.with_settings(**point)))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    return variants


def _axes_of_method(name: str, method: Learner, shared: Axes, own: Axes) -> Axes:
    settings = method.setting_names()
    for setting in own:
        if setting not in settings:
            hint = suggestion(setting, settings) or f" Its settings are {listing(settings, 40)}."
            raise InputError(f"{name} has no setting {setting!r}.{hint}")
    return {setting: values for setting, values in shared.items() if setting in settings} | own


def _named(methods: Methods) -> dict[str, tuple[Learner, Axes]]:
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


def _entry(given: object) -> tuple[Learner, Axes]:
    match given:
        case Learner():
            return given, {}
        case tuple((Learner() as method, grid)):
            return method, axes_of(grid)
    raise InputError(
        "Each method must be a learning method such as tabrl.QLearning(), "
        f"or a pair (method, grid), not {given!r}."
    )
