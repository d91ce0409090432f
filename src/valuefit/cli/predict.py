"""`valuefit predict`"""

from pathlib import Path

from valuefit.cli import options, output
from valuefit.cli.log_options import Columns, column_names, refuse_overwriting


def predict(
    model: Path,
    states: Path,
    /,
    *,
    out: Path | None = None,
    state: Columns = None,
    allowed: Columns = None,
    episode: Columns = None,
    time: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    features: str | None = None,
    json: bool = False,
) -> None:
    """Add a model's action, values and support flag to a file of states.

    Args:
        model: A model file.
        states: A CSV, TSV, gzip or Parquet file.
        out: The file to write. The default is CSV on standard output.
        state: The state's columns, in the model's order, if they are not named as when it was fitted.
        allowed: A column that lists the open actions, as left|right, or a column of flags for each action.
        episode: For forecasts, the column that tells whose row it is, if it has another name here.
        time: For forecasts, the column of times, if it has another name here.
        time_format: How dates are spelt, such as %d/%m/%Y, if the file leaves that open.
        decimal: The decimal mark, . or , if the file leaves that open.
        features: module:name of your feature function, if the model uses one.
        json: Print the rows as JSON, or with --out a summary.
    """
    from valuefit.advice.predicting import annotated
    from valuefit.core import files
    from valuefit.logs.tables import write_table

    if out is not None:
        files.check_writable(out)
        refuse_overwriting([out], [model, states])
    names, columns = annotated(
        options.open_policy(model, features),
        states,
        state=column_names(state or []),
        allowed=column_names(allowed or []),
        episode=column_names(episode or []),
        time=time,
        time_format=time_format,
        decimal=decimal,
    )
    if out is None and json:
        return output.print_json([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])
    text = write_table(names, columns, out)
    if out is None:
        return print(text, end="")
    flags = dict(sorted(columns[-1].value_counts().rows())) if names[-1].endswith("support") else {}
    if json:
        return output.print_json({"rows": len(columns[0]), "columns": names, "support": flags, "out": out})
    summary = ", ".join(f"{count:,} {flag}" for flag, count in flags.items())
    print(f"Wrote {len(columns[0]):,} rows to {out}{': ' * bool(flags)}{summary}.")
