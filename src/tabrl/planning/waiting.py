"""Wait for another library's long call in a way that hears Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def interruptible[T](work: Callable[[], T]) -> T:
    """Do work that releases the GIL in a thread of its own, which does not hold up an exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()
