"""`valuefit fit`"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from valuefit.cli import output
from valuefit.cli.log_options import LogOptions, log_arguments, open_log, refuse_overwriting
from valuefit.core.errors import InputError, unknown

_APPROXIMATORS = {"lspi": "linear", "fitted-q": "extra-trees", "q-learning": "network", "lsmc": None}
"""The approximator that each method takes unless told otherwise."""


def fit(
    log: Path,
    /,
    *,
    columns: LogOptions | None = None,
    discount: str,
    out: Path | None = None,
    report: Path | None = None,
    approximator: str | None = None,
    features: str | None = None,
    method: str | None = None,
    refit: Annotated[bool, Parameter(negative="--no-refit")] = True,
    scheduler: str | None = None,
    workers: int | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Learn a policy from a log of past decisions, and say what it is worth. With no --action, forecast signals.

    Args:
        log: A CSV, TSV, gzip or Parquet file, or a folder of Parquet shards.
        discount: γ: how much a step's delay leaves of a reward. Forecasts take several, as 0.9,0.99.
        out: The model file to write.
        report: An HTML page to write.
        approximator: table, linear, network, tree, extra-trees, boosting or neighbors. The default is to choose.
        features: Such as "radial(8)", or module:name.
        method: lspi, fitted-q or q-learning. For shards, which are fitted as asked and not checked: lspi, lstd or lsmc.
        refit: Save a refit to the whole log, rather than the very model that was tested.
        scheduler: For shards, the address of a Dask scheduler.
        workers: For shards, how many threads to use.
        seed: Seeds the split into fitted and held-out episodes.
        json: Print the result as JSON.
    """
    from valuefit.core import files
    from valuefit.experiments.methods import parse_features, parse_value

    refuse_overwriting([out, report], [log])
    for path in filter(None, (out, report)):
        files.check_writable(path)
    settings = {"discount": parse_value(discount)}
    settings |= {"features": parse_features(features)} if features else {}
    if log.is_dir() or scheduler is not None or workers is not None:
        if report is not None or approximator not in (None, "linear"):
            raise InputError("Shards are fitted by least squares alone, with no --report or other --approximator.")
        model, result, text = _of_shards(log, columns, method, settings, scheduler=scheduler, workers=workers)
    else:
        from valuefit.advice.recommending import recommend

        if method is not None and method not in _APPROXIMATORS:
            raise unknown("method for a file", method, _APPROXIMATORS)
        data, approximator = open_log(log, columns), approximator or _APPROXIMATORS.get(method or "")
        with output.progress("Fitting") as show:
            result = text = recommend(
                data,
                approximator=approximator,
                refit=refit,
                seed=seed,
                callback=lambda share, doing: show(share, 1.0, doing),
                **settings,
            )
        model = result.model if data.actions is None else result.policy
    if out is not None:
        model.save(out)
    if report is not None:
        result.report(report)
    if json:
        found = result if isinstance(result, dict) else result.as_dict()
        return output.print_json(found | {"out": out, "report": report})
    print(text, *(f"Saved {path}" for path in (out, report) if path is not None), sep="\n")


def _of_shards(
    folder: Path, columns: LogOptions | None, method: str | None, settings: dict[str, Any], **place: Any
) -> tuple[Any, Any, Any]:
    """The model, and the result as JSON and as text."""
    from valuefit.batch.linear import LinearLearner
    from valuefit.experiments.methods import learner_class, make_learner
    from valuefit.logs.shards import Shards

    named = log_arguments(columns)
    method = method or ("lstd" if named["state"] and not named["action"] else "lspi")
    if not issubclass(learner_class(method), LinearLearner):
        raise InputError(f"{method} needs the whole log in memory. Shards are fitted by lspi, lstd or lsmc.")
    model = make_learner(method, settings).fit(Shards(folder, **place, **named))
    name = type(model).__name__
    text = (
        f"{name} was fitted to {model.steps_:,} transitions, as asked. Nothing was held out, so its worth is unchecked."
    )
    return model, {"method": name, "transitions": model.steps_}, text
