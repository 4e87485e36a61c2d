"""States with several parts, laid out as the cells of a chart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from tabrl._core.arrays import Floats, Integers
from tabrl.display.style import EMPTY, literal
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy

HEADINGS: dict[str, tuple[float, float]] = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
}
HEADINGS |= {
    f"{v}-{h}": (0.8 * HEADINGS[v][0], 0.8 * HEADINGS[h][1])
    for v in ("up", "down")
    for h in ("left", "right")
}
MOST_TICKS = 25
MOST_NUMBERS = 14  # cells along a side, for a number to fit in each
MOST_MARKS = 60  # cells along a side, for an arrow to show in each


class Chart(NamedTuple):
    """A state's first part picks its row and the second its column. Any further parts pick a block of columns."""

    row: Integers  # (states,) −1 for a state that is not on the chart
    column: Integers  # (states,)
    rows: Sequence[Any]
    columns: Sequence[Any]  # of one block
    blocks: Sequence[tuple[Any, ...]]
    is_grid: bool  # the states are (row, column) and the actions are moves
    names: Sequence[str]  # of the states' parts, where they are known

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.blocks) * (len(self.columns) + 1) - 1

    def paint(self, ax: Axes, table: Floats, scale: Any, **limits: Any) -> AxesImage:
        """Colour each state's cell by a (states,) table. Cells without a state or a number are grey."""
        picture, on = np.full(self.shape, np.nan), self.row >= 0
        picture[self.row[on], self.column[on]] = table[on]
        image = ax.imshow(
            picture,
            cmap=colormaps.get_cmap(scale).with_extremes(bad=EMPTY),
            origin="upper" if self.is_grid else "lower",
            aspect="equal" if self.is_grid else "auto",
            interpolation="nearest",
            **limits,
        )
        width = len(self.columns) + 1
        rows = range(0, len(self.rows), -(-len(self.rows) // MOST_TICKS))
        columns = range(
            0, len(self.columns), -(-len(self.columns) * len(self.blocks) // MOST_TICKS)
        )
        ax.set_yticks(rows, [literal(self.rows[i], 20) for i in rows])
        ax.set_xticks(
            [block * width + j for block in range(len(self.blocks)) for j in columns],
            [literal(self.columns[j], 12) for j in columns] * len(self.blocks),
        )
        ax.tick_params(length=0, labelsize="small")
        ax.spines[:].set_visible(False)
        plain = (
            ("row", "column")
            if self.is_grid
            else ("first part of the state", "second part of the state")
        )
        ylabel, xlabel, *others = map(literal, self.names or plain)
        ax.set(
            xlabel=xlabel + f", in a block for each {' and '.join(others)}" * bool(others),
            ylabel=ylabel,
        )
        for block, parts in enumerate(self.blocks):
            if parts:
                middle, title = (
                    block * width + width / 2 - 1,
                    ", ".join(literal(part, 20) for part in parts),
                )
                ax.text(
                    middle,
                    1.01,
                    title,
                    transform=ax.get_xaxis_transform(),
                    ha="center",
                    va="bottom",
                )
        return image

    def write(self, ax: Axes, state: int, text: str, ink: Any, drop: float = 0) -> None:
        size = min(9, 150 / max(self.shape))
        ax.text(
            self.column[state],
            self.row[state] + drop,
            text,
            color=ink,
            size=size,
            ha="center",
            va="center",
        )

    def mark_moves(
        self, ax: Axes, pairs: Pairs, policy: Policy | None, ink: Any, lift: float = 0
    ) -> None:
        """Put a square on terminal cells, and an arrow for each move that a policy makes, as long as it is likely."""
        ends = np.flatnonzero(~pairs.live & (self.row >= 0))
        area = max(4, (90 / max(self.shape)) ** 2)
        ax.scatter(
            self.column[ends],
            self.row[ends] - lift,
            area,
            marker="s",
            facecolors="none",
            edgecolors=ink[ends],
        )
        if policy is None or max(self.shape) > MOST_MARKS or not len(taken := policy.taken):
            return
        state, likeliest = pairs.state[taken], pairs.reduce(np.maximum, policy.weights)
        headings = np.array([HEADINGS[action] for action in pairs.actions], float)[
            pairs.action[taken]
        ]
        is_sure = policy.mix is None
        down, right = (
            headings.T
            * policy.weights[taken]
            / likeliest[state]
            * (0.6 - lift)
            / (1 if is_sure else 1.6)
        )
        ax.quiver(
            self.column[state],
            self.row[state] - lift,
            right,
            down,
            angles="xy",
            scale_units="xy",
            scale=1,
            units="xy",
            width=0.04,
            color=ink[state],
            pivot="middle" if is_sure else "tail",
            headwidth=4.5,
        )


def chart_of(pairs: Pairs) -> Chart | None:
    """Lay out the states, if all live ones are tuples of one length and they fill a fair share of a chart."""
    labels = pairs.states.items
    if (
        isinstance(labels, range)
        or not len(pairs)
        or not isinstance(model := labels[pairs.state[0]], tuple)
    ):
        return None
    on = np.array([isinstance(label, tuple) and len(label) == len(model) for label in labels])
    if len(model) < 2 or (pairs.live & ~on).any():
        return None
    shown = [labels[s] for s in np.flatnonzero(on).tolist()]
    is_grid = len(model) == 2 and all(action in HEADINGS for action in pairs.actions)
    is_grid = is_grid and all(type(part) is int for label in shown for part in label)
    (rows, row), (columns, column) = (_axis([label[i] for label in shown], is_grid) for i in (0, 1))
    blocks, block = _axis([label[2:] for label in shown], False)
    if len(blocks) > 6 or len(rows) * len(columns) * len(blocks) > max(20 * len(shown), 2500):
        return None
    place = np.full((2, len(labels)), -1)
    place[:, on] = row, block * (len(columns) + 1) + column
    return Chart(place[0], place[1], rows, columns, blocks, is_grid, pairs.states.parts)


def _axis(parts: list[Any], unbroken: bool) -> tuple[Sequence[Any], Integers]:
    """Return the distinct parts, with numbers in order and anything else as first met, and the position of each."""
    if unbroken:
        return range(min(parts), max(parts) + 1), np.array(parts) - min(parts)
    distinct = list(dict.fromkeys(parts))
    if all(isinstance(part, int | float) for part in distinct):
        distinct.sort()
    position = {part: i for i, part in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, parts), np.int64, len(parts))
