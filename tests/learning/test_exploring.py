"""The default learner finds a large reward that a small one hides."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given, strategies as st

import tabrl

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "hidden_rewards.py"
tasks = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
HIDDEN = tasks.TUNED | tasks.HELD_OUT
END = tasks.END


def assert_near_the_best(mdp, source=None, runs=10):
    losses = tasks.losses(mdp, mdp if source is None else source, runs)
    assert np.mean(losses <= 0.02) >= 0.9


def rainy_taxi():
    return tabrl.MDP.from_gymnasium(gymnasium.make("Taxi-v4", is_rainy=True), discount=0.99)


@pytest.mark.parametrize("name", HIDDEN)
def test_a_small_reward_does_not_end_the_search(name):
    assert_near_the_best(HIDDEN[name]())


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1"])
def test_the_search_leaves_enough_steps_for_the_usual_tasks(name):
    assert_near_the_best(tabrl.MDP.from_gymnasium(name, discount=0.99))


@pytest.mark.parametrize("fine", [-10, -1e6])
def test_a_large_fine_does_not_blur_small_differences(fine):
    taxi = rainy_taxi()
    reward = np.where(taxi.reward == -10, fine, taxi.reward)
    assert_near_the_best(replace(taxi, reward=reward, outcome_reward=None))


def test_it_explores_an_environment_with_a_time_limit():
    river = tasks.river_swim(20)
    assert_near_the_best(river, tasks.as_environment(river), runs=2)


def test_it_explores_a_simulator_in_costs():
    workshop = tasks.workshop()
    assert_near_the_best(workshop, tasks.as_simulator(workshop))


def test_only_a_trap_makes_it_cut_an_episode_and_only_where_steps_are_scarce():
    careers, river = tasks.careers(), tasks.river_swim()
    assert tabrl.learn(careers, steps=50_000, seed=0).episodes > 500
    assert tabrl.learn(careers, tabrl.ModelBased(exploring=0), steps=50_000, seed=0).episodes == 5
    assert tabrl.learn(careers, episodes=5, seed=0).steps == 50_000
    assert tabrl.learn(river, steps=50_000, seed=0).episodes == 5


def test_without_exploring_it_earns_more_as_it_learns():
    cliff = tabrl.problems.cliff_walking()
    thrifty = tabrl.learn(cliff, tabrl.ModelBased(exploring=0), steps=50_000, seed=0)
    assert thrifty.loss == 0
    assert (thrifty.reward_per_step[50:] == -1).all()
    assert tabrl.learn(cliff, steps=50_000, seed=0).reward_per_step[50:].mean() < -2


@pytest.mark.parametrize("unit", ["steps", "episodes"])
@pytest.mark.parametrize("budget", [5000, 6000, 7000, 8000])
def test_the_curve_ends_at_what_the_policy_earns_whatever_the_budget(unit, budget):
    cliff = tabrl.problems.cliff_walking()
    result = tabrl.learn(cliff, tabrl.ModelBased(optimism=0), seed=0, **{unit: budget})
    assert (result.returns[-budget // 100 :] == -13).all()


def test_a_dead_end_at_discount_1_is_avoided():
    def outcomes(state, action):
        if state == "stuck":
            yield 1, "stuck", 1
        elif action == "road":
            yield 1, END, 5
        else:
            yield 0.9, END, 1
            yield 0.1, "stuck", 1

    mdp = tasks.episodic("home", ["road", "shortcut"], outcomes, discount=1, in_costs=True)
    result = tabrl.learn(mdp, steps=30_000, seed=0)
    assert result.start_value == 5
    assert result.value("home") == pytest.approx(5)


def test_a_loop_that_pays_only_by_luck_is_left():
    def outcomes(state, action):
        if action == "leave":
            yield 1, END, 10
        else:
            yield 0.5, state, 1
            yield 0.5, state, -1

    mdp = tasks.episodic(0, ["leave", *range(8)], outcomes, discount=1)
    assert (tabrl.learn(mdp, steps=20_000, runs=10, seed=0).start_value == 10).all()


def test_a_state_in_which_it_never_acted_is_no_free_way_out():
    """The time limit hides what lies beyond the third state, which is nearer than the goal is."""

    def outcomes(state, action):
        if action == "goal" and state == 0:
            yield 1, END, 10
        else:
            yield 1, min(state + 1, 5), 1

    mdp = tasks.episodic(0, ["goal", "on"], outcomes, discount=0.99, in_costs=True)
    assert tabrl.learn(mdp, steps=1000, max_episode_steps=3, seed=0).policy[0] == "goal"


def test_steps_whose_cost_is_lost_in_noise_are_still_saved():
    def outcomes(state, action):
        onward = max(state + action, 0)
        for noise in -1, 1:
            yield 0.5, END if onward == 20 else onward, 10 * (onward == 20) - 0.01 + noise

    corridor = tasks.episodic(0, [-1, 0, 1], outcomes, discount=1)
    result = tabrl.learn(corridor, steps=20_000, runs=10, seed=0)
    np.testing.assert_allclose(result.start_value, 9.8)


@given(
    seed=st.integers(0, 10**6),
    discount=st.sampled_from([0, 0.5, 0.99, 1 - 1e-12, 1]),
    steps=st.sampled_from([1, 30, 3000]),
    optimism=st.sampled_from([0, 1]),
)
def test_any_counts_give_a_policy_over_tried_actions(seed, discount, steps, optimism):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(6, 0.05), (6, 3))
    R = rng.choice([-1, 0, 1], (6, 3)) * 10.0 ** rng.integers(-9, 10, (6, 3))
    R[5] = 0
    mdp = tabrl.MDP.from_arrays(P, R, discount=discount, layout="state-first", terminal=[5])
    result = tabrl.learn(mdp, tabrl.ModelBased(optimism=optimism), steps=steps, seed=seed)
    assert result.tries.sum() == steps
    assert np.isfinite(result.pair_values).all()
    tries_of_the_choice = (result.tries * result.policy.probabilities).sum(axis=1)
    assert ((tries_of_the_choice > 0) == result.tries.any(axis=1)).all()
