"""Learn from experience."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.resources import limiting_threads
from tabrl._core.validation import check_choice, check_count
from tabrl._jit.user_code import is_own
from tabrl.errors import ConvergenceError, InputError, listing
from tabrl.learning.batch_fixed_point import one_pass_method, solved_limit
from tabrl.learning.merge import assemble, course_of
from tabrl.learning.methods import METHODS, TD, ModelBased
from tabrl.learning.methods.base import Learner
from tabrl.learning.methods.defaults import CONTROL_WITH_FEATURES, PREDICTION_WITH_FEATURES
from tabrl.learning.results import Learned
from tabrl.learning.runner.checkpoint import ResumeState
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.learning.runner.interruption import deferring_interrupt
from tabrl.learning.runner.resuming import RUNS, check_continues, resumed
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.runner.session import Session, Watch
from tabrl.learning.sources.dispatch import has_float_states
from tabrl.model.log import Log

CHECKPOINTS = 100  # by default: enough for a smooth plot, at 24 bytes each in every run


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
    source: UserInput,
    method: Learner | None = None,
    *,
    episodes: float | None = None,
    steps: float | None = None,
    passes: float | None = None,
    runs: float | None = None,
    seed: int | None = None,
    policy: UserInput = None,
    behavior: UserInput = None,
    discount: float | None = None,
    max_episode_steps: float | None = None,
    threads: int | None = None,
    compiled: bool = True,
    stop_after: float | None = None,
    resume: UserInput = None,
    resumable: bool | None = None,
    first_run: int = 0,
    keep_diverged: bool = False,
    checkpoints: int | Sequence[int] | None = None,
    watch: Watch | None = None,
) -> Learned:
    """Learn a policy, or the values of a given one, from experience.

    Args:
        source: An ``MDP``, a Gymnasium environment, a ``Simulator`` or a ``Log``.
        method: Such as ``QLearning()``. The default is ``ModelBased()``, or ``TD()`` given a
            ``policy``. For states that hold floats it is ``SarsaLambda`` or ``TDLambda``, with
            ``Tiles``.
        episodes: The budget of each run in episodes.
        steps: The budget of each run in steps. With neither, it is 300,000 steps.
        passes: How often to replay a log. By default it is learned to convergence.
        runs: How many independent runs. The result's arrays then gain a leading axis.
        seed: With a run's number, it decides every draw of that run. By default a new one, kept
            in the result.
        policy: The policy whose values to learn.
        behavior: A policy that acts in place of the method's own, for learning off-policy.
        discount: Needed for a source that has none, and otherwise replaces the source's.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of
            a larger model.
        threads: By default all cores. It never changes a result.
        compiled: If false, a method of your own runs as plain Python, for a debugger. It gives the
            same numbers.
        stop_after: Stop at this point of the budget, in its unit, to resume later.
        resume: An earlier result, or its file, to go on from. The budget counts what that has
            already done.
        resumable: Whether the result keeps what ``resume`` needs. By default it does unless
            ``runs`` is given.
        first_run: The number of the first run, for splitting a large job into parts.
        keep_diverged: Mark runs whose values blow up in ``result.diverged``, rather than raise.
        checkpoints: How many evenly spaced points of the budget to record, or a list of them. The
            end is always one.
        watch: Called at each checkpoint with its number and a result, without curves, for some of
            the runs: those from its ``first_run``. Several threads may call it at once.

    Returns:
        The learned values and policies, with their learning curves.

    Raises:
        InputError: An argument is wrong, or ``resume`` is damaged or from another job.
        ConvergenceError: A run's values overflowed or, with features, diverged.
        KeyboardInterrupt: After Ctrl-C. Its ``result`` holds what was learned so far, for
            ``resume``, or is None if the runs had not begun or a second Ctrl-C cut them off.
    """
    method = _resolve_method(method, source, policy)
    check_choice("compiled", compiled, (True, False))
    if not (compiled or method.compiles_user_code):
        raise InputError(f"compiled=False is for a method of your own, and {method!r} is tabrl's.")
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
    first_run = check_count("first_run", first_run, 0)
    count = None if runs is None else check_count("runs", runs)
    numbers = range(first_run, first_run + (count or 1))

    # The limit of replaying a log is known only for tables.
    to_convergence = isinstance(source, Log) and passes is None and method.state_features() is None
    equivalent = one_pass_method(source, method) if to_convergence else None
    if equivalent is not None:
        method = equivalent
        passes = 1
    config = make_config(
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
        checkpoints=_or_default_checkpoints(checkpoints, episodes, watch),
    )
    config = replace(config, compiled=compiled)
    if bookmark is not None:
        check_continues(config, numbers, earlier, bookmark)
    scheduler = RunScheduler(config, numbers, stop_after, bookmark)

    limit = solved_limit(config) if to_convergence and watch is None else None
    if limit is not None:
        course = course_of(config, scheduler.clock, scheduler.curves, with_curves=True)
        return assemble(config, [limit] * len(numbers), course, count, first_run)

    if resumable is None:
        # Resuming needs every run's tables, so many runs keep them only if done in stages.
        in_stages = bookmark is not None or stop_after is not None
        resumable = count is None or in_stages
    with limiting_threads(threads), deferring_interrupt() as interrupt:
        session = Session(
            scheduler, interrupt, watch, has_axis_of_runs=count is not None, resumable=resumable
        )
        result = session.run(threads)
        has_diverged = np.any(result.diverged)
    if interrupt.requested:
        raise _interrupted(result, scheduler)
    if has_diverged and not keep_diverged:
        raise _overflowed(result, config)
    return _with_notes(result, _notes_on_stages(config, bookmark, stop_after))


def _resolve_method(method: object, source: object, policy: object) -> Learner:
    if method is None and has_float_states(source):
        return CONTROL_WITH_FEATURES if policy is None else PREDICTION_WITH_FEATURES
    if method is None:
        return ModelBased() if policy is None else TD()
    if isinstance(method, Learner):
        return method
    meant = METHODS.get(method) if isinstance(method, str) else method
    example = "QLearning"
    if isinstance(meant, type) and issubclass(meant, Learner):
        example = meant.__name__
        if is_own(meant):
            raise InputError(f"method must be an instance of that class, such as {example}().")
    raise InputError(
        f"method must be a learning method, such as tabrl.{example}(), not {method!r}."
    )


def _or_default_checkpoints(
    checkpoints: int | Sequence[int] | None, episodes: float | None, watch: Watch | None
) -> int | Sequence[int]:
    if checkpoints is not None:
        return checkpoints
    if episodes is not None and watch is None:
        return 1  # the curves of episodes show the course of learning
    return CHECKPOINTS


def _notes_on_stages(
    config: RunConfig, bookmark: ResumeState | None, stop_after: float | None
) -> list[str]:
    notes = []
    if bookmark is not None and bookmark.budget != config.budget and config.method.follows_budget():
        notes.append(
            "The schedules now span a new budget, so this differs from an unbroken run. "
            "stop_after= avoids that."
        )
    if stop_after is not None and stop_after < config.budget:
        notes.append(
            f"Stopped at {int(stop_after):,} of {config.budget:,}. Only a .tabrl file keeps what "
            "resuming needs."
        )
    return notes


def _with_notes(result: Learned, notes: Sequence[str]) -> Learned:
    return replace(result, notes=(*result.notes, *notes)) if notes else result


def _overflowed(result: Learned, config: RunConfig) -> ConvergenceError:
    which = ""
    if result.runs is not None:
        numbers = result.first_run + np.flatnonzero(result.diverged)
        which = f" in runs {listing(numbers.tolist())}"
    if config.features is not None:
        return ConvergenceError(
            f"The values of {result.method} diverged{which}, far past any return that its rewards "
            "allow. With features, off-policy learning can do so at any step size. Use an "
            "on-policy method, such as SarsaLambda, or a smaller step size. To keep such runs, "
            "marked, pass keep_diverged=True."
        )
    return ConvergenceError(
        f"The values of {result.method} overflowed{which}. Use a smaller step size or, with "
        "traces, a smaller lam. To keep such runs, marked, pass keep_diverged=True."
    )


def _interrupted(result: Learned, scheduler: RunScheduler) -> KeyboardInterrupt:
    config = scheduler.job
    done = f"{int(scheduler.clock[config.unit][0]):,} of {config.budget:,} {config.unit}"
    note = f"Interrupted at {done}."
    if result.runs is not None and result.runs < config.runs:
        note = (
            f"Interrupted. This shows the first {result.runs:,} of {config.runs:,} runs, at "
            f"{done}. Resuming goes on with them all."
        )
    interrupt = KeyboardInterrupt()
    vars(interrupt)["result"] = _with_notes(result, [note])
    interrupt.add_note(
        "What was learned so far is this exception's `result`, which learn(resume=) goes on from. "
        "At a prompt, that is sys.last_value.result."
    )
    return interrupt
