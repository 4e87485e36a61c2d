"""The options that say how to read a file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tabrl._core.paths import as_path
from tabrl.cli.options.scripts import SCRIPT
from tabrl.errors import InputError

Repeated = Annotated[tuple[str, ...], Parameter(show_default=False, metavar="STR")]
_SHEET = re.compile(r"(.+\.xls[xm]):([^:/\\]+)", re.IGNORECASE)


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    columns: Repeated = ()
    """Say which header holds a column, as in state=Condition or state=Age+Size. Repeat it for others."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, such as cp1252."""
    sheet: str | None = None
    """The sheet of a workbook. For any file, you may write book.xlsx:Sheet instead."""
    decimal: str | None = None
    """The decimal mark, . or , where the numbers leave it in doubt."""
    spellings: str | None = None
    """Whether to keep or merge labels that differ only in case."""
    policy_columns: Repeated = ()
    """As --columns, for a policy's table whose headers are not those of the main one."""
    policy_encoding: str | None = None
    """The encoding of a policy's table, if it is not that of the main one."""

    def reading(self) -> dict[str, Any]:
        """Return the options that were given, as ``from_table`` takes them."""
        options = {
            name: getattr(self, name) for name in ("encoding", "sheet", "decimal", "spellings")
        }
        return {
            name: value
            for name, value in (options | {"columns": _headers(self.columns)}).items()
            if value
        }

    def beside(self, spec: str, *names: str) -> tuple[str, dict[str, Any]]:
        """Return the file and options for a table that goes with the main one, and may share its headers ``names``."""
        from tabrl.io.tables.columns import Borrowed

        file, own = with_sheet(spec, FileOptions(encoding=self.policy_encoding or self.encoding))
        given = _headers(self.columns) | _headers(self.policy_columns)
        return file, own.reading() | {
            "columns": Borrowed({name: given[name] for name in given.keys() & names})
        }


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class SourceOptions(FileOptions):
    start: str | None = None
    """The state in which episodes start."""
    terminal: Repeated = ()
    """A state that ends the episode. Repeat it for others."""
    terminal_reward: str | None = None
    """Whether the rewards on the rows of terminal states are paid once, or ignored."""
    normalize: bool = False
    """Rescale each pair's probabilities to sum to 1, as counts need."""


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class LogFileOptions(FileOptions):
    endings: str | None = None
    """What a log's unmarked last rows mean: terminated, truncated, or calendar (cut at the log's last time)."""
    horizon: Annotated[float | None, Parameter(metavar="N")] = None
    """The task of a log ends after this many steps."""
    one_step: bool = False
    """Each row of a log is an episode."""
    gaps: str | None = None
    """Where a log skips a step, cut the episode or ignore it."""
    action_before: Annotated[bool | None, Parameter(negative="--no-action-before")] = None
    """Each row of a log holds the action and reward that led to its state."""
    bins: Annotated[Repeated, Parameter(allow_leading_hyphen=True)] = ()
    """Group a log's numeric states: 10 bins, the edges 0,1.5,4, or either for one column, as in Age=18,65."""

    def declared(self) -> dict[str, Any]:
        """Return the options that were given, and that only a log takes."""
        options = {name: getattr(self, name) for name in LogFileOptions.__annotations__}
        options |= {"one_step": self.one_step or None, "bins": _bins(self.bins)}
        return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class AnySourceOptions(SourceOptions, LogFileOptions):
    """For a command that takes a model or a log."""


def _bins(given: tuple[str, ...]) -> Any:
    """Read 10 as a number of bins, and 0.5 or 10,20 or 10, as edges."""
    bins: dict[str, Any] = {}
    for item in given:
        header, _, text = item.rpartition("=")
        try:
            edges = [float(edge) for edge in text.removesuffix(",").split(",")]
        except ValueError:
            raise InputError(f"--bins takes 10, 0,1.5,4 or Age=18,65, not {item!r}.") from None
        bins[header] = int(text) if text.isdecimal() else edges
    if "" in bins and len(given) > 1:
        raise InputError("With several --bins, each needs its column, as in Age=18,65.")
    return bins.get("", bins or None)


def _headers(given: tuple[str, ...]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for item in (part for each in given for part in re.split(r",(?=\s*\w+=)", each)):
        ours, equals, theirs = map(str.strip, item.partition("="))
        if not equals:
            raise InputError(f"--columns takes NAME=HEADER, as in state=Condition, not {item!r}.")
        parts = (
            re.split(r"\+(?![^(\[]*[)\]])(?=.)", theirs)
            if ours in ("state", "next_state", "action", "step")
            else []
        )
        columns[ours] = parts if len(parts) > 1 else theirs or None
    return columns


def path_of(spec: str | Path) -> Path:
    """Return the file that an argument would read."""
    part = SCRIPT.fullmatch(str(spec)) or _SHEET.fullmatch(str(spec))
    return as_path(part[1] if part else spec)


def with_sheet[Options: "FileOptions"](spec: str, options: Options) -> tuple[str, Options]:
    """Move the sheet of ``book.xlsx:Sheet`` into the options."""
    book = _SHEET.fullmatch(spec)
    return (book[1], replace(options, sheet=book[2])) if book else (spec, options)
