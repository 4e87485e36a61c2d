"""The six estimators that weight each step by the product of the ratios π/b up to it."""

import math
from dataclasses import dataclass

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._jit.kernel import kernel
from tabrl.offline.empirical_model import ratio

LOG_HEAVIEST = math.log(1e100)  # an unnormalised weight is held here, so that no sum overflows


@dataclass(frozen=True)
class Weighted:
    estimates: dict[str, float]
    log_weight: Floats  # (episodes,) the logarithm of each whole episode's weight


def weigh(
    first_row: Integers,
    rho: Floats,
    reward: Floats,
    residual: Floats,
    start_value: float,
    discount: float,
) -> Weighted:
    """Estimate from each row's ratio π/b, its reward, and its residual R + γ V(S') − Q(S, A).

    The last reward of a cut episode includes the value of what would have followed. Weights stay
    logarithms until they are normalised, so that long episodes neither overflow nor vanish.
    """
    lengths = np.diff(first_row)
    episodes = len(lengths)
    longest = int(lengths.max())
    log_weight = np.empty(len(rho))
    returns = np.zeros(episodes)
    peak = np.full(longest, -np.inf)  # the largest log weight at each step
    _accumulate(first_row, rho, reward, discount, log_weight, returns, peak)
    final = log_weight[first_row[1:] - 1]

    # An episode that is over keeps its last weight in the normaliser of every later step.
    over = np.full(longest + 1, -np.inf)
    np.logaddexp.at(over, lengths, final)
    over = np.logaddexp.accumulate(over)[:-1]
    peak = np.nan_to_num(np.maximum(peak, over), neginf=0.0)
    sums = np.zeros((longest, 3))  # of the weights, and of weighted rewards and residuals
    _sum_by_step(first_row, log_weight, peak, reward, residual, sums)

    discounts = discount ** np.arange(longest, dtype=np.float64)
    total_weight = sums[:, 0] + np.exp(over - peak)
    rewards, residuals = (discounts * unnormalised(peak) / episodes) @ sums[:, 1:]
    normalised_rewards, normalised_residuals = ratio(discounts, total_weight) @ sums[:, 1:]
    estimates = {
        "ordinary-is": unnormalised(final) @ returns / episodes,
        "weighted-is": shares(final) @ returns,
        "per-decision-is": rewards,
        "weighted-per-decision-is": normalised_rewards,
        "doubly-robust": start_value + residuals,
        "weighted-doubly-robust": start_value + normalised_residuals,
    }
    return Weighted({name: float(value) for name, value in estimates.items()}, final)


def unnormalised(log_weight: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(log_weight, LOG_HEAVIEST)))


def shares(log_weight: Floats) -> Floats:
    """Return weights that sum to 1, or zeros if all are zero."""
    weight = np.exp(log_weight - np.nan_to_num(log_weight.max(), neginf=0.0))
    return np.asarray(weight / (weight.sum() or 1.0))


@kernel
def _accumulate(
    first_row: Integers,
    rho: Floats,
    reward: Floats,
    discount: float,
    log_weight: Floats,
    returns: Floats,
    peak: Floats,
) -> None:
    for e in range(len(returns)):
        so_far = 0.0
        factor = 1.0
        for i in range(first_row[e], first_row[e + 1]):
            so_far += math.log(rho[i]) if rho[i] > 0 else -math.inf
            log_weight[i] = so_far
            peak[i - first_row[e]] = max(peak[i - first_row[e]], so_far)
            returns[e] += factor * reward[i]
            factor *= discount


@kernel
def _sum_by_step(
    first_row: Integers,
    log_weight: Floats,
    peak: Floats,
    reward: Floats,
    residual: Floats,
    sums: Floats,
) -> None:
    for e in range(len(first_row) - 1):
        for i in range(first_row[e], first_row[e + 1]):
            t = i - first_row[e]
            weight = math.exp(log_weight[i] - peak[t])
            sums[t, 0] += weight
            sums[t, 1] += weight * reward[i]
            sums[t, 2] += weight * residual[i]
