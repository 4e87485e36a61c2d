"""The rows of a log's table, while they are put in order and made whole."""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._core.labels import Labels
from tabrl._core.resources import in_threads
from tabrl.errors import InputError
from tabrl.io.tables.codes import Codes
from tabrl.io.tables.reader import Table
from tabrl.model.horizon import step_numbers
from tabrl.model.pairs import pairs_shown

THREADED = 100_000  # rows from which threads save more than they cost


@dataclass(frozen=True)
class LogRows:
    """Each array has an entry for each row. An empty cell is −1 among labels, and else NaN."""

    table: Table
    states: Labels
    actions: Labels
    origin: Integers  # the row of the table
    state: Codes
    action: Codes
    reward: Floats
    next_state: Codes | None
    terminated: Flags  # false throughout if there is no such column, as is the next
    truncated: Flags
    behavior_prob: Floats | None
    time: Floats | None  # the step column
    last: Flags | None = None  # of its episode; None if the rows are separate transitions
    is_cut_by_calendar: bool = False  # every row of the last time is cut, even if it truly ended
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.state)

    def take(self, which: Flags | Integers) -> Self:
        """Return some of the rows, or all in another order."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        names = [name for name, column in columns.items() if isinstance(column, np.ndarray)]
        gathered = in_threads(
            lambda name: columns[name][which],
            names,
            worth_it=len(self) > THREADED,
        )
        taken: dict[str, Any] = dict(zip(names, gathered))
        return replace(self, **taken)

    def up_to(self, stops: Flags) -> Self:
        """Return the rows of each episode up to the first that ``stops`` marks, now its last."""
        earlier_stops: Integers = np.cumsum(stops) - stops
        in_earlier_episodes = np.repeat(earlier_stops[self.first_row[:-1]], np.diff(self.first_row))
        return replace(self, last=self.is_last | stops).take(earlier_stops == in_earlier_episodes)

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def fault(self, faulty: Flags, text: str, span: int = 1) -> InputError:
        """Return the error for the first faulty row, naming ``span`` rows from there."""
        first = int(faulty.argmax())
        return InputError(f"{self.table.where(self.origin[first : first + span])}: {text}")

    @property
    def is_last(self) -> Flags:
        """Whether nothing is known to follow a row, as for each of separate transitions."""
        return np.ones(len(self), np.bool_) if self.last is None else self.last

    @property
    def is_first(self) -> Flags:
        return np.roll(self.is_last, 1)

    @property
    def flagged(self) -> Flags:
        return self.terminated | self.truncated

    @functools.cached_property
    def first_row(self) -> Integers:
        return np.append(0, np.flatnonzero(self.is_last) + 1)

    @functools.cached_property
    def step(self) -> Integers:
        return step_numbers(self.first_row)

    @functools.cached_property
    def pair(self) -> Indices:
        return pairs_shown(self.states, self.actions, self.state, self.action)[1]

    @functools.cached_property
    def acted_in(self) -> Flags:
        """(states + 1,) whether a state has a row, and last an entry for an empty cell."""
        return np.bincount(self.state, minlength=len(self.states) + 1) > 0

    @property
    def following(self) -> Codes:
        """The state of the episode's next row, or −1."""
        return np.where(self.is_last, -1, np.roll(self.state, -1)).astype(np.int32, copy=False)

    @property
    def is_chained(self) -> bool:
        """Whether the next states can show that one row does not follow another."""
        return self.next_state is not None and int(self.acted_in.sum()) > 1


def kinds_of(*columns: NDArray[np.generic] | None) -> Integers:
    """Return (rows,) codes from 0 of the distinct combinations of some columns."""
    kind = np.zeros(1, np.int64)
    for column in columns:
        if column is not None:
            values, code = np.unique(column, return_inverse=True)
            kind = np.unique(kind * len(values) + code, return_inverse=True)[1]
    return kind
