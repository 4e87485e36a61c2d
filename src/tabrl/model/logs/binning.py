"""The states of a log, with numeric parts put into bins."""

import math
import numbers
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from tabrl._core.arrays import Floats
from tabrl._core.bins import bin_label, bins_in, parts_of
from tabrl._core.labels import Labels
from tabrl._core.validation import check_count
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.tables.codes import Codes
from tabrl.io.tables.reader import Table
from tabrl.model.checks import as_numbers
from tabrl.model.logs.options import BinsOption, Edges

FEWEST_MEASURED = 20  # rows, below which states may all differ without being measurements
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")


def read_states(table: Table, bins: BinsOption | None) -> tuple[Labels, Codes, Codes | None]:
    """Return the labels, and the positions of each row's state and next state."""
    names = [name for name in ("state", "next_state") if name in table]
    for name in names:
        parts = [part for column in table.cells.columns[name] for part in _split(column)]
        table = table.with_column(name, *parts)
    edges = _edges_by_part(table, bins)
    if edges:
        for name in names:
            parts = table.cells.columns[name]
            binned = [_binned(table, part, edges.get(j)) for j, part in enumerate(parts)]
            table = table.with_column(name, *binned)

    states, codes = table.labels(*names, blank=names[1:])
    if edges:
        states = Labels((_named(state, edges) for state in states), states.parts)
    if bins is None:
        _refuse_measurements(table, states, codes[0])
    next_state = codes[1] if "next_state" in table else None
    return states, codes[0], next_state


def _split(column: pl.Series) -> list[pl.Series]:
    """Return a column of equally long lists of numbers as a column for each place."""
    if not isinstance(column.dtype, pl.List | pl.Array) or not column.dtype.inner.is_numeric():
        return [column]
    lists = column.cast(pl.List(column.dtype.inner))
    lengths = lists.list.len().drop_nulls().unique()
    if len(lengths) != 1 or lengths[0] < 2:
        return [column]
    return [lists.list.get(j).alias(f"{column.name}[{j}]") for j in range(lengths[0])]


def _edges_by_part(table: Table, bins: BinsOption | None) -> dict[int, Floats]:
    parts = table.cells.columns["state"]
    if bins is None or (isinstance(bins, numbers.Integral) and bins == 0):
        return {}
    if any(bins_in(part.head(1).to_list()) for part in parts):  # a binned log was saved
        return {}
    if isinstance(bins, Mapping):
        chosen = {_position(parts, key): edges for key, edges in bins.items()}
        return {j: _edges(table.numbers_in(parts[j]), edges) for j, edges in chosen.items()}

    found = {}
    for j, part in enumerate(parts):
        if len(parts) > 1 and not _is_numeric(table, part):
            continue
        values = table.numbers_in(part)
        edges = _edges(values, bins)
        if len(parts) == 1 or np.ndim(bins) or len(np.unique(values)) > len(edges) + 1:
            found[j] = edges
    return found


def _is_numeric(table: Table, part: pl.Series) -> bool:
    try:
        table.numbers_in(part.head(100))
    except InputError:
        return False
    return part.dtype != pl.Boolean


def _position(parts: list[pl.Series], key: object) -> int:
    """Find a part of the state by its header or its position."""
    headers = [part.name for part in parts]
    if key in headers:
        return headers.index(str(key))
    if key == "state" and len(parts) == 1:
        return 0
    if isinstance(key, int) and 0 <= key < len(parts):
        return key
    hint = suggestion(key, headers)
    raise InputError(f"bins= names {key!r}, but the state is made of {listing(headers)}.{hint}")


def _edges(values: Floats, given: Edges) -> Floats:
    if np.ndim(given) == 0:
        return _even_edges(values, check_count("bins", given, high=10_000))
    edges = as_numbers("The edges of bins", given).astype(np.float64)
    if edges.ndim != 1 or not (np.diff(edges) > 0).all() or np.isnan(edges).any():
        raise InputError(
            f"bins must be a number of bins, or their edges in rising order, not {given!r}.",
        )
    return edges[np.isfinite(edges)]


def _even_edges(values: Floats, count: int) -> Floats:
    """Return the quantiles that make some bins, or the values themselves if they are as few."""
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct[1:]
    edges = np.unique(np.quantile(values, np.arange(1, count) / count))
    # Three digits of the narrowest bin read better than seventeen, and move few rows.
    narrowest = np.diff(np.unique([distinct[0], *edges, distinct[-1]])).min()
    digits = 2 - math.floor(math.log10(narrowest))
    edges = np.unique([round(float(edge), digits) for edge in edges])
    if len(edges) and edges[0] <= distinct[0]:  # the least value is common, so it stands alone
        edges = np.unique([distinct[1], *edges[edges > distinct[0]]])
    return edges


def _binned(table: Table, part: pl.Series, edges: Floats | None) -> pl.Series:
    if edges is None:
        return part
    values = table.numbers_in(part, blank=math.nan)
    codes = pl.Series(part.name, np.searchsorted(edges, values, "right"))
    return codes.set(pl.Series(np.isnan(values)), None)


def _named(state: object, edges: dict[int, Floats]) -> object:
    parts = list(parts_of(state))
    for j, own in edges.items():
        ends = [-math.inf, *own, math.inf]
        parts[j] = bin_label(ends[parts[j]], ends[parts[j] + 1])
    return tuple(parts) if isinstance(state, tuple) else parts[0]


def _refuse_measurements(table: Table, states: Labels, state: Codes) -> None:
    if len(state) < FEWEST_MEASURED or 2 * len(states) <= len(state):
        return
    distinct = np.count_nonzero(np.bincount(state))
    sample = (str(part) for s in state[:100] for part in parts_of(states[s]))
    if 2 * distinct > len(state) and any(map(_FRACTION.fullmatch, sample)):
        raise InputError(
            f"{table.name} has {distinct:,} different states in {len(state):,} rows, such as "
            f"{states[state[0]]!r}, so few are seen twice. Pass bins=10 to group each numeric part "
            "of the state, or its edges as in bins=[0, 1, 5]. To keep all values, pass bins=0.",
        )
