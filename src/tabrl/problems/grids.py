"""The textbook's gridworlds.

States are ``(row, column)``, and actions are up, right, down and left.
"""

from itertools import product

from tabrl.model.mdp import MDP
from tabrl.problems.maps import MOVES, gridworld
from tabrl.problems.outcome import Outcome

type Cell = tuple[int, int]


def gridworld_5x5(*, discount: float = 0.9) -> MDP:
    """Figure 3.2. Leaving (0, 1) pays 10 and leaving (0, 3) pays 5, each with a jump.

    Hitting an edge pays −1.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """

    def outcomes(cell: Cell, move: str) -> list[Outcome]:
        if cell == (0, 1):
            return [(1, (4, 1), 10)]
        if cell == (0, 3):
            return [(1, (2, 3), 5)]
        target = _moved(cell, move, size=5)
        reward = -1 if target == cell else 0
        return [(1, target, reward)]

    start = dict.fromkeys(product(range(5), repeat=2), 1 / 25)
    return MDP.from_function(start, lambda cell: MOVES, outcomes, discount=discount)


def gridworld_4x4(*, discount: float = 1.0) -> MDP:
    """Figure 4.1. Two opposite corners are terminal, and every move pays −1.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    grid = """
        G...
        ....
        ....
        ...G
    """
    return gridworld(grid, discount=discount)


def windy_gridworld(*, diagonal: bool = False, discount: float = 1.0) -> MDP:
    """Example 6.5. A wind pushes upward in the middle columns, and every move pays −1.

    Args:
        diagonal: Add the four diagonal moves.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    grid = """
        ..........
        ..........
        ..........
        S......G..
        ..........
        ..........
        ..........
    """
    wind = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
    return gridworld(grid, wind=wind, diagonal=diagonal, discount=discount)


def cliff_walking(*, discount: float = 1.0) -> MDP:
    """Example 6.6. A move pays −1, but one onto the cliff pays −100 and leads back to the start.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    grid = """
        ............
        ............
        ............
        SCCCCCCCCCCG
    """
    return gridworld(grid, discount=discount)


def dyna_maze(*, discount: float = 0.95) -> MDP:
    """Figure 8.2. Entering the goal pays 1, and nothing else pays.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    maze = """
        .......#G
        ..#....#.
        S.#....#.
        ..#......
        .....#...
        .........
    """
    return gridworld(maze, step_reward=0, rewards={"G": 1}, discount=discount)


def noisy_grid(*, discount: float = 0.95) -> MDP:
    """The 3×3 grid of van Hasselt, *Double Q-learning* (2010).

    A move pays −12 or 10. Any action in (0, 2) pays 5 and ends.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """

    def outcomes(cell: Cell, move: str) -> list[Outcome]:
        if cell == (0, 2):
            return [(1, cell, 5, True)]
        target = _moved(cell, move, size=3)
        return [(0.5, target, -12), (0.5, target, 10)]

    cells = product(range(3), repeat=2)
    return MDP.from_function((2, 0), lambda cell: MOVES, outcomes, states=cells, discount=discount)


def _moved(cell: Cell, move: str, size: int) -> Cell:
    """Return where a move ends in a square grid, whose edges block it."""
    down, right = MOVES[move]
    row = cell[0] + down
    column = cell[1] + right
    is_inside = 0 <= row < size and 0 <= column < size
    return (row, column) if is_inside else cell
