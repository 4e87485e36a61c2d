"""How time passes in a model, and the plain system that stands for it before the solvers.

The solvers know one kind of step. Durations and rows that hold at some steps only are folded into
the system that they are given, and a clock translates policies and values to and from it.
"""

import functools

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers, offsets_of, sums_by
from tabrl.errors import InputError
from tabrl.model.data import EVERY_OTHER
from tabrl.model.extras import Versions, means_of, versions_of
from tabrl.model.mdp import MDP
from tabrl.planning.boundary import system_of
from tabrl.planning.chains import selected
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.sparse import SparseMDP, Transitions, sparse_mdp

# The operations between a stored probability and its new value, other than a sum over its row.
FOLDING_ROUNDINGS = 8


class Clock:
    """That of a plain model, whose steps are all alike.

    Attributes:
        system: What the solvers work on. It has the model's states first.
        value_unit: What one unit of the system's values is in the model's.
        duration: (pairs,) the time over which average reward spreads each one's reward.
        varies: Whether the pairs that can be taken may differ between steps.
    """

    value_unit = 1.0
    duration: Floats | float = 1.0
    varies = False

    def __init__(self, mdp: MDP, discount: float) -> None:
        self.mdp = mdp
        self.system = system_of(mdp, discount)

    def holding(self, step: int) -> Flags:
        """Return which of the system's pairs can be taken at a step."""
        return np.ones(len(self.system.reward), np.bool_)

    def check_horizon(self, horizon: int) -> None:
        """Refuse a horizon that the model does not cover."""

    def uniform_weights(self, step: int) -> Floats:
        """Return the model's (pairs,) probabilities of acting at random at a step."""
        return self.mdp.pairs.uniform_weights()

    def system_at(self, step: int) -> Transitions:
        """Return the system of those pairs, which is the same object while they are the same."""
        return self.system

    def system_weights(self, weights: Floats, step: int) -> Floats:
        """Turn a policy's probabilities at a step into those of the system's pairs."""
        return weights

    def model_weights(self, weights: Floats) -> Floats:
        """Undo ``system_weights``."""
        return weights

    def model_pairs(self, step: int) -> Integers | None:
        """Return the model's pair for each of ``system_at(step)``, or None if they are the same."""
        return None

    def amounts(self, name: str) -> Floats:
        """Return what each of the system's pairs adds to a measure, in the user's units."""
        if name == self.mdp.unit:
            return self.mdp.sign * self.system.reward + 0.0
        return self._per_pair(self.mdp.measures[name])

    def _per_pair(self, by_outcome: Floats) -> Floats:
        return means_of(self.mdp.first_outcome, self.mdp.probability, by_outcome)


class DiscountedDurations(Clock):
    """Discounts each outcome by ``γ ** duration``.

    The system's discount is that of the shortest step. A longer step ends the episode with the
    probability that makes up the difference.
    """

    def __init__(self, mdp: MDP, discount: float, durations: Floats) -> None:
        super().__init__(mdp, discount)
        plain = self.system.stored()
        shortest = float(durations.min())
        goes_on = discount ** (durations - shortest)
        heads = plain.first_outcome[:-1].astype(np.int64)
        ending = np.add.reduceat(plain.probability * (1 - goes_on), heads)
        with_end = plain._replace(
            first=np.append(plain.first, plain.first[-1]),
            probability=plain.probability * goes_on,
            discount=discount**shortest,
        )
        the_end = np.full(len(ending), plain.size, np.uint32)
        self.system = _with_outcome(with_end, the_end, ending)


class AverageDurations(Clock):
    """Counts reward per unit of time, by Schweitzer's transformation (Puterman, section 11.4).

    Each step of the system lasts as long as the shortest pair. A pair that lasts ``τ`` times as
    long moves on with probability ``1 / τ``, and pays its rate of reward meanwhile.
    """

    def __init__(self, mdp: MDP, durations: Floats) -> None:
        super().__init__(mdp, 1.0)
        plain = self.system.stored()
        duration = means_of(mdp.first_outcome, mdp.probability, durations)
        self.duration = duration
        self.value_unit = float(duration.min())
        moves_on = self.value_unit / duration
        sizes = np.diff(plain.first_outcome)
        slowed = plain._replace(probability=plain.probability * np.repeat(moves_on, sizes))
        system = _with_outcome(slowed, plain.owner, 1 - moves_on)
        rate = plain.reward / self.duration
        self.system = system.with_rewards(rate, system.roundings * UNIT_ROUNDOFF * np.abs(rate))

    def system_weights(self, weights: Floats, step: int) -> Floats:
        """Return each action's share of the time in its state."""
        return self._normalised(weights * self.duration)

    def model_weights(self, weights: Floats) -> Floats:
        return self._normalised(weights / self.duration)

    def _normalised(self, weights: Floats) -> Floats:
        pairs = self.mdp.pairs
        return weights / pairs.total(weights)[pairs.state]

    def _per_pair(self, by_outcome: Floats) -> Floats:
        return super()._per_pair(by_outcome) / self.duration


class Timetable(Clock):
    """Makes each version of a pair, for one step or for every other, a pair of the system."""

    varies = True

    def __init__(self, mdp: MDP, discount: float) -> None:
        super().__init__(mdp, discount)
        pooled = self.system.stored()
        self.versions: Versions = versions_of(mdp)
        first_outcome = self.versions.first_outcome
        probability = self.versions.probability
        if mdp.outcome_reward is None:
            reward = mdp.reward[self.versions.pair]
        else:
            reward = means_of(first_outcome, probability, mdp.outcome_reward)
        counts = np.bincount(mdp.pairs.state[self.versions.pair], minlength=pooled.size)
        system = sparse_mdp(
            offsets_of(counts), first_outcome, pooled.next_state, probability, reward, discount
        )
        self.system = system._replace(roundings=_roundings(system))
        self._own_steps = set(self.versions.step.tolist())
        self._stage = functools.lru_cache(maxsize=1)(self._select)

    def holding(self, step: int) -> Flags:
        return self.versions.holding(step)

    def system_at(self, step: int) -> SparseMDP:
        return self._stage(step if step in self._own_steps else EVERY_OTHER)

    def system_weights(self, weights: Floats, step: int) -> Floats:
        pair = self.versions.pair
        held = self.holding(step)
        unavailable = weights > 0
        unavailable[pair[held]] = False
        if unavailable.any():
            state, action = self.mdp.pairs.label(int(unavailable.argmax()))
            raise InputError(
                f"The policy takes the action {action!r} in state {state!r}, but the model has no "
                f"rows for that at step {step:,}. Give a policy for each step."
            )
        return weights[pair] * held

    def uniform_weights(self, step: int) -> Floats:
        pairs = self.mdp.pairs
        available = self.model_weights(self.holding(step).astype(np.float64))
        return available / pairs.total(available)[pairs.state]

    def model_weights(self, weights: Floats) -> Floats:
        return sums_by(self.versions.pair, weights, len(self.mdp.pairs))

    def model_pairs(self, step: int) -> Integers:
        return self.versions.pair[self.holding(step)]

    def check_horizon(self, horizon: int) -> None:
        """Refuse a horizon at some step of which a state has nothing to do."""
        pairs = self.mdp.pairs
        own = sorted(step for step in self._own_steps if 0 <= step < horizon)
        other = next(step for step in range(horizon + 1) if step not in self._own_steps)
        for step in own if other == horizon else [*own, other]:
            is_idle = pairs.live.copy()
            is_idle[pairs.state[self.model_pairs(step)]] = False
            if is_idle.any():
                raise InputError(
                    f"State {pairs.states[int(is_idle.argmax())]!r} has no rows for step {step:,} "
                    f"of a horizon of {horizon:,}, whose first step is 0. Add some, or rows with "
                    "an empty step, which hold at every other, or shorten the horizon."
                )

    def _select(self, step: int) -> SparseMDP:
        system = self.system.stored()
        held = np.flatnonzero(self.holding(step)).astype(np.uint32)
        return selected(system, held, np.bincount(system.owner[held], minlength=system.size))

    def _per_pair(self, by_outcome: Floats) -> Floats:
        return means_of(self.versions.first_outcome, self.versions.probability, by_outcome)


def clock_of(mdp: MDP, *, average: bool) -> Clock:
    """Return the clock of a model, under average reward or else under its own discount."""
    discount = 1.0 if average else mdp.discount
    if mdp.has_steps:
        return Timetable(mdp, discount)
    if mdp.durations is not None and average:
        return AverageDurations(mdp, mdp.durations)
    if mdp.durations is not None and discount < 1:
        return DiscountedDurations(mdp, discount, mdp.durations)
    return Clock(mdp, discount)


def _roundings(system: SparseMDP) -> int:
    return FOLDING_ROUNDINGS + 2 * system.widest


def _with_outcome(system: SparseMDP, next_state: Indices, probability: Floats) -> SparseMDP:
    """Add one outcome to each pair, and drop all those that cannot happen."""
    ends = system.first_outcome[1:].astype(np.int64)
    all_states = np.insert(system.next_state, ends, next_state)
    all_probabilities = np.insert(system.probability, ends, probability)
    is_possible = all_probabilities > 0
    first_outcome = system.first_outcome + np.arange(len(ends) + 1)
    widened = sparse_mdp(
        system.first,
        offsets_of(is_possible)[first_outcome],
        all_states[is_possible],
        all_probabilities[is_possible],
        system.reward,
        system.discount,
    )
    return widened._replace(roundings=_roundings(widened))
