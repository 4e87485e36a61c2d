"""The default step of the methods that learn the values of their own, changing policy.

As exploration fades, an action that is seldom tried keeps the value that it had under an earlier
and worse policy, so it is never chosen again. A mean that forgets by age soon revalues it.
``benchmarks/defaults.py`` measures what these methods learn.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.schedules import Linear, Recent, Schedule
from tabrl.learning.methods.base import (
    OVERLAP_CONTROL_STEP,
    Agent,
    Control,
    Estimates,
    OnPolicyControl,
)
from tabrl.learning.methods.ranges import Epsilon, StepSize

OVERLAP_MULTI_STEP = Linear(0.05, 0)  # longer returns are noisier


@dataclass(frozen=True, repr=False, kw_only=True)
class ForgettingControl(Control):
    """A method whose values are means of their recent targets, unless it is given ``alpha``."""

    # At 30, SARSA(λ) lost 18% on FrozenLake. With no floor, SARSA failed in Taxi at discount 0.9.
    alpha: StepSize = Recent(200, floor=0.03)
    epsilon: Epsilon = OnPolicyControl.epsilon

    overlap_step: ClassVar[Schedule] = OVERLAP_CONTROL_STEP

    def has_default_step(self) -> bool:
        """Return whether ``alpha`` was left to the method."""
        return self.alpha == type(self).alpha

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Only the default step has changed, so a run that was given one can go on."""
        return 2 if self.has_default_step() else 1

    def step_for_overlap(self) -> Schedule | None:
        return self.overlap_step if self.has_default_step() else None

    def forgets(self, builder: AgentBuilder) -> bool:
        """Return whether the default step is in use, and not replaced for features that overlap."""
        representation = builder.representation
        overlaps = representation is not None and representation.encoding.overlaps()
        return self.has_default_step() and not overlaps

    def safeguards(self) -> str:
        """Return what it does by default that the textbook's method does not."""
        return f"it uses {self.alpha!r}, a mean that forgets old targets"

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        estimates = super().read(agent, builder)
        if not self.forgets(builder):
            return estimates
        note = f"Given no alpha, {self.safeguards()}. Give alpha for the textbook's steps."
        return replace(estimates, notes=(note,))
