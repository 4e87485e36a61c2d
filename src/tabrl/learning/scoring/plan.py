"""What the policies of one call share, and how their rewards are counted."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from tabrl._core import statistics
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl.errors import InputError
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.scoring.results import Rollouts
from tabrl.learning.scoring.streams import Words, episode_keys
from tabrl.model.mdp import MDP

# Of an episode: its warm-up, and the two halves of the rest. A return has no warm-up, and is all in
# the last leg but for the steps within the time limit of a model's environment.
LEGS = 3
WARM_UP_SHARE = 10  # one step in so many, which widens an interval by 5%
DRIFT_RISK = 0.01  # that a call says that rewards drift, when they do not

type Edges = tuple[int, int, int, int]  # the times at which the legs begin, and the last one ends


class Played(NamedTuple):
    """The episodes of one policy."""

    totals: Floats  # (episodes, LEGS) the discounted rewards, in the source's units
    cut: int  # how many stopped short of their end
    all_reached_limit: bool
    unseen_states: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """The arguments of ``rollout`` but for the policies."""

    source: UserInput
    episodes: int
    discount: float | None
    max_episode_steps: float | None
    average: bool
    warm_up: int | None
    seed: int
    policies: int  # how many follow it

    @functools.cached_property
    def keys(self) -> Words:
        return episode_keys(self.seed, self.episodes)

    @property
    def time_limit(self) -> int:
        """The step at which a model's environment would cut an episode; 0 for none."""
        return (self.source.time_limit or 0) if isinstance(self.source, MDP) else 0

    def edges(self, limit: int) -> Edges:
        """Return the legs of episodes that are cut at a limit."""
        if not self.average:
            return 0, 0, min(self.time_limit, limit), limit
        warm_up = limit // WARM_UP_SHARE if self.warm_up is None else self.warm_up
        if warm_up + 2 > limit:
            raise InputError(
                f"A warm-up of {warm_up:,} steps leaves fewer than two of an episode's {limit:,} "
                "to count. Raise max_episode_steps=."
            )
        return 0, warm_up, (warm_up + limit) // 2, limit

    def result(self, config: RunConfig, played: Played) -> Rollouts:
        _, warm_up, middle, limit = self.edges(config.episode_limit)
        _, early, late = played.totals.T
        returns = early + late + 0.0
        notes = played.notes
        if self.average:
            if not played.all_reached_limit:
                raise InputError(
                    f"average=True is for tasks that go on, and an episode was over within "
                    f"{limit:,} steps. Have the task start again by itself, keep "
                    "max_episode_steps= within its own time limit, or count totals with discount=1."
                )
            returns /= limit - warm_up
            halves = early / (middle - warm_up), late / (limit - middle)
            if statistics.paired(*halves, DRIFT_RISK / self.policies).sign:
                notes += (
                    f"The mean moves from {halves[0].mean():.5g} to {halves[1].mean():.5g} between "
                    "the halves of the steps counted, so it is not yet that of the long run. Raise "
                    "warm_up= and max_episode_steps=.",
                )
        elif self.time_limit and late.any():
            notes += (
                f"The environment stops at {middle:,} steps, and its model does not. Within those "
                f"steps the value is {early.mean():.5g}. To stop there, give "
                f"max_episode_steps={middle} (--max-episode-steps {middle}).",
            )
        return Rollouts(
            returns=returns,
            discount=config.discount,
            cut_episodes=0 if self.average else played.cut,
            unseen_states=played.unseen_states,
            seed=self.seed,
            notes=notes,
            counted_steps=(warm_up, limit) if self.average else None,
        )
