"""Whether stored parts are still true, where their names cannot tell.

A part's name covers the user's code, but not the files that this code reads.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.experiments.store import Folder
from tabrl.experiments.tasks import NOTES, Arrays, Part, execute
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy

TOLERANCE = 1e-9  # relative, since another machine's library of functions may round differently


def are_still_true(
    folder: Folder,
    wholes: Sequence[Part],
    threads: int,
    executor: Executor | None,
) -> bool:
    """Repeat one stored run of each setting that calls the user's code, and compare."""
    expected: dict[Part, Arrays] = {}
    for whole in filter(_calls_user_code, wholes):
        for runs in folder.stored_runs(whole.key):
            stored = folder.recall(replace(whole, runs=runs).name)
            if stored is not None:
                first = {name: array[..., :1] for name, array in stored.items() if name != NOTES}
                expected[replace(whole, runs=runs[:1])] = first
                break
    with closing(execute(expected, threads, executor)) as repeated:
        return all(agree(expected[part], found) for part, found in repeated)


def agree(stored: Mapping[str, NDArray[Any]], found: Mapping[str, NDArray[Any]]) -> bool:
    """Whether each stored array was found again, but for rounding."""
    return all(name in found and _is_close(array, found[name]) for name, array in stored.items())


def _is_close(stored: NDArray[Any], found: NDArray[Any]) -> bool:
    if stored.shape != found.shape:
        return False
    scale = float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
    return np.allclose(stored, found, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


def _calls_user_code(part: Part) -> bool:
    method: Any = part.method
    given = [getattr(method, field.name) for field in fields(method)]
    given += part.options.values()
    has_function = any(callable(each) and not isinstance(each, Policy) for each in given)
    return has_function or not isinstance(part.source, MDP | Log)
