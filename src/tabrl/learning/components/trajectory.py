"""The recent steps of an episode, for rules that update a visit after later rewards are known."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.state import Record, record
from tabrl.learning.transition import Step

# S_t, A_t, R_{t+1} and π/b of A_t.
TIME_STEP = record(state="u4", pair="u4", reward="f8", ratio="f8")


@compiled
class Trajectory(NamedTuple):
    moments: NDArray[Any]  # a ring, whose size is a power of two
    discount: float

    def at(self, t: int) -> Record:
        return self.moments[U(t & (len(self.moments) - 1))]

    def remember(self, step: Step, ratio: float) -> None:
        moment = self.at(step.time)
        moment.state, moment.pair, moment.reward, moment.ratio = (
            step.state,
            step.pair,
            step.reward,
            ratio,
        )

    def due(self, step: Step, n: int) -> range:
        """Return the times whose n-step return is complete with this step: one, or at an episode's end all left."""
        oldest = step.time + 1 - n
        return range(oldest if oldest > 0 else 0, step.time + 1 if step.last else oldest + 1)

    def return_from(self, t: int, step: Step, bootstrap: float) -> float:
        """``G_{t:h} = R_{t+1} + γ R_{t+2} + … + γ^(h−t) · bootstrap``, where ``step`` leads to ``S_h``."""
        G = step.reward + step.discount * bootstrap
        for k in range(step.time - 1, t - 1, -1):
            G = self.at(k).reward + self.discount * G
        return G

    def sum_returns(self, step: Step, bootstrap: float) -> None:
        """Once an episode is over, replace each moment's reward with its return ``G_t``."""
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
