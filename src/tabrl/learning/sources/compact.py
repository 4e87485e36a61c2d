"""Drawing steps from a model whose rows of outcomes are shared, or are not stored."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices, frozen
from tabrl._jit.decorators import Function, compiled
from tabrl._jit.primitives import U
from tabrl._jit.user_code import compile_user_class
from tabrl.learning.protocols import Environment
from tabrl.learning.rng import Random
from tabrl.learning.sources.alias import draw_side
from tabrl.model.mdp import MDP
from tabrl.model.rows import Recomputed


@compiled
class SharedRows(NamedTuple):
    """Takes a pair by drawing from its row, as if that were a pair of another environment."""

    rows: Environment
    row: Indices  # (pairs,)
    own_reward: Floats  # (pairs,)

    def begin_episode(self, rng: Random) -> int:
        return self.rows.begin_episode(rng)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        reward, next_state, terminated, _ = self.rows.take(U(self.row[pair]), rng)
        return self.own_reward[pair] + reward, next_state, terminated, False


def sharing(rows: Environment, mdp: MDP) -> Environment:
    """Return the environment of a model's pairs, given that of its rows."""
    if mdp.row is None:
        return rows
    return SharedRows(rows, mdp.row, mdp.reward if mdp.own_reward is None else mdp.own_reward)


def recomputing(recomputed: Recomputed, mdp: MDP, starts: AnyArray) -> Environment:
    """Return the environment of a model's rows, which calls its rules at every step."""
    draw, tables = recomputed.drawing()
    origin = mdp.pairs.state
    action = mdp.pairs.action
    if mdp.row is not None:
        origin = action = np.arange(len(mdp.row_sizes), dtype=np.uint32)  # no action is read
    live = frozen(mdp.pairs.live)
    return _recomputing_class(draw)(tables, frozen(origin), frozen(action), live, starts, mdp.sign)


@functools.cache
def _recomputing_class(draw: Function) -> Callable[..., Environment]:
    class Recomputing(NamedTuple):
        tables: tuple[object, ...]
        origin: Indices  # (rows,) with the next, what names each
        action: Indices
        live: AnyArray
        starts: AnyArray
        sign: float

        def begin_episode(self, rng: Random) -> int:
            _, state = draw_side(self.starts, U(0), U(len(self.starts) // 2), rng)
            return state

        def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
            drawn = draw(self.tables, self.origin[pair], self.action[pair], rng.uniform())
            reward, next_state, ends, reward_std = drawn
            if reward_std > 0:
                reward += reward_std * rng.normal()
            return self.sign * reward, next_state, ends or not self.live[next_state], False

    return compile_user_class(Recomputing)
