"""The one loop that runs every rule on every source.

It returns often, and resumes from the runs' clocks.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Integers
from tabrl._jit.decorators import inline
from tabrl._jit.intrinsics import of_run
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.approximation.divergence import note_reward
from tabrl.learning.methods.base import Agent
from tabrl.learning.protocols import Environment, StoppingRule
from tabrl.learning.rng import Random
from tabrl.learning.runner.curves import Curves
from tabrl.learning.runner.prefetch import Prefetchable, Prefetcher
from tabrl.learning.state import NEVER, Record
from tabrl.learning.transition import Step

# Runs that take turns, on a source too large for the processor's cache. More of them overlap more
# waits for memory, and need more of the cache themselves.
LANES = 16

# The reward, the state entered, and whether the episode terminated or was truncated.
type Outcome = tuple[float, int, bool, bool]


class LoopSettings(NamedTuple):
    checkpoints: Integers  # rising counts of steps or episodes; the last is the budget
    by_steps: bool
    episode_limit: int
    discount: float
    prefetcher: Prefetcher | None  # given to step `LANES` runs in turn; None compiles that out


class Runs(NamedTuple):
    """A batch of runs or, after ``of_run``, one of them."""

    agent: Agent
    source: Environment
    curves: Curves
    clock: Record  # for a batch, an array of them


@kernel(_nrt=False)
def drive(runs: Runs, settings: LoopSettings, begin: int, until: int, quota: int) -> int:
    """Advance each run from ``begin`` to checkpoint ``until``.

    Return early, with the number of the run to go on from, after ``quota`` steps or when a run
    needs Python: to grow a table, or to plan.
    """
    count = len(runs.clock)
    lanes = 1 if settings.prefetcher is None else LANES
    for first in range(begin - begin % lanes, count, lanes):
        group = range(U(first), U(min(first + lanes, count)))
        busy = True
        while busy:
            busy = False
            for number in group:
                clock = runs.clock[number]
                curves = of_run(runs.curves, number)
                if set_stops(clock, curves, settings, until, quota // lanes + 1):
                    if quota <= 0 or clock.crowded or clock.steps == clock.pause:
                        return np.int64(number)  # type: ignore[return-value]
                    busy = True
            if busy:
                quota -= advance(runs, group, settings, settings.prefetcher)
    return count


@inline
def set_stops(
    clock: Record, curves: Curves, settings: LoopSettings, until: int, most_steps: int
) -> bool:
    """Deal with what stopped a run, and set its next stop. Return whether it goes on at all."""
    done = clock.steps if settings.by_steps else clock.episodes
    if clock.checkpoint <= until and done == settings.checkpoints[clock.checkpoint]:
        curves.add_checkpoint(clock)
    if clock.checkpoint > until:
        clock.stop_steps = 0
        return False
    if curves.is_full(clock):
        curves.coarsen(clock)

    due = settings.checkpoints[clock.checkpoint]
    due_steps = due if settings.by_steps else NEVER
    clock.stop_steps = min(clock.steps + most_steps, clock.pause, due_steps)
    clock.stop_episodes = NEVER if settings.by_steps else due
    return True


@inline
def advance(runs: Runs, group: range, settings: LoopSettings, prefetcher: Prefetcher | None) -> int:
    """Step some runs until their clocks say stop, and return the steps taken.

    Numba compiles out a test for None only on an argument, so the prefetcher is passed apart.
    """
    if prefetcher is None:
        return advance_alone(of_run(runs, group.start), settings)
    return advance_in_turns(runs, group, settings, prefetcher)


@inline
def advance_alone(run: Runs, settings: LoopSettings) -> int:
    clock = run.clock
    before = clock.steps
    # Locals stay in registers, and fields of the clock do not.
    state = clock.state
    pair = clock.pair
    while clock.steps < clock.stop_steps:
        state, pair = take_step(run, settings, state, pair)
    clock.state = state
    clock.pair = pair
    return clock.steps - before


@inline
def advance_in_turns(
    runs: Runs, group: range, settings: LoopSettings, prefetcher: Prefetcher
) -> int:
    """Take each stage of a step in all runs before the next, so they wait for memory together."""
    source: Prefetchable = runs.source  # type: ignore[assignment]  # as it has declared a size
    taken = 0
    before = -1
    while taken > before:
        before = taken
        for number in group:
            clock = runs.clock[number]
            if clock.steps < clock.stop_steps:
                clock.state, clock.pair = act(of_run(runs, number), clock.state, clock.pair)
                prefetcher.of_pair(source, number, clock.pair)
        for number in group:
            clock = runs.clock[number]
            if clock.steps < clock.stop_steps:
                outcome = of_run(runs.source, number).take(clock.pair, Random(clock))
                clock.paid, clock.arrival, clock.terminated, clock.truncated = outcome
                prefetcher.of_state(number, clock.arrival)
                if len(group) == 1:
                    prefetcher.of_all_pairs(source, number, clock.arrival)
        for number in group:
            clock = runs.clock[number]
            if clock.steps < clock.stop_steps:
                run = of_run(runs, number)
                kept = clock.paid, clock.arrival, clock.terminated, clock.truncated
                clock.state, clock.pair = update(run, settings, clock.state, clock.pair, kept)
                taken += 1
    return taken


@inline
def take_step(run: Runs, settings: LoopSettings, state: int, pair: int) -> tuple[int, int]:
    """Act, see the outcome, and learn from it. Return what ``update`` does."""
    state, pair = act(run, state, pair)
    outcome = run.source.take(pair, Random(run.clock))
    return update(run, settings, state, pair, outcome)


@inline
def act(run: Runs, state: int, pair: int) -> tuple[int, int]:
    """Return the state and the pair to take in it, in a new episode if the last is over."""
    agent, source, _, clock = run
    if clock.time == 0:
        state = source.begin_episode(Random(clock))
    if clock.time == 0 or agent.looks_ahead is None:
        pair = agent.behavior.choose(agent.table, state, Random(clock))
    return state, pair


@inline
def update(
    run: Runs, settings: LoopSettings, state: int, pair: int, outcome: Outcome
) -> tuple[int, int]:
    """Give the rule its step. Return the next state and, for a rule that looks ahead, its pair."""
    agent, _, curves, clock = run
    reward, arrival, terminated, truncated = outcome
    rng = Random(clock)
    time = clock.time

    at_step_limit = time + 1 == settings.episode_limit
    last = terminated | truncated | at_step_limit  # `|` needs no branch, unlike `or`
    last |= gives_up(agent.stopping_rule, state, time)

    # A terminal state has no table entry, so the rule gets the current state and a discount of 0.
    discount = 0.0 if terminated else settings.discount
    next_state = state if terminated else arrival
    next_pair = pair
    if agent.looks_ahead is not None and not terminated:
        next_pair = agent.behavior.choose(agent.table, next_state, rng)

    step = Step(
        state=state,
        pair=pair,
        reward=reward,
        discount=discount,
        next_state=next_state,
        next_pair=next_pair,
        arrival=arrival,
        terminated=terminated,
        last=last,
        time=time,
        episode=clock.episodes,
        rng=rng,
    )
    agent.rule.update(step)
    note_reward(agent.magnitudes, reward)

    clock.steps += 1
    clock.time = time + 1
    clock.earned += reward
    if last:
        finish_episode(clock, curves, terminated)
    return arrival, next_pair


@inline
def finish_episode(clock: Record, curves: Curves, terminated: bool) -> None:
    curves.add_episode(clock)
    clock.episodes += 1
    clock.cut += not terminated
    clock.reward += clock.earned
    clock.earned = 0.0
    clock.time = 0
    if clock.episodes == clock.stop_episodes:
        clock.stop_steps = 0


@inline
def gives_up(rule: StoppingRule | None, state: int, time: int) -> bool:
    """Whether the method cuts the episode after this step. Without a rule, this is compiled out."""
    if rule is None:
        return False
    return rule.gives_up(state, time)
