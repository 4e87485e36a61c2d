"""Environments as people write them: tables, seeds, masks, and advice for misfits."""

import random
import re
import sys
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import tabrl
from tabrl import MDP, InputError, QLearning

GLOBAL = np.random.mtrand._rand


class Coin(gymnasium.Env):
    """One toss, which pays 1 on heads."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(1)

    def __init__(
        self,
        says=0.5,
        does=0.5,
        draw=lambda env: env.np_random.random(),
        on_reset=lambda env, seed: None,
    ):
        self.P = {0: {0: [(says, 1, 1.0, True), (1 - says, 2, 0.0, True)]}}
        self.does, self.draw, self.on_reset = does, draw, on_reset
        self.rng = np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.on_reset(self, seed)
        return 0, {}

    def step(self, action):
        heads = self.draw(self) < self.does
        return 2 - heads, float(heads), True, False, {}


def train(env, **options):
    return tabrl.learn(env, QLearning(), episodes=400, discount=1, seed=0, **options)


@pytest.mark.parametrize("does", [0.05, 0.45])
def test_a_table_with_the_wrong_chances_is_refused(does):
    with pytest.raises(
        InputError,
        match=r"state 0 gave an ending with reward 1 in .* says 0\.5\. Learn on the live",
    ):
        MDP.from_gymnasium(Coin(does=does), discount=1)


@pytest.mark.parametrize("chance", [0.5, 0.001, 1 / 3, 1])
def test_a_table_with_the_right_chances_is_read(chance):
    assert tabrl.solve(
        MDP.from_gymnasium(Coin(chance, chance), discount=1)
    ).start_value == pytest.approx(chance)


class Ring(gymnasium.Env):
    """So many states that each is tried too seldom to show a wrong chance by itself."""

    observation_space, action_space = spaces.Discrete(3000), spaces.Discrete(1)

    def __init__(self, slip):
        self.slip = slip
        self.P = [[[(0.9, (s + 1) % 3000, 1, False), (0.1, s, 0, False)]] for s in range(3000)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        moves = int(self.np_random.random() > self.slip)
        self.state = (self.state + moves) % 3000
        return self.state, moves, False, False, {}


def test_a_small_difference_that_all_states_share_is_found():
    assert tabrl.solve(MDP.from_gymnasium(Ring(0.1), discount=0.5)).start_value == pytest.approx(
        1.8
    )
    with pytest.raises(InputError, match=r"says 0\.9"):
        MDP.from_gymnasium(Ring(0.13), discount=0.5)


def test_a_table_that_cannot_be_checked_can_be_taken_on_trust():
    env = Coin()
    env.feed = (line for line in "no copy")
    with pytest.raises(InputError, match=r"cannot be copied.*get_wrapper_attr"):
        MDP.from_gymnasium(env, discount=1)
    assert tabrl.solve(
        MDP.from_gymnasium(env.get_wrapper_attr("P"), discount=1)
    ).start_value == pytest.approx(0.5)


def test_checking_a_table_leaves_the_global_generator_alone():
    before = repr(GLOBAL.get_state())
    MDP.from_gymnasium(Coin(draw=lambda _: GLOBAL.rand()), discount=1)
    assert repr(GLOBAL.get_state()) == before


class Tabled(gymnasium.Wrapper):
    """Numbers the observations of an environment that has no table, and gives one for them."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Discrete(2)

    @property
    def P(self):
        return {s: {0: [(1.0, -1, 1.0 + s, True)]} for s in (0, 1)}

    def reset(self, **options):
        return self.env.reset(**options)[0][0], {}

    def step(self, action):
        return 0, *self.env.step(action)[1:]


class Deal(gymnasium.Env):
    observation_space, action_space = spaces.Tuple([spaces.Discrete(2)]), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.card = int(self.np_random.random() < 0.25)
        return (self.card,), {}

    def step(self, action):
        return (self.card,), 1.0 + self.card, True, False, {}


def test_a_table_on_a_wrapper_is_read_and_its_start_is_estimated():
    mdp = MDP.from_gymnasium(gymnasium.wrappers.TimeLimit(Tabled(Deal()), 9), discount=1)
    assert tabrl.solve(mdp).values == pytest.approx([1, 2])
    assert (mdp.start[1], mdp.time_limit) == (pytest.approx(0.25, abs=0.015), 9)
    assert "estimated from 20,000 resets" in repr(mdp)
    with pytest.raises(InputError, match="wrapper ClipReward"):
        MDP.from_gymnasium(gymnasium.wrappers.ClipReward(Tabled(Deal()), 0, 1), discount=1)


@pytest.mark.parametrize(
    ("declared", "is_true"), [([0.75, 0.25], True), ([0.5, 0.5], False), ([1, 0], False)]
)
def test_a_declared_start_is_used_only_if_it_is_true(declared, is_true):
    env = Tabled(Deal())
    env.initial_state_distrib = declared
    mdp = MDP.from_gymnasium(env, discount=1)
    assert mdp.start[1] == pytest.approx(0.25, abs=0 if is_true else 0.015)
    assert bool(mdp.notes) != is_true


def test_a_table_by_itself_is_read(shell):
    P = gymnasium.make("FrozenLake-v1").unwrapped.P
    assert tabrl.solve(MDP.from_gymnasium(P, discount=0.99, start=0)).start_value == pytest.approx(
        0.542026, abs=1e-6
    )
    Path("mine.py").write_text(
        "P = {'in': {'stay': [(1, 'in', 1, False)], 'go': [(1, 'out', 3, True)]}}"
    )
    found = shell.json("solve mine.py:P --discount 0.5")
    assert (found["policy"], found["start_value"]) == ({"in": "go"}, pytest.approx(3))


@pytest.mark.parametrize(
    "P", [{}, {0: 1}, {0: {0: [(1, 0, 1)]}}, {0: {0: [(1, 0, [1, 2], False)]}}, [[[1.0]]]]
)
def test_a_table_of_another_form_is_explained(P):
    with pytest.raises(InputError, match="must list"):
        MDP.from_gymnasium(P, discount=0.9)


def test_the_command_line_refuses_a_false_table_and_learns_live(shell):
    source = Path(__file__).read_text("utf-8")
    Path("coins.py").write_text(
        f"{source}\nfalse = Coin(does=0.05, draw=lambda _: GLOBAL.rand())", "utf-8"
    )
    assert "says 0.5" in shell.error("solve coins.py:false --discount 1")
    found = shell.json("learn coins.py:false q-learning --episodes 5000 --discount 1")
    assert found["values"]["0"] == pytest.approx(0.05, abs=0.1)
    assert any("seed does not repeat" in note for note in found["notes"])


def seed_globally(_, seed):
    if seed is not None:
        GLOBAL.seed(seed)


def seed_its_own(env, seed):
    if seed is not None:
        env.rng = np.random.default_rng(seed)


@pytest.mark.parametrize(
    ("draw", "on_reset", "stream"),
    [
        (lambda env: env.np_random.random(), lambda *_: None, None),
        (lambda _: GLOBAL.rand(), seed_globally, None),
        (lambda env: env.rng.random(), seed_its_own, None),
        (lambda _: GLOBAL.rand(), lambda _, seed: GLOBAL.seed(seed), "NumPy's global generator"),
        (lambda _: GLOBAL.rand(), lambda *_: None, "NumPy's global generator"),
        (lambda _: random.random(), lambda *_: None, "Python's random module"),
        (lambda env: env.rng.random(), lambda *_: None, "the environment's rng"),
    ],
)
def test_a_result_says_so_exactly_if_its_seed_does_not_repeat_it(draw, on_reset, stream):
    env = Coin(draw=draw, on_reset=on_reset)
    once, again = train(env), train(env)
    assert once.returns.mean() == pytest.approx(0.5, abs=0.15)
    assert np.array_equal(once.returns, again.returns) == (stream is None)
    for result in once, again, tabrl.rollout(env, "uniform", episodes=9, discount=1):
        said = [note for note in result.notes if "seed does not repeat" in note]
        assert [stream in note for note in said] == ([] if stream is None else [True])


def test_a_plain_simulator_is_watched_too():
    task = tabrl.Simulator(
        lambda _: (0,), lambda *_: ((0,), GLOBAL.rand(), True), 1, compiled=False
    )
    assert "NumPy's global generator" in repr(train(task))


class Switches(gymnasium.Env):
    """Pays the sum of an action's parts, and records the actions that it is given."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask=None, *, in_info=False):
        self.action_space, self.taken = space, set()
        self.info = {"action_mask": mask} if in_info else {}
        if mask is not None and not in_info:
            self.action_masks = lambda: mask

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        self.taken.add(tuple(action.ravel().tolist()))
        return 0, float(action.sum()), True, False, self.info


@pytest.mark.parametrize(
    ("sizes", "mask", "in_info"),
    [
        ([2, 2], [1, 0, 1, 1], False),
        ([2, 2], np.array([True, False, True, True]), False),
        ([2, 2], np.array([[1, 0], [1, 1]]), False),
        ([2, 2], [[1, 0], [1, 1]], False),
        ([2, 2], [np.array([1, 0], np.int8), np.array([1, 1], np.int8)], True),
        ([2, 2], np.array([[1, 1], [0, 0]]), True),
        ([2, 3], [1, 0, 1, 1, 0], True),
        ([2, 3], [[1, 0], [1, 1, 0]], False),
        ([2, 3], [1, 1, 0, 0, 0, 0], False),
        ([[2, 2]], (([1, 0], [1, 1]),), True),
    ],
)
def test_only_legal_combinations_are_taken(sizes, mask, in_info):
    env = Switches(spaces.MultiDiscrete(sizes), mask, in_info=in_info)
    assert train(env).policy[0] == (0, 1)
    assert env.taken == {(0, 0), (0, 1)}


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 0, 1, 1], "end to end, or each combination"), ([1, 1], "4 flags")]
)
def test_a_mask_with_two_readings_or_none_is_refused(mask, message):
    with pytest.raises(InputError, match=message):
        train(Switches(spaces.MultiDiscrete([2, 2]), mask, in_info=True))


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([2, 3], np.int32),
        spaces.MultiDiscrete([[2, 2], [1, 2]]),
        spaces.MultiBinary(2),
    ],
)
def test_a_policy_acts_with_a_member_of_the_action_space(space, tmp_path):
    env = Switches(space)
    learned = train(env)
    policy = tabrl.Policy.load(learned.save(tmp_path / "learned.tabrl"))
    action = policy.act(0)
    assert (action in space, action.dtype, action.shape) == (True, space.dtype, space.shape)
    best = max(map(sum, env.taken))
    assert env.step(action)[1] == best
    assert tabrl.rollout(env, lambda state: policy.act(state), episodes=2, discount=1).value == best


def following_advice(env, **names):
    """Return an environment, wrapped as its refusal says."""
    with pytest.raises(InputError, match=r"gymnasium\.wrappers") as caught:
        train(env)
    code = re.search(r"gymnasium\.wrappers\..*?\)(?=\.( |$))", str(caught.value))[0]
    return eval(code, {"gymnasium": gymnasium, "numpy": np, "env": env, **names})


class Errand(Coin):
    observation_space = spaces.Dict(cell=spaces.Discrete(3), mission=spaces.Text(9))

    def reset(self, **options):
        return {"cell": super().reset(**options)[0], "mission": "go"}, {}

    def step(self, action):
        return {"cell": 1, "mission": "go"}, 1.0, True, False, {}


def paying(reward):
    return gymnasium.wrappers.TransformReward(Coin(), lambda _: reward)


def test_the_advice_for_an_environment_that_does_not_fit_works():
    assert train(following_advice(Errand())).returns.mean() == 1
    assert train(following_advice(paying(np.array([1.0, 2.0])))).returns.mean() == 3
    assert train(paying(np.array([2.0]))).returns.mean() == 2
    pair = Switches(spaces.Tuple([spaces.Discrete(2)] * 2))
    assert train(following_advice(pair, actions=list(np.eye(2) * [1, 2]))).policy[0] == 1


def test_an_environment_of_the_old_gym_is_told_how_to_convert(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym", types.ModuleType("gym"))
    old = type("Env", (), {"__module__": "gym.core", "unwrapped": types.SimpleNamespace(P={})})()
    with pytest.raises(
        InputError, match=r"old gym.*shimmy\.GymV26CompatibilityV0.*env\.unwrapped\.P"
    ):
        MDP.from_gymnasium(old, discount=1)
    with pytest.raises(InputError, match="shimmy"):
        train(old)
