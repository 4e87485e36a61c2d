"""Random streams that a task may draw from, though a run's seed does not reach them."""

import random
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserInput

if TYPE_CHECKING:
    from gymnasium import Env

NP_RANDOM = "the environment's np_random"
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_WHOLE_STATE = 10_000  # entries to print: the Mersenne Twister, the largest generator, has 624


class StrayStreams:
    """Watches the global generators and an environment's own, until ``notes`` is called."""

    def __init__(self, env: "Env | None" = None) -> None:
        self._env = env
        self._before = self.states()
        self.seeded: Collection[str] = ()  # the names of those that the seed turned out to decide

    def states(self) -> dict[str, object]:
        """Return the state of each stream, under its name for a message."""
        streams: dict[str, object] = {
            "NumPy's global generator": np.random,
            "Python's random module": random,
        }
        if self._env is not None:
            core = self._env.unwrapped
            # It is made on first use. Make it now, or its arrival would count as a draw.
            streams[NP_RANDOM] = core.np_random
            for name, value in vars(core).items():
                if isinstance(value, _GENERATORS):
                    streams[f"the environment's {name.removeprefix('_')}"] = value
            # A space has a generator only once it is sampled, and asking in public would make one.
            for name in "action_space", "observation_space":
                generator = getattr(getattr(core, name, None), "_np_random", None)
                if generator is not None:
                    streams[f"the environment's {name}.sample()"] = generator
        return {name: _state_of(stream) for name, stream in streams.items()}

    def moved(self) -> list[str]:
        """Return the streams that were drawn from or reseeded, unless the seed decides them."""
        changed = [name for name, state in self.states().items() if state != self._before.get(name)]
        return [name for name in changed if name not in self.seeded]

    def notes(self) -> tuple[str, ...]:
        """Return a sentence for the result, if the seed does not repeat the run."""
        moved = self.moved()
        if not moved:
            return ()
        if self._env is None:
            remedy = "Draw from the rng that reset and step are given."
        else:
            remedy = "In reset, call super().reset(seed=seed), and draw only from self.np_random."
        return (
            f"The seed does not repeat this run, which drew from {' and '.join(moved)}. {remedy}",
        )


def _state_of(stream: UserInput) -> object:
    """Return something that is equal for as long as a generator is not drawn from."""
    if isinstance(stream, random.SystemRandom):
        return object()  # it has no state, and never repeats
    if stream is random or isinstance(stream, random.Random):
        return stream.getstate()
    is_modern = isinstance(stream, np.random.Generator)
    state = stream.bit_generator.state if is_modern else stream.get_state(legacy=False)
    with np.printoptions(threshold=_WHOLE_STATE):
        return repr(state)
