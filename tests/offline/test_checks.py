"""What ``estimate`` checks before it gives a verdict."""

import math
from dataclasses import replace

import log_cases as cases
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError, Log


def estimates(case, logs, target=None, **options):
    policy = case.targets[target or next(iter(case.targets))]
    frames = (case.draw(seed) for seed in range(logs))
    return [tabrl.estimate(frame, policy, discount=case.discount, **options) for frame in frames]


def gain_of(case, target=None):
    return case.value(case.targets[target or next(iter(case.targets))]) - case.logged_value


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("behavior", [None, "counts"])
@pytest.mark.parametrize("logger", cases.LOGGERS)
@pytest.mark.parametrize("make", [cases.hidden_type, cases.carry_over])
def test_a_state_that_is_not_markov_is_found(make, logger, behavior):
    case = make(logger, episodes=1000)
    assert gain_of(case) < 0
    for found in estimates(case, 5, behavior=behavior):
        assert found.estimators["marginal-doubly-robust"] > found.logged_value  # it is misled
        assert found.markov.failed and found.verdict != "better"
        assert found.value == found.estimators["clipped-doubly-robust"]
        assert "not Markov" in str(found)


def test_short_episodes_get_a_verdict_without_the_markov_assumption():
    P = np.zeros((3, 2, 3))
    P[0, 0, 1] = P[0, 1, 2] = 1  # the second step shows as the first, and pays for it
    mdp = cases.model_of(P, np.array([[0, 1], [0, 1], [-3, -2]]), [1, 0, 0], 1)
    target = {"always": np.array([[0.0, 1.0]])}
    case = cases.from_model(mdp, np.full((1, 2), 0.5), target, 500, noise=1, shown=np.zeros(4, int))
    found = estimates(case, 40)
    assert gain_of(case) == pytest.approx(-0.5)
    assert all(one.markov.failed and one.verdict != "better" for one in found)
    assert np.mean([covers(one.difference_interval, -0.5) for one in found]) > 0.9
    assert np.mean([one.verdict == "worse" for one in found]) > 0.7


def test_counts_cannot_weigh_histories_that_swayed_the_actions():
    frame = cases.carry_over(episodes=1000).draw(0).drop("behavior_prob")
    frame = frame.with_columns(action=pl.col("action") * (pl.col("step") != 2))
    found = tabrl.estimate(frame, {0: 1}, discount=1)
    assert found.markov.failed and found.difference_interval == (-math.inf, math.inf)


@pytest.mark.parametrize(
    "case",
    [
        cases.blackjack(episodes=300),
        cases.access_control("good", episodes=30),
        cases.untried_disaster(episodes=50),
        cases.churn_panel(customers=300),
        cases.upgrade_trial(episodes=100),
    ],
)
def test_markov_logs_seldom_raise_an_alarm(case):
    found = estimates(case, 60, list(case.targets)[-1])
    assert sum(one.markov.failed for one in found) <= 2


@pytest.mark.parametrize("logger", cases.LOGGERS)
def test_an_action_that_was_launched_late_is_not_credited_with_the_season(logger):
    case = cases.late_launch(logger)
    for found in estimates(case, 3, "always"):
        assert (found.behavior, found.verdict) == ("log", "cannot tell")
        assert set(found.support.withheld) == {(0, 1), (1, 1), (2, 1)}
        assert found.support.share_of_episodes == pytest.approx(0.5, abs=0.05)
    for found in estimates(case, 3, "never", confidence=0.999):
        assert covers(found.interval, 0.13) and np.ptp(found.interval) < 0.04


def test_a_third_action_that_joins_two_others_late():
    rng = np.random.default_rng(0)
    late = np.arange(6000) >= 3000
    columns = {
        "s": rng.integers(50, size=6000),
        "a": rng.integers(2 + late),
        "r": late + rng.normal(size=6000),
        "propensity": 1 / (2 + late),
    }
    log = Log.from_table(pl.DataFrame(columns), one_step=True)
    assert tabrl.estimate(log, lambda state: 2, discount=1).verdict == "cannot tell"
    assert covers(tabrl.estimate(log, lambda state: 0, discount=1).interval, 0.5)


def test_a_logging_policy_that_changed_is_a_blend_and_another_baseline_can_be_named(shell):
    rng = np.random.default_rng(0)
    share = np.repeat([0.1, 0.9], 4000)
    new = rng.random(8000) < share
    columns = {
        "s": 0,
        "a": 1 * new,
        "r": rng.normal(new),
        "propensity": np.where(new, share, 1 - share),
    }
    pl.DataFrame(columns | {"terminated": True}).write_csv("log.csv")
    for name, chance in ("candidate", 0.7), ("today", 0.9):
        rows = {"state": 0, "action": [0, 1], "probability": [1 - chance, chance]}
        pl.DataFrame(rows).write_csv(f"{name}.csv")

    printed = shell.text("estimate log.csv candidate.csv --discount 1")
    assert "logged policy: better" in printed and "blend" in printed and "--baseline" in printed
    found = shell.json("estimate log.csv candidate.csv --discount 1 --baseline today.csv")
    assert found["verdict"] == "worse" and covers(found["difference_interval"], -0.2)
    assert found["difference"] == pytest.approx(found["value"] - found["baseline_value"])
    assert found["logged_value"] == pytest.approx(0.5, abs=0.05)


def test_the_difference_from_a_baseline_is_paired_and_covered():
    case = cases.blackjack(episodes=3000)
    optimal = case.targets["optimal"]
    rival = 0.9 * optimal + 0.1 * case.logging
    gain = case.value(optimal) - case.value(rival)
    found = estimates(case, 50, "optimal", baseline=rival)
    assert np.mean([covers(one.difference_interval, gain) for one in found]) >= 0.9
    assert all(np.ptp(one.difference_interval) < 0.5 * np.ptp(one.interval) for one in found)
    assert estimates(case, 1, "optimal", baseline=optimal)[0].difference == 0


@pytest.mark.parametrize("behavior", [None, "counts", "given"])
@pytest.mark.parametrize("in_costs", [False, True])
def test_an_excluded_action_gets_no_verdict_without_a_range(behavior, in_costs):
    case = cases.untried_disaster()
    log = replace(Log.from_table(case.draw(0)), in_costs=in_costs)

    def judged(value_range=None):
        known = case.logging if behavior == "given" else behavior
        options = {"discount": 0.95, "behavior": known, "value_range": value_range}
        return tabrl.estimate(log, case.targets["bold"], **options)

    found = judged()
    assert (found.verdict, found.verdict_if_typical) == ("cannot tell", "better")
    assert found.support.excluded == ((2, 0),)
    assert covers(found.difference_interval, log.sign * gain_of(case))
    assert "To overturn" in str(found) and "conditional verdict" in str(found)
    edge = found.support.break_even
    assert judged(sorted([0, 0.99 * edge])).verdict == "better"
    assert judged(sorted([0, 1.01 * edge])).verdict == "cannot tell"


def test_rounded_probabilities_leave_no_room_for_another_action():
    rows = {"s": 0, "a": [0, 1, 2] * 200, "r": [0, 0, 1] * 200, "propensity": 0.33}
    found = tabrl.estimate(pl.DataFrame(rows), {0: {2: 0.99, 3: 0.01}}, discount=1, one_step=True)
    assert found.support.excluded == ((0, 3),) and found.verdict == "cannot tell"


@pytest.mark.parametrize("behavior", [None, "counts"])
def test_pairs_that_are_merely_rare_do_not_stop_a_verdict(behavior):
    found = estimates(cases.blackjack(), 20, "optimal", behavior=behavior)
    assert sum(one.verdict == "better" for one in found) >= 19


def test_counts_give_a_conditional_verdict():
    case = cases.blackjack(episodes=500)
    [found] = estimates(case, 1, "80/20 mix", behavior="counts")
    assert (found.verdict, found.verdict_if_typical) == ("cannot tell", "better")
    assert "better, if untried actions are typical" in str(found)
    assert covers(found.support.difference_if_typical, gain_of(case, "80/20 mix"))


def test_icu_sepsis(outside_data):
    case = cases.sepsis()
    verdicts = [estimates(case, 1, target)[0].verdict for target in case.targets]
    assert verdicts == ["cannot tell", "better", "better", "cannot tell"]
    found = estimates(case, 9, "optimal")
    assert all(covers(one.interval, 0.8751417) for one in found)
    assert np.median([np.ptp(one.difference_interval) for one in found]) <= 0.055


@pytest.mark.parametrize("behavior", [None, "counts"])
@pytest.mark.parametrize("rows", [300, 1000])
def test_a_purchase_that_the_log_may_have_missed(rows, behavior):
    found = estimates(cases.rare_purchase(rows=rows), 40, behavior=behavior)
    assert {one.verdict for one in found} == {"cannot tell"}


def test_fees_alone_get_a_verdict_if_outcomes_are_known_to_be_small():
    fees = pl.DataFrame({"s": 0, "a": [0, 1] * 500, "cost": [0, 1] * 500, "terminated": True})
    assert tabrl.estimate(fees, {0: 1}, discount=1).verdict == "cannot tell"
    assert tabrl.estimate(fees, {0: 1}, discount=1, value_range=(-20, 20)).verdict == "worse"


FITS = {
    "solve": lambda log: tabrl.solve(MDP.from_log(log, discount=1)),
    "learn": lambda log: tabrl.learn(log, discount=1),
    "replay": lambda log: tabrl.learn(log, tabrl.QLearning(), discount=1, passes=3, seed=0),
    "on its model": lambda log: tabrl.learn(MDP.from_log(log, discount=1), steps=50_000, seed=0),
    "improve": lambda log: tabrl.improve(log, discount=1),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_policy_that_was_fitted_to_the_log_is_refused(fit, tmp_path):
    case = cases.blackjack(episodes=2000)
    frame = case.draw(0)
    fitted = fit(Log.from_table(frame))
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0).drop("behavior_prob")
    saved = [fitted.save(tmp_path / name) for name in ("result.csv", "result.tabrl")]
    for policy in fitted, fitted.policy, *saved, ["uniform", fitted.policy]:
        with pytest.raises(InputError, match="fitted to this same log"):
            tabrl.estimate(shuffled, policy, discount=1)
    with pytest.raises(InputError, match="The baseline was fitted"):
        tabrl.estimate(frame, "uniform", discount=1, baseline=fitted)
    assert tabrl.estimate(case.draw(1), fitted, discount=1).verdict == "better"


@pytest.mark.parametrize("reading", [{}, {"horizon": 6}])
@pytest.mark.parametrize("other", [{"horizon": 12}, {"gaps": "cut"}, {"one_step": True}])
def test_another_reading_of_the_table_is_the_same_log(reading, other):
    """Each reading leaves out other rows."""
    frame = cases.churn_panel(customers=300).draw(0)
    fitted = tabrl.improve(frame, discount=0.97, **reading)
    policy = fitted.policy[0] if reading else fitted.policy
    with pytest.raises(InputError, match="fitted to this same log"):
        tabrl.estimate(frame, policy, discount=0.97, **other)


def test_the_intervals_of_several_candidates_hold_together():
    """No action matters, so each of 12 candidates has its own chance of a false verdict."""
    candidates = {f"arm {a}": {0: a} for a in range(12)}
    alone = together = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = {"s": 0, "a": rng.integers(12, size=6000), "r": rng.normal(size=6000)}
        found = tabrl.estimate(pl.DataFrame(rows), candidates, discount=1, one_step=True)
        together += any(one.verdict != "cannot tell" for one in found)
        singly = (replace(one.error_budget, quantile=1.96).around(one.difference) for one in found)
        alone += not all(covers(interval, 0) for interval in singly)
    assert together <= 3 and alone >= 7


def test_candidates_by_name_and_by_position(shell, tmp_path):
    case = cases.blackjack()
    log = Log.from_table(case.draw(0))
    named = tabrl.estimate(log, case.targets, discount=1)
    listed = tabrl.estimate(log, list(case.targets.values()), discount=1)
    assert [one.verdict for one in listed] == ["cannot tell", "better", "better"]
    assert named["optimal"].interval == named[1].interval == listed[1].interval
    assert str(tabrl.load(named.save("all.tabrl"))) == str(named)
    assert named.to_frame()["policy"].to_list() == list(case.targets)

    log.save("log.csv")
    pl.DataFrame({"state": range(200), "action": case.targets["optimal"].argmax(1)}).write_csv(
        "best.csv"
    )
    found = shell.json("estimate log.csv best.csv uniform --discount 1 --plot both.png")[
        "estimates"
    ]
    assert list(found) == ["best.csv", "uniform"] and found["best.csv"]["confidence"] == 0.975
    assert found["best.csv"]["value"] == pytest.approx(named["optimal"].value)


def test_a_candidate_whose_file_is_missing_is_named():
    frame = pl.DataFrame({"s": 0, "a": [0, 1], "r": 1, "terminated": True})
    with pytest.raises(InputError, match=r"absent\.csv"):
        tabrl.estimate(frame, {"old": {0: 1}, "new": "absent.csv"}, discount=1)


def test_a_policy_for_each_step_needs_that_horizon():
    case = cases.upgrade_trial()
    plan = [{0: int(step == 1), 1: 0} for step in range(12)]
    truth = case.value(np.array([np.eye(2)[[int(step == 1), 0]] for step in range(12)]))
    assert covers(
        tabrl.estimate(case.draw(0), plan, discount=0.99, confidence=0.999).interval, truth
    )
    with pytest.raises(InputError, match=r"12 steps.*horizon of 6"):
        tabrl.estimate(case.draw(0), tabrl.improve(case.draw(1), discount=1), discount=1, horizon=6)
