"""Plots of a study: curves with bands, and sensitivity to a setting."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

from tabrl._core.statistics import STATISTICS
from tabrl._core.summary import cell
from tabrl._core.validation import check_choice
from tabrl.display.plots import plot_curves
from tabrl.display.style import axes, finish, line_style, literal, look_past_the_start
from tabrl.experiments.measures import label_of, score_of

if TYPE_CHECKING:
    from tabrl.experiments.study import Study
    from tabrl.experiments.trial import Trial

NAMES = {"mean": "", "median": ", median", "iqm": ", interquartile mean"}
MARKERS = "os^Dv<>P"


def plot_study(
    study: "Study", ax: Axes | None, measure: str, statistic: str | None, every: bool
) -> Axes:
    trials, measure = (
        study.trials if every else study.featured,
        score_of(measure, study.measures)[1],
    )
    statistic = _statistic(statistic, [trial.band(measure).value for trial in trials])
    bands = np.array([_finite(trial.band(measure, statistic)) for trial in trials])
    curves = {trial.label: band for trial, band in zip(trials, bands)}
    ylabel = label_of(measure, study.in_costs) + NAMES[statistic]
    ax = plot_curves(study.checkpoints, curves, ax, xlabel=study.unit, ylabel=ylabel)
    ax.set_xlim(left=0)
    if study.fresh and not every and (legend := ax.get_legend()):
        legend.set_title(f"best by {study.select}", FontProperties(size="small"))
    if measure in ("value", "estimate") and study.true_value is not None:
        ax.axhline(study.true_value, color="0.4", linestyle=":", linewidth=1, zorder=1)
    if measure in ("return", "reward", "length"):
        look_past_the_start(ax, bands)
    if np.isnan(bands[:, 0]).all():
        ax.text(0.5, 0.5, "no finite values", ha="center", color="0.4", transform=ax.transAxes)
    return ax


def plot_sensitivity(
    study: "Study", ax: Axes | None, setting: str, score: str, statistic: str | None
) -> Axes:
    """Draw one line for each method and each combination of its other settings. One without the setting is level."""
    ax, (when, measure) = axes(ax), score_of(score, study.measures)
    found = {trial: trial.statistics(score) for trial in study.trials}
    statistic = _statistic(statistic, [each["mean"].value for each in found.values()])
    values = list(
        dict.fromkeys(
            trial.settings[setting] for trial in study.trials if setting in trial.settings
        )
    )
    place = _places(ax, values)
    groups, handles = _lines(study.trials, setting), []
    # Too many to read, so keep those through the best settings.
    if len(groups) > len(MARKERS) and study.fresh:
        best = {trial.label for trial in study.fresh}
        groups = {
            name: trials
            for name, trials in groups.items()
            if any(trial.label in best for trial in trials)
        }
    for position, trials in enumerate(groups.values()):
        style, band = (
            line_style(position),
            np.array([_finite(found[trial][statistic]) for trial in trials]).T,
        )
        if setting not in trials[0].settings:
            handles.append(ax.axhline(band[0, 0], linewidth=1.4, **style))
            continue
        x = np.array([place[trial.settings[setting]] for trial in trials])
        x, (middle, low, high) = np.sort(x), band[:, np.argsort(x)]
        handles += ax.plot(
            x, middle, marker=MARKERS[position % len(MARKERS)], markersize=5, linewidth=1.4, **style
        )
        ax.vlines(x, low, high, color=style["color"], linewidth=1.4)
    ax.legend(handles, list(map(literal, groups)), frameon=False)
    ax.grid(alpha=0.25)
    return finish(ax, setting, f"{when} {label_of(measure, study.in_costs)}{NAMES[statistic]}")


def _lines(trials: Sequence["Trial"], setting: str) -> dict[str, list["Trial"]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        others = ", ".join(
            f"{name}={cell(value)}" for name, value in trial.settings.items() if name != setting
        )
        groups.setdefault(f"{trial.method} ({others})" if others else trial.method, []).append(
            trial
        )
    return groups


def _places(ax: Axes, values: list[Any]) -> dict[Any, float]:
    """Lay a setting's values along the x axis: by size if they are numbers, on a log scale if they spread widely."""
    are_numbers = not any(isinstance(value, str) for value in values)
    places = {value: value if are_numbers else position for position, value in enumerate(values)}
    if (
        are_numbers
        and 0 < 16 * min(values) <= max(values)
        and np.median(values) < 0.35 * max(values)
    ):
        ax.set_xscale("log")
        ax.minorticks_off()
    shown = np.sort(ax.xaxis.get_transform().transform(np.array(list(places.values()), float)))
    # There is room to name each value.
    if not are_numbers or np.diff(shown).min() > np.ptp(shown) / 8:
        ax.set_xticks(
            list(places.values()), [re.sub(r"\b\w+=", "", literal(value)) for value in values]
        )
    if not are_numbers:
        ax.margins(x=0.5 / len(values))
        ax.tick_params("x", labelsize="small", labelrotation=15 * (len(values) > 3))
    return places


def _statistic(given: str | None, means: Any) -> str:
    check_choice("statistic", given or "mean", STATISTICS)
    return given or ("median" if np.isinf(means).any() else "mean")


def _finite(numbers: Any) -> Any:
    return np.where(np.isfinite(numbers), numbers, np.nan)
