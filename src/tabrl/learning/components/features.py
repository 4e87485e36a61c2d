"""The user's features and weights, checked and laid out over states or pairs."""

from collections.abc import Iterable

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Floats
from tabrl.errors import InputError
from tabrl.model.pairs import Pairs

# An array or nested lists, or a function that gives a list of numbers for the user's own labels.
type Features = UserInput
# One number for all entries, or an array or nested lists with a number for each.
type Numbers = UserInput

NUMERIC_KINDS = "iuf"  # of NumPy's dtypes


def as_array(given: Numbers) -> AnyArray:
    """Return an array, of objects if the rows differ in length."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.empty(len(given), object)


def as_rows(name: str, rows: Iterable[Numbers], width: int | None = None) -> Floats:
    """Return finite vectors of one length, ``width`` if that is known, as the rows of an array."""
    fault = f"{name} must always give a list of finite numbers, of one length."
    try:
        listed = rows if isinstance(rows, np.ndarray) else list(rows)
        array = np.array(listed, np.float64, order="C")
    except TypeError, ValueError:
        raise InputError(fault) from None
    if array.ndim != 2 or array.shape[1] == 0 or not np.isfinite(array).all():
        raise InputError(fault)
    if width and array.shape[1] != width:
        raise InputError(fault)
    return array


def pair_features(features: Features, pairs: Pairs) -> Floats:
    """Return (pairs, d) from an array (states, actions, d) or a function of a state and action."""
    if callable(features):
        positions = zip(pairs.state.tolist(), pairs.action.tolist())
        rows = [features(pairs.states[s], pairs.actions[a]) for s, a in positions]
        return as_rows("features", rows)
    leading = (len(pairs.states), len(pairs.actions))
    array = _shaped("features", features, leading, "a state and an action")
    return as_rows("features", array[pairs.state, pairs.action])


def state_features(features: Features, pairs: Pairs) -> Floats:
    """Return (states, d) from such an array, or from a function of a state that has actions."""
    name = "critic_features"
    if not callable(features):
        return as_rows(name, _shaped(name, features, (len(pairs.states),), "a state"))
    live = as_rows(name, [features(pairs.states[s]) for s in np.flatnonzero(pairs.live)])
    rows = np.zeros((len(pairs.states), live.shape[1]))
    rows[pairs.live] = live
    return rows


def _shaped(name: str, given: Numbers, leading: tuple[int, ...], arguments: str) -> AnyArray:
    array = as_array(given)
    if array.shape[:-1] != leading:
        shape = ", ".join(map(str, leading))
        raise InputError(
            f"{name} must be a function of {arguments}, or have shape ({shape}, d), "
            f"not {array.shape}."
        )
    return array


def as_weights(given: Numbers, size: int) -> Floats:
    """Return one finite number, or ``size`` of them."""
    array = as_array(given)
    if not (_is_numeric(array, (size,)) and np.isfinite(array).all()):
        raise _bad_weights((size,), array)
    return array.astype(np.float64)


def pair_weights(given: Numbers, pairs: Pairs) -> Floats:
    """Return (pairs,) from a number, or from the legal entries of a (states, actions) table."""
    table = as_array(given)
    shape = (len(pairs.states), len(pairs.actions))
    if not _is_numeric(table, shape):
        raise _bad_weights(shape, table)
    legal = np.broadcast_to(table, shape)[pairs.state, pairs.action]
    if not np.isfinite(legal).all():
        raise _bad_weights(shape, table)
    return legal.astype(np.float64)


def _is_numeric(array: AnyArray, shape: tuple[int, ...]) -> bool:
    """Whether an array is one number, or numbers of this shape."""
    return array.dtype.kind in NUMERIC_KINDS and array.shape in ((), shape)


def _bad_weights(shape: tuple[int, ...], given: AnyArray) -> InputError:
    fault = "NaN or infinity" if _is_numeric(given, shape) else f"shape {given.shape}"
    return InputError(
        f"Weights must be one finite number, or finite numbers of shape {shape}, not {fault}."
    )


def softmax(preferences: Floats, pairs: Pairs) -> Floats:
    """Turn (…, pairs) preferences into probabilities over each state's actions."""
    with np.errstate(invalid="ignore"):  # a run that overflowed is caught by its NaN
        top = pairs.reduce(np.maximum, preferences)
        odds = np.exp(preferences - top[..., pairs.state])
        return odds / pairs.reduce(np.add, odds)[..., pairs.state]
