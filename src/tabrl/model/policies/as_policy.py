"""The one step that turns any way of giving a policy into a ``Policy``."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Floats
from tabrl._core.labels import Labels
from tabrl._core.paths import is_archive
from tabrl.errors import InputError
from tabrl.io.archive.saveable import load
from tabrl.model.checks import is_frame, is_series, series_items
from tabrl.model.pairs import Pairs
from tabrl.model.policies.align import moved_to
from tabrl.model.policies.from_function import tabulated
from tabrl.model.policies.from_values import from_array, from_mapping
from tabrl.model.policies.rows import PolicyRows, checked
from tabrl.model.policy import Policy, not_a_policy, policy_of


def as_policy(
    policy: UserInput, pairs: Pairs | None = None, *, extra_states: bool = False
) -> Policy:
    """Check any kind of policy argument, and put it on ``pairs``, or else on pairs of its own.

    The kinds are a ``Policy`` or a result that has one, a mapping from states to actions or to
    ``{action: probability}``, a file or frame, (states,) action positions and (states, actions)
    probabilities. With ``pairs`` it may also be "uniform" or a function of the state.
    ``extra_states`` lets it name states that ``pairs`` lacks.
    """
    own = _read(policy, pairs)
    if pairs is None:
        return own
    return moved_to(own, pairs, extra_states=extra_states)


def steps_of(policy: UserInput, pairs: Pairs | None = None) -> list[UserInput]:
    """Return the policy argument of each step, or nothing if one policy serves all steps.

    A policy for each step is that of a solution with a horizon, a list of mappings, or a table with
    a ``step`` column.
    """
    if _is_uniform(policy):
        return []
    if is_archive(policy):
        policy = load(policy)
    if _is_file_or_frame(policy):
        from tabrl.model.policies.from_table import read_policies

        with _options_explained():
            policies = read_policies(policy, pairs)
        return list(policies) if len(policies) > 1 else []
    if not isinstance(policy, Mapping) and not is_series(policy):
        policy = getattr(policy, "policy", policy)
    if isinstance(policy, Sequence) and all(isinstance(step, Mapping) for step in policy):
        return list(policy)
    return []


def policy_from_rows(
    states: Labels, actions: Labels, state: AnyArray, action: AnyArray, probability: Floats
) -> Policy:
    """Build a policy, on pairs of its own, from the columns of ``PolicyRows``."""
    return policy_of(checked(PolicyRows(states, actions, state, action, probability)))


def _read(policy: UserInput, pairs: Pairs | None) -> Policy:
    """Return a policy argument as a ``Policy``, on whatever pairs suit its kind."""
    if pairs is not None and _is_uniform(policy):
        return Policy.uniform(pairs)
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, Mapping):
        return policy_of(from_mapping(policy, pairs))
    if _is_file_or_frame(policy):
        return _read_file_or_frame(policy, pairs)
    if hasattr(policy, "policy"):
        return _read(policy.policy, pairs)
    if callable(policy) and pairs is not None:
        return _read(tabulated(policy, pairs), pairs)
    if is_series(policy):
        return _read(series_items("The policy", policy), pairs)
    if isinstance(policy, list | tuple | range) or hasattr(policy, "__array__"):
        return policy_of(from_array(policy, pairs))
    raise not_a_policy(policy)


def _read_file_or_frame(source: UserInput, pairs: Pairs | None) -> Policy:
    if is_archive(source):  # which needs no polars
        return Policy.load(source)
    from tabrl.model.policies.from_table import read_policy

    with _options_explained():
        return read_policy(source, pairs)


def _is_uniform(policy: object) -> bool:
    return isinstance(policy, str) and policy == "uniform"


def _is_file_or_frame(policy: object) -> bool:
    return isinstance(policy, str | os.PathLike) or is_frame(policy)


@contextlib.contextmanager
def _options_explained() -> Iterator[None]:
    """Say how to give a table's options, where the table itself is the policy argument."""
    try:
        yield
    except InputError as error:
        if re.search("columns=|encoding=|sheet=|decimal=", str(error)):
            raise InputError(
                f"{error} For such options, read the policy with tabrl.Policy.load first."
            ) from None
        raise
