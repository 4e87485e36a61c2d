"""Learn from experience."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tabrl._core.validation import check_count
from tabrl.errors import ConvergenceError, InputError, listing
from tabrl.learning.batch_fixed_point import one_pass_method, solved_limit
from tabrl.learning.merge import assemble, course_of
from tabrl.learning.methods import METHODS, TD, ModelBased
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned
from tabrl.learning.runner.config import make_config
from tabrl.learning.runner.interruption import deferring_interrupt
from tabrl.learning.runner.resuming import RUNS, check_continues, resumed
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.runner.session import Session, Watch
from tabrl.model.log import Log

CHECKPOINTS = 100


@contextmanager
def _interrupts_with_result() -> Iterator[None]:
    """Give every ``KeyboardInterrupt`` a ``result``, which is None unless one was attached.

    A subclass would be neater, but only the class itself makes Python exit as a shell expects.
    """
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt).setdefault("result", None)
        raise


@_interrupts_with_result()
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

    Returns:
        The learned values and policies, with their learning curves.

    Raises:
        InputError: An argument is wrong, or ``resume`` is damaged or from another job.
        ConvergenceError: A run's values overflowed.
        KeyboardInterrupt: After Ctrl-C. Its ``result`` holds what was learned so far, for
            ``resume``, or is None if the runs had not begun or a second Ctrl-C cut them off.
    """
    method = _checked(method, policy)
    if watch is not None and not callable(watch):
        raise InputError(
            f"watch must be a function of a checkpoint's number and a result, not {watch!r}."
        )
    bookmark = None
    if resume is not None:
        earlier, bookmark = resumed(resume)
        if seed is None:
            seed = earlier.seed
        if runs is None and earlier.runs is not None:
            runs = len(bookmark.identity[RUNS])
    first, count = (
        check_count("first_run", first_run, 0),
        None if runs is None else check_count("runs", runs),
    )
    to_limit = isinstance(source, Log) and passes is None
    if to_limit and (quick := one_pass_method(source, method)):
        method, passes = quick, 1
    job = make_config(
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
        checkpoints=(CHECKPOINTS if episodes is None or watch else 1)
        if checkpoints is None
        else checkpoints,
    )
    numbers = range(first, first + (count or 1))
    if bookmark is not None:
        check_continues(job, numbers, earlier, bookmark)
    scheduler = RunScheduler(job, numbers, stop_after, bookmark)

    if to_limit and not watch and (limit := solved_limit(job)):
        course = course_of(job, scheduler.clock, scheduler.curves, with_curves=True)
        return assemble(job, [limit] * len(numbers), course, count, first)
    if resumable is None:
        # Resuming needs every run's tables, so many runs keep them only if done in stages.
        resumable = count is None or bookmark is not None or stop_after is not None
    with deferring_interrupt() as interrupt:
        session = Session(scheduler, interrupt, watch, count is not None, resumable)
        result = session.run(threads)
    if interrupt.requested:
        raise _interrupted(result, scheduler)
    if np.any(result.diverged) and not keep_diverged:
        which = (
            f" in runs {listing((first + np.flatnonzero(result.diverged)).tolist())}"
            if count
            else ""
        )
        raise ConvergenceError(
            f"The values of {job.method_name} overflowed{which}. Use a smaller step size or, with traces, a smaller "
            "lam. To keep such runs, marked, pass keep_diverged=True."
        )
    if bookmark is not None and bookmark.budget != job.budget and method.follows_budget():
        note = "The schedules now span a new budget, so this differs from an unbroken run. stop_after= avoids that."
        result = replace(result, notes=(*result.notes, note))
    if stop_after is not None and stop_after < job.budget:
        note = f"Stopped at {int(stop_after):,} of {job.budget:,}. Only a .tabrl file keeps what resuming needs."
        result = replace(result, notes=(*result.notes, note))
    return result


def _interrupted(result: Learned, scheduler: RunScheduler) -> KeyboardInterrupt:
    job = scheduler.job
    done = f"{int(scheduler.clock[job.unit][0]):,} of {job.budget:,} {job.unit}"
    note = f"Interrupted at {done}."
    if result.runs is not None and result.runs < job.runs:
        note = (
            f"Interrupted. This shows the first {result.runs:,} of {job.runs:,} runs, at {done}. "
            "Resuming goes on with them all."
        )
    interrupt = KeyboardInterrupt()
    vars(interrupt)["result"] = replace(result, notes=(*result.notes, note))
    interrupt.add_note(
        "What was learned so far is this exception's `result`, which learn(resume=) goes on from. "
        "At a prompt, that is sys.last_value.result."
    )
    return interrupt


def _checked(method: Any, policy: Any) -> Learner:
    if method is None:
        return ModelBased() if policy is None else TD()
    if isinstance(method, Learner):
        return method
    kind = METHODS.get(method) if isinstance(method, str) else method
    example = kind.__name__ if isinstance(kind, type) and issubclass(kind, Learner) else "QLearning"
    raise InputError(
        f"method must be a learning method, such as tabrl.{example}(), not {method!r}."
    )
