"""Make a log by following a policy."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.following import Followed, Following, follow, notes_of
from tabrl.learning.methods.base import Agent
from tabrl.learning.protocols import ActingPolicy
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.learning.state import Record, ask_for_room, record
from tabrl.learning.transition import Step
from tabrl.model.log import Log
from tabrl.model.mdp import MDP

ROW = record(reward="f8", behavior_prob="f8", pair="u4", next_state="u4", terminated="?", last="?")


def collect(
    source: UserInput,
    policy: UserInput,
    *,
    episodes: float | None = None,
    steps: float | None = None,
    seed: int | None = None,
    max_episode_steps: float | None = None,
) -> Log:
    """Follow a policy, and log every step.

    Args:
        source: An ``MDP``, a Gymnasium environment or a ``Simulator``.
        policy: Any policy argument. One from ``solve(horizon=…)`` is followed step by step, and
            its episodes are cut at the horizon.
        episodes: How many episodes to log.
        steps: Or how many steps, in which case the last episode may be cut.
        seed: It decides every draw.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of a
            larger model.

    Returns:
        The log, with the probability that the policy gave to each action taken.

    Raises:
        InputError: The policy does not fit the source, or no amount is given.
    """
    if isinstance(source, Log) or policy is None or (episodes is None and steps is None):
        raise InputError(
            "collect needs a model, environment or simulator, a policy, and episodes= or steps=."
        )
    followed = Followed.of(source, policy, max_episode_steps)
    # A run needs a discount, though a log has no use for one. A model's own spares copying it.
    discount = source.discount if isinstance(source, MDP) else None
    config = make_config(
        followed.source,
        Recording(followed.steps),
        episodes=episodes,
        steps=steps,
        max_episode_steps=followed.max_episode_steps,
        seed=seed,
        policy=followed.policy,
        discount=1 if discount is None else discount,
    )
    return _log_of(config, follow(config, "Collecting"))


def _log_of(config: RunConfig, batch: Batch) -> Log:
    """Return the steps that a finished run has recorded."""
    recorder = cast(Recorder, batch.agent.rule)
    rows = recorder.rows[0, : batch.clock["steps"][0]]
    rows["last"][-1] = True  # the budget may have cut that episode
    episode_ends = np.flatnonzero(rows["last"]) + 1
    own = batch.world.pairs()
    pairs, [places] = config.source.unite([own])
    return Log.from_codes(
        pairs.states,
        pairs.actions,
        state=places.states[own.state][rows["pair"]],
        action=own.action[rows["pair"]],
        reward=rows["reward"],
        next_state=places.states[rows["next_state"]],
        terminated=rows["terminated"],
        first_row=np.insert(episode_ends, 0, 0),
        behavior_prob=rows["behavior_prob"],
        in_costs=config.source.sign < 0,
        notes=notes_of(config),
    )


@dataclass(frozen=True, repr=False)
class Recording(Following):
    """Writes each step down."""

    def build(self, builder: AgentBuilder) -> Agent:
        if builder.job.by_steps:
            room = builder.job.budget + 1  # so that it is never full
        else:
            steps_so_far = int(builder.clock["steps"].max())
            room = max(builder.spare, 2 * steps_so_far + 1)
        rows = builder.per_run(room, ROW)
        behavior = self.acting(builder)
        return Agent(Recorder(rows, behavior, builder.clock), behavior, None)


@compiled
class Recorder(NamedTuple):
    """Fills a row for each step, and asks for more when it has filled the last."""

    rows: AnyArray
    behavior: ActingPolicy
    clock: Record

    def update(self, step: Step) -> None:
        row = self.rows[U(self.clock.steps)]
        row.pair = step.pair
        row.behavior_prob = self.behavior.probability(None, step.state, step.pair)
        row.reward = step.reward
        row.next_state = step.arrival
        row.terminated = step.terminated
        row.last = step.last
        if self.clock.steps + 1 == len(self.rows):
            ask_for_room(self.clock)
