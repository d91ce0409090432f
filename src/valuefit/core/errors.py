"""The errors that valuefit raises on purpose."""

import difflib
from collections.abc import Iterable
from typing import Any


class Error(Exception):
    """Base of every error that valuefit raises on purpose."""


class InputError(Error, ValueError):
    """An argument, a file or a simulator is not usable as given."""


class DivergenceError(Error):
    """A learner's values left the range that its rewards allow. It keeps its last sound weights."""

    def __init__(self, message: str, step: int | None = None, diagnosis: Any = None) -> None:
        super().__init__(message)
        self.step = step
        self.diagnosis = diagnosis


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    names = [str(each) for each in known]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} The choices are: {listed}.")
