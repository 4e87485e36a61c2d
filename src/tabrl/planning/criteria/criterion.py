"""What is maximised."""

from dataclasses import dataclass

from tabrl.model.mdp import MDP
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.boundary import system_of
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

    def system(self, mdp: MDP) -> Transitions:
        return system_of(mdp, 1.0 if self.average else mdp.discount)

    def describe(self, mdp: MDP) -> str:
        what = "cost" if mdp.in_costs else "reward"
        if self.average:
            parts = [f"{what} per step"]
        elif mdp.discount == 1:
            parts = [f"total {what}"]
        else:
            parts = [f"{what} at discount {mdp.discount:.15g}"]
        if self.horizon:
            parts.append(f"horizon {self.horizon:,}")
        if self.epsilon:
            parts.append(f"epsilon {self.epsilon:g}")
        if self.temperature:
            parts.append(f"temperature {self.temperature:g}")
        return ", ".join(parts)
