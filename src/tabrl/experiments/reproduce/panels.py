"""The parts of an experiment's figure. matplotlib is imported only when that is asked for."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tabrl._core import statistics
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl.model.mdp import MDP

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Panel = Callable[[Axes], None]

MOST_ACROSS = 3
# In inches.
PANEL_WIDTH = 4.6
PANEL_HEIGHT = 3.6
TITLE_WIDTH = 1.7 * PANEL_WIDTH
TITLE_HEIGHT = 0.3


def curves(
    title: str,
    x: ArrayLike,
    lines: Mapping[str, ArrayLike],
    axes: Mapping[str, object],
    levels: Mapping[str, float] = {},
) -> Panel:
    """Draw (points,) lines, or the means of (runs, points) in 95% bands, and dotted ``levels``.

    ``axes`` holds keywords of ``Axes.set``.
    """

    def panel(ax: "Axes") -> None:
        from tabrl.display.plots import plot_curves

        plot_curves(x, {name: _band(np.asarray(line)) for name, line in lines.items()}, ax)
        right_edge = ax.get_yaxis_transform()
        for name, level in levels.items():
            ax.axhline(level, color="gray", linestyle=":", linewidth=1)
            ax.text(1, level, name, transform=right_edge, ha="right", va="bottom", size="small")
        if ax.get_legend():
            columns = 2 if len(lines) > 6 else 1
            ax.legend(frameon=False, fontsize="small", ncols=columns, labelspacing=0.2)
        ax.set(title=title, **axes)

    return panel


def chart(
    title: str,
    mdp: MDP,
    values: Floats | None = None,
    policy: UserInput = None,
    axes: Mapping[str, object] = {},
) -> Panel:
    """Draw a model's (states,) values, a policy, or both."""

    def panel(ax: "Axes") -> None:
        from tabrl.display.plots import plot_policy, plot_values

        if values is None:
            plot_policy(policy, ax)
        else:
            plot_values(mdp.pairs, values, policy, ax)
        # A third part of the state splits the chart into headed blocks.
        state = mdp.states[0]
        has_headings = isinstance(state, tuple) and len(state) > 2
        ax.set_title(title, pad=16 if has_headings else None)
        ax.set(**axes)
        ax.tick_params(labelsize=7)

    return panel


def draw(title: str, panels: Sequence[Panel]) -> "Figure":
    """Return a figure with the panels in rows that are as equal as can be."""
    from matplotlib.figure import Figure

    rows = math.ceil(len(panels) / MOST_ACROSS)
    columns = math.ceil(len(panels) / rows)
    width = max(PANEL_WIDTH * columns, TITLE_WIDTH)
    height = PANEL_HEIGHT * rows + TITLE_HEIGHT
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, weight="bold")
    for position, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, position))
    return figure


def _band(line: Floats) -> statistics.Interval | tuple[Floats, None, None]:
    if line.ndim == 1:
        return line, None, None
    return statistics.mean(line.T)
