"""Taking the runs of a job to their end, or as far as Ctrl-C lets them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabrl.labels import Labels
from tabrl.learning.batch import Batch
from tabrl.learning.bookmark import BatchState, FinishedBatch
from tabrl.learning.curves import Curves
from tabrl.learning.harvest import Reading, assemble, course_of, read
from tabrl.learning.interruption import Interrupt
from tabrl.learning.ledger import Ledger, Share
from tabrl.learning.result import Learned
from tabrl.learning.sources.source import KnownWorld

Watch = Callable[[int, Learned], None]


class BatchResult(NamedTuple):
    runs: int
    reading: Reading | None  # None for unfinished runs, but for those of the first batch
    state: BatchState | None  # None for finished runs that need not go further


@dataclass(frozen=True)
class Session:
    """One call of ``learn``."""

    ledger: Ledger
    interrupt: Interrupt
    watch: Watch | None
    has_axis_of_runs: bool
    resumable: bool

    def run(self, threads: int | None) -> Learned:
        ledger = self.ledger
        results = ledger.map(self._work, threads, "Learning")
        readings, count = self._comparable(results)
        spent = not (self.resumable or self.interrupt.requested)
        curves = Curves(*(array[:count] for array in ledger.curves))
        course = course_of(ledger.job, ledger.clock[:count], curves, with_curves=True)
        runs = count if self.has_axis_of_runs else None
        result = assemble(ledger.job, readings, course, runs, ledger.runs.start, spent=spent)
        interrupted = self.interrupt.requested
        if not (self.resumable or interrupted):
            return result
        states = [each.state or self._finished(each) for each in results]
        return replace(result, bookmark=ledger.bookmark(states, interrupted=interrupted))

    def _work(self, share: Share) -> BatchResult:
        earlier = share.earlier
        is_first = share.rows.start == 0
        if earlier.finished is not None:
            return BatchResult(earlier.runs, self._reading_of(earlier.finished), earlier)
        if self.interrupt.requested and not is_first:
            return BatchResult(earlier.runs, None, earlier)
        batch = self.ledger.batch(share)
        reading = None
        if self.watch is not None:
            reading = self._watched(batch, share.rows, self.watch)
        if reading is None and not batch.advance(self.ledger.last, self.interrupt):
            return BatchResult(earlier.runs, read(batch) if is_first else None, batch.state())
        state = batch.state() if self.resumable else None
        return BatchResult(earlier.runs, reading or read(batch), state)

    def _watched(self, batch: Batch, rows: slice, watch: Watch) -> Reading | None:
        """Show a batch at each checkpoint that all its runs pass. Return the last one's reading."""
        job = self.ledger.job
        reading = None
        for checkpoint in range(batch.clock["checkpoint"].min(), self.ledger.last + 1):
            if not batch.advance(checkpoint, self.interrupt):
                return None
            if (batch.clock[job.unit] > job.checkpoints[checkpoint]).any():
                continue  # a run was further ahead when it was interrupted
            reading = read(batch)
            course = course_of(job, batch.clock, batch.curves, with_curves=False)
            first_run = self.ledger.runs[rows].start
            try:
                watch(checkpoint, assemble(job, [reading], course, len(batch.clock), first_run))
            except KeyboardInterrupt:
                if self.interrupt.requested:
                    raise
                self.interrupt.requested = True
        return reading

    def _comparable(self, results: Sequence[BatchResult]) -> tuple[list[Reading], int]:
        """Return the readings of the first runs, as many as got equally far, and their number.

        Statistics over runs that had different budgets would mean nothing.
        """
        done = self.ledger.clock[self.ledger.job.unit]
        level = int(np.append(done != done[0], True).argmax())
        readings = []
        count = 0
        for runs, reading, _ in results:
            wanted = min(runs, level - count)
            if reading is None or wanted == 0:
                break
            readings.append(Reading(reading.pairs, reading.estimates.first(wanted)))
            count += wanted
        return readings, count

    def _finished(self, result: BatchResult) -> BatchState:
        assert result.reading is not None
        pairs, estimates, _ = result.reading
        finished = FinishedBatch(estimates)
        if self.ledger.job.source.discovers:
            layout = replace(pairs, states=Labels(range(len(pairs.states))))
            finished = FinishedBatch(estimates, layout, tuple(pairs.states))
        return BatchState(result.runs, finished=finished)

    def _reading_of(self, finished: FinishedBatch) -> Reading:
        source = self.ledger.job.source
        if isinstance(source, KnownWorld):
            return Reading(source.pairs(), finished.estimates)
        assert finished.layout is not None
        return Reading(replace(finished.layout, states=Labels(finished.labels)), finished.estimates)
