"""Following a given policy, or one for each step of a horizon, for ``rollout`` and ``collect``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats, Indices
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import draw
from tabrl.learning.methods.base import Learner
from tabrl.learning.protocols import ActingPolicy, AgentValues
from tabrl.learning.rng import Random
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.state import Record
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policy import Policy


@dataclass(frozen=True, eq=False)
class Followed:
    """A source and a policy argument, with the limit that their horizons set on an episode."""

    source: UserInput
    policy: UserInput  # for all steps, or for the first
    steps: tuple[Policy, ...]  # empty if one policy serves all steps
    max_episode_steps: float | None

    @classmethod
    def of(cls, source: UserInput, policy: UserInput, max_episode_steps: float | None) -> Self:
        pairs = source.pairs if isinstance(source, MDP) else None
        steps = tuple(as_policy(step, pairs) for step in steps_of(policy, pairs))
        if isinstance(source, MDP) and source.horizon is not None:
            if max_episode_steps is None and not steps:
                max_episode_steps = source.horizon
            source = replace(source, horizon=None)  # the limit stands in for it
        if not steps:
            return cls(source, policy, steps, max_episode_steps)
        if max_episode_steps is None:
            max_episode_steps = len(steps)
        if check_count("max_episode_steps", max_episode_steps) > len(steps):
            raise InputError(
                f"The policy has actions for {len(steps):,} steps, so max_episode_steps cannot be "
                "more than that."
            )
        return cls(source, steps[0], steps, max_episode_steps)


def follow(
    config: RunConfig, description: str, when_built: Callable[[], None] = lambda: None
) -> Batch:
    """Take one run to the end of its budget, showing progress under a description."""

    def finished(batch: Batch, rows: slice) -> Batch:
        when_built()
        batch.advance(0)  # to its only checkpoint
        return batch

    [batch] = RunScheduler(config, range(1)).run(finished, 1, description)
    return batch


def notes_of(config: RunConfig) -> tuple[str, ...]:
    """Return what there is to say of a finished run's source and policy."""
    notes = config.source.notes
    if isinstance(config.policy, Policy):
        notes += config.policy.notes
    return tuple(dict.fromkeys(notes))


@dataclass(frozen=True, repr=False)
class Following(Learner):
    """A method that learns nothing, and only follows ``policy=`` or else these ``steps``."""

    steps: tuple[Policy, ...] = ()

    evaluates = True
    controls = False

    def acting(self, builder: AgentBuilder) -> ActingPolicy:
        if not self.steps:
            return builder.behavior()
        instance = builder.world
        size = 8 * instance.room_for_pairs * len(self.steps)
        remedy = "Use tabrl.evaluate, or a shorter horizon."
        check_memory(size, f"A policy for {len(self.steps):,} steps", remedy)
        return ByStep(instance.weights_by_step(self.steps), instance.first, builder.clock)


@compiled
class ByStep(NamedTuple):
    """``π_t(a|s)``, where ``t`` counts the steps of the episode."""

    weights: Floats  # (pairs, steps)
    first: Indices
    clock: Record

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        first, end = span(self.first, state)
        return draw(self.weights[:, U(self.clock.time)], first, end, rng)

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        return self.weights[pair, U(self.clock.time)]
