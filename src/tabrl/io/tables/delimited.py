"""CSV, TSV and their kin."""

import contextlib
import csv
import gzip
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import webencodings

from tabrl._core.arrays import Integers
from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.io.tables.cells import Cells
from tabrl.io.tables.columns import HEADER_ROWS, Wanted

SEPARATORS = ",;\t|"
LONGEST_LINE = 2**20  # bytes
HEAD_BYTES = 2 * LONGEST_LINE  # searched for the header
CHUNK_BYTES = 2**20  # of a compressed file, read between two checks of memory
MEMORY_PER_BYTE = 8  # of the file: its copies, and the columns of text that are made from it


class Layout(NamedTuple):
    """How a file's rows are split, and where they begin."""

    separator: str
    header_line: int  # the header's last line, counted from 1


class Rows(NamedTuple):
    """All cells below the header, as text."""

    frame: pl.DataFrame
    lines: range | Integers  # (rows,) the line on which each row begins


def read_delimited(path: Path, wanted: Wanted, encoding: str | None) -> Cells:
    """Find the header and the separator of a text file, and read the rows below."""
    data = _utf8(path, encoding, most=None if wanted.rows else HEAD_BYTES)
    _check_lines(data, path)
    layout, header = _find_header(data[:HEAD_BYTES], wanted, path)
    places = wanted.places(header, str(path))
    if layout is None or not wanted.rows:
        no_columns: dict[str, list[pl.Series]] = {name: [] for name in places}
        return Cells(str(path), header, no_columns, range(0), lambda j: pl.Series(header[j]))

    # polars is given a header of its own, since the user's may repeat a name or lack one.
    names = layout.separator.join(map(str, range(len(header)))).encode() + b"\n"
    start = sum(map(len, islice(io.BytesIO(data), layout.header_line)))
    # Without a final line end, polars allows the last row a cell too many.
    ending = b"" if data.endswith(b"\n") else b"\n"
    data = b"".join([names, memoryview(data)[start:], ending])
    rows = _parse_fast(data, layout)
    if rows is None:
        rows = _parse_leniently(data[len(names) :], layout, len(header), path)

    def read_column(j: int) -> pl.Series:
        return rows.frame.to_series(j).alias(header[j])

    return Cells(
        source=str(path),
        header=header,
        columns={name: list(map(read_column, positions)) for name, positions in places.items()},
        lines=rows.lines,
        read_column=read_column,
        unit="line",
        by_hand=True,
        separator=layout.separator,
    )


def _content(path: Path, most: int | None) -> bytes:
    """Return a file's bytes, or the first of them, uncompressed."""
    remedy = "Convert it to Parquet."
    check_memory(MEMORY_PER_BYTE * path.stat().st_size, f"Reading {path}", remedy)
    if path.suffix.lower() != ".gz":
        with path.open("rb") as plain:
            return plain.read(most)
    chunks = []
    with gzip.open(path) as file:
        for chunk in iter(lambda: file.read(most or CHUNK_BYTES), b""):
            chunks.append(chunk)
            if most is not None:
                break
            check_memory(MEMORY_PER_BYTE * CHUNK_BYTES * len(chunks), f"Reading {path}", remedy)
    return b"".join(chunks)


def _utf8(path: Path, encoding: str | None, most: int | None) -> bytes:
    """Return the file's text, or its beginning, in UTF-8 with one kind of line end."""
    data = _content(path, most)
    errors = "ignore" if len(data) == most else "strict"  # the cut may split a character
    try:
        if encoding is None:
            text, _ = webencodings.decode(data, "utf-8", errors)
        else:
            text = data.decode(encoding, errors).removeprefix("\ufeff")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.encode()
    except UnicodeError as error:
        line = 1
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{path}, line {line}: the file is not {encoding or 'UTF-8'} text. Save it as CSV "
            "UTF-8, or pass its encoding=, such as 'cp1252' (Excel in western languages)."
        ) from None
    except LookupError, TypeError, ValueError:
        raise InputError(
            f"encoding= must name a text encoding, such as 'cp1252', not {encoding!r}."
        ) from None


def _check_lines(data: bytes, path: Path) -> None:
    """Refuse a line that is too long. Each hop goes to the last line end within the limit."""
    start = 0
    while len(data) - start > LONGEST_LINE:
        end = data.rfind(b"\n", start, start + LONGEST_LINE + 1)
        if end < 0:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"{path}, line {line}: the line is longer than the limit of {LONGEST_LINE:,} "
                "bytes. A table has one row on each line."
            )
        start = end + 1


def _find_header(head: bytes, wanted: Wanted, path: Path) -> tuple[Layout | None, Sequence[str]]:
    """Return the row near the top that best fits the wanted columns."""
    layout, header = wanted.choose(_possible_headers(head.decode(errors="ignore")))
    if layout is not None and wanted.given_header is not None:
        layout = layout._replace(header_line=layout.header_line - 1)
    looks_like_utf16 = b"\0" in head[:100]
    if looks_like_utf16 and wanted.missing(header):
        raise InputError(
            f"{path} is not UTF-8 text. If it was saved as Unicode text, pass encoding='utf-16-le'."
        )
    limit = csv.field_size_limit()
    if not any(header) and any(len(line) > limit for line in head.splitlines()):
        raise InputError(f"{path} has no header, whose cells have a limit of {limit:,} characters.")
    return layout, header


def _possible_headers(head: str) -> Iterator[tuple[Layout, list[str]]]:
    """Yield each row near the top, as each separator splits it."""
    readers = {
        separator: csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        for separator in SEPARATORS
    }
    for _ in range(HEADER_ROWS):
        for separator, reader in readers.items():
            with contextlib.suppress(csv.Error):  # a title need not be valid CSV
                row = next(reader, None)
                if row is not None:
                    yield Layout(separator, reader.line_num), [cell.strip() for cell in row]


def _parse_fast(data: bytes, layout: Layout) -> Rows | None:
    """Parse well-formed rows, under a line of names, with polars, or return ``None``."""
    has_quotes = b'"' in data
    if has_quotes and not _quotes_are_paired(data, layout.separator):
        return None  # polars would let a stray quote swallow rows
    try:
        frame = pl.read_csv(data, separator=layout.separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    first_line = layout.header_line + 1
    lines = range(first_line, first_line + frame.height)
    if not has_quotes or data.count(b"\n") - 1 == frame.height:
        return Rows(frame, lines)

    # Quoted cells hold line breaks, which push the later rows down.
    breaks_in_row = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
    breaks = frame.select(breaks_in_row).to_series().to_numpy()
    breaks_above = np.cumsum(breaks, dtype=np.int64) - breaks
    return Rows(frame, np.arange(lines.start, lines.stop) + breaks_above)


def _quotes_are_paired(data: bytes, separator: str) -> bool:
    """Whether each cell is either wholly in quotes or has none."""
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\n]*)'
    table = f"^(?:{cell}[{separator}\n])*{cell}$"
    return bool(pl.Series([data]).cast(pl.String).str.contains(table).item())


def _parse_leniently(data: bytes, layout: Layout, width: int, path: Path) -> Rows:
    """Parse what polars refuses, such as an inch mark or a separator that ends every row.

    What cannot be parsed gets an error that names its line.
    """
    text = io.StringIO(data.decode())
    reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows = []
    lines = []
    line = layout.header_line + 1
    usual_width = None  # rows may have empty cells past the header's, if all have as many
    try:
        for row in reader:
            if "".join(row).strip():
                row_width = max(width, len(row))
                usual_width = usual_width or row_width
                if row_width != usual_width or "".join(row[width:]).strip():
                    expected = f"the header has {width}"
                    if len(row) <= width:
                        expected += f" and the rows above have {usual_width}"
                    raise InputError(
                        f"{path}, line {line}: this row has {len(row)} cells, but {expected}. Put "
                        f"quotes around any label or number that holds {layout.separator!r}."
                    )
                padding = [""] * (width - len(row))
                rows.append(tuple(row[:width] + padding))
                lines.append(line)
            line = layout.header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or text follows it ({error})."
        ) from None
    schema = {str(j): pl.String for j in range(width)}
    return Rows(pl.DataFrame(rows, schema, orient="row"), np.array(lines, np.int64))
