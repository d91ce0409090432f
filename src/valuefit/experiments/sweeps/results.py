"""A sweep's results as tables, and the ranking of its settings."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import files
from valuefit.core.errors import InputError
from valuefit.core.estimate import Estimate
from valuefit.experiments.sweeps import plots
from valuefit.experiments.sweeps.running import PACKAGES, record_type
from valuefit.experiments.sweeps.study import Study


def means(table: pl.DataFrame, by: list[str], column: str) -> pl.DataFrame:
    """For each group, the `mean` of a column, its 95% interval from `low` to `high`, and the `count` of its values."""
    from scipy.special import stdtrit

    values = pl.col(column)
    grouped = table.group_by(by, maintain_order=True).agg(mean=values.mean(), spread=values.std(), count=values.count())
    count = grouped["count"].to_numpy().astype(float)
    margin = pl.col("spread") * pl.Series(stdtrit(count - 1, 0.975) / np.sqrt(np.maximum(count, 1)), nan_to_null=True)
    return grouped.select(*by, "mean", low=pl.col("mean") - margin, high=pl.col("mean") + margin, count="count")


class Results:
    """`runs` has a row for each run, and `curves` one for each point of each run's curve. Both are Polars tables.

    `parameters` names the columns that tell settings apart. `made` counts the runs that this call had to make.
    """

    def __init__(self, study: Study, batches: list[tuple[bytes, str]], made: int = 0) -> None:
        self.study, self.made = study, made
        self.parameters = list(study.settings[0].cells)
        self.axis = "steps" if study.plan.steps else "episode"
        kind = record_type(len(study.plan.marks))
        records = np.frombuffer(b"".join(content for content, _ in batches), kind)
        order = np.lexsort((records["number"], records["setting"]))
        self._records = records[order]
        self._settings = pl.DataFrame([each.cells for each in study.settings], infer_schema_length=None)
        versions = pl.DataFrame(
            [json.loads(text) for _, text in batches], {f"{name}_version": pl.String for name in PACKAGES}, orient="row"
        )
        batch = np.repeat(np.arange(len(batches)), [len(content) // kind.itemsize for content, _ in batches])
        columns = {name: np.ascontiguousarray(self._records[name]) for name in ("score", "diverged", "steps")}
        self.runs = (
            self._settings[self._records["setting"]]
            .with_columns(seed=self._records["number"] + study.plan.first_seed, **columns)
            .with_columns(pl.col("score").fill_nan(None))
            .hstack(versions[batch[order]])
        )

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, key: Any) -> Any:
        return self.runs[key]

    def __repr__(self) -> str:
        return f"Results({len(self):,} runs of {len(self._settings):,} settings; best {self.best})"

    @functools.cached_property
    def curves(self) -> pl.DataFrame:
        """`value` is the mean return of the episodes since the last point, or for prediction the error there."""
        values = self._records["curve"]
        run, point = np.nonzero(~np.isnan(values))
        places = {self.axis: self.study.plan.marks[point], "value": values[run, point]}
        return self.runs.select(*self.parameters, "seed")[run].with_columns(**places)

    def summary(self) -> pl.DataFrame:
        """Each setting's mean score over all seeds that did not diverge, with its interval, and how many did."""
        diverged = self.runs.group_by(self.parameters, maintain_order=True).agg(pl.col("diverged").sum())
        return means(self.runs, self.parameters, "score").with_columns(diverged["diverged"])

    @functools.cached_property
    def ranking(self) -> pl.DataFrame:
        """Settings in order of `choosing_score`, from the first half of the seeds. `score` is from the other half.

        The best of many noisy means is too good, so the seeds that choose a setting do not score it. A setting
        ranks below all those that diverged on fewer of the choosing seeds. `diverged` counts over all seeds.
        """
        study, score = self.study, pl.col("score")
        choosing = pl.col("seed") < study.plan.first_seed + (study.seeds + 1) // 2
        runs = self.runs.with_columns(held_out=pl.when(~choosing).then(score))
        chosen = runs.group_by(self.parameters, maintain_order=True).agg(
            choosing_score=score.filter(choosing).mean(),
            failures=score.filter(choosing).null_count(),
            diverged=pl.col("diverged").sum(),
        )
        held_out = means(runs, self.parameters, "held_out").select("low", "high", score="mean")
        ranked = chosen.hstack(held_out).sort(
            "failures",
            "choosing_score",
            descending=[False, study.higher_is_better],
            nulls_last=True,
            maintain_order=True,
        )
        columns = [*self.parameters, "choosing_score", "score", "low", "high", "diverged"]
        return ranked.select(columns).with_row_index("rank", 1)

    @property
    def best(self) -> dict[str, Any] | None:
        """The parameters of the first setting in the ranking, or None if no setting has a score."""
        if not len(self) or self.ranking["choosing_score"][0] is None:
            return None
        return self.ranking.select(self.parameters).row(0, named=True)

    @property
    def best_score(self) -> Estimate | None:
        """That setting's score on the seeds that did not choose it, if there are any."""
        if self.best is None or (row := self.ranking.row(0, named=True))["score"] is None:
            return None
        note = f"It leaves out {row['diverged']} runs that diverged." if row["diverged"] else ""
        return Estimate(row["score"], row["low"], row["high"], note)

    def plot_curves(self, most: int = 6) -> Any:
        """A Matplotlib figure of mean curves with 95% bands: each method's best setting, then the next in rank."""
        if not len(self.curves):
            raise InputError("These runs have no curves: they learn from a log, or finished no episode.")
        ranked = self.ranking.sort(~pl.col("method").is_first_distinct(), "rank").head(most).sort("rank")
        shown = ranked.select(self.parameters).join(
            self.curves, self.parameters, nulls_equal=True, maintain_order="left_right"
        )
        bands = means(shown, [*self.parameters, self.axis], "value")
        quantity = "RMS error" if self.study.predicts else f"{'cost' if self.study.costs else 'return'} of an episode"
        return plots.curves(bands, self._varied() or ["method"], self.axis, quantity)

    def plot_sensitivity(self, x: str | None = None, lines: str | None = None, panels: str | None = None) -> Any:
        """A Matplotlib figure of the mean score against one parameter, with 95% bands.

        There is a line for each value of `lines`, and a panel for each value of `panels`. Each point takes the
        best of any other parameters. A setting with a run that diverged is left out.
        """
        varied = sorted(
            self._varied(), key=lambda name: (name != "step_size", not self._settings[name].dtype.is_numeric())
        )
        for name in {x, lines, panels} - {None, *self.parameters}:
            raise InputError(f"{name!r} is not a parameter of this sweep. These are: {', '.join(self.parameters)}.")
        spare = (name for name in varied if name not in (x, lines, panels))
        x, lines, panels = (name or next(spare, None) for name in (x, lines, panels))
        axes = [name for name in (panels, lines, x or "method") if name]
        stable = [pl.when(pl.col("diverged") == 0).then(pl.col(name)).alias(name) for name in ("mean", "low", "high")]
        summary = self.summary().with_columns(stable).with_row_index("order")
        best = summary.sort("mean", descending=self.study.higher_is_better, nulls_last=True).unique(axes, keep="first")
        return plots.sensitivity(best.sort("order"), x or "method", lines, panels, self.study.score_name)

    def save(self, folder: Path) -> None:
        """Write `runs.parquet`, with `curves.parquet` beside it."""
        for name, table in (("curves", self.curves), ("runs", self.runs)):
            with files.replacing(folder / f"{name}.parquet") as file:
                table.write_parquet(file, compression="lz4")

    def _varied(self) -> list[str]:
        return [name for name in self.parameters if self._settings[name].n_unique() > 1]
