"""A live Gymnasium environment as a source."""

import functools
from collections.abc import Sequence

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

from tabrl._core.aliases import Label, UserLabel
from tabrl._core.arrays import AnyArray
from tabrl._core.labels import Labels, keys_of, plain
from tabrl.errors import InputError
from tabrl.learning.approximation.variables import Variables
from tabrl.learning.sources.base import Places
from tabrl.learning.sources.growing import OpenSource
from tabrl.learning.sources.interpreted import InterpretedInstance
from tabrl.learning.sources.masks import mask_reader
from tabrl.learning.sources.randomness import NP_RANDOM, StrayStreams
from tabrl.learning.sources.spaces import (
    domain_of,
    first_of,
    has_floats,
    holds,
    labeller,
    labels_of,
    numbering_advice,
    ranges_in,
    size_of,
)
from tabrl.learning.sources.task import Opening, Task
from tabrl.model.build.from_gymnasium import on_map_of, time_limit_of
from tabrl.model.pairs import Pairs
from tabrl.model.simulator import MOST_ACTIONS

# A result lists all of a Discrete space up to this size, so that an observation indexes its
# tables. Of a larger one it lists the states met, to save memory.
MOST_LISTED = 1_000_000
SHORT_SEEDS = 2**31  # `np.random.seed` and many C libraries take fewer than 64 bits


class LiveSource(OpenSource):
    """An observation's label is an integer or a tuple. A dict gives its values by sorted key."""

    in_threads = False  # all runs step the one environment

    def __init__(self, env: gymnasium.Env | gymnasium.vector.VectorEnv) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                "A vector environment mixes resets into its steps. Pass one environment, as from "
                "gymnasium.make, and use runs= for several runs."
            )
        self.env = env
        observations = env.observation_space
        self.has_floats = has_floats(observations)
        self._domain = () if self.has_floats else domain_of(observations, "observation")
        self._label = labeller(observations)
        if isinstance(observations, Dict):
            self.state_keys = keys_of(observations)

        actions = env.action_space
        domain = domain_of(actions, "action")
        if not isinstance(actions, Discrete | MultiDiscrete | MultiBinary):
            raise InputError(
                f"Actions must be Discrete, MultiDiscrete or MultiBinary, not {actions}. "
                f"{numbering_advice('action')}"
            )
        if size_of(domain) > MOST_ACTIONS:
            raise InputError(
                f"This environment has {size_of(domain):,} actions; the limit is {MOST_ACTIONS:,}."
            )
        self.actions = Labels(labels_of(domain))
        self._action_sizes = [len(self.actions)]  # the number of choices in each part
        if isinstance(domain, tuple):
            assert actions.shape is not None
            self.action_array = str(actions.dtype), actions.shape
            self._action_sizes = [size_of(part) for part in domain]

    def identity(self) -> list[object]:
        space = self.env.observation_space if self.has_floats else self._domain
        return [*super().identity(), repr(space), time_limit_of(self.env)]

    def declared_variables(self) -> Variables:
        return self._variables

    @functools.cached_property
    def _variables(self) -> Variables:
        low, high, is_integer = zip(*ranges_in(self.env.observation_space))
        return Variables.declared(low, high, is_integer)

    def example(self) -> Label:
        return first_of(self._domain)

    def checked(self, key: UserLabel) -> Label:
        label = plain(key)
        if not holds(self._domain, label):
            raise InputError(
                f"The environment gave the observation {label!r}, outside its "
                f"{self.env.observation_space}."
            )
        return label

    def all_states(self) -> Labels | None:
        if isinstance(self._domain, range) and size_of(self._domain) <= MOST_LISTED:
            return Labels(self._domain)
        return None

    def unite(self, parts: Sequence[Pairs]) -> tuple[Pairs, list[Places]]:
        pairs, places = super().unite(parts)
        return on_map_of(self.env, pairs), places

    def world(self, clock: AnyArray) -> InterpretedInstance:
        return InterpretedInstance(self, clock, self.python_task(int(clock["bits"][0])))

    def python_task(self, seed: int) -> Task:
        opening = self._first_reset(seed) if self.strays is None else self._reset(seed)
        observation, info = opening
        return Task(
            reset=self.env.reset,
            step=self.env.step,
            actions=self._native_actions(),
            label=self._label,
            mask=mask_reader(self.env, self._action_sizes, observation, info),
            bit_generator=self.env.np_random.bit_generator,
            opening=opening,
        )

    def _native_actions(self) -> Sequence[UserLabel]:
        """Return the actions as the environment takes them."""
        if self.action_array is None:
            return self.actions.items
        dtype, shape = self.action_array
        return [np.array(action, dtype).reshape(shape) for action in self.actions]

    def _reset(self, seed: int) -> Opening:
        """Seed the environment, and return its first observation and info."""
        try:
            opening = self.env.reset(seed=seed)
        except ValueError, OverflowError, TypeError:
            opening = self.env.reset(seed=seed % SHORT_SEEDS)
        if not (isinstance(opening, tuple) and len(opening) == 2 and isinstance(opening[1], dict)):
            raise InputError(
                f"An environment's reset must return (observation, info), not {opening!r:.80}."
            )
        return opening

    def _first_reset(self, seed: int) -> Opening:
        """Do the same, and begin to watch the random streams that the seed does not decide."""
        strays = StrayStreams(self.env)
        self.strays = strays
        opening = self._reset(seed)
        if self.env.np_random_seed in (seed, seed % SHORT_SEEDS):
            strays.seeded = [NP_RANDOM]
        if not strays.moved():
            return opening
        # The reset may have seeded those that moved, or only drawn from them.
        strays.seeded = self._seeded_streams(strays, seed)
        return self._reset(seed)

    def _seeded_streams(self, strays: StrayStreams, seed: int) -> list[str]:
        """Return the streams that a seed decides, in its own episode and in the next."""

        def states_after(trial_seed: int) -> dict[str, object]:
            self._reset(trial_seed)
            self.env.reset()
            return strays.states()

        other = states_after(seed ^ 1)
        once = states_after(seed)
        again = states_after(seed)
        return [name for name in once if once[name] == again.get(name) != other.get(name)]
