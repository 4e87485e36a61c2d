"""What the plots need to know of a model's pairs, a policy and a result."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, Integers
from tabrl._core.labels import Labels


class PairsLike(Protocol):
    """The legal state-action pairs of a model, as ``mdp.pairs`` gives and describes them."""

    @property
    def states(self) -> Labels: ...
    @property
    def actions(self) -> Labels: ...
    @property
    def state(self) -> Indices: ...
    @property
    def action(self) -> Indices: ...
    @property
    def live(self) -> Flags: ...
    @property
    def ongoing(self) -> Flags: ...
    @property
    def terrain(self) -> Sequence[str]: ...
    @property
    def moves(self) -> Sequence[str]: ...
    def __len__(self) -> int: ...
    def index(self, state: UserLabel, action: UserLabel) -> int: ...
    def reduce(self, operation: np.ufunc, table: AnyArray) -> AnyArray: ...
    def first_best(self, table: AnyArray) -> Integers: ...
    def uniform_weights(self) -> Floats: ...


@runtime_checkable
class PolicyLike(Protocol):
    """A policy, as the probability of each of its pairs."""

    @property
    def pairs(self) -> PairsLike: ...
    @property
    def weights(self) -> Floats: ...


class IterationLike(Protocol):
    @property
    def change(self) -> float: ...


@runtime_checkable
class HasHistory(Protocol):
    """A solution or an evaluation. Entry 0 of its history is the starting point."""

    @property
    def history(self) -> Sequence[IterationLike]: ...
