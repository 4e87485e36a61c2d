"""Worlds that live in Python, which the compiled driver reaches through a C callback."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Floats
from tabrl.errors import Error, InputError
from tabrl.inlined import compiled, inline
from tabrl.learning.clock import Random, U
from tabrl.learning.intrinsics import call
from tabrl.learning.sources.discovery import OpenSource, OpenWorld

RESET = -1


class CallbackError(Error):
    """Unwinds the driver. The world holds the exception that the caller sees."""


@compiled
class Callback(NamedTuple):
    address: int
    answer: Floats  # (1, 2) a reward, and 4 × the state + 2 × terminated + cut; the last stays −1 if Python failed

    def ask(self, question: Any) -> int:
        self.answer[1] = -1
        call(self.address, question)
        if self.answer[1] < 0:
            raise CallbackError
        return U(self.answer[1])

    def begin_episode(self, rng: Random) -> int:
        return self.ask(np.int64(RESET)) >> U(2)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        code = self.ask(np.int64(pair))
        return finite(self.answer[0]), code >> U(2), code & U(2) == U(2), code & U(1) == U(1)


@inline
def finite(reward: float) -> float:
    if not math.isfinite(reward):
        raise InputError("A step gave a reward that is NaN or infinite. Rewards must be finite numbers.")
    return reward


class CallingWorld(OpenWorld):
    """A world whose compiled side calls ``respond``."""

    def __init__(self, source: OpenSource, clock: NDArray[Any]) -> None:
        super().__init__(source, clock)
        self._answer, self._failure = np.zeros((1, 2)), list[BaseException]()
        self.answer = memoryview(self._answer[0])

    def callback(self, respond: Callable[[int], None]) -> Callback:
        """``respond`` must set ``answer[1]``, and add any exception to ``_failure``."""
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(respond)
        return Callback(ctypes.cast(self._function, ctypes.c_void_p).value or 0, self._answer)

    def failure(self) -> BaseException:
        return self._failure.pop() if self._failure else super().failure()


class PythonWorld(CallingWorld):
    """A world behind Gymnasium's ``reset`` and ``step``.

    ``label`` makes an observation hashable. ``mask`` gives the legal actions of an observation and
    its info as bytes, one per action, unless all are always legal.
    """

    def __init__(
        self,
        source: OpenSource,
        clock: NDArray[Any],
        reset: Callable[[], tuple[Any, Any]],
        step: Callable[[Any], tuple[Any, ...]],
        actions: Sequence[Any],
        label: Callable[[Any], Any],
        mask: Callable[[Any, Any], bytes] | None,
    ) -> None:
        super().__init__(source, clock)
        self._labels, self._masks, self._actions, self._action_of = list[Any](), list[Any](), actions, list[Any]()
        answer, failure, masks, action_of, meet = self.answer, self._failure, self._masks, self._action_of, self._meet
        live, ended = dict[Any, int](), dict[Any, int]()

        def respond(pair: int) -> None:  # every line here is paid on every step
            try:
                if pair == RESET:
                    (observation, info), terminated, cut = reset(), False, False
                else:
                    observation, answer[0], terminated, cut, info = step(action_of[pair])
                key, known = label(observation), ended if terminated else live
                legal = None if mask is None or terminated else mask(observation, info)
                state = known.get(key)
                if state is None:
                    state = known[key] = meet(key, b"" if terminated else legal)
                elif legal is not None and legal != masks[state]:
                    raise InputError(
                        f"The observation {key!r} came with two different action masks. Legal actions must follow "
                        "from the observation, so add to it whatever else they depend on."
                    )
                answer[1] = 4 * state + (2 if terminated else 1 if cut else 0)
            except BaseException as error:
                failure.append(error)

        self._callback = self.callback(respond)

    def _meet(self, key: Any, mask: bytes | None) -> int:
        label, state = self.source.checked(key), len(self._labels)
        legal = list(range(self.most_actions)) if mask is None else [a for a, allowed in enumerate(mask) if allowed]
        if mask and (len(mask) != self.most_actions or not legal):
            raise InputError(f"State {label!r} needs a mask over {self.most_actions} actions, with at least one legal.")
        self._labels.append(label)
        self._masks.append(mask)
        self._action_of += (self._actions[a] for a in legal)
        self.offsets[state + 1] = len(self._action_of)
        self.action[self.offsets[state] : len(self._action_of)] = legal
        if legal:
            self.describe(state)
        if state + 3 > self.room_for_states:
            self.clock["crowded"], self.clock["stop_steps"] = 1, 0
        return state

    def size(self) -> int:
        return len(self._labels)

    def labels(self, states: slice) -> Sequence[Any]:
        return self._labels[states]

    def compiled(self) -> Callback:
        return self._callback
