import gymnasium
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

import tabrl
from tabrl import MDP, InputError
from tabrl._core import resources


def dense(mdp):
    P = np.zeros((len(mdp.states), len(mdp.actions), len(mdp.states)))
    pair = np.repeat(np.arange(len(mdp.pairs)), np.diff(mdp.first_outcome))
    np.add.at(P, (mdp.pairs.state[pair], mdp.pairs.action[pair], mdp.next_state), mdp.probability)
    return P, mdp.pairs.spread(mdp.reward, -np.inf)


def random_arrays(seed=0, n=3, m=2):
    rng = np.random.default_rng(seed)
    P = rng.random((n, m, n)) * (rng.random((n, m, n)) < 0.6)
    P[..., 0] += 0.1
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=(n, m))


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4))
def test_all_constructors_agree(seed, n, m):
    (P, R), rng = random_arrays(seed, n, m), np.random.default_rng(seed)
    legal = (rng.random((n, m)) < 0.7) | (np.arange(n) == 0)[:, None] | (np.arange(m) == 0)
    s, a = rng.permutation(np.argwhere(legal)).T
    R = np.where(legal, R, -np.inf)
    models = [
        MDP.from_arrays(P, R, discount=0.9, layout="state-first"),
        MDP.from_arrays(P, R[..., None].repeat(n, 2), discount=0.9, layout="state-first"),
        MDP.from_arrays(
            list(map(sparse.csr_matrix, P.swapaxes(0, 1))), R, discount=0.9, layout="action-first"
        ),
        MDP.from_arrays(
            P, -np.nan_to_num(R), legal=legal, discount=0.9, layout="state-first", in_costs=True
        ),
        MDP.from_pairs(s, a, sparse.coo_array(P[s, a]), R[s, a], discount=0.9),
        MDP.from_function(
            0,
            lambda x: np.flatnonzero(legal[x]),
            lambda x, u: [(P[x, u, y], y, R[x, u]) for y in np.arange(n)],
            states=range(n),
            discount=0.9,
        ),
    ]
    for mdp in models:
        mdp.check_loaded()
        np.testing.assert_allclose(dense(mdp)[0], P * legal[..., None])
        np.testing.assert_allclose(dense(mdp)[1], R)


def test_threads_copy_what_one_thread_does_and_leave_the_input_alone(monkeypatch):
    monkeypatch.setattr(resources, "OUTCOMES_PER_THREAD", 10)
    P, R = random_arrays(n=30)
    matrix = sparse.csr_array(P.reshape(60, 30) * 0.999999)
    mdp = MDP.from_pairs(*np.divmod(np.arange(60), 2), matrix, R.ravel(), discount=0.9)
    np.testing.assert_allclose(matrix.sum(axis=1), 0.999999, rtol=1e-12)
    matrix.data[:] = 0
    np.testing.assert_allclose(dense(mdp)[0], P, rtol=1e-12)
    assert not mdp.probability.flags.writeable


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([np.nan, 0, 1], "State 1, action 0.*nan"),
        ([-0.5, 0.5, 1], "State 1, action 0.*-0.5"),
        ([np.inf, 0, 0], "State 1, action 0.*inf"),
        ([3, 1, 0], "sum to 4.*normalize=True"),
        ([0, 0.999, 0], "sum to 0.999"),
        ([0, 0, 0], "legal=.*terminal="),
    ],
)
def test_a_bad_row_is_named(row, message):
    P, R = random_arrays()
    P[1, 0] = row
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(P, R, discount=0.9)


def test_counts_and_float32_are_rescaled():
    P, R = random_arrays()
    for mdp in (
        MDP.from_arrays(7 * P, R, discount=1, normalize=True),
        MDP.from_arrays(P.astype("f4"), R, discount=1),
    ):
        np.testing.assert_allclose(dense(mdp)[0].sum(axis=2), 1, rtol=1e-15)


def test_a_square_array_needs_its_layout():
    with pytest.raises(InputError, match="several layouts"):
        MDP.from_arrays(*random_arrays(n=3, m=3), discount=0.9)


@pytest.mark.parametrize(
    ("s", "a", "R", "message"),
    [
        ([1, 1], [0, 0], [1, 1], r"P\[1\].*repeats P\[0\]"),
        ([0, 2], [0, 0], [1, 1], r"P\[1\].*state is 2"),
        ([0, 1], [0, -1], [1, 1], r"P\[1\].*action is -1"),
        ([0, 0.5], [0, 0], [1, 1], "whole number"),
        ([1, 0], [0, 0], [1, np.nan], r"P\[1\].*reward is nan"),
        ([0, 0], [0, 1], [1, 1], "no actions.*terminal="),
    ],
)
def test_bad_pairs_are_named(s, a, R, message):
    with pytest.raises(InputError, match=message):
        MDP.from_pairs(s, a, np.eye(2), R, discount=0.9)


def test_only_a_state_that_loops_for_nothing_under_every_action_is_terminal():
    P = np.eye(3)[[0, 1, 2, 1]]
    mdp = MDP.from_pairs([0, 1, 2, 0], [0, 0, 0, 1], P, [0, 0, 1, 0], discount=0.9)
    assert mdp.terminal == [1]
    assert mdp.start.tolist() == [0.5, 0, 0.5]
    noisy = MDP.from_function(
        0, lambda _: ["a"], lambda *_: [(0.5, 0, 1), (0.5, 0, -1)], discount=0.9
    )
    assert noisy.terminal == []


def test_ways_to_give_a_start():
    mdp = tabrl.problems.cliff_walking()
    for start in (0, 1), np.array([0, 1]), "(0, 1)", {(0, 1): 1}, np.eye(38)[1]:
        assert mdp.with_start(start).start.tolist() == np.eye(38)[1].tolist()
    for start in (9, 9), {(0, 1): 0.5}, [1, 0, 0], -np.eye(38)[1]:
        with pytest.raises(InputError, match="start"):
            mdp.with_start(start)


def test_functions_may_use_arrays_and_are_not_asked_past_an_ending():
    def outcomes(state, _):
        assert state.sum() < 4
        yield from [(1, state + 1, 1, state[0] == 1), (0, state + 9, 0)]

    mdp = MDP.from_function(np.zeros(2, int), lambda _: [np.int64(7)], outcomes, discount=1)
    assert repr((mdp.states, mdp.actions)) == "(((0, 0), (1, 1), (2, 2)), (7,))"
    assert mdp.outcomes(np.array([1, 1]), 7) == [(1, (2, 2), 1, True)]


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda s, _: [(1, s + 1, 0)], "max_states=50"),
        (lambda s, _: (1, s, 0), "not .probability"),
        (lambda s, _: [("far", 1, 0)], "not a number"),
        (lambda s, _: [(1, {}, 0)], "hashable"),
        (lambda s, _: [], "no next state"),
        (lambda s, _: None, "returned None"),
    ],
)
def test_bad_functions_are_explained(outcomes, message):
    with pytest.raises(InputError, match=message):
        MDP.from_function(0, lambda _: ["go"], outcomes, discount=1, max_states=50)


def test_a_misspelt_terminal_state_is_refused():
    with pytest.raises(InputError, match="terminal names 'ned'"):
        MDP.from_function(
            "end", lambda _: ["go"], lambda *_: [(1, "end", 1)], terminal="ned", discount=0.9
        )


@pytest.mark.parametrize("suffix", [".csv", ".tabrl"])
def test_a_saved_model_reads_back(tmp_path, suffix):
    mdp = tabrl.problems.maximization_bias()
    path = mdp.save(tmp_path / f"model{suffix}")
    back = tabrl.load(path) if suffix == ".tabrl" else MDP.from_table(path, discount=1)
    assert back.to_frame().equals(mdp.to_frame())


@pytest.mark.parametrize(
    ("name", "settings", "values"),
    [
        ("FrozenLake-v1", {}, (0.542026, 0.823529)),
        ("FrozenLake8x8-v1", {}, (0.414640, 1)),
        ("CliffWalking-v1", {}, (-12.247898, -13)),
        ("CliffWalkingSlippery-v1", {}, (-46.352672, -64.709176)),
        ("Taxi-v4", {}, (6.327464, 7.93)),
        ("Taxi-v4", {"is_rainy": True}, (2.247629, 3.954575)),
    ],
)
def test_gymnasium_values(name, settings, values):
    mdp = MDP.from_gymnasium(gymnasium.make(name, **settings), discount=0.99)
    found = [tabrl.solve(model, tol=1e-8).start_value for model in (mdp, mdp.with_discount(1))]
    assert found == pytest.approx(values, abs=2e-6)


class Offset(gymnasium.Env):
    observation_space, action_space = (
        gymnasium.spaces.Discrete(2, start=5),
        gymnasium.spaces.Discrete(1, start=-1),
    )

    def __init__(self, pays):
        self.P, self.pays, self.resets = {5: {-1: [(1.0, 6, 2.0, True)]}}, pays, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return 5, {}

    def step(self, action):
        return 6, self.pays, True, False, {}


def test_an_environment_of_ones_own_is_checked_and_left_alone():
    mdp = MDP.from_gymnasium(env := Offset(pays=2), discount=1)
    assert (mdp.outcomes(5, -1), mdp.start.tolist(), env.resets) == ([(1, 6, 2, True)], [1, 0], 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Offset(pays=3),
        lambda: "Blackjack-v1",
        lambda: gymnasium.make("Taxi-v4", fickle_passenger=True),
        lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1),
    ],
)
def test_an_unfaithful_table_is_refused(make):
    with pytest.raises(InputError, match="live environment"):
        MDP.from_gymnasium(make(), discount=1)


def test_icu_sepsis_gives_its_published_returns(outside_data):
    data = np.load(outside_data / "icu_sepsis" / "dynamics.npz")
    mdp = MDP.from_arrays(
        data["tx_mat"], data["r_mat"], discount=1, start=data["d_0"], terminal=[713, 714, 715]
    )
    found = [
        tabrl.evaluate(mdp, "uniform"),
        tabrl.evaluate(mdp, data["expert_policy"]),
        tabrl.solve(mdp),
    ]
    assert [one.start_value for one in found] == pytest.approx(
        [0.7800709046, 0.7818448903, 0.8751416996], abs=1e-6
    )


def test_a_reward_std_that_is_no_number_is_blamed_on_its_own_pair():
    def outcomes(state, action):
        yield 1, (state + 1) % 3, 1, False, "wide" if (state, action) == (1, "b") else 0.5

    with pytest.raises(InputError, match=r"outcomes\(1, 'b'\) gave the reward_std 'wide'"):
        MDP.from_function(0, lambda _: ["a", "b"], outcomes, discount=0.9)
