"""A model as a source: draw each step from its probabilities."""

import weakref
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen
from tabrl._core.resources import check_memory
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, prefetch
from tabrl.errors import InputError
from tabrl.learning.protocols import Environment
from tabrl.learning.rng import Random
from tabrl.learning.sources.alias import alias_table, draw_side
from tabrl.learning.sources.base import KnownWorld
from tabrl.learning.sources.compact import recomputing, sharing
from tabrl.model.extras import require_plain
from tabrl.model.mdp import MDP

# Only one of the slots fetched is drawn, so fetching more would crowd the cache for little.
MOST_PREFETCHED_SLOTS = 24
# Giving all pairs as many slots spares a look-up on each step, and may cost this factor in memory.
MOST_PADDING = 1.5
BYTES_PER_OUTCOME = 96  # two sides of 16 bytes, with room for padding and the working copies


@compiled
class Sampler(NamedTuple):
    """A model's alias tables. A side's code is twice the next state, plus 1 if the episode ends."""

    first_outcome: Indices  # (pairs + 1,) each pair's first slot
    sides: AnyArray
    noise: Floats  # each side's reward_std; empty without noise
    starts: AnyArray  # the sides of the start distribution, whose codes are states
    width: int  # the slots of each pair, if all have as many; otherwise 0

    def begin_episode(self, rng: Random) -> int:
        _, state = draw_side(self.starts, U(0), U(len(self.starts) // 2), rng)
        return state

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        if self.width == 1:  # a deterministic model needs no draw
            side = U(2) * pair
            code = U(self.sides[side].code)
        elif self.width:
            side, code = draw_side(self.sides, pair * U(self.width), U(self.width), rng)
        else:
            first = U(self.first_outcome[pair])
            count = self.first_outcome[pair + U(1)] - first
            side, code = draw_side(self.sides, first, count, rng)
        reward = self.sides[side].reward
        if len(self.noise) and self.noise[side] > 0:
            reward += self.noise[side] * rng.normal()
        next_state = code >> U(1)
        terminated = code & U(1) == U(1)
        return reward, next_state, terminated, False

    def prefetch(self, first: int, end: int) -> None:
        """Fetch the sides of a range of pairs, if they are few."""
        if self.width:
            low = first * U(self.width)
            high = end * U(self.width)
        else:
            low = U(self.first_outcome[first])
            high = U(self.first_outcome[end])
        if high - low <= U(MOST_PREFETCHED_SLOTS):
            # A line of the cache holds two slots, which are four sides.
            for line in range(low >> U(1), (high + U(2)) >> U(1)):
                prefetch(self.sides, U(4) * line)


# A model's tables are built once, and live as long as it does.
_samplers = weakref.WeakKeyDictionary[MDP, Sampler]()


class ModelSource(KnownWorld):
    """Samples a model. Episodes never start in a terminal state."""

    def __init__(self, mdp: MDP, *, anywhere: bool = False) -> None:
        """With ``anywhere``, episodes start uniformly over the live states."""
        require_plain(mdp, "Sampling, as in learn, rollout, collect and compare,")
        if not mdp.start[mdp.pairs.live].any():
            raise InputError(
                "This model starts only in terminal states, so there is nothing to learn. "
                "Pass start=."
            )
        super().__init__(mdp.pairs)
        self.model = mdp
        self.sign = mdp.sign
        self.discount = mdp.discount
        self.notes = mdp.notes
        if mdp.recomputed is None:
            rows = self._sampler(mdp, anywhere)
        else:
            weights = mdp.pairs.live if anywhere else mdp.start * mdp.pairs.live
            rows = recomputing(mdp.recomputed, mdp, _start_table(weights))
        self._environment = sharing(rows, mdp)

    def _sampler(self, mdp: MDP, anywhere: bool) -> Environment:
        if mdp not in _samplers:
            _samplers[mdp] = _sampler_of(mdp)
        sampler = _samplers[mdp]
        if not mdp.is_compact:
            self.size = sampler.sides.nbytes
        if anywhere:
            return sampler._replace(starts=_start_table(mdp.pairs.live))
        return sampler

    def compiled(self) -> Environment:
        return self._environment


class _Outcomes(NamedTuple):
    """The outcomes of pair ``p`` are ``first[p]:first[p + 1]``."""

    first: Indices
    probability: Floats
    code: AnyArray
    reward: Floats
    reward_std: Floats | None


def _sampler_of(mdp: MDP) -> Sampler:
    remedy = "Solve it exactly, or use a tabrl.Simulator."
    check_memory(BYTES_PER_OUTCOME * len(mdp.probability), "Sampling this model", remedy)
    outcomes = _outcomes_of(mdp)
    counts = np.diff(outcomes.first)
    width = int(counts.max())
    if width * len(counts) > MOST_PADDING * len(outcomes.reward):
        width = 0
    elif width > counts.min():
        outcomes = _padded(outcomes, width)

    first, probability, code, reward, reward_std = outcomes
    sides, outcome = alias_table(first, probability, code, reward)
    noise = np.empty(0) if reward_std is None else reward_std[outcome]
    starts = _start_table(mdp.start * mdp.pairs.live)
    return Sampler(frozen(first), sides, frozen(noise), starts, width)


def _outcomes_of(mdp: MDP) -> _Outcomes:
    ends = ~mdp.pairs.live[mdp.next_state] if mdp.ends is None else mdp.ends
    code = 2 * mdp.next_state + ends
    reward = mdp.outcome_reward
    if reward is None and mdp.row is not None:
        reward = np.zeros(len(code))  # each pair pays its own
    elif reward is None:
        reward = np.repeat(mdp.reward, np.diff(mdp.first_outcome))
    return _Outcomes(mdp.first_outcome, mdp.probability, code, reward, mdp.reward_std)


def _padded(outcomes: _Outcomes, width: int) -> _Outcomes:
    """Fill each pair up to a width with copies of its last outcome, which never happen."""
    counts = np.diff(outcomes.first)
    is_real = (np.arange(width) < counts[:, None]).ravel()
    original = np.cumsum(is_real) - 1
    reward_std = outcomes.reward_std
    return _Outcomes(
        first=np.arange(len(counts) + 1, dtype=np.uint32) * np.uint32(width),
        probability=outcomes.probability[original] * is_real,
        code=outcomes.code[original],
        reward=outcomes.reward[original],
        reward_std=None if reward_std is None else reward_std[original],
    )


def _start_table(weights: Floats | Flags) -> AnyArray:
    """Return the sides that draw a state in proportion to (states,) weights."""
    states = np.flatnonzero(weights)
    offsets = np.array([0, len(states)], np.uint32)
    probability = weights[states] / weights.sum()
    sides, _ = alias_table(offsets, probability, code=states, reward=np.zeros(len(states)))
    return sides
