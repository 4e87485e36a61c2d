"""Arrays whose axes carry labels, as those of pandas, polars and xarray do.

An axis without labels has the numbers 0, 1, 2, … Such an axis goes by position, unless those
numbers are labels too.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Integers
from tabrl._core.labels import Labels, text_of
from tabrl.errors import InputError, listing, suggestion
from tabrl.model.checks import as_numbers, is_frame, is_numbered, is_series, is_xarray

# What stands at the labels that an array lacks: a number, or np.ma.masked.
type Filler = float | np.ma.core.MaskedConstant


class Labelled(NamedTuple):
    """An argument's numbers, which may be masked, with the labels of each axis."""

    name: str
    numbers: AnyArray
    axes: tuple[Labels, ...]

    def swapped(self) -> Labelled:
        """Return the array with its first two axes exchanged."""
        first, second, *others = self.axes
        return Labelled(self.name, self.numbers.swapaxes(0, 1), (second, first, *others))

    def ordered(self, wanted: Sequence[Labels], absent: Filler) -> AnyArray:
        """Return the numbers in a wanted order, with ``absent`` at the labels that they lack."""
        positions = [
            positions_of(own, known, self.name)
            for own, known in zip(self.axes, wanted, strict=True)
        ]
        result = _filled(tuple(map(len, wanted)), absent)
        result[np.ix_(*positions)] = self.numbers
        return result


def has_labels(given: object) -> bool:
    """Whether an argument, or any matrix that it lists, is of a type that carries labels."""
    if isinstance(given, np.ndarray) or hasattr(given, "tocsr"):
        return False
    if isinstance(given, list | tuple):
        return any(is_frame(part) or is_series(part) for part in given)
    return isinstance(given, Mapping) or is_frame(given) or is_xarray(given) or is_series(given)


def is_sparse(matrix: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def read_labelled(name: str, given: UserInput) -> Labelled:
    """Return a series, a frame or any array with the labels of its axes."""
    axes: list[Iterable[UserLabel] | None]
    if is_series(given) or (is_frame(given) and hasattr(given, "index")):  # pandas
        axes = given.axes
        if given.isna().to_numpy().any():  # NumPy knows no pandas.NA
            given = given.astype(object).where(given.notna(), np.nan)
    elif is_frame(given):  # polars, which has no index
        is_unnamed = given.columns == [f"column_{j}" for j in range(len(given.columns))]
        axes = [None, None if is_unnamed else given.columns]
    elif is_xarray(given):
        axes = [given.indexes.get(dimension) for dimension in given.dims]
    else:
        given = given.toarray() if is_sparse(given) else given
        axes = [None] * as_numbers(name, given, masked=True).ndim
    numbers = as_numbers(name, given, masked=True)
    labels = (
        Labels.of(range(size) if axis is None else axis) for axis, size in zip(axes, numbers.shape)
    )
    return Labelled(name, numbers, tuple(labels))


def stacked(name: str, outer: Labels, parts: Sequence[Labelled], absent: Filler) -> Labelled:
    """Stack arrays along a new first axis. Each keeps its labels, and is ``absent`` elsewhere."""
    if len({len(part.axes) for part in parts}) != 1:
        raise InputError(
            f"The parts of {name} must all be matrices, or all be vectors, or all be numbers.",
        )
    axes = tuple(united(own) for own in zip(*(part.axes for part in parts)))
    numbers = np.ma.stack([part.ordered(axes, absent) for part in parts])
    return Labelled(name, numbers, (outer, *axes))


def unstacked(array: Labelled, absent: Filler) -> Labelled:
    """Split a first axis whose labels are pairs, such as (state, action), into two axes."""
    rows = array.axes[0]
    positions_of(rows, rows, array.name)  # none may be repeated
    outer_parts, inner_parts = map(Labels, zip(*rows))
    outer = united([outer_parts])
    inner = united([inner_parts])
    numbers = _filled((len(outer), len(inner), *array.numbers.shape[1:]), absent)
    numbers[outer.positions(outer_parts), inner.positions(inner_parts)] = array.numbers
    return Labelled(array.name, numbers, (outer, inner, *array.axes[1:]))


def holds_pairs(axis: Labels) -> bool:
    """Whether each label has two parts, such as a state and an action."""
    return len(axis) > 0 and all(isinstance(label, tuple) and len(label) == 2 for label in axis)


def united(axes: Sequence[Labels]) -> Labels:
    """Return the labels that some axes show, in the order in which they first appear."""
    named = [axis for axis in axes if not is_numbered(axis)]
    shown = Labels([label for axis in named for label in axis])
    by_text: dict[str, Label] = {}
    for axis in axes:
        fits_names = bool(named) and len(axis) == len(named[0])
        goes_by_position = fits_names and is_numbered(axis) and 0 not in shown
        if not goes_by_position:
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


def _filled(shape: tuple[int, ...], absent: Filler) -> AnyArray:
    result = np.ma.zeros(shape)
    result[...] = absent
    return result
