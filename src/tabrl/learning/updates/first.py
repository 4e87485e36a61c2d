"""Take the first steps of a run with its rule in plain Python, and write down what it does."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray
from tabrl._core.validation import check_count
from tabrl._jit.in_python import of_one_run
from tabrl._jit.intrinsics import of_run
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.methods import Reinforce
from tabrl.learning.methods.base import Agent, Learner
from tabrl.learning.own.adoption import Adoption
from tabrl.learning.own.guards import Own
from tabrl.learning.protocols import Environment
from tabrl.learning.rng import Random
from tabrl.learning.runner.batch import Batch, Pace
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.learning.runner.driver import Outcome, Runs, take_step
from tabrl.learning.runner.interruption import Interrupt
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.sources.callback import CallbackError
from tabrl.learning.updates.journal import Journal
from tabrl.learning.updates.reading import tabulated
from tabrl.learning.updates.recorders import RecordedRule, count_value_functions, recorded
from tabrl.learning.updates.table import Updates

MOST_STEPS = 100_000  # some seconds of Python, after which a rule that changes nothing is left
MOST_UPDATES = 100_000


def first_updates(
    source: UserInput,
    method: Learner,
    count: int = 20,
    *,
    episodes: float | None = None,
    steps: float | None = None,
    passes: float | None = None,
    seed: int | None = None,
    policy: UserInput = None,
    behavior: UserInput = None,
    discount: float | None = None,
    max_episode_steps: float | None = None,
    first_run: int = 0,
) -> Updates:
    """List the first updates that ``learn`` makes, given the same arguments.

    Only the steps that those updates need are taken. The budget matters all the same, since
    schedules span it.

    Args:
        source: As in ``learn``.
        method: Any that moves values one at a time, such as ``QLearning(alpha=0.5)``.
        count: How many updates to list.
        episodes: As in ``learn``.
        steps: As in ``learn``.
        passes: As in ``learn``.
        seed: As in ``learn``. By default a new one, kept in the result.
        policy: As in ``learn``.
        behavior: As in ``learn``.
        discount: As in ``learn``.
        max_episode_steps: As in ``learn``.
        first_run: The number of the run.

    Returns:
        A table with each update's target, error and step size, and the value before and after.

    Raises:
        InputError: An argument is wrong, the method makes no such updates, or the source's states
            are not listed, as with features of an environment.
    """
    _check_method(method)
    count = check_count("The number of updates", count, high=MOST_UPDATES)
    first_run = check_count("first_run", first_run, 0)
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
    )
    if not config.source.keeps_states:
        raise InputError(
            "A table of updates names each state, and with features a simulator's or an "
            "environment's states are not kept. Use a model, or a method without features."
        )
    batch = RecordedBatch(replace(config, compiled=False), first_run, count)
    batch.advance(0)
    notes = list(config.source.notes)
    if len(batch.journal.changes) < count:
        notes.append(f"The run made no more updates in {len(batch.journal.steps):,} steps.")
    if config.source.replayed is not None and passes is None:
        notes.append("These are from replaying the log, which learn may skip without passes=.")
    return tabulated(batch.journal, count, config, batch.agent, batch.world.pairs(), notes)


def _check_method(method: object) -> None:
    if not isinstance(method, Learner):
        raise InputError(
            f"A table of updates needs a learning method, such as QLearning(), not {method!r}."
        )
    if method.plans:
        raise InputError(
            f"{type(method).__name__} solves a model for all its values at once, so it has no "
            "updates to list. Use a method such as QLearning or DynaQ."
        )
    if isinstance(method, Reinforce) and method.summed:
        raise InputError(
            "With summed=True, Reinforce makes all of an episode's updates as one. Leave it out."
        )


class RecordedBatch(Batch):
    """One run, stepped by the driver's own functions in Python until it has made enough updates."""

    def __init__(self, job: RunConfig, number: int, count: int) -> None:
        scheduler = RunScheduler(job, range(number, number + 1))
        super().__init__(job, scheduler.clock, scheduler.curves, lambda: None, Pace.for_cpu())
        self.journal = Journal()
        self._count = count
        if not count_value_functions(self.agent.rule):
            raise InputError(
                f"{type(job.method).__name__} has no updates to list, since its rule holds no "
                "values from builder.action_values or builder.state_values."
            )

    def _drive(self, run: int, until: int, quota: int, interrupt: Interrupt) -> int:
        """Go on until the run is over or must grow, and return 1 or 0 as the driver would."""
        adoption = DirectAdoption(self.agent, self.builder, compiled=False)
        try:
            adoption.run(lambda: self._take_steps(self._in_python(adoption.agent)))
        except CallbackError:
            raise self.world.failure() from None
        return int(self._is_over())

    def _take_steps(self, run: Runs) -> None:
        clock = run.clock
        with np.errstate(all="ignore"):  # as in compiled code, where the stream wraps round
            while not (self._is_over() or clock.crowded):
                clock.state, clock.pair = take_step(run, self._settings, clock.state, clock.pair)

    def _is_over(self) -> bool:
        journal = self.journal
        has_enough = len(journal.changes) >= self._count or len(journal.steps) >= MOST_STEPS
        return has_enough or self.clock[self.job.unit][0] >= self.job.budget

    def _in_python(self, of_batch: Agent) -> Runs:
        agent: Agent = of_one_run(of_batch, 0)
        rule = recorded(agent.rule, self.journal)
        return Runs(
            agent=agent._replace(rule=RecordedRule(rule, self.journal)),
            source=CompiledSource(self.world.compiled(), self.clock),
            curves=NO_CURVES,
            clock=of_one_run(self.clock, 0),
        )


class DirectAdoption(Adoption):
    """Guards any code of the user's, for a driver that is itself in Python."""

    def _called_by_tabrl(self, part: object) -> Own:
        built = self._built
        table = self._for_user(built.table)
        return Own(self._for_user(part), table, self._positions, bool(built.looks_ahead))


class _NoCurves:
    def add_episode(self, clock: object) -> None:
        pass


NO_CURVES: Any = _NoCurves()


class CompiledSource(NamedTuple):
    """An `Environment` for Python, whose steps stay compiled."""

    source: Environment
    clock: AnyArray

    def begin_episode(self, rng: Random) -> int:
        return U(_ask(self.source, self.clock, U(0), True)[1])

    def take(self, pair: int, rng: Random) -> Outcome:
        reward, state, terminated, truncated = _ask(self.source, self.clock, U(pair), False)
        return np.float64(reward), U(state), terminated, truncated


@kernel(_nrt=False)
def _ask(source: Environment, clock: AnyArray, pair: int, begins: bool) -> Outcome:
    own = of_run(source, 0)
    rng = Random(clock[0])
    if begins:
        return 0.0, U(own.begin_episode(rng)), False, False
    reward, state, terminated, truncated = own.take(pair, rng)
    return reward, U(state), terminated, truncated
