"""The user's features and weights, checked and laid out over states or pairs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats
from tabrl.errors import InputError
from tabrl.model.pairs import Pairs


def as_array(given: Any) -> NDArray[Any]:
    """Return an array, of objects if the rows differ in length."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.empty(len(given), object)


def as_rows(name: str, rows: Iterable[Any], width: int | None = None) -> Floats:
    """Return finite vectors of one length as the rows of an array."""
    try:
        array = np.array(
            rows if isinstance(rows, np.ndarray) else list(rows), np.float64, order="C"
        )
    except TypeError, ValueError:
        array = np.empty(0)
    if (
        array.ndim != 2
        or array.shape[1] != (width or array.shape[1] or 1)
        or not np.isfinite(array).all()
    ):
        raise InputError(f"{name} must always give a list of finite numbers, of one length.")
    return array


def pair_features(features: Any, pairs: Pairs) -> Floats:
    """Return (pairs, d) from an array (states, actions, d) or a function of a state and an action."""
    if callable(features):
        named = zip(pairs.state.tolist(), pairs.action.tolist())
        return as_rows("features", [features(pairs.states[s], pairs.actions[a]) for s, a in named])
    array = _shaped(
        "features", features, (len(pairs.states), len(pairs.actions)), "a state and an action"
    )
    return as_rows("features", array[pairs.state, pairs.action])


def state_features(features: Any, pairs: Pairs) -> Floats:
    """Return (states, d) from such an array or a function of a state."""
    if not callable(features):
        return as_rows(
            "critic_features", _shaped("critic_features", features, (len(pairs.states),), "a state")
        )
    live = as_rows(
        "critic_features", [features(pairs.states[s]) for s in np.flatnonzero(pairs.live)]
    )
    rows = np.zeros((len(pairs.states), live.shape[1]))
    rows[pairs.live] = live
    return rows


def _shaped(name: str, given: Any, leading: tuple[int, ...], arguments: str) -> Floats:
    array = as_array(given)
    if array.shape[:-1] != leading:
        shape = ", ".join(map(str, leading))
        raise InputError(
            f"{name} must be a function of {arguments}, or have shape ({shape}, d), not {array.shape}."
        )
    return array


def as_weights(given: Any, pairs: Pairs | None, size: int | None) -> Floats:
    """Return a number or ``size`` weights or, given ``pairs``, the legal entries of a (states, actions) table."""
    array = as_array(given)
    shape = (size,) if pairs is None else (len(pairs.states), len(pairs.actions))
    if array.dtype.kind in "iuf" and array.shape in ((), shape):
        array = array if pairs is None else np.broadcast_to(array, shape)[pairs.state, pairs.action]  # type: ignore[arg-type]
        if np.isfinite(array).all():
            return array.astype(np.float64)
    raise InputError(
        f"Weights must be one finite number, or finite numbers of shape {shape}, not shape {array.shape}."
    )


def softmax(preferences: Floats, pairs: Pairs) -> Floats:
    """Turn (…, pairs) preferences into probabilities over each state's actions."""
    with np.errstate(invalid="ignore"):  # a run that overflowed is caught by its NaN
        odds = np.exp(preferences - pairs.reduce(np.maximum, preferences)[..., pairs.state])
        return odds / pairs.reduce(np.add, odds)[..., pairs.state]
