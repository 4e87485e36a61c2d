"""Plots of values, policies and curves.

Each draws on the caller's axes, or on those of a new figure, and returns them.
"""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl.display.actions import ActionKey, likeliest_actions, short_names, weights_shown
from tabrl.display.charts import MOST_NUMBERED_CELLS, THINNED_MARKS, Chart, chart_of, type_size
from tabrl.display.protocols import HasHistory, PairsLike, PolicyLike
from tabrl.display.style import (
    COLOURS,
    MOST_NAMES,
    PAPER,
    VALUE_SCALE,
    add_colour_bar,
    axes,
    finish,
    line_style,
    literal,
)
from tabrl.errors import InputError

# The limits and lengths here were chosen by eye, for a figure of Matplotlib's default size.
MOST_POINTS = 5000  # more would only overlap, and make the plot slow
MOST_LARGE_POINTS = 200
MOST_DOTTED_ITERATIONS = 40
# The most cells along a chart's side, for each to hold an action's name or an arrow.
MOST_NAMED_CELLS = 42
MOST_ARROWED_CELLS = 56
MOST_OUTLINED_ACTIONS = 12  # with more, the outlines hide the values
LETTERS_ACROSS = 110  # that fit in a chart's width
# In cells: how far an arrow moves up and its number down, when they share one.
ARROW_LIFT = 0.13
NUMBER_DROP = 0.32
LUMINANCE = (0.3, 0.59, 0.11)  # of red, green and blue, as in ITU-R BT.601


def plot_curves(
    x: UserInput,
    curves: Mapping[UserLabel, UserInput],
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
) -> Axes:
    """Draw lines in bands.

    Args:
        x: (points,) the places along the horizontal axis.
        curves: ``{name: (mean, low, high)}``, each of (points,). Without a band, ``low`` is None.
        ax: The axes to draw on. The default is those of a new figure.
        xlabel: The name of the horizontal axis.
        ylabel: The name of the vertical axis.

    Returns:
        The axes.
    """
    ax = axes(ax)
    marker = "o" if len(x) < 3 else ""  # a line alone would hardly show
    lines = []
    for position, (name, (mean, low, high)) in enumerate(curves.items()):
        style = line_style(position)
        lines += ax.plot(x, mean, label=literal(name), linewidth=1.4, marker=marker, **style)
        if low is not None:
            ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
    if len(curves) > 1 or any(curves):
        ax.legend(lines, list(map(literal, curves)), frameon=False)
    ax.grid(alpha=0.25)
    return finish(ax, xlabel, ylabel)


def plot_convergence(
    errors: Mapping[UserLabel, UserInput], ax: Axes | None = None, *, ylabel: str = "largest change"
) -> Axes:
    """Draw errors on a logarithmic scale. Those of 0 or ∞ are left out.

    Args:
        errors: ``{name: error after each iteration}``. A solution or evaluation made with
            ``history=True`` stands for the largest change of a value in each iteration.
        ax: The axes to draw on. The default is those of a new figure.
        ylabel: The name of the vertical axis.

    Returns:
        The axes.

    Raises:
        InputError: A result kept no history.
    """
    histories = [_errors_of(given) for given in errors.values()]
    longest = max(map(len, histories), default=0)
    table = np.full((len(histories), longest), np.nan)
    for row, history in zip(table, histories):
        row[: len(history)] = history
    table[~((table > 0) & (table < np.inf))] = np.nan

    curves = {name: (row, None, None) for name, row in zip(errors, table)}
    ax = plot_curves(np.arange(1, longest + 1), curves, ax, xlabel="iteration", ylabel=ylabel)
    new_lines = ax.lines[len(ax.lines) - len(histories) :]
    for line, history in zip(new_lines, histories):
        line.set_marker("." if len(history) <= MOST_DOTTED_ITERATIONS else "")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not np.isnan(table).all():
        ax.set_yscale("log")
    return ax


def plot_values(
    pairs: PairsLike,
    values: UserInput,
    policy: UserInput = None,
    ax: Axes | None = None,
    label: str = "value",
) -> Axes:
    """Draw values, and with them a policy's actions.

    A grid becomes a map with arrows, other states with several parts a heat map, a few named states
    bars, and anything else points.

    Args:
        pairs: A model's ``pairs``.
        values: (states,) numbers.
        policy: Any form of policy but a table. A state that it leaves out shows no action.
        ax: The axes to draw on. The default is those of a new figure.
        label: The name of the values.

    Returns:
        The axes.

    Raises:
        InputError: The values or the policy have the wrong shape.
        UnknownLabelError: The policy names an unknown state or an illegal action.
    """
    values = np.asarray(values, np.float64)
    if values.shape != (len(pairs.states),):
        raise InputError(
            f"A plot needs one value for each of {len(pairs.states):,} states, not shape "
            f"{values.shape}."
        )
    weights = None if policy is None else weights_shown(policy, pairs)
    ax = axes(ax)
    chart = chart_of(pairs)
    if chart is None:
        return _plot_list(ax, pairs, values, weights, label)

    if chart.terrain:
        # An environment's table lists cells that no episode acts in, and a run may miss others.
        values = np.where(pairs.live == chart.is_covered, np.nan, values)
    finite = _finite(values)
    image = chart.paint(ax, finite, VALUE_SCALE)
    add_colour_bar(ax, image, label)
    ink = _ink(image.to_rgba(finite))
    has_room = chart.side <= MOST_NUMBERED_CELLS
    if chart.is_grid:
        lift = ARROW_LIFT if has_room else 0
        chart.mark_terminals(ax, pairs, ink, lift)
        chart.explain_numbers(ax, pairs, ink)
        if weights is not None:
            chart.mark_moves(ax, pairs, weights, ink, lift)
        if has_room:
            _write_values(ax, chart, values, ink, NUMBER_DROP)
    elif weights is None:
        if has_room:
            _write_values(ax, chart, values, ink, drop=0)
    else:
        _write_actions(ax, chart, pairs, weights, ink)
    return ax


def plot_policy(policy: PolicyLike, ax: Axes | None = None) -> Axes:
    """Draw a policy.

    A grid gets arrows, other states with several parts a chart in colours, and anything else
    points.

    Args:
        policy: A ``Policy``.
        ax: The axes to draw on. The default is those of a new figure.

    Returns:
        The axes.
    """
    ax = axes(ax)
    pairs = policy.pairs
    chart = chart_of(pairs)
    if chart is not None and chart.is_grid and chart.side <= MOST_ARROWED_CELLS:
        return plot_moves(ax, chart, pairs, policy.weights)
    key = ActionKey.of(pairs, policy.weights)
    if chart is not None:
        chart.paint(ax, key.level, key.scale.cmap, norm=key.scale.norm)
        key.explain(ax)
        return ax
    shown = _states_shown(pairs)
    x, xlabel = _place_along_x(ax, pairs, shown)
    ax.scatter(x, key.level[shown], s=14, c=COLOURS[0])
    if key.names:
        ax.set_yticks(range(len(key.names)), key.names)
    return finish(ax, xlabel, "action")


def plot_moves(ax: Axes, chart: Chart, pairs: PairsLike, weights: Floats) -> Axes:
    """Draw a grid with an arrow for each move of positive weight."""
    ink = np.full(len(pairs.states), COLOURS[0])
    chart.paint(ax, np.zeros(len(pairs.states)), ListedColormap([PAPER]))
    chart.mark_terminals(ax, pairs, ink)
    chart.explain_numbers(ax, pairs, np.full(len(ink), "black"))
    chart.mark_moves(ax, pairs, weights, ink)
    return ax


def _write_values(ax: Axes, chart: Chart, values: Floats, ink: AnyArray, drop: float) -> None:
    for s in np.flatnonzero((chart.row >= 0) & ~chart.is_covered & ~np.isnan(values)).tolist():
        chart.write(ax, s, _brief(values[s]), ink[s], type_size(chart.side), drop)


def _write_actions(
    ax: Axes, chart: Chart, pairs: PairsLike, weights: Floats, ink: AnyArray
) -> None:
    """Name each cell's action. Larger charts outline where each is taken, and name a sample."""
    action = likeliest_actions(pairs, weights)
    is_named, spacing = chart.thinned(MOST_NAMED_CELLS)
    used, first = np.unique(action[action >= 0], return_index=True)
    if chart.side > MOST_NUMBERED_CELLS and len(used) <= MOST_OUTLINED_ACTIONS:
        chart.outline(ax, np.where(action >= 0, action, np.nan))
        is_missed = ~np.isin(used, action[is_named])
        is_named[np.flatnonzero(action >= 0)[first[is_missed]]] = True

    size = type_size(chart.side if chart.side <= MOST_NAMED_CELLS else THINNED_MARKS)
    letters = max(3, LETTERS_ACROSS * spacing // chart.shape[1])
    names, key = short_names([pairs.actions[a] for a in used], letters)
    name_of = dict(zip(used.tolist(), names))
    for s in np.flatnonzero(is_named & (action >= 0)).tolist():
        chart.write(ax, s, name_of[action[s]], ink[s], size)
    legend = textwrap.fill(key or "cells name their actions", LETTERS_ACROSS * 2 // 3)
    ax.set_xlabel(f"{ax.get_xlabel()}\n{legend}")


def _plot_list(
    ax: Axes, pairs: PairsLike, values: Floats, weights: Floats | None, label: str
) -> Axes:
    """Draw the values of states that suit no chart, in the colours of their actions."""
    shown = _states_shown(pairs)
    colours: UserInput = COLOURS[0]
    if weights is not None and len(shown):
        key = ActionKey.of(pairs, weights)
        colours = key.scale.to_rgba(key.level[shown])
        key.explain(ax)
    states = [pairs.states[s] for s in shown]
    if len(shown) <= MOST_NAMES and not _are_numbers(states):
        _draw_bars(ax, states, values[shown], colours)
        return finish(ax, label, "state")
    x, xlabel = _place_along_x(ax, pairs, shown)
    size = 18 if len(shown) < MOST_LARGE_POINTS else 6
    ax.scatter(x, _finite(values[shown]), size, color=colours)
    ax.grid(alpha=0.25)
    return finish(ax, xlabel, label)


def _draw_bars(ax: Axes, states: list[UserLabel], values: Floats, colours: UserInput) -> None:
    rows = range(len(states))
    ax.barh(
        rows,
        _finite(values),
        height=0.7,
        color=colours,
        # An outline over the axis lets a bar of 0 show.
        edgecolor=colours,
        linewidth=3,
        clip_on=False,
        zorder=3,
    )
    at_left = ax.get_yaxis_transform()
    for row in np.flatnonzero(np.isinf(values)).tolist():
        ax.text(0.01, row, _brief(values[row]), fontsize="x-large", va="center", transform=at_left)
    ax.set_yticks(rows, [literal(state, 30) for state in states])
    ax.set_ylim(len(states) - 0.5, -0.5)


def _place_along_x(ax: Axes, pairs: PairsLike, shown: Integers) -> tuple[AnyArray, str]:
    """Return the places of some states, by value if they are numbers, and the axis's name."""
    states = [pairs.states[s] for s in shown]
    has_fractions = any(isinstance(state, float) for state in states)
    ax.xaxis.set_major_locator(MaxNLocator(integer=not has_fractions))
    if _are_numbers(states):
        return np.array(states, np.float64), "state"
    if len(shown) > MOST_NAMES:
        return shown, "state, by position"
    places = np.arange(len(shown))
    ax.set_xticks(places, [literal(state, 30) for state in states], rotation=45, ha="right")
    return places, "state"


def _states_shown(pairs: PairsLike) -> Integers:
    """Return the live states, thinned evenly if they are too many."""
    live = np.flatnonzero(pairs.live)
    return live[:: max(1, math.ceil(len(live) / MOST_POINTS))]


def _errors_of(given: HasHistory | Sequence[float]) -> Sequence[float]:
    if not isinstance(given, HasHistory):
        return given
    if not given.history:
        raise InputError("This result kept no history. Solve with history=True.")
    return [iteration.change for iteration in given.history[1:]]


def _are_numbers(labels: Iterable[UserLabel]) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _brief(value: float) -> str:
    return f"{value + 0.0:.3g}".replace("inf", "∞")  # adding 0 turns −0 into 0


def _ink(background: AnyArray) -> AnyArray:
    """Return black or white for each RGBA colour, whichever stands out on it."""
    return np.where(background[:, :3] @ LUMINANCE > 0.5, "black", "white")
