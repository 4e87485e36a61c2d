"""Models from dense and sparse matrices."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags
from tabrl._core.labels import as_labels
from tabrl._core.resources import check_memory, within_memory
from tabrl.errors import InputError
from tabrl.model.build.assemble import TOO_LARGE, assemble, worst_reward
from tabrl.model.build.draft import Draft
from tabrl.model.build.labelled import has_labels, is_sparse
from tabrl.model.build.matching import Arrays, matched_arrays, matched_pairs, settle_layout
from tabrl.model.checks import as_numbers, as_positions, filled, terminal_flags
from tabrl.model.mdp import MDP


def from_pairs(
    s_idx: Any,
    a_idx: Any,
    P: Any,
    R: Any,
    *,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    **options: Any,
) -> MDP:
    given = {"P": P, "R": R, "s_idx": s_idx, "a_idx": a_idx}
    if any(map(has_labels, given.values())):
        given, states = matched_pairs(given, states)
    worst = worst_reward(options.get("in_costs", False))
    state, action = as_positions("s_idx", given["s_idx"]), as_positions("a_idx", given["a_idx"])
    P, R = _matrix("P", given["P"]), filled(_matrix("R", given["R"]), worst)
    if P.ndim != 2 or not len(state) == len(action) == P.shape[0]:
        raise InputError(
            f"P must have one row per pair and one column per state, but s_idx has {len(state):,} entries, "
            f"a_idx has {len(action):,} and P has shape {P.shape}."
        )
    if R.shape not in (state.shape, P.shape):
        raise InputError(
            f"R must have shape {state.shape}, per pair, or {P.shape}, per transition, not {R.shape}."
        )
    actions = None if actions is None else list(actions)
    count = int(action.max(initial=0)) + 1 if actions is None else len(actions)
    draft = Draft(
        as_labels(states, P.shape[1], "states"),
        as_labels(actions, count, "actions"),
        state,
        action,
        *_entries(filled(P, 0)),
        place=lambda pair, _: f"P[{pair}]",
    )
    return assemble(_without_masked_rows(_with_rewards(draft, R, worst), P, worst), **options)


@within_memory("This model", TOO_LARGE)
def from_arrays(given: Arrays, **options: Any) -> MDP:
    if any(map(has_labels, (given.P, given.R, given.legal))):
        given = matched_arrays(given, None if has_labels(given.P) else _stacked("P", given.P)[1])
    worst = worst_reward(options["in_costs"])
    P, shape = _stacked("P", given.P)
    R, reward_shape = _stacked("R", given.R)
    R = filled(R, worst)
    by_state = settle_layout(shape, given.layout) == "state-first"
    n, m = shape[2], shape[1 if by_state else 0]
    state, action = np.divmod(np.arange(n * m), m)
    begin, end, next_state, probability = _entries(filled(P, 0))
    draft = Draft(
        as_labels(given.states, n, "states"),
        as_labels(given.actions, m, "actions"),
        state=state,
        action=action,
        begin=begin,
        end=end,
        next_state=next_state,
        probability=probability,
        if_empty="If the action is illegal there, say so with legal=. If the episode ends there, use terminal=.",
    )
    row = slice(None) if by_state else action * n + state
    if reward_shape == shape:
        draft = _with_rewards(draft, R, worst)
        reward = draft.reward[row]  # type: ignore[index]
    elif reward_shape == (n,):
        reward = np.repeat(R, m)
    elif reward_shape in ((n, m), shape[:2]):
        R = R.toarray() if is_sparse(R) else R
        reward = (R if reward_shape == (n, m) else R.T).ravel()
    else:
        raise InputError(
            f"R must have shape {(n,)}, per state, {(n, m)}, per state and action, or {shape}, per transition, "
            f"not {reward_shape}."
        )
    reward = np.asarray(reward, np.float64)
    illegal = _illegal(given.legal, (n, m))
    if hasattr(P, "mask"):
        illegal = illegal | _masked_rows(P)[row]
    if illegal is not False:
        # A terminal state needs no legal action to have a reward of its own.
        if reward_shape == (n,):
            options["terminal"] = terminal_flags(draft.states, options["terminal"])
            illegal &= ~options["terminal"][state]
        reward = np.where(illegal, worst, reward)
    return assemble(draft._replace(begin=begin[row], end=end[row], reward=reward), **options)


def _illegal(legal: Any, shape: tuple[int, int]) -> Any:
    """Return (states × actions,) flags of the pairs that ``legal`` rules out, or False without it."""
    if legal is None:
        return False
    flags = filled(as_numbers("legal", legal, masked=True), 0)
    if flags.shape != shape or not np.isin(flags, (0, 1)).all():
        raise InputError(
            f"legal must hold True or False for each state and action, in shape {shape}."
        )
    return flags.ravel() == 0


def _masked_rows(P: NDArray[Any]) -> Flags:
    return np.asarray(np.ma.getmaskarray(P).all(axis=1))


def _without_masked_rows(draft: Draft, P: Any, worst: float) -> Draft:
    if not hasattr(P, "mask"):
        return draft
    assert draft.reward is not None
    return draft._replace(reward=np.where(_masked_rows(P), worst, draft.reward))


def _matrix(name: str, matrix: Any) -> Any:
    if not is_sparse(matrix):
        return as_numbers(name, matrix, masked=True)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {matrix.dtype}.")
    return matrix.tocsr() if matrix.ndim == 2 else matrix.toarray() if matrix.ndim == 1 else matrix


def _stacked(name: str, given: Any) -> tuple[Any, tuple[int, ...]]:
    """Return an array or a list of sparse matrices, with the first two of three axes merged, and its full shape."""
    if isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1:
        given = list(given)
    if isinstance(given, list | tuple) and any(map(is_sparse, given)):
        from scipy import sparse

        blocks = [sparse.csr_array(_matrix(name, block)) for block in given]
        if len(shapes := {block.shape for block in blocks}) > 1:
            raise InputError(
                f"The matrices of {name} must have one shape, but they have {sorted(shapes)}."
            )
        return sparse.vstack(blocks, format="csr"), (len(blocks), *blocks[0].shape)
    array = _matrix(name, given)
    if array.ndim != 3:
        return array, array.shape
    return _matrix(
        name, array.reshape(array.shape[0] * array.shape[1], array.shape[2])
    ), array.shape


def _entries(P: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return where each row's entries begin and end, their columns and their values."""
    if is_sparse(P):
        return P.indptr[:-1], P.indptr[1:], P.indices[: len(P.data)], P.data[: len(P.indices)]
    stored = P != 0
    offsets = np.zeros(len(P) + 1, np.int64)
    np.cumsum(stored.sum(axis=1), out=offsets[1:])
    check_memory(24 * int(offsets[-1]), "This model", TOO_LARGE)
    columns = np.arange(P.shape[1], dtype=np.int32)
    if offsets[-1] == P.size:
        return offsets[:-1], offsets[1:], np.tile(columns, len(P)), P.ravel()
    return offsets[:-1], offsets[1:], np.broadcast_to(columns, P.shape)[stored], P[stored]


def _with_rewards(draft: Draft, R: Any, worst: float) -> Draft:
    """Add rewards given per pair or per transition to a draft whose pairs are the rows of P, in order."""
    if R.ndim == 1:
        return draft._replace(reward=np.asarray(R, np.float64))
    counts = draft.end - draft.begin
    pair = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    # Assembling names any that is out of range.
    column = np.clip(draft.next_state[: len(pair)], 0, R.shape[1] - 1)
    earned = np.asarray(R[pair, column], np.float64).ravel() if len(pair) else np.empty(0)
    reward = np.zeros(len(counts))
    reward[pair[(earned == worst) & (draft.probability[: len(pair)] != 0)]] = worst
    if len(empty := np.flatnonzero(counts == 0)):
        reward[empty[np.asarray((R[empty] == worst).sum(axis=1)).ravel() > 0]] = worst
    return draft._replace(reward=reward, outcome_reward=earned)
