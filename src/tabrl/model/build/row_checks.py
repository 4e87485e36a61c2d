"""Checking rows of outcomes, for the models that ``assemble`` never sees whole."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U, within
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import SLACK
from tabrl.model.rows import OutcomeRows


class RowRewards(NamedTuple):
    """What some rows pay, in the user's units."""

    mean: Floats  # (rows,) the worst infinity if a row makes its action illegal
    varies: bool  # whether the outcomes of any row pay differently
    faulty: int  # the first row that is not valid, or −1


def row_rewards(rows: OutcomeRows, options: ModelOptions) -> RowRewards:
    """Check some rows, whose probabilities are as the user gave them."""
    assert rows.reward is not None
    mean = np.empty(len(rows.first_outcome) - 1)
    faulty, varies = _average(
        frozen(rows.first_outcome),
        frozen(rows.probability),
        frozen(rows.reward),
        np.inf if options.normalize else SLACK,
        options.worst_reward,
        mean,
    )
    if rows.reward_std is not None:
        is_valid = (rows.reward_std >= 0) & (rows.reward_std < np.inf)
        if faulty < 0 and not is_valid.all():
            faulty = int(np.searchsorted(rows.first_outcome, is_valid.argmin(), "right")) - 1
    return RowRewards(mean, varies, faulty)


@kernel(_nrt=False)
def _average(
    first_outcome: Indices,
    probability: Floats,
    reward: Floats,
    slack: float,
    worst: float,
    mean: Floats,
) -> tuple[int, bool]:
    varies = False
    for row in range(len(mean)):
        total = weighted = 0.0
        lowest = np.inf
        highest = -np.inf
        is_valid = True
        for j in within(first_outcome, row):
            total += probability[j]
            weighted += probability[j] * reward[j]
            lowest = min(lowest, reward[j])
            highest = max(highest, reward[j])
            is_valid &= probability[j] > 0  # without a branch, for speed
        if len(within(first_outcome, row)) and worst in (lowest, highest):
            mean[row] = worst
            continue
        is_near_one = 0 < total < np.inf and abs(total - 1) <= slack
        if not (is_valid and is_near_one and abs(weighted) < np.inf):
            return row, varies
        mean[row] = min(max(weighted / total, lowest), highest)  # rounding may take it outside
        varies |= lowest < highest
    return -1, varies


@kernel(_nrt=False)
def rescale(first_outcome: Indices, probability: Floats) -> None:
    """Make each row sum to 1."""
    for row in range(U(len(first_outcome) - 1)):
        total = 0.0
        for j in within(first_outcome, row):
            total += probability[j]
        if total != 1:
            for j in within(first_outcome, row):
                probability[j] /= total
