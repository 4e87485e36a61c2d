"""Prioritised sweeping, and its queue."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from recorded import GAMMA, close, make_case

import tabrl
from tabrl import MDP, PrioritizedSweeping, learn
from tabrl.agents import PriorityQueue


@given(st.lists(st.none() | st.tuples(st.integers(0, 9), st.floats(0, 1)), max_size=80))
def test_the_queue_gives_up_its_highest_priority(operations):
    queue = PriorityQueue(np.zeros(11, int), np.zeros(10, int), np.zeros(10), np.zeros(1, int))
    waiting = {}
    for operation in operations:
        if operation is not None:
            pair, priority = operation
            queue.push(pair, priority)
            waiting[pair] = max(priority, waiting.get(pair, 0))
        elif waiting:
            assert max(waiting.values()) == waiting.pop(queue.pop())
        assert queue.is_empty() == (not waiting)


@pytest.mark.parametrize("seed", range(5))
def test_with_enough_planning_one_pass_solves_the_counted_model(seed):
    case = make_case(seed)
    exact = tabrl.solve(MDP.from_log(case.log, discount=GAMMA), tol=1e-10)
    close(case.replay(PrioritizedSweeping(planning=10**5)).q, exact.q[:4], 1e-8)


@pytest.mark.parametrize(("threshold", "reached"), [(0, 6), (0.2, 3)])
def test_a_reward_travels_back_until_its_effect_is_below_the_threshold(threshold, reached):
    chain = MDP.from_arrays([np.eye(11, k=1)], np.eye(11)[9], discount=0.5, terminal=[10], start=0)
    method = PrioritizedSweeping(planning=6, threshold=threshold)
    values = learn(chain, method, episodes=1).values[9::-1]
    close(values, np.where(np.arange(10) < reached, 0.5 ** np.arange(10), 0))


def test_its_model_and_queue_grow_with_the_source():
    def onward(state, action, rng):
        return (state[0] + 1,), float(state[0] == 1499), state[0] == 1499

    line = tabrl.Simulator(lambda rng: (0,), onward, 1, discount=0.999, compiled=False)
    result = learn(line, PrioritizedSweeping(planning=2000), episodes=1)
    close(result.value((0,)), 0.999**1499, 1e-9)
