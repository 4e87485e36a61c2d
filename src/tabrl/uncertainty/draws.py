"""Draw models that fit the counts, and judge the advice in each.

Each pair's probabilities are Dirichlet(counts). Let its *shock* be what a draw adds to its
``r + γ P V``, with ``V`` held at the fitted model's values. The advice's loss in that draw is then
``Σ (x* − x)(shock − slack)``, where ``x`` and ``x*`` are the occupancies of the advice and of the
draw's best policy. The mean of ``(x* − x) shock`` is thus the loss due to that pair's doubt.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, frozen
from tabrl._core.resources import check_memory, in_threads
from tabrl.errors import InputError
from tabrl.model.policy import Policy
from tabrl.planning.evaluate import evaluate
from tabrl.planning.results import Values
from tabrl.planning.solve import solve
from tabrl.uncertainty import small_models
from tabrl.uncertainty.basis import Basis
from tabrl.uncertainty.small_models import Scores, Variants

DRAWS = 10_000  # which leave a share a standard error of at most half a percentage point
# These trade that precision for time, where each draw takes a call of the general solver.
SOLVED_DRAWS = 1000
SOLVED_OUTCOMES = 5e7  # in all draws together
FEWEST_DRAWS = 100
LARGEST_SMALL = 100  # states, for which an elimination takes a third of a million operations
BLOCK_WORK = 2**16  # outcomes and entries of a matrix in a block of draws, which is one task
BLOCKS_PER_ROUND = 64  # enough to keep most machines' cores busy
# The leak for average reward. It errs by this share of a relative value, and rounding by as much.
AVERAGE_LEAK = 1e-8
TOTAL_LEAK = 1e-200  # for total reward, which changes no finite total
HUGE = 1e100  # a total that only that leak keeps finite
AGREEMENT = 1e-5  # with the fitted model's value, as a share of its rewards, that a leak must keep
SMALLEST = 1e-300  # keeps each outcome possible, where its draw underflows


@dataclass(frozen=True, eq=False)
class Draws:
    """What the draws showed, with values in the user's units."""

    seed: int
    advice: Floats  # (draws,) the start value of the advice
    best: Floats  # (draws,) that of each draw's own best policy
    baseline: Floats | None  # (draws,) that of the second policy
    optimal_share: float
    best_share: Floats  # (pairs,) how often each is a best action of its state
    loss: Floats  # (pairs,) the advice's mean loss that is due to each
    variance: Floats  # (pairs,) what each adds to that of the advice's value, to first order


class Verdicts(NamedTuple):
    """Some draws, judged. Values are to be maximised."""

    advice: Floats  # (draws,)
    best: Floats  # (draws,)
    baseline: Floats  # (draws,)
    is_optimal: Flags  # (draws,)
    is_greedy: Flags  # (draws, pairs)
    moved: Floats  # (draws, pairs) x* − x


class _Block(NamedTuple):
    """What is kept of some draws."""

    values: Floats  # (3, draws) those of the advice, the best policy and the baseline
    optimal: int
    sums: Floats  # (3, pairs) of being greedy, of the loss and of the squared shock


def draw(
    basis: Basis, advice: Policy, baseline: Policy | None, count: int | None, seed: int
) -> Draws:
    """Judge the advice in some draws. They depend on the seed, and not on the number of cores."""
    judge = _Judge(basis, advice, baseline)
    system = basis.system
    if count is None:
        solved_draws = int(np.clip(SOLVED_OUTCOMES / system.outcomes, FEWEST_DRAWS, SOLVED_DRAWS))
        count = DRAWS if judge.is_small else solved_draws
    check_memory(64 * count, f"{count:,} draws", "Ask for fewer.")
    size = max(1, BLOCK_WORK // (system.outcomes + system.size**2))

    def block(begin: int) -> _Block:
        rng = np.random.default_rng([seed, begin])
        return judge.block(_variants(basis, rng, min(size, count - begin)))

    blocks = _in_rounds(block, range(0, count, size))
    values = basis.mdp.sign * blocks.values + 0.0
    best_share, loss, square = blocks.sums / count
    occupancy = np.where(basis.idle[system.owner], 0.0, basis.occupancy)
    return Draws(
        seed=seed,
        advice=values[0],
        best=values[1],
        baseline=None if baseline is None else values[2],
        optimal_share=blocks.optimal / count,
        best_share=best_share,
        loss=np.maximum(loss, 0.0),
        variance=occupancy**2 * square,
    )


def _in_rounds(block: Callable[[int], _Block], begins: range) -> _Block:
    """Run blocks on all cores, a few at a time so that memory stays small and Ctrl-C is heard."""
    done: list[_Block] = []
    for round_ in itertools.batched(begins, BLOCKS_PER_ROUND, strict=False):
        done += in_threads(block, round_)
        values, optimal, sums = zip(*done)
        done = [_Block(np.hstack(values), sum(optimal), np.sum(sums, axis=0))]
    return done[0]


def _variants(basis: Basis, rng: np.random.Generator, count: int) -> Variants:
    """Draw probabilities and, where the rewards seen were noisy, their means."""
    mdp = basis.mdp
    counts = mdp.counts
    assert counts is not None
    weights = np.maximum(rng.standard_gamma(counts, (count, len(counts))), SMALLEST)
    probability = np.ascontiguousarray(weights / _by_pair(basis, weights)[:, basis.pair_of])
    # Measured from one of their own, equal rewards give exactly that reward.
    level = basis.outcome_reward[mdp.first_outcome[:-1]]
    deviation = basis.outcome_reward - level[basis.pair_of]
    if mdp.reward_std is not None:
        error = mdp.reward_std / np.sqrt(np.maximum(counts - 1, 1))
        deviation = deviation + error * rng.standard_normal(probability.shape)
    return Variants(probability, level + _by_pair(basis, probability * deviation))


def _by_pair(basis: Basis, table: Floats) -> Floats:
    """Sum a (draws, outcomes) table to (draws, pairs)."""
    return np.add.reduceat(table, basis.mdp.first_outcome[:-1].astype(np.intp), axis=1)


class _Judge:
    """Judges draws by the kernel for small models, and those that it cannot by the solver."""

    def __init__(self, basis: Basis, advice: Policy, baseline: Policy | None) -> None:
        system = basis.system
        self.basis = basis
        self.advice = advice
        self.baseline = baseline
        self.start = system.padded(basis.mdp.start)
        self.leak = AVERAGE_LEAK if basis.average else max(1 - system.discount, TOTAL_LEAK)
        self.unit = AVERAGE_LEAK if basis.average else 1.0
        self.may_stay = np.unique(system.owner[basis.free_loops()])
        self.is_small = system.size <= LARGEST_SMALL and self._suits_kernel()

    def block(self, variants: Variants) -> _Block:
        basis = self.basis
        if self.is_small:
            verdicts, is_sound = self._compiled(variants)
        else:
            verdicts = _blank_verdicts(*variants.reward.shape)
            is_sound = np.zeros(len(variants.reward), np.bool_)
        for k in np.flatnonzero(~is_sound).tolist():
            self._solve(variants, k, verdicts)

        onward = basis.system.discount * basis.values[basis.system.next_state]
        shock = _by_pair(basis, (variants.probability - basis.mdp.probability) * onward)
        shock += variants.reward - basis.mdp.reward
        terms = verdicts.is_greedy, verdicts.moved * shock, shock**2
        # Where the advice is best, any difference is rounding.
        best = np.where(verdicts.is_optimal, verdicts.advice, verdicts.best)
        return _Block(
            values=np.array(
                [verdicts.advice, np.maximum(best, verdicts.advice), verdicts.baseline]
            ),
            optimal=int(verdicts.is_optimal.sum()),
            sums=np.array([term.sum(axis=0) for term in terms]),
        )

    def _suits_kernel(self) -> bool:
        """Return whether the kernel gets the fitted model's own value right."""
        mdp = self.basis.mdp
        verdicts, is_sound = self._compiled(
            Variants(np.array([mdp.probability]), np.array([mdp.reward]))
        )
        error = abs(verdicts.advice[0] - self.basis.start_value)
        size = self.basis.shares @ np.abs(self.basis.chain.reward)
        return bool(is_sound[0] and (not self.basis.average or error <= AGREEMENT * size))

    def _compiled(self, variants: Variants) -> tuple[Verdicts, Flags]:
        """Return the verdicts, and (draws,) whether each can be trusted."""
        own, _, is_optimal = self._score(variants, self.advice, 0)
        best, is_greedy, is_sound = self._score(
            variants, self.advice, small_models.MOST_IMPROVEMENTS
        )
        other = own if self.baseline is None else self._score(variants, self.baseline, 0)[0]
        for scores in own, best:
            is_sound &= np.abs(scores.values).max(axis=1) < HUGE
        # Policy iteration does not see that staying in a free loop beats a loss.
        is_sound &= (best.values[:, self.may_stay] >= 0).all(axis=1)
        baseline = self.unit * other.values @ self.start
        is_sound &= np.abs(baseline) < HUGE
        verdicts = Verdicts(
            advice=self.unit * own.values @ self.start,
            best=self.unit * best.values @ self.start,
            baseline=baseline,
            is_optimal=is_optimal,
            is_greedy=is_greedy,
            moved=self.unit * (_finite(best.occupancy) - _finite(own.occupancy)),
        )
        return verdicts, is_sound

    def _score(
        self, variants: Variants, policy: Policy, improvements: int
    ) -> tuple[Scores, Flags, Flags]:
        system = self.basis.system
        count = len(variants.reward)
        scores = Scores.blank(count, system)
        is_greedy = np.empty(variants.reward.shape, np.bool_)
        is_stable = np.empty(count, np.bool_)
        room = small_models.room_for(system, self.leak, self.start)
        weights = frozen(policy.weights)
        small_models.score(room, variants, weights, improvements, scores, is_greedy, is_stable)
        return scores, is_greedy, is_stable

    def _solve(self, variants: Variants, k: int, verdicts: Verdicts) -> None:
        """Fill in the verdicts on one draw."""
        average = self.basis.average
        mdp = replace(
            self.basis.mdp,
            probability=variants.probability[k].copy(),
            reward=variants.reward[k].copy(),
            outcome_reward=None,
            extras={},
            start_given=True,  # so that a start with no finite value is refused
        )
        try:
            own = evaluate(mdp, self.advice, average=average, threads=1)
            best = solve(mdp, average=average, threads=1, warm_start=own)
            other = own
            if self.baseline is not None:
                other = evaluate(mdp, self.baseline, average=average, threads=1)
        except InputError as error:
            raise InputError(f"Some models that fit the counts have no answer. {error}") from None
        verdicts.advice[k] = mdp.sign * own.start_value
        verdicts.best[k] = mdp.sign * best.start_value
        verdicts.baseline[k] = mdp.sign * other.start_value
        verdicts.is_optimal[k] = _is_as_good(own, best, self.basis.taken)
        verdicts.is_greedy[k] = best.is_greedy
        verdicts.moved[k] = 0.0 if verdicts.is_optimal[k] else _occupancy(best) - _occupancy(own)


def _blank_verdicts(draws: int, pairs: int) -> Verdicts:
    return Verdicts(
        advice=np.empty(draws),
        best=np.empty(draws),
        baseline=np.empty(draws),
        is_optimal=np.empty(draws, np.bool_),
        is_greedy=np.empty((draws, pairs), np.bool_),
        moved=np.empty((draws, pairs)),
    )


def _is_as_good(own: Values, best: Values, taken: Flags) -> bool:
    """Return whether a policy takes only best actions, and loses nothing by looping on them."""
    worth = own.values if own.gain is None else own.gain
    most = best.values if best.gain is None else best.gain
    is_close = np.isclose(worth, most, rtol=0, atol=2 * (own.error_bounds + best.error_bounds))
    return bool(best.is_greedy[taken].all() and is_close.all())


def _occupancy(result: Values) -> Floats:
    return _finite(result.visits)[result.mdp.pairs.state] * result.policy.weights


def _finite(visits: Floats) -> Floats:
    """Drop the endless visits to a free loop, whose shocks are 0."""
    return np.where(visits < HUGE, visits, 0.0)
