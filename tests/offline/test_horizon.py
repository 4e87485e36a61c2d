"""A horizon belongs to the log, and every verb that takes one plans for it."""

from dataclasses import replace
from pathlib import Path

import log_cases as cases
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError, Log

TRIAL = cases.upgrade_trial()
BEST = -6 + 2 * sum(0.99**step for step in range(1, 12))  # upgrading at once
AT_ONCE = {0: 1, 1: 0}


@pytest.fixture(scope="module")
def log():
    return Log.from_table(TRIAL.draw(0))


@pytest.mark.parametrize(
    "plan",
    [
        lambda log: tabrl.solve(MDP.from_log(log, discount=0.99)),
        lambda log: tabrl.learn(log, discount=0.99),
        lambda log: tabrl.learn(log, tabrl.QLearning(), discount=0.99, passes=100, seed=0),
    ],
    ids=["from_log", "learn", "replay"],
)
@pytest.mark.parametrize("in_costs", [False, True])
def test_the_plan_is_for_the_steps_that_are_left(log, plan, in_costs, tmp_path):
    result = plan(replace(log, in_costs=in_costs))
    assert (len(result.policy), result.policy[0][0], result.policy[10][0]) == (12, 1, 0)
    assert result.value(0) == pytest.approx(-BEST if in_costs else BEST, abs=0.6)
    for saved in result, result.save(tmp_path / "plan.csv"), result.save(tmp_path / "plan.tabrl"):
        found = tabrl.estimate(TRIAL.draw(1), saved, discount=0.99, confidence=0.999)
        assert found.interval[0] < BEST < found.interval[1]
        with pytest.raises(InputError, match="fitted to this same log"):
            tabrl.estimate(log, saved, discount=0.99)


def test_learning_to_convergence_is_solving_the_fitted_model(log):
    model = MDP.from_log(log, discount=0.99)
    learned = tabrl.learn(log, discount=0.99)
    assert learned.values == pytest.approx(tabrl.solve(model).step_values[:-1].ravel())
    assert learned.value((11, 1)) == pytest.approx(2, abs=0.1)
    for method in tabrl.TD(), tabrl.ExpectedSarsa():
        predicted = tabrl.learn(log, method, policy=AT_ONCE, discount=0.99)
        assert predicted.value(0) == pytest.approx(tabrl.evaluate(model, AT_ONCE).start_value)
        assert predicted.policy[3].fitted_to is None
    assert "12 steps" in str(learned) and learned.plot()


@pytest.mark.parametrize("method", [tabrl.TD(), tabrl.MonteCarloPrediction()])
def test_the_logging_policy_is_worth_its_mean_return(log, method):
    mean_return = (log.reward * 0.99**log.step).sum() / log.episodes
    assert tabrl.learn(log, method, discount=0.99).value(0) == pytest.approx(mean_return)


def test_a_replay_evaluates_a_policy_step_by_step(log):
    result = tabrl.learn(log, tabrl.TD(), policy=AT_ONCE, discount=0.99, passes=60, seed=0)
    assert result.value(0) == pytest.approx(BEST, abs=0.6)
    with pytest.raises(InputError, match="never acts in 1 at step 0"):
        result.value(1)


def test_a_prize_at_the_last_step_is_learned():
    rng = np.random.default_rng(0)
    step = np.tile(np.arange(4), 200)
    action = rng.integers(2, size=len(step))
    frame = pl.DataFrame(
        {"step": step, "s": 0, "a": action, "r": action * np.where(step == 3, 5, -1)},
    )
    learned = tabrl.learn(Log.from_table(frame, horizon=4), discount=1)
    assert [policy[0] for policy in learned.policy] == [0, 0, 0, 1] and learned.value(0) == 5


def test_a_fitted_model_is_followed_to_its_horizon_and_not_learned_without_it(log):
    model = MDP.from_log(log, discount=0.99)
    score = tabrl.rollout(model, AT_ONCE, episodes=2000, seed=0)
    assert score.value == pytest.approx(tabrl.evaluate(model, AT_ONCE).start_value, abs=0.3)
    assert len(tabrl.collect(model, tabrl.solve(model), episodes=5)) == 60
    with pytest.raises(InputError, match="horizon of 12 steps"):
        tabrl.learn(model)


def test_from_the_command_line(shell):
    TRIAL.draw(0).drop("terminated").write_csv("log.csv")
    for command in "learn log.csv", "fit log.csv", "compare log.csv td":
        assert "--horizon 12" in shell.error(f"{command} --discount 0.99")
    learned = shell.json("learn log.csv --discount 0.99 --horizon 12")
    assert (learned["policy"]["0"], learned["policies"][11]["0"]) == ("1", "0")
    assert shell.json("fit log.csv --discount 0.99 --horizon 12 --out model.tabrl")["horizon"] == 12
    assert shell.json("solve model.tabrl")["start_value"] == pytest.approx(BEST, abs=0.3)
    assert ".tabrl" in shell.error("fit log.csv --discount 0.99 --horizon 12 --out model.csv")

    settings = "horizon = 12\ndiscount = 0.99\npasses = 2\nruns = 2"
    Path("study.toml").write_text(f"source = 'log.csv'\n{settings}\n[methods.td]")
    assert "estimate" in shell.text("compare study.toml")
