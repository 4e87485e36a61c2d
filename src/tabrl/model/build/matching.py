"""The arguments of ``from_arrays`` and ``from_pairs``, matched by label and made plain arrays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.labels import Labels, as_labels
from tabrl._core.validation import check_choice
from tabrl.errors import InputError
from tabrl.model.build.labelled import (
    Labelled,
    has_labels,
    holds_pairs,
    positions_of,
    read_labelled,
    share_among,
    stacked,
    united,
    unstacked,
)
from tabrl.model.checks import is_numbered

LAYOUTS = {"state-first": "P[state, action, next]", "action-first": "P[action, state, next]"}


class Arrays(NamedTuple):
    """The arguments of ``from_arrays`` that may carry labels, and those that name them."""

    P: Any
    R: Any
    legal: Any
    layout: str | None
    states: Iterable[Any] | None
    actions: Iterable[Any] | None


def settle_layout(shape: tuple[int, ...], layout: str | None) -> str:
    """Return the layout of a ``P`` of this shape, or ask for it."""
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
    fitting = [
        name for axis, name in enumerate(LAYOUTS) if len(shape) == 3 and shape[axis] == shape[2]
    ]
    if layout in fitting or (layout is None and fitting and (len(fitting) == 1 or shape[2] == 1)):
        return layout or fitting[0]
    choices = " or ".join(f"layout={name!r} for {form}" for name, form in LAYOUTS.items())
    if layout is None and fitting:
        raise InputError(f"P has shape {shape}, which fits both layouts. Pass {choices}.")
    tried = f"layout={layout!r}" if layout else "either layout"
    raise InputError(
        f"P has shape {shape}, which does not fit {tried}. Use {choices}, or MDP.from_pairs for one row per pair.",
    )


def matched_arrays(given: Arrays, shape: tuple[int, ...] | None) -> Arrays:
    """Return the arguments in one order. ``shape`` is that of ``P``, unless it has labels.

    The labels are those of ``states=`` and ``actions=``, or else of the first argument that has
    any.
    """
    P = None
    if shape is None:
        P, layout = _transitions(given.P, given.layout)
        states, actions = united([P.axes[0], P.axes[2]]), P.axes[1]
    else:
        layout = settle_layout(shape, given.layout)
        states = Labels(range(shape[2]))
        actions = Labels(range(shape[1] if layout == "state-first" else shape[0]))
    if given.states is not None:
        states = _chosen("states", given.states, states, is_complete=P is None)
    if given.actions is not None:
        actions = _chosen("actions", given.actions, actions, is_complete=P is None)

    others = {}
    for name, argument in ("R", given.R), ("legal", given.legal):
        if has_labels(argument):
            other = others[name] = _by_state(name, argument, states, actions, layout)
            if given.states is None:
                states = _adopted(states, other.axes[0])
            if given.actions is None and len(other.axes) > 1:
                actions = _adopted(actions, other.axes[1])

    def plain(array: Labelled, absent: Any) -> Any:
        numbers = array.ordered((states, actions, states)[: len(array.axes)], absent)
        return numbers.swapaxes(0, 1) if numbers.ndim == 3 and layout == "action-first" else numbers

    return Arrays(
        P=given.P if P is None else plain(P, np.ma.masked),
        R=plain(others["R"], np.nan) if "R" in others else given.R,
        legal=plain(others["legal"], np.nan) if "legal" in others else given.legal,
        layout=layout,
        states=states,
        actions=actions,
    )


def matched_pairs(
    given: dict[str, Any],
    states: Iterable[Any] | None,
) -> tuple[dict[str, Any], Iterable[Any] | None]:
    """Return the arguments of ``from_pairs`` with their rows in one order, and the states."""
    arrays = {
        name: read_labelled(name, argument)
        for name, argument in given.items()
        if has_labels(argument)
    }
    rows = next(
        (array.axes[0] for array in arrays.values() if not is_numbered(array.axes[0])),
        None,
    )
    columns = [array.axes[1] for array in arrays.values() if len(array.axes) == 2]
    if states is not None:
        states = _chosen("states", states, Labels(()), is_complete=False)
    elif columns:
        states = _adopted(Labels(range(len(columns[0]))), united(columns))
    plain = dict(given)
    for name, array in arrays.items():
        numbers, own = array.numbers, array.axes[0]
        if rows is not None and not is_numbered(own) and own != rows:
            numbers = numbers[positions_of(rows, own, "Another argument's index")]
        array = Labelled(name, numbers, (Labels(range(len(numbers))), *array.axes[1:]))
        if isinstance(states, Labels) and len(array.axes) == 2:
            numbers = array.ordered((array.axes[0], states), 0.0 if name == "P" else np.nan)
        plain[name] = numbers
    return plain, states


def _chosen(name: str, given: Iterable[Any], shown: Labels, *, is_complete: bool) -> Labels:
    labels = Labels.of(given)
    return as_labels(labels, len(shown) if is_complete else len(labels), name)


def _adopted(known: Labels, axis: Labels) -> Labels:
    """Return an axis's labels in place of mere positions, unless they only reorder those."""
    if is_numbered(known) and len(axis) == len(known) and share_among(axis, known) < 1:
        return axis
    return known


def _transitions(given: Any, layout: str | None) -> tuple[Labelled, str]:
    """Return a labelled ``P`` by state, action and next state, and the layout that it had."""
    P = _read("P", given, layout, np.ma.masked)
    if len(P.axes) == 2 and holds_pairs(P.axes[0]):
        P = unstacked(P, np.ma.masked)
    if len(P.axes) != 3:
        raise InputError(
            "P needs a state, an action and a next state for each number. Give a frame for each "
            "action, in a list or a dict, or one frame indexed by state and action. For a row "
            "per outcome, use MDP.from_table.",
        )
    if layout is None:
        first, second = (share_among(axis, P.axes[2]) for axis in P.axes[:2])
        if first == second:
            layout = settle_layout(P.numbers.shape, None)
        else:
            layout = "state-first" if first > second else "action-first"
    check_choice("layout", layout, LAYOUTS)
    return (P if layout == "state-first" else P.swapped()), layout


def _by_state(name: str, given: Any, states: Labels, actions: Labels, layout: str) -> Labelled:
    """Return rewards or flags with the states on the first axis."""
    array = _read(name, given, layout, np.nan)
    if holds_pairs(array.axes[0]) and not share_among(array.axes[0], states):
        array = unstacked(array, np.nan)
    if len(array.axes) > 3:
        raise InputError(f"{name} has {len(array.axes)} axes, and can have at most 3.")
    if len(array.axes) == 1:
        return array
    first, second = array.axes[:2]
    as_given = _names(first, states) + _names(second, actions)
    as_swapped = _names(second, states) + _names(first, actions)
    if as_given != as_swapped:
        is_swapped = as_swapped > as_given
    elif len(array.axes) == 3:
        is_swapped = layout == "action-first"
    else:
        is_swapped = len(first) == len(actions) != len(second) == len(states)
    return array.swapped() if is_swapped else array


def _names(axis: Labels, known: Labels) -> bool:
    """Whether an axis's labels are among the known ones. Mere positions show nothing."""
    if is_numbered(axis) or (is_numbered(known) and len(axis) != len(known)):
        return False
    return share_among(axis, known) == 1


def _read(name: str, given: Any, layout: str | None, absent: Any) -> Labelled:
    """Read one labelled array, or a list or dict of arrays."""
    if not isinstance(given, Mapping | list | tuple):
        return read_labelled(name, given)
    outer = Labels.of(given if isinstance(given, Mapping) else range(len(given)))
    items: Sequence[Any] = list(given.values()) if isinstance(given, Mapping) else given
    if any(isinstance(item, Mapping) for item in items):
        raise InputError(
            f"{name} holds dicts. For Gymnasium's P[state][action], use MDP.from_gymnasium.",
        )
    parts = [read_labelled(name, item) for item in items]
    if layout != "state-first":
        parts = [
            _mirrored(part) if layout or part.numbers.shape[:1] != (len(parts),) else part
            for part in parts
        ]
    return stacked(name, outer, parts, absent)


def _mirrored(matrix: Labelled) -> Labelled:
    """Give a square matrix that is labelled on one side only the same labels on the other."""
    if len(matrix.axes) == 2 and len(matrix.axes[0]) == len(matrix.axes[1]):
        for own, other in matrix.axes, matrix.axes[::-1]:
            if is_numbered(own) and share_among(own, other) < 1:
                return matrix._replace(axes=(other, other))
    return matrix
