"""A model in one call, for the parts of tabrl that compute a table of outcomes themselves."""

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.labels import Labels
from tabrl.model.build.assembly import assemble
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.options import ModelOptions
from tabrl.model.mdp import MDP, model_of


def from_outcomes(
    states: Labels,
    actions: Labels,
    *,
    state: AnyArray,
    action: AnyArray,
    next_state: AnyArray,
    probability: Floats,
    reward: Floats,
    ends: Flags | None = None,
    **options: UserInput,
) -> MDP:
    """Build a model from the columns of ``OutcomeTable`` and the options of ``ModelOptions``."""
    table = OutcomeTable(states, actions, state, action, next_state, probability, reward, ends)
    return model_of(assemble(table.draft(), ModelOptions(**options)))
