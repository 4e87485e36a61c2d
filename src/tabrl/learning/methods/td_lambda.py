"""λ methods: mix returns of every length, looking forward or through traces.

With a changing step size, a trace carries the step size of the visit that left it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tabrl._core.arrays import AnyArray
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import HELD_ACTION, Persistent
from tabrl.learning.components.traces import TracedActionValues, leave_trace
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction, needs_table
from tabrl.learning.methods.forgetting import OVERLAP_MULTI_STEP, ForgettingControl
from tabrl.learning.methods.ranges import Fraction
from tabrl.learning.protocols import (
    ActionSelector,
    Rate,
    StateValueFunction,
    TracedValueFunction,
    UpdateRule,
)
from tabrl.learning.state import NUMBER, Record, record
from tabrl.learning.transition import Step

HELD = record(episode="i8", value="f8")
KEPT = {"accumulating": 1.0, "replacing": 0.0}  # the share of an entry's trace that a visit keeps


@dataclass(frozen=True, repr=False, kw_only=True)
class _LambdaPrediction(Prediction):
    lam: Fraction = 0.8

    off_policy = False
    multi_step = True


@dataclass(frozen=True, repr=False, kw_only=True)
class LambdaReturn(_LambdaPrediction):
    """The offline λ-return: the forward view of TD(λ).

    After each episode, ``G^λ_t = R_{t+1} + γ [(1 − λ) V(S_{t+1}) + λ G^λ_{t+1}]``, from the values
    at its start. Each ``V(S_t)`` then moves towards its target in turn (Sutton and Barto, section
    12.1). It reaches ``v_π`` of the policy that acts, under Robbins-Monro step sizes.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        initial: The starting values: a number, or of shape (states,).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        lam: ``λ``, from 0 (one-step targets) to 1 (whole returns).
        summed: Take all errors from the old values, which equals offline TD(λ) and diverges at
            large steps.

    Raises:
        InputError: A setting is out of range.
    """

    summed: bool = False

    learns_at_episode_end = True

    def build(self, builder: AgentBuilder) -> Agent:
        v = builder.state_values(self.initial, self.alpha)
        rule = LambdaReturnRule(v, builder.trajectory(), float(self.lam), bool(self.summed))
        return Agent(rule, builder.behavior(), v)


@compiled
class LambdaReturnRule(NamedTuple):
    v: StateValueFunction
    past: Trajectory
    lam: float
    summed: bool

    def update(self, step: Step) -> None:
        v = self.v
        past = self.past
        past.remember(step, 1.0)
        if not step.last:
            return
        # Each time step's reward becomes its λ-return or, if summed, the error of its old value.
        ahead = step.discount * v.get(step.next_state)
        for t in range(step.time, -1, -1):
            visit = past.at(t)
            G = visit.reward + ahead
            old = v.get(U(visit.state))
            ahead = past.discount * ((1 - self.lam) * old + self.lam * G)
            visit.reward = G - old if self.summed else G
        for t in range(step.time + 1):
            visit = past.at(t)
            target = visit.reward
            if self.summed:
                target += v.get(U(visit.state))
            v.move(visit, target)


@dataclass(frozen=True, repr=False, kw_only=True)
class TDLambda(_LambdaPrediction):
    """TD(λ): the state values of a policy, through eligibility traces.

    ``δ = R + γ V(S') − V(S)``, then ``V(s) ← V(s) + α δ z(s)`` for every ``s`` (Sutton and Barto,
    section 12.2). It reaches ``v_π`` of the policy that acts, under Robbins-Monro step sizes.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        initial: The starting values: a number, or of shape (states,).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        lam: ``λ``, from 0 (one-step targets) to 1 (whole returns).
        trace: On a visit, an "accumulating" trace grows by 1, which can diverge when ``alpha`` and
            ``lam`` are both large, and a "replacing" trace becomes 1. "true-online" traces (van
            Seijen and Sutton, 2014) equal the online λ-return exactly.
        offline: Hold ``V`` fixed until the episode ends.

    Raises:
        InputError: A setting is out of range, or ``offline`` comes with "true-online" traces.
    """

    trace: Literal["accumulating", "replacing", "true-online"] = "accumulating"
    offline: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.offline and self.trace == "true-online":
            raise InputError('offline=True needs trace="accumulating" or "replacing".')
        if self.offline and self.features is not None:
            raise needs_table("offline=True", "LambdaReturn(summed=True) does the same with them.")

    def build(self, builder: AgentBuilder) -> Agent:
        v = builder.traced_values(self.initial, self.lam, per_pair=False)
        alpha = builder.weight_rate(self.alpha, per_pair=False)
        behavior = builder.behavior()
        if self.trace == "true-online":
            values = TrueOnlineValues(v, alpha, builder.per_run((), NUMBER))
            return Agent(TrueOnlineTDRule(values), behavior, v)
        held_states = builder.states if self.offline else 0
        held = builder.per_run(held_states, HELD, episode=-1)
        return Agent(TDLambdaRule(v, alpha, KEPT[self.trace], held), behavior, v)


@compiled
class TDLambdaRule(NamedTuple):
    v: TracedValueFunction
    alpha: Rate
    kept: float
    held: AnyArray  # offline, each state's value at the start of the episode; online, empty

    def update(self, step: Step) -> None:
        next_value = self.value_in(step.next_state, step.episode)
        value = self.value_in(step.state, step.episode)
        delta = step.reward + step.discount * next_value - value
        self.v.trace_visit(step.state, self.alpha, self.kept)
        self.v.apply_td_error(delta, step.last)

    def value_in(self, state: int, episode: int) -> float:
        """Return ``V(state)`` or, offline, what it was when this episode first read it."""
        if not len(self.held):
            return self.v.get(state)
        held = self.held[state]
        if held.episode != episode:
            held.episode = episode
            held.value = self.v.get(state)
        return held.value


@compiled
class TrueOnlineValues(NamedTuple):
    """``V`` or ``Q`` with Dutch traces. Below, ``X`` is the value of an entry."""

    x: TracedValueFunction
    alpha: Rate
    old: Record  # X of this step's entry, as it was before the previous step's update

    def back_up(self, step: Step, entry: int, next_entry: int) -> None:
        """``X ← X + α (δ + drift) z`` for all entries, then ``X ← X − α · drift`` for this one."""
        x = self.x
        alpha = x.rate_at(entry, self.alpha)
        value = x.get(entry)
        next_value = x.get(next_entry)
        delta = step.reward + step.discount * next_value - value
        drift = value - self.old.value if step.time else 0.0
        leave_trace(x, entry, alpha, 1 - alpha)
        x.apply_td_error(delta + drift, step.last)
        x.shift(entry, -alpha * drift)
        self.old.value = next_value


@compiled
class TrueOnlineTDRule(NamedTuple):
    v: TrueOnlineValues

    def update(self, step: Step) -> None:
        self.v.back_up(step, step.state, step.next_state)


@compiled
class TrueOnlineSarsaRule(NamedTuple):
    q: TrueOnlineValues

    def update(self, step: Step) -> None:
        self.q.back_up(step, step.pair, step.next_pair)


@dataclass(frozen=True, repr=False, kw_only=True)
class _LambdaControl(Control):
    lam: Fraction = 0.8
    trace: Literal["replacing", "accumulating"] = "replacing"

    multi_step = True

    def _parts(self, builder: AgentBuilder) -> tuple[TracedActionValues, Rate]:
        traces = builder.traced_values(self.initial, self.lam, per_pair=True)
        q = TracedActionValues(traces, builder.world.first)
        return q, builder.weight_rate(self.alpha, per_pair=True)


@dataclass(frozen=True, repr=False, kw_only=True)
class SarsaLambda(ForgettingControl, _LambdaControl, OnPolicyControl):
    """SARSA(λ): SARSA's error, passed back along eligibility traces.

    ``δ = R + γ Q(S',A') − Q(S,A)``, then ``Q(s,a) ← Q(s,a) + α δ z(s,a)`` for every pair (Sutton
    and Barto, section 12.7). Under Robbins-Monro step sizes it reaches ``q_π`` of a fixed policy.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        lam: ``λ``, from 0 (one-step targets) to 1 (whole returns).
        trace: On a visit, a "replacing" trace becomes 1 and an "accumulating" one grows by 1.
            "true-online" traces (van Seijen and others, 2016) equal the online λ-return exactly.
        persist: For this share of the budget, hold each random action for a random time, of up to
            100 steps. That finds rewards which dithering never reaches.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    trace: Literal["replacing", "accumulating", "true-online"] = "replacing"  # type: ignore[assignment]
    persist: Fraction = 0.0

    overlap_step = OVERLAP_MULTI_STEP
    off_policy = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("temperature", "ucb"):
            if self.persist and getattr(self, name) is not None:
                raise InputError(f"persist holds the random actions of epsilon. Leave {name} out.")

    def follows_budget(self) -> bool:
        return self.persist > 0 or super().follows_budget()

    def _acting(self, builder: AgentBuilder) -> ActionSelector:
        if not self.persist:
            return self.behavior(builder)
        if builder.job.evaluated is not None:
            raise InputError("persist changes how a method explores, so it cannot evaluate.")
        return Persistent(
            epsilon=builder.state_rate(self.epsilon),
            until=round(self.persist * builder.budget),
            by_steps=builder.by_steps,
            clock=builder.clock,
            held=builder.per_run((), HELD_ACTION),
        )

    def build(self, builder: AgentBuilder) -> Agent:
        q, alpha = self._parts(builder)
        rule: UpdateRule
        if self.trace == "true-online":
            values = TrueOnlineValues(q.traces, alpha, builder.per_run((), NUMBER))
            rule = TrueOnlineSarsaRule(values)
        else:
            rule = SarsaLambdaRule(q, alpha, KEPT[self.trace])
        return Agent(rule, self._acting(builder), q, looks_ahead=True)


@compiled
class SarsaLambdaRule(NamedTuple):
    q: TracedActionValues
    alpha: Rate
    kept: float

    def update(self, step: Step) -> None:
        q = self.q
        delta = step.reward + step.discount * q.get(step.next_pair) - q.get(step.pair)
        q.traces.trace_visit(step.pair, self.alpha, self.kept)
        q.traces.apply_td_error(delta, step.last)


@dataclass(frozen=True, repr=False, kw_only=True)
class QLambda(_LambdaControl):
    """Watkins's Q(λ): Q-learning's error, passed back along traces that an exploring action cuts.

    ``δ = R + γ max_a Q(S',a) − Q(S,A)``, then ``Q(s,a) ← Q(s,a) + α δ z(s,a)`` for every pair. The
    traces are cleared after the update if ``A'`` was not greedy before it (Watkins, 1989). So it
    learns ``q*``, whichever policy acts.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        lam: ``λ``, from 0 (one-step targets) to 1 (whole returns).
        trace: On a visit, a "replacing" trace becomes 1 and an "accumulating" one grows by 1.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    def build(self, builder: AgentBuilder) -> Agent:
        q, alpha = self._parts(builder)
        rule = QLambdaRule(q, alpha, KEPT[self.trace])
        return Agent(rule, self.behavior(builder), q, looks_ahead=True)


@compiled
class QLambdaRule(NamedTuple):
    q: TracedActionValues
    alpha: Rate
    kept: float

    def update(self, step: Step) -> None:
        q = self.q
        best = q.max(step.next_state)
        delta = step.reward + step.discount * best - q.get(step.pair)
        explores = q.get(step.next_pair) < best
        q.traces.trace_visit(step.pair, self.alpha, self.kept)
        q.traces.apply_td_error(delta, step.last | explores)  # `or` would be a branch
