"""What this machine can give to a job: cores and memory."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tabrl._core.validation import check_count
from tabrl.errors import InputError

if sys.platform == "linux":
    import resource

USABLE_SHARE = 0.9  # of memory; the rest is left to the system
SMALL_WORK = 2**24  # bytes; asking how much memory is in use would slow smaller work
MOST_THREADS = 4096  # a larger number is taken for a slip


def thread_count(threads: int | None) -> int:
    """Return the number of threads asked for, or else the cores that this process may use."""
    if threads is not None:
        return check_count("threads", threads, high=MOST_THREADS)
    import psutil

    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        return len(process.cpu_affinity())
    return psutil.cpu_count() or 1


def in_threads[T](
    function: Callable[..., T],
    *arguments: Sequence[object],
    worth_it: bool = True,
) -> list[T]:
    """Map a function over some arguments, on all cores if that is worth starting threads for."""
    if not worth_it:
        return list(map(function, *arguments))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count(None)) as pool:
        return list(pool.map(function, *arguments))


@functools.cache
def total_memory() -> int:
    """Return the bytes that the machine, its container and ``ulimit`` let this process hold."""
    return min(limit.size for limit in _memory_limits())


def check_memory(size: float, what: str, remedy: str) -> None:
    """Refuse work of ``size`` bytes that cannot fit, before it starts."""
    if size > memory_for(size):
        raise _out_of_memory(f"{what} would need {_amount(size)} of memory", remedy)


def memory_for(size: float) -> float:
    """Return the bytes that work of about ``size`` bytes may take."""
    room = USABLE_SHARE * total_memory()
    if size > SMALL_WORK:
        for limit in _memory_limits():
            room = min(room, USABLE_SHARE * limit.size, limit.size - limit.used())
    return room


def within_memory[**P, T](what: str, remedy: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function explain a failed allocation, where its needs are known only roughly."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def explained(*arguments: P.args, **keywords: P.kwargs) -> T:
            try:
                return function(*arguments, **keywords)
            except MemoryError:
                raise _out_of_memory(f"{what} ran out of memory", remedy) from None

        return explained

    return decorate


class _Limit(NamedTuple):
    """One of the things that cap this process's memory."""

    size: int
    owner: str  # as in "…, and this machine has 8 GB"
    # The field of psutil's memory_info that holds what is already spent of it.
    counts: str | None = None

    def used(self) -> int:
        if self.counts is None:
            return 0
        import psutil

        return int(getattr(psutil.Process().memory_info(), self.counts, 0))


def _memory_limits() -> list[_Limit]:
    limits = list(_lasting_limits())
    if sys.platform == "linux":  # elsewhere these are not enforced
        ulimits = [(resource.RLIMIT_AS, "-v", "vms"), (resource.RLIMIT_DATA, "-d", "data")]
        for kind, flag, counts in ulimits:
            size, _ = resource.getrlimit(kind)
            if size != resource.RLIM_INFINITY:
                limits.append(_Limit(size, f"`ulimit {flag}` allows", counts))
    return limits


@functools.cache
def _lasting_limits() -> tuple[_Limit, ...]:
    """Return the limits that, unlike ``ulimit``, the process cannot change."""
    import psutil

    machine = _Limit(int(psutil.virtual_memory().total), "this machine has")
    lower = [size for size in cgroup_limits(Path("/")) if size < machine.size]
    return machine, *(_Limit(size, "this container allows", "rss") for size in lower)


def cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control groups, in either of Linux's versions."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount = root / "sys/fs/cgroup"
            file = "memory.max"
        elif "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup/memory"
            file = "memory.limit_in_bytes"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            # A container sees only its own groups, and one without a limit holds "max".
            with contextlib.suppress(OSError, ValueError):
                yield int((mount / folder / file).read_text())


def _out_of_memory(problem: str, remedy: str) -> InputError:
    tightest = min(_memory_limits(), key=lambda limit: limit.size - limit.used())
    supply = f"{tightest.owner} {_amount(tightest.size)}"
    if tightest.counts is not None:
        supply += f", of which {_amount(tightest.used())} are in use"
    return InputError(f"{problem}, and {supply}. {remedy}")


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
