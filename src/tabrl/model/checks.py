"""The checks that models and policies share: arrays of numbers, sums of probabilities, and choices of states."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Floats, Integers
from tabrl.errors import InputError, suggestion
from tabrl.labels import Labels, plain

SLACK = 1e-5  # how far from 1 computed probabilities may sum: enough for float32, and for six printed decimals
Place = Callable[[Integers], str]  # names some rows of the input for a message, as in "model.csv, lines 4, 5"


def as_numbers(name: str, values: Any, kinds: str = "biuf") -> NDArray[Any]:
    """Return an array of one of some NumPy kinds, copying only what is not one already."""
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in kinds else np.asarray(array.tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error}).") from None


def as_positions(name: str, values: Any) -> Integers:
    """Return a vector of whole numbers."""
    array = as_numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}.")
    if array.dtype.kind == "f" and not (whole := (abs(array) < 2**53) & (array == np.floor(array))).all():
        raise InputError(f"{name}[{whole.argmin()}] is {array[whole.argmin()]}, but must be a whole number.")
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
        raise InputError(f"{argument} names {plain(label)!r}, which is not a state.{suggestion(label, states)}")
    return position


def terminal_flags(states: Labels, terminal: Any) -> Flags:
    """Return (states,) flags from one label, several labels, or a mask."""
    flags = np.zeros(len(states), np.bool_)
    if terminal is None or (isinstance(terminal, tuple) and not terminal):
        return flags
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable)
    labels = [terminal] if is_one or (isinstance(terminal, tuple) and terminal in states) else terminal
    labels = labels if isinstance(labels, np.ndarray) else list(labels)
    if len(labels) == len(states) and isinstance(labels[0], bool | np.bool_):
        return np.array(labels, np.bool_)
    flags[[find_state(states, label, "terminal") for label in labels]] = True
    return flags


def start_vector(states: Labels, live: Flags, start: Any) -> Floats:
    """Return (states,) probabilities from a label, a mapping or a vector. The default is uniform over live states."""
    if start is None:
        count = np.count_nonzero(live)
        return live * (1 / count) if count else np.full(len(states), 1 / len(states))
    vector = np.zeros(len(states))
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
        raise InputError(f"start gives state {states[valid.argmin()]!r} the probability {vector[valid.argmin()]}.")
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
