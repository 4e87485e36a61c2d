"""Policies as compiled code sees them, and the importance ratios between two of them."""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices, Integers
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span, within
from tabrl.learning.components.argmax import top_two
from tabrl.learning.components.schedules import Constant
from tabrl.learning.protocols import (
    ActingPolicy,
    ActionScores,
    ActionSelector,
    ActionValueFunction,
    AgentValues,
    Rate,
    TargetPolicy,
    ValueFunction,
)
from tabrl.learning.rng import Random, scaled
from tabrl.learning.state import Record, record

LEAST_TEMPERATURE = 1e-300  # added to every temperature, since a schedule may end at 0
# Its place among a state's legal actions, the steps left, and the episode that they belong to.
HELD_ACTION = record(position="u8", steps="i8", episode="i8")
LONGEST_HOLD = 100.0  # steps; a longer one would spend much of a short episode on one action


@compiled
class EpsilonGreedy(NamedTuple):
    """``π(a|s) = ε / |A(s)| + (1 − ε) [a is greedy] / (number of greedy actions)``."""

    epsilon: Rate

    def choose(self, q: ActionValueFunction, state: int, rng: Random) -> int:
        # One draw serves twice: its high half decides whether to explore, and its low half how.
        bits = rng.bits()
        epsilon = self.epsilon.visit(state)
        if np.int64(bits >> U(32)) < np.int64(epsilon * 2.0**32):
            return any_pair(q, state, U(np.uint32(bits)))
        return q.greedy(state, rng)

    def probability(self, q: ActionValueFunction, state: int, pair: int) -> float:
        epsilon = self.epsilon.peek(state)
        first, end = q.span(state)
        return epsilon / np.int64(end - first) + (1 - epsilon) * q.greedy_share(state, pair)

    def expected(self, q: ActionValueFunction, state: int) -> float:
        epsilon = self.epsilon.peek(state)
        return (1 - epsilon) * q.max(state) + epsilon * q.mean(state)


GREEDY = EpsilonGreedy(Constant(0.0))


@compiled
class Persistent(NamedTuple):
    """εz-greedy (Dabney, Ostrovski and Barreto, 2021): an exploring action is held for a while.

    It lasts ``n`` steps or more with probability ``1 / n``. From ``until`` on, this is ε-greedy.
    """

    epsilon: Rate
    until: int  # in the unit of the budget
    by_steps: bool
    clock: Record
    held: Record  # HELD_ACTION

    def choose(self, q: ActionValueFunction, state: int, rng: Random) -> int:
        clock = self.clock
        held = self.held
        first, end = q.span(state)
        is_held = held.steps > 0 and held.episode == clock.episodes
        if is_held and held.position < end - first:
            held.steps -= 1
            return first + held.position
        held.steps = 0
        if rng.uniform() >= self.epsilon.visit(state):
            return q.greedy(state, rng)
        held.position = rng.below(end - first)
        if (clock.steps if self.by_steps else clock.episodes) < self.until:
            held.episode = clock.episodes
            held.steps = int(min(1 / (1 - rng.uniform()), LONGEST_HOLD)) - 1
        return first + held.position


@compiled
class Softmax(NamedTuple):
    """``π(a|s) ∝ exp(Q(s,a) / temperature)``."""

    temperature: Rate
    shares: Floats  # (actions,) π in the state last weighed, by position among its legal actions

    def weigh(self, q: ActionScores, state: int, temperature: float) -> None:
        """Put a state's probabilities in ``shares``."""
        first, end = q.span(state)
        shares = self.shares
        inverse_temperature = 1 / (temperature + LEAST_TEMPERATURE)
        top = -np.inf
        for i in range(end - first):
            shares[i] = q.get(first + i)
            top = shares[i] if shares[i] > top else top
        total = 0.0
        for i in range(end - first):
            shares[i] = math.exp((shares[i] - top) * inverse_temperature)
            total += shares[i]
        for i in range(end - first):
            shares[i] *= 1 / total

    def choose(self, q: ActionScores, state: int, rng: Random) -> int:
        self.weigh(q, state, self.temperature.visit(state))
        first, end = q.span(state)
        return first + draw(self.shares, U(0), end - first, rng)

    def probability(self, q: ActionScores, state: int, pair: int) -> float:
        self.weigh(q, state, self.temperature.peek(state))
        first, _ = q.span(state)
        return self.shares[pair - first]

    def expected(self, q: ActionScores, state: int) -> float:
        self.weigh(q, state, self.temperature.peek(state))
        first, end = q.span(state)
        total = 0.0
        for i in range(end - first):
            total += self.shares[i] * q.get(first + i)
        return total


@compiled
class UpperConfidence(NamedTuple):
    """UCB: ``argmax_a Q(s,a) + c √(ln t / N(s,a))``, at the state's visit number ``t``.

    Untried actions come first, and ties break at random (Sutton and Barto, section 2.7). Each
    choice changes the policy, so its probabilities are those of the state's latest choice.
    """

    c: Rate
    visits: Integers  # (states,) t
    tries: Integers  # (pairs,) N
    shares: Floats  # (pairs,) the bounds during a choice, and π after it

    def choose(self, q: ActionScores, state: int, rng: Random) -> int:
        first, end = q.span(state)
        self.visits[state] += 1
        width = self.c.visit(state) * math.sqrt(math.log(self.visits[state]))
        top = -math.inf
        for pair in range(first, end):
            tries = self.tries[pair]
            self.shares[pair] = q.get(pair) + width / math.sqrt(tries) if tries else math.inf
            top = max(top, self.shares[pair])

        chosen = first
        ties = 0
        for pair in range(first, end):
            if self.shares[pair] >= top:
                ties += 1
                chosen = pair if ties == 1 or rng.below(ties) == 0 else chosen
        for pair in range(first, end):
            self.shares[pair] = 1 / ties if self.shares[pair] >= top else 0.0
        self.tries[chosen] += 1
        return chosen

    def probability(self, q: ActionScores, state: int, pair: int) -> float:
        first, end = q.span(state)
        return self.shares[pair] if self.visits[state] else 1 / (end - first)

    def expected(self, q: ActionScores, state: int) -> float:
        first, end = q.span(state)
        total = 0.0
        for pair in range(first, end):
            total += self.probability(q, state, pair) * q.get(pair)
        return total


@compiled
class Fixed(NamedTuple):
    """A policy that the caller gave."""

    weights: Floats  # (pairs,) probabilities
    first: Indices  # (states + 1,) each state's first pair

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        first, end = span(self.first, state)
        return draw(self.weights, first, end, rng)

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        return self.weights[pair]

    def expected(self, q: ValueFunction, state: int) -> float:
        total = 0.0
        for pair in within(self.first, state):
            total += self.weights[pair] * q.get(pair)
        return total


@compiled
class FirstBest(NamedTuple):
    """The greedy policy that a result reports, which breaks ties by order."""

    unused: int = 0

    def choose(self, q: ActionScores, state: int, rng: Random) -> int:
        _, _, best, _ = top_two(q, state)
        return best


@compiled
class ExploringStarts(NamedTuple):
    """Any legal action on an episode's first step, and another policy after that."""

    later: ActionSelector
    clock: Record

    def choose(self, q: ActionValueFunction, state: int, rng: Random) -> int:
        if self.clock.time == 0:
            return any_pair(q, state, rng.bits() >> U(32))
        return self.later.choose(q, state, rng)


@compiled
class Importance(NamedTuple):
    """The policy ``π`` to learn about, where another policy ``b`` acts."""

    target: TargetPolicy
    behavior: ActingPolicy

    def ratio(self, q: AgentValues, state: int, pair: int) -> float:
        """``π(a|s) / b(a|s)``, for the action just drawn."""
        return self.target.probability(q, state, pair) / self.behavior.probability(q, state, pair)


@compiled
class OnPolicy(NamedTuple):
    """The policy to learn about, where it also acts."""

    target: TargetPolicy

    def ratio(self, q: AgentValues, state: int, pair: int) -> float:
        return 1.0


type Sampling = Importance | OnPolicy


@inline
def any_pair(q: ActionScores, state: int, point: int) -> int:
    """Turn a random 32-bit number into one of a state's pairs."""
    first, end = q.span(state)
    return first + scaled(point, end - first)


@inline
def draw(weights: Floats, first: int, end: int, rng: Random) -> int:
    """Draw a position from ``first`` to ``end`` by its weight, with no branch to mispredict."""
    point = rng.uniform()
    total = 0.0
    position = first
    for i in range(first, end - U(1)):
        total += weights[i]
        position += U(total <= point)
    while weights[position] == 0 and position > first:  # rounding left the sum short of 1
        position -= U(1)
    return position
