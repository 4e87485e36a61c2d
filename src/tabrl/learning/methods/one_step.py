"""One-step temporal-difference methods: after each transition, move one entry towards a target.

Under Robbins-Monro step sizes and endless visits, each converges with probability 1 (Sutton and
Barto, chapter 6).
"""

from dataclasses import dataclass
from typing import NamedTuple

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import Sampling
from tabrl.learning.components.schedules import PerVisit
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction
from tabrl.learning.methods.forgetting import ForgettingControl
from tabrl.learning.methods.ranges import StepSize
from tabrl.learning.protocols import ActionValueFunction, StateValueFunction, TargetPolicy
from tabrl.learning.transition import Step


@dataclass(frozen=True, repr=False, kw_only=True)
class TD(Prediction):
    """One-step TD, or TD(0): the state values of a policy, from one step at a time.

    Moves ``V(S)`` towards ``R + γ V(S')``, weighted by ``π/b`` when another policy acts (Sutton and
    Barto, section 6.1). It reaches ``v_π`` under Robbins-Monro step sizes and endless visits.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        initial: The starting values: a number, or of shape (states,).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.

    Raises:
        InputError: A setting is out of range.
    """

    evaluates_log_model = True

    def build(self, builder: AgentBuilder) -> Agent:
        v = builder.state_values(self.initial, self.alpha)
        sampling, behavior = builder.sampling()
        return Agent(TDRule(v, sampling), behavior, v)


@compiled
class TDRule(NamedTuple):
    v: StateValueFunction
    sampling: Sampling

    def update(self, step: Step) -> None:
        ratio = self.sampling.ratio(self.v, step.state, step.pair)
        target = step.reward + step.discount * self.v.get(step.next_state)
        self.v.move_weighted(step, target, ratio)


@dataclass(frozen=True, repr=False, kw_only=True)
class Sarsa(ForgettingControl, OnPolicyControl):
    """SARSA: the action values of the policy that acts, exploration included.

    Moves ``Q(S,A)`` towards ``R + γ Q(S',A')``, where ``A'`` is drawn before the update and then
    taken (Sutton and Barto, section 6.4). Under Robbins-Monro step sizes it reaches ``q_π`` of a
    fixed policy, and ``q*`` under GLIE exploration.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    off_policy = False

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        return Agent(SarsaRule(q), self.behavior(builder), q, looks_ahead=True)


@compiled
class SarsaRule(NamedTuple):
    q: ActionValueFunction

    def update(self, step: Step) -> None:
        target = step.reward + step.discount * self.q.get(step.next_pair)
        self.q.move(step, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class ExpectedSarsa(ForgettingControl, OnPolicyControl):
    """Expected SARSA: SARSA without the noise of the next action.

    Moves ``Q(S,A)`` towards ``R + γ Σ_a π(a|S') Q(S',a)`` (Sutton and Barto, section 6.6). Under
    Robbins-Monro step sizes and endless visits it reaches ``q_π``, whichever policy acts.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    evaluates_log_model = True

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        sampling, behavior = self.sampling(builder)
        return Agent(ExpectedSarsaRule(q, sampling.target), behavior, q)


@compiled
class ExpectedSarsaRule(NamedTuple):
    q: ActionValueFunction
    pi: TargetPolicy

    def update(self, step: Step) -> None:
        target = step.reward + step.discount * self.pi.expected(self.q, step.next_state)
        self.q.move(step, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class QLearning(Control):
    """Q-learning: the optimal action values, whichever policy acts.

    Moves ``Q(S,A)`` towards ``R + γ max_a Q(S',a)`` (Watkins, 1989). It reaches ``q*`` under
    Robbins-Monro step sizes and endless visits. With noisy rewards the max overestimates on the
    way.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    solves_log_model = True

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        return Agent(QLearningRule(q), self.behavior(builder), q)


@compiled
class QLearningRule(NamedTuple):
    q: ActionValueFunction

    def update(self, step: Step) -> None:
        target = step.reward + step.discount * self.q.max(step.next_state)
        self.q.move(step, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class DoubleQLearning(Control):
    """Double Q-learning: Q-learning without the upward bias of the max.

    A coin picks one of two tables, and moves ``Q1(S,A)`` towards
    ``R + γ Q2(S', argmax_a Q1(S',a))`` (van Hasselt, 2010). It acts on their mean, and reports it.
    It reaches ``q*`` where Q-learning does, and can underestimate on the way.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    # Each table has only half of the updates, so its steps fall more slowly.
    alpha: StepSize = PerVisit(0.55)

    solves_log_model = True

    def build(self, builder: AgentBuilder) -> Agent:
        heads = builder.action_values(self.initial, self.alpha)
        tails = builder.action_values(self.initial, self.alpha)
        mean = builder.mean_values(heads, tails, self.initial)
        return Agent(DoubleQLearningRule(heads, tails, mean), self.behavior(builder), mean)


@compiled
class DoubleQLearningRule(NamedTuple):
    heads: ActionValueFunction
    tails: ActionValueFunction
    mean: ActionValueFunction

    def update(self, step: Step) -> None:
        is_heads = step.rng.bits() >> U(63)
        q1 = self.heads if is_heads else self.tails
        q2 = self.tails if is_heads else self.heads
        best = q1.greedy(step.next_state, step.rng)
        target = step.reward + step.discount * q2.get(best)
        q1.move(step, target)
        self.mean.put(step, (q1.get(step.pair) + q2.get(step.pair)) / 2)
