"""Policies as compiled code sees them. Each can draw a pair, give its probability, and average a table over pairs."""

import math
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span, within
from tabrl.learning.components.schedules import Constant, Rate
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.rng import Random, scaled
from tabrl.learning.state import Record


@compiled
class EpsilonGreedy(NamedTuple):
    """``π(a|s) = ε / |A(s)| + (1 − ε) [a is greedy] / (number of greedy actions)``."""

    epsilon: Rate

    def choose(self, q: ActionValues, state: int, rng: Random) -> int:
        bits = rng.bits()  # one half decides whether to explore, and the other picks the action
        if np.int64(bits >> U(32)) < np.int64(self.epsilon.visit(state) * 2.0**32):
            return any_pair(q, state, U(np.uint32(bits)))
        return q.greedy(state, rng)

    def probability(self, q: ActionValues, state: int, pair: int) -> float:
        epsilon, (first, end) = self.epsilon.peek(state), q.span(state)
        return epsilon / np.int64(end - first) + (1 - epsilon) * q.greedy_share(state, pair)

    def expected(self, q: ActionValues, state: int) -> float:
        epsilon = self.epsilon.peek(state)
        return (1 - epsilon) * q.max(state) + epsilon * q.mean(state)


GREEDY = EpsilonGreedy(Constant(0.0))


@compiled
class Softmax(NamedTuple):
    """``π(a|s) ∝ exp(Q(s,a) / temperature)``."""

    temperature: Rate
    shares: Floats  # (actions,) π in the state last weighed, by position among its legal actions

    def weigh(self, q: Any, state: int, temperature: float) -> None:
        (first, end), shares = q.span(state), self.shares
        top, total, sharpness = -np.inf, 0.0, 1 / (temperature + 1e-300)  # a schedule may end at 0
        for i in range(end - first):
            shares[i] = q.get(first + i)
            top = shares[i] if shares[i] > top else top
        for i in range(end - first):
            shares[i] = math.exp((shares[i] - top) * sharpness)
            total += shares[i]
        for i in range(end - first):
            shares[i] *= 1 / total

    def choose(self, q: ActionValues, state: int, rng: Random) -> int:
        self.weigh(q, state, self.temperature.visit(state))
        first, end = q.span(state)
        return first + draw(self.shares, U(0), end - first, rng)

    def probability(self, q: ActionValues, state: int, pair: int) -> float:
        self.weigh(q, state, self.temperature.peek(state))
        return self.shares[pair - q.span(state)[0]]

    def expected(self, q: ActionValues, state: int) -> float:
        self.weigh(q, state, self.temperature.peek(state))
        (first, end), total = q.span(state), 0.0
        for i in range(end - first):
            total += self.shares[i] * q.get(first + i)
        return total


@compiled
class Fixed(NamedTuple):
    """A policy that the caller gave."""

    weights: Floats  # (pairs,)
    first: Indices

    def choose(self, q: Any, state: int, rng: Random) -> int:
        first, end = span(self.first, state)
        return draw(self.weights, first, end, rng)

    def probability(self, q: Any, state: int, pair: int) -> float:
        return self.weights[pair]

    def expected(self, q: ActionValues, state: int) -> float:
        total = 0.0
        for pair in within(self.first, state):
            total += self.weights[pair] * q.get(pair)
        return total


@compiled
class ExploringStarts(NamedTuple):
    """Any legal action on an episode's first step, and another policy after that."""

    later: "ActingPolicy"
    clock: Record

    def choose(self, q: ActionValues, state: int, rng: Random) -> int:
        if self.clock.time == 0:
            return any_pair(q, state, rng.bits() >> U(32))
        return self.later.choose(q, state, rng)


ActingPolicy = Any  # one of the above, or a log


@compiled
class Importance(NamedTuple):
    """``π(a|s) / b(a|s)`` for the action just drawn."""

    target: ActingPolicy
    behavior: ActingPolicy

    def ratio(self, q: Any, state: int, pair: int) -> float:
        return self.target.probability(q, state, pair) / self.behavior.probability(q, state, pair)


@compiled
class OnPolicy(NamedTuple):
    """The ratio where the policy that acts is the one being learned about."""

    target: ActingPolicy

    def ratio(self, q: Any, state: int, pair: int) -> float:
        return 1.0


Sampling = Importance | OnPolicy


@inline
def any_pair(q: ActionValues, state: int, point: int) -> int:
    first, end = q.span(state)
    return first + scaled(point, end - first)


@inline
def draw(weights: Floats, first: int, end: int, rng: Random) -> int:
    """Draw a position from ``first`` to ``end`` by its weight, with no branch to mispredict."""
    point, total, position = rng.uniform(), 0.0, first
    for i in range(first, end - U(1)):
        total += weights[i]
        position += U(total <= point)
    while weights[position] == 0 and position > first:  # rounding left the sum short of 1
        position -= U(1)
    return position
