"""What the pages of all results share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabrl._core.summary import Summary
from tabrl.display import page

type Parts = Iterator[str]

ROWS = 200  # of a page's main table; more belong in a spreadsheet
MANY_ROWS = 40  # of a ranking
FEW_ROWS = 12  # of a ranking that is also drawn
WIDTH = 5.2  # inches, at which a picture can still be read when a phone shrinks it


def picture(draw: Callable[[Axes], object], description: str, height: float = 3.2) -> str:
    figure = Figure((WIDTH, height), layout="constrained")
    draw(figure.add_subplot())
    return page.svg(figure, description)


def facts_of(summary: Summary) -> str:
    return page.table(Summary("", summary.facts))


def rows_of(summary: Summary) -> str:
    return page.table(replace(summary, facts={}, notes=()))


def notes_of(summary: Summary) -> Parts:
    if summary.notes:
        yield page.heading("Bear in mind")
        yield from map(page.paragraph, summary.notes)


def amount(number: float) -> str:
    """Show a number to about four digits, as a sentence would."""
    if math.isinf(number):
        return str(number).replace("inf", "infinity")
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number + 0.0:.4g}"


def between(interval: tuple[float, float]) -> str:
    low, high = map(amount, interval)
    return f"between {low} and {high}"
