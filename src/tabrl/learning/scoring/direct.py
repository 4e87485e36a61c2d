"""Scoring a policy function on a compiled simulator: one loop, with no table, on all cores.

It gives the driver's numbers exactly. It explains no fault, but leaves that policy to the driver,
which calls it in Python.
"""

import functools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import NamedTuple

import numba
import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels
from tabrl._core.resources import in_threads, thread_count
from tabrl._core.waiting import call_aside
from tabrl._jit.decorators import Function
from tabrl._jit.features import GENERATOR_WORDS, load_generator, store_generator
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl._jit.user_code import compile_user_class, compiled_once
from tabrl.errors import InputError
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.scoring.driven import task_of
from tabrl.learning.scoring.plan import LEGS, Edges, Plan, Played
from tabrl.learning.scoring.rule import FAULT, Arguments, Rule, chooser, in_one_type
from tabrl.learning.scoring.streams import Stream, Words, move_to
from tabrl.learning.sources.user_functions import State, TypedSimulator
from tabrl.learning.transition import faded

SHARES_PER_THREAD = 16  # so that all threads finish at about the same time
# The compiled function must answer as Python's does, in so many steps at so many points of a grid.
# More would delay every call.
TRIAL_STEPS = 100
TRIAL_POINTS = 8


@compile_user_class
class Share(NamedTuple):
    """Some episodes at one point of the grid."""

    arguments: Arguments
    discount: float
    edges: Edges
    keys: Words  # (episodes,)
    totals: Floats  # (episodes, LEGS) to fill in
    generator: Integers  # as `store_generator` writes it
    stream: Words  # its state
    stop: Flags  # (1,) set when no one waits for the answer any longer


class Direct:
    """One function at some values of its parameters. Raises if it cannot be compiled."""

    def __init__(self, plan: Plan, config: RunConfig, policies: Sequence[UserInput]) -> None:
        source = task_of(config)
        rules = [Rule.of(policy) for policy in policies]
        if isinstance(policies[0](source.example()), Mapping):
            raise InputError("It returns probabilities.")
        self._plan = plan
        self._discount = config.discount
        self._edges = plan.edges(config.episode_limit)
        self._actions: Labels = source.actions
        self._simulator: TypedSimulator = source.typed()
        self._arguments = in_one_type([rule.arguments for rule in rules], self._actions)
        self._stop = np.zeros(1, np.bool_)
        kinds = numba.typeof(source.example()), numba.typeof(self._arguments[0])
        self._choose, self._loop = compiled_once(
            _compile, self._simulator, rules[0].function, self._actions, kinds
        )
        # With no episodes, to compile here rather than in a thread, where Ctrl-C is not heard.
        self._play(0, slice(0), np.zeros((0, LEGS)))
        stride = math.ceil(len(policies) / TRIAL_POINTS)
        for policy, arguments in zip(policies[::stride], self._arguments[::stride]):
            call_aside(functools.partial(self._try, policy, arguments))

    def _try(self, policy: Function, arguments: Arguments) -> None:
        """Raise if compiling has changed the answers, as it does where 64 bits overflow."""
        reset, step, legal = self._simulator
        rng = np.random.default_rng(0)
        state = reset(rng)
        for _ in range(min(TRIAL_STEPS, self._edges[-1])):
            action = self._choose(state, arguments)
            meant = self._actions.find(policy(state))
            if action != meant and meant >= 0 and legal(state, meant):
                raise InputError(f"Compiled, it gives another answer for state {state!r}.")
            if action == FAULT:
                return
            state, _, terminated = step(state, action, rng)
            if terminated:
                state = reset(rng)

    def play(self, report: Callable[[float], None]) -> list[Played | None]:
        """Return the episodes at each point, or None where there was a fault."""
        points = len(self._arguments)
        episodes = self._plan.episodes
        pieces = min(math.ceil(SHARES_PER_THREAD * thread_count(None) / points), episodes)
        cuts = [episodes * piece // pieces for piece in range(pieces + 1)]
        totals = np.zeros((points, episodes, LEGS))
        ended = np.zeros((points, pieces), np.int64)
        caller = threading.current_thread()

        def play_share(point: int, piece: int) -> None:
            share = slice(cuts[piece], cuts[piece + 1])
            try:
                if FAULT not in ended[point]:
                    ended[point, piece] = self._play(point, share, totals[point, share])
            except Exception:  # from the user's code
                ended[point, piece] = FAULT

        def heed_stop() -> None:
            if self._stop[0]:
                raise CancelledError

        def work(number: int) -> None:
            """The user's code may never return, so it runs aside."""
            try:
                call_aside(functools.partial(play_share, *divmod(number, pieces)), heed_stop)
                if threading.current_thread() is caller:
                    report(number / ended.size)
            except CancelledError:
                pass
            except BaseException:
                self._stop[0] = True
                raise

        try:
            in_threads(work, range(ended.size))
        finally:
            self._stop[0] = True
        return [
            None if FAULT in counts else Played(own, episodes - int(counts.sum()), not counts.any())
            for own, counts in zip(totals, ended)
        ]

    def _play(self, point: int, episodes: slice, totals: Floats) -> int:
        keys = self._plan.keys
        stream = Stream(keys[0])
        generator = np.zeros(GENERATOR_WORDS, np.int64)
        store_generator(stream.generator, generator)
        share = Share(
            arguments=self._arguments[point],
            discount=self._discount,
            edges=self._edges,
            keys=keys[episodes],
            totals=totals,
            generator=generator,
            stream=stream.state,
            stop=self._stop,
        )
        return int(self._loop(share))


def _compile(
    simulator: TypedSimulator, function: Function, actions: Labels, kinds: UserInput
) -> tuple[Function, Function]:
    """Return a policy function's ``chooser``, and a loop that has it and a simulator inside."""
    reset, step, legal = simulator
    choose = chooser(function, actions, legal, *kinds)

    @kernel(cached=False, _nrt=False, locals={"address": numba.types.CPointer(numba.int64)})
    def loop(share: Share) -> int:
        """Return how many of the episodes terminated, or ``FAULT``."""
        address = share.generator.ctypes
        rng = load_generator(address)
        ended = 0
        for episode in range(U(len(share.keys))):
            key = share.keys[episode]
            move_to(share.stream, key, 0)
            state: State = reset(rng)
            weight = 1.0
            terminated = False
            for leg in range(LEGS):
                total = 0.0
                time = share.edges[leg]
                end = share.edges[leg + 1]
                while time < end and not terminated:
                    action = choose(state, share.arguments)
                    if action == FAULT or share.stop[0]:
                        return FAULT
                    state, reward, terminated = step(state, action, rng)
                    total += weight * reward
                    weight = faded(weight, share.discount)
                    time += 1
                    move_to(share.stream, key, time)
                if not math.isfinite(total):
                    return FAULT
                share.totals[episode, leg] = total
            ended += terminated
        return ended

    return choose, loop
