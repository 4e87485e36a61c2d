"""From the scores of a policy to an estimate: which estimator leads, and what is reported."""

import functools
from dataclasses import dataclass, replace

from tabrl.offline import diagnostics
from tabrl.offline.comparison import Comparison
from tabrl.offline.doubly_robust import completed_rewards, model_value
from tabrl.offline.evidence import Evidence, in_units
from tabrl.offline.importance_sampling import Weighted, weigh
from tabrl.offline.interval import ErrorBudget
from tabrl.offline.markov import SUSPICION, MarkovCheck, check_markov
from tabrl.offline.results import ESTIMATORS, HEADLINE, WITHOUT_MARKOV, Estimate
from tabrl.offline.valuation import LoggedValue, Valuation, value_logged, without_markov

# The share of the sampling variance that is added because the folds share their fits. It widens an
# interval by a tenth, which 1,000 hands of blackjack need (tests/offline/test_interval.py).
SHARED_MODEL = 0.21
# Where each fold's policy was chosen on the others too, the luck of two folds enters twice: once as
# each is fitted, and once as each is judged. That at most doubles the variance.
SHARED_POLICY = 1.0


@dataclass(frozen=True)
class Judge:
    """Compares policies with a baseline, or else with the policy that made the log."""

    evidence: Evidence
    baseline: Valuation | None = None

    @functools.cached_property
    def logged(self) -> LoggedValue:
        return value_logged(self.evidence, is_markov=True)

    def estimate(self, policy: Valuation, *, is_cross_fitted: bool = False) -> Estimate:
        """Judge a policy, which may be one for each fold that was fitted to the others."""
        evidence = self.evidence
        shared = SHARED_POLICY if is_cross_fitted else SHARED_MODEL
        weighted = self._weighted(policy)
        estimators: dict[str, float] = {HEADLINE: policy.value}
        if weighted is not None:
            estimators |= weighted.estimates
        if not is_cross_fitted:  # or else the model would score the policy on its own rows
            target = policy.target
            plain = model_value(evidence.folds, policy.fit, target.weights, target.unseen)
            estimators["model"] = plain

        found, markov = self._compared(policy, shared)
        found.check_value_range()
        if found.by_histories:
            estimators[WITHOUT_MARKOV] = found.policy.value
        return _reported(found, estimators, weighted, markov)

    def _compared(self, policy: Valuation, shared: float) -> tuple[Comparison, MarkovCheck | None]:
        """Compare by the estimator whose assumptions the log bears out."""
        evidence = self.evidence
        found = Comparison(evidence, policy, self.baseline, self.logged, shared)
        judged = [(one.scores, one.rho) for one in (policy, self.baseline) if one is not None]
        markov = check_markov(evidence.folds, judged)
        if markov is None or markov.p_value >= SUSPICION:
            return found, markov
        if not evidence.has_histories:
            return replace(found, is_unfounded=markov.failed), markov

        by_histories = Comparison(
            evidence,
            without_markov(evidence, policy),
            without_markov(evidence, self.baseline) if self.baseline else None,
            value_logged(evidence, is_markov=False),
            shared,
            by_histories=True,
        )
        disagrees = found.verdict != "cannot tell" and found.gain * by_histories.gain < 0
        if markov.failed or disagrees:
            return by_histories, replace(markov, failed=True)
        return found, markov

    def _weighted(self, policy: Valuation) -> Weighted | None:
        folds = self.evidence.folds
        first_row = folds.log.first_row
        if first_row is None or self.evidence.options.start is not None:
            return None
        scores = policy.scores
        reward = completed_rewards(folds, scores)
        start_value = float(scores.opening.mean())
        return weigh(first_row, policy.rho, reward, scores.residual, start_value, folds.discount)


def _reported(
    found: Comparison,
    estimators: dict[str, float],
    weighted: Weighted | None,
    markov: MarkovCheck | None,
) -> Estimate:
    """Put the findings in the user's units and labels."""
    evidence = found.evidence
    log = evidence.log

    def signed(value: float) -> float:
        return log.sign * value + 0.0

    def oriented(budget: ErrorBudget) -> ErrorBudget:
        return budget.negated() if log.in_costs else budget

    gain_interval = found.of_gain.around(found.gain)
    if_typical = in_units(log, found.if_typical.around(found.gain))
    baseline = found.baseline
    baseline_support = None
    if baseline is not None:
        baseline_support = diagnostics.support(evidence, baseline, if_typical, None)
    remarks = diagnostics.remarks(evidence, found.policy.target, has_baseline=baseline is not None)
    values = {name: signed(value) for name, value in estimators.items()}
    return Estimate(
        value=signed(found.policy.value),
        interval=in_units(log, found.interval()),
        logged_value=signed(float(found.logged.per_unit.mean())),
        baseline_value=signed(baseline.value) if baseline else None,
        difference=signed(found.gain),
        difference_interval=in_units(log, gain_interval),
        verdict=found.verdict,
        headline=WITHOUT_MARKOV if found.by_histories else HEADLINE,
        estimators=dict.fromkeys(ESTIMATORS) | values,
        confidence=evidence.options.confidence,
        discount=evidence.options.discount,
        in_costs=log.in_costs,
        behavior=evidence.behavior.source,
        episodes=log.episodes,
        steps=len(log),
        horizon=evidence.whole.horizon if evidence.unrolled else None,
        step_weights=diagnostics.step_weights(found.policy.scores.weight),
        episode_weights=diagnostics.episode_weights(weighted.log_weight) if weighted else None,
        support=diagnostics.support(evidence, found.policy, if_typical, found.break_even()),
        baseline_support=baseline_support,
        markov=markov,
        value_budget=oriented(found.of_value),
        error_budget=oriented(found.of_gain),
        remarks=remarks,
    )
