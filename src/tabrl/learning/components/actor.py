"""The softmax policy that policy gradients learn."""

import math
from typing import NamedTuple

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.learning.components.exploration import Softmax, draw
from tabrl.learning.protocols import AgentValues, DifferentiableFunction, Rate, Visit
from tabrl.learning.rng import Random
from tabrl.learning.state import record

MEAN_SQUARE = record(visits="i8", square="f8")
# The mean square covers about so many errors. More is steadier, but slower to follow a change.
ERRORS_REMEMBERED = 1000


@compiled
class Actor(NamedTuple):
    """``π(a|s) ∝ exp(θ·x(s,a))``, whose score is ``ψ(s,a) = x(s,a) − Σ_c π(c|s) x(s,c)``."""

    theta: DifferentiableFunction  # gives each pair's preference
    first: Indices  # (states + 1,) each state's first pair
    policy: Softmax
    pi: Floats  # (pairs,) as of each state's last weighing
    is_current: Flags  # (states,) whether that still holds
    is_table: bool  # without traces, so that only a state's own updates change its probabilities
    alpha: Rate
    # MEAN_SQUARE of the errors in each state, or one for all; empty where the caller set alpha.
    errors: AnyArray

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def get(self, entry: int) -> float:
        return self.theta.get(entry)

    def export(self) -> Floats:
        return self.theta.export()

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        self.refresh(state)
        first, end = self.span(state)
        return draw(self.pi, first, end, rng)

    def refresh(self, state: int) -> None:
        """Bring a state's probabilities in ``pi`` up to date."""
        if not self.is_current[state]:
            self.reweigh(state)

    def reweigh(self, state: int) -> None:
        self.policy.weigh(self, state, 1.0)
        first, end = self.span(state)
        for pair in range(first, end):
            self.pi[pair] = self.policy.shares[pair - first]
        self.is_current[state] = self.is_table

    def step_for(self, state: int, error: float) -> float:
        """Return ``α``: the caller's, or else the default over the errors' root mean square."""
        if not len(self.errors):
            return self.alpha.visit(state)
        entry = state if len(self.errors) > 1 else U(0)
        own = self.errors[entry]
        own.visits += 1
        own.square += (error**2 - own.square) / min(own.visits, ERRORS_REMEMBERED)
        if own.square > 0:
            return self.alpha.visit(state) / math.sqrt(own.square)
        return 0.0

    def follow_score(self, visit: Visit, size: float, delta: float) -> None:
        """``θ ← θ + size · δ · ψ(S,A)``, once ``S`` has been refreshed."""
        first, end = self.span(U(visit.state))
        for pair in range(first, end):
            is_taken = pair == visit.pair
            self.theta.add_gradient(pair, size * (is_taken - self.pi[pair]), delta)
        # Done now, this overlaps with the next steps. At the next visit it would delay the choice.
        if self.is_table:
            self.reweigh(U(visit.state))
