"""Finding a policy that is not worse than the one that made a log, and usually better."""

import functools
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from tabrl._core.aliases import Label, TableLike, UserInput
from tabrl._core.arrays import Floats
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.model.log import Log, as_log
from tabrl.model.logs.options import LogOptions
from tabrl.offline.evidence import EstimateOptions, Evidence
from tabrl.offline.judge import Judge
from tabrl.offline.results import SAME_WEIGHT, WITHOUT_MARKOV, Estimate, Improvement
from tabrl.offline.search import PolicySearch
from tabrl.offline.valuation import value_by_fold, value_policy
from tabrl.planning.results import StepPolicy

# The standard deviations by which the gain must be believed, and the standard errors by which it
# must show on held-out episodes. The first guards small models, and the second large, sparse ones.
BELIEVED = 2.33
CONFIRMED = 1.0
SHARES = (1.0, 0.5, 0.25, 0.1)  # of the fitted change, tried in turn where the state is not Markov


def improve(
    log: Log | TableLike,
    *,
    discount: float,
    behavior: UserInput = None,
    min_visits: int = 1,
    holdout: float = 0.25,
    start: UserInput = None,
    confidence: float = 0.95,
    value_range: tuple[float, float] | None = None,
    seed: int = 0,
    **reading: Unpack[LogOptions],
) -> Improvement:
    """Fit a policy that departs from the logged one only where the log shows that to pay.

    The policy is fitted to all episodes. It is judged by fitting it again without each part of
    them in turn, and scoring that fit on the part left out.

    Args:
        log: A ``Log``, or a file or frame that holds one.
        discount: From 0 to 1.
        behavior: The logging policy, or "counts". If given, it acts wherever the log is silent.
        min_visits: An action with fewer rows in a state keeps its logged probability.
        holdout: The share of the episodes in each part, rounded to a half, a third and so on.
        start: A state, a mapping or a vector. By default the first states of the log's episodes.
        confidence: Of the estimate's intervals.
        value_range: As for ``estimate``.
        seed: Draws the parts.
        reading: The options of ``Log.from_table``, for a file or frame.

    Returns:
        The policy with its estimate. It has actions for each step if the log has a horizon, and is
        the logged policy if no gain is shown.

    Raises:
        InputError: The log can be read in two ways, or has a single step.
    """
    log = as_log(log, **reading)
    if len(log) < 2:
        raise InputError(
            "improve needs some steps to fit and others to judge, but the log has one.",
        )
    options = EstimateOptions.of(
        log,
        discount=discount,
        start=start,
        confidence=confidence,
        value_range=value_range,
    )
    parts = max(round(1 / check_number("holdout", holdout, 0.05, 0.95)), 2)
    seed = check_count("seed", seed, 0)
    evidence = Evidence.of(log, behavior, options, folds=parts, seed=seed)
    search = PolicySearch.of(evidence, check_count("min_visits", min_visits))
    return _result(search, _decide(search), log.fingerprint)


class Decision(NamedTuple):
    """The policy that is returned, with its estimate and how it was chosen."""

    weights: Floats  # (steps, pairs)
    estimate: Estimate
    reason: str


def _decide(search: PolicySearch) -> Decision:
    """Take the proposal if it passes both tests, part of it, or else the logged policy."""
    evidence = search.evidence
    judge = Judge(evidence)
    proposal = search.propose()

    def keep_logged(objection: str) -> Decision:
        weights = proposal.part(0.0)
        estimate = judge.estimate(value_policy(evidence, search.target(weights)))
        # It is no other than the policy that it is compared with, whatever luck says.
        low, high = estimate.difference_interval
        with_zero = (min(low, 0.0), max(high, 0.0))
        estimate = replace(estimate, difference_interval=with_zero, verdict="cannot tell")
        return Decision(weights, estimate, f"{objection}, so this is the logged policy.")

    if proposal.z < BELIEVED:
        return keep_logged("The log does not show clearly that any change would gain")
    refits = evidence.folds.each(search.propose)

    @functools.cache
    def held_out(share: float) -> Estimate:
        targets = [search.target(refit.part(share)) for refit in refits]
        return judge.estimate(value_by_fold(evidence, targets), is_cross_fitted=True)

    method = (
        f"The policy is fitted to the whole log. The estimate is that of {len(refits)} others, "
        "each fitted without the part that judges it, so it tends to fall short."
    )
    estimate = held_out(1.0)
    if estimate.markov is None or not estimate.markov.failed:
        if _is_confirmed(estimate):
            return Decision(proposal.weights, estimate, method)
        return keep_logged("The gain of the fitted policy did not hold up on other episodes")

    # Whole histories can judge only a policy that is near enough to the logged one.
    for share in SHARES:
        estimate = held_out(share)
        if estimate.headline == WITHOUT_MARKOV and estimate.verdict == "better":
            extent = f"Since the state is not Markov, it takes {share:.0%} of the fitted change."
            return Decision(proposal.part(share), estimate, f"{method} {extent}")
    return keep_logged("The state is not Markov, and no gain is proven without that assumption")


def _is_confirmed(estimate: Estimate) -> bool:
    budget = estimate.error_budget
    assert budget is not None
    gain = -estimate.difference if estimate.in_costs else estimate.difference
    return gain > CONFIRMED * budget.half_width / budget.quantile


def _result(search: PolicySearch, decision: Decision, fingerprint: str) -> Improvement:
    evidence = search.evidence
    weights, estimate, reason = decision
    steps = tuple(replace(policy, fitted_to=fingerprint) for policy in search.steps(weights))
    before = search.steps(np.broadcast_to(search.logged, weights.shape))
    changed: dict[Label, None] = {}
    for new, old in zip(steps, before):
        differs = new.pairs.total(abs(new.weights - old.weights)) > SAME_WEIGHT
        changed |= dict.fromkeys(new.pairs.states[s] for s in np.flatnonzero(differs))

    remarks = [reason]
    if search.min_visits > 1:
        remarks.append(
            f"Pairs with fewer than {search.min_visits:,} rows keep their logged probability.",
        )
    if not evidence.given:
        remarks.append("The policy has no advice for states in which the log shows no action.")
    if evidence.whole.first_row is None and evidence.options.start is None:
        remarks.append("Without episodes or start=, values are averages over the rows' states.")
    return Improvement(
        policy=steps[0] if evidence.unrolled is None else StepPolicy(steps),
        logged=np.concatenate([policy.weights for policy in before]),
        estimate=estimate,
        changed=tuple(changed),
        min_visits=search.min_visits,
        remarks=tuple(remarks),
    )
