"""The flags that say what a log's columns are. A command takes them as `columns: LogOptions | None = None`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from valuefit.core.errors import InputError

Columns = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="The log's columns")
@dataclasses.dataclass(kw_only=True)
class LogOptions:
    """Several columns are named as `a,b`, as `a b`, or by repeating the flag.

    Args:
        state: The columns that describe the situation.
        action: The column of the decision that was taken.
        reward: The column to maximise, or the signals to predict.
        cost: The column to minimise.
        next_state: The columns of the state that followed. The default is the state in the episode's next row.
        episode: The column that tells whose row it is. Leave it out for one stream.
        time: The column of numbers or dates that orders an episode. The default is the order in the file.
        terminated: The column that is true where an episode really ended.
        truncated: The column that is true where the recording of an episode stopped.
        ends: terminal if episodes end at their last rows, or cut if the recording merely stopped.
        categorical: The state's columns whose numbers are labels, not quantities.
        probability: The column of the chance that the logged action had.
        allowed: A column that lists the open actions, as left|right, or a column of flags for each action.
        next_allowed: The same for the next state, if that has columns of its own.
        time_format: How dates are spelt, such as %d/%m/%Y, if the file leaves that open.
        decimal: The decimal mark, . or , if the file leaves that open.
    """

    state: Columns = None
    action: str | None = None
    reward: Columns = None
    cost: Columns = None
    next_state: Columns = None
    episode: Columns = None
    time: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    ends: str | None = None
    categorical: Columns = None
    probability: Annotated[str | None, Parameter(alias=("--behavior-probability", "--prob"))] = None
    allowed: Columns = None
    next_allowed: Columns = None
    time_format: str | None = None
    decimal: str | None = None


def column_names(given: list[str]) -> list[str]:
    """Names that were parted by commas. A comma within a name is written `\\,`."""
    pieces = (piece for each in given for piece in each.replace("\\,", "\0").split(","))
    return [piece.replace("\0", ",").strip() for piece in pieces if piece.strip()]


def log_arguments(columns: LogOptions | None) -> dict[str, Any]:
    """The flags as keywords of `read_log`. A state of one column is a scalar."""
    given = vars(columns or LogOptions())
    named = {name: column_names(value) if isinstance(value, list) else value for name, value in given.items()}
    return named | ({"state": named["state"][0]} if len(named["state"] or ()) == 1 else {})


def open_log(path: Path | str, columns: LogOptions | None) -> Any:
    """Read the log. Printing its `counts` gives the episodes, endings and cut-offs."""
    from valuefit.logs.reader import read_log

    return read_log(path, **log_arguments(columns))


def refuse_overwriting(outputs: Sequence[Path | None], inputs: Sequence[Path | str | None]) -> None:
    """A slip of the hand must not replace a command's own input, or write two results to one file."""
    taken = {Path(each).resolve() for each in inputs if each is not None}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"Cannot write {path}: this command already reads or writes that file. Name another.")
        taken.add(path.resolve())
