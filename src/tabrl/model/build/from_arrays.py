"""Models from dense and sparse matrices."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags
from tabrl._core.labels import as_labels
from tabrl._core.resources import check_memory, within_memory
from tabrl.errors import InputError
from tabrl.model.build.assembly import TOO_LARGE, assemble
from tabrl.model.build.draft import Draft
from tabrl.model.build.labelled import has_labels, is_sparse
from tabrl.model.build.matching import (
    GivenArrays,
    matched_arrays,
    matched_pairs,
    settle_layout,
    with_next_states_last,
)
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import as_numbers, as_positions, filled, terminal_flags
from tabrl.model.data import ModelArrays

# A NumPy array, which may be masked, or one of SciPy's sparse matrices, which have no types.
type Matrix = Any
type Shape = tuple[int, ...]

BYTES_PER_ENTRY = 24  # a column and a probability, in the draft and again in the model


class _Entries(NamedTuple):
    """The entries of a matrix that are not 0. Row ``i`` has those from ``begin[i]:end[i]``."""

    begin: AnyArray
    end: AnyArray
    column: AnyArray
    value: AnyArray


def from_pairs(
    given: dict[str, UserInput],
    states: Iterable[UserLabel] | None,
    actions: Iterable[UserLabel] | None,
    options: ModelOptions,
) -> ModelArrays:
    """See ``MDP.from_pairs``. ``given`` holds its four arrays, by name."""
    if any(map(has_labels, given.values())):
        given, states = matched_pairs(given, states)
    worst = options.worst_reward
    state = as_positions("s_idx", given["s_idx"])
    action = as_positions("a_idx", given["a_idx"])
    P = _matrix("P", given["P"])
    R = filled(_matrix("R", given["R"]), worst)
    if P.ndim != 2 or not len(state) == len(action) == P.shape[0]:
        raise InputError(
            f"P must have one row per pair and one column per state, but s_idx has {len(state):,} "
            f"entries, a_idx has {len(action):,} and P has shape {P.shape}."
        )
    if R.shape not in (state.shape, P.shape):
        raise InputError(
            f"R must have shape {state.shape}, per pair, or {P.shape}, per transition, not "
            f"{R.shape}."
        )
    if actions is None:
        action_count = int(action.max(initial=0)) + 1
    else:
        actions = list(actions)
        action_count = len(actions)
    state_labels = as_labels(states, P.shape[1], "states")
    action_labels = as_labels(actions, action_count, "actions")

    entries = _entries(P)
    reward, outcome_reward = _rewards_by_row(entries, R, worst)
    if hasattr(P, "mask"):
        reward = np.where(_masked_rows(P), worst, reward)
    draft = Draft(
        state_labels,
        action_labels,
        state=state,
        action=action,
        begin=entries.begin,
        end=entries.end,
        next_state=entries.column,
        probability=entries.value,
        reward=reward,
        outcome_reward=outcome_reward,
        place=lambda pair, _: f"P[{pair}]",
    )
    return assemble(draft, options)


@within_memory("This model", TOO_LARGE)
def from_arrays(given: GivenArrays, options: ModelOptions) -> ModelArrays:
    """See ``MDP.from_arrays``."""
    given = with_next_states_last(given)
    if has_labels(given.P):
        given = matched_arrays(given, None)
    elif has_labels(given.R) or has_labels(given.legal):
        _, shape = _stacked("P", given.P)
        given = matched_arrays(given, shape)
    worst = options.worst_reward
    P, shape = _stacked("P", given.P)
    R, reward_shape = _stacked("R", given.R)
    R = filled(R, worst)
    is_state_first = settle_layout(shape, given.layout) == "state-first"
    states = shape[2]
    actions = shape[1] if is_state_first else shape[0]
    state, action = np.divmod(np.arange(states * actions), actions)
    row = slice(None) if is_state_first else action * states + state  # of P, for each pair
    entries = _entries(P)
    state_labels = as_labels(given.states, states, "states")
    action_labels = as_labels(given.actions, actions, "actions")

    if reward_shape == shape:
        reward, outcome_reward = _rewards_by_row(entries, R, worst)
        reward = reward[row]
    else:
        reward = _rewards_by_pair(R, reward_shape, shape, actions)
        outcome_reward = None

    if given.legal is not None or hasattr(P, "mask"):
        illegal = _ruled_out(given.legal, (states, actions))
        if hasattr(P, "mask"):
            illegal |= _masked_rows(P)[row]
        if reward_shape == (states,):  # a terminal state needs no legal action to have a reward
            options = options._replace(terminal=terminal_flags(state_labels, options.terminal))
            illegal &= ~options.terminal[state]
        reward = np.where(illegal, worst, reward)

    draft = Draft(
        state_labels,
        action_labels,
        state=state,
        action=action,
        begin=entries.begin[row],
        end=entries.end[row],
        next_state=entries.column,
        probability=entries.value,
        reward=reward,
        outcome_reward=outcome_reward,
        if_empty=(
            "If the action is illegal there, say so with legal=. If the episode ends there, use "
            "terminal=."
        ),
    )
    return assemble(draft, options)


def _ruled_out(legal: UserInput, shape: Shape) -> Flags:
    """Return (states × actions,) flags of the pairs that ``legal`` rules out, if it is given."""
    if legal is None:
        return np.zeros(shape, np.bool_).ravel()
    flags = filled(as_numbers("legal", legal, masked=True), 0)
    if flags.shape != shape or not np.isin(flags, (0, 1)).all():
        raise InputError(
            f"legal must hold True or False for each state and action, in shape {shape}."
        )
    return np.asarray(flags.ravel() == 0)


def _masked_rows(P: Matrix) -> Flags:
    return np.asarray(np.ma.getmaskarray(P).all(axis=1))


def _matrix(name: str, given: UserInput) -> Matrix:
    """Return an array of real numbers. A sparse matrix stays sparse, and is stored by row."""
    if not is_sparse(given):
        return as_numbers(name, given, masked=True)
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {given.dtype}.")
    if given.ndim == 1:
        return given.toarray()
    if given.ndim == 2:
        return given.tocsr()
    return given


def _stacked(name: str, given: UserInput) -> tuple[Matrix, Shape]:
    """Return an array with the first two of three axes merged, and the shape that it had.

    A list of sparse matrices counts as an array with three axes.
    """
    if isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1:
        given = list(given)
    if isinstance(given, list | tuple) and any(map(is_sparse, given)):
        from scipy import sparse

        blocks = [sparse.csr_array(_matrix(name, block)) for block in given]
        shapes = {block.shape for block in blocks}
        if len(shapes) > 1:
            raise InputError(
                f"The matrices of {name} must have one shape, but they have {sorted(shapes)}."
            )
        return sparse.vstack(blocks, format="csr"), (len(blocks), *blocks[0].shape)
    array = _matrix(name, given)
    if array.ndim != 3:
        return array, array.shape
    merged = array.reshape(array.shape[0] * array.shape[1], array.shape[2])
    return _matrix(name, merged), array.shape


def _entries(P: Matrix) -> _Entries:
    """Return the entries of ``P``. Those of a sparse one are not copied, and masked ones are 0."""
    if is_sparse(P):
        size = min(len(P.data), len(P.indices))  # they differ only in a damaged matrix
        return _Entries(P.indptr[:-1], P.indptr[1:], P.indices[:size], P.data[:size])
    P = filled(P, 0)
    stored = P != 0
    offsets = np.zeros(len(P) + 1, np.int64)
    np.cumsum(stored.sum(axis=1), out=offsets[1:])
    check_memory(BYTES_PER_ENTRY * int(offsets[-1]), "This model", TOO_LARGE)
    columns = np.arange(P.shape[1], dtype=np.int32)
    if offsets[-1] == P.size:  # nothing needs to be picked out
        return _Entries(offsets[:-1], offsets[1:], np.tile(columns, len(P)), P.ravel())
    return _Entries(offsets[:-1], offsets[1:], np.broadcast_to(columns, P.shape)[stored], P[stored])


def _rewards_by_pair(R: Matrix, reward_shape: Shape, shape: Shape, actions: int) -> AnyArray:
    """Return (states × actions,) rewards from those of states or pairs. ``shape`` is P's."""
    states = shape[2]
    if reward_shape == (states,):
        return np.asarray(np.repeat(R, actions), np.float64)
    if reward_shape not in ((states, actions), shape[:2]):
        raise InputError(
            f"R must have shape {(states,)}, per state, {(states, actions)}, per state and action, "
            f"or {shape}, per transition, not {reward_shape}."
        )
    if is_sparse(R):
        R = R.toarray()
    if reward_shape != (states, actions):
        R = R.T
    return np.asarray(R.ravel(), np.float64)


def _rewards_by_row(P: _Entries, R: Matrix, worst: float) -> tuple[AnyArray, AnyArray | None]:
    """Return the rewards of the rows of ``P``, and those of its entries if ``R`` is a matrix.

    A row's own reward then only says whether it is legal, as 0 or ``worst``.
    """
    if R.ndim == 1:
        return np.asarray(R, np.float64), None
    counts = P.end - P.begin
    row = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    column = np.clip(P.column[: len(row)], 0, R.shape[1] - 1)  # assembling names any that is wrong
    earned = np.asarray(R[row, column], np.float64).ravel() if len(row) else np.empty(0)
    reward = np.zeros(len(counts))
    reward[row[(earned == worst) & (P.value[: len(row)] != 0)]] = worst
    empty = np.flatnonzero(counts == 0)
    if len(empty):  # a row without entries is illegal if any of its rewards says so
        has_worst = np.asarray((R[empty] == worst).sum(axis=1)).ravel() > 0
        reward[empty[has_worst]] = worst
    return reward, earned
