"""``tabrl improve``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tabrl
from tabrl.cli.commands.estimate import Judging, fields_of
from tabrl.cli.options.files import LogFileOptions, files_read
from tabrl.cli.options.sources import log_arguments
from tabrl.cli.output import WHOLE, Json, Plot, Rows, check_out, check_plot, report

if TYPE_CHECKING:
    from tabrl.offline.results import Improvement


def improve(
    log: str,
    /,
    *,
    discount: float,
    out: Path | None = None,
    min_visits: Annotated[int, WHOLE] = 1,
    holdout: float = 0.25,
    seed: Annotated[int, WHOLE] = 0,
    plot: Plot = None,
    rows: Rows = 20,
    json: Json = False,
    judging: Judging | None = None,
    options: LogFileOptions | None = None,
) -> None:
    """Fit a policy that departs from the logged one only where the log shows that to pay.

    Args:
        log: A table with the columns state, action, reward or cost, and episode or next_state.
        discount: The discount per step, from 0 to 1.
        out: Write a page to send (.html), the policy as a table, or everything (.tabrl).
        min_visits: An action seen fewer times than this in a state keeps its logged probability.
        holdout: The share of the episodes that each trial fit leaves out, to be judged by.
        seed: Draws those episodes.
    """
    judging = judging or Judging()
    check_out(out, *files_read(log, options), judging.behavior)
    check_plot(plot)
    file, reading = log_arguments(log, options)
    result = tabrl.improve(
        file,
        discount=discount,
        min_visits=min_visits,
        holdout=holdout,
        seed=seed,
        **judging.keywords(options),
        **reading,
    )
    report(result, lambda: _fields(result), json=json, out=out, plot=plot, rows=rows)


def _fields(result: "Improvement") -> dict[str, object]:
    own = {"policy": result.policy, "changed": result.changed, "notes": result.notes}
    if not isinstance(result.policy, tabrl.Policy):
        own |= {"policy": result.policy[0], "policies": list(result.policy)}
    return fields_of(result.estimate) | own
