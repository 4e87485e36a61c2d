"""``tabrl estimate``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

import tabrl
from tabrl.cli.files import FileOptions
from tabrl.cli.output import Json, Plot, check_out, check_plot, report
from tabrl.cli.sources import load_log, load_policy

if TYPE_CHECKING:
    from tabrl.offline.results import Estimate

_PLAIN_FIELDS = (
    "value interval logged_value difference difference_interval verdict estimators confidence discount in_costs "
    "behavior episodes steps horizon notes"
)


@Parameter(name="*", group="Judging")
@dataclass(frozen=True, kw_only=True)
class Judging:
    behavior: str | None = None
    """The file of the policy that made the log, or counts. The default is the log's behavior_prob, or else counts."""
    start: str | None = None
    """The state in which episodes start. The default is where those of the log do."""
    confidence: float = 0.95
    """The level of the intervals."""
    value_range: tuple[float, float] | None = None
    """The least and the greatest value that an action could have, to bound those that the log never tried."""

    def keywords(self, options: FileOptions | None) -> dict[str, Any]:
        is_file = self.behavior not in (None, "counts")
        return vars(self) | {"behavior": load_policy(str(self.behavior), None, options) if is_file else self.behavior}


def estimate(
    log: str,
    policy: str,
    /,
    *,
    discount: float,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    judging: Judging | None = None,
    options: FileOptions | None = None,
) -> None:
    """Estimate a policy's value from a log, and whether it beats the policy that made the log.

    Args:
        log: A table with the columns episode, state, action and reward or cost, and others where they are known.
        policy: A policy's file, my_policy.py:name, or uniform over the actions that the log shows in each state.
        discount: The discount per step, from 0 to 1.
        out: Write the estimators to a table, or the whole result to a .tabrl file.
    """
    judging = judging or Judging()
    check_out(out, log, policy, judging.behavior)
    check_plot(plot)
    target = load_policy(policy, None, options)
    result = tabrl.estimate(load_log(log, options), target, discount=discount, **judging.keywords(options))
    report(result, lambda: fields_of(result), json=json, out=out, plot=plot)


def fields_of(result: "Estimate") -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in _PLAIN_FIELDS.split()} | {"support": vars(result.support)}
    for name in "step_weights", "episode_weights":
        weights = getattr(result, name)
        fields[name] = weights and {key: getattr(weights, key) for key in ("count", "effective", "mean", "largest")}
    return fields
