"""Environments whose observations are dicts, and slips in their masks."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import tabrl
from tabrl import InputError, Policy, QLearning, learn


class Cart(gymnasium.Env):
    """Move right along three cells. Action 0 would pay most, but is never legal."""

    observation_space = spaces.Dict(
        cell=spaces.Discrete(4), battery=spaces.Box(0, 1, (1,), np.int64)
    )
    action_space = spaces.Discrete(3)

    def __init__(self, first=(0, 1, 1), later=(0, 1, 1), pay=1):
        self.masks = [{} if mask is None else {"action_mask": mask} for mask in (first, later)]
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return {"cell": 0, "battery": np.array([1])}, self.masks[0]

    def step(self, action):
        self.cell += 1
        first_part = np.ravel(action)[0]
        reward = self.pay * [9, 1, 2][first_part]
        observation = {"cell": self.cell, "battery": np.array([1])}
        return observation, reward, self.cell == 3, False, self.masks[1]


def train(env, episodes=50, **options):
    return learn(env, QLearning(), episodes=episodes, discount=1, seed=0, **options)


def test_a_saved_policy_checks_the_keys_and_form_of_an_observation(tmp_path):
    policy = Policy.load(train(Cart()).save(tmp_path / "cart.tabrl"))
    assert policy.act({"battery": [1], "cell": 1}) == 2
    assert policy.act({"cell": 1, "battery": np.array([1.0])}) == 2
    assert policy.get({"battery": [0], "cell": 1}, "unmet") == "unmet"
    with pytest.raises(InputError, match="keys 'battery', 'cell', not 'battery', 'position'"):
        policy.get({"battery": [1], "position": 1})
    for slip in {"battery": 1, "cell": 1}, Cart().reset():
        with pytest.raises(InputError, match="form of the states"):
            policy.get(slip)
    with pytest.raises(InputError, match="form of the states"):
        tabrl.rollout(gymnasium.make("Blackjack-v1"), policy, discount=1)


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"first": None}, "reset does not"),
        ({"later": None}, "Every step needs"),
        ({"first": [-np.inf, 0, 0]}, "1 for legal"),
    ],
)
def test_a_mask_that_cannot_be_followed_is_refused(masks, message):
    with pytest.raises(InputError, match=message):
        train(Cart(**masks))


def test_a_mask_for_each_part_of_an_action():
    mask = np.array([0, 1, 1], np.int8), np.array([0, 1], np.int8)
    env = Cart(first=mask, later=mask)
    env.action_space = spaces.MultiDiscrete([3, 2])
    assert set(train(env).policy.values()) == {(2, 1)}


@pytest.mark.parametrize("changed", [Cart(pay=10), gymnasium.wrappers.TimeLimit(Cart(), 2)])
def test_resuming_notices_another_environment(changed):
    part = train(Cart(), stop_after=20)
    assert "Stopped at 20 of 50" in repr(part)
    with pytest.raises(InputError, match="resume"):
        train(changed, resume=part)
