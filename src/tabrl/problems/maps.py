"""Gridworlds drawn as text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl._core.labels import Labels
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.model.from_outcomes import from_outcomes
from tabrl.model.mdp import MDP

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
DIAGONALS = {"up-right": (-1, 1), "down-right": (1, 1), "down-left": (1, -1), "up-left": (-1, -1)}
CELLS = {".": "open", "#": "wall", "S": "start", "G": "goal", "H": "hole", "C": "cliff"}
FALL_REWARD = -100.0  # into a hole or off a cliff, as in the textbook's cliff walking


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
    """Build a gridworld from a map.

    States are ``(row, column)`` from the top left, and walls and edges block moves.

    Args:
        text: Rows of ``.`` open, ``#`` wall, ``S`` start, ``G`` goal, ``H`` hole and ``C`` cliff.
            Goals and holes end the episode, and a cliff leads back to the start. Without an ``S``,
            episodes start anywhere.
        discount: From 0 to 1.
        step_reward: The reward of a step that ends on a cell without a reward of its own.
        rewards: The reward of a step that ends on each character, which may be new ones, for open
            cells. Cliffs and holes pay −100 unless given here. With −∞, the moves that can end
            there are illegal.
        slip: The probability that a move turns a quarter, half of it to each side.
        wind: For each column, how many rows upward it adds to a move that leaves it.
        diagonal: Add the four diagonal moves.

    Returns:
        The model.

    Raises:
        InputError: If the map is empty, ragged or has an unknown character, if it has a cliff
            without exactly one start, or if a setting is out of range.
    """
    rewards = {"C": FALL_REWARD, "H": FALL_REWARD, **(rewards or {})}
    grid = _read_map(text, rewards)
    reward_at = _reward_of_each_cell(grid, step_reward, rewards)
    slip = check_number("slip", slip, 0, 1)
    lift = _lift_of_each_column(grid, wind)
    moves = MOVES | DIAGONALS if diagonal else MOVES
    # Of going straight on, of turning right, and of turning left.
    turn_probability = np.array([1 - slip, slip / 2, slip / 2] if slip else [1.0])

    is_state = ~np.isin(grid, ["#", "C"])
    state_at = _state_of_each_cell(grid, is_state)
    row, column = is_state.nonzero()
    is_start = grid[is_state] == "S"

    # The axes are the state, the action, and the way that the move turns.
    shifts = np.array([[(r, c), (c, -r), (-c, r)] for r, c in moves.values()])
    shifts = shifts[:, : len(turn_probability)]
    from_row = row[:, None, None]
    from_column = column[:, None, None]
    to_row = np.clip(from_row + shifts[..., 0] - lift[from_column], 0, grid.shape[0] - 1)
    to_column = np.clip(from_column + shifts[..., 1], 0, grid.shape[1] - 1)
    blocked = grid[to_row, to_column] == "#"
    to_row = np.where(blocked, from_row, to_row)
    to_column = np.where(blocked, from_column, to_column)
    state, action, turn = np.indices(blocked.shape, np.int32).reshape(3, -1)
    mdp = from_outcomes(
        Labels(zip(row.tolist(), column.tolist())),
        Labels(moves),
        state=state,
        action=action,
        next_state=state_at[to_row, to_column].ravel(),
        probability=turn_probability[turn],
        reward=reward_at[to_row, to_column].ravel(),
        discount=discount,
        start=is_start / is_start.sum() if is_start.any() else None,
        terminal=np.isin(grid[is_state], ["G", "H"]),
        terminal_reward="ignored",  # they have paid already, on the step that entered them
    )
    terrain = tuple(map("".join, grid.tolist()))
    return replace(mdp, pairs=replace(mdp.pairs, terrain=terrain))


def _read_map(text: str | Sequence[str], rewards: Mapping[str, float]) -> AnyArray:
    """Return a map as a (rows, columns) array of characters, without spaces or empty lines."""
    lines = text.splitlines() if isinstance(text, str) else text
    rows = ["".join(line.split()) for line in lines if line.strip()]
    if not rows:
        raise InputError("The map is empty. Draw it in rows such as 'S..G'.")
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {i} of the map has {len(row)} cells, but row 0 has {len(rows[0])}."
            )
        unknown = set(row) - {*CELLS, *rewards}
        if unknown:
            legend = ", ".join(f"{character!r} {meaning}" for character, meaning in CELLS.items())
            raise InputError(
                f"Row {i} of the map holds {min(unknown)!r}. Use {legend}, or give it a reward."
            )
    grid = np.array(rows).view("U1").reshape(len(rows), -1)
    for character in rewards:
        if character not in CELLS and not (grid == character).any():
            raise InputError(f"rewards names {character!r}, which is not on the map.")
    return grid


def _reward_of_each_cell(
    grid: AnyArray, step_reward: float, rewards: Mapping[str, float]
) -> Floats:
    reward_at = np.full(grid.shape, check_number("step_reward", step_reward))
    for character, reward in rewards.items():
        if reward != -np.inf:
            check_number(f"rewards[{character!r}]", reward)
        reward_at[grid == character] = reward
    return reward_at


def _lift_of_each_column(grid: AnyArray, wind: Sequence[int] | None) -> Integers:
    height, width = grid.shape
    if wind is None:
        return np.zeros(width, np.int64)
    lift = np.array([check_count("wind", push, low=-height) for push in wind])
    if len(lift) != width:
        raise InputError(f"wind has {len(lift)} entries, but the map has {width} columns.")
    return lift


def _state_of_each_cell(grid: AnyArray, is_state: Flags) -> Integers:
    """Return the state in which a move onto each cell ends. For a cliff, that is the start."""
    state_at = np.cumsum(is_state).reshape(grid.shape) - 1
    is_cliff = grid == "C"
    if is_cliff.any():
        starts = state_at[grid == "S"]
        if len(starts) != 1:
            raise InputError(
                "A map with a cliff needs exactly one S to lead back to, but this one has "
                f"{len(starts)}."
            )
        state_at[is_cliff] = starts[0]
    return state_at
