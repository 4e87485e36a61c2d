"""How the fields of each stored class become today's, from those of an earlier format.

A field that was only added needs no entry here, if its default is true of older files.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Fields = dict[str, Any]


def _bound_each_state(fields: Fields) -> Fields:
    """Format 1 had one bound for all states."""
    bound = fields.pop("error_bound")
    return fields | {"error_bounds": np.full(len(fields["values"]), float(bound))}


# By stored name: from the fields of format 1, already unpacked, to those of format 2.
FROM_FORMAT_1: dict[str, Callable[[Fields], Fields]] = {
    "Solution": _bound_each_state,
    "Evaluation": _bound_each_state,
}


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    if version == 1 and kind in FROM_FORMAT_1:
        return FROM_FORMAT_1[kind](fields)
    return fields
