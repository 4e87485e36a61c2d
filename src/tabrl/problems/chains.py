"""Short chains of states, each built to show one effect."""

from collections.abc import Sequence

from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP
from tabrl.problems.outcome import Outcome

LARGEST = 10**6  # states or actions; each is a call into Python


def random_walk(states: int = 5, *, left_reward: float | None = None, discount: float = 1.0) -> MDP:
    """Examples 6.2 and 7.1. From the middle, the one action steps left or right at random.

    Leaving on the right pays 1.

    Args:
        states: How many states lie between the two exits. They are numbered from 1.
        left_reward: What leaving on the left pays. As in the book, it is by default 0 for five
            states and −1 for any other number.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    right_exit = check_count("states", states, high=LARGEST - 2) + 1
    if left_reward is None:
        left_reward = 0 if states == 5 else -1
    exit_rewards = {0: check_number("left_reward", left_reward), right_exit: 1}

    def actions(state: int) -> list[str]:
        return [] if state in exit_rewards else ["step"]

    def outcomes(state: int, action: str) -> list[Outcome]:
        return [(0.5, side, exit_rewards.get(side, 0)) for side in (state - 1, state + 1)]

    middle = right_exit // 2
    positions = range(right_exit + 1)
    return MDP.from_function(middle, actions, outcomes, states=positions, discount=discount)


def random_walk_19(*, discount: float = 1.0) -> MDP:
    """Example 7.1. The walk over 19 states, which pays −1 on the left and 1 on the right.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    return random_walk(19, discount=discount)


def infinite_variance(*, discount: float = 1.0) -> MDP:
    """Example 5.5. One state, "s", on which ordinary importance sampling has infinite variance.

    Right ends with nothing. Left loops with probability 0.9, and else ends with 1.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    outcomes = {"left": [(0.9, "s", 0), (0.1, "end", 1)], "right": [(1.0, "end", 0)]}
    return MDP.from_function(
        "s",
        lambda state: list(outcomes),
        lambda state, action: outcomes[action],
        terminal="end",
        discount=discount,
    )


def maximization_bias(actions: int = 10, *, discount: float = 1.0) -> MDP:
    """Example 6.7. In "A", right ends and left leads to "B", where all end with N(−0.1, 1).

    Args:
        actions: How many actions "B" has.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    legal: dict[str, Sequence[str | int]] = {
        "A": ["left", "right"],
        "B": range(check_count("actions", actions, high=LARGEST)),
        "end": [],
    }

    def outcomes(state: str, action: str | int) -> list[Outcome]:
        if state == "B":
            return [(1, "end", -0.1, True, 1.0)]
        if action == "left":
            return [(1, "B", 0)]
        return [(1, "end", 0)]

    return MDP.from_function("A", legal.__getitem__, outcomes, states=legal, discount=discount)


def short_corridor(*, discount: float = 1.0) -> MDP:
    """Example 13.1. Every step from 0 to the exit at 3 pays −1, and state 1 swaps the actions.

    The book's point needs a policy that cannot see the state, so give the learner the same features
    everywhere.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """

    def outcomes(state: int, action: str) -> list[Outcome]:
        step = 1 if action == "right" else -1
        if state == 1:
            step = -step
        return [(1, max(state + step, 0), -1)]

    actions = ["right", "left"]
    return MDP.from_function(0, lambda state: actions, outcomes, terminal=3, discount=discount)
