"""Where work runs: this machine's threads, a caller's executor, or a Dask cluster."""

import collections
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

from valuefit.core import checks
from valuefit.core.errors import Error, InputError

_SECONDS_TO_CONNECT = 4
_SECONDS_FOR_A_WORKER = 30


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def executor_for(source: Any = None, workers: int | None = None) -> Iterator[Executor]:
    """An executor for a Dask scheduler's address, a Dask client or an executor. None gives `workers` threads.

    What is opened here is closed on leaving, and what the caller gave stays open.
    """
    if workers is not None:
        workers = checks.whole("workers", workers)
    if source is None:
        pool = ThreadPoolExecutor(workers or cores())
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
    elif isinstance(source, Executor):
        yield source
    elif isinstance(source, str):
        with _connected(source) as client:
            yield client.get_executor(pure=False)
    elif hasattr(source, "get_executor"):
        yield source.get_executor(pure=False)
    else:
        raise InputError(f"Expected a Dask scheduler's address, a Dask client or an executor, not {source!r}.")


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    if not address.strip():
        raise InputError("The scheduler's address is empty. Give one such as tcp://127.0.0.1:8786.")
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask. Install it with: pip install distributed") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers. Start one with `dask worker {address}`.") from None
        yield client


def dask_client(executor: Executor) -> Any:
    """The client behind a Dask executor, and None for any other."""
    futures = sys.modules.get("distributed.cfexecutor")
    return executor._client if futures and isinstance(executor, futures.ClientExecutor) else None  # type: ignore[attr-defined]


def capacity(executor: Executor) -> int:
    """How many tasks the executor runs at once."""
    if (client := dask_client(executor)) is not None:
        return max(sum(client.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or cores()


def result(future: Future[Any]) -> Any:
    """The task's result or its own exception. The loss of its workers is one of our errors."""
    try:
        return future.result()
    except BaseException as error:
        if isinstance(error, CancelledError | BrokenExecutor) or type(error).__module__.startswith("distributed."):
            raise Error(f"The workers were lost ({error!r}). Run it again; a sweep's folder keeps its runs.") from error
        raise


def in_order(executor: Executor, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`executor.map`, except that results cannot pile up: only a few tasks run ahead of the reader."""
    waiting: collections.deque[Future[Any]] = collections.deque()
    ahead = 2 * capacity(executor)
    try:
        for item in items:
            waiting.append(executor.submit(function, item))
            if len(waiting) > ahead:
                yield result(waiting.popleft())
        while waiting:
            yield result(waiting.popleft())
    finally:
        for future in waiting:
            future.cancel()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so the libraries are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """Keeps BLAS from starting threads beside ours. The limit is the process's, so only the main thread sets it."""
    if threading.current_thread() is not threading.main_thread():
        return contextlib.nullcontext()
    return _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


def on_cores(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """The function of each item, in order, on all cores. A caller that is itself a worker keeps to its own thread."""
    if len(items) < 2 or threading.current_thread() is not threading.main_thread():
        yield from map(function, items)
        return
    with one_blas_thread(), executor_for() as pool:
        yield from in_order(pool, function, items)
