"""A forked process has none of its parent's threads, and polars would wait for them for ever."""

import contextlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tabrl.errors import InputError


@dataclass
class _PolarsThreads:
    """What has become of the threads that polars starts on its first real work."""

    started: bool = False
    lost: bool = False

    def before_fork(self) -> None:
        """Notice threads that the user's own polars code started. Only Linux lists them."""
        if self.started or "polars" not in sys.modules:
            return
        for name in Path("/proc/self/task").glob("*/comm"):
            with contextlib.suppress(OSError):  # the thread has ended
                self.started |= bool(re.fullmatch(rb"polars-\d+\n", name.read_bytes()))

    def after_fork(self) -> None:
        self.lost = self.started


_threads = _PolarsThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_threads.before_fork, after_in_child=_threads.after_fork)


def claim_polars() -> None:
    """Announce work with polars, or raise where it would hang."""
    if _threads.lost:
        raise InputError(
            "This process was forked from one that had already used tables, and polars, which "
            "handles them, would hang here. Start workers by the 'spawn' method, as in "
            "multiprocessing.get_context('spawn').Pool(), or read and save tables in the parent. "
            "A .tabrl file works in either.",
        )
    _threads.started = True
