"""Telling values that have blown up from values that are only wrong.

No true value exceeds the largest reward times the steps that count. With features, bootstrapping
can carry the values far past that, long before they overflow (Sutton and Barto, section 11.2).
"""

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._jit.decorators import inline
from tabrl.learning.state import Record, record

MAGNITUDES = record(reward="f8", start="f8")  # the largest reward so far, and starting value

# How far past the bound a value may lie. A sound fit can pass it in states that it seldom sees, so
# on-policy learning, which is stable at small steps, has the more room.
OFF_POLICY_MARGIN = 5
ON_POLICY_MARGIN = 100
# Without a discount the steps that count are those to the end, from states far and near.
LONGEST_OVER_MEAN_EPISODE = 10


@inline
def note_reward(magnitudes: Record | None, reward: float) -> None:
    """Keep the largest size of a reward. For a table, this is compiled out."""
    if magnitudes is not None and abs(reward) > magnitudes.reward:
        magnitudes.reward = abs(reward)


def value_bounds(magnitudes: AnyArray, clock: AnyArray, discount: float) -> Floats:
    """Return (runs,) the most that a value can be in size, given each run's rewards and start."""
    ended = np.maximum(clock["episodes"] - clock["cut"], 1)
    if discount < 1:
        horizon = np.full(len(clock), 1 / (1 - discount))
    else:
        horizon = LONGEST_OVER_MEAN_EPISODE * clock["steps"] / ended
    return magnitudes["start"] + magnitudes["reward"] * np.minimum(horizon, clock["steps"])


def blown_up(tables: list[Floats], bounds: Floats, *, off_policy: bool) -> Flags:
    """Return (runs,) whether any number in some (runs, …) tables is far past its run's bound."""
    limit = bounds * (OFF_POLICY_MARGIN if off_policy else ON_POLICY_MARGIN)
    largest = [np.abs(table).reshape(len(table), -1).max(axis=1) for table in tables]
    return ~(np.max(largest, axis=0) <= limit)
