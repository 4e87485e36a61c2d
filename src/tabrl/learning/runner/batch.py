"""Some runs of a job, advanced in slices short enough for progress and Ctrl-C."""

import functools
import operator
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tabrl._core.arrays import AnyArray
from tabrl._core.progress import notice
from tabrl._core.resources import total_memory
from tabrl._core.waiting import call_aside
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.methods.base import Agent
from tabrl.learning.runner.checkpoint import BatchState, own_arrays
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.curves import Curves
from tabrl.learning.runner.driver import LANES, LoopSettings, Runs, drive
from tabrl.learning.runner.integrity import check_agent, check_fits, refusing_damage
from tabrl.learning.runner.interruption import Interrupt
from tabrl.learning.runner.prefetch import prefetcher
from tabrl.learning.sources.callback import CallbackError

SLICE = 0.02  # seconds between returns from the driver: too short for a person to notice
MOST_GROWTH = 64  # from one slice to the next, since a short one is timed poorly
CACHED = 2**26  # bytes of a source that can be expected to stay in the processor's cache
BATCH_BYTES = 2**26  # of tables; larger batches cost less Python, and hold more memory at once
BATCHES_PER_THREAD = 16  # so that all threads finish at about the same time
MEMORY_SHARE = 0.25  # the most that batches under way may take; results need the rest
STUCK = "Your compiled code is still in a step. Press Ctrl-C again to stop without saving."


@dataclass
class Pace:
    """How many steps fill a slice. The batches of a job share it, to find out once."""

    seconds: float  # that a slice should take
    quota: int = 1  # at first, since one step may take seconds

    @classmethod
    def for_cpu(cls) -> Self:
        return cls(SLICE)

    def adapt(self, steps: int, seconds: float) -> None:
        growth = min(MOST_GROWTH, self.seconds / (seconds + 1e-9))
        self.quota = max(1, int(steps * growth))


class Batch:
    """Some runs of a job, with everything that they need to resume."""

    def __init__(
        self,
        job: RunConfig,
        clock: AnyArray,
        curves: Curves,
        tick: Callable[[], None],
        pace: Pace,
    ) -> None:
        self.job = job
        self.clock = clock
        self.curves = curves
        self.world = job.source.world(clock)
        self._tick = tick
        self._pace = pace
        self._explaining: Callable[[Callable[[], int]], int] = operator.call  # faults in a slice
        self._build(spare=2 * self.world.room_for_pairs + 16)

    @property
    def interleaves(self) -> bool:
        """Whether the runs take turns and prefetch. A lone run gains less from that."""
        threshold = CACHED if self.job.runs > 1 else 2 * CACHED
        return self.job.source.size > threshold

    def _build(self, spare: int) -> None:
        job = self.job
        self.builder = AgentBuilder(job, self.world, self.clock, spare)
        agent = job.method.build(self.builder)
        self.agent, driven = self._prepared(agent)
        self._runs = Runs(driven, self.world.compiled(), self.curves, self.clock)
        ahead = prefetcher(self.world.first, self.builder.tables) if self.interleaves else None
        self._settings = LoopSettings(
            checkpoints=job.checkpoints,
            by_steps=job.by_steps,
            episode_limit=job.episode_limit,
            discount=job.discount,
            prefetcher=ahead,
        )

    def _prepared(self, agent: Agent) -> tuple[Agent, Agent]:
        """Return an agent to read and save, and one over the same arrays for the driver."""
        builder = self.builder
        if not self.job.method.compiles_user_code:
            agent = agent._replace(magnitudes=builder.magnitudes)
            return agent, agent
        from tabrl.learning.own.adoption import Adoption  # which loads Numba's whole compiler
        from tabrl.learning.own.slips import checked_agent

        agent = checked_agent(self.job.method, agent, builder)
        agent = agent._replace(magnitudes=builder.magnitudes)
        adoption = Adoption(agent, builder, compiled=self.job.compiled)
        self._explaining = adoption.run
        return agent, adoption.agent

    def compile(self) -> None:
        drive(self._runs, self._settings, 0, 0, 0)

    def suitable_size(self, count: int, threads: int) -> int:
        """Return how many runs like these to put in each batch, of so many in all."""
        bytes_per_run = self.builder.bytes_per_run + 1  # never 0
        share = count if threads == 1 else count // (BATCHES_PER_THREAD * threads)
        size = max(1, min(BATCH_BYTES // bytes_per_run, share))
        if self.interleaves:  # enough runs to take turns, if memory allows
            room = int(MEMORY_SHARE * total_memory()) // (threads * bytes_per_run)
            size = max(size, min(LANES, count // threads, room))
        return size

    def advance(self, until: int, interrupt: Interrupt | None = None) -> bool:
        """Bring every run to checkpoint number ``until``. Return False if interrupted before that.

        The first run always gets a step, so that there is something to show.
        """
        clock = self.clock
        interrupt = interrupt or Interrupt()
        run = 0
        while run < len(clock):
            if interrupt.requested and clock["steps"][0]:
                return False
            quota = self._pace.quota
            began = time.perf_counter()
            run = self._drive(run, until, quota, interrupt)
            self._check_continuing()
            if run == len(clock):
                pass
            elif clock["crowded"][run]:
                self._grow(run)
            elif clock["steps"][run] == clock["pause"][run]:
                clock["pause"][run] = self.job.method.plan(self.agent, self.builder, run)
            else:
                self._pace.adapt(quota, time.perf_counter() - began)
            self._tick()
        return True

    def _drive(self, run: int, until: int, quota: int, interrupt: Interrupt) -> int:
        """Take one slice of steps, and return the number of the run to go on from."""

        def while_waiting() -> None:
            self._tick()
            if interrupt.requested:
                notice(STUCK)

        steps = functools.partial(drive, self._runs, self._settings, run, until, quota)
        one_slice = functools.partial(self._explaining, steps)
        try:
            if self.job.may_never_return:
                return call_aside(one_slice, while_waiting)
            return one_slice()
        except CallbackError:
            raise self.world.failure() from None

    def _check_continuing(self) -> None:
        method = self.job.method
        if method.continuing and (self.clock["episodes"] > self.clock["cut"]).any():
            raise InputError(
                f"{type(method).__name__} is for tasks that never end, and an episode of this one "
                "ended. Use QLearning."
            )

    def _grow(self, run: int) -> None:
        old = list(own_arrays(self.agent))
        self.world.make_room()
        self._build(2 * self.builder.spare)
        self._fill(old)
        self.clock["crowded"] = 0
        if self.job.method.plans and self.job.source.discovers:
            # The new room has not been planned for.
            self.clock["pause"][run] = self.clock["steps"][run]

    def _fill(self, arrays: Iterable[AnyArray]) -> None:
        """Copy into the agent the arrays of an earlier one, whose sizes may differ."""
        for new, old in zip(own_arrays(self.agent), arrays, strict=True):
            shared = tuple(map(slice, np.minimum(new.shape, old.shape)))
            new[shared] = old[shared]

    def state(self) -> BatchState:
        arrays = tuple(own_arrays(self.agent))
        return BatchState(len(self.clock), self.builder.spare, arrays, self.world.state())

    def restore(self, state: BatchState, clock: AnyArray) -> None:
        """Go back to where some runs stopped, or raise unless it is safe to go on from there."""
        with refusing_damage():
            self.world.restore(state.world)
            self._build(state.spare)
            built = list(own_arrays(self.agent))
            require(len(state.arrays) == len(built), "it has the tables of another method")
            for saved, array in zip(state.arrays, built):
                check_fits(saved, array)
            self._fill(state.arrays)
            self.clock[:] = clock
            check_agent(self.agent, self.job, self.world, self.clock)
