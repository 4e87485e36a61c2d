"""Tile coding (Sutton and Barto, section 9.5.4), in integers and in bounded memory.

A variable becomes a whole number ``q`` of ``UNITS`` to a tile. In tiling ``k`` its coordinate is
``(q + offset) // UNITS``, and the tile's number is the top bits of ``Σ multiplier · coordinate``,
taken modulo 2³². Where a tiling's tiles all fit in its share of the features, the multipliers count
them off, with no collision. Elsewhere they are odd and arbitrary, and so hash them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import AnyArray, Floats, Indices, frozen
from tabrl._core.validation import check_bounds, check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import TILE_BITS, U, find_tiles
from tabrl.errors import InputError
from tabrl.io.archive.checks import check_array, require
from tabrl.learning.approximation.encoding import (
    Basis,
    BinaryRows,
    Coder,
    Lanes,
    Rows,
    ScaledEncoding,
)
from tabrl.learning.approximation.variables import (
    Bounds,
    StateSpace,
    points_of,
    variables_of,
)

UNITS = 2**TILE_BITS
FARTHEST = 2.0**30  # in units, so that no sum leaves 32 bits
MOST_TILINGS = 256
MOST_TILES = 2**17  # across a range, so that it stays within FARTHEST
MOST_FEATURES = 2**26
SCALE = np.dtype([("low", "f8"), ("units", "f8"), ("least", "f8"), ("most", "f8")])


@dataclass(frozen=True, repr=False)
class Tiles(Basis):
    """Tile coding: overlapping grids, each with one feature for each of its cells.

    One tiling is state aggregation. A step costs only its active tiles. A value beyond a declared
    bound counts as on it. A variable with no bounds gets twice the range that random play shows,
    and its tiles go on past that range.

    Args:
        tilings: How many grids, each shifted from the last by odd multiples of a fraction of a
            tile. At most 256.
        tiles: How many tiles span each variable's range. No tile is narrower than one integer.
        variables: The most variables in one grid. If a state has more, each grid takes another
            choice of them, which learns far sooner. By default each takes all.
        bounds: ``(low, high)`` for each variable, in place of the source's.
        size: The most features. Tiles that do not fit are hashed, so that some share a weight.

    Raises:
        InputError: A setting is out of range.
    """

    tilings: int = 8
    tiles: int = 8
    _: KW_ONLY
    variables: int | None = None
    bounds: Bounds | None = None
    size: int = 2**17

    def __post_init__(self) -> None:
        tilings = check_count("tilings", self.tilings, high=MOST_TILINGS)
        check_count("tiles", self.tiles, high=MOST_TILES)
        check_count("size", self.size, 2 * tilings, MOST_FEATURES)
        if self.variables is not None:
            check_count("variables", self.variables)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", check_bounds(self.bounds))

    def fitted_to(self, space: StateSpace) -> TileCoding:
        """Return these tilings, laid over a source's states."""
        variables = variables_of(space, self.bounds)
        tilings = int(self.tilings)
        has_own_tiles = variables.is_integer & (variables.width <= self.tiles)
        tiles = np.where(has_own_tiles, np.ceil(variables.width), self.tiles)
        scales = np.zeros(len(variables), SCALE)
        scales["low"] = variables.low
        scales["units"] = UNITS * np.where(has_own_tiles, 1, tiles / variables.width)
        scales["least"] = np.where(variables.is_bounded, 0, -FARTHEST)
        scales["most"] = np.where(variables.is_bounded, tiles * UNITS - 1, FARTHEST)

        # Shifting by (1, 3, 5, …) avoids the streaks that equal shifts leave along the diagonal.
        shifts = np.outer(2 * np.arange(len(variables)) + 1, np.arange(tilings)) % tilings
        offsets = shifts * UNITS // tilings * ~has_own_tiles[:, None]
        cells = np.where(variables.is_bounded[:, None], tiles[:, None] + (offsets > 0), np.inf)

        bits = (int(self.size) // tilings).bit_length() - 1
        multipliers, sizes = _numbering(cells, self._choices(len(variables)), bits)
        return TileCoding(
            variables=variables,
            scales=scales,
            offsets=offsets.astype(np.uint32),
            multipliers=multipliers,
            first=np.cumsum([0, *sizes]).astype(np.uint32),
            shift=32 - bits,
        )

    def _choices(self, count: int) -> list[list[int]]:
        """Return each tiling's variables. All are used about equally, and in varied company."""
        each = min(count, int(self.variables or count))
        if each * self.tilings < count:
            raise InputError(
                f"{self.tilings} tilings of {each} variables cannot cover the {count:,} of a "
                "state. Give Tiles more tilings, or give features as a function of the state."
            )
        rng = np.random.default_rng(0)
        uses = np.zeros(count)
        choices = []
        for _ in range(int(self.tilings)):
            chosen = np.lexsort((rng.random(count), uses))[:each]
            uses[chosen] += 1
            choices.append(sorted(chosen.tolist()))
        return choices


def _numbering(cells: Floats, choices: list[list[int]], bits: int) -> tuple[Indices, list[int]]:
    """Return (variables, tilings) the multipliers, and how many features each tiling has."""
    rng = np.random.default_rng(0)
    multipliers = np.zeros(cells.shape, np.uint32)
    sizes = []
    for tiling, chosen in enumerate(choices):
        counts = cells[chosen, tiling].tolist()
        if math.prod(counts) <= 2**bits:
            strides = np.cumprod([1, *counts[:0:-1]])[::-1].astype(np.uint64)
            multipliers[chosen, tiling] = strides << np.uint64(32 - bits)
            sizes.append(int(math.prod(counts)))
        else:
            multipliers[chosen, tiling] = rng.integers(2**32, size=len(chosen)) | 1
            sizes.append(2**bits)
    return multipliers, sizes


@dataclass(frozen=True, eq=False)
class TileCoding(ScaledEncoding):
    """Tilings over the variables of one source."""

    scales: AnyArray  # (variables,) SCALE
    offsets: Indices  # (variables, tilings) in units
    multipliers: Indices  # (variables, tilings); 0 where a tiling leaves a variable out
    first: Indices  # (tilings + 1,) each one's first feature
    shift: int  # the bits of a sum that are dropped

    def check_loaded(self) -> None:
        """Require that no state can lead to a feature outside its tiling."""
        count, tilings = self.offsets.shape
        fault = "the tilings are misshapen"
        require(0 < tilings <= MOST_TILINGS and len(self.variables) == count, fault)
        require(self.scales.dtype == SCALE and self.scales.shape == (count,), fault)
        require(self.offsets.dtype == self.multipliers.dtype == np.uint32, fault)
        require(self.multipliers.shape == (count, tilings), fault)
        require(type(self.shift) is int and 0 < self.shift < 32, fault)
        check_array(self.first, "first", np.uint32, tilings + 1, high=MOST_FEATURES)
        least = self.scales["least"]
        most = self.scales["most"]
        require(((least >= -FARTHEST) & (least <= most) & (most <= FARTHEST)).all(), fault)
        require(np.isfinite([self.scales["low"], self.scales["units"]]).all(), fault)

        last_cells = (most[:, None] + self.offsets) // UNITS
        largest_sums = (last_cells * self.multipliers).sum(axis=0)
        may_be_negative = (self.multipliers[least < 0] > 0).any(axis=0)
        largest_sums[may_be_negative] = np.inf
        last_tiles = np.minimum(largest_sums, 2**32 - 1) // 2**self.shift
        require((last_tiles < np.diff(self.first.astype(np.int64))).all(), fault)

    @property
    def size(self) -> int:  # type: ignore[override]
        return int(self.first[-1])

    @property
    def squared_norm(self) -> float:  # type: ignore[override]
        return float(len(self._lanes))

    @functools.cached_property
    def _lanes(self) -> Lanes:
        return ((),) * self.offsets.shape[1]

    def rows(self, states: Sequence[UserLabel]) -> Rows:
        scales = self.scales
        with np.errstate(over="ignore"):
            units = (points_of(states, len(scales)) - scales["low"]) * scales["units"]
        whole = np.floor(units.clip(scales["least"], scales["most"])).astype(np.int32)
        index = np.empty((len(states), len(self._lanes)), np.uint32)
        lanes = self._lanes
        find_tiles(index, whole, self.offsets, self.multipliers, self.first, self.shift, (), lanes)
        return BinaryRows(index, self._lanes)

    def overlaps(self) -> bool:
        return len(self._lanes) > 1

    def unit_weights(self) -> Floats:
        return np.full(self.size, 1 / self.squared_norm)

    def coder(self) -> Coder:
        return TileCoder(
            scales=frozen(self.scales),
            offsets=frozen(np.ascontiguousarray(self.offsets)),
            multipliers=frozen(np.ascontiguousarray(self.multipliers)),
            first=frozen(self.first),
            shift=self.shift,
            axes=((),) * len(self.scales),
            lanes=self._lanes,
            whole=np.zeros((1, len(self.scales)), np.int32),
        )


@compiled
class TileCoder(NamedTuple):
    """`TileCoding.rows` for one state at a time."""

    scales: AnyArray
    offsets: Indices
    multipliers: Indices
    first: Indices
    shift: int
    axes: Lanes  # one for each variable
    lanes: Lanes  # one for each tiling
    whole: AnyArray  # (variables,) room for the state in units

    def encode(self, point: Floats, index: Indices, value: Floats) -> None:
        for j in range(U(len(self.axes))):
            scale = self.scales[j]
            units = (point[j] - scale.low) * scale.units
            units = units if units > scale.least else scale.least
            units = units if units < scale.most else scale.most
            self.whole[j] = math.floor(units)
        offsets = self.offsets
        multipliers = self.multipliers
        whole = self.whole
        find_tiles(
            index, whole, offsets, multipliers, self.first, self.shift, self.axes, self.lanes
        )
