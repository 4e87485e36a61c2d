"""The plots of an estimate's weights, and of several candidates' intervals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from tabrl.display.style import axes
from tabrl.offline.interval import Interval
from tabrl.offline.summaries import WeightSummary


def plot_weights(
    steps: WeightSummary, episodes: WeightSummary | None, title: str, ax: Axes | None
) -> Axes:
    """Draw the share of all weight that the heaviest part of the log carries.

    An early rise means little evidence.
    """
    ax = axes(ax)
    curves = ("headline", "steps", steps), ("importance sampling", "episodes", episodes)
    for name, unit, weights in curves:
        if weights is not None:
            label = f"{name}: worth {weights.effective:,.0f} of {weights.count:,} {unit}"
            ax.plot(weights.heaviest / weights.count, weights.carried, label=label)
    even = np.geomspace(1 / steps.count, 1, 100)
    ax.plot(even, even, ":", color="grey", label="equal weights")
    ax.set(xscale="log", xlabel="heaviest share of the log", title=title)
    ax.set(ylabel="share of all weight", ylim=(0, 1.25), yticks=np.linspace(0, 1, 6))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_differences(
    differences: Mapping[str, tuple[float, Interval]],
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw some named differences with their intervals. An endless one runs off the plot."""
    ax = axes(ax)
    centre = np.array([difference for difference, _ in differences.values()])
    ends = np.array([interval for _, interval in differences.values()])
    shown = np.concatenate([ends[np.isfinite(ends)], centre, [0.0]])
    margin = 0.1 * np.ptp(shown) or 1.0
    limits = (shown.min() - margin, shown.max() + margin)
    ends = ends.clip(*limits)
    place = np.arange(len(centre))
    ax.hlines(place, ends[:, 0], ends[:, 1])
    ax.plot(centre, place, "o")
    ax.axvline(0, linestyle=":", color="grey")
    ax.set_yticks(place, list(differences), parse_math=False)
    ax.set(xlim=limits, ylim=(len(centre) - 0.5, -0.5), xlabel=label)
    ax.set_title("Intervals that hold together")
    return ax
