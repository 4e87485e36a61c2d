"""What ``learn`` returns.

The solver and the compiled helpers are imported where they are used, so that opening a saved
result does not wait for Numba.
"""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Integers, offsets_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import Error, InputError
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored
from tabrl.learning.formatting import (
    PolicyTable,
    exact_facts,
    mean_text,
    plot_by_episode,
    plot_mean,
)
from tabrl.learning.methods.base import FEW_TRIES, Estimates
from tabrl.learning.reachability import reachable_states
from tabrl.learning.runner.checkpoint import ResumeState
from tabrl.model.mdp import MDP
from tabrl.model.pairs import OverPairs, Pairs
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import split_by_step

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from tabrl.planning.analysis.batch_evaluation import StartValues

# One run's number or array. With `runs=` it has a leading axis of runs, so is always an array.
# It is None for something that the method does not learn.
type PerRun = Any
# A `Policy` or, on a log with a horizon, a `StepPolicy` that holds one for each step.
type FinalPolicy = Any

NEGLIGIBLE_LOSS = 1e-9  # of the optimum: less is the solver's rounding, between policies that tie
FEW_EPISODES = 10  # fewer have no last tenth, and make no curve


@dataclass(frozen=True, eq=False)
class LearningCurves:
    """What happened in each run, in the user's units. Each array has a leading axis of runs."""

    steps: Integers
    episodes: Integers  # finished, whether ended or cut
    cut: Integers
    totals: Floats  # (checkpoints, 3) steps, episodes and reward up to each checkpoint
    returns: Floats  # (points,)
    lengths: Floats  # (points,)
    episodes_per_point: int = 1

    def points(self) -> Integers:
        """Return (runs,) how many points of the curves each run has reached."""
        return -(-self.episodes // self.episodes_per_point)

    def late_returns(self) -> Floats:
        """Return (runs,) the mean return over the last tenth of the episodes."""
        means = []
        for returns, end in zip(self.returns, self.points()):
            tenth = max(1, end // 10)
            means.append(returns[end - tenth : end].mean())
        return np.array(means)

    def reward_per_step(self) -> Floats:
        """Return (runs, checkpoints) the mean reward since the previous checkpoint."""
        steps, _, reward = np.unstack(np.diff(self.totals, axis=1, prepend=0), axis=-1)
        return reward / steps


class _Optimum(NamedTuple):
    value: float
    why_unknown: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Learned(OverPairs, Printable, Stored):
    """Learned values and policies, with their learning curves.

    They are in the source's units: costs, if it gives costs. With ``runs=``, every array gains a
    leading axis of runs, and every number becomes an array over them.

    Attributes:
        method: The method with its settings, as text.
        discount: The discount under which it learned.
        seed: With a run's number, it repeats that run.
        runs: How many runs there are, or None if ``runs=`` was not given.
        first_run: The number of the first of them.
        model: The source, if that was a model.
        evaluated: The policy whose values were learned, if the method did not look for one.
        visited: (runs, states) where each run acted; None if the states were known in advance.
        notes: Sentences on the source and the run.
        horizon: That of a log, if it has one. The states are then ``(step, state)``.
        fitted_to: The fingerprint of the log that chose the policies, if one did.
    """

    method: str
    pairs: Pairs
    estimates: Estimates
    course: LearningCurves
    discount: float
    seed: int
    runs: int | None
    first_run: int = 0
    in_costs: bool = False
    model: MDP | None = None
    evaluated: Policy | None = None
    visited: Flags | None = None
    notes: tuple[str, ...] = ()
    bookmark: ResumeState | None = None  # for `learn(resume=)`
    horizon: int | None = None
    fitted_to: str | None = None

    def check_loaded(self) -> None:
        """Check that the parts of a result from a file fit together.

        Raises:
            ValueError: They do not.
        """
        estimates = self.estimates
        for table in estimates.q, estimates.policy, estimates.tries:
            fits = table is None or table.shape == (self._run_count, len(self.pairs))
            require(fits, "tables do not fit")
        for by_state in estimates.v, self.visited:
            fits = by_state is None or by_state.shape == (self._run_count, len(self.states))
            require(fits, "tables do not fit")
        for extra in estimates.extras.values():
            extra.check_shape(self._run_count, self.pairs)
        if self.model is not None:
            require(self.model.pairs is self.pairs, "the model does not fit")
        if self.evaluated is not None:
            require(self.evaluated.pairs is self.pairs, "the policy does not fit")

    @property
    def _run_count(self) -> int:
        return self.runs or 1

    def _per_run(self, array: AnyArray | None) -> PerRun:
        """Drop an array's leading axis of runs, unless ``runs=`` was given."""
        if array is None or self.runs is not None:
            return array
        return array[0] if array.ndim > 1 else array[0].item()

    def _in_user_units(self, rewards: Floats | None) -> Floats | None:
        if rewards is None or not self.in_costs:
            return rewards
        return -rewards + 0.0  # adding 0 turns −0 into 0

    # Values

    @property
    def pair_values(self) -> PerRun:
        """(pairs,) the action values, flat over ``pairs``; None for a method that holds none."""
        return self._per_run(self._in_user_units(self.estimates.q))

    @functools.cached_property
    def q(self) -> PerRun:
        """(states, actions) the action values, or None. Illegal actions have the worst infinity."""
        if self.estimates.q is None:
            return None
        return self.pairs.spread(self.pair_values, -self.sign * np.inf)

    @functools.cached_property
    def state_values(self) -> Floats:
        """(runs, states) the ``values``, always with their axis of runs."""
        v = self.estimates.v
        if v is None:
            q = self.estimates.q
            assert q is not None
            if self.evaluated is None:
                v = self.pairs.reduce(np.maximum, q)
            else:
                v = self.pairs.reduce(np.add, q * self.evaluated.weights)
        return np.where(self.pairs.live, self.sign * v + 0.0, 0.0)

    @property
    def values(self) -> PerRun:
        """(states,) ``V``, or else the best of ``Q`` or its mean under the evaluated policy."""
        return self._per_run(self.state_values)

    def value(self, state: UserLabel) -> PerRun:
        """Look up the learned value of one state.

        Args:
            state: Its label. With a horizon, ``(step, state)``, or the state alone for step 0.

        Returns:
            The value or, with ``runs=``, that of each run.

        Raises:
            UnknownLabelError: There is no such state.
            InputError: The step was left out, and the log never acts in the state at step 0.
        """
        if self.horizon is None or state in self.states:
            position = self.states.index(state)
        else:
            position = self.states.index((0, state))
            if not self.pairs.live[position]:
                raise InputError(f"The log never acts in {state!r} at step 0. Give (step, state).")
        return self._per_run(self.state_values[:, position])

    @property
    def gain(self) -> PerRun:
        """A differential method's estimate of the reward per step; otherwise None."""
        return self._per_run(self._in_user_units(self.estimates.gain))

    @property
    def weights(self) -> PerRun:
        """(d,) those of ``V``, or (d, actions) those of ``Q``, if they have features; else None."""
        return self._per_run(self._in_user_units(self.estimates.weights))

    @property
    def theta(self) -> PerRun:
        """The weights of a softmax policy: (d,) over a pair's features, or else (d, actions)."""
        return self._per_run(self.estimates.theta)

    @functools.cached_property
    def extras(self) -> dict[str, PerRun]:
        """The named tables of a method of your own. An axis of pairs becomes (states, actions)."""
        extras = self.estimates.extras.items()
        return {name: self._per_run(extra.by_action(self.pairs)) for name, extra in extras}

    @functools.cached_property
    def diverged(self) -> PerRun:
        """Whether the values blew up, leaving NaN. Only ``keep_diverged=True`` allows that."""
        return self._per_run(self.estimates.overflowed())

    # Policies

    @functools.cached_property
    def policy(self) -> FinalPolicy:
        """The final policy, without exploration. With ``runs=``, the first run's.

        On a log with a horizon there is one for each step, as in ``policy[step][state]``.
        """
        return self._final_policy(0)

    @functools.cached_property
    def policies(self) -> list[FinalPolicy]:
        """The final policy of each run."""
        return [self._final_policy(run) for run in range(self._run_count)]

    @functools.cached_property
    def policy_weights(self) -> Floats:
        """(runs, pairs) each final policy's probabilities. A greedy one takes the first best."""
        from tabrl.learning.components.greedy import greedy_weights

        if self.evaluated is not None:
            return np.broadcast_to(self.evaluated.weights, (self._run_count, len(self.pairs)))
        if self.estimates.policy is not None:
            return np.nan_to_num(self.estimates.policy)
        assert self.estimates.q is not None
        return greedy_weights(self.estimates.q, self.pairs)

    def policy_over_pairs(self, run: int = 0) -> Policy:
        """Give a run's final policy as one ``Policy``, even with a horizon.

        Args:
            run: Its position among the runs here.

        Returns:
            The policy over ``states``, which with a horizon are ``(step, state)``.

        Raises:
            InputError: The run diverged.
        """
        if np.atleast_1d(self.diverged)[run]:
            raise InputError(f"Run {self.first_run + run} diverged, so it has no policy.")
        if self.evaluated is not None:
            return self.evaluated
        pairs = self.pairs
        weights = self.policy_weights[run]
        if self.visited is not None and not self.visited[run][pairs.live].all():
            # It has no action in the states that only other runs met.
            visited = self.visited[run]
            is_kept = visited[pairs.state]
            first = offsets_of(pairs.counts * visited)
            pairs = replace(pairs, first=first, action=pairs.action[is_kept])
            weights = weights[is_kept]
        policy = Policy.from_weights(pairs, weights)
        return replace(policy, partial=self.model is None, fitted_to=self.fitted_to)

    def _final_policy(self, run: int) -> FinalPolicy:
        policy = self.policy_over_pairs(run)
        if self.horizon is None:
            return policy
        from tabrl.planning.results import StepPolicy

        return StepPolicy(split_by_step(policy))

    # What a model says of the policies

    @property
    def start_value(self) -> PerRun:
        """The final policy's exact value from the model's start; a differential method's gain.

        At discount 1 it is infinite for a policy that stays for ever in a loop that pays.

        Raises:
            InputError: The source was not a model.
        """
        return self._per_run(self._exact.values)

    @property
    def never_ends(self) -> PerRun:
        """Whether the final policy may go on for ever from the model's start."""
        return self._per_run(self._exact.endless)

    @property
    def optimum(self) -> float:
        """The best ``start_value`` of any policy on the model; NaN if ``solve`` gives none.

        Raises:
            InputError: The source was not a model.
        """
        return self._optimum.value

    @property
    def why_no_optimum(self) -> str | None:
        """The solver's error, such as that a loop gains for ever; None with an ``optimum``."""
        return self._optimum.why_unknown

    @property
    def loss(self) -> PerRun:
        """How far ``start_value`` falls short of the ``optimum``. NaN if both are infinite."""
        with np.errstate(invalid="ignore"):
            loss = self.sign * (self.optimum - self._exact.values)
            is_negligible = loss <= NEGLIGIBLE_LOSS * abs(self.optimum)
        return self._per_run(np.where(is_negligible, 0.0, loss))

    @property
    def _is_average(self) -> bool:
        """Whether the method maximised the reward per step."""
        return self.estimates.gain is not None

    @functools.cached_property
    def _exact(self) -> "StartValues":
        from tabrl.planning.analysis.batch_evaluation import StartValues, score_policies

        if self.model is None:
            raise InputError(
                "Only a model gives exact values. If you have one, use "
                "tabrl.evaluate(mdp, result.policy)."
            )
        is_sound = ~self.estimates.overflowed()
        if self.evaluated is None:
            weights = self.policy_weights[is_sound]
        else:
            weights = self.evaluated.weights[None]
        scores = score_policies(self.model, weights, average=self._is_average)
        values = np.full(len(is_sound), np.nan)
        values[is_sound] = scores.values
        endless = np.zeros(len(is_sound), np.bool_)
        endless[is_sound] = scores.endless
        return StartValues(values, endless)

    @functools.cached_property
    def _optimum(self) -> _Optimum:
        from tabrl.planning.analysis.batch_evaluation import score_policies
        from tabrl.planning.solve import solve

        if self.model is None:
            raise InputError("Only a model gives the optimum. If you have one, use tabrl.solve.")
        try:
            best = solve(self.model, average=self._is_average).policy_at(0)
        except Error as error:
            return _Optimum(np.nan, str(error))
        scores = score_policies(self.model, best.weights[None], average=self._is_average)
        return _Optimum(float(scores.values[0]))

    # How much was explored

    @property
    def tries(self) -> PerRun:
        """(states, actions) how often each action was taken; None unless the method counts that."""
        if self.estimates.tries is None:
            return None
        tries = np.nan_to_num(self.estimates.tries).astype(np.int64)
        return self._per_run(self.pairs.spread(tries, 0))

    @property
    def reachable_pairs(self) -> PerRun:
        """How many pairs can be reached from a model's start, or else lie in the states met."""
        return self._per_run(self._is_reachable.sum(axis=1))

    @property
    def barely_tried(self) -> PerRun:
        """How many of the ``reachable_pairs`` had fewer than ten ``tries``; or None."""
        if self.estimates.tries is None:
            return None
        is_barely_tried = self._is_reachable & (self.estimates.tries < FEW_TRIES)
        return self._per_run(is_barely_tried.sum(axis=1))

    @functools.cached_property
    def _is_reachable(self) -> Flags:
        """(runs, pairs) those that ``reachable_pairs`` counts."""
        states = self.pairs.live
        if self.model is not None:
            states = reachable_states(self.model)
        elif self.visited is not None:
            states = self.visited
        return np.broadcast_to(states[..., self.pairs.state], (self._run_count, len(self.pairs)))

    # Learning curves

    @property
    def returns(self) -> PerRun:
        """(episodes,) the undiscounted return of each finished episode.

        A shorter run ends in NaN. To bound memory, very long curves hold the means of
        ``episodes_per_point`` episodes at a time.
        """
        return self._per_run(self.course.returns)

    @property
    def lengths(self) -> PerRun:
        """(episodes,) the steps of each finished episode, laid out as ``returns``."""
        return self._per_run(self.course.lengths)

    @property
    def episodes_per_point(self) -> int:
        """How many episodes each entry of ``returns`` and ``lengths`` is the mean of."""
        return self.course.episodes_per_point

    @property
    def reward_per_step(self) -> PerRun:
        """(checkpoints,) the mean reward per step since the previous checkpoint."""
        return self._per_run(self.course.reward_per_step())

    @property
    def steps(self) -> PerRun:
        """How many steps were taken."""
        return self._per_run(self.course.steps)

    @property
    def episodes(self) -> PerRun:
        """How many episodes finished, whether they ended or were cut."""
        return self._per_run(self.course.episodes)

    @property
    def cut_episodes(self) -> PerRun:
        """How many episodes a step limit, or the method, cut short."""
        return self._per_run(self.course.cut)

    # Showing it

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the final policies and their values.

        Returns:
            The columns ``state, action, value`` and, where they apply, ``run, step, probability,
            fitted_to``.
        """
        return self._table().frame(self.first_run, self.fitted_to)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as it prints. On a model, this solves the model.

        Args:
            rows: How many rows of the first run's policy to show.

        Returns:
            Its facts, the top of its table, and its notes.
        """
        title = self.method
        facts = self._learning_facts()
        notes = list(self.notes)
        diverged = np.count_nonzero(self.diverged)
        if diverged:
            notes.append(f"{diverged:,} of the runs diverged, and are left out.")
        if self.model is not None and diverged < self._run_count:
            kind = "gain" if self._is_average else "value"
            facts |= exact_facts(kind, self._exact.values, self.optimum, np.atleast_1d(self.loss))
            notes += self._exact_notes(self.model)
        if self.barely_tried is not None:
            share = f"{mean_text(self.barely_tried)} of {mean_text(self.reachable_pairs)}"
            facts["barely tried"] = f"{share} reachable pairs (under {FEW_TRIES} times)"
        if self._run_count > 1:
            title += f", {self._run_count:,} runs"
            notes.append(
                "Figures are means over the runs, with 95% intervals. The table is the first run's."
            )
        head = self._table().head(rows)
        return Summary(title, facts, head.columns, head.rows, head.total_rows, notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the learning curve: the mean over runs, with its 95% interval.

        It shows the reward per step where episodes were few or all cut. A log that was learned to
        convergence has no curve, so its values are drawn.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.
        """
        from tabrl.display.plots import plot_values

        curves = self.course
        if not curves.steps.any():
            return plot_values(self.pairs, self.state_values[0], self.policy_over_pairs(), ax)
        has_checkpoints = curves.totals.shape[1] > 1
        has_few_episodes = curves.episodes.min() < FEW_EPISODES
        all_were_cut = curves.cut.sum() == curves.episodes.sum()
        if has_checkpoints and (has_few_episodes or all_were_cut):
            steps = curves.totals[0, :, 0]
            rewards = curves.reward_per_step()
            ylabel = "cost per step" if self.in_costs else "reward per step"
            return plot_mean(self.method, steps, rewards, ax, xlabel="step", ylabel=ylabel)
        returns = curves.returns[:, : curves.points().min()]
        return plot_by_episode(self.method, returns, self.episodes_per_point, self._unit, ax)

    @property
    def _unit(self) -> str:
        return "cost" if self.in_costs else "return"

    def _table(self) -> PolicyTable:
        return PolicyTable(
            pairs=self.pairs,
            weights=self.policy_weights,
            values=self.state_values,
            visited=self.visited,
            has_steps=self.horizon is not None,
        )

    def _learning_facts(self) -> dict[str, object]:
        """Return what the runs themselves saw."""
        curves = self.course
        facts: dict[str, object] = {}
        if not self._is_average:
            facts["discount"] = self.discount
        if self.horizon is not None:
            facts["horizon"] = f"{self.horizon:,} steps"
        if curves.steps.any():
            facts["steps"] = mean_text(curves.steps)
            facts["episodes"] = mean_text(curves.episodes)
            facts["seed"] = self.seed
        if curves.cut.any():
            facts["episodes cut short"] = mean_text(curves.cut)
        if curves.episodes.min() >= FEW_EPISODES:
            facts[f"{self._unit}, last tenth of episodes"] = mean_text(curves.late_returns())
        if self._is_average:
            facts["estimated gain"] = mean_text(self.gain)
        return facts

    def _exact_notes(self, model: MDP) -> list[str]:
        """Return what to bear in mind beside a model's exact figures."""
        notes = []
        endless = np.count_nonzero(self.never_ends)
        can_end = model.ends is not None or not self.pairs.live.all()
        if endless and can_end:
            which = f" in {endless:,} of the runs" if self._run_count > 1 else ""
            notes.append(f"The policy never ends{which}: it can loop for ever.")
        if self.why_no_optimum:
            notes.append(f"The optimum is unknown. {self.why_no_optimum}")
        return notes
