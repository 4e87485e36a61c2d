"""States with several parts, laid out as the cells of a chart.

Lengths are in cells unless they are sizes of type, in points. All were chosen by eye.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl.display.protocols import PairsLike
from tabrl.display.style import EMPTY, literal
from tabrl.display.terrain import LOOKS, cells_of, draw_terrain

# Each move's arrow, as (down, right).
HEADINGS: dict[str, tuple[float, float]] = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-left": (-0.8, -0.8),
    "up-right": (-0.8, 0.8),
    "down-left": (0.8, -0.8),
    "down-right": (0.8, 0.8),
}
ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}
ARROW_LENGTH = 0.6
FAN_SHRINKAGE = 1.6  # of arrows that start in a cell's middle, so that they stay inside it
TERMINAL_MARK_POINTS = 90  # the side of a terminal cell's square, times the cells along a side
TEXT_POINTS = 150  # the size of type, times the cells along a side
MOST_TICKS = 25
LETTERS_ACROSS = 75  # that fit side by side under a chart
MOST_NUMBERED_CELLS = 14  # along a side, for each to hold a number
MOST_ARROWS = 60  # cells along a side, for an arrow to show in each
THINNED_MARKS = 20  # along a side, where there is no room for one in each cell

# States are charted only if they fill a fair share of a few blocks, or if the chart is small.
MOST_BLOCKS = 6
MOST_CELLS_PER_STATE = 20
SMALL_CHART = 2500  # cells


class Chart(NamedTuple):
    """A state's first part picks its row, and the second its column.

    Any further parts pick a block of columns. An empty column separates two blocks.
    """

    row: Integers  # (states,) −1 for a state that is not on the chart
    column: Integers  # (states,)
    rows: Sequence[UserLabel]
    columns: Sequence[UserLabel]  # of one block
    blocks: Sequence[tuple[UserLabel, ...]]
    is_grid: bool  # the states are (row, column) and the actions are moves
    names: Sequence[str]  # of the states' parts, where they are known
    terrain: Sequence[str] = ()  # the rows of a grid's map, if it has one

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.blocks) * (len(self.columns) + 1) - 1

    @property
    def side(self) -> int:
        """The cells along the longer side."""
        return max(self.shape)

    @property
    def is_covered(self) -> Flags:
        """(states,) whether a cell is a goal, a hole or a cliff, and so shows nothing else."""
        if not self.terrain:
            return np.zeros(len(self.row), np.bool_)
        return np.isin(cells_of(self.terrain)[self.row, self.column], list(LOOKS))

    def thinned(self, most: int) -> tuple[Flags, int]:
        """Return (states,) which cells to mark, and their spacing: 1 up to ``most`` on a side."""
        if self.side <= most:
            return self.row >= 0, 1
        down, across = (math.ceil(cells / THINNED_MARKS) for cells in self.shape)
        if self.is_grid:  # whose cells are square
            down = across = max(down, across)
        is_marked = (self.row % down == down // 2) | (len(self.rows) <= down)
        is_marked &= (self.column % across == across // 2) | (self.shape[1] <= across)
        return is_marked & (self.row >= 0), across

    def picture(self, table: Floats) -> Floats:
        """Lay a (states,) table out in the chart's shape, with NaN where there is no state."""
        is_shown = self.row >= 0
        picture = np.full(self.shape, np.nan)
        picture[self.row[is_shown], self.column[is_shown]] = table[is_shown]
        return picture

    def paint(
        self, ax: Axes, table: Floats, colours: Colormap | str, **limits: UserInput
    ) -> AxesImage:
        """Colour each state's cell by a (states,) table. Cells without a number are grey."""
        image = ax.imshow(
            self.picture(table),
            cmap=colormaps.get_cmap(colours).with_extremes(bad=EMPTY),
            origin="upper" if self.is_grid else "lower",
            aspect="equal" if self.is_grid else "auto",
            interpolation="nearest",
            **limits,
        )
        self._set_ticks(ax)
        self._name_axes(ax)
        self._head_blocks(ax)
        if self.terrain:
            draw_terrain(ax, self.terrain, type_size(self.side))
        return image

    def write(
        self, ax: Axes, state: int, text: str, ink: str, size: float, drop: float = 0
    ) -> None:
        """Put text in a state's cell, ``drop`` below its middle."""
        x = self.column[state]
        y = self.row[state] + drop
        ax.text(x, y, text, color=ink, size=size, ha="center", va="center")

    def outline(self, ax: Axes, kind: Floats) -> None:
        """Draw a line between neighbouring cells that differ in a (states,) table."""
        picture = self.picture(kind)
        row, column = np.nonzero(np.abs(np.diff(picture, axis=0)) > 0)
        ax.hlines(row + 0.5, column - 0.5, column + 0.5, "white", linewidth=1)
        row, column = np.nonzero(np.abs(np.diff(picture, axis=1)) > 0)
        ax.vlines(column + 0.5, row - 0.5, row + 0.5, "white", linewidth=1)

    def explain_numbers(self, ax: Axes, pairs: PairsLike, ink: AnyArray) -> None:
        """Where states and moves are numbers, name the moves, and number the cells if they fit."""
        if not pairs.moves:
            return
        key = (f"{a} {ARROWS[move]} {move}" for a, move in zip(pairs.actions, pairs.moves))
        ax.set_xlabel(f"column\nactions:  {',   '.join(key)}")
        if self.side > MOST_NUMBERED_CELLS:
            return
        for s in np.flatnonzero(~self.is_covered).tolist():
            corner = self.column[s] - 0.44, self.row[s] - 0.43
            size = 0.8 * type_size(self.side)
            ax.text(*corner, pairs.states[s], color=ink[s], size=size, alpha=0.7, va="top")

    def mark_terminals(self, ax: Axes, pairs: PairsLike, ink: AnyArray, lift: float = 0) -> None:
        """Put a square on each terminal cell. ``ink`` is each state's colour."""
        if self.terrain:  # which shows them itself
            return
        state = np.flatnonzero(~pairs.live & (self.row >= 0))
        x = self.column[state]
        y = self.row[state] - lift
        area = max(4, (TERMINAL_MARK_POINTS / self.side) ** 2)
        ax.scatter(x, y, area, marker="s", facecolors="none", edgecolors=ink[state].tolist())

    def mark_moves(
        self, ax: Axes, pairs: PairsLike, weights: Floats, ink: AnyArray, lift: float = 0
    ) -> None:
        """Draw an arrow for each move that a policy makes, as long as the move is likely."""
        is_marked, spacing = self.thinned(MOST_ARROWS)
        taken = np.flatnonzero(weights * (is_marked & ~self.is_covered)[pairs.state])
        if not len(taken):
            return
        state = pairs.state[taken]
        is_deterministic = len(np.unique(state)) == len(state)
        largest = pairs.reduce(np.maximum, weights)[state]
        length = weights[taken] / largest * (ARROW_LENGTH - lift) * spacing
        if not is_deterministic:
            length /= FAN_SHRINKAGE
        headings = np.array([HEADINGS[move] for move in pairs.moves or pairs.actions], float)
        down, right = headings[pairs.action[taken]].T * length
        ax.quiver(
            self.column[state],
            self.row[state] - lift,
            right,
            down,
            angles="xy",
            scale_units="xy",
            scale=1,
            units="xy",
            width=0.04 * spacing,
            color=ink[state],
            pivot="middle" if is_deterministic else "tail",
            headwidth=4.5,
        )

    def _set_ticks(self, ax: Axes) -> None:
        rows = range(0, len(self.rows), math.ceil(len(self.rows) / MOST_TICKS))
        ax.set_yticks(rows, [literal(self.rows[i], 20) for i in rows])
        stride = math.ceil(len(self.columns) * len(self.blocks) / MOST_TICKS)
        columns = range(0, len(self.columns), stride)
        width = len(self.columns) + 1
        places = [block * width + j for block in range(len(self.blocks)) for j in columns]
        labels = [literal(self.columns[j], 12) for j in columns] * len(self.blocks)
        ax.set_xticks(places, labels)
        ax.tick_params(length=0, labelsize="small")
        if len(labels) * max(map(len, labels)) > LETTERS_ACROSS:
            ax.tick_params(axis="x", labelrotation=90)
        ax.spines[:].set_visible(False)

    def _name_axes(self, ax: Axes) -> None:
        if self.names:
            names = self.names
        elif self.is_grid:
            names = "row", "column"
        else:
            names = "first part of the state", "second part of the state"
        ylabel, xlabel, *others = map(literal, names)
        if others:
            xlabel += f", in a block for each {' and '.join(others)}"
        ax.set(xlabel=xlabel, ylabel=ylabel)

    def _head_blocks(self, ax: Axes) -> None:
        width = len(self.columns) + 1
        above = ax.get_xaxis_transform()
        for block, parts in enumerate(self.blocks):
            if parts:
                middle = block * width + width / 2 - 1
                title = ", ".join(literal(part, 20) for part in parts)
                ax.text(middle, 1.01, title, transform=above, ha="center", va="bottom")


def type_size(marks: int) -> float:
    """Return the size of type that suits so many pieces of text along a side."""
    return min(9, TEXT_POINTS / marks)


def chart_of(pairs: PairsLike) -> Chart | None:
    """Lay out the states, if they have a map, or all live ones are tuples that suit a chart."""
    labels = pairs.states.items
    if not len(pairs):
        return None
    if pairs.terrain:
        return _map_of(pairs)
    example = labels[pairs.state[0]]
    if not isinstance(example, tuple) or len(example) < 2:
        return None
    parts = len(example)
    is_shown = np.array([isinstance(label, tuple) and len(label) == parts for label in labels])
    if (pairs.live & ~is_shown).any():
        return None
    shown = [labels[s] for s in np.flatnonzero(is_shown).tolist()]
    is_grid = (
        parts == 2
        and all(action in HEADINGS for action in pairs.actions)
        and all(type(part) is int for label in shown for part in label)
    )
    rows, row = _axis([label[0] for label in shown], unbroken=is_grid)
    columns, column = _axis([label[1] for label in shown], unbroken=is_grid)
    blocks, block = _axis([label[2:] for label in shown], unbroken=False)
    cells = len(rows) * len(columns) * len(blocks)
    if len(blocks) > MOST_BLOCKS or cells > max(MOST_CELLS_PER_STATE * len(shown), SMALL_CHART):
        return None
    place = np.full((2, len(labels)), -1)
    place[0, is_shown] = row
    place[1, is_shown] = block * (len(columns) + 1) + column
    return Chart(place[0], place[1], rows, columns, blocks, is_grid, pairs.states.parts)


def _map_of(pairs: PairsLike) -> Chart:
    height = len(pairs.terrain)
    width = len(pairs.terrain[0])
    cells = np.array(pairs.states.items)
    row, column = cells.T if cells.ndim == 2 else np.divmod(cells, width)
    return Chart(row, column, range(height), range(width), [()], True, (), pairs.terrain)


def _axis(parts: list[UserLabel], *, unbroken: bool) -> tuple[Sequence[UserLabel], Integers]:
    """Return the distinct parts, and the position of each part among them.

    Numbers come in order, and anything else as first met. An ``unbroken`` axis skips no integer.
    """
    if unbroken:
        return range(min(parts), max(parts) + 1), np.array(parts) - min(parts)
    distinct = list(dict.fromkeys(parts))
    if all(isinstance(part, int | float) for part in distinct):
        distinct.sort()
    position = {part: i for i, part in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, parts), np.int64, len(parts))
