"""Tile coding (Sutton & Barto, section 9.5.4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Floats, Indices
from valuefit.core.errors import InputError
from valuefit.core.jit.lanes import load_some, store, truncated
from valuefit.core.jit.parts import Size
from valuefit.features.ranges import BoxEncoder, Ranged, per_column
from valuefit.features.row import Row

_LANES = 8
_MOST_ACTIVE = 2**16
_MOST_A_SIDE = 2**20
_GOLDEN = (math.sqrt(5) - 1) / 2
"""Each further group that uses a column is shifted by this much of an offset, so that no two cut it alike."""


class TileEncoder(BoxEncoder):
    """An index is `start` + Σ cell × stride over a group's columns. A term is one column of one group.

    `offset` and `stride` have `tilings` entries for each term. With hashing, strides are random, the sum wraps
    at 2³², and its high bits pick one of `hashed` features.
    """

    tilings: Size
    terms: Size
    hashed: Size
    column: Indices
    first_active: Indices
    tiles: Floats
    offset: Floats
    stride: Indices
    start: Indices

    def encode(self, row: Row) -> bool:
        index, tilings = row.index, self.tilings
        in_lanes = tilings % _LANES == 0
        for k in range(0, row.count if in_lanes else 0, _LANES):
            store(index, k, load_some(self.start, k, _LANES))
        for k in range(0 if in_lanes else row.count):
            index[k] = self.start[k]
        for term in range(self.terms):
            position = self.clipped(row, self.column[term]) * self.tiles[term]  # type: ignore[arg-type]
            first = self.first_active[term] if row.count > tilings else 0
            for t in range(0, tilings if in_lanes else 0, _LANES):
                cells = truncated(position + load_some(self.offset, term * tilings + t, _LANES))
                moves = cells * load_some(self.stride, term * tilings + t, _LANES)
                store(index, first + t, load_some(index, first + t, _LANES) + moves)
            for t in range(0 if in_lanes else tilings):
                cell = np.int32(position + self.offset[term * tilings + t])
                index[first + t] += cell * self.stride[term * tilings + t]
        if self.hashed:
            for k in range(row.count):
                index[k] = np.int64(index[k]) * self.hashed >> 32
        return True


@dataclass(eq=False, repr=False)
class Tiles(Ranged):
    """`tilings` overlapping grids of `tiles` cells a side, offset by (1, 3, 5, ...) / `tilings` of a cell.

    `groups` lists the sets of columns that get grids of their own; the default is all columns together.
    `tiles` is one number, one for each column, or a row of those for each group. `size` hashes the tiles into
    that many features. A state past the range counts as on its edge. Each value of a discrete column is a cell
    of its own, if they are labels or no more than `tiles`.
    """

    sparse = True
    binary = True

    tilings: int = 8
    tiles: ArrayLike = 8
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    size: int | None = None
    groups: Sequence[Sequence[int]] | None = None

    def _fit(self, sample: Floats | None) -> None:
        self._fit_ranges(sample)
        space = self.states_
        self.groups_ = self._checked_groups(self.groups)
        tiles = self._checked_tiles()
        values = space.high - space.low + 1
        labelled = np.array([known is not None for known in space.labels or [None] * space.dimension])
        whole_range = (self.low_ == space.low) & (self.high_ == space.high)
        self.exact_ = space.discrete & (labelled | (whole_range & (values <= tiles.min(axis=0))))
        self.tiles_ = np.where(self.exact_, values, tiles).astype(np.int64)
        self.low_ = np.where(self.exact_, space.low - 0.5, self.low_)
        self.high_ = np.where(self.exact_, space.high + 0.5, self.high_)
        self._measure()

    def _measure(self) -> None:
        tilings = checks.whole("tilings", self.tilings)
        if (
            len(self._checked_groups(self.groups_)) != len(self.tiles_)
            or not 0 < self.tiles_.min() <= self.tiles_.max() < 2**30
        ):
            raise InputError("Tiles need a count of cells for each group and column.")
        self.width_ = tilings * len(self.groups_)
        if self.width_ > _MOST_ACTIVE:
            raise InputError(f"Tiles can have {_MOST_ACTIVE:,} tilings over all groups, not {self.width_:,}.")
        unhashed = tilings * sum(math.prod(self._sides(number)) for number in range(len(self.groups_)))
        self.size_ = unhashed if self.size is None else checks.whole("size", self.size)
        checks.fits_in_memory("The number of tiles", self.size_, "Hash them with size=, or use groups=.")

    def _checked_tiles(self) -> Floats:
        """A row for each group, with a count for each column."""
        given, groups = checks.finite("tiles", self.tiles), len(self.groups_)
        if given.ndim == 2 and len(given) != groups:
            raise InputError(f"tiles has {len(given)} rows, but there are {groups} groups.")
        rows = given if given.ndim == 2 else [given] * groups
        tiles = np.array([per_column("tiles", row, self.states_.dimension) for row in rows])
        if ((tiles < 1) | (tiles > _MOST_A_SIDE) | (tiles != np.floor(tiles))).any():
            raise InputError(f"tiles must be whole numbers from 1 to {_MOST_A_SIDE:,}, not {self.tiles}.")
        return tiles

    def _checked_groups(self, given: Sequence[Sequence[int]] | None) -> list[list[int]]:
        dimension = self.states_.dimension
        try:
            groups = [list(range(dimension))] if given is None else [list(each) for each in given]
            valid = groups and all(each and set(each) <= set(range(dimension)) for each in groups)
        except TypeError:
            valid = False
        if not valid:
            raise InputError(f"groups must be lists of columns from 0 to {dimension - 1}, not {given}.")
        return [[int(column) for column in group] for group in groups]

    def _sides(self, number: int) -> list[int]:
        """An offset grid needs one more cell to cover the range."""
        return [int(self.tiles_[number, j] + (self.tilings > 1 and not self.exact_[j])) for j in self.groups_[number]]

    def encoder(self) -> TileEncoder:
        tilings = int(self.tilings)
        lanes, terms, starts, start = np.arange(tilings), [], [], 0
        uses = [0] * self.states_.dimension
        for number, group in enumerate(self.groups_):
            sides = self._sides(number)
            for place, j in enumerate(group):
                phase, uses[j] = uses[j] * _GOLDEN % 1, uses[j] + 1
                offset = ((2 * place + 1) * lanes % tilings + phase) / tilings * (tilings > 1 and not self.exact_[j])
                terms.append(
                    (j, number * tilings, self.tiles_[number, j], offset, math.prod(sides[place + 1 :]) % 2**32)
                )
            starts.append(start % 2**32 + lanes * (math.prod(sides) % 2**32))
            start += tilings * math.prod(sides)
        column, first_active, tiles, offsets, strides = zip(*terms, strict=True)
        stride, start_of = np.repeat(strides, tilings), np.concatenate(starts)
        if self.size is not None:
            stride, start_of = np.split(_scrambled(len(stride) + len(start_of)), [len(stride)])
        return TileEncoder(
            **self._box(),
            tilings=tilings,
            terms=len(terms),
            hashed=self.size or 0,
            column=np.array(column, dtype=np.uint32),
            first_active=np.array(first_active, dtype=np.uint32),
            tiles=np.array(tiles, dtype=np.float64),
            offset=np.concatenate(offsets),
            stride=stride.astype(np.uint32),
            start=start_of.astype(np.uint32),
        )


def _scrambled(count: int) -> np.ndarray:
    """Odd 32-bit numbers that look random. Saved models depend on them, so they must never change."""
    numbers = np.arange(1, count + 1, dtype=np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        numbers = numbers * np.uint32(multiplier)
        numbers ^= numbers >> 15
    return numbers | 1
