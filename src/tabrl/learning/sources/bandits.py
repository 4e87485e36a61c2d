"""Bandits as a source: each run pulls the arms of its own."""

import copy
import functools
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats
from tabrl._core.labels import Labels
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.io.archive.checks import require
from tabrl.learning.protocols import Environment
from tabrl.learning.rng import Random
from tabrl.learning.sources.base import KnownWorld, Snapshot, SourceInstance
from tabrl.model.bandits import Bandits
from tabrl.model.pairs import Pairs


@compiled
class Arms(NamedTuple):
    true_values: Floats  # (arms,)
    pulls: Floats  # (arms,)
    noise: float

    def begin_episode(self, rng: Random) -> int:
        return U(0)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        self.pulls[pair] += 1
        reward = self.true_values[pair] + self.noise * rng.normal()
        return reward, U(0), True, False


class BanditSource(KnownWorld):
    """A batch's instance is a copy, with the arms of its own runs."""

    discount = 1.0
    episode_limit = 1
    notes = ("Each run has a bandit of its own, which the seed and the run's number decide.",)

    _arms: Arms

    def __init__(self, bandits: Bandits) -> None:
        first = np.array([0, bandits.arms], np.uint32)
        action = np.arange(bandits.arms, dtype=np.uint32)
        super().__init__(Pairs(Labels(range(1)), Labels(range(bandits.arms)), first, action))
        self._bandits = bandits
        self._draw = functools.cache(bandits.draw)  # since `watch` asks again at each checkpoint

    def identity(self) -> object:
        return repr(self._bandits)

    def true_values(self, streams: AnyArray) -> Floats:
        rows = list(map(self._draw, streams.tolist()))
        return np.array(rows).reshape(len(rows), self._bandits.arms)

    def world(self, clock: AnyArray) -> SourceInstance:
        true_values = self.true_values(clock["bits"])
        instance = copy.copy(self)
        instance._arms = Arms(true_values, np.zeros_like(true_values), self._bandits.noise)
        return instance

    def compiled(self) -> Environment:
        return self._arms

    def tries(self) -> Floats:
        return self._arms.pulls

    def state(self) -> Snapshot:
        return self._arms.pulls

    def restore(self, state: Snapshot) -> None:
        require(state.shape == self._arms.pulls.shape, "its counts of pulls do not fit")
        self._arms.pulls[:] = state
