"""The parts of an experiment's picture. Nothing is drawn, nor matplotlib imported, until the picture is asked for."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl._core import statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[["Axes"], None]
PANEL_INCHES = 4.6, 3.6


def curves(
    title: str, x: Any, lines: Mapping[str, Any], levels: Mapping[str, float] = {}, **settings: Any
) -> Panel:
    """Draw (points,) lines, or the means of (runs, points) in 95% bands, and dotted ``levels``.

    The ``settings`` are those of ``Axes.set``.
    """

    def band(line: Any) -> tuple[Any, Any, Any]:
        return (line, None, None) if np.ndim(line) == 1 else statistics.mean(line.T)

    def panel(ax: "Axes") -> None:
        from tabrl.display.plots import plot_curves

        plot_curves(x, {name: band(line) for name, line in lines.items()}, ax)
        for name, level in levels.items():
            ax.axhline(level, color="gray", linestyle=":", linewidth=1)
            ax.text(
                1,
                level,
                name,
                transform=ax.get_yaxis_transform(),
                ha="right",
                va="bottom",
                size="small",
            )
        if ax.get_legend():
            ax.legend(frameon=False, fontsize="small", ncols=1 + (len(lines) > 6), labelspacing=0.2)
        ax.set(title=title, **settings)

    return panel


def chart(title: str, mdp: Any, values: Any = None, policy: Any = None, **settings: Any) -> Panel:
    """Draw a model's (states,) values, a policy, or both."""

    def panel(ax: "Axes") -> None:
        from tabrl.display.plots import plot_policy, plot_values

        if values is None:
            plot_policy(policy, ax)
        else:
            plot_values(mdp.pairs, values, policy, ax)
        # A third part of the state splits the chart into headed blocks.
        has_headings = len(mdp.states[0]) > 2
        ax.set_title(title, pad=16 if has_headings else None)
        ax.set(**settings)
        ax.tick_params(labelsize=7)

    return panel


def draw(title: str, panels: Sequence[Panel]) -> "Figure":
    from matplotlib.figure import Figure

    rows = math.ceil(len(panels) / 3)
    columns, (width, height) = math.ceil(len(panels) / rows), PANEL_INCHES
    figure = Figure(figsize=(width * max(columns, 1.7), height * rows + 0.3), layout="constrained")
    figure.suptitle(title, weight="bold")
    for position, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, position))
    return figure
