"""Gymnasium's finite spaces: what they hold, and advice on making others finite."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from gymnasium import Space, spaces

from tabrl._core.aliases import Label, UserLabel
from tabrl.errors import InputError, listing

# The labels of a finite space: a range of integers, or the tuples with one entry from each part.
type Domain = range | tuple[Domain, ...]
type Role = Literal["observation", "action"]

_NEEDS = {
    "observation": "A learner needs observations that are made of numbers",
    "action": "A learner needs finitely many actions",
}
_NUMERIC = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def domain_of(space: Space, role: Role, whole: Space | None = None) -> Domain:
    """Return the labels of a space, which may be part of a ``whole``. Raise if it is not finite."""
    if whole is None:
        whole = space
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    if isinstance(space, spaces.MultiDiscrete):
        starts = space.start.ravel().tolist()
        stops = (space.start + space.nvec).ravel().tolist()
        return tuple(map(range, starts, stops))
    if isinstance(space, spaces.MultiBinary):
        return (range(2),) * math.prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return tuple(domain_of(part, role, whole) for _, part in _parts(space))
    if isinstance(space, spaces.Box) and space.dtype.kind in "iub" and role == "observation":
        bounds = zip(space.low.ravel(), space.high.ravel())
        return tuple(range(int(low), int(high) + 1) for low, high in bounds)
    raise InputError(
        f"{_NEEDS[role]}, and this environment has {space!s:.200}. "
        f"{_advice(whole, role)} On the command line, name a function that returns the wrapped "
        "environment, as in my_env.py:make."
    )


def has_floats(space: Space) -> bool:
    """Whether a space is made of numbers, some of which are floats."""
    return _is_numeric(space) and any(np.dtype(leaf.dtype).kind == "f" for leaf in _leaves(space))


def ranges_in(space: Space) -> Iterator[tuple[float, float, bool]]:
    """Yield the least and the greatest of each number in a space, and whether it is an integer."""
    for leaf in _leaves(space):
        if isinstance(leaf, spaces.Box):
            for low, high in zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist()):
                yield low, high, leaf.dtype.kind != "f"
        else:
            domain = domain_of(leaf, "observation")
            for part in [domain] if isinstance(domain, range) else domain:
                assert isinstance(part, range)
                yield part.start, part.stop - 1, True


def _leaves(space: Space) -> Iterator[Space]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for _, part in _parts(space):
            yield from _leaves(part)
    else:
        yield space


def size_of(domain: Domain) -> int:
    if isinstance(domain, range):
        return domain.stop - domain.start  # `len` overflows on the widest
    return math.prod(map(size_of, domain))


def first_of(domain: Domain) -> Label:
    if isinstance(domain, range):
        return domain.start
    return tuple(map(first_of, domain))


def labels_of(domain: Domain) -> Sequence[Label]:
    if isinstance(domain, range):
        return domain
    return list(itertools.product(*map(labels_of, domain)))


def holds(domain: Domain, label: object) -> bool:
    if isinstance(domain, range):
        return isinstance(label, int) and label in domain
    return isinstance(label, tuple) and len(label) == len(domain) and all(map(holds, domain, label))


def labeller(space: Space) -> Callable[[UserLabel], Label]:
    """Return the quickest function that makes an observation of a space hashable."""
    if isinstance(space, spaces.Discrete):
        return operator.index
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return lambda observation: tuple(np.asarray(observation).ravel().tolist())
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        return tuple
    labellers = [(key, labeller(part)) for key, part in _parts(space)]
    return lambda observation: tuple([label(observation[key]) for key, label in labellers])


def _parts(space: spaces.Tuple | spaces.Dict) -> list[tuple[str | int, Space]]:
    """Return the parts of a space with their keys, in the order that they have in a label."""
    if isinstance(space, spaces.Dict):
        return [(key, space[key]) for key in sorted(space, key=str)]
    return list(enumerate(space))


def _advice(space: Space, role: Role) -> str:
    """Say which of Gymnasium's wrappers makes a space finite."""
    if role == "action" and isinstance(space, spaces.Box):
        is_vector = len(space.shape) == 1 and space.dtype.kind == "f"
        if is_vector and space.is_bounded():
            return "Wrap it in gymnasium.wrappers.DiscretizeAction(env, 3), or with more bins."
    if isinstance(space, spaces.Dict) and role == "observation":
        numeric = [key for key, part in space.items() if _is_numeric(part)]
        if numeric:
            others = listing(key for key in space if key not in numeric)
            return (
                f"If the agent can do without {others}, wrap it in "
                f"gymnasium.wrappers.FilterObservation(env, {numeric!r})."
            )
    return numbering_advice(role)


def numbering_advice(role: Role) -> str:
    """Say how to number the members of any space."""
    if role == "action":
        return (
            "List the actions to choose among, and wrap it in "
            "gymnasium.wrappers.TransformAction(env, lambda i: actions[i], "
            "gymnasium.spaces.Discrete(len(actions)))."
        )
    return (
        "Write a function that numbers the observations from 0 to n - 1, and wrap it in "
        "gymnasium.wrappers.TransformObservation(env, function, gymnasium.spaces.Discrete(n))."
    )


def _is_numeric(space: Space) -> bool:
    return all(isinstance(leaf, _NUMERIC) for leaf in _leaves(space))
