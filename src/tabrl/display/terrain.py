"""The special cells of a map: goals, holes, cliffs and starts. Sizes were chosen by eye."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from tabrl._core.arrays import AnyArray

MOST_NAMED_CELLS = 14  # along a side, for a word to fit in each
MOST_TAGGED_CELLS = 6  # and for one to fit in a corner
START = "#D55E00"
MARK_POINTS = 130  # the width of a mark, times the cells along a side
LARGEST_MARK = 30
MARK_LIFT = 0.1  # in cells, to make room for the word below
WORD_DROP = 0.32


class Look(NamedTuple):
    """Each kind differs in shape as well as in colour."""

    name: str
    ground: str
    ink: str
    marker: str


# No policy acts in these cells.
LOOKS = {
    "G": Look("goal", "#FFF3C4", "#A86A00", "*"),
    "H": Look("hole", "#1B1B1B", "#FFFFFF", "o"),
    "C": Look("cliff", "#8C2D19", "#FFFFFF", "v"),
}


def cells_of(terrain: Sequence[str]) -> AnyArray:
    """Return a map's rows as (rows, columns) characters."""
    return np.array([list(row) for row in terrain])


def draw_terrain(ax: Axes, terrain: Sequence[str], type_size: float) -> None:
    """Cover each special cell with its look, and frame the starts."""
    cells = cells_of(terrain)
    side = max(cells.shape)
    has_words = side <= MOST_NAMED_CELLS
    area = min(LARGEST_MARK, MARK_POINTS / side) ** 2
    for letter, look in LOOKS.items():
        row, column = np.nonzero(cells == letter)
        if not len(row):
            continue
        ax.add_collection(_squares(row, column, look.ground, "none"), autolim=False)
        y = row - MARK_LIFT * has_words
        ax.scatter(column, y, area, look.ink, marker=look.marker, linewidths=0, label=look.name)
        for x, y in zip(column, row + WORD_DROP) if has_words else ():
            ax.text(x, y, look.name, color=look.ink, size=type_size, ha="center", va="center")
    row, column = np.nonzero(cells == "S")
    ax.add_collection(_squares(row, column, "none", START), autolim=False)
    tag = {"facecolor": START, "linewidth": 0, "pad": 1}
    for corner in zip(column + 0.47, row - 0.47) if side <= MOST_TAGGED_CELLS else ():
        ax.text(*corner, "start", color="white", size=type_size, ha="right", va="top", bbox=tag)


def _squares(row: AnyArray, column: AnyArray, fill: str, edge: str) -> PatchCollection:
    squares = [Rectangle((x - 0.5, y - 0.5), 1, 1) for x, y in zip(column, row)]
    return PatchCollection(squares, facecolor=fill, edgecolor=edge, linewidth=2, clip_on=False)
