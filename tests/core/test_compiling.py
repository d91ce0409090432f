"""The disk cache of compiled code, seen from fresh processes."""

import os
import subprocess
import sys

from numba.core import event

import valuefit as vf

SCRIPT = """
import valuefit as vf
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    print(vf.features.Polynomial(2, -1, 1).transform([[0.5]]).tolist(), bool(recorder.buffer))
"""
RIGHT = "[[1.0, 0.5, 0.25]]"


def start(prelude="", **variables):
    command = [sys.executable, "-c", prelude + SCRIPT]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)


def test_two_cold_processes_leave_a_sound_cache_and_a_damaged_one_is_rebuilt(tmp_path):
    for process in [start(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]:
        assert process.communicate()[0].startswith(RIGHT)
    assert start(NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0].strip() == f"{RIGHT} False"
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert start(NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0].strip() == f"{RIGHT} True"


def test_an_install_with_no_writable_folder_works():
    # Permissions do not stop root, so the refusal is made where Numba tries each folder.
    read_only = "import tempfile\ndef refuse(*a, **k): raise PermissionError(13, 'no')\ntempfile.TemporaryFile = refuse"
    assert start(read_only).communicate()[0].strip() == f"{RIGHT} True"


def test_new_rates_compile_nothing():
    vf.Sarsa(vf.features.Tiles(), step_size=0.01, trace_decay=0.5).learn("MountainCar-v0", 1000)
    with event.install_recorder("numba:compile") as recorder:
        vf.Sarsa(vf.features.Tiles(4, 5), step_size=0.02, trace_decay=0, exploration=0.3).learn("MountainCar-v0", 1000)
    assert not recorder.buffer


def test_kernels_stay_inside_their_arrays():
    script = (
        "import valuefit as vf; from valuefit.features import *\n"
        "features = Tiles(3, 2, size=7) + Wavelet(2) + Radial(2)\n"
        "print(vf.Sarsa(features, seed=0).learn(vf.problems.MountainCar(), 3000).act([9.0, -9.0]))"
    )
    variables = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=variables)
    assert (done.stderr, done.stdout.strip() in "012") == ("", True)
