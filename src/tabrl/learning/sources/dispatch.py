"""From what the user gave to the source that suits it."""

import sys

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_number
from tabrl.errors import InputError
from tabrl.learning.sources.bandits import BanditSource
from tabrl.learning.sources.base import Source
from tabrl.learning.sources.growing import OpenSource
from tabrl.learning.sources.log import LogSource
from tabrl.learning.sources.mdp import ModelSource
from tabrl.model.bandits import Bandits
from tabrl.model.build.old_gym import refuse_old_gym
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.simulator import Simulator


def as_source(
    given: UserInput,
    discount: float | None,
    *,
    continuing: bool,
    anywhere: bool,
    features: UserInput,
    needs_numbered_states: bool,
) -> Source:
    """Return the source for a model, a log, bandits, a simulator or an environment.

    Args:
        given: What the user gave.
        discount: The user's, if there is one.
        continuing: Whether the task is taken to go on for ever, whatever its horizon.
        anywhere: Whether episodes must begin at random states.
        features: Those of a state, if the method has any.
        needs_numbered_states: Whether, without features, it must know a state that it meets again.
    """
    if isinstance(given, MDP):
        if discount is not None and discount != given.discount:
            given = given.with_discount(discount)
        if given.horizon is not None and not continuing:
            raise InputError(
                f"This model has a horizon of {given.horizon:,} steps, which a learner cannot see "
                "in its states. Solve it, or learn from its log.",
            )
        return ModelSource(given, anywhere=anywhere)
    if anywhere:
        raise InputError(
            "Exploring starts need a model, which can start anywhere. Use an epsilon instead."
        )
    if isinstance(given, Bandits):
        return BanditSource(given)
    if isinstance(given, Log):
        if discount is None or continuing:
            return LogSource(given, None)
        return LogSource(given, check_number("discount", discount, 0, 1))
    source = _open_source(given)
    if features is not None or (source.has_floats and not needs_numbered_states):
        from tabrl.learning.sources.ring import RingSource

        return RingSource(source, features)
    source.prepare_numbering()
    return source


def has_float_states(given: UserInput) -> bool:
    """Whether the user gave a simulator or an environment whose states no table can list."""
    is_open = isinstance(given, Simulator) or is_environment(given)
    return is_open and _open_source(given).has_floats


def _open_source(given: UserInput) -> OpenSource:
    if isinstance(given, Simulator):
        from tabrl.learning.sources.compiled import SimulatorSource

        return SimulatorSource(given)
    if is_environment(given):
        from tabrl.learning.sources.gymnasium import LiveSource

        return LiveSource(given)
    refuse_old_gym(given)
    if isinstance(given, dict):
        raise InputError("Make a model of a table P first, with MDP.from_gymnasium(P, discount=…).")
    raise InputError(
        "The source must be an MDP, a Log, a Simulator or an environment from gymnasium.make, "
        f"not {given!r:.80}."
    )


def is_environment(given: object) -> bool:
    """Gymnasium is slow to import, and whoever has an environment has imported it."""
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and isinstance(given, gymnasium.Env | gymnasium.vector.VectorEnv)
