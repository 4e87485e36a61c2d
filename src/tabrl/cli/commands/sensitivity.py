"""``tabrl sensitivity``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import tabrl
from tabrl.cli.commands import variation
from tabrl.cli.options.criteria import CriterionOptions, setting_notes
from tabrl.cli.options.files import SourceOptions
from tabrl.cli.options.sources import load_policy
from tabrl.cli.output import (
    WHOLE,
    Discount,
    Json,
    Plot,
    Rows,
    attributes,
    check_out,
    check_plot,
    report,
)

if TYPE_CHECKING:
    from tabrl.uncertainty.results import Sensitivity

_PLAIN_FIELDS = (
    "start_value policy saving interval value_interval optimal_share information_value "
    "worth_observing seed"
)


def sensitivity(
    model: str,
    baseline: str | None = None,
    *,
    discount: Discount = None,
    average: bool = False,
    draws: Annotated[int | None, WHOLE] = None,
    over: Annotated[int | None, WHOLE] = None,
    seed: Annotated[int, WHOLE] = 0,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = 12,
    horizon: Annotated[int | None, WHOLE, Parameter(show=False)] = None,
    options: SourceOptions | None = None,
) -> None:
    """Find how wrong each number may be, which matter most, and how sure the best policy is.

    Args:
        model: A table, a .tabrl file, a built-in name, gym:ID or my_model.py:name.
        baseline: A second policy, such as today's. The interval is then for the saving.
        average: Count the long-run reward per step. It needs no discount.
        draws: How many models to draw, if this one came from counts or a log. The default is
            10,000, or fewer for a large model.
        over: Give the variation of the plain total over this many steps.
        seed: Decides every draw.
        out: Save a page to send (.html), every number's range as a table (.csv, .tsv, .xlsx,
            .parquet), or everything (.tabrl).
        horizon: It is refused, with the advice to use variation.
    """
    check_out(out, model, baseline)
    check_plot(plot)
    mdp = CriterionOptions(average=average, horizon=horizon).model(model, discount, options)
    result = tabrl.sensitivity(
        mdp,
        average=average,
        baseline=None if baseline is None else load_policy(baseline, mdp, options),
        draws=draws,
        over=over,
        seed=seed,
        horizon=horizon,
    )
    notes = setting_notes(result.advice)
    report(result, lambda: _fields(result), json=json, out=out, plot=plot, rows=rows, notes=notes)


def _fields(result: "Sensitivity") -> dict[str, object]:
    fields = attributes(result, *_PLAIN_FIELDS.split())
    spread = result.variation_shown
    return fields | {
        "in_costs": result.mdp.in_costs,
        "draws": None if result.draws is None else len(result.draws.advice),
        "discount_range": None if result.is_large else result.discount_range,
        "variation": None if spread is None else variation.fields_of(spread),
        "numbers": result.to_frame().to_dicts(),
        "notes": [*result.notes, *setting_notes(result.advice)],
    }
