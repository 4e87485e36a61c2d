"""``tabrl variation``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tabrl
from tabrl.cli.options.criteria import CriterionOptions
from tabrl.cli.options.files import SourceOptions
from tabrl.cli.options.sources import load_policy
from tabrl.cli.output import WHOLE, Discount, Json, Plot, attributes, check_out, check_plot, report

if TYPE_CHECKING:
    from tabrl.uncertainty.variation import Variation


def variation(
    model: str,
    policy: str = "optimal",
    *,
    discount: Discount = None,
    horizon: Annotated[int | None, WHOLE] = None,
    seed: Annotated[int, WHOLE] = 0,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    options: SourceOptions | None = None,
) -> None:
    """Find the standard deviation and percentiles of one episode's total under a policy.

    Args:
        model: A table, a .tabrl file, a built-in name, gym:ID or my_model.py:name.
        policy: A table, a .tabrl file, my_policy.py:name, uniform or optimal.
        horizon: Count only this many steps. A table's discount is then 1 unless given.
        seed: Draws the episodes, where there are too many possible totals to list.
        out: Save a page to send (.html), the distribution as a table (.csv, .tsv, .xlsx, .parquet),
            or everything (.tabrl).
    """
    check_out(out, model, policy)
    check_plot(plot)
    mdp = CriterionOptions(horizon=horizon).model(model, discount, options)
    given = None if policy == "optimal" else load_policy(policy, mdp, options, per_step=True)
    result = tabrl.variation(mdp, given, horizon=horizon, seed=seed)
    report(result, lambda: fields_of(result), json=json, out=out, plot=plot)


def fields_of(result: "Variation") -> dict[str, object]:
    """Return what ``--json`` prints of a variation."""
    return attributes(result, "mean", "std", "percentiles", "episodes", "notes")
