"""The columns that a kind of table asks for, and how they are found under people's headers."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypedDict

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError, listing, suggestion

HEADER_ROWS = 100  # the header must be among this many rows at the top
MOST_COLUMNS = 16_384  # as in Excel
# A spare header that is this like an optional column's name, by difflib's ratio, is taken for a
# slip. That is about one letter in seven, so shorter names are not compared.
MISSPELT_SIMILARITY = 0.85
SHORTEST_MISSPELT = 7


class ReadOptions(TypedDict, total=False):
    """What every reader of tables takes.

    Attributes:
        columns: For some of tabrl's columns: a header, a list of headers for a label in parts, or
            ``None`` to ignore it. For a table without a header, a list of its columns in order.
        encoding: That of a text file. By default UTF-8, or what its byte-order mark says.
        sheet: That of a workbook. By default the one that has the columns.
        decimal: The decimal mark, "." or ",". By default the one that the numbers show.
        spellings: Whether to "keep" or "merge" labels such as Worn and worn. By default they are
            refused.
    """

    columns: Mapping[str, UserInput] | Sequence[str | None] | None
    encoding: str | None
    sheet: str | None
    decimal: str | None
    spellings: str | None


class MissingColumnsError(InputError):
    """A table lacks the columns that were asked for, so it may be of another layout."""


class Match(IntEnum):
    """How well a header names a column, from best to worst."""

    LITERAL = 0
    NAME = 1
    SYNONYM = 2
    NAME_WITH_UNIT = 3
    SYNONYM_WITH_UNIT = 4


@dataclass(frozen=True)
class Column:
    """A column that a kind of table asks for."""

    name: str
    kind: Literal["label", "number", "time", "flag"] = "label"
    synonyms: str = ""  # separated by spaces
    required: bool = False
    unless: str | None = None  # a column that may stand in for a required one
    is_users: bool = False  # whether the user gave its name, which may then be the misspelt one

    @functools.cached_property
    def _keys(self) -> list[str]:
        return [_key(name) for name in (self.name, *self.synonyms.split())]

    def rank(self, header: str) -> Match | None:
        """Return how well a header names this column, if at all. A unit in brackets may follow."""
        key = _key(header)
        if key in self._keys:
            return Match.NAME if key == self._keys[0] else Match.SYNONYM
        key = _key_without_unit(header)
        if key in self._keys:
            return Match.NAME_WITH_UNIT if key == self._keys[0] else Match.SYNONYM_WITH_UNIT
        return None


STATE = Column(
    "state",
    "label",
    "s states from from_state state_from current_state idstatefrom obs observation observations",
    required=True,
)
ACTION = Column("action", "label", "a actions act decision idaction", required=True)
NEXT_STATE = Column(
    "next_state",
    "label",
    "sp s' s2 next to to_state state_to new_state idstateto s_next next_states next_obs new_obs "
    "next_observation next_observations",
)
PROBABILITY = Column(
    "probability", "number", "p prob probs pr probabilities transition_probability chance"
)
REWARD = Column("reward", "number", "r rewards payoff")
COST = Column("cost", "number", "costs")
TERMINATED = Column(
    "terminated",
    "flag",
    "terminal terminals terminations terminateds done dones ends is_terminal",
)

type Places = dict[str, list[int]]  # for each column found, the position of each of its parts
type Candidates = dict[str, list[list[int]]]  # for each part, all positions that name it best


class Borrowed(dict[str, UserInput]):
    """A ``columns=`` meant for another table. An entry counts only if this one has its headers."""


class Wanted:
    """The columns of one kind of table, with the caller's own names for them.

    Attributes:
        columns: The columns, by name.
        renamed: The caller's header for each part of some columns. One to ignore has no parts.
        borrowed: Whether those headers were meant for another table.
        given_header: The caller's names for all columns of a table that has no header.
        rows: False where the header is enough.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        renamed: Mapping[str, UserInput] | Sequence[str | None] | None,
        *,
        rows: bool = True,
    ) -> None:
        self.given_header: list[str] | None = None
        if isinstance(renamed, list | tuple) and len(renamed) > 1:
            self.given_header = [str(name or "") for name in renamed]
            renamed = None
        if not isinstance(renamed, Mapping | None):
            raise InputError(
                "columns= must be a mapping such as {'state': 'Condition'}, or list all columns of "
                f"a table without a header, not {renamed!r}."
            )
        self.columns = {column.name: column for column in columns}
        entries = (renamed or {}).items()
        self.renamed = dict(self._renaming(ours, theirs) for ours, theirs in entries)
        self.borrowed = isinstance(renamed, Borrowed)
        self.rows = rows

    def _renaming(self, ours: str, theirs: UserInput) -> tuple[str, list[str]]:
        """Check one entry of ``columns=``, and return the column's name and its headers."""
        if ours not in self.columns and isinstance(theirs, str) and theirs in self.columns:
            ours, theirs = theirs, ours  # written the other way round, as for DataFrame.rename
        if ours not in self.columns:
            raise InputError(
                f"columns= has the key {ours!r}, but this table's columns are "
                f"{listing(self.columns, 20)}.{suggestion(ours, self.columns)}"
            )
        if theirs is None:
            return ours, []
        parts = theirs if isinstance(theirs, list | tuple) else [theirs]
        if len(parts) > 1 and self.columns[ours].kind not in ("label", "time"):
            raise InputError(f"columns= must give one column for {ours}, not {theirs!r}.")
        return ours, list(map(str, parts))

    def holds_labels(self, name: str) -> bool:
        """Whether a column is read as labels."""
        return self.columns[name].kind == "label"

    def candidates(self, header: Sequence[str]) -> Candidates:
        """Return, for each part of each column, the positions of the headers that name it best."""
        found = {
            name: [_positions_of(part, header) for part in parts]
            for name, parts in self.renamed.items()
        }
        if self.borrowed:
            found = {name: parts for name, parts in found.items() if _is_found(parts)}
        taken = _all_positions(found)
        distinct = set(header)
        for name, column in self.columns.items():
            if name not in found:
                rank_of = {text: column.rank(text) for text in distinct}
                ranks = (None if j in taken else rank_of[text] for j, text in enumerate(header))
                found[name] = [_best(ranks)]
        return found

    def missing(self, header: Sequence[str]) -> list[str]:
        """Return the required columns that a header lacks."""
        found = self.candidates(header)
        present = {name for name, parts in found.items() if _is_found(parts)}
        required = [column for column in self.columns.values() if column.required]
        return [each.name for each in required if present.isdisjoint((each.name, each.unless))]

    def choose[Place](
        self, headers: Iterable[tuple[Place, Sequence[str]]]
    ) -> tuple[Place | None, Sequence[str]]:
        """Return the first (place, header) with all required columns, or else the nearest to it.

        With a ``given_header``, the place is that of the first row of data.
        """
        if self.given_header is not None:
            return self._first_row(headers, self.given_header)
        nearest: tuple[Place | None, Sequence[str]] = (None, [])
        least_distance = (len(self.columns) + 1, 0)
        for place, header in headers:
            if len(header) > MOST_COLUMNS:
                return place, header  # to be refused by `places`
            missing = self.missing(header)
            if not missing:
                return place, header
            filled_cells = sum(map(bool, header))
            distance = (len(missing), -filled_cells)
            # A cell such as "S" or "A" names a column by chance, in a row that is plainly data.
            is_data = filled_cells <= -least_distance[1] and any(t[:1].isdigit() for t in header)
            if distance < least_distance and not is_data:
                nearest = (place, header)
                least_distance = distance
        return nearest

    def _first_row[Place](
        self, rows: Iterable[tuple[Place, Sequence[str]]], header: list[str]
    ) -> tuple[Place | None, Sequence[str]]:
        """Return the first row that is no title, and the header padded to its width."""
        for place, row in rows:
            if len(row) >= len(header) and sum(map(bool, row)) > 1:
                return place, [*header, *[""] * (len(row) - len(header))]
        raise InputError(
            f"columns= lists {len(header)} columns, {listing(header, 20)}, but no row has so many."
        )

    def places(self, header: Sequence[str], source: str) -> Places:
        """Find each column in a header, or say which is missing, repeated or misspelt."""
        if len(header) > MOST_COLUMNS:
            raise InputError(
                f"{source} has {len(header):,} columns, past the limit of {MOST_COLUMNS:,}. Keep "
                "those that are needed. If it is a matrix of probabilities, give it to "
                "MDP.from_arrays."
            )
        if self.given_header is not None:
            header = self.given_header[: len(header)]
        if not any(header):
            raise MissingColumnsError(f"{source} is empty.")
        found = self.candidates(header)
        self._check_present(found, header, source)
        used = _all_positions(found)
        spare = {_key(text): text for j, text in enumerate(header) if j not in used}
        for name, parts in found.items():
            _check_single(name, parts, header, source)
            if parts == [[]] and not self.columns[name].is_users:
                _check_not_misspelt(name, spare, source)
        return {
            name: [part[0] for part in parts] for name, parts in found.items() if _is_found(parts)
        }

    def _check_present(self, found: Candidates, header: Sequence[str], source: str) -> None:
        shown = f"Its columns are {listing((text[:40] for text in header if text), 20)}."
        for name, given in self.renamed.items():
            for theirs, positions in zip(given, found[name]):
                if not positions:
                    hint = suggestion(theirs, header)
                    raise MissingColumnsError(f"{source} has no column {theirs!r}.{hint} {shown}")
        missing = self.missing(header)
        if missing:
            raise MissingColumnsError(
                f"{source} has no column for {', '.join(missing)}. {shown} Add a header that names "
                f"them, or say which is which, as in columns={{{missing[0]!r}: 'Your header'}}. "
                "If there is no header, list the columns, as in columns=['state', 'action', …]."
            )


def _check_single(name: str, parts: list[list[int]], header: Sequence[str], source: str) -> None:
    repeated = [header[j] for part in parts if len(part) > 1 for j in part]
    if repeated:
        raise InputError(
            f"{source} has several columns for {name}: {listing(repeated)}. Rename or remove all "
            "but one, or choose with columns=."
        )


def _check_not_misspelt(name: str, spare: dict[str, str], source: str) -> None:
    """Refuse a spare header, given by its key, that nearly spells a column that was not found."""
    if len(name) < SHORTEST_MISSPELT:
        return
    near = difflib.get_close_matches(_key(name), spare, n=1, cutoff=MISSPELT_SIMILARITY)
    if near:
        theirs = spare[near[0]]
        raise InputError(
            f"{source} has a column {theirs!r} that looks like {name}. Rename it, or pass "
            f"columns={{{name!r}: {theirs!r}}} to use it or columns={{{name!r}: None}} to ignore "
            "it."
        )


def _is_found(parts: list[list[int]]) -> bool:
    return bool(parts) and all(parts)


def _all_positions(found: Candidates) -> set[int]:
    return {j for parts in found.values() for part in parts for j in part}


def _positions_of(given: str, header: Sequence[str]) -> list[int]:
    """Return where a header has the caller's own name for a column."""

    def rank(text: str) -> Match | None:
        if text == given:
            return Match.LITERAL
        if _key(text) == _key(given):
            return Match.NAME
        return Match.NAME_WITH_UNIT if _key_without_unit(text) == _key(given) else None

    return _best(map(rank, header))


def _best(ranks: Iterable[Match | None]) -> list[int]:
    """Return the positions that share the best rank."""
    ranked = {j: rank for j, rank in enumerate(ranks) if rank is not None}
    best = min(ranked.values(), default=None)
    return [j for j, rank in ranked.items() if rank == best]


@functools.lru_cache(4 * MOST_COLUMNS)
def _key(header: str) -> str:
    """Return a header without case, spaces, joining marks or invisible characters."""
    return re.sub(r"[\s_.:\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", header)).casefold()


@functools.lru_cache(4 * MOST_COLUMNS)
def _key_without_unit(header: str) -> str:
    return _key(re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", header))
