"""Planning on the beliefs of ``empirical_bayes``, with the logged policy as the default."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.offline.chains import Chain
from tabrl.offline.doubly_robust import LIGHT_SHRINKAGE
from tabrl.offline.empirical_bayes import Posterior, Sample
from tabrl.offline.empirical_model import LEAK, ShrunkModel, ratio

# An action gives up CAUTION · b* · log(b* / b) standard deviations, where b* is the probability of
# the logging policy's favourite: the surer that policy was, the more it takes to overrule it. On
# ICU-Sepsis, 0.1 harms nearly perfect clinicians. On blackjack, 1 forgoes a tenth of the gain.
CAUTION = 0.35
# Standard errors that are taken off τ² when the gain is weighed. With none, half of all logs in
# which no action matters would show a gain.
DOUBT = 2.0
MOST_ITERATIONS = 30  # of policy iteration; each one gives a usable policy
TIE = 1e-7  # of the largest value


@dataclass(frozen=True)
class Proposal:
    weights: Floats  # (steps, pairs), with one step if the policy is the same at all
    logged: Floats  # (pairs,) what it departs from
    z: float  # the believed gain, in its standard deviations

    def part(self, share: float) -> Floats:
        """Return the weights that go some share of the way from the logged policy."""
        return share * self.weights + (1 - share) * self.logged


@dataclass(frozen=True)
class Planner:
    sample: Sample
    logged: Floats  # (pairs,) the logged policy, less what it gives to actions without rows
    discount: float
    min_visits: int

    def policy_iteration(self, state_visits: Floats) -> Proposal:
        """Plan for a task without a horizon, given the log's (states,) visits."""
        pairs = self.sample.counts.pairs
        plain = ShrunkModel.of(self.sample.counts, self.discount)
        model = replace(plain, shrinkage=LIGHT_SHRINKAGE, leak=LEAK)
        unseen = np.round(1 - pairs.total(self.logged), 12).clip(min=0) * pairs.live
        weights = self.logged
        values = model.chain(weights, unseen).values()
        barred = np.zeros(len(pairs), np.bool_)
        # Beliefs move with the policy, so a few near ties can swap back and forth for ever.
        tried = {hash(weights.tobytes())}
        for _ in range(MOST_ITERATIONS):
            beliefs = self._beliefs(values)
            improved = self._choose(beliefs, weights, barred)
            while self.discount == 1:
                # A loop that the rows never leave may truly be endless, however well it pays.
                looping = plain.loops(improved, unseen).inside[pairs.state]
                to_blame = looping & (improved > weights) & (improved > self.logged)
                if not to_blame.any():
                    break
                barred |= to_blame
                improved = self._choose(beliefs, weights, barred)
            key = hash(improved.tobytes())
            if key in tried:
                break
            tried.add(key)
            weights = improved
            values = _believed_chain(model, beliefs, weights, unseen).values(guess=values)
        change = state_visits[pairs.state] * (weights - self.logged)
        doubts = self._beliefs(values, DOUBT)
        z = _z(_gain(change, doubts), doubts.errors_of(change))
        return Proposal(weights[None], self.logged, z)

    def backward_induction(self, state_visits: Floats) -> Proposal:
        """Plan each step of a horizon on the rows of all, given (horizon, states) visits."""
        pairs = self.sample.counts.pairs
        rows = pairs.total(self.sample.counts.visits)
        weights = np.empty((len(state_visits), len(pairs)))
        values = np.zeros(len(pairs.states))
        gain = 0.0
        errors = np.zeros(len(pairs) + len(pairs.states) + 1)
        for step in reversed(range(len(state_visits))):
            seen = self.sample.measure(self.discount * values)
            beliefs = Posterior.of(seen, self.logged, doubt=0.0)
            doubts = Posterior.of(seen, self.logged, DOUBT)
            weights[step] = self._choose(beliefs, self.logged, np.zeros(len(pairs), np.bool_))
            values = ratio(pairs.total(weights[step] * beliefs.mean), pairs.total(weights[step]))
            values[rows == 0] = values @ rows / max(rows.sum(), 1)
            change = state_visits[step, pairs.state] * (weights[step] - self.logged)
            gain += _gain(change, doubts)
            errors += doubts.errors_of(change)  # the steps share their rows, and so their errors
        return Proposal(weights, self.logged, _z(gain, errors))

    def _beliefs(self, values: Floats, doubt: float = 0.0) -> Posterior:
        return Posterior.of(self.sample.measure(self.discount * values), self.logged, doubt)

    def _choose(self, beliefs: Posterior, current: Floats, barred: Flags) -> Floats:
        """Give each state's free probability to its best action, if that beats the logged mix."""
        pairs = beliefs.pairs
        is_free = self.sample.counts.visits >= self.min_visits * (1 - 1e-9)
        free = pairs.total(self.logged * is_free)[pairs.state]
        advantage, error = beliefs.advantage(ratio(self.logged * is_free, free))
        favourite = pairs.reduce(np.maximum, self.logged)[pairs.state]
        defiance = favourite * np.log(ratio(favourite, self.logged).clip(min=1))
        merit = np.where(is_free & ~barred, advantage - CAUTION * defiance * error, -np.inf)

        tie = TIE * abs(beliefs.mean).max()
        best = pairs.reduce(np.maximum, merit)[pairs.state]
        is_best = np.arange(len(pairs)) == pairs.first_best(merit)[pairs.state]
        chosen = np.where(is_free & (best > tie), free * is_best, self.logged)
        # A choice stands unless another is better, since a tie may lead into an endless loop.
        stands = (current > self.logged) & (merit > tie) & (merit >= best - tie)
        return np.where(pairs.total(stands)[pairs.state] > 0, current, chosen)


def _believed_chain(
    model: ShrunkModel,
    beliefs: Posterior,
    weights: Floats,
    unseen: Floats,
) -> Chain:
    """Return the chain whose backup is the posterior mean, which is linear in the pairs' means."""
    pairs = beliefs.pairs
    on_prior = pairs.total(weights * beliefs.shrinkage)[pairs.state]
    on_rows = weights * (1 - beliefs.shrinkage) + on_prior * beliefs.share_of_state
    chain = model.chain(on_rows, unseen + (pairs.total(weights) - pairs.total(on_rows)).clip(min=0))
    return Chain(chain.onward, chain.reward + pairs.total(weights * beliefs.trend))


def _gain(change: Floats, beliefs: Posterior) -> float:
    """Return what a (pairs,) change in visits is believed to earn, beyond any rounding."""
    return float(change @ beliefs.mean - TIE * abs(change) @ abs(beliefs.mean))


def _z(gain: float, errors: Floats) -> float:
    if gain <= 0:
        return 0.0
    return gain / (math.sqrt(errors @ errors) or math.ulp(gain))
