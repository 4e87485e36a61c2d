"""A test of the Markov assumption.

If the state holds all of the past that matters, nothing that came before a step can predict its
residual R + γ V(S') − Q(S, A). Four features of the past are tried against the residual's two
parts, the reward and what follows, since the noise of one can drown a pattern in the other. Each is
tried over all rows, and with more weight on the rows that the judged policy favours.

A feature is centred within its pair, so that an error in Q does not pass for a pattern. The centre
comes from the other half of the same fold, which shares no episode with the row or with the fit of
Q. Each sum then has the mean 0 however sparse the log is.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tabrl._core.arrays import Floats, Indices, Integers
from tabrl._jit.kernel import kernel
from tabrl.offline.doubly_robust import Scores
from tabrl.offline.empirical_model import ratio
from tabrl.offline.folds import Folds

FEATURES = ("the step", "the previous action", "earlier actions", "the previous state")
OUTCOMES = 4  # the two parts of the residual, each plain and weighted
FALSE_ALARMS = 0.005  # over all tests together, by Bonferroni's bound
SUSPICION = 0.1  # a p-value that counts if an estimator without the assumption disagrees as well
MEMORY = 0.8  # the weight of an earlier action falls by this factor with each step
MANY_UNITS = 30  # episodes, below which their spread says too little, and that of rows is used


@dataclass(frozen=True)
class MarkovCheck:
    """The strongest sign in a log that its state leaves out something that matters."""

    feature: str  # of the past, which best predicts what follows a step
    z: float  # in standard errors
    p_value: float  # that a Markov log would show as strong a sign in any feature
    failed: bool


def check_markov(folds: Folds, judged: list[tuple[Scores, Floats]]) -> MarkovCheck | None:
    """Test with the scores and ratios π/b of each policy. None if no step has a past."""
    log = folds.log
    if log.first_row is None or log.episodes == len(log):
        return None
    z = np.array([_z_scores(folds, log.first_row, scores, rho) for scores, rho in judged])
    p_value = min(z.size * 2 * float(special.ndtr(-z.max())), 1.0)
    feature = FEATURES[z.max(axis=(0, 2)).argmax()]
    return MarkovCheck(feature, float(z.max()), p_value, failed=p_value < FALSE_ALARMS)


def _z_scores(folds: Folds, episodes: Integers, scores: Scores, rho: Floats) -> Floats:
    """Return (features, outcomes) how far each sum is from 0, in standard errors."""
    log = folds.log
    favour = rho / (1 + rho)  # bounded, so that a few heavy rows do not decide
    fold = np.empty(folds.units, np.int64)
    for k, units in enumerate(folds.members):
        fold[units] = k
    values = scores.fold_values - scores.opening.mean()
    values /= abs(values).max() or 1.0
    past = np.empty((len(log), len(FEATURES)), np.float32)
    _describe_past(episodes, folds.by_row, fold, log.pair, log.pairs.state, values, favour, past)

    def correlate(k: int) -> Floats:
        units = folds.members[k]
        centres = np.zeros((len(log.pairs), 2, len(FEATURES) + 1))
        _sum_by_half(units, folds.first_row, log.pair, past, centres)
        sums = np.zeros((3, len(FEATURES), OUTCOMES))
        _correlate(
            units,
            folds.first_row,
            log.pair,
            past,
            centres,
            log.reward,
            _expected_rewards(folds, k),
            scores.residual,
            favour,
            folds.units < MANY_UNITS,
            sums,
        )
        return sums

    total, variance, _ = np.sum(folds.each(correlate), axis=0)
    scale = max(abs(scores.fold_values).max(), log.reward.max(), -log.reward.min())
    rounding = len(log) * (1e-6 * scale) ** 2 + np.finfo(float).tiny
    return np.asarray(abs(total) / np.sqrt(variance + rounding))


def _expected_rewards(folds: Folds, k: int) -> Floats:
    """Return (pairs,) the mean reward in the other folds, or in all for a pair that they lack."""
    visits = folds.others[k].visits
    reward = folds.others[k].reward
    return np.where(visits > 0, ratio(reward, visits), reward.sum() / max(visits.sum(), 1))


@kernel
def _describe_past(
    first_row: Integers,
    by_row: bool,
    fold: Integers,
    pair: Indices,
    state: Indices,
    values: Floats,
    favour: Floats,
    past: NDArray[np.float32],
) -> None:
    for episode in range(len(first_row) - 1):
        first = first_row[episode]
        previous = 0.0
        earlier = 0.0
        for i in range(first, first_row[episode + 1]):
            past[i, 0] = math.log(1 + i - first)
            past[i, 1] = previous
            past[i, 2] = earlier
            past[i, 3] = values[fold[i if by_row else episode], state[pair[max(i - 1, first)]]]
            earlier = MEMORY * earlier + previous
            previous = favour[i] - 0.5  # 0 where the two policies agree


@kernel
def _sum_by_half(
    units: Integers,
    first_row: Integers,
    pair: Indices,
    past: NDArray[np.float32],
    sums: Floats,
) -> None:
    """Add up each pair's features, and last its rows, over the even and the odd units."""
    for position in range(len(units)):
        for i in range(first_row[units[position]], first_row[units[position] + 1]):
            for j in range(past.shape[1]):
                sums[pair[i], position % 2, j] += past[i, j]
            sums[pair[i], position % 2, past.shape[1]] += 1


@kernel
def _correlate(
    units: Integers,
    first_row: Integers,
    pair: Indices,
    past: NDArray[np.float32],
    centres: Floats,
    reward: Floats,
    expected_reward: Floats,
    residual: Floats,
    favour: Floats,
    by_row: bool,
    sums: Floats,
) -> None:
    """Add up each test's terms, and their squares by unit or by row. ``sums[2]`` is scratch."""
    features = len(FEATURES)
    for position in range(len(units)):
        other = 1 - position % 2
        end = first_row[units[position] + 1]
        for i in range(first_row[units[position]], end):
            rows = centres[pair[i], other, features]
            now = reward[i] - expected_reward[pair[i]]
            later = residual[i] - now
            for j in range(features if rows else 0):
                centred = past[i, j] - centres[pair[i], other, j] / rows
                sums[2, j, 0] += centred * now
                sums[2, j, 1] += centred * later
                sums[2, j, 2] += centred * now * favour[i]
                sums[2, j, 3] += centred * later * favour[i]
            if by_row or i + 1 == end:
                for j in range(features):
                    for m in range(OUTCOMES):
                        sums[0, j, m] += sums[2, j, m]
                        sums[1, j, m] += sums[2, j, m] ** 2
                        sums[2, j, m] = 0.0
