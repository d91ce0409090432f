"""Numba's refusal of a user's code, as a few lines that point at the user's own."""

import contextlib
import linecache
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numba
from numba.core.errors import NumbaError

from valuefit.core.errors import InputError

_NOT_THE_USERS = str(Path(__file__).parents[2]), str(Path(numba.__file__).parent)
_PLACE = re.compile(r'File "(.+)", line (\d+)|During: .* at (.+) \((\d+)\)')
_NOISE = re.compile(r"Failed in \w+ mode|During:|File \"|Internal error|There are \d+ candidate|Pass \w+$")


class CompileError(InputError):
    """Numba cannot compile a user's code."""


@contextlib.contextmanager
def short_errors(function: Callable[..., object]) -> Iterator[None]:
    """While `function` compiles. Numba adds to its own errors at each level, but lets any other pass."""
    code = function.__code__
    try:
        yield
    except NumbaError as error:
        if code.co_filename.startswith(_NOT_THE_USERS):
            raise
        text = re.sub(r"\x1b\[\d+m|_[0-9a-f]{20}\b", "", str(error))
        cause = " ".join(
            [line.strip() for line in re.split(r"\n\s*\n|\nDuring:", text)[0].splitlines() if not _NOISE.match(line)][
                :2
            ]
        )
        places = [(str(Path(a or c).resolve()), int(b or d)) for a, b, c, d in _PLACE.findall(text)]
        theirs = (place for place in places if not place[0].startswith(_NOT_THE_USERS))
        file, line = next(theirs, (code.co_filename, code.co_firstlineno))
        source = linecache.getline(file, line).strip()
        raise CompileError(
            f"Cannot compile {function.__qualname__}. {cause}\n  {Path(file).name}, line {line}: {source}"
        ) from None
