"""The parts from which a method builds its agent, sized for one batch of runs."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tabrl._core.arrays import Floats
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_number
from tabrl._jit.primitives import FEW
from tabrl.errors import InputError
from tabrl.learning.components.argmax import LEAD, LEADERS, FewRanks, ManyRanks, level, overwrite
from tabrl.learning.components.exploration import (
    ActingPolicy,
    Fixed,
    Importance,
    OnPolicy,
    Sampling,
)
from tabrl.learning.components.features import as_array
from tabrl.learning.components.schedules import Constant, PerVisit, Rate, Schedule
from tabrl.learning.components.tabular import ActionValues, StateValues
from tabrl.learning.components.trajectory import TIME_STEP, Trajectory

if TYPE_CHECKING:
    from tabrl.learning.runner.config import RunConfig
    from tabrl.learning.sources.base import SourceInstance


class AgentBuilder:
    """Allocates each run's arrays. When a world outgrows them, the agent is built again and the old numbers copied."""

    def __init__(
        self, job: "RunConfig", world: "SourceInstance", clock: NDArray[Any], spare: int
    ) -> None:
        self.job, self.world, self.clock = job, world, clock
        self.spare = spare  # the size for lists that grow as a run goes on, which doubles whenever room is asked for
        self.states, self.pairs = world.room_for_states, world.room_for_pairs
        self.bytes_per_run, self.tables = 0, list[NDArray[Any]]()

    def per_run(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, **fills: Any
    ) -> NDArray[Any]:
        """Return zeros of shape (runs, *shape). ``fills`` sets fields of a record."""
        shape = shape if isinstance(shape, tuple) else (shape,)
        self.bytes_per_run += math.prod(shape) * np.dtype(dtype).itemsize
        check_memory(self.bytes_per_run, "One run", "Lower max_episode_steps, or the budget.")
        array = np.zeros((len(self.clock), *shape), dtype)
        for name, value in fills.items():
            array[name] = value
        self.tables.append(array)
        return array

    def rate(self, setting: float | Schedule, entries: int) -> Rate:
        return (
            setting.build(self, entries)
            if isinstance(setting, Schedule)
            else Constant(float(setting))
        )

    def state_values(self, initial: Any, alpha: float | Schedule) -> StateValues:
        table = StateValues(self.per_run(self.states), self.rate(alpha, self.states))
        table.values[:] = self.starting_values(initial, per_pair=False)
        return table

    def action_values(self, initial: Any, alpha: float | Schedule) -> ActionValues:
        start = self.starting_values(initial, per_pair=True)
        kind, row = (FewRanks, LEADERS) if self.world.most_actions <= FEW else (ManyRanks, LEAD)
        ranks = kind(self.per_run(self.states, row))
        table = ActionValues(
            self.per_run(self.pairs), self.rate(alpha, self.pairs), self.world.first, ranks
        )
        if not isinstance(start, float):
            overwrite(table, slice(None), start, self.world.pairs())
        elif start:
            level(table, slice(None), start)
        return table

    def starting_values(self, initial: Any, *, per_pair: bool) -> float | Floats:
        """Return the ``initial`` setting in rewards to be maximised, as a number or over states or pairs."""
        sign = self.job.source.sign
        if not isinstance(initial, list | tuple | np.ndarray):
            return sign * check_number("initial", initial) + 0.0
        if self.job.source.discovers:
            raise InputError(
                "initial must be one number here, because the states are not known in advance."
            )
        pairs, given = self.world.pairs(), as_array(initial)
        shapes = [(len(pairs.states),), (len(pairs.states), len(pairs.actions))][: 1 + per_pair]
        if given.shape not in shapes or given.dtype.kind not in "iuf":
            wanted = " or ".join(map(str, shapes))
            raise InputError(
                f"initial must be a number, or numbers of shape {wanted}, not shape {given.shape}."
            )
        if per_pair:
            given = given[pairs.state] if given.ndim == 1 else given[pairs.state, pairs.action]
        if not np.isfinite(given).all():
            raise InputError("initial must be finite for every state and legal action.")
        return sign * given + 0.0

    def memory(self, steps: int | None = None) -> Trajectory:
        """Return room for the last ``steps`` steps of an episode, or for all of them."""
        job = self.job
        longest = min(job.episode_limit, job.budget) if job.by_steps else job.episode_limit
        return Trajectory(
            self.per_run(1 << min(steps or longest, longest).bit_length(), TIME_STEP), job.discount
        )

    def behavior(self, own: ActingPolicy | None = None) -> ActingPolicy:
        """Return the policy that acts: a log's, the caller's ``behavior`` or ``policy``, or else the method's own."""
        job = self.job
        if (logged := self.world.logged_behavior(self.clock)) is not None:
            return logged
        given = job.policy if job.behavior is None else job.behavior
        return own if given is None else Fixed(self.world.weights(given), self.world.first)

    def sampling(self, own: ActingPolicy | None = None) -> tuple[Sampling, ActingPolicy]:
        """Return the policy to learn about, with its ratio to the policy that acts, and that policy."""
        job, behavior = self.job, self.behavior(own)
        if not job.off_policy:
            return OnPolicy(behavior), behavior
        if job.policy is not None:
            return Importance(
                Fixed(self.world.weights(job.policy), self.world.first), behavior
            ), behavior
        if any(
            isinstance(getattr(job.method, name), PerVisit) for name in ("epsilon", "temperature")
        ):
            raise InputError(
                "PerVisit counts the method's own choices, and here another policy acts. Give a number."
            )
        return Importance(own, behavior), behavior
