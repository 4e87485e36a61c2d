"""What this machine can give to a job: cores and memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tabrl.errors import InputError, check_count

T = TypeVar("T")


def thread_count(threads: int | None) -> int:
    """Return the number of threads asked for, or by default the cores that this process may use."""
    if threads is not None:
        return check_count("threads", threads, high=4096)
    import psutil

    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def in_threads(function: Callable[..., T], *arguments: Sequence[Any], worth_it: bool = True) -> list[T]:
    """Map a function over some arguments, on all cores if that is worth starting threads for."""
    if not worth_it:
        return list(map(function, *arguments))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count(None)) as pool:
        return list(pool.map(function, *arguments))


@functools.cache
def total_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def check_memory(size: float, what: str, remedy: str) -> None:
    """Refuse work of ``size`` bytes that cannot fit, before it starts."""
    if size > 0.9 * total_memory():
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and this machine has {total_memory() / 1e9:.1f} GB. "
            + remedy
        )
