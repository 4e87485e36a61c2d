"""Recorded episodes, to feed two learners the same transitions, and plain references for them."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import tabrl
from tabrl._core.labels import Labels

STATES = 4
ACTIONS = 2
GAMMA = 0.9


class Move(NamedTuple):
    s: int
    a: int
    r: float
    next: int
    ends: bool


class Case(NamedTuple):
    """Episodes that revisit states and loop, with starting values and two policies."""

    episodes: list
    v: np.ndarray
    q: np.ndarray
    pi: np.ndarray
    b: np.ndarray

    @property
    def log(self):
        moves = [move for episode in self.episodes for move in episode]
        s, a, r, following, ends = map(np.array, zip(*moves))
        return tabrl.Log.from_codes(
            Labels(range(STATES)),
            Labels(range(ACTIONS)),
            state=s,
            action=a,
            reward=r,
            next_state=following,
            terminated=ends,
            first_row=np.cumsum([0, *map(len, self.episodes)]),
            behavior_prob=self.b[s, a],
        )

    def replay(self, method, discount=GAMMA, **options):
        options = {"passes": 1, "seed": 0} | options
        return tabrl.learn(self.log, method, discount=discount, **options)


def make_case(seed, *, cuts=True, longest=12):
    """The first episode shows every pair, so that all are legal."""
    rng = np.random.default_rng(seed)
    visits = [[divmod(i, ACTIONS) for i in rng.permutation(STATES * ACTIONS)]]
    visits += [
        rng.integers((STATES, ACTIONS), size=(rng.integers(1, longest), 2)).tolist()
        for _ in range(5)
    ]
    episodes = []
    for pairs in visits:
        following = [s for s, _ in pairs[1:]] + [int(rng.integers(STATES))]
        ends = not cuts or rng.random() < 0.5
        moves = [Move(s, a, rng.normal(), n, False) for (s, a), n in zip(pairs, following)]
        episodes.append([*moves[:-1], moves[-1]._replace(ends=ends)])
    pi, b = rng.dirichlet([4] * ACTIONS, (2, STATES))
    return Case(episodes, rng.normal(size=STATES), rng.normal(size=(STATES, ACTIONS)), pi, b)


seeds = st.integers(0, 10**6)
cases = seeds.map(make_case)
ended_cases = seeds.map(lambda seed: make_case(seed, cuts=False))


def returns(episode, gamma=GAMMA, tail=0.0):
    """Return each step's return. A cut episode bootstraps from ``tail``."""
    G = 0.0 if episode[-1].ends else tail
    result = []
    for move in reversed(episode):
        G = move.r + gamma * G
        result.insert(0, G)
    return result


def close(a, b, tolerance=1e-12):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
