"""Monte Carlo methods: learn from the whole return ``G_t``, once an episode is over (Sutton and Barto, chapter 5).

A cut episode has no whole return. ``on_cut`` says what to do: "bootstrap" from the last state's value, "keep" it as
if it had ended, or "drop" it, which favours short episodes.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._core.validation import check_choice, check_count
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.components.exploration import (
    GREEDY,
    ActingPolicy,
    EpsilonGreedy,
    ExploringStarts,
    OnPolicy,
    Sampling,
)
from tabrl.learning.components.schedules import PerVisit, Schedule, check_schedule
from tabrl.learning.components.tabular import ActionValues, StateValues, Table, Visit
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.base import (
    DEFAULT_EPSILON,
    Agent,
    Control,
    Estimates,
    Learner,
    Prediction,
)
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

OnCut = Literal["bootstrap", "keep", "drop"]
ON_CUT = ("bootstrap", "keep", "drop")
BOOTSTRAP, DROP = ON_CUT.index("bootstrap"), ON_CUT.index("drop")
SAMPLE_MEAN = PerVisit()


@inline
def is_usable(step: Step, on_cut: int) -> bool:
    """Whether this step completes an episode to learn from."""
    return step.terminated or (step.last and on_cut != DROP)


@dataclass(frozen=True, repr=False, kw_only=True)
class MonteCarloPrediction(Prediction):
    """Monte Carlo prediction: a policy's state values or, with ``of="q"``, its action values.

    Moves each entry towards the returns that followed its "first" or "every" ``visit`` in an episode: to their mean,
    by default. When another policy acts, ``importance`` is "weighted" (``Σ W G / Σ W``: biased, and far steadier) or
    "ordinary" (``Σ W G / N``).
    """

    alpha: float | Schedule = SAMPLE_MEAN
    of: Literal["v", "q"] = "v"
    visit: Literal["first", "every"] = "first"
    importance: Literal["weighted", "ordinary"] = "weighted"
    on_cut: OnCut = "bootstrap"

    multi_step = True
    learns_at_episode_end = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("of", self.of, ("v", "q"))
        check_choice("visit", self.visit, ("first", "every"))
        check_choice("importance", self.importance, ("weighted", "ordinary"))
        check_choice("on_cut", self.on_cut, ON_CUT)

    def build(self, builder: "AgentBuilder") -> Agent:
        table = (builder.state_values if self.of == "v" else builder.action_values)(
            self.initial, self.alpha
        )
        sampling, behavior = builder.sampling()
        mean: Any = OrdinaryMean(table)
        if builder.job.off_policy and self.importance == "weighted":
            if self.alpha != SAMPLE_MEAN:
                raise InputError(
                    'Weighted importance sampling sets its own steps. Drop alpha, or use importance="ordinary".'
                )
            mean = weighted_mean(builder, table)
        return Agent(_rule(builder, self, mean, sampling), behavior, table)

    def read(self, agent: Agent, builder: "AgentBuilder") -> Estimates:
        return Estimates(**{self.of: agent.export()})


def _rule(builder: "AgentBuilder", method: Any, mean: Any, sampling: Sampling) -> MonteCarloRule:
    table = mean.table
    seen = builder.per_run(table.values.shape[1] * (method.visit == "first"), np.int64)
    outlook = (
        StateOutlook(table)
        if isinstance(table, StateValues)
        else ActionOutlook(table, sampling.target)
    )
    return MonteCarloRule(
        mean, outlook, sampling, builder.memory(), seen, ON_CUT.index(method.on_cut)
    )


@compiled
class MonteCarloRule(NamedTuple):
    mean: Any  # OrdinaryMean or WeightedMean
    outlook: Any  # StateOutlook or ActionOutlook
    sampling: Sampling
    past: Trajectory
    seen: Integers  # for first visits, the last episode to visit each entry, from 1; for every visit, empty
    on_cut: int

    def update(self, step: Step) -> None:
        past, table = self.past, self.mean.table
        past.remember(step, self.sampling.ratio(table, step.state, step.pair))
        if not is_usable(step, self.on_cut):
            return
        past.sum_returns(
            step, self.outlook.value(step.next_state) if self.on_cut == BOOTSTRAP else 0.0
        )
        later = self.mean.empty_product()
        for t in range(step.time, -1, -1):  # each moment's ratio becomes its return's weight W
            visit = past.at(t)
            with_own = self.mean.extend(later, visit.ratio)
            visit.ratio, later = self.outlook.weight(with_own, later), with_own
        for t in range(step.time + 1):
            visit = past.at(t)
            if len(self.seen):
                if self.seen[table.entry(visit)] > step.episode:
                    continue
                self.seen[table.entry(visit)] = step.episode + 1
            self.mean.include(visit, visit.reward, visit.ratio)


@compiled
class StateOutlook(NamedTuple):
    """What differs for ``V``: it bootstraps from itself, and ``W = ρ_{t:T−1}``."""

    v: StateValues

    def value(self, state: int) -> float:
        return self.v.get(state)

    def weight(self, with_own: float, later: float) -> float:
        return with_own


@compiled
class ActionOutlook(NamedTuple):
    """What differs for ``Q``: it bootstraps from its mean under the policy, and ``W = ρ_{t+1:T−1}``."""

    q: ActionValues
    target: ActingPolicy

    def value(self, state: int) -> float:
        return self.target.expected(self.q, state)

    def weight(self, with_own: float, later: float) -> float:
        return later


@compiled
class OrdinaryMean(NamedTuple):
    """Moves an entry towards ``W G``."""

    table: Table

    def empty_product(self) -> float:
        return 1.0

    def extend(self, weight: float, ratio: float) -> float:
        return weight * ratio

    def include(self, visit: Visit, G: float, weight: float) -> None:
        self.table.move(visit, weight * G)


@compiled
class WeightedMean(NamedTuple):
    """``C ← C + W``, then ``X ← X + (W / C) (G − X)``. Weights are logarithms, so no product of ratios overflows."""

    table: Table
    totals: Floats  # log C

    def empty_product(self) -> float:
        return 0.0

    def extend(self, weight: float, ratio: float) -> float:
        return weight + math.log(ratio) if ratio > 0 and weight > -np.inf else -np.inf

    def include(self, visit: Visit, G: float, weight: float) -> None:
        if weight > -np.inf:
            entry = self.table.entry(visit)
            old, gap = self.table.get(entry), weight - self.totals[entry]
            lesser = math.exp(-abs(gap))  # the smaller of W and C, over the larger
            self.totals[entry] = (weight if gap > 0 else self.totals[entry]) + math.log(1 + lesser)
            self.table.put(visit, old + (1 if gap > 0 else lesser) / (1 + lesser) * (G - old))


def weighted_mean(builder: "AgentBuilder", table: Table) -> WeightedMean:
    return WeightedMean(table, builder.per_run(table.values.shape[1]) - np.inf)


@dataclass(frozen=True, repr=False, kw_only=True)
class MonteCarloControl(Control):
    """On-policy Monte Carlo control: follow ``Q`` for an episode, then move it towards the returns.

    A fixed ``epsilon`` aims at the best ε-soft policy and a GLIE schedule at ``q*``. ``exploring_starts`` begins each
    episode at a random state and action of a model, and is then greedy unless ``epsilon`` is given. ``batch`` holds
    the policy for that many episodes, evaluates it from fresh counts, and only then improves it.
    """

    alpha: float | Schedule = SAMPLE_MEAN
    visit: Literal["first", "every"] = "first"
    exploring_starts: bool = False
    batch: int | None = None
    on_cut: OnCut = "bootstrap"

    off_policy, multi_step = False, True
    learns_at_episode_end = True

    def starts_anywhere(self) -> bool:
        return self.exploring_starts

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("visit", self.visit, ("first", "every"))
        check_choice("on_cut", self.on_cut, ON_CUT)
        if self.batch is not None:
            check_count("batch", self.batch)
            if self.alpha != SAMPLE_MEAN:
                raise InputError("batch evaluates each policy by sample means. Leave alpha out.")

    def exploration(self, builder: "AgentBuilder") -> ActingPolicy:
        if self.exploring_starts and self.temperature is None and self.epsilon == DEFAULT_EPSILON:
            return GREEDY
        return super().exploration(builder)

    def build(self, builder: "AgentBuilder") -> Agent:
        q, policy = builder.action_values(self.initial, self.alpha), self.exploration(builder)
        behavior = ExploringStarts(policy, builder.clock) if self.exploring_starts else policy
        rule = _rule(builder, self, OrdinaryMean(q), OnPolicy(policy))
        if self.batch is None:
            return Agent(rule, behavior, q)
        if self.batch > builder.job.budget:
            raise InputError(
                f"batch={self.batch} is more than the whole budget, so the policy would never improve."
            )
        held = builder.action_values(self.initial, 1.0)
        return Agent(BatchRule(rule, held, int(self.batch)), behavior, held)


@compiled
class BatchRule(NamedTuple):
    evaluation: MonteCarloRule
    held: ActionValues  # what the policy follows during a batch
    episodes: int

    def update(self, step: Step) -> None:
        self.evaluation.update(step)
        if step.last and (step.episode + 1) % self.episodes == 0:
            q = self.evaluation.mean.table
            for state in range(U(len(q.ranks.rows))):
                first, end = q.span(state)
                for pair in range(first, end):
                    self.held.values[pair], q.alpha.entries[pair].visits = q.get(pair), 0
                if end > first:
                    self.held.ranks.rank(self.held, state)


@dataclass(frozen=True, repr=False, kw_only=True)
class OffPolicyMonteCarlo(Learner):
    """Off-policy Monte Carlo control: the greedy policy's values, by weighted importance sampling.

    Going back from the end, it moves ``Q(S_t,A_t)`` towards ``G_t`` by ``W / C``, and stops at the first action that
    is not greedy. So it learns only from the tails of episodes, which is slow where they are long.
    """

    epsilon: float | Schedule = DEFAULT_EPSILON
    initial: Any = 0.0
    on_cut: OnCut = "bootstrap"

    multi_step = True
    learns_at_episode_end = True

    def __post_init__(self) -> None:
        check_schedule("epsilon", self.epsilon, 1)
        check_choice("on_cut", self.on_cut, ON_CUT)

    def build(self, builder: "AgentBuilder") -> Agent:
        q = builder.action_values(self.initial, 1.0)
        behavior = builder.behavior(EpsilonGreedy(builder.rate(self.epsilon, builder.states)))
        rule = OffPolicyRule(
            q, weighted_mean(builder, q), behavior, builder.memory(), ON_CUT.index(self.on_cut)
        )
        return Agent(rule, behavior, q)


@compiled
class OffPolicyRule(NamedTuple):
    q: ActionValues
    mean: WeightedMean
    behavior: ActingPolicy
    past: Trajectory
    on_cut: int

    def update(self, step: Step) -> None:
        q, past = self.q, self.past
        past.remember(step, 1 / self.behavior.probability(q, step.state, step.pair))
        if is_usable(step, self.on_cut):
            past.sum_returns(step, q.max(step.next_state) if self.on_cut == BOOTSTRAP else 0.0)
            W = self.mean.empty_product()
            for t in range(step.time, -1, -1):
                visit = past.at(t)
                self.mean.include(visit, visit.reward, W)
                W = self.mean.extend(W, q.greedy_share(U(visit.state), U(visit.pair)) * visit.ratio)
                if -np.inf == W:
                    break
