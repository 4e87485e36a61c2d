"""The models that one run's counts suggest, and their exact solutions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._core.labels import Labels
from tabrl.errors import Error
from tabrl.learning.components.empirical_model import EmpiricalModel, novelty
from tabrl.learning.reachability import closed_classes
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP
    from tabrl.planning.results import Solution

ACTING_TOL = 1e-4  # of the plans that only steer a run, which its next steps revise anyway
LONGEST_HORIZON = 10**5  # 1 / (1 − γ) for the discount that stands in for 1
STANDARD_ERRORS = 5  # one in 2 million means of 0 comes out so far from it
LUCKY_LOOP_NOTE = (
    "A loop seemed to pay for ever, by no more than chance explains, so the plan and its values "
    "give all rewards that are lost in their noise one mean, of at most 0."
)
UNBOUNDED_NOTE = (
    "At discount 1, some state has no finite value in what was seen, so the plan and its values "
    "use a discount just below 1."
)
type SolutionWithNotes = tuple["Solution", tuple[str, ...]]


class Outcomes(NamedTuple):
    """Rows of a model, in any order."""

    state: Indices
    action: Indices
    next_state: Indices
    probability: Floats
    reward: Floats
    terminated: Flags


class BestPlan(NamedTuple):
    q: Floats  # (pairs,)
    policy: Floats  # (pairs,) probabilities
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Counts:
    """What one run has seen."""

    pairs: Pairs
    tries: Integers  # (pairs,)
    squares: Floats  # (pairs,) the sum of the squared rewards
    pair: Indices  # (outcomes,) as are the rest
    next_state: Indices
    times: Integers
    frequency: Floats  # among the tries of its pair
    reward: Floats  # the mean
    terminated: Flags

    @staticmethod
    def of(seen: EmpiricalModel, squares: Floats, run: int, pairs: Pairs) -> Counts:
        """Return one run's part of a batch's arrays, without the spare room."""
        outcomes = seen.outcomes[run, 1 : int(seen.used["outcomes"][run]) + 1]
        tries = seen.pairs["tries"][run, : len(pairs)]
        return Counts(
            pairs,
            tries,
            squares=squares[run, : len(pairs)],
            pair=outcomes["pair"],
            next_state=outcomes["next_state"],
            times=outcomes["times"],
            frequency=outcomes["times"] / tries[outcomes["pair"]],
            reward=outcomes["reward"],
            terminated=outcomes["ends"],
        )

    def novelty_values(self, starts: Floats, discount: float) -> tuple[Floats, float]:
        """Return the discounted chance of seeing something new, from each pair and from a restart.

        ``starts`` counts the episodes that began in each state. An ending leads to one more state,
        which draws the next start, so a run has no reason to put off the end of an episode.
        """
        restart = len(self.pairs.states)
        is_new = novelty(self.tries)
        as_before = self._seen()._replace(
            next_state=np.where(self.terminated, np.uint32(restart), self.next_state),
            probability=self.frequency * (1 - is_new[self.pair]),
            reward=np.zeros(len(self.pair)),
            terminated=np.zeros(len(self.pair), np.bool_),
        )
        discoveries = self._endings(np.arange(len(self.pairs)), 1.0)._replace(probability=is_new)
        openings = np.flatnonzero(starts)
        restarts = Outcomes(
            state=np.full(len(openings), restart, np.uint32),
            action=np.zeros(len(openings), np.uint32),
            next_state=openings.astype(np.uint32),
            probability=starts[openings] / starts.sum(),
            reward=np.zeros(len(openings)),
            terminated=np.zeros(len(openings), np.bool_),
        )
        model = self._model([as_before, discoveries, restarts], discount, extra_states=1)
        values = _solve(model, ACTING_TOL).pair_values
        return values[:-1], float(values[-1])

    def optimistic_values(self, best_reward: float, imagined: float, discount: float) -> Floats:
        """Return (pairs,) the values if each pair had also paid the best reward ``imagined`` times.

        An untried pair is worth that reward for ever.
        """
        doubt = imagined / (self.tries[self.pair] + imagined)
        tried = self._seen()._replace(reward=self.reward + doubt * (best_reward - self.reward))
        untried = self._endings(np.flatnonzero(self.tries == 0), best_reward / (1 - discount))
        model = self._model([tried, untried], discount)
        q = np.zeros(len(self.pairs))  # the model drops a state that only loops for nothing
        q[model.pairs.live[self.pairs.state]] = _solve(model, ACTING_TOL).pair_values
        return q

    def best_plan(self, discount: float) -> BestPlan:
        """Solve the counts as they are. An untried pair gets just less than its state's worst."""
        pairs = self.pairs
        if not self.tries.any():
            return BestPlan(np.zeros(len(pairs)), Policy.uniform(pairs).weights, ())
        seen = self._with_unknown_states_closed(discount)
        solution, notes = self._finite_solution(seen, discount)
        is_solved = solution.mdp.pairs.live  # all but the states seen only to loop for nothing
        solved = (self.tries > 0) & is_solved[pairs.state]
        q = np.zeros(len(pairs))
        q[solved] = solution.pair_values
        worst = pairs.reduce(np.minimum, np.where(solved, q, np.inf))
        untried = is_solved[pairs.state] & ~solved
        q[untried] = np.nextafter(worst, -np.inf)[pairs.state[untried]]
        policy = np.zeros(len(pairs))
        policy[solved] = solution.policy.weights
        policy[pairs.first_best(self.tries)[pairs.live & ~is_solved]] = 1
        return BestPlan(q, policy, notes)

    def trap_sizes(self) -> Integers:
        """Return (states,) the number of pairs in each state's trap, or 0 for one outside any.

        A trap is a part of the task in which every pair has been tried, and none has led out.
        """
        pairs = self.pairs
        state = pairs.state[self.pair]
        goes_on = ~self.terminated
        label, is_closed = closed_classes(
            len(pairs.states),
            state[goes_on],
            self.next_state[goes_on],
        )
        is_closed[label[state[self.terminated]]] = False
        is_closed[label[pairs.state[self.tries == 0]]] = False
        sizes = np.bincount(label[pairs.state], minlength=len(is_closed))
        is_trap = is_closed & (sizes < len(pairs))
        return (sizes * is_trap)[label]

    def _with_unknown_states_closed(self, discount: float) -> Outcomes:
        """Return the outcomes seen, where a step into a state with no tried pair is the last.

        Were such a state worth 0, it would be a free way out of a task in which steps cost. So it
        is worth no more than a single state would be that had all the steps and endings seen.
        """
        has_acted = self.pairs.reduce(np.logical_or, self.tries > 0, False)
        into_unknown = ~self.terminated & ~has_acted[self.next_state]
        times = self.times
        mean_reward = np.average(self.reward, weights=times)
        endings = max(int(times[self.terminated].sum()), 1)
        probability_of_ending = endings / times.sum()
        value = min(mean_reward, 0) / (1 - discount * (1 - probability_of_ending))
        return self._seen()._replace(
            reward=np.where(into_unknown, self.reward + discount * value, self.reward),
            terminated=self.terminated | into_unknown,
        )

    def _finite_solution(self, seen: Outcomes, discount: float) -> SolutionWithNotes:
        """Solve counts that, at discount 1, may show a loop that gains or that has no way out."""
        model = self._model([seen], discount)
        solution = _solve_if_finite(model)
        if solution is not None:
            return solution, ()
        noisy = self._is_lost_in_noise()[self.pair] & ~seen.terminated
        if noisy.any():
            pooled = np.average(self.reward[noisy], weights=self.times[noisy])
            sober = seen._replace(reward=np.where(noisy, min(pooled, 0), seen.reward))
            solution = _solve_if_finite(self._model([sober], discount))
            if solution is not None:
                return solution, (LUCKY_LOOP_NOTE,)
        horizon = min(int(self.tries.sum()) + 1, LONGEST_HORIZON)
        discounted = model.with_discount(min(discount, 1 - 1 / horizon))
        return _solve(discounted), (UNBOUNDED_NOTE,)

    def _is_lost_in_noise(self) -> Flags:
        """Return (pairs,) whether the mean reward differs from 0 by no more than noise explains."""
        tries = np.maximum(self.tries, 1)
        mean = np.bincount(self.pair, self.frequency * self.reward, len(self.pairs))
        variance = self.squares / tries - mean**2
        return (mean != 0) & ((tries - 1) * mean**2 <= STANDARD_ERRORS**2 * variance)

    def _seen(self) -> Outcomes:
        """Return the outcomes as they were counted."""
        return Outcomes(
            state=self.pairs.state[self.pair],
            action=self.pairs.action[self.pair],
            next_state=self.next_state,
            probability=self.frequency,
            reward=self.reward,
            terminated=self.terminated,
        )

    def _endings(self, pair: Integers, reward: float) -> Outcomes:
        """Return an outcome for each of some pairs, which surely ends the episode with a reward."""
        return Outcomes(
            state=self.pairs.state[pair],
            action=self.pairs.action[pair],
            next_state=self.pairs.state[pair],
            probability=np.ones(len(pair)),
            reward=np.full(len(pair), reward),
            terminated=np.ones(len(pair), np.bool_),
        )

    def _model(self, parts: list[Outcomes], discount: float, extra_states: int = 0) -> "MDP":
        from tabrl.model.from_outcomes import from_outcomes

        rows = Outcomes._make(np.concatenate(column) for column in zip(*parts))
        return from_outcomes(
            Labels(range(len(self.pairs.states) + extra_states)),
            self.pairs.actions,
            state=rows.state,
            action=rows.action,
            next_state=np.where(rows.terminated, rows.state, rows.next_state),
            probability=rows.probability,
            reward=rows.reward,
            ends=rows.terminated,
            discount=discount,
        )


def _solve_if_finite(model: "MDP") -> "Solution | None":
    try:
        solution = _solve(model)
    except Error:
        return None
    return solution if np.isfinite(solution.values).all() else None


def _solve(model: "MDP", tol: float = 1e-6) -> "Solution":
    from tabrl.planning.solve import solve

    return solve(model, tol=tol, threads=1)
