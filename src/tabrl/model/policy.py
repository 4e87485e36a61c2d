"""Policies."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.model.pairs import Pairs
from tabrl.summary import Printable


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Printable, Mapping[Any, Any]):
    """A mapping from each live state to its action or, for a stochastic policy, to ``{action: probability}``.

    A terminal state gives ``None``. Exactly one of ``choice`` and ``mix`` is set.
    """

    pairs: Pairs
    choice: Indices | None = None  # (states,) the pair that each live state takes; anything at terminal states
    mix: Floats | None = None  # (pairs,) probabilities

    @functools.cached_property
    def weights(self) -> Floats:
        """(pairs,) the probability of each pair's action in its state."""
        if self.mix is not None:
            return self.mix
        assert self.choice is not None
        weights = np.zeros(len(self.pairs))
        weights[self.choice[self.pairs.live]] = 1
        return weights

    def __getitem__(self, state: Any) -> Any:
        pairs = self.pairs
        s = pairs.states.index(state)
        own = range(pairs.first[s], pairs.first[s + 1])
        if not own:
            return None
        if self.choice is not None:
            return pairs.actions[pairs.action[self.choice[s]]]
        return {pairs.actions[pairs.action[i]]: float(self.weights[i]) for i in own if self.weights[i] > 0}

    def __iter__(self) -> Iterator[Any]:
        return (self.pairs.states[s] for s in np.flatnonzero(self.pairs.live))

    def __len__(self) -> int:
        return int(self.pairs.live.sum())
