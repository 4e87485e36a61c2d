"""The plot of an estimate's weights."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from tabrl.display.style import axes

if TYPE_CHECKING:
    from tabrl.offline.results import Estimate


def plot_weights(estimate: "Estimate", ax: Axes | None = None) -> Axes:
    """Draw the share of all weight that the heaviest part of the log carries. An early rise means little evidence."""
    ax = axes(ax)
    curves = ("headline", "steps", estimate.step_weights), ("importance sampling", "episodes", estimate.episode_weights)
    for name, unit, weights in curves:
        if weights is not None:
            label = f"{name}: worth {weights.effective:,.0f} of {weights.count:,} {unit}"
            ax.plot(weights.heaviest / weights.count, weights.carried, label=label)
    even = np.geomspace(1 / estimate.steps, 1, 100)
    ax.plot(even, even, ":", color="grey", label="equal weights")
    ax.set(xscale="log", xlabel="heaviest share of the log", ylabel="share of all weight", ylim=(0, 1.25))
    ax.set(yticks=np.linspace(0, 1, 6), title=f"Weights behind the verdict “{estimate.verdict}”")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", frameon=False)
    return ax
