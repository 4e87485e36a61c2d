"""An array that grows at its end, for a search that cannot know how much it will find."""

import numpy as np

from tabrl._core.arrays import AnyArray
from tabrl._core.resources import memory_for

# Pages that are never written cost no memory, and a move costs as much as writing everything
# again. So a column moves while it is still short, to room for many times its forecast length.
SPARE = 8
MOST_OF_MEMORY = 1 / 8  # for one column's room, which `ulimit -v` counts
LEAST_GROWTH = 1.25


class Column:
    """Its type widens to hold whatever is added."""

    def __init__(self, dtype: type) -> None:
        self._room: AnyArray = np.empty(0, dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def items(self) -> AnyArray:
        """A view, which must not outlive the column."""
        return self._room[: self._size]

    def extend(self, items: AnyArray, growth: float = 1.0) -> None:
        """Add some items. The whole is forecast to end ``growth`` times as long as it then is."""
        size = self._size + len(items)
        dtype = np.promote_types(self._room.dtype, items.dtype)
        forecast = size * growth
        doubt = min(growth, SPARE / 2)  # the earlier a forecast, the further out it may be
        if forecast * doubt > len(self._room) or dtype != self._room.dtype:
            self._make_room(size, SPARE * forecast, dtype)
        self._room[self._size : size] = items
        self._size = size

    def finished(self) -> AnyArray:
        """Return the items, and leave the column empty."""
        whole = self._room
        whole.resize(self._size, refcheck=False)
        self._room = np.empty(0, whole.dtype)
        self._size = 0
        return whole

    def _make_room(self, size: int, wanted: float, dtype: np.dtype) -> None:
        allowed = MOST_OF_MEMORY * memory_for(wanted * dtype.itemsize) / dtype.itemsize
        is_enough = size <= len(self._room) and dtype == self._room.dtype
        if is_enough and allowed < LEAST_GROWTH * len(self._room):
            return
        room = np.empty(int(max(min(wanted, allowed), LEAST_GROWTH * size)), dtype)
        room[: self._size] = self.items
        self._room = room
