"""A learned model that can also be followed backwards."""

from typing import NamedTuple

from tabrl._core.arrays import Integers
from tabrl._jit.decorators import compiled
from tabrl.errors import InputError
from tabrl.learning.components.empirical_model import EmpiricalModel
from tabrl.learning.protocols import ActionValueFunction
from tabrl.learning.transition import At, Step


@compiled
class LearnedModel(NamedTuple):
    """Counts of what followed each pair. It comes from ``builder.model()``.

    An arrow is the number, from 1, of a transition that has been seen and did not end an episode.
    """

    counts: EmpiricalModel
    discount: float
    state: Integers  # (pairs,) that of each tried pair
    latest: Integers  # (states,) the newest arrow into each, or 0
    earlier: Integers  # (outcomes,) the arrow into the same state before each, or 0

    def observe(self, step: Step) -> None:
        """Count a step."""
        known = self.counts.used.outcomes
        self.counts.observe(step)
        self.state[step.pair] = step.state
        arrow = self.counts.used.outcomes
        if arrow != known and not step.terminated:
            self.earlier[arrow] = self.latest[step.next_state]
            self.latest[step.next_state] = arrow

    def times_tried(self, pair: int) -> int:
        """Return how often a pair has been observed."""
        return self.counts.times_tried(pair)

    def visit_of(self, pair: int) -> At:
        """Return a tried pair with its state."""
        self.require_tried(pair)
        return At(self.state[pair], pair)

    def backup(self, pair: int, q: ActionValueFunction) -> float:
        """Return the mean of ``R + γ max_a Q(S',a)`` over a tried pair's observed steps."""
        self.require_tried(pair)
        reward, ahead = self.counts.predict(pair, q, 0.0)
        return reward + self.discount * ahead

    def first_arrow(self, state: int) -> int:
        """Return an arrow into a state, or 0 if there is none."""
        return self.latest[state]

    def next_arrow(self, arrow: int) -> int:
        """Return the next arrow into the same state, or 0 after the last."""
        return self.earlier[arrow]

    def origin(self, arrow: int) -> int:
        """Return the pair that an arrow leads from."""
        return int(self.counts.outcomes[arrow].pair)

    def require_tried(self, pair: int) -> None:
        if self.times_tried(pair) == 0:
            raise InputError("The model has not observed that pair")
