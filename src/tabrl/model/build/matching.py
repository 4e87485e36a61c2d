"""The arguments of ``from_arrays`` and ``from_pairs``, matched by label and made plain arrays."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray
from tabrl._core.labels import Labels, as_labels
from tabrl._core.validation import check_choice
from tabrl.errors import InputError
from tabrl.model.build.labelled import (
    Filler,
    Labelled,
    has_labels,
    holds_pairs,
    is_sparse,
    positions_of,
    read_labelled,
    share_among,
    stacked,
    united,
    unstacked,
)
from tabrl.model.checks import as_numbers, is_frame, is_numbered, is_single, is_xarray

LAYOUTS = {"state-first": "P[state, action, next]", "action-first": "P[action, state, next]"}
ACTION_LAST = "action-last"  # which is turned into the first of them


class GivenArrays(NamedTuple):
    """The arguments of ``from_arrays`` that may carry labels, and those that name them."""

    P: UserInput
    R: UserInput
    legal: UserInput
    layout: str | None
    states: Iterable[UserLabel] | None
    actions: Iterable[UserLabel] | None


def with_next_states_last(given: GivenArrays) -> GivenArrays:
    """Return the arguments in one of ``LAYOUTS``, if they are action-last or those of a chain."""
    if given.layout == ACTION_LAST:
        P = _last_axes_swapped("P", given.P)
        shape: tuple[int, ...] = getattr(P, "shape", ())
        if len(shape) != 3 or shape[0] != shape[2]:
            raise InputError(
                "layout='action-last' needs one array P[state, next, action], whose first two axes "
                "are equally long."
            )
        return given._replace(P=P, R=_last_axes_swapped("R", given.R), layout="state-first")
    if given.layout is None and _is_square(given.P):
        R = [given.R] if _is_square(given.R) else given.R
        return given._replace(P=[given.P], R=R, layout="action-first")
    return given


def _last_axes_swapped(name: str, array: UserInput) -> UserInput:
    """Return an array of three axes with the last two exchanged, and anything else as it is."""
    if is_xarray(array) and array.ndim == 3:
        first, second, third = array.dims
        return array.transpose(first, third, second)
    if has_labels(array) or is_sparse(array):
        return array
    numbers = as_numbers(name, array, masked=True)
    return numbers.swapaxes(1, 2) if numbers.ndim == 3 else numbers


def _is_square(matrix: UserInput) -> bool:
    """Whether an argument is one square matrix, whose rows are not labelled by pairs."""
    if isinstance(matrix, list | tuple):
        rows = [row for row in matrix[:1] if isinstance(row, list | tuple)]
        return any(len(row) == len(matrix) and is_single(row[0]) for row in rows)
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    is_by_pair = is_frame(matrix) and getattr(getattr(matrix, "index", None), "nlevels", 1) > 1
    return len(shape) == 2 and shape[0] == shape[1] and not is_by_pair


def settle_layout(shape: tuple[int, ...], layout: str | None) -> str:
    """Return the layout of a ``P`` of this shape, or ask for it."""
    if layout is not None:
        check_choice("layout", layout, [*LAYOUTS, ACTION_LAST])
    fitting = []
    if len(shape) == 3:  # a layout's place in LAYOUTS is also the axis of its states
        fitting = [name for axis, name in enumerate(LAYOUTS) if shape[axis] == shape[2]]
    if layout is not None and layout in fitting:
        return layout
    if layout is None and (len(fitting) == 1 or shape == (1, 1, 1)):
        return fitting[0]
    forms = LAYOUTS | {ACTION_LAST: "P[state, next, action]"}
    choices = " or ".join(f"layout={name!r} for {form}" for name, form in forms.items())
    if layout is None and fitting:
        raise InputError(f"P has shape {shape}, which fits several layouts. Pass {choices}.")
    tried = f"layout={layout!r}" if layout else "a layout with the next state last"
    raise InputError(
        f"P has shape {shape}, which does not fit {tried}. Use {choices}, or MDP.from_pairs for "
        "one row per pair.",
    )


def matched_arrays(given: GivenArrays, shape: tuple[int, ...] | None) -> GivenArrays:
    """Return the arguments in one order. ``shape`` is that of ``P``, unless it has labels.

    The labels are those of ``states=`` and ``actions=``, or else of the first argument that has
    any.
    """
    P = None
    if shape is None:
        P, layout = _transitions(given.P, given.layout)
        states = united([P.axes[0], P.axes[2]])
        actions = P.axes[1]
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
            other = _by_state(name, argument, states, actions, layout)
            others[name] = other
            if given.states is None:
                states = _adopted(states, other.axes[0])
            if given.actions is None and len(other.axes) > 1:
                actions = _adopted(actions, other.axes[1])

    def plain(array: Labelled, absent: Filler) -> AnyArray:
        numbers = array.ordered((states, actions, states)[: len(array.axes)], absent)
        if numbers.ndim == 3 and layout == "action-first":
            return numbers.swapaxes(0, 1)
        return numbers

    return GivenArrays(
        P=given.P if P is None else plain(P, np.ma.masked),
        R=plain(others["R"], np.nan) if "R" in others else given.R,
        legal=plain(others["legal"], np.nan) if "legal" in others else given.legal,
        layout=layout,
        states=states,
        actions=actions,
    )


def matched_pairs(
    given: dict[str, UserInput],
    states: Iterable[UserLabel] | None,
) -> tuple[dict[str, UserInput], Iterable[UserLabel] | None]:
    """Return the arguments of ``from_pairs`` with their rows in one order, and the states."""
    arrays = {
        name: read_labelled(name, argument)
        for name, argument in given.items()
        if has_labels(argument)
    }
    indexes = (array.axes[0] for array in arrays.values())
    rows = next((index for index in indexes if not is_numbered(index)), None)
    columns = [array.axes[1] for array in arrays.values() if len(array.axes) == 2]
    if states is not None:
        states = _chosen("states", states, Labels(()), is_complete=False)
    elif columns:
        states = _adopted(Labels(range(len(columns[0]))), united(columns))
    plain = dict(given)
    for name, array in arrays.items():
        numbers = array.numbers
        own = array.axes[0]
        if rows is not None and not is_numbered(own) and own != rows:
            numbers = numbers[positions_of(rows, own, "Another argument's index")]
        array = Labelled(name, numbers, (Labels(range(len(numbers))), *array.axes[1:]))
        if isinstance(states, Labels) and len(array.axes) == 2:
            numbers = array.ordered((array.axes[0], states), 0.0 if name == "P" else np.nan)
        plain[name] = numbers
    return plain, states


def _chosen(name: str, given: Iterable[UserLabel], shown: Labels, *, is_complete: bool) -> Labels:
    """Return the labels of ``states=`` or ``actions=``. They must match a complete ``shown``."""
    labels = Labels.of(given)
    return as_labels(labels, len(shown) if is_complete else len(labels), name)


def _adopted(known: Labels, axis: Labels) -> Labels:
    """Return an axis's labels in place of mere positions, unless they only reorder those."""
    if is_numbered(known) and len(axis) == len(known) and share_among(axis, known) < 1:
        return axis
    return known


def _transitions(given: UserInput, layout: str | None) -> tuple[Labelled, str]:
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
        # The axis of the states is the one that shares more labels with that of the next states.
        first = share_among(P.axes[0], P.axes[2])
        second = share_among(P.axes[1], P.axes[2])
        if first == second:
            layout = settle_layout(P.numbers.shape, None)
        else:
            layout = "state-first" if first > second else "action-first"
    check_choice("layout", layout, LAYOUTS)
    if layout == "action-first":
        P = P.swapped()
    return P, layout


def _by_state(
    name: str, given: UserInput, states: Labels, actions: Labels, layout: str
) -> Labelled:
    """Return rewards or flags with the states on the first axis."""
    array = _read(name, given, layout, np.nan)
    if holds_pairs(array.axes[0]) and not share_among(array.axes[0], states):
        array = unstacked(array, np.nan)
    if len(array.axes) > 3:
        raise InputError(f"{name} has {len(array.axes)} axes, and can have at most 3.")
    if len(array.axes) == 1:
        return array
    first, second = array.axes[:2]
    as_given = _is_among(first, states) + _is_among(second, actions)
    as_swapped = _is_among(second, states) + _is_among(first, actions)
    if as_given != as_swapped:
        is_swapped = as_swapped > as_given
    elif len(array.axes) == 3:
        is_swapped = layout == "action-first"
    else:
        is_swapped = len(first) == len(actions) != len(second) == len(states)
    return array.swapped() if is_swapped else array


def _is_among(axis: Labels, known: Labels) -> bool:
    """Whether an axis's labels are among the known ones. Mere positions show nothing."""
    if is_numbered(axis) or (is_numbered(known) and len(axis) != len(known)):
        return False
    return share_among(axis, known) == 1


def _read(name: str, given: UserInput, layout: str | None, absent: Filler) -> Labelled:
    """Read one labelled array, or a list or dict of arrays."""
    if not isinstance(given, Mapping | list | tuple):
        return read_labelled(name, given)
    if isinstance(given, Mapping):
        outer = Labels.of(given)
        items = list(given.values())
    else:
        outer = Labels(range(len(given)))
        items = list(given)
    if any(isinstance(item, Mapping) for item in items):
        raise InputError(
            f"{name} holds dicts. For Gymnasium's P[state][action], use MDP.from_gymnasium.",
        )
    parts = [read_labelled(name, item) for item in items]
    for i, part in enumerate(parts):
        # Only an action's matrix has states on both sides. Without a layout, a square one with a
        # row for each part may as well be a state's.
        may_be_of_state = part.numbers.shape[:1] == (len(parts),)
        if layout != "state-first" and (layout or not may_be_of_state):
            parts[i] = _mirrored(part)
    return stacked(name, outer, parts, absent)


def _mirrored(matrix: Labelled) -> Labelled:
    """Give a square matrix that is labelled on one side only the same labels on the other."""
    if len(matrix.axes) == 2 and len(matrix.axes[0]) == len(matrix.axes[1]):
        for own, other in matrix.axes, matrix.axes[::-1]:
            if is_numbered(own) and share_among(own, other) < 1:
                return matrix._replace(axes=(other, other))
    return matrix
