"""A log's time column: numbers, or dates however they are spelt."""

import numpy as np
import polars as pl

from valuefit.core.errors import InputError
from valuefit.logs.cells import Cells

_CLOCKS = (
    "",
    " %H:%M",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M:%S%.f%#z",
    " %H:%M:%S%.f %#z",
    " %H:%M%#z",
)
_PLAIN_DAYS = ("%Y %m %d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%Y %B %d", "%d %B %y", "%A %d %B %Y", "%A %B %d %Y")
_MONTHS = ("%Y %m", "%m %Y", "%B %Y", "%Y %B")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_MOST_SPELLINGS = 12
_FORMAT_HINT = "--time-format (time_format=), such as %d/%m/%Y"


def readings(cells: Cells, name: str, time_format: str | None) -> list[np.ndarray]:
    """The column as numbers or `datetime64`: one reading, or two where day and month could be either way round."""
    column = cells.table.column(name)
    if column.dtype.is_temporal() or (column.dtype.is_integer() and "128" not in str(column.dtype)):
        cells.require(column, column.is_not_null().to_numpy(), "")
        dated = column.dtype in (pl.Date, pl.Datetime)
        return [(column.cast(pl.Datetime("us")) if dated else column.to_physical()).to_numpy()]
    if column.dtype != pl.String:
        return [cells.numbers(name)]
    text = column.str.strip_chars()
    if time_format is not None:
        try:
            found = [_parsed(text, time_format)]
        except pl.exceptions.PolarsError as error:
            raise InputError(f"Cannot read times as {time_format!r}: {error}") from None
        cells.require(column, ~np.isnat(found[0]), f"It does not fit the format {time_format!r}.")
        return found
    if not (whole := text.cast(pl.Int64, strict=False)).has_nulls():
        return [whole.to_numpy()]
    if np.isfinite(cells.parsed(column[:100])).mean() > 0.5:
        return [cells.numbers(name)]
    text = _evened(text)
    orders = (_DAY_FIRST, _MONTH_FIRST) if text.str.contains(r"^\d\d? \d\d? \d").any() else ((),)
    found = [_dates(text, (*days, *_PLAIN_DAYS)) for days in orders]
    best = max(found, key=lambda dates: int((~np.isnat(dates)).sum()))
    cells.require(column, ~np.isnat(best), f"It must be a number or a date. Give its spelling with {_FORMAT_HINT}.")
    return [dates for dates in found if not np.isnat(dates).any()]


def ambiguity(cells: Cells, name: str, first: np.ndarray, second: np.ndarray) -> InputError:
    """The error for two readings that order the rows differently."""
    reason = f"Day and month could be either way round, and the order of rows depends on it. Give {_FORMAT_HINT}."
    return cells.table.refusal(cells.table.column(name), int((first != second).argmax()), reason)


def _evened(text: pl.Series) -> pl.Series:
    """Dates with single spaces between their parts, so that few formats cover them."""
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace(" UTC$", "Z")
    for _ in range(3):
        text = text.str.replace(r"^([\w ]*\w)[-/.,]+ ?", "$1 ")
    return text.str.replace_all(r"\s+", " ").str.strip_chars()


def _parsed(text: pl.Series, spelling: str) -> np.ndarray:
    dates = text.str.to_datetime(spelling, time_unit="us", strict=False).cast(pl.Datetime("us")).to_numpy()
    # %Y takes a year of two digits too, which belongs to another format.
    return np.where(dates < np.datetime64("1000-01-01"), np.datetime64("NaT", "us"), dates)


def _dates(text: pl.Series, days: tuple[str, ...]) -> np.ndarray:
    """NaT where a cell has no known spelling. A column may mix spellings, as when midnight is left out."""
    spellings = [(day + clock, "") for day in days for clock in _CLOCKS]
    spellings += [(f"%d {month}", "1 ") for month in _MONTHS]
    spellings += [("%F" + clock, "1970-01-01 ") for clock in _CLOCKS[1:5]]
    dates, left = np.full(len(text), np.datetime64("NaT", "us")), np.flatnonzero(text.is_not_null())
    for _ in range(_MOST_SPELLINGS):
        cells = text.gather(left)
        fitting = (each for each in spellings if not np.isnat(_parsed(each[1] + cells[:1], each[0])).any())
        if not len(left) or (found := next(fitting, None)) is None:
            break
        dates[left] = _parsed(found[1] + cells, found[0])
        left = left[np.isnat(dates[left])]
    return dates
