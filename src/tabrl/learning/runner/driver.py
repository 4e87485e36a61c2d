"""The one loop that runs every rule on every source. It returns often, and resumes from the runs' clocks."""

from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import Integers
from tabrl._jit.decorators import inline
from tabrl._jit.intrinsics import of_run
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.methods.base import StoppingRule
from tabrl.learning.rng import Random
from tabrl.learning.runner.curves import Curves
from tabrl.learning.runner.prefetch import Prefetcher
from tabrl.learning.state import NEVER, Record
from tabrl.learning.transition import Step

LANES = 16  # runs that take turns, on a source too large for the processor's cache
# The reward, the state entered, and whether the episode ended or was cut.
Outcome = tuple[float, int, bool, bool]


class LoopSettings(NamedTuple):
    checkpoints: Integers  # rising counts of steps or episodes; the last is the budget
    by_steps: bool
    episode_limit: int
    discount: float
    prefetcher: Prefetcher | None  # given to step `LANES` runs in turn; None compiles that out


class Runs(NamedTuple):
    """A batch of runs."""

    agent: Any
    source: Any
    curves: Curves
    clock: Any  # an array of clocks or, after `of_run`, one record


@kernel(_nrt=False)
def drive(runs: Runs, plan: LoopSettings, begin: int, until: int, quota: int) -> int:
    """Advance each run from ``begin`` to checkpoint ``until``.

    Return early, with the number of the run to go on from, after ``quota`` steps or when a run needs Python: to grow
    a table, to coarsen its curves, or to plan.
    """
    lanes = 1 if plan.prefetcher is None else LANES
    for low in range(begin - begin % lanes, len(runs.clock), lanes):
        group, busy = range(U(low), U(min(low + lanes, len(runs.clock)))), lanes
        while busy:
            busy = 0
            for number in group:
                clock, curves = runs.clock[number], of_run(runs.curves, number)
                if set_stops(clock, curves, plan, until, quota // lanes + 1):
                    if (
                        quota <= 0
                        or clock.crowded
                        or clock.steps == clock.pause
                        or curves.is_full(clock)
                    ):
                        return np.int64(number)  # type: ignore[return-value]
                    busy += 1
            if busy:
                quota -= advance(runs, group, plan, plan.prefetcher)
    return len(runs.clock)


@inline
def set_stops(
    clock: Record, curves: Curves, plan: LoopSettings, until: int, most_steps: int
) -> bool:
    """Record a checkpoint that the run has reached, and say where it next stops. Return whether it goes on at all."""
    done = clock.steps if plan.by_steps else clock.episodes
    if clock.checkpoint <= until and done == plan.checkpoints[clock.checkpoint]:
        curves.add_checkpoint(clock)
    if clock.checkpoint > until:
        clock.stop_steps = 0
        return False
    due = plan.checkpoints[clock.checkpoint]
    clock.stop_steps = min(clock.steps + most_steps, clock.pause, due if plan.by_steps else NEVER)
    clock.stop_episodes = NEVER if plan.by_steps else due
    return True


@inline
def advance(runs: Runs, group: range, plan: LoopSettings, prefetcher: Prefetcher | None) -> int:
    """Step some runs until their clocks say stop, and return the steps taken."""
    if prefetcher is None:
        run = of_run(runs, group.start)
        clock = run.clock
        state, pair, before = clock.state, clock.pair, clock.steps
        while clock.steps < clock.stop_steps:
            state, pair = act(run, state, pair)
            state, pair = update(run, plan, state, pair, run.source.take(pair, Random(clock)))
        clock.state, clock.pair = state, pair
        return clock.steps - before

    # Each stage is taken in all runs before the next, so that they wait for memory at the same time.
    taken, before = 0, -1
    while taken > before:
        before = taken
        for number in group:
            c = runs.clock[number]
            if c.steps < c.stop_steps:
                c.state, c.pair = act(of_run(runs, number), c.state, c.pair)
                prefetcher.of_pair(runs.source, number, c.pair)
        for number in group:
            c = runs.clock[number]
            if c.steps < c.stop_steps:
                c.paid, c.arrival, c.terminated, c.truncated = of_run(runs.source, number).take(
                    c.pair, Random(c)
                )
                prefetcher.of_state(number, c.arrival)
                if len(group) == 1:
                    prefetcher.of_all_pairs(runs.source, number, c.arrival)
        for number in group:
            c = runs.clock[number]
            if c.steps < c.stop_steps:
                outcome, taken = (c.paid, c.arrival, c.terminated, c.truncated), taken + 1
                c.state, c.pair = update(of_run(runs, number), plan, c.state, c.pair, outcome)
    return taken


@inline
def act(run: Runs, state: int, pair: int) -> tuple[int, int]:
    """Return the state and the pair to take in it, at the start of an episode if the last is over."""
    agent, source, _, clock = run
    if clock.time == 0:
        state = source.begin_episode(Random(clock))
    if clock.time == 0 or agent.looks_ahead is None:
        pair = agent.behavior.choose(agent.table, state, Random(clock))
    return state, pair


@inline
def update(
    run: Runs, plan: LoopSettings, state: int, pair: int, outcome: Outcome
) -> tuple[int, int]:
    """Give the rule its step and keep count. Return the next state and, for a rule that looks ahead, its pair."""
    (agent, _, curves, clock), (reward, arrival, terminated, cut) = run, outcome
    rng, time = Random(clock), clock.time
    last, discount = (
        terminated | cut | (time + 1 == plan.episode_limit),
        0.0 if terminated else plan.discount,
    )
    last |= gives_up(agent.stopping_rule, state, time)
    next_state, next_pair = state if terminated else arrival, pair
    if agent.looks_ahead is not None and not terminated:
        next_pair = agent.behavior.choose(agent.table, next_state, rng)
    transition = state, pair, reward, discount, next_state, next_pair, arrival
    agent.rule.update(Step(*transition, terminated, last, time, clock.episodes, rng))

    clock.steps, clock.time, clock.earned = clock.steps + 1, time + 1, clock.earned + reward
    if last:
        curves.add_episode(clock)
        clock.episodes, clock.cut = clock.episodes + 1, clock.cut + (not terminated)
        clock.reward, clock.earned, clock.time = clock.reward + clock.earned, 0.0, 0
        if clock.episodes == clock.stop_episodes:
            clock.stop_steps = 0
    return arrival, next_pair


@inline
def gives_up(rule: StoppingRule | None, state: int, time: int) -> bool:
    """Whether the method cuts the episode after this step. Without a rule, this is compiled out."""
    if rule is None:
        return False
    return rule.gives_up(state, time)
