"""The options that say how to read a file."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Self

from cyclopts import Parameter

from tabrl._core.aliases import UserInput
from tabrl._core.paths import SHEET, as_path
from tabrl.cli.options.scripts import SCRIPT
from tabrl.errors import InputError

type Keywords = dict[str, UserInput]  # for a function of the library
type _Bins = int | list[float]  # how many, or their edges

Repeated = Annotated[tuple[str, ...], Parameter(show_default=False, metavar="STR")]
POLICY_OPTIONS = ("policy_columns", "policy_encoding")  # for a second table, not the source
COMPOSITE_COLUMNS = ("state", "next_state", "action", "step")  # which several headers may make up

_MATRIX = re.compile(r"(?P<action>[^=,/\\:]+)=(?P<file>[^=]+\.[^=]+)")
_COMMA_BEFORE_KEY = re.compile(r",(?=[^,=]+=)")
_COMMA_BEFORE_NAME = re.compile(r",(?=\s*\w+=)")
_PLUS_BETWEEN_HEADERS = re.compile(r"\+(?![^(\[]*[)\]])(?=.)")  # not in brackets, nor at the end


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """For any table."""

    columns: Repeated = ()
    """The header of a column, as in state=Condition or state=Age+Size. Repeat it for others.
    For a table without a header, list them all: state,action,next_state,probability."""
    rewards: str | None = None
    """Rewards that are kept apart: a file, a sheet, or one number."""
    costs: str | None = None
    """Costs that are kept apart: a file, a sheet, or one number."""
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

    def reading(self) -> Keywords:
        """Return the options that were given, as ``from_table`` takes them."""
        options = {
            "encoding": self.encoding,
            "sheet": self.sheet,
            "decimal": self.decimal,
            "spellings": self.spellings,
            "columns": _listed(self.columns) or _headers(self.columns),
        }
        return {name: value for name, value in options.items() if value}

    def amounts(self) -> Keywords:
        """Return the rewards or costs that are kept apart, if any were given."""
        given = {"rewards": self.rewards, "costs": self.costs}
        return {name: _number_or_file(text) for name, text in given.items() if text is not None}

    def declared(self) -> Keywords:
        """Return the options that were given, and that only a log takes."""
        return {}

    def beside(self, spec: str, *names: str) -> tuple[str, Keywords]:
        """Return the file and options of a second table, which may share the named columns."""
        from tabrl.io.tables.columns import Borrowed

        file, own = with_sheet(spec, FileOptions(encoding=self.policy_encoding or self.encoding))
        if _listed(self.policy_columns):
            return file, own.reading() | {"columns": _listed(self.policy_columns)}
        headers = {} if _listed(self.columns) else _headers(self.columns)
        headers |= _headers(self.policy_columns)
        shared = {name: headers[name] for name in names if name in headers}
        return file, own.reading() | {"columns": Borrowed(shared)}

    def overridden_by(self, other: Self | None) -> Self:
        """Return these options, with those that were given in ``other`` put in their place."""
        if other is None:
            return self
        defaults = {option.name: option.default for option in fields(other)}
        given = {name: value for name, value in vars(other).items() if value != defaults[name]}
        return replace(self, **given)


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class SourceOptions(FileOptions):
    """For a model's table."""

    start: str | None = None
    """The state in which episodes start, or the share of each, as in good=0.7,worn=0.3."""
    terminal: Repeated = ()
    """A state that ends the episode. Repeat it for others."""
    terminal_reward: str | None = None
    """Whether the rewards on the rows of terminal states are paid once, or ignored."""
    normalize: bool = False
    """Rescale each pair's probabilities to sum to 1, as counts need."""

    def start_shares(self) -> UserInput:
        """Return the start as ``from_table`` takes it."""
        shares = entries_of([self.start or ""])
        if len(shares) < 2 or not all(spells_number(share) for _, share in shares):
            return self.start
        if len(dict(shares)) < len(shares):
            raise InputError(f"--start names a state twice: {self.start}.")
        return {state: float(share) for state, share in shares}


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class LogFileOptions(FileOptions):
    """For a log's table."""

    endings: str | None = None
    """What a log's unmarked last rows mean: terminated, truncated, or calendar (cut at the log's
    last time)."""
    horizon: Annotated[float | None, Parameter(metavar="N")] = None
    """The task of a log ends after this many steps."""
    one_step: bool = False
    """Each row of a log is an episode."""
    gaps: str | None = None
    """Where a log skips a step, cut the episode or ignore it."""
    action_before: Annotated[bool | None, Parameter(negative="--no-action-before")] = None
    """Each row of a log holds the action and reward that led to its state."""
    bins: Annotated[Repeated, Parameter(allow_leading_hyphen=True)] = ()
    """Group a log's numeric states: 10 bins, the edges 0,1.5,4, or either for one column, as in
    Age=18,65."""

    def declared(self) -> Keywords:
        options = {name: getattr(self, name) for name in LogFileOptions.__annotations__}
        options["one_step"] = self.one_step or None
        options["bins"] = _bins(self.bins)
        return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class AnySourceOptions(SourceOptions, LogFileOptions):
    """For a command that takes a model or a log."""


def path_of(spec: str | Path) -> Path:
    """Return the file that an argument would read."""
    match = SCRIPT.fullmatch(str(spec)) or SHEET.fullmatch(str(spec))
    return as_path(match["file"] if match else spec)


def entries_of(given: Iterable[str]) -> list[tuple[str, str]]:
    """Split texts such as "a=1,b=2,3" into names and values. A value is empty without "="."""
    items = (item for each in given for item in _COMMA_BEFORE_KEY.split(each))
    parts = (item.rpartition("=") if "=" in item else (item, "", "") for item in items)
    return [(name.strip(), value.strip()) for name, _, value in parts]


def matrices_of(spec: str) -> dict[str, str]:
    """Return the file of each action in "run=run.csv,fix=fix.csv", or none for any other spec."""
    items = _COMMA_BEFORE_KEY.split(spec)
    if not all(map(_MATRIX.fullmatch, items)) or os.path.exists(path_of(spec)):  # noqa: PTH110
        return {}
    files = dict(entries_of([spec]))
    if len(files) < len(items):
        raise InputError(f"{spec} names an action twice.")
    return files


def files_read(spec: str, options: FileOptions | None) -> list[str | None]:
    """Return the files that a source and its options name, none of which may be overwritten."""
    options = options or FileOptions()
    return [spec, *matrices_of(spec).values(), options.rewards, options.costs]


def with_sheet[Options: FileOptions](spec: str, options: Options) -> tuple[str, Options]:
    """Move the sheet of ``book.xlsx:Sheet`` into the options."""
    match = SHEET.fullmatch(spec)
    if match is None:
        return spec, options
    return match["file"], replace(options, sheet=match["sheet"])


def spells_number(text: str) -> bool:
    """Whether an argument is a number, and so names no file."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def _number_or_file(text: str) -> float | str:
    return float(text) if spells_number(text) else text


def _listed(given: tuple[str, ...]) -> list[str | None]:
    """Read "state,action,,cost", the columns of a table without a header, or else return none."""
    if len(given) != 1 or "=" in given[0] or "," not in given[0]:
        return []
    return [name.strip() or None for name in given[0].split(",")]


def _bins(given: tuple[str, ...]) -> _Bins | dict[str, _Bins] | None:
    """Read "10" as a number of bins, and "0.5", "10,20" or "10," as edges."""
    by_header: dict[str, _Bins] = {}
    for item in given:
        header, _, text = item.rpartition("=")
        try:
            edges = [float(edge) for edge in text.removesuffix(",").split(",")]
        except ValueError:
            raise InputError(f"--bins takes 10, 0,1.5,4 or Age=18,65, not {item!r}.") from None
        by_header[header] = int(text) if text.isdecimal() else edges
    if "" not in by_header:
        return by_header or None
    if len(given) > 1:
        raise InputError("With several --bins, each needs its column, as in Age=18,65.")
    return by_header[""]


def _headers(given: tuple[str, ...]) -> dict[str, str | list[str] | None]:
    """Read "state=Age+Size,action=Do". A name without a header is a column to ignore."""
    headers: dict[str, str | list[str] | None] = {}
    for item in (item for each in given for item in _COMMA_BEFORE_NAME.split(each)):
        name, equals, header = map(str.strip, item.partition("="))
        if not equals:
            raise InputError(f"--columns takes NAME=HEADER, as in state=Condition, not {item!r}.")
        parts = _PLUS_BETWEEN_HEADERS.split(header)
        if name in COMPOSITE_COLUMNS and len(parts) > 1:
            headers[name] = parts
        else:
            headers[name] = header or None
    return headers
