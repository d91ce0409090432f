"""Reading `schema.toml`, and holding a record to it. The top of that file explains its notation."""

import functools
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from valuefit.core.archive.container import Record
from valuefit.core.archive.tags import tag_in

SECTIONS = ("settings", "model", "resume")
_PLAIN: dict[str, Any] = {"any": object, "bool": bool, "int": int, "count": int, "float": int | float, "text": str}
_ARRAYS: dict[str, Any] = {"bool": np.bool_, "int": np.int64, "float": np.float64, "single": np.float32}


class Layout(NamedTuple):
    lineage: tuple[str, ...]
    """The tag, then those that it extends."""
    sections: dict[str, dict[str, str]]


@functools.cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@functools.cache
def layout(tag: str) -> Layout:
    table = _tables()["records"][tag]
    parent = layout(table["extends"]) if "extends" in table else Layout((), {name: {} for name in SECTIONS})
    own = table | {"settings": dict.fromkeys(table.get("arguments", ()), "any?") | table.get("settings", {})}
    return Layout((tag, *parent.lineage), {name: parent.sections[name] | own.get(name, {}) for name in SECTIONS})


def check(record: Record) -> None:
    """Raise a `ValueError` unless the entries have their types and sizes. Nested records are checked apart."""
    sizes: dict[str, int] = {}
    for name, kinds in layout(tag := tag_in(record)).sections.items():
        if name == "settings" or "model" in record:
            _check_group(tag, record.get(name, {}), kinds, sizes)


def _check_group(place: str, entries: dict[str, Any], kinds: dict[str, str], sizes: dict[str, int]) -> None:
    for name, kind in kinds.items():
        value = entries.get(name)
        if not (kind.endswith("?") if value is None else _conforms(name, value, kind.removesuffix("?"), sizes)):
            raise ValueError(f"the {name} of {place} is not {kind}")


def _conforms(name: str, value: Any, kind: str, sizes: dict[str, int]) -> bool:
    if kind in _PLAIN:
        return isinstance(value, _PLAIN[kind]) and (kind != "count" or 0 <= value < 2**63)
    if kind.startswith("list of "):
        return isinstance(value, list | tuple) and all(_conforms(name, each, kind[8:], {}) for each in value)
    if kind.endswith("]"):
        element, axes = kind[:-1].split("[")
        if not (isinstance(value, np.ndarray) and (element == "any" or value.dtype == _ARRAYS[element])):
            return False
        lengths = tuple(sizes.setdefault(*each) for each in zip(axes.split(", "), value.shape, strict=False))
        return axes == "..." or (value.shape == lengths and value.ndim == axes.count(",") + 1)
    if kind in _tables()["groups"]:
        _check_group(name, value, kinds := _tables()["groups"][kind], {})
        return value.keys() <= kinds.keys()
    if kind == "states":
        sizes["columns"] = len(value["settings"]["low"])
    return isinstance(value, Record) and kind in layout(tag_in(value)).lineage
