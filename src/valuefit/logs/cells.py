"""What a column's cells mean: numbers, flags or labels. A cell that could mean two things is refused."""

import functools
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import labels
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.logs.tables import Table, blank, unguarded

_TRUE, _FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
_NO_VALUE = r"(?i)^(n/?a|<na>|[+-]?nan|null|[+-]?inf(inity)?|#.*|\?|-|\.)$"
"""Among numbers these mean that one is missing. Among words they are labels."""
_NUMBER_WITH_UNIT = r"^[-+−($€£]*\s?\d[\d.,'\s]*[^\d]{0,8}$"
_FEW_LABELS = 20
_SAMPLED_ROWS = 1000
_OTHER_MARK = {".": ",", ",": "."}
_MISSING = "Fill it in, or remove the episode."


def _written_with(mark: str) -> str:
    """The pattern of a number with this decimal mark, and perhaps with its thousands set apart."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}\s'’]\d{{3}})+)"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _marks_shown(text: pl.Series) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    point, comma = (text.str.contains(_written_with(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


class Cells:
    """Reads a table's columns. `optional` marks rows whose cell is never used, and so may be anything."""

    def __init__(self, table: Table, decimal: str | None = None) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
        self.table, self.decimal = table, decimal

    def numbers(self, name: str, optional: Flags | None = None) -> Floats:
        cells = self.table.column(name)
        values = self.parsed(cells)
        self.require(cells, np.isfinite(values), "It must be a finite number, with no unit or word.", optional)
        return values

    def flags(self, name: str) -> Flags:
        cells = self.table.column(name)
        values = self.parsed(cells)
        if cells.dtype == pl.String and np.isnan(values).any():
            words = cells.str.strip_chars().str.to_lowercase().fill_null("")
            values = np.select([words.is_in(_TRUE).to_numpy(), words.is_in(_FALSE).to_numpy()], [1, 0], values)
        self.require(cells, (values == 0) | (values == 1), "It must be 1 or 0, true or false, or yes or no.")
        return values == 1

    def labels(self, name: str, optional: Flags | None = None) -> tuple[Ints, list[Any]]:
        """Each cell's place in a sorted list of labels, or −1 where it is optional and missing."""
        cells = self.table.column(name)
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            raise InputError(f"{self.table.source}: {name} holds {cells.dtype}, not numbers or text.")
        distinct = cells.drop_nulls().unique().sort()
        meanings = self.meanings(distinct)
        known = labels.distinct(meanings)
        place = {label: number for number, label in enumerate(known)}
        numbers = [place.get(meaning, -1) for meaning in meanings.tolist()]
        codes = np.full(len(cells), -1)
        if numbers:
            codes = cells.replace_strict(distinct, numbers, default=-1, return_dtype=pl.Int64).to_numpy(writable=True)
        self.require(cells, codes >= 0, _MISSING, optional)
        return codes, known

    def meanings(self, cells: pl.Series) -> np.ndarray:
        """The label that each of some different cells stands for, or None. `7.0` is 7, but `007` is text."""
        if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
            return np.array(cells.to_list(), dtype=object)
        found = np.full(len(cells), None)
        values = self.parsed(cells)
        numeric = np.isfinite(values)
        if not cells.dtype.is_numeric():
            text = self._trimmed(cells.cast(pl.String))
            absent = (text == "").to_numpy()
            if (numeric | absent | (marked := text.str.contains(_NO_VALUE).to_numpy())).all() and numeric.any():
                absent = absent | marked
            found[~absent] = text.to_numpy()[~absent]
            # A frame says itself what is text. Long identifiers would lose digits as floats.
            if self.table.separator is None or text.str.contains(r"^0\d|^\d{16,}$").any():
                return found
        whole = numeric & (values == np.round(values)) & (np.abs(values) < 2**53)
        found[numeric] = values[numeric].tolist()
        found[whole] = values[whole].astype(np.int64).tolist()
        return found

    def are_quantities(self, name: str) -> bool:
        """Whether a state's column is numbers. Numbers with a stray word among them are not taken for labels."""
        cells = self.table.column(name)
        if cells.dtype != pl.String:
            return cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        numeric = np.isfinite(values := self.parsed(cells))
        if numeric.all() or (numeric | blank(cells).to_numpy()).all():
            whole = cells.filter(numeric & (values == np.round(values)))
            return not whole.str.contains(r"^\s*0\d+\s*$").any()
        text = cells.str.strip_chars()
        resembling = numeric | text.str.contains(_NUMBER_WITH_UNIT).fill_null(False).to_numpy()
        many = text.filter(resembling).n_unique() > _FEW_LABELS or (values[numeric] % 1 != 0).any()
        if many and resembling.mean() > 0.5:
            remedy = "It must be a plain number. If this column holds labels, name it in --categorical (categorical=)."
            self.require(cells, numeric, remedy)
        return False

    def parsed(self, cells: pl.Series) -> Floats:
        """Cells as floats, with NaN for whatever is not a number."""
        if cells.dtype != pl.String:
            numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
            return cells.cast(pl.Float64).to_numpy() if numeric else np.full(len(cells), np.nan)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count() and (self.decimal or self._usual_mark) == ".":
            return values.to_numpy()
        text = cells.str.strip_chars().str.replace("−", "-", literal=True)
        mark = self.decimal or self._mark_of(text)
        digits = text.str.replace_all(rf"[{_OTHER_MARK[mark]}\s'’]", "").str.replace(",", ".", literal=True)
        sound = text.str.contains(_written_with(mark)).fill_null(False).to_numpy()
        return np.where(sound, digits.cast(pl.Float64, strict=False).to_numpy(), np.nan)

    def require(self, cells: pl.Series, sound: Flags, reason: str, optional: Flags | None = None) -> None:
        """Refuse the first cell that is not sound."""
        if not (sound := sound if optional is None else sound | optional).all():
            first, others = int(sound.argmin()), int((~sound).sum()) - 1
            reason = _MISSING if blank(cells[first : first + 1])[0] else reason
            raise self.table.refusal(cells, first, reason + f" So are {others:,} more." * bool(others))

    def _trimmed(self, text: pl.Series) -> pl.Series:
        """Without the spaces around them, unless those are part of a picture of fixed width, such as a board."""
        trimmed = text.str.strip_chars()
        if text.str.len_chars().n_unique() == 1 and trimmed.n_unique() < text.n_unique():
            return text
        return trimmed if self.table.separator is None else unguarded(trimmed)

    @functools.cached_property
    def _marks_in_table(self) -> set[str]:
        sample = [cells[:_SAMPLED_ROWS] for cells in self.table.columns if cells.dtype == pl.String]
        return _marks_shown(pl.concat(sample).str.strip_chars())

    @functools.cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark of the table as a whole, if that is plain."""
        if self.table.separator in (None, ",") and "," not in self._marks_in_table:
            return "."
        return next(iter(self._marks_in_table)) if len(self._marks_in_table) == 1 else None

    def _mark_of(self, text: pl.Series) -> str:
        if shown := _marks_shown(text):
            return max(shown)  # with both, the cells with a comma are refused
        doubtful = text.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$").fill_null(False)
        if len(self._marks_in_table) == 1:
            return next(iter(self._marks_in_table))
        if not doubtful.any() or (self.table.separator != ";" and not text.filter(doubtful).str.contains(",").any()):
            return "."
        cell, cells = text.filter(doubtful)[0], self.table.column(text.name)
        row = cells.str.contains(cell, literal=True).arg_max() or 0
        reason = "The mark may set apart decimals or thousands. Give the decimal mark with --decimal (decimal=)."
        raise self.table.refusal(cells, row, reason)
