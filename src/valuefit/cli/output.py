"""What commands print: results on standard output, and progress on standard error."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

_SECONDS_A_LINE = 2.0


def _plain(value: Any) -> Any:
    """NumPy's types as Python's, and numbers that JSON cannot hold as null."""
    if hasattr(value, "as_dict"):
        return _plain(value.as_dict())
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def print_json(result: Any) -> None:
    print(json.dumps(_plain(result), indent=2))


def print_table(rows: list[dict[str, Any]], title: str | None = None) -> None:
    """Cells are shown as text, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=title and Text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for name in rows[0] if rows else ():
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(
            *(
                Text(f"{cell:.5g}" if isinstance(cell, float) else "" if cell is None else str(cell))
                for cell in row.values()
            )
        )
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float, float | None, str], None]]:
    """Gives `show(done, total, detail)`: a bar in a terminal, and elsewhere a line every two seconds."""
    if not sys.stderr.isatty():
        due = 0.0

        def line(done: float, total: float | None, detail: str) -> None:
            nonlocal due
            if time.monotonic() >= due or done == total:
                due = time.monotonic() + _SECONDS_A_LINE
                print(
                    f"{label}: {f'{done / total:.0%}, ' if total else ''}{detail}",
                    file=sys.stderr,
                    flush=True,
                )

        yield line
        return
    from rich import progress as bars
    from rich.console import Console

    text = [bars.TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}")]
    with bars.Progress(
        text[0], bars.BarColumn(), bars.TimeElapsedColumn(), text[1], console=Console(stderr=True)
    ) as bar:
        task = bar.add_task(label, total=None, detail="starting")
        yield lambda done, total, detail: bar.update(task, completed=done, total=total, detail=detail)
