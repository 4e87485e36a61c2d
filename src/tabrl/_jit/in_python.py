"""Compiled parts as plain Python sees them, so that their methods can run uncompiled."""

from typing import Any

import numpy as np

from tabrl._core.arrays import AnyArray


class RecordView:
    """One element of a structured array, with its fields as attributes.

    NumPy's own ``record`` would hide the fields that are named like its methods, such as ``sum``.
    """

    __slots__ = ("_element",)

    def __init__(self, element: np.void) -> None:
        object.__setattr__(self, "_element", element)

    def __getattr__(self, name: str) -> Any:
        if name not in self._element.dtype.names:
            raise AttributeError(f"This record has no field {name!r}.")
        return self._element[name]

    def __setattr__(self, name: str, value: object) -> None:
        self._element[name] = value


class Records:
    """A structured array, whose elements are such views."""

    def __init__(self, array: AnyArray) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        return _viewed(self._array[index])


def of_one_run(part: Any, run: int) -> Any:
    """Return a nest of tuples as ``of_run`` gives it to compiled code, over the same memory."""
    if isinstance(part, tuple):
        return tuple.__new__(type(part), [of_one_run(each, run) for each in part])
    if not isinstance(part, np.ndarray):
        return part
    return _viewed(part[run] if part.flags.writeable else part)


def _viewed(part: Any) -> Any:
    if isinstance(part, np.void):
        return RecordView(part)
    return Records(part) if part.dtype.names else part
