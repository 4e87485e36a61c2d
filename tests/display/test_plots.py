import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from tabrl import MDP, Policy, ValueIteration, problems, solve
from tabrl.display.plots import plot_convergence, plot_curves, plot_policy, plot_values
from tabrl.errors import Error


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).add_subplot()


def numbers_drawn(ax):
    """Return what the cells, bars or points of a plot stand for."""
    if ax.images:
        return ax.images[0].get_array().compressed().tolist()
    if ax.patches:
        return [bar.get_width() for bar in ax.patches]
    return ax.collections[0].get_offsets()[:, 1].tolist()


def test_a_grid_shows_its_values_walls_and_moves(ax):
    mdp = problems.gridworld("S#\n.G")
    plot_values(mdp.pairs, [1, 2, 3], {(0, 0): "down", (1, 0): "right"}, ax)
    assert ax.images[0].get_array().tolist() == [[1, None], [2, 3]]
    arrows = ax.collections[-1]
    assert (np.sign(arrows.U).tolist(), np.sign(arrows.V).tolist()) == ([0, 1], [1, 0])
    assert ax.yaxis_inverted()


MODELS = [name for name, text in problems.CATALOGUE.items() if "simulator" not in text]


@pytest.mark.parametrize("name", MODELS)
def test_every_problem_can_be_drawn(ax, name):
    mdp = getattr(problems, name.replace("-", "_"))()
    plot_values(mdp.pairs, np.arange(len(mdp.states)), "uniform", ax)
    live = np.flatnonzero(mdp.pairs.live)
    assert set(live) <= set(numbers_drawn(ax)) <= set(range(len(mdp.states)))
    policy_ax = plot_policy(Policy.uniform(mdp), Figure().add_subplot())
    assert len(live) <= len(numbers_drawn(policy_ax)) <= len(mdp.states)


@pytest.mark.parametrize(
    "policy",
    [
        {(1, 0): "right", (0, 0): {"down": 1}, (1, 1): None},
        lambda cell: "right" if cell[0] else "down",
        [2, 1, -1],
        [[0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
    ],
)
def test_each_form_of_a_policy_gets_the_same_arrows(ax, policy):
    plot_values(problems.gridworld("S#\n.G").pairs, [1, 2, 3], policy, ax)
    arrows = ax.collections[-1]
    assert arrows.get_offsets().round().tolist() == [[0, 0], [0, 1]]
    assert (np.sign(arrows.U).tolist(), np.sign(arrows.V).tolist()) == ([0, 1], [1, 0])


def test_a_state_that_the_policy_leaves_out_has_no_arrow(ax):
    plot_values(problems.gridworld("S#\n.G").pairs, [1, 2, 3], {(1, 0): "right"}, ax)
    assert ax.collections[-1].get_offsets().round().tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({(0, 0): "jump"}, "no action 'jump'"),
        ({(5, 5): "up"}, r"no label \(5, 5\)"),
        ([0, -1, 0], "action positions"),
        ("policy.csv", "Policy.load"),
    ],
)
def test_a_policy_that_cannot_be_drawn_is_refused(ax, policy, message):
    with pytest.raises(Error, match=message):
        plot_values(problems.gridworld("S#\n.G").pairs, [1, 2, 3], policy, ax)


def test_labels_are_not_read_as_mathematics(ax):
    label = r"_$\nonsense{$"
    mdp = MDP.from_function(label, lambda _: [label], lambda *_: [(1, label, 1)], discount=0.5)
    plot_values(mdp.pairs, [2], "uniform", ax, label)
    plot_curves([0, 1], {label: ([1, 2], [0, 1], [2, 3])}, ax, xlabel=label)
    ax.figure.savefig(io.BytesIO())
    assert len(ax.get_legend().get_texts()) == 1


def test_convergence_of_a_solver_follows_the_discount(ax):
    mdp = MDP.from_pairs([0, 1], [0, 0], np.eye(2), [1, -1], discount=0.5)
    plot_convergence({"sweeps": solve(mdp, ValueIteration(), history=True)}, ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata()[:3], [1, 0.5, 0.25])


def test_convergence_is_logarithmic_and_skips_zero(ax):
    plot_convergence({"quick": [1, 0], "slow": [1, 0.5, 0.25]}, ax)
    assert ax.get_yscale() == "log"
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [1, np.nan, np.nan])
