"""n-step methods: update a visit once ``n`` rewards are known, and bootstrap from there.

With ``h = min(t + n, T)``, the return is ``G_{t:h} = R_{t+1} + γ R_{t+2} + … + γ^(h−t) B``, where
``B`` is 0 at a terminal state. The updates left at an episode's end are made in time order (Sutton
and Barto, chapter 7).
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import GREEDY, Importance, OnPolicy, Sampling
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import Agent, Control, OnPolicyControl, Prediction
from tabrl.learning.methods.forgetting import OVERLAP_MULTI_STEP, ForgettingControl
from tabrl.learning.methods.ranges import Count
from tabrl.learning.protocols import ActionValueFunction, StateValueFunction, TargetPolicy
from tabrl.learning.transition import Step


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepTD(Prediction):
    """n-step TD: the state values of a policy, between TD(0) and Monte Carlo.

    Moves ``V(S_t)`` towards ``R_{t+1} + … + γ^(n−1) R_{t+n} + γ^n V(S_{t+n})``, weighted by the
    importance ratios of those actions when another policy acts (Sutton and Barto, section 7.1). It
    reaches ``v_π`` under Robbins-Monro step sizes and endless visits.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        initial: The starting values: a number, or of shape (states,).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        n: The most rewards in a return.

    Raises:
        InputError: A setting is out of range.
    """

    n: Count = 4

    multi_step = True

    def steps_remembered(self, episode_limit: int) -> int:
        return min(int(self.n), episode_limit)

    def build(self, builder: AgentBuilder) -> Agent:
        n = int(self.n)
        v = builder.state_values(self.initial, self.alpha)
        sampling, behavior = builder.sampling()
        return Agent(NStepTDRule(v, sampling, builder.trajectory(n), n), behavior, v)


@compiled
class NStepTDRule(NamedTuple):
    v: StateValueFunction
    sampling: Sampling
    past: Trajectory
    n: int

    def update(self, step: Step) -> None:
        v = self.v
        past = self.past
        past.remember(step, self.sampling.ratio(v, step.state, step.pair))
        for t in past.due(step, self.n):
            G = past.return_from(t, step, v.get(step.next_state))
            v.move_weighted(past.at(t), G, past.ratio_from(t, step))


@dataclass(frozen=True, repr=False, kw_only=True)
class _NStepControl(Control):
    n: Count = 4

    multi_step = True

    def steps_remembered(self, episode_limit: int) -> int:
        return min(int(self.n), episode_limit)

    def _parts(self, builder: AgentBuilder) -> tuple[ActionValueFunction, Trajectory, int]:
        """Return ``q``, ``past`` and ``n``, which all the rules below have."""
        n = int(self.n)
        return builder.action_values(self.initial, self.alpha), builder.trajectory(n), n


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepSarsa(ForgettingControl, _NStepControl, OnPolicyControl):
    """n-step SARSA, or with ``expected=True`` n-step Expected SARSA.

    Moves ``Q(S_t,A_t)`` towards ``R_{t+1} + … + γ^(n−1) R_{t+n} + γ^n Q(S_{t+n},A_{t+n})``. When
    another policy acts, the step is weighted by the ratios of all the later actions that the return
    uses (Sutton and Barto, sections 7.2 and 7.3). Under Robbins-Monro step sizes it reaches ``q_π``
    of a fixed policy.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        n: The most rewards in a return.
        expected: End the return in ``Σ_a π(a|S_{t+n}) Q(S_{t+n},a)`` instead.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    expected: bool = False

    overlap_step = OVERLAP_MULTI_STEP

    def follows_behavior(self) -> bool:
        return not self.expected

    def build(self, builder: AgentBuilder) -> Agent:
        q, past, n = self._parts(builder)
        sampling, behavior = self.sampling(builder)
        if self.expected:
            return Agent(NStepExpectedRule(q, past, n, sampling), behavior, q)
        return Agent(NStepSarsaRule(q, past, n, sampling), behavior, q, looks_ahead=True)


@compiled
class NStepSarsaRule(NamedTuple):
    q: ActionValueFunction
    past: Trajectory  # in which each time step holds the ratio of the action after it
    n: int
    sampling: Sampling

    def update(self, step: Step) -> None:
        q = self.q
        past = self.past
        next_ratio = 1.0
        if not step.terminated:
            next_ratio = self.sampling.ratio(q, step.next_state, step.next_pair)
        past.remember(step, next_ratio)
        for t in past.due(step, self.n):
            G = past.return_from(t, step, q.get(step.next_pair))
            q.move_weighted(past.at(t), G, past.ratio_from(t, step))


@compiled
class NStepExpectedRule(NamedTuple):
    q: ActionValueFunction
    past: Trajectory
    n: int
    sampling: Sampling

    def update(self, step: Step) -> None:
        q = self.q
        past = self.past
        past.remember(step, self.sampling.ratio(q, step.state, step.pair))
        for t in past.due(step, self.n):
            G = past.return_from(t, step, self.sampling.target.expected(q, step.next_state))
            q.move_weighted(past.at(t), G, past.ratio_from(t + 1, step))


@dataclass(frozen=True, repr=False, kw_only=True)
class NStepQLearning(_NStepControl):
    """n-step Q-learning: returns of up to ``n`` steps that end in ``max_a Q(S',a)``.

    Moves ``Q(S_t,A_t)`` towards ``R_{t+1} + … + γ^(n−1) R_{t+n} + γ^n max_a Q(S_{t+n},a)``. The
    rewards in between come from the exploring policy, so it needs a correction to reach ``q*``.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        n: The most rewards in a return.
        correction: "cut" (Watkins, 1989) ends the return before the first action that is not
            greedy. "importance" weights it by the ratios of the actions after ``A_t``. With "none"
            the values are biased while exploration lasts.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    correction: Literal["cut", "importance", "none"] = "cut"

    def build(self, builder: AgentBuilder) -> Agent:
        q, past, n = self._parts(builder)
        behavior = self.behavior(builder)
        if self.correction == "cut":
            return Agent(CutReturnRule(q, past, n), behavior, q)
        sampling = OnPolicy(GREEDY) if self.correction == "none" else Importance(GREEDY, behavior)
        return Agent(NStepExpectedRule(q, past, n, sampling), behavior, q)


@compiled
class CutReturnRule(NamedTuple):
    q: ActionValueFunction
    past: Trajectory
    n: int

    def update(self, step: Step) -> None:
        q = self.q
        past = self.past
        past.remember(step, 1.0)
        for t in past.due(step, self.n):
            G = step.reward + step.discount * q.max(step.next_state)
            for k in range(step.time, t, -1):
                best = q.max(U(past.at(k).state))
                was_greedy = q.get(U(past.at(k).pair)) == best
                ahead = G if was_greedy else best
                G = past.at(k - 1).reward + past.discount * ahead
            q.move(past.at(t), G)


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeBackup(_NStepControl):
    """Tree backup: off-policy n-step learning with no importance ratios.

    Going back from ``S_{t+n}``, ``G ← R_k + γ Σ_{a≠A_k} π(a|S_k) Q(S_k,a) + γ π(A_k|S_k) G``
    (Precup, Sutton and Singh, 2000). ``π`` is greedy, so that it reaches ``q*``, unless ``learn``
    is given a ``policy``.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        n: The most rewards in a return.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    evaluates = True

    def build(self, builder: AgentBuilder) -> Agent:
        q, past, n = self._parts(builder)
        given = builder.job.policy
        pi = GREEDY if given is None else builder.fixed(given)
        return Agent(TreeBackupRule(q, past, n, pi), self.behavior(builder), q)


@compiled
class TreeBackupRule(NamedTuple):
    q: ActionValueFunction
    past: Trajectory
    n: int
    pi: TargetPolicy

    def update(self, step: Step) -> None:
        q = self.q
        past = self.past
        pi = self.pi
        past.remember(step, 1.0)
        for t in past.due(step, self.n):
            G = step.reward + step.discount * pi.expected(q, step.next_state)
            for k in range(step.time, t, -1):
                state = U(past.at(k).state)
                pair = U(past.at(k).pair)
                # The mean over all actions, with G in place of the value of the one taken.
                ahead = pi.expected(q, state) + pi.probability(q, state, pair) * (G - q.get(pair))
                G = past.at(k - 1).reward + past.discount * ahead
            q.move(past.at(t), G)
