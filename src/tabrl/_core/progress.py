"""Progress bars and notices on standard error, shown only when work turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

BAR_DELAY = 1.0  # seconds of work before a bar appears, so that quick jobs do not flicker
# The command line sets this, so that notices also reach a redirected standard error.
always_notify = False
_inside: ContextVar[bool] = ContextVar("inside_progress", default=False)
_said: set[str] = set()


def _watched() -> bool:
    """Whether output goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def notice(text: str) -> None:
    """Say something once per process, to a person who is waiting."""
    if text not in _said and (always_notify or _watched()):
        _said.add(text)
        print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work done. Only the outermost bar shows."""
    if _inside.get() or not _watched():
        yield lambda share: None
        return
    due = time.monotonic() + BAR_DELAY
    bar = None

    def report(share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() > due:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            stack.enter_context(bar)
            bar.add_task(description, total=1)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share)

    with _inside.set(True), ExitStack() as stack:
        yield report
