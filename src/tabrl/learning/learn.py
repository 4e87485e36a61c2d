"""Learn from experience."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabrl.errors import ConvergenceError, InputError, check_count, listing
from tabrl.learning.batch import Batch
from tabrl.learning.bookmark import BatchState, check_continues, follows_budget, resumed
from tabrl.learning.harvest import Reading, assemble, course_of, read
from tabrl.learning.job import make_job
from tabrl.learning.ledger import Ledger
from tabrl.learning.limits import one_pass_method, solved_limit
from tabrl.learning.method import Learner
from tabrl.learning.methods import METHODS, TD, ModelBased
from tabrl.learning.result import Learned
from tabrl.model.log import Log

CHECKPOINTS = 100
Watch = Callable[[int, Learned], None]


def learn(
    source: Any,
    method: Learner | None = None,
    *,
    episodes: float | None = None,
    steps: float | None = None,
    passes: float | None = None,
    runs: float | None = None,
    seed: int | None = None,
    policy: Any = None,
    behavior: Any = None,
    discount: float | None = None,
    max_episode_steps: float | None = None,
    threads: int | None = None,
    stop_after: float | None = None,
    resume: Any = None,
    resumable: bool | None = None,
    first_run: int = 0,
    keep_diverged: bool = False,
    checkpoints: int | Sequence[int] | None = None,
    watch: Watch | None = None,
) -> Learned:
    """Learn a policy, or the values of a given one, from a model, an environment, a simulator or a log.

    Args:
        source: An ``MDP``, a Gymnasium environment, a ``Simulator`` or a ``Log``.
        method: Such as ``QLearning()``. The default is ``ModelBased()``, or ``TD()`` given a ``policy``.
        episodes: The budget of each run in episodes.
        steps: The budget of each run in steps. With neither, it is 300,000 steps.
        passes: How often to replay a log. By default it is learned to convergence.
        runs: How many independent runs. The result's arrays then gain a leading axis.
        seed: With a run's number, it decides every draw of that run. By default a new one, kept in the result.
        policy: The policy whose values to learn.
        behavior: A policy that acts in place of the method's own, for learning off-policy.
        discount: Needed for a source that has none, and otherwise replaces the source's.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of a larger model.
        threads: By default all cores. It never changes a result.
        stop_after: Stop at this point of the budget, in its unit, to resume later.
        resume: An earlier result, or its file, to go on from. The budget counts what that has already done.
        resumable: Whether the result keeps what ``resume`` needs. By default it does unless ``runs`` is given.
        first_run: The number of the first run, for splitting a large job into parts.
        keep_diverged: Mark runs whose values overflow in ``result.diverged``, rather than raise.
        checkpoints: How many evenly spaced points of the budget to record, or a list of them. The end is always one.
        watch: Called at each checkpoint with its number and a result, without curves, for some of the runs: those
            from its ``first_run``. Several threads may call it at once.
    """
    method, earlier = _checked(method, policy), None if resume is None else resumed(resume)
    if watch is not None and not callable(watch):
        raise InputError(f"watch must be a function of a checkpoint's number and a result, not {watch!r}.")
    if earlier is not None:
        seed, runs = earlier.seed if seed is None else seed, earlier.runs if runs is None else runs
    first, count = check_count("first_run", first_run, 0), None if runs is None else check_count("runs", runs)
    to_limit = isinstance(source, Log) and passes is None
    if to_limit and (quick := one_pass_method(source, method)):
        method, passes = quick, 1
    job = make_job(
        source,
        method,
        episodes=episodes,
        steps=steps,
        passes=passes,
        max_episode_steps=max_episode_steps,
        seed=seed,
        policy=policy,
        behavior=behavior,
        discount=discount,
        checkpoints=(CHECKPOINTS if episodes is None or watch else 1) if checkpoints is None else checkpoints,
    )
    numbers = range(first, first + (count or 1))
    if earlier is not None:
        check_continues(job, numbers, earlier)
    ledger = Ledger(job, numbers, stop_after, None if earlier is None else earlier.bookmark)

    if to_limit and not watch and (limit := solved_limit(job)):
        course = course_of(job, ledger.clock, ledger.curves, with_curves=True)
        return assemble(job, [Reading(source.pairs, limit)] * len(numbers), course, count, first)
    keep = count is None or earlier is not None or stop_after is not None if resumable is None else resumable
    result = _run(ledger, count, threads, watch, keep)
    if np.any(result.diverged) and not keep_diverged:
        which = f" in runs {listing((first + np.flatnonzero(result.diverged)).tolist())}" if count else ""
        raise ConvergenceError(
            f"The values of {job.method_name} overflowed{which}. Use a smaller step size or, with traces, a smaller "
            "lam. To keep such runs, marked, pass keep_diverged=True."
        )
    if earlier is not None and earlier.bookmark and earlier.bookmark.budget != job.budget and follows_budget(method):
        note = "The schedules now span a new budget, so this differs from an unbroken run. stop_after= avoids that."
        result = replace(result, notes=(*result.notes, note))
    if stop_after is not None and stop_after < job.budget:
        note = f"Stopped at {int(stop_after):,} of {job.budget:,}. Only a .tabrl file keeps what resuming needs."
        result = replace(result, notes=(*result.notes, note))
    return result


def _run(ledger: Ledger, runs: int | None, threads: int | None, watch: Watch | None, keep: bool) -> Learned:
    job, first, due = ledger.job, ledger.runs.start, ledger.due

    def work(batch: Batch, rows: slice) -> tuple[Reading, BatchState | None]:
        for checkpoint in due if watch else due[-1:]:
            batch.advance(checkpoint)
            reading = read(batch)
            if watch:
                course = course_of(job, batch.clock, batch.curves, with_curves=False)
                watch(checkpoint, assemble(job, [reading], course, len(batch.clock), first + rows.start))
        return reading, batch.state() if keep else None

    readings, states = zip(*ledger.run(work, threads, "Learning"))
    course = course_of(job, ledger.clock, ledger.curves, with_curves=True)
    result = assemble(job, readings, course, runs, first, spent=not keep)
    return replace(result, bookmark=ledger.bookmark(states)) if keep else result


def _checked(method: Any, policy: Any) -> Learner:
    if method is None:
        return ModelBased() if policy is None else TD()
    if isinstance(method, Learner):
        return method
    kind = METHODS.get(method) if isinstance(method, str) else method
    example = kind.__name__ if isinstance(kind, type) and issubclass(kind, Learner) else "QLearning"
    raise InputError(f"method must be a learning method, such as tabrl.{example}(), not {method!r}.")
