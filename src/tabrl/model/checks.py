"""The checks that models and policies share: of numbers, sums of probabilities, and states."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl._core.labels import Labels, plain
from tabrl.errors import InputError, suggestion

# How far from 1 computed probabilities may sum: enough for float32, and for six printed decimals.
SLACK = 1e-5
# Typed probabilities may miss 1 by what their rounding explains, within these limits. The least
# covers the rounding of the sum itself, and the most admits 0.33 + 0.33 + 0.33.
LEAST_TYPED_SLACK = 1e-9
MOST_TYPED_SLACK = 0.01 + 1e-12
# A sum that needs every term to have been rounded by a full half unit is taken for a mistake.
JUST_UNDER_ONE = 1 - 1e-6
# A slightly wider limit than MOST_TYPED_SLACK, for guessing what a faulty table was meant to say.
GUESSING_SLACK = 0.011

# Names some rows of the input for a message, as in "model.csv, lines 4, 5".
type Place = Callable[[Integers], str]


def as_numbers(
    name: str, values: UserInput, kinds: str = "biuf", *, masked: bool = False
) -> AnyArray:
    """Return an array of one of some NumPy kinds, copying only what is not one already.

    An array with masked entries stays masked if ``masked`` allows that, and is otherwise refused.
    """
    try:
        if type(values) is not np.ndarray and _has_mask(values):
            if not masked:
                raise InputError(
                    f"{name} has masked entries. Say what they stand for, as with .filled(0)."
                )
            return _with_mask(name, values)
        array = np.asarray(values)
        if array.dtype.kind in kinds:
            return array
        return np.asarray(array.tolist(), np.float64)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error}).") from None


def _has_mask(values: UserInput) -> bool:
    if "numpy.ma" not in sys.modules:  # then no masked array exists, and importing it is slow
        return False
    if type(values) in (list, tuple):
        are_numbers = set(map(type, values)) <= {float, int}
        return not are_numbers and any(map(_has_mask, values))
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def _with_mask(name: str, values: UserInput) -> AnyArray:
    if isinstance(values, list | tuple):
        return np.ma.stack([_with_mask(name, part) for part in values])
    return np.ma.array(as_numbers(name, np.ma.filled(values, 0)), mask=np.ma.getmaskarray(values))


def filled(array: UserInput, value: float) -> UserInput:
    """Return a dense or sparse array with a value in place of any masked entries."""
    if hasattr(array, "mask"):
        return np.where(array.mask, value, array.data)
    return array


def as_positions(name: str, values: UserInput) -> Integers:
    """Return a vector of whole numbers."""
    array = as_numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}.")
    if array.dtype.kind == "f":
        is_whole = (abs(array) < 2**53) & (array == np.floor(array))  # beyond, floats skip some
        if not is_whole.all():
            i = is_whole.argmin()
            raise InputError(f"{name}[{i}] is {array[i]}, but must be a whole number.")
    return np.ascontiguousarray(array, np.int64)


def is_series(given: object) -> bool:
    """Whether an argument is a pandas series, whose index may hold labels."""
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].Series)


def is_frame(given: object) -> bool:
    """Whether an argument is a data frame, of any library."""
    return hasattr(given, "columns")


def is_xarray(given: object) -> bool:
    return hasattr(given, "indexes")


def is_single(given: object) -> bool:
    """Whether an argument is one value, and cannot be a collection of them."""
    return isinstance(given, str) or not isinstance(given, Iterable)


def is_numbered(axis: Sequence[Label]) -> bool:
    """Whether an axis has the labels 0, 1, 2, …, which may be no more than its positions."""
    return all(type(label) is int and label == position for position, label in enumerate(axis))


def series_items(name: str, series: UserInput) -> dict[UserLabel, UserInput]:
    """Return a pandas series as a mapping from its index."""
    index = series.index
    if index.has_duplicates:
        repeated = plain(index[index.duplicated()][0])
        raise InputError(f"{name} has the label {repeated!r} twice.")
    return dict(zip(Labels.of(index), series.tolist()))


def _by_label_or_position(name: str, series: UserInput, states: Labels) -> UserInput:
    """Return a series as a mapping from states, or as a list if its index only counts its rows."""
    items = series_items(name, series)
    index = Labels(items)
    if is_numbered(index) and (states.positions(index) < 0).any():
        return series.tolist()
    return items


def group(key: Integers) -> tuple[Integers | slice, Integers]:
    """Return the index that sorts rows by key, and the offsets of the runs of equal keys then.

    The index is a slice if the rows are sorted already, so that using it copies nothing.
    """
    is_sorted = (key[1:] >= key[:-1]).all()
    order = slice(None) if is_sorted else np.argsort(key, kind="stable")
    key = key[order]
    is_edge = np.ones(len(key) + 1, np.bool_)
    np.not_equal(key[1:], key[:-1], out=is_edge[1:-1])
    return order, is_edge.nonzero()[0]


def slack_of(rounding: Floats, offsets: Integers) -> Floats:
    """Return how far from 1 each run of typed probabilities may sum.

    ``rounding`` is half a unit of each one's last digit. The finest in a run counts for all of it,
    since 0.5 beside 0.25 was hardly rounded to one decimal.
    """
    explained = np.diff(offsets) * np.minimum.reduceat(rounding, offsets[:-1])
    return np.clip(explained * JUST_UNDER_ONE, LEAST_TYPED_SLACK, MOST_TYPED_SLACK)


def find_state(states: Labels, label: UserLabel, argument: str) -> int:
    """Return the position of a state that an argument names."""
    position = states.find(label)
    if position < 0:
        raise InputError(
            f"{argument} names {plain(label)!r}, which is not a state.{suggestion(label, states)}"
        )
    return position


def terminal_flags(states: Labels, terminal: UserInput) -> Flags:
    """Return (states,) flags from ``terminal=``.

    It is one label, several labels, a mask, or a series or mapping from states to flags.
    """
    flags = np.zeros(len(states), np.bool_)
    if terminal is None or (isinstance(terminal, tuple) and not terminal):
        return flags
    if is_xarray(terminal):
        terminal = terminal.to_series()
    if is_series(terminal) and _holds_flags(terminal.tolist(), states):
        terminal = _by_label_or_position("terminal", terminal, states)
    if isinstance(terminal, Mapping):
        for label in terminal:
            find_state(states, label, "terminal")
        flags[[states.find(label) for label in flagged(terminal)]] = True
        return flags
    if is_single(terminal) or (isinstance(terminal, tuple) and terminal in states):
        terminal = [terminal]
    elif type(terminal) is not np.ndarray:
        terminal = list(terminal)
    if len(terminal) == len(states) and _holds_flags(terminal, states):
        return np.array(as_numbers("terminal", terminal), np.bool_)
    flags[[find_state(states, label, "terminal") for label in terminal]] = True
    return flags


def flagged(terminal: Mapping[Label, object]) -> list[Label]:
    """Return the states that a mapping from states to flags marks as terminal."""
    for label, flag in terminal.items():
        if not (isinstance(flag, int | float | np.number | np.bool_) and flag in (0, 1)):
            raise InputError(
                f"terminal gives {label!r} the value {flag!r}, where True or False is needed. To "
                "pay a reward there, put it in the model."
            )
    return [label for label, flag in terminal.items() if flag]


def _holds_flags(values: UserInput, states: Labels) -> bool:
    """Whether some values are booleans, or are 0s and 1s that cannot be meant as labels."""
    if not len(values):
        return False
    if isinstance(values[0], bool | np.bool_):
        return True
    if not all(isinstance(value, int | float | np.number) and value in (0, 1) for value in values):
        return False
    has_repeats = len(set(values)) < len(values)
    return has_repeats or not all(int(value) in states for value in values)


def start_vector(states: Labels, live: Flags, start: UserInput) -> Floats:
    """Return (states,) probabilities from ``start=``.

    It is a label, a mapping, a series or a vector. None stands for uniform over ``live``.
    """
    if start is None:
        count = np.count_nonzero(live)
        if not count:
            return np.full(len(states), 1 / len(states))
        return live * (1 / count)
    vector = _unchecked_start(states, start)
    is_valid = vector >= 0
    if not is_valid.all():
        s = is_valid.argmin()
        raise InputError(f"start gives state {states[s]!r} the probability {vector[s]}.")
    total = vector.sum()
    if not abs(total - 1) <= SLACK:
        raise InputError(f"The probabilities of start sum to {total:.7g}, not 1.")
    vector /= total
    return vector


def _unchecked_start(states: Labels, start: UserInput) -> Floats:
    vector = np.zeros(len(states))
    if is_xarray(start):
        start = start.to_series()
    if is_series(start):
        start = _by_label_or_position("start", start, states)
    if isinstance(start, Mapping):
        positions = np.array([find_state(states, label, "start") for label in start], np.int64)
        np.add.at(vector, positions, as_numbers("The probabilities of start", list(start.values())))
    elif _is_vector(states, start):
        given = as_numbers("start", start)
        if given.shape != vector.shape:
            raise InputError(
                "start must be a state, a mapping from states to probabilities, or "
                f"{len(states):,} probabilities, not an array of shape {given.shape}."
            )
        vector[:] = given
    else:
        vector[find_state(states, start, "start")] = 1
    return vector


def _is_vector(states: Labels, start: UserInput) -> bool:
    """Whether a start holds probabilities, and is not a label with several parts."""
    if is_single(start) or isinstance(start, frozenset) or getattr(start, "ndim", 1) == 0:
        return False
    if isinstance(start, tuple):
        return start not in states and len(start) == len(states)
    return len(start) == len(states) or start not in states
