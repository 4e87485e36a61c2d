"""A study as one figure, and as one HTML page that needs no other file and runs no script."""

import base64
import html
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from tabrl._core.paths import atomic_path
from tabrl._core.summary import Summary
from tabrl.display.plots import plot_values
from tabrl.display.style import literal, save_figure
from tabrl.experiments.measures import label_of, score_of
from tabrl.experiments.reporting import tables

if TYPE_CHECKING:
    from tabrl.experiments.study import Study

Panel = Callable[..., Any]  # draws on `ax=`
WIDTH, HEIGHT, ACROSS = 4.4, 3.7, 3  # of one panel in inches, and panels in a row
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { max-width: 100%; height: auto }
div { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.4rem .25rem 0; text-align: left; border-bottom: 1px solid #eee; overflow-wrap: normal }
p { margin: .4rem 0 }
strong:empty { display: none }
"""


def write_figure(study: "Study", path: Path) -> None:
    save_figure(_figure(_panels(study)[:ACROSS]), path, dpi=130)


def write_report(study: "Study", path: Path, figure: Path) -> None:
    """Write the page, with the PNG that ``write_figure`` made at its head."""
    featured = "each method's best setting, on fresh seeds" if study.fresh else "each method"
    rest, everything = _panels(study)[ACROSS:], len(study.trials) + len(study.featured) ** 2
    sections = [
        f"<h1>{html.escape(study.title)}</h1>",
        _image(figure.read_bytes(), "png", "The main curves"),
        f"<p>Curves show {featured}. Bands, bars and ± give 95% intervals over runs. A gap is an infinite value.</p>",
        _table(study.describe(everything)),
    ]
    if study.fresh:
        sections += [
            "<h2>Every setting</h2><p>These runs chose the best settings, so they flatter them.</p>",
            _table(tables.score_table(study, study.trials, "")),
        ]
    sections += [
        "<h2>Every measure</h2>",
        _drawn(rest, "The other curves") if rest else "",
        _table(_measures(study)),
    ]
    if maps := [
        partial(_map, name, run) for name, run in study.examples.items() if _has_values(run)
    ]:
        sections += [
            "<h2>What the first run of each method learned</h2>",
            _drawn(maps, "Values and policies", maps=True),
        ]
    sections += ["<h2>Settings</h2>", _table(_settings(study.record))]
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(study.title)}</title><style>{STYLE}</style></head>\n<body>\n"
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page + "\n".join(sections) + "\n</body></html>\n", "utf-8")


def _panels(study: "Study") -> list[Panel]:
    """List a study's plots, the most telling first. Regret is left out beside the value that it mirrors."""
    scores = tables.main_scores(study)
    main = list(dict.fromkeys(score.split()[1] for score in scores))
    dull = {"regret"} if "value" in study.measures else set()
    if "never_ends" in study.measures and not any(
        trial.overall["never_ends"].any() for trial in study.featured
    ):
        dull.add("never_ends")
    others = [name for name in study.measures if name not in {*main, *dull}]
    sensitivity = [
        partial(study.plot_sensitivity, name, score)
        for score in scores
        for name in study.varied[:3]
    ]
    main_curves, other_curves = (
        [partial(study.plot, measure=name) for name in names] for names in (main, others)
    )
    return [*main_curves, *sensitivity, *other_curves]


def _figure(panels: Sequence[Panel], *, maps: bool = False) -> Figure:
    """Lay out panels at fixed margins, since an automatic layout would draw everything twice."""
    across, wide = (min(len(panels), 2), 1.5 * WIDTH) if maps else (min(len(panels), ACROSS), WIDTH)
    down = math.ceil(len(panels) / across)
    figure, beside = Figure((wide * across, HEIGHT * down)), list[str]()
    left, right, top = (0.6, 1.1, 0.35) if maps else (0.85, 0.15, 0.15)
    for position, panel in enumerate(panels):
        row, column = divmod(position, across)
        x, y = (column + left / wide) / across, (down - 1 - row + 0.6 / HEIGHT) / down
        ax = figure.add_axes(
            (x, y, (1 - (left + right) / wide) / across, (1 - (0.6 + top) / HEIGHT) / down)
        )
        panel(ax=ax)
        if legend := ax.get_legend():
            names = [text.get_text() for text in legend.get_texts()]
            for text in legend.get_texts():
                text.set_fontsize(9)
            legend.set_visible(column == 0 or names != beside)
            beside = names
    return figure


def _drawn(panels: Sequence[Panel], description: str, *, maps: bool = False) -> str:
    _figure(panels, maps=maps).savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return _image(image.getvalue(), "svg+xml", description)


def _image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{description}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _table(table: Summary) -> str:
    return f"<div>{Summary('', table.facts, table.columns, table.rows, table.total_rows, table.notes).html()}</div>"


def _has_values(run: Any) -> bool:
    return not run.diverged and (run.estimates.q is not None or run.estimates.v is not None)


def _map(name: str, run: Any, ax: Any) -> None:
    plot_values(run.pairs, run.values, run.policy, ax, label="learned value").set_title(
        literal(name)
    )


def _measures(study: "Study") -> Summary:
    rows = []
    for when, measure in (score_of(name, study.measures) for name in study.measures):
        for trial in study.featured:
            found = trial.statistics(measure)
            name = (
                f"{when} {label_of(measure, study.in_costs)}" if trial is study.featured[0] else ""
            )
            shown = tables.with_margin(found["mean"]), tables.number(found["median"].value)
            rows.append([name, trial.label, *shown, tables.with_margin(found["iqm"])])
    return Summary("", {}, ["measure", "method", "mean", "median", "interquartile mean"], rows)


def _settings(record: dict[str, Any]) -> Summary:
    facts = {name: value for name, value in record.items() if not isinstance(value, list | dict)}
    facts["versions"] = ", ".join(
        f"{name} {version}" for name, version in record["versions"].items()
    )
    return Summary(
        "",
        facts,
        ["method", "run as"],
        [(name, "; ".join(each)) for name, each in record["methods"].items()],
    )
