"""From the batches of a job to its result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats
from tabrl._core.resources import check_memory
from tabrl.learning.methods.base import Estimates
from tabrl.learning.results import Learned, LearningCurves
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.curves import Curves, means
from tabrl.learning.sources.base import KnownWorld
from tabrl.learning.sources.growing import OpenSource, unite
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy


class BatchResult(NamedTuple):
    """What one batch has learned, over the pairs that it knows."""

    pairs: Pairs
    estimates: Estimates
    evaluated: Floats | None = None  # (pairs,) the evaluated policy, if they are not the source's


def read(batch: Batch) -> BatchResult:
    with np.errstate(all="ignore"):  # a run that overflowed is marked later
        return BatchResult(batch.world.pairs(), batch.job.method.read(batch.agent, batch.builder))


def course_of(
    job: RunConfig, clock: NDArray[Any], curves: Curves, *, with_curves: bool
) -> LearningCurves:
    sign, empty = job.source.sign, np.empty((len(clock), 0))
    steps, episodes, cut = (clock[name].copy() for name in ("steps", "episodes", "cut"))
    totals = curves.totals[:, : clock["checkpoint"][0]] * (1, 1, sign)
    points = (
        (means(curves.returns, clock, sign), means(curves.lengths, clock))
        if with_curves
        else (empty, empty)
    )
    return LearningCurves(steps, episodes, cut, totals, *points, int(clock["width"].max()))


def assemble(
    job: RunConfig,
    readings: Sequence[BatchResult],
    course: LearningCurves,
    runs: int | None,
    first_run: int,
    *,
    spent: bool = False,
) -> Learned:
    """The result copies the batches' tables, unless they are ``spent``: never to be stepped or resumed again."""
    source, visited = job.source, None
    if isinstance(source, OpenSource):
        pairs, estimates, visited = _united(job, source, readings)
    elif spent and len(readings) == 1:
        pairs, estimates, _ = readings[0]
    else:
        pairs, estimates = readings[0].pairs, _stacked([reading.estimates for reading in readings])
    notes = source.notes + estimates.notes
    if (overflowed := estimates.overflowed()).any():
        for table in estimates.tables():
            table[overflowed] = np.nan
    if job.by_steps and hasattr(job.method, "on_cut") and not course.episodes.all():
        notes += (
            "This method learns only once an episode is over, and none was. Lower max_episode_steps.",
        )
    evaluated: Policy | None = None
    if job.evaluated is not None:
        if readings[0].evaluated is not None:
            evaluated = Policy.from_weights(pairs, readings[0].evaluated)
        elif isinstance(source, KnownWorld):  # which has laid it out already
            evaluated = Policy.from_weights(pairs, source.weights(job.evaluated))
        else:
            evaluated = as_policy(job.evaluated, pairs, extra_states=True)
        evaluated = replace(evaluated, partial=source.model is None)
    return Learned(
        method=job.method_name,
        pairs=pairs,
        estimates=estimates,
        course=course,
        discount=job.discount,
        seed=job.seed,
        runs=runs,
        first_run=first_run,
        in_costs=source.sign < 0,
        model=source.model,
        evaluated=evaluated,
        visited=visited,
        notes=notes,
        horizon=source.horizon,
        fitted_to=source.fitted_to if evaluated is None else None,
    )


def _stacked(parts: Sequence[Estimates]) -> Estimates:
    names = [name for name, table in vars(parts[0]).items() if isinstance(table, np.ndarray)]
    tables = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Estimates(**tables, notes=tuple({note for part in parts for note in part.notes}))


def _united(
    job: RunConfig, source: OpenSource, readings: Sequence[BatchResult]
) -> tuple[Pairs, Estimates, Flags]:
    """Put runs that each numbered their own states on common pairs. What a run never met stays as it began."""
    pairs, places = unite(source, [reading.pairs for reading in readings])
    check_memory(
        24 * len(readings) * len(pairs), f"The tables of {len(readings):,} runs", "Use fewer runs."
    )
    initial = getattr(job.method, "initial", 0.0)
    start = 0.0 if np.ndim(initial) else source.sign * initial
    visited = np.zeros((len(readings), len(pairs.states)), np.bool_)
    untouched = {
        "q": np.full(len(pairs), start, float),
        "v": np.full(len(pairs.states), start, float),
    }
    untouched["tries"] = np.zeros(len(pairs))
    untouched["policy"], parts = Policy.uniform(pairs).weights, []
    for met, (own, estimates, _), (state_places, pair_places) in zip(visited, readings, places):
        live, tables = np.flatnonzero(own.live), dict[str, Any]()
        met[state_places[live]] = True
        for name, blank in untouched.items():
            if (table := getattr(estimates, name)) is not None:
                to, known = (
                    (state_places[live], live) if name == "v" else (pair_places, slice(len(own)))
                )
                tables[name] = blank[None].copy()
                tables[name][0, to] = table[0, known]
        parts.append(replace(estimates, **tables))
    return pairs, _stacked(parts), visited
