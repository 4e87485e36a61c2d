"""Trying a copy of an environment, to see whether it does what its table says."""

import contextlib
import copy
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from tabrl._core.aliases import UserInput, UserLabel
from tabrl.errors import InputError

# A Gymnasium environment or wrapper, which may have attributes that Gymnasium does not declare.
type Environment = Any
# P[state][action] lists (probability, next_state, reward, terminated), in dicts or lists.
type TransitionTable = Any

STEPS = 2000  # of a trial; more would reach rarer states, and slow every build
# For a table with random outcomes: enough to tell 0.5 from 0.46 in a pair that is always taken.
RANDOM_STEPS = 20_000
SAME_RESETS = 200  # that must agree for the start to count as fixed
RANDOM_RESETS = 20_000  # their root sets the standard error of an estimated start: 0.7%
FALSE_ALARM = 1e-9  # the probability, at most, of refusing a table that is true
REWARD_SLACK = 1e-6  # relative; enough for float32


class Outcome(NamedTuple):
    next_state: int | None  # None at an ending, after which it makes no difference
    reward: float

    def __str__(self) -> str:
        where = "an ending" if self.next_state is None else f"state {self.next_state}"
        return f"{where} with reward {self.reward:g}"


type Distribution = dict[Outcome, float]  # of one pair, in the table's order


class Tally(NamedTuple):
    """How often something happened in some tries, each with the same probability."""

    what: str
    times: int
    tries: int
    probability: float

    def surprise(self) -> float:
        """Return the log of how much likelier the count is with a probability from Beta(½, ½).

        By Ville's inequality it exceeds x with probability below exp(−x), however the tries were
        chosen.
        """
        if self.probability >= 1:
            return 0.0
        hits = self.times
        misses = self.tries - hits
        log_beta = math.lgamma(hits + 0.5) + math.lgamma(misses + 0.5) - math.lgamma(self.tries + 1)
        log_mixture = log_beta - math.log(math.pi)  # π is B(½, ½)
        log_hits = hits * math.log(self.probability)
        log_misses = misses * math.log1p(-self.probability)
        return log_mixture - log_hits - log_misses


def rows_of(P: TransitionTable, state: UserLabel, action: UserLabel) -> Sequence[UserInput]:
    """Return ``P[state][action]``, or nothing if the table lacks it."""
    try:
        rows = P[state][action]
    except LookupError:
        return []
    return rows if isinstance(rows, list) else list(rows)


def values_of(space: Discrete[np.int64]) -> range:
    """Return the observations or actions of a space, which need not start at 0."""
    return range(int(space.start), int(space.start + space.n))


def steps_fault(env: Environment) -> str | None:
    """Take random steps, and describe a step or a frequency that the table ``env.P`` rules out."""
    P = env.P
    states = values_of(env.observation_space)
    actions = values_of(env.action_space)
    is_random = any(len(rows_of(P, state, action)) > 1 for state in states for action in actions)
    draws = np.random.default_rng(0).random(RANDOM_STEPS if is_random else STEPS).tolist()
    promised: dict[int, dict[int, Distribution]] = {}  # by state and legal action
    seen: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
    with _trial_copy(env) as trial:
        state = _observed(trial.reset(seed=0))
        for draw in draws:
            if state not in promised:
                promised[state] = _distributions(P, state, actions)
            legal = list(promised[state])
            if not legal:
                state = _observed(trial.reset())
                continue
            action = legal[int(draw * len(legal))]
            successor, reward, terminated, truncated = _stepped(trial, action)
            happened = Outcome(None if terminated else successor, reward)
            listed = _listed(happened, promised[state][action])
            if listed is None:
                return f"{_event(state, action, happened)}, which its table P rules out"
            seen[state, action][listed] += 1
            state = _observed(trial.reset()) if terminated or truncated else successor
    odd = _first_unlikely(list(_tallies(seen, promised)))
    if odd is None:
        return None
    return (
        f"{odd.what} in {odd.times:,} of {odd.tries:,} tries, where its table P says "
        f"{odd.probability:.4g}"
    )


def start_of(env: Environment) -> tuple[dict[int, float], tuple[str, ...]]:
    """Return the probability of each start, and a note if it is only an estimate."""
    with _trial_copy(env) as trial:
        starts = Counter(_observed(trial.reset(seed=seed)) for seed in range(SAME_RESETS))
        declared = getattr(env, "initial_state_distrib", None)
        if len(starts) == 1 and (declared is None or np.count_nonzero(declared) == 1):
            return dict.fromkeys(starts, 1.0), ()
        starts.update(_observed(trial.reset()) for _ in range(RANDOM_RESETS - SAME_RESETS))
    if declared is not None:
        states = values_of(env.observation_space)
        promised = {state: float(p) for state, p in zip(states, declared) if p > 0}
        tallies = [Tally("", starts[state], RANDOM_RESETS, p) for state, p in promised.items()]
        if starts.keys() <= promised.keys() and _first_unlikely(tallies) is None:
            return promised, ()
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
def _trial_copy(env: Environment) -> Iterator[Environment]:
    """Yield a copy to try out. The environment and the global generators stay as they were."""
    try:
        trial = copy.deepcopy(env, {id(env.P): env.P})
    except Exception as error:  # the user's objects may fail to be copied in any way
        raise InputError(
            f"It cannot be copied ({error!s:.80}). To take the table on trust, pass it by itself, "
            "as in MDP.from_gymnasium(env.get_wrapper_attr('P'), discount=…, start=…).",
        ) from None
    trial.unwrapped.render_mode = None
    numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield trial
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def _observed(opening: object) -> int:
    if not (isinstance(opening, tuple) and len(opening) == 2):
        raise InputError(
            f"An environment's reset must return (observation, info), not {opening!r:.80}.",
        )
    return int(opening[0])


def _stepped(trial: Environment, action: int) -> tuple[int, float, bool, bool]:
    answer = trial.step(action)
    try:
        observation, reward, terminated, truncated, _ = answer
        return int(observation), float(np.asarray(reward).item()), bool(terminated), bool(truncated)
    except TypeError, ValueError:
        raise InputError(
            "An environment's step must return (observation, reward, terminated, truncated, "
            f"info), with one number as the reward, not {answer!r:.80}.",
        ) from None


def _event(state: int, action: int, outcome: Outcome) -> str:
    return f"action {action} in state {state} gave {outcome}"


def _distributions(P: TransitionTable, state: int, actions: range) -> dict[int, Distribution]:
    """Return the distinct outcomes that can happen, for each action that a state has."""
    distributions: dict[int, Distribution] = {}
    for action in actions:
        for probability, next_state, reward, terminated in rows_of(P, state, action):
            distribution = distributions.setdefault(action, {})
            if probability > 0:
                outcome = Outcome(None if terminated else int(next_state), float(reward))
                outcome = _listed(outcome, distribution) or outcome
                distribution[outcome] = distribution.get(outcome, 0.0) + float(probability)
    return distributions


def _listed(happened: Outcome, distribution: Distribution) -> Outcome | None:
    """Return the outcome of a distribution that is the same but for rounding, if any is."""
    if happened in distribution:
        return happened
    for outcome in distribution:
        is_close = math.isclose(outcome.reward, happened.reward, rel_tol=REWARD_SLACK)
        if is_close and outcome.next_state == happened.next_state:
            return outcome
    return None


def _tallies(
    seen: Mapping[tuple[int, int], Counter[Outcome]],
    promised: Mapping[int, Mapping[int, Distribution]],
) -> Iterator[Tally]:
    """Yield a tally for each outcome, and a joint one for those alike in place and probability.

    The joint ones show a fault that all pairs share, where each pair is tried too seldom.
    """
    pooled: dict[tuple[int, float], Tally] = {}
    for (state, action), counts in seen.items():
        tries = counts.total()
        for place, (outcome, probability) in enumerate(promised[state][action].items()):
            what = _event(state, action, outcome)
            times = counts[outcome]
            yield Tally(what, times, tries, probability)
            empty = Tally(f"{what}, or another pair did the like,", 0, 0, probability)
            before = pooled.get((place, probability), empty)
            after = before._replace(times=before.times + times, tries=before.tries + tries)
            pooled[place, probability] = after
    yield from pooled.values()


def _first_unlikely(tallies: Sequence[Tally]) -> Tally | None:
    """Return the first tally that chance cannot explain, allowing for how many were looked at."""
    threshold = math.log(max(len(tallies), 1) / FALSE_ALARM)
    return next((tally for tally in tallies if tally.surprise() > threshold), None)
