"""Numbering the states that compiled rules give, in the order they are met.

Where they fill much of a box, an array over that box holds their numbers. A hash table holds
the rest.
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
from tabrl._jit.keys import Key, item_like
from tabrl._jit.primitives import U
from tabrl._jit.state_index import SLOTS_PER_STATE, StateIndex

UNKNOWN = 2**32 - 1
FIRST_ROOM = 1024
# A box takes four bytes for each cell. At this many cells for each state it is about as large as
# the hash table, and small boxes are always worth it.
MOST_CELLS_PER_STATE = 24
SMALL_BOX = 2**20
ROOMY_CELLS_PER_STATE = 8  # for a box with room to grow, which spares refitting it and hashing
LINE = 16  # cells in a line of the processor's cache

# The entries of `Numbering.tally`.
SIZE, IS_FULL, IS_BOX_STALE = range(3)

# For what the loops over a user's rules call. Unlike those loops, it can be loaded from the cache.
callee = functools.partial(kernel, _nrt=False, no_cpython_wrapper=True)


class Numbering(NamedTuple):
    """The compiled view of a ``Catalogue``."""

    table: StateIndex
    tally: Integers
    box: Indices  # a state's number plus 1, or 0 if there is none in that cell
    corner: Key
    extent: Key
    stride: Key


@inline
def _cell_of(numbering: Numbering, key: Key | Integers) -> tuple[int, bool]:
    """Return a key's cell of the box, and whether it has one."""
    cell = U(0)
    is_inside = True
    for j in range(len(key)):
        offset = U(key[j]) - U(numbering.corner[j])  # huge if it is negative
        is_inside &= offset < U(numbering.extent[j])
        cell += offset * U(numbering.stride[j])
    return cell, is_inside


@callee(forceinline=True)
def number_of(numbering: Numbering, key: Key | Integers) -> int:
    """Return the number of a key, or ``UNKNOWN``."""
    cell, is_inside = _cell_of(numbering, key)
    entry = numbering.box[cell] if is_inside else _hashed(numbering.table, key)
    return U(np.uint32(entry - 1))  # an empty entry wraps round to UNKNOWN


@callee(forceinline=True)
def numbered(numbering: Numbering, key: Key, may_add: bool) -> int:
    """Return the number of a key, which is added if it is new and that is allowed."""
    number = number_of(numbering, key)
    return add(numbering, key) if number == UNKNOWN and may_add else number


@callee
def _hashed(index: StateIndex, key: Key | Integers) -> int:
    return index.slots[index.slot_of(key)]


@callee
def add(numbering: Numbering, key: Key) -> int:
    """Number a new key. Return ``UNKNOWN`` if there is no room for it."""
    number = numbering.tally[SIZE]
    if number == len(numbering.table.keys):
        numbering.tally[IS_FULL] = True
        return U(UNKNOWN)
    numbering.tally[SIZE] += 1
    for j in range(len(key)):
        numbering.table.keys[number, j] = key[j]
    numbering.tally[IS_BOX_STALE] |= not _enter(numbering, key, number + 1)
    return U(number)


@inline
def _enter(numbering: Numbering, key: Key, entry: int) -> bool:
    """Set a key's entry. Return whether it is in the box."""
    cell, is_inside = _cell_of(numbering, key)
    if is_inside:
        numbering.box[cell] = entry
    else:
        numbering.table.slots[numbering.table.slot_of(key)] = entry
    return is_inside


@callee
def forget_since(numbering: Numbering, size: int) -> None:
    """Forget the newest keys. Taken newest first, none leaves a gap in another's probes."""
    while numbering.tally[SIZE] > size:
        numbering.tally[SIZE] -= 1
        key = item_like(numbering.corner, numbering.table.keys, numbering.tally[SIZE])
        _enter(numbering, key, 0)


class Catalogue:
    """The keys met so far, of values that are like an example: an integer or a tuple of them."""

    def __init__(self, example: int | Key) -> None:
        self.is_scalar = isinstance(example, int)
        width = 1 if isinstance(example, int) else len(example)
        no_box = (0,) * width
        self.numbering = Numbering(
            table=_blank_index(np.empty((FIRST_ROOM, width), np.int64)),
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
        number = _find(self._of_any_width(), key)
        return -1 if number == UNKNOWN else int(number)

    def extend(self, keys: Integers) -> Indices:
        """Return the numbers of some keys, of which the new ones are added."""
        self._make_room(len(self) + len(keys))
        numbers = np.empty(len(keys), np.uint32)
        _extend(self._of_any_width(), np.ascontiguousarray(keys), numbers)
        return numbers

    def maintain(self, work: int) -> None:
        """Grow, and fit the box once the look-ups have cost as much."""
        tally = self.numbering.tally
        if tally[IS_FULL]:
            tally[IS_FULL] = False
            self._make_room(len(self.numbering.table.keys) + 1)
        self._work_since_fitting += work
        if tally[IS_BOX_STALE] and self._work_since_fitting > len(self):
            self._work_since_fitting = 0
            tally[IS_BOX_STALE] = False
            self._fit_box(*self._range(), may_grow=True)

    def settle(self) -> None:
        """Keep the keys in as little memory as will do. No more can be added."""
        if not len(self):
            return
        low, high = self._range()
        self._fit_box(low, high, may_grow=False)
        dtype = np.min_scalar_type(min(*low, -1 - max(high), -1))
        slots = np.zeros(1, np.uint32) if self._has_box else self.numbering.table.slots
        self.numbering = self.numbering._replace(table=StateIndex(self.keys.astype(dtype), slots))

    @property
    def _has_box(self) -> bool:
        return all(self.numbering.extent)

    def _of_any_width(self) -> Numbering:
        """Return the numbering with arrays for its tuples, so that one cached kernel serves all."""
        return Numbering._make((*self.numbering[:3], *np.array(self.numbering[3:], np.int64)))

    def _range(self) -> tuple[list[int], list[int]]:
        low = self.keys[0].copy()
        high = low.copy()
        _find_range(self.keys, low, high)
        return low.tolist(), high.tolist()

    def _make_room(self, size: int) -> None:
        if size > len(self.numbering.table.keys):
            keys = np.empty((1 << (size - 1).bit_length(), self.keys.shape[1]), np.int64)
            keys[: len(self)] = self.keys
            self.numbering = self.numbering._replace(table=_blank_index(keys))
            if self.numbering.tally[IS_BOX_STALE] or not self._has_box:
                _enter_all(self._of_any_width())

    def _fit_box(self, low: list[int], high: list[int], *, may_grow: bool) -> None:
        """Make a box that holds all keys. If even the least is too empty, go without."""
        sides = [range(bottom, top + 1) for bottom, top in zip(low, high)]
        if may_grow and self._has_box:
            roomy = list(map(_with_room, sides, self.numbering.corner, self.numbering.extent))
            if _cells(roomy) <= max(ROOMY_CELLS_PER_STATE * len(self), SMALL_BOX):
                sides = roomy
        if _cells(sides) > max(MOST_CELLS_PER_STATE * len(self), SMALL_BOX):
            if not self._has_box:
                return
            sides = [range(0)] * len(sides)
        extent = tuple(map(len, sides))
        stride = _strides(extent)
        self.numbering = self.numbering._replace(
            table=_blank_index(self.numbering.table.keys),
            box=np.zeros(max(extent[0] * stride[0], 1), np.uint32),
            corner=tuple(side.start for side in sides),
            extent=extent,
            stride=stride,
        )
        _enter_all(self._of_any_width())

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


def _blank_index(keys: Integers) -> StateIndex:
    return StateIndex(keys, np.zeros(SLOTS_PER_STATE * len(keys), np.uint32))


def _cells(sides: list[range]) -> int:
    return math.prod(side.stop - side.start for side in sides)  # `len` fails past 2⁶³


def _with_room(side: range, corner: int, extent: int) -> range:
    """Return a side of the last box, with half as much again wherever the keys have left it."""
    spare = (side.stop - side.start) // 2
    start = corner if side.start >= corner else max(side.start - spare, -(2**63))
    stop = corner + extent if side.stop <= corner + extent else min(side.stop + spare, 2**63)
    return range(start, stop)


def _strides(extent: Key) -> Key:
    """Return the cells between neighbours along each side.

    A long stride is made an odd number of lines. Cells that lie a large power of two apart compete
    for the same few places in the cache.
    """
    strides = [1]
    for length in extent[:0:-1]:
        stride = strides[-1] * length
        strides.append(stride if stride < LINE**2 else (math.ceil(stride / LINE) | 1) * LINE)
    return tuple(reversed(strides))


@kernel(_nrt=False)
def _find(numbering: Numbering, key: Key | Integers) -> int:
    return number_of(numbering, key)


@kernel(_nrt=False)
def _extend(numbering: Numbering, keys: Integers, numbers: Indices) -> None:
    for row in range(len(keys)):
        numbers[row] = numbered(numbering, keys[row], True)


@kernel(_nrt=False)
def _enter_all(numbering: Numbering) -> None:
    for number in range(numbering.tally[SIZE]):
        _enter(numbering, numbering.table.keys[number], number + 1)


@kernel(_nrt=False)
def _find_range(keys: Integers, low: Integers, high: Integers) -> None:
    for row in range(U(len(keys))):
        for j in range(U(len(low))):
            low[j] = min(low[j], keys[row, j])
            high[j] = max(high[j], keys[row, j])
