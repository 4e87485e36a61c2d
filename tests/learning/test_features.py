"""Values over features, against tables, exact fixed points and Gymnasium.

Each pairing of a rule with a kind of features is compiled apart, so these tests share a few.
``benchmarks/features.py one_hot`` holds every method to its table.
"""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import DiscretizeAction, TransformObservation
from matplotlib.figure import Figure

import tabrl
from tabrl import InputError, problems
from tabrl.learning.approximation.variables import ListedStates

CAR = problems.mountain_car()
SARSA = tabrl.Sarsa(features=tabrl.Tiles(), alpha=0.5, epsilon=0.1)
GRID = problems.gridworld_4x4()
WALK = problems.random_walk_19()
TENTS = np.maximum(0, 1 - abs(np.arange(21)[:, None] - [0, 4, 20]) / 9) * [1, 2, 0.5]


def live_car(transform=None, space=None):
    env = gymnasium.make("MountainCar-v0")
    return env if transform is None else TransformObservation(env, transform, space)


@pytest.fixture(scope="module")
def driven():
    return tabrl.learn(CAR, SARSA, episodes=300, seed=0)


@pytest.mark.parametrize(
    "method", [tabrl.TD(initial=-3), tabrl.SarsaLambda(), tabrl.DoubleQLearning()], ids=repr
)
def test_one_hot_features_give_the_tables_numbers(method):
    options = {"steps": 3000, "seed": 0, "policy": None if method.controls else "uniform"}
    table = tabrl.learn(GRID, method, **options)
    one_hot = np.eye(len(GRID.states))
    linear = tabrl.learn(GRID, method.with_settings(features=one_hot), **options)
    assert linear.values == pytest.approx(table.values, abs=1e-9)
    assert linear.start_value == pytest.approx(table.start_value)


def test_linear_td_reaches_the_models_fixed_point():
    moves = (np.eye(19, k=1) + np.eye(19, k=-1)) / 2
    reward = (np.eye(19)[18] - np.eye(19)[0]) / 2
    visits = np.linalg.solve(np.eye(19) - moves.T, np.eye(19)[9])
    x = TENTS[1:-1]
    weighted = x.T * visits
    fixed_point = np.linalg.solve(weighted @ (x - 0.9 * moves @ x), weighted @ reward)
    learned = tabrl.learn(WALK, tabrl.TD(features=TENTS), steps=2e6, runs=4, discount=0.9, seed=0)
    assert x @ learned.weights.mean(axis=0) == pytest.approx(x @ fixed_point, abs=0.005)


def test_the_scale_of_the_features_changes_no_value():
    plain = tabrl.learn(WALK, tabrl.TD(features=TENTS, alpha=0.1), steps=2000, seed=0)
    scaled = tabrl.TD(features=lambda state: 1000 * TENTS[state], alpha=0.1)
    assert tabrl.learn(WALK, scaled, steps=2000, seed=0).values == pytest.approx(plain.values)


def test_true_online_sarsa_is_the_online_lambda_return():
    lam, alpha = 0.8, 0.5
    log = tabrl.collect(problems.random_walk(5), "uniform", episodes=1, seed=3)
    x = np.random.default_rng(0).normal(size=(7, 3))
    method = tabrl.SarsaLambda(features=x.__getitem__, alpha=alpha, lam=lam, trace="true-online")
    learned = tabrl.learn(log, method, discount=1, passes=1)

    rows = x[[log.states[state] for state in log.pairs.state[log.pair]]]
    step_size = alpha / np.square(rows).sum(axis=1).max()
    history = [np.zeros(3)]
    for horizon in range(1, len(log) + 1):
        ahead = [history[t] @ rows[t + 1] if t + 1 < len(log) else 0 for t in range(horizon)]
        targets = [ahead[-1]]
        for t in reversed(range(horizon)):
            targets.append(log.reward[t] + (1 - lam) * ahead[t] + lam * targets[-1])
        w = np.zeros(3)
        for row, target in zip(rows, reversed(targets[1:])):
            w = w + step_size * (target - w @ row) * row
        history.append(w)
    assert len(log) > 3
    assert learned.weights[:, 0] == pytest.approx(history[-1])


def test_values_that_blow_up_are_an_error_long_before_they_overflow():
    # Tsitsiklis and Van Roy's example: the step from w to 2w is learned from, and the other is not.
    def outcomes(state, action):
        return [(1, 2 if action == "up" else 1, 0)]

    mdp = tabrl.MDP.from_function(1, lambda _: ["up", "down"], outcomes, discount=0.99)
    method = tabrl.TD(features=lambda state: [state], initial=[1], alpha=0.05)
    options = {"policy": lambda _: "up", "behavior": lambda _: {"up": 0.1, "down": 0.9}}
    with pytest.raises(tabrl.ConvergenceError, match="diverged"):
        tabrl.learn(mdp, method, steps=1000, seed=0, **options)
    marked = tabrl.learn(mdp, method, steps=1000, seed=0, keep_diverged=True, **options)
    assert marked.diverged and np.isnan(marked.values).all()
    assert 10 < marked.weights[0] < 1e20


@pytest.mark.parametrize(
    ("name", "simulator"),
    [
        ("MountainCar-v0", CAR),
        ("CartPole-v1", problems.cart_pole()),
        ("Acrobot-v1", problems.acrobot()),
    ],
)
def test_the_control_problems_step_as_gymnasium_does(name, simulator):
    env = gymnasium.make(name).unwrapped
    rng = np.random.default_rng(0)
    env.reset(seed=5)
    assert simulator.reset(np.random.default_rng(5)) == pytest.approx(tuple(env.state))
    assert simulator.max_episode_steps == gymnasium.spec(name).max_episode_steps
    low, high = np.clip(simulator.bounds, -4, 4).T
    endings = set()
    for _ in range(500):
        state = rng.uniform(low, high)
        action = int(rng.integers(simulator.actions))
        env.reset()
        env.state = state.copy()
        _, reward, terminated, _, _ = env.step(action)
        own = simulator.step(tuple(state), action, rng)
        assert own == (pytest.approx(tuple(env.state), abs=1e-10), reward, terminated)
        endings.add(terminated)
    assert endings == {False, True}


def test_a_policy_acts_in_python_as_it_does_in_compiled_code(driven):
    by_hand = tabrl.rollout(CAR, driven.policy.act, episodes=5, seed=1)
    compiled = tabrl.rollout(CAR, driven, episodes=5, seed=1)
    assert by_hand.returns.tolist() == compiled.returns.tolist()
    assert compiled.value > -200  # so the car reaches the flag


def test_a_simulator_learns_alike_compiled_or_not():
    compiled = tabrl.learn(CAR, SARSA, steps=2000, seed=0)
    in_python = tabrl.learn(replace(CAR, compiled=False), SARSA, steps=2000, seed=0)
    assert in_python.weights == pytest.approx(compiled.weights)


def test_floats_in_a_dict_are_the_same_variables():
    box = live_car().observation_space
    position, velocity = (spaces.Box(box.low[j], box.high[j], (1,)) for j in range(2))
    space = spaces.Dict({"velocity": spaces.Tuple([velocity]), "position": position})
    nested = live_car(lambda x: {"velocity": (x[1:],), "position": x[:1]}, space)
    options = {"steps": 1000, "discount": 1, "seed": 0}
    learned = tabrl.learn(nested, SARSA, **options)
    plain = tabrl.learn(live_car(), SARSA, **options)
    assert (learned.weights == plain.weights).all()
    assert learned.value({"velocity": ([0.0],), "position": [-0.5]}) == plain.value([-0.5, 0]) < 0


def test_unbounded_variables_find_their_own_scale():
    def learned_at(scale):
        space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        env = live_car(lambda x: scale * x.astype(np.float64), space)
        return tabrl.learn(env, SARSA, steps=1000, discount=1, seed=0)

    small, large = learned_at(1), learned_at(2.0**20)
    assert small.value([-0.5, 0]) == large.value([-(2.0**19), 0]) < 0
    assert "Random play set the scale" in small.notes[0]


@pytest.mark.parametrize("bound", [0.01, 1e6, float(np.finfo(np.float32).max)])
def test_bounds_that_are_passed_or_far_too_wide_count_as_none(bound):
    def weights_within(limit):
        env = live_car(lambda x: x, spaces.Box(-limit, limit, (2,)))
        return tabrl.learn(env, SARSA, steps=300, discount=1, seed=0).weights

    assert (weights_within(bound) == weights_within(np.inf)).all()


def test_one_tiling_is_state_aggregation():
    encoding = tabrl.Tiles(tilings=1, tiles=4).fitted_to(ListedStates(WALK.pairs))
    groups = encoding.rows(range(1, 20)).feature[:, 0]
    assert groups.tolist() == [0] * 5 + [1] * 4 + [2] * 5 + [3] * 5


def test_illegal_actions_are_never_taken():
    def step(state, action, rng):
        if action == 0 and state[0] > 0.5:
            raise ValueError("an illegal action")
        return (rng.random(), rng.random()), 1.0 - action, rng.random() < 0.1

    task = tabrl.Simulator(
        lambda rng: (rng.random(), rng.random()),
        step,
        3,
        legal=lambda state, action: action > 0 or state[0] <= 0.5,
        discount=0,
    )
    learned = tabrl.learn(task, SARSA, steps=20_000, seed=0)
    assert learned.value((0.2, 0.5), mask=[1, 1, 1]) == pytest.approx(1, abs=0.01)
    assert learned.policy.act((0.55, 0.5), mask=[0, 1, 1]) == 1
    with pytest.raises(InputError, match="give mask="):
        learned.policy.act((0.55, 0.5))


@pytest.mark.parametrize("source", [CAR, live_car()], ids=["simulator", "environment"])
def test_a_stopped_run_goes_on_as_if_unbroken(source, tmp_path):
    options = {"steps": 1500, "discount": 1, "seed": 0, "runs": 2}
    path = tabrl.learn(source, SARSA, stop_after=730, **options).save(tmp_path / "run.tabrl")
    resumed = tabrl.learn(source, SARSA, resume=path, **options)
    assert (resumed.weights == tabrl.learn(source, SARSA, **options).weights).all()


def test_tilings_that_would_reach_outside_the_weights_do_not_load(driven, tmp_path):
    policy = driven.policy
    loaded = tabrl.load(policy.save(tmp_path / "good.tabrl"))
    assert (loaded.scores([(-0.5, 0.01)]) == policy.scores([(-0.5, 0.01)])).all()
    encoding = replace(policy.encoding, multipliers=policy.encoding.multipliers * np.uint32(3))
    with pytest.raises(InputError, match="damaged"):
        tabrl.load(replace(policy, encoding=encoding).save(tmp_path / "bad.tabrl"))


def test_what_a_run_keeps_does_not_grow_with_its_steps():
    def kept(steps):
        [batch] = tabrl.learn(CAR, SARSA, steps=steps, seed=0).bookmark.batches
        return sum(array.nbytes for array in (*batch.arrays, *batch.world[0]))

    assert kept(100) == kept(100_000)


def test_the_plots_show_the_values_and_the_policy(driven):
    plane = driven.encoding.plane()
    point = plane.x[60], plane.y[90]
    [values] = driven.plot_values(Figure().add_subplot()).collections
    [actions] = driven.policy.plot(Figure().add_subplot()).collections
    assert values.get_array()[90, 60] == pytest.approx(driven.value(point))
    assert actions.get_array()[90, 60] == driven.policy.act(point)


def test_a_study_has_the_runs_of_learn():
    study = tabrl.compare(CAR, {"sarsa": SARSA}, episodes=20, runs=3, seed=0)
    returns = tabrl.learn(CAR, SARSA, episodes=20, runs=3, seed=0).returns
    assert study.trials[0].scores("overall return") == pytest.approx(returns.mean(axis=1))


def test_the_advice_on_continuous_actions_works():
    env = gymnasium.make("MountainCarContinuous-v0")
    with pytest.raises(InputError, match=r"DiscretizeAction\(env, 3\)"):
        tabrl.learn(env, discount=0.99)
    learned = tabrl.learn(DiscretizeAction(env, 3), SARSA, steps=100, discount=0.99)
    assert learned.weights.shape[1] == 3


def broken_car(state, action, rng):
    return (state[0], np.nan if rng.random() < 0.0001 else 0.0), 0.0, False


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tabrl.DynaQ(features=tabrl.Tiles()), "DynaQ needs a table"),
        (lambda: tabrl.ModelBased(features=tabrl.Tiles()), "ModelBased needs a table"),
        (lambda: tabrl.TDLambda(features=tabrl.Tiles(), offline=True), "needs a table"),
        (lambda: tabrl.TD(features=tabrl.Tiles), r"must be tabrl.Tiles\(\)"),
        (lambda: tabrl.Tiles(bounds=[(1, 0)]), "low below high"),
        (lambda: tabrl.learn(CAR, tabrl.QLearning()), r"features=tabrl.Tiles\(\)"),
        (lambda: tabrl.learn(CAR, tabrl.Sarsa(features=np.eye(3))), "cannot be an array"),
        (lambda: tabrl.learn(WALK, tabrl.TD(features=np.eye(19))), r"shape \(21, d\)"),
        (lambda: tabrl.learn(WALK, tabrl.TD(features=TENTS, initial=1)), "constant feature"),
        (lambda: tabrl.learn(CAR, replace(SARSA, epsilon=tabrl.PerVisit())), "no state is kept"),
        (lambda: tabrl.learn(replace(CAR, step=broken_car), SARSA, seed=0), "finite"),
        (lambda: tabrl.learn(CAR, SARSA, steps=1).value([1, 2, 3]), "must have 2 numbers"),
        (lambda: tabrl.learn(CAR, SARSA, steps=1).values, "no table of states"),
    ],
)
def test_what_cannot_work_says_why(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_holding_random_actions_finds_what_dithering_does_not():
    def outcomes(cell, action):
        ahead = cell + 1 if action == "on" else 0
        return [(1, ahead, ahead == 25)]

    lock = tabrl.MDP.from_function(
        0, lambda cell: ["back", "on"] if cell < 25 else [], outcomes, discount=0.9
    )
    dithering = tabrl.SarsaLambda(epsilon=0.2)
    assert tabrl.learn(lock, dithering, steps=5000, seed=0).loss > 0
    holding = tabrl.learn(lock, dithering.with_settings(persist=0.5), steps=5000, seed=0)
    assert holding.loss == 0
