"""How the fields of each stored class become today's, from those of an earlier format.

A field that was only added needs no entry here, if its default is true of older files.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

type Fields = dict[str, Any]  # whatever the file held, which is checked only afterwards


def _bound_each_state(fields: Fields) -> Fields:
    """Format 1 had one bound for all states."""
    bound = fields.pop("error_bound")
    return fields | {"error_bounds": np.full(len(fields["values"]), float(bound))}


def _infer_start_given(fields: Fields) -> Fields:
    """Format 1 did not say whether the user chose the start. Any but the default was chosen."""
    live = fields["pairs"].live
    if not live.any():
        live = ~live  # the default was then uniform over all states
    default = live * (1 / np.count_nonzero(live))
    return fields | {"start_given": not np.array_equal(fields["start"], default)}


# By stored name: from the fields of format 1, already unpacked, to those of format 2.
FROM_FORMAT_1: dict[str, Callable[[Fields], Fields]] = {
    "MDP": _infer_start_given,
    "Solution": _bound_each_state,
    "Evaluation": _bound_each_state,
}


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    """Return today's fields of the class stored as ``kind``, from those of a file's format."""
    if version == 1 and kind in FROM_FORMAT_1:
        return FROM_FORMAT_1[kind](fields)
    return fields
