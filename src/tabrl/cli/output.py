"""Results on standard output, as a table or as JSON, and in files."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from tabrl._core.paths import ARCHIVE_SUFFIX, TABLE_SUFFIXES
from tabrl._core.validation import check_count
from tabrl.cli.messages import as_flags
from tabrl.cli.options.files import path_of
from tabrl.errors import InputError, listing

ROWS = 40
Json = Annotated[
    bool, Parameter(help="Print one JSON object in place of the table.", show_default=False)
]
Discount = Annotated[
    float | None, Parameter(help="The discount per step, from 0 to 1. Built-in problems have one.")
]
Plot = Annotated[Path | None, Parameter(help="Draw the result in a .png, .svg or .pdf file.")]
# A float, so that 1e6 is read; the library checks it.
Count = Annotated[float | None, Parameter(metavar="N")]


def _whole(_: type, tokens: Sequence[Token]) -> int:
    """Read an integer. Left to itself, cyclopts would round 2.5."""
    text = tokens[0].value
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise InputError(f"{tokens[0].keyword} must be a whole number, not {text!r}.")


WHOLE = Parameter(converter=_whole)
Rows = Annotated[int, WHOLE, Parameter(help="The most rows of the table to print.")]
Threads = Annotated[
    int | None, WHOLE, Parameter(help="The most threads to use. The default is one for each core.")
]


def check_out(
    out: Path | None,
    *inputs: str | Path | None,
    suffixes: tuple[str, ...] = (*TABLE_SUFFIXES, ARCHIVE_SUFFIX),
) -> None:
    """Refuse, before any work is done, to write over one of the command's inputs or to an unknown kind of file."""
    if out is None:
        return
    target = path_of(out)
    for given in filter(None, inputs):
        if target.exists() and os.path.exists(source := path_of(given)) and target.samefile(source):  # noqa: PTH110
            raise InputError(
                f"Writing {out} would overwrite the input {given}. Choose another name."
            )
    if suffixes and target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {out}: its name must end in {listing(suffixes)}.")


def check_plot(plot: Path | None) -> None:
    check_out(plot, suffixes=(".png", ".svg", ".pdf"))


def report(
    result: Any,
    fields: Callable[[], Mapping[str, Any]],
    *,
    json: bool,
    out: Path | None = None,
    plot: Path | None = None,
    rows: int = ROWS,
    facts: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Save a result to ``out`` and draw it in ``plot``, then print its table or, with ``json``, its ``fields()``.

    ``facts`` and ``notes`` are printed with those of the table.
    """
    if out is not None:
        print(f"Wrote {result.save(out)}.", file=sys.stderr)
    if plot is not None:
        _draw(result, plot)
    if json:
        print_json(fields())
    else:
        summary = result.describe(check_count("--rows", rows, low=0))
        more = {name.replace("_", " "): value for name, value in (facts or {}).items()}
        said = [as_flags(note) for note in (*summary.notes, *notes)]
        print_text(replace(summary, facts={**summary.facts, **more}, notes=said).text())


def print_text(text: str) -> None:
    """Print text, even to an output whose encoding lacks some of its characters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def print_json(fields: Mapping[str, Any]) -> None:
    """Print strict JSON. Arrays become lists, keys become text, and numbers that are not finite become null."""
    print(json.dumps(_jsonable(fields), allow_nan=False))


def by_state(states: Any, values: Any) -> dict[Any, Any]:
    """Key a (states,) array by the states' labels."""
    return dict(zip(states, values.tolist()))


def _jsonable(value: Any) -> Any:
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if hasattr(value, "tolist"):
        return _jsonable(value.tolist())
    if isinstance(value, Mapping):
        from tabrl._core.labels import text_of

        return {text_of(key): _jsonable(item) for key, item in value.items()}
    return list(map(_jsonable, value)) if isinstance(value, list | tuple | range) else str(value)


def _draw(result: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    from tabrl.display.style import save_figure

    figure = Figure(figsize=(8, 5.5), layout="constrained")
    result.plot(figure.add_subplot())
    save_figure(figure, path, dpi=150)
    print(f"Wrote {path}.", file=sys.stderr)
