"""What a learning result says of itself."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import tabrl
from tabrl import MDP
from tabrl.cli.main import run
from tabrl.learning.sources.mdp import ModelSource

CLIFF = tabrl.problems.cliff_walking()


def test_a_note_that_the_source_makes_while_it_runs_is_printed(monkeypatch, capsys):
    def world(source, clock):
        source.notes = ("Mind the gap.",)
        return source

    monkeypatch.setattr(ModelSource, "world", world)
    assert "Mind the gap." in repr(tabrl.learn(CLIFF, tabrl.QLearning(), steps=10))
    assert run(["learn", "cliff-walking", "q-learning", "--steps", "10", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["notes"] == ["Mind the gap."]


def printed(capsys, *arguments):
    assert run(["learn", *arguments]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("runs", [None, 4])
@pytest.mark.parametrize("in_costs", [False, True])
def test_the_loss_is_measured_from_the_optimum_in_the_models_units(runs, in_costs):
    mdp = MDP.from_arrays(
        [[[1.0], [1.0]]],
        [[2, 5]],
        discount=0.5,
        layout="state-first",
        in_costs=in_costs,
    )
    worse = int(in_costs)
    result = tabrl.learn(mdp, tabrl.TD(), policy=lambda _: worse, steps=10, runs=runs)
    assert result.optimum == pytest.approx(4 if in_costs else 10)
    np.testing.assert_allclose(result.loss, 6)
    assert np.shape(result.loss) == np.shape(result.start_value)
    assert result.describe().facts["loss"] == f"6 ({150 if in_costs else 60}% of the optimum)"


@pytest.mark.parametrize("runs", [[], ["--runs", "5"]])
def test_the_command_line_shows_the_optimum_and_the_loss(runs, capsys):
    method = "sarsa:alpha=0.2,epsilon=0.1"
    command = "cliff-walking", method, "--episodes", "900", "--seed", "0", *runs
    assert re.search(r"\n  optimum +-13\n  loss +[1-9]", printed(capsys, *command))
    fields = json.loads(printed(capsys, *command, "--json"))
    assert fields["optimum"] == -13
    np.testing.assert_allclose(fields["loss"], -13 - np.array(fields["start_value"]))


def test_a_differential_method_is_held_to_the_best_gain():
    queue = tabrl.problems.access_control()
    result = tabrl.learn(queue, tabrl.DifferentialQLearning(), steps=100, seed=0)
    assert result.optimum == pytest.approx(tabrl.solve(queue, average=True).start_value, rel=1e-5)
    assert result.loss == pytest.approx(result.optimum - result.start_value)


def test_a_policy_that_never_ends_loses_everything():
    result = tabrl.learn(CLIFF, tabrl.Sarsa(), policy=lambda _: "up", steps=5)
    assert result.loss == np.inf
    assert result.describe().facts["loss"] == "inf"


def test_a_model_without_an_optimum_still_prints():
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    mdp = MDP.from_arrays(P, [[1, 0], [0, 0]], discount=1, layout="state-first")
    result = tabrl.learn(mdp, steps=1000, seed=0)
    assert np.isnan(result.optimum)
    assert f"The optimum is unknown. {result.why_no_optimum}" in repr(result)
    assert result.policy[0] == 0


def test_pairs_that_were_never_reached_count_as_barely_tried_unless_none_could_be():
    P = np.zeros((50, 2, 50))
    P[np.arange(50), :, np.minimum(np.arange(50) + 1, 49)] = 1
    mdp = MDP.from_arrays(P, np.ones(50), discount=0.9, layout="state-first", start=10)
    result = tabrl.learn(mdp, steps=3000, max_episode_steps=5, runs=2, seed=0)
    assert result.tries.sum(axis=(1, 2)).tolist() == [3000, 3000]
    assert result.reachable_pairs.tolist() == [80, 80]
    assert result.barely_tried.tolist() == [70, 70]
    assert "70 of 80 reachable pairs" in repr(result)


def test_without_a_model_the_states_met_are_counted(capsys):
    command = "gym:FrozenLake-v1", "--live", "--discount", "0.9", "--json", "--seed", "0", "--steps"
    early = json.loads(printed(capsys, *command, "9"))
    late = json.loads(printed(capsys, *command, "20000"))
    assert early["barely_tried"] == early["reachable_pairs"] > 0
    assert (late["barely_tried"], late["reachable_pairs"]) == (0, 44)
    assert "optimum" not in late


def test_a_models_notes_reach_the_result_and_the_study():
    noted = replace(CLIFF, notes=("The column 'id' was not used.",))
    assert noted.notes[0] in repr(tabrl.learn(noted, tabrl.QLearning(), steps=10))
    study = tabrl.compare(noted, [tabrl.QLearning(), tabrl.Sarsa(alpha=0.5)], steps=10, runs=2)
    assert study.notes == noted.notes
    assert noted.notes[0] in repr(study)
