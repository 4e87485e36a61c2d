"""Make a log by following a policy."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import ActingPolicy
from tabrl.learning.following import Followed, Following, notes_of
from tabrl.learning.methods.base import Agent
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import make_config
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.sources.growing import OpenSource, unite
from tabrl.learning.state import Record, ask_for_room, record
from tabrl.learning.transition import Step
from tabrl.model.log import Log

ROW = record(reward="f8", chance="f8", pair="u4", next_state="u4", terminated="?", last="?")


def collect(
    source: Any,
    policy: Any,
    *,
    episodes: float | None = None,
    steps: float | None = None,
    seed: int | None = None,
    max_episode_steps: float | None = None,
) -> Log:
    """Follow a policy on a model, a Gymnasium environment or a ``Simulator``, and log every step.

    Args:
        source: Where to act.
        policy: Any policy argument. The log records the probability that it gave to each action taken. One from
            ``solve(horizon=…)`` is followed step by step, and its episodes are cut at the horizon.
        episodes: How many episodes to log.
        steps: Or how many steps, in which case the last episode may be cut.
        seed: It decides every draw.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of a larger model.

    Returns:
        The log.

    Raises:
        InputError: The policy does not fit the source, or no amount is given.
    """
    if isinstance(source, Log) or policy is None or (episodes is None and steps is None):
        raise InputError(
            "collect needs a model, environment or simulator, a policy, and episodes= or steps=."
        )
    followed = Followed.of(source, policy, max_episode_steps)
    job = make_config(
        followed.source,
        Recording(followed.steps),
        episodes=episodes,
        steps=steps,
        max_episode_steps=followed.max_episode_steps,
        seed=seed,
        policy=followed.policy,
        discount=getattr(source, "discount", 1) or 0,
    )

    def work(batch: Batch, _: slice) -> Log:
        batch.advance(0)
        rows, own = batch.agent.rule.rows[0, : batch.clock["steps"][0]], batch.world.pairs()
        rows["last"][-1] = True
        states, position = own.states, np.arange(len(own.states))
        if isinstance(job.source, OpenSource):
            united, [(position, _)] = unite(job.source, [own])
            states = united.states
        return Log.from_codes(
            states,
            own.actions,
            state=position[own.state][rows["pair"]],
            action=own.action[rows["pair"]],
            reward=rows["reward"],
            next_state=position[rows["next_state"]],
            terminated=rows["terminated"],
            first_row=np.insert(np.flatnonzero(rows["last"]) + 1, 0, 0),
            behavior_prob=rows["chance"],
            in_costs=job.source.sign < 0,
            notes=notes_of(job),
        )

    return RunScheduler(job, range(1)).run(work, 1, "Collecting")[0]


@dataclass(frozen=True, repr=False)
class Recording(Following):
    """Writes each step down."""

    def build(self, builder: AgentBuilder) -> Agent:
        size = (
            builder.job.budget + 1
            if builder.job.by_steps
            else max(builder.spare, 2 * int(builder.clock["steps"].max()) + 1)
        )
        rows = builder.per_run(size, ROW)
        behavior = self.acting(builder)
        return Agent(Recorder(rows, behavior, builder.clock), behavior, None)


@compiled
class Recorder(NamedTuple):
    rows: NDArray[Any]
    behavior: ActingPolicy
    clock: Record

    def update(self, step: Step) -> None:
        row = self.rows[U(self.clock.steps)]
        row.pair, row.reward, row.next_state = step.pair, step.reward, step.arrival
        row.terminated, row.last = step.terminated, step.last
        row.chance = self.behavior.probability(None, step.state, step.pair)
        if self.clock.steps + 1 == len(self.rows):
            ask_for_room(self.clock)
