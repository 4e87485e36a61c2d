"""Tables whose columns have types: Parquet files, and polars and pandas frames."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabrl.errors import InputError
from tabrl.machine import check_memory
from tabrl.tables.cells import Cells, mixed_column
from tabrl.tables.columns import Wanted

FRAME = "The data frame"
MEMORY_PER_CELL = 24


def read_frame(frame: Any, wanted: Wanted) -> Cells:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _read_polars(frame.lazy(), wanted, FRAME)
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        return _read_pandas(frame, wanted)
    raise InputError(f"Expected a file's path, or a polars or pandas data frame, not a {type(frame).__name__}.")


def read_parquet(path: Path, wanted: Wanted) -> Cells:
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    rows, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    width = width if wanted.others else min(width, len(wanted.columns))
    check_memory(MEMORY_PER_CELL * rows * width, f"Reading {path}", "Use part of it.")
    return _read_polars(scan, wanted, str(path))


def _read_polars(frame: pl.LazyFrame, wanted: Wanted, source: str) -> Cells:
    header = frame.collect_schema().names()
    places = wanted.places(header, source)
    frame = frame if wanted.rows else frame.head(0)
    read = frame.select(pl.nth(sorted({j for positions in places.values() for j in positions}))).collect()
    columns = {name: [read.get_column(header[j]) for j in positions] for name, positions in places.items()}
    return Cells(source, header, columns, range(read.height))


def _read_pandas(frame: Any, wanted: Wanted) -> Cells:
    """Convert through NumPy, since polars' own conversion needs pyarrow. A named index counts as columns."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = list(map(str, frame.columns))
    columns = {
        name: [
            _converted(frame.iloc[:, j], header[j], _labels if wanted.holds_labels(name) else mixed_column)
            for j in positions
        ]
        for name, positions in wanted.places(header, FRAME).items()
    }
    return Cells(FRAME, header, columns, range(len(frame)))


def _converted(column: Any, header: str, convert: Callable[[str, list[Any]], pl.Series]) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(header, column.to_numpy(), nan_to_null=True)
    return convert(header, column.to_numpy(object, na_value=None).tolist())


def _labels(header: str, cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {int} and all(abs(cell) < 2**63 for cell in set(cells) - {None}):
        return pl.Series(header, cells, pl.Int64)
    return pl.Series(header, cells, pl.String if types <= {str} else pl.Object)
