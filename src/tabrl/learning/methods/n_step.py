"""n-step methods: update a visit once ``n`` rewards are known, and bootstrap from there (Sutton and Barto, chapter 7).

With ``h = min(t + n, T)``, ``G_{t:h} = R_{t+1} + γ R_{t+2} + … + γ^(h−t) B``, where ``B`` is 0 at a terminal state.
The updates left at an episode's end are made in time order.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from tabrl._core.validation import check_choice, check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.components.exploration import (
    GREEDY,
    ActingPolicy,
    Importance,
    OnPolicy,
    Sampling,
)
from tabrl.learning.components.schedules import Linear, Schedule
from tabrl.learning.components.tabular import ActionValues, StateValues, move_weighted
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepTD(Prediction):
    """n-step TD: the state values of a policy, between TD(0) and Monte Carlo.

    Moves ``V(S_t)`` towards ``G_{t:h}`` with ``B = V(S_h)``, weighted by ``ρ_{t:h−1}`` when another policy acts.
    """

    n: int = 4

    multi_step = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n", self.n)

    def build(self, builder: "AgentBuilder") -> Agent:
        v, (sampling, behavior) = builder.state_values(self.initial, self.alpha), builder.sampling()
        return Agent(
            NStepTDRule(v, sampling, builder.memory(int(self.n)), int(self.n)), behavior, v
        )


@compiled
class NStepTDRule(NamedTuple):
    v: StateValues
    sampling: Sampling
    past: Trajectory
    n: int

    def update(self, step: Step) -> None:
        v, past = self.v, self.past
        past.remember(step, self.sampling.ratio(v, step.state, step.pair))
        for t in past.due(step, self.n):
            move_weighted(
                v,
                past.at(t),
                past.return_from(t, step, v.get(step.next_state)),
                past.ratio_from(t, step),
            )


@dataclass(frozen=True, repr=False, kw_only=True)
class _NStepControl(Control):
    n: int = 4

    multi_step = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n", self.n)

    def parts(self, builder: "AgentBuilder") -> tuple[ActionValues, Trajectory, int]:
        return (
            builder.action_values(self.initial, self.alpha),
            builder.memory(int(self.n)),
            int(self.n),
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepSarsa(_NStepControl, OnPolicyControl):
    """n-step SARSA, or with ``expected=True`` n-step Expected SARSA.

    Moves ``Q(S_t,A_t)`` towards ``G_{t:h}`` with ``B = Q(S_h,A_h)`` or ``B = Σ_a π(a|S_h) Q(S_h,a)``. When another
    policy acts, the step is weighted by the ratios of all the later actions that the return uses.
    """

    alpha: float | Schedule = Linear(0.05, 0)  # longer returns are noisier
    epsilon: float | Schedule = OnPolicyControl.epsilon
    expected: bool = False

    def follows_behavior(self) -> bool:
        return not self.expected

    def build(self, builder: "AgentBuilder") -> Agent:
        (q, past, n), (sampling, behavior) = (
            self.parts(builder),
            builder.sampling(self.exploration(builder)),
        )
        if self.expected:
            return Agent(NStepExpectedRule(q, past, n, sampling), behavior, q)
        return Agent(NStepSarsaRule(q, past, n, sampling), behavior, q, looks_ahead=True)


@compiled
class NStepSarsaRule(NamedTuple):
    q: ActionValues
    past: Trajectory
    n: int
    sampling: Sampling

    def update(self, step: Step) -> None:
        q, past = self.q, self.past  # each moment holds the ratio of the action after it
        past.remember(
            step,
            1.0 if step.terminated else self.sampling.ratio(q, step.next_state, step.next_pair),
        )
        for t in past.due(step, self.n):
            move_weighted(
                q,
                past.at(t),
                past.return_from(t, step, q.get(step.next_pair)),
                past.ratio_from(t, step),
            )


@compiled
class NStepExpectedRule(NamedTuple):
    q: ActionValues
    past: Trajectory
    n: int
    sampling: Sampling

    def update(self, step: Step) -> None:
        q, past = self.q, self.past
        past.remember(step, self.sampling.ratio(q, step.state, step.pair))
        for t in past.due(step, self.n):
            G = past.return_from(t, step, self.sampling.target.expected(q, step.next_state))
            move_weighted(q, past.at(t), G, past.ratio_from(t + 1, step))


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepQLearning(_NStepControl):
    """n-step Q-learning: returns of up to ``n`` steps that end in ``B = max_a Q(S_h,a)``.

    The rewards in between come from the exploring policy, so ``correction`` matters. "cut" (Watkins) ends the return
    before the first action that is not greedy, and "importance" weights it by ``ρ_{t+1:h−1}``: both reach ``q*``.
    "none" does not while exploration lasts.
    """

    correction: Literal["cut", "importance", "none"] = "cut"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("correction", self.correction, ("cut", "importance", "none"))

    def build(self, builder: "AgentBuilder") -> Agent:
        (q, past, n), behavior = self.parts(builder), builder.behavior(self.exploration(builder))
        if self.correction == "cut":
            return Agent(CutReturnRule(q, past, n), behavior, q)
        sampling = OnPolicy(GREEDY) if self.correction == "none" else Importance(GREEDY, behavior)
        return Agent(NStepExpectedRule(q, past, n, sampling), behavior, q)


@compiled
class CutReturnRule(NamedTuple):
    q: ActionValues
    past: Trajectory
    n: int

    def update(self, step: Step) -> None:
        q, past = self.q, self.past
        past.remember(step, 1.0)
        for t in past.due(step, self.n):
            G = step.reward + step.discount * q.max(step.next_state)
            for k in range(step.time, t, -1):
                best = q.max(U(past.at(k).state))
                G = past.at(k - 1).reward + past.discount * (
                    G if q.get(U(past.at(k).pair)) == best else best
                )
            q.move(past.at(t), G)


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeBackup(_NStepControl):
    """Tree backup: off-policy n-step learning with no importance ratios.

    Going back from ``S_h``, ``G ← R_k + γ Σ_{a≠A_k} π(a|S_k) Q(S_k,a) + γ π(A_k|S_k) G`` (Precup, Sutton and Singh,
    2000). ``π`` is greedy, so that it reaches ``q*``, unless a ``policy`` is given.
    """

    evaluates = True

    def build(self, builder: "AgentBuilder") -> Agent:
        q, past, n = self.parts(builder)
        target = GREEDY if builder.job.policy is None else builder.sampling()[0].target
        return Agent(
            TreeBackupRule(q, past, n, target), builder.behavior(self.exploration(builder)), q
        )


@compiled
class TreeBackupRule(NamedTuple):
    q: ActionValues
    past: Trajectory
    n: int
    target: ActingPolicy

    def update(self, step: Step) -> None:
        q, past, pi = self.q, self.past, self.target
        past.remember(step, 1.0)
        for t in past.due(step, self.n):
            G = step.reward + step.discount * pi.expected(q, step.next_state)
            for k in range(step.time, t, -1):
                s, a = U(past.at(k).state), U(past.at(k).pair)
                ahead = pi.expected(q, s) + pi.probability(q, s, a) * (G - q.get(a))
                G = past.at(k - 1).reward + past.discount * ahead
            q.move(past.at(t), G)
