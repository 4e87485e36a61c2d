"""What all plots share: colours that colour-blind readers can tell apart, and labels that stay text."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from tabrl._core.labels import text_of
from tabrl._core.paths import PathLike, atomic_path
from tabrl._core.summary import cell

# Okabe and Ito.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#F0E442",
)
DASHES = ("-", "--", ":", "-.")  # for when the colours run out
SCALE = "viridis"
EMPTY = "#DDDDDD"


def axes(ax: Axes | None) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def save_figure(figure: Any, path: PathLike, **options: Any) -> None:
    """Write a figure atomically. A PDF embeds its fonts in the form that journals ask for."""
    with atomic_path(path) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(scratch, **options)


def literal(label: Any, most: int = 60) -> str:
    """Return a label as short text in which matplotlib finds no mathematics."""
    text = cell(label if isinstance(label, float) else text_of(label))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def line_style(position: int) -> dict[str, Any]:
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": DASHES[position // len(COLOURS) % len(DASHES)],
    }


def finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def look_past_the_start(ax: Axes, bands: Any) -> None:
    """Let the first episodes run off the axes, where they would flatten all the rest."""
    later = bands[..., bands.shape[-1] // 8 :]
    if np.isfinite(later).any():
        low, high = np.nanmin(later), np.nanmax(later)
        if 0 < 3 * (high - low) < np.nanmax(bands) - np.nanmin(bands):
            room = high - low
            low, high = (
                max(np.nanmin(bands), low - room / 4),
                min(np.nanmax(bands), high + room / 4),
            )
            ax.set_ylim(low - room / 20, high + room / 20)
