"""How a run's current state reaches a ring: from a compiled simulator, or from a task in Python."""

import array
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.labels import plain
from tabrl._jit.features import GENERATOR_WORDS, Addressable, store_generator
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.approximation.variables import flattener, numbers_of
from tabrl.learning.sources.base import Snapshot
from tabrl.learning.sources.callback import CODE, RESET, REWARD, Calling
from tabrl.learning.sources.compiled import SimulatorSource
from tabrl.learning.sources.growing import OpenSource
from tabrl.learning.sources.interpreted import NOT_REPEATED, explained, one_number
from tabrl.learning.sources.masks import MASK
from tabrl.learning.sources.task import Task

DESCRIBE = -2  # the question that has Python fill in a slot; any but this and RESET is an action
GOES_ON, TRUNCATED, TERMINATED = range(3)  # the answers


class Observer(ABC):
    """Holds the arrays to which a task writes its current state. `Ring` says what they are."""

    address = 0

    def __init__(self, variables: int, masked_actions: int) -> None:
        self.generator_words = np.zeros(GENERATOR_WORDS, np.int64)
        self.memory = np.zeros(variables, np.int64)
        self.point = np.zeros(variables)
        self.legal = np.zeros(masked_actions, np.bool_)
        self.is_masked = masked_actions > 0

    @abstractmethod
    def state(self) -> UserLabel:
        """Return the current state as the user knows it or, before any step, some state."""

    def label(self, state: UserLabel) -> Label:
        return plain(state)

    @abstractmethod
    def responder(self, line: Calling, describe: Callable[[], None]) -> Callable[[int], None]:
        """Return the function that answers compiled code."""

    @abstractmethod
    def position(self) -> Snapshot:
        """Return where the task and its random stream are, for ``return_to``."""

    @abstractmethod
    def return_to(self, position: Snapshot) -> None: ...


def observer_of(source: OpenSource, simulator: Addressable | None, seed: int) -> Observer:
    if simulator is None:
        return TaskObserver(source.python_task(seed), len(source.declared_variables()))
    assert isinstance(source, SimulatorSource)
    return SimulatorObserver(source, simulator, seed)


class SimulatorObserver(Observer):
    """The simulator writes its own state, so Python is asked only to describe one."""

    def __init__(self, source: SimulatorSource, simulator: Addressable, seed: int) -> None:
        example = source.example()
        masked_actions = len(source.actions) if source.has_illegal_actions else 0
        super().__init__(len(example), masked_actions)
        self.generator = source.new_generator(seed)
        store_generator(self.generator, self.generator_words)
        self.address = simulator.address
        self._form = struct.Struct("".join("q" if type(x) is int else "d" for x in example))
        self._form.pack_into(self.memory.data, 0, *example)

    def state(self) -> UserLabel:
        return self._form.unpack(self.memory.data)

    def responder(self, line: Calling, describe: Callable[[], None]) -> Callable[[int], None]:
        def respond(question: int) -> None:
            try:
                describe()
                line.answer[CODE] = GOES_ON
            except BaseException as error:
                line.failures.append(error)

        return respond

    def position(self) -> Snapshot:
        return self.memory, self.generator.bit_generator.state

    def return_to(self, position: Snapshot) -> None:
        memory, self.generator.bit_generator.state = position
        require(memory.shape == self.memory.shape, "its state is misshapen")
        self.memory[:] = memory


class TaskObserver(Observer):
    """A task's inner state cannot be saved, so a run resumes by playing its last episode again."""

    def __init__(self, task: Task, variables: int) -> None:
        masked_actions = 0 if task.mask is None else len(task.actions)
        super().__init__(variables, masked_actions)
        self._task = task
        self._observation, _ = task.opening
        if len(numbers_of(self._observation)) != variables:
            raise InputError(
                f"The observation {self._observation!r:.80} does not have the {variables} numbers "
                "of its space."
            )
        self._has_begun = False
        self._episode = array.array("I")  # its actions so far
        # The state of the task's generator before this episode, unless that is the first.
        self._stream_before: Snapshot = None

    def state(self) -> UserLabel:
        return self._observation

    def label(self, state: UserLabel) -> Label:
        return plain(self._task.label(state))

    def responder(self, line: Calling, describe: Callable[[], None]) -> Callable[[int], None]:
        """Each line of the function is paid for on every step, so its needs are looked up first."""
        step = self._task.step
        actions = self._task.actions
        is_masked = self.is_masked
        flatten = flattener(self._observation)
        point = self.point
        answer = line.answer
        remember = self._episode.append

        def respond(question: int) -> None:
            try:
                if question >= 0:
                    observation, reward, terminated, truncated, info = step(actions[question])
                    try:
                        answer[REWARD] = reward
                    except TypeError:
                        answer[REWARD] = one_number(reward)
                    remember(question)
                    if terminated:
                        answer[CODE] = TERMINATED
                        return
                elif question == RESET:
                    observation, info = self._begin_episode()
                    truncated = False
                else:
                    describe()
                    answer[CODE] = GOES_ON
                    return
                self._observation = observation
                point[...] = observation if flatten is None else flatten(observation)
                if is_masked:
                    self.legal[:] = self._task.legal_in(observation, info)
                elif info and MASK in info:
                    raise InputError(f"step gives info[{MASK!r}], but reset does not.")
                answer[CODE] = TRUNCATED if truncated else GOES_ON
            except BaseException as error:
                line.failures.append(explained(error))

        return respond

    def _begin_episode(self) -> tuple[UserLabel, UserInput]:
        if not self._has_begun:
            self._has_begun = True
            return self._task.opening
        self._stream_before = self._task.bit_generator.state
        del self._episode[:]
        return self._task.reset()

    def position(self) -> Snapshot:
        stream = self._task.bit_generator.state
        return self._has_begun, self._stream_before, np.array(self._episode), self.point, stream

    def return_to(self, position: Snapshot) -> None:
        self._has_begun, self._stream_before, episode, point, stream = position
        if not self._has_begun:
            return
        task = self._task
        observation, _ = task.opening
        if self._stream_before is not None:
            task.bit_generator.state = self._stream_before
            observation, _ = task.reset()
        self.point[:] = numbers_of(observation)
        for action in episode.tolist():
            observation, _, terminated, _, _ = task.step(task.actions[action])
            self._episode.append(action)
            if not terminated:
                self.point[:] = numbers_of(observation)
        # By their text, since the state of some generators holds arrays.
        drew_alike = repr(task.bit_generator.state) == repr(stream)
        if not (drew_alike and np.array_equal(self.point, point)):
            raise InputError(NOT_REPEATED)
