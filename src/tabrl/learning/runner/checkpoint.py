"""Where some runs stopped, so that they can go on as if unbroken. Its fields are file format."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tabrl._core.aliases import Label
from tabrl._core.arrays import AnyArray, Integers
from tabrl.learning.methods.base import Estimates
from tabrl.learning.sources.base import Snapshot
from tabrl.model.pairs import Pairs


@dataclass(frozen=True, eq=False)
class FinishedBatch:
    """What some runs learned, without what they would need to go further."""

    estimates: Estimates
    layout: Pairs | None = None  # of a run that numbered its own states
    labels: tuple[Label, ...] = ()  # of those states; one may come twice, as terminal and not


@dataclass(frozen=True, eq=False)
class BatchState:
    """Some runs that are under way, or ``finished``, or else have not begun."""

    runs: int
    spare: int = 0  # the room that its agent's growing lists had
    arrays: tuple[AnyArray, ...] = ()  # the agent's, in the order of `own_arrays`
    world: Snapshot = None  # from `SourceInstance.state`
    finished: FinishedBatch | None = None


@dataclass(frozen=True, eq=False)
class ResumeState:
    """All that ``learn(resume=)`` needs of an earlier call."""

    identity: dict[str, Snapshot]  # what must not change, from `resuming.identity`
    budget: int
    checkpoints: Integers  # those that any run has reached
    clock: AnyArray  # (runs,)
    curves: tuple[AnyArray, ...]  # the fields of `Curves`, as far as they are filled
    batches: tuple[BatchState, ...]
    revision: int = 1  # of the method
    interrupted: bool = False  # so that the runs may be at different points


def own_parts(part: object) -> Iterator[object]:
    """Yield a nest of tuples, and everything in it."""
    yield part
    if isinstance(part, tuple):
        for inner in part:
            yield from own_parts(inner)


def own_arrays(part: object) -> Iterator[AnyArray]:
    """Yield the arrays of a nest of tuples that belong to the runs, which are the writable ones."""
    for each in own_parts(part):
        if isinstance(each, np.ndarray) and each.flags.writeable:
            yield each
