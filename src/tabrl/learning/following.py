"""Following a given policy, or one for each step of a horizon, for ``rollout`` and ``collect``."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import ActingPolicy, draw
from tabrl.learning.methods.base import Learner
from tabrl.learning.rng import Random
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.sources.growing import GrowingInstance
from tabrl.learning.state import Record
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policy import Policy


@dataclass(frozen=True, eq=False)
class Followed:
    """A policy argument, with the limit that it sets on an episode."""

    source: Any
    policy: Any  # for all steps, or for the first
    steps: tuple[Policy, ...]  # empty if one policy serves all steps
    max_episode_steps: float | None

    @staticmethod
    def of(source: Any, policy: Any, max_episode_steps: float | None) -> Followed:
        pairs = source.pairs if isinstance(source, MDP) else None
        steps = tuple(as_policy(step, pairs) for step in steps_of(policy, pairs))
        if isinstance(source, MDP) and source.horizon is not None:
            if max_episode_steps is None and not steps:
                max_episode_steps = source.horizon
            source = replace(source, horizon=None)  # the limit stands in for it
        if not steps:
            return Followed(source, policy, steps, max_episode_steps)
        if max_episode_steps is None:
            max_episode_steps = len(steps)
        if check_count("max_episode_steps", max_episode_steps) > len(steps):
            raise InputError(
                f"The policy has actions for {len(steps):,} steps, so max_episode_steps cannot be more than that.",
            )
        return Followed(source, steps[0], steps, max_episode_steps)


def notes_of(job: RunConfig) -> tuple[str, ...]:
    """Return what there is to say of a finished job's source and policy."""
    notes = list(job.source.notes)
    if job.source.model is not None:
        notes += job.source.model.notes
    if isinstance(job.policy, Policy):
        notes += job.policy.notes
    return tuple(dict.fromkeys(notes))


@dataclass(frozen=True, repr=False)
class Following(Learner):
    """A method that learns nothing, and only follows the job's policy or else these ``steps``."""

    steps: tuple[Policy, ...] = ()

    evaluates = True
    controls = False

    def acting(self, builder: AgentBuilder) -> ActingPolicy:
        if not self.steps:
            return builder.behavior()
        world = builder.world
        size = 8 * world.room_for_pairs * len(self.steps)
        check_memory(
            size,
            f"A policy for {len(self.steps):,} steps",
            "Use tabrl.evaluate, or a shorter horizon.",
        )
        if isinstance(world, GrowingInstance):
            weights = world.weights_by_step(self.steps)
        else:
            weights = np.zeros((world.room_for_pairs, len(self.steps)))
            for time, policy in enumerate(self.steps):
                weights[policy.taken, time] = 1 if policy.mix is None else policy.mix[policy.taken]
        return ByStep(frozen(weights), world.first, builder.clock)


@compiled
class ByStep(NamedTuple):
    """``π_t(a|s)``, where ``t`` counts the steps of the episode."""

    weights: Floats  # (pairs, steps)
    first: Indices
    clock: Record

    def choose(self, q: Any, state: int, rng: Random) -> int:
        first, end = span(self.first, state)
        return draw(self.weights[:, U(self.clock.time)], first, end, rng)

    def probability(self, q: Any, state: int, pair: int) -> float:
        return self.weights[pair, U(self.clock.time)]
