"""The model file: a zip of `model.json` and NumPy arrays. It never holds code."""

import hashlib
import importlib
import inspect
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.core import files
from valuefit.core.errors import Error, InputError

FORMAT_VERSION = 1
MOST_BYTES = 2**33
"""The most that a file may unpack to."""
_MOST_JSON_BYTES = 2**28


class Saved:
    """An object that can be part of a model file. Its class name stands for it there, so is unique.

    What is saved is `__getstate__()`: every attribute but those that start with an underscore, which are
    caches. Attributes may be JSON values, tuples, numeric arrays and other `Saved` objects.
    """

    _classes: ClassVar[dict[str, type["Saved"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("valuefit.") or cls.__name__ not in cls._classes:
            cls._classes[cls.__name__] = cls

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _opened(self, supplied: dict[str, Any]) -> None:
        """Called once read from a file: take the user's functions from `supplied`, and check the rest."""

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """The constructor's arguments, as in scikit-learn."""
        parameters = inspect.signature(type(self).__init__).parameters.values()
        named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return {name: getattr(self, name) for name in named[1:]}

    def set_params(self, **parameters: Any) -> Self:
        """Change the constructor's arguments, as in scikit-learn."""
        for name in parameters.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {name!r}.")
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self).__init__).parameters
        shown = {name: repr(value) for name, value in self.get_params().items()}
        given = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(given)})"


class AbsentFunction:
    """Stands for a user's function, of which a file holds only the name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *_: Any) -> Any:
        raise InputError(f"A model file holds no code. Give the function {self.name} to vf.load by keyword.")


def _encode(value: Any, arrays: list[Any]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_encode(item, arrays) for item in values]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"keys": each(value), "values": each(value.values())}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.ndarray):
        return {"labels": each(value.ravel().tolist()), "shape": value.shape}
    if isinstance(value, Saved):
        state = value.__getstate__()
        return {"class": type(value).__name__, "state": dict(zip(state, each(state.values()), strict=True))}
    if isinstance(value, AbsentFunction):
        return {"function": value.name}
    if callable(value):
        return {"function": f"{value.__module__}:{getattr(value, '__qualname__', type(value).__name__)}"}
    raise InputError(f"A model file cannot hold a {type(value).__name__}: only numbers, text and arrays.")


def _decode(value: Any, read_array: Callable[[int], Any], supplied: dict[str, Any]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_decode(item, read_array, supplied) for item in values]

    match value:
        case list():
            return each(value)
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(each(items))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"array": number}:
            return read_array(number)
        case {"labels": items, "shape": shape}:
            return np.array(each(items), dtype=object).reshape(shape)
        case {"function": name}:
            return AbsentFunction(name)
        case {"class": name, "state": state}:
            made = object.__new__(_class_named(name))
            made.__setstate__(dict(zip(state, each(state.values()), strict=True)))
            for key, function in supplied.items():
                if isinstance(vars(made).get(key), AbsentFunction):
                    setattr(made, key, function)
            made._opened(supplied)
            return made
        case dict():
            raise ValueError("an entry is of no known kind")
    return value


def _class_named(name: str) -> type[Saved]:
    # Public names import their modules on first use. A problem's module defines its features too.
    package, problems = map(importlib.import_module, ("valuefit", "valuefit.problems"))
    for owner, public in ((package, name), (problems, name), *((problems, each) for each in problems.__all__)):
        if name not in Saved._classes:
            getattr(owner, public, None)
    if name not in Saved._classes:
        raise InputError(f"it holds a {name}, which is not defined here. If that is your own, import it first.")
    return Saved._classes[name]


def _checksum(model: Any, zipped: zipfile.ZipFile) -> str:
    """Ties the entries to each other and to the arrays, as kernels trust their sizes. The zip checks the bytes."""
    arrays = sorted((info.filename, info.CRC) for info in zipped.infolist() if info.filename.endswith(".npy"))
    return hashlib.sha256(json.dumps([model, arrays]).encode()).hexdigest()


def save(model: Saved, path: files.PathLike) -> None:
    """Write `model` to `path` atomically."""
    arrays: list[Any] = []
    header = {"format": "valuefit", "version": FORMAT_VERSION, "model": _encode(model, arrays)}
    with (
        files.replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped,
    ):
        for number, array in enumerate(arrays):
            with zipped.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        header["checksum"] = _checksum(header["model"], zipped)
        zipped.writestr("model.json", json.dumps(header, allow_nan=False))


def _read_array(zipped: zipfile.ZipFile, number: int) -> Any:
    info = zipped.getinfo(f"{number}.npy")
    with zipped.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # The header alone must not decide how much memory is taken.
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"array {number} is not of the size that it states")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _read(path: files.PathLike, supplied: dict[str, Any]) -> Any:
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
        if header["checksum"] != _checksum(header["model"], zipped):
            raise ValueError("it has been changed since it was saved")
        model = _decode(header["model"], lambda number: _read_array(zipped, number), supplied)
        if not isinstance(model, Saved):
            raise ValueError("it holds no model")
        return model


def load(path: files.PathLike, **functions: Any) -> Any:
    """Open a saved model.

    A file holds no code. If the model uses your own function, give it by the name of the argument that took
    it: `features=f` or `target_policy=f`.
    """
    try:
        return _read(path, functions)
    except Error as error:
        raise InputError(f"Cannot open {path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:  # damage can surface as almost any exception, from zlib to a missing key
        raise InputError(f"Cannot open {path}: it is damaged, or not a valuefit model ({error}).") from error
