"""What all plots share: colours that suit colour-blind readers, and labels that stay text."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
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
VALUE_SCALE = "viridis"
ACTION_SCALE = "cividis"  # for more actions than colours
EMPTY = "#DDDDDD"  # a cell without a number
PAPER = "#F4F8FB"  # a cell under an arrow
MOST_NAMES = 30  # that can be read along an axis, or in a legend
TRUE_TYPE = 42  # Matplotlib's code for that form of font

# Chosen by eye. The first eighth of a learning curve runs off the axes if the whole curve spans
# three times as much as the rest of it.
OPENING_PARTS = 8
FLATTENING = 3


def axes(ax: Axes | None) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def save_figure(figure: Figure, path: PathLike, **options: UserInput) -> None:
    """Write a figure atomically. A PDF embeds its fonts in the form that journals ask for."""
    with atomic_path(path) as scratch, matplotlib.rc_context({"pdf.fonttype": TRUE_TYPE}):
        figure.savefig(scratch, **options)


def literal(label: object, most: int = 60) -> str:
    """Return a label as short text in which matplotlib finds no mathematics."""
    text = cell(label if isinstance(label, float) else text_of(label))
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.replace("$", r"\$")


def line_style(position: int) -> dict[str, UserInput]:
    """Return the keywords that tell a plot's line at this position from the others."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": DASHES[position // len(COLOURS) % len(DASHES)],
    }


def finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    """Name the axes, and remove the frame's other two sides."""
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_colour_bar(ax: Axes, scale: ScalarMappable, label: str) -> None:
    """Put a scale to the right of the axes, at their own height."""
    ax.figure.colorbar(scale, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label=literal(label))


def look_past_the_start(ax: Axes, bands: Floats) -> None:
    """Let the first episodes run off the axes, where they would flatten all the rest."""
    later = bands[..., bands.shape[-1] // OPENING_PARTS :]
    if not np.isfinite(later).any():
        return
    span = np.nanmax(later) - np.nanmin(later)
    if 0 < FLATTENING * span < np.nanmax(bands) - np.nanmin(bands):
        low = max(np.nanmin(bands), np.nanmin(later) - span / 4)
        high = min(np.nanmax(bands), np.nanmax(later) + span / 4)
        margin = span / 20
        ax.set_ylim(low - margin, high + margin)
