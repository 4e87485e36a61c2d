"""Handing a study's parts out to threads, or to the user's executor."""

import contextvars
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait

from tabrl.experiments.shipping import shipper_for
from tabrl.experiments.tasks import Arrays, Part, measure

# How many parts are handed out at a time: enough to keep all workers busy, and no more.
QUEUED_FOR_EXECUTOR = 1024
QUEUED_PER_THREAD = 4
WAKE_SECONDS = 0.5  # so that waiting notices Ctrl-C


class Workers:
    """Who does the parts: the user's executor if there is one, or else this process's threads."""

    def __init__(self, threads: int, executor: Executor | None, templates: Sequence[Part]) -> None:
        """Every part to come is one of the ``templates``, with some runs."""
        self._threads = threads
        self._shipper = None if executor is None else shipper_for(executor, templates)

    def execute(self, parts: Iterable[Part]) -> Generator[tuple[Part, Arrays]]:
        """Give each part with its measures as it completes. Closing this cancels the rest."""
        if self._shipper is not None:
            yield from _as_completed(self._shipper.submit, parts, QUEUED_FOR_EXECUTOR)
        elif self._threads > 1:
            yield from _on_threads(parts, self._threads)
        else:
            for part in parts:
                yield part, measure(part)

    def close(self) -> None:
        if self._shipper is not None:
            self._shipper.close()


def _on_threads(parts: Iterable[Part], threads: int) -> Iterator[tuple[Part, Arrays]]:
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as pool:

        def submit(part: Part) -> Future[Arrays]:
            # The context tells each thread that a progress bar is already up.
            return pool.submit(contextvars.copy_context().run, measure, part, stop)

        try:
            yield from _as_completed(submit, parts, QUEUED_PER_THREAD * threads)
        finally:
            stop.set()


def _as_completed(
    submit: Callable[[Part], Future[Arrays]], parts: Iterable[Part], most_queued: int
) -> Iterator[tuple[Part, Arrays]]:
    waiting = iter(parts)
    queued: dict[Future[Arrays], Part] = {}
    try:
        while True:
            for part in itertools.islice(waiting, most_queued - len(queued)):
                queued[submit(part)] = part
            if not queued:
                return
            done = wait(queued, WAKE_SECONDS, FIRST_COMPLETED).done
            # Failures come last, so that the work that finished beside them is saved first.
            for future in sorted(done, key=lambda each: each.exception() is not None):
                yield queued.pop(future), future.result()
    finally:
        for future in queued:
            future.cancel()
