"""The one step that checks a draft and assembles a model's arrays. Every builder ends here.

1. Settle what the rewards of terminal states mean (``terminals``).
2. Make the actions that risk the worst infinity illegal (``forbidden``).
3. Copy and check the transitions, in two compiled passes (``copying``).
4. Add what only some drafts have: rewards, noise, extras and endings for single outcomes.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, offsets_of, ranges_of
from tabrl._core.resources import check_memory, within_memory
from tabrl._core.validation import check_number
from tabrl.errors import InputError, listing
from tabrl.model.build.copying import MOST_ITEMS, Copy, copy_of
from tabrl.model.build.draft import Draft
from tabrl.model.build.faults import dead_end_fault, pair_fault
from tabrl.model.build.forbidden import without_forbidden, without_states
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.terminals import terminal_payments, with_last_steps
from tabrl.model.checks import start_vector, terminal_flags
from tabrl.model.data import ModelArrays, unit_of
from tabrl.model.extras import means_of
from tabrl.model.pairs import Pairs

TOO_LARGE = "Make it smaller, or learn from a tabrl.Simulator."
BYTES_PER_STATE = 13  # an offset, a probability of starting and a flag
BYTES_PER_PAIR = 20  # three indices and a reward
BYTES_PER_OUTCOME = 12  # a next state and a probability
BYTES_PER_REWARDED_OUTCOME = 32  # with its own reward, and the temporaries of taking their means


@within_memory("This model", TOO_LARGE)
def assemble(draft: Draft, options: ModelOptions) -> ModelArrays:
    """Check a draft and copy it into a model, without the outcomes that cannot happen."""
    discount = check_number("discount", options.discount, 0, 1)
    _check_size(draft)
    worst = options.worst_reward
    named = terminal_flags(draft.states, options.terminal)

    last_step = None
    payments = terminal_payments(draft, named, options)
    if payments:
        draft, last_step = with_last_steps(draft, payments, worst)
        named = named & ~last_step

    doomed = None
    if draft.outcome_reward is not None and worst in draft.outcome_reward:
        draft, doomed = without_forbidden(draft.in_order(), named, worst)
    if doomed is not None:
        named = named | doomed

    copy = copy_of(draft, named, options)
    layout = copy.layout
    pairs = Pairs(draft.states, draft.actions, layout.first, layout.action, last_step)
    model = ModelArrays(
        pairs,
        first_outcome=layout.first_outcome,
        next_state=copy.next_state,
        probability=copy.probability,
        reward=layout.reward,
        outcome_reward=None,
        reward_std=None,
        ends=None,
        start=start_vector(draft.states, pairs.ongoing, options.start),
        discount=discount,
        in_costs=bool(options.in_costs),
        start_given=options.start is not None,
        absorbing=_undeclared_endings(draft, named, layout.is_terminal),
        notes=_notes_on_last_steps(pairs, options.in_costs),
    )
    if _needs_finishing(model, copy):
        model = _finished(model, copy)
    if doomed is not None:
        model = without_states(model, doomed)
    return model


def _check_size(draft: Draft) -> None:
    states = len(draft.states)
    pairs = len(draft.state)
    outcomes = len(draft.probability)
    if not states or max(states, len(draft.actions), pairs, outcomes) > MOST_ITEMS:
        raise InputError(
            f"A model needs at least one state, and at most {MOST_ITEMS:,} states, actions and "
            "outcomes."
        )
    per_outcome = BYTES_PER_OUTCOME if draft.outcome_reward is None else BYTES_PER_REWARDED_OUTCOME
    size = BYTES_PER_STATE * states + BYTES_PER_PAIR * pairs + per_outcome * outcomes
    check_memory(size, "This model", TOO_LARGE)


def _notes_on_last_steps(pairs: Pairs, in_costs: bool) -> tuple[str, ...]:
    if pairs.last_step is None:
        return ()
    names = listing(compress(pairs.states, pairs.last_step))
    return (f"The {unit_of(in_costs)} of a terminal state counts once, in a last step: {names}.",)


def _undeclared_endings(draft: Draft, named: Flags, is_terminal: Flags) -> Indices | None:
    """Return the states that were found to be terminal, if the user declared other endings."""
    if np.count_nonzero(is_terminal) == np.count_nonzero(named):
        return None
    declared = named.copy()
    if draft.ends is not None:
        entered = draft.next_state[draft.ends]
        declared[entered[(entered >= 0) & (entered < len(declared))]] = True
    undeclared = np.flatnonzero(is_terminal & ~declared)
    if not (declared.any() and len(undeclared)):
        return None
    return undeclared.astype(np.uint32)


def _needs_finishing(model: ModelArrays, copy: Copy) -> bool:
    """Whether anything is left to do. Plain matrices need no further pass over their outcomes."""
    if not len(model.pairs):
        return False
    if copy.any_zero or copy.draft.outcome_reward is not None or copy.draft.ends is not None:
        return True
    known = np.count_nonzero(model.pairs.live) + np.count_nonzero(copy.layout.is_terminal)
    return bool(known < len(model.states))


def _finished(model: ModelArrays, copy: Copy) -> ModelArrays:
    """Drop the outcomes of probability 0, add the others' own columns, and refuse dead ends."""
    draft = copy.draft
    laid_out = model.first_outcome
    possible: Flags | slice = slice(None)
    if copy.any_zero:
        possible = model.probability > 0
        model = _with_only(model, possible)
    begin = draft.begin[copy.layout.source]
    is_in_place = np.array_equal(begin, laid_out[:-1])
    rows = slice(laid_out[-1]) if is_in_place else ranges_of(np.diff(laid_out), begin)

    def kept(column: AnyArray, dtype: type) -> AnyArray:
        return np.array(column[rows][possible], dtype)

    def require(is_valid: Flags) -> None:
        if not is_valid.all():
            raise pair_fault(draft, _source_of(model, copy, int(is_valid.argmin())))

    if draft.outcome_reward is not None:
        reward = kept(draft.outcome_reward, np.float64)
        require(np.isfinite(reward))
        if model.in_costs:
            np.subtract(0.0, reward, out=reward)  # negating would turn 0 into −0
        model = _with_outcome_rewards(model, reward)
    if draft.reward_std is not None:
        reward_std = kept(draft.reward_std, np.float64)
        require((reward_std >= 0) & (reward_std < np.inf))
        if reward_std.any():
            model = replace(model, reward_std=reward_std)
    extras = {name: kept(column, np.float64) for name, column in draft.extras.items()}
    for column in extras.values():
        require(np.isfinite(column))
    if "duration" in extras:
        require(extras["duration"] > 0)
        if (extras["duration"] == 1).all():
            del extras["duration"]
    if extras:
        model = replace(model, extras=extras)
    ends = None if draft.ends is None else kept(draft.ends, np.bool_)
    _refuse_dead_ends(model, copy, ends)
    if ends is not None:
        enters_live = model.pairs.live[model.next_state]
        if (ends & enters_live).any():
            model = replace(model, ends=ends | ~enters_live)
    return model


def _with_only(model: ModelArrays, possible: Flags) -> ModelArrays:
    """Return a model with only some of its outcomes."""
    counts = np.add.reduceat(possible, model.first_outcome[:-1], dtype=np.uint32)
    return replace(
        model,
        first_outcome=offsets_of(counts),
        next_state=model.next_state[possible],
        probability=model.probability[possible],
    )


def _with_outcome_rewards(model: ModelArrays, reward: Floats) -> ModelArrays:
    """Give each pair its mean reward. The outcomes keep theirs unless the pair alone sets them."""
    heads = model.first_outcome[:-1].astype(np.int64)
    changes = reward[1:] != reward[:-1]
    changes[heads[1:] - 1] = False
    if not changes.any():
        return replace(model, reward=reward[heads])
    mean = means_of(model.first_outcome, model.probability, reward)
    return replace(model, reward=mean, outcome_reward=reward)


def _refuse_dead_ends(model: ModelArrays, copy: Copy, ends: Flags | None) -> None:
    """Refuse a model in which an episode goes on in a state that is neither live nor terminal."""
    known = model.pairs.live | copy.layout.is_terminal
    if known.all():
        return
    dead_end = ~known
    stranded = dead_end[model.next_state]
    if ends is not None:
        stranded &= ~ends
    if stranded.any():
        outcome = int(stranded.argmax())
        pair = _source_of(model, copy, outcome)
        raise dead_end_fault(copy.draft, pair, int(model.next_state[outcome]), known)
    if ends is None and model.start[dead_end].any():
        raise dead_end_fault(copy.draft, None, int((model.start * dead_end).argmax()), known)


def _source_of(model: ModelArrays, copy: Copy, outcome: int) -> int:
    """Return the draft's pair from which one of the model's outcomes came."""
    pair = np.searchsorted(model.first_outcome, outcome, "right") - 1
    return int(copy.layout.source[pair])
