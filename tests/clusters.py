"""A real Dask scheduler and worker processes on loopback.

Test modules cannot import each other, so take the function from this file by its path:

    start_cluster = runpy.run_path(str(Path(__file__).parents[1] / "clusters.py"))["start_cluster"]

    @pytest.fixture(scope="module")
    def cluster(tmp_path_factory):
        with start_cluster(tmp_path_factory.mktemp("dask")) as running:
            yield running
"""

import contextlib
import json
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

_PATIENCE = 180


@contextlib.contextmanager
def start_cluster(folder, workers=2):
    """Gives `.address`, a connected `.client`, and `.workers`, which are `Popen` objects that a test may kill."""
    from distributed import Client

    processes, described = [], folder / "scheduler.json"

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, options)]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with open(folder / f"{role}-{len(processes)}.log", "w") as log:
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder))

    try:
        start("scheduler", "--port", 0, "--scheduler-file", described)
        deadline = time.monotonic() + _PATIENCE
        while not (described.exists() and described.read_text().rstrip().endswith("}")):
            assert processes[0].poll() is None and time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(described.read_text())["address"]
        for _ in range(workers):
            start("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=_PATIENCE)
            yield SimpleNamespace(address=address, client=client, workers=processes[1:])
    finally:
        for process in reversed(processes):
            process.kill()
            process.wait()


@contextlib.contextmanager
def dead_address():
    """A loopback address that refuses connections: the port is ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"
