"""Taking a model out of Python."""

import importlib.util
from pathlib import Path
from typing import Any

from valuefit.core import files
from valuefit.core.errors import InputError, unknown
from valuefit.export import c_header
from valuefit.export.programs import program_of

ENDINGS = {"c": ".h", "onnx": ".onnx"}


def checked_format(to: str) -> str:
    if (name := str(to).lower()) not in ENDINGS:
        raise unknown("export format", to, ENDINGS)
    if name == "onnx" and importlib.util.find_spec("onnx") is None:
        raise InputError("Writing ONNX needs the onnx package. Install it with: pip install onnx")
    return name


def export_model(model: Any, to: str, path: files.PathLike, *, name: str | None = None) -> Path:
    """Write a model as a C header (`to="c"`) or an ONNX file (`to="onnx"`) that acts as it does.

    The names in a header start with `name`, by default the file's. A model that needs Python is refused.
    """
    to, path = checked_format(to), Path(path)
    files.check_writable(path)
    if name is not None and (to != "c" or c_header.identifier(name) != name):
        raise InputError(f"name is for a C header, in small letters, digits and underscores. It cannot be {name!r}.")
    program = program_of(model)
    if to == "c":
        content = c_header.header(program, name or c_header.identifier(path.stem)).encode("ascii")
    else:
        from valuefit.export import onnx_file

        content = onnx_file.serialized(program)
    with files.replacing(path) as file:
        file.write(content)
    return path


def is_export(path: Path) -> bool:
    """Both formats name their maker in their first bytes."""
    with path.open("rb") as file:
        start = file.read(200)
    return b"exported by valuefit" in start or b"\x12\x08valuefit" in start
