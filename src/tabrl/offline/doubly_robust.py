"""The marginal doubly robust estimator (Kallus and Uehara, 2020).

It corrects a model's value by the residuals of rows that the model has not seen:

    score(episode) = V(S₀) + Σ_t w_t · (R_t + γ V(S_t+1) − Q(S_t, A_t))
    w_t = d(S_t) / n(S_t) · π(A_t|S_t) / b_t

``d`` is the policy's discounted visits and ``n`` the log's visits, both per episode. The bias is
the product of the errors in ``w`` and in ``Q``. Shrinking both towards the logging policy would
make those errors agree, so only ``V`` and ``Q`` are shrunk and cross-fitted, while ``d`` comes from
all rows, nearly as they are.
"""

import operator
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._core.resources import in_threads
from tabrl._jit.kernel import kernel
from tabrl.errors import InputError
from tabrl.model.log import Log
from tabrl.offline.empirical_model import LEAK, ShrunkModel, ratio
from tabrl.offline.folds import THREADED, Folds

# Visits' worth of the state's pooled outcomes in each pair, for V and Q. Chosen on ICU-Sepsis and
# blackjack, where most pairs are rare.
SHRINKAGE = 10.0
LIGHT_SHRINKAGE = 0.5  # the same for d: just enough that a loop seen once has a way out
LUCKY_LOOP = 0.01  # a loop that is likelier than this by chance is put down to chance
ATTESTED = 20  # rows that must stay in a loop before it counts as endless


@dataclass(frozen=True)
class Fit:
    """A policy in the model of all rows, lightly shrunk."""

    model: ShrunkModel
    visits: Floats  # (states,) d
    values: Floats  # (states,)
    lost: Flags  # (states,) the log does not show how the policy goes on from here


@dataclass(frozen=True)
class Scores:
    """What an estimator makes of one policy. The mean of ``per_unit`` is the estimate."""

    per_unit: Floats  # (units,)
    in_sample: Floats  # (units,) the same, with V and Q fitted to all rows
    opening: Floats  # (units,) V(S₀)
    weight: Floats  # (rows,) w
    residual: Floats  # (rows,)
    fold_values: Floats  # (folds, states) V, fitted to the other folds


def score(
    folds: Folds,
    weights: Floats,
    unseen: Floats,
    rho: Floats | None,
    only_fold: int | None = None,
) -> tuple[Fit, Scores]:
    """Score a policy with (pairs,) ``weights``, (states,) ``unseen`` mass, and the ratios π/b.

    Without ratios it is the logging policy itself. Its residuals are then taken from V(S) in place
    of Q(S, A), so that the luck of its actions counts as noise.

    With ``only_fold``, the scores, residuals and values of the other folds are left at 0.
    """
    log = folds.log
    pairs = log.pairs
    fit = _fit(folds, weights, unseen)
    state_weight = folds.units * ratio(fit.visits * ~fit.model.stuck, pairs.total(log.visits))
    weight = state_weight[pairs.state][log.pair]
    if rho is not None:
        weight *= rho

    residual = np.zeros(len(log))
    correction = np.zeros(folds.units)
    opening = np.zeros(folds.units)
    fold_values = np.zeros((len(folds.members), len(log.states)))
    first_state = pairs.state[log.pair[folds.first_row[:-1]]]

    def score_units(units: Integers, model: ShrunkModel, values: Floats) -> None:
        q = values[pairs.state] if rho is None else model.backup(values)[0]
        if folds.start_is_sampled:
            opening[units] = values[first_state[units]]
        else:
            opening[units] = folds.start @ values
        _weigh_residuals(
            units,
            folds.first_row,
            log.pair,
            log.reward,
            log.next_state,
            log.terminated,
            folds.discount * values,
            q,
            weight,
            residual,
            correction,
        )

    held_out = _without_each_fold(folds, fit)

    def cross_fit(k: int) -> None:
        model = held_out[k]
        fold_values[k] = model.chain(weights, unseen).values(guess=fit.values)
        score_units(folds.members[k], model, fold_values[k])

    scored = np.arange(folds.units) if only_fold is None else folds.members[only_fold]
    score_units(scored, fit.model, fit.values)
    in_sample = opening + correction
    if only_fold is None:
        folds.each(cross_fit)
    else:
        cross_fit(only_fold)
    return fit, Scores(opening + correction, in_sample, opening, weight, residual, fold_values)


def imbalance(folds: Folds, fit: Fit, scores: Scores, weights: Floats) -> float:
    """Return what the deal of the rows into folds adds to an estimate with counted probabilities.

    Over all rows, each action is then exactly as frequent as its probability. But a fold with more
    than its share of a rare pair leaves less to the fit of its Q, which is therefore shrunk more.
    """
    pairs = folds.log.pairs
    total = folds.total.visits
    visits = (fit.visits * ~fit.model.stuck)[pairs.state] * weights
    added = 0.0
    for k, model in enumerate(_without_each_fold(folds, fit)):
        own = folds.counts[k].visits
        due = ratio(pairs.total(own), pairs.total(total))[pairs.state]
        q, _ = model.backup(scores.fold_values[k])
        added += float((visits * (due - own / total)) @ q)
    return added


def _without_each_fold(folds: Folds, fit: Fit) -> list[ShrunkModel]:
    return [replace(fit.model, counts=counts, shrinkage=SHRINKAGE) for counts in folds.others]


def completed_rewards(folds: Folds, scores: Scores) -> Floats:
    """Return (rows,) the rewards, plus γ V of the next state where an episode was cut."""
    log = folds.log
    completed = log.reward.copy()
    for units, values in zip(folds.members, scores.fold_values):
        last = folds.first_row[units + 1] - 1
        cut = last[log.truncated[last]]
        completed[cut] += folds.discount * values[log.next_state[cut]]
    return completed


def model_value(folds: Folds, fit: Fit, weights: Floats, unseen: Floats) -> float:
    """Return a policy's value in the model of plain counts."""
    model = replace(fit.model, shrinkage=0.0, leak=0.0)
    if folds.discount == 1:  # a loop that the counts never leave stands still at its fallback value
        model = replace(model, stuck=model.stuck | model.loops(weights, unseen).inside)
    return float(folds.start @ model.chain(weights, unseen).values(guess=fit.values))


@kernel
def _weigh_residuals(
    units: Integers,
    first_row: Integers,
    pair: Indices,
    reward: Floats,
    next_state: Indices,
    terminated: Flags,
    discounted_values: Floats,
    q: Floats,
    weight: Floats,
    residual: Floats,
    correction: Floats,
) -> None:
    for unit in units:
        total = 0.0
        for i in range(first_row[unit], first_row[unit + 1]):
            onward = 0.0 if terminated[i] else discounted_values[next_state[i]]
            residual[i] = reward[i] + onward - q[pair[i]]
            total += weight[i] * residual[i]
        correction[unit] = total


def _fit(folds: Folds, weights: Floats, unseen: Floats) -> Fit:
    model = ShrunkModel.of(folds.total, folds.discount)
    lost = model.stuck
    if folds.discount == 1:
        model, lost = _with_loops_settled(folds, model, weights, unseen)
    model = replace(model, shrinkage=LIGHT_SHRINKAGE, leak=LEAK)
    chain = model.chain(weights, unseen)
    solves = [lambda: chain.visits(folds.start), chain.values]
    visits, values = in_threads(operator.call, solves, worth_it=len(folds.log) > THREADED)
    return Fit(model, visits, values, lost)


def _with_loops_settled(
    folds: Folds,
    model: ShrunkModel,
    weights: Floats,
    unseen: Floats,
) -> tuple[ShrunkModel, Flags]:
    """Stop the model in loops with no logged way out, and return those that are in doubt.

    A well-attested loop is taken at its word: it is worth 0 if it pays nothing, and otherwise the
    policy has no finite value. A loop that luck could explain is left to the shrinkage, which leads
    out by the other actions of its states.
    """
    loops = model.loops(weights, unseen)
    lucky = loops.inside & (loops.p_value > LUCKY_LOOP) & (loops.rows < ATTESTED)
    if lucky.any():
        loops = model.loops(weights, unseen + lucky)
    endless = loops.rows >= ATTESTED
    if endless.any():
        _refuse_paying_loops(folds.log, endless & loops.chain.reaches(folds.start), loops.taken)
    stopped = replace(model, stuck=loops.inside, fallback=model.fallback * ~endless)
    return stopped, loops.inside & ~endless


def _refuse_paying_loops(log: Log, endless: Flags, taken: Flags) -> None:
    pays = (endless[log.pairs.state] & taken)[log.pair] & (log.reward != 0)
    if pays.any():
        state, _ = log.pairs.label(int(log.pair[pays.argmax()]))
        raise InputError(
            f"By this log the policy never ends once it is in state {state!r}, so at discount 1 it "
            "has no finite value. Use a discount below 1, or horizon= to count a number of steps. "
            "If episodes did end, mark their last rows in a `terminated` column.",
        )
