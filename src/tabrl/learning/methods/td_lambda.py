"""λ methods: mix returns of every length, looking forward or through traces (Sutton and Barto, chapter 12).

With a changing step size, a trace carries the step size of the visit that left it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from tabrl._core.validation import check_choice, check_number
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.components.schedules import Linear, Rate, Schedule
from tabrl.learning.components.tabular import StateValues
from tabrl.learning.components.traces import TracedValues, Traces, traces
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction
from tabrl.learning.state import NUMBER, Record, record
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

HELD = record(episode="i8", value="f8")


@dataclass(frozen=True, repr=False, kw_only=True)
class _LambdaPrediction(Prediction):
    lam: float = 0.8

    off_policy, multi_step = False, True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)


@dataclass(frozen=True, repr=False, kw_only=True)
class LambdaReturn(_LambdaPrediction):
    """The offline λ-return: the forward view of TD(λ).

    After each episode, ``G^λ_t = R_{t+1} + γ [(1 − λ) V(S_{t+1}) + λ G^λ_{t+1}]``, from the values at its start. Each
    ``V(S_t)`` then moves towards its target in turn. With ``summed=True`` all errors are taken from the old values
    instead, which equals offline TD(λ) and diverges at large steps.
    """

    summed: bool = False

    def build(self, builder: "AgentBuilder") -> Agent:
        v = builder.state_values(self.initial, self.alpha)
        return Agent(
            LambdaReturnRule(v, builder.memory(), float(self.lam), bool(self.summed)),
            builder.behavior(),
            v,
        )


@compiled
class LambdaReturnRule(NamedTuple):
    v: StateValues
    past: Trajectory
    lam: float
    summed: bool

    def update(self, step: Step) -> None:
        v, past = self.v, self.past
        past.remember(step, 1.0)
        if step.last:
            ahead = step.discount * v.get(step.next_state)
            for t in range(step.time, -1, -1):
                visit = past.at(t)
                G, old = visit.reward + ahead, v.get(U(visit.state))
                ahead = past.discount * ((1 - self.lam) * old + self.lam * G)
                visit.reward = G - old if self.summed else G
            for t in range(step.time + 1):
                visit = past.at(t)
                v.move(visit, visit.reward + v.get(U(visit.state)) if self.summed else visit.reward)


@inline
def leave_trace(z: Traces, entry: int, alpha: float, kept: float) -> None:
    """``z ← kept · z + 1``, in units of the step size. An accumulating trace keeps 1, and a replacing trace 0."""
    z.add_trace(entry, alpha - (1 - kept) * z.eligibility(entry))


@dataclass(frozen=True, repr=False, kw_only=True)
class TDLambda(_LambdaPrediction):
    """TD(λ): the state values of a policy, through eligibility traces.

    ``δ = R + γ V(S') − V(S)``, then ``V(s) ← V(s) + α δ z(s)`` for every ``s``. "accumulating" traces can diverge when
    ``α`` and ``λ`` are both large. "true-online" traces (van Seijen and Sutton, 2014) equal the online λ-return
    exactly. ``offline=True`` holds ``V`` fixed until the episode ends.
    """

    trace: Literal["accumulating", "replacing", "true-online"] = "accumulating"
    offline: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("trace", self.trace, ("accumulating", "replacing", "true-online"))
        if self.offline and self.trace == "true-online":
            raise InputError('offline=True needs trace="accumulating" or "replacing".')

    def build(self, builder: "AgentBuilder") -> Agent:
        start, alpha = (
            builder.starting_values(self.initial, per_pair=False),
            builder.rate(self.alpha, builder.states),
        )
        v = traces(builder, builder.states, builder.job.discount * self.lam, start)
        if self.trace == "true-online":
            return Agent(
                TrueOnlineRule(v, alpha, builder.per_run((), NUMBER)), builder.behavior(), v
            )
        held = builder.per_run(builder.states * bool(self.offline), HELD, episode=-1)
        return Agent(
            TDLambdaRule(v, alpha, float(self.trace == "accumulating"), held), builder.behavior(), v
        )


@compiled
class TDLambdaRule(NamedTuple):
    v: Traces
    alpha: Rate
    kept: float
    held: NDArray[Any]  # offline, each state's value at the start of the episode; online, empty

    def value_in(self, state: int, episode: int) -> float:
        if not len(self.held):
            return self.v.get(state)
        held = self.held[state]
        if held.episode != episode:
            held.episode, held.value = episode, self.v.get(state)
        return held.value

    def update(self, step: Step) -> None:
        ahead, here = (
            self.value_in(step.next_state, step.episode),
            self.value_in(step.state, step.episode),
        )
        leave_trace(self.v, step.state, self.alpha.visit(step.state), self.kept)
        self.v.apply_td_error(step.reward + step.discount * ahead - here, step.last)


@compiled
class TrueOnlineRule(NamedTuple):
    v: Traces
    alpha: Rate
    old: Record  # V(S) as it was before the previous step's update

    def update(self, step: Step) -> None:
        v, alpha = self.v, self.alpha.visit(step.state)
        here, ahead = v.get(step.state), v.get(step.next_state)
        delta, drift = (
            step.reward + step.discount * ahead - here,
            here - self.old.value if step.time else 0.0,
        )
        leave_trace(v, step.state, alpha, 1 - alpha)
        v.apply_td_error(delta + drift, step.last)
        v.entries[step.state].base -= alpha * drift
        self.old.value = ahead


@dataclass(frozen=True, repr=False, kw_only=True)
class _LambdaControl(Control):
    lam: float = 0.8
    trace: Literal["replacing", "accumulating"] = "replacing"

    multi_step = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)
        check_choice("trace", self.trace, ("replacing", "accumulating"))

    def agent(self, builder: "AgentBuilder", rule: Any) -> Agent:
        z = traces(
            builder,
            builder.pairs,
            builder.job.discount * self.lam,
            builder.starting_values(self.initial, per_pair=True),
        )
        q, alpha = TracedValues(z, builder.world.first), builder.rate(self.alpha, builder.pairs)
        behavior = builder.behavior(self.exploration(builder))
        return Agent(
            rule(q, alpha, float(self.trace == "accumulating")), behavior, q, looks_ahead=True
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class SarsaLambda(_LambdaControl, OnPolicyControl):
    """SARSA(λ): SARSA's error, passed back along eligibility traces.

    ``δ = R + γ Q(S',A') − Q(S,A)``, then ``Q(s,a) ← Q(s,a) + α δ z(s,a)`` for every pair.
    """

    alpha: float | Schedule = Linear(0.05, 0)  # longer returns are noisier
    epsilon: float | Schedule = OnPolicyControl.epsilon

    off_policy = False

    def build(self, builder: "AgentBuilder") -> Agent:
        return self.agent(builder, SarsaLambdaRule)


@compiled
class SarsaLambdaRule(NamedTuple):
    q: TracedValues
    alpha: Rate
    kept: float

    def update(self, step: Step) -> None:
        q = self.q
        delta = step.reward + step.discount * q.get(step.next_pair) - q.get(step.pair)
        leave_trace(q.traces, step.pair, self.alpha.visit(step.pair), self.kept)
        q.traces.apply_td_error(delta, step.last)


@dataclass(frozen=True, repr=False, kw_only=True)
class QLambda(_LambdaControl):
    """Watkins's Q(λ): Q-learning's error, passed back along traces that an exploring action cuts.

    ``δ = R + γ max_a Q(S',a) − Q(S,A)``. The traces are cleared after the update if ``A'`` was not greedy before it.
    """

    def build(self, builder: "AgentBuilder") -> Agent:
        return self.agent(builder, QLambdaRule)


@compiled
class QLambdaRule(NamedTuple):
    q: TracedValues
    alpha: Rate
    kept: float

    def update(self, step: Step) -> None:
        q = self.q
        best = q.max(step.next_state)
        delta, explores = (
            step.reward + step.discount * best - q.get(step.pair),
            q.get(step.next_pair) < best,
        )
        leave_trace(q.traces, step.pair, self.alpha.visit(step.pair), self.kept)
        q.traces.apply_td_error(delta, step.last | explores)
