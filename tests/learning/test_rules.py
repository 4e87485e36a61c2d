"""Update rules of the user's own."""

import random
from random import gauss

import numba
import numpy as np
import pytest
from recorded import close

import tabrl
from tabrl import InputError, Rule, learn, problems

CLIFF = problems.cliff_walking()
SETTINGS = {"alpha": 0.5, "epsilon": 0.1}
BUDGET = {"episodes": 100, "runs": 2, "seed": 0}


def mixed(q, step, caution=0.1):
    ahead = (1 - caution) * q.max(step.next_state) + caution * q.mean(step.next_state)
    q.move(step, step.reward + step.discount * ahead)


@numba.njit
def following(q, step):
    return q.get(step.next_pair)


def sarsa(q, step):
    q.move(step, step.reward + step.discount * following(q, step))


def by_hand(q, step):
    best = -np.inf
    for pair in range(*q.span(step.next_state)):
        best = max(best, q.get(pair))
    delta = step.reward + step.discount * best - q.get(step.pair)
    q.put(step, q.get(step.pair) + q.step_size(step) * delta)


@pytest.mark.parametrize(
    ("update", "method"),
    [(mixed, tabrl.ExpectedSarsa), (sarsa, tabrl.Sarsa), (by_hand, tabrl.QLearning)],
)
def test_a_rule_equals_the_method_that_it_spells_out(update, method):
    close(
        learn(CLIFF, Rule(update, **SETTINGS), **BUDGET).q,
        learn(CLIFF, method(**SETTINGS), **BUDGET).q,
    )


def test_parameters_go_by_name_by_order_or_in_a_grid():
    greedy = learn(CLIFF, tabrl.QLearning(**SETTINGS), **BUDGET)
    for parameters in 0, (0,), {"caution": 0}:
        close(learn(CLIFF, Rule(mixed, parameters=parameters, **SETTINGS), **BUDGET).q, greedy.q)
    study = tabrl.compare(
        CLIFF, {"own": Rule(mixed, **SETTINGS)}, grid={"caution": [0, 0.5]}, **BUDGET
    )
    close(study.trial("own", caution=0).scores("return"), greedy.returns.mean(axis=1))
    with pytest.raises(InputError, match="Did you mean 'caution'"):
        Rule(mixed, parameters={"cuation": 0})


def returns_its_target(q, step):
    return step.reward


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (returns_its_target, "q.move"),
        (lambda q, step: q.move(step, q.get(step.next_state)), "other than a pair"),
        (lambda q, step: q.move(step, q.get(step.pair + 10**9)), "other than a pair"),
        (lambda q, step: q.move(step, q.max(step.pair)), "other than a state"),
        (lambda q, step: q.move(step, q.max(step.state - 100)), "other than a state"),
        (lambda q, step: q.move(step, np.random.normal()), "no seed decides"),  # noqa: NPY002
        (lambda q, step: q.move(step, random.random()), "no seed decides"),
        (lambda q, step: q.move(step, gauss(0, 1)), "no seed decides"),
        (lambda q, step, alpha=0.1: q.move(step, alpha), "Rename that argument"),
        (lambda q, step, size: q.move(step, size), "needs a number for size"),
    ],
)
def test_slips_in_a_rule_are_refused(update, message):
    with pytest.raises(InputError, match=message):
        learn(CLIFF, Rule(update), episodes=1)


@numba.njit
def noise():
    return np.random.normal()  # noqa: NPY002


def draws_in_a_helper(q, step):
    q.move(step, noise())


def draws_in_an_inner_function(q, step):
    def inner():
        return random.random()

    q.move(step, inner())


def draws_in_a_comprehension(q, step):
    q.move(step, max([random.random() for _ in range(2)]))


def drawing_from(generator):
    return lambda q, step: q.move(step, generator.normal())


@pytest.mark.parametrize(
    "update",
    [
        draws_in_a_helper,
        draws_in_an_inner_function,
        draws_in_a_comprehension,
        drawing_from(np.random),
    ],
)
def test_a_global_generator_is_found_wherever_it_hides(update):
    with pytest.raises(InputError, match="no seed decides"):
        Rule(update)


def test_a_rule_that_reads_the_next_pair_by_position_must_say_so():
    def unnamed(q, step):
        q.move(step, step.reward + step.discount * q.get(step[5]))

    with pytest.raises(InputError, match="looks_ahead=True"):
        learn(CLIFF, Rule(unnamed, **SETTINGS), **BUDGET)
    declared = learn(CLIFF, Rule(unnamed, looks_ahead=True, **SETTINGS), **BUDGET)
    close(declared.q, learn(CLIFF, tabrl.Sarsa(**SETTINGS), **BUDGET).q)


def test_a_rule_that_cannot_compile_is_blamed_by_line():
    def wrong(q, step):
        target = step.reward
        q.move(step, target + q.largest(step.next_state))

    with pytest.raises(
        InputError, match=f"line {wrong.__code__.co_firstlineno + 2}: wrong.*largest"
    ):
        learn(CLIFF, Rule(wrong), episodes=1)
