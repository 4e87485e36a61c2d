"""Methods for tasks that never end: maximise the reward per step, with no discount.

``R̄`` estimates that reward, and is reported as ``gain``. ``Q`` is meaningful only up to a constant.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.schedules import Exponential
from tabrl.learning.methods.base import Agent, Control, Estimates
from tabrl.learning.methods.ranges import StepSize
from tabrl.learning.protocols import ActionValueFunction, Rate
from tabrl.learning.state import NUMBER, Record
from tabrl.learning.transition import Step


@compiled
class DifferentialValues(NamedTuple):
    q: ActionValueFunction
    gain: Record  # R̄
    beta: Rate

    def correct(self, step: Step, ahead: float) -> None:
        """``δ = R − R̄ + ahead − Q(S,A)``, then ``R̄ ← R̄ + β δ`` and ``Q(S,A) ← Q(S,A) + α δ``."""
        target = step.reward - self.gain.value + ahead
        delta = target - self.q.get(step.pair)
        self.gain.value += self.beta.visit(U(0)) * delta
        self.q.move(step, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class _Differential(Control):
    beta: StepSize = Exponential(0.01, 0.0001)

    continuing = True

    def _values(self, builder: AgentBuilder) -> DifferentialValues:
        return DifferentialValues(
            q=builder.action_values(self.initial, self.alpha),
            gain=builder.per_run((), NUMBER),
            beta=builder.rate(self.beta, entries=1),
        )

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        rule = cast(DifferentialSarsaRule | DifferentialQLearningRule, agent.rule)
        return Estimates(q=agent.export(), gain=rule.values.gain["value"])


@dataclass(frozen=True, repr=False, kw_only=True)
class DifferentialSarsa(_Differential):
    """Differential SARSA: on-policy control of the reward per step.

    ``δ = R − R̄ + Q(S',A') − Q(S,A)`` moves ``Q(S,A)`` by ``alpha`` and ``R̄`` by ``beta`` (Sutton
    and Barto, section 10.3). It aims at the best ε-soft policy of a task that never ends.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        beta: The step size of ``R̄``: a number or a schedule.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    evaluates = True
    off_policy = False

    def build(self, builder: AgentBuilder) -> Agent:
        values = self._values(builder)
        rule = DifferentialSarsaRule(values)
        return Agent(rule, self.behavior(builder), values.q, looks_ahead=True)


@compiled
class DifferentialSarsaRule(NamedTuple):
    values: DifferentialValues

    def update(self, step: Step) -> None:
        self.values.correct(step, self.values.q.get(step.next_pair))


@dataclass(frozen=True, repr=False, kw_only=True)
class DifferentialQLearning(_Differential):
    """Differential Q-learning: the best reward per step, whichever policy acts.

    ``δ = R − R̄ + max_a Q(S',a) − Q(S,A)`` moves ``Q(S,A)`` by ``alpha`` and ``R̄`` by ``beta``
    (Wan, Naik and Sutton, 2021). The task must never end, and all its states must communicate.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        beta: The step size of ``R̄``: a number or a schedule.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    def build(self, builder: AgentBuilder) -> Agent:
        values = self._values(builder)
        return Agent(DifferentialQLearningRule(values), self.behavior(builder), values.q)


@compiled
class DifferentialQLearningRule(NamedTuple):
    values: DifferentialValues

    def update(self, step: Step) -> None:
        self.values.correct(step, self.values.q.max(step.next_state))
