"""The parts from which a method builds its agent, sized for one batch of runs."""

import math
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Floats
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_number
from tabrl._jit.primitives import FEW
from tabrl.errors import InputError
from tabrl.learning.approximation.divergence import MAGNITUDES
from tabrl.learning.approximation.values import LinearValues, MeanWeights, Representation
from tabrl.learning.components.argmax import FEW_RANKS, MANY_RANKS, FewRanks, ManyRanks, Ranks
from tabrl.learning.components.exploration import Fixed, Importance, OnPolicy, Sampling
from tabrl.learning.components.features import NUMERIC_KINDS, Numbers, as_array
from tabrl.learning.components.linear import new_weights
from tabrl.learning.components.schedules import Constant, Schedule
from tabrl.learning.components.tabular import ActionValues, StateValues, fill_values, set_values
from tabrl.learning.components.traces import new_traces
from tabrl.learning.components.trajectory import TIME_STEP, Trajectory
from tabrl.learning.protocols import (
    ActionValueFunction,
    Rate,
    StateValueFunction,
    TargetPolicy,
    TracedValueFunction,
)

if TYPE_CHECKING:
    from tabrl.learning.sources.base import SourceInstance

ALL_RUNS = slice(None)


class SourceFacts(Protocol):
    """What a method may know of the source."""

    @property
    def sign(self) -> float:
        """What turns the user's units into rewards to be maximised: 1, or −1 for costs."""

    @property
    def discovers(self) -> bool:
        """Whether states are numbered as they are met."""

    @property
    def keeps_states(self) -> bool:
        """Whether a state that is met again has the same number."""


class RunFacts(Protocol):
    """What a method may know of the run's configuration."""

    @property
    def source(self) -> SourceFacts: ...

    @property
    def features(self) -> UserInput:
        """Those of a state, or None if values are tables."""

    @property
    def step_for_overlap(self) -> Schedule | None:
        """What replaces the method's default step size, if its features overlap."""

    @property
    def discount(self) -> float: ...

    @property
    def budget(self) -> int:
        """The length of a run, in steps or episodes."""

    @property
    def by_steps(self) -> bool:
        """Whether the budget counts steps."""

    @property
    def episode_limit(self) -> int:
        """The step at which an episode is cut."""

    @property
    def policy(self) -> UserInput:
        """The policy to learn about, in any form that the caller may give, or None."""

    @property
    def evaluated(self) -> UserInput:
        """That policy, or a log's if the method follows it; None if the method looks for one."""

    @property
    def behavior(self) -> UserInput:
        """The policy that acts, likewise."""

    @property
    def off_policy(self) -> bool:
        """Whether another policy acts than the one being learned about."""


class AgentBuilder:
    """The `Allocator` of a batch of runs, with the tables and policies that most methods need.

    When a source outgrows an agent's arrays, the agent is built again and the old numbers copied.
    """

    def __init__(self, job: RunFacts, world: "SourceInstance", clock: AnyArray, spare: int) -> None:
        self.job = job
        self.world = world
        self.clock = clock
        self.spare = spare  # the size of lists that grow; it doubles when a run asks for room
        self.budget = job.budget
        self.by_steps = job.by_steps
        self.states = world.room_for_states
        self.pairs = world.room_for_pairs
        self.bytes_per_run = 0
        self.tables: list[AnyArray] = []  # all that have been allocated
        self.notes: tuple[str, ...] = ()  # for the result
        self.representation: Representation | None = None
        self.magnitudes: AnyArray | None = None  # (runs,) MAGNITUDES, if there are features
        if job.features is not None:
            self.representation = world.representation(job.features)
            self.magnitudes = self.per_run((), MAGNITUDES)

    def per_run(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, **fills: float | Floats
    ) -> AnyArray:
        """Return zeros of shape (runs, *shape), with any fields of a record set by ``fills``."""
        shape = shape if isinstance(shape, tuple) else (shape,)
        self.bytes_per_run += math.prod(shape) * np.dtype(dtype).itemsize
        check_memory(self.bytes_per_run, "One run", "Lower max_episode_steps, or the budget.")
        array = np.zeros((len(self.clock), *shape), dtype)
        for name, value in fills.items():
            array[name] = value
        self.tables.append(array)
        return array

    def rate(self, setting: float | Schedule, entries: int) -> Rate:
        """Return the compiled form of a number or schedule, for so many states or pairs."""
        if isinstance(setting, Schedule):
            return setting.build(self, entries)
        return Constant(float(setting))

    def state_rate(self, setting: float | Schedule) -> Rate:
        """Return a rate that, if it counts visits, counts each state's."""
        counts_visits = isinstance(setting, Schedule) and setting.counts_visits
        if counts_visits and not self.job.source.keeps_states:
            raise InputError(
                f"{setting!r} would count the visits to each state, and with features no state is "
                "kept. Give a number, or a schedule such as Linear(0.1, 0)."
            )
        return self.rate(setting, self.states)

    def weight_rate(self, setting: float | Schedule, *, per_pair: bool) -> Rate:
        """Return a rate that, if it counts visits, counts each weight's or table entry's."""
        if self.representation is None:
            return self.rate(setting, self.pairs if per_pair else self.states)
        replacement = self.job.step_for_overlap
        encoding = self.representation.encoding
        if isinstance(setting, Schedule) and replacement is not None and encoding.overlaps():
            self.notes = (f"These features overlap, so alpha is {replacement!r}, not {setting!r}.",)
            setting = replacement
        return self.rate(setting, self.representation.weight_count(per_pair=per_pair))

    def linear_values(
        self,
        initial: Numbers,
        *,
        per_pair: bool,
        alpha: float | Schedule = 1.0,
        decay: float | None = None,
    ) -> LinearValues:
        """Return ``V`` or ``Q`` over the features, with traces if their ``decay`` is given."""
        representation = self.representation
        assert representation is not None and self.magnitudes is not None
        start = representation.starting_weights("initial", initial, per_pair=per_pair)
        self.magnitudes["start"] = representation.largest_value(start)
        weights = new_weights(self, len(start), self.job.source.sign * start + 0.0, decay)
        rate = self.weight_rate(alpha, per_pair=per_pair)
        return representation.values(self, weights, rate, per_pair=per_pair)

    def traced_values(self, initial: Numbers, lam: float, *, per_pair: bool) -> TracedValueFunction:
        decay = self.job.discount * lam
        if self.representation is not None:
            return self.linear_values(initial, per_pair=per_pair, decay=decay)
        start = self.starting_values(initial, per_pair=per_pair)
        return new_traces(self, self.pairs if per_pair else self.states, decay, start)

    def mean_values(
        self, one: ActionValueFunction, other: ActionValueFunction, initial: Numbers
    ) -> ActionValueFunction:
        """Return the mean of two functions, provided that each change is also ``put`` there."""
        if self.representation is None:
            return self.action_values(initial, alpha=1.0)
        weights = MeanWeights(cast(LinearValues, one).weights, cast(LinearValues, other).weights)
        mean = self.representation.values(self, weights, Constant(1.0), per_pair=True)
        return cast(ActionValueFunction, mean)

    def state_values(self, initial: Numbers, alpha: float | Schedule) -> StateValueFunction:
        if self.representation is not None:
            linear = self.linear_values(initial, per_pair=False, alpha=alpha)
            return cast(StateValueFunction, linear)  # `reset_step_sizes` is for tables alone
        v = StateValues(self.per_run(self.states), self.rate(alpha, self.states))
        v.values[:] = self.starting_values(initial, per_pair=False)
        return v

    def action_values(self, initial: Numbers, alpha: float | Schedule) -> ActionValueFunction:
        if self.representation is not None:
            linear = self.linear_values(initial, per_pair=True, alpha=alpha)
            return cast(ActionValueFunction, linear)  # `assign` is for tables alone
        return self.action_table(initial, alpha)

    def action_table(self, initial: Numbers, alpha: float | Schedule) -> ActionValues:
        start = self.starting_values(initial, per_pair=True)
        q = ActionValues(
            values=self.per_run(self.pairs),
            alpha=self.rate(alpha, self.pairs),
            first=self.world.first,
            ranks=self._ranks(),
        )
        if not isinstance(start, float):
            set_values(q, ALL_RUNS, start, self.world.pairs())
        elif start != 0:
            fill_values(q, ALL_RUNS, start)
        return q

    def _ranks(self) -> Ranks:
        if self.world.most_actions <= FEW:
            return FewRanks(self.per_run(self.states, FEW_RANKS))
        return ManyRanks(self.per_run(self.states, MANY_RANKS))

    def starting_values(self, initial: Numbers, *, per_pair: bool) -> float | Floats:
        """Return ``initial`` in rewards to be maximised: one number, or one for each entry."""
        start: float | Floats
        if isinstance(initial, list | tuple | np.ndarray):
            start = self._laid_out(as_array(initial), per_pair=per_pair)
        else:
            start = check_number("initial", initial)
        return self.job.source.sign * start + 0.0  # the sum turns −0 into 0

    def _laid_out(self, initial: AnyArray, *, per_pair: bool) -> Floats:
        if self.job.source.discovers:
            raise InputError(
                "initial must be one number here, because the states are not known in advance."
            )
        pairs = self.world.pairs()
        shapes: list[tuple[int, ...]] = [(len(pairs.states),)]
        if per_pair:
            shapes.append((len(pairs.states), len(pairs.actions)))
        if initial.shape not in shapes or initial.dtype.kind not in NUMERIC_KINDS:
            wanted = " or ".join(map(str, shapes))
            raise InputError(
                f"initial must be a number, or numbers of shape {wanted}, "
                f"not shape {initial.shape}."
            )
        if initial.ndim == 2:
            initial = initial[pairs.state, pairs.action]
        elif per_pair:
            initial = initial[pairs.state]
        if not np.isfinite(initial).all():
            raise InputError("initial must be finite for every state and legal action.")
        return initial

    def trajectory(self, steps: int | None = None) -> Trajectory:
        """Return room for the last ``steps`` steps of an episode, or for all of them."""
        length = self.job.episode_limit
        if self.by_steps:
            length = min(length, self.budget)
        if steps is not None:
            length = min(length, steps)
        power_of_two = 1 << length.bit_length()
        return Trajectory(self.per_run(power_of_two, TIME_STEP), self.job.discount)

    def fixed(self, policy: UserInput) -> Fixed:
        """Return the compiled form of a policy that the caller gave."""
        return Fixed(self.world.weights(policy), self.world.first)

    def behavior(self, own: TargetPolicy | None = None) -> TargetPolicy:
        """Return the policy that acts: a log's, the caller's, or else the method's ``own``."""
        logged = self.world.logged_behavior(self.clock)
        if logged is not None:
            return cast(TargetPolicy, logged)
        if self.job.behavior is not None:
            return self.fixed(self.job.behavior)
        return self._given_or(own)

    def sampling(self, own: TargetPolicy | None = None) -> tuple[Sampling, TargetPolicy]:
        """Return the policy to learn about, with its importance ratio, and the policy that acts."""
        behavior = self.behavior(own)
        if self.job.off_policy:
            return Importance(self._given_or(own), behavior), behavior
        return OnPolicy(behavior), behavior

    def _given_or(self, own: TargetPolicy | None) -> TargetPolicy:
        if self.job.policy is not None:
            return self.fixed(self.job.policy)
        assert own is not None, "A method with no policy of its own must be given one."
        return own
