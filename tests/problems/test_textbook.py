import json
from itertools import product

import numpy as np
import pytest

import tabrl
from tabrl import problems


@pytest.fixture(scope="module")
def exact(outside_data):
    book = json.loads((outside_data.parent / "textbook.json").read_text())
    return {name: entry.get("computed_here_exact") for name, entry in book.items()}


def best(mdp, **options):
    return tabrl.solve(mdp, tol=1e-9, **options)


def under(mdp, policy="uniform", **options):
    return tabrl.evaluate(mdp, policy, tol=1e-9, **options)


def close(found, expected):
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["gridworld_5x5", "gridworld_4x4", "car_rental", "noisy_grid"])
def test_tables_of_values(exact, name):
    mdp = getattr(problems, name)()
    close(best(mdp).values, exact[name]["v_optimal"])
    if "v_random" in exact[name]:
        close(under(mdp).values, exact[name]["v_random"])


@pytest.mark.parametrize(
    ("p", "zero_stake"), [(0.25, False), (0.4, False), (0.4, True), (0.55, False)]
)
def test_gambler(exact, p, zero_stake):
    solution = tabrl.solve(problems.gambler(p, zero_stake=zero_stake), tol=5e-7)
    close(solution.values[1:-1], exact["gambler"][str(p)]["v_capital_1_to_99"])
    assert 0 not in solution.policy.values()


@pytest.mark.parametrize("naturals", [False, True])
def test_blackjack(exact, naturals):
    mdp, book = problems.blackjack(naturals=naturals), exact["blackjack"]
    timid = under(mdp, lambda state: "stick" if state[0] >= 20 else "hit")
    for name, result in ("optimal", best(mdp)), ("stick_on_20", timid):
        close(
            result.start_value,
            book["game_value"][f"{name}_{'with' if naturals else 'without'}_natural_rule"],
        )
        for ace, table in (False, "no_usable_ace"), (True, "usable_ace"):
            close(
                list(map(result.value, product(range(12, 22), range(1, 11), [ace]))),
                book[f"v_{name}"][table],
            )


@pytest.mark.parametrize(
    ("instant", "gains"), [(True, (2.747642, 1.698242)), (False, (2.673192, 1.657338))]
)
def test_access_control(instant, gains):
    mdp = problems.access_control(instant=instant)
    close([best(mdp, average=True).start_value, under(mdp, average=True).start_value], gains)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("windy_gridworld", -15),
        ("cliff_walking", -13),
        ("dyna_maze", 0.95**13),
        ("infinite_variance", 1),
        ("maximization_bias", 0),
        ("two_coins", 0),
        ("short_corridor", -3),
    ],
)
def test_start_values(name, value):
    close(tabrl.solve(getattr(problems, name)(), tol=1e-8).start_value, value)


def test_closed_forms():
    close(best(problems.windy_gridworld(diagonal=True)).start_value, -7)
    close(best(problems.cliff_walking(), epsilon=0.1).start_value, -20.7076774)
    close(under(problems.random_walk()).values[1:-1], np.arange(1, 6) / 6)
    close(under(problems.random_walk_19()).values[1:-1], np.arange(-9, 10) / 10)
    close(under(problems.short_corridor()).start_value, -12)
    close(under(problems.maximization_bias()).start_value, -0.05)


def test_a_slippery_map_is_frozen_lake():
    lake = problems.gridworld(
        "S...\n.H.H\n...H\nH..G", step_reward=0, rewards={"G": 1, "H": 0}, slip=2 / 3
    )
    close(best(lake.with_discount(0.99)).start_value, 0.542026)


@pytest.mark.parametrize(
    ("text", "message"), [("", "empty"), ("S.\nG", "Row 1"), ("S?G", "'.'"), (".CG", "one S")]
)
def test_a_bad_map_is_explained(text, message):
    with pytest.raises(tabrl.InputError, match=message):
        problems.gridworld(text)
