"""`valuefit reproduce`"""

from pathlib import Path

from valuefit.cli import output
from valuefit.core.errors import InputError


def reproduce(name: str = "", /, *, out: Path = Path(), seed: int = 0, quick: bool = False, json: bool = False) -> None:
    """Run a published experiment, print our figures beside the published ones, and draw them.

    Args:
        name: The experiment. Leave it out to list them.
        out: The folder for the pictures.
        seed: Seeds every run.
        quick: Make fewer runs, for rougher figures.
        json: Print the result as JSON.
    """
    from valuefit.experiments import figures, reproductions

    if not name:
        return output.print_json(reproductions.names()) if json else print("\n".join(reproductions.names()))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}.") from None
    figures.check_figure_path(out / "figure.png")
    result = reproductions.reproduce(name, seed, quick)
    paths = [out / f"{stem}.png" for stem in result.figures]
    for path, figure in zip(paths, result.figures.values(), strict=True):
        figures.save_figure(figure, path)
    if json:
        return output.print_json({"title": result.title, "rows": result.rows, "notes": result.notes, "figures": paths})
    output.print_table(result.rows, result.title)
    print("\n".join([*result.notes, *(f"Drew {path}" for path in paths)]))
