"""Tables whose headers are labels, as a matrix's are, and how they become long tables."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabrl._core.aliases import Label, TableLike
from tabrl._core.arrays import Flags, Integers
from tabrl._core.labels import text_of
from tabrl.errors import InputError
from tabrl.io.tables.cells import CROSSED, mixed_column
from tabrl.io.tables.columns import MOST_COLUMNS, Column, Places, ReadOptions, Wanted
from tabrl.io.tables.frames import label_series
from tabrl.io.tables.reader import read_cells
from tabrl.io.tables.table import Table

# Whether a row is the header, given the rows below it.
type HeaderTest = Callable[[Sequence[str], Sequence[Sequence[str]]], bool]

_BEFORE_LABEL = re.compile(r"(?:(?:to|p|pr|prob|next)[\s_:(]+|(?:→|->)\s*)(.+?)\)?")
_NUMBER = re.compile(r"\W*\d[\d\s.,'/]*([eE][-+]?\d+)?\W*")
_DASHES = ["", "-", "–", "—"]  # what people type, and spreadsheets show, in place of nothing


class _Everything(Wanted):
    """Every column as numbers, named by its position, under a header that a test picks."""

    def __init__(self, is_header: HeaderTest) -> None:
        super().__init__((), None)
        self.is_header = is_header

    def holds_labels(self, name: str) -> bool:
        return False

    def choose[Place](
        self, headers: Iterable[tuple[Place, Sequence[str]]]
    ) -> tuple[Place | None, Sequence[str]]:
        candidates = list(headers)
        rows = [row for _, row in candidates]
        for i, (place, row) in enumerate(candidates):
            if len(row) > MOST_COLUMNS or self.is_header(row, rows[i + 1 :]):
                return place, row
        untitled = [(place, row) for place, row in candidates if sum(map(bool, row)) > 1]
        return super().choose((untitled or candidates)[:1])

    def places(self, header: Sequence[str], source: str) -> Places:
        super().places(header, source)
        return {str(j): [j] for j in range(len(header))}


class LabelMatcher:
    """Finds the label that a header stands for, as in "worn", "Worn", "to worn" or "P(worn)"."""

    def __init__(self, labels: Iterable[Label]) -> None:
        texts = [(text_of(label).strip(), label) for label in labels if label is not None]
        self.exact = {text: label for text, label in texts if text}
        self.folded = {_folded(text): label for text, label in self.exact.items()}

    def find(self, header: str) -> Label | None:
        """Return the label, or None."""
        if header in self.exact:
            return self.exact[header]
        text = _folded(header.strip())
        prefixed = _BEFORE_LABEL.fullmatch(text)
        if prefixed and text not in self.folded:
            text = prefixed[1]
        return self.folded.get(text)

    def among(self, header: Sequence[str], positions: Iterable[int]) -> dict[int, Label]:
        """Return the label of each of some columns that stands for one."""
        found = {j: self.find(header[j]) for j in positions}
        return {j: label for j, label in found.items() if label is not None}


class WholeTable:
    """All the columns of a table, by position, before it is known what each one means."""

    def __init__(self, source: TableLike, is_header: HeaderTest, options: ReadOptions) -> None:
        cells = read_cells(_with_index(source), _Everything(is_header), options)
        self.cells = cells.keep(~cells.blank_rows(list(cells.columns)))
        self.options = options
        self.name = cells.source
        self.header = cells.header

    def labels(self, j: int) -> pl.Series:
        """Return a column as labels."""
        return self.cells.read_column(j)

    def numbers(self, j: int) -> pl.Series:
        """Return a column's raw cells as numbers, which in a workbook keep their type."""
        return self.cells.columns[str(j)][0]

    def table(self, wanted: Sequence[Column], places: Places) -> Table:
        """Return the table that has some wanted columns at these positions."""
        kinds = {column.name: column.kind for column in wanted}
        columns = {
            name: list(map(self.labels if kinds[name] == "label" else self.numbers, positions))
            for name, positions in places.items()
        }
        return Table(replace(self.cells, columns=columns), wanted, self.options)

    def entries(self, positions: Iterable[int]) -> pl.Series:
        """Return the raw cells of some columns, row by row, with null for each empty one."""
        columns = list(map(self.numbers, positions))
        if not all(column.dtype.is_numeric() for column in columns):
            columns = [mixed_column("", column.to_list()) for column in columns]
            if any(column.dtype == pl.String for column in columns):
                columns = list(map(_as_text, columns))
        dtype = pl.String if columns[0].dtype == pl.String else pl.Float64
        cells = pl.concat([column.cast(dtype).alias(CROSSED) for column in columns], rechunk=True)
        by_row = np.arange(len(cells)).reshape(len(columns), -1).T.ravel()
        cells = cells.gather(by_row)
        if dtype == pl.Float64:
            return cells.fill_nan(None)
        return cells.set(cells.str.strip_chars().is_in(_DASHES).fill_null(False), None)


def is_number(text: str) -> bool:
    """Whether a cell looks like a number, with any signs of currency or percent."""
    return bool(_NUMBER.fullmatch(text))


def melted(
    table: Table,
    across: Mapping[int, Label],
    entries: pl.Series,
    kept: Flags,
    *,
    label: str,
    number: str,
) -> Table:
    """Return a table with a row for each of some cells.

    Args:
        table: The columns that stand beside the cells, and are repeated for each.
        across: The label for which each column of the cells stands, by its position.
        entries: The cells, row by row.
        kept: (rows, columns) which of them become rows.
        label: The name of the new column of labels.
        number: The name of the new column that holds the cells.
    """
    cells = table.cells
    if not kept.any():
        raise InputError(f"{table.name} has a header but no rows of data.")
    row, column = np.nonzero(kept)
    beside = [j for j in range(len(cells.header)) if j not in across]
    columns = {name: [part.gather(row) for part in parts] for name, parts in cells.columns.items()}
    columns[label] = [label_series(label, list(across.values())).gather(column)]
    columns[number] = [entries.filter(kept.ravel())]
    lines: Integers = np.asarray(cells.lines)[row]
    long = replace(
        cells,
        header=[cells.header[j] for j in beside],
        columns=columns,
        lines=lines,
        read_column=lambda j: cells.read_column(beside[j]).gather(row),
        across=label,
    )
    return Table(long, table.wanted, table.options)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    return mixed_column("", [*column.fill_nan(None).to_list(), ""]).head(-1)


def _with_index(source: TableLike) -> TableLike:
    """Name the index of a pandas frame or series, if it holds labels, so that it is read."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return source
    if isinstance(source, pandas.Series):
        return _named_index(source.to_frame(source.name or "value"))
    if not isinstance(source, pandas.DataFrame) or any(source.index.names):
        return source
    if source.index.dtype.kind not in "iu":
        return _named_index(source)
    # Integers may just number the rows, unless they head the columns too, and nothing else does.
    header = set(map(str, source.columns))
    is_matrix = all(map(is_number, header)) and header.issuperset(map(str, source.index))
    return _named_index(source) if is_matrix else source


def _named_index(frame: TableLike) -> TableLike:
    names = [name or f"index {level}" for level, name in enumerate(frame.index.names)]
    return frame.rename_axis(names)
