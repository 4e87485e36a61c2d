"""Chains as SciPy matrices, and back."""

from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Floats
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
    from scipy import sparse

    rest = sparse.csr_array(1 - matrix.sum(axis=1)[:, None])
    rows = sparse.hstack([matrix.tocsr(), rest], format="csr")
    return MarkovRewardProcess(
        first_outcome=np.append(rows.indptr, rows.nnz).astype(np.uint32),
        next_state=rows.indices.astype(np.uint32),
        probability=rows.data,
        reward=np.append(reward, 0.0),
        discount=discount,
    )
