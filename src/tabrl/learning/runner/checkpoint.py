"""Where the runs of a job stopped, so that they can go on as if unbroken."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tabrl._core.arrays import Integers
from tabrl.learning.methods.base import Estimates
from tabrl.model.pairs import Pairs


@dataclass(frozen=True, eq=False)
class FinishedBatch:
    """What some runs learned, without what they would need to go further."""

    estimates: Estimates
    layout: Pairs | None = None  # of a run that numbered its own states
    labels: tuple[Any, ...] = ()  # of those states; one may come twice, as terminal and not


@dataclass(frozen=True, eq=False)
class BatchState:
    """Some runs that are under way, or ``finished``, or else have not begun."""

    runs: int
    spare: int = 0
    arrays: tuple[NDArray[Any], ...] = ()  # the agent's, in the order of `own_arrays`
    world: Any = None  # what the world needs to be as it was
    finished: FinishedBatch | None = None


@dataclass(frozen=True, eq=False)
class ResumeState:
    identity: dict[str, Any]  # what must not change
    budget: int
    checkpoints: Integers  # those that any run has reached
    clock: NDArray[Any]
    curves: tuple[NDArray[Any], ...]
    batches: tuple[BatchState, ...]
    revision: int = 1  # of the method
    interrupted: bool = False  # so that the runs may be at different points


def own_parts(part: Any) -> Iterator[Any]:
    """Yield a nest of tuples, and everything in it."""
    yield part
    if isinstance(part, tuple):
        for inner in part:
            yield from own_parts(inner)


def own_arrays(part: Any) -> Iterator[NDArray[Any]]:
    """Yield the arrays of a nest of tuples that belong to the runs."""
    return (each for each in own_parts(part) if hasattr(each, "dtype") and each.flags.writeable)
