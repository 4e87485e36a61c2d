from dataclasses import replace

import gymnasium
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl.experiments import tasks

Q, SARSA = tabrl.QLearning(alpha=0.5, epsilon=0.1), tabrl.Sarsa(alpha=0.5, epsilon=0.1)
CLIFF = tabrl.problems.cliff_walking()


@pytest.fixture(scope="module")
def study():
    return tabrl.compare(
        CLIFF, {"S": SARSA, "Q": Q}, grid={"alpha": [0.02, 0.5]}, episodes=300, runs=24, seed=3
    )


def test_measures_are_those_of_learn_and_the_solver(study):
    trial, best = study.trial("S", alpha=0.5), tabrl.solve(CLIFF)
    result = tabrl.learn(CLIFF, SARSA, episodes=300, runs=24, seed=3)
    errors = (result.values - best.values)[:, CLIFF.pairs.live]
    expected = {
        "overall return": result.returns.mean(1),
        "final return": result.returns[:, -12:].mean(1),
        "length": result.lengths.mean(1),
        "value": result.start_value,
        "regret": -13 - result.start_value,
        "online_regret": (-13 - result.returns).sum(1),
        "never_ends": result.never_ends,
        "value_error": np.sqrt((errors**2).mean(1)),
        "overestimation": result.values @ CLIFF.start + 13,
    }
    for score, values in expected.items():
        np.testing.assert_allclose(trial.scores(score), values, atol=1e-6, err_msg=score)
    halfway = tabrl.learn(CLIFF, SARSA, episodes=int(study.checkpoints[9]), runs=24, seed=3)
    np.testing.assert_array_equal(trial.curves["value"][:, 9], halfway.start_value)


def test_online_return_and_exact_value_rank_the_cliff_differently(study):
    assert study.differences("return", "value")["better"].to_list() == ["S", "Q"]
    assert study.trial("Q").statistics("value")["median"].value == -13


def test_the_best_setting_is_reported_on_fresh_seeds(study):
    best = study.trial("Q")
    assert best.settings == {"alpha": 0.5} and best.runs == range(24, 48)
    again = tabrl.learn(CLIFF, Q, episodes=300, runs=24, first_run=24, seed=3)
    assert study.best("return").filter(method="Q")["mean"].item() == pytest.approx(
        again.returns.mean()
    )


def test_tables_agree_with_each_other(study):
    runs = study.to_frame()
    assert runs.height == 6 * 24 and study.to_frame(curves=True).height == 6 * 24 * 25
    means = runs.filter(~pl.col("fresh")).group_by("method", "alpha", maintain_order=True).mean()
    np.testing.assert_allclose(means["overall_return"], study.summary("return")["mean"])
    last = study.curves().filter(fresh=False, measure="value_error", episodes=300)
    np.testing.assert_allclose(last["iqm"], study.summary("value_error")["iqm"])


def test_threads_parts_and_the_number_of_runs_change_no_number(monkeypatch):
    def table(**options):
        return tabrl.compare(CLIFF, [Q, SARSA], episodes=60, **{"runs": 13} | options).to_frame(
            curves=True
        )

    whole = table(threads=1)
    assert whole.equals(table(threads=2))
    assert whole.filter(pl.col("run") < 2).equals(table(runs=2))
    monkeypatch.setattr(tasks, "MOST_RUNS", 1)
    assert whole.equals(table(threads=2))


def test_costs_are_minimised_and_reported_as_costs():
    rows = {
        "state": ["a", "a"],
        "action": ["dear", "cheap"],
        "next_state": ["z", "z"],
        "probability": [1, 1],
    }
    mdp = tabrl.MDP.from_table(pl.DataFrame(rows | {"cost": [5, 2]}), discount=1, terminal=["z"])
    study = tabrl.compare(
        mdp, Q, grid={"epsilon": [1.0, 0.2]}, episodes=200, runs=10, select="return"
    )
    best = study.trial("q-learning")
    assert best.settings == {"epsilon": 0.2} and study.true_value == pytest.approx(2)
    assert best.scores("return").mean() == pytest.approx(2.3, abs=0.1)
    np.testing.assert_allclose(
        best.scores("online_regret"), 200 * (best.scores("return") - 2), atol=1e-5
    )
    assert study.plot().get_ylabel() == "online cost per episode"


def test_prediction_is_judged_against_the_policys_own_values():
    grid, td = tabrl.problems.gridworld_4x4(), tabrl.TD(alpha=0.05)
    study = tabrl.compare(grid, td, policy="uniform", episodes=40, runs=3)
    errors = tabrl.learn(grid, td, policy="uniform", episodes=40, runs=3, seed=0).values
    errors = (errors - tabrl.evaluate(grid, "uniform").values)[:, grid.pairs.live]
    assert study.select == "final value_error" and "regret" not in study.measures
    np.testing.assert_allclose(
        study.trial("td").scores("value_error"), np.sqrt((errors**2).mean(1)), rtol=1e-6
    )


def test_a_budget_of_steps_measures_reward_per_step():
    trial = tabrl.compare(CLIFF, Q, steps=1000, runs=3, checkpoints=[100, 400]).trial("q-learning")
    result = tabrl.learn(CLIFF, Q, steps=1000, runs=3, seed=0, checkpoints=1)
    np.testing.assert_allclose(trial.scores("reward"), result.reward_per_step[:, 0])


def test_a_live_environment_is_scored_by_a_model():
    env = gymnasium.make("CliffWalking-v1")
    model = tabrl.MDP.from_gymnasium(env, discount=1)
    assert tabrl.compare(env, Q, episodes=3, runs=2, discount=1).measures == ("return", "length")
    study = tabrl.compare(
        env, Q, episodes=200, runs=2, discount=1, model=model, measures=["value"], checkpoints=2
    )
    assert study.trial("q-learning").scores("value").tolist() == [-13, -13]


def test_a_log_is_scored_by_a_model():
    mdp = tabrl.problems.gridworld_4x4()
    log = tabrl.collect(mdp, "uniform", episodes=100, seed=0)
    scored = tabrl.compare(log, Q, passes=20, runs=1, discount=1, model=mdp).trial("q-learning")
    assert scored.scores("regret") == pytest.approx(0, abs=1e-6)
    alone = tabrl.compare(log, Q, passes=20, runs=1, discount=1).trial("q-learning")
    assert alone.scores("estimate") == pytest.approx(-2, abs=0.2)


def scaled(q, step, factor):
    q.move(step, step.reward + factor * q.max(step.next_state))


def test_runs_that_overflow_lose_and_are_reported(tmp_path):
    rule = tabrl.Rule(scaled, parameters=(1,), alpha=1.0, epsilon=0.1)
    mdp = tabrl.problems.gridworld_5x5()
    study = tabrl.compare(
        mdp, rule, grid={"parameters": [50.0, 0.9]}, steps=3000, runs=4, out=tmp_path
    )
    wild = study.trial("rule", parameters=50.0)
    assert wild.diverged.all() and (wild.scores("value") == -np.inf).all()
    assert study.trial("rule").settings == {"parameters": 0.9}
    assert "overflowed in 4 runs" in repr(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": {}}, "no method"),
        ({"methods": [Q, Q]}, "twice"),
        ({"methods": [tabrl.QLearning]}, "learning method"),
        ({"grid": {"alpah": [0.1]}}, "Did you mean 'alpha'"),
        ({"grid": {"alpha": [0.1, 0.1]}}, "all differ"),
        ({"grid": {"alpha": [0.1, 2]}}, "q-learning: alpha"),
        ({"measures": ["valu"]}, "Did you mean 'value'"),
        ({"measures": ["online_regret"], "discount": 0.9}, "discount 1"),
        ({"select": "length"}, "cannot select"),
        ({"runs": 10**12}, "GB of memory"),
        ({"executor": "dask"}, "Executor"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(tabrl.InputError, match=message):
        tabrl.compare(CLIFF, **{"methods": Q, "episodes": 5} | options)


def test_no_setting_is_called_best_by_a_measure_without_a_direction():
    study = tabrl.compare(
        CLIFF, Q, grid={"alpha": [0.1, 0.5]}, episodes=5, runs=3, measures=["overestimation"]
    )
    assert not study.fresh and study.best().height == 2
    assert study.differences().select("minus", "better").row(0) == ("q-learning (alpha=0.5)", None)


def test_each_verdict_compares_the_settings_that_are_best_by_its_own_score():
    """At ε = 0.5 Q-learning has the better values, and falls off the cliff far more."""
    methods = {
        "S": (SARSA, {"epsilon": [0.1]}),
        "Q": (replace(Q, alpha=0.1), {"epsilon": [0.5, 0.001]}),
    }
    study = tabrl.compare(CLIFF, methods, episodes=300, runs=20, select="value_error")
    assert study.trial("Q").settings == {"epsilon": 0.5}
    gap = study.differences("return").row(0, named=True)
    assert (gap["minus_setting"], gap["runs"]) == ("epsilon=0.001", 20)
    fresh = {"episodes": 300, "runs": 20, "first_run": 20, "seed": 0}
    sarsa = tabrl.learn(CLIFF, SARSA, **fresh).returns.mean()
    q = tabrl.learn(CLIFF, replace(Q, alpha=0.1, epsilon=0.001), **fresh).returns.mean()
    assert gap["mean"] == pytest.approx(sarsa - q)
    assert "(as given against epsilon=0.001)" in repr(study)

    # Without fresh seeds for that setting, as in a study of format 1, half the runs choose it.
    gap = replace(study, fresh=study.featured).differences("return").row(0, named=True)
    assert (gap["minus_setting"], gap["runs"]) == ("epsilon=0.001", 10)
    later = [study.trials[i].scores("return")[10:].mean() for i in (0, 2)]
    assert gap["mean"] == pytest.approx(later[0] - later[1])
