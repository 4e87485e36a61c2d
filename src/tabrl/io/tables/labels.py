"""Labels as columns of a table."""

import numpy as np
import polars as pl

from tabrl._core.arrays import AnyArray
from tabrl._core.forks import claim_polars
from tabrl._core.labels import Labels, text_of
from tabrl.errors import InputError


def label_column(labels: Labels, positions: AnyArray | None = None) -> pl.Series:
    """Return the label at each position (by default, each label once), and null at position −1.

    Labels that are all integers, all floats or all booleans keep their type. Others become text.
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
    if positions.min(initial=0) < 0:
        index = index.set(index < 0, None)
    return column.gather(index)


def _typed(labels: Labels) -> pl.Series:
    items = labels.items
    if isinstance(items, range):
        return pl.Series(np.arange(items.start, items.stop, items.step))
    types = set(map(type, items))
    if types <= {str}:
        return pl.Series(items, dtype=pl.String)
    are_scalars = all(issubclass(kind, int | float | np.generic) for kind in types)
    for family in (np.integer, np.floating, np.bool_):
        if are_scalars and all(np.issubdtype(kind, family) for kind in types):
            array = np.array(items)
            if np.issubdtype(array.dtype, family):  # integers past 64 bits are not
                return pl.Series(array)
    return pl.Series(list(map(text_of, items)), dtype=pl.String)
