"""How results print: a title, a few facts and the top of a table, in a terminal or a notebook."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

ROWS_SHOWN = 20


def cell(value: Any) -> str:
    """Show one value briefly, with no character that could steer a terminal."""
    if isinstance(value, float):
        return f"{value + 0.0:.7g}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)


@dataclass(frozen=True)
class Summary:
    """What a result shows of itself. ``rows`` are the first of ``total_rows``, and ``notes`` are sentences."""

    title: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    total_rows: int = 0
    notes: Sequence[str] = ()

    def _footer(self) -> list[str]:
        hidden = self.total_rows - len(self.rows)
        return [f"… and {hidden:,} more rows"] * (hidden > 0) + list(self.notes)

    def text(self) -> str:
        lines = [
            self.title,
            *_aligned([[f"  {name}", cell(value)] for name, value in self.facts.items()], set()),
        ]
        if self.rows:
            numeric = {
                j for row in self.rows for j, value in enumerate(row) if isinstance(value, float)
            }
            lines += [
                "",
                *_aligned([list(map(cell, row)) for row in (self.columns, *self.rows)], numeric),
            ]
        return "\n".join(lines + [""] * bool(self.notes) + self._footer())

    def html(self) -> str:
        def row(tag: str, values: Sequence[Any]) -> str:
            return (
                "<tr>"
                + "".join(f"<{tag}>{html.escape(cell(value))}</{tag}>" for value in values)
                + "</tr>"
            )

        parts = [f"<p><strong>{html.escape(self.title)}</strong></p>"]
        if self.facts:
            parts.append(
                f"<table>{''.join(row('td', fact) for fact in self.facts.items())}</table>"
            )
        if self.rows:
            parts.append(
                f"<table>{row('th', self.columns)}{''.join(row('td', values) for values in self.rows)}</table>"
            )
        return "".join(parts + [f"<p>{html.escape(line)}</p>" for line in self._footer()])


def _aligned(rows: list[list[str]], to_right: set[int]) -> list[str]:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows)]

    def padded(j: int, text: str) -> str:
        padding = " " * (widths[j] - cell_len(text))
        return padding + text if j in to_right else text + padding

    return ["  ".join(padded(j, text) for j, text in enumerate(row)).rstrip() for row in rows]


class Printable:
    """Prints as its ``describe()``."""

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise this object, with at most ``rows`` rows of its table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.describe().text()

    def _repr_html_(self) -> str:
        return self.describe().html()
