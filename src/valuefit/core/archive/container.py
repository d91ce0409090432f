"""Plain values and arrays as a zip file, and back. This is the same in every format version."""

import hashlib
import json
import math
import zipfile
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from valuefit.core import files
from valuefit.core.errors import InputError

FORMAT_VERSION = 2
MOST_BYTES = 2**33
"""The most that a file may unpack to."""
_MOST_JSON_BYTES = 2**28


class Record(dict[str, Any]):
    """An object as a file has it. The schema says what its sections hold."""


class AbsentFunction:
    """Stands for a user's function, of which a file holds only the name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *_: object) -> NoReturn:
        raise InputError(f"A model file holds no code. Give the function {self.name} to vf.load by keyword.")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(values: Iterable[Any]) -> list[Any]:
        return [_encode(item, arrays) for item in values]

    def named(values: Any) -> Any:
        return dict(zip(values, each(values.values()), strict=True)) if isinstance(values, dict) else values

    match value.item() if isinstance(value, np.generic) else value:
        case float(number) if not math.isfinite(number):
            return {"float": repr(number)}
        case None | bool() | int() | float() | str() as plain:
            return plain
        case list() | range():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case Record():
            return {section: named(entries) for section, entries in value.items()}
        case dict() if all(type(key) is str for key in value):
            return {"named": named(value)}
        case dict():
            return {"keys": each(value), "values": each(value.values())}
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.ndarray():
            return {"labels": each(value.ravel().tolist()), "shape": value.shape}
        case AbsentFunction():
            return {"function": value.name}
    if callable(value):
        return {"function": f"{value.__module__}:{getattr(value, '__qualname__', type(value).__name__)}"}
    raise InputError(f"A model file cannot hold a {type(value).__name__}: only numbers, text and arrays.")


def _decode(value: Any, zipped: zipfile.ZipFile) -> Any:
    def each(values: Iterable[Any]) -> list[Any]:
        return [_decode(item, zipped) if isinstance(item, list | dict) else item for item in values]

    def named(values: Any) -> Any:
        return dict(zip(values, each(values.values()), strict=True)) if isinstance(values, dict) else values

    match value:
        case list():
            return each(value)
        case {"array": number}:
            return _read_array(zipped, number)
        case {"named": dict(entries)}:
            return named(entries)
        case {"type": _} | {"class": _}:
            return Record({section: named(entries) for section, entries in value.items()})
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(each(items))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"labels": items, "shape": shape}:
            return np.array(each(items), dtype=object).reshape(shape)
        case {"function": str(name)}:
            return AbsentFunction(name)
    raise ValueError("an entry is of no known kind")


def _read_array(zipped: zipfile.ZipFile, number: int) -> np.ndarray:
    info = zipped.getinfo(f"{number}.npy")
    with zipped.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # The header alone must not decide how much memory is taken.
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"array {number} is not of the size that it states")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def checksum(model: Any, zipped: zipfile.ZipFile) -> str:
    """Of the model's JSON and each array's CRC, so that an edit is noticed. The zip itself checks the bytes."""
    arrays = sorted((info.filename, info.CRC) for info in zipped.infolist() if info.filename.endswith(".npy"))
    return hashlib.sha256(json.dumps([model, arrays]).encode()).hexdigest()


def write(record: Record, path: files.PathLike) -> None:
    """A failure leaves any old file whole."""
    arrays: list[np.ndarray] = []
    header = {"format": "valuefit", "version": FORMAT_VERSION, "model": _encode(record, arrays)}
    with files.replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for number, array in enumerate(arrays):
            with zipped.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        header["checksum"] = checksum(header["model"], zipped)
        zipped.writestr("model.json", json.dumps(header, allow_nan=False))


def read(path: files.PathLike) -> tuple[int, Record]:
    """A file's format version, and the model's record in that version."""
    with zipfile.ZipFile(path) as zipped:
        unpacked = sum(info.file_size for info in zipped.infolist())
        if unpacked > MOST_BYTES or zipped.getinfo("model.json").file_size > _MOST_JSON_BYTES:
            raise InputError(f"it unpacks to {unpacked:,} bytes, which is past the limit.")
        header = json.loads(zipped.read("model.json"))
        if header["format"] != "valuefit":
            raise ValueError("it is in another format")
        if header["version"] > FORMAT_VERSION:
            raise InputError(
                f"it was saved by a newer valuefit, in format version {header['version']}, "
                f"and this one reads up to {FORMAT_VERSION}. Upgrade valuefit."
            )
        if header["checksum"] != checksum(header["model"], zipped):
            raise ValueError("it has been changed since it was saved")
        if not isinstance(record := _decode(header["model"], zipped), Record):
            raise ValueError("it holds no model")
        return header["version"], record
