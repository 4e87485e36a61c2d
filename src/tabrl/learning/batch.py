"""Some runs of a job, advanced in slices short enough for progress and Ctrl-C."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import NDArray

from tabrl.errors import InputError
from tabrl.learning.bookmark import BatchState, own_arrays
from tabrl.learning.curves import Curves, coarsen
from tabrl.learning.driver import Plan, Runs, drive
from tabrl.learning.foresight import foresight
from tabrl.learning.job import Job
from tabrl.learning.kit import Kit
from tabrl.learning.sources.callback import CallbackError

SLICE = 0.02  # seconds between returns from the driver
CACHED = 2**26  # bytes of a source that can be expected to stay in the processor's cache


class Batch:
    """Some runs of a job, with everything that they need to resume."""

    def __init__(self, job: Job, clock: NDArray[Any], curves: Curves, tick: Callable[[], None]) -> None:
        self.job, self.clock, self.curves, self._tick = job, clock, curves, tick
        self.world = job.source.world(clock)
        self.interleaves = job.source.size > CACHED * (1 if job.runs > 1 else 2)  # a lone run gains less
        self._build(spare=2 * self.world.room_for_pairs + 16)
        self._quota = 64

    def _build(self, spare: int) -> None:
        self.kit = Kit(self.job, self.world, self.clock, spare)
        self.agent = self.job.method.build(self.kit)
        self._runs = Runs(self.agent, self.world.compiled(), self.curves, self.clock)
        job, ahead = self.job, foresight(self.world.first, self.kit.tables) if self.interleaves else None
        self._plan = Plan(job.checkpoints, job.by_steps, job.episode_limit, job.discount, ahead)

    def compile(self) -> None:
        drive(self._runs, self._plan, 0, 0, 0)

    def advance(self, until: int) -> None:
        """Bring every run to checkpoint number ``until``."""
        clock, method, run = self.clock, self.job.method, 0
        while run < len(clock):
            began = time.perf_counter()
            try:
                run = drive(self._runs, self._plan, run, until, self._quota)
            except CallbackError:
                raise self.world.failure() from None
            if method.continuing and (clock["episodes"] > clock["cut"]).any():
                name = type(method).__name__
                raise InputError(
                    f"{name} is for tasks that never end, and an episode of this one ended. Use QLearning."
                )
            if run == len(clock):
                pass
            elif clock["crowded"][run]:
                self._grow(run)
            elif clock["point"][run] == self.curves.returns.shape[1]:
                coarsen(self.curves, clock, run)
            elif clock["steps"][run] == clock["pause"][run]:
                clock["pause"][run] = method.plan(self.agent, self.kit, run)
            else:
                self._quota = max(1, int(self._quota * min(64, SLICE / (time.perf_counter() - began + 1e-9))))
            self._tick()

    def _grow(self, run: int) -> None:
        old = list(own_arrays(self.agent))
        self.world.make_room()
        self._rebuild(2 * self.kit.spare, old)
        self.clock["crowded"] = 0
        if self.job.method.plans and self.job.source.discovers:  # the new room has not been planned for
            self.clock["pause"][run] = self.clock["steps"][run]

    def _rebuild(self, spare: int, numbers: Iterable[NDArray[Any]]) -> None:
        self._build(spare)
        for new, old in zip(own_arrays(self.agent), numbers, strict=True):
            new[tuple(map(slice, old.shape))] = old

    def state(self) -> BatchState:
        return BatchState(len(self.clock), self.kit.spare, tuple(own_arrays(self.agent)), self.world.state())

    def restore(self, state: BatchState, clock: NDArray[Any]) -> None:
        self.world.restore(state.world)
        self._rebuild(state.spare, state.arrays)
        self.clock[:] = clock
