"""Objects as the records that the schema describes, and back."""

from collections.abc import Callable
from typing import Any

from valuefit.core import files
from valuefit.core.archive import container, schema, tags
from valuefit.core.archive.container import AbsentFunction, Record
from valuefit.core.errors import Error, InputError
from valuefit.core.parameters import Parameterized

Entries = dict[str, Any]


class Saved(Parameterized):
    """An object that can be part of a model file.

    The setting `x` is the attribute `x`. Any other entry is the attribute `x_`, unless `_entries` gives it and
    `_restore` takes it. An object has learned once it has `states_`.
    """

    def _entries(self) -> Entries:
        return {}

    def _restore(self, entries: Entries) -> None:
        """Take on entries, from a file or a copy. Refuse sizes that a kernel could not trust."""
        vars(self).update({f"{name}_": value for name, value in entries.items()})

    def _opened(self, supplied: dict[str, Any]) -> None:
        """Called last, once read from a file. `supplied` has the functions that were given to `load`."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"_entries": self._entries()} if hasattr(self, "states_") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_entries"})
        if state.get("_entries"):
            self._restore(dict(state["_entries"]))


def _mapped(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """A nest of lists, tuples and dicts, with each object of this kind converted."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, dict):
        return {key: _mapped(each, kind, convert) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_mapped(each, kind, convert) for each in value)
    return value


def to_record(saved: Saved) -> Record:
    tag, own_class = tags.tag_of(type(saved))
    sections, attributes = schema.layout(tag).sections, saved.__getstate__()
    entries = attributes.pop("_entries", {})
    found: dict[str, Entries] = {section: {} for section in schema.SECTIONS}
    for name, value in (attributes | {f"{name}_": value for name, value in entries.items()}).items():
        section = "settings" if name[-1] != "_" else "resume" if name[:-1] in sections["resume"] else "model"
        found[section][name.removesuffix("_")] = value
    kept = {section: _mapped(values, Saved, to_record) for section, values in found.items() if values}
    return Record({"type": tag} | ({"class": own_class} if own_class else {}) | kept)


def from_record(record: Record, supplied: dict[str, Any]) -> Saved:
    schema.check(record)
    kind: Any = tags.class_of(record)
    settings, model, resume = (
        _mapped(record.get(name, {}), Record, lambda inner: from_record(inner, supplied)) for name in schema.SECTIONS
    )
    for name in settings.keys() - schema.layout(tags.tag_in(record)).sections["settings"].keys():
        if "_" in (name[0], name[-1]) or ("class" not in record and hasattr(kind, name)):
            raise ValueError(f"{name} is not a setting")
    if any(name[0] == "_" for name in model | resume) or model.keys() & resume.keys():
        raise ValueError("an entry is out of place")
    saved: Saved = kind.__new__(kind)
    for name, value in settings.items():
        vars(saved)[name] = supplied.get(name, value) if isinstance(value, AbsentFunction) else value
    if "model" in record:
        saved._restore(model | resume)
    saved._opened(supplied)
    return saved


def save(saved: Saved, path: files.PathLike) -> None:
    container.write(to_record(saved), path)


def load(path: files.PathLike, **functions: object) -> Any:
    """Open a saved model.

    A file holds no code. If the model uses your own function, give it by the name of the argument that took
    it: `features=f` or `target_policy=f`.
    """
    try:
        version, record = container.read(path)
        if version == 1:
            from valuefit.core.archive.version_1 import upgrade

            record = upgrade(record)
        return from_record(record, functions)
    except Error as error:
        raise InputError(f"Cannot open {path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:  # damage can surface as almost any exception, from zlib to a missing key
        raise InputError(f"Cannot open {path}: it is damaged, or not a valuefit model ({error}).") from error
