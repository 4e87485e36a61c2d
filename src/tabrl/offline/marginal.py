"""The marginal doubly robust estimator: a model's value, corrected by the residuals of rows that it has not seen.

    score(episode) = V(S₀) + Σ_t w_t · (R_t + γ V(S_t+1) − Q(S_t, A_t)),    w_t = d(S_t) / n(S_t) · π(A_t|S_t) / b_t

``d`` is the policy's discounted visits and ``n`` the log's visits, both per episode. The bias is the product of the
errors in ``w`` and in ``Q``. Shrinking both towards the logging policy would make those errors agree, so only ``V``
and ``Q`` are shrunk and cross-fitted, while ``d`` comes from all rows, nearly as they are.
"""

import functools
import operator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tabrl.arrays import Flags, Floats, Integers, ranges_of
from tabrl.errors import InputError
from tabrl.machine import in_threads
from tabrl.model.log import Log
from tabrl.offline.chains import Model, Tally, ratio

FOLDS = 4
SHRINKAGE = 10.0  # visits' worth of the state's pooled outcomes in each pair, for V and Q
LIGHT_SHRINKAGE = 0.5  # the same for d: just enough that a loop seen once does not hold the policy for ever
LEAK = 1e-6  # gives a value to a loop whose way out lies in another fold
SURPRISES = 3  # an event that a log shows once may well be due this many times more
LUCK = 0.01  # a loop that is likelier than this by chance is put down to chance
ATTESTED = 20  # rows that must stay in a loop before it counts as endless
THREADED = 100_000  # rows from which the folds are fitted side by side
FEWEST_EPISODES = 8  # fewer, if cut, give no useful spread, so that the rows stand in for them


@dataclass(frozen=True)
class Evidence:
    """A log, cut into the units that count as independent and dealt into folds."""

    log: Log
    discount: float
    first_row: Integers  # (units + 1,) the episodes, or else single rows
    by_row: bool
    start: Floats  # (states,)
    start_is_sampled: bool  # each unit's first state is a draw from `start`
    rows: list[Integers]  # of each fold
    tallies: list[Tally]  # of each fold
    tally: Tally

    @classmethod
    def of(cls, log: Log, discount: float, start: Floats | None) -> Self:
        by_row = log.first_row is None or (len(log.first_row) <= FEWEST_EPISODES and bool(log.truncated.any()))
        first_row = np.arange(len(log) + 1) if by_row or log.first_row is None else log.first_row
        fold = np.repeat((np.arange(len(first_row) - 1) % FOLDS).astype(np.uint8), np.diff(first_row))
        rows = [np.flatnonzero(fold == k) for k in range(FOLDS)]
        tallies = [Tally.of(log, own) for own in rows]
        opening = log.start if start is None else start
        total = functools.reduce(operator.add, tallies)
        return cls(log, discount, first_row, by_row, opening, start is None and not by_row, rows, tallies, total)

    @property
    def units(self) -> int:
        return len(self.first_row) - 1

    def per_unit(self, per_row: Floats) -> Floats:
        return np.asarray(np.add.reduceat(per_row, self.first_row[:-1]))

    def returns(self, reward: Floats) -> Floats:
        """Return each episode's discounted sum of some (rows,) rewards."""
        if self.discount == 1:
            return self.per_unit(reward)
        lengths = np.diff(self.first_row)
        return self.per_unit(reward * (self.discount ** np.arange(lengths.max()))[ranges_of(lengths)])


@dataclass(frozen=True)
class Scores:
    """What the estimator makes of one policy.

    The mean of the cross-fitted scores is the estimate. Their spread can understate its error where shrinkage distorts
    V, and that of the in-sample scores where pairs are rare, so an interval takes the larger of the two.
    """

    per_unit: Floats  # (2, units) cross-fitted, and in-sample
    start_value: float  # the cross-fitted model's part of the mean
    weight: Floats  # (rows,) w
    residual: Floats  # (rows,)
    completed: Floats  # (rows,) the reward, plus the discounted value of the next state where an episode was cut
    visits: Floats  # (states,) d
    values: Floats  # (states,) in `model`
    model: Model  # of all rows, lightly shrunk
    lost: Flags  # (states,) the log does not show how the policy goes on from here


def score(evidence: Evidence, weights: Floats, unseen: Floats, rho: Floats | None) -> Scores:
    """Score a policy with (pairs,) ``weights``, (states,) ``unseen`` mass, and the (rows,) ratios π/b.

    Without ratios it is the logging policy itself. Its residuals are then taken from V(S) in place of Q(S, A),
    so that the luck of its actions counts as noise.
    """
    log, discount, first = evidence.log, evidence.discount, evidence.first_row[:-1]
    model, lost = _settle(evidence, weights, unseen)
    chain = model.chain(weights, unseen)
    is_large = len(log) > THREADED
    visits, plain_values = in_threads(
        operator.call, [lambda: chain.visits(evidence.start), chain.values], worth_it=is_large
    )
    state_weight = evidence.units * ratio(visits * ~model.stuck, log.pairs.reduce(np.add, log.visits))
    weight = state_weight[log.pairs.state][log.pair]
    if rho is not None:
        weight *= rho

    def terms(fitted: Model, values: Floats, rows: Integers | slice, units: slice) -> tuple[Floats, Floats, Floats]:
        """Return V(S₀) of some units, and the residuals and γ V(S') of their rows."""
        q = values[log.pairs.state] if rho is None else fitted.backup(values)[0]
        onward = (discount * values)[log.next_state[rows]] * ~log.terminated[rows]
        opening = values[log.pairs.state[log.pair[first[units]]]]
        if not evidence.start_is_sampled:
            opening.fill(evidence.start @ values)
        return opening, log.reward[rows] + onward - q[log.pair[rows]], onward

    opening, residual, _ = terms(model, plain_values, slice(None), slice(None))
    in_sample, completed = opening + evidence.per_unit(weight * residual), log.reward.copy()

    def score_fold(k: int) -> None:
        rows, fitted = evidence.rows[k], replace(model, tally=evidence.tally - evidence.tallies[k], shrinkage=SHRINKAGE)
        values = fitted.chain(weights, unseen).values(guess=plain_values)
        opening[k::FOLDS], residual[rows], onward = terms(fitted, values, rows, slice(k, None, FOLDS))
        cut = log.truncated[rows]
        completed[rows[cut]] += onward[cut]

    in_threads(score_fold, range(FOLDS), worth_it=is_large)
    per_unit = np.stack([opening + evidence.per_unit(weight * residual), in_sample])
    return Scores(per_unit, float(opening.mean()), weight, residual, completed, visits, plain_values, model, lost)


def unseen_variance(log: Log, residual: Floats, weight: Floats) -> float:
    """Return the variance, summed over rows, that luck may have kept out of the weighted residuals.

    A few heavy rows can all miss a rare outcome. They then look both better and steadier than they are. So each is
    charged its pair's variance shrunk towards its state's, and the state's towards the whole log's. The largest
    residual counts a few more times as well, which matters only where it is rare.
    """
    pairs, squared, heft = log.pairs, residual**2, weight**2
    of_pair = np.bincount(log.pair, squared, len(pairs))
    of_state = pairs.reduce(np.add, of_pair) + SHRINKAGE * squared.mean()
    of_state /= pairs.reduce(np.add, log.visits) + SHRINKAGE
    expected = (of_pair + SHRINKAGE * of_state[pairs.state]) / (log.visits + SHRINKAGE)
    shortfall = np.bincount(log.pair, heft, len(pairs)) @ expected - heft @ squared
    return float(max(shortfall, 0.0) + SURPRISES * heft.mean() * squared.max())


def _settle(evidence: Evidence, weights: Floats, unseen: Floats) -> tuple[Model, Flags]:
    """Return the model of all rows, and the states from which the log does not show the way on.

    Those are the states never acted in and, at discount 1, loops with no logged way out. A well-attested loop is
    taken at its word: it is worth 0 if it pays nothing, and otherwise the policy has no finite value. A loop that
    luck could explain is left to the shrinkage, which leads out by the other actions of its states.
    """
    log, tally, pairs = evidence.log, evidence.tally, evidence.log.pairs
    fallback = np.full(len(log.states), tally.typical_value(evidence.discount))
    model = Model(tally, evidence.discount, fallback, ~pairs.live)
    lost = model.stuck
    if evidence.discount == 1:
        loops = model.loops(weights, unseen)
        if (lucky := loops.inside & (loops.luck > LUCK) & (loops.rows < ATTESTED)).any():
            loops = model.loops(weights, unseen + lucky)
        endless = loops.rows >= ATTESTED
        if endless.any():
            _refuse_paying_loops(log, endless & loops.chain.reaches(evidence.start), loops.taken)
        model, lost = replace(model, stuck=loops.inside, fallback=fallback * ~endless), loops.inside & ~endless
    return replace(model, shrinkage=LIGHT_SHRINKAGE, leak=LEAK), lost


def _refuse_paying_loops(log: Log, endless: Flags, taken: Flags) -> None:
    pays = (endless[log.pairs.state] & taken)[log.pair] & (log.reward != 0)
    if pays.any():
        state, _ = log.pairs.label(int(log.pair[pays.argmax()]))
        raise InputError(
            f"By this log the policy never ends once it is in state {state!r}, so at discount 1 it has no finite "
            "value. Use a discount below 1 or, if episodes did end, mark their last rows in a `terminated` column."
        )
