"""Policies from a file or a frame, read for the model on which they will act."""

from typing import Unpack

from tabrl._core.aliases import TableLike
from tabrl._core.paths import is_archive
from tabrl.io.archive.saveable import load
from tabrl.io.tables.columns import ReadOptions
from tabrl.model.pairs import Pairs
from tabrl.model.policies.table import read_one, read_steps
from tabrl.model.policy import Policy, policy_of, saved_policy


def read_policy(
    source: TableLike, pairs: Pairs | None = None, **options: Unpack[ReadOptions]
) -> Policy:
    """Read one policy, on pairs of its own. States terminal in ``pairs`` are ignored."""
    return policy_of(read_one(source, pairs, options))


def read_policies(
    source: TableLike, pairs: Pairs | None = None, **options: Unpack[ReadOptions]
) -> list[Policy]:
    """Read a policy for each step of a horizon, or just one if the source has no steps."""
    if not is_archive(source):
        return [policy_of(arrays) for arrays in read_steps(source, pairs, options)]
    saved = load(source)
    saved = getattr(saved, "policy", saved)
    return [saved_policy(step) for step in getattr(saved, "steps", [saved])]
