"""A model whose rows hold at one step of a horizon.

Each version of a pair, for one step or for every other, is checked as an action of its own. The
versions are then pooled, and their outcomes keep their step.
"""

from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Integers, offsets_of
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.model.build.assembly import assemble
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.options import ModelOptions
from tabrl.model.data import EVERY_OTHER, ModelArrays
from tabrl.model.pairs import Pairs, pair_keys


def assemble_steps(outcomes: OutcomeTable, options: ModelOptions) -> ModelArrays:
    """Assemble a table whose ``extras`` have a step."""
    keys = np.column_stack([outcomes.action, outcomes.extras["step"].astype(np.int64)])
    versions, version = np.unique(keys, axis=0, return_inverse=True)
    action_of = versions[:, 0]
    labels = Labels(outcomes.actions[a] for a in action_of)  # for messages, so they may repeat
    apart = assemble(outcomes._replace(actions=labels, action=version).draft(), options)
    _refuse_lost_versions(outcomes, apart, version, versions)

    action = action_of[apart.pairs.action]
    key = pair_keys(apart.pairs.state, action, len(outcomes.actions))
    _, heads, counts = np.unique(key, return_index=True, return_counts=True)
    sizes = np.diff(apart.first_outcome)
    outcome_reward = apart.outcome_reward
    if outcome_reward is None:
        outcome_reward = np.repeat(apart.reward, sizes)
    first = offsets_of(np.bincount(apart.pairs.state[heads], minlength=len(apart.states)))
    own_actions = action[heads].astype(np.uint32)
    return replace(
        apart,
        pairs=Pairs(apart.states, outcomes.actions, first, own_actions, apart.pairs.last_step),
        first_outcome=apart.first_outcome[np.append(heads, len(key))],
        probability=apart.probability / np.repeat(np.repeat(counts, counts), sizes),
        reward=np.add.reduceat(apart.reward, heads) / counts,
        outcome_reward=outcome_reward,
    )


def _refuse_lost_versions(
    outcomes: OutcomeTable, apart: ModelArrays, version: Integers, versions: Integers
) -> None:
    """Refuse rows that are illegal at their step, if those for every other would take over."""
    state = apart.states.positions(outcomes.states)[outcomes.state]
    is_kept = apart.pairs.find(state, version) >= 0
    pair = pair_keys(outcomes.state, outcomes.action, len(outcomes.actions))
    is_default = versions[version, 1] == EVERY_OTHER
    is_lost = ~is_kept & np.isin(pair, pair[is_kept & is_default])
    if apart.pairs.last_step is not None:
        is_lost &= ~apart.pairs.last_step[state]
    if is_lost.any():
        assert outcomes.place is not None
        raise InputError(
            f"{outcomes.place(np.flatnonzero(is_lost))}: the action is illegal at this step, but "
            "has rows for every other. Give it rows for just the steps at which it is legal."
        )
