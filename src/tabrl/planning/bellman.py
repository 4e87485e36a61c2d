"""The Bellman operator of a system, with the greedy policy and the rounding error of its last backup."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tabrl.arrays import Floats
from tabrl.errors import ConvergenceError
from tabrl.machine import thread_count
from tabrl.planning import backups
from tabrl.planning.system import NONE, ROUNDING, Chain, System, blank_chain, count_followed, follow, mixed

OUTCOMES_PER_THREAD = 250_000  # less work than this does not repay the hand-over


class Softness(NamedTuple):
    """How a state's value comes from its action values: the maximum, unless one of these is positive."""

    epsilon: float = 0.0
    temperature: float = 0.0


class Team:
    """Runs a kernel over ranges of states, in as many threads as the work repays."""

    def __init__(self, system: System, threads: int | None) -> None:
        outcomes = len(system.next_state)
        self.cuts = [0, system.size]
        if outcomes >= 2 * OUTCOMES_PER_THREAD:
            count = min(thread_count(threads), outcomes // OUTCOMES_PER_THREAD)
            shares = (np.arange(1, count) * (outcomes // count)).astype(np.uint32)
            pairs = np.searchsorted(system.first_outcome, shares).astype(np.uint32)
            self.cuts[1:1] = np.searchsorted(system.first, pairs).tolist()

    @functools.cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self.cuts) - 2)

    def run(self, outcomes: int, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        cuts = self.cuts if outcomes >= 2 * OUTCOMES_PER_THREAD else [0, self.cuts[-1]]
        others = [self._pool.submit(kernel, *arguments, *part) for part in pairwise(cuts[1:])]
        return [kernel(*arguments, *cuts[:2]), *(other.result() for other in others)]


class Bellman:
    """The operator T. After ``apply(V)``, ``out`` is TV and ``low ≤ TV − V ≤ high`` in every live state.

    Each of those numbers is within ``slack`` of the exact one, and the greedy policy's own backup is within
    ``2 slack`` of ``out``.
    """

    def __init__(self, system: System, softness: Softness, threads: int | None) -> None:
        self.system, self.softness, self.soft = system, softness, any(softness)
        self.team = Team(system, threads)
        self.out, self._last = np.empty(system.size), np.zeros(system.size)
        self.choice = np.empty(system.size, np.uint32)
        self._ceiling, self._drift = np.empty(len(system.reward)), 0.0
        self.unit, floor = backups.survey(system, self.choice, self._ceiling)
        self.floor = max(floor, 1e12 * system.noise)  # rewards that cancel leave values near 0, but not their error
        self.live = self.choice != NONE
        self.ends = not self.live.all()
        if self.soft:
            self.floor = 1e-3 * max(self.floor, softness.temperature)
            self.unit += 4 * int(np.diff(system.first).max()) * ROUNDING

    @functools.cached_property
    def weights(self) -> Floats:
        """(pairs,) the probabilities of the soft policy."""
        return np.empty(len(self.system.reward))

    def apply(self, values: Floats) -> None:
        system, outcomes = self.system, len(self.system.next_state)
        rise, size = backups.move(values, self._last)
        margin, bulk = self.unit * size, 0.0
        if self.soft:
            arrays = values, self.out, self.choice, self.weights
            parts, bulks = zip(*self.team.run(outcomes, backups.soft_backup, system, *self.softness, *arrays, margin))
            bulk = max(bulks)
        else:
            self._drift += system.discount * rise + self.unit * (size + abs(rise) + abs(self._drift))
            arrays = values, self.out, self.choice, self._ceiling
            parts = tuple(self.team.run(outcomes, backups.backup, system, *arrays, self._drift, margin))
        lows, highs, bottoms, tops, changes = zip(*parts)
        self.low, self.high, self.bottom, self.top = min(lows), max(highs), min(bottoms), max(tops)
        self.changed = sum(changes)
        self.slack = self.unit * (size + max(-self.bottom, self.top, bulk)) + system.noise
        if not math.isfinite(self.slack):
            raise ConvergenceError("The values overflow. Give the rewards in larger units.")

    def apply_in_place(self, values: Floats) -> None:
        """Back up each state in turn, so that later states see the new values."""
        margin, system = self.unit * max(-self.bottom, self.top), self.system
        backups.soft_backup(system, *self.softness, values, values, self.choice, self.weights, margin, 0, system.size)

    @functools.cached_property
    def _chain(self) -> Chain:
        return blank_chain(self.system, self.system.size, len(self.system.next_state))

    def chain(self) -> Chain:
        """Return the chain of the greedy policy, with its entropy paid as reward. The next call overwrites it."""
        if self.soft:
            return softened_chain(self.system, self.weights, self.softness.temperature)
        system, chain, team = self.system, self._chain, self.team
        if outcomes := len(system.next_state) * (len(team.cuts) > 2):  # each thread must know where its rows begin
            chain.first_outcome[team.cuts[1:]] = np.cumsum(team.run(outcomes, count_followed, system, self.choice))
        team.run(outcomes, follow, system, self.choice, chain)
        return chain

    def sweep(self, chain: Chain, values: Floats, out: Floats) -> float:
        """Set ``out`` to one sweep of a chain. Return the span of the changes."""
        lows, highs = zip(*self.team.run(chain.first_outcome[-1], backups.sweep, chain, values, out))
        return max(highs) - min(lows)


def softened_chain(system: System, weights: Floats, temperature: float) -> Chain:
    """Return the chain of a stochastic policy that is also paid ``temperature`` times its entropy."""
    if temperature:
        system = system.paying(system.reward - temperature * np.log(np.where(weights > 0, weights, 1)))
    return mixed(system, weights)


def action_values(system: System, values: Floats) -> Floats:
    """Return (pairs,) r + γ P V."""
    q = np.empty(len(system.reward))
    backups.look_ahead(system, values, q)
    return q


def shifted(system: System, values: Floats, unit: float) -> System:
    """Return the system whose values are those of another less ``values``: its rewards are the advantages."""
    reward = np.empty(len(system.reward))
    size = backups.advantages(system, values, reward)
    return system.paying(reward, noise=system.noise + 2 * unit * size)
