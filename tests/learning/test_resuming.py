"""A learned policy is usable, and a run can be saved and continued."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from recorded import close, make_case

import tabrl
from tabrl import MDP, InputError, QLearning, Simulator, learn
from tabrl.cli.main import run

LAKE = MDP.from_gymnasium("FrozenLake-v1", discount=0.9)


def origin(rng):
    return (rng.integers(0, 5),)


def wander(state, action, rng):
    return (state[0] + rng.integers(-300, 301) + action,), rng.random(), rng.random() < 0.02


SOURCES = {
    "model": lambda: LAKE,
    "masked": lambda: gymnasium.make("Taxi-v4", is_rainy=True),
    "tuples": lambda: gymnasium.make("Blackjack-v1"),
    "compiled": lambda: Simulator(origin, wander, 2),
    "plain": lambda: Simulator(origin, wander, 2, compiled=False),
}


def assert_same(a, b):
    assert a.states == b.states
    for name in ("state_values", "policy_weights", "returns", "lengths", "steps", "cut_episodes"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


def check_resuming(source, method, tmp_path, stop, **budget):
    whole = learn(source(), method, discount=0.9, seed=1, **budget)
    part = learn(source(), method, discount=0.9, seed=1, stop_after=stop, **budget)
    assert np.all(part.steps < whole.steps)
    for earlier in (part.save(tmp_path / "run.tabrl"), part, part):
        assert_same(learn(source(), method, discount=0.9, resume=earlier, **budget), whole)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("stop", "budget"), [(1, {"steps": 50}), (1501, {"steps": 4000}), (30, {"episodes": 60})]
)
def test_a_run_resumes_on_every_source(source, stop, budget, tmp_path):
    check_resuming(SOURCES[source], QLearning(), tmp_path, stop, runs=2, **budget)


@pytest.mark.parametrize(
    "method",
    [
        tabrl.ModelBased,
        tabrl.DynaQ,
        tabrl.SarsaLambda,
        tabrl.NStepSarsa,
        tabrl.Reinforce,
        tabrl.ActorCritic,
    ],
)
def test_every_kind_of_learner_resumes(method, tmp_path):
    check_resuming(lambda: LAKE, method(), tmp_path, 1003, steps=9000, runs=40)


def test_a_planner_resumes_while_its_tables_grow(tmp_path):
    check_resuming(SOURCES["plain"], tabrl.ModelBased(), tmp_path, 1501, steps=4000)


def test_a_planner_resumes_among_traps(tmp_path):
    P = np.tile(np.eye(9)[:, None], (1, 2, 1))
    P[0] = 1 / 9
    traps = MDP.from_arrays(P, np.arange(9.0), discount=0.9, layout="state-first", start=0)
    check_resuming(lambda: traps, tabrl.ModelBased(), tmp_path, 1501, steps=4000)


def test_a_finished_run_can_be_made_longer():
    method = tabrl.MonteCarloControl(alpha=tabrl.PerVisit(), epsilon=0.3)
    longer = learn(LAKE, method, steps=20_000, resume=learn(LAKE, method, steps=101, seed=0))
    assert_same(longer, learn(LAKE, method, steps=20_000, seed=0))
    case = make_case(0)
    assert_same(
        case.replay(tabrl.TD(), passes=5, resume=case.replay(tabrl.TD())),
        case.replay(tabrl.TD(), passes=5),
    )
    stretched = learn(LAKE, QLearning(), steps=200, resume=learn(LAKE, QLearning(), steps=100))
    assert "differs from an unbroken run" in repr(stretched)
    assert not longer.notes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": QLearning(alpha=0.1)}, "another method"),
        ({"source": LAKE.with_start(1)}, "another model"),
        ({"seed": 5}, "another seed"),
        ({"behavior": "uniform"}, "another policy or behavior"),
        ({"steps": 100}, "already reached 100"),
        ({"resume": learn(LAKE, QLearning(), steps=1, runs=2)}, "resumable=True"),
    ],
)
def test_only_the_same_job_is_resumed(changes, message):
    job = {
        "source": LAKE,
        "method": QLearning(),
        "steps": 200,
        "resume": learn(LAKE, QLearning(), steps=100, seed=0),
    }
    with pytest.raises(InputError, match=message):
        learn(**job | changes)


def test_a_run_on_a_log_is_resumed_only_under_the_same_horizon():
    """Every episode ends before either horizon, so the rows that are replayed are the same."""
    log = tabrl.collect(LAKE, "uniform", episodes=20, seed=0)
    longest = int(np.diff(log.first_row).max())
    near = replace(log, declared_horizon=longest + 1)
    far = replace(log, declared_horizon=longest + 2)
    settings = {"method": QLearning(), "discount": 1, "passes": 3, "seed": 0}
    part = learn(near, **settings, stop_after=50)
    assert_same(learn(near, **settings, resume=part), learn(near, **settings))
    for other in far, log:
        with pytest.raises(InputError, match=rf"another horizon \({near.horizon}, and now"):
            learn(other, **settings, resume=part)


def test_a_policy_says_so_in_a_state_that_it_never_saw(tmp_path):
    env = gymnasium.make("FrozenLake8x8-v1")
    result = learn(env, QLearning(), discount=0.9, steps=12, runs=20, seed=0)
    assert result.visited.any(axis=0).sum() > result.visited[0].sum()
    policy = tabrl.Policy.load(result.save(tmp_path / "run.tabrl"))
    for state in range(64):
        allowed = range(4) if result.visited[0, state] else ["fallback"]
        assert policy.get(state, "fallback") in allowed
    with pytest.raises(InputError, match="never saw a decision in state 62"):
        policy(np.int64(62))
    assert tabrl.rollout(env, policy, discount=1, episodes=50, seed=0).unseen_states > 0


def test_the_interval_of_roll_outs_covers_the_exact_value():
    best = tabrl.solve(LAKE)
    covered = []
    for seed in range(400):
        low, high = tabrl.rollout(LAKE, best.policy, episodes=500, seed=seed).interval
        covered.append(low < best.start_value < high)
    assert 0.92 < np.mean(covered) < 0.98
    env = gymnasium.make("FrozenLake-v1")
    live = tabrl.rollout(env, best.policy, discount=0.9, episodes=2000, seed=0)
    close(live.value, best.start_value, 0.01)


def test_the_command_line_stops_resumes_and_rolls_out(tmp_path, capsys):
    def printed(*more):
        command = (
            "learn gym:FrozenLake-v1 q-learning --live --discount 0.9 --steps 5000 --seed 0 --json"
        )
        assert run([*command.split(), *map(str, more)]) == 0
        return json.loads(capsys.readouterr().out)

    assert printed("--stop-after", 2000, "--out", tmp_path / "run.tabrl")["steps"] == 2000
    resumed = printed("--resume", tmp_path / "run.tabrl", "--rollouts", 100)
    assert resumed == printed("--rollouts", 100)
    low, high = resumed["rollouts"]["interval"]
    assert low <= resumed["rollouts"]["value"] <= high


@pytest.mark.parametrize("source", ["model", "tuples"])
def test_a_policy_function_may_not_draw_at_random_nor_fail_to_cover(source):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="different answers"):
        tabrl.collect(SOURCES[source](), lambda _: rng.integers(2), episodes=5)
    with pytest.raises(InputError, match="cannot cover"):
        learn(SOURCES[source](), tabrl.TD(), policy="uniform", behavior=lambda _: 1, discount=1)


def test_a_rule_sees_a_value_that_has_changed():
    bonus = np.zeros(1)

    def rule(q, step):
        q.move(step, bonus[0])

    for bonus[0] in (1, 2):
        assert learn(LAKE, tabrl.Rule(rule, alpha=1), steps=1).values.max() == bonus[0]
