"""What a loaded object must satisfy before compiled code, which checks no index, may see it."""

import numpy as np
from numpy.typing import DTypeLike

from tabrl._core.aliases import UserInput

SUM_TOLERANCE = 1e-8  # far above the rounding in a sum of probabilities that were normalised


def require(holds: object, fault: str) -> None:
    """Raise ``ValueError``, which loading reports as damage, unless a condition holds."""
    if not holds:
        raise ValueError(fault)


def check_array(
    array: UserInput,
    name: str,
    dtype: DTypeLike,
    size: int,
    low: float = -np.inf,
    high: float = np.inf,
) -> None:
    """Require a vector of one type and size, with finite items from ``low`` to ``high``."""
    is_vector = isinstance(array, np.ndarray) and array.shape == (size,)
    require(is_vector and array.dtype == dtype, f"{name} is misshapen")
    if size:
        least = float(array.min())
        greatest = float(array.max())
        is_finite = np.isfinite([least, greatest]).all()
        require(is_finite and low <= least and greatest <= high, f"{name} is out of range")


def check_offsets(first: UserInput, name: str, groups: int, items: int, least: int = 0) -> None:
    """Require offsets that cut ``items`` into ``groups`` runs, each of ``least`` items or more."""
    check_array(first, name, np.uint32, groups + 1)
    covers_all = first[0] == 0 and first[-1] == items < 2**31
    in_order = (np.diff(first.astype(np.int64)) >= least).all()
    require(covers_all and in_order, f"{name} is out of order")


def check_sums(sums: UserInput) -> None:
    """Require each of some sums of probabilities to be 1."""
    require((abs(sums - 1) < SUM_TOLERANCE).all(), "probabilities do not sum to 1")
