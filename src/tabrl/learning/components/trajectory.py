"""The recent steps of an episode, for rules that update a visit once later rewards are known."""

from typing import NamedTuple

from tabrl._core.arrays import AnyArray
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.state import Record, record
from tabrl.learning.transition import Step

# S_t, A_t, R_{t+1} and π/b of A_t.
TIME_STEP = record(state="u4", pair="u4", reward="f8", ratio="f8")


@compiled
class Trajectory(NamedTuple):
    """A ring of time steps. Below, ``step`` is the latest, and leads to ``S_h``."""

    moments: AnyArray  # TIME_STEP; its size is a power of two
    discount: float

    def at(self, t: int) -> Record:
        return self.moments[U(t & (len(self.moments) - 1))]

    def remember(self, step: Step, ratio: float) -> None:
        visit = self.at(step.time)
        visit.state = step.state
        visit.pair = step.pair
        visit.reward = step.reward
        visit.ratio = ratio

    def due(self, step: Step, n: int) -> range:
        """Return the time whose n-step return is now complete or, at an episode's end, all left."""
        oldest = step.time + 1 - n
        begin = oldest if oldest > 0 else 0
        end = step.time + 1 if step.last else oldest + 1
        return range(begin, end)

    def return_from(self, t: int, step: Step, bootstrap: float) -> float:
        """``G_{t:h} = R_{t+1} + γ R_{t+2} + … + γ^(h−t) · bootstrap``."""
        G = step.reward + step.discount * bootstrap
        for k in range(step.time - 1, t - 1, -1):
            G = self.at(k).reward + self.discount * G
        return G

    def sum_returns(self, step: Step, bootstrap: float) -> None:
        """Once an episode is over, replace each time step's reward with its return ``G_t``."""
        ahead = step.discount * bootstrap
        for t in range(step.time, -1, -1):
            self.at(t).reward += ahead
            ahead = self.discount * self.at(t).reward

    def ratio_from(self, t: int, step: Step) -> float:
        """``ρ_{t:h−1}``, the product of the ratios from time ``t`` to this step's."""
        product = 1.0
        for k in range(t, step.time + 1):
            product *= self.at(k).ratio
        return product
