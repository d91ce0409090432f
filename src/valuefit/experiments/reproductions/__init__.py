"""Published results, run again. Each file here is one name for `valuefit reproduce`.

A file gives `run(seed, quick)`, which returns a `Reproduction`. `quick` makes fewer runs.
"""

import dataclasses
import importlib
import pkgutil
from typing import Any

from valuefit.core.errors import unknown


@dataclasses.dataclass
class Reproduction:
    """`rows` is a table with the same keys in each row, `figures` maps a file's stem to a Matplotlib figure."""

    title: str
    rows: list[dict[str, Any]]
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def reproduce(name: str, seed: int = 0, quick: bool = False) -> Reproduction:
    if name not in names():
        raise unknown("reproduction", name, names())
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").run(seed, quick)
