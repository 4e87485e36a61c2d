"""The user's names for states and actions."""

import difflib
import functools
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from tabrl._core.arrays import Integers
from tabrl._core.bins import Bins, binned, bins_in
from tabrl.errors import InputError, UnknownLabelError, listing, suggestion

# As in "Node A", "Stage II" and "stock -1".
_EXACT = re.compile(r"[+-]?\d+|(?<![^\W_])[^\W\d_]{1,3}(?![^\W_])")


class Labels(Sequence[Any]):
    """Distinct hashable labels in a fixed order.

    A label that is not among them matches one with the same text, and a number matches its bin.
    """

    def __init__(self, items: Iterable[Hashable], parts: Iterable[str] = ()) -> None:
        # The names of the parts of labels that are tuples, where they are known.
        self.parts = tuple(parts)
        self.items: Sequence[Any] = items if isinstance(items, range) else tuple(items)

    @classmethod
    def of(cls, items: Iterable[Any]) -> Labels:
        """Return the user's values as labels, each made ``plain``."""
        if isinstance(items, range):
            return cls(items)
        items = tuple(items)
        kinds = set(map(type, items))
        kinds = set(map(type, chain.from_iterable(items))) if kinds == {tuple} else kinds
        return cls(items if kinds <= {int, str, bool, float} else map(plain, items))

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
        return (
            isinstance(other, Sequence) and len(self) == len(other) and tuple(self) == tuple(other)
        )

    def __repr__(self) -> str:
        return repr(self.items)

    def __getstate__(self) -> dict[str, Any]:
        return {"items": self.items, "parts": self.parts}

    @functools.cached_property
    def _by_value(self) -> dict[Hashable, int]:
        return dict(zip(self.items, range(len(self))))

    @functools.cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(_texts(self.items), range(len(self))))

    @functools.cached_property
    def bins(self) -> dict[int, Bins]:
        """The ranges of numbers that the labels stand for, by the position of their part."""
        return bins_in(self.items)

    def find(self, label: Any) -> int:
        """Return the position of a label, or −1. An environment's observation finds the label that it was given."""
        if self.parts and isinstance(label, Mapping):
            given = dict(zip(keys := keys_of(label), _observed(label)))
            if given.keys() != set(self.parts):
                raise InputError(
                    f"The states have the keys {listing(self.parts, 40)}, not {listing(keys, 40)}."
                )
            label = tuple(map(given.get, self.parts))
        position = self._find(plain(label))
        return (
            position if position >= 0 or type(label) in (int, str) else self._find(_observed(label))
        )

    def _find(self, label: Any) -> int:
        if isinstance(self.items, range) and isinstance(label, int):
            return self.items.index(label) if label in self.items else -1
        try:
            position = self._by_value.get(label, -1)
        except TypeError:  # it holds something unhashable
            return -1
        if position < 0:
            position = self._by_text.get(text_of(label), -1)
        if position < 0 and self.bins:
            position = self._by_text.get(text_of(binned(label, self.bins)), -1)
        return position

    def check_form(self, label: Any) -> None:
        """Refuse a label that is nested unlike all of these, so that it is not taken for one that was never met."""
        form = _form(_observed(label))
        if len(self) and not any(isinstance(own, str) or _form(own) == form for own in self.items):
            raise InputError(
                f"{_observed(label)!r} does not have the form of the states, such as {self[0]!r}."
            )

    def index(self, label: Any, *_: Any) -> int:
        """Return the position of a label."""
        position = self.find(label)
        if position < 0:
            raise UnknownLabelError(f"There is no label {plain(label)!r}.{suggestion(label, self)}")
        return position

    def positions(self, labels: Labels) -> Integers:
        """Return the position here of each of some other labels, or −1."""
        if self is labels or self.items == labels.items:
            return np.arange(len(self))
        positions = np.fromiter(map(self._by_value.get, labels, repeat(-1)), np.int64, len(labels))
        if len(missed := np.flatnonzero(positions < 0)):
            texts = _texts(list(map(labels.items.__getitem__, missed.tolist())))
            positions[missed] = np.fromiter(
                map(self._by_text.get, texts, repeat(-1)), np.int64, len(missed)
            )
        if len(missed) and self.bins:
            positions[missed] = [self._find(labels[i]) for i in missed]
        return positions


def plain(label: Any) -> Any:
    """Turn NumPy scalars into Python's, and arrays and lists into tuples, so that a label hashes and prints well."""
    if type(label) in (int, str):
        return label
    if isinstance(label, np.generic | np.ndarray):
        return plain(label.tolist())
    return tuple(map(plain, label)) if type(label) in (tuple, list) else label


def _observed(value: Any) -> Any:
    """Return the label of an observation: an array is flattened, and a dict gives its values by sorted key."""
    if isinstance(value, Mapping):
        return tuple(_observed(value[key]) for key in sorted(value, key=str))
    if isinstance(value, np.ndarray) and value.ndim:
        return tuple(
            int(x) if isinstance(x, float) and x.is_integer() else x for x in plain(value.ravel())
        )
    return tuple(map(_observed, value)) if type(value) in (tuple, list) else plain(value)


def keys_of(observation: Any) -> tuple[str, ...]:
    """Name the parts of a dict, or of a space of dicts, in the order of its label."""
    inner = {
        key: keys_of(part) if isinstance(part, Mapping) else () for key, part in observation.items()
    }
    return tuple(
        f"{key} ({', '.join(inner[key])})" if inner[key] else str(key)
        for key in sorted(inner, key=str)
    )


def _form(label: Any) -> Any:
    return tuple(map(_form, label)) if isinstance(label, tuple) else None


def as_labels(given: Iterable[Any] | None, count: int, name: str) -> Labels:
    """Return the user's ``count`` labels, checked, or else the integers from 0."""
    if given is None:
        return Labels(range(count))
    labels = given if isinstance(given, Labels) else Labels.of(given)
    if len(labels) != count:
        raise InputError(f"{name}= has {len(labels):,} labels, but the model has {count:,} {name}.")
    if len(labels._by_value) < count:
        twice = next(label for i, label in enumerate(labels) if labels._by_value[label] != i)
        raise InputError(f"{name}= holds {twice!r} twice. Give each a label of its own.")
    return labels


def _texts(labels: Sequence[Any]) -> Iterator[str]:
    return map(str if set(map(type, labels)) <= {int, str} else text_of, labels)


def text_of(label: Any) -> str:
    """Return a label as files hold it. The parts of a tuple go by their own text, so ``(1, "a")`` is ``(1, a)``."""
    return f"({', '.join(map(text_of, label))})" if isinstance(label, tuple) else str(label)


def is_slip(text: str, meant: str) -> bool:
    """Whether one text could be a slip of the hand for another: a letter or so is off, in no number or short word."""
    if abs(len(text) - len(meant)) > 1 or _EXACT.findall(text) != _EXACT.findall(meant):
        return False
    return difflib.SequenceMatcher(None, text.casefold(), meant.casefold()).ratio() >= 0.75
