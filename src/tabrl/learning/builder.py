"""The parts from which a method builds its agent, sized for one batch of runs."""

import functools
import math
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Floats, frozen
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_choice, check_count, check_number
from tabrl._jit.primitives import FEW
from tabrl.errors import InputError
from tabrl.learning.approximation.divergence import MAGNITUDES
from tabrl.learning.approximation.values import LinearValues, MeanWeights, Representation
from tabrl.learning.components.argmax import FEW_RANKS, MANY_RANKS, FewRanks, ManyRanks, Ranks
from tabrl.learning.components.empirical_model import new_model
from tabrl.learning.components.exploration import Fixed, Importance, OnPolicy, Sampling
from tabrl.learning.components.features import NUMERIC_KINDS, Numbers, as_array
from tabrl.learning.components.linear import new_weights
from tabrl.learning.components.predecessors import LearnedModel
from tabrl.learning.components.queue import PriorityQueue
from tabrl.learning.components.schedules import ByVisits, Constant, Schedule
from tabrl.learning.components.tabular import ActionValues, StateValues, fill_values, set_values
from tabrl.learning.components.traces import new_traces
from tabrl.learning.components.trajectory import TIME_STEP, Trajectory
from tabrl.learning.extras import Axis, Extra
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
UNKNOWN_STATES = "initial must be one number here, because the states are not known in advance."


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
    """Makes the tables and policies of an agent, for a batch of runs.

    When a source outgrows an agent's arrays, the agent is built again and the old numbers copied.

    Attributes:
        discount: That of the run.
        budget: The length of the run, in steps or episodes.
        states: How many there is room for, which may be more than have been met.
        pairs: Likewise.
        most_actions: In any one state.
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
        self.most_actions = world.most_actions
        self.discount = job.discount
        self.extras: dict[str, Extra] = {}  # the tables that were given a name
        self._axes: dict[int, tuple[Axis, ...]] = {}  # of some of the tables, by id
        self.gave_policy = False  # whether the method has asked for `job.policy`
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

    def table(
        self, *axes: Axis, initial: Numbers = 0.0, dtype: DTypeLike = float, name: str | None = None
    ) -> AnyArray:
        """Make an array of which each run has its own, and which grows with the source.

        Args:
            axes: Each is ``"states"``, ``"pairs"`` or a length.
            initial: A number or, if the states are known in advance, an array of that shape.
            dtype: ``float``, ``int``, ``bool``, or one of NumPy's types of number.
            name: Report it as ``result.extras[name]``.

        Returns:
            (runs, *axes). Compiled code sees one run's part, without the first axis.

        Raises:
            InputError: An argument is wrong, or with features no state is kept.
        """
        if not axes:
            raise InputError('A table needs an axis: "states", "pairs", or 1 for a single number.')
        if np.dtype(dtype).kind not in NUMERIC_KINDS:
            raise InputError(f"A table holds numbers, not {dtype!r}.")
        axes = tuple(map(self._checked_axis, axes))
        shape = tuple(getattr(self, axis) if isinstance(axis, str) else axis for axis in axes)
        table = self.per_run(shape, dtype)
        start = self._start_of(table, axes, np.asarray(initial))
        if start.any():  # or else untouched memory costs nothing
            table[:] = start
        self._axes[id(table)] = axes
        if name in self.extras:
            raise InputError(f"Two tables are named {name!r}.")
        if name is not None:
            if self.job.source.discovers and {self.states, self.pairs} & set(axes):
                raise InputError(
                    f'Give the table {name!r} the axis "states" or "pairs", and not their number, '
                    "so that its entries can be put in order."
                )
            self.extras[name] = Extra(table, axes, 0.0 if start.ndim else start.item())
        return table

    def _checked_axis(self, axis: Axis) -> Axis:
        if not isinstance(axis, str):
            return check_count("A table's length", axis)
        check_choice("A table's axis", axis, ("states", "pairs"))
        if not self.job.source.keeps_states:
            raise InputError(f"With features no state is kept, so no table can be over {axis}.")
        return axis

    def _start_of(self, table: AnyArray, axes: tuple[Axis, ...], initial: AnyArray) -> AnyArray:
        grows = self.job.source.discovers and {"states", "pairs"} & set(axes)
        if initial.ndim and grows:
            raise InputError(UNKNOWN_STATES)
        if initial.shape not in ((), table.shape[1:]) or initial.dtype.kind not in NUMERIC_KINDS:
            raise InputError(f"initial must be a number, or numbers of shape {table.shape[1:]}.")
        with np.errstate(invalid="ignore"):
            start = initial.astype(table.dtype)
        if table.dtype.kind != "f" and (start != initial).any():
            raise InputError(f"A table of {table.dtype} cannot start at {initial}.")
        return start

    def axes_of(self, table: object) -> tuple[Axis, ...]:
        """Return the axes of a table, or nothing if they were never named."""
        return self._axes.get(id(table), ())

    def constant(self, array: Numbers) -> AnyArray:
        """Return a read-only copy of an array, which all runs share."""
        return frozen(np.array(array, order="C"))

    def model(self) -> LearnedModel:
        """Return a model that has observed nothing."""
        return LearnedModel(
            counts=new_model(self, self.pairs, self.spare),
            discount=self.discount,
            state=self.table("pairs", dtype=int),
            latest=self.table("states", dtype=int),
            earlier=self.table(self.spare, dtype=int),
        )

    def queue(self) -> PriorityQueue:
        """Return an empty priority queue of pairs."""
        return PriorityQueue(
            heap=self.table(self.pairs + 1, dtype=int),
            place=self.table("pairs", dtype=int),
            priority=self.table("pairs"),
            length=self.table(1, dtype=int),
        )

    def rate(self, setting: float | Schedule, entries: int) -> Rate:
        """Return the compiled form of a number or schedule, for so many states or pairs."""
        if isinstance(setting, Schedule):
            return setting.build(self, entries)
        return Constant(float(setting))

    def state_rate(self, setting: float | Schedule) -> Rate:
        """Return a rate that, if it counts visits, counts each state's."""
        return self._rate_over("states", setting)

    def pair_rate(self, setting: float | Schedule) -> Rate:
        """Return a rate that, if it counts visits, counts each pair's."""
        return self._rate_over("pairs", setting)

    def _rate_over(self, axis: str, setting: float | Schedule) -> Rate:
        counts_visits = isinstance(setting, Schedule) and setting.counts_visits
        if counts_visits and not self.job.source.keeps_states:
            raise InputError(
                f"{setting!r} would count the visits to each state, and with features no state is "
                "kept. Give a number, or a schedule such as Linear(0.1, 0)."
            )
        rate = self.rate(setting, getattr(self, axis))
        if isinstance(rate, ByVisits):
            self._axes[id(rate.entries)] = (axis,)
        return rate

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
        """Return ``V``, which starts at ``initial`` and moves by the step size ``alpha``."""
        if self.representation is not None:
            linear = self.linear_values(initial, per_pair=False, alpha=alpha)
            return cast(StateValueFunction, linear)  # `reset_step_sizes` is for tables alone
        v = StateValues(self.per_run(self.states), self.rate(alpha, self.states))
        v.values[:] = self.starting_values(initial, per_pair=False)
        return v

    def action_values(self, initial: Numbers, alpha: float | Schedule) -> ActionValueFunction:
        """Return ``Q``, which starts at ``initial`` and moves by the step size ``alpha``."""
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
            raise InputError(UNKNOWN_STATES)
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
        self.gave_policy |= policy is self.job.policy
        return Fixed(self.world.weights(policy), self.world.first)

    @functools.cached_property
    def imposed_behavior(self) -> TargetPolicy | None:
        """The policy that must act in place of the method's own: a log's, or the caller's."""
        logged = self.world.logged_behavior(self.clock)
        if logged is not None:
            return cast(TargetPolicy, logged)
        given = self.job.policy if self.job.behavior is None else self.job.behavior
        return None if given is None else Fixed(self.world.weights(given), self.world.first)

    def behavior(self, own: TargetPolicy | None = None) -> TargetPolicy:
        """Return the policy that acts: a log's, the caller's, or else the method's ``own``."""
        return self.imposed_behavior or self.target(own)

    def sampling(self, own: TargetPolicy | None = None) -> tuple[Sampling, TargetPolicy]:
        """Return the policy to learn about, with its importance ratio, and the policy that acts."""
        behavior = self.behavior(own)
        if self.job.off_policy:
            return Importance(self.target(own), behavior), behavior
        return OnPolicy(behavior), behavior

    def target(self, own: TargetPolicy | None = None) -> TargetPolicy:
        """Return the policy to learn about: the caller's, or else the method's ``own``."""
        if self.job.policy is not None:
            return self.fixed(self.job.policy)
        if own is None:
            raise InputError("There is no policy= here, so give the builder the method's own.")
        return own
