"""The two compiled passes that build a model: one over its pairs, and one over its outcomes.

Both read the caller's arrays, so they check every index before they use it.
"""

from typing import Any

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel


@inline
def fits(total: float, slack: Floats, pair: Any) -> bool:
    """Whether a pair's probabilities may be rescaled to sum to 1. ``slack`` has one entry, or one per pair."""
    return 0 < total < np.inf and abs(total - 1) <= slack[min(pair, len(slack) - 1)]


@kernel
def lay_out_pairs(
    state: Integers,
    action: Integers,
    actions: int,
    begin: Indices,
    end: Indices,
    reward: Floats,
    slack: Floats,
    next_state: Indices,
    probability: Floats,
    pays: Flags,
    terminal: Flags,
    out: tuple[Indices, Indices, Indices, Indices],
    kept_reward: Floats,
) -> int:
    """List the pairs that the model keeps, and mark the states that only loop at no reward as terminal.

    A pair with a reward of −∞ is illegal. Returns the number of pairs kept, or −1 unless the pairs are in range,
    distinct and in order.
    """
    first, kept_action, first_outcome, source = out
    i = kept = 0
    first[0] = first_outcome[0] = 0
    for s in range(len(terminal)):
        previous, idle = -1, True
        while i < len(state) and state[i] == s:
            if not (previous < action[i] < actions and begin[i] <= end[i] <= len(probability)):
                return -1
            previous = action[i]
            if not terminal[s] and reward[i] != -np.inf:
                kept_action[kept], kept_reward[kept], source[kept] = action[i], reward[i], i
                first_outcome[kept + 1] = first_outcome[kept] + (end[i] - begin[i])
                kept += 1
                idle = idle and reward[i] == 0
                j, total = np.int64(begin[i]), 0.0
                while idle and j < end[i]:
                    silent = len(pays) == 0 or not pays[j]
                    idle = probability[j] == 0 or (
                        probability[j] > 0 and next_state[j] == s and silent
                    )
                    total += probability[j]
                    j += 1
                idle = idle and fits(total, slack, i)
            i += 1
        if idle and kept > first[s]:
            terminal[s], kept = True, np.int64(first[s])  # type: ignore[assignment]
        first[s + 1] = kept
    return kept if i == len(state) else -1


@kernel
def copy_outcomes(
    low: int,
    high: int,
    states: int,
    source: Indices,
    begin: Indices,
    slack: Floats,
    next_state: Indices,
    probability: Floats,
    first_outcome: Indices,
    reward: Floats,
    kept_next: Indices,
    kept_probability: Floats,
) -> tuple[int, bool]:
    """Check, rescale and copy the outcomes of pairs ``low:high``.

    Returns the first faulty pair or −1, and whether any probability is 0.
    """
    any_zero = False
    for pair in range(low, high):
        read, write = np.uint64(begin[source[pair]]), np.uint64(first_outcome[pair])
        count = np.uint64(first_outcome[pair + 1]) - write
        total, unusual = 0.0, False
        for k in range(count):
            p, successor = probability[read + k], next_state[read + k]
            kept_probability[write + k], kept_next[write + k] = p, successor
            total += p
            unusual |= (p <= 0) | (successor >= states)
        if not (fits(total, slack, np.int64(source[pair])) and abs(reward[pair]) < np.inf):
            return pair, any_zero
        if unusual:
            any_zero = True
            for k in range(count):
                if probability[read + k] < 0 or next_state[read + k] >= states:
                    return pair, any_zero
        if total != 1:
            for k in range(count):
                kept_probability[write + k] /= total
    return -1, any_zero
