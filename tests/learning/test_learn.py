"""What ``learn`` promises whatever the method: budgets, seeds, curves, schedules and errors."""

import _thread
import threading

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from recorded import close

import tabrl
from tabrl import MDP, InputError, QLearning, learn, problems
from tabrl._jit import primitives
from tabrl.learning.methods import METHODS
from tabrl.learning.runner import batch, curves

CLIFF = problems.cliff_walking()
LOOP = MDP.from_arrays([[[1.0]]], [1.0], discount=0.9)
EPISODIC = {name: method for name, method in METHODS.items() if not method.continuing}


def bandit(means, **options):
    rows = [(0, action, 1, 1.0, mean) for action, mean in enumerate(means)]
    return table(rows, start=0, terminal=[1], **options)


def table(rows, unit="reward", **options):
    import polars as pl

    frame = pl.DataFrame(rows, ["state", "action", "next_state", "probability", unit], orient="row")
    return MDP.from_table(frame, **{"discount": 1} | options)


@pytest.mark.parametrize("name", EPISODIC)
def test_a_cut_episode_is_never_scored_as_an_ended_one(name):
    result = learn(LOOP, EPISODIC[name](), steps=3_000_000, max_episode_steps=5, seed=0)
    # Scored as ended, the value would be 4.1. A plain average's error falls only as steps^-0.26.
    averages_from_the_start = "monte-carlo" in name
    assert result.values[0] == pytest.approx(10, abs=0.3 if averages_from_the_start else 1e-3)


@pytest.mark.parametrize("name", [name for name, method in EPISODIC.items() if method.controls])
def test_every_control_method_minimises_costs_over_legal_actions(name):
    rows = [
        ("a", "dear", "b", 1.0, 5),
        ("a", "cheap", "b", 1.0, 1),
        ("b", "only", "a", 0.5, 1),
        ("b", "only", "z", 0.5, 3),
    ]
    mdp = table(rows, "cost", start="a", terminal=["z"], discount=0.9)
    result = learn(mdp, EPISODIC[name](), steps=100_000, seed=0)
    assert result.start_value == pytest.approx(tabrl.solve(mdp).start_value, rel=0.02)
    assert result.values[0] == pytest.approx(result.start_value, rel=0.6)
    assert result.returns.min() >= 4
    assert result.q is None or result.q[0].argmin() == mdp.actions.index("cheap")


@pytest.mark.parametrize("method", [tabrl.DifferentialSarsa(), tabrl.DifferentialQLearning()])
def test_differential_methods_near_the_best_gain(method):
    queue = problems.access_control()
    result = learn(queue, method, steps=1_000_000, seed=0)
    assert result.start_value > 0.99 * tabrl.solve(queue, average=True).start_value
    assert result.gain == pytest.approx(2.7, abs=0.15)


@pytest.mark.parametrize(
    "method", [QLearning(), tabrl.DynaQ(), tabrl.ModelBased(), tabrl.SarsaLambda()]
)
def test_a_run_depends_on_the_seed_and_its_number_alone(method):
    lake = MDP.from_gymnasium("FrozenLake-v1", discount=0.9)
    many = learn(lake, method, episodes=300, runs=70, seed=3, threads=1)
    for other, rows in [
        (learn(lake, method, episodes=300, runs=70, seed=3, threads=3), slice(None)),
        (learn(lake, method, episodes=300, runs=2, first_run=5, seed=3), slice(5, 7)),
        (
            learn(lake, method, episodes=300, runs=3, seed=3, checkpoints=7, watch=lambda *_: None),
            slice(3),
        ),
        (learn(lake, method, episodes=300, seed=3), 0),
    ]:
        np.testing.assert_array_equal(other.q, many.q[rows])
        np.testing.assert_array_equal(other.lengths, many.lengths[rows])
    assert len(np.unique(many.lengths, axis=0)) == 70


def test_a_fresh_table_learns_because_ties_break_at_random():
    lake = MDP.from_gymnasium("FrozenLake-v1", discount=0.99)
    result = learn(lake, QLearning(alpha=0.1, epsilon=0.1), steps=200_000, runs=10, seed=0)
    assert np.median(result.start_value) > 0.9 * 0.542026


@pytest.mark.parametrize("shift", [0, 100])
@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"epsilon": 0.2}, [0.05, 0.45, 0.05, 0.45]),
        ({"temperature": 2.0}, np.exp([0, 1, 0.5, 1]) / np.exp([0, 1, 0.5, 1]).sum()),
    ],
)
def test_exploration_draws_each_action_as_often_as_it_should(settings, shares, shift):
    method = QLearning(alpha=1e-300, initial=np.array([[0, 2, 1, 2], [0] * 4]) + shift, **settings)
    taken = learn(bandit([0, 1, 2, 3]), method, episodes=100_000, seed=0).returns
    close(np.bincount(taken.astype(int)) / len(taken), shares, 0.005)


@given(st.lists(st.floats(1e-3, 1), min_size=1, max_size=12))
def test_outcomes_are_drawn_by_their_probabilities(weights):
    p = np.array(weights) / sum(weights)
    mdp = table([(0, 0, 1, chance, i) for i, chance in enumerate(p)], start=0, terminal=[1])
    drawn = learn(mdp, tabrl.TD(), episodes=20_000, seed=len(weights)).returns.astype(int)
    shares = np.bincount(drawn, minlength=len(p)) / 20_000
    standard_error = np.sqrt(p * (1 - p) / 20_000)
    assert (abs(shares - p) <= 5 * standard_error + 1e-4).all()


@pytest.mark.parametrize(
    ("schedule", "rate"),
    [
        (tabrl.Linear(1e-3, 1e-4), lambda k: 1e-3 - 9e-4 * k / 9999),
        (tabrl.Linear(1e-3, 0, over=100), lambda k: np.maximum(1e-3 - 1e-5 * k, 0)),
        (
            tabrl.Exponential(1e-3, 1e-5, over=5000),
            lambda k: 1e-3 * 0.01 ** np.minimum(k / 5000, 1),
        ),
        (tabrl.PerEpisode(scale=0.1, floor=1e-4), lambda k: np.maximum(0.1 / (k + 1), 1e-4)),
        (tabrl.PerVisit(0.6, scale=0.01), lambda k: 0.01 / (k + 1) ** 0.6),
    ],
)
@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_schedules_follow_their_formulas(schedule, rate, unit):
    """The error shrinks by 1 − α on each update."""
    result = learn(bandit([1]), tabrl.TD(alpha=schedule), **{unit: 10_000})
    close(1 - result.values[0], np.prod(1 - rate(np.arange(10_000))))


def test_a_policy_that_loops_neither_hangs_nor_goes_unreported():
    stuck = learn(CLIFF, tabrl.Sarsa(), policy=lambda _: "up", episodes=3)
    assert stuck.steps == 30_000
    assert stuck.cut_episodes == 3
    assert stuck.never_ends is True
    assert stuck.start_value == -np.inf
    assert "never ends" in repr(stuck)


def test_overflow_is_an_error_or_a_marked_run():
    walk = problems.random_walk(19)
    method = tabrl.TDLambda(alpha=1, lam=1)
    with pytest.raises(tabrl.ConvergenceError, match="overflowed"):
        learn(walk, method, episodes=200, seed=0)
    result = learn(walk, method, episodes=12, runs=40, seed=0, keep_diverged=True)
    assert 0 < result.diverged.sum() < 40
    np.testing.assert_array_equal(np.isnan(result.values).any(axis=1), result.diverged)
    assert "diverged" in repr(result)


@pytest.mark.parametrize("budget", [{"episodes": 1003}, {"steps": 30_000}])
def test_long_curves_are_means_of_the_full_ones(monkeypatch, budget):
    full = learn(CLIFF, QLearning(epsilon=0.1), runs=4, seed=0, **budget)
    monkeypatch.setattr(curves, "MOST_POINTS", 16)
    short = learn(CLIFF, QLearning(epsilon=0.1), runs=4, seed=0, **budget)
    assert short.returns.shape[1] <= 16
    for returns, points, episodes in zip(full.returns, short.returns, full.episodes):
        assert np.isnan(returns[episodes:]).all()
        width = short.episodes_per_point
        parts = np.split(returns[:episodes], range(width, episodes, width))
        close(points[: len(parts)], [part.mean() for part in parts])
        assert np.isnan(points[len(parts) :]).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_stops_an_endless_job(threads):
    learn(CLIFF, QLearning(), steps=1)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        learn(CLIFF, QLearning(), steps=10**15, runs=4, threads=threads)


def test_dyna_q_and_the_default_are_right_on_a_stochastic_model():
    mdp = table(
        [(0, "safe", 1, 1.0, 1), (0, "bet", 1, 0.1, 6), (0, "bet", 2, 0.9, 0)],
        start=0,
        terminal=[1, 2],
    )
    dyna = learn(mdp, tabrl.DynaQ(epsilon=1, alpha=tabrl.PerVisit(0.8)), episodes=40_000, seed=0)
    close(dyna.q[0], [1, 0.6], 0.04)
    counted = learn(mdp, tabrl.ModelBased(optimism=30), episodes=40_000, seed=0)
    close(counted.q[0], [1, counted.returns[counted.returns != 1].mean()], 1e-6)
    assert counted.policy[0] == "safe"


@pytest.mark.parametrize(
    "settings", [{"exploring_starts": True}, {"batch": 20_000, "epsilon": 0.2}]
)
def test_monte_carlo_control_nears_the_best_blackjack_policy(settings):
    result = learn(
        problems.blackjack(), tabrl.MonteCarloControl(**settings), episodes=500_000, seed=0
    )
    assert result.start_value > -0.046556 - (0.1 if "batch" in settings else 0.005)


@pytest.mark.parametrize(
    "method", [tabrl.TD(), tabrl.ExpectedSarsa(), tabrl.TreeBackup(), tabrl.NStepSarsa(n=2)]
)
def test_off_policy_methods_find_the_values_of_the_target(method):
    grid = problems.gridworld_4x4()
    target = (
        0.5 * tabrl.solve(grid).policy.probabilities
        + 0.5 * tabrl.Policy.uniform(grid).probabilities
    )
    result = learn(grid, method, policy=target, behavior="uniform", steps=1_000_000, seed=0)
    close(result.values, tabrl.evaluate(grid, target).values, 0.04)


def test_a_result_saves_loads_prints_and_plots(tmp_path):
    result = learn(CLIFF, QLearning(epsilon=0.1), episodes=500, runs=3, seed=0)
    loaded = tabrl.load(result.save(tmp_path / "result.tabrl"))
    np.testing.assert_array_equal(loaded.q, result.q)
    assert repr(loaded) == repr(result)
    assert [policy[3, 0] for policy in loaded.policies] == ["up"] * 3
    close(result.plot().lines[0].get_ydata(), result.returns.mean(axis=0))
    single = learn(CLIFF, QLearning(epsilon=0.1), episodes=500, seed=0)
    file = single.save(tmp_path / "policy.csv")
    assert tabrl.evaluate(CLIFF, file, horizon=20).start_value == single.start_value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QLearning(alpha=0), "alpha must be a number above 0"),
        (lambda: QLearning(epsilon=tabrl.Linear(2, 0)), "at most 1"),
        (lambda: QLearning(epsilon=0.1, temperature=1), "not both"),
        (lambda: tabrl.SarsaLambda(trace="replace"), "Did you mean 'replacing'"),
        (lambda: learn(CLIFF, QLearning), r"tabrl.QLearning\(\)"),
        (lambda: learn("cliff"), "must be an MDP"),
        (lambda: learn(CLIFF, episodes=1, steps=1), "not both"),
        (lambda: learn(CLIFF, episodes=0), "episodes must be a whole number"),
        (lambda: learn(CLIFF, passes=3), "replays a log"),
        (lambda: learn(CLIFF, tabrl.TD()), "Pass policy="),
        (lambda: learn(CLIFF, QLearning(), policy="uniform"), "behavior="),
        (
            lambda: learn(CLIFF, tabrl.Sarsa(), behavior="uniform"),
            "only about the policy that acts",
        ),
        (
            lambda: learn(CLIFF, tabrl.TD(), policy="uniform", behavior=lambda _: "up"),
            "cannot cover",
        ),
        (lambda: learn(CLIFF, tabrl.DifferentialSarsa()), "tasks that never end"),
        (lambda: learn(CLIFF, QLearning(initial=[1, 2])), "initial must be"),
        (lambda: learn(CLIFF, tabrl.Reinforce(features=np.ones(3))), "features must be"),
        (lambda: learn(CLIFF, QLearning(), runs=10**9), "memory"),
        (
            lambda: learn(CLIFF, tabrl.MonteCarloControl(), episodes=1, max_episode_steps=10**12),
            "max_episode_steps",
        ),
    ],
)
def test_bad_input_is_refused_with_a_reason(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("method", [QLearning(), tabrl.SarsaLambda(), tabrl.DynaQ()])
@pytest.mark.parametrize("budget", [{"episodes": 40}, {"steps": 3000}])
def test_runs_that_take_turns_give_the_same_numbers(monkeypatch, method, budget):
    lake = MDP.from_gymnasium("FrozenLake-v1", discount=0.9)
    monkeypatch.setattr(curves, "MOST_POINTS", 16)
    in_order = learn(lake, method, runs=37, seed=0, **budget)
    monkeypatch.setattr(batch, "CACHED", 0)
    in_turns = learn(lake, method, runs=37, seed=0, **budget)
    for name in ("q", "returns", "reward_per_step"):
        np.testing.assert_array_equal(getattr(in_turns, name), getattr(in_order, name))


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_a_greedy_learner_always_takes_a_best_action_however_many_there_are(seed, actions):
    """Each action pays its own mean, which a step size of 1 copies into its value."""
    rng = np.random.default_rng(seed)
    q = rng.integers(3, size=actions).astype(float)
    means = rng.integers(2, size=actions) - np.arange(actions) / 2**20
    method = QLearning(alpha=1, epsilon=0, initial=np.array([q, q]))
    for paid in learn(bandit(means.tolist()), method, episodes=20, seed=seed).returns:
        taken = means.tolist().index(paid)
        assert q[taken] == q.max()
        q[taken] = paid


@given(
    st.integers(0, 2**64 - 1),
    st.lists(st.sampled_from([-1.5, 0.0, 2.0]), min_size=1, max_size=8),
    st.integers(0, 7),
)
def test_the_compiled_primitives_equal_their_definitions(bits, values, changed):
    arguments = (
        np.uint64(bits),
        np.array([9, *values, 9.0]),
        *map(np.uint64, (1, len(values), changed % len(values))),
    )
    assert both_primitives(*arguments) == both_primitives.py_func(*arguments)


@numba.njit
def both_primitives(bits, values, first, count, changed):
    return primitives.folded_product(bits, ~bits), primitives.top_of_few(
        values, first, count, changed, 0.0
    )
