"""Taking the runs of a job to their end, or as far as Ctrl-C lets them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabrl._core.labels import Labels
from tabrl.learning.merge import BatchResult, assemble, course_of, read
from tabrl.learning.results import Learned
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.checkpoint import BatchState, FinishedBatch
from tabrl.learning.runner.curves import Curves
from tabrl.learning.runner.interruption import Interrupt
from tabrl.learning.runner.scheduler import RunScheduler, Share

type Watch = Callable[[int, Learned], None]


class BatchOutcome(NamedTuple):
    runs: int
    reading: BatchResult | None  # None for unfinished runs, but for those of the first batch
    state: BatchState | None  # None for finished runs that need not go further


@dataclass(frozen=True)
class Session:
    """One call of ``learn``."""

    scheduler: RunScheduler
    interrupt: Interrupt
    watch: Watch | None
    has_axis_of_runs: bool
    resumable: bool

    def run(self, threads: int | None) -> Learned:
        scheduler = self.scheduler
        outcomes = scheduler.map(self._work, threads, "Learning")
        readings, count = self._comparable(outcomes)
        # Nothing will step these runs again, so the result may take over their arrays.
        spent = not (self.resumable or self.interrupt.requested)
        curves = Curves(*(array[:count] for array in scheduler.curves))
        clock = scheduler.clock[:count]
        course = course_of(scheduler.job, clock, curves, with_curves=True, spent=spent)
        runs = count if self.has_axis_of_runs else None
        result = assemble(scheduler.job, readings, course, runs, scheduler.runs.start, spent=spent)
        interrupted = self.interrupt.requested  # which may have changed meanwhile
        if not (self.resumable or interrupted):
            return result
        states = [each.state or self._finished(each) for each in outcomes]
        return replace(result, bookmark=scheduler.bookmark(states, interrupted=interrupted))

    def _work(self, share: Share) -> BatchOutcome:
        earlier = share.earlier
        is_first = share.rows.start == 0
        if earlier.finished is not None:
            return BatchOutcome(earlier.runs, self._reading_of(earlier.finished), earlier)
        if self.interrupt.requested and not is_first:
            return BatchOutcome(earlier.runs, None, earlier)
        return self._run_batch(self.scheduler.batch(share), share.rows)

    def _run_batch(self, batch: Batch, rows: slice) -> BatchOutcome:
        reading = None
        if self.watch is not None:
            reading = self._watched(batch, rows, self.watch)
        reached_end = reading is not None or batch.advance(self.scheduler.last, self.interrupt)
        if reading is None and (reached_end or rows.start == 0):
            reading = read(batch)
        may_go_on = self.resumable or not reached_end
        state = batch.state() if may_go_on else None
        return BatchOutcome(len(batch.clock), reading, state)

    def _watched(self, batch: Batch, rows: slice, watch: Watch) -> BatchResult | None:
        """Show a batch at each checkpoint that all its runs pass. Return the last one's reading."""
        job = self.scheduler.job
        reading = None
        for checkpoint in range(batch.clock["checkpoint"].min(), self.scheduler.last + 1):
            if not batch.advance(checkpoint, self.interrupt):
                return None
            if (batch.clock[job.unit] > job.checkpoints[checkpoint]).any():
                continue  # a run was further ahead when it was interrupted
            reading = read(batch)
            course = course_of(job, batch.clock, batch.curves, with_curves=False)
            first_run = self.scheduler.runs[rows].start
            try:
                watch(checkpoint, assemble(job, [reading], course, len(batch.clock), first_run))
            except KeyboardInterrupt:
                if self.interrupt.requested:
                    raise
                self.interrupt.requested = True
        return reading

    def _comparable(self, outcomes: Sequence[BatchOutcome]) -> tuple[list[BatchResult], int]:
        """Return the readings of the first runs, as many as got equally far, and their number.

        Statistics over runs that had different budgets would mean nothing.
        """
        done = self.scheduler.clock[self.scheduler.job.unit]
        differs = np.append(done != done[0], True)
        equally_far = int(differs.argmax())
        readings = []
        count = 0
        for runs, reading, _ in outcomes:
            wanted = min(runs, equally_far - count)
            if reading is None or wanted == 0:
                break
            readings.append(BatchResult(reading.pairs, reading.estimates.first(wanted)))
            count += wanted
        return readings, count

    def _finished(self, outcome: BatchOutcome) -> BatchState:
        assert outcome.reading is not None
        pairs, estimates, _ = outcome.reading
        finished = FinishedBatch(estimates)
        if self.scheduler.job.source.discovers:
            layout = replace(pairs, states=Labels(range(len(pairs.states))))
            finished = FinishedBatch(estimates, layout, tuple(pairs.states))
        return BatchState(outcome.runs, finished=finished)

    def _reading_of(self, finished: FinishedBatch) -> BatchResult:
        shared = self.scheduler.job.source.shared_instance
        if shared is not None:
            return BatchResult(shared.pairs(), finished.estimates)
        assert finished.layout is not None
        pairs = replace(finished.layout, states=Labels(finished.labels))
        return BatchResult(pairs, finished.estimates)
