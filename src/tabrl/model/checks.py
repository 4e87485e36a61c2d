"""The checks that models and policies share: arrays of numbers, sums of probabilities, and choices of states."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels, plain
from tabrl.errors import InputError, suggestion

SLACK = 1e-5  # how far from 1 computed probabilities may sum: enough for float32, and for six printed decimals
# Names some rows of the input for a message, as in "model.csv, lines 4, 5".
Place = Callable[[Integers], str]


def as_numbers(
    name: str, values: Any, kinds: str = "biuf", *, masked: bool = False
) -> NDArray[Any]:
    """Return an array of one of some NumPy kinds, copying only what is not one already.

    An array with masked entries is returned as such if ``masked`` allows that, and is otherwise refused.
    """
    try:
        if type(values) is not np.ndarray and _has_mask(values):
            if not masked:
                raise InputError(
                    f"{name} has masked entries. Say what they stand for, as with .filled(0)."
                )
            return _with_mask(name, values)
        array = np.asarray(values)
        return array if array.dtype.kind in kinds else np.asarray(array.tolist(), np.float64)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error}).") from None


def _has_mask(values: Any) -> bool:
    if "numpy.ma" not in sys.modules:
        return False
    if type(values) in (list, tuple):
        return not set(map(type, values)) <= {float, int} and any(map(_has_mask, values))
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def _with_mask(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        return np.ma.stack([_with_mask(name, part) for part in values])
    return np.ma.array(as_numbers(name, np.ma.filled(values, 0)), mask=np.ma.getmaskarray(values))


def filled(array: Any, value: float) -> Any:
    """Return an array with a value in place of any masked entries."""
    return np.where(array.mask, value, array.data) if hasattr(array, "mask") else array


def is_series(given: Any) -> bool:
    """Whether an argument is a pandas series, whose index may hold labels."""
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].Series)


def is_numbered(axis: Sequence[Any]) -> bool:
    """Whether an axis has the labels 0, 1, 2, …, which may be no more than its positions."""
    return all(type(label) is int and label == position for position, label in enumerate(axis))


def series_items(name: str, series: Any) -> dict[Any, Any]:
    """Return a pandas series as a mapping from its index."""
    if series.index.has_duplicates:
        raise InputError(
            f"{name} has the label {plain(series.index[series.index.duplicated()][0])!r} twice."
        )
    return dict(zip(Labels.of(series.index), series.tolist()))


def _from_xarray(given: Any) -> Any:
    return given.to_series() if hasattr(given, "indexes") else given


def _by_label_or_position(name: str, series: Any, states: Labels) -> Any:
    """Return a series as a mapping from states, or as a list if its index only counts its rows."""
    items = series_items(name, series)
    index = Labels(items)
    if is_numbered(index) and (states.positions(index) < 0).any():
        return series.tolist()
    return items


def as_positions(name: str, values: Any) -> Integers:
    """Return a vector of whole numbers."""
    array = as_numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}.")
    if (
        array.dtype.kind == "f"
        and not (whole := (abs(array) < 2**53) & (array == np.floor(array))).all()
    ):
        raise InputError(
            f"{name}[{whole.argmin()}] is {array[whole.argmin()]}, but must be a whole number."
        )
    return np.ascontiguousarray(array, np.int64)


def group(key: Integers) -> tuple[Integers | slice, Integers]:
    """Return what puts rows in the order of their keys, and the offsets of the runs of equal keys in that order."""
    order = slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    key = key[order]
    is_edge = np.ones(len(key) + 1, np.bool_)
    np.not_equal(key[1:], key[:-1], out=is_edge[1:-1])
    return order, is_edge.nonzero()[0]


def slack_of(rounding: Floats, offsets: Integers) -> Floats:
    """Return how far from 1 each run of typed probabilities may sum, given half a unit of each one's last digit."""
    explained = np.diff(offsets) * np.minimum.reduceat(rounding, offsets[:-1])
    return np.clip(explained * (1 - 1e-6), 1e-9, 0.01 + 1e-12)


def find_state(states: Labels, label: Any, argument: str) -> int:
    position = states.find(label)
    if position < 0:
        raise InputError(
            f"{argument} names {plain(label)!r}, which is not a state.{suggestion(label, states)}"
        )
    return position


def terminal_flags(states: Labels, terminal: Any) -> Flags:
    """Return (states,) flags from one label, several labels, a mask, or a series or mapping from states to flags."""
    flags = np.zeros(len(states), np.bool_)
    if terminal is None or (isinstance(terminal, tuple) and not terminal):
        return flags
    terminal = _from_xarray(terminal)
    if is_series(terminal) and _holds_flags(terminal.tolist(), states):
        terminal = _by_label_or_position("terminal", terminal, states)
    if isinstance(terminal, Mapping):
        for label in terminal:
            find_state(states, label, "terminal")
        flags[[states.find(label) for label in flagged(terminal)]] = True
        return flags
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable)
    labels = (
        [terminal] if is_one or (isinstance(terminal, tuple) and terminal in states) else terminal
    )
    labels = labels if type(labels) is np.ndarray else list(labels)
    if len(labels) == len(states) and _holds_flags(labels, states):
        return np.array(as_numbers("terminal", labels), np.bool_)
    flags[[find_state(states, label, "terminal") for label in labels]] = True
    return flags


def flagged(terminal: Mapping[Any, Any]) -> list[Any]:
    """Return the states that a mapping from states to flags marks as terminal."""
    for label, flag in terminal.items():
        if not (isinstance(flag, int | float | np.number | np.bool_) and flag in (0, 1)):
            raise InputError(
                f"terminal gives {label!r} the value {flag!r}, where True or False is needed. To pay a reward there, "
                "put it in the model."
            )
    return [label for label, flag in terminal.items() if flag]


def _holds_flags(values: Any, states: Labels) -> bool:
    """Whether some values are booleans, or are 0s and 1s that cannot be meant as labels."""
    if not len(values) or isinstance(values[0], bool | np.bool_):
        return len(values) > 0
    if not all(isinstance(value, int | float | np.number) and value in (0, 1) for value in values):
        return False
    return len(set(values)) < len(values) or not all(int(value) in states for value in values)


def start_vector(states: Labels, live: Flags, start: Any) -> Floats:
    """Return (states,) probabilities from a label, a mapping, a series or a vector, or else uniform over ``live``."""
    if start is None:
        count = np.count_nonzero(live)
        return live * (1 / count) if count else np.full(len(states), 1 / len(states))
    vector = np.zeros(len(states))
    start = _from_xarray(start)
    if is_series(start):
        start = _by_label_or_position("start", start, states)
    if isinstance(start, Mapping):
        positions = np.array([find_state(states, label, "start") for label in start], np.int64)
        np.add.at(vector, positions, as_numbers("The probabilities of start", list(start.values())))
    elif _is_vector(states, start):
        if np.shape(given := as_numbers("start", start)) != vector.shape:
            raise InputError(
                f"start must be a state, a mapping from states to probabilities, or {len(states):,} probabilities, "
                f"not an array of shape {given.shape}."
            )
        vector[:] = given
    else:
        vector[find_state(states, start, "start")] = 1
    if not (valid := vector >= 0).all():
        raise InputError(
            f"start gives state {states[valid.argmin()]!r} the probability {vector[valid.argmin()]}."
        )
    if not abs((total := vector.sum()) - 1) <= SLACK:
        raise InputError(f"The probabilities of start sum to {total:.7g}, not 1.")
    vector /= total
    return vector


def _is_vector(states: Labels, start: Any) -> bool:
    if isinstance(start, str) or not isinstance(start, Iterable) or getattr(start, "ndim", 1) == 0:
        return False
    if isinstance(start, tuple):
        return start not in states and len(start) == len(states)
    return not isinstance(start, frozenset) and (len(start) == len(states) or start not in states)  # type: ignore[arg-type]
