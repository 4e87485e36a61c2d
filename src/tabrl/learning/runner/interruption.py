"""Ctrl-C: the first stops the runs where they can be resumed, and the second at once."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType

POLLING_INTERVAL = 0.25  # seconds; many times what compiled code is given between two returns
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


@dataclass
class Interrupt:
    """Whether the user has asked the runs to stop."""

    requested: bool = False


@contextmanager
def deferring_interrupt() -> Iterator[Interrupt]:
    """Note the first Ctrl-C rather than raise it.

    Nothing changes outside the main thread, in a program with its own handler, or under
    ``cancelled_by``, whose caller has no use for half a run.
    """
    interrupt = Interrupt()
    hears_signals = threading.current_thread() is threading.main_thread()
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (hears_signals and is_default and cancellation.get() is None):
        yield interrupt
        return

    def handle(number: int, frame: FrameType | None) -> None:
        interrupt.requested = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    try:
        signal.signal(signal.SIGINT, handle)
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make the runs that this thread starts raise ``CancelledError`` soon after an event is set."""
    token = cancellation.set(event)
    try:
        yield
    finally:
        cancellation.reset(token)


def call_aside[T](function: Callable[[], T], while_waiting: Callable[[], None]) -> T:
    """Call compiled code that may never return, and so never let Python hear a signal.

    It runs in a thread of its own, which is left behind if the wait ends in an exception, and
    which does not keep the process alive.
    """
    future = Future[T]()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    while wait([future], POLLING_INTERVAL).not_done:
        while_waiting()
    return future.result()
