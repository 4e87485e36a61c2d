"""Plots of what is in doubt: a tornado chart, and a distribution. Sizes were chosen by eye."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tabrl._core.arrays import Floats
from tabrl.display.style import COLOURS, axes, finish, literal

LETTERS = 24  # in a line of a bar's name
BINS = 40
TAIL = 0.001  # the share at each end that is left off, since it could stretch the axis without end


def plot_tornado(
    names: Sequence[str], swings: Floats, share: float, label: str, ax: Axes | None = None
) -> Axes:
    """Draw what it does to a value when each of some numbers rises or falls by a share."""
    ax = axes(ax)
    rows = np.arange(len(names))
    ax.barh(rows, -swings, 0.7, color=COLOURS[0], label=f"{share:.0%} less")
    ax.barh(rows, swings, 0.7, color=COLOURS[1], label=f"{share:.0%} more")
    ax.axvline(0, color="black", linewidth=0.8)
    wrapped = [textwrap.wrap(name, LETTERS, max_lines=2, placeholder="…") for name in names]
    ax.set_yticks(rows, ["\n".join(map(literal, lines)) for lines in wrapped], fontsize="small")
    ax.invert_yaxis()
    ax.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
    if len(names):
        _legend_above(ax)
    return finish(ax, label, "")


def plot_distribution(
    values: Floats,
    chances: Floats,
    centre: float,
    band: tuple[float, float],
    names: tuple[str, str],
    label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram, with a line at its centre and a shaded band. ``names`` are of those two."""
    ax = axes(ax)
    low, high = np.quantile(values, [TAIL, 1 - TAIL], weights=chances, method="inverted_cdf")
    if np.isclose(low, high, atol=0):
        margin = abs(low) / 2 or 1.0
        low -= margin
        high += margin
    centre_name, band_name = names
    ax.hist(values, BINS, range=(low, high), weights=chances, color=COLOURS[0])
    ax.axvline(centre, color="black", linewidth=1.2, label=centre_name)
    ax.axvspan(*band, color=COLOURS[1], alpha=0.2, linewidth=0, zorder=0, label=band_name)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
    return finish(ax, label, "share")


def _legend_above(ax: Axes) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
