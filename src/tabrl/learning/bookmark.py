"""Where the runs of a job stopped, so that they can go on as if unbroken."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

import tabrl
from tabrl.arrays import Integers
from tabrl.errors import InputError
from tabrl.fingerprint import fingerprint
from tabrl.learning.schedules import Exponential, Linear
from tabrl.storage import load

if TYPE_CHECKING:
    from tabrl.learning.job import Job
    from tabrl.learning.result import Learned


@dataclass(frozen=True, eq=False)
class BatchState:
    runs: int
    spare: int
    arrays: tuple[NDArray[Any], ...]  # the agent's, in the order of `own_arrays`
    world: Any  # what the world needs to be as it was


@dataclass(frozen=True, eq=False)
class Bookmark:
    identity: dict[str, Any]  # what must not change
    budget: int
    checkpoints: Integers  # those reached
    clock: NDArray[Any]
    curves: tuple[NDArray[Any], ...]
    batches: tuple[BatchState, ...]


def own_arrays(part: Any) -> Iterator[NDArray[Any]]:
    """Yield the arrays of a nest of tuples that belong to the runs."""
    if isinstance(part, tuple):
        for inner in part:
            yield from own_arrays(inner)
    elif hasattr(part, "dtype") and part.flags.writeable:
        yield part


def identity(job: "Job", runs: range) -> dict[str, Any]:
    given = [each for each in (job.policy, job.behavior) if each is not None and not job.source.discovers]
    return {
        "version of tabrl": tabrl.__version__,
        "method": job.method_name,
        "source": job.source.identity(),
        "policy or behavior": [fingerprint(job.source.weights(each)) for each in given],  # type: ignore[attr-defined]
        "discount": job.discount,
        "seed": job.seed,
        "range of runs": runs,
        "unit of the budget": "steps" if job.by_steps else "episodes",
        "max_episode_steps": job.episode_limit,
    }


def resumed(given: Any) -> "Learned":
    """Return a result that can be continued, from itself or its file."""
    result = load(given) if isinstance(given, str | os.PathLike) else given
    if getattr(result, "bookmark", None) is None:
        raise InputError(
            "resume needs what learn returned, or its .tabrl file, and not what watch was shown. To save along the "
            "way, use stop_after=. With runs=, a finished result must be made with resumable=True."
        )
    return result


def check_continues(job: "Job", runs: range, earlier: "Learned") -> None:
    """Refuse to go on with anything but the same job."""
    assert earlier.bookmark is not None
    for name, now in identity(job, runs).items():
        if (then := earlier.bookmark.identity.get(name)) != now:
            shown = "" if name in ("source", "policy or behavior") else f" ({then}, and now {now})"
            raise InputError(f"The run to resume had another {name}{shown}. Keep all but the budget as it was.")
    if earlier.model is not job.source.model and fingerprint(earlier.model) != fingerprint(job.source.model):
        raise InputError("The run to resume had another model. Keep all but the budget as it was.")


def follows_budget(method: Any) -> bool:
    """Whether a setting, or a policy gradient's default step, is spread over the whole budget."""
    settings = {field.name: getattr(method, field.name) for field in fields(method)}
    ramps = any(isinstance(value, Linear | Exponential) and value.over is None for value in settings.values())
    return ramps or any(settings.get(name, 0) is None for name in ("alpha", "critic_alpha"))
