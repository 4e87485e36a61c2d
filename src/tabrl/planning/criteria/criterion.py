"""What is maximised."""

from dataclasses import dataclass

from tabrl.model.mdp import MDP
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.clocks import Clock, clock_of
from tabrl.planning.sparse import Transitions


@dataclass(frozen=True)
class Criterion:
    """Discounted or total reward, reward within a horizon, or reward per step."""

    horizon: int | None = None
    average: bool = False
    epsilon: float = 0.0
    temperature: float = 0.0

    @property
    def smoothing(self) -> PolicySmoothing:
        return PolicySmoothing(self.epsilon, self.temperature)

    def clock(self, mdp: MDP) -> Clock:
        return clock_of(mdp, average=self.average)

    def system(self, mdp: MDP) -> Transitions:
        return self.clock(mdp).system

    def period(self, mdp: MDP) -> str:
        """Return what an average is taken over."""
        return "step" if mdp.durations is None else "unit of time"

    def describe(self, mdp: MDP) -> str:
        what = mdp.unit
        if self.average:
            parts = [f"{what} per {self.period(mdp)}"]
        elif mdp.discount == 1:
            parts = [f"total {what}"]
        else:
            parts = [f"{what} at discount {mdp.discount:.15g}"]
        if mdp.objective is not None:
            parts.append("less is better" if mdp.in_costs else "more is better")
        if self.horizon:
            parts.append(f"horizon {self.horizon:,}")
        if self.epsilon:
            parts.append(f"epsilon {self.epsilon:g}")
        if self.temperature:
            parts.append(f"temperature {self.temperature:g}")
        return ", ".join(parts)
