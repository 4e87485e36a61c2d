"""Measures, and the best policy within limits on them."""

import itertools
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import linprog

import tabrl
from tabrl import MDP, InputError
from tabrl.planning.constrained import solve as constrained

PAVEMENT = Path(__file__).parents[1] / "model/tables/pavement.csv"
SHARES = [0.2, 0.3, 0.25, 0.15, 0.1]
NAMES = ["reward", "first", "second"]


@pytest.fixture(scope="module")
def pavement():
    return MDP.from_table(PAVEMENT, measures=["deficient"], discount=1)


def model(text, **options):
    header = "state,action,next_state,probability,cost,risk\n"
    frame = pl.read_csv((header + text.replace(" ", "\n")).encode())
    return MDP.from_table(frame, measures=["risk"], **options)


def test_a_service_level_in_the_long_run(pavement):
    assert tabrl.solve(pavement, average=True).start_value == pytest.approx(3.457095, abs=5e-7)
    best = tabrl.solve(pavement, average=True, limits={"deficient": 0.002})
    assert best.start_value == pytest.approx(3.476545, abs=5e-7)
    assert best.measures == pytest.approx({"cost": best.start_value, "deficient": 0.002})
    assert best.prices["deficient"] == pytest.approx(79.909, abs=5e-4)
    assert best.start_value - 1e-8 < best.bound <= best.start_value + 1e-9
    assert list(best.random_choices) == ["fair"]
    assert best.policy["fair"]["overlay"] == pytest.approx(0.0598, abs=5e-5)
    assert "In 'fair', choose at random" in repr(best)
    assert best.shares[3:].sum() == pytest.approx(0.002)


def test_a_budget_for_each_year(pavement):
    best = tabrl.solve(
        pavement.with_start(SHARES), horizon=10, objective="deficient", step_limits={"cost": 10}
    )
    assert best.start_value / 10 == pytest.approx(0.129050, abs=5e-7)
    assert best.step_measures["cost"].max() == pytest.approx(10)
    assert best.shares[0] == pytest.approx(SHARES)
    table = best.by_step()
    assert table["deficient"].to_numpy() == pytest.approx(table["in poor"] + table["in failed"])
    assert best.step_prices["cost"][-1] == 0 < best.step_prices["cost"][0]


def test_a_limit_that_cannot_be_met_gets_the_nearest(pavement):
    least = tabrl.solve(pavement, average=True, objective="deficient").start_value
    with pytest.raises(InputError, match="nearest that can be met is deficient at most") as caught:
        tabrl.solve(pavement, average=True, limits={"deficient": -1})
    nearest = float(str(caught.value).split()[-1].rstrip("."))
    assert nearest == pytest.approx(least, abs=1e-6)
    best = tabrl.solve(pavement, average=True, limits={"deficient": nearest})
    assert best.measures["deficient"] <= nearest + 1e-9
    with pytest.raises(InputError, match="met is cost at most 4 at each step"):
        tabrl.solve(pavement.with_start("failed"), horizon=3, step_limits={"cost": 1})


def random_model(seed, states, discount):
    """Return a model with two actions and two measures, and its probabilities and amounts."""
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(states + 1), (states, 2))
    amounts = rng.normal(size=(states, 2, 3)).round(1)
    if discount != 1 or seed % 2:
        P[..., -1] = 0  # it never ends
        P /= P.sum(axis=2, keepdims=True)
    s, a, to = np.nonzero(P)
    columns = {"state": s, "action": a, "next_state": to, "probability": P[s, a, to]}
    columns |= dict(zip(NAMES, amounts[s, a].T))
    terminal = [states] if P[..., -1].any() else []
    mdp = MDP.from_table(columns, discount=discount, measures=NAMES[1:], start=0, terminal=terminal)
    return mdp, P[..., :-1], amounts


def best_mixture(objective, limited, levels):
    """Return the best mean of some policies' totals, or None if no mean is within the limits."""
    ones = np.ones((1, len(objective)))
    result = linprog(-objective, limited, levels, ones, [1])
    return -result.fun if result.success else None


def check(mdp, expected, **keywords):
    if expected is None:
        with pytest.raises(InputError, match="nearest"):
            tabrl.solve(mdp, **keywords)
        return None
    best = tabrl.solve(mdp, **keywords)
    assert best.start_value == pytest.approx(expected, abs=1e-6)
    assert expected - 1e-7 <= best.bound <= expected + 1e-5
    return best


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.95, 1]), st.floats(-0.1, 1), st.floats(0, 1))
def test_limits_agree_with_every_mixture_of_policies(seed, discount, first, second):
    mdp, P, amounts = random_model(seed, 3, discount)
    average = discount == 1 and not mdp.terminal
    totals = []
    for choice in itertools.product(range(2), repeat=3):
        chain = P[range(3), choice]
        if average:
            visits = np.linalg.matrix_power(chain, 4096)[0]
        else:
            visits = np.linalg.inv(np.eye(3) - discount * chain)[0]
        totals.append(visits @ amounts[range(3), choice])
    reward, one, two = np.transpose(totals)
    most = one.min() + (first + 1e-3) * np.ptp(one)
    low, high = two.min() + np.array([second / 2, 0.6 + second / 2]) * np.ptp(two) + [-1e-3, 1e-3]

    expected = best_mixture(reward, [one, two, -two], [most, high, -low])
    best = check(mdp, expected, average=average, limits={"first": most, "second": (low, high)})
    if best is not None:
        assert best.measures["first"] <= most + 1e-7
        assert low - 1e-7 <= best.measures["second"] <= high + 1e-7


@settings(max_examples=16)
@given(st.integers(0, 10**6), st.sampled_from([0.8, 1]), st.floats(-0.3, 1), st.booleans())
def test_limits_over_a_horizon_agree_with_every_mixture(seed, discount, level, by_step):
    mdp, P, amounts = random_model(seed, 2, discount)
    final = np.array([1.0, -2.0, 3.0])[: len(mdp.states)]
    totals = []
    for plan in np.reshape(list(itertools.product(range(2), repeat=6)), (-1, 3, 2)):
        share = np.array([1.0, 0.0])
        steps = []
        for choice in plan:
            steps.append(share @ amounts[range(2), choice])
            share = share @ P[range(2), choice]
        reward, one, _ = discount ** np.arange(3) @ steps
        reward += discount**3 * (share @ final[:2] + (1 - share.sum()) * final[-1])
        totals.append([reward, one, *np.array(steps)[:, 2]])
    reward, *limited = np.transpose(totals)

    level += 1e-3
    levels = [level, level, 1.05, level + 0.5]
    count = 4 if by_step else 1
    expected = best_mixture(reward, limited[:count], levels[:count])
    step_limits = {"second": levels[1:]} if by_step else None
    keywords = {"horizon": 3, "terminal_values": final, "limits": {"first": level}}
    check(mdp, expected, step_limits=step_limits, **keywords)
    with patch.multiple(constrained, SMALL_FLOWS=0, MOST_OUTCOMES_IN_FLOWS=0):  # as if large
        check(mdp, expected, step_limits=step_limits, **keywords)


def test_waiting_for_ever_is_no_way_to_meet_a_limit():
    mdp = model(
        "s,wait,s,1,1,0 s,dash,end,1,1,1 s,walk,end,1,5,0.2", discount=1, start="s", terminal="end"
    )
    best = tabrl.solve(mdp, limits={"risk": 0.6})
    assert best.start_value == pytest.approx(3)
    assert best.prices["risk"] == pytest.approx(5)
    with pytest.raises(InputError, match=r"risk at most 0\.2\."):
        tabrl.solve(mdp, limits={"risk": 0.1})


def test_a_choice_between_loops_is_made_on_the_way_or_refused():
    fork = "s,left,a,1,0,0 s,right,b,1,0,0 a,stay,a,1,1,1 b,stay,b,1,3,0"
    best = tabrl.solve(model(fork, discount=1, start="s"), average=True, limits={"risk": 0.25})
    assert best.policy["s"] == pytest.approx({"left": 0.25, "right": 0.75})
    assert best.start_value == pytest.approx(2.5)
    one_way = model("a,stay,a,1,1,1 a,go,b,1,0,0 b,stay,b,1,3,0", discount=1, start="a")
    with pytest.raises(InputError, match=r"worth 2\.5, tosses a coin once"):
        tabrl.solve(one_way, average=True, limits={"risk": 0.25})


def test_a_state_that_only_adds_to_a_measure_is_not_terminal():
    text = "ill,treat,well,1,100,0 ill,wait,ill,1,1,0.5 well,wait,well,1,0,1"
    mdp = model(text, discount=0.5, start="ill")
    assert tabrl.solve(mdp).measures == pytest.approx({"cost": 2, "risk": 1})
    assert tabrl.evaluate(mdp, {"ill": "treat"}).measures == pytest.approx({"cost": 100, "risk": 1})
    with pytest.raises(InputError, match="named as terminal, yet has some risk"):
        model(text, discount=0.5, terminal="well")


def test_the_objective_can_be_maximised(pavement):
    worst = tabrl.solve(pavement, average=True, objective="deficient", maximize=True)
    assert worst.measures["deficient"] == pytest.approx(1)
    assert tabrl.solve(pavement.only("deficient"), average=True).start_value < 0.002


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"limits": {"deficent": 1}}, "Did you mean 'deficient'"),
        ({"objective": "safety"}, "counts only 'cost', 'deficient'"),
        ({"limits": 0.1}, "mapping"),
        ({"limits": {"cost": (5, 4)}}, "lower first"),
        ({"limits": {"cost": float("nan")}}, "finite number"),
        ({"step_limits": {"cost": 1}}, "Give horizon="),
        ({"step_limits": {"cost": [1, 2]}, "horizon": 3, "average": False}, "lists 2 limits"),
        ({"limits": {"cost": 9}, "epsilon": 0.1}, "epsilon cannot be combined"),
        ({"step_limits": {"cost": 9}, "horizon": 10**5, "average": False}, "too large"),
    ],
)
def test_bad_limits(pavement, keywords, message):
    with pytest.raises(InputError, match=message):
        tabrl.solve(pavement, **{"average": True} | keywords)


def test_measures_and_limited_solutions_are_saved(pavement, tmp_path):
    best = tabrl.solve(pavement, average=True, limits={"deficient": 0.002})
    assert repr(tabrl.load(best.save(tmp_path / "best.tabrl"))) == repr(best)
    again = MDP.from_table(pavement.save(tmp_path / "m.csv"), measures="deficient", discount=1)
    followed = tabrl.evaluate(again, best.save(tmp_path / "best.csv"), average=True)
    assert followed.measures == pytest.approx(best.measures)
