"""Environments of gym, the library that Gymnasium replaced."""

import sys

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError


def is_old_gym(given: object) -> bool:
    if "gym" not in sys.modules:
        return False
    return any(kind.__module__ == "gym.core" for kind in type(given).__mro__)


def refuse_old_gym(given: UserInput) -> None:
    """Say how to convert an environment of gym. Anything else passes."""
    if not is_old_gym(given):
        return
    is_before_v26 = hasattr(given.unwrapped, "seed")
    bridge = "GymV21CompatibilityV0" if is_before_v26 else "GymV26CompatibilityV0"
    # Its own wrappers are left out, since their checks fail under NumPy 2.
    advice = (
        "This environment belongs to the old gym library, and tabrl needs one of Gymnasium. Make "
        f"it with gymnasium.make, or install shimmy and pass shimmy.{bridge}(env=env.unwrapped), "
        "inside gymnasium.wrappers.TimeLimit if it had a time limit."
    )
    if hasattr(given.unwrapped, "P"):
        advice += (
            " For its table alone, use MDP.from_gymnasium(env.unwrapped.P, discount=…, start=…)."
        )
    raise InputError(advice)
