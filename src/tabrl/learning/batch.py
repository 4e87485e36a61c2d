"""Running a job: batches of runs, shared among threads, in slices short enough for progress and Ctrl-C."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tabrl.errors import InputError
from tabrl.learning.clock import CLOCK, stream_starts
from tabrl.learning.curves import Curves, points_per_run
from tabrl.learning.driver import NEVER, Plan, Runs, drive
from tabrl.learning.job import Job
from tabrl.learning.kit import Kit
from tabrl.learning.sources.callback import CallbackError
from tabrl.machine import check_memory, thread_count
from tabrl.progress import progress

T = TypeVar("T")
SLICE = 0.02  # seconds between returns from the driver
BATCH_BYTES = 2**26
SMALL_JOB = 20_000  # steps or episodes in all, below which threads cost more than they save


class Batch:
    """Some runs of a job, with everything that they need to resume."""

    def __init__(self, job: Job, clock: NDArray[Any], curves: Curves, tick: Callable[[], None]) -> None:
        self.job, self.clock, self.curves, self._tick = job, clock, curves, tick
        self.world = job.source.world(clock)
        self._build(spare=2 * self.world.room_for_pairs + 16)
        self._plan = Plan(job.checkpoints, job.by_steps, job.episode_limit, job.discount)
        self._quota = 64

    def _build(self, spare: int) -> None:
        self.kit = Kit(self.job, self.world, self.clock, spare)
        self.agent = self.job.method.build(self.kit)
        self._runs = Runs(self.agent, self.world.compiled(), self.curves, self.clock)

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
            elif clock["steps"][run] == clock["pause"][run]:
                clock["pause"][run] = method.plan(self.agent, self.kit, run)
            else:
                self._quota = max(1, int(self._quota * min(64, SLICE / (time.perf_counter() - began + 1e-9))))
            self._tick()

    def _grow(self, run: int) -> None:
        old = self.agent
        self.world.make_room()
        self._build(2 * self.kit.spare)
        _carry_over(old, self.agent)
        self.clock["crowded"][run] = 0
        if self.job.method.plans and self.job.source.discovers:  # the new room has not been planned for
            self.clock["pause"][run] = self.clock["steps"][run]


def _carry_over(old: Any, new: Any) -> None:
    if isinstance(old, tuple):
        for parts in zip(old, new):
            _carry_over(*parts)
    elif isinstance(old, np.ndarray) and old.flags.writeable:
        new[tuple(map(slice, old.shape))] = old


class Ledger:
    """The clocks and curves of all the runs of a job. Each batch writes to its own rows."""

    def __init__(self, job: Job, runs: range) -> None:
        points, count = points_per_run(len(runs), job.budget), len(runs)
        size = count * (32 * points + 24 * len(job.checkpoints) + CLOCK.itemsize)
        check_memory(size, f"The curves of {count:,} runs", "Use fewer runs, or tabrl.compare, which works in parts.")
        self.job, self.clock = job, np.zeros(count, CLOCK)
        self.clock["bits"] = stream_starts(job.seed, runs)
        self.clock["pause"] = 0 if job.method.plans else NEVER
        self.clock["width"] = 1 if job.by_steps else math.ceil(job.budget / points)
        self.curves = Curves(
            np.zeros((count, points)), np.zeros((count, points)), np.zeros((count, len(job.checkpoints), 3))
        )

    def batch(self, rows: slice, tick: Callable[[], None]) -> Batch:
        return Batch(self.job, self.clock[rows], Curves(*(array[rows] for array in self.curves)), tick)

    def run(self, work: Callable[[Batch, slice], T], threads: int | None, description: str) -> list[T]:
        """Call ``work`` on each batch, and return the results in the order of the runs."""
        job, count, threads = self.job, len(self.clock), thread_count(threads)
        threads = min(threads, count) if job.source.in_threads and count * job.budget >= SMALL_JOB else 1
        done, stop = self.clock["steps" if job.by_steps else "episodes"], threading.Event()

        def tick() -> None:
            if stop.is_set():
                raise CancelledError
            if threads == 1:
                report(done.mean() / job.budget)

        with progress(description) as report, job.method.compiling():
            size = self._batch_size(threads)
            parts = [slice(first, first + size) for first in range(0, count, size)]
            if threads == 1:
                return [work(self.batch(rows, tick), rows) for rows in parts]
            with ThreadPoolExecutor(threads) as pool:
                try:
                    futures = [pool.submit(lambda rows: work(self.batch(rows, tick), rows), rows) for rows in parts]
                    while (state := wait(futures, 0.1, FIRST_EXCEPTION)).not_done:
                        for future in state.done:
                            future.result()
                        report(done.mean() / job.budget)
                    return [future.result() for future in futures]
                finally:
                    stop.set()
                    pool.shutdown(cancel_futures=True)

    def _batch_size(self, threads: int) -> int:
        count = len(self.clock)
        if count == 1 or self.job.source.discovers:
            return 1
        probe = self.batch(slice(0), lambda: None)
        check_memory(count * 24 * probe.kit.pairs, f"The tables of {count:,} runs", "Use fewer runs.")
        probe.compile()  # here rather than in a thread, where Ctrl-C could not stop it
        return max(
            1, min(BATCH_BYTES // (probe.kit.bytes_per_run + 1), count if threads == 1 else count // (16 * threads))
        )
