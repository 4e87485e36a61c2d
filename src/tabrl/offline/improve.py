"""Safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des Combes, 2019)."""

from dataclasses import replace
from typing import Any

import numpy as np

from tabrl.arrays import Flags, Floats
from tabrl.errors import InputError, check_count, check_number
from tabrl.model.log import Log, as_log
from tabrl.model.policy import Policy
from tabrl.offline.chains import Model, Tally
from tabrl.offline.estimate import Question, judge
from tabrl.offline.marginal import LEAK, SHRINKAGE
from tabrl.offline.policies import Logging, Target
from tabrl.offline.results import Estimate, Improvement

ROUNDS = 50  # of policy iteration; each one gives a usable policy


def improve(
    log: Any,
    *,
    discount: float,
    behavior: Any = None,
    min_visits: int = 5,
    holdout: float = 0.3,
    start: Any = None,
    confidence: float = 0.95,
    value_range: tuple[float, float] | None = None,
    seed: int = 0,
) -> Improvement:
    """Fit a policy that departs from the logged one only where the log supports it, and judge it on other episodes.

    An action seen fewer than ``min_visits`` times in a state keeps its logged probability. The rest of the state's
    probability goes to the best of the other actions. A random share ``holdout`` of the episodes, drawn with
    ``seed``, is kept out of the fit and gives the estimate. The other arguments are those of ``estimate``.
    """
    log = as_log(log)
    question = Question.of(log, discount, start, confidence, value_range)
    min_visits, holdout = check_count("min_visits", min_visits), check_number("holdout", holdout, 0.05, 0.95)
    logging = Logging.of(log, behavior)
    refuted = logging.source != "counts" and logging.contradicted(log) is not None
    logging = Logging.of(log, "counts") if refuted else logging
    baseline = _baseline(log, logging)
    is_held, held = _hold_out(log, holdout, check_count("seed", seed, 0))
    if question.start is None and held.first_row is None:
        question = replace(question, start=log.start)

    def judged(policy: Policy) -> Estimate:
        # The split is random, so whatever the baseline does and the held-out rows lack is missing by chance.
        return judge(held, policy, replace(logging.over(held, is_held), policy=baseline), question)

    before = Target.of(baseline, log)
    weights = _bootstrapped(Tally.of(log, np.flatnonzero(~is_held)), before, question.discount, min_visits)
    policy = _with_weights(baseline, log, weights)
    estimate, remarks = judged(policy), _remarks(log, logging, min_visits, refuted)
    if estimate.verdict == "worse" and (weights != before.weights).any():
        policy, weights, estimate = baseline, before.weights, judged(baseline)
        remarks += ("The fitted policy did worse on the held-out rows, so this is the logged policy.",)
    changed = np.flatnonzero(log.pairs.reduce(np.add, abs(weights - before.weights)) > 1e-9)
    return Improvement(policy, baseline.weights, estimate, tuple(log.states[s] for s in changed), min_visits, remarks)


def _baseline(log: Log, logging: Logging) -> Policy:
    """Return the logging policy as given or, failing that, as far as the log shows it."""
    if logging.policy is not None:
        return logging.policy
    pairs = log.pairs
    varies = np.bincount(log.pair, abs(logging.probability - logging.weights[log.pair])) > 1e-6 * log.visits
    weights = np.where(pairs.reduce(np.logical_or, varies)[pairs.state], log.frequencies, logging.weights)
    return Policy(pairs, mix=weights / pairs.reduce(np.add, weights)[pairs.state], partial=True)


def _hold_out(log: Log, share: float, seed: int) -> tuple[Flags, Log]:
    """Draw some of the episodes or, if there are too few to split, of the rows. Return their flags and their log."""
    if len(log) < 2:
        raise InputError("improve needs some steps to fit a policy and others to judge it, but the log has only one.")
    by_episode = log.first_row is not None and len(log.first_row) > (30 if log.truncated.any() else 2)
    lengths = np.diff(log.first_row) if by_episode and log.first_row is not None else np.ones(len(log), np.int64)
    chosen = np.random.default_rng(seed).permutation(len(lengths)) < np.clip(share * len(lengths), 1, len(lengths) - 1)
    rows = np.repeat(chosen, lengths)
    return rows, log.part(rows, episodes=by_episode)


def _bootstrapped(tally: Tally, baseline: Target, discount: float, min_visits: int) -> Floats:
    """Run policy iteration over the policies that keep the baseline's probability of every rare pair."""
    pairs, weights, values = tally.pairs, baseline.weights, None
    fallback = np.full(len(pairs.states), tally.typical_value(discount))
    model = Model(tally, discount, fallback, ~pairs.live, SHRINKAGE, LEAK)
    trusted = tally.visits >= min_visits
    free = pairs.reduce(np.add, weights * trusted)
    for _ in range(ROUNDS):
        values = model.chain(weights, baseline.unseen).values(guess=values)
        q = model.backup(values)[0]
        best = pairs.reduce(np.maximum, np.where(trusted, q, -np.inf))
        gains = free * np.where(free > 0, best, 0) - pairs.reduce(np.add, weights * trusted * q)
        moving = (gains > 1e-7 * abs(values).max())[pairs.state] & trusted
        if not moving.any():
            break
        is_best = trusted & (q == best[pairs.state])
        share = is_best * (free / np.maximum(pairs.reduce(np.add, is_best.astype(np.int64)), 1))[pairs.state]
        weights = np.where(moving, share, weights)
    return weights


def _with_weights(baseline: Policy, log: Log, weights: Floats) -> Policy:
    """Return the baseline with other probabilities for the logged pairs."""
    own, pairs = baseline.pairs, log.pairs
    state, action = own.states.positions(log.states)[pairs.state], own.actions.positions(log.actions)[pairs.action]
    pair, mix = own.find(state, action), baseline.weights.copy()
    mix[pair[pair >= 0]] = weights[pair >= 0]
    return replace(baseline, choice=None, mix=mix)


def _remarks(log: Log, logging: Logging, min_visits: int, refuted: bool) -> tuple[str, ...]:
    said = [f"Actions seen fewer than {min_visits:,} times in a state keep their logged probability."]
    if refuted:
        said.append("The behaviour probabilities do not fit the actions in the log, so counts stand in for them.")
    if logging.policy is None:
        said.append("The policy has no advice for states in which the log shows no action.")
    if log.first_row is None:
        said.append("Without start=, the values of a log that has no episodes are averages over its rows' states.")
    return tuple(said)
