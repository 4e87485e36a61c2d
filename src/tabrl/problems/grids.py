"""The textbook's gridworlds. States are ``(row, column)``, and actions are up, right, down and left."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from tabrl.model.mdp import MDP
from tabrl.problems.maps import MOVES, gridworld

Cell = tuple[int, int]


def gridworld_5x5(*, discount: float = 0.9) -> MDP:
    """Figure 3.2. Leaving (0, 1) pays 10 and leaving (0, 3) pays 5, each with a jump. Hitting an edge pays −1."""
    jumps = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}

    def outcomes(cell: Cell, move: str) -> Iterator[Any]:
        target = _moved(cell, move, size=5)
        yield 1, *jumps.get(cell, (target, -1 if target == cell else 0))

    start = dict.fromkeys(product(range(5), repeat=2), 1 / 25)
    return MDP.from_function(start, lambda _: MOVES, outcomes, discount=discount)


def gridworld_4x4(*, discount: float = 1.0) -> MDP:
    """Figure 4.1. Two opposite corners are terminal, and every move pays −1."""
    return gridworld(["G...", "....", "....", "...G"], discount=discount)


def windy_gridworld(*, diagonal: bool = False, discount: float = 1.0) -> MDP:
    """Example 6.5. A wind pushes upward in the middle columns, and every move pays −1."""
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    return gridworld(
        rows, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0], diagonal=diagonal, discount=discount
    )


def cliff_walking(*, discount: float = 1.0) -> MDP:
    """Example 6.6. A move pays −1, but one onto the cliff pays −100 and leads back to the start."""
    return gridworld(["." * 12] * 3 + ["SCCCCCCCCCCG"], discount=discount)


def dyna_maze(*, discount: float = 0.95) -> MDP:
    """Figure 8.2. Entering the goal pays 1, and nothing else pays."""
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
    """From van Hasselt, *Double Q-learning* (2010). A move pays −12 or 10. Any action in (0, 2) pays 5 and ends."""

    def outcomes(cell: Cell, move: str) -> list[Any]:
        if cell == (0, 2):
            return [(1, cell, 5, True)]
        return [(0.5, _moved(cell, move, size=3), reward) for reward in (-12, 10)]

    return MDP.from_function(
        (2, 0), lambda _: MOVES, outcomes, states=product(range(3), repeat=2), discount=discount
    )


def _moved(cell: Cell, move: str, size: int) -> Cell:
    row, column = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
    return (row, column) if 0 <= row < size and 0 <= column < size else cell
