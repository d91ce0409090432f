import runpy
import threading
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from pathlib import Path

import pytest

import valuefit as vf
from valuefit.core import executors

dead_address = runpy.run_path(str(Path(__file__).parents[1] / "clusters.py"))["dead_address"]


def test_results_keep_their_order_and_few_tasks_run_ahead():
    begun = []
    with executors.executor_for(workers=2) as pool:
        for number, square in enumerate(executors.in_order(pool, lambda i: begun.append(i) or i * i, range(50))):
            assert square == number * number
            assert len(begun) <= number + 5


def test_a_callers_executor_stays_open():
    with ThreadPoolExecutor(3) as pool:
        with executors.executor_for(pool) as same:
            assert executors.capacity(same) == 3
        assert pool.submit(abs, -1).result() == 1


def test_lost_workers_are_reported_as_such():
    (future := Future()).set_exception(BrokenExecutor("a process ended"))
    with pytest.raises(vf.Error, match=r"workers were lost.*a process ended"):
        executors.result(future)


def test_a_worker_starts_no_threads_of_its_own():
    def nested(_):
        return set(executors.on_cores(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}

    assert all(executors.on_cores(nested, range(2)))


def test_an_unreachable_scheduler_is_an_input_error():
    with dead_address() as address, pytest.raises(vf.InputError, match="Cannot reach"), executors.executor_for(address):
        pass


@pytest.mark.parametrize("arguments", [(3,), (" ",), (None, 0)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(vf.InputError), executors.executor_for(*arguments):
        pass
