"""Backups that are rounded outwards: never below the optimum's, and never above a policy's."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, within
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.rounding import UNIT_ROUNDOFF, balanced_error, smoothing_error
from tabrl.planning.row_kernels import balanced_with_range
from tabrl.planning.sparse import NONE, SparseMDP, loop

# Margins within which a widened upper bound goes straight to its greatest successor's. The plateau
# of the benchmarks is then level after a few sweeps, where it otherwise takes over forty.
LEVELLING = 2048


class Bracket(NamedTuple):
    """``lower ≤ V^π ≤ V* ≤ upper``, for each state."""

    lower: Floats
    upper: Floats


class OutwardBackup(Protocol):
    """Each backup returns a live state's bound, and the magnitude of the terms that made it.

    ``own`` is the state whose self-loops are summed in closed form, or ``NONE``. ``margin`` moves
    the bound further out, by that share of the magnitude.
    """

    def closes_loops(self) -> bool:
        """Return whether ``own`` is honoured."""

    def upper_backup(
        self, system: SparseMDP, s: int, own: int, upper: Floats, margin: float
    ) -> tuple[float, float]:
        """Return at least ``T upper``."""

    def lower_backup(
        self, system: SparseMDP, s: int, own: int, lower: Floats, margin: float
    ) -> tuple[float, float]:
        """Return at most ``T_π lower``."""


@inline
def _outward(
    system: SparseMDP, pair: int, own: int, bounds: Floats, side: float, margin: float
) -> tuple[float, float]:
    """Return an action value that errs only upwards if ``side`` is 1, and downwards if −1."""
    value, magnitude, least, greatest = balanced_with_range(system, pair, own, bounds)
    reward_error = 0.0
    if len(system.reward_error):
        reward_error = system.reward_error[pair]
        value += side * reward_error * _repeats(system, pair, own)
        magnitude += reward_error * _repeats(system, pair, own)
    unit = balanced_error(len(within(system.first_outcome, pair)), system.roundings)
    value += side * (unit + margin) * magnitude
    if system.discount == 1 and side * system.reward[pair] + reward_error <= 0:
        # A mean is no further out than its furthest term. This has no rounding, so it can prove a
        # level plateau, on which tied policies wander for longer than any error per step allows.
        if side < 0:
            value = max(value, least)
        elif greatest <= value + LEVELLING * margin * magnitude:
            value = greatest
    return value, magnitude


@inline
def _repeats(system: SparseMDP, pair: int, own: int) -> float:
    """Return the discounted number of times that a pair is taken before it leaves its state."""
    leaving = 0.0
    for j in within(system.first_outcome, pair):
        leaving += system.probability[j] * (system.next_state[j] != own)
    return 1 / (1 - system.discount + system.discount * leaving)


@compiled
class Greedy(NamedTuple):
    choice: Indices

    def closes_loops(self) -> bool:
        return True

    def upper_backup(
        self, system: SparseMDP, s: int, own: int, upper: Floats, margin: float
    ) -> tuple[float, float]:
        best = -math.inf
        best_magnitude = 0.0
        for pair in within(system.first, s):
            q, magnitude = _outward(system, pair, own, upper, 1.0, margin)
            if q > best and magnitude < math.inf:  # a pair that never leaves is known to lose
                best = q
                best_magnitude = magnitude
        return best, best_magnitude

    def lower_backup(
        self, system: SparseMDP, s: int, own: int, lower: Floats, margin: float
    ) -> tuple[float, float]:
        q, magnitude = _outward(system, self.choice[s], own, lower, -1.0, margin)
        return (q, magnitude) if magnitude < math.inf else (-math.inf, 0.0)


@compiled
class Smoothed(NamedTuple):
    smoothing: PolicySmoothing
    weights: Floats

    def closes_loops(self) -> bool:
        return False

    def upper_backup(
        self, system: SparseMDP, s: int, own: int, upper: Floats, margin: float
    ) -> tuple[float, float]:
        epsilon, temperature = self.smoothing
        pairs = within(system.first, s)
        best = -math.inf
        mean = total = size = 0.0  # the total is Σ exp((q − best) / τ)
        for pair in pairs:
            q, magnitude = _outward(system, pair, U(NONE), upper, 1.0, margin)
            if temperature > 0 and q > best:
                total = total * math.exp((best - q) / temperature) + 1
            elif temperature > 0:
                total += math.exp((q - best) / temperature)
            best = max(best, q)
            mean += q / len(pairs)
            size += self.weights[pair] * magnitude
        value = (1 - epsilon) * best + epsilon * mean
        size += (1 - epsilon) * abs(best)
        if len(pairs) == 1:
            return best, size
        if temperature > 0:
            value += temperature * math.log(total)
            size += temperature * (1 + math.log(total))
        return value + smoothing_error(len(pairs)) * size, size

    def lower_backup(
        self, system: SparseMDP, s: int, own: int, lower: Floats, margin: float
    ) -> tuple[float, float]:
        pairs = within(system.first, s)
        if len(pairs) == 1:
            return _outward(system, system.first[s], U(NONE), lower, -1.0, margin)
        value = 0.0
        size = self.smoothing.temperature
        for pair in pairs:
            weight = self.weights[pair]
            if weight > 0:
                q, magnitude = _outward(system, pair, U(NONE), lower, -1.0, margin)
                entropy = -self.smoothing.temperature * math.log(weight)
                value += weight * (q + entropy)
                size += weight * (magnitude + entropy)
        return value - smoothing_error(len(pairs)) * size, size


def outward_backup(smoothing: PolicySmoothing, plan: Plan) -> OutwardBackup:
    if plan.weights is not None:
        return Smoothed(smoothing, plan.weights)
    return Greedy(plan.chosen)


def one_step(system: SparseMDP, rule: OutwardBackup, ahead: Bracket) -> tuple[Bracket, Floats]:
    """Return the bounds one step before others, and (states,) the magnitude of each backup."""
    before = Bracket(np.empty(system.size), np.empty(system.size))
    magnitude = np.empty(system.size)
    _one_step(system, rule, ahead, before, magnitude)
    return before, magnitude


@loop
def _one_step(
    system: SparseMDP, rule: OutwardBackup, ahead: Bracket, before: Bracket, magnitude: Floats
) -> None:
    for s in range(U(len(magnitude))):
        if len(within(system.first, s)):
            before.upper[s], _ = rule.upper_backup(system, s, U(NONE), ahead.upper, 0.0)
            before.lower[s], magnitude[s] = rule.lower_backup(system, s, U(NONE), ahead.lower, 0.0)
        else:  # a terminal state keeps its value, discounted
            magnitude[s] = max(abs(ahead.lower[s]), abs(ahead.upper[s]))
            rounding = 2 * UNIT_ROUNDOFF * magnitude[s] * (system.discount < 1)
            before.upper[s] = system.discount * ahead.upper[s] + rounding
            before.lower[s] = system.discount * ahead.lower[s] - rounding
