"""A study as one figure, and as one HTML page that needs no other file and runs no script."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabrl._core.summary import Summary
from tabrl.display import page
from tabrl.display.plots import plot_values
from tabrl.display.style import literal, save_figure
from tabrl.experiments.data import StudyData
from tabrl.experiments.measures import label_of, score_of
from tabrl.experiments.reporting.plots import plot_measure, plot_sensitivity
from tabrl.experiments.reporting.text import headline, number, score_table, with_margin
from tabrl.experiments.store import Record
from tabrl.learning.results import Learned

type Panel = Callable[[Axes], object]  # draws on the axes


class Layout(NamedTuple):
    """How many panels go in a row, and the size and margins of each in inches."""

    across: int
    width: float
    left: float
    right: float
    top: float
    bottom: float = 0.6
    height: float = 3.7


CURVES = Layout(across=3, width=4.4, left=0.85, right=0.15, top=0.15)
MAPS = Layout(across=2, width=6.6, left=0.6, right=1.1, top=0.35)
MOST_SETTINGS = 3  # that get sensitivity plots, which then fill one row for each score


def write_figure(study: StudyData, path: Path) -> None:
    """Write the first row of a study's plots."""
    save_figure(_figure(_panels(study)[: CURVES.across], CURVES), path, dpi=130)


def write_report(study: StudyData, path: Path, figure: Path) -> None:
    """Write the page, with the PNG that ``write_figure`` made at its head."""
    page.write_page(path, study.title, _sections(study, figure))


def _sections(study: StudyData, figure: Path) -> list[str]:
    shown = "each method's best setting, on fresh seeds" if study.fresh else "each method"
    room_for_all = len(study.trials) + len(study.featured) ** 2  # every row and every verdict
    sections = [
        page.image(figure.read_bytes(), "png", "The main curves"),
        f"<p>Curves show {shown}. Bands, bars and ± give 95% intervals over runs. "
        "A gap is an infinite value.</p>",
        page.table(headline(study, room_for_all)),
    ]
    if study.fresh:
        sections += [
            page.heading("Every setting"),
            "<p>These runs chose the best settings, so they flatter them.</p>",
            page.table(score_table(study, study.trials)),
        ]

    sections.append(page.heading("Every measure"))
    other_panels = _panels(study)[CURVES.across :]
    if other_panels:
        sections.append(page.svg(_figure(other_panels, CURVES), "The other curves"))
    sections.append(page.table(_measures_table(study)))

    maps = [partial(_map, name, run) for name, run in study.examples.items() if _has_values(run)]
    if maps:
        sections.append(page.heading("What the first run of each method learned"))
        sections.append(page.svg(_figure(maps, MAPS), "Values and policies"))
    return [*sections, page.heading("Settings"), page.table(_settings_table(study.record))]


def _panels(study: StudyData) -> list[Panel]:
    """List a study's plots, the most telling first."""
    scores = study.headline_scores
    main = list(dict.fromkeys(score.measure for score in scores))
    others = [name for name in study.measures if name not in main and not _is_dull(study, name)]
    settings = study.varied[:MOST_SETTINGS]
    return [
        *(partial(plot_measure, study, measure) for measure in main),
        *(partial(plot_sensitivity, study, name, score) for score in scores for name in settings),
        *(partial(plot_measure, study, measure) for measure in others),
    ]


def _is_dull(study: StudyData, measure: str) -> bool:
    """Whether a measure's plot would mirror another, or show only zeros."""
    if measure == "regret":
        return "value" in study.measures
    if measure == "never_ends":
        return not any(trial.overall[measure].any() for trial in study.featured)
    return False


def _figure(panels: Sequence[Panel], layout: Layout) -> Figure:
    """Lay out panels at fixed margins, since an automatic layout would draw everything twice."""
    across = min(len(panels), layout.across)
    down = math.ceil(len(panels) / across)
    figure = Figure((layout.width * across, layout.height * down))
    # The sizes and places of axes are shares of the figure.
    width = (1 - (layout.left + layout.right) / layout.width) / across
    height = (1 - (layout.bottom + layout.top) / layout.height) / down

    previous_names: list[str] = []
    for position, draw in enumerate(panels):
        row, column = divmod(position, across)
        x = (column + layout.left / layout.width) / across
        y = (down - 1 - row + layout.bottom / layout.height) / down
        ax = figure.add_axes((x, y, width, height))
        draw(ax)
        legend = ax.get_legend()
        if legend:
            for text in legend.get_texts():
                text.set_fontsize(9)
            names = [text.get_text() for text in legend.get_texts()]
            legend.set_visible(column == 0 or names != previous_names)
            previous_names = names
    return figure


def _has_values(run: Learned) -> bool:
    return not run.diverged and (run.estimates.q is not None or run.estimates.v is not None)


def _map(name: str, run: Learned, ax: Axes) -> None:
    plot_values(run.pairs, run.values, run.policy, ax, label="learned value")
    ax.set_title(literal(name))


def _measures_table(study: StudyData) -> Summary:
    rows = []
    for measure in study.measures:
        score = score_of(measure, study.measures)
        heading = f"{score.when} {label_of(measure, study.in_costs)}"
        for trial in study.featured:
            statistics = trial.statistics(score)
            mean = with_margin(statistics["mean"])
            median = number(statistics["median"].value)
            rows.append([heading, trial.label, mean, median, with_margin(statistics["iqm"])])
            heading = ""  # on its first row alone
    columns = ["measure", "method", "mean", "median", "interquartile mean"]
    return Summary("", columns=columns, rows=rows)


def _settings_table(record: Record) -> Summary:
    facts = {name: value for name, value in record.items() if not isinstance(value, list | dict)}
    versions = record["versions"].items()
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in versions)
    rows = [(name, "; ".join(variants)) for name, variants in record["methods"].items()]
    return Summary("", facts, columns=["method", "run as"], rows=rows)
