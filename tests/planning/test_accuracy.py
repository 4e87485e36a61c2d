"""Each state is right to its own scale, whatever the size of the others."""

import json
from pathlib import Path

import hard_models
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import tabrl
from tabrl import MDP
from tabrl.cli.main import run

TABLES = Path(__file__).parent / "tables"
METHODS = [
    None,
    "value-iteration",
    "policy-iteration",
    "modified-policy-iteration",
    "linear-program",
]


@pytest.mark.parametrize("places", [10_000, 100_000])
def test_a_queue_with_a_quadratic_cost(places):
    solution = tabrl.solve(hard_models.queue(places, 0.95, power=2))
    assert solution.start_value == pytest.approx(142.685406, rel=1e-6)
    assert [len(solution.optimal_actions(state)) for state in (0, 3)] == [1, 1]
    assert (solution.error_bounds <= 1e-6 * solution.values).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", [1e9, 1e12, 1e15])
def test_a_forbidden_state_blurs_no_other(method, penalty):
    table = pl.read_csv(TABLES / "forbidden_state.csv").with_columns(
        pl.col("cost").replace(1e9, penalty)
    )
    mdp = MDP.from_table(table, discount=0.95, start="good")
    solution = tabrl.solve(mdp, method)
    assert solution.start_value == pytest.approx(867.579909, rel=1e-6)
    assert solution.optimal_actions("worn") == ("service",)
    assert solution.to_frame()["gap"][1] == pytest.approx(218.328, rel=1e-5)
    assert tabrl.evaluate(mdp, solution.policy, method).start_value == pytest.approx(
        867.579909, rel=1e-6
    )
    assert "867.5" in repr(solution)


@pytest.mark.parametrize(
    "criterion", [{}, {"horizon": 300}, {"average": True}, {"temperature": 0.5}]
)
def test_an_absorbing_penalty_that_no_good_action_enters_changes_nothing(criterion):
    plain = hard_models.queue(50, 0.999)
    extra = pl.DataFrame(
        [(49, 3, 50, 1.0, 0.0, False), (50, 0, 50, 1.0, 1e12, False)],
        plain.to_frame().schema,
        orient="row",
    )
    with_trap = MDP.from_table(pl.concat([plain.to_frame(), extra]), discount=0.999, start=0)
    expected, found = (tabrl.solve(mdp, **criterion) for mdp in (plain, with_trap))
    assert np.array_equal(found.policy_at(0).indices[:50], expected.policy_at(0).indices)
    assert found.start_value == pytest.approx(expected.start_value, rel=2e-6)


def outside_model(folder, name):
    arrays = np.load(folder / "qvbs" / f"{name}.npz")
    counts = arrays["n_actions"]
    state = np.repeat(np.arange(len(counts)), counts)
    action = np.arange(len(state)) - np.repeat(np.cumsum(counts) - counts, counts)
    offsets = np.append(0, np.cumsum(arrays["row_length"]))
    P = sp.csr_array(
        (arrays["probability"], arrays["next_state"], offsets), shape=(len(state), len(counts))
    )
    options = {
        "start": int(arrays["start"]),
        "terminal": arrays["terminal"],
        "in_costs": bool(arrays["in_costs"]),
    }
    return MDP.from_pairs(state, action, P, arrays["reward"], discount=1, **options), float(
        arrays["reference"]
    )


@pytest.mark.parametrize(
    "name",
    [
        "consensus4-4.disagree",
        "consensus4-4.steps_max",
        "csma3-2.time_max",
        "haddad20.target",
        "zeroconf20-4.correct_max",
    ],
)
def test_published_values_are_proven_to_six_digits(outside_data, name):
    mdp, published = outside_model(outside_data, name)
    solution = tabrl.solve(mdp)
    assert solution.start_error_bound <= 1e-6 * published
    assert abs(solution.start_value - published) <= solution.start_error_bound + 1e-9 * published


@pytest.mark.parametrize("tol", [1e-6, 1e-12])
def test_a_rare_outcome_is_proven_to_its_own_digits(tol):
    """A walk with a drift to ruin reaches the top with a chance of 1e-95 from the bottom."""
    n = 200
    s = np.arange(n + 1)
    successors = np.stack([np.minimum(s + 1, n), np.maximum(s - 1, 0)], 1)[:, None]
    mdp = hard_models.model(
        successors, np.array([0.25, 0.75]), 0.25 * (s == n - 1)[:, None], terminal=[0, n]
    )
    solution = tabrl.solve(mdp, tol=tol)
    exact = np.array([(3**state - 1) / (3**n - 1) for state in range(n)] + [0])
    assert (np.abs(solution.values - exact) <= solution.error_bounds + 1e-16 * exact).all()
    assert (solution.error_bounds <= tol * exact).all()


def test_an_error_quotes_the_tolerance_that_was_asked_for():
    lake = MDP.from_gymnasium("FrozenLake-v1", discount=1)
    with pytest.raises(tabrl.ConvergenceError, match=r"tol=1e-19,"):
        tabrl.solve(lake, tol=1e-19)


@pytest.mark.parametrize("method", METHODS)
def test_a_value_of_zero_is_exactly_zero(method):
    rows = [
        ("idle", "wait", "idle", 1.0, 0.0),
        ("idle", "invest", "busy", 1.0, -100.0),
        ("busy", "sell", "idle", 0.5, 30.0),
        ("busy", "sell", "busy", 0.5, 1.0),
    ]
    table = pl.DataFrame(
        rows, ["state", "action", "next_state", "probability", "reward"], orient="row"
    )
    solution = tabrl.solve(MDP.from_table(table, discount=0.9), method, warm_start=[50.0, 50.0])
    assert (solution.value("idle"), solution.error_bounds[0]) == (0, 0)


def test_digits_are_printed_only_as_far_as_they_are_proven():
    mdp = MDP.from_table("examples/maintenance.csv", discount=0.95, start="good")
    rough = tabrl.solve(mdp, "value-iteration", tol=1e-2)
    printed = rough.describe().facts["start cost"]
    assert printed == round(printed) and abs(printed - 867.579909) <= 10 * rough.start_error_bound
    cancelling = hard_models.model(
        np.array([[[1]], [[2]], [[3]], [[3]]]), 1, [[0.1], [0.2], [-0.3], [0]]
    )
    assert tabrl.solve(cancelling).describe().rows[0][2] == 0


@pytest.mark.parametrize("epsilon", [None, 0.001])
@pytest.mark.parametrize("penalty", [1, 1e9])
def test_average_reward_where_the_better_class_is_dear_or_slow_to_reach(penalty, epsilon):
    s = np.arange(6)
    successors = np.stack([np.zeros(6, int), np.minimum(s + 1, 5)], 1)[:, :, None]
    reward = np.zeros((6, 2))
    reward[0] = 1, -penalty
    reward[5, 1] = 1.001
    solution = tabrl.solve(hard_models.model(successors, 1, reward), average=True, epsilon=epsilon)
    if epsilon is None:
        assert solution.gain == pytest.approx(1.001) and set(solution.policy.values()) == {1}
        return
    gains = []
    for code in range(2**6):
        onward = np.where(code >> s & 1, 1 - epsilon / 2, epsilon / 2)
        visits = np.cumprod(np.append(1, onward[:-1])) / np.append(np.ones(5), 1 - onward[-1])
        gains.append(visits @ (onward * reward[:, 1] + (1 - onward) * reward[:, 0]) / visits.sum())
    assert solution.gain == pytest.approx(max(gains))


def test_the_command_gives_each_state_its_bound(capsys):
    assert (
        run(
            [
                "solve",
                str(TABLES / "forbidden_state.csv"),
                "--discount",
                "0.95",
                "--start",
                "good",
                "--json",
            ]
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["start_value"] == pytest.approx(867.579909)
    assert result["error_bounds"]["good"] < 1e-4 and result["error_bound"] == max(
        result["error_bounds"].values()
    )


def test_a_free_loop_that_ties_with_a_risky_way_out_is_solved():
    """Staying for ever and leaving are both worth exactly 0, and only leaving has a scale."""
    table = {
        0: {"stay": [(1, 0, 0)], "go": [(0.25, 0, 0), (0.75, 1, 0)]},
        1: {"go": [(0.25, 3, -3), (0.75, 2, 0)]},
        2: {"back": [(0.25, 0, 0), (0.75, 3, 0)], "go": [(0.25, 3, 4), (0.75, 2, -1)]},
        3: {},
    }
    mdp = tabrl.MDP.from_function(0, table.get, lambda s, a: table[s][a], discount=1)
    assert tabrl.solve(mdp).values == pytest.approx([0, 0, 0, 1], abs=1e-20)
