"""An animation shows the episode that the policy plays."""

import gymnasium
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image, ImageSequence

import tabrl
from tabrl.cli.main import run
from tabrl.display.style import COLOURS


class Corridor(gymnasium.Env):
    """A lamp shows the cell. Action 1 moves on, and the last cell ends the episode."""

    observation_space = gymnasium.spaces.Discrete(5)
    action_space = gymnasium.spaces.Discrete(2)
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        self.cell += int(action)
        return self.cell, -1.0, self.cell == 4, False, {}

    def render(self):
        pixels = np.zeros((2, 5, 3), np.uint8)
        pixels[:, self.cell] = 255
        return pixels


def frames_of(path):
    with Image.open(path) as film:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]


@pytest.mark.parametrize("suffix", [".gif", ".png"])
def test_an_environment_draws_each_state_of_one_episode(tmp_path, suffix):
    path = tabrl.animate(Corridor(), lambda _: 1, tmp_path / f"walk{suffix}")
    assert [frame[0, :, 0].argmax() for frame in frames_of(path)] == [0, 1, 2, 3, 4]


def test_it_lasts_as_long_as_the_first_roll_out(tmp_path):
    steps = -tabrl.rollout(Corridor(), "uniform", episodes=2, discount=1, seed=4).returns[0]
    with Image.open(
        tabrl.animate(Corridor(), "uniform", tmp_path / "a.gif", seed=4, fps=10)
    ) as gif:
        milliseconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif))
    assert steps > 4 and milliseconds == 100 * (steps + 1) + 2000


@pytest.mark.parametrize("live", [False, True])
def test_the_agent_follows_the_policy_across_a_map(tmp_path, live):
    env = gymnasium.make("FrozenLake-v1", desc=["SFH", "HFG"], is_slippery=False)
    source = env if live else tabrl.MDP.from_gymnasium(env, discount=0.9)
    frames = frames_of(tabrl.animate(source, {0: 2, 1: 1, 4: 2}, tmp_path / "lake.png"))
    colour = np.round(255 * np.array(to_rgb(COLOURS[1])))
    places = [np.median(np.argwhere((frame == colour).all(axis=2)), axis=0) for frame in frames]
    moves = np.diff(places, axis=0)
    assert np.round(moves / moves.max()).tolist() == [[0, 1], [1, 0], [0, 1]]


def test_the_command_cuts_an_episode_that_never_ends(tmp_path):
    out = tmp_path / "walk.gif"
    assert (
        run(["animate", "gridworld-5x5", "uniform", "--out", str(out), "--max-episode-steps=3"])
        == 0
    )
    assert len(frames_of(out)) == 4


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (tabrl.problems.two_coins, "a.gif", "needs a grid"),
        (lambda: gymnasium.make("CartPole-v1"), "a.gif", "render_mode"),
        (Corridor, "a.mp4", "must end in"),
        (type("Blind", (Corridor,), {"render": lambda _: None}), "a.gif", "must return"),
    ],
)
def test_what_cannot_be_drawn_is_refused(tmp_path, source, name, message):
    with pytest.raises(tabrl.InputError, match=message):
        tabrl.animate(source(), "uniform", tmp_path / name)
    assert not list(tmp_path.iterdir())
