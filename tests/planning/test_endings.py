"""Dead ends, endings that the user did not name, and limits that a model does not count."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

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


def dead_end(start="home"):
    return MDP.from_table(TABLES / "dead_end.csv", discount=1, start=start, terminal="goal")


@pytest.mark.parametrize("method", METHODS)
def test_a_dead_end_is_named_and_the_rest_is_solved(method):
    solution = tabrl.solve(dead_end(), method, history=True)
    assert (solution.policy["home"], solution.start_value, solution.value("stuck")) == (
        "road",
        5,
        np.inf,
    )
    assert solution.dead_ends == ["stuck"] and "state 'stuck'" in repr(solution)
    assert solution.optimal_actions("home") == ("road",) and solution.error_bound < 1e-5
    assert tabrl.solve(dead_end(), method, warm_start=solution).start_value == 5


def test_only_a_start_that_was_given_must_have_a_value():
    assert tabrl.solve(dead_end(start=None)).start_value == np.inf
    with pytest.raises(
        tabrl.InputError, match="From the start, state 'stuck', no policy surely ends"
    ):
        tabrl.solve(dead_end(start={"home": 0.9, "stuck": 0.1}))
    with pytest.raises(
        tabrl.InputError, match="From the start, state 'home', the policy may never end"
    ):
        tabrl.evaluate(dead_end(), {"home": "ford"})
    assert tabrl.evaluate(dead_end(), {"home": "road"}).dead_ends == ["stuck"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".tabrl"])
def test_a_result_with_a_dead_end_saves_and_reads_back(tmp_path, suffix):
    path = tabrl.solve(dead_end()).save(tmp_path / f"best{suffix}")
    assert tabrl.evaluate(dead_end(), path).start_value == 5


def test_a_dead_end_is_not_drawn_as_a_cost_of_zero():
    assert "∞" in [text.get_text().strip() for text in tabrl.solve(dead_end()).plot().texts]


def test_an_ending_that_was_not_named_is_pointed_out(capsys):
    arguments = [
        str(TABLES / "free_trap.csv"),
        "--discount",
        "1",
        "--start",
        "home",
        "--terminal",
        "goal",
    ]
    assert run(["solve", *arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["start_value"], result["policy"]["home"]) == (1, "cliff")
    assert "'lost', which was not named as terminal" in result["notes"][0]
    mdp = MDP.from_table(TABLES / "free_trap.csv", discount=1, start="home", terminal="goal")
    assert not tabrl.evaluate(mdp, {"home": "road"}).notes


def test_a_time_limit_is_told_with_what_it_costs(capsys):
    assert run(["solve", "gym:FrozenLake8x8-v1", "--discount", "1"]) == 0
    printed = capsys.readouterr().out
    lake = MDP.from_gymnasium("FrozenLake8x8-v1", discount=1)
    earned = tabrl.evaluate(lake, tabrl.solve(lake).policy, horizon=200).start_value
    assert all(
        part in printed
        for part in ("stops at 200 steps", f"{earned:.6f}", "--horizon 200", "0.913220")
    )
    assert not tabrl.solve(lake, horizon=200).notes
    assert not tabrl.solve(MDP.from_gymnasium("Taxi-v4", discount=1)).notes


def test_the_notes_of_the_model_and_the_policy_are_printed():
    mdp = replace(dead_end(), notes=("One column was not used.",))
    policy = replace(tabrl.solve(mdp).policy, notes=("Nor was another.",))
    assert "One column was not used.\nNor was another." in repr(tabrl.evaluate(mdp, policy))


def test_a_fitted_model_lends_its_horizon_and_its_log():
    mdp = replace(tabrl.problems.cliff_walking(), horizon=3, fitted_to="log")
    solution = tabrl.solve(mdp)
    assert (solution.start_value, tabrl.evaluate(mdp, solution.policy[0]).start_value) == (-3, -3)
    assert (
        {step.fitted_to for step in solution.policy}
        == set(solution.to_frame()["fitted_to"])
        == {"log"}
    )
    assert tabrl.solve(mdp, horizon=5).start_value == -5
