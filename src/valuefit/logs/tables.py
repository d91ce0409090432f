"""From a file or a data frame to named columns, each cell with the row that its user would look for."""

import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import files
from valuefit.core.arrays import Ints
from valuefit.core.errors import InputError, unknown

MOST_BYTES = 2**32
"""The most text that one file may hold, once unpacked."""
MOST_CELLS = 2**29
"""The most that one Parquet file may hold."""
_MOST_COLUMNS, _MOST_UNWRITTEN_CELLS = 20_000, 2**24
_LINES_ABOVE_HEADER = 30
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 20, 4096
_PARQUET = (".parquet", ".pq")
_TOO_MANY_CELLS = 3
# A few bytes can stand for any number of rows, so the footer is read first.
_DECODE_PARQUET = f"""
import sys, polars as pl
frame = pl.scan_parquet(sys.stdin.buffer.read())
if (cells := frame.select(pl.len()).collect().item() * len(frame.collect_schema())) > int(sys.argv[1]):
    print(cells)
    sys.exit({_TOO_MANY_CELLS})
sys.stdout.buffer.write(frame.collect().write_ipc_stream(None).getbuffer())
"""
_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def plain(name: object) -> str:
    """A column's name with letter case and spacing left out of account."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()


@dataclasses.dataclass(frozen=True)
class Table:
    """`columns[j]` is named `names[j]`. In a text file every cell is text, and `separator` is not None."""

    names: list[str]
    columns: list[pl.Series]
    rows: Ints
    """Each row's number: as a spreadsheet counts in a text file, and otherwise from 0."""
    source: str
    separator: str | None = None
    empty_rows: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pl.Series:
        """The column of this name, or else the only one that differs from it in case and spacing alone."""
        found = [j for j, each in enumerate(self.names) if each == str(name)]
        found = found or [j for j, each in enumerate(self.names) if plain(each) == plain(name)]
        if not found:
            error = unknown("column", name, filter(None, self.names))
            raise InputError(f"{self.source}: {error}")
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name!r}. Rename all but one.")
        return self.columns[found[0]].alias(str(name))

    def place(self, index: int) -> str:
        return f"row {self.rows[index]}" + (" (counting from 0)" if self.separator is None else "")

    def refusal(self, cells: pl.Series, index: int, reason: str) -> InputError:
        """The error for one cell."""
        cell = cells[int(index)]
        shown = "missing" if cell is None or str(cell).strip() == "" else repr(cell)[:80]
        return InputError(f"{self.source}: {cells.name} is {shown} in {self.place(index)}. {reason}")


def read_table(source: Any, wanted: Sequence[str]) -> Table:
    """A CSV, TSV, gzip or Parquet file, or a data frame. The `wanted` names show which line is the header."""
    if not isinstance(source, str | os.PathLike):
        return _without_empty_rows(_of_frame(source, "The data frame"))
    path = Path(source)
    try:
        if path.suffix.lower() in _PARQUET:
            return _without_empty_rows(_of_frame(_parquet(path), str(path)))
        return _without_empty_rows(_of_text(_text(path), wanted, str(path)))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or name it .gz or .parquet.") from None
    except (OSError, EOFError, zlib.error, csv.Error, *_FAULTS) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read {path}: {reason}.") from None


def _parquet(path: Path) -> pl.DataFrame:
    """Decoded by a child process, as some damage makes Polars abort with no error to catch."""
    with path.open("rb") as file:
        command = [sys.executable, "-P", "-c", _DECODE_PARQUET, str(MOST_CELLS)]
        child = subprocess.run(command, stdin=file, capture_output=True)
    if child.returncode == _TOO_MANY_CELLS:
        raise InputError(
            f"{path} holds {int(child.stdout):,} cells, past the limit of {MOST_CELLS:,}. Fit it as shards."
        )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"Cannot read {path}: it is damaged, or not Parquet ({reason[:200]}).")
    return pl.read_ipc_stream(child.stdout)


def _text(path: Path) -> io.BytesIO:
    """The file as UTF-8, with no byte-order mark and one kind of line end."""
    text = io.BytesIO()
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        while piece := file.read(2**22):
            text.write(piece.encode())
            if text.tell() > MOST_BYTES:
                raise InputError(f"{path} holds over {MOST_BYTES >> 30} GiB of text. Split it, or use Parquet.")
    text.seek(0)
    return text


def _headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each way to read one of the first lines as the header: its number, the separator and the names."""
    for number, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        below = [each for each in lines[number : number + _SNIFFED_LINES] if each.strip()]
        whole = "".join(below)[:_SNIFFED_CHARACTERS].rpartition("\n")[0]
        for sample in (whole, line[:_SNIFFED_CHARACTERS]) if line.strip() else ():
            separator = ","  # a file of one column has none to find
            with contextlib.suppress(csv.Error):
                separator = csv.Sniffer().sniff(sample, ",;\t|").delimiter
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield number, separator, [name.strip() for name in names]


def _of_text(text: io.BytesIO, wanted: Sequence[str], source: str) -> Table:
    lines = [line.decode() for line in itertools.islice(text, _LINES_ABOVE_HEADER + _SNIFFED_LINES)]
    sought, best, header = set(map(plain, wanted)), (-1, -1), None
    for each in _headers(lines):
        if (merit := (len(sought & set(map(plain, each[2]))), sum(map(bool, each[2])))) > best:
            best, header = merit, each
        if best[0] == len(sought):
            break
    if header is None:
        raise InputError(f"{source} is empty.")
    number, separator, names = header
    body = text.getvalue()[sum(len(line.encode()) for line in lines[:number]) :]
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{source} has {len(names):,} columns, past the limit of {_MOST_COLUMNS:,}.")
    if len(names) * body.count(b"\n") > len(body) + _MOST_UNWRITTEN_CELLS:
        raise InputError(f"{source}: most rows have far fewer cells than the {len(names):,} of the header.")
    try:
        frame = pl.read_csv(body, has_header=False, separator=separator, infer_schema=False)
    except _FAULTS:
        _explain_shape(body, separator, len(names), number, source)
        raise
    if frame.width != len(names):
        raise InputError(f"{source}: the header in row {number + 1} has a misplaced quotation mark or line break.")
    rows = np.arange(number + 2, number + 1 + frame.height)
    return Table(names, frame[1:].get_columns(), rows, source, separator)


def _explain_shape(body: bytes, separator: str, width: int, skipped: int, source: str) -> None:
    """Name the row that Polars could not take."""
    row = skipped
    try:
        for cells in csv.reader(io.TextIOWrapper(io.BytesIO(body), "utf-8"), delimiter=separator, strict=True):
            row += 1
            if len(cells) > width:
                raise InputError(
                    f"{source}: row {row} has {len(cells)} cells, but the header has {width}. "
                    f"A cell that holds {separator!r} must be in quotation marks."
                )
    except csv.Error as error:
        raise InputError(f"{source}: row {row + 1} has a misplaced quotation mark ({error}).") from None


def _of_frame(frame: Any, source: str) -> Table:
    try:
        if isinstance(frame, pl.LazyFrame | Mapping):
            frame = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame, strict=False)
        if isinstance(frame, pl.DataFrame):
            columns = frame.get_columns()
        elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
            frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
            columns = [_of_pandas(frame.iloc[:, j]) for j in range(frame.shape[1])]
        else:
            raise InputError(f"A log is a file's path, or a Polars or pandas frame, not a {type(frame).__name__}.")
    except (TypeError, *_FAULTS) as error:
        raise InputError(f"{source} cannot be read: {error}") from None
    columns = [each.cast(pl.String) if each.dtype in (pl.Categorical, pl.Enum, pl.Null) else each for each in columns]
    return Table([str(name) for name in frame.columns], columns, np.arange(len(frame)), source)


def _of_pandas(column: Any) -> pl.Series:
    """Through NumPy, so that PyArrow is not needed."""
    if (values := column.to_numpy()).dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    cells = [None if absent else each for each, absent in zip(values.tolist(), column.isna(), strict=True)]
    return pl.Series([each.tolist() if isinstance(each, np.ndarray) else each for each in cells], strict=False)


def blank(cells: pl.Series) -> pl.Series:
    """Which cells hold nothing."""
    return (cells.str.strip_chars() == "").fill_null(True) if cells.dtype == pl.String else cells.is_null()


def _without_empty_rows(table: Table) -> Table:
    empty = np.arange(len(table))
    for cells in table.columns:
        empty = empty[blank(cells.gather(empty)).to_numpy()]
    if len(empty) == len(table):
        raise InputError(f"{table.source} has no rows of data.")
    if not len(empty):
        return table
    kept = np.delete(np.arange(len(table)), empty)
    columns = [cells.gather(kept) for cells in table.columns]
    return dataclasses.replace(table, columns=columns, rows=table.rows[kept], empty_rows=len(empty))


FORMULA = r"^'*[=+\-@\t\r]"
"""Text that a spreadsheet would run. It is written after an apostrophe, which reading takes off again."""


def unguarded(text: pl.Series) -> pl.Series:
    """Text without the apostrophe that was put before a formula."""
    return text.str.slice(1).zip_with(text.str.contains("^'" + FORMULA[1:]).fill_null(False), text)


def _inert(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    number = cells.str.strip_chars().str.contains(r"^[+-]?[\d.,]*\d([eE][+-]?\d+)?$")
    return ("'" + cells).zip_with((cells.str.contains(FORMULA) & ~number).fill_null(False), cells)


def write_table(names: Sequence[str], columns: Sequence[pl.Series], path: files.PathLike | None) -> str:
    """Write CSV, TSV, gzip or Parquet, as the name asks. With no path, give the CSV text."""
    suffixes = [each.lower() for each in Path(path or "").suffixes]
    if path is not None and suffixes[-1:] and suffixes[-1] in _PARQUET:
        if len(set(names)) < len(names):
            raise InputError(f"Parquet needs columns with different names, not {list(names)}.")
        with files.replacing(path) as file:
            pl.DataFrame(dict(zip(names, columns, strict=True))).write_parquet(file)
        return ""
    separator = "\t" if ".tsv" in suffixes[-2:] else ","
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(_inert(pl.Series(names, dtype=pl.String)))
    flat = (each.cast(pl.List(pl.String)).list.join("|") if each.dtype == pl.List else each for each in columns)
    frame = pl.DataFrame({str(j): _inert(cells) for j, cells in enumerate(flat)})
    text = header.getvalue() + frame.write_csv(include_header=False, separator=separator)
    if path is None:
        return text
    with files.replacing(path) as file:
        file.write(gzip.compress(text.encode(), 3, mtime=0) if suffixes[-1:] == [".gz"] else text.encode())
    return ""
