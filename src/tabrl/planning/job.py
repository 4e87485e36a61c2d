"""What the criteria are asked, and what they answer, in terms of a system's own states and pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.planning.backups import POLISH
from tabrl.planning.bellman import Bellman, Softness
from tabrl.planning.methods import Method
from tabrl.planning.system import NONE, System

FEW = 2_000  # states
SMALL = 30_000  # outcomes in a model on which one Python call costs as much as a backup


class Job(NamedTuple):
    method: Method | None
    tol: float
    softness: Softness = Softness()
    threads: int | None = None
    history: bool = False

    def operator(self, system: System) -> Bellman:
        return Bellman(system, self.softness, self.threads)

    def is_small(self, system: System) -> bool:
        return self.method is None and len(system.next_state) <= SMALL

    def polish(self, system: System) -> float:
        """Return the share of the tolerance to aim for. People read the values of a small model digit by digit."""
        return POLISH if self.is_small(system) or (self.method is None and system.size <= FEW) else 1.0


class Plan(NamedTuple):
    """Values with their policy: the greedy pair of each state or, under a temperature, weights over the pairs."""

    values: Floats
    choice: Indices | None = None
    weights: Floats | None = None

    @staticmethod
    def of(values: Floats, bellman: Bellman) -> "Plan":
        """Take a copy of an operator's greedy policy."""
        return Plan(values, bellman.choice.copy(), bellman.weights.copy() if bellman.softness.temperature else None)


class Answer(NamedTuple):
    plan: Plan
    bound: float
    iterations: int
    history: tuple[Plan, ...] = ()
    gain: Floats | None = None

    def mapped(self, change: Callable[[Plan], Plan]) -> "Answer":
        return self._replace(plan=change(self.plan), history=tuple(map(change, self.history)))


class Unbounded(Exception):
    """At discount 1 a state's total reward is infinite (``sign`` ±1), has no limit (0), or is one of those (None)."""

    def __init__(self, state: int, sign: int | None) -> None:
        self.state, self.sign = state, sign


def epsilon_greedy(first: Indices, choice: Indices, epsilon: float) -> Floats:
    """Return the (pairs,) probabilities of following a choice, but acting uniformly with probability ``epsilon``."""
    counts = np.diff(first)
    weights = np.repeat(epsilon / np.maximum(counts, 1), counts)
    weights[choice[choice != NONE]] += 1 - epsilon
    return weights
