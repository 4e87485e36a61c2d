"""From what each batch of runs has learned to one result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl._core.resources import check_memory
from tabrl.learning.approximation.divergence import blown_up, value_bounds
from tabrl.learning.approximation.encoding import Unsaved
from tabrl.learning.approximation.results import LearnedFunction
from tabrl.learning.bandit_results import LearnedBandit
from tabrl.learning.extras import stacked
from tabrl.learning.methods.base import Estimates
from tabrl.learning.results import Learned, LearningCurves
from tabrl.learning.rng import stream_starts
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.curves import Curves, means
from tabrl.learning.sources.base import Places
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy

if TYPE_CHECKING:
    from tabrl.learning.sources.ring import RingSource

BYTES_PER_PAIR = 24  # of each run: up to three tables of floats
NO_EPISODE = (
    "This method learns only once an episode is over, and none was. Lower max_episode_steps."
)


class BatchResult(NamedTuple):
    """What one batch has learned, over the pairs that it knows."""

    pairs: Pairs
    estimates: Estimates
    evaluated: Floats | None = None  # (pairs,) the evaluated policy, if they are not the source's


def read(batch: Batch) -> BatchResult:
    """Return what a batch has learned so far. It may share memory with the agent's tables."""
    with np.errstate(all="ignore"):  # a run that overflowed is marked later
        estimates = batch.job.method.read(batch.agent, batch.builder)
        if batch.job.method.compiles_user_code:
            from tabrl.learning.own.slips import check_estimates

            check_estimates(batch.job.method, estimates, batch.builder)
        estimates = replace(estimates, extras=batch.builder.extras)
        if batch.builder.representation is not None:
            estimates = _with_weights(estimates, batch)
    tries = batch.world.tries()
    if tries is not None:
        estimates = replace(estimates, tries=tries)
    return BatchResult(batch.world.pairs(), estimates)


def _with_weights(estimates: Estimates, batch: Batch) -> Estimates:
    """Add the weights of values over features, and mark the runs whose values have blown up."""
    config = batch.job
    builder = batch.builder
    assert builder.representation is not None and builder.magnitudes is not None
    blocks = config.method.read_weights(batch.agent)
    weights = blocks[:, 0].copy() if estimates.q is None else blocks.mT.copy()

    # A ring shows only its latest states, so there the weights must speak for the others.
    judged = [table for table in (estimates.q, estimates.v) if table is not None]
    if not config.source.keeps_states and builder.representation.encoding.has_unit_range:
        judged.append(weights)
    method = config.method
    off_policy = config.off_policy or (method.off_policy and not method.evaluates)
    bounds = value_bounds(builder.magnitudes, batch.clock, config.discount)
    estimates = replace(
        estimates,
        weights=weights,
        blown_up=blown_up(judged, bounds, off_policy=off_policy),
        notes=estimates.notes + builder.notes + builder.representation.encoding.notes,
    )
    if config.source.keeps_states:
        return estimates
    return replace(estimates, q=None, v=None, policy=None)


def course_of(
    config: RunConfig, clock: AnyArray, curves: Curves, *, with_curves: bool, spent: bool = False
) -> LearningCurves:
    """Return the counts of some runs in the user's units and, ``with_curves``, their episodes.

    If the runs are ``spent``, the result may take over the memory of their curves.
    """
    sign = config.source.sign
    reached = clock["checkpoint"][0]
    totals = np.array(curves.totals[:, :reached], copy=None if spent else True)
    if sign != 1:
        totals[..., 2] *= sign  # the reward
    returns = lengths = np.empty((len(clock), 0))
    if with_curves:
        returns = means(curves.returns, clock, sign, spent=spent)
        lengths = means(curves.lengths, clock, spent=spent)
    return LearningCurves(
        steps=clock["steps"].copy(),
        episodes=clock["episodes"].copy(),
        cut=clock["cut"].copy(),
        totals=totals,
        returns=returns,
        lengths=lengths,
        episodes_per_point=int(clock["width"].max()),
    )


def assemble(
    config: RunConfig,
    batches: Sequence[BatchResult],
    course: LearningCurves,
    runs: int | None,
    first_run: int,
    *,
    spent: bool = False,
) -> Learned:
    """Return the result of some batches.

    It copies their tables, unless they are ``spent``: never to be stepped or resumed again.
    """
    source = config.source
    pairs = batches[0].pairs
    visited = None
    if source.discovers and source.keeps_states:
        pairs, estimates, visited = _united(config, batches)
    elif spent and len(batches) == 1:
        estimates = batches[0].estimates
    else:
        estimates = _stacked([batch.estimates for batch in batches])

    overflowed = estimates.overflowed()
    if overflowed.any():
        estimates.blank(overflowed)
    notes = source.notes + estimates.notes
    if config.by_steps and config.method.learns_at_episode_end and not course.episodes.all():
        notes += (NO_EPISODE,)
    evaluated = None
    kind: Callable[..., Learned] = Learned
    if source.keeps_states:
        evaluated = _evaluated_policy(config, pairs, batches[0].evaluated)
    else:
        ring = cast("RingSource", source)
        assert ring.encoding is not None
        given = None if config.policy is None else Unsaved.holding(config.policy)
        kind = partial(
            LearnedFunction, encoding=ring.encoding, is_masked=ring.is_masked, given_policy=given
        )
    streams = stream_starts(config.seed, range(first_run, first_run + (runs or 1)))
    bandits = source.true_values(streams)
    if bandits is not None:
        kind = partial(LearnedBandit, bandits=bandits)
    return kind(
        method=config.method_name,
        pairs=pairs,
        estimates=estimates,
        course=course,
        discount=config.discount,
        seed=config.seed,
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


def _evaluated_policy(config: RunConfig, pairs: Pairs, weights: Floats | None) -> Policy | None:
    """Return the policy whose values were learned, over the result's pairs, if there is one."""
    if config.evaluated is None:
        return None
    shared = config.source.shared_instance
    if weights is None and shared is not None:
        weights = shared.weights(config.evaluated)  # which it has laid out already
    if weights is None:
        policy = as_policy(config.evaluated, pairs, extra_states=True)
    else:
        policy = Policy.from_weights(pairs, weights)
    return replace(policy, partial=config.source.model is None)


def _stacked(parts: Sequence[Estimates]) -> Estimates:
    """Join the estimates of some batches along their axis of runs."""
    names = [name for name, table in vars(parts[0]).items() if isinstance(table, np.ndarray)]
    tables = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Estimates(**tables, notes=tuple(notes), extras=stacked([part.extras for part in parts]))


def _united(config: RunConfig, runs: Sequence[BatchResult]) -> tuple[Pairs, Estimates, Flags]:
    """Put runs that each numbered their own states on common pairs.

    Returns:
        Those pairs, the estimates over them, and (runs, states) where each run acted. What a run
        never met stays as it began.
    """
    pairs, all_places = config.source.unite([run.pairs for run in runs])
    size = BYTES_PER_PAIR * len(runs) * len(pairs)
    check_memory(size, f"The tables of {len(runs):,} runs", "Use fewer runs.")
    start = config.source.sign * config.method.initial_value()
    untouched = Estimates(
        q=np.full((1, len(pairs)), start, np.float64),
        v=np.full((1, len(pairs.states)), start, np.float64),
        policy=Policy.uniform(pairs).weights[None],
        tries=np.zeros((1, len(pairs))),
    )
    visited = np.zeros((len(runs), len(pairs.states)), np.bool_)
    parts = []
    for number, (run, places) in enumerate(zip(runs, all_places)):
        visited[number, places.states[run.pairs.live]] = True
        extras = {
            name: extra.laid_over(pairs, run.pairs, places.states, places.pairs)
            for name, extra in run.estimates.extras.items()
        }
        parts.append(replace(_laid_over(untouched, run, places), extras=extras))
    return pairs, _stacked(parts), visited


def _laid_over(untouched: Estimates, run: BatchResult, places: Places) -> Estimates:
    """Return a run's tables in their places, and the ``untouched`` entries elsewhere."""

    def placed(
        table: Floats | None, blank: Floats | None, own: Integers | slice, to: Integers
    ) -> Floats | None:
        if table is None or blank is None:
            return None
        whole = blank.copy()
        whole[0, to] = table[0, own]
        return whole

    learned = run.estimates
    met = slice(len(run.pairs))  # a table has room for more
    live = np.flatnonzero(run.pairs.live)  # a terminal state may share a live one's label
    return replace(
        learned,
        q=placed(learned.q, untouched.q, met, places.pairs),
        v=placed(learned.v, untouched.v, live, places.states[live]),
        policy=placed(learned.policy, untouched.policy, met, places.pairs),
        tries=placed(learned.tries, untouched.tries, met, places.pairs),
    )
