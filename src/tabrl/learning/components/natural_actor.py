"""The table that policy gradients learn when no step size is given, and its critic.

The constants were chosen on FrozenLake, the cliff, Taxi and a dozen smaller tasks, at 300,000 and
3 million steps. ``benchmarks/defaults.py`` measures what they learn.
"""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.learning.components.exploration import draw
from tabrl.learning.components.schedules import Linear
from tabrl.learning.protocols import AgentValues, Allocator, DifferentiableFunction, Rate, Visit
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record

ERRORS = record(count="f8", square="f8")  # of a state, with the mean square of the latest
# That mean covers so many errors, and this share of all. More left Taxi's policy more random.
ERRORS_REMEMBERED = 100.0
SHARE_REMEMBERED = 0.01
SETTLING_VISITS = 3000.0  # then steps fall as 1 / √N, to average out rare rewards
LEAST_SQUARE = 1e-200  # keeps a mean square above 0, and out of the slow subnormal numbers
FIRST_STEP = 0.3
LEVEL_STEP = 0.3  # of the critic's; at 0.03 the level lagged at discount 0.999
DAMPING = 0.1  # added to π, so that a rare action's step stays finite
LARGEST_CHANGE = 1.0  # of a preference, in one update
PULLED_SHARE = 0.7  # of the budget. The rest lets the policy become sure


@compiled
class NaturalActor(NamedTuple):
    """A softmax table that follows a sampled natural gradient, which moves only ``θ(S,A)``.

    Under ``π``, the mean of ``[a = A] δ / π(a)`` is the advantage of ``a``, and for a softmax table
    that is the natural gradient (Kakade, 2001). The table holds ``π`` itself, and never ``θ``.
    """

    pi: Floats  # (pairs,) summing to 1 in each state, once it has been acted in
    first: Indices  # (states + 1,) each state's first pair
    errors: AnyArray  # (states,) ERRORS
    left: Rate  # the share of the budget that is left
    pull: float  # its weight at the start

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        first, end = span(self.first, state)
        if self.errors[state].count == 0:  # a source may only now have said how many actions it has
            self.rescale(state, 1 / self.total(state))
        return draw(self.pi, first, end, rng)

    def reinforce(self, visit: Visit, chance: float, delta: float, weight: float) -> None:
        """``θ(S,A) += α (δ / σ(S) + pull · (1 / (|A| π) − 1)) / (π + damping)``, up to a limit.

        ``π`` is the ``chance`` that ``A`` had, and ``σ`` the root mean square of the earlier
        errors. The pull is the sampled gradient of a log barrier, which keeps every action in use.
        """
        state = U(visit.state)
        first, end = span(self.first, state)
        left = self.left.peek(state)
        pulled = max(0.0, 1 - (1 - left) * (1 / PULLED_SHARE))
        pull = self.pull * pulled**4
        barrier = pull * (1 / (np.int64(end - first) * chance) - 1)
        errors = self.errors[state]
        alpha = FIRST_STEP * left / math.sqrt(1 + errors.count * (1 / SETTLING_VISITS))
        advantage = delta * (1 / math.sqrt(errors.square))
        change = alpha / (chance + DAMPING) * (advantage + barrier)
        self.prefer(visit, weight * min(max(change, -LARGEST_CHANGE), LARGEST_CHANGE))
        self.note_error(state, delta)

    def prefer(self, visit: Visit, change: float) -> None:
        """``θ(S,A) += change``, with ``(2 + x) / (2 − x)`` for ``exp(x)``, which is far cheaper."""
        state = U(visit.state)
        own = self.pi[U(visit.pair)]
        share = 1 / ((2 - change) * self.total(state) + 2 * change * own)
        self.rescale(state, (2 - change) * share)
        self.pi[U(visit.pair)] = own * (2 + change) * share

    def total(self, state: int) -> float:
        first, end = span(self.first, state)
        total = 0.0
        for pair in range(first, end):
            total += self.pi[pair]
        return total

    def rescale(self, state: int, factor: float) -> None:
        first, end = span(self.first, state)
        for pair in range(first, end):
            self.pi[pair] *= factor

    def note_error(self, state: int, delta: float) -> None:
        errors = self.errors[state]
        errors.count += 1
        remembered = min(errors.count, ERRORS_REMEMBERED + SHARE_REMEMBERED * errors.count)
        errors.square += (delta**2 - errors.square) * (1 / remembered) + LEAST_SQUARE

    def export(self) -> Floats:
        return np.log(self.pi)


def natural_actor(allocator: Allocator, first: Indices, odds: Floats, pull: float) -> NaturalActor:
    """Return an actor whose policy starts in proportion to some (pairs,) odds."""
    states = len(first) - 1
    pi = allocator.per_run(len(odds))
    pi[:] = odds
    return NaturalActor(
        pi=pi,
        first=first,
        errors=allocator.per_run(states, ERRORS, square=LEAST_SQUARE),
        left=Linear(1, 0).build(allocator, states),
        pull=pull,
    )


@compiled
class Levelled(NamedTuple):
    """The `DifferentiableFunction` ``V(s) = table(s) + level``, where every step moves the level.

    While values rise, a plain table makes the states visited most look best, and the actor stays in
    them. The level lifts all at once. It is never below 0: while values fall, the states visited
    least look best, which explores.
    """

    table: DifferentiableFunction  # without traces
    level: Record

    def get(self, entry: int) -> float:
        return self.table.get(entry) + self.level.value

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        self.table.add_gradient(entry, size, delta)
        self.level.value = max(self.level.value + LEVEL_STEP * size * delta, 0.0)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        pass

    def export(self) -> Floats:
        return self.table.export() + self.level["value"][:, None]
