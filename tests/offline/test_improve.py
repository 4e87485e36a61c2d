import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, problems
from tabrl.cli.main import run


def test_rare_actions_keep_their_probability_and_the_rest_goes_to_the_best():
    arms = [("poor", 0.0)] * 600 + [("good", 1.0)] * 396 + [("lucky", 9.0)] * 4
    frame = pl.DataFrame([(e, "s", *arm) for e, arm in enumerate(arms)], ["episode", "s", "a", "r"], orient="row")
    safer = tabrl.improve(frame, discount=1)
    assert safer.policy["s"] == pytest.approx({"good": 0.996, "lucky": 0.004})
    assert (safer.verdict, safer.changed, safer.estimate.episodes) == ("better", ("s",), 300)


def test_the_score_comes_from_other_episodes():
    """Every action is a fair coin, so any gain is an artefact of scoring a policy on the rows that chose it."""
    coin = [(0.5, "end", 0, True), (0.5, "end", 1, True)]
    mdp = MDP.from_function(
        dict.fromkeys(range(30), 1 / 30), lambda s: [] if s == "end" else range(4), lambda *_: coin, discount=1
    )
    logs = [tabrl.collect(mdp, "uniform", episodes=2000, seed=seed) for seed in range(30)]
    results = [tabrl.improve(log, discount=1) for log in logs]
    assert tabrl.solve(MDP.from_log(logs[0], discount=1)).start_value > 0.58
    assert np.mean([result.value for result in results]) == pytest.approx(0.5, abs=0.025)
    assert sum(result.verdict == "better" for result in results) <= 2


def test_transitions_without_episodes_are_enough():
    mdp = problems.gridworld_5x5()
    frame = tabrl.collect(mdp, "uniform", steps=20_000, max_episode_steps=50, seed=0).to_frame()
    safer = tabrl.improve(frame.select(s="state", a="action", r="reward", sp="next_state"), discount=0.9)
    assert tabrl.evaluate(mdp, safer.policy).start_value > 0.97 * tabrl.solve(mdp).start_value
    assert safer.verdict == "better"


def test_a_given_logging_policy_fills_in_what_the_log_lacks():
    mdp = problems.blackjack()
    logging = {state: {"hit": 0.25, "stick": 0.75} for state in mdp.states}
    safer = tabrl.improve(tabrl.collect(mdp, logging, episodes=20, seed=0), discount=1, behavior=logging)
    assert dict(safer.policy) == logging


def test_icu_sepsis(outside_data):
    setting = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage_study.py"))["icu_sepsis"]()
    log = tabrl.collect(setting.mdp, setting.logging, episodes=10_000, seed=0)
    results = {name: tabrl.estimate(log, target, discount=1) for name, target in setting.targets.items()}
    assert [result.verdict for result in results.values()] == ["cannot tell", "better", "better", "cannot tell"]
    assert results["optimal"].value == pytest.approx(0.8751417, abs=0.02)
    assert results["uniform"].support.share_of_visits > 0.4
    safer = tabrl.improve(log, discount=1)
    earned = tabrl.evaluate(setting.mdp, safer.policy).start_value
    assert earned > 0.8
    assert safer.interval[0] < earned < safer.interval[1]


def test_the_commands_work_together(tmp_path, capsys):
    def fields(*arguments):
        assert run([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    log, policy, plot = tmp_path / "log.csv", tmp_path / "policy.csv", tmp_path / "weights.png"
    assert fields("collect", "gridworld-4x4", "uniform", "--episodes", "1e3", "--out", log)["episodes"] == 1000
    assert fields("improve", log, "--discount", 1, "--out", policy)["verdict"] == "better"
    found = fields("estimate", log, policy, "--discount", 1, "--behavior", "counts", "--plot", plot)
    assert found["interval"][0] <= -2 <= found["interval"][1]
    assert (found["behavior"], len(found["estimators"]), plot.exists()) == ("counts", 8, True)
    assert run(["improve", str(log), "--discount", "1", "--out", str(log)]) == 2
    assert "overwrite" in capsys.readouterr().err
