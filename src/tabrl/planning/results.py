"""What ``solve`` and ``evaluate`` return."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.forks import claim_polars
from tabrl._core.labels import text_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning import formatting
from tabrl.planning.analysis import occupancy, remarks
from tabrl.planning.analysis.periods import Periods, periods_of
from tabrl.planning.boundary import in_units, system_of
from tabrl.planning.bounds.ties import action_value_errors
from tabrl.planning.clocks import Clock
from tabrl.planning.criteria.criterion import Criterion
from tabrl.planning.criteria.finite_horizon import Induction
from tabrl.planning.formatting import Bounded, PrintedColumn
from tabrl.planning.problem import Answer
from tabrl.planning.request import Request

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

# The relative error assumed of numbers with no bound: relative values, and those of later steps.
UNPROVEN = 1e-12
# Shares cost about as much to find as a solve, so those of a larger model are not printed.
MOST_STATES_WITH_SHARES = 2000
MOST_SHARE_COLUMNS = 8  # about the width of a terminal


@dataclass(frozen=True, eq=False, repr=False)
class StepPolicy(Printable, Stored, Sequence[Policy]):
    """One policy for each step of a horizon: ``policy[t][state]``, from step 0."""

    steps: tuple[Policy, ...]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, step: Any) -> Any:
        if not isinstance(step, int | np.integer | slice):
            raise InputError(
                "With a horizon there is a policy for each step. "
                f"Use policy[0][{step!r}] for the first."
            )
        return self.steps[step]

    def to_frame(self) -> "pl.DataFrame":
        """Return the column ``step`` and those of each step's policy."""
        return formatting.stacked([policy.to_frame() for policy in self.steps])

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        first = self.steps[0].describe(rows)
        return Summary(
            f"{first.title}, at step 0 of {len(self):,}",
            {},
            first.columns,
            first.rows,
            first.total_rows,
        )


@dataclass(frozen=True, eq=False)
class Iteration:
    """The values after an iteration, and their policy. Entry 0 of a history is the start."""

    values: Floats  # (states,)
    policy: Policy | None
    change: float | None  # the largest change of a value in this iteration
    changed: int | None  # the states whose likeliest action changed


def _history(values: Sequence[Floats], policies: Sequence[Policy | None]) -> tuple[Iteration, ...]:
    if not len(values):
        return ()
    iterations = [Iteration(values[0], policies[0], None, None)]
    for (before, old), (after, new) in pairwise(zip(values, policies)):
        changed = None if old is None or new is None else int((old.indices != new.indices).sum())
        finite = np.isfinite(after)
        change = float(np.abs(after[finite] - before[finite]).max(initial=0))
        iterations.append(Iteration(after, new, change, changed))
    return tuple(iterations)


@dataclass(frozen=True, eq=False, repr=False)
class Values(Printable, Stored):
    """A policy with its values, in the model's units: costs, if it was given in costs.

    With a horizon, ``values`` and ``q`` are those before the first step. With average reward, the
    bounds are on ``gain``, and ``values`` are relative: they mean something only as differences.
    """

    mdp: MDP
    criterion: Criterion
    values: Floats  # (states,)
    # A StepPolicy with a horizon; `Any` spares the other callers a check of the type.
    policy: Policy | Any
    error_bounds: Floats  # (states,) absolute and proven; 0 where the value is infinite
    iterations: int
    # (states,) reward per step; None unless the criterion is average reward.
    gain: Floats | None = None
    history: tuple[Iteration, ...] = ()
    # (horizon + 1, states) before each step; None without a horizon.
    step_values: Floats | None = None
    tactics: tuple[str, ...] = ()  # those of `Adaptive` that ran

    is_optimal: ClassVar[bool] = False
    subject: ClassVar[str] = "Value of the policy"

    @classmethod
    def of_answer(
        cls, request: Request, answer: Answer, policy: Policy, seen: Sequence[Policy | None]
    ) -> Self:
        mdp = request.mdp
        unit = request.clock.value_unit
        if unit != 1:
            answer = answer.mapped(lambda plan: plan._replace(values=unit * plan.values))
        return cls(
            mdp=mdp,
            criterion=request.criterion,
            values=in_units(mdp, answer.plan.values),
            policy=policy,
            error_bounds=answer.bounds[: len(mdp.states)],
            iterations=request.problem.effort.iterations,
            gain=None if answer.gain is None else in_units(mdp, answer.gain),
            history=_history([in_units(mdp, plan.values) for plan in answer.history], seen),
            tactics=tuple(request.problem.effort.tactics),
        )

    @classmethod
    def of_induction(
        cls, request: Request, induction: Induction, policy: Policy | StepPolicy
    ) -> Self:
        mdp = request.mdp
        steps = in_units(mdp, induction.values)
        history: tuple[Iteration, ...] = ()
        if request.problem.keeps_history:
            policies: list[Policy | None] = [None] * len(steps)
            if isinstance(policy, StepPolicy):
                policies[1:] = reversed(policy)
            history = _history(list(steps[::-1]), policies)
        return cls(
            mdp=mdp,
            criterion=request.criterion,
            values=steps[0],
            policy=policy,
            error_bounds=induction.bounds[: len(mdp.states)],
            iterations=len(steps) - 1,
            history=history,
            step_values=steps,
        )

    def check_loaded(self) -> None:
        n = len(self.mdp.states)
        arrays = [self.values, self.error_bounds, self.values if self.gain is None else self.gain]
        require(all(array.shape == (n,) for array in arrays), "values do not fit the model")
        require(
            self.step_values is None or self.step_values.shape[1:] == (n,),
            "values do not fit the model",
        )
        policies = self.policy if isinstance(self.policy, StepPolicy) else [self.policy]
        require(
            all(policy.pairs is self.mdp.pairs for policy in policies),
            "the policy does not fit the model",
        )

    @property
    def error_bound(self) -> float:
        """The largest of ``error_bounds``."""
        return float(self.error_bounds.max())

    @property
    def start_value(self) -> float:
        """The mean value, or with average reward the mean gain, over the start distribution."""
        return self._from_start(self.values if self.gain is None else self.gain)

    @property
    def start_error_bound(self) -> float:
        """A bound on the error of ``start_value``."""
        return self._from_start(self.error_bounds)

    @property
    def dead_ends(self) -> list[UserLabel]:
        """The states that have no finite value, which can happen only at discount 1."""
        return [self.mdp.states[s] for s in np.flatnonzero(np.isinf(self.values))]

    @property
    def value_name(self) -> str:
        """What tables and plots call the values."""
        name = "value" if self.mdp.unit == "reward" else self.mdp.unit
        return f"relative {name}" if self.criterion.average else name

    @functools.cached_property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the input was read, and on what the values leave out."""
        policy = self.policy_at(0)
        notes = [*self.mdp.notes, *policy.notes]
        notes += remarks.on_dead_ends(self.mdp, np.isinf(self.values), is_optimal=self.is_optimal)
        if not self.criterion.horizon:
            notes += remarks.on_unnamed_endings(self.mdp, policy.weights)
        if not self.criterion.horizon and not self.criterion.average:
            limited = remarks.within_time_limit(self.mdp, policy.weights)
            notes += remarks.on_time_limit(self.mdp, self.start_value, limited)
        return tuple(notes)

    def value(self, state: UserLabel) -> float:
        """Return the value of one state, by its label."""
        return float(self.values[self.mdp.states.index(state)])

    def policy_at(self, step: int) -> Policy:
        """Return the policy at one step of the horizon, or without a horizon the only one."""
        return self.policy[step] if isinstance(self.policy, StepPolicy) else self.policy

    @functools.cached_property
    def pair_values(self) -> Floats:
        """(pairs,) the action values, flat over ``mdp.pairs``."""
        return self.mdp.sign * self._action_values(0).values + 0.0

    @functools.cached_property
    def q(self) -> Floats:
        """(states, actions) the action values, with the worst infinity at illegal actions."""
        return self.mdp.pairs.spread(self.pair_values, -self.mdp.sign * np.inf)

    @functools.cached_property
    def is_greedy(self) -> Flags:
        """(pairs,) whether an action's value is its state's best, as far as the bounds tell."""
        pairs = self.mdp.pairs
        q, errors = self._action_values(0)
        return q + errors >= pairs.reduce(np.maximum, q - errors)[pairs.state]

    @functools.cached_property
    def visits(self) -> Floats:
        """(states,) the expected discounted visits from the start, or the long-run shares.

        Shares are for average reward. Terminal states have no visits. At discount 1, the states
        of a loop that is reached and never left have infinity.
        """
        system = self._clock.system
        start = system.padded(self.mdp.start)
        visits = occupancy.visits(
            system, start, self._weights_at, self.criterion.horizon, self.criterion.average
        )
        return np.where(self.mdp.pairs.live, visits[: len(self.values)], 0.0)

    @functools.cached_property
    def measures(self) -> dict[str, float]:
        """What the policy brings from the start, of the model's own unit and of each measure.

        Each is counted as ``start_value`` is, but without any terminal values.
        """
        mdp = self.mdp
        if self.step_measures is not None:
            discounting = mdp.discount ** np.arange(self.criterion.horizon or 0)
            return {name: float(discounting @ each) for name, each in self.step_measures.items()}
        totals = {mdp.unit: self.start_value}
        for name in mdp.measures:
            rates = self._weights_at(0) * self._clock.amounts(name)
            pays = rates != 0  # an endless loop that does not pay must not meet its 0
            totals[name] = float(self.visits[mdp.pairs.state[pays]] @ rates[pays])
        return totals

    @property
    def step_measures(self) -> dict[str, Floats] | None:
        """(horizon,) the undiscounted amounts of ``measures`` at each step; None without one."""
        return self._periods.amounts if self.criterion.horizon else None

    @property
    def shares(self) -> Floats | None:
        """The share in each state, from the start; None without a horizon or average reward.

        With a horizon it is (horizon + 1, states), before each step, and a terminal state keeps
        what has entered it. With average reward it is (states,), of the time in the long run.
        """
        if self.criterion.horizon:
            return self._periods.shares
        return self._long_run if self.criterion.average else None

    @property
    def shows_shares(self) -> bool:
        """Whether there are ``shares``, and few enough states to report them unasked."""
        has_shares = bool(self.criterion.horizon or self.criterion.average)
        return has_shares and len(self.mdp.states) <= MOST_STATES_WITH_SHARES

    def by_step(self) -> "pl.DataFrame":
        """Tabulate a horizon by period.

        Returns:
            A row for each step, with ``step``, each of ``step_measures``, and each state's share
            before it, under a header such as ``in worn``.

        Raises:
            InputError: There is no horizon.
        """
        import polars as pl

        if not self.criterion.horizon:
            raise InputError("Only a result with a horizon has periods. Give horizon=.")
        claim_polars()
        return pl.DataFrame(self._period_columns(self._periods, with_shares=True))

    @functools.cached_property
    def _clock(self) -> Clock:
        return self.criterion.clock(self.mdp)

    @functools.cached_property
    def _long_run(self) -> Floats:
        live = self.mdp.pairs.live
        if live.all():
            return self.visits
        system = self._clock.system
        entered = occupancy.visits(
            system, system.padded(self.mdp.start), self._weights_at, None, False
        )
        return np.where(live, self.visits, entered[: len(live)])

    @functools.cached_property
    def _periods(self) -> Periods:
        return self._first_periods(self.criterion.horizon or 0)

    def _first_periods(self, steps: int) -> Periods:
        names = [self.mdp.unit, *self.mdp.measures]
        return periods_of(self._clock, self._weights_at, steps, names)

    def _period_columns(self, periods: Periods, *, with_shares: bool) -> dict[str, AnyArray]:
        columns: dict[str, AnyArray] = {"step": np.arange(len(periods.shares) - 1)}
        columns |= periods.amounts
        if with_shares:
            headers = (f"in {text_of(state)}" for state in self.mdp.states)
            columns |= dict(zip(headers, periods.shares[:-1].T))
        return columns

    def _period_summary(self, rows: int) -> Summary:
        horizon = self.criterion.horizon or 0
        periods = self._first_periods(min(rows, horizon))
        with_shares = len(self.mdp.states) <= MOST_SHARE_COLUMNS
        columns = self._period_columns(periods, with_shares=with_shares)
        table = list(zip(*(column.tolist() for column in columns.values())))
        return Summary("By step, from the start", {}, list(columns), table, horizon)

    @functools.cached_property
    def _ending(self) -> tuple[Floats, Floats]:
        horizon = self.criterion.horizon
        if horizon:
            chances, lengths = occupancy.ending(self._clock.system, self._weights_at, horizon)
        else:  # steps are counted, however long they last
            steps = system_of(self.mdp, 1.0)
            chances, lengths = occupancy.ending(steps, lambda _: self.policy.weights, None)
        return chances[: len(self.values)], lengths[: len(self.values)]

    @property
    def ending_chances(self) -> Floats:
        """(states,) the probability that the episode ends, within the horizon if there is one."""
        return self._ending[0]

    @property
    def episode_lengths(self) -> Floats:
        """(states,) the expected steps to the end or the horizon; infinite if it may never end."""
        return self._ending[1]

    @property
    def ending_chance(self) -> float:
        """The probability that an episode from the start ends."""
        return float(1 - self.mdp.start @ (1 - self.ending_chances))

    @property
    def episode_length(self) -> float:
        """The expected steps of an episode from the start."""
        return self._from_start(self.episode_lengths)

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each state and action taken, which reads back as a policy.

        The columns are ``state, action, value`` and, where they apply, ``step, probability, gain,
        runner_up, gap``. In a model of costs, ``gain`` is called ``cost_per_step``.
        """
        if isinstance(self.policy, StepPolicy):
            frame = formatting.stacked(
                [formatting.frame_of(self._columns(step)) for step in range(len(self.policy))]
            )
        else:
            frame = formatting.frame_of(self._columns(0))
        fitted_to = self.policy_at(0).fitted_to
        if fitted_to is None:
            return frame
        return frame.with_columns(fitted_to=np.full(len(frame), fitted_to))

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        columns = self._columns(0)
        if self.criterion.average and self.shows_shares:
            columns["share"] = PrintedColumn(self._long_run[columns["state"].data.astype(np.int64)])
        gain = f"{self.mdp.unit} per {self.criterion.period(self.mdp)}"
        names = {
            "gain": gain,
            "cost_per_step": gain,
            "value": self.value_name,
            "runner_up": "runner-up",
        }
        start = gain if self.criterion.average else f"start {self.value_name}"
        measures = {name: self.measures[name] for name in self.mdp.measures}
        has_periods = self.criterion.horizon and (self.shows_shares or measures)
        first_step = (
            ["The table of states is that of the first step."] if self.criterion.horizon else []
        )
        return Summary(
            title=f"{self.subject}: {self.criterion.describe(self.mdp)}",
            facts={
                start: formatting.proven_digits(self.start_value, self.start_error_bound),
                **measures,
                "error bound": f"{self.start_error_bound:.2g}",
                "iterations": self.iterations,
            },
            columns=[names.get(name, name) for name in columns],
            rows=list(zip(*(formatting.cells_of(column, rows) for column in columns.values()))),
            total_rows=len(columns["state"].data),
            notes=[*first_step, *self.notes],
            sections=[self._period_summary(rows)] if has_periods else [],
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the values with the policy, on the given axes or new ones, and return them."""
        from tabrl.display.plots import plot_values

        return plot_values(self.mdp.pairs, self.values, self.policy_at(0), ax, self.value_name)

    def _from_start(self, table: Floats) -> float:
        starts = self.mdp.start > 0  # an infinity elsewhere must not meet a 0
        return float(self.mdp.start[starts] @ table[starts])

    def _values_at(self, step: int) -> Floats:
        return self.values if self.step_values is None else self.step_values[step]

    def _weights_at(self, step: int) -> Floats:
        """Return the policy's probabilities at a step, over the pairs of the clock's system."""
        return self._clock.system_weights(self.policy_at(step).weights, step)

    def _action_values(self, step: int) -> Bounded:
        """Return (pairs,) the action values to maximise at one step, with their errors."""
        mdp = self.mdp
        system = self._clock.system_at(step) if self.gain is None else system_of(mdp, 1.0)
        ahead = system.padded(mdp.sign * self._values_at(step + 1))
        bounds = system.padded(self.error_bounds)
        q = system.action_values(ahead)
        if self.gain is None and self.step_values is None:
            return Bounded(q, action_value_errors(system, ahead, bounds))
        if self.gain is None:
            errors = action_value_errors(system, ahead, UNPROVEN * np.abs(ahead))
            return Bounded(self._on_model(q, step, -np.inf), self._on_model(errors, step, 0.0))
        # An action that changes the gain changes the total without limit.
        gain = system.padded(mdp.sign * self.gain)
        own_gain = gain[mdp.pairs.state]
        gain_change = system.with_rewards(-own_gain)
        change = gain_change.action_values(gain)
        change_error = bounds[mdp.pairs.state] + action_value_errors(gain_change, gain, bounds)
        keeps_gain = np.abs(change) <= change_error
        errors = action_value_errors(system, ahead, bounds + UNPROVEN * np.abs(ahead))
        relative = q - own_gain * self._clock.duration
        return Bounded(np.where(keeps_gain, relative, np.copysign(np.inf, change)), errors)

    def _on_model(self, table: Floats, step: int, fill: float) -> Floats:
        """Spread a table over the model's pairs, with ``fill`` at those that the step lacks."""
        own = self._clock.model_pairs(step)
        if own is None:
            return table
        spread = np.full(len(self.mdp.pairs), fill)
        spread[own] = table
        return spread

    def _columns(self, step: int) -> dict[str, PrintedColumn]:
        by_state = {"value": PrintedColumn(self._values_at(step), bounds=self.error_bounds)}
        if self.gain is not None:
            name = "cost_per_step" if self.mdp.in_costs else "gain"
            by_state = {name: PrintedColumn(self.gain, bounds=self.error_bounds)} | by_state
        q = self._action_values(step) if self.is_optimal else None
        if q is not None and self._clock.varies:  # what a step lacks is no runner-up
            q = q._replace(values=np.where(np.isinf(q.values), np.nan, q.values))
        return formatting.columns_of(self.policy_at(step), by_state, q)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Values):
    """Optimal values and a policy. ``error_bounds`` hold for each value and the policy's loss."""

    is_optimal: ClassVar[bool] = True
    subject: ClassVar[str] = "Optimal policy"

    def optimal_actions(self, state: UserLabel) -> tuple[UserLabel, ...]:
        """Return every action that ties for best in a state.

        At discount 1, a policy made of tied actions may loop for ever. ``policy`` does not, if it
        can help it.
        """
        pairs = self.mdp.pairs
        own = pairs.of(state)
        return tuple(pairs.actions[a] for a in pairs.action[own][self.is_greedy[own]])


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Values):
    """The values of a given policy, each within its entry of ``error_bounds`` of the truth."""
