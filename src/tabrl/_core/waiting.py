"""Waiting for a long call in a way that hears Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

POLLING_INTERVAL = 0.25  # seconds; many times what compiled code is given between two returns


def call_aside[T](function: Callable[[], T], while_waiting: Callable[[], None] = lambda: None) -> T:
    """Call code that releases the GIL, and may go on for long without hearing a signal.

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
