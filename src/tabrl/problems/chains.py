"""Short chains of states, each built to show one effect."""

from typing import Any

from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP


def random_walk(states: int = 5, *, left_reward: float | None = None, discount: float = 1.0) -> MDP:
    """Examples 6.2 and 7.1. From the middle of 1 to ``states``, the one action steps left or right at random.

    Leaving on the right pays 1. Leaving on the left pays ``left_reward``, which as in the book is by default 0 for
    five states and −1 for any other number.
    """
    exit_right = check_count("states", states, high=999_998) + 1
    left_reward = (
        (0 if states == 5 else -1)
        if left_reward is None
        else check_number("left_reward", left_reward)
    )
    pay = {0: left_reward, exit_right: 1}
    return MDP.from_function(
        exit_right // 2,
        lambda state: [] if state in pay else ["step"],
        lambda state, _: [(0.5, side, pay.get(side, 0)) for side in (state - 1, state + 1)],
        states=range(exit_right + 1),
        discount=discount,
    )


def random_walk_19(*, discount: float = 1.0) -> MDP:
    """Example 7.1. The walk over 19 states, which pays −1 on the left and 1 on the right."""
    return random_walk(19, discount=discount)


def infinite_variance(*, discount: float = 1.0) -> MDP:
    """Example 5.5. In state "s", right ends with nothing. Left loops with probability 0.9, and else ends with 1."""
    table = {"left": [(0.9, "s", 0), (0.1, "end", 1)], "right": [(1.0, "end", 0)]}
    return MDP.from_function(
        "s", lambda _: table, lambda _, action: table[action], terminal="end", discount=discount
    )


def maximization_bias(actions: int = 10, *, discount: float = 1.0) -> MDP:
    """Example 6.7. In "A", right ends and left leads to "B", where each of ``actions`` ends with N(−0.1, 1)."""
    legal: dict[str, Any] = {
        "A": ["left", "right"],
        "B": range(check_count("actions", actions, high=10**6)),
        "end": [],
    }

    def outcomes(state: str, action: Any) -> list[Any]:
        return [
            (1, "end", -0.1, True, 1.0)
            if state == "B"
            else (1, "B" if action == "left" else "end", 0)
        ]

    return MDP.from_function("A", legal.__getitem__, outcomes, states=legal, discount=discount)


def short_corridor(*, discount: float = 1.0) -> MDP:
    """Example 13.1. Every step from 0 to the exit at 3 pays −1, and in state 1 the actions are swapped.

    The book's point needs a policy that cannot see the state, so give the learner the same features everywhere.
    """

    def outcomes(state: int, action: str) -> list[Any]:
        step = 1 if (action == "right") != (state == 1) else -1
        return [(1, max(state + step, 0), -1)]

    return MDP.from_function(
        0, lambda _: ["right", "left"], outcomes, terminal=3, discount=discount
    )
