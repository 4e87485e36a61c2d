"""Policy gradients: climb ``∇J`` with a softmax policy (Sutton and Barto, chapter 13).

``π(a|s) ∝ exp(θ·x(s,a))``, whose score is ``ψ(s,a) = x(s,a) − Σ_c π(c|s) x(s,c)``. The critic is ``V(s) = w·y(s)``.
Without features, both are tables.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices
from tabrl._core.validation import check_choice, check_number
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.errors import InputError
from tabrl.learning.components.exploration import Softmax, draw
from tabrl.learning.components.features import as_array, as_weights, softmax
from tabrl.learning.components.schedules import Constant, Linear, Rate, Schedule, check_schedule
from tabrl.learning.components.tabular import Visit
from tabrl.learning.components.traces import TracedWeights, Traces, traces
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Estimates, Learner
from tabrl.learning.methods.monte_carlo import BOOTSTRAP, ON_CUT, OnCut, is_usable
from tabrl.learning.rng import Random
from tabrl.learning.state import NUMBER, Record, record
from tabrl.learning.transition import Step, faded

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

SPREAD = record(visits="i8", square="f8")
PACE = Linear(0.03, 0)  # the default step, in units of the errors' root mean square


@dataclass(frozen=True, repr=False, kw_only=True)
class _PolicyGradient(Learner):
    """``features`` is an array (states, actions, d) or a function of a state and an action, and ``critic_features``
    an array (states, d) or a function of a state. ``theta`` and ``initial`` start the actor's and the critic's weights.
    Without an ``alpha``, the actor's step is scaled by the size of the errors seen, so that units do not matter.
    """

    alpha: float | Schedule | None = None
    critic_alpha: float | Schedule | None = None
    features: Any = None
    critic_features: Any = None
    theta: Any = 0.0
    initial: Any = 0.0

    off_policy, multi_step = False, True

    def __post_init__(self) -> None:
        for name in ("alpha", "critic_alpha"):
            if getattr(self, name) is not None:
                check_schedule(name, getattr(self, name), positive=True)

    def actor(self, builder: "AgentBuilder", decay: float | None) -> Actor:
        if self.features is None and as_array(self.theta).ndim and not builder.job.source.discovers:
            theta = _function(
                builder,
                None,
                builder.pairs,
                as_weights(self.theta, builder.world.pairs(), None),
                decay,
            )
        else:
            theta = _function(
                builder,
                builder.world.pair_features(self.features),
                builder.pairs,
                self.theta,
                decay,
            )
        policy = Softmax(Constant(1.0), builder.per_run(builder.world.most_actions))
        spread = builder.per_run(
            0 if self.alpha is not None else builder.states if self.features is None else 1, SPREAD
        )
        alpha = self.alpha or PACE
        kept = (
            builder.per_run(builder.pairs),
            builder.per_run(builder.states, np.bool_),
            isinstance(theta, TracedWeights),
        )
        return Actor(
            theta, builder.world.first, policy, *kept, builder.rate(alpha, builder.states), spread
        )

    def critic(self, builder: "AgentBuilder", decay: float | None) -> tuple[Any, Rate]:
        if self.critic_features is None:
            start, alpha = (
                builder.starting_values(self.initial, per_pair=False),
                self.critic_alpha or Linear(0.3, 0),
            )
        elif self.critic_alpha is None:
            raise InputError(
                "critic_features needs a critic_alpha that suits their scale, such as 0.01."
            )
        else:
            start = builder.job.source.sign * as_weights(
                self.initial, None, as_array(self.initial).size
            )
            alpha = self.critic_alpha
        features = builder.world.state_features(self.critic_features)
        return _function(builder, features, builder.states, start, decay), builder.rate(
            alpha, builder.states
        )

    def read(self, agent: Agent, builder: "AgentBuilder") -> Estimates:
        rule = cast("ReinforceRule | ActorCriticRule", agent.rule)
        pairs, theta = builder.world.layout(), rule.actor.theta
        policy = softmax(theta.export()[:, : len(pairs)], pairs)
        weights = None if self.features is None else theta.weights.export()
        return Estimates(v=rule.v.export(), policy=policy, theta=weights)


def _function(
    builder: "AgentBuilder", features: Floats | None, entries: int, start: Any, decay: float | None
) -> Any:
    """Return a table or a linear function, whose weights have traces if ``decay`` is given."""
    size = entries if features is None else features.shape[1]
    start = as_weights(start, None, size)
    weights = (
        TracedWeights(builder.per_run(size) + start)
        if decay is None
        else traces(builder, size, decay, start)
    )
    return weights if features is None else LinearFunction(weights, features)


@compiled
class LinearFunction(NamedTuple):
    """``w·x(entry)``, with the same calls as a table of weights."""

    weights: TracedWeights | Traces
    features: Floats  # (entries, d)

    def get(self, entry: int) -> float:
        total = 0.0
        for j in range(U(self.features.shape[1])):
            total += self.features[entry, j] * self.weights.get(j)
        return total

    def add_gradient(self, entry: int, gradient: float, delta: float) -> None:
        for j in range(U(self.features.shape[1])):
            self.weights.add_gradient(j, gradient * self.features[entry, j], delta)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        self.weights.apply_td_error(delta, clear)

    def export(self) -> Floats:
        return np.einsum("rj,ej->re", self.weights.export(), self.features)


@compiled
class Actor(NamedTuple):
    theta: Any  # gives each pair's preference
    first: Indices
    policy: Softmax
    pi: Floats  # (pairs,) as of each state's last weighing
    is_current: NDArray[np.bool_]  # (states,) whether that still holds
    is_table: bool  # so that only a state's own updates change its probabilities
    alpha: Rate
    # The mean square error in each state, or in all; empty where the caller set alpha.
    spread: NDArray[Any]

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def get(self, entry: int) -> float:
        return self.theta.get(entry)

    def export(self) -> Floats:
        return self.theta.export()

    def reweigh(self, state: int) -> None:
        self.policy.weigh(self, state, 1.0)
        first, end = self.span(state)
        for pair in range(first, end):
            self.pi[pair] = self.policy.shares[pair - first]
        self.is_current[state] = self.is_table

    def refresh(self, state: int) -> None:
        if not self.is_current[state]:
            self.reweigh(state)

    def choose(self, q: Any, state: int, rng: Random) -> int:
        self.refresh(state)
        first, end = self.span(state)
        return draw(self.pi, first, end, rng)

    def step_for(self, state: int, error: float) -> float:
        if not len(self.spread):
            return self.alpha.visit(state)
        own = self.spread[state if len(self.spread) > 1 else U(0)]
        own.visits += 1
        own.square += (error**2 - own.square) / min(own.visits, 1000)
        return self.alpha.visit(state) / math.sqrt(own.square) if own.square > 0 else 0.0

    def follow_score(self, visit: Visit, size: float, delta: float) -> None:
        """``θ ← θ + size · δ · ψ(S,A)``, once ``S`` has been refreshed."""
        first, end = self.span(U(visit.state))
        for pair in range(first, end):
            self.theta.add_gradient(pair, size * ((pair == visit.pair) - self.pi[pair]), delta)
        if self.is_table:  # now, while no choice is waiting for it
            self.reweigh(U(visit.state))


@dataclass(frozen=True, repr=False, kw_only=True)
class Reinforce(_PolicyGradient):
    """REINFORCE: a policy gradient from whole returns.

    After each episode, ``θ ← θ + α γ^t (G_t − b) ψ(S_t,A_t)`` for each ``t`` in turn (Williams, 1992). The baseline
    ``b`` is the critic's ``V(S_t)``, or 0. Either way the critic values the last state of a cut episode, unless
    ``on_cut`` is "keep" or "drop". ``summed=True`` takes every term at the episode's initial weights, which is exactly
    unbiased.
    """

    baseline: bool = True
    summed: bool = False
    on_cut: OnCut = "bootstrap"

    learns_at_episode_end = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("baseline", self.baseline, (True, False))
        check_choice("on_cut", self.on_cut, ON_CUT)

    def build(self, builder: "AgentBuilder") -> Agent:
        # Traces that never decay hold all changes until the episode's end.
        held = 1.0 if self.summed else None
        actor, (v, critic_alpha) = self.actor(builder, held), self.critic(builder, held)
        rule = ReinforceRule(
            actor, v, critic_alpha, builder.memory(), bool(self.baseline), ON_CUT.index(self.on_cut)
        )
        return Agent(rule, actor, actor)


@compiled
class ReinforceRule(NamedTuple):
    actor: Actor
    v: Any
    critic_alpha: Rate
    past: Trajectory
    baseline: bool
    on_cut: int

    def update(self, step: Step) -> None:
        actor, v, past = self.actor, self.v, self.past
        past.remember(step, 1.0)
        if not is_usable(step, self.on_cut):
            return
        past.sum_returns(step, v.get(step.next_state) if self.on_cut == BOOTSTRAP else 0.0)
        weight = 1.0  # γ^t
        for t in range(step.time + 1):
            visit = past.at(t)
            state, G = U(visit.state), visit.reward
            delta = G - v.get(state)
            advantage = delta if self.baseline else G
            v.add_gradient(state, self.critic_alpha.visit(state) * delta, 1.0)
            actor.refresh(state)
            actor.follow_score(visit, actor.step_for(state, advantage) * weight * advantage, 1.0)
            weight = faded(weight, past.discount)
        v.apply_td_error(1.0, True)
        actor.theta.apply_td_error(1.0, True)


@dataclass(frozen=True, repr=False, kw_only=True)
class ActorCritic(_PolicyGradient):
    """Actor-critic: a policy gradient from the critic's one-step error.

    ``δ = R + γ V(S') − V(S)``, then ``w ← w + α_w δ ∇V(S)`` and ``θ ← θ + α γ^t δ ψ(S,A)``. ``lam`` and ``critic_lam``
    give the actor and the critic accumulating traces. A critic that cannot tell states apart can mislead the actor for
    ever.
    """

    lam: float = 0.0
    critic_lam: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)
        check_number("critic_lam", self.critic_lam, 0, 1)

    def build(self, builder: "AgentBuilder") -> Agent:
        decay, critic_decay = (
            builder.job.discount * lam if lam else None for lam in (self.lam, self.critic_lam)
        )
        actor, (v, critic_alpha) = self.actor(builder, decay), self.critic(builder, critic_decay)
        return Agent(
            ActorCriticRule(actor, v, critic_alpha, builder.per_run((), NUMBER)), actor, actor
        )


@compiled
class ActorCriticRule(NamedTuple):
    actor: Actor
    v: Any
    critic_alpha: Rate
    weight: Record  # γ^t

    def update(self, step: Step) -> None:
        actor, v, weight = self.actor, self.v, self.weight.value if step.time else 1.0
        delta = step.reward + step.discount * v.get(step.next_state) - v.get(step.state)
        v.add_gradient(step.state, self.critic_alpha.visit(step.state), delta)
        actor.follow_score(step, actor.step_for(step.state, delta) * weight, delta)
        v.apply_td_error(delta, step.last)
        actor.theta.apply_td_error(delta, step.last)
        self.weight.value = faded(weight, step.discount)
