from dataclasses import replace

import log_cases as cases
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl import MDP, InputError, Log, problems


def log_of(
    rows, columns="episode state action reward next_state terminated behavior_prob", **options
):
    return Log.from_table(pl.DataFrame(rows, columns.split(), orient="row"), **options)


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def random_model(seed, discount):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3))
    mdp = MDP.from_arrays(
        moves,
        rewards,
        discount=discount,
        layout="state-first",
        terminal=[4],
        terminal_reward="ignored",
    )
    return mdp, rng.dirichlet(np.ones(3), 5)


def test_importance_sampling_worked_out_in_full():
    rows = [
        (0, "a", "x", 1.0, "b", False, 0.5),
        (0, "b", "x", 4.0, "end", True, 0.25),
        (1, "a", "y", 2.0, "end", True, 0.5),
    ]
    found = tabrl.estimate(
        log_of(rows), {"a": {"x": 0.75, "y": 0.25}, "b": "x"}, discount=0.5
    ).estimators
    # The first episode has the weights 1.5 then 6, and returns 3. The second has 0.5 and returns 2.
    assert found["ordinary-is"] == pytest.approx((6 * 3 + 0.5 * 2) / 2)
    assert found["weighted-is"] == pytest.approx((6 * 3 + 0.5 * 2) / 6.5)
    assert found["per-decision-is"] == pytest.approx((1.5 * 1 + 6 * 0.5 * 4 + 0.5 * 2) / 2)
    assert found["weighted-per-decision-is"] == pytest.approx(
        (1.5 * 1 + 0.5 * 2) / 2 + 0.5 * 6 * 4 / 6.5
    )
    assert found["model"] == pytest.approx(0.75 * 3 + 0.25 * 2)


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.8, 1.0]))
def test_identities(seed, discount):
    mdp, policy = random_model(seed, discount)
    log = tabrl.collect(mdp, "uniform", episodes=150, seed=seed)
    mean_return = (
        log.to_frame().select((pl.col("reward") * discount ** pl.col("step")).sum()).item() / 150
    )
    on_policy = tabrl.estimate(log, "uniform", discount=discount)
    assert [x for name, x in on_policy.estimators.items() if name.endswith("-is")] == pytest.approx(
        [mean_return] * 4
    )
    assert on_policy.episode_weights.effective == pytest.approx(150)

    result = tabrl.estimate(log, policy, discount=discount)
    assert result.value - result.difference == pytest.approx(mean_return)
    fitted = tabrl.evaluate(MDP.from_log(log, discount=discount), policy, tol=1e-10)
    assert result.estimators["model"] == pytest.approx(fitted.start_value, abs=1e-7)

    costs = tabrl.estimate(
        replace(log, reward=3 * log.reward, in_costs=True), policy, discount=discount
    )
    assert costs.difference_interval[::-1] == pytest.approx(
        -3 * np.array(result.difference_interval)
    )
    assert costs.verdict == result.verdict


@pytest.mark.parametrize(("discount", "limit"), [(1, None), (0.9, None), (1, 3), (0.9, 3)])
def test_every_estimator_is_consistent_with_and_without_cuts(discount, limit):
    mdp, policy = random_model(1, discount)
    policy = 0.3 * policy + 0.7 / 3
    log = tabrl.collect(mdp, "uniform", episodes=100_000, seed=0, max_episode_steps=limit)
    result, truth = (
        tabrl.estimate(log, policy, discount=discount),
        tabrl.evaluate(mdp, policy).start_value,
    )
    assert list(result.estimators.values()) == pytest.approx([truth] * 8, abs=0.04)
    assert result.logged_value == pytest.approx(
        tabrl.evaluate(mdp, "uniform").start_value, abs=0.04
    )


@pytest.mark.parametrize("behavior", [None, "counts"])
@pytest.mark.parametrize("limit", [None, 4])
def test_intervals_cover_and_the_logging_policy_is_a_tie(behavior, limit):
    mdp, policy = random_model(2, 0.9)
    truth, logged = (tabrl.evaluate(mdp, each).start_value for each in (policy, "uniform"))
    hits = []
    for seed in range(100):
        log = tabrl.collect(mdp, "uniform", episodes=200, seed=seed, max_episode_steps=limit)
        new, same = (
            tabrl.estimate(log, each, discount=0.9, behavior=behavior)
            for each in (policy, "uniform")
        )
        hits.append(
            [
                covers(new.interval, truth),
                covers(new.difference_interval, truth - logged),
                same.verdict == "cannot tell",
                np.ptp(new.interval) < 1.5,
            ]
        )
    assert np.mean(hits, axis=0).min() >= 0.92


STEPS = st.tuples(st.integers(0, 3), st.integers(0, 1), st.sampled_from([0.0, 1.0, -2.0]))


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.lists(STEPS, min_size=1, max_size=5), st.integers(0, 4), st.booleans()),
        min_size=1,
        max_size=10,
    ),
    st.lists(st.integers(0, 2), min_size=5, max_size=5),
    st.sampled_from([0.0, 0.9, 1.0]),
)
def test_any_tiny_log_gives_numbers_inside_their_intervals(episodes, policy, discount):
    rows = [
        (
            e,
            *step,
            end if t == len(steps) - 1 else steps[t + 1][0],
            ends and t == len(steps) - 1,
            0.5,
        )
        for e, (steps, end, ends) in enumerate(episodes)
        for t, step in enumerate(steps)
    ]
    log = log_of(rows, endings="truncated")
    try:
        results = [tabrl.estimate(log, dict(enumerate(policy)), discount=discount)]
        results += [tabrl.improve(log, discount=discount).estimate] if len(log) > 1 else []
    except InputError as error:
        assert discount == 1 and "never ends" in str(error)
        return
    for result in results:
        assert np.isfinite([x for x in result.estimators.values() if x is not None]).all()
        assert covers(result.interval, result.value) and covers(
            result.difference_interval, result.difference
        )
        assert "nan" not in str(result)


def test_blackjack_off_policy():
    mdp = problems.blackjack().with_start((13, 2, True))
    target = {state: "stick" if state[0] >= 20 else "hit" for state in mdp.states}
    results = [
        tabrl.estimate(tabrl.collect(mdp, "uniform", episodes=1000, seed=s), target, discount=1)
        for s in range(150)
    ]

    def squared_error(name):
        return np.mean([(result.estimators[name] + 0.2772042) ** 2 for result in results])

    assert squared_error("ordinary-is") == pytest.approx(10.1562 / 1000, abs=3 * 0.0149 / 150**0.5)
    assert squared_error("weighted-is") == pytest.approx(0.00956, abs=3 * 0.0136 / 150**0.5)
    assert squared_error("marginal-doubly-robust") < 0.00956
    assert np.mean([covers(result.interval, -0.2772042) for result in results]) >= 0.92


def test_infinite_variance():
    mdp = problems.infinite_variance()
    logs = (tabrl.collect(mdp, "uniform", episodes=10_000, seed=seed) for seed in range(100))
    results = [tabrl.estimate(log, {"s": "left"}, discount=1) for log in logs]
    assert 0.6 < np.median([result.estimators["ordinary-is"] for result in results]) < 0.8
    assert [result.estimators["weighted-is"] for result in results] == pytest.approx([1] * 100)
    assert all(covers(result.interval, 1) and np.ptp(result.interval) < 0.02 for result in results)
    assert np.mean([covers(result.difference_interval, 10 / 11) for result in results]) >= 0.92


@pytest.mark.parametrize(("logged", "target"), [(0.04, 1.0), (1.0, 0.04)])
def test_long_episodes_with_extreme_ratios_stay_finite(logged, target):
    rows = [(e, t, "x", float(e), t + 1, t == 999, logged) for e in range(3) for t in range(1000)]
    policy = {t: {"x": target, "y": 1 - target} for t in range(1000)}
    result = tabrl.estimate(log_of(rows), policy, discount=1, value_range=(0, 2000))
    assert np.isfinite(
        [*result.estimators.values(), *result.interval, result.episode_weights.mean]
    ).all()
    assert result.estimators["weighted-is"] == pytest.approx(1000)
    assert result.estimators["weighted-per-decision-is"] == pytest.approx(1000)
    assert result.episode_weights.effective == pytest.approx(3)


def rare_cliff(share):
    """A bold move gains 0.3 in the usual state. In the other, an untried leap earns nothing."""
    chance = {"safe": 0.5, "bold": 0.8, "leap": 0.0}
    mdp = MDP.from_function(
        {"usual": 1 - share, "edge": share},
        lambda state: list(chance),
        lambda state, action: [
            (chance[action], state, 1, True),
            (1 - chance[action], state, 0, True),
        ],
        discount=1,
    )
    return (
        mdp,
        {state: {"safe": 0.5, "bold": 0.5} for state in mdp.states},
        {"usual": "bold", "edge": "leap"},
    )


@pytest.mark.parametrize("source", ["log", "counts", "policy"])
@pytest.mark.parametrize(("share", "verdict"), [(0.02, "better"), (0.3, "cannot tell")])
def test_unsupported_actions_are_bounded_and_named(source, share, verdict):
    mdp, logging, target = rare_cliff(share)
    log = tabrl.collect(mdp, logging, episodes=5000, seed=0)
    behavior = {"log": None, "counts": "counts", "policy": logging}[source]
    result = tabrl.estimate(log, target, discount=1, behavior=behavior, value_range=(0, 1))
    assert (result.verdict, result.behavior) == (verdict, source)
    assert covers(result.interval, 0.8 * (1 - share))
    assert result.support.share_of_visits == pytest.approx(share, rel=0.2)
    assert result.support.pairs == (("edge", "leap"),)
    assert "leap in edge" in str(result)
    assert ("estimated from counts" in str(result)) == (source == "counts")


def test_a_given_range_of_values_replaces_the_default():
    mdp, logging, target = rare_cliff(0.3)
    log = tabrl.collect(mdp, logging, episodes=5000, seed=0)
    assert tabrl.estimate(log, target, discount=1, value_range=(0.6, 1)).verdict == "better"


def test_a_range_may_be_open_at_one_end():
    mdp, logging, target = rare_cliff(0.3)
    log = tabrl.collect(mdp, logging, episodes=5000, seed=0)
    found = tabrl.estimate(log, target, discount=1, value_range=(0.6, np.inf))
    assert (found.verdict, found.interval[1]) == ("better", np.inf)


@pytest.mark.parametrize("in_costs", [False, True])
def test_the_range_of_single_rewards_is_not_taken_for_that_of_values(in_costs):
    case = cases.churn_panel(customers=500)
    log = replace(tabrl.Log.from_table(case.draw(0)), in_costs=in_costs)
    with pytest.raises(tabrl.InputError, match=r"value_range is -10 to 10.*single step"):
        tabrl.estimate(log, case.targets["optimal"], discount=0.97, value_range=(-10, 10))


def test_a_log_without_rewards_bounds_nothing():
    log = log_of([(e, "a", "x", 0.0, "end", True, 1.0) for e in range(50)])
    assert tabrl.estimate(log, {"a": "y"}, discount=1).interval == (-np.inf, np.inf)
    assert tabrl.estimate(log, {"a": "x"}, discount=1).interval == (0, 0)


def test_states_beyond_every_cut_widen_the_interval():
    log = log_of([(e, t, "x", 1.0, t + 1, False, 1.0) for e in range(50) for t in range(5)])
    result = tabrl.estimate(log, "uniform", discount=0.9)
    assert result.support.dead_ends == (5,)
    assert result.support.share_of_episodes == pytest.approx(0.9**5)
    assert covers(result.interval, 10 * (1 - 0.9**5))  # if nothing is earned beyond
    assert covers(result.interval, 10)


def test_a_loop_cut_every_five_steps_is_worth_ten():
    log = log_of([(e, "s", "x", 1.0, "s", False, 1.0) for e in range(20) for _ in range(5)])
    assert list(tabrl.estimate(log, {"s": "x"}, discount=0.9).estimators.values()) == pytest.approx(
        [10] * 8
    )
    with pytest.raises(InputError, match=r"never ends.*'s'"):
        tabrl.estimate(log, {"s": "x"}, discount=1)


def test_a_policy_that_waits_for_ever_earns_nothing():
    moves = {"wait": [(1, "s", 0)], "go": [(1, "s", 1, True)]}
    mdp = MDP.from_function("s", lambda _: list(moves), lambda _, action: moves[action], discount=1)
    result = tabrl.estimate(
        tabrl.collect(mdp, "uniform", episodes=200, seed=0), {"s": "wait"}, discount=1
    )
    assert (result.value, result.verdict) == (0, "worse")


def test_a_logging_policy_that_changes_with_the_step_keeps_its_own_value():
    rows = [(e, "s", "xy"[t > 0], float(t == 0), "s", False) for e in range(40) for t in range(20)]
    result = tabrl.estimate(
        log_of(rows, "episode state action reward next_state terminated"), {"s": "x"}, discount=0.5
    )
    assert result.logged_value == pytest.approx(1, abs=1e-3)


def test_probabilities_that_the_counts_refute_are_not_trusted():
    mdp, logging, _ = rare_cliff(0.5)
    log = tabrl.collect(mdp, logging, episodes=5000, seed=0)
    wrong = replace(log, behavior_prob=np.where(log.pair % 2, 0.9, 0.1))
    result = tabrl.estimate(wrong, lambda state: "bold", discount=1)
    assert (
        result.interval
        == tabrl.estimate(log, lambda state: "bold", discount=1, behavior="counts").interval
    )
    assert "do not fit the log" in str(result)


def test_a_log_without_episodes_needs_a_start():
    mdp, policy = random_model(3, 0.9)
    frame = tabrl.collect(mdp, "uniform", episodes=2000, seed=0).to_frame()
    bag = frame.select(s="state", a="action", r="reward", sp="next_state")
    with pytest.raises(InputError, match="no episodes"):
        tabrl.estimate(bag, policy, discount=0.9)
    result = tabrl.estimate(bag, policy, discount=0.9, start=2)
    assert covers(result.interval, tabrl.evaluate(mdp, policy).values[2])
    assert [name for name, x in result.estimators.items() if x is not None] == [
        "model",
        "marginal-doubly-robust",
    ]


def test_an_array_follows_the_numbers_of_the_states_even_if_the_log_skips_some():
    log = log_of([(e, 3, 1 + e % 2, float(e % 2), 7, True, 0.5) for e in range(100)])
    assert tabrl.estimate(log, [0, 0, 0, 2], discount=1).estimators["model"] == 1


def test_a_hundred_thousand_states_stay_sparse():
    rng, size = np.random.default_rng(0), 100_000
    state = np.tile(np.arange(size), 4)
    frame = pl.DataFrame({"s": state, "a": 0, "r": 1.0, "sp": rng.integers(size, size=len(state))})
    assert tabrl.estimate(frame, "uniform", discount=0.9, start=0).value == pytest.approx(10)


def test_a_long_corridor_is_solved_although_it_mixes_slowly():
    log = log_of(
        [
            (e, t, "x", float(t == 2999), t + 1, t == 2999, 1.0)
            for e in range(8)
            for t in range(3000)
        ]
    )
    assert tabrl.estimate(log, "uniform", discount=0.999).value == pytest.approx(
        0.999**2999, rel=1e-3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"policy": {"Usual": "bold", "edge": "safe"}},
            "no action for 1.*'usual'.*Did you mean 'Usual'",
        ),
        ({"behavior": {"usual": "bold", "edge": "bold"}}, "never takes"),
        ({"policy": []}, "no action for 2"),
        ({"discount": 1.5}, "discount"),
        ({"confidence": 95}, "confidence"),
        ({"value_range": (1, 0)}, "value_range"),
        ({"start": "egde"}, "Did you mean 'edge'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    mdp, logging, target = rare_cliff(0.5)
    with pytest.raises(InputError, match=message):
        tabrl.estimate(
            tabrl.collect(mdp, logging, episodes=50, seed=0),
            **{"policy": target, "discount": 1} | arguments,
        )


def test_a_result_saves_and_plots(tmp_path):
    mdp, logging, target = rare_cliff(0.3)
    result = tabrl.estimate(tabrl.collect(mdp, logging, episodes=100, seed=0), target, discount=1)
    assert str(tabrl.load(result.save(tmp_path / "estimate.tabrl"))) == str(result)
    assert pl.read_csv(result.save(tmp_path / "estimate.csv")).row(-1)[1:] == (
        result.difference,
        *result.difference_interval,
    )
    assert [line.get_ydata()[-1] for line in result.plot().lines] == pytest.approx([1, 1, 1])


def test_a_function_that_draws_at_random_is_refused():
    mdp, logging = random_model(0, 0.9)
    log, rng = tabrl.collect(mdp, logging, episodes=50, seed=0), np.random.default_rng(0)
    with pytest.raises(InputError, match="different answers"):
        tabrl.estimate(log, lambda state: rng.integers(3), discount=0.9)
    by_function, by_array = (
        tabrl.estimate(log, policy, discount=0.9) for policy in (lambda state: 1, [1] * 5)
    )
    assert by_function.value == by_array.value
