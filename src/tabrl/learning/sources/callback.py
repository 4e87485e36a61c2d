"""How the compiled driver calls back into Python, through a C function pointer."""

import ctypes
import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from tabrl._core.arrays import AnyArray, Floats
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.intrinsics import call
from tabrl._jit.primitives import U
from tabrl.errors import Error, InputError
from tabrl.learning.rng import Random
from tabrl.learning.sources.growing import GrowingInstance, OpenSource

RESET = -1  # the question that begins an episode; a step's question is its pair
# The entries of an answer. A step's code is 4 × the next state + 2 × terminated + truncated.
REWARD = 0
CODE = 1
FAILED = -1  # the code, until Python gives one
NOT_FINITE = "A state held NaN or infinity. Its numbers must be finite."


class CallbackError(Error):
    """Unwinds the driver. The instance holds the exception that the caller sees."""


@compiled
class Callback(NamedTuple):
    """An environment whose steps are taken by a Python function."""

    address: int
    answer: Floats  # (2,) where the function writes

    def ask(self, question: int) -> int:
        self.answer[CODE] = FAILED
        call(self.address, np.int64(question))
        if self.answer[CODE] < 0:
            raise CallbackError
        return U(self.answer[CODE])

    def begin_episode(self, rng: Random) -> int:
        return self.ask(RESET) >> U(2)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        code = self.ask(pair)
        next_state = code >> U(2)
        terminated = code & U(2) == U(2)
        truncated = code & U(1) == U(1)
        return finite(self.answer[REWARD]), next_state, terminated, truncated


@inline
def finite(reward: float) -> float:
    """Return a reward from the user's code, or raise if it is NaN or infinite."""
    if not math.isfinite(reward):
        raise InputError(
            "A step gave a reward that is NaN or infinite. Rewards must be finite numbers."
        )
    return reward


class Calling:
    """What an instance needs if its compiled side calls Python."""

    def __init__(self) -> None:
        self._answers = np.zeros((1, 2))  # with the leading axis of its one run
        # A memoryview is quicker to write than an array.
        self.answer = cast("memoryview[float]", memoryview(self._answers[0]))
        self.failures: list[BaseException] = []

    def callback(self, respond: Callable[[int], None]) -> Callback:
        """Let compiled code call ``respond``, for as long as this instance lives.

        No exception can cross C. So ``respond`` must either set ``answer[CODE]``, or add its
        exception to ``failures``.
        """
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(respond)
        address = ctypes.cast(self._function, ctypes.c_void_p).value
        assert address is not None
        return Callback(address, self._answers)

    def failure(self) -> BaseException:
        return self.failures.pop() if self.failures else KeyboardInterrupt()


class CallingInstance(Calling, GrowingInstance):
    """Such an instance, whose states are numbered as they are met."""

    def __init__(self, source: OpenSource, clock: AnyArray) -> None:
        Calling.__init__(self)
        GrowingInstance.__init__(self, source, clock)
