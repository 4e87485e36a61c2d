"""A live Gymnasium environment as a source."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tabrl._core.labels import Labels, keys_of, plain
from tabrl.errors import InputError, listing
from tabrl.learning.sources.callback import PythonWorld, Task
from tabrl.learning.sources.growing import OpenSource
from tabrl.learning.sources.masks import mask_reader
from tabrl.learning.sources.randomness import NP_RANDOM, StrayStreams
from tabrl.learning.sources.simulator import MOST_ACTIONS
from tabrl.model.build.from_gymnasium import time_limit_of

# A result lists all of a Discrete space up to this size, and otherwise the states met.
MOST_LISTED = 1_000_000
SHORT_SEEDS = 2**31


class LiveSource(OpenSource):
    """An observation's label is an integer or a tuple. A dict gives its values by sorted key."""

    in_threads = False

    def __init__(self, env: Any) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                "A vector environment mixes resets into its steps. Pass one environment, as from "
                "gymnasium.make, and use runs= for several runs.",
            )
        self.env, space = env, env.observation_space
        self._parts = _parts(space, "observation", space)
        self._label = _labeller(space)
        self.state_keys = keys_of(space) if isinstance(space, spaces.Dict) else ()
        action_space = env.action_space
        action_parts = _parts(action_space, "action", action_space)
        if not isinstance(
            action_space,
            spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary,
        ):
            raise InputError(
                f"Actions must be Discrete, MultiDiscrete or MultiBinary, not {action_space}. {_numbering('action')}",
            )
        if _size(action_parts) > MOST_ACTIONS:
            raise InputError(
                f"This environment has {_size(action_parts):,} actions; the limit is {MOST_ACTIONS:,}.",
            )
        self.actions = Labels(_listed(action_parts))
        self._action_sizes = [len(self.actions)]
        if not isinstance(action_space, spaces.Discrete):
            self.action_array = str(action_space.dtype), action_space.shape
            self._action_sizes = list(map(len, action_parts))

    def world(self, clock: NDArray[Any]) -> PythonWorld:
        env = self.env
        seed = int(clock["bits"][0])
        opening = self._first_opening(seed) if self.strays is None else self._opening(seed)
        actions: Sequence[Any] = self.actions.items
        if self.action_array is not None:
            dtype, shape = self.action_array
            actions = [np.array(action, dtype).reshape(shape) for action in actions]
        mask = mask_reader(env, self._action_sizes, *opening)
        bits = env.np_random.bit_generator
        return PythonWorld(
            self,
            clock,
            Task(env.reset, env.step, actions, self._label, mask, bits, opening),
        )

    def _opening(self, seed: int) -> tuple[Any, Any]:
        """Seed the environment, and return its first observation and info."""
        try:
            opening = self.env.reset(seed=seed)
        # Np.random.seed and many C libraries take fewer than 64 bits.
        except (
            ValueError,
            OverflowError,
            TypeError,
        ):
            opening = self.env.reset(seed=seed % SHORT_SEEDS)
        if not (isinstance(opening, tuple) and len(opening) == 2 and isinstance(opening[1], dict)):
            raise InputError(
                f"An environment's reset must return (observation, info), not {opening!r:.80}.",
            )
        return opening

    def _first_opening(self, seed: int) -> tuple[Any, Any]:
        """Open an episode, and begin to watch the random streams that the seed does not decide."""
        strays = self.strays = StrayStreams(self.env)
        opening = self._opening(seed)
        if self.env.np_random_seed in (seed, seed % SHORT_SEEDS):
            strays.seeded = [NP_RANDOM]
        if not strays.moved():
            return opening
        # It may have seeded them, or only drawn from them.
        strays.seeded = self._streams_seeded(
            strays,
            seed,
        )
        return self._opening(seed)

    def _streams_seeded(self, strays: StrayStreams, seed: int) -> list[str]:
        """Return the streams that a seed decides, in its own episode and in the next."""
        trials = []
        for each in seed ^ 1, seed, seed:
            self._opening(each)
            self.env.reset()
            trials.append(strays.states())
        other, once, again = trials
        return [name for name in once if once[name] == again.get(name) != other.get(name)]

    def identity(self) -> Any:
        return [*super().identity(), repr(self._parts), time_limit_of(self.env)]

    def example(self) -> Any:
        return _first(self._parts)

    def checked(self, key: Any) -> Any:
        label = plain(key)
        if not _holds(self._parts, label):
            raise InputError(
                f"The environment gave the observation {label!r}, outside its {self.env.observation_space}.",
            )
        return label

    def all_states(self) -> Labels | None:
        return (
            Labels(self._parts)
            if isinstance(self._parts, range) and _size(self._parts) <= MOST_LISTED
            else None
        )


def _parts(space: Any, role: str, whole: Any) -> Any:
    """Describe a finite space as a range, or a tuple of such descriptions. It is part of the space ``whole``."""
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(
            map(range, space.start.ravel().tolist(), (space.start + space.nvec).ravel().tolist()),
        )
    if isinstance(space, spaces.MultiBinary):
        return (range(2),) * math.prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return tuple(_parts(space[key], role, whole) for key in _keys(space))
    if isinstance(space, spaces.Box) and space.dtype.kind in "iub" and role == "observation":
        return tuple(
            range(int(low), int(high) + 1)
            for low, high in zip(space.low.ravel(), space.high.ravel())
        )
    raise InputError(
        f"A table needs finitely many {role}s, and this environment has {space!s:.200}. "
        f"{_advice(whole, role)} On the command line, name a function that returns the wrapped "
        "environment, as in my_env.py:make.",
    )


def _advice(space: Any, role: str) -> str:
    """Say which of Gymnasium's wrappers makes a space finite."""
    wrapper = f"gymnasium.wrappers.Discretize{role.title()}"
    if isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f":
        if space.is_bounded():
            return f"Wrap it in {wrapper}(env, bins=10)."
        if role == "observation":
            return (
                "Choose finite bounds as box = gymnasium.spaces.Box(low, high), and wrap it in "
                f"{wrapper}(gymnasium.wrappers.TransformObservation(env, lambda x: "
                "x.clip(box.low, box.high), box), bins=10)."
            )
    if isinstance(space, spaces.Dict) and role == "observation":
        finite = [key for key, part in space.items() if _is_finite(part)]
        if finite:
            others = listing(key for key in space if key not in finite)
            return (
                f"If the agent can do without {others}, wrap it in "
                f"gymnasium.wrappers.FilterObservation(env, {finite!r})."
            )
    return _numbering(role)


def _numbering(role: str) -> str:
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


def _is_finite(space: Any) -> bool:
    try:
        _parts(space, "observation", None)
    except InputError:
        return False
    return True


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
