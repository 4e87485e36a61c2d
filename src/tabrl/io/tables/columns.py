"""The columns that a kind of table asks for, and how they are found under the headers that people write."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from tabrl.errors import InputError, listing, suggestion

HEADER_ROWS = 100  # the header must be among this many rows at the top
MOST_COLUMNS = 16_384  # as in Excel


class ReadOptions(TypedDict, total=False):
    """What every reader of tables takes."""

    # Tabrl's name → a header, a list of headers (one label in parts), or None.
    columns: Mapping[str, Any] | None
    encoding: str | None  # of a text file; UTF-8 by default
    sheet: str | None  # of a workbook; by default the one that has the columns
    decimal: str | None  # "." or ","; by default the one that the numbers show
    # "keep" or "merge" labels such as Worn and worn; by default they are refused.
    spellings: str | None


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["label", "number", "time", "flag"] = "label"
    synonyms: str = ""  # separated by spaces
    required: bool = False

    @functools.cached_property
    def _keys(self) -> list[str]:
        return [_key(name) for name in (self.name, *self.synonyms.split())]

    def rank(self, header: str) -> int | None:
        """Return how well a header names this column (0 is best), or ``None``. Units in brackets may follow it."""
        for rank, key in (0, _key(header)), (2, _key_without_unit(header)):
            if key in self._keys:
                return rank + (key != self._keys[0])
        return None


STATE = Column(
    "state",
    "label",
    "s states from from_state state_from current_state idstatefrom obs observation observations",
    required=True,
)
ACTION = Column("action", "label", "a actions act decision idaction", True)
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

Places = dict[str, list[int]]  # the positions in the header of each column that was found


class Borrowed(dict[str, Any]):
    """A ``columns=`` that was meant for another table. Each entry counts only if this one has its headers too."""


class Wanted:
    """The columns of one kind of table, with the caller's own names for them."""

    def __init__(
        self,
        columns: Sequence[Column],
        renamed: Mapping[str, Any] | None,
        *,
        rows: bool = True,
    ) -> None:
        self.columns = {column.name: column for column in columns}
        self.rows = rows  # false where the header is enough
        self.renamed: dict[str, list[str]] = {}
        self.borrowed = isinstance(renamed, Borrowed)
        if not isinstance(renamed, Mapping | None):
            raise InputError(
                f"columns= must be a mapping such as {{'state': 'Condition'}}, not {renamed!r}."
            )
        for ours, theirs in (renamed or {}).items():
            if ours not in self.columns and isinstance(theirs, str) and theirs in self.columns:
                ours, theirs = theirs, ours  # written the other way round, as for DataFrame.rename
            if ours not in self.columns:
                raise InputError(
                    f"columns= has the key {ours!r}, but this table's columns are {listing(self.columns, 20)}."
                    + suggestion(ours, self.columns)
                )
            parts = (
                theirs if isinstance(theirs, list | tuple) else [] if theirs is None else [theirs]
            )
            if len(parts) > 1 and self.columns[ours].kind not in ("label", "time"):
                raise InputError(f"columns= must give one column for {ours}, not {theirs!r}.")
            self.renamed[ours] = list(map(str, parts))

    def holds_labels(self, name: str) -> bool:
        return self.columns[name].kind == "label"

    def candidates(self, header: Sequence[str]) -> dict[str, list[list[int]]]:
        """Return, for each part of each column, the positions of the headers that name it best."""
        found = {
            name: [
                _best(0 if h == part else 1 if _key(h) == _key(part) else None for h in header)
                for part in parts
            ]
            for name, parts in self.renamed.items()
        }
        if self.borrowed:
            found = {name: parts for name, parts in found.items() if parts and all(parts)}
        taken = {j for parts in found.values() for part in parts for j in part}
        distinct = set(header)
        for name, column in self.columns.items():
            if name not in found:
                ranks = {h: column.rank(h) for h in distinct}
                found[name] = [
                    _best(None if j in taken else ranks[h] for j, h in enumerate(header))
                ]
        return found

    def missing(self, header: Sequence[str]) -> list[str]:
        """Return the required columns that a header lacks."""
        found = self.candidates(header)
        return [
            name
            for name, column in self.columns.items()
            if column.required and not all(found[name] or [[]])
        ]

    def choose(self, headers: Iterable[tuple[Any, Sequence[str]]]) -> tuple[Any, Sequence[str]]:
        """Return the first (place, header) that has all required columns, or else the one that comes nearest."""
        nearest: tuple[Any, Sequence[str]] = (None, [])
        least = (len(self.columns) + 1, 0)
        for place, header in headers:
            if len(header) > MOST_COLUMNS:
                return place, header  # to be refused by `places`
            missing = self.missing(header)
            if not missing:
                return place, header
            if (distance := (len(missing), -sum(map(bool, header)))) < least:
                nearest, least = (place, header), distance
        return nearest

    def places(self, header: Sequence[str], source: str) -> Places:
        """Find each column in a header, or say which is missing, repeated or misspelt."""
        if len(header) > MOST_COLUMNS:
            raise InputError(
                f"{source} has {len(header):,} columns, past the limit of {MOST_COLUMNS:,}. Keep those that are "
                "needed. If it is a matrix of probabilities, give it to MDP.from_arrays."
            )
        if not any(header):
            raise InputError(f"{source} is empty.")
        found = self.candidates(header)
        shown = f"Its columns are {listing((h[:40] for h in header if h), 20)}."
        for name, given in self.renamed.items():
            for theirs, positions in zip(given, found[name]):
                if not positions:
                    raise InputError(
                        f"{source} has no column {theirs!r}.{suggestion(theirs, header)} {shown}"
                    )
        if missing := self.missing(header):
            raise InputError(
                f"{source} has no column for {', '.join(missing)}. {shown} Add a header that names them, or say which "
                f"is which, as in columns={{{missing[0]!r}: 'Your header'}}."
            )
        used = {j for parts in found.values() for part in parts for j in part}
        spare = {_key(h): h for j, h in enumerate(header) if j not in used}
        for name, parts in found.items():
            if repeated := [header[j] for part in parts if len(part) > 1 for j in part]:
                raise InputError(
                    f"{source} has several columns for {name}: {listing(repeated)}. Rename or remove all but one, or "
                    "choose with columns=."
                )
            if (
                parts == [[]]
                and len(name) > 6
                and (near := difflib.get_close_matches(_key(name), spare, 1, 0.85))
            ):
                raise InputError(
                    f"{source} has a column {spare[near[0]]!r} that looks like {name}. Rename it, or pass "
                    f"columns={{{name!r}: {spare[near[0]]!r}}} to use it or columns={{{name!r}: None}} to ignore it."
                )
        return {
            name: [part[0] for part in parts]
            for name, parts in found.items()
            if parts and all(parts)
        }


@functools.lru_cache(4 * MOST_COLUMNS)
def _key(header: str) -> str:
    return re.sub(r"[\s_.:\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", header)).casefold()


@functools.lru_cache(4 * MOST_COLUMNS)
def _key_without_unit(header: str) -> str:
    return _key(re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", header))


def _best(ranks: Iterable[int | None]) -> list[int]:
    ranked = {j: rank for j, rank in enumerate(ranks) if rank is not None}
    best = min(ranked.values(), default=0)
    return [j for j, rank in ranked.items() if rank == best]
