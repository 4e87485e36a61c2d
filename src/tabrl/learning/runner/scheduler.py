"""Running a job: its runs in batches, shared among threads, with progress and Ctrl-C."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, frozen
from tabrl._core.progress import progress
from tabrl._core.resources import check_memory, thread_count
from tabrl._core.validation import check_count
from tabrl.errors import InputError
from tabrl.learning.rng import stream_starts
from tabrl.learning.runner.batch import Batch, Pace
from tabrl.learning.runner.checkpoint import BatchState, ResumeState
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.curves import Curves, points_per_run
from tabrl.learning.runner.integrity import check_bookmark, refusing_damage
from tabrl.learning.runner.interruption import cancellation
from tabrl.learning.runner.resuming import identity
from tabrl.learning.state import NEVER, RUN_STATE

RESULT_BYTES_PER_PAIR = 24  # a value in its batch and in the result, and a weight of the policy
REPORT_INTERVAL = 0.1  # seconds between updates of the progress bar
SMALL_JOB = 20_000  # steps or episodes in all, below which threads cost more than they save


class Share(NamedTuple):
    """The runs of one batch, before it is built."""

    rows: slice
    earlier: BatchState  # where they stopped, if they had begun
    tick: Callable[[], None]  # reports progress, and raises once the job is cancelled


class RunScheduler:
    """The clocks and curves of all the runs of a job. Each batch writes to its own rows."""

    def __init__(
        self,
        job: RunConfig,
        runs: range,
        stop: float | None = None,
        earlier: ResumeState | None = None,
    ) -> None:
        """``last`` becomes the number of the checkpoint at ``stop``."""
        if stop is None:
            stop = job.budget
        stop = check_count("stop_after", stop, high=job.budget)
        checkpoints = job.checkpoints
        if earlier is not None:
            with refusing_damage():
                check_bookmark(earlier, job, len(runs))
            done = int(earlier.clock[job.unit].max())
            _check_goes_further(earlier, done, stop)
            checkpoints = np.append(earlier.checkpoints, checkpoints[checkpoints >= done])
        if earlier is not None or stop < job.budget:
            checkpoints = frozen(np.union1d(checkpoints, [stop]))
        self.job = replace(job, checkpoints=checkpoints, runs=len(runs))
        self.runs = runs
        self.last = int(checkpoints.searchsorted(stop))
        self._earlier = earlier
        self._pace = Pace.for_cpu()

        count = len(runs)
        self._points = points_per_run(count, job.budget)
        # Two curves and the result's copies of them, and three totals at each checkpoint.
        numbers = 4 * self._points + 3 * len(checkpoints)
        size = count * (8 * numbers + RUN_STATE.itemsize)
        remedy = "Use fewer runs, or tabrl.compare, which works in parts."
        check_memory(size, f"The curves of {count:,} runs", remedy)
        self.clock = self._new_clocks(runs)
        self.curves = Curves(
            returns=np.zeros((count, self._points)),
            lengths=np.zeros((count, self._points)),
            totals=np.zeros((count, len(checkpoints), 3)),
        )
        if earlier is not None:
            self._take_over(earlier)

    def _new_clocks(self, runs: range) -> AnyArray:
        job = self.job
        clock = np.zeros(len(runs), RUN_STATE)
        clock["bits"] = stream_starts(job.seed, runs)
        clock["pause"] = 0 if job.method.plans else NEVER
        clock["width"] = 1 if job.by_steps else math.ceil(job.budget / self._points)
        return clock

    def _take_over(self, earlier: ResumeState) -> None:
        with refusing_damage():
            if earlier.clock["point"].max() > self._points:
                raise ValueError("its curves are too long")
            for new, old in zip(self.curves, earlier.curves):
                new[:, : old.shape[1]] = old[:, : new.shape[1]]
        self.clock[:] = earlier.clock

    def bookmark(self, batches: Sequence[BatchState], *, interrupted: bool) -> ResumeState:
        job = self.job
        returns, lengths, totals = self.curves
        used = int(self.clock["point"].max()) + 1
        reached = int(self.clock["checkpoint"].max())
        return ResumeState(
            identity=identity(job, self.runs),
            budget=job.budget,
            checkpoints=job.checkpoints[:reached],
            clock=self.clock,
            curves=(returns[:, :used], lengths[:, :used], totals[:, :reached]),
            batches=tuple(batches),
            revision=job.method.revision,
            interrupted=interrupted,
        )

    def batch(self, share: Share) -> Batch:
        """Build a batch, and bring it to where it stopped."""
        rows = share.rows
        if self._earlier is not None:  # a world takes its seed from a clock that has not started
            self.clock[rows] = self._new_clocks(self.runs[rows])
        batch = self._new_batch(rows, share.tick)
        if self.job.may_never_return and rows.start == 0:
            batch.compile()  # here, so that no thread is left behind in the compiler
        if self._earlier is not None and share.earlier.arrays:
            batch.restore(share.earlier, self._earlier.clock[rows])
        return batch

    def _new_batch(self, rows: slice, tick: Callable[[], None]) -> Batch:
        curves = Curves(*(array[rows] for array in self.curves))
        return Batch(self.job, self.clock[rows], curves, tick, self._pace)

    def run[T](
        self,
        work: Callable[[Batch, slice], T],
        threads: int | None,
        description: str,
    ) -> list[T]:
        """Call ``work`` on each batch, and return the results in the order of the runs."""
        return self.map(lambda share: work(self.batch(share), share.rows), threads, description)

    def map[T](self, work: Callable[[Share], T], threads: int | None, description: str) -> list[T]:
        """Do the same, for ``work`` that builds a batch only if it needs to."""
        job = self.job
        count = len(self.clock)
        threads = min(thread_count(threads), count)
        if not job.in_threads or count * job.budget < SMALL_JOB:
            threads = 1
        done = self.clock[job.unit]
        over = threading.Event()
        cancelled = cancellation.get() or over

        def tick() -> None:
            if over.is_set() or cancelled.is_set():
                raise CancelledError
            if threads == 1:
                report(int(done.sum()) / count / job.budget)

        with progress(description) as report, job.method.compiling():
            states = self._states(threads)
            edges = pairwise(accumulate((state.runs for state in states), initial=0))
            shares = [
                Share(slice(start, end), state, tick) for (start, end), state in zip(edges, states)
            ]
            if threads == 1:
                return list(map(work, shares))
            with ThreadPoolExecutor(threads) as pool:
                try:
                    futures = [pool.submit(work, share) for share in shares]
                    return _results(futures, lambda: report(done.mean() / job.budget))
                finally:
                    over.set()
                    pool.shutdown(cancel_futures=True)

    def _states(self, threads: int) -> Sequence[BatchState]:
        """Return where each batch starts from."""
        if self._earlier is not None:
            return self._earlier.batches
        count = len(self.clock)
        size = 1  # a run that numbers its own states needs its own batch
        if count > 1 and not self.job.source.discovers:
            size = self._batch_size(threads)
        return [BatchState(min(size, count - first)) for first in range(0, count, size)]

    def _batch_size(self, threads: int) -> int:
        count = len(self.clock)
        probe = self.batch(Share(slice(0), BatchState(0), lambda: None))
        result_bytes = count * RESULT_BYTES_PER_PAIR * probe.builder.pairs
        check_memory(result_bytes, f"The tables of {count:,} runs", "Use fewer runs.")
        probe.compile()  # here rather than in a thread, where Ctrl-C could not stop it
        return probe.suitable_size(count, threads)


def _results[T](futures: Sequence[Future[T]], while_waiting: Callable[[], None]) -> list[T]:
    """Wait for all the results, or raise as soon as any fails."""
    while True:
        finished, unfinished = wait(futures, REPORT_INTERVAL, FIRST_EXCEPTION)
        if not unfinished:
            return [future.result() for future in futures]
        for future in finished:
            future.result()
        while_waiting()


def _check_goes_further(earlier: ResumeState, done: int, stop: int) -> None:
    """Refuse to stop where a run has already been, unless the others are still to get there."""
    catches_up = earlier.interrupted and stop == done
    if stop <= done and not catches_up:
        raise InputError(
            f"The run to resume has already reached {done:,}. The budget counts that too, so "
            "raise it, or leave resume= out to start afresh.",
        )
    if stop > done and any(batch.finished for batch in earlier.batches):
        raise InputError(
            f"Some of the runs to resume finished at {done:,}, and kept nothing with which to go "
            "further. Keep the budget as it was, or start afresh with resumable=True.",
        )
