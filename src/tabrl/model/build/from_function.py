"""Models from functions, explored outward from the start."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.labels import plain
from tabrl._core.resources import within_memory
from tabrl._core.validation import check_choice, check_count, check_number
from tabrl.errors import InputError, listing
from tabrl.model.build.agreement import check_agreement
from tabrl.model.build.assembly import TOO_LARGE, assemble
from tabrl.model.build.compact import CompactDraft, assemble_compact, plain_draft
from tabrl.model.build.compiled_search import CompiledSearch
from tabrl.model.build.copying import MOST_ITEMS
from tabrl.model.build.draft import Draft
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.plain_search import PlainSearch, hashable
from tabrl.model.build.rules import Rules
from tabrl.model.build.sharing import SharingSearch
from tabrl.model.checks import flagged, is_series, is_single, series_items
from tabrl.model.data import ModelArrays

MOST_PLAIN_STATES = 1_000_000  # by default; a runaway search gets there in a few seconds


class SearchOptions(NamedTuple):
    """How to explore, as ``MDP.from_function`` describes it."""

    states: Iterable[UserLabel] | None = None
    max_states: int | None = None
    compiled: bool = False
    store: bool = True


@within_memory("This model", TOO_LARGE)
def from_function(rules: Rules, search: SearchOptions, options: ModelOptions) -> ModelArrays:
    """See ``MDP.from_function``."""
    _check(rules, search, options)
    start = options.start
    if is_series(start):
        start = series_items("start", start)
    starts = [] if search.states is None else list(search.states)
    if isinstance(start, Mapping):
        starts += start
    else:
        starts.append(start)
        start = {hashable(start): 1.0}
    options = options._replace(start=start)
    named = _terminal_labels(options.terminal)
    terminal = set(named)
    if isinstance(options.terminal, tuple) and named:  # it may also be one state with several parts
        terminal.add(tuple(named))

    if search.compiled:
        draft = _compiled_draft(rules, starts, terminal, search, options)
    else:
        max_states = search.max_states or MOST_PLAIN_STATES
        draft = _plain_draft(rules.ending_in(terminal), starts, int(max_states), options)
    if terminal and not any(state in draft.states for state in terminal):
        raise InputError(f"terminal names {listing(named)}, but the start leads to no such state.")
    model = _assembled(draft, options)
    if search.compiled:
        check_agreement(model, rules.in_python())
    return model


def _check(rules: Rules, search: SearchOptions, options: ModelOptions) -> None:
    """Check what can be checked before the search, which may be long."""
    check_number("discount", options.discount, 0, 1)
    for name, function in rules._asdict().items():
        if not (callable(function) or (name == "after" and function is None)):
            raise InputError(f"{name} must be a function, not {function!r}.")
    if search.max_states is not None:
        check_count("max_states", search.max_states)
    check_choice("compiled", search.compiled, (False, True))
    check_choice("store", search.store, (False, True))
    if not (search.store or search.compiled):
        raise InputError(
            "store=False calls outcomes() again in every backup, so it needs compiled=True."
        )


def _plain_draft(
    rules: Rules, starts: list[UserLabel], max_states: int, options: ModelOptions
) -> Draft | CompactDraft:
    if rules.after is None:
        return PlainSearch(rules, max_states, options.worst_reward).explored_from(starts)
    return SharingSearch(rules, max_states, options).compact_draft(starts)


def _compiled_draft(
    rules: Rules,
    starts: list[UserLabel],
    terminal: set[Label],
    search: SearchOptions,
    options: ModelOptions,
) -> Draft | CompactDraft:
    def replay(state: Label) -> None:
        own_options = options._replace(start={state: 1.0})
        own_rules = rules.in_python().only_in(state)
        _assembled(_plain_draft(own_rules, [state], MOST_PLAIN_STATES, own_options), own_options)

    found = CompiledSearch(rules, list(map(plain, starts)), terminal, options, search.store, replay)
    found.run(int(search.max_states or MOST_ITEMS))
    if search.store and rules.after is None:
        return plain_draft(found.draft(), options)
    return found.draft()


def _assembled(draft: Draft | CompactDraft, options: ModelOptions) -> ModelArrays:
    if isinstance(draft, CompactDraft):
        return assemble_compact(draft, options)
    has_no_actions = np.ones(len(draft.states), np.bool_)
    has_no_actions[draft.state] = False
    return assemble(draft, options._replace(terminal=has_no_actions))


def _terminal_labels(terminal: UserInput) -> list[Label]:
    """Return the states that ``terminal=`` names. It cannot be a mask, as no state is known yet."""
    if terminal is None:
        return []
    if is_series(terminal) and terminal.dtype.kind == "b":
        terminal = series_items("terminal", terminal)
    if isinstance(terminal, Mapping):
        terminal = flagged(terminal)
    if is_single(terminal):
        return [terminal]
    return list(map(plain, terminal))
