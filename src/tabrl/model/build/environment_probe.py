"""Trying a copy of an environment, to see whether it does what its table says."""

import contextlib
import copy
import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tabrl.errors import InputError

STEPS = 2000
# For a table with chances: enough to tell 0.5 from 0.46 in a pair that is always taken.
RANDOM_STEPS = 20_000
SAME_RESETS = 200  # that must agree for the start to count as fixed
RANDOM_RESETS = 20_000
FALSE_ALARM = 1e-9  # the chance, at most, of refusing a table that is true
REWARD_SLACK = 1e-6  # relative; enough for float32


class Outcome(NamedTuple):
    next_state: Any  # None at an ending, after which it makes no difference
    reward: float

    def __str__(self) -> str:
        return f"{'an ending' if self.next_state is None else f'state {self.next_state}'} with reward {self.reward:g}"


class Tally(NamedTuple):
    """How often something happened in some tries, each with the same chance."""

    what: str
    times: int
    tries: int
    chance: float

    def surprise(self) -> float:
        """Return the log of how much likelier the count is with its chance drawn from Beta(½, ½).

        By Ville's inequality it exceeds x with probability below exp(−x), however the tries were
        chosen.
        """
        misses = self.tries - self.times
        if self.chance >= 1:
            return 0.0
        mixed = (
            math.lgamma(self.times + 0.5) + math.lgamma(misses + 0.5) - math.lgamma(self.tries + 1)
        )
        return (
            mixed
            - math.log(math.pi)
            - self.times * math.log(self.chance)
            - misses * math.log1p(-self.chance)
        )


def rows_of(P: Any, state: Any, action: Any) -> Sequence[Any]:
    """Return ``P[state][action]``, or nothing if the table lacks it."""
    try:
        rows = P[state][action]
    except LookupError:
        return []
    return rows if isinstance(rows, list) else list(rows)


def values_of(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def steps_fault(env: Any) -> str | None:
    """Take random steps, and describe a step or a frequency that the table ``env.P`` rules out."""
    P, actions = env.P, values_of(env.action_space)
    is_random = any(
        len(rows_of(P, s, a)) > 1 for s in values_of(env.observation_space) for a in actions
    )
    chances: dict[Any, dict[int, dict[Outcome, float]]] = {}
    seen: dict[tuple[Any, int], Counter[Outcome]] = defaultdict(Counter)
    with _trial_copy(env) as trial:
        state = _observed(trial.reset(seed=0))
        for draw in np.random.default_rng(0).random(RANDOM_STEPS if is_random else STEPS).tolist():
            if state not in chances:
                chances[state] = {
                    a: _chances(rows_of(P, state, a)) for a in actions if rows_of(P, state, a)
                }
            if not chances[state]:
                state = _observed(trial.reset())
                continue
            action = list(chances[state])[int(draw * len(chances[state]))]
            successor, reward, terminated, truncated = _stepped(trial, action)
            happened = Outcome(None if terminated else successor, reward)
            listed = _listed(happened, chances[state][action])
            if listed is None:
                return (
                    f"action {action} in state {state} gave {happened}, which its table P rules out"
                )
            seen[state, action][listed] += 1
            state = _observed(trial.reset()) if terminated or truncated else successor
    odd = _too_rare(list(_tallies(seen, chances)))
    return (
        odd
        and f"{odd.what} in {odd.times:,} of {odd.tries:,} tries, where its table P says {odd.chance:.4g}"
    )


def start_of(env: Any) -> tuple[dict[int, float], tuple[str, ...]]:
    """Return the probability of each start, and a note if it is only an estimate."""
    with _trial_copy(env) as trial:
        starts = Counter(_observed(trial.reset(seed=seed)) for seed in range(SAME_RESETS))
        declared = getattr(env, "initial_state_distrib", None)
        if len(starts) == 1 and (declared is None or np.count_nonzero(declared) == 1):
            return dict.fromkeys(starts, 1.0), ()
        starts.update(_observed(trial.reset()) for _ in range(RANDOM_RESETS - SAME_RESETS))
    if declared is not None:
        chances = {s: float(p) for s, p in zip(values_of(env.observation_space), declared) if p > 0}
        tallies = [Tally("", starts[state], RANDOM_RESETS, p) for state, p in chances.items()]
        if starts.keys() <= chances.keys() and not _too_rare(tallies):
            return chances, ()
    if len(starts) == 1:
        return dict.fromkeys(starts, 1.0), ()
    note = (
        "The environment starts at random, in a way that it does not declare. The start is "
        f"estimated from {RANDOM_RESETS:,} resets, so the value at the start has a standard error "
        f"of {RANDOM_RESETS**-0.5:.1%} of the standard deviation of the starts' values. No error "
        "bound covers that. Pass start= for an exact value."
    )
    return {state: times / RANDOM_RESETS for state, times in starts.items()}, (note,)


@contextlib.contextmanager
def _trial_copy(env: Any) -> Iterator[Any]:
    """Yield a copy to try out. The environment and the global generators stay as they were."""
    try:
        trial = copy.deepcopy(env, {id(env.P): env.P})
    except Exception as error:  # the user's objects may fail to be copied in any way
        raise InputError(
            f"It cannot be copied ({error!s:.80}). To take the table on trust, pass it by itself, "
            "as in MDP.from_gymnasium(env.get_wrapper_attr('P'), discount=…, start=…).",
        ) from None
    trial.unwrapped.render_mode = None
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        yield trial
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def _observed(opening: Any) -> int:
    if not (isinstance(opening, tuple) and len(opening) == 2):
        raise InputError(
            f"An environment's reset must return (observation, info), not {opening!r:.80}.",
        )
    return int(opening[0])


def _stepped(trial: Any, action: int) -> tuple[int, float, bool, bool]:
    answer = trial.step(action)
    try:
        observation, reward, terminated, truncated, _ = answer
        return int(observation), float(np.asarray(reward).item()), bool(terminated), bool(truncated)
    except TypeError, ValueError:
        raise InputError(
            "An environment's step must return (observation, reward, terminated, truncated, "
            f"info), with one number as the reward, not {answer!r:.80}.",
        ) from None


def _chances(rows: Sequence[Any]) -> dict[Outcome, float]:
    """Return the distinct outcomes of a pair's rows that can happen, in the table's order."""
    chances: dict[Outcome, float] = {}
    for probability, next_state, reward, terminated in rows:
        if probability > 0:
            outcome = Outcome(None if terminated else int(next_state), float(reward))
            outcome = _listed(outcome, chances) or outcome
            chances[outcome] = chances.get(outcome, 0.0) + float(probability)
    return chances


def _listed(happened: Outcome, chances: Mapping[Outcome, float]) -> Outcome | None:
    if happened in chances:
        return happened
    for outcome in chances:
        is_close = math.isclose(outcome.reward, happened.reward, rel_tol=REWARD_SLACK)
        if is_close and outcome.next_state == happened.next_state:
            return outcome
    return None


def _tallies(
    seen: Mapping[tuple[Any, int], Counter[Outcome]],
    chances: Mapping[Any, Mapping[int, Mapping[Outcome, float]]],
) -> Iterator[Tally]:
    """Yield a tally for each outcome, and a joint one for those alike in place and chance."""
    pooled: dict[Hashable, Tally] = {}
    for (state, action), counts in seen.items():
        for place, (outcome, chance) in enumerate(chances[state][action].items()):
            what = f"action {action} in state {state} gave {outcome}"
            yield Tally(what, counts[outcome], counts.total(), chance)
            key = place, chance
            before = pooled.get(key, Tally(f"{what}, or another pair did the like,", 0, 0, chance))
            pooled[key] = Tally(
                before.what,
                before.times + counts[outcome],
                before.tries + counts.total(),
                chance,
            )
    yield from pooled.values()


def _too_rare(tallies: Sequence[Tally]) -> Tally | None:
    """Return the first tally that chance cannot explain, allowing for how many were looked at."""
    threshold = math.log(max(len(tallies), 1) / FALSE_ALARM)
    return next((tally for tally in tallies if tally.surprise() > threshold), None)
