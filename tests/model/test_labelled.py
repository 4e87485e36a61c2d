"""Series, frames and masked arrays mean what their labels and masks say."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse

import tabrl
from tabrl import MDP, InputError

MAINTENANCE = Path(__file__).parents[2] / "examples/maintenance.csv"
SHARES = pd.Series({"poor": 0.6, "worn": 0.2, "good": 0.1, "broken": 0.1})


def table(**options):
    return MDP.from_table(MAINTENANCE, discount=0.95, **options)


def test_a_series_as_the_start_is_matched_by_label():
    for mdp in table(start=SHARES), table().with_start(SHARES):
        assert tabrl.solve(mdp, tol=1e-10).start_value == pytest.approx(1454.370032, abs=1e-6)
    assert table(start=pd.Series({"poor": 1.0})).start.tolist() == [0, 0, 1, 0]
    assert table(start=pd.Series([0, 0, 1, 0])).start.tolist() == [0, 0, 1, 0]
    with pytest.raises(InputError, match=r"'pour'.*Did you mean 'poor'"):
        table(start=SHARES.rename({"poor": "pour"}))
    with pytest.raises(InputError, match="'worn' twice"):
        table(start=SHARES.rename({"poor": "worn"}))


@pytest.mark.parametrize(
    "terminal",
    [
        SHARES > 0.5,
        (SHARES > 0.5).astype("boolean"),
        (SHARES > 0.5).astype(int),
        (SHARES > 0.5).to_dict(),
        pd.Series({"poor": True}),
        pd.Series(["poor"], index=[7]),
        pd.Series([False, False, True, False]),
        [0, 0, 1, 0],
    ],
)
def test_ways_to_mark_a_terminal_state(terminal):
    assert table(terminal=terminal, terminal_reward="ignored").terminal == ["poor"]


def test_rewards_given_as_terminal_are_not_dropped():
    with pytest.raises(InputError, match="True or False"):
        table(terminal={"poor": 50})


def test_functions_take_series_too():
    start, terminal = pd.Series({2: 0.75, 0: 0.25}), pd.Series({3: True, 1: False})
    mdp = MDP.from_function(
        start, lambda _: [0], lambda s, _: [(1, s + 1, 1)], terminal=terminal, discount=1
    )
    assert tabrl.solve(mdp).start_value == pytest.approx(0.75 * 1 + 0.25 * 3)


def rows_of(mdp):
    return sorted(
        (str(s), str(a), str(to), round(p, 9), round(r, 9))
        for s, a, to, p, r, _ in mdp.to_frame().rows()
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([(3, 2), (3, 3), (2, 4)]), st.booleans())
def test_the_order_of_labels_makes_no_difference(seed, shape, are_numbers):
    rng, (n, m) = np.random.default_rng(seed), shape
    states = [f"s{i}" for i in range(n)]
    actions = [f"a{j}" for j in range(m)]
    if are_numbers:
        states, actions = list(range(n)), list(range(10, 10 + m))
    P, R, paid = (
        rng.dirichlet(np.ones(n), (n, m)),
        rng.normal(size=(n, m)),
        rng.normal(size=(n, m, n)),
    )
    named = {"states": states, "actions": actions, "layout": "state-first", "discount": 0.9}

    by_list = {"layout": "action-first" if are_numbers else None, "discount": 0.9}

    def mixed(frame):
        frame = frame.iloc[rng.permutation(len(frame))]
        return frame if frame.ndim == 1 else frame.iloc[:, rng.permutation(frame.shape[1])]

    def by_action(array):
        return {a: mixed(pd.DataFrame(array[:, j], states, states)) for j, a in enumerate(actions)}

    pairs = pd.MultiIndex.from_product([states, actions])
    by_pair, rewards = (
        pd.DataFrame(P.reshape(-1, n), pairs, states),
        pd.DataFrame(R, states, actions),
    )
    s_idx, a_idx = (pd.Series(index, pairs) for index in np.divmod(np.arange(n * m), m))
    expected = rows_of(MDP.from_arrays(P, R, **named))
    for mdp in (
        MDP.from_arrays(by_action(P), mixed(rewards), discount=0.9),
        MDP.from_arrays(by_action(P), mixed(rewards).T, discount=0.9),
        MDP.from_arrays(list(by_action(P).values()), mixed(rewards), actions=actions, **by_list),
        MDP.from_arrays(by_action(P), R, states=states, discount=0.9),
        MDP.from_arrays(mixed(by_pair), mixed(rewards.stack()), discount=0.9),
        MDP.from_arrays(mixed(by_pair).swaplevel(), mixed(rewards), discount=0.9),
        MDP.from_arrays(P, mixed(rewards), **named),
        MDP.from_arrays(P, rewards, layout="state-first", discount=0.9),
        MDP.from_pairs(
            s_idx,
            mixed(a_idx),
            mixed(by_pair),
            mixed(rewards.stack()),
            states=states,
            actions=actions,
            discount=0.9,
        ),
    ):
        assert rows_of(mdp) == expected
    per_transition = MDP.from_arrays(by_action(P), by_action(paid), discount=0.9)
    assert rows_of(per_transition) == rows_of(MDP.from_arrays(P, paid, **named))
    per_state = MDP.from_arrays(by_action(P), mixed(pd.Series(R[:, 0], states)), discount=0.9)
    assert rows_of(per_state) == rows_of(MDP.from_arrays(P, R[:, 0], **named))


def test_cross_tables_lack_what_never_happens():
    rows = pd.read_csv(MAINTENANCE)
    cost = (rows.cost * rows.probability).groupby([rows.state, rows.action]).sum()

    def crossed(rows, index):
        return rows.pivot_table("probability", index, "next_state", "sum", 0)

    for P in (
        crossed(rows, ["state", "action"]),
        {a: crossed(own, "state") for a, own in rows.groupby("action")},
    ):
        for R in cost, cost.unstack():
            mdp = MDP.from_arrays(P, R, discount=0.95, in_costs=True, start=SHARES)
            assert tabrl.solve(mdp, tol=1e-10).start_value == pytest.approx(1454.370032, abs=1e-6)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_matrix_with_only_a_header_has_its_rows_in_that_order(library):
    stay, leave = (
        library.DataFrame({"a": [1, 0], "b": [0, 1]}),
        library.DataFrame({"b": [0, 0], "a": [1, 1]}),
    )
    fall = library.DataFrame({"b": [1.0, 0.5], "a": [0.0, 0.5]})
    mdp = MDP.from_arrays([stay, leave, fall], pd.Series({"b": 2, "a": 1}), discount=0.9)
    assert mdp.outcomes("b", 2) == [(1, "b", 2, False)]
    assert mdp.outcomes("b", 1) == [(1, "a", 2, False)]


def test_labels_that_do_not_fit_are_refused():
    P = np.full((2, 3, 2), 0.5)
    R = pd.DataFrame(np.ones((2, 3)), ["dry", "wet"])
    with pytest.raises(InputError, match=r"R has the label 'wet'.*Did you mean 'wett'"):
        MDP.from_arrays(P, R, states=["dry", "wett"], discount=0.9)
    with pytest.raises(InputError, match="'wet', action 0: the reward is nan"):
        MDP.from_arrays(P, R.iloc[:1], states=["dry", "wet"], discount=0.9)
    with pytest.raises(InputError, match="'dry' twice"):
        MDP.from_arrays(P, R.rename({"wet": "dry"}), states=["dry", "wet"], discount=0.9)
    with pytest.raises(InputError, match="a frame for each action"):
        MDP.from_arrays(R, R, discount=0.9)


@pytest.mark.parametrize("sign", [1, -1])
def test_masked_actions_are_illegal(sign):
    P = np.full((2, 3, 2), 0.5)
    R = sign * np.ma.masked_equal([[1, 99, 0], [99, 0, 1]], 99)
    cube = np.ma.stack([R, R], axis=2)
    options = {"discount": 0.5, "in_costs": sign < 0}
    for mdp in (
        MDP.from_arrays(P, R, **options),
        MDP.from_arrays(P, list(R), **options),
        MDP.from_arrays(P, cube, **options),
        MDP.from_arrays(np.ma.array(P, mask=cube.mask), R.data, **options),
        MDP.from_arrays(np.ma.array(P, mask=cube.mask).swapaxes(0, 1), R.data, **options),
        MDP.from_arrays(P, R.data, legal=np.ma.array(np.ones((2, 3)), mask=R.mask), **options),
        MDP.from_arrays([sparse.csr_array(P[:, a]) for a in range(3)], R, **options),
        MDP.from_pairs(*np.divmod(np.arange(6), 3), P.reshape(6, 2), R.ravel(), **options),
    ):
        assert [mdp.legal_actions(s) for s in (0, 1)] == [[0, 2], [1, 2]]
        assert tabrl.solve(mdp).start_value == pytest.approx(2 * sign)


def test_a_mask_that_has_no_meaning_is_refused():
    with pytest.raises(InputError, match="masked"):
        table(start=np.ma.masked_equal([0.25, 0.25, 0.5, 0], 0.5))
    with pytest.raises(InputError, match="masked"):
        tabrl.evaluate(table(), np.ma.masked_equal([0, 0, 1, 2], 1))
