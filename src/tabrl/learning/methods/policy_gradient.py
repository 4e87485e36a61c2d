"""Policy gradients: climb ``∇J`` with a softmax policy (Sutton and Barto, chapter 13).

The actor is ``π(a|s) ∝ exp(θ·x(s,a))``, with the score ``ψ = ∇ log π``. The critic is
``V(s) = w·y(s)``. Without features, both are tables.

Given no ``alpha``, a table follows the natural gradient instead, with the safeguards in
``components/natural_actor.py``. That takes a baseline for each state, and no traces in the actor.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, cast

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._core.validation import check_number
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.approximation.encoding import Basis, describes_states
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.actor import MEAN_SQUARE, Actor
from tabrl.learning.components.exploration import Softmax
from tabrl.learning.components.features import (
    Features,
    Numbers,
    as_array,
    as_weights,
    pair_weights,
    softmax,
)
from tabrl.learning.components.linear import LinearFunction, new_weights
from tabrl.learning.components.natural_actor import Levelled, NaturalActor, natural_actor
from tabrl.learning.components.schedules import Constant, Linear
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Estimates, Learner
from tabrl.learning.methods.monte_carlo import BOOTSTRAP, ON_CUT, OnCut, is_usable
from tabrl.learning.methods.ranges import Fraction, PositiveRate, check_features
from tabrl.learning.protocols import DifferentiableFunction, Rate, Weighted
from tabrl.learning.state import NUMBER, Record
from tabrl.learning.transition import Step, faded

# Larger steps climb faster, but let the policy become sure of an action before it has explored.
DEFAULT_ACTOR_STEP = Linear(0.03, 0)  # over the root mean square of the errors
DEFAULT_CRITIC_STEP = Linear(0.3, 0)
SAFEGUARDS = (
    "Given no alpha, the actor follows the natural gradient without γ^t. Its errors are scaled by "
    "their root mean square, its steps are clipped, and a fading log barrier pulls it towards "
    "uniform. Give alpha for the textbook's steps."
)
SCALED_ERRORS = (
    "Given no alpha, the actor's errors are scaled by their root mean square. "
    "Give alpha for the textbook's steps."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class _PolicyGradient(Learner):
    alpha: PositiveRate | None = None
    critic_alpha: PositiveRate | None = None
    features: Features | None = None
    critic_features: Features | None = None
    theta: Numbers = 0.0
    initial: Numbers = 0.0

    off_policy = False
    multi_step = True
    takes_features = True
    # Beside a natural actor. `benchmarks/defaults.py methods` measures what they learn.
    first_pull: ClassVar[float]
    natural_critic_step: ClassVar[Linear]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features is not None:
            check_features("features", self.features)
        are_shared = self.state_features() is not None or isinstance(self.critic_features, Basis)
        if are_shared and self.critic_features is not None:
            raise InputError(
                "The actor and the critic share the features of a state. Give those as features, "
                "and leave critic_features out."
            )

    def state_features(self) -> Features | None:
        return self.features if describes_states(self.features) else None

    def follows_budget(self) -> bool:
        has_default_step = self.alpha is None or self.critic_alpha is None
        return has_default_step or super().follows_budget()

    def _is_natural(self) -> bool:
        """Return whether the actor is a `NaturalActor`, which needs a critic that is a table."""
        return self.alpha is None and self.features is None and self.critic_features is None

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Only the default step of a table has changed, so any other run can go on."""
        return 2 if self._is_natural() else 1

    def _natural_actor(self, builder: AgentBuilder) -> NaturalActor:
        odds = np.ones(builder.pairs)
        if as_array(self.theta).ndim and not builder.job.source.discovers:
            pairs = builder.world.pairs()
            odds = softmax(pair_weights(self.theta, pairs), pairs)
        else:
            check_number("theta", self.theta)  # one number makes a uniform policy
        return natural_actor(builder, builder.world.first, odds, self.first_pull)

    def _actor(self, builder: AgentBuilder, decay: float | None) -> Actor:
        """Return the actor, whose weights have traces if their ``decay`` is given."""
        representation = builder.representation
        is_table = self.features is None
        if self.alpha is not None:
            error_scales = 0
        elif is_table or (representation is not None and representation.separates_states()):
            error_scales = builder.states
        else:
            error_scales = 1
        return Actor(
            theta=self._preferences(builder, decay),
            first=builder.world.first,
            policy=Softmax(Constant(1.0), builder.per_run(builder.world.most_actions)),
            pi=builder.per_run(builder.pairs),
            is_current=builder.per_run(builder.states, np.bool_),
            is_table=is_table and decay is None,
            alpha=builder.state_rate(self.alpha or DEFAULT_ACTOR_STEP),
            errors=builder.per_run(error_scales, MEAN_SQUARE),
        )

    def _preferences(self, builder: AgentBuilder, decay: float | None) -> DifferentiableFunction:
        representation = builder.representation
        if representation is not None:
            flat = representation.starting_weights("theta", self.theta, per_pair=True)
            weights = new_weights(builder, len(flat), flat, decay)
            return representation.values(builder, weights, Constant(1.0), per_pair=True)
        features = builder.world.pair_features(self.features)
        start = self.theta
        if features is None and as_array(start).ndim and not builder.job.source.discovers:
            start = pair_weights(start, builder.world.pairs())
        return _function(builder, features, builder.pairs, start, decay)

    def _critic(self, builder: AgentBuilder, decay: float | None) -> DifferentiableFunction:
        """Return the critic, whose weights have traces if their ``decay`` is given."""
        if builder.representation is not None:
            return builder.linear_values(self.initial, per_pair=False, decay=decay)
        if self.critic_features is None:
            start = builder.starting_values(self.initial, per_pair=False)
        elif self.critic_alpha is None:
            raise InputError(
                "critic_features needs a critic_alpha that suits their scale, such as 0.01."
            )
        else:
            weights = as_weights(self.initial, as_array(self.initial).size)
            start = builder.job.source.sign * weights
        features = builder.world.state_features(self.critic_features)
        return _function(builder, features, builder.states, start, decay)

    def _critic_rate(self, builder: AgentBuilder) -> Rate:
        default = self.natural_critic_step if self._is_natural() else DEFAULT_CRITIC_STEP
        return builder.state_rate(self.critic_alpha or default)

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        rule = cast(ReinforceRule | ActorCriticRule, agent.rule)
        pairs = builder.world.layout()
        preferences = rule.actor.export()[:, : len(pairs)]
        theta = None
        if builder.representation is not None:
            theta = cast(Weighted, rule.actor.theta).export_weights().mT.copy()
        elif self.features is not None:
            theta = cast(LinearFunction, rule.actor.theta).weights.export()
        notes: tuple[str, ...] = ()
        if self.alpha is None:
            notes = (SAFEGUARDS if self._is_natural() else SCALED_ERRORS,)
        policy = softmax(preferences, pairs)
        return Estimates(v=rule.v.export(), policy=policy, theta=theta, notes=notes)

    def read_weights(self, agent: Agent) -> Floats:
        rule = cast(ReinforceRule | ActorCriticRule, agent.rule)
        return cast(Weighted, rule.v).export_weights()


def _function(
    builder: AgentBuilder,
    features: Floats | None,
    entries: int,
    start: Numbers,
    decay: float | None,
) -> DifferentiableFunction:
    """Return a table of so many entries, or a linear function of some features."""
    size = entries if features is None else features.shape[1]
    weights = new_weights(builder, size, as_weights(start, size), decay)
    return weights if features is None else LinearFunction(weights, features)


@dataclass(frozen=True, repr=False, kw_only=True)
class Reinforce(_PolicyGradient):
    """REINFORCE: a policy gradient from whole returns.

    After each episode, ``θ ← θ + α γ^t (G_t − b) ∇ log π(A_t|S_t)`` for each ``t`` in turn
    (Williams, 1992). Under Robbins-Monro step sizes it reaches a stationary point of the value
    from the start, which may be only a local best.

    Args:
        alpha: The actor's step size: a number or a schedule. Without it, errors are scaled so that
            units do not matter, and a table follows the natural gradient, with safeguards.
        critic_alpha: The critic's step size. It is needed with ``critic_features``.
        features: Those of a state, as the value methods take them, for the actor and the critic.
            Or those of a pair, for the actor alone: an array (states, actions, d), or a function of
            a state and an action. Without it the actor is a table.
        critic_features: An array (states, d), or a function of a state. Without it the critic is a
            table.
        theta: The actor's starting weights: a number, or of shape (d,) or (states, actions).
        initial: The critic's starting weights: a number, or of shape (d,) or (states,).
        baseline: Whether ``b`` is the critic's ``V(S_t)``, or 0. Either way the critic is learned,
            to value the last state of a cut episode.
        summed: Take every term at the episode's initial weights, which is exactly unbiased.
        on_cut: For a cut episode: "bootstrap" from the last state's value, "keep" it as if it had
            ended, or "drop" it.

    Raises:
        InputError: A setting is out of range.
    """

    baseline: bool = True
    summed: bool = False
    on_cut: OnCut = "bootstrap"

    learns_at_episode_end = True
    first_pull = 0.3  # at 1 it missed the far bank of a river
    natural_critic_step = Linear(0.1, 0)

    def _is_natural(self) -> bool:
        return self.baseline and not self.summed and super()._is_natural()

    def build(self, builder: AgentBuilder) -> Agent:
        if self._is_natural():
            natural = NaturalReinforceRule(
                actor=self._natural_actor(builder),
                v=self._critic(builder, None),
                critic_alpha=self._critic_rate(builder),
                past=builder.trajectory(),
                visits=builder.per_run(builder.states, np.int64),
                on_cut=ON_CUT[self.on_cut],
            )
            return Agent(natural, behavior=natural.actor, table=None)
        # Traces that never decay hold all changes until the episode's end.
        decay = 1.0 if self.summed else None
        actor = self._actor(builder, decay)
        rule = ReinforceRule(
            actor=actor,
            v=self._critic(builder, decay),
            critic_alpha=self._critic_rate(builder),
            past=builder.trajectory(),
            baseline=bool(self.baseline),
            on_cut=ON_CUT[self.on_cut],
        )
        return Agent(rule, behavior=actor, table=actor)


@compiled
class ReinforceRule(NamedTuple):
    actor: Actor
    v: DifferentiableFunction
    critic_alpha: Rate
    past: Trajectory
    baseline: bool
    on_cut: int

    def update(self, step: Step) -> None:
        actor = self.actor
        v = self.v
        past = self.past
        past.remember(step, 1.0)
        if not is_usable(step, self.on_cut):
            return
        bootstrap = v.get(step.next_state) if self.on_cut == BOOTSTRAP else 0.0
        past.sum_returns(step, bootstrap)
        # Each visit has its own error, so that goes into the gradient's size, and δ is 1 for all.
        weight = 1.0  # γ^t
        for t in range(step.time + 1):
            visit = past.at(t)
            state = U(visit.state)
            G = visit.reward
            error = G - v.get(state)
            advantage = error if self.baseline else G
            v.add_gradient(state, self.critic_alpha.visit(state) * error, 1.0)
            actor.refresh(state)
            alpha = actor.step_for(state, advantage)
            actor.follow_score(visit, alpha * weight * advantage, 1.0)
            weight = faded(weight, past.discount)
        v.apply_td_error(1.0, True)
        actor.theta.apply_td_error(1.0, True)


@compiled
class NaturalReinforceRule(NamedTuple):
    actor: NaturalActor
    v: DifferentiableFunction
    critic_alpha: Rate
    past: Trajectory  # whose ratios are the chances that the actions had
    visits: Integers  # (states,) in this episode
    on_cut: int

    def update(self, step: Step) -> None:
        self.past.remember(step, self.actor.pi[step.pair])
        self.visits[step.state] += 1
        if is_usable(step, self.on_cut):
            self.learn_from_episode(step)
        if step.last:
            for t in range(step.time + 1):
                self.visits[U(self.past.at(t).state)] = 0

    def learn_from_episode(self, step: Step) -> None:
        v = self.v
        past = self.past
        past.sum_returns(step, v.get(step.next_state) if self.on_cut == BOOTSTRAP else 0.0)
        for t in range(step.time + 1):
            visit = past.at(t)
            state = U(visit.state)
            G = visit.reward
            error = G - v.get(state)
            v.add_gradient(state, self.critic_alpha.visit(state), error)
            # The returns of a state's visits overlap, and their policy is ever more out of date.
            weight = 1 / math.sqrt(self.visits[state])
            self.actor.reinforce(visit, visit.ratio, error, weight)


@dataclass(frozen=True, repr=False, kw_only=True)
class ActorCritic(_PolicyGradient):
    """Actor-critic: a policy gradient from the critic's one-step error.

    ``δ = R + γ V(S') − V(S)``, then ``w ← w + α_w δ ∇V(S)`` and ``θ ← θ + α γ^t δ ∇ log π(A|S)``
    (Sutton and Barto, section 13.5). It follows the gradient as far as the critic is right: one
    that cannot tell states apart can mislead the actor for ever.

    Args:
        alpha: The actor's step size: a number or a schedule. Without it, errors are scaled so that
            units do not matter, and a table follows the natural gradient, with safeguards.
        critic_alpha: The critic's step size. It is needed with ``critic_features``.
        features: Those of a state, as the value methods take them, for the actor and the critic.
            Or those of a pair, for the actor alone: an array (states, actions, d), or a function of
            a state and an action. Without it the actor is a table.
        critic_features: An array (states, d), or a function of a state. Without it the critic is a
            table.
        theta: The actor's starting weights: a number, or of shape (d,) or (states, actions).
        initial: The critic's starting weights: a number, or of shape (d,) or (states,).
        lam: ``λ`` of the actor's accumulating traces, from 0 to 1.
        critic_lam: The same for the critic.

    Raises:
        InputError: A setting is out of range.
    """

    lam: Fraction = 0.0
    critic_lam: Fraction = 0.0

    first_pull = 3.0  # at 1 it settled for the lesser prize of the 5x5 gridworld
    natural_critic_step = Linear(0.2, 0)

    def _is_natural(self) -> bool:
        return not self.lam and super()._is_natural()

    def build(self, builder: AgentBuilder) -> Agent:
        discount = builder.job.discount
        actor_decay = discount * self.lam if self.lam else None
        critic_decay = discount * self.critic_lam if self.critic_lam else None
        if self._is_natural():
            v = self._critic(builder, critic_decay)
            if self.critic_alpha is None and critic_decay is None:
                v = Levelled(v, builder.per_run((), NUMBER))
            natural = NaturalActorCriticRule(
                self._natural_actor(builder), v, self._critic_rate(builder)
            )
            return Agent(natural, behavior=natural.actor, table=None)
        actor = self._actor(builder, actor_decay)
        rule = ActorCriticRule(
            actor=actor,
            v=self._critic(builder, critic_decay),
            critic_alpha=self._critic_rate(builder),
            weight=builder.per_run((), NUMBER),
        )
        return Agent(rule, behavior=actor, table=actor)


@compiled
class ActorCriticRule(NamedTuple):
    actor: Actor
    v: DifferentiableFunction
    critic_alpha: Rate
    weight: Record  # γ^t

    def update(self, step: Step) -> None:
        actor = self.actor
        v = self.v
        weight = self.weight.value if step.time else 1.0
        delta = step.reward + step.discount * v.get(step.next_state) - v.get(step.state)
        v.add_gradient(step.state, self.critic_alpha.visit(step.state), delta)
        alpha = actor.step_for(step.state, delta)
        actor.follow_score(step, alpha * weight, delta)
        v.apply_td_error(delta, step.last)
        actor.theta.apply_td_error(delta, step.last)
        self.weight.value = faded(weight, step.discount)


@compiled
class NaturalActorCriticRule(NamedTuple):
    actor: NaturalActor
    v: DifferentiableFunction
    critic_alpha: Rate

    def update(self, step: Step) -> None:
        v = self.v
        delta = step.reward + step.discount * v.get(step.next_state) - v.get(step.state)
        v.add_gradient(step.state, self.critic_alpha.visit(step.state), delta)
        v.apply_td_error(delta, step.last)
        self.actor.reinforce(step, self.actor.pi[step.pair], delta, 1.0)
