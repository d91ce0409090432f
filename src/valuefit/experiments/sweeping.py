"""Many runs at once: methods × parameters × seeds, on threads or a Dask cluster."""

import collections
import concurrent.futures
import functools
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import numpy as np

from valuefit.core import executors
from valuefit.core.errors import InputError
from valuefit.core.files import PathLike
from valuefit.experiments.sweeps import journal, running
from valuefit.experiments.sweeps.results import Results
from valuefit.experiments.sweeps.study import Study, read_study

_BATCHES_A_WORKER = 24
"""At least, so that none is idle for long at the end."""
_SECONDS_A_SAVE = 2.0
_SHARE_FOR_SAVING = 0.02
Efforts = dict[int, running.Effort]


def sweep(
    problem: Any = None,
    method: Any = None,
    grid: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Any = None,
    client: Any = None,
    scheduler: str | None = None,
    callback: Callable[[int, int], Any] | None = None,
    **keys: Any,
) -> Results:
    """Run each setting of a grid with each seed, and give the table of runs, their curves and a ranking.

    `problem` is a problem, a log, or a whole study: the path of a TOML file, or a dict of the same keys.
    `keys` are the study's other keys, such as `steps`, `seeds` and `score`, and the method's fixed parameters.
    With `out`, finished runs are kept in that folder, and a second call makes only those that are missing.
    Runs go to `workers` threads, or to an `executor`, a Dask `client` or the address of a Dask `scheduler`.
    `callback(done, total)` is called as runs end.
    """
    places = [each for each in (executor, client, scheduler) if each is not None]
    if len(places) + (workers is not None) > 1:
        raise InputError("Give only one of workers, executor, client and scheduler.")
    study = Study(_keys(keys.pop("study", problem), {"method": method, "grid": grid, **keys}))
    folder = None if out is None else Path(out)
    if folder is not None:
        journal.check_folder(folder, study)
    with executors.executor_for(next(iter(places), None), workers) as pool, executors.one_blas_thread():
        efforts = running.Bench(study.plan).check(study.settings)
        with journal.opened(folder, study) as kept:
            return _complete(study, efforts, kept, pool, folder, callback)


def _keys(first: Any, others: dict[str, Any]) -> dict[str, Any]:
    if isinstance(first, str | os.PathLike) and os.fspath(first).endswith(".toml"):
        first = read_study(first)
    given = {name: value for name, value in others.items() if value is not None}
    return (dict(first) if isinstance(first, Mapping) else {"problem": first}) | given


def _complete(
    study: Study, efforts: Efforts, kept: journal.Journal, pool: Executor, folder: Path | None, callback: Any
) -> Results:
    """Make the missing runs. However that ends, the tables in the folder then hold all that are finished."""
    kind = running.record_type(len(study.plan.marks))
    missing = np.ones((len(study.settings), study.seeds), dtype=bool)
    for content, _ in kept.batches:
        records = np.frombuffer(content, kind)
        missing[records["setting"], records["number"]] = False
    before = done = missing.size - int(missing.sum())

    def saved() -> Results:
        results = Results(study, kept.batches, done - before)
        if folder is not None and done:
            results.save(folder)
        return results

    due = time.monotonic() + _SECONDS_A_SAVE
    waiting = _submit(study, pool, list(_batches(study, efforts, missing, executors.capacity(pool))))
    try:
        for future in concurrent.futures.as_completed(waiting):
            kept.add(batch := executors.result(future))
            done += len(batch[0]) // kind.itemsize
            if callback is not None:
                callback(done, missing.size)
            if folder is not None and (start := time.monotonic()) > due and done < missing.size:
                saved()
                due = start + max(_SECONDS_A_SAVE, (time.monotonic() - start) / _SHARE_FOR_SAVING)
    except BaseException:
        running.stopped.add(study.plan.token)
        for future in waiting:
            future.cancel()
        saved()
        raise
    return saved()


def _batches(study: Study, efforts: Efforts, missing: np.ndarray, workers: int) -> Iterator[running.Batch]:
    """Runs of one build together, in batches long enough that handing them out costs little."""
    most = -(-int(missing.sum()) // (_BATCHES_A_WORKER * workers))
    builds = collections.defaultdict(list)
    for setting in study.settings:
        builds[setting.build].append(setting)
    for build, settings in builds.items():
        effort, own = efforts[build], missing[[each.number for each in settings]]
        which, numbers = np.nonzero(own.T)[::-1] if effort.by_seed else np.nonzero(own)
        length = max(min(int(1 / effort.share), most), 1)
        for start in range(0, len(which), length):
            used, places = np.unique(which[start : start + length], return_inverse=True)
            yield running.Batch([settings[each] for each in used], places, numbers[start : start + length])


def _submit(study: Study, pool: Executor, batches: list[running.Batch]) -> list[Future[Any]]:
    plan = study.plan
    total_steps = len(study.settings) * study.seeds * (plan.steps or 100 * (plan.episodes or 0))
    if (client := executors.dask_client(pool)) is None:
        return [pool.submit(running.run_batch, plan, batch, total_steps) for batch in batches]
    from cloudpickle import dumps

    # As bytes, a user's classes mean nothing to the scheduler. As a task, the plan is sent once and outlives a worker.
    shared = client.submit(bytes, dumps(plan), pure=False)
    return [pool.submit(_run_packed, shared, dumps(batch), total_steps) for batch in batches]


_unpacked = functools.lru_cache(1)(pickle.loads)


def _run_packed(plan: bytes, batch: bytes, total_steps: int) -> tuple[bytes, str]:
    try:
        unpacked = _unpacked(plan), pickle.loads(batch)
    except ImportError as error:
        raise InputError(f"A worker cannot import the study's code: {error}. Put it on each worker's path.") from None
    return running.run_batch(*unpacked, total_steps)
