"""Whether stored parts are still true, where their names cannot tell.

A part's name covers the user's code, but not the files that this code reads.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing

import numpy as np

from tabrl._core.arrays import AnyArray
from tabrl.experiments.store import Folder
from tabrl.experiments.tasks import NOTES, Arrays, Part
from tabrl.experiments.workers import Workers
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy

TOLERANCE = 1e-9  # relative, since another machine's library of functions may round differently


def keep_true_parts(
    folder: Folder, templates: Sequence[Part], workers: Workers, *, overwrite: bool
) -> None:
    """Leave in a folder only parts of these variants that would come out the same again."""
    folder.drop_parts(keep={template.key for template in templates})
    if _are_still_true(folder, templates, workers):
        return
    if not overwrite:
        raise folder.other_numbers_error()
    folder.drop_parts(keep=())


def agree(stored: Mapping[str, AnyArray], found: Mapping[str, AnyArray]) -> bool:
    """Whether each stored array was found again, but for rounding."""
    return all(name in found and _is_close(array, found[name]) for name, array in stored.items())


def _are_still_true(folder: Folder, templates: Sequence[Part], workers: Workers) -> bool:
    """Repeat one stored run of each variant that calls the user's code, and compare."""
    expected: dict[Part, Arrays] = {}
    for template in filter(_calls_user_code, templates):
        for runs in folder.stored_runs(template.key):
            stored = folder.read_part(template.with_runs(runs).name)
            if stored is not None:
                first = {name: array[..., :1] for name, array in stored.items() if name != NOTES}
                expected[template.with_runs(runs[:1])] = first
                break
    with closing(workers.execute(expected)) as repeated:
        return all(agree(expected[part], found) for part, found in repeated)


def _is_close(stored: AnyArray, found: AnyArray) -> bool:
    if stored.shape != found.shape:
        return False
    scale = float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
    return np.allclose(stored, found, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


def _calls_user_code(part: Part) -> bool:
    given = [*vars(part.method).values(), *part.options.values()]
    has_function = any(callable(each) and not isinstance(each, Policy) for each in given)
    return has_function or not isinstance(part.source, MDP | Log)
