"""Models from dense and sparse matrices."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.errors import InputError, check_choice
from tabrl.labels import as_labels
from tabrl.model.build import assemble
from tabrl.model.checks import as_numbers, as_positions
from tabrl.model.draft import Draft
from tabrl.model.mdp import MDP

LAYOUTS = {"state-first": "P[state, action, next]", "action-first": "P[action, state, next]"}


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
    state, action = as_positions("s_idx", s_idx), as_positions("a_idx", a_idx)
    P, R = _matrix("P", P), _matrix("R", R)
    if P.ndim != 2 or not len(state) == len(action) == P.shape[0]:
        raise InputError(
            f"P must have one row per pair and one column per state, but s_idx has {len(state):,} entries, "
            f"a_idx has {len(action):,} and P has shape {P.shape}."
        )
    if R.shape not in (state.shape, P.shape):
        raise InputError(f"R must have shape {state.shape}, per pair, or {P.shape}, per transition, not {R.shape}.")
    actions = None if actions is None else list(actions)
    count = int(action.max(initial=0)) + 1 if actions is None else len(actions)
    draft = Draft(
        as_labels(states, P.shape[1], "states"),
        as_labels(actions, count, "actions"),
        state,
        action,
        *_entries(P),
        place=lambda pair, _: f"P[{pair}]",
    )
    return assemble(_with_rewards(draft, R, options.get("in_costs", False)), **options)


def from_arrays(
    P: Any,
    R: Any,
    *,
    layout: str | None,
    legal: Any,
    states: Iterable[Any] | None,
    actions: Iterable[Any] | None,
    **options: Any,
) -> MDP:
    (P, shape), (R, reward_shape) = _stacked("P", P), _stacked("R", R)
    by_state = _settle_layout(shape, layout) == "state-first"
    n, m = shape[2], shape[1 if by_state else 0]
    state, action = np.divmod(np.arange(n * m), m)
    begin, end, next_state, probability = _entries(P)
    draft = Draft(
        as_labels(states, n, "states"),
        as_labels(actions, m, "actions"),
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
        draft = _with_rewards(draft, R, options["in_costs"])
        reward = draft.reward[row]  # type: ignore[index]
    elif reward_shape == (n,):
        reward = np.repeat(R, m)
    elif reward_shape in ((n, m), shape[:2]):
        R = R.toarray() if _is_sparse(R) else R
        reward = (R if reward_shape == (n, m) else R.T).ravel()
    else:
        raise InputError(
            f"R must have shape {(n,)}, per state, {(n, m)}, per state and action, or {shape}, per transition, "
            f"not {reward_shape}."
        )
    reward = np.asarray(reward, np.float64)
    if legal is not None:
        if (legal := as_numbers("legal", legal)).shape != (n, m) or not np.isin(legal, (0, 1)).all():
            raise InputError(f"legal must hold True or False for each state and action, in shape {(n, m)}.")
        reward = np.where(legal.ravel(), reward, _worst(options["in_costs"]))
    return assemble(draft._replace(begin=begin[row], end=end[row], reward=reward), **options)


def _settle_layout(shape: tuple[int, ...], layout: str | None) -> str:
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
    fitting = [name for axis, name in enumerate(LAYOUTS) if len(shape) == 3 and shape[axis] == shape[2]]
    if layout in fitting or (layout is None and fitting and (len(fitting) == 1 or shape[2] == 1)):
        return layout or fitting[0]
    choices = " or ".join(f"layout={name!r} for {form}" for name, form in LAYOUTS.items())
    if layout is None and fitting:
        raise InputError(f"P has shape {shape}, which fits both layouts. Pass {choices}.")
    raise InputError(
        f"P has shape {shape}, which does not fit {f'layout={layout!r}' if layout else 'either layout'}. "
        f"Use {choices}, or MDP.from_pairs for one row per pair."
    )


def _is_sparse(matrix: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def _matrix(name: str, matrix: Any) -> Any:
    if not _is_sparse(matrix):
        return as_numbers(name, matrix)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {matrix.dtype}.")
    return matrix.tocsr() if matrix.ndim == 2 else matrix.toarray() if matrix.ndim == 1 else matrix


def _stacked(name: str, given: Any) -> tuple[Any, tuple[int, ...]]:
    """Return an array or a list of sparse matrices, with the first two of three axes merged, and its full shape."""
    if isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1:
        given = list(given)
    if isinstance(given, list | tuple) and any(map(_is_sparse, given)):
        from scipy import sparse

        blocks = [sparse.csr_array(_matrix(name, block)) for block in given]
        if len(shapes := {block.shape for block in blocks}) > 1:
            raise InputError(f"The matrices of {name} must have one shape, but they have {sorted(shapes)}.")
        return sparse.vstack(blocks, format="csr"), (len(blocks), *blocks[0].shape)
    array = _matrix(name, given)
    if array.ndim != 3:
        return array, array.shape
    return _matrix(name, array.reshape(array.shape[0] * array.shape[1], array.shape[2])), array.shape


def _entries(P: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return where each row's entries begin and end, their columns and their values."""
    if _is_sparse(P):
        return P.indptr[:-1], P.indptr[1:], P.indices[: len(P.data)], P.data[: len(P.indices)]
    stored = P != 0
    offsets = np.zeros(len(P) + 1, np.int64)
    np.cumsum(stored.sum(axis=1), out=offsets[1:])
    columns = np.arange(P.shape[1], dtype=np.int32)
    if offsets[-1] == P.size:
        return offsets[:-1], offsets[1:], np.tile(columns, len(P)), P.ravel()
    return offsets[:-1], offsets[1:], np.broadcast_to(columns, P.shape)[stored], P[stored]


def _worst(in_costs: bool) -> float:
    return np.inf if in_costs else -np.inf


def _with_rewards(draft: Draft, R: Any, in_costs: bool) -> Draft:
    """Add rewards given per pair or per transition to a draft whose pairs are the rows of P, in order."""
    if R.ndim == 1:
        return draft._replace(reward=np.asarray(R, np.float64))
    counts = draft.end - draft.begin
    pair = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    column = np.clip(draft.next_state[: len(pair)], 0, R.shape[1] - 1)  # assembling names any that is out of range
    earned = np.asarray(R[pair, column], np.float64).ravel() if len(pair) else np.empty(0)
    reward, worst = np.zeros(len(counts)), _worst(in_costs)
    reward[pair[(earned == worst) & (draft.probability[: len(pair)] != 0)]] = worst
    if len(empty := np.flatnonzero(counts == 0)):
        reward[empty[np.asarray((R[empty] == worst).sum(axis=1)).ravel() > 0]] = worst
    return draft._replace(reward=reward, outcome_reward=earned)
