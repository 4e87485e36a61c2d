"""Models on which solvers commonly go wrong, the textbook's facts, and outside data."""

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp

import tabrl
from tabrl import MDP, problems
from tabrl.planning.analysis.batch_evaluation import score_policies

METHODS = [
    None,
    "value-iteration",
    "policy-iteration",
    "modified-policy-iteration",
    "linear-program",
]


def model(table, **options):
    """Build a model from {state: {action: [(probability, next state, reward)]}}."""
    return MDP.from_function(
        next(iter(table)), lambda s: list(table.get(s, ())), lambda s, a: table[s][a], **options
    )


def grid(size, slip, reward, ends, discount):
    """An open grid whose moves go astray with probability ``slip``. ``ends`` has the rewards."""
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]

    def outcomes(cell, action):
        for move in moves:
            to = tuple(min(max(x + dx, 0), size - 1) for x, dx in zip(cell, move))
            yield 1 - slip if move == action else slip / 3, to, ends.get(to, reward)

    return MDP.from_function(
        (0, 0), lambda cell: [] if cell in ends else moves, outcomes, discount=discount
    )


def sparse_model(states, discount, seed=0, actions=3, reach=None, terminal=()):
    """A random model on a ring, whose four outcomes for each pair lie within ``reach``."""
    rng, pairs, reach = np.random.default_rng(seed), states * actions, reach or states
    s, a = np.divmod(np.arange(pairs), actions)
    to = (s[:, None] + rng.integers(-reach, reach + 1, (pairs, 4))) % states
    P = sp.csr_array(
        (rng.dirichlet(np.ones(4), pairs).ravel(), to.ravel(), 4 * np.arange(pairs + 1)),
        (pairs, states),
    )
    return MDP.from_pairs(
        s, a, P, -rng.random(pairs), discount=discount, terminal=terminal, terminal_reward="ignored"
    )


@pytest.mark.parametrize("method", METHODS)
def test_maintenance_costs(outside_data, method):
    path = outside_data.parent / "inputs" / "maintenance.csv"
    solution = tabrl.solve(MDP.from_table(path, discount=0.95), method, tol=1e-10)
    assert solution.values == pytest.approx(
        [1561.643836, 1835.616438, 2159.705981, 3483.561644], abs=1e-6
    )
    assert list(solution.policy.values()) == ["run", "service", "service", "replace"]
    assert tabrl.solve(MDP.from_table(path, discount=0.999)).value("new") == pytest.approx(
        81743.794889, abs=1e-5
    )


@pytest.mark.parametrize("method", METHODS)
def test_long_corridor(method):
    table = {
        s: {"left": [(1, max(s - 1, 0), 0)], "right": [(1, s + 1, s == 399)]} for s in range(400)
    }
    solution = tabrl.solve(model(table, discount=0.999), method)
    assert [solution.value(s) for s in range(400)] == pytest.approx(
        0.999 ** np.arange(400)[::-1], abs=1e-6
    )


@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.parametrize("evaluation", ["direct", "jacobi", "gauss-seidel", "krylov"])
def test_policy_iteration_stops_among_ties(evaluation, discount):
    solution = tabrl.solve(
        grid(15, 0, -1, {(14, 14): -1}, discount), tabrl.PolicyIteration(evaluation)
    )
    assert solution.start_value == pytest.approx(-sum(discount**t for t in range(28)))
    assert solution.iterations < 40 and solution.optimal_actions((3, 3)) == ((0, 1), (1, 0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("reward", [0, 3])
def test_equal_rewards(method, reward):
    assert tabrl.solve(grid(4, 0.2, reward, {}, 0.9), method).values == pytest.approx(10 * reward)


@pytest.mark.parametrize("method", METHODS)
def test_free_loops_do_not_stop_the_policy_from_ending(method):
    lake = tabrl.solve(
        MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), discount=1), method
    )
    assert (lake.start_value, lake.episode_length) == pytest.approx((1, 6))
    gambler = tabrl.solve(problems.gambler(zero_stake=True), method)
    assert gambler.values == pytest.approx(tabrl.solve(problems.gambler()).values, abs=1e-6)
    assert 0 not in gambler.policy.values() and gambler.ending_chance == 1


@pytest.mark.parametrize(
    "ends", [{(24, 24): 1}, {(24, 24): 1, (24, 23): -1}, {(24, 24): 1, (5, 12): -1}]
)
def test_plateau_on_which_tied_policies_wander_for_ages(ends):
    mdp = grid(25, 0.3, 0, ends, 1)
    solution = tabrl.solve(mdp)
    assert solution.error_bound <= 1e-6 and solution.ending_chance == 1
    hurried = tabrl.solve(mdp, horizon=3000)
    assert hurried.start_value - hurried.error_bound <= solution.start_value + solution.error_bound
    assert tabrl.evaluate(mdp, solution.policy).values == pytest.approx(solution.values, abs=2e-6)


def test_fair_gambler_for_whom_every_stake_ties():
    solution = tabrl.solve(problems.gambler(p=0.5))
    assert [solution.value(s) for s in range(100)] == pytest.approx(np.arange(100) / 100, abs=1e-9)


@pytest.mark.parametrize(
    ("there", "back", "message"), [(1, 0, "gains"), (3, -2, "gains"), (0.1, -0.1, "cancel")]
)
def test_loops_without_a_total_are_named(there, back, message):
    table = {
        "in": {"go": [(1, "a", 0)]},
        "a": {"go": [(1, "b", there)], "out": [(1, "end", 0)]},
        "b": {"go": [(1, "a", back)]},
    }
    with pytest.raises(
        tabrl.InputError, match=f"state '[ab]'.*{message}.*discount below 1, a horizon, or average"
    ):
        tabrl.solve(model(table, discount=1))


def test_policy_that_never_ends():
    table = {
        "a": {"go": [(0.5, "b", 4), (0.5, "end", 0)]},
        "b": {"rest": [(1, "b", 0)], "pace": [(1, "b", -1)]},
    }
    mdp = model(table, discount=1)
    resting = tabrl.evaluate(mdp, {"b": "rest"})
    assert (resting.start_value, resting.ending_chance, resting.episode_length) == (2, 0.5, np.inf)
    with pytest.raises(
        tabrl.InputError, match="From the start, state 'a', the policy may never end"
    ):
        tabrl.evaluate(mdp, {"b": "pace"})


@pytest.mark.parametrize("method", METHODS)
def test_average_reward_when_periodic_or_multichain(method):
    cycle = model({0: {0: [(1, 1, 1)]}, 1: {0: [(1, 0, 0)]}}, discount=1)
    assert tabrl.solve(cycle, method, average=True).gain == pytest.approx([0.5, 0.5])
    apart = MDP.from_arrays(
        np.eye(2)[:, None], np.array([[1.0], [0.0]]), discount=1, layout="state-first"
    )
    assert tabrl.solve(apart, method, average=True).gain == pytest.approx([1, 0])


@pytest.mark.parametrize("method", METHODS)
def test_access_control(method):
    mdp = problems.access_control()
    solution = tabrl.solve(mdp, method, average=True, tol=1e-8)
    assert solution.gain == pytest.approx(2.747642, abs=1e-6)
    assert [solution.policy[free, 2] for free in (3, 4)] == ["reject", "accept"]
    assert solution.visits @ mdp.pairs.reduce(
        np.add, solution.policy.weights * mdp.reward
    ) == pytest.approx(2.747642)
    assert tabrl.solve(mdp, method, average=True, epsilon=0.1, tol=1e-8).gain == pytest.approx(
        2.646894, abs=1e-6
    )
    assert tabrl.evaluate(mdp, "uniform", method, average=True, tol=1e-8).gain == pytest.approx(
        1.698242, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "limit", "value"),
    [("FrozenLake-v1", 100, 0.744190), ("FrozenLake8x8-v1", 200, 0.913220), ("Taxi-v4", 200, 7.93)],
)
def test_time_limits(name, limit, value):
    solution = tabrl.solve(MDP.from_gymnasium(name, discount=1), horizon=limit)
    assert solution.start_value == pytest.approx(value, abs=1e-6)
    assert solution.visits.sum() == pytest.approx(solution.episode_length)


def test_best_soft_policy_on_the_cliff():
    cliff = problems.cliff_walking()
    assert tabrl.solve(cliff, epsilon=0.1).start_value == pytest.approx(-20.7077, abs=1e-4)
    policy = tabrl.Policy.uniform(cliff)
    for _ in range(15):
        policy = tabrl.improve_greedily(cliff, policy, 0.1)
    assert tabrl.evaluate(cliff, policy).start_value == pytest.approx(-20.7077, abs=1e-4)


@pytest.mark.parametrize(("in_place", "sweeps"), [(False, 173), (True, 114)])
def test_sweeps_on_the_small_grid(in_place, sweeps):
    history = tabrl.evaluate(
        problems.gridworld_4x4(), "uniform", tabrl.ValueIteration(in_place), history=True
    ).history
    assert next(k for k, step in enumerate(history) if k and step.change < 1e-4) == sweeps
    assert in_place or history[3].values[:4] == pytest.approx([0, -2.4375, -2.9375, -3])


def test_five_policies_of_the_car_rental():
    mdp = problems.car_rental()
    history = tabrl.solve(
        mdp, tabrl.PolicyIteration(), warm_start=dict.fromkeys(mdp.states, 0), history=True
    ).history
    assert [step.changed for step in history] == [None, 318, 272, 79, 8]
    assert [step.values[0] for step in history] == pytest.approx(
        [407.179, 418.3789, 421.3399, 421.414, 421.4141], abs=1e-4
    )


def test_bus_engines(outside_data):
    keep = np.zeros((90, 90))
    for s in range(90):
        np.add.at(keep[s], np.minimum(s + np.arange(4), 89), [0.2, 0.3, 0.15, 0.35])
    P, R = (
        np.stack([keep, np.tile(keep[0], (90, 1))], axis=1),
        -np.column_stack([0.002 * np.arange(90), np.full(90, 10)]),
    )
    solution = tabrl.solve(
        MDP.from_arrays(P, R, discount=0.9999, layout="state-first"), temperature=1, tol=1e-11
    )
    assert solution.policy.probabilities == pytest.approx(
        np.loadtxt(outside_data / "rust_bus/choice_prob.txt"), abs=1e-8
    )
    assert keep @ solution.values == pytest.approx(
        np.loadtxt(outside_data / "rust_bus/fixp.txt"), abs=1e-8
    )


def test_sepsis_returns(outside_data):
    data = np.load(outside_data / "icu_sepsis/dynamics.npz")
    mdp = MDP.from_arrays(
        data["tx_mat"], data["r_mat"], discount=1, start=data["d_0"], terminal=[713, 714, 715]
    )
    results = (
        tabrl.evaluate(mdp, "uniform"),
        tabrl.evaluate(mdp, data["expert_policy"]),
        tabrl.solve(mdp),
    )
    assert [result.start_value for result in results] == pytest.approx(
        [0.7800709046, 0.7818448903, 0.8751416996], abs=1e-9
    )


@pytest.mark.parametrize("reach", [None, 5])
@pytest.mark.parametrize(
    ("discount", "average"), [(0.9, False), (0.9999, False), (1, False), (1, True)]
)
def test_large_components_agree_with_elimination(reach, discount, average):
    terminal = range(0, 2600, 200) if discount == 1 and not average else ()
    mdp = sparse_model(
        2600 if reach else 600,
        discount,
        reach=reach,
        terminal=[s for s in terminal if reach or s < 600],
    )
    found, direct = (
        tabrl.solve(mdp, average=average),
        tabrl.solve(mdp, "policy-iteration", average=average),
    )
    ours, theirs = (result.gain if average else result.values for result in (found, direct))
    assert np.abs(ours - theirs).max() <= found.error_bound + direct.error_bound
    walk = tabrl.evaluate(mdp, "uniform", average=average, tol=1e-8)
    earned = walk.visits @ mdp.pairs.reduce(np.add, walk.policy.weights * mdp.reward)
    score = score_policies(mdp, walk.policy.weights[None], average=average).values[0]
    assert (earned, score) == pytest.approx((walk.start_value, walk.start_value), rel=1e-7)


def test_threads_do_not_change_the_answer():
    mdp = sparse_model(100_000, 0.95)
    one, three = tabrl.solve(mdp, threads=1), tabrl.solve(mdp, threads=3)
    assert np.array_equal(one.values, three.values) and np.array_equal(
        one.policy.choice, three.policy.choice
    )
    assert tabrl.solve(mdp, warm_start=one.values).iterations <= 2


def test_discount_near_one_is_refined_or_refused():
    table = {0: {0: [(1, 1, 1)]}, 1: {0: [(1, 0, 0)]}}
    discount = 1 - 2.0**-34
    solution = tabrl.solve(model(table, discount=discount), tol=1e-12)
    assert solution.value(0) == pytest.approx(1 / ((1 - discount) * (1 + discount)), rel=1e-12)
    with pytest.raises(tabrl.ConvergenceError, match="larger tol"):
        tabrl.solve(model(table, discount=0.9), tol=1e-18)
    with pytest.raises(tabrl.ConvergenceError, match="max_iterations"):
        tabrl.solve(model(table, discount=0.999), tabrl.ValueIteration(max_iterations=50))


@pytest.mark.parametrize(
    "options",
    [{}, {"epsilon": 0.1}, {"horizon": 20}, {"horizon": 3, "temperature": 0.1}, {"average": True}],
)
def test_results_print_save_and_read_back(tmp_path, options):
    mdp = problems.cliff_walking()
    solution = tabrl.solve(mdp, history=True, **options)
    same = {name: value for name, value in options.items() if name != "epsilon"}
    assert tabrl.evaluate(
        mdp, solution.save(tmp_path / "policy.csv"), **same
    ).values == pytest.approx(solution.values)
    loaded = tabrl.load(solution.save(tmp_path / "solution.tabrl"))
    assert repr(loaded) == repr(solution) and np.array_equal(loaded.q, solution.q)
    assert solution.plot() is not None


def test_table_shows_the_runner_up_in_costs():
    table = {"a": {"cheap": [(1, "end", 1)], "dear": [(1, "end", 3.5)], "dearest": [(1, "end", 9)]}}
    solution = tabrl.solve(model(table, discount=1, in_costs=True))
    assert solution.to_frame().rows() == [
        ("a", "cheap", 1, "dear", 2.5),
        ("end", None, 0, None, None),
    ]
    assert solution.q.tolist() == [[1, 3.5, 9], [np.inf] * 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol must be"),
        ({"method": "value-iteraton"}, "Did you mean"),
        ({"method": tabrl.ValueIteration}, r"ValueIteration\(\)"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 3, "average": True}, "not both"),
        ({"epsilon": 0.1, "temperature": 1}, "Give one"),
        ({"terminal_values": 1}, "Give horizon"),
        ({"horizon": 2, "terminal_values": {"nowhere": 1}}, "not a state"),
        ({"warm_start": [1, 2]}, "25 numbers"),
        ({"warm_start": np.full(25, np.nan)}, "finite"),
        ({"temperature": 1, "method": "linear-program"}, "not linear"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(tabrl.InputError, match=message):
        tabrl.solve(problems.gridworld_5x5(), **options)


@pytest.mark.parametrize("average", [False, True])
def test_long_river_is_not_crossed_one_state_at_a_time(average):
    def swim(s):
        return [
            (p, min(max(s + step, 0), 2499), s == 2499)
            for step, p in ((-1, 0.05), (0, 0.35), (1, 0.6))
        ]

    table = {
        s: {"drift": [(1, max(s - 1, 0), 0.005 * (s == 0))], "swim": swim(s)} for s in range(2500)
    }
    solution = tabrl.solve(model(table, discount=0.9999), average=average)
    assert set(solution.policy.values()) == {"swim"} and solution.iterations < 20
    assert not average or solution.gain == pytest.approx(11 / 12)


def test_chance_of_ending_by_a_rare_way_out():
    rare = [(1 - 2e-15, "b", 0), (1e-15, "end", 0), (1e-15, "trap", 0)]
    table = {"a": {0: rare}, "b": {0: [(1, "a", 0)]}, "trap": {0: [(1, "trap", 1)]}}
    assert tabrl.solve(model(table, discount=0.5)).ending_chance == pytest.approx(0.5)
