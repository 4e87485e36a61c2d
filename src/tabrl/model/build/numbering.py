"""Numbering the states that compiled rules give, in the order they are met.

A hash table holds them all. Where they fill much of a box, an array over that box answers first.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Indices, Integers, frozen
from tabrl._core.labels import Labels
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.keys import Key
from tabrl._jit.primitives import U
from tabrl._jit.state_index import SLOTS_PER_STATE, StateIndex, refill

UNKNOWN = 2**32 - 1
FIRST_ROOM = 1024
# A box takes four bytes for each cell. At this many cells for each state it is about as large as
# the hash table, and small boxes are always worth it.
MOST_CELLS_PER_STATE = 24
SMALL_BOX = 2**20

# The entries of `Numbering.tally`.
SIZE, IS_FULL, IS_BOX_STALE = range(3)


class Numbering(NamedTuple):
    """The compiled view of a ``Catalogue``."""

    table: StateIndex
    tally: Integers
    box: Indices  # a state's number plus 1, or 0 if there is none in that cell
    corner: Key
    extent: Key
    stride: Key


@inline
def _cell_of(numbering: Numbering, key: Key) -> tuple[int, bool]:
    """Return a key's cell of the box, and whether it has one."""
    cell = U(0)
    is_inside = True
    for j in range(len(key)):
        offset = U(key[j] - numbering.corner[j])  # huge if it is negative
        is_inside &= offset < U(numbering.extent[j])
        cell += offset * U(numbering.stride[j])
    return cell, is_inside


@inline
def number_of(numbering: Numbering, key: Key) -> int:
    """Return the number of a key, or ``UNKNOWN``."""
    cell, is_inside = _cell_of(numbering, key)
    entry = numbering.box[cell] if is_inside else _hashed(numbering.table, key)
    return U(np.uint32(entry - 1))  # an empty entry wraps round to UNKNOWN


@inline(forceinline=False)
def _hashed(index: StateIndex, key: Key) -> int:
    return index.slots[index.slot_of(key)]


@inline(forceinline=False)
def add(numbering: Numbering, key: Key) -> int:
    """Number a new key. Return ``UNKNOWN`` if there is no room for it."""
    number = numbering.tally[SIZE]
    if number == len(numbering.table.keys):
        numbering.tally[IS_FULL] = True
        return U(UNKNOWN)
    numbering.tally[SIZE] += 1
    for j in range(len(key)):
        numbering.table.keys[number, j] = key[j]
    numbering.table.slots[numbering.table.slot_of(key)] = number + 1
    cell, is_inside = _cell_of(numbering, key)
    if is_inside:
        numbering.box[cell] = number + 1
    else:
        numbering.tally[IS_BOX_STALE] = True
    return U(number)


@inline(forceinline=False)
def forget_since(numbering: Numbering, size: int) -> None:
    """Forget the newest keys. Taken newest first, none leaves a gap in another's probes."""
    while numbering.tally[SIZE] > size:
        numbering.tally[SIZE] -= 1
        key = numbering.table.keys[numbering.tally[SIZE]]
        numbering.table.slots[numbering.table.slot_of(key)] = 0
        cell, is_inside = _cell_of(numbering, key)
        if is_inside:
            numbering.box[cell] = 0


class Catalogue:
    """The keys met so far, of values that are like an example: an integer or a tuple of them."""

    def __init__(self, example: int | Key) -> None:
        self.is_scalar = isinstance(example, int)
        width = 1 if isinstance(example, int) else len(example)
        no_box = (0,) * width
        self.numbering = Numbering(
            table=_blank_index(FIRST_ROOM, width),
            tally=np.zeros(3, np.int64),
            box=np.zeros(1, np.uint32),
            corner=no_box,
            extent=no_box,
            stride=no_box,
        )
        self._work_since_fitting = 0

    def __len__(self) -> int:
        return int(self.numbering.tally[SIZE])

    @property
    def keys(self) -> Integers:
        return self.numbering.table.keys[: len(self)]

    @property
    def bytes(self) -> int:
        return self.keys.nbytes + self.numbering.table.slots.nbytes + self.numbering.box.nbytes

    def label(self, number: int) -> UserLabel:
        parts = self.keys[number].tolist()
        return parts[0] if self.is_scalar else tuple(parts)

    def key_of(self, label: UserLabel) -> Integers | None:
        """Return the key of a label, or None if it has another form."""
        parts = (label,) if self.is_scalar else label
        if not isinstance(parts, tuple) or len(parts) != self.keys.shape[1]:
            return None
        if not all(isinstance(part, int) and abs(part) < 2**63 for part in parts):
            return None
        return np.array(parts, np.int64)

    def find(self, key: Integers) -> int:
        """Return the number of a key, or −1."""
        return int(_find(self.numbering.table, key)) - 1

    def extend(self, keys: Integers) -> Indices:
        """Return the numbers of some keys, of which the new ones are added."""
        self._make_room(len(self) + len(keys))
        numbers = np.empty(len(keys), np.uint32)
        size = _extend(self.numbering.table, len(self), np.ascontiguousarray(keys), numbers)
        self.numbering.tally[SIZE] = size
        self._fit_box()
        return numbers

    def maintain(self, work: int) -> bool:
        """Grow, and fit the box once the look-ups have cost as much. Return whether it was full."""
        tally = self.numbering.tally
        was_full = bool(tally[IS_FULL])
        tally[IS_FULL] = False
        if was_full:
            self._make_room(len(self.numbering.table.keys) + 1)
        self._work_since_fitting += work
        if tally[IS_BOX_STALE] and self._work_since_fitting > len(self):
            self._fit_box()
        return was_full

    def _make_room(self, size: int) -> None:
        if size > len(self.numbering.table.keys):
            index = _blank_index(1 << (size - 1).bit_length(), self.keys.shape[1])
            index.keys[: len(self)] = self.keys
            refill(index, len(self))
            self.numbering = self.numbering._replace(table=index)

    def _fit_box(self) -> None:
        """Make the least box that holds all keys. If that is too empty, go without."""
        self._work_since_fitting = 0
        self.numbering.tally[IS_BOX_STALE] = False
        if not len(self):
            return
        low = self.keys[0].copy()
        high = low.copy()
        _find_range(self.keys, low, high)
        extent = [top - bottom + 1 for bottom, top in zip(low.tolist(), high.tolist())]
        if math.prod(extent) > max(MOST_CELLS_PER_STATE * len(self), SMALL_BOX):
            extent = [0] * len(extent)
        stride = [math.prod(extent[j + 1 :]) for j in range(len(extent))]
        box = np.zeros(max(math.prod(extent), 1), np.uint32)
        if all(extent):
            _fill_box(self.keys, low, np.array(stride), box)
        self.numbering = self.numbering._replace(
            box=box, corner=tuple(low.tolist()), extent=tuple(extent), stride=tuple(stride)
        )

    def read_only(self) -> Numbering:
        keys, slots = self.numbering.table
        return self.numbering._replace(
            table=StateIndex(frozen(keys), frozen(slots)),
            tally=frozen(self.numbering.tally),
            box=frozen(self.numbering.box),
        )


class CatalogueLabels(Labels):
    """The labels of a catalogue's keys. They are made all at once only if something needs that."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.parts = ()
        self._catalogue = catalogue

    @functools.cached_property
    def items(self) -> Sequence[UserLabel]:  # type: ignore[override]
        columns = self._catalogue.keys.T.tolist()
        return tuple(columns[0] if self._catalogue.is_scalar else zip(*columns))

    def __len__(self) -> int:
        return len(self._catalogue)

    def __getitem__(self, index: UserInput) -> UserLabel:
        if isinstance(index, slice):
            return tuple(map(self._catalogue.label, range(len(self))[index]))
        return self._catalogue.label(index)

    def __iter__(self) -> Iterator[UserLabel]:
        return map(self._catalogue.label, range(len(self)))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Labels, (self.items,)

    def _find(self, label: UserLabel) -> int:
        key = self._catalogue.key_of(label)
        return super()._find(label) if key is None else self._catalogue.find(key)


def _blank_index(room: int, width: int) -> StateIndex:
    return StateIndex(np.empty((room, width), np.int64), np.zeros(SLOTS_PER_STATE * room, "u4"))


@kernel(_nrt=False)
def _find(index: StateIndex, key: Integers) -> int:
    return index.slots[index.slot_of(key)]


@kernel(_nrt=False)
def _extend(index: StateIndex, size: int, keys: Integers, numbers: Indices) -> int:
    for row in range(len(keys)):
        for j in range(keys.shape[1]):
            index.keys[size, j] = keys[row, j]
        numbers[row] = index.find(U(size))
        size += numbers[row] == size
    return size


@kernel(_nrt=False)
def _find_range(keys: Integers, low: Integers, high: Integers) -> None:
    for row in range(U(len(keys))):
        for j in range(U(len(low))):
            low[j] = min(low[j], keys[row, j])
            high[j] = max(high[j], keys[row, j])


@kernel(_nrt=False)
def _fill_box(keys: Integers, corner: Integers, stride: Integers, box: Indices) -> None:
    for row in range(U(len(keys))):
        cell = 0
        for j in range(U(len(corner))):
            cell += (keys[row, j] - corner[j]) * stride[j]
        box[cell] = row + U(1)
