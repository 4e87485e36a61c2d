"""Judging a policy by a log."""

from dataclasses import replace
from typing import Any, Unpack

from tabrl._core.aliases import TableLike, UserInput
from tabrl._core.paths import is_archive
from tabrl.errors import InputError
from tabrl.model.log import Log, as_log
from tabrl.model.logs.options import LogOptions
from tabrl.model.time_indexed import Steps
from tabrl.offline.evidence import EstimateOptions, Evidence
from tabrl.offline.judge import Judge
from tabrl.offline.policies import bins_of, candidates_in, read_steps, refuse_if_fitted
from tabrl.offline.results import Candidates, Estimate
from tabrl.offline.valuation import value_policy


def estimate(
    log: Log | TableLike,
    policy: UserInput,
    *,
    discount: float,
    baseline: UserInput = None,
    behavior: UserInput = None,
    start: UserInput = None,
    confidence: float = 0.95,
    value_range: tuple[float, float] | None = None,
    **reading: Unpack[LogOptions],
) -> Estimate | Any:  # `Any` stands for Candidates, and spares callers a check of the type
    """Estimate a policy's value from a log, and whether it beats the policy that made the log.

    Args:
        log: A ``Log``, or a file or frame that holds one.
        policy: Any policy argument. It may take actions that the log never shows. A list of
            policies, or a dict of them by name, gets intervals that hold for all together.
        discount: From 0 to 1.
        baseline: The policy to compare with, in place of the one that made the log.
        behavior: The logging policy, or "counts". By default the log's ``behavior_prob``, or else
            counts.
        start: A state, a mapping or a vector. By default the first states of the log's episodes.
        confidence: Of each of the two intervals.
        value_range: The least and greatest value that any action could have, in the log's units.
            Either may be infinite. Without it, an action that the logging policy excluded may have
            any value.
        reading: The options of ``Log.from_table``, for a file or frame.

    Returns:
        An ``Estimate`` or, for several policies, ``Candidates``.

    Raises:
        InputError: The log can be read in two ways, a policy does not fit it, a policy was
            fitted to it, or it refutes ``value_range``.
    """
    if not isinstance(log, Log) and not is_archive(log) and reading.get("bins") is None:
        reading["bins"] = bins_of([baseline, policy]) or None
    log = as_log(log, **reading)
    if log.first_row is None and start is None:
        raise InputError(
            "This log has no episodes, so it does not say where one starts, and six of the eight "
            "estimators need whole episodes. Name its column of episodes, as in "
            "columns={'episode': 'Your header'}, or give start= to use the other two.",
        )
    options = EstimateOptions.of(
        log,
        discount=discount,
        start=start,
        confidence=confidence,
        value_range=value_range,
    )
    named = candidates_in(policy, log)
    if named is None:
        return _estimates(log, {"The policy": policy}, baseline, behavior, options)[0]

    # Bonferroni's bound: the chances of missing add up to no more than the one allowed.
    each = replace(options, confidence=1 - (1 - options.confidence) / len(named))
    policies = {f"The candidate {name!r}": one for name, one in named.items()}
    estimates = _estimates(log, policies, baseline, behavior, each)
    return Candidates(tuple(named), tuple(estimates), options.confidence)


def _estimates(
    log: Log,
    policies: dict[str, UserInput],
    baseline: UserInput,
    behavior: UserInput,
    options: EstimateOptions,
) -> list[Estimate]:
    def read(policy: UserInput, name: str) -> Steps:
        steps = read_steps(policy, log, name)
        refuse_if_fitted(steps, log, name)
        return steps

    judged = {name: read(policy, name) for name, policy in policies.items()}
    rival = () if baseline is None else read(baseline, "The baseline")
    by_step = any(len(steps) > 1 for steps in [rival, *judged.values()])
    evidence = Evidence.of(log, behavior, options, by_step=by_step)
    judge = Judge(evidence)
    if rival:
        rival_target = evidence.target(rival, "The baseline")
        judge = Judge(evidence, baseline=value_policy(evidence, rival_target))
    targets = [evidence.target(steps, name) for name, steps in judged.items()]
    return [judge.estimate(value_policy(evidence, target)) for target in targets]
