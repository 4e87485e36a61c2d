"""How far each action value may be from the truth, which decides what ties."""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bounds.backups import Bracket
from tabrl.planning.rounding import look_ahead_error
from tabrl.planning.sparse import Transitions


def action_value_errors(system: Transitions, values: Floats, bounds: Floats) -> Floats:
    """Return (pairs,) bounds on the errors of the action values, given those of the values."""
    unit = look_ahead_error(system.widest, system.roundings)
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
    return system.with_rewards(unit * np.abs(system.reward)).action_values(bounds + unit * sizes)


def action_value_bounds(system: Transitions, values: Floats, bounds: Floats) -> Bracket:
    q = system.action_values(values)
    errors = action_value_errors(system, values, bounds)
    return Bracket(q - errors, q + errors)
