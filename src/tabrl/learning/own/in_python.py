"""Calling one of the user's parts as plain Python, where a debugger can stop in it.

The driver stays compiled, and the part works on the same arrays, so the numbers are the same.
"""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray
from tabrl._jit.decorators import compiled
from tabrl._jit.in_python import of_one_run
from tabrl._jit.intrinsics import call
from tabrl._jit.primitives import U
from tabrl.errors import Error
from tabrl.learning.own.guards import Own
from tabrl.learning.protocols import AgentValues
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record
from tabrl.learning.transition import Step

UPDATE, CHOOSE, PROBABILITY, EXPECTED, GIVES_UP = range(5)
MESSAGE = record(
    run="i8",
    question="i8",
    state="u8",
    pair="u8",
    reward="f8",
    discount="f8",
    next_state="u8",
    next_pair="u8",
    arrival="u8",
    terminated="?",
    last="?",
    answer="f8",
    is_answered="?",
)


class FailedInPython(Error):
    """Unwinds the driver. The `Responder` holds the exception that the caller sees."""


@compiled
class InPython(NamedTuple):
    """Has the methods of `Own`, and hands each call to a `Responder`."""

    address: int
    message: Record

    def ask_python(self, question: int, state: int, pair: int) -> float:
        message = self.message
        message.question = question
        message.state = state
        message.pair = pair
        message.is_answered = False
        call(self.address, message.run)
        if not message.is_answered:
            raise FailedInPython
        return message.answer

    def update(self, step: Step) -> None:
        message = self.message
        message.reward = step.reward
        message.discount = step.discount
        message.next_state = step.next_state
        message.next_pair = step.next_pair
        message.arrival = step.arrival
        message.terminated = step.terminated
        message.last = step.last
        self.ask_python(UPDATE, step.state, step.pair)

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        return U(self.ask_python(CHOOSE, state, U(0)))

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        return self.ask_python(PROBABILITY, state, pair)

    def expected(self, q: AgentValues, state: int) -> float:
        return self.ask_python(EXPECTED, state, U(0))

    def gives_up(self, state: int, time: int) -> bool:
        return self.ask_python(GIVES_UP, state, U(0)) != 0


class Responder:
    """Answers for one part, for as long as this object lives."""

    def __init__(self, own: Own, clock: AnyArray) -> None:
        self.failure: BaseException | None = None
        self._messages = np.zeros(len(clock), MESSAGE)
        self._messages["run"] = np.arange(len(clock))
        self._of_run = functools.cache(lambda run: of_one_run((own, clock), run))
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._respond)
        address = ctypes.cast(self._function, ctypes.c_void_p).value
        assert address is not None
        self.caller = InPython(address, self._messages)

    def _respond(self, run: int) -> None:
        try:
            _, *message, _, _ = self._messages[run].item()
            with np.errstate(over="ignore"):  # the random stream wraps round
                answer = _answer(*self._of_run(run), *message)
            self._messages[["answer", "is_answered"]][run] = answer, True
        except BaseException as error:  # which cannot cross C
            self.failure = error


def _answer(own: Own, clock: Record, question: int, state: int, pair: int, *outcome: Any) -> float:
    rng = Random(clock)
    if question == CHOOSE:
        return own.choose(None, state, rng)
    if question == PROBABILITY:
        return own.probability(None, state, pair)
    if question == EXPECTED:
        return own.expected(None, state)
    if question == GIVES_UP:
        return own.gives_up(state, int(clock.time))
    own.update(Step._make([state, pair, *outcome, int(clock.time), int(clock.episodes), rng]))
    return 0.0
