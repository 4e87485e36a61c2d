"""``tabrl estimate``."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

import tabrl
from tabrl._core.aliases import UserInput
from tabrl.cli.options.files import FileOptions, LogFileOptions, files_read
from tabrl.cli.options.sources import load_policy, log_arguments
from tabrl.cli.output import Json, Plot, check_out, check_plot, report
from tabrl.errors import InputError

if TYPE_CHECKING:
    from tabrl.offline.results import Candidates, Estimate
    from tabrl.offline.summaries import WeightSummary

_PLAIN_FIELDS = (
    "value interval logged_value baseline_value difference difference_interval verdict "
    "verdict_if_typical headline estimators confidence discount in_costs behavior episodes steps "
    "horizon notes"
)
_PARTS = ("support", "baseline_support", "markov", "error_budget", "value_budget")


@Parameter(name="*", group="Judging")
@dataclass(frozen=True, kw_only=True)
class Judging:
    behavior: str | None = None
    """The policy that made the log, or counts. By default its behavior_prob, or else counts."""
    start: str | None = None
    """The state in which episodes start. The default is where those of the log do."""
    confidence: float = 0.95
    """The level of the intervals."""
    value_range: tuple[float, float] | None = None
    """The least and greatest value of an action, to bound those that the log never tried."""

    def keywords(self, options: FileOptions | None) -> dict[str, UserInput]:
        if self.behavior is None or self.behavior == "counts":
            return vars(self)
        return vars(self) | {"behavior": _policy(self.behavior, options)}


def estimate(
    log: str,
    /,
    *policy: str,
    discount: float,
    baseline: str | None = None,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    judging: Judging | None = None,
    options: LogFileOptions | None = None,
) -> None:
    """Estimate a policy's value from a log, and whether it beats the policy that made the log.

    Args:
        log: A table with the columns episode, state, action and reward or cost, and others where
            they are known.
        policy: A policy's file, my_policy.py:name, or uniform over the actions that the log shows
            in each state. Several get intervals that hold for all of them together.
        discount: The discount per step, from 0 to 1.
        baseline: The policy to compare with, in place of the one that made the log.
        out: Write a page to send (.html), the estimators as a table, or everything (.tabrl).
    """
    if not policy:
        raise InputError("Name a policy after the log: a file, my_policy.py:name or uniform.")
    judging = judging or Judging()
    check_out(out, *files_read(log, options), *policy, baseline, judging.behavior)
    check_plot(plot)
    candidates = {spec: _policy(spec, options) for spec in policy}
    file, reading = log_arguments(log, options)
    result = tabrl.estimate(
        file,
        candidates if len(candidates) > 1 else candidates[policy[0]],
        discount=discount,
        baseline=None if baseline is None else _policy(baseline, options),
        **judging.keywords(options),
        **reading,
    )
    report(result, lambda: _fields(result), json=json, out=out, plot=plot)


def _policy(spec: str, options: FileOptions | None) -> UserInput:
    from tabrl.planning.results import StepPolicy

    policy = load_policy(spec, None, options, per_step=True)
    is_by_step = isinstance(policy, list) and all(isinstance(one, tabrl.Policy) for one in policy)
    return StepPolicy(tuple(policy)) if is_by_step else policy


def fields_of(result: "Estimate") -> dict[str, object]:
    """Return what ``--json`` prints of an estimate."""
    fields = {name: getattr(result, name) for name in _PLAIN_FIELDS.split()}
    for name in _PARTS:
        part = getattr(result, name)
        fields[name] = None if part is None else asdict(part)
    fields["step_weights"] = _sizes(result.step_weights)
    fields["episode_weights"] = _sizes(result.episode_weights)
    return fields


def _sizes(weights: "WeightSummary | None") -> dict[str, float] | None:
    if weights is None:
        return None
    return {
        "count": weights.count,
        "effective": weights.effective,
        "mean": weights.mean,
        "largest": weights.largest,
    }


def _fields(result: "Estimate | Candidates") -> dict[str, object]:
    if isinstance(result, tabrl.Estimate):
        return fields_of(result)
    estimates = {name: fields_of(one) for name, one in result.items()}
    return {"confidence": result.confidence, "estimates": estimates, "notes": result.notes}
