"""Monte Carlo methods: learn from the whole return ``G_t``, once an episode is over.

A cut episode has no whole return. ``on_cut`` says what to do: "bootstrap" from the last state's
value, "keep" it as if it had ended, or "drop" it, which favours short episodes.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import (
    GREEDY,
    EpsilonGreedy,
    ExploringStarts,
    OnPolicy,
    Sampling,
)
from tabrl.learning.components.features import Numbers
from tabrl.learning.components.schedules import PerVisit, Recent
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import (
    DEFAULT_EPSILON,
    Agent,
    Estimates,
    Learner,
    Prediction,
    needs_table,
)
from tabrl.learning.methods.forgetting import ForgettingControl
from tabrl.learning.methods.ranges import Count, Epsilon, StepSize
from tabrl.learning.protocols import (
    ActingPolicy,
    ActionValueFunction,
    MovableValueFunction,
    StateValueFunction,
    TargetPolicy,
    Visit,
)
from tabrl.learning.transition import Step

type OnCut = Literal["bootstrap", "keep", "drop"]
type CountedVisits = Literal["first", "every"]

BOOTSTRAP, KEEP, DROP = range(3)
ON_CUT = {"bootstrap": BOOTSTRAP, "keep": KEEP, "drop": DROP}  # as compiled code has them
SAMPLE_MEAN = PerVisit()


@inline
def is_usable(step: Step, on_cut: int) -> bool:
    """Whether this step completes an episode to learn from."""
    return step.terminated or (step.last and on_cut != DROP)


@dataclass(frozen=True, repr=False, kw_only=True)
class MonteCarloPrediction(Prediction):
    """Monte Carlo prediction: a policy's state values or, with ``of="q"``, its action values.

    Moves each entry towards the returns ``G_t`` that followed it: by default, to their mean (Sutton
    and Barto, sections 5.1 and 5.5). It reaches ``v_π`` or ``q_π`` if episodes end.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        initial: The starting values: a number, or of shape (states,).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        of: Learn state values ("v") or action values ("q").
        visit: Learn from the "first" visit to an entry in an episode, or from "every" one.
        importance: When another policy acts, and ``W`` is the product of the ratios ``π/b``:
            "weighted" gives ``Σ W G / Σ W``, which is biased and far steadier, and "ordinary"
            gives ``Σ W G / N``.
        on_cut: For a cut episode: "bootstrap" from the last state's value, "keep" it as if it had
            ended, or "drop" it.

    Raises:
        InputError: A setting is out of range.
    """

    alpha: StepSize = SAMPLE_MEAN
    of: Literal["v", "q"] = "v"
    visit: CountedVisits = "first"
    importance: Literal["weighted", "ordinary"] = "weighted"
    on_cut: OnCut = "bootstrap"

    multi_step = True
    learns_at_episode_end = True

    def build(self, builder: AgentBuilder) -> Agent:
        sampling, behavior = builder.sampling()
        table: MovableValueFunction
        returns: StateReturns | ActionReturns
        if self.of == "v":
            entries = builder.states
            table = builder.state_values(self.initial, self.alpha)
            returns = StateReturns(table)
        else:
            entries = builder.pairs
            table = builder.action_values(self.initial, self.alpha)
            returns = ActionReturns(table, sampling.target)
        rule = MonteCarloRule(
            mean=self._mean(builder, table, entries),
            returns=returns,
            sampling=sampling,
            past=builder.trajectory(),
            seen=_last_visits(builder, self.visit, entries),
            on_cut=ON_CUT[self.on_cut],
        )
        return Agent(rule, behavior, table)

    def _mean(self, builder: AgentBuilder, table: MovableValueFunction, entries: int) -> Mean:
        if not builder.job.off_policy or self.importance == "ordinary":
            return OrdinaryMean(table)
        if self.features is not None:
            raise needs_table("Weighted importance sampling", 'Use importance="ordinary".')
        if self.alpha != SAMPLE_MEAN:
            raise InputError(
                "Weighted importance sampling sets its own steps. "
                'Drop alpha, or use importance="ordinary".'
            )
        return _weighted_mean(builder, table, entries)

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        if self.of == "v":
            return Estimates(v=agent.export())
        return Estimates(q=agent.export())

    def limit_in_one_pass(self, *, has_cut_episodes: bool) -> Learner | None:
        if has_cut_episodes and self.on_cut == "bootstrap":
            return None  # the returns then depend on the values
        return replace(self, alpha=SAMPLE_MEAN)


def _last_visits(builder: AgentBuilder, visit: CountedVisits, entries: int) -> Integers:
    """Return the ``seen`` of a `MonteCarloRule`."""
    return builder.per_run(entries if visit == "first" else 0, np.int64)


@compiled
class StateReturns(NamedTuple):
    """The returns of ``V``: they bootstrap from it, and have the weight ``W = ρ_{t:T−1}``."""

    v: StateValueFunction

    def value(self, state: int) -> float:
        return self.v.get(state)

    def weight(self, with_own: float, later: float) -> float:
        return with_own


@compiled
class ActionReturns(NamedTuple):
    """The returns of ``Q``: they bootstrap from its mean under ``π``, and ``W = ρ_{t+1:T−1}``."""

    q: ActionValueFunction
    pi: TargetPolicy

    def value(self, state: int) -> float:
        return self.pi.expected(self.q, state)

    def weight(self, with_own: float, later: float) -> float:
        return later


@compiled
class OrdinaryMean(NamedTuple):
    """Moves an entry towards ``W G``."""

    table: MovableValueFunction

    def empty_product(self) -> float:
        return 1.0

    def extend(self, weight: float, ratio: float) -> float:
        return weight * ratio

    def include(self, visit: Visit, G: float, weight: float) -> None:
        self.table.move(visit, weight * G)


@compiled
class WeightedMean(NamedTuple):
    """``C ← C + W``, then ``X ← X + (W / C) (G − X)``.

    Weights are logarithms here, so that no product of ratios overflows.
    """

    table: MovableValueFunction
    totals: Floats  # (entries,) log C

    def empty_product(self) -> float:
        return 0.0

    def extend(self, weight: float, ratio: float) -> float:
        if ratio > 0 and weight > -np.inf:
            return weight + math.log(ratio)
        return -np.inf

    def include(self, visit: Visit, G: float, weight: float) -> None:
        if weight > -np.inf:
            entry = self.table.entry(visit)
            total = self.totals[entry]
            gap = weight - total
            larger = weight if gap > 0 else total
            lesser = math.exp(-abs(gap))  # the smaller of W and C, over the larger
            self.totals[entry] = larger + math.log(1 + lesser)
            own = 1.0 if gap > 0 else lesser  # W, over the larger
            old = self.table.get(entry)
            self.table.put(visit, old + own / (1 + lesser) * (G - old))


type Mean = OrdinaryMean | WeightedMean


def _weighted_mean(
    builder: AgentBuilder, table: MovableValueFunction, entries: int
) -> WeightedMean:
    totals = builder.per_run(entries)
    totals[:] = -np.inf
    return WeightedMean(table, totals)


@compiled
class MonteCarloRule(NamedTuple):
    mean: Mean
    returns: StateReturns | ActionReturns
    sampling: Sampling
    past: Trajectory
    seen: Integers  # the last episode to visit each entry, from 1; empty if every visit counts
    on_cut: int

    def update(self, step: Step) -> None:
        past = self.past
        past.remember(step, self.sampling.ratio(self.mean.table, step.state, step.pair))
        if not is_usable(step, self.on_cut):
            return
        bootstrap = self.returns.value(step.next_state) if self.on_cut == BOOTSTRAP else 0.0
        past.sum_returns(step, bootstrap)
        self.multiply_ratios(step)
        for t in range(step.time + 1):
            visit = past.at(t)
            if self.count_visit(visit, step.episode):
                G = visit.reward
                W = visit.ratio
                self.mean.include(visit, G, W)

    def multiply_ratios(self, step: Step) -> None:
        """Once an episode is over, replace each time step's ratio with its return's weight."""
        later = self.mean.empty_product()
        for t in range(step.time, -1, -1):
            visit = self.past.at(t)
            with_own = self.mean.extend(later, visit.ratio)
            visit.ratio = self.returns.weight(with_own, later)
            later = with_own

    def count_visit(self, visit: Visit, episode: int) -> bool:
        """Note a visit, and return whether to learn from it."""
        if not len(self.seen):
            return True
        entry = self.mean.table.entry(visit)
        if self.seen[entry] > episode:
            return False
        self.seen[entry] = episode + 1
        return True


@dataclass(frozen=True, repr=False, kw_only=True)
class MonteCarloControl(ForgettingControl):
    """On-policy Monte Carlo control: follow ``Q`` for an episode, then move it towards the returns.

    Moves each ``Q(S_t,A_t)`` towards ``G_t`` (Sutton and Barto, sections 5.3 and 5.4). A fixed
    ``epsilon`` aims at the best ε-soft policy, and a GLIE schedule at ``q*``.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule. The default forgets the
            returns of earlier policies, and ``PerVisit()`` gives the textbook's mean of them all.
        epsilon: The chance of a uniformly random action: a number or a schedule. By default it
            falls from 1 to 0.002 or, given ``alpha`` or ``batch``, to 0.1.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        visit: Learn from the "first" visit to an entry in an episode, or from "every" one. By
            default every one or, given ``alpha`` or ``batch``, the first.
        exploring_starts: Begin each episode at a random state and action of a model. The policy is
            then greedy, unless ``epsilon`` is given.
        batch: Hold the policy for so many episodes, evaluate it from fresh counts, and only then
            improve it.
        on_cut: For a cut episode: "bootstrap" from the last state's value, "keep" it as if it had
            ended, or "drop" it.

    Raises:
        InputError: A setting is out of range, or comes with one that it excludes: ``epsilon`` with
            ``temperature``, or ``batch`` with ``alpha``.
    """

    alpha: StepSize = Recent(20)  # at 35 it forgot Taxi's first, rare successes
    epsilon: Epsilon | None = None  # type: ignore[assignment]
    visit: CountedVisits | None = None
    exploring_starts: bool = False
    batch: Count | None = None
    on_cut: OnCut = "bootstrap"

    off_policy = False
    multi_step = True
    learns_at_episode_end = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch is not None and self.alpha not in (type(self).alpha, SAMPLE_MEAN):
            raise InputError("batch evaluates each policy by sample means. Leave alpha out.")
        if self.batch is not None and self.features is not None:
            raise needs_table("MonteCarloControl with batch", "Leave batch out.")

    def starts_anywhere(self) -> bool:
        return self.exploring_starts

    def has_default_step(self) -> bool:
        return self.batch is None and super().has_default_step()

    def safeguards(self) -> str:
        return super().safeguards() + (", over every visit" if self.visit is None else "")

    def follows_budget(self) -> bool:
        return self._has_default_exploration() or super().follows_budget()

    def _has_default_exploration(self) -> bool:
        return self.epsilon is None and self.temperature is None and self.ucb is None

    def exploration(self, builder: AgentBuilder) -> TargetPolicy:
        if not self._has_default_exploration():
            return super().exploration(builder)
        if self.exploring_starts:
            return GREEDY
        epsilon = ForgettingControl.epsilon if self.forgets(builder) else DEFAULT_EPSILON
        return EpsilonGreedy(builder.state_rate(epsilon))

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha if self.batch is None else SAMPLE_MEAN)
        # A long episode has many returns for each pair, and a mean that forgets needs them all.
        visit = self.visit or ("every" if self.forgets(builder) else "first")
        policy = self.exploration(builder)
        behavior = ExploringStarts(policy, builder.clock) if self.exploring_starts else policy
        rule = MonteCarloRule(
            mean=OrdinaryMean(q),
            returns=ActionReturns(q, policy),
            sampling=OnPolicy(policy),
            past=builder.trajectory(),
            seen=_last_visits(builder, visit, builder.pairs),
            on_cut=ON_CUT[self.on_cut],
        )
        if self.batch is None:
            return Agent(rule, behavior, q)
        if self.batch > builder.budget:
            raise InputError(
                f"batch={self.batch} is more than the whole budget, "
                "so the policy would never improve."
            )
        held = builder.action_values(self.initial, alpha=1.0)
        return Agent(BatchRule(rule, held, int(self.batch)), behavior, held)


@compiled
class BatchRule(NamedTuple):
    evaluation: MonteCarloRule
    held: ActionValueFunction  # what the policy follows during a batch
    episodes: int

    def update(self, step: Step) -> None:
        self.evaluation.update(step)
        if step.last and (step.episode + 1) % self.episodes == 0:
            q = self.evaluation.mean.table
            self.held.assign(q)
            q.reset_step_sizes()


@dataclass(frozen=True, repr=False, kw_only=True)
class OffPolicyMonteCarlo(Learner):
    """Off-policy Monte Carlo control: the greedy policy's values, by weighted importance sampling.

    Going back from the end, it moves ``Q(S_t,A_t)`` towards ``G_t`` by ``W / C``, and stops at the
    first action that is not greedy (Sutton and Barto, section 5.7). It aims at ``q*``, but learns
    only from the tails of episodes, which is slow where they are long.

    Args:
        epsilon: The chance of a uniformly random action: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        on_cut: For a cut episode: "bootstrap" from the last state's value, "keep" it as if it had
            ended, or "drop" it.

    Raises:
        InputError: A setting is out of range.
    """

    epsilon: Epsilon = DEFAULT_EPSILON
    initial: Numbers = 0.0
    on_cut: OnCut = "bootstrap"

    multi_step = True
    learns_at_episode_end = True

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, alpha=1.0)
        behavior = builder.behavior(EpsilonGreedy(builder.rate(self.epsilon, builder.states)))
        rule = OffPolicyRule(
            q=q,
            mean=_weighted_mean(builder, q, builder.pairs),
            behavior=behavior,
            past=builder.trajectory(),
            on_cut=ON_CUT[self.on_cut],
        )
        return Agent(rule, behavior, q)


@compiled
class OffPolicyRule(NamedTuple):
    q: ActionValueFunction
    mean: WeightedMean
    behavior: ActingPolicy
    past: Trajectory  # whose ratios are 1 / b, since π changes as the episode is learned from
    on_cut: int

    def update(self, step: Step) -> None:
        q = self.q
        past = self.past
        past.remember(step, 1 / self.behavior.probability(q, step.state, step.pair))
        if not is_usable(step, self.on_cut):
            return
        bootstrap = q.max(step.next_state) if self.on_cut == BOOTSTRAP else 0.0
        past.sum_returns(step, bootstrap)
        log_weight = self.mean.empty_product()
        for t in range(step.time, -1, -1):
            visit = past.at(t)
            G = visit.reward
            self.mean.include(visit, G, log_weight)
            pi = q.greedy_share(U(visit.state), U(visit.pair))
            log_weight = self.mean.extend(log_weight, pi * visit.ratio)
            if log_weight == -np.inf:
                break
