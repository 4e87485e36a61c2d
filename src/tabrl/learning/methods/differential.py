"""Methods for tasks that never end: maximise the reward per step, with no discount (Sutton and Barto, section 10.3).

``R̄`` estimates that reward, and is reported as ``gain``. ``Q`` is meaningful only up to a constant.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.components.schedules import Exponential, Rate, Schedule, check_schedule
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.methods.base import Agent, Control, Estimates
from tabrl.learning.state import NUMBER, Record
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder


@dataclass(frozen=True, repr=False, kw_only=True)
class _Differential(Control):
    beta: float | Schedule = Exponential(0.01, 0.0001)

    continuing = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_schedule("beta", self.beta, 1, positive=True)

    def values(self, builder: "AgentBuilder") -> DifferentialValues:
        q = builder.action_values(self.initial, self.alpha)
        return DifferentialValues(q, builder.per_run((), NUMBER), builder.rate(self.beta, 1))

    def read(self, agent: Agent, builder: "AgentBuilder") -> Estimates:
        return Estimates(
            q=agent.export(), gain=cast(DifferentialSarsaRule, agent.rule).values.gain["value"]
        )


@compiled
class DifferentialValues(NamedTuple):
    q: ActionValues
    gain: Record
    beta: Rate

    def correct(self, step: Step, ahead: float) -> None:
        """``δ = R − R̄ + ahead − Q(S,A)``, then ``R̄ ← R̄ + β δ`` and ``Q(S,A) ← Q(S,A) + α δ``."""
        target = step.reward - self.gain.value + ahead
        self.gain.value += self.beta.visit(U(0)) * (target - self.q.get(step.pair))
        self.q.move(step, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class DifferentialSarsa(_Differential):
    """Differential SARSA: on-policy control of the reward per step.

    ``δ = R − R̄ + Q(S',A') − Q(S,A)`` moves ``Q(S,A)`` by ``alpha`` and ``R̄`` by ``beta``.
    """

    evaluates, off_policy = True, False

    def build(self, builder: "AgentBuilder") -> Agent:
        values = self.values(builder)
        return Agent(
            DifferentialSarsaRule(values),
            builder.behavior(self.exploration(builder)),
            values.q,
            looks_ahead=True,
        )


@compiled
class DifferentialSarsaRule(NamedTuple):
    values: DifferentialValues

    def update(self, step: Step) -> None:
        self.values.correct(step, self.values.q.get(step.next_pair))


@dataclass(frozen=True, repr=False, kw_only=True)
class DifferentialQLearning(_Differential):
    """Differential Q-learning: the best reward per step, whichever policy acts.

    ``δ = R − R̄ + max_a Q(S',a) − Q(S,A)`` moves ``Q(S,A)`` by ``alpha`` and ``R̄`` by ``beta`` (Wan, Naik and
    Sutton, 2021).
    """

    def build(self, builder: "AgentBuilder") -> Agent:
        values = self.values(builder)
        return Agent(
            DifferentialQLearningRule(values), builder.behavior(self.exploration(builder)), values.q
        )


@compiled
class DifferentialQLearningRule(NamedTuple):
    values: DifferentialValues

    def update(self, step: Step) -> None:
        self.values.correct(step, self.values.q.max(step.next_state))
