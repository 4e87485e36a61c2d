"""The user's names for states and actions."""

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tabrl.arrays import Integers
from tabrl.errors import UnknownLabelError, suggestion


class Labels(Sequence[Any]):
    """Distinct hashable labels in a fixed order. A label that is not among them matches one with the same text."""

    def __init__(self, items: Iterable[Hashable]) -> None:
        self.items: Sequence[Any] = items if isinstance(items, range) else tuple(items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __contains__(self, label: Any) -> bool:
        return self.find(label) >= 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and (self is other or self.items == other.items):
            return True
        return isinstance(other, Sequence) and len(self) == len(other) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(self.items)

    def __getstate__(self) -> dict[str, Any]:
        return {"items": self.items}

    @functools.cached_property
    def _by_value(self) -> dict[Hashable, int]:
        return dict(zip(self.items, range(len(self))))

    @functools.cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(map(text_of, self.items), range(len(self))))

    def find(self, label: Any) -> int:
        """Return the position of a label, or −1."""
        if isinstance(self.items, range) and isinstance(label, int | np.integer):
            return self.items.index(int(label)) if int(label) in self.items else -1
        position = self._by_value.get(label, -1) if isinstance(label, Hashable) else -1
        return position if position >= 0 else self._by_text.get(text_of(label), -1)

    def index(self, label: Any, *_: Any) -> int:
        """Return the position of a label."""
        position = self.find(label)
        if position < 0:
            raise UnknownLabelError(f"There is no label {label!r}.{suggestion(label, self)}")
        return position

    def positions(self, labels: "Labels") -> Integers:
        """Return the position here of each of some other labels, or −1."""
        if self is labels or self.items == labels.items:
            return np.arange(len(self))
        return np.fromiter(map(self.find, labels), np.int64, len(labels))


def text_of(label: Any) -> str:
    """Return a label as files hold it. The parts of a tuple go by their own text, so ``(1, "a")`` is ``(1, a)``."""
    return f"({', '.join(map(text_of, label))})" if isinstance(label, tuple) else str(label)
