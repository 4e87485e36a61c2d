"""The greedy policies of many tables of action values."""

import numpy as np

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.model.pairs import Pairs


def greedy_weights(q: Floats, pairs: Pairs) -> Floats:
    """Turn (runs, pairs) values into probabilities: 1 for each state's first best action."""
    weights = np.zeros(q.shape)
    _mark_best(frozen(np.ascontiguousarray(q)), frozen(pairs.first), weights)
    return weights


@kernel(_nrt=False)
def _mark_best(q: Floats, first: Indices, weights: Floats) -> None:
    for run in range(len(q)):
        for state in range(len(first) - 1):
            best = U(first[state])
            top = -np.inf
            for pair in range(best, U(first[state + 1])):
                if q[run, pair] > top:
                    best = pair
                    top = q[run, pair]
            if first[state] < first[state + 1]:
                weights[run, best] = 1
