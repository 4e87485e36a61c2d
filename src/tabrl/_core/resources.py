"""What this machine can give to a job: cores and memory."""

import contextlib
import functools
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tabrl._core.validation import check_count
from tabrl.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tabrl._core.arrays import AnyArray

if sys.platform == "linux":
    import resource

USABLE_SHARE = 0.9  # of memory; the rest is left to the system
SMALL_WORK = 2**24  # bytes; asking how much memory is in use would slow smaller work
MOST_THREADS = 4096  # a larger number is taken for a slip
OUTCOMES_PER_THREAD = 250_000  # less work than this does not repay the hand-over

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count(threads: int | None) -> int:
    """Return the threads asked for here or by ``limiting_threads``, or else the usable cores."""
    if threads is not None:
        return check_count("threads", threads, high=MOST_THREADS)
    return _thread_limit.get() or min((os.process_cpu_count() or 1, *_lasting_quotas()))


@contextlib.contextmanager
def limiting_threads(threads: int | None) -> Iterator[None]:
    """Apply a user's ``threads`` to all that this thread does meanwhile, however deep."""
    with _thread_limit.set(_thread_limit.get() if threads is None else thread_count(threads)):
        yield


def even_cuts(first_outcome: "AnyArray", threads: int | None = None) -> list[int]:
    """Cut rows into ranges of about as many outcomes, one for each thread that the work repays."""
    outcomes = int(first_outcome[-1])
    count = min(thread_count(threads), max(outcomes // OUTCOMES_PER_THREAD, 1))
    # A plain int would make NumPy convert the whole array.
    shares = (first_outcome.dtype.type(outcomes * part // count) for part in range(1, count))
    return [0, *(int(first_outcome.searchsorted(each)) for each in shares), len(first_outcome) - 1]


def in_threads[T](
    function: Callable[..., T],
    *arguments: Sequence[object],
    threads: int | None = None,
    worth_it: bool = True,
) -> list[T]:
    """Map a function over some arguments, on this thread and on others if that is worth it.

    After an error or Ctrl-C, only the calls that have begun are waited for.
    """
    calls = len(arguments[0])
    others = thread_count(threads) - 1 if worth_it and calls > 1 else 0
    if not others:
        with limiting_threads(threads):
            return list(map(function, *arguments))
    waiting = deque(enumerate(zip(*arguments)))
    results: dict[int, T] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        with limiting_threads(1), contextlib.suppress(IndexError):  # until none is waiting
            while not errors:
                number, call = waiting.popleft()
                try:
                    results[number] = function(*call)
                except BaseException as error:
                    errors[number] = error

    helpers = [_pool(others).submit(work) for _ in range(min(others, calls - 1))]
    try:
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]  # the one that a single thread would have met
    return [results.pop(number) for number in range(calls)]


@functools.lru_cache(maxsize=2)
def _pool(threads: int) -> "Executor":
    """Return threads that are kept, since a solver hands over work at every sweep."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, thread_name_prefix="tabrl")


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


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


@functools.cache
def _lasting_quotas() -> tuple[int, ...]:
    return tuple(cgroup_quotas(Path("/")))


def cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control groups."""
    for version, folder in _cgroups(root, "memory"):
        file = "memory.limit_in_bytes" if version == 1 else "memory.max"
        with contextlib.suppress(OSError, ValueError):  # a group without a limit holds "max"
            yield int((folder / file).read_text())


def cgroup_quotas(root: Path) -> Iterator[int]:
    """Yield the processors' worth of time that this process's control groups allow, rounded up."""
    for version, folder in _cgroups(root, "cpu"):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if version == 1 else ["cpu.max"]
        with contextlib.suppress(OSError, ValueError):
            words = [word for file in files for word in (folder / file).read_text().split()]
            quota, period = map(int, words)
            if quota > 0:  # no limit is -1, or "max"
                yield math.ceil(quota / period)


def _cgroups(root: Path, controller: str) -> Iterator[tuple[int, Path]]:
    """Yield the version and folder of this process's control groups, and of those above them.

    A container sees only its own groups, so some of the folders may not exist.
    """
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            version, mount = 2, root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            version, mount = 1, root / "sys/fs/cgroup" / controller
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            yield version, mount / folder


def _out_of_memory(problem: str, remedy: str) -> InputError:
    tightest = min(_memory_limits(), key=lambda limit: limit.size - limit.used())
    supply = f"{tightest.owner} {_amount(tightest.size)}"
    if tightest.counts is not None:
        supply += f", of which {_amount(tightest.used())} are in use"
    return InputError(f"{problem}, and {supply}. {remedy}")


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
