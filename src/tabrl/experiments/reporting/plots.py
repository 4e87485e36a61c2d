"""Plots of a study: curves with bands, and sensitivity to a setting."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from tabrl._core.arrays import Floats
from tabrl._core.statistics import STATISTICS, Interval
from tabrl._core.validation import check_choice
from tabrl.display.plots import plot_curves
from tabrl.display.style import axes, finish, line_style, literal, look_past_the_start
from tabrl.experiments.data import StudyData
from tabrl.experiments.grid import ShownValue
from tabrl.experiments.measures import Score, label_of, score_of
from tabrl.experiments.trial import Trial, settings_text

LABEL_ENDINGS = {"mean": "", "median": ", median", "iqm": ", interquartile mean"}
MARKERS = "os^Dv<>P"
LINE_WIDTH = 1.4
GREY = "0.4"


def plot_measure(
    study: StudyData,
    measure: str,
    ax: Axes | None,
    statistic: str | None = None,
    every: bool = False,
) -> Axes:
    """Draw a measure over time, for each method's best setting or for ``every`` setting."""
    trials = study.trials if every else study.featured
    measure = score_of(measure, study.measures).measure
    statistic = _statistic(statistic, means=[trial.band(measure).value for trial in trials])
    bands = np.array([_finite(trial.band(measure, statistic)) for trial in trials])
    curves = {trial.label: band for trial, band in zip(trials, bands)}
    ylabel = label_of(measure, study.in_costs) + LABEL_ENDINGS[statistic]
    ax = plot_curves(study.checkpoints, curves, ax, xlabel=study.unit, ylabel=ylabel)
    ax.set_xlim(left=0)

    legend = ax.get_legend()
    if legend and study.fresh and not every:
        legend.set_title(f"best by {study.select}", FontProperties(size="small"))
    if measure in ("value", "estimate") and study.true_value is not None:
        ax.axhline(study.true_value, color=GREY, linestyle=":", linewidth=1, zorder=1)
    if measure in ("return", "reward", "length"):
        look_past_the_start(ax, bands)
    if np.isnan(bands[:, 0]).all():
        ax.text(0.5, 0.5, "no finite values", ha="center", color=GREY, transform=ax.transAxes)
    return ax


def plot_sensitivity(
    study: StudyData,
    setting: str,
    score: str | Score,
    ax: Axes | None,
    statistic: str | None = None,
) -> Axes:
    """Draw a score against a setting. The line of a method without that setting is level."""
    ax = axes(ax)
    score = score_of(score, study.measures)
    statistics = {trial: trial.statistics(score) for trial in study.trials}
    statistic = _statistic(statistic, means=[each["mean"].value for each in statistics.values()])
    values = [trial.settings[setting] for trial in study.trials if setting in trial.settings]
    x_of = _lay_out_axis(ax, list(dict.fromkeys(values)))

    lines = _lines(study, setting)
    handles = []
    for position, trials in enumerate(lines.values()):
        band = np.array([_finite(statistics[trial][statistic]) for trial in trials]).T
        if setting in trials[0].settings:
            x = np.array([x_of[trial.settings[setting]] for trial in trials])
            handles.append(_draw_with_bars(ax, x, band, position))
        else:
            handles.append(ax.axhline(band[0, 0], linewidth=LINE_WIDTH, **line_style(position)))
    ax.legend(handles, [literal(name) for name in lines], frameon=False)
    ax.grid(alpha=0.25)
    ylabel = f"{score.when} {label_of(score.measure, study.in_costs)}{LABEL_ENDINGS[statistic]}"
    return finish(ax, setting, ylabel)


def _lines(study: StudyData, setting: str) -> dict[str, list[Trial]]:
    """Group the trials into lines: one for each method and combination of its other settings."""
    lines: dict[str, list[Trial]] = {}
    for trial in study.trials:
        others = {name: value for name, value in trial.settings.items() if name != setting}
        label = f"{trial.method} ({settings_text(others)})" if others else trial.method
        lines.setdefault(label, []).append(trial)
    if len(lines) <= len(MARKERS) or not study.fresh:
        return lines

    # Too many to read, so keep those through the best settings.
    best = {trial.label for trial in study.fresh}
    return {
        label: trials
        for label, trials in lines.items()
        if any(trial.label in best for trial in trials)
    }


def _draw_with_bars(ax: Axes, x: Floats, band: Floats, position: int) -> Line2D:
    order = np.argsort(x)
    middle, low, high = band[:, order]
    style = line_style(position)
    marker = MARKERS[position % len(MARKERS)]
    (line,) = ax.plot(x[order], middle, marker=marker, markersize=5, linewidth=LINE_WIDTH, **style)
    ax.vlines(x[order], low, high, color=style["color"], linewidth=LINE_WIDTH)
    return line


def _lay_out_axis(ax: Axes, values: Sequence[ShownValue]) -> dict[ShownValue, float]:
    """Return where a setting's values lie on the x axis: by size if numbers, or else in order."""
    ticks = [re.sub(r"\b\w+=", "", literal(value)) for value in values]
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) < len(values):
        ax.set_xticks(range(len(values)), ticks)
        ax.margins(x=0.5 / len(values))
        ax.tick_params("x", labelsize="small", labelrotation=15 if len(values) > 3 else 0)
        return {value: position for position, value in enumerate(values)}

    spreads_widely = 0 < 16 * min(numbers) <= max(numbers)
    crowds_the_left = np.median(numbers) < 0.35 * max(numbers)
    if spreads_widely and crowds_the_left:
        ax.set_xscale("log")
        ax.minorticks_off()
    drawn_at = np.sort(ax.xaxis.get_transform().transform(np.array(numbers, float)))
    has_room_for_ticks = np.diff(drawn_at).min() > np.ptp(drawn_at) / 8
    if has_room_for_ticks:
        ax.set_xticks(numbers, ticks)
    return dict(zip(values, numbers))


def _statistic(given: str | None, means: ArrayLike) -> str:
    """Return the statistic asked for, or else the mean unless it is infinite somewhere."""
    if given:
        check_choice("statistic", given, STATISTICS)
        return given
    return "median" if np.isinf(means).any() else "mean"


def _finite(interval: Interval) -> Floats:
    """Turn infinities into NaN, which leaves a gap in a line."""
    return np.where(np.isfinite(interval), interval, np.nan)
