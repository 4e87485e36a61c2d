"""Chains as SciPy matrices, and back."""

from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Floats, offsets_of
from tabrl.planning.sparse import MarkovRewardProcess, RewardedRows

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


def matrix_of(rows: RewardedRows, states: int) -> "csr_array":
    """Return the probabilities of a chain or a model."""
    from scipy.sparse import csr_array

    end = rows.first_outcome[-1]
    first = rows.first_outcome.view(np.int32)
    arrays = rows.probability[:end], rows.next_state[:end].view(np.int32), first
    return csr_array(arrays, shape=(len(first) - 1, states), copy=True)


def chain_of(matrix: "sparray", reward: Floats, discount: float) -> MarkovRewardProcess:
    """Return the chain of a square matrix, whose rows sum to 1 by a step into one more state."""
    rows = matrix.tocsr()
    rest = 1 - rows.sum(axis=1)
    leaks = rest != 0
    ends = rows.indptr[1:][leaks]
    first_outcome = rows.indptr + offsets_of(leaks)
    return MarkovRewardProcess(
        first_outcome=np.append(first_outcome, first_outcome[-1]).astype(np.uint32),
        next_state=np.insert(rows.indices, ends, len(rest)).astype(np.uint32),
        probability=np.insert(rows.data, ends, rest[leaks]),
        reward=np.append(reward, 0.0),
        discount=discount,
    )
