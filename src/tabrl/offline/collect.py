"""Make a log by following a policy."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl.errors import InputError
from tabrl.inlined import compiled
from tabrl.learning.batch import Batch
from tabrl.learning.clock import Record, ask_for_room, record
from tabrl.learning.exploration import Acting
from tabrl.learning.following import Followed, Following, notes_of
from tabrl.learning.job import make_job
from tabrl.learning.kit import Kit
from tabrl.learning.ledger import Ledger
from tabrl.learning.method import Agent
from tabrl.learning.sources.discovery import OpenSource, unite
from tabrl.learning.step import Step
from tabrl.model.log import Log
from tabrl.primitives import U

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
        raise InputError("collect needs a model, environment or simulator, a policy, and episodes= or steps=.")
    followed = Followed.of(source, policy, max_episode_steps)
    job = make_job(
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

    return Ledger(job, range(1)).run(work, 1, "Collecting")[0]


@dataclass(frozen=True, repr=False)
class Recording(Following):
    """Writes each step down."""

    def build(self, kit: Kit) -> Agent:
        size = kit.job.budget + 1 if kit.job.by_steps else max(kit.spare, 2 * int(kit.clock["steps"].max()) + 1)
        rows = kit.per_run(size, ROW)
        behavior = self.acting(kit)
        return Agent(Recorder(rows, behavior, kit.clock), behavior, None)


@compiled
class Recorder(NamedTuple):
    rows: NDArray[Any]
    behavior: Acting
    clock: Record

    def update(self, step: Step) -> None:
        row = self.rows[U(self.clock.steps)]
        row.pair, row.reward, row.next_state = step.pair, step.reward, step.arrival
        row.terminated, row.last = step.terminated, step.last
        row.chance = self.behavior.probability(None, step.state, step.pair)
        if self.clock.steps + 1 == len(self.rows):
            ask_for_room(self.clock)
