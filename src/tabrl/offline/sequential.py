"""The headline where the state is not Markov: doubly robust, with products of ratios.

    score(episode) = V(S₀) + Σ_t γᵗ W_t · (R_t + γ V(S_t+1) − Q(S_t, A_t)),    W_t = ρ_0 ⋯ ρ_t

With true probabilities this is unbiased whatever V and Q are (Jiang and Li, 2016). Its variance can
be infinite, so an episode is left once W_t passes √n (Ionides, 2008). What the policy earns after
that, after a cut, or after an action that the log lacks, only the model could say. So it is bounded
like any other step without evidence.
"""

import math
from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._jit.kernel import kernel
from tabrl.offline.doubly_robust import Scores
from tabrl.offline.empirical_model import ratio
from tabrl.offline.folds import Folds
from tabrl.offline.interval import variance_of_mean
from tabrl.offline.support import Exposure


def rescore(folds: Folds, scores: Scores, rho: Floats, unseen: Floats) -> tuple[Scores, Exposure]:
    """Weigh the same residuals by whole histories. ``unseen`` is (states,) unsupported mass."""
    log = folds.log
    state = log.pairs.state[log.pair]
    weight = np.zeros(len(log))
    lost = np.zeros(len(log))
    cap = math.sqrt(folds.units)
    _weigh(folds.first_row, log.truncated, rho, unseen[state], folds.discount, cap, weight, lost)

    per_unit = scores.opening + folds.per_unit(weight * scores.residual)
    rescored = replace(scores, per_unit=per_unit, in_sample=per_unit, weight=weight)
    if not lost.any():
        return rescored, Exposure()
    share = folds.per_unit(lost)
    typical = float(np.average(scores.fold_values.mean(axis=0)[state], weights=lost))
    standard_error = math.sqrt(variance_of_mean(share))
    return rescored, Exposure(min(float(share.mean()), 1.0), standard_error, typical)


def with_luck_of_counts(folds: Folds, scores: Scores) -> Scores:
    """Let the in-sample scores vary as counted probabilities make the estimate vary.

    Counts treat the log's mix of actions as the logging policy's own, so its luck is an error. To
    first order, each row adds to it what its action leads to beyond the others of its state. The Q
    of a state that is not Markov misjudges that, and the later residuals show by how much.
    """
    log = folds.log
    pairs = log.pairs
    corrections = scores.weight * scores.residual
    so_far = np.cumsum(corrections)
    at_the_end = np.repeat(so_far[folds.first_row[1:] - 1], np.diff(folds.first_row))
    to_come = np.bincount(log.pair, at_the_end - so_far + corrections)
    of_state = ratio(pairs.total(to_come), pairs.total(log.visits))
    lead = to_come / log.visits - of_state[pairs.state]
    return replace(scores, in_sample=scores.per_unit - folds.per_unit(lead[log.pair]))


@kernel
def _weigh(
    first_row: Integers,
    truncated: Flags,
    rho: Floats,
    unseen: Floats,
    discount: float,
    cap: float,
    weight: Floats,
    lost: Floats,
) -> None:
    """Fill in γᵗ W_t, and the weight that each row leaves without evidence."""
    for episode in range(len(first_row) - 1):
        carried = 1.0
        for i in range(first_row[episode], first_row[episode + 1]):
            lost[i] = carried * unseen[i]
            carried *= rho[i]
            if carried > cap:
                lost[i] += carried
                break
            weight[i] = carried
            carried *= discount
            if truncated[i]:
                lost[i] += carried
