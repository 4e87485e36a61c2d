"""Labels that stand for ranges of numbers, such as ``[0.5, 1.2)``.

The label is the whole record of its bin, so bins go wherever labels do: into models, policies and
every kind of file.
"""

import bisect
import contextlib
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tabrl._core.aliases import UserLabel

_NUMBER = r"-?(?:inf|\d+(?:\.\d+)?(?:e[+-]\d+)?)"
_BIN = re.compile(rf"\[({_NUMBER}), ({_NUMBER})\)")
_BETWEEN_PARTS = re.compile(rf", (?!{_NUMBER}\))")  # of a tuple's text, and not within a bin


class Bins(NamedTuple):
    """The bins of one part of a label, in rising order."""

    lows: list[float]
    highs: list[float]

    @property
    def edges(self) -> list[float]:
        """The finite ends of the bins, in rising order."""
        return sorted({*self.lows, *self.highs} - {-math.inf, math.inf})

    def label_of(self, value: UserLabel) -> UserLabel:
        """Return the label of a number's bin. Any other value is returned as it is."""
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(value)
            i = bisect.bisect_right(self.lows, number) - 1
            if i >= 0 and number < self.highs[i]:
                return bin_label(self.lows[i], self.highs[i])
        return value


def bin_label(low: float, high: float) -> str:
    """Return the label of the numbers from ``low`` up to but not including ``high``."""
    ends = (repr(float(end) + 0.0).removesuffix(".0") for end in (low, high))  # −0 + 0 is 0
    return f"[{', '.join(ends)})"


def bins_in(labels: Sequence[UserLabel]) -> dict[int, Bins]:
    """Return the bins of each part in which every label has one, by the part's position."""
    if len(labels) == 0:
        return {}
    found = {}
    for position, first in enumerate(parts_of(labels[0])):
        if not _BIN.fullmatch(str(first)):
            continue
        texts = {str(parts[position]) for parts in map(parts_of, labels) if position < len(parts)}
        matches = [match for match in map(_BIN.fullmatch, texts) if match]
        if len(matches) == len(texts):
            ranges = sorted((float(match[1]), float(match[2])) for match in matches)
            found[position] = Bins([low for low, _ in ranges], [high for _, high in ranges])
    return found


def binned(label: UserLabel, bins: dict[int, Bins]) -> UserLabel:
    """Return a label with its raw numbers replaced by their bins."""
    parts = list(parts_of(label))
    for position, own in bins.items():
        if position < len(parts):
            parts[position] = own.label_of(parts[position])
    return parts[0] if len(parts) == 1 else tuple(parts)


def parts_of(label: UserLabel) -> Sequence[UserLabel]:
    """Return the parts of a tuple, or of its text in a file. Any other label is its only part."""
    if isinstance(label, tuple):
        return label
    if isinstance(label, str) and label.startswith("(") and label.endswith(")"):
        return _BETWEEN_PARTS.split(label[1:-1])
    return [label]
