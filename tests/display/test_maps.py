"""Gymnasium's grids are drawn as their maps, and every chart shows its actions."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import tabrl
from tabrl.display.plots import plot_values


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).add_subplot()


def arrows_in(ax):
    """Return each arrow's cell, with the way that it points, both as (row, column)."""
    [arrows] = [each for each in ax.collections if isinstance(each, Quiver)]
    cells = map(tuple, arrows.get_offsets().round().astype(int)[:, ::-1].tolist())
    return dict(zip(cells, zip(np.sign(arrows.V).tolist(), np.sign(arrows.U).tolist())))


def marked(ax, name):
    marks = [each.get_offsets() for each in ax.collections if each.get_label() == name]
    return {(round(y), round(x)) for offsets in marks for x, y in offsets.tolist()}


@pytest.mark.parametrize(
    ("name", "settings", "width"),
    [
        ("FrozenLake-v1", {"is_slippery": False}, 4),
        ("FrozenLake-v1", {"is_slippery": False, "desc": generate_random_map(7, seed=3)[2:]}, 7),
        ("CliffWalking-v1", {}, 12),
    ],
)
def test_each_arrow_points_where_the_environment_moves(ax, name, settings, width):
    if "desc" in settings:
        settings = settings | {"desc": ["S" + "F" * (width - 1), *settings["desc"]]}
    env = gymnasium.make(name, **settings)
    solution = tabrl.solve(tabrl.MDP.from_gymnasium(env, discount=0.9))
    arrows = arrows_in(solution.plot(ax))
    moved = 0
    for (row, column), (down, right) in arrows.items():
        state = row * width + column
        [(_, after, _, _)] = env.unwrapped.P[state][solution.policy[state]]
        moved += after != state
        assert after in (state, (row + down) * width + column + right)
    assert moved > 10
    assert not arrows.keys() & (marked(ax, "hole") | marked(ax, "goal") | marked(ax, "cliff"))


def test_a_run_on_a_live_lake_keeps_its_map_in_a_file(ax, tmp_path):
    env = gymnasium.make("FrozenLake-v1", desc=["SFH", "FFG"])
    result = tabrl.learn(env, tabrl.QLearning(), discount=0.9, steps=300, seed=0)
    tabrl.load(result.save(tmp_path / "run.tabrl")).policy.plot(ax)
    assert (marked(ax, "hole"), marked(ax, "goal")) == ({(0, 2)}, {(1, 2)})
    assert arrows_in(ax).keys() == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert "0 ← left" in ax.get_xlabel()


def test_the_built_in_cliff_is_where_gymnasium_has_it(ax):
    tabrl.Policy.uniform(tabrl.problems.cliff_walking()).plot(ax)
    theirs = tabrl.Policy.uniform(tabrl.MDP.from_gymnasium("CliffWalking-v1", discount=1))
    other = theirs.plot(Figure().add_subplot())
    assert marked(ax, "cliff") == marked(other, "cliff") == {(3, j) for j in range(1, 11)}


def test_a_wrapper_that_renumbers_the_actions_leaves_no_map():
    lake = gymnasium.make("FrozenLake-v1")
    env = gymnasium.wrappers.TransformAction(lake, lambda a: 3 - a, lake.action_space)
    assert not tabrl.learn(env, tabrl.QLearning(), discount=0.9, steps=10).pairs.terrain


@pytest.mark.parametrize("shape", [(3, 3), (30, 30), (70, 70), (2, 200), (200, 2)])
def test_a_chart_of_any_size_tells_all_its_actions_apart(ax, shape):
    states = list(np.ndindex(shape))
    actions = ["order rather more", "order rather less", "wait"]
    mdp = tabrl.MDP.from_function(
        states[0], lambda _: actions, lambda s, _: [(1, s, 1)], states=states, discount=0.5
    )
    policy = {state: actions[state[0] < shape[0] / 2] for state in states} | {(0, 0): "wait"}
    plot_values(mdp.pairs, np.zeros(len(states)), policy, ax)
    written = {(policy[text.get_position()[::-1]], text.get_text()) for text in ax.texts}
    assert len(written) == len(dict(written)) == len({name for _, name in written}) == 3
    key = " ".join(ax.get_xlabel().split())
    assert all(action == name or f"{name} = {action}" in key for action, name in written)


def test_a_large_grid_keeps_some_arrows(ax):
    mdp = tabrl.problems.gridworld(["." * 80] * 70)
    plot_values(mdp.pairs, np.zeros(len(mdp.states)), lambda _: "left", ax)
    assert set(arrows_in(ax).values()) == {(0, -1)}


def test_long_labels_under_a_chart_do_not_overlap():
    states = [(row, f"condition {column}") for row in range(2) for column in range(15)]
    mdp = tabrl.MDP.from_arrays(np.eye(30)[None], np.ones((30, 1)), discount=0.5, states=states)
    ax = tabrl.Policy.uniform(mdp).plot(Figure().add_subplot())
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) == 15
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
