"""From policies and a grid of their parameters to the list of what ``rollout`` plays."""

import functools
import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tabrl._core.aliases import UserInput
from tabrl._core.grids import Axes, Grid, ShownValue, axes_of, check_size, shown
from tabrl.errors import InputError, listing, suggestion
from tabrl.learning.scoring.results import COLUMNS
from tabrl.learning.scoring.rule import is_function


class Entrant(NamedTuple):
    """One policy, at one point of the grid."""

    name: str
    parameters: dict[str, ShownValue]
    policy: UserInput


def entrants_of(
    policy: UserInput, policies: Mapping[str, UserInput] | None, grid: Grid | Sequence[Grid] | None
) -> list[list[Entrant]]:
    """Return each policy at every combination of the grid's parameters that it has."""
    named = _named(policy, policies)
    listed = grid if isinstance(grid, list | tuple) and grid else [{} if grid is None else grid]
    grids = list(map(axes_of, listed))
    known = {name for each in named.values() for name in _parameters_of(each)}
    for name in itertools.chain(*grids):
        if name not in known:
            hint = suggestion(name, known) or f" Write one as def policy(state, {name})."
            raise InputError(f"No policy function has a parameter {name!r}.{hint}")
        if name in COLUMNS:
            raise InputError(
                f"The results have a column {name!r}. Give the parameter another name."
            )
    check_size(sum(math.prod(map(len, axes.values())) for axes in grids))
    return [_at_points(name, each, grids) for name, each in named.items()]


def _named(policy: UserInput, policies: Mapping[str, UserInput] | None) -> dict[str, UserInput]:
    if policies is None:
        parts = policy.values() if isinstance(policy, dict) else policy
        if isinstance(policy, dict | list | tuple) and any(map(is_function, parts)):
            raise InputError('To compare several policies, pass policies={"name": policy, …}.')
        return {getattr(policy, "__name__", "policy"): policy}
    if policy is not None:
        raise InputError("Give one policy, or several as policies=, but not both.")
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    if not (is_named and policies) or any(each is None for each in policies.values()):
        raise InputError('policies must name one or more, as in {"mine": policy, "old": other}.')
    return dict(policies)


def _parameters_of(policy: UserInput) -> dict[str, bool]:
    """Return a function's parameters after the state, and whether each needs a value."""
    if not is_function(policy):
        return {}
    parameters = list(inspect.signature(policy).parameters.values())[1:]
    # A decorator may supply what the function under it needs.
    is_decorated = inspect.isfunction(policy) and hasattr(policy, "__wrapped__")
    return {
        each.name: each.default is each.empty and not is_decorated
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def _at_points(name: str, policy: UserInput, grids: list[Axes]) -> list[Entrant]:
    parameters = _parameters_of(policy)
    entrants = {}
    for axes in grids:
        own = {parameter: axes[parameter] for parameter in parameters if parameter in axes}
        missing = [each for each, is_needed in parameters.items() if is_needed and each not in own]
        if missing:
            raise InputError(f"{name} needs values of {listing(missing)}. Give them in grid=.")
        for values in itertools.product(*own.values()):
            point = dict(zip(own, values))
            settings = {parameter: shown(value) for parameter, value in point.items()}
            bound = functools.partial(policy, **point) if point else policy
            entrants[tuple(settings.items())] = Entrant(name, settings, bound)  # each point once
    return list(entrants.values())
