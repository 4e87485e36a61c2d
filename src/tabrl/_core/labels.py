"""The user's names for states and actions."""

import difflib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import Integers
from tabrl._core.bins import Bins, binned, bins_in
from tabrl.errors import InputError, UnknownLabelError, listing, suggestion

# Numbers and short words, which tell apart labels such as "Node A", "Stage II" and "stock -1".
_EXACT = re.compile(r"[+-]?\d+|(?<![^\W_])[^\W\d_]{1,3}(?![^\W_])")
SLIP_SIMILARITY = 0.75  # difflib's ratio when one letter in four is wrong

type Form = tuple[Form, ...] | None  # how the tuples of a label are nested


class Labels(Sequence[UserLabel]):
    """Distinct hashable labels in a fixed order.

    A label that is not among them matches one with the same text, and a number matches its bin.

    Attributes:
        items: The labels.
        parts: The names of the parts of labels that are tuples, where they are known.
    """

    def __init__(self, items: Iterable[Label], parts: Iterable[str] = ()) -> None:
        self.parts = tuple(parts)
        self.items: Sequence[UserLabel] = items if isinstance(items, range) else tuple(items)

    @classmethod
    def of(cls, items: Iterable[UserLabel]) -> Labels:
        """Return the user's values as labels, each made ``plain``."""
        if isinstance(items, range):
            return cls(items)
        items = tuple(items)
        # Looking at the types alone is much quicker than converting each label.
        kinds = set(map(type, items))
        if kinds == {tuple}:
            kinds = set(map(type, chain.from_iterable(items)))
        if kinds <= {int, str, bool, float}:
            return cls(items)
        return cls(map(plain, items))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: UserInput) -> UserLabel:
        return self.items[index]

    def __iter__(self) -> Iterator[UserLabel]:
        return iter(self.items)

    def __contains__(self, label: object) -> bool:
        return self.find(label) >= 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and (self is other or self.items == other.items):
            return True
        if not isinstance(other, Sequence) or len(self) != len(other):
            return False
        return tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(self.items)

    def __getstate__(self) -> dict[str, object]:
        """Leave out the cached look-up tables."""
        return {"items": self.items, "parts": self.parts}

    @functools.cached_property
    def _by_value(self) -> dict[Label, int]:
        return dict(zip(self.items, range(len(self))))

    @functools.cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(_texts(self.items), range(len(self))))

    @functools.cached_property
    def bins(self) -> dict[int, Bins]:
        """The ranges of numbers that the labels stand for, by the position of their part."""
        return bins_in(self.items)

    def find(self, label: UserLabel) -> int:
        """Return the position of a label, or of an environment's observation, or else −1."""
        if self.parts and isinstance(label, Mapping):
            label = self._in_order_of_parts(label)
        position = self._find(plain(label))
        if position < 0 and type(label) not in (int, str):
            position = self._find(_observed(label))
        return position

    def _in_order_of_parts(self, observation: Mapping[Label, UserLabel]) -> Label:
        keys = keys_of(observation)
        by_key = dict(zip(keys, _observed(observation)))
        if by_key.keys() != set(self.parts):
            raise InputError(
                f"The states have the keys {listing(self.parts, 40)}, not {listing(keys, 40)}."
            )
        return tuple(by_key[part] for part in self.parts)

    def _find(self, label: UserLabel) -> int:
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

    def check_form(self, label: UserLabel) -> None:
        """Refuse a label that is nested unlike all of these, lest it pass for one never met."""
        label = _observed(label)
        form = _form(label)
        if len(self) and not any(isinstance(own, str) or _form(own) == form for own in self.items):
            raise InputError(
                f"{label!r} does not have the form of the states, such as {self[0]!r}."
            )

    def index(self, label: UserLabel, *_: int) -> int:
        """Return the position of a label, or raise ``UnknownLabelError``."""
        position = self.find(label)
        if position < 0:
            raise UnknownLabelError(f"There is no label {plain(label)!r}.{suggestion(label, self)}")
        return position

    def positions(self, labels: Labels) -> Integers:
        """Return the position here of each of some other labels, or −1."""
        if self is labels or self.items == labels.items:
            return np.arange(len(self))
        positions = _look_up(self._by_value, labels)
        missed = np.flatnonzero(positions < 0).tolist()
        if missed:
            unmatched = [labels.items[i] for i in missed]
            if self.bins:
                positions[missed] = list(map(self._find, unmatched))
            else:
                positions[missed] = _look_up(self._by_text, _texts(unmatched))
        return positions


def as_labels(given: Iterable[UserLabel] | None, count: int, name: str) -> Labels:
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


def plain(label: UserLabel) -> UserLabel:
    """Turn NumPy scalars into Python's, and arrays and lists into tuples, which hash and print."""
    if type(label) in (int, str):
        return label
    if isinstance(label, np.generic | np.ndarray):
        return plain(label.tolist())
    if type(label) in (tuple, list):
        return tuple(map(plain, label))
    return label


def keys_of(observation: UserLabel) -> tuple[str, ...]:
    """Name the parts of a dict, or of a space of dicts, in the order of its label."""
    names = []
    for key in sorted(observation.keys(), key=str):
        part = observation[key]
        inner = keys_of(part) if isinstance(part, Mapping) else ()
        names.append(f"{key} ({', '.join(inner)})" if inner else str(key))
    return tuple(names)


def text_of(label: object) -> str:
    """Return a label as files hold it, in which ``(1, "a")`` is ``(1, a)``."""
    if isinstance(label, tuple):
        return f"({', '.join(map(text_of, label))})"
    return str(label)


def is_slip(text: str, meant: str) -> bool:
    """Whether one text could be a slip of the hand for another.

    A letter or so may be off, but not in a number or a short word.
    """
    if abs(len(text) - len(meant)) > 1 or _EXACT.findall(text) != _EXACT.findall(meant):
        return False
    similarity = difflib.SequenceMatcher(None, text.casefold(), meant.casefold()).ratio()
    return similarity >= SLIP_SIMILARITY


def _observed(value: UserLabel) -> UserLabel:
    """Return an observation's label. An array is flattened, and a dict goes by its sorted keys."""
    if isinstance(value, Mapping):
        return tuple(_observed(value[key]) for key in sorted(value, key=str))
    if isinstance(value, np.ndarray) and value.ndim:
        items = plain(value.ravel())
        return tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in items)
    if type(value) in (tuple, list):
        return tuple(map(_observed, value))
    return plain(value)


def _form(label: object) -> Form:
    return tuple(map(_form, label)) if isinstance(label, tuple) else None


def _texts(labels: Sequence[Label]) -> Iterator[str]:
    if set(map(type, labels)) <= {int, str}:
        return map(str, labels)  # the same texts, without a call into Python for each
    return map(text_of, labels)


def _look_up[K](positions: dict[K, int], keys: Iterable[K]) -> Integers:
    return np.fromiter(map(positions.get, keys, repeat(-1)), np.int64)
