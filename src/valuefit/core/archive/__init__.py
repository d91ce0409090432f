"""The model file: a zip of `model.json` and NumPy arrays. It never holds code. `schema.toml` says what it does hold."""

from valuefit.core.archive.container import FORMAT_VERSION, AbsentFunction
from valuefit.core.archive.records import Entries, Saved, load, save

__all__ = ["FORMAT_VERSION", "AbsentFunction", "Entries", "Saved", "load", "save"]
