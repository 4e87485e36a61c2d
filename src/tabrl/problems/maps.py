"""Gridworlds drawn as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.labels import Labels
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.model.build.assemble import from_outcomes
from tabrl.model.mdp import MDP

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
DIAGONALS = {"up-right": (-1, 1), "down-right": (1, 1), "down-left": (1, -1), "up-left": (-1, -1)}
CELLS = {".": "open", "#": "wall", "S": "start", "G": "goal", "H": "hole", "C": "cliff"}


def gridworld(
    text: str | Sequence[str],
    *,
    discount: float = 1.0,
    step_reward: float = -1.0,
    rewards: Mapping[str, float] | None = None,
    slip: float = 0.0,
    wind: Sequence[int] | None = None,
    diagonal: bool = False,
) -> MDP:
    """Build a gridworld from a map. States are ``(row, column)`` from the top left, and walls and edges block moves.

    Args:
        text: Rows of ``.`` open, ``#`` wall, ``S`` start, ``G`` goal, ``H`` hole and ``C`` cliff. Goals and holes end
            the episode, and a cliff leads back to the start. Without an ``S``, episodes start anywhere.
        step_reward: The reward of a step that ends on a cell without a reward of its own.
        rewards: The reward of a step that ends on each character, which may be new ones, for open cells. Cliffs and
            holes pay −100 unless given here. With −∞, the moves that can end there are illegal.
        slip: The chance that a move turns a quarter, half of it to each side.
        wind: For each column, how many rows upward it adds to a move that leaves it.
        diagonal: Add the four diagonal moves.
    """
    rewards = {"C": -100.0, "H": -100.0, **(rewards or {})}
    grid = _read_map(text, rewards)
    pay = np.full(grid.shape, check_number("step_reward", step_reward))
    for character, reward in rewards.items():
        pay[grid == character] = (
            reward if reward == -np.inf else check_number(f"rewards[{character!r}]", reward)
        )
    slip = check_number("slip", slip, 0, 1)
    lift = np.array(
        [
            check_count("wind", w, -len(grid))
            for w in ([0] * grid.shape[1] if wind is None else wind)
        ]
    )
    if len(lift) != grid.shape[1]:
        raise InputError(f"wind has {len(lift)} entries, but the map has {grid.shape[1]} columns.")

    is_state = ~np.isin(grid, ["#", "C"])
    row, column = is_state.nonzero()
    starts = np.flatnonzero(grid[is_state] == "S")
    if (grid == "C").any() and len(starts) != 1:
        raise InputError(
            f"A map with a cliff needs exactly one S to lead back to, but this one has {len(starts)}."
        )
    number = np.where(
        grid == "C", starts[0] if len(starts) else 0, np.cumsum(is_state).reshape(grid.shape) - 1
    )

    # The axes are state, action, and the way that the move turns: not at all, right or left.
    moves = MOVES | DIAGONALS if diagonal else MOVES
    turns = np.array([[(r, c), (c, -r), (-c, r)][: 3 if slip else 1] for r, c in moves.values()])
    r, c = row[:, None, None], column[:, None, None]
    to_row = np.clip(r + turns[..., 0] - lift[c], 0, grid.shape[0] - 1)
    to_column = np.clip(c + turns[..., 1], 0, grid.shape[1] - 1)
    blocked = grid[to_row, to_column] == "#"
    landing = np.where(blocked, r, to_row), np.where(blocked, c, to_column)
    state, action, turn = np.indices(blocked.shape, np.int32).reshape(3, -1)
    return from_outcomes(
        Labels(zip(row.tolist(), column.tolist())),
        Labels(moves),
        state=state,
        action=action,
        next_state=number[landing].ravel(),
        probability=np.array([1 - slip, slip / 2, slip / 2])[turn],
        reward=pay[landing].ravel(),
        discount=discount,
        start=(grid[is_state] == "S") / len(starts) if len(starts) else None,
        terminal=np.isin(grid[is_state], ["G", "H"]),
        terminal_reward="ignored",  # they have paid already, on the step that entered them
    )


def _read_map(text: str | Sequence[str], rewards: Mapping[str, float]) -> NDArray[Any]:
    lines = text.splitlines() if isinstance(text, str) else text
    rows = [cells for line in lines if (cells := "".join(line.split()))]
    if not rows:
        raise InputError("The map is empty. Draw it in rows such as 'S..G'.")
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {i} of the map has {len(row)} cells, but row 0 has {len(rows[0])}."
            )
        if unknown := set(row) - {*CELLS, *rewards}:
            legend = ", ".join(f"{character!r} {meaning}" for character, meaning in CELLS.items())
            raise InputError(
                f"Row {i} of the map holds {min(unknown)!r}. Use {legend}, or give it a reward."
            )
    grid = np.array(rows).view("U1").reshape(len(rows), -1)
    if unused := [
        character
        for character in rewards
        if character not in CELLS and not (grid == character).any()
    ]:
        raise InputError(f"rewards names {unused[0]!r}, which is not on the map.")
    return grid
