"""One run on a task that steps in Python: a live environment, or an uncompiled simulator."""

from collections.abc import Callable, Sequence

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray
from tabrl.errors import InputError
from tabrl.learning.sources.base import Snapshot
from tabrl.learning.sources.callback import CODE, RESET, REWARD, Callback, CallingInstance
from tabrl.learning.sources.growing import STATES_PER_STEP, OpenSource
from tabrl.learning.sources.masks import MASK
from tabrl.learning.sources.randomness import StrayStreams
from tabrl.learning.sources.task import Opening, Task
from tabrl.model.pairs import Pairs

NO_ACTIONS = b""  # the mask of a terminal state
MOST_WEIGHTS_SHOWN = 20  # in the advice for a vector reward
NOT_REPEATED = (
    "The run cannot be resumed, because its last episode did not play out the same again. The task "
    "must be the same one, and draw all its random numbers from its own generator, `np_random` or "
    "`rng`."
)


class InterpretedInstance(CallingInstance):
    """A task's inner state cannot be saved, so a run resumes by playing its last episode again."""

    def __init__(self, source: OpenSource, clock: AnyArray, task: Task) -> None:
        super().__init__(source, clock)
        if source.strays is None:
            source.strays = StrayStreams()
        self._task = task
        # The callback holds these six, so they change only in place.
        self._labels: list[Label] = []  # of each state
        self._masks: list[bytes | None] = []  # of each state
        self._action_of: list[UserLabel] = []  # each pair's action, as the task takes it
        self._live_states: dict[Label, int] = {}
        self._terminal_states: dict[Label, int] = {}
        self._episode: list[float] = []  # its pairs so far, each followed by its reward
        # The state of the task's generator before this episode, unless that is the first.
        self._stream_before: Snapshot = None
        self._callback = self.callback(self._responder())

    def compiled(self) -> Callback:
        return self._callback

    def size(self) -> int:
        return len(self._labels)

    def labels(self, states: slice) -> Sequence[Label]:
        return self._labels[states]

    def _responder(self) -> Callable[[int], None]:
        """Return the function that takes a step.

        Each of its lines is paid for on every step. So it is all one function, and what it needs
        is looked up beforehand.
        """
        step = self._task.step
        label_of = self._task.label
        read_mask = self._task.mask
        answer = self.answer
        masks = self._masks
        action_of = self._action_of
        live_states = self._live_states
        terminal_states = self._terminal_states
        remember = self._episode.append

        def respond(pair: int) -> None:
            try:
                if pair == RESET:
                    observation, info = self._begin_episode()
                    terminated = truncated = False
                else:
                    observation, reward, terminated, truncated, info = step(action_of[pair])
                    try:
                        answer[REWARD] = reward
                    except TypeError:
                        reward = one_number(reward)
                        answer[REWARD] = reward
                    remember(pair)
                    remember(reward)

                key = label_of(observation)
                if terminated:
                    mask = None
                    state = terminal_states.get(key)
                    ending = 2
                else:
                    mask = None if read_mask is None else read_mask(observation, info)
                    state = live_states.get(key)
                    ending = 1 if truncated else 0
                if state is None:
                    state = self._meet(key, mask, info, terminated)
                elif mask is not None and mask != masks[state]:
                    raise _changed_mask(key)
                answer[CODE] = 4 * state + ending
            except BaseException as error:
                self.failures.append(explained(error))

        return respond

    def _begin_episode(self) -> Opening:
        if not self._labels:
            return self._task.opening
        self._stream_before = self._task.bit_generator.state
        self._episode.clear()
        return self._task.reset()

    def _meet(self, key: Label, mask: bytes | None, info: UserInput, terminated: bool) -> int:
        """Give a new state the next number, and return that."""
        if self._task.mask is None and isinstance(info, dict) and MASK in info:
            raise InputError(f"step gives info[{MASK!r}], but reset does not. Give it there too.")
        label = self.source.checked(key)
        if terminated:
            mask = NO_ACTIONS
        legal = self._legal_actions(label, mask)

        state = len(self._labels)
        known = self._terminal_states if terminated else self._live_states
        known[key] = state
        self._labels.append(label)
        self._masks.append(mask)
        self._action_of.extend(self._task.actions[action] for action in legal)
        end = len(self._action_of)
        self.offsets[state + 1] = end
        self.action[self.offsets[state] : end] = legal
        if legal:
            self.fill_columns(state)

        if len(self._labels) + STATES_PER_STEP > self.room_for_states:
            # As `ask_for_room` does in compiled code.
            self.clock["crowded"] = 1
            self.clock["stop_steps"] = 0
        return state

    def _legal_actions(self, label: Label, mask: bytes | None) -> list[int]:
        if mask is None:
            return list(range(self.most_actions))
        legal = [action for action, is_legal in enumerate(mask) if is_legal]
        if mask and (len(mask) != self.most_actions or not legal):
            raise InputError(
                f"State {label!r} needs a mask over {self.most_actions} actions, with at least one "
                "legal."
            )
        return legal

    def relist(self, pairs: Pairs) -> None:
        for state, (label, is_live) in enumerate(zip(pairs.states, pairs.live.tolist())):
            known = self._live_states if is_live else self._terminal_states
            known[label] = state
        is_legal = pairs.spread(np.ones(len(pairs), np.bool_), False)
        self._labels.extend(pairs.states)
        self._masks.extend(map(bytes, is_legal))
        self._action_of.extend(self._task.actions[action] for action in pairs.action.tolist())

    def position(self) -> Snapshot:
        episode = np.fromiter(self._episode, np.float64).reshape(-1, 2)
        return self._stream_before, episode, self._task.bit_generator.state

    def return_to(self, position: Snapshot) -> None:
        self._stream_before, episode, stream_after = position
        pairs = episode[:, 0].astype(int).tolist()
        rewards = episode[:, 1].tolist()
        went_alike = self._play_again(pairs, rewards)
        # By their text, since the state of some generators holds arrays.
        drew_alike = repr(self._task.bit_generator.state) == repr(stream_after)
        if not (went_alike and drew_alike):
            raise InputError(NOT_REPEATED)

    def _play_again(self, pairs: list[int], rewards: list[float]) -> bool:
        """Take the pairs of the last episode. Return whether its states and rewards recur."""
        task = self._task
        if self._stream_before is None:
            observation, _ = task.opening
        else:
            task.bit_generator.state = self._stream_before
            observation, _ = task.reset()
        for pair, earlier_reward in zip(pairs, rewards):
            state = self._live_states.get(task.label(observation))
            if state is None or not self.offsets[state] <= pair < self.offsets[state + 1]:
                return False
            observation, reward, *_ = task.step(self._action_of[pair])
            if reward != earlier_reward:
                return False
            self._episode.extend((pair, earlier_reward))
        return True


def _changed_mask(label: Label) -> InputError:
    return InputError(
        f"The observation {label!r} came with two different action masks. Legal actions must "
        "follow from the observation, so add to it whatever else they depend on."
    )


def one_number(reward: UserInput) -> float:
    """Return a reward that came as an array or list of one number, and refuse any other."""
    size = np.size(reward)
    if size > 1:
        weights = [1] * min(size, MOST_WEIGHTS_SHOWN)
        raise InputError(
            f"A step gave the reward {reward!r:.80}, and tabrl maximises one number. Weigh its "
            "parts, as with "
            f"gymnasium.wrappers.TransformReward(env, lambda r: float(numpy.dot(r, {weights})))."
        )
    if size == 0 or np.asarray(reward).dtype.kind not in "biuf":
        raise InputError(f"A step must give one number as the reward, not {reward!r:.80}.")
    return float(np.asarray(reward).item())


def explained(error: BaseException) -> BaseException:
    """Blame the form of the task's answer for an error in unpacking it. Pass others on."""
    trace = error.__traceback__
    arose_in_callback = trace is not None and trace.tb_next is None
    if arose_in_callback and type(error) in (TypeError, ValueError):
        return InputError(
            "An environment's step must return (observation, reward, terminated, truncated, info), "
            f"with an observation from its space and one number as the reward: {error}."
        )
    return error
