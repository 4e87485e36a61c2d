"""The one step that checks a description of a model and assembles the ``MDP``. Every constructor ends here."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Indices, Integers, frozen, offsets_of, ranges_of
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory, in_threads, thread_count, within_memory
from tabrl._core.validation import check_choice, check_number
from tabrl.errors import InputError, listing
from tabrl.model.build.draft import Draft
from tabrl.model.build.forbidden import without_forbidden, without_states
from tabrl.model.build.kernels import copy_outcomes, lay_out_pairs
from tabrl.model.build.terminals import READINGS, terminal_rewards, with_last_steps
from tabrl.model.checks import SLACK, Place, group, slack_of, start_vector, terminal_flags
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs

MOST = 2**31 - 1  # states, actions, pairs or outcomes in one model
OUTCOMES_PER_THREAD = 250_000
TOO_LARGE = "Make it smaller, or learn from a tabrl.Simulator."


def from_outcomes(
    states: Labels,
    actions: Labels,
    *,
    state: NDArray[Any],
    action: NDArray[Any],
    next_state: NDArray[Any],
    probability: Floats,
    reward: Floats,
    ends: Flags | None = None,
    reward_std: Floats | None = None,
    rounding: Floats | None = None,
    place: Place | None = None,
    **options: Any,
) -> MDP:
    """Build a model from one entry per outcome, in any order. ``options`` are those of ``assemble``.

    ``state``, ``action`` and ``next_state`` are positions among the labels. ``rounding`` is half a unit of the last
    digit of each typed probability, and ``place`` names entries in errors.
    """
    order, offsets = group(state.astype(np.int64) * len(actions) + action)
    heads = offsets[:-1] if isinstance(order, slice) else order[offsets[:-1]]
    draft = Draft(
        states,
        actions,
        state=state[heads],
        action=action[heads],
        begin=offsets[:-1],
        end=offsets[1:],
        next_state=next_state[order],
        probability=probability[order],
        outcome_reward=reward[order],
        reward_std=None if reward_std is None else reward_std[order],
        ends=None if ends is None else ends[order],
        slack=None if rounding is None else slack_of(rounding[order], offsets),
        place=place and (lambda _, rows: place(rows if isinstance(order, slice) else order[rows])),
    )
    return assemble(draft, **options)


@within_memory("This model", TOO_LARGE)
def assemble(
    draft: Draft,
    *,
    discount: float,
    start: Any = None,
    terminal: Any = (),
    terminal_reward: str | None = None,
    in_costs: bool = False,
    normalize: bool = False,
) -> MDP:
    """Check a draft and copy it into a model, without the outcomes that cannot happen.

    With ``in_costs`` the draft's rewards are costs. ``normalize`` rescales each pair's probabilities, whatever
    their sum. ``terminal_reward`` says what the rewards of the states named in ``terminal`` mean.
    """
    discount = check_number("discount", discount, 0, 1)
    states, given = len(draft.states), len(draft.state)
    if not 0 < states <= MOST or max(len(draft.actions), given, len(draft.probability)) > MOST:
        raise InputError(
            f"A model needs at least one state, and at most {MOST:,} states, actions and outcomes."
        )
    bytes_per_outcome = 12 if draft.outcome_reward is None else 32
    check_memory(
        13 * states + 20 * given + bytes_per_outcome * len(draft.probability),
        "This model",
        TOO_LARGE,
    )

    named = terminal_flags(draft.states, terminal)
    worst = worst_reward(in_costs)
    last_step = doomed = None
    if terminal_reward is not None:
        check_choice("terminal_reward", terminal_reward, READINGS)
        if terminal_reward == "paid" and not np.count_nonzero(named):
            raise InputError(
                "terminal_reward='paid' needs the terminal states. Name them with terminal=."
            )
    if np.count_nonzero(named):
        payments = terminal_rewards(draft, named, terminal_reward, in_costs)
        if payments:
            draft, last_step = with_last_steps(draft, payments, worst)
            named = named & ~last_step
    if draft.outcome_reward is not None and worst in draft.outcome_reward:
        draft, doomed = without_forbidden(draft.in_order(), named, worst)
        named = named if doomed is None else named | doomed
    mdp = _copied(draft, _Settings(discount, start, named, last_step, bool(in_costs), normalize))
    if last_step is not None:
        names = listing(compress(draft.states, last_step))
        unit = "cost" if in_costs else "reward"
        mdp = replace(
            mdp, notes=(f"The {unit} of a terminal state counts once, in a last step: {names}.",)
        )
    return mdp if doomed is None else without_states(mdp, doomed)


def worst_reward(in_costs: bool) -> float:
    """Return the number that makes an action illegal, in the user's units."""
    return np.inf if in_costs else -np.inf


class _Settings(NamedTuple):
    discount: float
    start: Any
    named: Flags  # (states,) whose rows are ignored
    last_step: Flags | None  # as in `Pairs`
    in_costs: bool
    normalize: bool


def _copied(draft: Draft, settings: _Settings) -> MDP:
    states, given = len(draft.states), len(draft.state)
    in_costs, normalize = settings.in_costs, settings.normalize
    is_terminal = settings.named.copy()
    begin, next_state, probability = (
        _indices(draft.begin),
        _indices(draft.next_state),
        _view(draft.probability),
    )
    slack = _view(
        np.array([np.inf if normalize else SLACK])
        if normalize or draft.slack is None
        else draft.slack
    )
    reward = (
        np.zeros(given)
        if draft.reward is None
        else np.negative(draft.reward)
        if in_costs
        else draft.reward
    )
    first, first_outcome = np.empty(states + 1, np.uint32), np.empty(given + 1, np.uint32)
    action, source, kept_reward = (
        np.empty(given, np.uint32),
        np.empty(given, np.uint32),
        np.empty(given),
    )
    kept = lay_out_pairs(
        state=_view(draft.state, np.int64),
        action=_view(draft.action, np.int64),
        actions=len(draft.actions),
        begin=begin,
        end=_indices(draft.end),
        reward=_view(reward),
        slack=slack,
        next_state=next_state,
        probability=probability,
        pays=draft.pays(),
        terminal=is_terminal,
        out=(first, action, first_outcome, source),
        kept_reward=kept_reward,
    )
    if kept < 0:
        return _copied(draft.in_order(), settings)

    first_outcome, source, kept_reward = (
        first_outcome[: kept + 1],
        source[:kept],
        kept_reward[:kept],
    )
    kept_next, kept_probability = (
        np.empty(first_outcome[-1], np.uint32),
        np.empty(first_outcome[-1]),
    )
    faulty, any_zero = _copy_in_threads(
        first_outcome,
        (states, source, begin, slack, next_state, probability),
        (first_outcome, kept_reward, kept_next, kept_probability),
    )
    if faulty >= 0:
        raise draft.fault(int(source[faulty]))

    pairs = Pairs(draft.states, draft.actions, first, action[:kept], settings.last_step)
    mdp = MDP(
        pairs,
        first_outcome,
        next_state=kept_next,
        probability=kept_probability,
        reward=kept_reward,
        outcome_reward=None,
        reward_std=None,
        ends=None,
        start=start_vector(draft.states, pairs.ongoing, settings.start),
        discount=settings.discount,
        in_costs=in_costs,
        start_given=settings.start is not None,
        absorbing=_undeclared_endings(draft, settings.named, is_terminal),
    )
    has_gaps = np.count_nonzero(pairs.live) + np.count_nonzero(is_terminal) < states
    if any_zero or has_gaps or draft.outcome_reward is not None or draft.ends is not None:
        mdp = _finish(mdp, draft, source, is_terminal, any_zero)
    return mdp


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


def _view(array: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
    """Give the kernels one type for all of the caller's arrays, without a copy where it can be avoided."""
    return frozen(np.ascontiguousarray(array, dtype))


def _indices(array: NDArray[Any]) -> Indices:
    """Return unsigned indices, in which those that were negative or huge are still out of range."""
    if array.itemsize == 4:
        return _view(array.view(np.uint32), np.uint32)
    if len(array) and not 0 <= array.min() <= array.max() <= MOST:
        array = np.where((array < 0) | (array > MOST), MOST + 1, array.astype(np.int64))
    return _view(array, np.uint32)


def _copy_in_threads(
    first_outcome: Indices, inputs: tuple[Any, ...], outputs: tuple[Any, ...]
) -> tuple[int, bool]:
    pairs, outcomes = len(first_outcome) - 1, int(first_outcome[-1])
    if outcomes < 2 * OUTCOMES_PER_THREAD:
        return copy_outcomes(0, pairs, *inputs, *outputs)
    threads = min(thread_count(None), outcomes // OUTCOMES_PER_THREAD)
    cuts = np.searchsorted(
        first_outcome, (np.arange(threads) * (outcomes // threads)).astype(np.uint32)
    ).tolist()
    parts = in_threads(
        lambda low, high: copy_outcomes(low, high, *inputs, *outputs), cuts, [*cuts[1:], pairs]
    )
    return min((pair for pair, _ in parts if pair >= 0), default=-1), any(zero for _, zero in parts)


def _finish(mdp: MDP, draft: Draft, source: Indices, is_terminal: Flags, any_zero: bool) -> MDP:
    """Drop the outcomes of probability 0, add what the draft says of single outcomes, and refuse dead ends."""
    live, laid_out = mdp.pairs.live, mdp.first_outcome
    possible: Any = mdp.probability > 0 if any_zero else slice(None)
    if not len(mdp.pairs):
        return mdp
    if any_zero:
        counts = np.add.reduceat(possible, laid_out[:-1], dtype=np.uint32)
        first_outcome = offsets_of(counts)
        mdp = replace(
            mdp,
            first_outcome=first_outcome,
            next_state=mdp.next_state[possible],
            probability=mdp.probability[possible],
        )
    begin = draft.begin[source]
    rows = (
        slice(laid_out[-1])
        if np.array_equal(begin, laid_out[:-1])
        else ranges_of(np.diff(laid_out), begin)
    )

    def kept(column: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
        return np.array(column[rows][possible], dtype)

    def require(valid: Flags) -> None:
        if not valid.all():
            pair = np.searchsorted(mdp.first_outcome, valid.argmin(), "right") - 1
            raise draft.fault(int(source[pair]))

    changes: dict[str, Any] = {}
    if draft.outcome_reward is not None:
        reward = kept(draft.outcome_reward)
        require(np.isfinite(reward))
        changes |= _expected(mdp, np.subtract(0.0, reward, out=reward) if mdp.in_costs else reward)
    if draft.reward_std is not None:
        noise = kept(draft.reward_std)
        require((noise >= 0) & (noise < np.inf))
        changes["reward_std"] = noise if noise.any() else None
    ends = None if draft.ends is None else kept(draft.ends, np.bool_)
    if (unmarked := ~(live | is_terminal)).any():
        stranded = unmarked[mdp.next_state] if ends is None else unmarked[mdp.next_state] & ~ends
        if stranded.any() or (mdp.start[unmarked].any() and ends is None):
            pair = np.searchsorted(mdp.first_outcome, stranded.argmax(), "right") - 1
            end = (
                mdp.next_state[stranded.argmax()]
                if stranded.any()
                else (mdp.start * unmarked).argmax()
            )
            raise draft.dead_end(
                int(source[pair]) if stranded.any() else None, int(end), live | is_terminal
            )
    if ends is not None and (ends & (goes_on := live[mdp.next_state])).any():
        changes["ends"] = ends | ~goes_on
    return replace(mdp, **changes)


def _expected(mdp: MDP, reward: Floats) -> dict[str, Floats | None]:
    """Return each pair's mean reward, and its outcomes' rewards unless the pair alone sets them."""
    heads: Integers = mdp.first_outcome[:-1].astype(np.int64)
    lowest, highest = np.minimum.reduceat(reward, heads), np.maximum.reduceat(reward, heads)
    if (lowest == highest).all():
        return {"reward": lowest, "outcome_reward": None}
    mean = np.add.reduceat(mdp.probability * reward, heads)
    return {"reward": np.minimum(np.maximum(mean, lowest), highest), "outcome_reward": reward}
