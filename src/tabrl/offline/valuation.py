"""What the evidence says of one policy, before it is compared with another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.model.policies.align import Choices
from tabrl.offline import sequential
from tabrl.offline.doubly_robust import Fit, Scores, completed_rewards, imbalance, score
from tabrl.offline.evidence import Evidence
from tabrl.offline.policies import Target
from tabrl.offline.support import Exposure, Unsupported, exposures

# How far the returns of a steady logging policy may be from its scores. Tighter limits would take
# the noisier returns more often, and looser ones would miss a policy that changes with the step.
STEADY_ERRORS = 4.0  # standard errors
MODEL_SLACK = 0.01  # of what the model supplied after the cuts


@dataclass(frozen=True)
class Valuation:
    target: Target
    rho: Floats  # (rows,) π/b
    fit: Fit
    scores: Scores
    unsupported: Unsupported
    excluded: Exposure
    unknown: Exposure

    @property
    def value(self) -> float:
        return float(self.scores.per_unit.mean())

    def visits_of(self, mass: Floats) -> Floats:
        """Return the discounted visits of some (untried,) probabilities."""
        return np.asarray(self.fit.visits[self.target.untried.state] * mass)


def value_policy(evidence: Evidence, target: Target) -> Valuation:
    valuation = _scored(evidence, target)
    if evidence.behavior.source != "counts" or evidence.behavior.policy is not None:
        return valuation
    scores = valuation.scores
    per_unit = scores.per_unit - imbalance(evidence.folds, valuation.fit, scores, target.weights)
    return replace(valuation, scores=replace(scores, per_unit=per_unit))


def _scored(evidence: Evidence, target: Target, only_fold: int | None = None) -> Valuation:
    rho = target.weights[evidence.log.pair] / evidence.behavior.probability
    fit, scores = score(evidence.folds, target.weights, target.unseen, rho, only_fold)
    unsupported = Unsupported.of(target, evidence.behavior, fit.visits, rho)
    excluded, unknown = exposures(evidence.folds, fit, target, unsupported, scores.weight)
    return Valuation(target, rho, fit, scores, unsupported, excluded, unknown)


def value_by_fold(evidence: Evidence, targets: Sequence[Target]) -> Valuation:
    """Score each fold for a policy of its own. The one with the least support speaks for all."""
    folds = evidence.folds
    log = evidence.log
    rho = np.empty(len(log))
    spliced = Scores(
        per_unit=np.empty(folds.units),
        in_sample=np.empty(folds.units),
        opening=np.empty(folds.units),
        weight=np.empty(len(log)),
        residual=np.empty(len(log)),
        fold_values=np.empty((len(targets), len(log.states))),
    )
    weakest = None
    for k, target in enumerate(targets):
        own = _scored(evidence, target, only_fold=k)
        units = folds.members[k]
        rows = folds.rows(k)
        rho[rows] = own.rho[rows]
        spliced.per_unit[units] = own.scores.per_unit[units]
        spliced.in_sample[units] = own.scores.in_sample[units]
        spliced.opening[units] = own.scores.opening[units]
        spliced.weight[rows] = own.scores.weight[rows]
        spliced.residual[rows] = own.scores.residual[rows]
        spliced.fold_values[k] = own.scores.fold_values[k]
        weakest = max(weakest or own, own, key=lambda one: (one.excluded.share, one.unknown.share))
    assert weakest is not None
    return replace(weakest, rho=rho, scores=spliced)


def without_markov(evidence: Evidence, valuation: Valuation) -> Valuation:
    """Value the same policy by whole histories."""
    unseen = valuation.target.unseen + evidence.log.pairs.total(valuation.unsupported.withheld)
    scores, unknown = sequential.rescore(evidence.folds, valuation.scores, valuation.rho, unseen)
    if evidence.behavior.source == "counts":
        scores = sequential.with_luck_of_counts(evidence.folds, scores)
    return replace(valuation, scores=scores, unknown=unknown)


@dataclass(frozen=True)
class LoggedValue:
    """What the evidence says of the policy that made the log."""

    per_unit: Floats  # (units,)
    in_sample: Floats  # (units,)
    unknown: Exposure


def value_logged(evidence: Evidence, *, is_markov: bool) -> LoggedValue:
    """Take each episode's own return if all are whole, and else score it like any other policy."""
    folds = evidence.folds
    log = evidence.log
    if folds.start_is_sampled and not log.truncated.any():
        returns = folds.returns(log.reward)
        return LoggedValue(returns, returns, Exposure())

    nothing = np.zeros(len(log.states))
    fit, scores = score(folds, log.frequencies, nothing, None)
    if not is_markov:
        scores, unknown = sequential.rescore(folds, scores, np.ones(len(log)), nothing)
        return LoggedValue(scores.per_unit, scores.in_sample, unknown)

    no_actions = np.empty(0, np.int64)
    no_mass = np.empty(0)
    target = Target(log.frequencies, nothing, Choices(no_actions, no_actions, no_mass), log.actions)
    supported = Unsupported(no_mass, no_mass, np.zeros(len(log.pairs)))
    _, unknown = exposures(folds, fit, target, supported, scores.weight)
    if folds.start_is_sampled:
        returns = folds.returns(completed_rewards(folds, scores))
        if _changes_with_the_step(returns, scores.per_unit, folds.returns(log.reward)):
            return LoggedValue(returns, returns, unknown)
    return LoggedValue(scores.per_unit, scores.in_sample, unknown)


def _changes_with_the_step(completed: Floats, if_steady: Floats, observed: Floats) -> bool:
    """Whether the episodes' own returns differ from the scores of a policy that never changes."""
    gap = completed - if_steady
    standard_error = gap.std() / math.sqrt(len(gap))
    supplied = abs((completed - observed).mean())
    return bool(abs(gap.mean()) > STEADY_ERRORS * standard_error + MODEL_SLACK * supplied)
