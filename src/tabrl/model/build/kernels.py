"""The two compiled passes that build a model: one over its pairs, and one over its outcomes.

Both read the user's arrays, so they check every index before they use it.
"""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel


@inline
def is_near_one(total: float, slack: Floats, pair: int | np.int64) -> bool:
    """Whether a pair's probabilities may be rescaled. ``slack`` has one entry, or one per pair."""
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
    out: tuple[Indices, Indices, Indices, Indices, Floats],
) -> int:
    """List in ``out`` the pairs that the model keeps: the legal ones of states that go on.

    A pair with a reward of −∞ is illegal. A state whose every legal pair loops at no reward is
    absorbing, and gets marked in ``terminal``. Returns the number of pairs kept, or −1 unless the
    pairs are in range, distinct and in order.
    """
    first, kept_action, first_outcome, source, kept_reward = out
    i = 0  # the next pair of the draft
    kept = 0
    first[0] = 0
    first_outcome[0] = 0
    for s in range(len(terminal)):
        previous_action = -1
        absorbing = True  # until one of its pairs shows otherwise
        while i < len(state) and state[i] == s:
            if not previous_action < action[i] < actions:
                return -1
            if not begin[i] <= end[i] <= len(probability):
                return -1
            previous_action = action[i]
            if not terminal[s] and reward[i] != -np.inf:
                kept_action[kept] = action[i]
                kept_reward[kept] = reward[i]
                source[kept] = i
                first_outcome[kept + 1] = first_outcome[kept] + (end[i] - begin[i])
                kept += 1

                absorbing = absorbing and reward[i] == 0
                row = np.int64(begin[i])
                total = 0.0
                while absorbing and row < end[i]:
                    p = probability[row]
                    is_free = len(pays) == 0 or not pays[row]
                    absorbing = p == 0 or (p > 0 and next_state[row] == s and is_free)
                    total += p
                    row += 1
                absorbing = absorbing and is_near_one(total, slack, i)
            i += 1
        if absorbing and kept > first[s]:
            terminal[s] = True
            kept = np.int64(first[s])  # type: ignore[assignment]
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
    kept_next_state: Indices,
    kept_probability: Floats,
) -> tuple[int, bool]:
    """Check, rescale and copy the outcomes of the kept pairs ``low:high``.

    Returns the first faulty pair or −1, and whether any probability is 0.
    """
    any_zero = False
    for pair in range(low, high):
        # Unsigned indices, and | in place of `or`, keep the copying loop free of branches.
        read = np.uint64(begin[source[pair]])
        write = np.uint64(first_outcome[pair])
        count = np.uint64(first_outcome[pair + 1]) - write
        total = 0.0
        unusual = False
        for k in range(count):
            p = probability[read + k]
            successor = next_state[read + k]
            kept_probability[write + k] = p
            kept_next_state[write + k] = successor
            total += p
            unusual |= (p <= 0) | (successor >= states)
        if not (is_near_one(total, slack, np.int64(source[pair])) and abs(reward[pair]) < np.inf):
            return pair, any_zero
        if unusual:  # a probability of 0, unless it is a fault
            any_zero = True
            for k in range(count):
                if probability[read + k] < 0 or next_state[read + k] >= states:
                    return pair, any_zero
        if total != 1:
            for k in range(count):
                kept_probability[write + k] /= total
    return -1, any_zero
