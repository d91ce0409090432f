"""`valuefit sweep`"""

from pathlib import Path

from valuefit.cli import output

_ROWS_SHOWN = 10


def sweep(
    study: Path,
    /,
    *,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Run a grid of methods, parameters and seeds; rank the settings, and draw them.

    Args:
        study: A TOML file that names problem, method, steps, seeds and a table, grid, of lists.
        out: The folder for the results. Run the command again with it to make only the missing runs.
        workers: How many threads to use. The default is one for each core.
        scheduler: The address of a Dask scheduler, to run on its workers.
        seed: Picks another set of seeds than the study's.
        json: Print the result as JSON.
    """
    from valuefit.experiments import figures, sweeping
    from valuefit.experiments.sweeps.study import read_study

    keys = read_study(study)
    with output.progress("Sweeping") as show:
        results = sweeping.sweep(
            keys,
            out=out,
            workers=workers,
            scheduler=scheduler,
            seed=seed,
            callback=lambda done, total: show(done, total, f"{done:,} of {total:,} runs"),
        )
    if out is not None:
        figures.save_figure(results.plot_sensitivity(), out / "sensitivity.png")
        if len(results.curves):
            figures.save_figure(results.plot_curves(), out / "curves.png")
    ranking, diverged = results.ranking, results.runs["diverged"].sum()
    if json:
        counts = {"runs": len(results), "made": results.made, "diverged": diverged}
        first = {"best": results.best, "score": results.best_score}
        return output.print_json(counts | first | {"ranking": ranking.to_dicts(), "out": out})
    shown = ranking.head(_ROWS_SHOWN)
    direction = "higher" if results.study.higher_is_better else "lower"
    print(f"{len(results):,} runs, of which {results.made:,} were made now and {diverged:,} diverged.")
    print(f"The score is the {results.study.score_name}; {direction} is better.")
    output.print_table(shown.to_dicts(), f"The first {len(shown)} of {len(ranking):,} settings")
    if results.best is not None:
        best = ", ".join(f"{name}={cell}" for name, cell in results.best.items() if cell is not None)
        score = results.best_score or "none, as no other seed gave one"
        print(f"Best on the first half of the seeds: {best}\nIts score on the other half: {score}")
    print(f"The runs, curves and plots are in {out}" if out else "With no --out, nothing was saved.")
