"""CSV, TSV and their kin."""

import contextlib
import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from tabrl._core.arrays import Integers
from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.io.tables.cells import Cells
from tabrl.io.tables.columns import HEADER_ROWS, Wanted

SEPARATORS = ",;\t|"
LONGEST_LINE = 2**20  # bytes
HEAD_BYTES = 2 * LONGEST_LINE
MEMORY_PER_BYTE = 8


def read_delimited(path: Path, wanted: Wanted, encoding: str | None) -> Cells:
    check_memory(MEMORY_PER_BYTE * path.stat().st_size, f"Reading {path}", "Convert it to Parquet.")
    data = _utf8(path, encoding, -1 if wanted.rows else HEAD_BYTES)
    _check_lines(data, path)
    place, header = wanted.choose(_headers(data[:HEAD_BYTES].decode(errors="ignore")))
    if b"\0" in data[:100] and wanted.missing(header):
        raise InputError(
            f"{path} is not UTF-8 text. If it was saved as Unicode text, pass encoding='utf-16'."
        )
    if (
        not any(header)
        and max(map(len, data[:HEAD_BYTES].splitlines()), default=0) > csv.field_size_limit()
    ):
        raise InputError(
            f"{path} has no header, whose cells have a limit of {csv.field_size_limit():,} characters."
        )
    places = wanted.places(header, str(path))
    if not wanted.rows:
        return Cells(
            str(path),
            header,
            {name: [] for name in places},
            range(0),
            lambda j: pl.Series(header[j]),
        )
    separator, above = place
    start = len(b"".join(islice(io.BytesIO(data), above)))
    names = separator.join(map(str, range(len(header)))).encode() + b"\n"
    # Without one, polars allows the last row a cell too many.
    ending = b"" if data.endswith(b"\n") else b"\n"
    data = b"".join([names, memoryview(data)[start:], ending])
    frame, lines = _parse_fast(data, separator, above) or _parse_leniently(
        data[len(names) :], separator, len(header), above, path
    )

    def column(j: int) -> pl.Series:
        return frame.to_series(j).alias(header[j])

    columns = {name: list(map(column, positions)) for name, positions in places.items()}
    return Cells(
        str(path), header, columns, lines, column, "line", by_hand=True, separator=separator
    )


def _utf8(path: Path, encoding: str | None, most: int) -> bytes:
    """Return the file's text in UTF-8, with one kind of line end."""
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            return file.read(most).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        # A part is decoded in chunks, and the error would count lines from the start of its chunk.
        if most >= 0:
            return _utf8(path, encoding, -1)
        line = (
            error.object.count(b"\n", 0, error.start) + 1
            if isinstance(error, UnicodeDecodeError)
            else 1
        )
        raise InputError(
            f"{path}, line {line}: the file is not {encoding or 'UTF-8'} text. Save it as CSV UTF-8, or pass its "
            "encoding=, such as 'cp1252' (Excel in western languages) or 'utf-16' (Unicode text)."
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
                f"{path}, line {line}: the line is longer than the limit of {LONGEST_LINE:,} bytes. A table has one "
                "row on each line."
            )
        start = end + 1


def _headers(head: str) -> Iterator[tuple[tuple[str, int], list[str]]]:
    """Yield each row near the top, as each separator splits it, with that separator and the row's last line."""
    readers = {
        mark: csv.reader(io.StringIO(head), delimiter=mark, skipinitialspace=True)
        for mark in SEPARATORS
    }
    for _ in range(HEADER_ROWS):
        for separator, reader in readers.items():
            with contextlib.suppress(csv.Error):  # a title need not be valid CSV
                for row in islice(reader, 1):
                    yield (separator, reader.line_num), [cell.strip() for cell in row]


def _parse_fast(
    data: bytes, separator: str, above: int
) -> tuple[pl.DataFrame, range | Integers] | None:
    """Parse well-formed rows, under a line of names, with polars, or return ``None``."""
    quoted = b'"' in data
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\n]*)'
    if (
        quoted
        and not pl.Series([data])
        .cast(pl.String)
        .str.contains(f"^(?:{cell}[{separator}\n])*{cell}$")
        .item()
    ):
        return None  # polars would let a stray quote swallow rows
    try:
        frame = pl.read_csv(data, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    lines = range(above + 1, above + 1 + frame.height)
    if not quoted or data.count(b"\n") - 1 == frame.height:
        return frame, lines
    breaks = (
        frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        .to_series()
        .to_numpy()
    )
    return frame, np.arange(lines.start, lines.stop) + np.cumsum(breaks, dtype=np.int64) - breaks


def _parse_leniently(
    data: bytes, separator: str, width: int, above: int, path: Path
) -> tuple[pl.DataFrame, Integers]:
    """Parse what polars refuses (an inch mark, a separator that ends every row), or name the line at fault."""
    reader = csv.reader(
        io.StringIO(data.decode()), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines, line = [], [], above + 1
    widths: dict[int, None] = {}
    try:
        for row in reader:
            if "".join(row).strip():
                widths.setdefault(max(width, len(row)))
                if "".join(row[width:]).strip() or len(widths) > 1:
                    raise InputError(
                        f"{path}, line {line}: this row has {len(row)} cells, but the header has {width}"
                        + f" and the rows above have {next(iter(widths))}" * (len(row) <= width)
                        + f". Put quotes around any label or number that holds {separator!r}."
                    )
                rows.append((*row, *[""] * width)[:width])
                lines.append(line)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or text follows it ({error})."
        ) from None
    return pl.DataFrame(rows, {str(j): pl.String for j in range(width)}, orient="row"), np.array(
        lines, np.int64
    )
