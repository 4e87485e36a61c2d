"""The one loop that runs every rule on every source. It returns often, and resumes from the runs' clocks."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tabrl.arrays import Integers
from tabrl.compiled import inline, kernel
from tabrl.learning.clock import Random, Record, Step, U
from tabrl.learning.curves import Curves
from tabrl.learning.intrinsics import of_run

NEVER = 2**62


class Plan(NamedTuple):
    checkpoints: Integers  # rising counts of steps or episodes; the last is the budget
    by_steps: bool
    episode_limit: int
    discount: float


class Runs(NamedTuple):
    """A batch of runs."""

    agent: Any
    source: Any
    curves: Curves
    clock: NDArray[Any]


@kernel(_nrt=False)
def drive(runs: Runs, plan: Plan, begin: int, until: int, quota: int) -> int:
    """Advance each run from ``begin`` to checkpoint ``until``.

    Return early, with the number of the run to go on from, after ``quota`` steps or when a run needs Python: to grow
    a table, or to plan.
    """
    for number in range(begin, len(runs.clock)):
        run = of_run(runs, U(number))
        clock = run.clock
        while clock.checkpoint <= until:
            if quota <= 0 or clock.crowded or clock.steps == clock.pause:
                return number
            due, before = plan.checkpoints[clock.checkpoint], clock.steps
            clock.stop_steps = min(before + quota, clock.pause, due if plan.by_steps else NEVER)
            clock.stop_episodes = NEVER if plan.by_steps else due
            advance(run.agent, run.source, run.curves, clock, plan)
            quota -= clock.steps - before
            if (clock.steps if plan.by_steps else clock.episodes) == due:
                run.curves.add_checkpoint(clock)
    return len(runs.clock)


@inline
def advance(agent: Any, source: Any, curves: Curves, clock: Record, plan: Plan) -> None:
    """Step one run until its clock says stop."""
    rng, state, pair = Random(clock), clock.state, clock.pair
    looks_ahead = agent.looks_ahead is not None
    while clock.steps < clock.stop_steps:
        time = clock.time
        if time == 0:
            state = source.begin_episode(rng)
        if time == 0 or not looks_ahead:
            pair = agent.behavior.choose(agent.table, state, rng)

        reward, arrival, terminated, cut = source.take(pair, rng)
        last = terminated | cut | (time + 1 == plan.episode_limit)
        next_state, next_pair = state if terminated else arrival, pair
        if looks_ahead and not terminated:
            next_pair = agent.behavior.choose(agent.table, next_state, rng)
        discount = 0.0 if terminated else plan.discount
        agent.rule.update(
            Step(
                state,
                pair,
                reward,
                discount,
                next_state,
                next_pair,
                arrival,
                terminated,
                last,
                time,
                clock.episodes,
                rng,
            )
        )

        state, pair = next_state, next_pair
        clock.steps, clock.time, clock.earned = clock.steps + 1, time + 1, clock.earned + reward
        if last:
            curves.add_episode(clock)
            clock.episodes, clock.cut = clock.episodes + 1, clock.cut + (not terminated)
            clock.reward, clock.earned, clock.time = clock.reward + clock.earned, 0.0, 0
            if clock.episodes == clock.stop_episodes:
                break
    clock.state, clock.pair = state, pair
