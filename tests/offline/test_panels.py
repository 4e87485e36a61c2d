"""Logs as databases export them: customers by month, without next states, cut by the calendar."""

import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError, Log

DISCOUNT, MONTHS, KIND = 0.95, 6, {"cool": "call", "warm": "wait"}


def customers(churn):
    def outcomes(state, action):
        leaves = churn * {"cool": 0.2, "warm": 0.04}[state] * (0.5 if action == "call" else 1)
        warms = {"call": 0.5, "wait": 0.1}[action] + 0.4 * (state == "warm")
        margin = {"cool": 2, "warm": 10}[state] - 3 * (action == "call")
        yield leaves, state, margin, True
        yield from [
            ((1 - leaves) * warms, "warm", margin),
            ((1 - leaves) * (1 - warms), "cool", margin),
        ]

    return MDP.from_function("cool", lambda _: ["wait", "call"], outcomes, discount=DISCOUNT)


def export(mdp, seed, *, staggered, count=3000):
    frame = tabrl.collect(
        mdp, "uniform", episodes=count, max_episode_steps=MONTHS, seed=seed
    ).to_frame()
    joined = np.random.default_rng(seed).integers(MONTHS if staggered else 1, size=count)
    frame = frame.with_columns(step=pl.col("step") + joined[frame["episode"]]).filter(
        pl.col("step") < MONTHS
    )
    return frame.select("episode", "step", "state", "action", "reward", "terminated").sample(
        fraction=1, shuffle=True, seed=0
    )


def check_unbiased(estimates, value, difference):
    for found, truth in (
        ([e.value for e in estimates], value),
        ([e.difference for e in estimates], difference),
    ):
        assert abs(np.mean(found) - truth) < 3.5 * np.std(found, ddof=1) / np.sqrt(len(found))
    assert np.mean([e.interval[0] < value < e.interval[1] for e in estimates]) >= 0.85


@pytest.mark.parametrize("dropped", [[], ["terminated"]])
@pytest.mark.parametrize("churn", [1, 2])
def test_customers_who_join_at_different_times(dropped, churn):
    mdp = customers(churn)
    value, logged = (tabrl.evaluate(mdp, policy).start_value for policy in (KIND, "uniform"))
    logs = (export(mdp, seed, staggered=True).drop(dropped) for seed in range(30))
    endings = "calendar" if dropped else None
    estimates = [tabrl.estimate(log, KIND, discount=DISCOUNT, endings=endings) for log in logs]
    check_unbiased(estimates, value, value - logged)


@pytest.mark.parametrize("policy", [KIND, "uniform"])
@pytest.mark.parametrize("churn", [0, 1])
def test_episodes_that_end_at_a_fixed_step_are_valued_over_that_horizon(policy, churn):
    mdp = customers(churn)
    value, logged = (
        tabrl.evaluate(mdp, each, horizon=MONTHS).start_value for each in (policy, "uniform")
    )
    logs = (export(mdp, seed, staggered=False, count=1000).drop("terminated") for seed in range(30))
    estimates = [
        tabrl.estimate(log, policy, discount=DISCOUNT, endings="terminated") for log in logs
    ]
    assert {e.horizon for e in estimates} == {MONTHS} and "over 6 steps" in repr(estimates[0])
    check_unbiased(estimates, value, value - logged)


def test_a_horizon_takes_a_start_and_improves():
    mdp = customers(0)
    log = Log.from_table(export(mdp, 0, staggered=False), horizon=MONTHS)
    low, high = tabrl.estimate(
        log, KIND, discount=DISCOUNT, start="warm", confidence=0.999
    ).interval
    assert low < tabrl.evaluate(mdp, KIND, horizon=MONTHS).value("warm") < high
    assert tabrl.improve(log, discount=DISCOUNT).verdict == "better"


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
@pytest.mark.parametrize("unmarked", [1, 400])
def test_a_horizon_that_some_episodes_do_not_mark(dropped, unmarked):
    mdp = customers(0)
    frame = tabrl.collect(mdp, "uniform", episodes=2000, max_episode_steps=3, seed=0).to_frame()
    frame = frame.with_columns(terminated=pl.col("truncated") & (pl.col("episode") >= unmarked))
    frame = frame.drop("truncated", *dropped)
    with pytest.raises(InputError, match=r"horizon=3.*endings='truncated'"):
        Log.from_table(frame)
    assert Log.from_table(frame, endings="truncated").horizon is None
    found = tabrl.estimate(frame, KIND, discount=DISCOUNT, confidence=0.999, horizon=3)
    assert found.horizon == 3
    assert found.interval[0] < tabrl.evaluate(mdp, KIND, horizon=3).start_value < found.interval[1]


def test_one_step_decisions_with_a_flag_missing():
    frame = pl.DataFrame({"episode": range(50), "state": "s", "action": "a", "reward": 1})
    assert len(Log.from_table(frame.with_columns(terminated=pl.col("episode") > 0))) == 49


def test_a_horizon_that_the_discount_hides_costs_no_precision():
    mdp = customers(0)
    frame = tabrl.collect(mdp, "uniform", episodes=100, max_episode_steps=200, seed=0).to_frame()
    frame = frame.select("episode", "state", "action", "reward")
    found = tabrl.estimate(frame, KIND, discount=DISCOUNT, horizon=200)
    (low, high), truth = found.interval, tabrl.evaluate(mdp, KIND).start_value
    assert found.horizon is None and 0.9 * truth < low < truth < high < 1.1 * truth


@pytest.mark.parametrize("values", [3, 1000, 10**6])
@pytest.mark.parametrize("dropped", [["episode"], ["step"], ["episode", "step"]])
def test_other_columns_say_nothing_of_the_order(values, dropped):
    for seed in range(10):
        log = tabrl.collect(customers(1), "uniform", episodes=50, seed=seed)
        rng = np.random.default_rng(seed)
        frame = log.to_frame().drop("next_state", "behavior_prob", *dropped).with_row_index()
        others = {"id": rng.integers(values, size=len(log)), "month": rng.random(len(log))}
        assert Log.from_table(frame.with_columns(**others)).episodes == 50


def test_episodes_that_end_by_themselves_have_no_horizon():
    logs = (
        tabrl.collect(customers(1), "uniform", episodes=count, seed=count)
        for count in range(10, 500, 20)
    )
    assert {tabrl.estimate(log, KIND, discount=DISCOUNT).horizon for log in logs} == {None}


def test_a_column_that_contradicts_the_order_of_the_rows_is_named():
    frame = export(customers(1), 0, staggered=True, count=200)
    months = frame.with_columns(month=pl.format("2024-0{}", pl.col("step") + 1)).drop("step")
    with pytest.raises(InputError, match="'month' looks like one"):
        Log.from_table(months)
    for log in (
        Log.from_table(months, columns={"step": "month"}),
        Log.from_table(months.sort("month")),
    ):
        assert log.episodes == pytest.approx(Log.from_table(frame).episodes, rel=0.05)

    by_time = frame.sort("step").rename({"episode": "customer_id"}).drop("step")
    with pytest.raises(InputError, match="'customer_id' looks like one"):
        Log.from_table(by_time)
    whole = (
        tabrl.collect(customers(1), "uniform", episodes=50, seed=0)
        .to_frame()
        .drop("next_state", "step")
    )
    assert Log.from_table(whole.rename({"episode": "customer_id"})).episodes == 50


def test_an_action_in_another_case_is_not_taken_as_untried():
    with pytest.raises(InputError, match="spells 'call'"):
        tabrl.estimate(
            export(customers(1), 0, staggered=True, count=50),
            KIND | {"warm": "Call"},
            discount=DISCOUNT,
        )
