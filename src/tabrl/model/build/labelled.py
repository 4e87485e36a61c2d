"""Arrays whose axes carry labels, as those of pandas, polars and xarray do.

An axis without labels has the numbers 0, 1, 2, … Such an axis goes by position, unless those
numbers are labels too.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Integers
from tabrl._core.labels import Labels, text_of
from tabrl.errors import InputError, listing, suggestion
from tabrl.model.checks import as_numbers, is_numbered, is_series


class Labelled(NamedTuple):
    """An argument's numbers, which may be masked, with the labels of each axis."""

    name: str
    numbers: NDArray[Any]
    axes: tuple[Labels, ...]

    def swapped(self) -> Labelled:
        """Return the array with its first two axes exchanged."""
        return Labelled(
            self.name,
            self.numbers.swapaxes(0, 1),
            (self.axes[1], self.axes[0], *self.axes[2:]),
        )

    def ordered(self, wanted: Sequence[Labels], absent: Any) -> NDArray[Any]:
        """Return the numbers in a wanted order, with ``absent`` at the labels that they lack."""
        positions = [
            positions_of(own, known, self.name)
            for own, known in zip(self.axes, wanted, strict=True)
        ]
        result = _filled(tuple(map(len, wanted)), absent)
        result[np.ix_(*positions)] = self.numbers
        return result


def has_labels(given: Any) -> bool:
    """Whether an argument, or any matrix that it lists, is of a type that carries labels."""
    if isinstance(given, np.ndarray) or hasattr(given, "tocsr"):
        return False
    if isinstance(given, list | tuple):
        return any(hasattr(part, "columns") or is_series(part) for part in given)
    return (
        isinstance(given, Mapping)
        or hasattr(given, "columns")
        or hasattr(given, "indexes")
        or is_series(given)
    )


def is_sparse(matrix: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def read_labelled(name: str, given: Any) -> Labelled:
    """Return a series, a frame or any array with the labels of its axes."""
    axes: list[Iterable[Any] | None]
    if is_series(given) or (hasattr(given, "columns") and hasattr(given, "index")):
        axes = given.axes
        if given.isna().to_numpy().any():  # NumPy knows no pandas.NA
            given = given.astype(object).where(given.notna(), np.nan)
    elif hasattr(given, "columns"):  # polars, which has no index
        is_unnamed = given.columns == [f"column_{j}" for j in range(len(given.columns))]
        axes = [None, None if is_unnamed else given.columns]
    elif hasattr(given, "indexes"):  # xarray
        axes = [given.indexes.get(dimension) for dimension in given.dims]
    else:
        given = given.toarray() if is_sparse(given) else given
        axes = [None] * as_numbers(name, given, masked=True).ndim
    numbers = as_numbers(name, given, masked=True)
    labels = (
        Labels.of(range(size) if axis is None else axis) for axis, size in zip(axes, numbers.shape)
    )
    return Labelled(name, numbers, tuple(labels))


def stacked(name: str, outer: Labels, parts: Sequence[Labelled], absent: Any) -> Labelled:
    """Stack arrays along a new first axis. Each keeps its labels, and is ``absent`` elsewhere."""
    if len({len(part.axes) for part in parts}) != 1:
        raise InputError(
            f"The parts of {name} must all be matrices, or all be vectors, or all be numbers.",
        )
    axes = tuple(united(own) for own in zip(*(part.axes for part in parts)))
    numbers = np.ma.stack([part.ordered(axes, absent) for part in parts])
    return Labelled(name, numbers, (outer, *axes))


def unstacked(array: Labelled, absent: Any) -> Labelled:
    """Split a first axis whose labels are pairs, such as (state, action), into two axes."""
    rows = array.axes[0]
    positions_of(rows, rows, array.name)  # none may be repeated
    halves = [Labels(half) for half in zip(*rows)]
    first, second = (united([half]) for half in halves)
    numbers = _filled((len(first), len(second), *array.numbers.shape[1:]), absent)
    numbers[first.positions(halves[0]), second.positions(halves[1])] = array.numbers
    return Labelled(array.name, numbers, (first, second, *array.axes[1:]))


def holds_pairs(axis: Labels) -> bool:
    return len(axis) > 0 and all(isinstance(label, tuple) and len(label) == 2 for label in axis)


def united(axes: Sequence[Labels]) -> Labels:
    """Return the labels that some axes show, in the order in which they first appear."""
    named = [axis for axis in axes if not is_numbered(axis)]
    shown = Labels([label for axis in named for label in axis])
    by_text: dict[str, Any] = {}
    for axis in axes:
        if not (named and is_numbered(axis) and 0 not in shown and len(axis) == len(named[0])):
            for label in axis:
                by_text.setdefault(text_of(label), label)
    return Labels(by_text.values())


def share_among(axis: Labels, known: Labels) -> float:
    """Return the share of an axis's labels that are among the known ones."""
    return float(np.mean(known.positions(axis) >= 0)) if len(axis) else 0.0


def positions_of(own: Labels, known: Labels, name: str) -> Integers:
    """Return the positions of an argument's labels among the known ones, which must hold all."""
    positions = known.positions(own)
    if (positions < 0).any():
        if is_numbered(own) and len(own) == len(known):
            return np.arange(len(own))
        label = own[int(positions.argmin())]
        raise InputError(
            f"{name} has the label {label!r}, which is not among "
            f"{listing(known)}.{suggestion(label, known)} Labels are matched by name. To go by "
            "position, pass a NumPy array.",
        )
    repeated = np.bincount(positions)[positions] > 1
    if repeated.any():
        raise InputError(
            f"{name} has the label {own[int(repeated.argmax())]!r} twice. Give it once.",
        )
    return positions


def _filled(shape: tuple[int, ...], absent: Any) -> NDArray[Any]:
    result = np.ma.zeros(shape)
    result[...] = absent
    return result
