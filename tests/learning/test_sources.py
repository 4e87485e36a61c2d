"""Live environments, simulators and logs as sources of experience."""

import dataclasses

import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from recorded import close, make_case

import tabrl
from tabrl import MDP, InputError, QLearning, Simulator, learn


class Board(gymnasium.Env):
    """Fill four cells. Cell ``i`` pays 1 as move number ``i``, and an occupied cell is illegal."""

    observation_space = spaces.MultiBinary(4)
    action_space = spaces.Discrete(4, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells = np.zeros(4, np.int8)
        return self.cells, {"action_mask": 1 - self.cells}

    def step(self, action):
        assert not self.cells[action - 10], "an illegal move"
        reward = float(self.cells.sum() == action - 10)
        self.cells[action - 10] = 1
        is_full = self.cells.all()
        return self.cells, reward, is_full, is_full, {"action_mask": 1 - self.cells}


def empty_board(rng):
    return (0,)


def fill(state, action, rng):
    cells = state[0] | 1 << action
    return (cells,), cells == (2 << action) - 1 and state[0] < cells, cells == 15


def is_free(state, action):
    return not state[0] >> action & 1


BOARD = Simulator(
    empty_board, fill, ["a", "b", "c", "d"], legal=is_free, discount=1, compiled=False
)


@pytest.mark.parametrize(
    "method", [QLearning(), tabrl.ModelBased(), tabrl.ActorCritic(), tabrl.DynaQ()]
)
def test_no_learner_picks_an_illegal_action(method):
    live = learn(Board(), method, episodes=1000, discount=1, runs=2, seed=0)
    assert live.returns[:, -100:].mean() > 3
    for board in live.policy:
        assert not board[live.policy.act(board) - 10]
    simulated = learn(BOARD, method, episodes=1000, seed=0)
    assert simulated.lengths.max() == 4
    assert simulated.policy.indices[0] == 0


def test_a_live_environment_gives_the_values_of_its_table():
    env = gymnasium.make("Taxi-v4")
    result = learn(env, steps=30_000, discount=0.99, seed=0)
    assert result.q.shape == (500, 6)
    model = MDP.from_gymnasium(env, discount=0.99)
    assert tabrl.evaluate(model, result.policy).start_value == pytest.approx(6.327464)


def test_live_runs_are_seeded_one_by_one():
    env = gymnasium.make("Blackjack-v1")
    both = learn(env, QLearning(), episodes=300, discount=1, runs=2, seed=1)
    second = learn(env, QLearning(), episodes=300, discount=1, first_run=1, seed=1)
    np.testing.assert_array_equal(both.returns[1], second.returns)
    assert (both.returns[0] != second.returns).any()
    assert both.value((20, 10, 0))[1] == second.value((20, 10, 0))
    assert dict(both.policies[1]) == dict(second.policy)


class Loop(gymnasium.Env):
    action_space = spaces.MultiDiscrete([1, 1])
    observation_space = spaces.Dict(
        rest=spaces.Tuple([spaces.MultiDiscrete([3, 3])]), place=spaces.Discrete(2, start=5)
    )

    def reset(self, *, seed=None, options=None):
        return {"place": 6, "rest": (np.array([1, 2]),)}, {}

    def step(self, action):
        assert action in self.action_space
        return self.reset()[0], 1.0, False, False, {}


def test_a_live_truncation_bootstraps():
    env = gymnasium.wrappers.TimeLimit(Loop(), 5)
    result = learn(env, QLearning(alpha=0.5), episodes=200, discount=0.9)
    assert result.values[result.states.index((6, ((1, 2),)))] == pytest.approx(10)
    assert result.cut_episodes == 200
    assert result.policy(Loop().reset()[0]).tolist() == [0, 0]


def test_an_exception_in_the_environment_reaches_the_caller():
    class Broken(Loop):
        def step(self, action):
            raise OSError("the rig is off")

    with pytest.raises(OSError, match="the rig is off"):
        learn(Broken(), QLearning(), discount=1)


def changed(base, **parts):
    return type("Changed", (base,), parts)()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("MountainCar-v0"), "features=tabrl.Tiles"),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2), "vector environment"),
        (
            lambda: changed(Loop, step=lambda self, _: (self.reset()[0], np.nan, False, False, {})),
            "NaN",
        ),
        (lambda: changed(Board, observation_space=spaces.MultiBinary(3)), "outside its"),
        (
            lambda: changed(
                Board,
                step=lambda self, _: (self.cells, 0, False, False, {"action_mask": [1, 0, 0, 0]}),
            ),
            "masks",
        ),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        learn(make(), QLearning(), discount=1)


def origin(rng):
    return 0, 0


def wander(state, action, rng):
    """A walk over a million by a million cells, that costs its distance from the origin."""
    x = state[0] + rng.integers(-30, 31)
    y = state[1] + 2 * action - 1
    return (x, y), abs(x) + abs(y) + rng.random(), rng.random() < 0.02


WANDER = Simulator(
    origin,
    wander,
    2,
    legal=lambda state, action: action == 1 or state[1] > -3,
    discount=0.9,
    in_costs=True,
)


def test_a_compiled_simulator_equals_the_plain_one_while_its_tables_grow():
    fast = learn(WANDER, QLearning(), steps=20_000, runs=2, seed=0)
    uncompiled = dataclasses.replace(WANDER, compiled=False)
    plain = learn(uncompiled, QLearning(), steps=20_000, runs=2, seed=0)
    assert 5000 < len(fast.states) < 40_000
    assert fast.states == plain.states
    close(fast.q, plain.q)
    close(fast.returns, plain.returns)
    assert min(y for _, y in fast.states) == -3


def test_a_growing_table_learns_what_a_whole_one_does():
    size = 3000
    corridor = Simulator(
        origin, lambda s, a, _: ((s[0] + 1, 0), s[0] % 7, s[0] == size - 1), 1, compiled=False
    )
    mdp = MDP.from_function(
        0, lambda s: [0] * (s < size), lambda s, a: [(1, s + 1, s % 7)], discount=0.9
    )
    for method in (tabrl.TDLambda(initial=2), tabrl.MonteCarloPrediction()):
        grown = learn(corridor, method, policy="uniform", episodes=3, discount=0.9)
        close(grown.values, learn(mdp, method, episodes=3).values)


def test_a_compiled_simulator_follows_a_policy_and_logs_it():
    def policy(state):
        return 1 if state[1] < 0 else {0: 0.25, 1: 0.75}

    log = tabrl.collect(WANDER, policy, steps=5000, seed=0).to_frame()
    assert set(log["behavior_prob"]) == {0.25, 0.75, 1}
    assert log.filter(pl.col("behavior_prob") < 1)["action"].mean() == pytest.approx(0.75, abs=0.03)


def test_a_simulator_that_cannot_compile_is_blamed_by_line():
    prices = {0: 1.0}

    def step(state, action, rng):
        following = (state[0] + 1, 0)
        return following, prices[action], True

    line = step.__code__.co_firstlineno + 2
    with pytest.raises(InputError, match=f"line {line}: step.*compiled=False"):
        learn(Simulator(origin, step, 1), discount=1)
    uncompiled = Simulator(origin, step, 1, compiled=False)
    assert learn(uncompiled, QLearning(), episodes=1, discount=1).returns == [1]
    with pytest.raises(InputError, match="step must return"):
        learn(Simulator(origin, lambda s, a, rng: ((s[0] / 2, 0), 1.0, False), 1), discount=1)


def test_batch_td_and_batch_monte_carlo_differ_as_in_the_book():
    rows = [(0, "A", 0), (0, "B", 0), *((i, "B", 1) for i in range(1, 7)), (7, "B", 0)]
    log = tabrl.Log.from_table(
        pl.DataFrame(rows, ["episode", "state", "reward"], orient="row").with_columns(action=0)
    )
    close(learn(log, tabrl.TD(), discount=1).values[:2], [0.75, 0.75], 1e-8)
    close(learn(log, tabrl.MonteCarloPrediction(), discount=1).values[:2], [0, 0.75])


@pytest.mark.parametrize("method", [tabrl.TD(), QLearning()])
def test_many_passes_approach_the_limit_that_is_computed_directly(method):
    case = make_case(0, cuts=False)
    slow = dataclasses.replace(method, alpha=tabrl.PerVisit(0.7))
    close(case.replay(slow, passes=100_000).values, case.replay(method, passes=None).values, 0.01)


def test_a_log_without_episodes_serves_one_step_methods_and_only_its_own_actions():
    frame = pl.DataFrame({"s": [0, 0, 1], "a": ["x", "y", "x"], "r": [-1, -2, -1], "sp": [1, 0, 0]})
    log = tabrl.Log.from_table(frame)
    for passes in (None, 5000):
        result = learn(log, QLearning(alpha=0.5), discount=0.9, passes=passes)
        close(result.q, [[-10, -11], [-10, -np.inf]], 1e-6)
        assert dict(result.policy) == {0: "x", 1: "x"}
    with pytest.raises(InputError, match="needs whole episodes"):
        learn(log, tabrl.NStepQLearning(), discount=0.9)
    with pytest.raises(InputError, match="only about the policy that acts"):
        learn(log, tabrl.Reinforce(), discount=0.9)
