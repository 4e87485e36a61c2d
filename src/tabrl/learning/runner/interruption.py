"""Ctrl-C: the first stops the runs where they can be resumed, and the second at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType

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
