"""How results print: a title, a few facts and the top of a table, in a terminal or a notebook."""

import html
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

ROWS_SHOWN = 20  # about one screen of a terminal


def cell(value: object) -> str:
    """Show one value briefly, with no character that could steer a terminal."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value + 0.0:.7g}"  # adding 0 turns −0 into 0
    text = str(value)
    return text if text.isprintable() else repr(text)


@dataclass(frozen=True)
class Summary:
    """What a result shows of itself."""

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()  # the first of `total_rows`
    total_rows: int = 0
    notes: Sequence[str] = ()  # whole sentences
    sections: Sequence[Summary] = ()  # further tables, which come before the notes

    def text(self) -> str:
        """Lay the summary out for a terminal."""
        facts = [[f"  {name}", cell(value)] for name, value in self.facts.items()]
        lines = [self.title, *_aligned(facts)]
        if self.rows:
            table = [list(map(cell, row)) for row in (self.columns, *self.rows)]
            lines.append("")
            lines += _aligned(table, to_right=self._numeric_columns())
        lines += self._rows_hidden()
        for section in self.sections:
            lines += ["", section.text()]
        if self.notes:
            lines += ["", *self.notes]
        return "\n".join(lines)

    def html(self) -> str:
        """Lay the summary out for a notebook."""
        parts = [f"<p><strong>{html.escape(self.title)}</strong></p>"]
        if self.facts:
            facts = "".join(_html_row("td", fact) for fact in self.facts.items())
            parts.append(f"<table>{facts}</table>")
        if self.rows:
            header = _html_row("th", self.columns)
            body = "".join(_html_row("td", row) for row in self.rows)
            parts.append(f"<table>{header}{body}</table>")
        parts += [f"<p>{html.escape(line)}</p>" for line in self._rows_hidden()]
        parts += [section.html() for section in self.sections]
        parts += [f"<p>{html.escape(line)}</p>" for line in self.notes]
        return "".join(parts)

    def _numeric_columns(self) -> set[int]:
        return {j for row in self.rows for j, value in enumerate(row) if isinstance(value, float)}

    def _rows_hidden(self) -> list[str]:
        hidden = self.total_rows - len(self.rows)
        return [f"… and {hidden:,} more rows"] if hidden > 0 else []


def _html_row(tag: str, values: Iterable[object]) -> str:
    cells = "".join(f"<{tag}>{html.escape(cell(value))}</{tag}>" for value in values)
    return f"<tr>{cells}</tr>"


def _aligned(rows: list[list[str]], to_right: Collection[int] = ()) -> list[str]:
    """Pad cells into columns, by the width that they take in a terminal."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows)]

    def padded(j: int, text: str) -> str:
        padding = " " * (widths[j] - cell_len(text))
        return padding + text if j in to_right else text + padding

    return ["  ".join(padded(j, text) for j, text in enumerate(row)).rstrip() for row in rows]


class Printable:
    """Prints as its ``describe()``."""

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise this object, as printing it does.

        Args:
            rows: The most rows of its table to show.

        Returns:
            A summary, whose ``text()`` suits a terminal and whose ``html()`` suits a notebook.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.describe().text()

    def _repr_html_(self) -> str:
        return self.describe().html()
