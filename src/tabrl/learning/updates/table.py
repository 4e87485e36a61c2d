"""What ``first_updates`` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.labels import Labels, text_of
from tabrl._core.summary import Printable, Summary
from tabrl.io.archive.saveable import Stored

if TYPE_CHECKING:
    import polars as pl

type Row = dict[str, UserInput]

MOST_STEPS_SHOWN = 100  # by default, since an episode can be long
LABELS = "state", "action", "next_state", "next_action"
# The type of each column, or None for labels.
TRANSITION = {
    "state": None,
    "action": None,
    "reward": float,
    "next_state": None,
    "next_action": None,
    "terminated": bool,
}
NUMBERS = dict.fromkeys(("target", "error", "step_size", "before", "after"), float)
PLACE = {"step": int, "episode": int, "cause": str, "table": str, "taken_at": int}
COLUMNS: dict[str, UserInput] = PLACE | TRANSITION | NUMBERS


@dataclass(frozen=True, eq=False, repr=False)
class Updates(Printable, Stored):
    """The first updates of a run, in the source's units.

    Where a row has them, ``after = before + step_size × error``. Steps and episodes count from 1.

    Attributes:
        method: The method with its settings, as text.
        discount: That of the targets.
        seed: With it, ``learn`` makes these same updates.
        rows: A dict for each update, with the columns of ``to_frame``.
        steps: A dict for each step taken so far, from which longer returns can be worked out.
        in_costs: Whether the rewards and values are costs.
        notes: Sentences on how to read the rows.
    """

    method: str
    discount: float
    seed: int
    rows: list[Row]
    steps: list[Row]
    in_costs: bool = False
    notes: tuple[str, ...] = ()

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the updates.

        Returns:
            The columns ``step, episode, cause, table, taken_at, state, action, reward, next_state,
            next_action, terminated, target, error, step_size, before, after``, with ``cost`` in
            place of ``reward`` for costs. A cell that does not apply is null.
        """
        import polars as pl

        columns = {}
        for name, kind in COLUMNS.items():
            name = self._in_units(name)
            cells = [row[name] for row in self.rows]
            columns[name] = _label_column(cells) if kind is None else pl.Series(cells, dtype=kind)
        return pl.DataFrame(columns)

    def describe(self, rows: int | None = None) -> Summary:
        """Lay the updates out, without the columns that say nothing here.

        Args:
            rows: The most rows to show. By default all of them.

        Returns:
            The updates and, if some need more than their own rows to be checked, the steps too.
        """
        sections = []
        if any(map(_uses_other_steps, self.rows)):
            most = max(len(self.rows), MOST_STEPS_SHOWN) if rows is None else rows
            sections.append(_summary("The steps taken", {}, self.steps, most))
        facts = {"discount": self.discount, "seed": self.seed}
        own = _summary(f"First updates of {self.method}", facts, self.rows, rows)
        return replace(own, notes=self.notes, sections=sections)

    def _in_units(self, name: str) -> str:
        return "cost" if name == "reward" and self.in_costs else name


def _summary(title: str, facts: Mapping[str, object], rows: list[Row], most: int | None) -> Summary:
    names = [name for name in rows[0] if _says_something(name, rows)] if rows else []
    cells = [[_cell(row, name) for name in names] for row in rows[:most]]
    return Summary(title, facts, [name.replace("_", " ") for name in names], cells, len(rows))


def _uses_other_steps(row: Row) -> bool:
    if row["cause"] == "step":
        return bool(row["taken_at"] != row["step"])
    return row["cause"] != "trace" and row["terminated"] is None


def _says_something(name: str, rows: Sequence[Row]) -> bool:
    if name == "cause":
        return any(row[name] != "step" for row in rows)
    if name == "taken_at":
        return any(row[name] not in (None, row["step"]) for row in rows)
    return name != "terminated" and any(row[name] is not None for row in rows)


def _cell(row: Row, name: str) -> object:
    value = row[name]
    if name in LABELS and value is not None:
        value = text_of(value)
    if name == "next_state" and row["terminated"]:
        return "end" if value in (None, "end") else f"{value}, end"
    return value


def _label_column(labels: Sequence[UserInput]) -> "pl.Series":
    import polars as pl

    from tabrl.io.tables.labels import label_column

    distinct = Labels(dict.fromkeys(label for label in labels if label is not None))
    if not len(distinct):
        return pl.Series(labels, dtype=pl.String)
    positions = [None if label is None else distinct.index(label) for label in labels]
    return label_column(distinct, np.arange(len(distinct))).gather(
        pl.Series(positions, dtype=pl.Int64)
    )
