"""Labels as columns of a table."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabrl._core.forks import claim_polars
from tabrl._core.labels import Labels, text_of
from tabrl.errors import InputError


def label_column(labels: Labels, positions: NDArray[Any] | None = None) -> pl.Series:
    """Return the label at each position (by default, each label once), and null at position −1.

    Labels that are all integers, all floats or all booleans keep their type. Any others become text.
    """
    claim_polars()
    try:
        column = _typed(labels)
    except UnicodeEncodeError as error:
        raise InputError(
            f"A table cannot hold the label {error.object!r:.80}, which is not valid Unicode."
        ) from None
    if positions is None:
        return column
    index = pl.Series(positions)
    return column.gather(index.set(index < 0, None) if positions.min(initial=0) < 0 else index)


def _typed(labels: Labels) -> pl.Series:
    items = labels.items
    if isinstance(items, range):
        return pl.Series(np.arange(items.start, items.stop, items.step))
    types = set(map(type, items))
    if types <= {str}:
        return pl.Series(items, dtype=pl.String)
    for family in (np.integer, np.floating, np.bool_):
        if all(
            issubclass(kind, int | float | np.generic) and np.issubdtype(kind, family)
            for kind in types
        ):
            array = np.array(items)
            if np.issubdtype(array.dtype, family):  # integers past 64 bits are not
                return pl.Series(array)
    return pl.Series(list(map(text_of, items)), dtype=pl.String)
