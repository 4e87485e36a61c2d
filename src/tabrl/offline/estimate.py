"""Judging a policy by a log."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tabrl.arrays import Floats
from tabrl.errors import InputError, check_number
from tabrl.model.checks import start_vector
from tabrl.model.endings import horizon_of, steps_of
from tabrl.model.log import Log, as_log
from tabrl.model.policy import Policy
from tabrl.offline import diagnostics, importance
from tabrl.offline.horizon import Unrolled
from tabrl.offline.marginal import Evidence, Scores, score, unseen_variance
from tabrl.offline.policies import Logging, Target, own_policy
from tabrl.offline.results import ESTIMATORS, Estimate, Interval, Verdict
from tabrl.offline.support import Blind, blind_spot, possible_values, unsupported

NEGLIGIBLE = 1e-4  # share of a value
WIDENING = 1.1  # the folds share their fitted models, so the spread of the scores understates the error a little


def estimate(
    log: Any,
    policy: Any,
    *,
    discount: float,
    behavior: Any = None,
    start: Any = None,
    confidence: float = 0.95,
    value_range: tuple[float, float] | None = None,
) -> Estimate:
    """Estimate a policy's value from a log, and whether it beats the policy that made the log.

    Args:
        log: A ``Log``, or a file or frame that holds one.
        policy: Any policy argument. It may take actions that the log never shows.
        discount: From 0 to 1.
        behavior: The logging policy, or "counts". By default the log's ``behavior_prob``, or else counts.
        start: A state, a mapping or a vector. By default the first states of the log's episodes.
        confidence: Of both intervals.
        value_range: The least and greatest value that any action could have, in the log's units. It bounds what
            unsupported actions earn. By default it is put together from the rewards in the log.
    """
    log = as_log(log)
    if log.first_row is None and start is None:
        raise InputError(
            "This log has no episodes, so it does not say where one starts, and six of the eight estimators need "
            "whole episodes. Add an `episode` column, or give start= to use the model and the marginal estimator."
        )
    return judge(
        log,
        own_policy(policy, log),
        Logging.of(log, behavior),
        Question.of(log, discount, start, confidence, value_range),
    )


@dataclass(frozen=True)
class Question:
    """The settings of an estimate, checked, and in stored units."""

    discount: float
    start: Floats | None
    confidence: float
    value_range: Interval
    range_is_given: bool

    @classmethod
    def of(cls, log: Log, discount: Any, start: Any, confidence: Any, value_range: Any) -> "Question":
        discount = check_number("discount", discount, 0, 1)
        confidence = check_number("confidence", confidence, 0.5, 0.9999)
        opening = None if start is None else start_vector(log.states, log.pairs.live, start)
        if value_range is None:
            return cls(discount, opening, confidence, possible_values(log, discount), False)
        if np.shape(value_range) != (2,):
            raise InputError(f"value_range must be the least and the greatest value, as (0, 1), not {value_range!r}.")
        low = check_number("The low end of value_range", value_range[0])
        high = check_number("The high end of value_range", value_range[1], low, above=True)
        return cls(discount, opening, confidence, _signed(log, low, high), True)


def judge(log: Log, policy: Policy, logging: Logging, question: Question) -> Estimate:
    """Estimate with checked arguments."""
    target = Target.of(policy, log)
    horizon = None if log.first_row is None else horizon_of(log.pair, log.last, log.terminated)
    if horizon is None:
        return _judge(log, target, logging, question)
    if horizon > 1 and question.discount ** (horizon - 1) < NEGLIGIBLE:  # too far off to matter, so it is only a cut
        log = log.part(rows := steps_of(log.last) < horizon - 1)
        return _judge(log, Target.of(policy, log), logging.over(log, rows), question)
    unrolled = Unrolled.of(log)
    log, question = unrolled.log, replace(question, start=unrolled.start(question.start))
    result = _judge(log, Target.of(unrolled.policy(policy), log), unrolled.logging(logging), question)
    return replace(result, horizon=horizon)


def _judge(log: Log, target: Target, logging: Logging, question: Question) -> Estimate:
    evidence = Evidence.of(log, question.discount, question.start)
    units, value_range = evidence.units, question.value_range
    quantile = WIDENING * float(stdtrit(max(units - 1, 1), (1 + question.confidence) / 2))

    # Probabilities that the counts refute would bias the headline, whereas counts suit any logging policy.
    refuted = None if logging.source == "counts" else logging.contradicted(log)
    trusted = logging if refuted is None else Logging.of(log, "counts")
    rho = target.weights[log.pair] / trusted.probability
    new = score(evidence, target.weights, target.unseen, rho)
    old, old_blind = _logged_scores(evidence, value_range, quantile)

    untried = target.untried
    excluded = unsupported(log, target, trusted, new.visits, rho)
    by_state = untried.per_state(excluded, log)
    blind = blind_spot(evidence, new, target.weights, target.unseen, by_state, value_range, quantile)
    by_chance = new.visits[untried.state] * (untried.probability - excluded)

    def margin(scores: Floats, weight: Floats) -> float:
        """Return the half-width that sampling calls for, given the (2, units) scores and the (rows,) weights.

        Each pair that is missing by chance errs like one more row, and the most visited of them may take any value.
        """
        if units < 2:
            return math.inf
        variance = scores.var(axis=1, ddof=1).max() / units + unseen_variance(log, new.residual, weight) / units**2
        variance += float(by_chance @ by_chance * np.mean(new.residual**2))
        worst_miss = min(by_chance.max(), 1) * (value_range[1] - value_range[0]) if by_chance.any() else 0.0
        rounding = 1e-7 * max(np.abs(new.per_unit).max(), np.abs(old).max())
        return float(math.hypot(quantile * math.sqrt(variance), worst_miss) + rounding)

    value, logged = float(new.per_unit[0].mean()), float(old[0].mean())
    gain = value - logged
    off, gain_off = margin(new.per_unit, new.weight), margin(new.per_unit - old, new.weight - new.weight.mean())
    low, high = value - off - blind.below, value + off + blind.above
    least, most = gain - gain_off - blind.below - old_blind.above, gain + gain_off + blind.above + old_blind.below
    if question.range_is_given:
        low, high = (min(max(end, value_range[0]), value_range[1]) for end in (low, high))
    verdict: Verdict = "better" if least > 0 else "worse" if most < 0 else "cannot tell"

    estimates = {"model": _model_value(evidence, new, target), "marginal-doubly-robust": value}
    weighted = None
    if log.first_row is not None and question.start is None:
        rho = rho if refuted is None else target.weights[log.pair] / logging.probability
        weighted = importance.weigh(log.first_row, rho, new.completed, new.residual, new.start_value, evidence.discount)
        estimates |= weighted.estimates
    return Estimate(
        value=log.sign * value,
        interval=_signed(log, low, high),
        logged_value=log.sign * logged,
        difference=log.sign * gain,
        difference_interval=_signed(log, least, most),
        verdict=verdict,
        estimators={name: log.sign * estimates[name] if name in estimates else None for name in ESTIMATORS},
        confidence=question.confidence,
        discount=evidence.discount,
        in_costs=log.in_costs,
        behavior=logging.source,
        episodes=log.episodes,
        steps=len(log),
        step_weights=diagnostics.step_weights(new.weight),
        episode_weights=None if weighted is None else diagnostics.episode_weights(weighted.log_weight),
        support=diagnostics.support(
            log,
            new,
            untried,
            excluded,
            blind,
            _signed(log, *value_range),
            _signed(log, gain - gain_off, gain + gain_off),
        ),
        remarks=diagnostics.remarks(evidence, refuted),
    )


def _logged_scores(evidence: Evidence, value_range: Interval, quantile: float) -> tuple[Floats, Blind]:
    """Score the logging policy: by each episode's own return if all are whole, and else like any other policy."""
    log = evidence.log
    if evidence.start_is_sampled and not log.truncated.any():
        return evidence.returns(log.reward)[None], Blind()
    nothing = np.zeros(len(log.states))
    scores = score(evidence, log.frequencies, nothing, None)
    blind = blind_spot(evidence, scores, log.frequencies, nothing, nothing, value_range, quantile)
    if evidence.start_is_sampled:
        # Those scores take the logging policy to be the same at every step. Its own returns can show that it is not.
        returns = evidence.returns(scores.completed)
        gap, supplied = returns - scores.per_unit[0], returns - evidence.returns(log.reward)
        if abs(gap.mean()) > 4 * gap.std() / math.sqrt(len(gap)) + 0.01 * abs(supplied.mean()):
            return returns[None], blind
    return scores.per_unit, blind


def _model_value(evidence: Evidence, scores: Scores, target: Target) -> float:
    """Return the policy's value in the model of plain counts."""
    model = replace(scores.model, shrinkage=0.0, leak=0.0)
    if evidence.discount == 1:  # a loop that the counts never leave stands still at its fallback value
        model = replace(model, stuck=model.stuck | model.loops(target.weights, target.unseen).inside)
    return float(evidence.start @ model.chain(target.weights, target.unseen).values(guess=scores.values))


def _signed(log: Log, low: float, high: float) -> Interval:
    """Turn an interval between stored units and the user's."""
    return (0.0 - float(high), 0.0 - float(low)) if log.in_costs else (float(low), float(high))
