"""What a loaded object must satisfy before compiled code, which checks no index, may see it."""

from typing import Any

import numpy as np


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def check_array(
    array: Any, name: str, dtype: Any, size: int, low: float = -np.inf, high: float = np.inf
) -> None:
    """Require a vector of one type and size, whose items are finite and lie from ``low`` to ``high``."""
    require(
        isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == (size,),
        f"{name} is misshapen",
    )
    if size:
        least, most = float(array.min()), float(array.max())
        require(
            low <= least and most <= high and np.isfinite([least, most]).all(),
            f"{name} is out of range",
        )


def check_offsets(first: Any, name: str, groups: int, items: int, least: int = 0) -> None:
    """Require offsets that cut ``items`` into ``groups`` runs, each of ``least`` items or more."""
    check_array(first, name, np.uint32, groups + 1)
    in_order = (np.diff(first.astype(np.int64)) >= least).all()
    require(first[0] == 0 and first[-1] == items < 2**31 and in_order, f"{name} is out of order")


def check_sums(sums: Any) -> None:
    require((abs(sums - 1) < 1e-8).all(), "probabilities do not sum to 1")
