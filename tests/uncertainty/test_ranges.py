"""Ranges and derivatives, against solving the changed model again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl import MDP, InputError
from tabrl.uncertainty import ranges

MAINTENANCE = Path(__file__).parents[2] / "examples/maintenance.csv"
NUDGE = 1e-4
FAR = 50.0  # stands for an infinite end


def model(rows, discount=1, **options):
    """Build a model from rows of (state, action, next state, probability, reward[, ends])."""

    def actions(state):
        return list(dict.fromkeys(row[1] for row in rows if row[0] == state))

    def outcomes(state, action):
        return [(row[3], row[2], *row[4:]) for row in rows if row[:2] == (state, action)]

    return MDP.from_function(rows[0][0], actions, outcomes, discount=discount, **options)


def random_model(seed, criterion):
    """Whole rewards make ties, and rows of one outcome make probabilities of 1."""
    rng = np.random.default_rng(seed)
    in_costs = bool(rng.integers(2))
    size = int(rng.integers(2, 5))
    rows = []
    for state in range(size):
        for action in range(rng.integers(1, 4)):
            successors = rng.choice(size + (criterion != "average"), rng.integers(1, 3), False)
            if criterion == "average":  # which leaves every policy one recurrent class
                successors = np.union1d(successors, [0])
            if criterion == "total":
                successors = np.union1d(successors, [size])
            for to, p in zip(successors.tolist(), rng.dirichlet(np.full(len(successors), 3.0))):
                ends = criterion != "average" and rng.random() < 0.1
                rows.append((state, action, to, p, float(rng.integers(-3, 4)), ends))
    discount = 0.9 if criterion == "discounted" else 1
    return model(rows, discount, in_costs=in_costs, states=range(size))


def changed(mdp, row, value):
    """Return the model in which the number of a row of ``to_frame`` has another value."""
    pair = mdp.pairs.index(row["state"], row["action"])
    reward = mdp.reward.copy()
    probability = mdp.probability.copy()
    if row["number"] != "probability":
        reward[pair] = mdp.sign * value
    else:
        own = slice(*mdp.first_outcome[pair : pair + 2])
        is_moved = mdp.next_state[own] == mdp.states.index(row["next_state"])
        rescaled = probability[own] * (1 - value) / (1 - row["value"])
        probability[own] = np.where(is_moved, value, rescaled)
        if mdp.outcome_reward is not None:
            reward[pair] = probability[own] @ mdp.outcome_reward[own]
    return replace(mdp, reward=reward, probability=probability, outcome_reward=None)


def is_best(mdp, policy, average=False):
    own = tabrl.evaluate(mdp, policy, average=average, tol=1e-9)
    if average:  # a transient state's action changes only its relative value
        return (mdp.sign * (own.pair_values - own.values[mdp.pairs.state])).max() < 1e-7
    try:
        best = tabrl.solve(mdp, tol=1e-9)
    except InputError:  # a loop now gains
        return False
    return np.allclose(own.values, best.values, rtol=0, atol=1e-9)


def check_every_number(mdp, average=False):
    doubts = tabrl.sensitivity(mdp, average=average)
    mdp = doubts.mdp
    for row in doubts.to_frame().drop_nulls("low").iter_rows(named=True):
        value = row["value"]
        for direction, side in (-1, "low"), (1, "high"):
            end = np.clip(row[side], value - FAR, value + FAR)
            inside = end - direction * min(NUDGE, abs(end - value))
            assert is_best(changed(mdp, row, inside), doubts.policy, average), row
            outside = end + direction * NUDGE
            is_possible = row["number"] != "probability" or 0 < outside < 1
            if end == row[side] and is_possible:
                assert row[f"{side}_action"] is not None or row["low"] == row["high"]
                assert not is_best(changed(mdp, row, outside), doubts.policy, average), row
        below, above = (
            tabrl.evaluate(
                changed(mdp, row, value + step), doubts.policy, average=average, tol=1e-9
            )
            for step in (-NUDGE, NUDGE)
        )
        difference = (above.start_value - below.start_value) / (2 * NUDGE)
        assert row["derivative"] == pytest.approx(difference, rel=1e-4, abs=1e-4), row
    return doubts


@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_the_policy_is_best_just_inside_each_range_and_beaten_just_outside(criterion, seed):
    check_every_number(random_model(seed, criterion), average=criterion == "average")


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), criterion=st.sampled_from(["discounted", "total"]))
def test_the_range_of_the_discount(seed, criterion):
    mdp = random_model(seed, criterion)
    doubts = tabrl.sensitivity(mdp)
    low, high = doubts.discount_range
    assert low <= mdp.discount <= high
    for discount in np.linspace(low, high, 12)[1:-1]:
        assert is_best(mdp.with_discount(discount), doubts.policy)
    for discount in low - NUDGE, high + NUDGE:
        if 0 < discount < 1:
            assert not is_best(mdp.with_discount(discount), doubts.policy)


def test_a_narrow_window_of_discounts_is_not_stepped_over():
    # The detour is worth −(γ − 0.7)(γ − 0.7001).
    rows = [
        ("s", "stop", "end", 1, 0),
        ("s", "detour", "a", 1, -0.7 * 0.7001),
        ("a", "go", "b", 1, 1.4001),
        ("b", "go", "end", 1, -1),
    ]
    assert tabrl.sensitivity(model(rows, 0.9)).discount_range == pytest.approx((0.7001, 1))
    assert tabrl.sensitivity(model(rows, 0.5)).discount_range == pytest.approx((0, 0.7))


def test_the_price_at_which_service_stops_paying():
    doubts = tabrl.sensitivity(MDP.from_table(MAINTENANCE, discount=0.95))
    assert doubts.reward_range("worn", "service")[1] == pytest.approx(714.5069, abs=1e-4)
    assert doubts.reward_range("poor", "service")[1] == pytest.approx(893.4840, abs=1e-4)
    assert doubts.interval is None
    assert doubts.to_frame()["margin"].is_sorted()


def test_twin_actions_tie_without_narrowing_other_ranges():
    rows = [
        *(("a", action, to, p, 1) for action in "xy" for to, p in [("a", 0.3), ("b", 0.7)]),
        ("b", "x", "a", 1, 0.1),
    ]
    doubts = check_every_number(model(rows, 0.9))
    assert doubts.reward_range("b", "x") == (-np.inf, np.inf)
    assert doubts.discount_range == (0, 1)


def test_free_loops_at_discount_1():
    rows = [
        ("a", "walk", "b", 1, 0),
        ("b", "walk", "a", 1, 0),
        ("b", "leave", "c", 1, 2),
        ("c", "leave", "end", 0.5, 3),
        ("c", "leave", "c", 0.5, -1),
    ]
    doubts = check_every_number(model(rows))
    assert doubts.reward_range("c", "leave") == pytest.approx((-1, np.inf))
    assert doubts.reward_range("a", "walk") == (-np.inf, 0)


def test_a_policy_that_idles_for_ever():
    doubts = tabrl.sensitivity(model([("a", "wait", "a", 1, 0), ("a", "leave", "end", 1, -2)]))
    assert doubts.reward_range("a", "wait") == (0, 0)
    assert doubts.reward_range("a", "leave") == (-np.inf, 0)
    assert doubts.derivative("a", "wait") == np.inf
    assert "no finite total" in str(doubts)


def test_dead_ends():
    rows = [
        ("a", "safe", "end", 1, -5),
        ("a", "risk", "end", 0.9, 0),
        ("a", "risk", "pit", 0.1, 0),
        ("pit", "wait", "pit", 1, -1),
    ]
    doubts = check_every_number(model(rows))
    assert doubts.reward_range("a", "safe") == (-np.inf, np.inf)
    with pytest.raises(InputError, match="dead end"):
        doubts.reward_range("pit", "wait")
    with pytest.raises(InputError, match="start="):
        tabrl.sensitivity(model(rows).with_start(None))


def test_shared_outcomes_give_the_answers_of_the_plain_model():
    def after(stock, order):
        return min(stock + order, 3), -order

    def demand(stock):
        return [(0.4, stock, 0), (0.6, max(stock - 1, 0), 3.0 * (stock > 0))]

    def outcomes(stock, order):
        post, paid = after(stock, order)
        return [(p, to, paid + reward) for p, to, reward in demand(post)]

    shared = MDP.from_function(0, lambda _: [1, 2], demand, after=after, discount=0.9)
    plain = MDP.from_function(0, lambda _: [1, 2], outcomes, discount=0.9)
    for state in plain.states:
        expected = tabrl.sensitivity(plain).probability_range(state, 1, min(state + 1, 3))
        found = tabrl.sensitivity(shared).probability_range(state, 1, min(state + 1, 3))
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("average", [False, True])
def test_a_large_model_gets_the_states_that_matter_most_and_says_so(average, monkeypatch):
    mdp = MDP.from_table(MAINTENANCE, discount=0.95, start="good")
    whole = tabrl.sensitivity(mdp, average=average)
    expected = {state: whole.reward_range(state, action) for state, action in whole.policy.items()}
    for name, limit in ("LARGEST_INVERSE", 1), ("MOST_RATIOS", 1), ("FEWEST_STATES", 2):
        monkeypatch.setattr(ranges, name, limit)
    part = tabrl.sensitivity(mdp, average=average)
    assert "only the 2 of 4 states" in str(part)
    assert set(part.to_frame().filter(pl.col("low").is_null())["state"]) <= {"poor", "broken"}
    for state, action in part.policy.items():
        assert part.reward_range(state, action) == pytest.approx(expected[state])


@pytest.mark.parametrize("name", ["horizon", "epsilon", "temperature", "limits"])
def test_other_criteria_are_refused_by_name(name):
    with pytest.raises(InputError, match=f"does not cover {name}"):
        tabrl.sensitivity(MDP.from_table(MAINTENANCE, discount=0.95), **{name: 1})


def test_other_models_are_refused_by_name():
    split = [("s", "go", "a", 0.5, 0), ("s", "go", "b", 0.5, 0)]
    loops = [("a", "go", "a", 1, 1), ("b", "go", "b", 1, 2)]
    with pytest.raises(InputError, match="several recurrent classes"):
        tabrl.sensitivity(model(split + loops), average=True)
    with pytest.raises(InputError, match="episodes can end"):
        tabrl.sensitivity(model(split + loops[:1]), average=True)
    with pytest.raises(InputError, match="always leads"):
        tabrl.sensitivity(model(split + loops, 0.5)).probability_range("a", "go", "a")
    timed = MDP.from_table(Path(__file__).parents[1] / "model/tables/duration.csv", discount=0.9)
    with pytest.raises(InputError, match="durations"):
        tabrl.sensitivity(timed)
