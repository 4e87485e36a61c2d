"""Draws of a model and the variation of a total, against closed forms and known answers."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import tabrl
from tabrl import MDP, InputError
from tabrl._core import resources
from tabrl.uncertainty import draws

EXAMPLES = Path(__file__).parents[2] / "examples"
SHARES = {"excellent": 0.2, "good": 0.3, "fair": 0.25, "poor": 0.15, "failed": 0.1}


def counted(rows, discount=1):
    columns = ["state", "action", "next_state", "count", "reward"]
    frame = pl.DataFrame(rows, columns, orient="row")
    ends = sorted(set(frame["next_state"]) - set(frame["state"]))
    return MDP.from_table(frame, discount=discount, start=rows[0][0], terminal=ends)


def pavement():
    table = Path(__file__).parent / "tables/pavement_counts.csv"
    return MDP.from_table(table, discount=0.96, start=SHARES)


def machine(name="maintenance_counts.csv"):
    return MDP.from_table(EXAMPLES / name, discount=0.95, start="good")


BET = [("s", "bet", "won", 6, 1), ("s", "bet", "lost", 4, 0), ("s", "pass", "lost", 9, 0.5)]


def test_one_bet_has_the_beta_distribution():
    doubts = tabrl.sensitivity(counted(BET), draws=40_000)
    chance = stats.beta(6, 4)
    regret = chance.expect(lambda p: 0.5 - p, ub=0.5)
    assert doubts.interval == pytest.approx(chance.interval(0.95), abs=0.01)
    assert doubts.optimal_share == pytest.approx(chance.sf(0.5), abs=0.01)
    assert doubts.action_shares("s")["pass"] == pytest.approx(1 - doubts.optimal_share)
    assert doubts.information_value == pytest.approx(regret, rel=0.04)
    assert doubts.worth_observing == [("s", "bet")]
    assert doubts.draws.variance.sum() == pytest.approx(chance.var(), rel=0.04)


def test_with_a_second_policy_the_interval_is_for_the_saving():
    doubts = tabrl.sensitivity(counted(BET), baseline={"s": "pass"})
    assert doubts.saving == pytest.approx(0.1)
    assert doubts.interval == pytest.approx(np.subtract(doubts.value_interval, 0.5))


def test_the_known_answers():
    assert tabrl.sensitivity(machine()).interval == pytest.approx((659, 1108), rel=0.01)
    doubts = tabrl.sensitivity(pavement(), draws=200_000)
    assert doubts.start_value == pytest.approx(137.927, abs=1e-3)
    assert doubts.interval == pytest.approx((112, 185), abs=1)
    assert doubts.optimal_share == pytest.approx(0.545, abs=0.004)
    assert doubts.information_value == pytest.approx(0.72, abs=0.02)


def test_draws_depend_on_the_seed_and_not_on_the_cores(monkeypatch):
    first = tabrl.sensitivity(pavement(), seed=1).draws
    monkeypatch.setattr(resources, "thread_count", lambda _: 1)
    assert (tabrl.sensitivity(pavement(), seed=1).draws.advice == first.advice).all()
    assert tabrl.sensitivity(pavement(), seed=2).draws.advice[0] != first.advice[0]


@pytest.mark.parametrize("average", [False, True])
def test_the_kernel_agrees_with_the_solver(average, monkeypatch):
    options = {"average": average, "baseline": "uniform", "draws": 30}
    compiled = tabrl.sensitivity(pavement(), **options).draws
    monkeypatch.setattr(draws, "LARGEST_SMALL", 0)
    solved = tabrl.sensitivity(pavement(), **options).draws
    for name, value in vars(solved).items():
        assert getattr(compiled, name) == pytest.approx(value, rel=1e-5, abs=1e-7), name


def test_a_draw_in_which_staying_for_free_is_best():
    rows = [("s", "bet", "won", 6, 1), ("s", "bet", "lost", 4, -1), ("s", "wait", "s", 9, 0)]
    doubts = tabrl.sensitivity(counted(rows), draws=60)
    assert doubts.optimal_share == np.mean(doubts.draws.advice > 0) < 1
    assert doubts.draws.best == pytest.approx(np.maximum(doubts.draws.advice, 0))


def test_a_draw_with_a_loop_that_gains_is_refused():
    rows = [("s", "bet", "s", 4, 1), ("s", "bet", "t", 6, -1), ("t", "back", "s", 1, 0)]
    with pytest.raises(InputError, match="Some models that fit"):
        tabrl.sensitivity(counted([*rows, ("s", "stop", "end", 1, 0)]), draws=60)


def test_the_mean_of_a_logged_reward_is_in_doubt():
    reward = np.random.default_rng(0).normal(size=400)
    rows = pl.DataFrame({"state": "s", "action": "a", "reward": reward})
    mdp = MDP.from_log(tabrl.Log.from_table(rows, one_step=True), discount=1)
    expected = stats.norm(reward.mean(), stats.sem(reward)).interval(0.95)
    assert tabrl.sensitivity(mdp).interval == pytest.approx(expected, abs=0.005)


def test_draws_need_counts():
    with pytest.raises(InputError, match="'count'"):
        tabrl.sensitivity(machine("maintenance.csv"), draws=100)


def test_a_saved_result_opens_whole(tmp_path):
    doubts = tabrl.sensitivity(machine(), baseline="uniform", over=6)
    assert str(tabrl.load(doubts.save(tmp_path / "doubts.tabrl"))) == str(doubts)


def test_a_total_too_long_to_simulate_does_not_hide_the_rest():
    printed = str(tabrl.sensitivity(machine("maintenance.csv").with_discount(0.999999)))
    assert "variation of the total is left out" in printed
    assert "cost of service in worn" in printed


def test_two_years_of_maintenance():
    spread = tabrl.sensitivity(machine("maintenance.csv"), over=24).variation
    assert spread.std == pytest.approx(420.74, abs=0.005)
    assert spread.percentile(95) == 1750
    assert spread.episodes is None


@pytest.mark.parametrize("policy", [None, "uniform"])
def test_the_listed_totals_have_the_mean_and_variance_of_the_recursion(policy):
    mdp = machine("maintenance.csv").with_start(None)
    spread = tabrl.variation(mdp, policy, horizon=6)
    assert spread.chances @ spread.totals == pytest.approx(spread.mean)
    assert spread.chances @ (spread.totals - spread.mean) ** 2 == pytest.approx(spread.std**2)


def test_the_wait_for_a_success_is_geometric():
    spread = tabrl.variation(counted([("s", "try", "s", 4, 1), ("s", "try", "end", 1, 1)]))
    wait = stats.geom(0.2)
    assert spread.std == pytest.approx(wait.std())
    assert [spread.percentile(p) for p in (25, 50, 95)] == list(wait.ppf([0.25, 0.5, 0.95]))


def test_a_simulated_horizon_policy_has_the_exact_spread():
    spread = tabrl.variation(machine("maintenance.csv"), horizon=40)
    assert spread.episodes
    assert spread.chances @ spread.totals == pytest.approx(spread.mean, rel=0.01)
    simulated = np.sqrt(spread.chances @ (spread.totals - spread.mean) ** 2)
    assert simulated == pytest.approx(spread.std, rel=0.01)
