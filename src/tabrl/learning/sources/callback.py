"""Worlds that live in Python, which the compiled driver reaches through a C callback."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.intrinsics import call
from tabrl._jit.primitives import U
from tabrl.errors import Error, InputError
from tabrl.learning.rng import Random
from tabrl.learning.sources.growing import GrowingInstance, OpenSource
from tabrl.learning.sources.randomness import StrayStreams
from tabrl.model.pairs import Pairs

RESET = -1
MASK = "action_mask"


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
        raise InputError(
            "A step gave a reward that is NaN or infinite. Rewards must be finite numbers."
        )
    return reward


class CallingWorld(GrowingInstance):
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


class Task(NamedTuple):
    """A task in Gymnasium's form."""

    reset: Callable[[], tuple[Any, Any]]
    step: Callable[[Any], tuple[Any, ...]]
    actions: Sequence[Any]  # as `step` takes them
    label: Callable[[Any], Any]  # makes an observation hashable
    # Of an observation and its info: a byte for each action, 0 if illegal.
    mask: Callable[[Any, Any], bytes] | None
    bits: np.random.BitGenerator  # from which it draws
    opening: tuple[Any, Any]  # what its first reset gave


class PythonWorld(CallingWorld):
    """A task's inner state cannot be saved, so a run resumes by playing its last episode again."""

    def __init__(self, source: OpenSource, clock: NDArray[Any], task: Task) -> None:
        super().__init__(source, clock)
        if source.strays is None:
            source.strays = StrayStreams()
        self._task, self._labels, self._masks, self._action_of = (
            task,
            list[Any](),
            list[Any](),
            list[Any](),
        )
        self._live, self._ended = dict[Any, int](), dict[Any, int]()
        self._taken: list[Any] = []  # the current episode's pairs, each followed by its reward
        # The state of `task.bits` before the current episode, unless that is the first.
        self._stream: Any = None
        answer, masks, action_of, live, ended = (
            self.answer,
            self._masks,
            self._action_of,
            self._live,
            self._ended,
        )
        step, label, mask, note = task.step, task.label, task.mask, self._taken.append

        def respond(pair: int) -> None:  # every line here is paid on every step
            try:
                if pair == RESET:
                    (observation, info), terminated, cut = self._begin(), False, False
                else:
                    observation, reward, terminated, cut, info = step(action_of[pair])
                    try:
                        answer[0] = reward
                    except TypeError:
                        reward = _one_number(reward)
                        answer[0] = reward
                    note(pair)
                    note(reward)
                key, known = label(observation), ended if terminated else live
                legal = None if mask is None or terminated else mask(observation, info)
                state = known.get(key)
                if state is None:
                    if mask is None and isinstance(info, dict) and MASK in info:
                        raise InputError(
                            f"step gives info[{MASK!r}], but reset does not. Give it there too."
                        )
                    state = known[key] = self._meet(key, b"" if terminated else legal)
                elif legal is not None and legal != masks[state]:
                    raise InputError(
                        f"The observation {key!r} came with two different action masks. Legal actions must follow "
                        "from the observation, so add to it whatever else they depend on."
                    )
                answer[1] = 4 * state + (2 if terminated else 1 if cut else 0)
            except BaseException as error:
                self._failure.append(_explained(error))

        self._callback = self.callback(respond)

    def _begin(self) -> tuple[Any, Any]:
        if not self._labels:
            return self._task.opening
        self._stream = self._task.bits.state
        self._taken.clear()
        return self._task.reset()

    def _meet(self, key: Any, mask: bytes | None) -> int:
        label, state = self.source.checked(key), len(self._labels)
        legal = (
            list(range(self.most_actions))
            if mask is None
            else [a for a, allowed in enumerate(mask) if allowed]
        )
        if mask and (len(mask) != self.most_actions or not legal):
            raise InputError(
                f"State {label!r} needs a mask over {self.most_actions} actions, with at least one legal."
            )
        self._labels.append(label)
        self._masks.append(mask)
        self._action_of += (self._task.actions[a] for a in legal)
        self.offsets[state + 1] = len(self._action_of)
        self.action[self.offsets[state] : len(self._action_of)] = legal
        if legal:
            self.describe(state)
        if state + 3 > self.room_for_states:
            self.clock["crowded"], self.clock["stop_steps"] = 1, 0
        return state

    def relist(self, pairs: Pairs) -> None:
        legal = pairs.spread(np.ones(len(pairs), np.bool_), False)
        for state, (label, live) in enumerate(zip(pairs.states, pairs.live.tolist())):
            (self._live if live else self._ended)[label] = state
        self._labels += pairs.states
        self._masks += map(bytes, legal)
        self._action_of += (self._task.actions[a] for a in pairs.action.tolist())

    def position(self) -> Any:
        return (
            self._stream,
            np.fromiter(self._taken, np.float64).reshape(-1, 2),
            self._task.bits.state,
        )

    def return_to(self, position: Any) -> None:
        task, (self._stream, taken, stream_after) = self._task, position
        if self._stream is not None:
            task.bits.state = self._stream
        observation = (task.opening if self._stream is None else task.reset())[0]
        for pair, paid in zip(taken[:, 0].astype(int).tolist(), taken[:, 1].tolist()):
            state = self._live.get(task.label(observation))
            if state is None or not self.offsets[state] <= pair < self.offsets[state + 1]:
                break
            observation, reward, *_ = task.step(self._action_of[pair])
            if reward != paid:
                break
            self._taken += pair, paid
        if len(self._taken) < taken.size or repr(task.bits.state) != repr(stream_after):
            raise InputError(
                "The run cannot be resumed, because its last episode did not play out the same again. The task must "
                "be the same one, and draw all its random numbers from its own generator, `np_random` or `rng`."
            )

    def size(self) -> int:
        return len(self._labels)

    def labels(self, states: slice) -> Sequence[Any]:
        return self._labels[states]

    def compiled(self) -> Callback:
        return self._callback


def _one_number(reward: Any) -> Any:
    """Return a reward that came as an array or list of one number, and refuse any other."""
    if np.size(reward) > 1:
        raise InputError(
            f"A step gave the reward {reward!r:.80}, and tabrl maximises one number. Weigh its parts, as with "
            f"gymnasium.wrappers.TransformReward(env, lambda r: float(numpy.dot(r, {[1] * min(np.size(reward), 20)})))."
        )
    if np.size(reward) == 0 or np.asarray(reward).dtype.kind not in "biuf":
        raise InputError(f"A step must give one number as the reward, not {reward!r:.80}.")
    return float(np.asarray(reward).item())


def _explained(error: BaseException) -> BaseException:
    """Blame the shape of the task's answer for an error that arose in unpacking it, and not in the task."""
    trace = error.__traceback__
    if type(error) in (TypeError, ValueError) and trace is not None and trace.tb_next is None:
        return InputError(
            "An environment's step must return (observation, reward, terminated, truncated, info), with an "
            f"observation from its space and one number as the reward: {error}."
        )
    return error
