"""Values and actions over the plane of two continuous variables."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from tabrl._core.arrays import AnyArray, Floats
from tabrl._core.plane import Plane
from tabrl.display.style import (
    ACTION_SCALE,
    COLOURS,
    VALUE_SCALE,
    add_colour_bar,
    axes,
    finish,
    literal,
)


def plot_value_plane(plane: Plane, values: Floats, label: str, ax: Axes | None) -> Axes:
    """Draw a value for each of a plane's points."""
    ax = axes(ax)
    mesh = ax.pcolormesh(plane.x, plane.y, _as_image(plane, values), cmap=VALUE_SCALE)
    add_colour_bar(ax, mesh, label)
    return finish(ax, "variable 0", "variable 1")


def plot_action_plane(
    plane: Plane, chosen: AnyArray, actions: Sequence[object], ax: Axes | None
) -> Axes:
    """Draw, for each of a plane's points, the action at some position among ``actions``."""
    ax = axes(ax)
    image = _as_image(plane, chosen)
    if len(actions) > len(COLOURS):
        mesh = ax.pcolormesh(plane.x, plane.y, image, cmap=ACTION_SCALE)
        add_colour_bar(ax, mesh, "position of the action")
    else:
        colours = COLOURS[: len(actions)]
        scale = ListedColormap(colours)
        ax.pcolormesh(plane.x, plane.y, image, cmap=scale, vmin=-0.5, vmax=len(actions) - 0.5)
        keys = [Patch(color=colour, label=literal(name)) for colour, name in zip(colours, actions)]
        ax.legend(
            handles=keys, title="action", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )
    return finish(ax, "variable 0", "variable 1")


def _as_image(plane: Plane, numbers: AnyArray) -> AnyArray:
    return np.reshape(numbers, (len(plane.y), len(plane.x)))
