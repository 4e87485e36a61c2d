import log_cases as cases
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, problems
from tabrl.offline import cautious_planning


def test_rare_actions_keep_their_probability_and_the_rest_goes_to_the_best():
    arms = [("poor", 0.0)] * 600 + [("good", 1.0)] * 396 + [("lucky", 9.0)] * 4
    frame = pl.DataFrame(
        [(e, "s", *arm) for e, arm in enumerate(arms)],
        ["episode", "s", "a", "r"],
        orient="row",
    )
    safer = tabrl.improve(frame, discount=1, min_visits=5)
    assert safer.policy["s"] == pytest.approx({"good": 0.996, "lucky": 0.004})
    assert (safer.verdict, safer.changed) == ("better", ("s",))


def test_the_score_comes_from_other_episodes():
    """Every action is a fair coin, so only the rows that chose a policy could show a gain."""
    coin = [(0.5, "end", 0, True), (0.5, "end", 1, True)]
    mdp = MDP.from_function(
        dict.fromkeys(range(30), 1 / 30),
        lambda s: [] if s == "end" else range(4),
        lambda *_: coin,
        discount=1,
    )
    logs = [tabrl.collect(mdp, "uniform", episodes=2000, seed=seed) for seed in range(30)]
    results = [tabrl.improve(log, discount=1) for log in logs]
    assert tabrl.solve(MDP.from_log(logs[0], discount=1)).start_value > 0.58
    assert np.mean([result.value for result in results]) == pytest.approx(0.5, abs=0.025)
    assert sum(result.verdict == "better" for result in results) <= 2


def test_transitions_without_episodes_are_enough():
    mdp = problems.gridworld_5x5()
    frame = tabrl.collect(mdp, "uniform", steps=20_000, max_episode_steps=50, seed=0).to_frame()
    safer = tabrl.improve(
        frame.select(s="state", a="action", r="reward", sp="next_state"),
        discount=0.9,
    )
    assert tabrl.evaluate(mdp, safer.policy).start_value > 0.97 * tabrl.solve(mdp).start_value
    assert safer.verdict == "better"


def test_a_given_logging_policy_fills_in_what_the_log_lacks():
    mdp = problems.blackjack()
    logging = {state: {"hit": 0.25, "stick": 0.75} for state in mdp.states}
    safer = tabrl.improve(
        tabrl.collect(mdp, logging, episodes=20, seed=0),
        discount=1,
        behavior=logging,
    )
    assert dict(safer.policy) == logging


def gains(case, logs, **options):
    results = [
        tabrl.improve(case.draw(seed), discount=case.discount, **options) for seed in range(logs)
    ]
    return np.array([case.earned(result) for result in results]) - case.logged_value


@pytest.mark.parametrize(("skill", "least"), [(0, 0.03), (0.5, 0.03), (0.8, 0.003)])
def test_icu_sepsis_gains_however_good_the_clinicians(outside_data, skill, least):
    gained = gains(cases.sepsis(skill), 3)
    assert gained.min() > 0 and gained.mean() > least


@pytest.mark.parametrize("behavior", [None, "counts"])
@pytest.mark.parametrize(("logger", "least"), [("poor", 0.2), ("good", 0.03), ("contrary", 0.4)])
def test_a_thousand_hands_of_blackjack(logger, least, behavior):
    gained = gains(cases.blackjack(logger), 6, behavior=behavior)
    assert gained.min() > -0.01 and gained.mean() > least


@pytest.mark.parametrize("states", [1, 5, 60])
@pytest.mark.parametrize("skill", [0.6, 0.95])
def test_luck_does_not_overrule_a_logging_policy_that_is_right(states, skill):
    """The best action leads by far less than the noise, so most apparent leads are false."""
    rewards = np.random.default_rng(0).normal(0, 0.03, (states, 3))
    mdp = cases.model_of(np.zeros((states, 3, states)), rewards, np.full(states, 1 / states), 1)
    case = cases.skilled(mdp, np.full((states, 3), 1 / 3), skill, 200 * states, noise=1)
    results = [tabrl.improve(case.draw(seed), discount=1) for seed in range(40)]
    assert sum(bool(one.changed) and case.earned(one) < case.logged_value for one in results) <= 2


@pytest.mark.parametrize(
    "make",
    [cases.hidden_type, cases.carry_over, cases.late_launch, cases.rare_purchase],
)
def test_no_harm_where_the_plain_model_misleads(make):
    assert gains(make(), 8).min() > -0.001


def test_a_gain_that_needs_no_markov_state_is_taken():
    case = cases.hidden_type(offer_cost=12, episodes=2000)
    safer = tabrl.improve(case.draw(0), discount=case.discount)
    assert safer.estimate.markov.failed and safer.verdict == "better"
    assert case.earned(safer) > case.logged_value + 1


def test_changing_propensities_are_weighed():
    """The worse page was shown more as sales rose, so that its plain mean is the higher."""
    rng = np.random.default_rng(0)
    late = np.arange(20_000) >= 10_000
    share = np.where(late, 0.9, 0.1)
    new = rng.random(len(late)) < share
    columns = {
        "s": 0,
        "a": 1 * new,
        "r": late - 0.2 * new,
        "propensity": np.where(new, share, 1 - share),
    }
    assert tabrl.improve(pl.DataFrame(columns), discount=1, one_step=True).policy[0] == {0: 1}


def test_policy_iteration_stops_when_near_ties_swap_back_and_forth(monkeypatch):
    policies = []
    believed_chain = cautious_planning._believed_chain

    def recorded(model, beliefs, weights, unseen):
        policies.append((id(model), weights.tobytes()))
        models.append(model)  # so that no id is used twice
        return believed_chain(model, beliefs, weights, unseen)

    models = []
    monkeypatch.setattr(cautious_planning, "_believed_chain", recorded)
    for seed in range(4):
        tabrl.improve(cases.access_control("contrary", episodes=300).draw(seed), discount=0.95)
    assert len(set(policies)) == len(policies) > 20


def test_no_endless_loop_is_chosen():
    mdp = problems.gridworld_4x4()
    for seed in range(30):
        log = tabrl.collect(mdp, "uniform", episodes=30, seed=seed)
        noisy = log.to_frame().with_columns(
            reward=np.random.default_rng(seed).normal(-1, 1, len(log)),
        )
        assert tabrl.evaluate(mdp, tabrl.improve(noisy, discount=1).policy).ending_chance > 0.999


@pytest.mark.parametrize(("price", "first"), [(7, 1), (14, 0)])
def test_the_plan_is_for_the_horizon(price, first):
    case = cases.upgrade_trial(price=price)
    safer = tabrl.improve(case.draw(0), discount=0.99)
    assert (len(safer.policy), safer.policy[0][0], safer.policy[10][0]) == (12, {first: 1}, {0: 1})
    best = 14.7230 if first else (1 - 0.99**12) / 0.01
    assert case.earned(safer) == pytest.approx(best, abs=0.01)
    assert safer.verdict == "better"


def test_outcomes_that_depend_on_the_step_are_planned_by_step():
    """Action 1 pays in the first three steps, and costs in the last three."""
    rng = np.random.default_rng(0)
    step = np.tile(np.arange(6), 300)
    action = rng.integers(2, size=len(step))
    reward = action * np.where(step < 3, 1, -1) + rng.normal(size=len(step))
    frame = pl.DataFrame({"step": step, "s": 0, "a": action, "r": reward})
    safer = tabrl.improve(frame, discount=1, horizon=6)
    assert [policy[0] for policy in safer.policy] == [{1: 1}] * 3 + [{0: 1}] * 3


@pytest.mark.parametrize("suffix", [".csv", ".tabrl"])
def test_a_policy_for_each_step_is_saved_and_judged_on_another_log(shell, suffix):
    case = cases.upgrade_trial()
    for seed in 0, 1:
        case.draw(seed).write_csv(f"log{seed}.csv")
    fitted = shell.json(f"improve log0.csv --discount 0.99 --out plan{suffix}")
    assert (len(fitted["policies"]), fitted["policy"]["0"], fitted["horizon"]) == (12, {"1": 1}, 12)
    found = shell.json(f"estimate log1.csv plan{suffix} --discount 0.99 --confidence 0.999")
    assert found["interval"][0] < 14.723 < found["interval"][1]
    assert "fitted to this same log" in shell.error(
        f"estimate log0.csv plan{suffix} --discount 0.99",
    )


def test_the_commands_work_together(shell, tmp_path):
    for seed in 0, 1:
        command = f"collect gridworld-4x4 uniform --episodes 1e3 --seed {seed} --out log{seed}.csv"
        assert shell.json(command)["episodes"] == 1000
    assert shell.json("improve log0.csv --discount 1 --out policy.csv")["verdict"] == "better"
    found = shell.json("estimate log1.csv policy.csv --discount 1 --behavior counts --plot w.png")
    assert found["interval"][0] <= -2 <= found["interval"][1]
    assert (found["behavior"], len(found["estimators"])) == ("counts", 8)
    assert (tmp_path / "w.png").exists()
    assert "overwrite" in shell.error("improve log0.csv --discount 1 --out log0.csv")
