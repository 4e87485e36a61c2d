"""Compiled, shared and recomputed models, against the plain model of the same rules."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl import MDP, InputError
from tabrl.model.build import compiled_search
from tabrl.planning import compact
from tabrl.planning.bellman import compact as compact_backups

STATES, ACTIONS, POSTS, OUTCOMES = 6, 3, 5, 3
AS_IF_LARGE = tabrl.Adaptive(small=0)


# One set of rules serves every seed, so that it is compiled once. A state carries its seed.
def tables(seeds=60):
    rng = np.random.default_rng(0)
    shape = seeds, POSTS, OUTCOMES
    p = rng.integers(0, 3, shape) + np.eye(1, OUTCOMES)
    pays = rng.random((seeds, 1, 1)) < 0.7
    can_end = rng.random((seeds, 1, 1)) < 0.5
    own = rng.integers(-3, 1, (seeds, STATES, ACTIONS)) * 10.0 ** rng.integers(
        -1, 9, (seeds, STATES, 1)
    )
    own[::2] = rng.integers(-3, 0, own[::2].shape)
    own[:, :, 1][rng.random((seeds, STATES)) < 0.1] = -np.inf
    return (
        rng.integers(0, 3 * ACTIONS, (seeds, STATES)).clip(0, ACTIONS),
        rng.integers(POSTS, size=(seeds, STATES, ACTIONS)),
        own,
        p / p.sum(axis=2, keepdims=True),
        rng.integers(STATES, size=shape),
        -rng.integers(0, 3, shape) * pays * 1.0,
        (rng.random(shape) < 0.2) & can_end,
    )


COUNT, POST, OWN, CHANCE, NEXT, PAID, ENDS = tables()


def actions(state):
    seed, s = state
    return range(COUNT[seed, s] - 1, -1, -1) if s % 2 else range(COUNT[seed, s])


def after(state, action):
    seed, s = state
    return (seed, POST[seed, s, action]), OWN[seed, s, action]


def chance(post):
    seed, row = post
    for j in range(OUTCOMES):
        yield (
            CHANCE[seed, row, j],
            (seed, NEXT[seed, row, j]),
            PAID[seed, row, j],
            ENDS[seed, row, j],
        )


def outcomes(state, action):
    seed, s = state
    row = POST[seed, s, action]
    for j in range(OUTCOMES):
        reward = OWN[seed, s, action] + PAID[seed, row, j]
        yield CHANCE[seed, row, j], (seed, NEXT[seed, row, j]), reward, ENDS[seed, row, j]


FORMS = {
    "compiled": {"outcomes": outcomes, "compiled": True},
    "recomputed": {"outcomes": outcomes, "compiled": True, "store": False},
    "shared": {"outcomes": chance, "after": after},
    "shared, compiled": {"outcomes": chance, "after": after, "compiled": True},
    "shared, recomputed": {"outcomes": chance, "after": after, "compiled": True, "store": False},
}


def built(seed, form=None, discount=0.9):
    rules = FORMS.get(form, {"outcomes": outcomes})
    return MDP.from_function((seed, 0), actions, discount=discount, **rules)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_lists_the_same_outcomes(form):
    for seed in range(len(COUNT)):
        plain = built(seed)
        other = built(seed, form)
        assert other.states == plain.states
        assert other.actions == plain.actions
        assert other.terminal == plain.terminal
        assert other.to_frame().rows() == plain.to_frame().rows()
        assert other.reward == pytest.approx(plain.reward, rel=1e-14)


@settings(max_examples=120)
@given(
    st.integers(0, len(COUNT) - 1),
    st.sampled_from(list(FORMS)),
    st.sampled_from([0.9, 1.0]),
    st.sampled_from([{}, {}, {"horizon": 4}, {"average": True}, {"epsilon": 0.2}]),
    st.sampled_from([None, AS_IF_LARGE, AS_IF_LARGE, "policy-iteration", "linear-program"]),
)
def test_every_form_has_the_same_values(seed, form, discount, criterion, method):
    plain = built(seed, discount=discount)
    other = built(seed, form, discount)
    try:
        truth = tabrl.solve(plain, tol=1e-9, **criterion)
    except InputError:
        with pytest.raises(InputError):
            tabrl.solve(other, method, **criterion)
        return
    try:
        found = tabrl.solve(other, method, **criterion)
    except InputError as error:
        assert "store=False does not allow" in str(error)
        assert "horizon" not in criterion and (discount == 1 or "average" in criterion)
        return
    earned = tabrl.evaluate(
        other, found.policy, **(criterion if "epsilon" not in criterion else {})
    )
    field = "gain" if "average" in criterion else "values"
    for result in found, earned:
        assert getattr(result, field) == pytest.approx(getattr(truth, field), rel=3e-6, abs=1e-15)
    if field == "values":
        assert found.q == pytest.approx(truth.q, rel=3e-6)


@pytest.mark.parametrize("form", ["recomputed", "shared", "shared, recomputed"])
def test_work_in_short_ranges_gives_the_same_values(form, monkeypatch):
    monkeypatch.setattr(compact, "ROWS_AT_A_TIME", 2)
    monkeypatch.setattr(compact_backups, "RECOMPUTED_PAIRS", 4)
    monkeypatch.setattr(compact_backups, "SHARED_PAIRS", 4)
    for seed in range(0, len(COUNT), 2):
        found = tabrl.solve(built(seed, form), AS_IF_LARGE, threads=2)
        assert found.q == pytest.approx(tabrl.solve(built(seed)).q, rel=3e-6)


@pytest.mark.parametrize("form", ["shared", "shared, recomputed"])
def test_steps_are_drawn_with_the_models_probabilities(form):
    mdp = max((built(seed, form) for seed in range(0, 20, 2)), key=lambda m: m.ends is not None)
    exact = tabrl.evaluate(mdp, "uniform").start_value
    scores = tabrl.rollout(mdp, "uniform", episodes=20_000, max_episode_steps=150, seed=0)
    assert scores.returns.mean() == pytest.approx(exact, rel=0.03)


def test_a_learner_on_a_shared_model_is_scored_exactly():
    mdp = built(2, "shared")
    learned = tabrl.learn(mdp, tabrl.QLearning(), steps=20_000, seed=0)
    exact = tabrl.evaluate(built(2), learned.policy).start_value
    assert learned.start_value == pytest.approx(exact)


def test_a_shared_model_is_saved_and_a_recomputed_one_refuses(tmp_path):
    for seed in range(10):
        mdp = built(seed, "shared, compiled")
        assert tabrl.load(mdp.save(tmp_path / "m.tabrl")).to_frame().equals(mdp.to_frame())
    solution = tabrl.solve(built(2, "recomputed"))
    with pytest.raises(InputError, match=r"store=False.*Save the policy"):
        solution.save(tmp_path / "s.tabrl")
    assert tabrl.load(solution.policy.save(tmp_path / "p.tabrl")) == solution.policy


def test_small_blocks_give_the_same_model(monkeypatch):
    """This reaches the threads, the growing of blocks and tables, and states outside any box."""
    monkeypatch.setattr(compiled_search, "BLOCK", 2)

    def moves(_):
        return ["stay", "jump"]

    def jumps(state, move):
        yield 0.5, (state + 10**9) % (3000 * 10**9), 1.0
        yield 0.5, state if move == "stay" else state * 7 % (3000 * 10**9), 0.0

    plain = MDP.from_function(0, moves, jumps, discount=0.9)
    for store in True, False:
        other = MDP.from_function(0, moves, jumps, discount=0.9, compiled=True, store=store)
        assert other.to_frame().equals(plain.to_frame())


def test_a_recomputed_model_ignores_later_changes_to_an_array():
    chance = np.full(200_000, 0.5)

    def flip(state, _):
        yield chance[state], 0, 0.0
        yield 1 - chance[state], 1, 1.0

    mdp = MDP.from_function(0, one_action, flip, discount=0.5, compiled=True, store=False)
    chance[:] = 0.25
    assert [p for p, *_ in mdp.outcomes(0, 0)] == [0.5, 0.5]


FAULTS = np.array([[0.5, 0.4, 1.0], [1.5, -0.5, 1.0], [0.5, 0.5, math.nan]])


def faulty(state, action):
    """A countdown that ends in one kind of fault. The last two divide by 0 and overflow."""
    kind, left = state
    if left:
        yield 1.0, (kind, left - 1), float(left**40 if kind == 4 else 0)
    elif kind == 4:
        yield 1.0, state, 1.0
    else:
        yield FAULTS[kind % 3, 0], state, FAULTS[kind % 3, 2] * (1 / (3 - kind))
        yield FAULTS[kind % 3, 1], state, 0.0


def one_action(_):
    return range(1)


@pytest.mark.parametrize(("kind", "store"), list(itertools.product(range(4), (True, False))))
def test_bad_rules_get_the_plain_errors(kind, store):
    with pytest.raises((InputError, ZeroDivisionError)) as plain:
        MDP.from_function((kind, 5), one_action, faulty, discount=0.9)
    with pytest.raises(plain.type) as compiled:
        MDP.from_function((kind, 5), one_action, faulty, discount=0.9, compiled=True, store=store)
    assert str(compiled.value) == str(plain.value)


def test_an_integer_that_overflows_when_compiled_is_refused():
    with pytest.raises(InputError, match="64 bits"):
        MDP.from_function((4, 5), one_action, faulty, discount=0.9, compiled=True)


def test_too_many_states_are_refused():
    with pytest.raises(InputError, match=r"max_states=3.*\(4, 97\)"):
        MDP.from_function((4, 100), one_action, faulty, discount=1, compiled=True, max_states=3)


@pytest.mark.parametrize(
    ("start", "rule", "options", "message"),
    [
        ("a", lambda s, a: [(1.0, s, 0.0)], {}, "an integer or a tuple of integers"),
        (0, lambda s, a: [(1.0, s / 2, 0.0)], {}, "float64, but the start is an integer"),
        (0, lambda s, a: [(1.0, s)], {}, r"not \(probability"),
        (0, lambda s, a: [(1.0, s, open("x"))], {}, r"test_large.py, line \d+"),  # noqa: PTH123, SIM115
        (0, lambda s, a: [], {"compiled": False, "store": False}, "needs compiled=True"),
        (
            0,
            lambda post: [],
            {"compiled": False, "after": lambda s, a: s},
            r"after\(0, 0\) returned",
        ),
    ],
)
def test_rules_of_the_wrong_form_are_explained(start, rule, options, message):
    with pytest.raises(InputError, match=message):
        MDP.from_function(start, one_action, rule, discount=0.9, **{"compiled": True} | options)


@pytest.mark.parametrize(("lead", "cost"), [(2, 4.39530), (3, 4.59872), (4, 4.72853)])
def test_lost_sales_has_its_published_cost(lead, cost):
    best = tabrl.solve(tabrl.problems.lost_sales(lead=lead), average=True)
    assert best.start_value == pytest.approx(cost, abs=1e-5)


def test_savings_satisfies_its_bellman_equation():
    mdp = tabrl.problems.savings(assets=40, incomes=5)
    best = tabrl.solve(mdp, AS_IF_LARGE)
    for state in mdp.states[::17]:
        q = [
            sum(p * (r + 0.98 * best.value(s)) for p, s, r, _ in mdp.outcomes(state, kept))
            for kept in mdp.legal_actions(state)
        ]
        assert max(q) == pytest.approx(best.value(state), rel=1e-6)
