"""A model as a source: draw each step from its probabilities."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.resources import check_memory
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, prefetch
from tabrl.errors import InputError
from tabrl.learning.rng import Random
from tabrl.learning.sources.alias import alias_table, draw_side
from tabrl.learning.sources.base import KnownWorld
from tabrl.model.mdp import MDP

FORESEEN = 24  # slots
_samplers: "weakref.WeakKeyDictionary[MDP, Sampler]" = weakref.WeakKeyDictionary()


@compiled
class Sampler(NamedTuple):
    first_outcome: Indices
    sides: NDArray[Any]
    noise: Floats  # each side's reward_std; empty without noise
    starts: NDArray[Any]
    width: int  # the slots of each pair, if all have as many, which spares a look-up; otherwise 0

    def begin_episode(self, rng: Random) -> int:
        return draw_side(self.starts, U(0), U(len(self.starts) // 2), rng)[1]

    def prefetch(self, first: int, end: int) -> None:
        """Fetch the sides of some pairs, if they are few."""
        if self.width:
            low, high = first * U(self.width), end * U(self.width)
        else:
            low, high = U(self.first_outcome[first]), U(self.first_outcome[end])
        if high - low <= U(FORESEEN):
            # Two slots fill a line of the cache.
            for slot in range(low >> U(1), high + U(2) >> U(1)):
                prefetch(self.sides, U(4) * slot)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        if self.width == 1:
            drawn, code = U(2) * pair, U(self.sides[U(2) * pair].code)
        elif self.width:
            drawn, code = draw_side(self.sides, pair * U(self.width), U(self.width), rng)
        else:
            first = U(self.first_outcome[pair])
            drawn, code = draw_side(self.sides, first, self.first_outcome[pair + U(1)] - first, rng)
        reward = self.sides[drawn].reward
        if len(self.noise) and self.noise[drawn] > 0:
            reward += self.noise[drawn] * rng.normal()
        return reward, code >> U(1), code & U(1) == U(1), False


class ModelSource(KnownWorld):
    """``anywhere`` starts episodes uniformly over the live states. Episodes never start in a terminal state."""

    def __init__(self, mdp: MDP, *, anywhere: bool = False) -> None:
        if not mdp.start[mdp.pairs.live].any():
            raise InputError(
                "This model starts only in terminal states, so there is nothing to learn. Pass start=."
            )
        super().__init__(mdp.pairs)
        self.model, self.sign, self.discount = mdp, mdp.sign, mdp.discount
        self.notes = mdp.notes
        if mdp not in _samplers:
            _samplers[mdp] = _sampler(mdp)
        self._sampler = (
            _samplers[mdp]._replace(starts=_starts(mdp.pairs.live)) if anywhere else _samplers[mdp]
        )
        self.size = self._sampler.sides.nbytes

    def compiled(self) -> Sampler:
        return self._sampler


def _sampler(mdp: MDP) -> Sampler:
    check_memory(
        96 * len(mdp.probability),
        "Sampling this model",
        "Solve it exactly, or use a tabrl.Simulator.",
    )
    ends = ~mdp.pairs.live[mdp.next_state] if mdp.ends is None else mdp.ends
    reward = (
        np.repeat(mdp.reward, np.diff(mdp.first_outcome))
        if mdp.outcome_reward is None
        else mdp.outcome_reward
    )
    columns: list[Any] = [mdp.probability, 2 * mdp.next_state + ends, reward, mdp.reward_std]
    offsets, counts = mdp.first_outcome, np.diff(mdp.first_outcome)
    width = int(counts.max())
    if width * len(counts) > 1.5 * len(reward):
        width = 0
    elif width > counts.min():  # fill each pair up to that width with outcomes that never happen
        real = (np.arange(width) < counts[:, None]).ravel()
        offsets = np.arange(len(counts) + 1, dtype=np.uint32) * np.uint32(width)
        copied = np.cumsum(real) - 1
        columns = [column if column is None else column[copied] for column in columns]
        columns[0] *= real
    probability, code, reward, spread = columns
    sides, outcome = alias_table(offsets, probability, code, reward)
    noise = frozen(np.empty(0) if spread is None else spread[outcome])
    return Sampler(frozen(offsets), sides, noise, _starts(mdp.start * mdp.pairs.live), width)


def _starts(weights: NDArray[Any]) -> NDArray[Any]:
    states = np.flatnonzero(weights)
    offsets = np.array([0, len(states)], np.uint32)
    return alias_table(offsets, weights[states] / weights.sum(), states, np.zeros(len(states)))[0]
