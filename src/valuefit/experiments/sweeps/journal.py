"""Keeping finished runs. In a folder they survive a kill, and only one sweep at a time may add to them."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from valuefit.core import files
from valuefit.core.errors import InputError
from valuefit.experiments.sweeps.identity import agree
from valuefit.experiments.sweeps.study import Study

JOURNAL, STUDY = "journal.sqlite", "study.json"
OUTPUTS = ("runs.parquet", "curves.parquet", "curves.png", "sensitivity.png")
_FORMAT = 1


class Journal:
    """A list of batches: each is its runs' records, and the versions that made them."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database = database
        self.batches: list[tuple[bytes, str]] = []
        if database is not None:
            self.batches = database.execute("SELECT records, versions FROM batches").fetchall()

    def add(self, batch: tuple[bytes, str]) -> None:
        if self._database is not None:
            self._database.execute("INSERT INTO batches VALUES (?, ?)", batch)
        self.batches.append(batch)


def check_folder(folder: Path, study: Study) -> None:
    """Refuse a folder that holds anything but this study's results. More seeds than before are welcome."""
    if not (folder / STUDY).exists():
        for name in OUTPUTS:
            if (folder / name).exists():
                raise InputError(f"{folder} already holds a {name} that no sweep wrote. Choose another folder.")
        return
    try:
        noted = json.loads((folder / STUDY).read_text(encoding="utf-8"))
        full, brief = _description(study), study.brief_description
        differing = [name for name, value in full.items() if not agree(noted[name], value, brief.get(name))]
        if noted["seeds"] <= study.seeds and "seeds" in differing:
            differing.remove("seeds")
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder / STUDY} is damaged, or no sweep wrote it. Choose another folder.") from None
    if differing:
        raise InputError(
            f"{folder} holds the results of a different study: it differs in {', '.join(differing)}. "
            f"Choose another folder, or restore the study that {STUDY} describes."
        )


def _description(study: Study) -> dict[str, Any]:
    return {"format": _FORMAT, "seeds": study.seeds, **study.description}


@contextlib.contextmanager
def opened(folder: Path | None, study: Study) -> Iterator[Journal]:
    if folder is None:
        yield Journal()
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    try:
        with contextlib.closing(sqlite3.connect(folder / JOURNAL, timeout=0, isolation_level=None)) as database:
            # This mode keeps the lock between transactions, until the process ends in whatever way.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS batches (records BLOB, versions TEXT); COMMIT;"
            )
            check_folder(folder, study)
            journal = Journal(database)
            if journal.batches and not (folder / STUDY).exists():
                raise InputError(f"{folder} holds runs, but no {STUDY} to say of which study. Choose another folder.")
            with files.replacing(folder / STUDY) as file:
                file.write(json.dumps(_description(study), indent=1).encode())
            yield journal
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another sweep is writing to {folder}. Wait for it, or stop it.") from None
        raise InputError(f"Cannot keep runs in {folder / JOURNAL}: {error}.") from None
