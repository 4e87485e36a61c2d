"""Roll-outs of rules on simulators, against exact values."""

import functools
import json
import math
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import scipy.stats

import tabrl
from tabrl import InputError
from tabrl._core import statistics
from tabrl.cli.main import run
from tabrl.learning.scoring import streams

ROOM = 12
DEMAND = 5  # from 0 to one less


def cost_of(stock, order, demand):
    return 6.0 * (order > 0) + 0.5 * stock + 4 * max(demand - stock - order, 0)


def reset(rng):
    return (0,)


def step(state, order, rng):
    [stock] = state
    demand = rng.integers(0, DEMAND)
    for _ in range(order):  # so that policies draw different amounts
        rng.random()
    cost = 6.0 * (order > 0) + 0.5 * stock + 4 * max(demand - stock - order, 0)
    return (max(stock + order - demand, 0),), cost, False


def fits(state, order):
    return state[0] + order <= ROOM


def reorder(state, s, S=8):
    return S - state[0] if state[0] <= s else 0


def outcomes(state, order):
    [stock] = state
    return [
        (1 / DEMAND, (max(stock + order - demand, 0),), cost_of(stock, order, demand))
        for demand in range(DEMAND)
    ]


SHOP = tabrl.Simulator(reset, step, ROOM + 1, legal=fits, discount=0.9, in_costs=True)
BRIEF = {"episodes": 50, "max_episode_steps": 40, "seed": 0}


@functools.cache
def exact(s, S, average=False):
    """Solve the rule's equations directly."""
    chain = np.zeros((ROOM + 1, ROOM + 1))
    cost = np.zeros(ROOM + 1)
    for stock in range(ROOM + 1):
        for chance, [after], paid in outcomes((stock,), reorder((stock,), s, S)):
            chain[stock, after] += chance
            cost[stock] += chance * paid
    if average:
        return (np.linalg.matrix_power(chain, 4096) @ cost)[0]
    return np.linalg.solve(np.eye(ROOM + 1) - 0.9 * chain, cost)[0]


def at(s, S=8):
    return functools.partial(reorder, s=s, S=S)


class InPython:
    """A policy that cannot be compiled."""

    def __init__(self, function):
        self.act = lambda state: function(state)

    def __call__(self, state):
        return self.act(state)


@pytest.mark.parametrize("average", [False, True])
def test_a_grid_finds_the_best_rule_and_covers_every_gap(average):
    grid = [{"s": s, "S": range(s + 1, ROOM + 1)} for s in range(4)]
    result = tabrl.rollout(
        SHOP, reorder, grid=grid, average=average, episodes=3000, max_episode_steps=200, seed=0
    )
    table = result.to_frame()
    truth = np.array([exact(s, S, average) for s, S in zip(table["s"], table["S"])])
    assert len(table) == 12 + 11 + 10 + 9
    assert truth[0] == truth.min() == exact(**result.best_parameters, average=average)
    assert (table["gap_low"].to_numpy() <= truth - truth[0]).all()
    assert (truth - truth[0] <= table["gap_high"].to_numpy()).all()
    low, high = result.fresh.interval
    assert abs(result.fresh.value - truth[0]) < high - low
    assert result.fresh.value != result[result.best].value
    assert not any(each.notes for each in result.rollouts)


@pytest.mark.parametrize("average", [False, True])
def test_the_numbers_do_not_depend_on_how_they_are_played(average):
    play = functools.partial(tabrl.rollout, average=average, **BRIEF)
    alone = play(SHOP, at(2), threads=1)
    table = {(stock,): reorder((stock,), 2) for stock in range(ROOM + 1)}
    others = [
        play(SHOP, at(2), threads=3),
        play(SHOP, reorder, grid={"s": [1, 2]})["reorder(s=2)"],
        play(SHOP, InPython(at(2))),
        play(SHOP, table),
        play(replace(SHOP, compiled=False), at(2)),
    ]
    for other in others:
        assert other.returns.tolist() == alone.returns.tolist()
        assert other.cut_episodes == alone.cut_episodes == (0 if average else 50)


def test_policies_that_draw_differently_meet_the_same_demands():
    def demands(policy):
        seen = []

        def recording(state, order, rng):
            seen.append(rng.random())
            return step(state, order, rng)

        tabrl.rollout(replace(SHOP, step=recording, compiled=False), policy, **BRIEF)
        return np.reshape(seen, (50, 40))

    first = demands(at(0))
    assert (first == demands(at(3, 12))).all()
    assert (first == demands("uniform")).all()
    assert len(np.unique(first)) == first.size
    for one, other in (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.1


def test_the_draws_of_a_step_are_independent():
    [key] = streams.episode_keys(0, 1)
    stream = streams.Stream(key)
    draws = np.empty((40_000, 6))
    with np.errstate(over="ignore"):
        for time, row in enumerate(draws):
            streams.move_to(stream.state, key, time)
            stream.generator.random(out=row)
    for first in range(3):
        counts, _ = np.histogramdd(draws[:, first : first + 4], 7, [(0, 1)] * 4)
        assert scipy.stats.chisquare(counts.ravel()).pvalue > 0.001
    # A small state would show in the generator's own recurrence.
    assert scipy.stats.kstest(draws[:, :3] @ [9, 1, -1] % 1, "uniform").pvalue > 0.001


def test_paired_intervals_cover_and_are_narrower():
    truth = exact(1, 8) - exact(2, 8)
    both = {"policies": {"a": at(1), "b": at(2)}, "max_episode_steps": 150, "seed": 0}
    result = tabrl.rollout(SHOP, episodes=100 * 400, **both)
    pairs = zip(*(each.returns.reshape(400, 100) for each in result.rollouts))
    intervals = [statistics.mean_difference(*pair) for pair in pairs]
    assert 0.94 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.995
    _, low, high = result.difference("a", "b")
    assert high - low < math.hypot(*(np.ptp(each.interval) for each in result.rollouts)) / 1.3


@pytest.mark.parametrize("chance", [0.001, 0.003, 0.01, 0.05])
def test_paired_intervals_cover_when_policies_seldom_differ(chance):
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(500):
        shared = 1.0 * (rng.random(500) < 0.5)
        _, low, high = statistics.mean_difference(shared + (rng.random(500) < chance), shared)
        covered += low <= chance <= high
    assert covered / 500 >= 0.94


def test_an_average_that_has_not_settled_says_so():
    filling = replace(SHOP, step=lambda state, _, rng: (state, rng.random(), False), compiled=False)
    assert not tabrl.rollout(filling, at(0), average=True, **BRIEF).notes
    ageing = replace(filling, step=lambda s, _, rng: ((s[0] + 1,), s[0], False), legal=None)
    result = tabrl.rollout(ageing, lambda _: 0, average=True, warm_up=10, **BRIEF)
    assert result.value == np.mean(range(10, 40))
    assert "moves from 17 to 32" in result.notes[0]


def test_a_fault_is_explained_as_it_is_in_python():
    with pytest.raises(InputError, match=r"^reorder\(s=1, S=13\): The policy takes 13 in state"):
        tabrl.rollout(SHOP, reorder, grid={"s": 1, "S": [12, 13]}, **BRIEF)


def test_a_function_that_compiling_would_change_is_called_in_python():
    def overflowing(state):
        return 3 if 10 ** (state[0] + 19) > 10**18 * 9 and state[0] < 3 else 0

    result = tabrl.rollout(SHOP, overflowing, **BRIEF)
    in_python = tabrl.rollout(SHOP, InPython(overflowing), **BRIEF)
    assert result.returns.tolist() == in_python.returns.tolist()
    assert "called in Python" in result.notes[0]


def test_a_random_policy_function_still_works():
    def dithering(state):
        return {0: 0.5, 8: 0.5} if state[0] == 0 else 0

    result = tabrl.rollout(SHOP, dithering, episodes=4000, max_episode_steps=1, seed=0)
    assert result.value == pytest.approx((4 * 2 + 6) / 2, abs=0.2)
    assert "returns probabilities" in result.notes[0]


NAMES = ["wait", "sell"]


def test_named_actions_floats_and_endings():
    def offer(state, action, rng):
        price, day = state
        return (rng.random(), day + 1), price * action, action == 1

    def sell_above(state, *, least):
        return "sell" if state[0] > least else NAMES[0]

    house = tabrl.Simulator(
        lambda rng: (rng.random(), 0),
        offer,
        NAMES,
        legal=lambda state, action: action == 1 or state[1] < 1,  # it must be sold on day 1
        discount=1,
    )
    result = tabrl.rollout(
        house, sell_above, grid={"least": [0, 0.5, 0.9]}, episodes=20_000, seed=0
    )
    assert result.best == "sell_above(least=0.5)"
    for [least], each in zip(map(dict.values, result.parameters), result.rollouts):
        assert each.value == pytest.approx((1 - least**2) / 2 + least / 2, abs=0.008)
        assert (each.notes, each.cut_episodes) == ((), 0)
    in_python = InPython(functools.partial(sell_above, least=0.5))
    first = tabrl.rollout(house, in_python, episodes=100, seed=0).returns
    assert first.tolist() == result[result.best].returns[:100].tolist()
    with pytest.raises(InputError, match="tasks that go on"):
        tabrl.rollout(house, sell_above, grid={"least": 0.5}, average=True)


@pytest.mark.parametrize("live", [False, True])
def test_models_and_environments_share_their_draws_too(live):
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=1000)
    lake = tabrl.MDP.from_gymnasium(env, discount=0.95)
    best = tabrl.solve(lake)

    def careless(state):
        return 2 if state == 14 else best.policy[state]

    policies = {"best": best, "careless": careless}
    result = tabrl.rollout(env if live else lake, policies=policies, discount=0.95, seed=0)
    _, low, high = result.difference("best", "careless")
    assert low < best.start_value - tabrl.evaluate(lake, careless).start_value < high
    assert np.corrcoef(*(each.returns for each in result.rollouts))[0, 1] > 0.4  # apart, 0 ± 0.03
    assert not result["best"].notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": reorder}, "needs values of 's'"),
        ({"policy": reorder, "grid": {"s": 1, "SS": 2}}, "parameter 'SS'"),
        ({"policy": reorder, "grid": {"s": range(200), "S": range(200)}}, "more than 10,000"),
        ({"policy": {"a": at(1)}}, "policies="),
        ({"policies": [at(1)]}, "must name"),
        ({"policy": at(1), "policies": {"a": at(1)}}, "not both"),
        ({"policy": at(1), "average": True, "discount": 0.9}, "not both"),
        ({"policy": at(1), "warm_up": 5}, "is for average"),
        ({"policy": at(1), "average": True, "warm_up": 10_000}, "fewer than two"),
    ],
)
def test_what_makes_no_sense_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        tabrl.rollout(SHOP, **arguments)


def test_the_command_line_tunes_a_rule_and_saves_the_result(tmp_path, capsys):
    shop = f"{__file__}:SHOP"
    out = tmp_path / "tuned.tabrl"
    grids = ["--grid", "s=0..1,S=[7,8]", "--grid", "s=2,S=9"]
    options = ["--episodes", "50", "--max-episode-steps", "40", "--json", "--out", str(out)]
    options += ["--plot", str(tmp_path / "gaps.png")]
    assert run(["rollout", shop, f"{__file__}:reorder", "uniform", *grids, *options]) == 0
    printed = json.loads(capsys.readouterr().out)
    saved = tabrl.load(out)
    assert printed["policies"] == saved.to_frame().to_dicts()
    assert len(saved.labels) == 6
    assert saved["reorder(s=2, S=9)"].value == tabrl.rollout(SHOP, at(2, 9), **BRIEF).value
    assert run(["rollout", shop, f"{__file__}:reorder", "--grid", "s=0.5..2"]) == 2
    assert "whole numbers" in capsys.readouterr().err


def test_a_model_that_outlasts_its_environment_gives_the_value_within_the_limit():
    endless = replace(tabrl.MDP.from_arrays([[[1.0]]], [1.0], discount=0.5), time_limit=3)
    longer = tabrl.rollout(endless, "uniform", episodes=2, max_episode_steps=5)
    assert longer.value == 1 + 1 / 2 + 1 / 4 + 1 / 8 + 1 / 16
    assert "Within those steps the value is 1.75." in longer.notes[0]
    within = tabrl.rollout(endless, "uniform", episodes=2, max_episode_steps=3)
    assert (within.value, within.notes) == (1.75, ())
