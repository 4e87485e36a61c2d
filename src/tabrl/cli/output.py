"""Results on standard output, as a table or as JSON, and in files."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, cast

from cyclopts import Parameter, Token

from tabrl._core.aliases import Label
from tabrl._core.summary import Summary
from tabrl._core.validation import check_count
from tabrl.cli.messages import as_flags
from tabrl.cli.options.files import path_of
from tabrl.errors import InputError, listing
from tabrl.io.archive.saveable import PAGE_SUFFIX, SUFFIXES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tabrl._core.arrays import AnyArray

ROWS = 40  # about a screenful
command_line = ContextVar("command_line", default="")  # which a page records among its inputs


def _whole(_: type, tokens: Sequence[Token]) -> int:
    """Read an integer. Left to itself, cyclopts would round 2.5."""
    text = tokens[0].value
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise InputError(f"{tokens[0].keyword} must be a whole number, not {text!r}.")


# The options that several commands have.
WHOLE = Parameter(converter=_whole)
Count = Annotated[float | None, Parameter(metavar="N")]  # reads 1e6; the library checks it
Discount = Annotated[
    float | None, Parameter(help="The discount per step, from 0 to 1. Built-in problems have one.")
]
Json = Annotated[
    bool, Parameter(help="Print one JSON object in place of the table.", show_default=False)
]
Plot = Annotated[Path | None, Parameter(help="Draw the result in a .png, .svg or .pdf file.")]
Rows = Annotated[int, WHOLE, Parameter(help="The most rows of the table to print.")]
Threads = Annotated[
    int | None, WHOLE, Parameter(help="The most threads to use. The default is one for each core.")
]


class Result(Protocol):
    """What a command makes."""

    def describe(self, rows: int) -> Summary: ...
    def save(self, path: Path) -> Path: ...


class Drawable(Protocol):
    """The result of a command that has --plot."""

    def plot(self, ax: "Axes") -> object: ...


def check_out(
    out: Path | None,
    *inputs: str | Path | None,
    suffixes: tuple[str, ...] = SUFFIXES,
) -> None:
    """Refuse, before any work is done, to write over an input or to an unknown kind of file."""
    if out is None:
        return
    target = path_of(out)
    for given in filter(None, inputs):
        source = path_of(given)
        # An input need not name a file, and os.path does not raise for one that cannot.
        both_exist = target.exists() and os.path.exists(source)  # noqa: PTH110
        if both_exist and target.samefile(source):
            raise InputError(
                f"Writing {out} would overwrite the input {given}. Choose another name."
            )
    if suffixes and target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {out}: its name must end in {listing(suffixes)}.")


def check_plot(plot: Path | None) -> None:
    check_out(plot, suffixes=(".png", ".svg", ".pdf"))


def report(
    result: Result,
    fields: Callable[[], Mapping[str, object]],
    *,
    json: bool,
    out: Path | None = None,
    plot: Path | None = None,
    rows: int = ROWS,
    facts: Mapping[str, object] | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Save a result, draw it, and print it.

    Args:
        result: What the command made.
        fields: Makes the object that is printed as JSON.
        json: Whether to print that, in place of the table.
        out: Where to save the result.
        plot: Where to draw it, if it is ``Drawable``.
        rows: The most rows of the table to print.
        facts: Printed with those of the table.
        notes: Printed with those of the table.
    """

    def summary(rows: int) -> Summary:
        own = result.describe(rows)
        more_facts = {name.replace("_", " "): value for name, value in (facts or {}).items()}
        all_notes = [as_flags(note) for note in (*own.notes, *notes)]
        return replace(own, facts={**own.facts, **more_facts}, notes=all_notes)

    if out is not None and out.suffix.lower() == PAGE_SUFFIX:
        from tabrl.pages.write import write_result

        write_result(result, out, summary, {"command": command_line.get()})
        say(f"Wrote {out}.")
    elif out is not None:
        say(f"Wrote {result.save(out)}.")
    if plot is not None:
        draw(cast(Drawable, result), plot)
    if json:
        print_json(fields())
    else:
        print_text(summary(check_count("--rows", rows, low=0)).text())


def say(message: str) -> None:
    """Tell the user something, apart from the results on standard output."""
    print(message, file=sys.stderr)


def print_text(text: str) -> None:
    """Print text, even to an output whose encoding lacks some of its characters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def print_json(fields: Mapping[str, object]) -> None:
    """Print strict JSON. Arrays become lists, keys become text, and infinities and NaN null."""
    print(json.dumps(_jsonable(fields), allow_nan=False))


def attributes(result: object, *names: str) -> dict[str, object]:
    """Return some attributes of a result, as the fields of the same names in its JSON."""
    return {name: getattr(result, name) for name in names}


def by_state(states: Iterable[Label], values: "AnyArray") -> dict[Label, object]:
    """Key a (states,) array by the states' labels."""
    return dict(zip(states, values.tolist()))


def _jsonable(value: object) -> object:
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None  # adding 0 takes the sign off −0
    if value is None or isinstance(value, str | int):
        return value
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, without importing it
        return _jsonable(value.tolist())
    if isinstance(value, Mapping):
        from tabrl._core.labels import text_of

        return {text_of(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_jsonable(item) for item in value]
    return str(value)


def draw(result: Drawable, path: Path) -> None:
    from matplotlib.figure import Figure

    from tabrl.display.style import save_figure

    figure = Figure(figsize=(8, 5.5), layout="constrained")
    result.plot(figure.add_subplot())
    save_figure(figure, path, dpi=150)
    say(f"Wrote {path}.")
