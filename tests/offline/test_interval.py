"""Each term of an interval's width has a log on which the interval fails without it."""

from dataclasses import fields, replace

import log_cases as cases
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, problems
from tabrl.offline.evidence import EstimateOptions, Evidence
from tabrl.offline.interval import ErrorBudget
from tabrl.offline.judge import Judge
from tabrl.offline.search import PolicySearch
from tabrl.offline.valuation import value_by_fold

EVEN = np.full((1, 2), 0.5)
FIRST = {"first": np.array([[1.0, 0.0]])}


def noisy_arms():
    mdp = cases.model_of(np.zeros((1, 2, 1)), np.array([[1, 0]]), [1], 1)
    return cases.from_model(mdp, EVEN, FIRST, 400, noise=1)


def loop_with_a_sure_reward():
    """Shrinkage towards the action that pays nothing hides how the estimate depends on the loop."""
    return cases.from_model(problems.infinite_variance(), EVEN, FIRST, 500)


def rare_jackpot():
    """The rows of the action that is judged are few, and often all miss its jackpot."""

    def outcomes(state, action):
        chance = (0.06, 0.02)[action]
        return [(chance, 0, 50, True), (1 - chance, 0, 0.1, True)]

    mdp = MDP.from_function(0, lambda _: [0, 1], outcomes, discount=1)
    return cases.from_model(mdp, np.array([[0.05, 0.95]]), FIRST, 300)


def funnels(count):
    """The policy always goes where the log seldom did, and there takes a rare action.

    Half of those are good, so the one that the log does show in their state says little.
    """
    P = np.zeros((count + 1, 2, count + 1))
    P[0, 0, 1:] = 1 / count
    R = np.array([[0, 0.5], *([s % 2, 0.05] for s in range(count))])
    mdp = cases.model_of(P, R, np.eye(count + 1)[0], 1)
    logging = np.array([[0.5, 0.5]] + [[0.03, 0.97]] * count)
    return cases.from_model(mdp, logging, {"first": np.eye(2)[[0] * (count + 1)]}, 60 * count)


def flat_rate():
    """Every step pays the same, so that two scores differ only by rounding."""
    P = np.random.default_rng(0).dirichlet(np.ones(4), (4, 2))
    mdp = cases.model_of(P, np.full((4, 2), 0.1), np.full(4, 0.25), 0.9)
    case = cases.from_model(mdp, np.full((4, 2), 0.5), {"first": np.eye(2)[[0] * 4]}, 100, limit=5)
    return replace(case, value=lambda policy: 1.0)


def untried(reward):
    """A rare state has an action that the log never takes."""
    mdp = cases.model_of(np.zeros((2, 2, 2)), np.array([[0.5, 0.5], [0.5, reward]]), [0.8, 0.2], 1)
    logging = np.array([[0.5, 0.5], [1, 0]])
    return cases.from_model(mdp, logging, {"second": np.eye(2)[[1, 1]]}, 400, noise=0.1)


NEEDS = {
    "sampling_variance": noisy_arms,
    "shrinkage_variance": loop_with_a_sure_reward,
    "rare_outcome_variance": rare_jackpot,
    "solver_error": flat_rate,
    "unsupported_below": lambda: untried(0),
    "unsupported_above": lambda: untried(1),
}


def coverage(results, truth, **changes):
    intervals = [replace(one.error_budget, **changes).around(one.difference) for one in results]
    return np.mean([low <= truth <= high for low, high in intervals])


def misfit(results, truth, **changes):
    """The mean squared error in units of the budget's variance, which should not exceed 1."""
    budgets = (replace(one.error_budget, quantile=1, **changes) for one in results)
    return np.mean(
        [((one.difference - truth) / own.half_width) ** 2 for one, own in zip(results, budgets)]
    )


def test_every_term_is_tested():
    terms = {field.name for field in fields(ErrorBudget)} - {"quantile"}
    assert terms == {*NEEDS, "shared_fit_variance"}


@pytest.mark.parametrize("term", NEEDS)
def test_the_interval_fails_without(term):
    case = NEEDS[term]()
    [policy] = case.targets.values()
    value_range = (0, 1) if term.startswith("unsupported") else None
    options = {"discount": case.discount, "value_range": value_range}
    results = [tabrl.estimate(case.draw(seed), policy, **options) for seed in range(100)]
    gain = case.value(policy) - case.logged_value
    assert all(
        one.error_budget.around(one.difference) == one.difference_interval for one in results
    )
    assert coverage(results, gain) >= 0.93
    without = {term: 0.0}
    if term == "sampling_variance":
        without["shared_fit_variance"] = 0.0  # which is a share of it
    assert coverage(results, gain, **without) < 0.88


def test_the_interval_fails_without_the_shared_fits_of_a_model():
    case = cases.blackjack()
    optimal = case.targets["optimal"]
    results = [tabrl.estimate(case.draw(seed), optimal, discount=1) for seed in range(300)]
    gain = case.value(optimal) - case.logged_value
    assert misfit(results, gain) < 1.1 < 1.2 < misfit(results, gain, shared_fit_variance=0.0)


def test_the_interval_fails_without_the_shared_fits_of_a_policy():
    """No action matters. Each fold judges the policy that the luck of the others chose."""
    results = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rows = {
            "s": 0,
            "a": rng.integers(2, size=400),
            "r": rng.normal(size=400),
            "propensity": 0.5,
        }
        log = tabrl.Log.from_table(pl.DataFrame(rows), one_step=True)
        evidence = Evidence.of(log, None, EstimateOptions(1.0, None, 0.95, None))
        search = PolicySearch.of(evidence, min_visits=1)
        others = (evidence.folds.total - own for own in evidence.folds.counts)
        greedy = [np.eye(2)[[(rest.reward / rest.visits).argmax()]] for rest in others]
        valuation = value_by_fold(evidence, list(map(search.target, greedy)))
        results.append(Judge(evidence).estimate(valuation, is_cross_fitted=True))
    assert misfit(results, 0) < 1 < 1.2 < misfit(results, 0, shared_fit_variance=0.0)


def test_one_missing_pair_on_which_all_hangs_is_bounded_like_an_unknown_one():
    case = funnels(2)
    logs = map(case.draw, range(60))
    results = [tabrl.estimate(log, case.targets["first"], discount=1) for log in logs]
    assert coverage(results, case.value(case.targets["first"]) - case.logged_value) >= 0.93
    assert sum(bool(one.support.pairs) for one in results) > 10


def test_the_luck_of_counted_probabilities_widens_an_interval_over_whole_histories():
    case = cases.hidden_type(episodes=1500)
    options = {"discount": case.discount, "behavior": "counts"}
    results = [tabrl.estimate(case.draw(seed), case.logging, **options) for seed in range(80)]
    assert misfit(results, 0) < 1 < 1.2 < misfit(results, 0, shrinkage_variance=0.0)


def test_counted_probabilities_do_not_bias_the_estimate():
    rewards = np.random.default_rng(0).normal(size=(50, 4))
    mdp = cases.model_of(np.zeros((50, 4, 50)), rewards, np.full(50, 0.02), 1)
    case = cases.skilled(mdp, np.full((50, 4), 0.25), 0.8, 10_000, noise=1)
    found = tabrl.estimate(case.draw(0), case.logging, discount=1, behavior="counts")
    assert found.value == pytest.approx(found.estimators["model"], abs=5e-4)
