"""Which models these analyses cover."""

import math
from dataclasses import replace

import numpy as np

from tabrl._core.resources import check_memory
from tabrl.errors import InputError, listing
from tabrl.model.extras import require_plain
from tabrl.model.mdp import MDP
from tabrl.planning.request import check_model
from tabrl.planning.results import Values

BYTES_PER_OUTCOME = 250  # about 30 arrays of 8 bytes, at the peak of finding the ranges


def written_out(mdp: MDP, who: str) -> MDP:
    """Return a model in which each pair has its own stored outcomes, or refuse it for ``who``."""
    if check_model(mdp).measures:
        note = f"Only the {mdp.unit} is counted here, and not {listing(mdp.measures)}."
        mdp = replace(mdp.only(mdp.unit), notes=(*mdp.notes, note))
    require_plain(mdp, who)
    if not len(mdp.pairs):
        raise InputError(f"{who} needs a model with an action, but every state is terminal.")
    what = f"Writing out the model's {mdp.outcome_count:,} outcomes for {who}"
    check_memory(BYTES_PER_OUTCOME * mdp.outcome_count, what, "Use a smaller model.")
    if not mdp.is_compact:
        return mdp
    rows = mdp.outcomes_of(np.arange(len(mdp.pairs), dtype=np.uint32))
    return replace(
        mdp,
        first_outcome=rows.first_outcome,
        next_state=rows.next_state,
        probability=rows.probability,
        outcome_reward=rows.reward,
        reward_std=rows.reward_std,
        ends=rows.ends,
        row=None,
        own_reward=None,
        recomputed=None,
    )


def check_start(result: Values) -> None:
    """Refuse a start that may be a dead end."""
    if not math.isfinite(result.start_value):
        s = int(np.argmax(np.isinf(result.values) & (result.mdp.start > 0)))
        raise InputError(
            f"Episodes may start in state {result.mdp.states[s]!r}, from which the policy has no "
            "finite total. Choose another state with start=, or use a discount below 1."
        )
