"""What the driver asks of a source of experience."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl.errors import InputError
from tabrl.learning.components import features
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy

if TYPE_CHECKING:
    from tabrl.learning.components.exploration import ActingPolicy
    from tabrl.model.mdp import MDP


class Source:
    """A task, as ``learn`` sees it."""

    sign: float = 1.0  # turns a reward to be maximised into the user's units
    discount: float | None = None
    model: "MDP | None" = None
    known_states: int = 0
    size: int = 0  # bytes among which steps jump at random
    discovers = False  # whether states are numbered as they are met, by each run for itself
    in_threads = True  # whether runs can go on side by side
    compiles_user_code = False
    notes: tuple[str, ...] = ()  # sentences for the result, which reads them after the run
    horizon: int | None = None  # if there is one, the states are (step, state)

    @property
    def fitted_to(self) -> str | None:
        """The fingerprint of the log that its steps come from, if they do."""
        return None if self.model is None else self.model.fitted_to

    def world(self, clock: NDArray[Any]) -> SourceInstance:
        """Return the world of a batch of runs with these clocks."""
        raise NotImplementedError

    def identity(self) -> Any:
        """Return something small that another source is unlikely to share."""
        return type(self).__name__

    def require_coverage(self, policy: Any, behavior: Any) -> None:
        """Raise, now or once it shows, if ``policy`` takes an action that ``behavior`` never does."""
        raise NotImplementedError


def uncovered(state: Any, action: Any) -> InputError:
    return InputError(
        f"policy= takes {action!r} in state {state!r}, but behavior= never does, so cannot cover it."
    )


class SourceInstance:
    """A source as one batch of runs sees it: its states and pairs, and its compiled form."""

    first: Indices  # (room_for_states + 1,) each state's first pair
    room_for_states: int
    room_for_pairs: int
    most_actions: int

    def compiled(self) -> Any:
        """Return a tuple with ``begin_episode(rng)`` and ``take(pair, rng) -> reward, state, terminated, cut``."""
        raise NotImplementedError

    def pairs(self) -> Pairs:
        """Return the pairs known so far."""
        raise NotImplementedError

    def layout(self) -> Pairs:
        """Return the same pairs, where labels do not matter."""
        return self.pairs()

    def weights(self, policy: Any) -> Floats:
        """Return (pairs,) the probabilities of a policy argument."""
        raise NotImplementedError

    def pair_features(self, given: Any) -> Floats | None:
        raise NotImplementedError

    def state_features(self, given: Any) -> Floats | None:
        raise NotImplementedError

    def logged_behavior(self, clock: NDArray[Any]) -> "ActingPolicy | None":
        return None

    def make_room(self) -> None:
        """Grow, if little room is left for new states."""

    def state(self) -> Any:
        """Return what ``restore`` needs to bring a new world to where this one is."""
        return None

    def restore(self, state: Any) -> None:
        pass

    def is_in(self, states: NDArray[Any]) -> bool:
        """Whether a restored world's own record of the current state, if it has one, agrees."""
        return True

    def failure(self) -> BaseException:
        """Return the exception behind a failed call into Python."""
        return KeyboardInterrupt()


class KnownWorld(Source, SourceInstance):
    """A source whose pairs are all known beforehand, so that every run can share one world."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._laid_out = pairs, dict[tuple[Any, int], Floats]()
        self.first, self.most_actions = frozen(pairs.first), int(pairs.counts.max())
        self.known_states = self.room_for_states = len(pairs.states)
        self.room_for_pairs = len(pairs)

    def world(self, clock: NDArray[Any]) -> SourceInstance:
        return self

    def pairs(self) -> Pairs:
        return self._pairs

    def weights(self, policy: Any) -> Floats:
        return self._once(_weights, policy)

    def pair_features(self, given: Any) -> Floats | None:
        return None if given is None else self._once(features.pair_features, given)

    def state_features(self, given: Any) -> Floats | None:
        return None if given is None else self._once(features.state_features, given)

    def require_coverage(self, policy: Any, behavior: Any) -> None:
        if (missed := (self.weights(policy) > 0) & (self.weights(behavior) == 0)).any():
            raise uncovered(*self._pairs.label(int(missed.argmax())))

    def _once(self, lay_out: Callable[[Any, Pairs], Floats], given: Any) -> Floats:
        if (key := (lay_out, id(given))) not in self._laid_out:
            self._laid_out[key] = frozen(np.ascontiguousarray(lay_out(given, self._pairs)))
        return self._laid_out[key]


def _weights(policy: Any, pairs: Pairs) -> Floats:
    return as_policy(policy, pairs).weights
