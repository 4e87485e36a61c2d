"""Plots of values, policies and curves. Each draws on the caller's axes, or on new ones, and returns them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tabrl._core.arrays import Floats
from tabrl._core.labels import text_of
from tabrl.display.charts import MOST_NUMBERS, chart_of
from tabrl.display.style import COLOURS, EMPTY, SCALE, axes, finish, line_style, literal
from tabrl.errors import InputError
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy

MOST_BARS = 30
MOST_POINTS = 5000  # more would only overlap, and make the plot slow


def plot_curves(
    x: Any, curves: Mapping[Any, Any], ax: Axes | None = None, *, xlabel: str = "", ylabel: str = ""
) -> Axes:
    """Draw ``{name: (mean, low, high)}`` against ``x`` as lines in bands. Without a band, ``low`` is None."""
    ax, lines = axes(ax), []
    for position, (name, (mean, low, high)) in enumerate(curves.items()):
        style = line_style(position)
        lines += ax.plot(
            x, mean, label=literal(name), linewidth=1.4, marker="o" if len(x) < 3 else "", **style
        )
        if low is not None:
            ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
    if len(curves) > 1 or any(curves):
        ax.legend(lines, list(map(literal, curves)), frameon=False)
    ax.grid(alpha=0.25)
    return finish(ax, xlabel, ylabel)


def plot_convergence(
    errors: Mapping[Any, Any], ax: Axes | None = None, *, ylabel: str = "largest change"
) -> Axes:
    """Draw ``{name: error after each iteration}`` on a logarithmic scale. Errors of 0 or ∞ are left out.

    A solution or evaluation made with ``history=True`` stands for the largest change of a value in each iteration.
    """
    errors = {
        name: _changes(given) if hasattr(given, "history") else given
        for name, given in errors.items()
    }
    longest = max(map(len, errors.values()), default=0)
    table = np.full((len(errors), longest), np.nan)
    for row, history in zip(table, errors.values()):
        row[: len(history)] = history
    table[~((table > 0) & (table < np.inf))] = np.nan
    curves = {name: (row, None, None) for name, row in zip(errors, table)}
    ax = plot_curves(np.arange(1, longest + 1), curves, ax, xlabel="iteration", ylabel=ylabel)
    for line, history in zip(ax.lines[len(ax.lines) - len(errors) :], errors.values()):
        line.set_marker("." if len(history) <= 40 else "")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not np.isnan(table).all():
        ax.set_yscale("log")
    return ax


def plot_values(
    pairs: Pairs, values: Any, policy: Any = None, ax: Axes | None = None, label: str = "value"
) -> Axes:
    """Draw (states,) values, and with them a policy's actions.

    A grid becomes a map with arrows, other states with several parts a heat map, a few named states bars, and
    anything else points.
    """
    values = np.asarray(values, np.float64)
    if values.shape != (len(pairs.states),):
        raise InputError(
            f"A plot needs one value for each of {len(pairs.states):,} states, not shape {values.shape}."
        )
    policy = None if policy is None else as_policy(policy, pairs)
    ax, chart = axes(ax), chart_of(pairs)
    if chart is None:
        return _plot_list(ax, pairs, values, policy, label)
    finite = _finite(values)
    image = chart.paint(ax, finite, SCALE)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label=literal(label))
    ink, on = _ink(image.to_rgba(finite)), np.flatnonzero(chart.row >= 0)
    has_numbers = max(chart.shape) <= MOST_NUMBERS
    if chart.is_grid:
        chart.mark_moves(ax, pairs, policy, ink, lift=0.13 if has_numbers else 0)
    if has_numbers and (chart.is_grid or policy is None):
        for s in on[~np.isnan(values[on])]:
            chart.write(ax, s, _brief(values[s]), ink[s], drop=0.32 if chart.is_grid else 0)
    elif policy is not None and not chart.is_grid and max(chart.shape) <= 3 * MOST_NUMBERS:
        action, room = policy.indices, max(3, 110 // chart.shape[1])
        for s in on[pairs.live[on]]:
            chart.write(ax, s, literal(text_of(pairs.actions[action[s]])[:room]), ink[s])
    return ax


def plot_policy(policy: Policy, ax: Axes | None = None) -> Axes:
    """Draw a policy: as arrows on a grid, as a chart for other states with several parts, and otherwise as points."""
    ax, pairs = axes(ax), policy.pairs
    chart, key = chart_of(pairs), _Key.of(policy)
    if chart is not None and chart.is_grid and max(chart.shape) <= 4 * MOST_NUMBERS:
        chart.paint(ax, np.zeros(len(pairs.states)), ListedColormap(["#F4F8FB"]))
        chart.mark_moves(ax, pairs, policy, np.full(len(pairs.states), COLOURS[0]))
        return ax
    if chart is not None:
        chart.paint(ax, key.level, key.scale.cmap, norm=key.scale.norm)
        key.explain(ax)
        return ax
    shown = _thinned(np.flatnonzero(pairs.live))
    x, xlabel = _positions(ax, pairs, shown)
    ax.scatter(x, key.level[shown], 14, COLOURS[0])
    if key.names:
        ax.set_yticks(range(len(key.names)), key.names)
    return finish(ax, xlabel, "action")


class _Key(NamedTuple):
    """Colours for the actions that a policy takes: one each if they are few, and otherwise a scale."""

    level: Floats  # (states,) where each state's action lies on the scale; NaN at terminal states
    scale: ScalarMappable
    names: list[str]  # of the levels from 0, or none if the scale is continuous

    @staticmethod
    def of(policy: Policy) -> _Key:
        pairs, level = policy.pairs, np.full(len(policy.pairs.states), np.nan)
        used, level[pairs.live] = np.unique(policy.indices[pairs.live], return_inverse=True)
        actions = [pairs.actions[a] for a in used]
        are_numbers = all(isinstance(action, int | float) for action in actions)
        if are_numbers and len(used) > len(COLOURS):
            level[pairs.live] = np.array(actions)[level[pairs.live].astype(np.int64)]
            return _Key(level, ScalarMappable(Normalize(min(actions), max(actions)), "cividis"), [])
        few = len(used) <= len(COLOURS)
        # So that two policies share colours.
        own = used if len(pairs.actions) <= len(COLOURS) else range(len(used))
        colours = (
            ListedColormap([COLOURS[a] for a in own] or COLOURS[:1])
            if few
            else colormaps["cividis"]
        )
        scale = ScalarMappable(
            Normalize(-0.5, max(len(used), 1) - 0.5), colours.with_extremes(bad=EMPTY)
        )
        return _Key(
            level,
            scale,
            [literal(action, 30) for action in actions] if len(used) <= MOST_BARS else [],
        )

    def explain(self, ax: Axes) -> None:
        if not self.names:
            ax.figure.colorbar(self.scale, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label="action")
            return
        patches = [Patch(color=colour) for colour in self.scale.to_rgba(np.arange(len(self.names)))]
        ax.legend(
            patches,
            self.names,
            title="action",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def _plot_list(ax: Axes, pairs: Pairs, values: Floats, policy: Policy | None, label: str) -> Axes:
    shown = _thinned(np.flatnonzero(pairs.live))
    colours: Any = COLOURS[0]
    if policy is not None and len(shown):
        key = _Key.of(policy)
        colours = key.scale.to_rgba(key.level[shown])
        key.explain(ax)
    if len(shown) <= MOST_BARS and not all(isinstance(pairs.states[s], int | float) for s in shown):
        outline: Any = {
            "edgecolor": colours,
            "linewidth": 3,
            "clip_on": False,
            "zorder": 3,
        }  # so that a bar of 0 shows
        ax.barh(range(len(shown)), _finite(values[shown]), 0.7, color=colours, **outline)
        for row in np.flatnonzero(np.isinf(values[shown])).tolist():
            ax.text(
                0.01,
                row,
                _brief(values[shown[row]]),
                fontsize="x-large",
                va="center",
                transform=ax.get_yaxis_transform(),
            )
        ax.set_yticks(range(len(shown)), [literal(pairs.states[s], 30) for s in shown])
        ax.set_ylim(len(shown) - 0.5, -0.5)
        return finish(ax, label, "state")
    x, xlabel = _positions(ax, pairs, shown)
    ax.scatter(x, _finite(values[shown]), 18 if len(shown) < 200 else 6, color=colours)
    ax.grid(alpha=0.25)
    return finish(ax, xlabel, label)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _brief(value: float) -> str:
    return f"{value + 0.0:.3g}".replace("inf", "∞")


def _positions(ax: Axes, pairs: Pairs, shown: Any) -> tuple[Any, str]:
    """Place some states along the x axis, by value if they are numbers, and return their places and its name."""
    labels = [pairs.states[s] for s in shown]
    ax.xaxis.set_major_locator(
        MaxNLocator(integer=not any(isinstance(label, float) for label in labels))
    )
    if all(isinstance(label, int | float) for label in labels):
        return labels, "state"
    if len(shown) > MOST_BARS:
        return shown, "state, by position"
    ax.set_xticks(
        range(len(shown)), [literal(label, 30) for label in labels], rotation=45, ha="right"
    )
    return range(len(shown)), "state"


def _changes(result: Any) -> list[float]:
    if not result.history:
        raise InputError("This result kept no history. Solve with history=True.")
    return [iteration.change for iteration in result.history[1:]]


def _thinned(states: Any) -> Any:
    return states[:: max(1, -(-len(states) // MOST_POINTS))]


def _ink(background: Any) -> Any:
    """Return black or white for each RGBA colour, whichever stands out on it."""
    return np.where(background[:, :3] @ (0.3, 0.59, 0.11) > 0.5, "black", "white")
