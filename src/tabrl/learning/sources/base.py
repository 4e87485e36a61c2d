"""What learning asks of a source of experience.

A ``Source`` describes a task and declares what it can do, so that no caller tests its class. It
gives each batch of runs a ``SourceInstance``, which numbers the states and pairs, and whose
compiled form is the ``Environment`` that the driver steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, Integers, frozen
from tabrl.errors import InputError
from tabrl.learning.approximation.encoding import encoding_of, shared
from tabrl.learning.approximation.values import Representation
from tabrl.learning.approximation.variables import ListedStates
from tabrl.learning.components import features
from tabrl.learning.protocols import ActingPolicy, Environment
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy

# Numbers, arrays, labels and tuples of them, as a file holds them. Only their writer reads them.
type Snapshot = Any


class ReplayedLog(Protocol):
    """What a source offers if it replays a log, whose rows then dictate the actions."""

    given: Log  # as the user gave it
    log: Log  # as it is replayed: with a horizon, its states are (step, state)
    logging_policy: Policy  # how often `log` takes each action
    dead_ends: Flags  # (rows,) those that enter a state in which `log` never acts

    def weights(self, policy: UserInput) -> Floats:
        """Return the probabilities of a policy argument, over the pairs of ``log``."""

    def steps(self, policy: UserInput) -> tuple[Policy, ...]:
        """Return a policy for all steps, or one for each, over the pairs of ``given``."""


class Places(NamedTuple):
    """Where one instance's states and pairs lie among those of all the instances."""

    states: Integers
    pairs: Integers


class Source(ABC):
    """A task, as ``learn``, ``rollout`` and ``collect`` see it."""

    sign: float = 1.0  # turns a reward to be maximised into the user's units
    discount: float | None = None  # the task's own, if it has one
    horizon: int | None = None  # if there is one, the states are (step, state)
    episode_limit: int | None = None  # the task's own, if it has one
    known_states: int = 0  # how many there are before any step
    size: int = 0  # bytes among which steps jump at random
    notes: tuple[str, ...] = ()  # sentences for the result, which reads them after the run

    # What it can do.
    model: MDP | None = None  # the probabilities of its steps, by which policies are scored
    discovers = False  # whether each run numbers the states for itself, as it meets them
    keeps_states = True  # whether a state's number is its own for good, and not a slot in a ring
    in_threads = True  # whether runs can go on side by side
    compiles_user_code = False  # whether a compiled step calls the user's code, which may hang

    @property
    def replayed(self) -> ReplayedLog | None:
        """The log that it replays, or None if the agent chooses the actions."""
        return None

    @property
    def shared_instance(self) -> SourceInstance | None:
        """The instance that serves all runs, or None if the source ``discovers`` its states."""
        return None

    @property
    def fitted_to(self) -> str | None:
        """The fingerprint of the log that its steps come from, if they do."""
        return None if self.model is None else self.model.fitted_to

    @abstractmethod
    def world(self, clock: AnyArray) -> SourceInstance:
        """Return the instance for a batch of runs, whose clocks have not started.

        A source that ``discovers`` gets one run at a time, and seeds itself from that run's clock.
        """

    @abstractmethod
    def require_coverage(self, policy: UserInput, behavior: UserInput) -> None:
        """Raise, now or once it shows, if ``policy`` takes an action that ``behavior`` does not."""

    @abstractmethod
    def unite(self, parts: Sequence[Pairs]) -> tuple[Pairs, list[Places]]:
        """Return all the pairs of some instances, and where each one's lie among them."""

    def policy(self, given: UserInput) -> UserInput:
        """Return a policy argument in a form that its instances take. Call this once for each."""
        return given

    def true_values(self, streams: AnyArray) -> Floats | None:
        """Return (runs, pairs) the arms' values, if each run's stream draws its own bandit."""
        return None

    def remember(self, steps: int) -> None:
        """Keep the numbers of so many of an episode's latest states good, for a rule to use."""
        return

    def identity(self) -> object:
        """Return something small that another source is unlikely to share.

        Stopped runs hold it, so it must stay the same in later versions.
        """
        return type(self).__name__


class SourceInstance(ABC):
    """A source as one batch of runs sees it: its states and pairs, and its compiled form.

    Tables are sized by its room, which may exceed the pairs known so far. An array that it gives
    out stays current as states are met, until ``make_room`` or ``restore`` is called.
    """

    first: Indices  # (room_for_states + 1,) each state's first pair
    room_for_states: int
    room_for_pairs: int
    most_actions: int  # in any one state

    @abstractmethod
    def compiled(self) -> Environment:
        """Return what the driver steps."""

    @abstractmethod
    def pairs(self) -> Pairs:
        """Return the pairs known so far."""

    def layout(self) -> Pairs:
        """Return the same pairs for a caller that needs no labels, which may be quicker."""
        return self.pairs()

    @abstractmethod
    def weights(self, policy: UserInput) -> Floats:
        """Return (pairs,) the probabilities of a policy argument."""

    @abstractmethod
    def weights_by_step(self, policies: Sequence[Policy]) -> Floats:
        """Return (pairs, steps) the probabilities of one policy for each step."""

    @abstractmethod
    def pair_features(self, given: UserInput) -> Floats | None:
        """Return (pairs, d) the features of a ``features`` setting, or None if that is None."""

    @abstractmethod
    def state_features(self, given: UserInput) -> Floats | None:
        """Return (states, d) those of a ``critic_features`` setting, or None if that is None."""

    def representation(self, features: UserInput) -> Representation:
        """Return the features of its states. A source that numbers new ones has none."""
        raise NotImplementedError

    def logged_behavior(self, clock: AnyArray) -> ActingPolicy | None:
        """Return the policy that must act, if the source dictates the actions."""
        return None

    def tries(self) -> Floats | None:
        """Return (runs, pairs) how often each was taken, if the source counts that."""
        return None

    def make_room(self) -> None:
        """Grow, if little room is left for new states."""
        return

    def state(self) -> Snapshot:
        """Return what ``restore`` needs to bring a new instance to where this one is."""
        return None

    def restore(self, state: Snapshot) -> None:
        """Go to where an earlier instance was."""
        return

    def is_in(self, states: AnyArray) -> bool:
        """Whether its own record of the current state, if it keeps one, agrees with the runs'."""
        return True

    def failure(self) -> BaseException:
        """Return the exception behind a failed call into Python."""
        return KeyboardInterrupt()


# Lays the user's policy or features out over some pairs.
type LayOut = Callable[[UserInput, Pairs], Floats]


class KnownWorld(Source, SourceInstance):
    """A source whose pairs are all known beforehand, so that it is its own, shared, instance."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._laid_out: dict[tuple[LayOut, int], Floats] = {}
        self._representation: Representation | None = None
        self.first = frozen(pairs.first)
        self.most_actions = int(pairs.counts.max())
        self.known_states = len(pairs.states)
        self.room_for_states = len(pairs.states)
        self.room_for_pairs = len(pairs)

    @property
    def shared_instance(self) -> SourceInstance:
        return self

    def world(self, clock: AnyArray) -> SourceInstance:
        return self

    def require_coverage(self, policy: UserInput, behavior: UserInput) -> None:
        missed = (self.weights(policy) > 0) & (self.weights(behavior) == 0)
        if missed.any():
            state, action = self._pairs.label(int(missed.argmax()))
            raise uncovered(state, action)

    def unite(self, parts: Sequence[Pairs]) -> tuple[Pairs, list[Places]]:
        in_place = Places(np.arange(self.room_for_states), np.arange(self.room_for_pairs))
        return self._pairs, [in_place for _ in parts]

    def pairs(self) -> Pairs:
        return self._pairs

    def weights(self, policy: UserInput) -> Floats:
        return self._once(_weights, policy)

    def weights_by_step(self, policies: Sequence[Policy]) -> Floats:
        """The policies must be over these pairs already."""
        weights = np.zeros((self.room_for_pairs, len(policies)))
        for step, policy in enumerate(policies):
            taken = policy.taken
            weights[taken, step] = 1 if policy.mix is None else policy.mix[taken]
        return frozen(weights)

    def pair_features(self, given: UserInput) -> Floats | None:
        return None if given is None else self._once(features.pair_features, given)

    def state_features(self, given: UserInput) -> Floats | None:
        return None if given is None else self._once(features.state_features, given)

    def representation(self, features: UserInput) -> Representation:
        """A source serves one method, so the first answer is kept for all batches."""
        if self._representation is None:
            pairs = self._pairs
            encoding = encoding_of(features, ListedStates(pairs), pairs.states)
            rows = shared(encoding.over(pairs))
            self._representation = Representation(
                encoding, rows, self.first, pairs.state, pairs.action, pairs.actions
            )
        return self._representation

    def _once(self, lay_out: LayOut, given: UserInput) -> Floats:
        """Lay an argument out the first time that it is asked for, and keep it for all batches."""
        key = lay_out, id(given)
        if key not in self._laid_out:
            table = lay_out(given, self._pairs)
            self._laid_out[key] = frozen(np.ascontiguousarray(table))
        return self._laid_out[key]


def uncovered(state: UserLabel, action: UserLabel) -> InputError:
    """Return the error for an action that the target policy takes and the behavior never does."""
    return InputError(
        f"policy= takes {action!r} in state {state!r}, but behavior= never does, so cannot "
        "cover it."
    )


def _weights(policy: UserInput, pairs: Pairs) -> Floats:
    return as_policy(policy, pairs).weights
