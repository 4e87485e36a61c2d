"""The sheets of a workbook that hold costs, rewards or measures beside the transitions."""

import functools
import re
from collections.abc import Sequence

from tabrl._core.aliases import TableLike, UserInput
from tabrl._core.paths import as_path
from tabrl.errors import InputError, listing
from tabrl.io.tables.columns import Column
from tabrl.io.tables.reader import Sheet, sheets_of, split_sheet
from tabrl.model.build.columns import UNITS
from tabrl.model.build.layouts import Part

_SHEET_OF = {
    "cost": re.compile(r"(?<![^\W_])costs?(?![^\W_])", re.IGNORECASE),
    "reward": re.compile(r"(?<![^\W_])(reward|payoff)s?(?![^\W_])", re.IGNORECASE),
}


class Workbook:
    """The other sheets of the source, if it is a workbook, which may hold costs or measures."""

    def __init__(self, source: TableLike) -> None:
        self.source = source
        self.used: set[str] = set()

    @functools.cached_property
    def sheets(self) -> list[str]:
        return sheets_of(self.source)

    def resolved(self, given: UserInput) -> UserInput:
        """Return the source that an argument names, which may be one of these sheets."""
        if isinstance(given, str) and given in self.sheets:
            given = Sheet(self.source, given)
        file, options = split_sheet(given, {})
        if options.get("sheet") and self.sheets and as_path(file) == as_path(self.source):
            self.used.add(str(options["sheet"]))
        return given

    def named(self, name: str) -> list[str]:
        """Return the sheets whose names say that they hold an amount."""
        if name in _SHEET_OF:
            return list(filter(_SHEET_OF[name].search, self.sheets))
        column = Column(name, "number", f"{name.replace(' ', '')}s")
        return [sheet for sheet in self.sheets if column.rank(sheet) is not None]

    def reserved(self, amounts: Sequence[str]) -> list[str]:
        """Return the sheets that may look like matrices, but are in use or hold some amounts."""
        return [*self.used, *(sheet for name in amounts for sheet in self.named(name))]

    def sheet(self, name: str) -> Sheet | None:
        """Return the sheet of an amount, if there is one."""
        sheets = self.named(name)
        if len(sheets) > 1:
            raise InputError(
                f"{self.source} has several sheets for the {name}: {listing(sheets)}. Keep one, or "
                "give the name of one to costs=, rewards= or measures=."
            )
        self.used.update(sheets)
        return Sheet(self.source, sheets[0]) if sheets else None

    def unit(self, part: Part, measures: Sequence[str]) -> str:
        """Return whether the sheets hold rewards or costs."""
        present = [unit for unit in UNITS if self.named(unit)]
        units = [unit for unit in present if unit not in measures] or present
        if len(units) == 1:
            return units[0]
        if units:
            raise InputError(
                f"{self.source} has sheets for both rewards and costs. Combine them, or choose "
                f"one, as in costs={self.named('cost')[0]!r}."
            )
        raise InputError(
            f"{part.table.name} has no column for reward or cost. Add one, or say which it is, as "
            "in columns={'reward': 'Your header'}. If they are kept apart, give costs= or rewards= "
            "a file, the name of a sheet, or one number."
        )

    def notes(self, parts: Sequence[Part]) -> tuple[str, ...]:
        """Name the sheets that were not read, if the model came from several."""
        if len(parts) == 1 and not self.used:
            return ()
        read = self.used | {part.table.cells.sheet for part in parts}
        unused = [name for name in sheets_of(self.source, with_hidden=True) if name not in read]
        if not unused:
            return ()
        return (f"Sheets that were not used: {listing(unused, 40)}.",)
