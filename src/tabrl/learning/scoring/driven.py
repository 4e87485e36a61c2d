"""Scoring any policy on any source, as a method that the driver runs."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats, frozen
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.approximation.encoding import Encoding
from tabrl.learning.approximation.policy import LinearPolicy, linear_policy_in
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import FirstBest, Softmax
from tabrl.learning.components.linear import PlainWeights
from tabrl.learning.components.schedules import Constant
from tabrl.learning.following import Followed, Following, follow, notes_of
from tabrl.learning.methods.base import Agent
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.learning.scoring.plan import LEGS, Plan, Played
from tabrl.learning.scoring.streams import Stream, Words, driver_bits, move_to
from tabrl.learning.sources.base import Source
from tabrl.learning.transition import Step, faded
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy
from tabrl.model.simulator import Simulator


def config_of(plan: Plan, policy: UserInput) -> RunConfig:
    """Check a policy against the source, and fill in the discount and the limit on steps."""
    linear = linear_policy_in(policy)
    followed = Followed.of(plan.source, linear or policy, plan.max_episode_steps)
    if plan.average and (followed.steps or followed.source is not plan.source):
        raise InputError("Average reward has no horizon, and this model or policy has one.")
    return make_config(
        followed.source,
        Scoring(followed.steps, shared=plan, stream=Stream(plan.keys[0]), linear=linear),
        episodes=plan.episodes,
        max_episode_steps=followed.max_episode_steps,
        seed=plan.seed,
        policy=followed.policy,
        discount=1 if plan.average else plan.discount,
    )


def task_of(config: RunConfig) -> UserInput:
    """Return a run's source, from inside its ring if it has one."""
    source: Source = getattr(config.source, "task", config.source)
    return source


def drive(config: RunConfig) -> Played:
    """Play the episodes of ``config_of``, one after another."""
    scoring = cast(Scoring, config.method)
    generator = scoring.stream.generator
    task = task_of(config)
    if isinstance(scoring.shared.source, Simulator):
        task.new_generator = lambda seed: generator

    def after_seeding() -> None:
        with contextlib.suppress(AttributeError):  # only an environment has one to replace
            task.env.np_random = generator

    batch = follow(config, "Rolling out", after_seeding)
    unseen = 0
    if config.source.discovers and isinstance(config.policy, Policy) and config.policy.partial:
        unseen = _count_unseen(config.policy, batch.world.pairs())
    scorer = cast(Scorer, batch.agent.rule)
    cut = int(scorer.cut[0, 0])
    steps = int(batch.clock["steps"][0])
    return Played(
        totals=config.source.sign * scorer.totals[0],
        cut=cut,
        all_reached_limit=cut == config.budget and steps == cut * config.episode_limit,
        unseen_states=unseen,
        notes=notes_of(config),
    )


def _count_unseen(policy: Policy, reached: Pairs) -> int:
    """Return how many states with a choice a policy does not know. Raise if that is all of them."""
    with_choice = np.flatnonzero(reached.counts > 1)
    unseen = sum(reached.states[state] not in policy for state in with_choice)
    if unseen and unseen == len(with_choice):
        raise InputError(
            "The policy knows none of the states that were reached. Is it for this source?"
        )
    return unseen


@dataclass(frozen=True, repr=False, kw_only=True)
class Scoring(Following):
    """Adds up each episode's rewards."""

    shared: Plan
    stream: Stream
    linear: LinearPolicy | None  # the policy, if compiled code can follow it unaided

    needs_numbered_states = False

    def state_features(self) -> Encoding | None:
        return None if self.linear is None else self.linear.encoding

    def build(self, builder: AgentBuilder) -> Agent:
        _, warm_up, middle, _ = self.shared.edges(builder.job.episode_limit)
        scorer = Scorer(
            totals=builder.per_run((builder.job.budget, LEGS)),
            weight=builder.per_run(1),
            cut=builder.per_run(1),
            horizon=len(self.steps),
            warm_up=warm_up,
            middle=middle,
            keys=self.shared.keys,
            stream=self.stream.state[None],
        )
        if self.linear is None:
            return Agent(scorer, self.acting(builder), None)
        assert builder.representation is not None
        self.linear.check_acts_in(builder.representation.actions)
        weights = PlainWeights(frozen(self.linear.weights.T.astype(np.float64).ravel()))
        scores = builder.representation.values(builder, weights, Constant(1.0), per_pair=True)
        if not self.linear.is_softmax:
            return Agent(scorer, FirstBest(), scores)
        shares = builder.per_run(builder.world.most_actions)
        return Agent(scorer, Softmax(Constant(1.0), shares), scores)


@compiled
class Scorer(NamedTuple):
    """``G ← G + γ^t R``. It then moves the random streams to the numbers of the next step."""

    totals: Floats  # (episodes, LEGS)
    weight: Floats  # (1,) γ^t
    cut: Floats  # (1,) the number of episodes that stopped short
    horizon: int  # the step at which an episode is complete; 0 for none
    warm_up: int
    middle: int
    keys: Words  # (episodes,)
    stream: Words  # the state of the source's generator

    def update(self, step: Step) -> None:
        weight = self.weight[0] if step.time else 1.0
        leg = U(step.time >= self.warm_up) + U(step.time >= self.middle)
        self.totals[U(step.episode), leg] += weight * step.reward
        self.weight[0] = faded(weight, step.discount)
        if step.last and not step.terminated and step.time + 1 != self.horizon:
            self.cut[0] += 1

        next_episode = U(step.episode) + U(step.last)
        next_time = 0 if step.last else step.time + 1
        if next_episode < U(len(self.keys)):
            move_to(self.stream, self.keys[next_episode], next_time)
            step.rng.clock.bits = driver_bits(self.keys[next_episode], next_time)
