"""Settings that change as learning goes on: a schedule can stand for ``alpha``, ``epsilon`` or ``temperature``."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, frozen
from tabrl._core.settings import Settings
from tabrl._core.validation import check_count, check_number
from tabrl._jit.decorators import compiled
from tabrl.learning.state import Record, record

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

LINEAR, EXPONENTIAL, POWER = range(3)
VISITS = record(visits="i8", rate="f8")
MEMO = record(time="i8", rate="f8")
TABULATED = 4096  # visits


class Schedule(Settings):
    """The base of the schedules."""

    def extremes(self) -> tuple[float, ...]:
        """Return the values between which the schedule stays, but for a limit of 0 that it never reaches."""
        raise NotImplementedError

    def build(self, builder: "AgentBuilder", entries: int) -> "Rate":
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class _Ramp(Schedule):
    start: float
    end: float
    over: int | None = None

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            check_number(
                f"{name} of {type(self).__name__}",
                getattr(self, name),
                0,
                above=self.shape() != LINEAR,
            )
        if self.over is not None:
            check_count("over", self.over)

    def shape(self) -> int:
        return LINEAR

    def extremes(self) -> tuple[float, ...]:
        return self.start, self.end

    def build(self, builder: "AgentBuilder", entries: int) -> "Rate":
        over = max(1, builder.job.budget - 1) if self.over is None else self.over
        ends = float(self.start), float(self.end)
        return ByClock(
            self.shape(),
            *ends,
            1 / over,
            builder.job.by_steps,
            builder.clock,
            builder.per_run((), MEMO, time=-1),
        )


class Linear(_Ramp):
    """A straight line from ``start`` to ``end``, where it then stays.

    ``over`` counts in the unit of the budget, episodes or steps, and is the whole budget by default.
    """


class Exponential(_Ramp):
    """A fall by a constant factor from ``start`` to ``end``, where it then stays.

    ``over`` counts in the unit of the budget, episodes or steps, and is the whole budget by default.
    """

    def shape(self) -> int:
        return EXPONENTIAL


@dataclass(frozen=True, repr=False)
class _Power(Schedule):
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        check_number("power", self.power, 0, 10, above=True)
        check_number("scale", self.scale, 0, above=True)
        check_number("floor", self.floor, 0, self.scale)

    def extremes(self) -> tuple[float, ...]:
        return (self.scale,)


class PerEpisode(_Power):
    """``scale / k^power`` in episode ``k = 1, 2, …``, and at least ``floor``.

    As ``epsilon`` this is not GLIE in general: a state behind two exploring moves may never be found.
    """

    def build(self, builder: "AgentBuilder", entries: int) -> "Rate":
        settings = float(self.scale), float(self.floor), float(self.power)
        return ByClock(POWER, *settings, False, builder.clock, builder.per_run((), MEMO, time=-1))


class PerVisit(_Power):
    """``scale / N^power``, and at least ``floor``, where ``N`` counts visits, this one included.

    As ``alpha``, ``N`` counts each table entry's own updates, and the steps meet the Robbins-Monro conditions for
    ``0.5 < power ≤ 1``. The defaults give the sample mean. As ``epsilon``, ``N`` counts each state's visits, and
    exploration is GLIE for ``power ≤ 1``.
    """

    def build(self, builder: "AgentBuilder", entries: int) -> "Rate":
        table = _powers(float(self.scale), float(self.power))
        return ByVisits(
            builder.per_run(entries, VISITS), table, float(self.power), float(self.floor)
        )


SCHEDULES: dict[str, type[Schedule]] = {
    kind.name(): kind for kind in (Linear, Exponential, PerEpisode, PerVisit)
}


def check_schedule(
    name: str, setting: float | Schedule, high: float = math.inf, *, positive: bool = False
) -> None:
    """Check the range of a setting that may be a schedule. With ``positive`` it may not start at 0."""
    if isinstance(setting, Schedule):
        for i, value in enumerate(setting.extremes()):
            check_number(
                f"{name}={setting!r}: each value", value, 0, high, above=positive and i == 0
            )
    else:
        check_number(name, setting, 0, high, above=positive)


@functools.lru_cache(maxsize=64)
def _powers(scale: float, power: float) -> Floats:
    return frozen(scale / np.maximum(np.arange(TABULATED), 1.0) ** power)


@compiled
class Constant(NamedTuple):
    """A schedule as compiled code sees it: ``visit`` counts a use of an entry, and ``peek`` only looks."""

    rate: float

    def visit(self, entry: int) -> float:
        return self.rate

    def peek(self, entry: int) -> float:
        return self.rate


@compiled
class ByClock(NamedTuple):
    shape: int
    start: float
    end: float
    pace: float  # the share of the ramp per tick, or the power
    by_steps: bool
    clock: Record
    memo: Record

    def visit(self, entry: int) -> float:
        return self.peek(entry)

    def peek(self, entry: int) -> float:
        time, memo = self.clock.steps if self.by_steps else self.clock.episodes, self.memo
        if time != memo.time:
            done, memo.time = time * self.pace, time
            if self.shape == POWER:
                rate = self.start / (time + 1.0) ** self.pace
                memo.rate = rate if rate > self.end else self.end
            elif done >= 1:
                memo.rate = self.end
            elif self.shape == LINEAR:
                memo.rate = self.start + (self.end - self.start) * done
            else:
                memo.rate = self.start * math.exp(math.log(self.end / self.start) * done)
        return memo.rate


@compiled
class ByVisits(NamedTuple):
    entries: NDArray[Any]
    table: Floats  # the rate for each small count
    power: float
    floor: float

    def visit(self, entry: int) -> float:
        own, p = self.entries[entry], self.power
        own.visits += 1
        if own.visits < TABULATED:
            own.rate = self.table[np.uint64(own.visits)]
        else:  # rate ← rate · (1 − 1/N)^p, by a series that is far cheaper than a power and as exact here
            x = 1 / own.visits
            own.rate -= own.rate * p * x * (1 - (p - 1) * x * (0.5 - (p - 2) * x * (1 / 6)))
        return own.rate if own.rate > self.floor else self.floor

    def peek(self, entry: int) -> float:
        own = self.entries[entry]
        rate = own.rate if own.visits else self.table[0]
        return rate if rate > self.floor else self.floor


Rate = Constant | ByClock | ByVisits
