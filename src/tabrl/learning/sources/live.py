"""A live Gymnasium environment as a source."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tabrl.errors import InputError
from tabrl.labels import Labels, keys_of, plain
from tabrl.learning.simulator import MOST_ACTIONS
from tabrl.learning.sources.callback import MASK, PythonWorld, Task
from tabrl.learning.sources.discovery import OpenSource

MOST_LISTED = 1_000_000  # a result lists all of a Discrete space up to this size, and otherwise the states met


class LiveSource(OpenSource):
    """An observation's label is an integer or a tuple. A dict gives its values by sorted key."""

    in_threads = False

    def __init__(self, env: Any) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                "A vector environment mixes resets into its steps. Pass one environment, as from gymnasium.make, "
                "and use runs= for several runs."
            )
        self.env, space = env, env.observation_space
        self._label, self._parts = _labeller(space), _parts(space, "observation")
        self.state_keys = keys_of(space) if isinstance(space, spaces.Dict) else ()
        action_parts = _parts(env.action_space, "action")
        if not isinstance(env.action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            raise InputError(f"Actions must be Discrete, MultiDiscrete or MultiBinary, not {env.action_space}.")
        if _size(action_parts) > MOST_ACTIONS:
            raise InputError(f"This environment has {_size(action_parts):,} actions; the limit is {MOST_ACTIONS:,}.")
        self.actions = Labels(_listed(action_parts))

    def world(self, clock: NDArray[Any]) -> PythonWorld:
        env, space = self.env, self.env.action_space
        opening = env.reset(seed=int(clock["bits"][0]))
        if not (isinstance(opening, tuple) and len(opening) == 2 and isinstance(opening[1], dict)):
            raise InputError(f"An environment's reset must return (observation, info), not {opening!r:.80}.")
        actions: Sequence[Any] = self.actions.items
        if not isinstance(space, spaces.Discrete):
            actions = [np.array(action, space.dtype).reshape(space.shape) for action in actions]
        mask, bits = _mask_reader(env, *opening), env.np_random.bit_generator
        return PythonWorld(self, clock, Task(env.reset, env.step, actions, self._label, mask, bits, opening))

    def identity(self) -> Any:
        env, limits = self.env, list[Any]()
        while isinstance(env, gymnasium.Wrapper):
            env, limits = env.env, [*limits, vars(env).get("_max_episode_steps")]
        return [*super().identity(), repr(self._parts), min(filter(None, limits), default=None)]

    def example(self) -> Any:
        return _first(self._parts)

    def checked(self, key: Any) -> Any:
        label = plain(key)
        if not _holds(self._parts, label):
            raise InputError(
                f"The environment gave the observation {label!r}, outside its {self.env.observation_space}."
            )
        return label

    def all_states(self) -> Labels | None:
        return Labels(self._parts) if isinstance(self._parts, range) and _size(self._parts) <= MOST_LISTED else None


def _parts(space: Any, role: str) -> Any:
    """Describe a finite space as a range, or a tuple of such descriptions."""
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(map(range, space.start.ravel().tolist(), (space.start + space.nvec).ravel().tolist()))
    if isinstance(space, spaces.MultiBinary):
        return (range(2),) * math.prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return tuple(_parts(part, role) for part in map(space.__getitem__, _keys(space)))
    if isinstance(space, spaces.Box) and space.dtype.kind in "iub" and role == "observation":
        return tuple(range(int(low), int(high) + 1) for low, high in zip(space.low.ravel(), space.high.ravel()))
    raise InputError(
        f"A table needs finitely many {role}s, and this environment has {space}. For a Box, wrap it in "
        f"gymnasium.wrappers.Discretize{role.title()}(env, bins=…)."
    )


def _keys(space: Any) -> Sequence[Any]:
    return sorted(space, key=str) if isinstance(space, spaces.Dict) else range(len(space))


def _size(parts: Any) -> int:
    return parts.stop - parts.start if isinstance(parts, range) else math.prod(map(_size, parts))


def _first(parts: Any) -> Any:
    return parts.start if isinstance(parts, range) else tuple(map(_first, parts))


def _listed(parts: Any) -> Sequence[Any]:
    return parts if isinstance(parts, range) else list(itertools.product(*map(_listed, parts)))


def _holds(parts: Any, label: Any) -> bool:
    if isinstance(parts, range):
        return isinstance(label, int) and label in parts
    return isinstance(label, tuple) and len(label) == len(parts) and all(map(_holds, parts, label))


def _labeller(space: Any) -> Callable[[Any], Any]:
    """Return a function that makes an observation hashable."""
    if isinstance(space, spaces.Discrete):
        return operator.index
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return lambda observation: tuple(np.asarray(observation).ravel().tolist())
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        return tuple
    parts = [(key, _labeller(space[key])) for key in _keys(space)]
    return lambda observation: tuple([label(observation[key]) for key, label in parts])


def _mask_reader(env: Any, observation: Any, info: Any) -> Callable[[Any, Any], bytes] | None:
    """Find where an environment says which actions are legal: its info, its observation, or a method."""

    def as_bytes(mask: Any) -> bytes:
        if getattr(mask, "itemsize", 0) == 1:
            return mask.tobytes()
        if isinstance(mask, tuple) and np.ndim(mask[0]):  # one for each part of an action
            mask = functools.reduce(np.multiply.outer, map(np.asarray, mask))
        if mask is None or np.count_nonzero(mask) != np.count_nonzero(flags := np.equal(mask, 1)):
            raise InputError(f"Every step needs an action mask of 1 for legal and 0 for illegal, not {mask!r:.80}.")
        return flags.tobytes()

    if MASK in info:
        return lambda _, info: as_bytes(info.get(MASK))
    if isinstance(observation, dict) and MASK in observation:
        return lambda observation, _: as_bytes(observation[MASK])
    if env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        return lambda *_: as_bytes(method())
    return None
