"""What ``learn`` returns."""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Integers, offsets_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import Error, InputError
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored
from tabrl.learning.methods.base import FEW_TRIES, Estimates
from tabrl.learning.runner.checkpoint import ResumeState
from tabrl.model.mdp import MDP
from tabrl.model.pairs import OverPairs, Pairs
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import split_by_step

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from tabrl.planning.analysis.batch_evaluation import StartValues as Scores

ROUNDING = 1e-9  # of the optimum: a smaller loss is the solver's, between policies that tie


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


@dataclass(frozen=True, eq=False, repr=False)
class Learned(OverPairs, Printable, Stored):
    """Learned values and policies, with their learning curves, in the source's units: costs, if it gives costs.

    With ``runs=``, every array gains a leading axis of runs, and every number becomes an array over them.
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
    # The policy whose values were learned, if the method did not look for one.
    evaluated: Policy | None = None
    # (runs, states) where each run acted; None where the states were known in advance.
    visited: Flags | None = None
    notes: tuple[str, ...] = ()
    bookmark: ResumeState | None = None  # for `learn(resume=)`
    horizon: int | None = None  # of a log; the states are then (step, state)
    fitted_to: str | None = None  # the fingerprint of the log that chose its policies

    def check_loaded(self) -> None:
        runs = self.runs or 1
        sizes = dict.fromkeys(("q", "policy", "tries"), len(self.pairs)) | {"v": len(self.states)}
        tables = {name: getattr(self.estimates, name) for name in sizes}
        require(
            all(t is None or t.shape == (runs, sizes[name]) for name, t in tables.items()),
            "tables do not fit",
        )
        require(
            self.visited is None or self.visited.shape == (runs, sizes["v"]), "tables do not fit"
        )
        require(self.model is None or self.model.pairs is self.pairs, "the model does not fit")
        require(
            self.evaluated is None or self.evaluated.pairs is self.pairs, "the policy does not fit"
        )

    def _shown(self, array: NDArray[Any] | None, factor: float = 1.0) -> Any:
        """Return an array over runs as the caller asked for it: without that axis, unless ``runs`` was given."""
        if array is None:
            return None
        array = array if factor == 1 else factor * array + 0.0
        return array if self.runs is not None else array[0] if array.ndim > 1 else array[0].item()

    @property
    def pair_values(self) -> Any:
        """(pairs,) the action values, flat over ``pairs``; None for a method that holds none."""
        return self._shown(self.estimates.q, self.sign)

    @functools.cached_property
    def q(self) -> Any:
        """(states, actions) the action values, with the worst infinity at illegal actions; or None."""
        return (
            None
            if self.estimates.q is None
            else self.pairs.spread(self.pair_values, -self.sign * np.inf)
        )

    @functools.cached_property
    def state_values(self) -> Floats:
        """(runs, states) the values, always with their axis of runs."""
        q, v = self.estimates.q, self.estimates.v
        if v is None:
            assert q is not None
            pi = self.evaluated
            v = (
                self.pairs.reduce(np.maximum, q)
                if pi is None
                else self.pairs.reduce(np.add, q * pi.weights)
            )
        return np.where(self.pairs.live, self.sign * v + 0.0, 0.0)

    @property
    def values(self) -> Any:
        """(states,) the learned values: ``V``, the best of ``Q``, or its mean under the policy being evaluated."""
        return self._shown(self.state_values)

    def value(self, state: Any) -> Any:
        """Return the learned value of one state, by its label. With a horizon, step 0 is the default."""
        if self.horizon is not None and state not in self.states:
            state = (0, state)
            if not self.pairs.live[self.states.index(state)]:
                raise InputError(
                    f"The log never acts in {state[1]!r} at step 0. Give (step, state)."
                )
        return self._shown(self.state_values[:, self.states.index(state)])

    @property
    def gain(self) -> Any:
        """A differential method's estimate of the reward per step; otherwise None."""
        return self._shown(self.estimates.gain, self.sign)

    @property
    def theta(self) -> Any:
        """(d,) the weights of a policy that is linear in features; otherwise None."""
        return self._shown(self.estimates.theta)

    @functools.cached_property
    def policy_weights(self) -> Floats:
        """(runs, pairs) the probabilities of each run's final policy. A greedy one takes the first best action."""
        from tabrl.learning.components.greedy import greedy_weights

        if self.evaluated is not None:
            return np.broadcast_to(self.evaluated.weights, (self.runs or 1, len(self.pairs)))
        if self.estimates.policy is not None:
            return np.nan_to_num(self.estimates.policy)
        assert self.estimates.q is not None
        return greedy_weights(self.estimates.q, self.pairs)

    def _policy(self, run: int) -> Any:
        policy = self.policy_over_pairs(run)
        if self.horizon is None:
            return policy
        from tabrl.planning.results import StepPolicy

        return StepPolicy(split_by_step(policy))

    def policy_over_pairs(self, run: int = 0) -> Policy:
        """Return a run's final policy over ``states``, which with a horizon are (step, state)."""
        if np.atleast_1d(self.diverged)[run]:
            raise InputError(f"Run {self.first_run + run} diverged, so it has no policy.")
        if self.evaluated is not None:
            return self.evaluated
        pairs, weights = self.pairs, self.policy_weights[run]
        if self.visited is not None and (unmet := pairs.live & ~self.visited[run]).any():
            kept, first = ~unmet[pairs.state], offsets_of(pairs.counts * ~unmet)
            pairs, weights = replace(pairs, first=first, action=pairs.action[kept]), weights[kept]
        policy = Policy.from_weights(pairs, weights)
        return replace(policy, partial=self.model is None, fitted_to=self.fitted_to)

    @functools.cached_property
    def policy(self) -> Policy | Any:
        """The final policy, without exploration. With ``runs=``, the first run's.

        On a log with a horizon there is one for each step, as in ``policy[step][state]``.
        """
        return self._policy(0)

    @functools.cached_property
    def policies(self) -> list[Policy]:
        """The final policy of each run."""
        return [self._policy(run) for run in range(self.runs or 1)]

    @functools.cached_property
    def diverged(self) -> Any:
        """Whether the run's values overflowed, which leaves them NaN. Only ``keep_diverged=True`` returns such runs."""
        return self._shown(self.estimates.overflowed())

    @functools.cached_property
    def _scores(self) -> "Scores":
        from tabrl.planning.analysis.batch_evaluation import StartValues as Scores, score_policies

        if self.model is None:
            raise InputError(
                "Only a model gives exact values. If you have one, use tabrl.evaluate(mdp, result.policy)."
            )
        sound = ~self.estimates.overflowed()
        value, never_ends = np.full(len(sound), np.nan), np.zeros(len(sound), np.bool_)
        weights = (
            self.policy_weights[sound] if self.evaluated is None else self.evaluated.weights[None]
        )
        value[sound], never_ends[sound] = score_policies(
            self.model, weights, average=self.estimates.gain is not None
        )
        return Scores(value, never_ends)

    @property
    def start_value(self) -> Any:
        """The exact value of the final policy from the model's start, or for a differential method its gain.

        At discount 1 it is infinite for a policy that stays for ever in a loop that pays.
        """
        return self._shown(self._scores[0])

    @functools.cached_property
    def _best(self) -> tuple[float, str | None]:
        from tabrl.planning.analysis.batch_evaluation import score_policies
        from tabrl.planning.solve import solve

        if self.model is None:
            raise InputError("Only a model gives the optimum. If you have one, use tabrl.solve.")
        average = self.estimates.gain is not None
        try:
            best = solve(self.model, average=average).policy_at(0)
        except Error as error:
            return np.nan, str(error)
        values, _ = score_policies(self.model, best.weights[None], average=average)
        return float(values[0]), None

    @property
    def optimum(self) -> float:
        """The best ``start_value`` of any policy on the model; NaN if ``solve`` gives none."""
        return self._best[0]

    @property
    def why_no_optimum(self) -> str | None:
        """The solver's error, such as that a loop gains for ever; None with an ``optimum``."""
        return self._best[1]

    @property
    def loss(self) -> Any:
        """How far ``start_value`` falls short of the ``optimum``. NaN if both are infinite."""
        with np.errstate(invalid="ignore"):
            loss = self.sign * (self.optimum - self._scores[0])
            return self._shown(np.where(loss <= ROUNDING * abs(self.optimum), 0.0, loss))

    @functools.cached_property
    def _reachable(self) -> Flags:
        """(runs, pairs) those that can be reached in a model, or else those of the states met."""
        from tabrl.learning.reachability import reachable_states

        states = self.pairs.live
        if self.model is not None:
            states = reachable_states(self.model)
        elif self.visited is not None:
            states = self.visited
        return np.broadcast_to(states[..., self.pairs.state], (self.runs or 1, len(self.pairs)))

    @property
    def reachable_pairs(self) -> Any:
        """How many pairs can be reached from a model's start, or else lie in the states met."""
        return self._shown(self._reachable.sum(axis=1))

    @property
    def tries(self) -> Any:
        """(states, actions) how often each action was taken; None unless the method counts that."""
        if self.estimates.tries is None:
            return None
        tries = np.nan_to_num(self.estimates.tries).astype(np.int64)
        return self._shown(self.pairs.spread(tries, 0))

    @property
    def barely_tried(self) -> Any:
        """How many of the ``reachable_pairs`` had fewer than ten ``tries``; or None."""
        if self.estimates.tries is None:
            return None
        return self._shown((self._reachable & (self.estimates.tries < FEW_TRIES)).sum(axis=1))

    @property
    def never_ends(self) -> Any:
        """Whether the final policy may go on for ever from the model's start."""
        return self._shown(self._scores[1])

    @property
    def returns(self) -> Any:
        """(episodes,) the undiscounted return of each finished episode, with NaN past the last of a shorter run.

        To bound memory, very long curves hold the means of ``episodes_per_point`` episodes at a time.
        """
        return self._shown(self.course.returns)

    @property
    def lengths(self) -> Any:
        """(episodes,) the steps of each finished episode, laid out as ``returns``."""
        return self._shown(self.course.lengths)

    @property
    def episodes_per_point(self) -> int:
        return self.course.episodes_per_point

    @property
    def steps(self) -> Any:
        return self._shown(self.course.steps)

    @property
    def episodes(self) -> Any:
        """How many episodes finished, whether they ended or were cut."""
        return self._shown(self.course.episodes)

    @property
    def cut_episodes(self) -> Any:
        """How many episodes a step limit, or the method, cut short."""
        return self._shown(self.course.cut)

    @property
    def reward_per_step(self) -> Any:
        """(checkpoints,) the mean reward per step since the previous checkpoint."""
        gained = np.diff(self.course.totals, axis=1, prepend=0)
        return self._shown(gained[..., 2] / gained[..., 0])

    def to_frame(self) -> "pl.DataFrame":
        """Return the policy and its values: ``state, action, value``.

        Where they apply, there are also ``run, step, probability, fitted_to``.
        """
        from tabrl.learning.formatting import frame

        return frame(self)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        from tabrl.learning.formatting import summary

        return summary(self, rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the learning curve: the mean over runs, with its 95% interval."""
        from tabrl.learning.formatting import plot

        return plot(self, ax)
