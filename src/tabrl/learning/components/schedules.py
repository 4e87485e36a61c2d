"""Settings that change as learning goes on: ``alpha``, ``epsilon`` or ``temperature``.

A `Schedule` is what the user writes. It builds a `Rate`, which compiled code reads.
"""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, frozen
from tabrl._core.settings import Settings
from tabrl._core.validation import check_count, check_number
from tabrl._jit.decorators import compiled
from tabrl.learning.protocols import Allocator, Rate
from tabrl.learning.state import Record, record

LINEAR, EXPONENTIAL, POWER = range(3)  # the shapes of a `ByClock`
VISITS = record(visits="i8", rate="f8")
LAST_RATE = record(time="i8", rate="f8")
# Rates for fewer visits come from a table, of 32 KiB. From here on, the first term that the series
# in `ByVisits` leaves out is of the order of 1 / N⁴ < 4e-15.
TABULATED_VISITS = 4096
HIGHEST_POWER = 10  # that term grows with the power
FADED_COUNT = record(count="f8", time="i8")  # and the step at which it last rose
# The most that `Recent` forgets, for each step of a mean episode. With no such limit, SARSA lost
# several times as much on blackjack; with 6, more on Taxi and the gambler's problem.
FORGETTING_PER_STEP = 3.0


class Schedule(Settings):
    """The base of the schedules."""

    counts_visits: ClassVar[bool] = False  # rather than steps or episodes

    def extremes(self) -> tuple[float, ...]:
        """Return its first value, and its last unless that is a limit which it never reaches."""
        raise NotImplementedError

    def follows_budget(self) -> bool:
        """Return whether its values depend on the length of the run."""
        return False

    def build(self, allocator: Allocator, entries: int) -> Rate:
        """Return its compiled form, for a table of so many states or pairs."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class _Ramp(Schedule):
    start: float
    end: float
    over: int | None = None

    shape: ClassVar[int]

    def __post_init__(self) -> None:
        kind = type(self).__name__
        excludes_zero = self.shape == EXPONENTIAL
        check_number(f"start of {kind}", self.start, 0, above=excludes_zero)
        check_number(f"end of {kind}", self.end, 0, above=excludes_zero)
        if self.over is not None:
            check_count("over", self.over)

    def extremes(self) -> tuple[float, ...]:
        return self.start, self.end

    def follows_budget(self) -> bool:
        return self.over is None

    def build(self, allocator: Allocator, entries: int) -> Rate:
        over = max(1, allocator.budget - 1) if self.over is None else self.over
        return ByClock(
            shape=self.shape,
            start=float(self.start),
            end=float(self.end),
            pace=1 / over,
            by_steps=allocator.by_steps,
            clock=allocator.clock,
            memo=allocator.per_run((), LAST_RATE, time=-1),
        )


class Linear(_Ramp):
    """A straight line from ``start`` to ``end``, where it then stays.

    Args:
        start: The first value, at least 0.
        end: The last value, at least 0.
        over: How long it takes, in the unit of the budget: episodes or steps. By default it takes
            the whole budget.

    Raises:
        InputError: A setting is out of range.
    """

    shape = LINEAR


class Exponential(_Ramp):
    """A fall by a constant factor from ``start`` to ``end``, where it then stays.

    Args:
        start: The first value, above 0.
        end: The last value, above 0.
        over: How long it takes, in the unit of the budget: episodes or steps. By default it takes
            the whole budget.

    Raises:
        InputError: A setting is out of range.
    """

    shape = EXPONENTIAL


@dataclass(frozen=True, repr=False)
class _Power(Schedule):
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        check_number("power", self.power, 0, HIGHEST_POWER, above=True)
        check_number("scale", self.scale, 0, above=True)
        check_number("floor", self.floor, 0, self.scale)

    def extremes(self) -> tuple[float, ...]:
        return (self.scale,)


class PerEpisode(_Power):
    """``scale / k^power`` in episode ``k = 1, 2, …``, and at least ``floor``.

    As ``epsilon`` this is not GLIE in general: a state behind two exploring moves may never be
    found.

    Args:
        power: How fast it falls: above 0, and at most 10.
        scale: The first value, above 0.
        floor: The least value, from 0 to ``scale``.

    Raises:
        InputError: A setting is out of range.
    """

    def build(self, allocator: Allocator, entries: int) -> Rate:
        """Return its compiled form, which all entries share."""
        return ByClock(
            shape=POWER,
            start=float(self.scale),
            end=float(self.floor),
            pace=float(self.power),
            by_steps=False,
            clock=allocator.clock,
            memo=allocator.per_run((), LAST_RATE, time=-1),
        )


class PerVisit(_Power):
    """``scale / N^power``, and at least ``floor``, where ``N`` counts visits, this one included.

    As ``alpha``, ``N`` counts each table entry's own updates, and the steps meet the Robbins-Monro
    conditions for ``0.5 < power ≤ 1``. The defaults give the sample mean. As ``epsilon``, ``N``
    counts each state's visits, and exploration is GLIE for ``power ≤ 1``.

    Args:
        power: How fast it falls: above 0, and at most 10.
        scale: The first value, above 0.
        floor: The least value, from 0 to ``scale``.

    Raises:
        InputError: A setting is out of range.
    """

    counts_visits = True

    def build(self, allocator: Allocator, entries: int) -> Rate:
        """Return its compiled form, with a count for each of so many entries."""
        return ByVisits(
            entries=allocator.per_run(entries, VISITS),
            table=_first_rates(float(self.scale), float(self.power)),
            power=float(self.power),
            floor=float(self.floor),
        )


@dataclass(frozen=True, repr=False)
class Recent(Schedule):
    """``1 / N``, where ``N`` counts an entry's recent updates: a mean that forgets old targets.

    An update at step ``t``, ``Δ`` steps after the entry's last, makes ``N`` into
    ``1 + N / (1 + k (forgetting · Δ / t + floor))``. So an action that is seldom tried takes a
    large step, and catches up with a policy that has changed. ``k`` falls from 1 to 0 over the
    budget, and is less in proportion if the mean episode is under ``forgetting / 3`` steps.

    Args:
        forgetting: A mean covers about the last ``1 / forgetting`` of the steps so far. Above 0.
        floor: About the least step at the start, however often an entry is updated: from 0 to 1.

    Raises:
        InputError: A setting is out of range.
    """

    forgetting: float
    floor: float = 0.0

    counts_visits = True

    def __post_init__(self) -> None:
        check_number("forgetting", self.forgetting, 0, above=True)
        check_number("floor", self.floor, 0, 1)

    def extremes(self) -> tuple[float, ...]:
        """Return its first value, which is its largest."""
        return (1.0,)

    def follows_budget(self) -> bool:
        """Return True: it stops forgetting as the budget ends."""
        return True

    def build(self, allocator: Allocator, entries: int) -> Rate:
        """Return its compiled form, with a count for each of so many entries."""
        return ByRecentVisits(
            entries=allocator.per_run(entries, FADED_COUNT),
            forgetting=float(self.forgetting),
            floor=float(self.floor),
            left=Linear(1, 0).build(allocator, entries),
            clock=allocator.clock,
        )


SCHEDULES: dict[str, type[Schedule]] = {
    kind.name(): kind for kind in (Linear, Exponential, PerEpisode, PerVisit, Recent)
}


@functools.lru_cache(maxsize=64)
def _first_rates(scale: float, power: float) -> Floats:
    visits = np.maximum(np.arange(TABULATED_VISITS), 1.0)
    return frozen(scale / visits**power)


@compiled
class Constant(NamedTuple):
    """The `Rate` of a plain number."""

    rate: float

    def visit(self, entry: int) -> float:
        return self.rate

    def peek(self, entry: int) -> float:
        return self.rate

    def forget_visits(self, entry: int) -> None:
        pass


@compiled
class ByClock(NamedTuple):
    """A `Rate` that depends only on the steps or episodes so far."""

    shape: int
    start: float
    end: float  # for POWER, the floor
    pace: float  # the share of the ramp in one step or episode; for POWER, the power
    by_steps: bool
    clock: Record
    memo: Record  # LAST_RATE, which spares computing it again until the time changes

    def visit(self, entry: int) -> float:
        return self.peek(entry)

    def peek(self, entry: int) -> float:
        time = self.clock.steps if self.by_steps else self.clock.episodes
        memo = self.memo
        if time != memo.time:
            memo.time = time
            done = time * self.pace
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

    def forget_visits(self, entry: int) -> None:
        pass


@compiled
class ByVisits(NamedTuple):
    """A `Rate` that falls with each entry's own count ``N``."""

    entries: AnyArray  # (entries,) VISITS
    table: Floats  # the rate for each small count
    power: float
    floor: float

    def visit(self, entry: int) -> float:
        own = self.entries[entry]
        own.visits += 1
        if own.visits < TABULATED_VISITS:
            own.rate = self.table[np.uint64(own.visits)]
        else:
            # rate ← rate · (1 − 1/N)^p, by the binomial series, which is far cheaper than a power.
            p = self.power
            x = 1 / own.visits
            own.rate -= own.rate * p * x * (1 - (p - 1) * x * (0.5 - (p - 2) * x * (1 / 6)))
        return own.rate if own.rate > self.floor else self.floor

    def peek(self, entry: int) -> float:
        own = self.entries[entry]
        rate = own.rate if own.visits else self.table[0]
        return rate if rate > self.floor else self.floor

    def forget_visits(self, entry: int) -> None:
        self.entries[entry].visits = 0


@compiled
class ByRecentVisits(NamedTuple):
    """A `Rate` that falls with each entry's own count ``N``, which fades as time passes."""

    entries: AnyArray  # (entries,) FADED_COUNT
    forgetting: float
    floor: float
    left: Rate  # the share of the budget that is left
    clock: Record

    def visit(self, entry: int) -> float:
        own = self.entries[entry]
        clock = self.clock
        t = clock.steps + 1
        episode_length = t / (clock.episodes - clock.cut + 1)
        k = self.left.peek(entry) * min(FORGETTING_PER_STEP / self.forgetting * episode_length, 1.0)
        age = (t - own.time) / t
        own.count = 1 + own.count / (1 + k * (self.forgetting * age + self.floor))
        own.time = t
        return 1 / own.count

    def peek(self, entry: int) -> float:
        return 1 / max(self.entries[entry].count, 1.0)

    def forget_visits(self, entry: int) -> None:
        self.entries[entry].count = 0.0
