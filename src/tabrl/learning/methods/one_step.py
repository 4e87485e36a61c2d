"""One-step temporal-difference methods: after each transition, move one entry towards a target.

Under Robbins-Monro step sizes and endless visits each converges with probability 1 (Sutton and Barto, chapter 6).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.components.exploration import ActingPolicy, Sampling
from tabrl.learning.components.schedules import PerVisit, Schedule
from tabrl.learning.components.tabular import ActionValues, StateValues, move_weighted
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder


@dataclass(frozen=True, repr=False, kw_only=True)
class TD(Prediction):
    """TD(0): the state values of a policy, from one step at a time.

    Moves ``V(S)`` towards ``R + γ V(S')``, weighted by ``π/b`` when another policy acts.
    """

    def build(self, builder: "AgentBuilder") -> Agent:
        v, (sampling, behavior) = builder.state_values(self.initial, self.alpha), builder.sampling()
        return Agent(TDRule(v, sampling), behavior, v)


@compiled
class TDRule(NamedTuple):
    v: StateValues
    sampling: Sampling

    def update(self, step: Step) -> None:
        ratio = self.sampling.ratio(self.v, step.state, step.pair)
        move_weighted(
            self.v, step, step.reward + step.discount * self.v.get(step.next_state), ratio
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class Sarsa(OnPolicyControl):
    """SARSA: the action values of the policy that acts, exploration included.

    Moves ``Q(S,A)`` towards ``R + γ Q(S',A')``, where ``A'`` is drawn before the update and then taken. It reaches
    ``q*`` under GLIE exploration.
    """

    off_policy = False

    def build(self, builder: "AgentBuilder") -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        return Agent(SarsaRule(q), builder.behavior(self.exploration(builder)), q, looks_ahead=True)


@compiled
class SarsaRule(NamedTuple):
    q: ActionValues

    def update(self, step: Step) -> None:
        self.q.move(step, step.reward + step.discount * self.q.get(step.next_pair))


@dataclass(frozen=True, repr=False, kw_only=True)
class ExpectedSarsa(OnPolicyControl):
    """Expected SARSA: SARSA without the noise of the next action.

    Moves ``Q(S,A)`` towards ``R + γ Σ_a π(a|S') Q(S',a)``. It reaches ``q_π`` whichever policy acts.
    """

    def build(self, builder: "AgentBuilder") -> Agent:
        q, (sampling, behavior) = (
            builder.action_values(self.initial, self.alpha),
            builder.sampling(self.exploration(builder)),
        )
        return Agent(ExpectedSarsaRule(q, sampling.target), behavior, q)


@compiled
class ExpectedSarsaRule(NamedTuple):
    q: ActionValues
    target: ActingPolicy

    def update(self, step: Step) -> None:
        self.q.move(
            step, step.reward + step.discount * self.target.expected(self.q, step.next_state)
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class QLearning(Control):
    """Q-learning: the optimal action values, whichever policy acts.

    Moves ``Q(S,A)`` towards ``R + γ max_a Q(S',a)`` (Watkins, 1989). With noisy rewards the max overestimates.
    """

    def build(self, builder: "AgentBuilder") -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        return Agent(QLearningRule(q), builder.behavior(self.exploration(builder)), q)


@compiled
class QLearningRule(NamedTuple):
    q: ActionValues

    def update(self, step: Step) -> None:
        self.q.move(step, step.reward + step.discount * self.q.max(step.next_state))


@dataclass(frozen=True, repr=False, kw_only=True)
class DoubleQLearning(Control):
    """Double Q-learning: Q-learning without the upward bias of the max.

    A coin picks one of two tables, and moves ``Q1(S,A)`` towards ``R + γ Q2(S', argmax_a Q1(S',a))`` (van Hasselt,
    2010). It acts on their mean, and reports it. It can underestimate.
    """

    # Each table has only half of the updates, so its steps fall more slowly.
    alpha: float | Schedule = PerVisit(0.55)

    def build(self, builder: "AgentBuilder") -> Agent:
        q1, q2 = (builder.action_values(self.initial, self.alpha) for _ in range(2))
        mean = builder.action_values(self.initial, 1.0)
        return Agent(
            DoubleQLearningRule(q1, q2, mean), builder.behavior(self.exploration(builder)), mean
        )


@compiled
class DoubleQLearningRule(NamedTuple):
    heads: ActionValues
    tails: ActionValues
    mean: ActionValues

    def update(self, step: Step) -> None:
        q1, q2 = (self.heads, self.tails) if step.rng.bits() >> U(63) else (self.tails, self.heads)
        q1.move(step, step.reward + step.discount * q2.get(q1.greedy(step.next_state, step.rng)))
        self.mean.put(step, (q1.get(step.pair) + q2.get(step.pair)) / 2)
