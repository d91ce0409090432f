"""`valuefit export`"""

from pathlib import Path

from valuefit.cli import output
from valuefit.core.errors import InputError


def export(model: Path, /, *, to: str, out: Path | None = None, name: str | None = None, json: bool = False) -> None:
    """Write a model as a C header or an ONNX file, to run it without Python.

    Args:
        model: A model file.
        to: c or onnx.
        out: The file to write. The default is the model's, ending in .h or .onnx.
        name: What the names in a header start with. The default is the file's name.
        json: Print the result as JSON.
    """
    from valuefit.core.archive import load
    from valuefit.export import exporting

    to, loaded = exporting.checked_format(to), load(model)
    path = out or model.with_suffix(exporting.ENDINGS[to])
    if path.exists() and path.samefile(model):
        raise InputError(f"{path} is the model itself. Give another file as --out.")
    if out is None and path.is_file() and not exporting.is_export(path):
        raise InputError(f"{path} exists, and valuefit did not write it. To replace it, name it with --out.")
    size = exporting.export_model(loaded, to, path, name=name).stat().st_size
    if json:
        return output.print_json({"model": model, "to": to, "out": path, "bytes": size})
    print(f"Wrote {path} ({size:,} bytes)")
