"""Rewards on the rows of terminal states, and the infinities that rule an action out."""

from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import assume, given, strategies as st

import tabrl
from tabrl import MDP, InputError

HALL = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
BOTH = "terminal_reward='paid'.*terminal_reward='ignored'"


def from_table(discount=1, **options):
    return MDP.from_table("end_reward.csv", discount=discount, terminal=["prize", "pit"], **options)


def from_arrays(discount=1, **options):
    labels = {"states": ["hall", "prize", "pit"], "actions": ["left", "right"]}
    R = [[-2, -1], [50, 50], [-50, -50]]
    return MDP.from_arrays(
        HALL, R, discount=discount, terminal=["prize", "pit"], **labels, **options
    )


@pytest.mark.parametrize("build", [from_table, from_arrays])
def test_a_terminal_reward_is_paid_or_ignored_but_never_guessed(shell, build):
    with pytest.raises(InputError, match=f"'prize'.*50.*{BOTH}"):
        build()
    paid = tabrl.solve(build(terminal_reward="paid"))
    assert (paid.policy["hall"], paid.start_value, paid.value("prize")) == (
        "left",
        pytest.approx(48),
        50,
    )
    assert paid.mdp.terminal == ["prize", "pit"]
    ignored = tabrl.solve(build(terminal_reward="ignored"))
    assert (ignored.policy["hall"], ignored.start_value) == ("right", pytest.approx(-1))


def test_the_command_line_asks_and_takes_either_answer(shell):
    command = "solve end_reward.csv --discount 1 --terminal prize --terminal pit"
    message = shell.error(command)
    assert all(
        part in message
        for part in ("line 4", "--terminal-reward paid", "--terminal-reward ignored")
    )
    assert shell.json(f"{command} --terminal-reward paid")["start_value"] == pytest.approx(48)
    assert shell.json(f"{command} --terminal-reward ignored")["start_value"] == pytest.approx(-1)
    assert "--terminal-reward must be" in shell.error(f"{command} --terminal-reward yes")
    assert "--terminal-reward does not apply" in shell.error("solve gambler --terminal-reward paid")


@pytest.mark.parametrize("suffix", [".csv", ".tabrl"])
def test_a_paid_reward_is_one_step_later_at_any_discount(shell, suffix):
    path = from_table(terminal_reward="paid").save(f"saved{suffix}")
    mdp = (
        tabrl.load(path).with_discount(0.5)
        if suffix == ".tabrl"
        else MDP.from_table(path, discount=0.5)
    )
    assert tabrl.solve(mdp).value("hall") == pytest.approx(-2 + 0.5 * 50)
    assert tabrl.solve(mdp, horizon=1).value("hall") == pytest.approx(-1)


def test_a_policy_has_no_say_in_a_last_step():
    mdp = from_arrays(terminal_reward="paid")
    for policy in (
        {"hall": "left"},
        [0, 1, -1],
        {"hall": "left", "pit": "right"},
        lambda s: {"hall": "left"}[s],
    ):
        assert tabrl.evaluate(mdp, policy).start_value == pytest.approx(48)
    assert mdp.with_start(None).start.tolist() == [1, 0, 0]


@pytest.mark.parametrize("with_mask", [False, True])
def test_the_four_by_three_world_has_its_published_values(with_mask):
    """Russell and Norvig's world pays for each state, and its exits have no moves."""
    grid = tabrl.problems.gridworld(["...G", ".#.H", "S..."], slip=0.2)
    P = np.zeros((11, 4, 11))
    pair = np.repeat(np.arange(len(grid.pairs)), np.diff(grid.first_outcome))
    np.add.at(
        P, (grid.pairs.state[pair], grid.pairs.action[pair], grid.next_state), grid.probability
    )
    R = np.full(11, -0.04)
    R[[3, 6]] = 1, -1
    options = {"discount": 1, "terminal": [3, 6], "legal": P.any(axis=2) if with_mask else None}
    with pytest.raises(InputError, match=BOTH):
        MDP.from_arrays(P, R, **options)
    values = tabrl.solve(MDP.from_arrays(P, R, terminal_reward="paid", **options)).values
    assert values == pytest.approx(
        [0.812, 0.868, 0.918, 1, 0.762, 0.660, -1, 0.705, 0.655, 0.611, 0.388], abs=6e-4
    )


@pytest.mark.parametrize("R", [[-1, -1, -1], [-1, 0, 0], [-1, 0, -1], [-1, np.nan, -np.inf]])
def test_nothing_is_asked_where_terminal_rows_are_blank_or_like_all_others(R):
    assert tabrl.solve(
        MDP.from_arrays(HALL, R, discount=1, terminal=[1, 2])
    ).start_value == pytest.approx(-1)


def test_a_row_marked_as_an_ending_still_earns_what_is_paid(shell):
    rows = pl.read_csv("end_reward.csv").rename({"reward": "cost"}).with_columns(terminated=True)
    mdp = MDP.from_table(rows, discount=1, terminal=["prize", "pit"], terminal_reward="paid")
    assert tabrl.solve(mdp).start_value == pytest.approx(-51)


def test_paying_needs_one_reward_and_a_terminal_state(shell):
    with pytest.raises(InputError, match=r"'poor'.*pays one cost"):
        MDP.from_table("maintenance.csv", discount=0.9, terminal="poor", terminal_reward="paid")
    with pytest.raises(InputError, match="terminal="):
        MDP.from_table("end_reward.csv", discount=0.9, terminal_reward="paid")


def with_rows(*rows):
    Path("model.csv").write_text(Path("maintenance.csv").read_text() + "\n".join(rows), "utf-8")
    return "model.csv --discount 0.95 --start good"


@pytest.mark.parametrize("word", ["inf", "Inf", "+inf", " infinity", "∞"])
def test_an_infinite_cost_makes_an_action_illegal(shell, word):
    model = with_rows("broken,run,good,0.99,0", f"broken,run,nowhere,0.01,{word}")
    assert shell.json(f"solve {model}")["start_value"] == pytest.approx(867.579909)
    assert MDP.from_table("model.csv", discount=0.9).legal_actions("broken") == ["replace"]


def test_a_state_of_infinite_cost_is_avoided_and_named(shell):
    model = with_rows(
        "broken,run,edge,1,0", "edge,run,good,0.5,0", "edge,run,pit,0.5,0", "pit,stay,pit,1,inf"
    )
    found = shell.json(f"solve {model}")
    assert found["start_value"] == pytest.approx(867.579909)
    assert list(found["values"]) == ["good", "worn", "poor", "broken"]
    assert "'edge', 'pit'" in MDP.from_table("model.csv", discount=0.9).notes[0]
    assert "No policy from 'edge'" in shell.error("solve model.csv --discount 0.9 --start edge")
    assert "--terminal-reward" in shell.error(f"solve {model} --terminal pit")
    found = shell.json(f"solve {model} --terminal pit --terminal-reward paid")
    assert found["start_value"] == pytest.approx(867.579909)


@pytest.mark.parametrize("word", ["-inf", "nan", "1/0"])
def test_other_numbers_that_are_not_finite_are_refused(shell, word):
    assert "line 16" in shell.error(f"solve {with_rows(f'broken,run,good,1,{word}')}")


def test_every_constructor_takes_the_worst_infinity(tmp_path):
    rows = [
        (0, 0, 0, 1.0, 1.0),
        (0, 1, 0, 0.5, 9.0),
        (0, 1, 0, 0.5, -np.inf),
        (0, 0, 0, 0.0, -np.inf),
    ]
    header = ["state", "action", "next_state", "probability", "reward"]
    with xlsxwriter.Workbook(tmp_path / "model.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([header, *rows]):
            sheet.write_row(i, 0, ["−∞" if cell == -np.inf else cell for cell in row])

    def outcomes(_, action):
        return [(p, to, reward) for _, a, to, p, reward in rows if a == action]

    for mdp in (
        MDP.from_table(pl.DataFrame(rows, header, orient="row"), discount=0.5),
        MDP.from_table(tmp_path / "model.xlsx", discount=0.5),
        MDP.from_function(0, lambda _: [0, 1], outcomes, discount=0.5),
        MDP.from_gymnasium(
            {0: {a: [(*row, False) for row in outcomes(0, a)] for a in (0, 1)}}, discount=0.5
        ),
        MDP.from_pairs([0, 0], [0, 1], [[1], [1]], [1, -np.inf], discount=0.5),
    ):
        assert (len(mdp.pairs), tabrl.solve(mdp).start_value) == (1, pytest.approx(2))
    grid = tabrl.problems.gridworld(["S~G", "..."], rewards={"~": -np.inf})
    assert tabrl.solve(grid).start_value == pytest.approx(-4)


def test_functions_are_not_asked_past_an_illegal_action():
    def outcomes(stock, change):
        assert 0 <= stock <= 3
        yield 0.5, stock + change, 1
        yield 0.5, stock, 1 if 0 <= stock + change <= 3 else np.inf

    mdp = MDP.from_function(0, lambda _: [-1, 1], outcomes, discount=0.9, in_costs=True)
    assert [mdp.legal_actions(stock) for stock in mdp.states] == [[1], [-1, 1], [-1, 1], [-1]]


def test_a_long_slope_to_an_infinite_cost_is_left_out():
    def outcomes(state, action):
        return [(1, 0, 1) if action == "stay" else (1, state + 1, -np.inf if state == 2000 else 5)]

    mdp = MDP.from_function(
        0, lambda s: ["slide"] if s else ["slide", "stay"], outcomes, discount=0.5
    )
    assert (list(mdp.states), tabrl.solve(mdp).start_value) == ([0], pytest.approx(2))


@given(st.integers(0, 10**6))
def test_an_infinite_cost_is_the_limit_of_large_ones(seed):
    rng, numbers = np.random.default_rng(seed), count()
    rows = [
        (
            s,
            a,
            int(rng.integers(6)),
            0.5,
            np.inf if rng.random() < 0.2 else 1 + next(numbers) % 5,
            rng.random() < 0.2,
        )
        for s in range(6)
        for a in (0, 0, 1, 1)
    ]
    values = np.zeros(6)
    for _ in range(60):
        ahead = [cost + (0 if ends else 0.5 * values[to]) for _, _, to, _, cost, ends in rows]
        values = np.reshape(ahead, (6, 2, 2)).mean(axis=2).min(axis=1)
    assume(np.isfinite(values).any())
    frame = pl.DataFrame(
        rows, ["s", "a", "sp", "p", "cost", "done"], orient="row", infer_schema_length=None
    )
    mdp = MDP.from_table(frame, discount=0.5)
    mdp.check_loaded()
    assert list(mdp.states) == np.flatnonzero(np.isfinite(values)).tolist()
    assert tabrl.solve(mdp).values == pytest.approx(values[np.isfinite(values)], rel=1e-5)
