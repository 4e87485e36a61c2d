"""Some runs of a job, advanced in slices short enough for progress and Ctrl-C."""

import functools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.progress import notice
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.runner.checkpoint import BatchState, own_arrays
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.curves import Curves, coarsen
from tabrl.learning.runner.driver import LoopSettings, Runs, drive
from tabrl.learning.runner.integrity import check_agent, check_fits, refusing_damage
from tabrl.learning.runner.interruption import Interrupt, call_aside
from tabrl.learning.runner.prefetch import prefetcher
from tabrl.learning.sources.callback import CallbackError

SLICE = 0.02  # seconds between returns from the driver
MOST_GROWTH = 64  # from one slice to the next, since a short one is timed poorly
CACHED = 2**26  # bytes of a source that can be expected to stay in the processor's cache
STUCK = "Your compiled code is still in a step. Press Ctrl-C again to stop without saving."


@dataclass
class Pace:
    """How many steps fill a slice. The batches of a job share it, to find out once."""

    quota: int = 1  # one step may take seconds

    def adapt(self, steps: int, seconds: float) -> None:
        self.quota = max(1, int(steps * min(MOST_GROWTH, SLICE / (seconds + 1e-9))))


class Batch:
    """Some runs of a job, with everything that they need to resume."""

    def __init__(
        self,
        job: RunConfig,
        clock: NDArray[Any],
        curves: Curves,
        tick: Callable[[], None],
        pace: Pace,
    ) -> None:
        self.job, self.clock, self.curves, self._tick = job, clock, curves, tick
        self.world = job.source.world(clock)
        # A lone run gains less.
        self.interleaves = job.source.size > CACHED * (1 if job.runs > 1 else 2)
        self._build(spare=2 * self.world.room_for_pairs + 16)
        self._pace = pace

    def _build(self, spare: int) -> None:
        self.builder = AgentBuilder(self.job, self.world, self.clock, spare)
        self.agent = self.job.method.build(self.builder)
        self._runs = Runs(self.agent, self.world.compiled(), self.curves, self.clock)
        job, ahead = (
            self.job,
            prefetcher(self.world.first, self.builder.tables) if self.interleaves else None,
        )
        self._plan = LoopSettings(
            job.checkpoints, job.by_steps, job.episode_limit, job.discount, ahead
        )

    def compile(self) -> None:
        drive(self._runs, self._plan, 0, 0, 0)

    def advance(self, until: int, interrupt: Interrupt | None = None) -> bool:
        """Bring every run to checkpoint number ``until``. Return False if interrupted before that.

        The first run always gets a step, so that there is something to show.
        """
        clock, method, run = self.clock, self.job.method, 0
        interrupt = interrupt or Interrupt()
        while run < len(clock):
            if interrupt.requested and clock["steps"][0]:
                return False
            quota = self._pace.quota
            began = time.perf_counter()
            try:
                run = self._drive(run, until, quota, interrupt)
            except CallbackError:
                raise self.world.failure() from None
            if method.continuing and (clock["episodes"] > clock["cut"]).any():
                name = type(method).__name__
                raise InputError(
                    f"{name} is for tasks that never end, and an episode of this one ended. Use QLearning.",
                )
            if run == len(clock):
                pass
            elif clock["crowded"][run]:
                self._grow(run)
            elif clock["point"][run] == self.curves.returns.shape[1]:
                coarsen(self.curves, clock, run)
            elif clock["steps"][run] == clock["pause"][run]:
                clock["pause"][run] = method.plan(self.agent, self.builder, run)
            else:
                self._pace.adapt(quota, time.perf_counter() - began)
            self._tick()
        return True

    def _drive(self, run: int, until: int, quota: int, interrupt: Interrupt) -> int:
        one_slice = functools.partial(drive, self._runs, self._plan, run, until, quota)
        if not self.job.may_never_return:
            return one_slice()

        def while_waiting() -> None:
            self._tick()
            if interrupt.requested:
                notice(STUCK)

        return call_aside(one_slice, while_waiting)

    def _grow(self, run: int) -> None:
        old = list(own_arrays(self.agent))
        self.world.make_room()
        self._build(2 * self.builder.spare)
        self._fill(old)
        self.clock["crowded"] = 0
        # The new room has not been planned for.
        if self.job.method.plans and self.job.source.discovers:
            self.clock["pause"][run] = self.clock["steps"][run]

    def _fill(self, numbers: Iterable[NDArray[Any]]) -> None:
        for new, old in zip(own_arrays(self.agent), numbers, strict=True):
            shared = tuple(map(slice, np.minimum(new.shape, old.shape)))
            new[shared] = old[shared]

    def state(self) -> BatchState:
        return BatchState(
            len(self.clock),
            self.builder.spare,
            tuple(own_arrays(self.agent)),
            self.world.state(),
        )

    def restore(self, state: BatchState, clock: NDArray[Any]) -> None:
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
