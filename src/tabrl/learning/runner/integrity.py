"""What a stopped run must satisfy before compiled code, which checks no index, may go on with it.

A part of an agent that holds a position or a count needs an entry in ``_check_part``. One that
holds only values needs none.
"""

import functools
from collections.abc import Iterator, Sized
from contextlib import contextmanager

import numpy as np

from tabrl._core.arrays import AnyArray, Integers
from tabrl.errors import Error, InputError
from tabrl.io.archive.checks import check_array, require
from tabrl.learning.components.argmax import SIZE_OF, FewRanks
from tabrl.learning.components.empirical_model import EmpiricalModel
from tabrl.learning.components.predecessors import LearnedModel
from tabrl.learning.components.queue import PriorityQueue
from tabrl.learning.components.schedules import ByVisits
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.components.traces import Traces
from tabrl.learning.components.trajectory import TIME_STEP, Trajectory
from tabrl.learning.methods.base import Agent
from tabrl.learning.methods.dyna import DynaRule
from tabrl.learning.runner.checkpoint import BatchState, FinishedBatch, ResumeState, own_parts
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.sources.base import SourceInstance
from tabrl.learning.sources.growing import STATES_PER_STEP
from tabrl.learning.state import NEVER, RUN_STATE
from tabrl.model.pairs import Pairs

type Clocks = AnyArray  # (runs,)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn a failed check, or a part of the wrong kind, into an error for the user."""
    try:
        yield
    except Error:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(
            f"The run to resume is damaged: {error!s:.200}. Use a copy, or start afresh.",
        ) from error


def check_bookmark(stopped: ResumeState, config: RunConfig, runs: int) -> None:
    """Check all that does not need the agents to be built."""
    clock = stopped.clock
    reached = stopped.checkpoints
    require(clock.dtype == RUN_STATE and clock.shape == (runs,), "its clocks are misshapen")
    check_array(reached, "its checkpoints", np.int64, len(reached), low=1, high=NEVER)
    require((np.diff(reached) > 0).all(), "its checkpoints are out of order")
    returns, lengths, totals = stopped.curves
    require(returns.ndim == 2 and len(returns) == runs, "its curves are misshapen")
    require(lengths.shape == returns.shape, "its curves are misshapen")
    require(totals.shape == (runs, len(reached), 3), "its curves are misshapen")
    _check_clocks(clock, config, reached)
    require(_within(clock["point"], 0, returns.shape[1]), "its curves are too short")

    sizes = [batch.runs for batch in stopped.batches]
    most = 1 if config.source.discovers else runs
    require(all(type(size) is int and 0 < size <= most for size in sizes), "a batch is misshapen")
    require(sum(sizes) == runs, "its batches do not add up")
    for batch, own in zip(stopped.batches, np.split(clock, np.cumsum(sizes))):
        if batch.finished is not None:
            require((own["checkpoint"] == len(reached)).all(), "a finished run has not finished")
            _check_finished(batch.finished, config, batch.runs)
        elif batch.arrays:
            _check_under_way(batch, config)
        else:
            require(not own["steps"].any(), "a run that has begun has no tables")


def _check_clocks(clock: Clocks, config: RunConfig, reached: Integers) -> None:
    steps = clock["steps"]
    require(_within(steps, 0, NEVER - 1), "a count of steps is out of range")
    require(_within(clock["episodes"], 0, steps), "a count of episodes is out of range")
    require(_within(clock["cut"], 0, clock["episodes"]), "a count of episodes is out of range")
    longest = np.minimum(steps, config.episode_limit - 1)
    require(_within(clock["time"], 0, longest), "an episode is too long")
    earliest_plan = steps if config.method.plans else NEVER
    require(_within(clock["pause"], earliest_plan, NEVER), "a plan is overdue")

    require(_within(clock["width"], 1, NEVER), "a curve has no width")
    require(_within(clock["filled"], 0, clock["width"] - 1), "a curve does not fit its episodes")
    charted = clock["point"] * clock["width"] + clock["filled"]
    require((charted == clock["episodes"]).all(), "a curve does not fit its episodes")

    # A run that is exactly at a checkpoint may or may not have recorded it yet.
    passed = reached.searchsorted(clock[config.unit], "left")
    arrived = reached.searchsorted(clock[config.unit], "right")
    require(_within(clock["checkpoint"], passed, arrived), "a run is not at its checkpoint")
    replayed = config.source.replayed
    if replayed is not None:
        require((clock["row"] == steps % len(replayed.log)).all(), "a run is at the wrong row")


def _check_finished(finished: FinishedBatch, config: RunConfig, runs: int) -> None:
    shared = config.source.shared_instance
    pairs = _checked_layout(finished.layout, finished.labels) if shared is None else shared.pairs()
    finished.estimates.check_shapes(runs, pairs)


def _check_under_way(batch: BatchState, config: RunConfig) -> None:
    require(type(batch.spare) is int and 0 < batch.spare < NEVER, "its room is out of range")
    if config.source.discovers and config.source.keeps_states:
        room, layout, labels, _ = batch.world
        _checked_layout(layout, labels)
        require(type(room) is int and len(labels) <= room, "its room is out of range")


def _checked_layout(layout: object, labels: Sized) -> Pairs:
    if not isinstance(layout, Pairs):
        raise ValueError("its states are missing")
    require(len(labels) == len(layout.states), "its states do not fit their labels")
    layout.check_loaded()
    return layout


def check_fits(saved: AnyArray, built: AnyArray) -> None:
    """Require a saved array to be like the one built for it. Only an episode's memory may differ.

    Its length follows the budget, and no episode so far is longer than either.
    """
    require(saved.dtype == built.dtype and saved.ndim == built.ndim, "a table is of the wrong kind")
    axes = 1 if built.dtype == TIME_STEP else built.ndim
    require(saved.shape[:axes] == built.shape[:axes], "a table is misshapen")


def check_agent(agent: Agent, config: RunConfig, instance: SourceInstance, clock: Clocks) -> None:
    """Check an agent that has been given a stopped run's arrays."""
    pairs = instance.layout()
    under_way = clock[clock["time"] > 0]
    require(_are_live(under_way["state"], pairs), "a run is in an unknown state")
    if agent.looks_ahead:
        require(_belong(under_way["pair"], under_way["state"], pairs), "an action is not legal")
    if config.source.discovers:
        require(_within(pairs.action, 0, instance.most_actions - 1), "an action is unknown")
        has_room = len(pairs.states) + STATES_PER_STEP <= instance.room_for_states
        can_go_on = has_room or clock["crowded"].all() or not config.source.keeps_states
        require(can_go_on, "there is no room for another state")
        require(instance.is_in(under_way["state"]), "a run is in two states at once")
    distinct_parts = {id(part): part for part in own_parts(agent)}
    for part in distinct_parts.values():
        _check_part(part, pairs, clock)


@functools.singledispatch
def _check_part(part: object, pairs: Pairs, clock: Clocks) -> None:
    """Check one part of an agent, by its class. By default there is nothing to check."""


@_check_part.register
def _check_visits(rate: ByVisits, pairs: Pairs, clock: Clocks) -> None:
    require(_within(rate.entries["visits"], 0, NEVER), "a count of visits is out of range")


@_check_part.register
def _check_ranks(q: ActionValues, pairs: Pairs, clock: Clocks) -> None:
    fault = "a state's best actions are not its own"
    rows = q.ranks.rows[:, : len(pairs.states)]
    require(not q.ranks.rows["ties"][:, len(pairs.states) :].any(), fault)
    is_ranked = (rows["ties"] > 0) & pairs.live
    _, state = is_ranked.nonzero()
    ranked = rows[is_ranked]
    require(_belong(ranked["best"], state, pairs), fault)
    if isinstance(q.ranks, FewRanks):
        require(_within(ranked["leaders"], 1, 2 ** pairs.counts[state] - 1), fault)
        require((SIZE_OF[ranked["leaders"]] == ranked["ties"]).all(), fault)
    else:
        # A tie is found by scanning on from the best pair, so that many must lie ahead.
        is_top = q.values[:, : len(pairs)] == rows["top"][:, pairs.state]
        is_top &= np.arange(len(pairs)) >= rows["best"][:, pairs.state]
        found = pairs.reduce(np.add, is_top.astype(np.int64))
        require((found[is_ranked] >= ranked["ties"]).all(), fault)


@_check_part.register
def _check_traces(traces: Traces, pairs: Pairs, clock: Clocks) -> None:
    for live, count, listed in zip(traces.live, traces.common["live"].tolist(), traces.listed):
        in_order = np.sort(live[:count])
        require(np.array_equal(in_order, np.flatnonzero(listed)), "its traces are listed wrongly")


@_check_part.register
def _check_trajectory(trajectory: Trajectory, pairs: Pairs, clock: Clocks) -> None:
    steps = trajectory.moments
    in_use = steps[np.arange(steps.shape[1]) < clock["time"][:, None]]
    require(_belong(in_use["pair"], in_use["state"], pairs), "it remembers an unknown action")


@_check_part.register
def _check_empirical_model(model: EmpiricalModel, pairs: Pairs, clock: Clocks) -> None:
    fault = "its counts of outcomes do not fit together"
    for run, used in enumerate(model.used["outcomes"].tolist()):
        # Entry 0 is never used. One more must be free, unless the table is about to grow.
        free = model.outcomes.shape[1] - 1 - used
        require(free >= 1 or (free == 0 and clock["crowded"][run]), fault)
        outcomes = model.outcomes[run, 1 : used + 1]
        pair = outcomes["pair"]
        require(_within(pair, 0, len(pairs) - 1), fault)
        require(_are_live(outcomes["next_state"], pairs), fault)
        require(_within(outcomes["times"], 1, NEVER), fault)
        require(not model.outcomes["times"][run, used + 1 :].any(), fault)
        require(np.isfinite(outcomes["reward"]).all(), fault)
        tried = model.pairs[run]
        require((np.bincount(pair, outcomes["times"], len(tried)) == tried["tries"]).all(), fault)

        # Each pair's list runs from its latest outcome to its first.
        order = np.argsort(pair, kind="stable")
        position = order + 1
        link = np.zeros(used, np.int64)
        link[1:] = np.where(np.diff(pair[order]) == 0, position[:-1], 0)
        head = np.zeros(len(tried), np.int64)
        np.maximum.at(head, pair[order], position)
        require((outcomes["link"][order] == link).all() and (tried["head"] == head).all(), fault)


@_check_part.register
def _check_dyna(rule: DynaRule, pairs: Pairs, clock: Clocks) -> None:
    fault = "its list of tried actions is wrong"
    for run, size in enumerate(rule.size["states"].tolist()):
        tried = np.flatnonzero(rule.model.pairs["tries"][run, : len(pairs)])
        counts = np.bincount(pairs.state[tried], minlength=rule.tried_count.shape[1])
        require((rule.tried_count[run] == counts).all(), fault)
        require(size == np.count_nonzero(counts), fault)
        require(np.array_equal(np.sort(rule.visited[run, :size]), np.flatnonzero(counts)), fault)
        is_listed = np.arange(len(pairs)) - pairs.first[pairs.state] < counts[pairs.state]
        require(np.array_equal(np.sort(rule.tried[run, : len(pairs)][is_listed]), tried), fault)


@_check_part.register
def _check_arrows(model: LearnedModel, pairs: Pairs, clock: Clocks) -> None:
    fault = "its list of predecessors is wrong"
    run, tried = model.counts.pairs["tries"].nonzero()
    require(_belong(tried, model.state[run, tried], pairs), fault)
    used = model.counts.used["outcomes"].astype(np.int64)[:, None]
    require(_within(model.latest, 0, used), fault)
    before_each = np.arange(-1, model.earlier.shape[1] - 1).clip(0)  # so that every list ends
    require(_within(model.earlier, 0, before_each), fault)


@_check_part.register
def _check_queue(queue: PriorityQueue, pairs: Pairs, clock: Clocks) -> None:
    fault = "its queue is out of order"
    for heap, place, (length,) in zip(queue.heap, queue.place, queue.length.tolist()):
        waiting = heap[1 : length + 1]
        require(length == np.count_nonzero(place) and _within(waiting, 0, len(pairs) - 1), fault)
        require(np.array_equal(place[waiting], np.arange(1, length + 1)), fault)


def _within(numbers: AnyArray, low: AnyArray | int, high: AnyArray | int) -> bool:
    return bool(((low <= numbers) & (numbers <= high)).all())


def _are_live(state: AnyArray, pairs: Pairs) -> bool:
    return _within(state, 0, len(pairs.states) - 1) and bool(pairs.live[state].all())


def _belong(pair: AnyArray, state: AnyArray, pairs: Pairs) -> bool:
    return _within(pair, 0, len(pairs) - 1) and bool((pairs.state[pair] == state).all())
