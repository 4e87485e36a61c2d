"""Running a job: its runs in batches, shared among threads, with progress and Ctrl-C."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from tabrl.arrays import frozen
from tabrl.errors import InputError, check_count
from tabrl.learning.batch import Batch
from tabrl.learning.bookmark import BatchState, Bookmark, identity
from tabrl.learning.clock import CLOCK
from tabrl.learning.curves import Curves, points_per_run
from tabrl.learning.driver import LANES, NEVER
from tabrl.learning.job import Job
from tabrl.learning.random import stream_starts
from tabrl.machine import check_memory, thread_count, total_memory
from tabrl.progress import progress

T = TypeVar("T")
BATCH_BYTES = 2**26
SMALL_JOB = 20_000  # steps or episodes in all, below which threads cost more than they save


class Ledger:
    """The clocks and curves of all the runs of a job. Each batch writes to its own rows."""

    def __init__(self, job: Job, runs: range, stop: float | None = None, earlier: Bookmark | None = None) -> None:
        """``due`` becomes the numbers of the checkpoints from where ``earlier`` stopped, up to ``stop``."""
        reached = np.zeros(0, np.int64) if earlier is None else earlier.checkpoints
        done = reached.max(initial=0)
        stop = check_count("stop_after", job.budget if stop is None else stop, high=job.budget)
        if stop <= done:
            raise InputError(
                f"The run to resume has already reached {done:,}. The budget counts that too, so raise it."
            )
        if earlier is not None or stop < job.budget:
            job = replace(
                job, checkpoints=frozen(np.unique([*reached, *job.checkpoints[job.checkpoints > done], stop]))
            )
        job = replace(job, runs=len(runs))
        self.job, self.runs, self._earlier = job, runs, earlier
        self.due = range(len(reached), int(job.checkpoints.searchsorted(stop)) + 1)

        points, count = points_per_run(len(runs), job.budget), len(runs)
        size = count * (32 * points + 24 * len(job.checkpoints) + CLOCK.itemsize)
        check_memory(size, f"The curves of {count:,} runs", "Use fewer runs, or tabrl.compare, which works in parts.")
        self.clock, totals = np.zeros(count, CLOCK), np.zeros((count, len(job.checkpoints), 3))
        self.clock["bits"] = stream_starts(job.seed, runs)
        self.clock["pause"] = 0 if job.method.plans else NEVER
        self.clock["width"] = 1 if job.by_steps else math.ceil(job.budget / points)
        self.curves = Curves(np.zeros((count, points)), np.zeros((count, points)), totals)
        for new, old in zip(self.curves, earlier.curves if earlier else ()):
            new[:, : old.shape[1]] = old[:, : new.shape[1]]

    def bookmark(self, batches: Sequence[BatchState]) -> Bookmark:
        returns, lengths, totals = self.curves
        used, job = int(self.clock["point"].max()) + 1, self.job
        curves = returns[:, :used], lengths[:, :used], totals[:, : self.due.stop]
        reached = job.checkpoints[: self.due.stop]
        return Bookmark(identity(job, self.runs), job.budget, reached, self.clock, curves, tuple(batches))

    def run(self, work: Callable[[Batch, slice], T], threads: int | None, description: str) -> list[T]:
        """Call ``work`` on each batch, and return the results in the order of the runs."""
        job, count, threads = self.job, len(self.clock), thread_count(threads)
        threads = min(threads, count) if job.source.in_threads and count * job.budget >= SMALL_JOB else 1
        done, stop = self.clock["steps" if job.by_steps else "episodes"], threading.Event()

        def tick() -> None:
            if stop.is_set():
                raise CancelledError
            if threads == 1:
                report(int(done.sum()) / count / job.budget)

        def one(number: int, rows: slice) -> T:
            batch = self._batch(rows, tick)
            if self._earlier is not None:
                batch.restore(self._earlier.batches[number], self._earlier.clock[rows])
            return work(batch, rows)

        with progress(description) as report, job.method.compiling():
            parts = [slice(*ends) for ends in pairwise(self._edges(threads))]
            if threads == 1:
                return [one(*part) for part in enumerate(parts)]
            with ThreadPoolExecutor(threads) as pool:
                try:
                    futures = [pool.submit(one, *part) for part in enumerate(parts)]
                    while (state := wait(futures, 0.1, FIRST_EXCEPTION)).not_done:
                        for future in state.done:
                            future.result()
                        report(done.mean() / job.budget)
                    return [future.result() for future in futures]
                finally:
                    stop.set()
                    pool.shutdown(cancel_futures=True)

    def _batch(self, rows: slice, tick: Callable[[], None]) -> Batch:
        return Batch(self.job, self.clock[rows], Curves(*(array[rows] for array in self.curves)), tick)

    def _edges(self, threads: int) -> list[int]:
        """Return where each batch begins, and the last ends."""
        count = len(self.clock)
        if self._earlier is not None:
            return [0, *accumulate(batch.runs for batch in self._earlier.batches)]
        if count == 1 or self.job.source.discovers:
            return list(range(count + 1))
        probe = self._batch(slice(0), lambda: None)
        check_memory(count * 24 * probe.kit.pairs, f"The tables of {count:,} runs", "Use fewer runs.")
        probe.compile()  # here rather than in a thread, where Ctrl-C could not stop it
        fit, share = BATCH_BYTES // (probe.kit.bytes_per_run + 1), count if threads == 1 else count // (16 * threads)
        size = max(1, min(fit, share))
        if probe.interleaves:  # enough runs to take turns, if memory allows
            size = max(size, min(LANES, count // threads, total_memory() // (4 * threads * probe.kit.bytes_per_run)))
        return [*range(0, count, size), count]
