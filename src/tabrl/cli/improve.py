"""``tabrl improve``."""

from pathlib import Path
from typing import Annotated, Any

import tabrl
from tabrl.cli.estimate import Judging, fields_of
from tabrl.cli.files import FileOptions
from tabrl.cli.output import WHOLE, Json, Plot, Rows, check_out, check_plot, report
from tabrl.cli.sources import load_log


def improve(
    log: str,
    /,
    *,
    discount: float,
    out: Path | None = None,
    min_visits: Annotated[int, WHOLE] = 5,
    holdout: float = 0.3,
    seed: Annotated[int, WHOLE] = 0,
    plot: Plot = None,
    rows: Rows = 20,
    json: Json = False,
    judging: Judging | None = None,
    options: FileOptions | None = None,
) -> None:
    """Fit a policy that departs from the logged one only where the log supports it, and judge it on other episodes.

    Args:
        log: A table with the columns state, action, reward or cost, and episode or next_state.
        discount: The discount per step, from 0 to 1.
        out: Write the policy to a table, or the whole result to a .tabrl file.
        min_visits: An action seen fewer times than this in a state keeps its logged probability.
        holdout: The share of the episodes that is kept out of the fit, to judge the policy.
        seed: Draws those episodes.
    """
    judging = judging or Judging()
    check_out(out, log, judging.behavior)
    check_plot(plot)
    settings: dict[str, Any] = {"min_visits": min_visits, "holdout": holdout, "seed": seed} | judging.keywords(options)
    result = tabrl.improve(load_log(log, options), discount=discount, **settings)
    own = {"policy": result.policy, "changed": result.changed, "notes": [*result.remarks, *result.estimate.notes]}
    report(result, lambda: fields_of(result.estimate) | own, json=json, out=out, plot=plot, rows=rows)
