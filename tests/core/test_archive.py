"""The model file: damage, versions, users' functions and failed writes."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import valuefit as vf
from valuefit.features import Function, Tiles


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "car.vf"
    vf.Sarsa(Tiles(2, 3), seed=0).learn(vf.problems.MountainCar(), 1000).save(path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(change(json.loads(content))) if name == "model.json" else content)
    return target


def test_a_file_holds_only_json_and_plain_arrays(saved):
    with np.load(saved, allow_pickle=False) as members:
        assert json.loads(members["model.json"])["version"] == 2
        assert all(members[name].dtype.kind in "biuf" for name in members if name != "model.json")


def test_a_newer_file_says_so(saved, tmp_path):
    with pytest.raises(vf.InputError, match=r"newer valuefit.*version 99"):
        vf.load(rewritten(saved, tmp_path / "new.vf", lambda header: header | {"version": 99}))


def test_a_missing_file_or_another_kind_of_file(tmp_path):
    with pytest.raises(vf.InputError, match="No such file"):
        vf.load(tmp_path / "absent.vf")
    with pytest.raises(vf.InputError, match="not a valuefit model"):
        vf.load(__file__)


@settings(max_examples=300)
@given(place=st.floats(0, 0.9999), byte=st.integers(0, 255), cut=st.booleans())
def test_damaged_bytes_give_an_error_or_the_same_model(saved, place, byte, cut):
    content = bytearray(saved.read_bytes())
    position = int(place * len(content))
    content[position : None if cut else position + 1] = [byte]
    saved.with_suffix(".bad").write_bytes(content)
    try:
        opened = vf.load(saved.with_suffix(".bad"))
    except vf.Error as error:
        assert "Cannot open" in str(error)
    else:
        assert np.array_equal(opened.weights_, vf.load(saved).weights_)


def leaves(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from leaves(node[key], (*path, key))
    else:
        yield path


@settings(max_examples=400)
@given(place=st.floats(0, 0.9999), value=st.sampled_from([None, -1, 0, 1, 3, 10**9, 10**30, 0.5, "x", [], {}]))
def test_a_changed_entry_gives_an_error_or_the_same_model(saved, place, value):
    def change(header):
        paths = list(leaves(header))
        *parents, last = paths[int(place * len(paths))]
        node = header
        for key in parents:
            node = node[key]
        node[last] = value
        return header

    try:
        opened = vf.load(rewritten(saved, saved.with_suffix(".odd"), change))
    except vf.Error as error:
        assert "Cannot open" in str(error)
    else:
        assert opened.state_values([0.0, 0.0]) == vf.load(saved).state_values([0.0, 0.0])


def squares(state):
    return np.array([1.0, state[0] ** 2])


def test_a_users_function_must_be_given_again_and_must_match(tmp_path):
    data = vf.Transitions(state=[[1.0], [2.0]], reward=[1, 2], next_state=[[2.0], [3.0]])
    model = vf.TD(Function(squares) + vf.features.Constant(), discount=0.5).fit(data)
    model.save(path := tmp_path / "model.vf")
    with pytest.raises(vf.InputError, match=r"squares.*features=f"):
        vf.load(path)
    with pytest.raises(vf.InputError, match="do not produce"):
        vf.load(path, features=lambda state: np.array([1.0, state[0]]))
    assert vf.load(path, features=squares).state_values([2.5]) == model.state_values([2.5])


def test_a_bare_function_is_the_features_again_after_loading(tmp_path):
    data = vf.Transitions(state=[[1.0], [2.0]], reward=[1, 2], next_state=[[2.0], [3.0]])
    (model := vf.TD(squares, discount=0.5).fit(data)).save(path := tmp_path / "model.vf")
    assert np.array_equal(vf.load(path, features=squares).fit(data).weights_, model.weights_)


def test_a_kill_during_a_save_leaves_the_old_file_whole(saved, tmp_path):
    (path := tmp_path / "model.vf").write_bytes(b"old")
    script = "import os, sys, valuefit as vf; os.fsync = lambda _: os._exit(9); vf.load(sys.argv[1]).save(sys.argv[2])"
    assert subprocess.run([sys.executable, "-c", script, saved, path]).returncode == 9
    assert path.read_bytes() == b"old"


def test_a_full_disk_leaves_the_old_file_whole(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model.vf").write_bytes(b"old")
    model = vf.load(saved)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(vf.InputError, match="No space left"):
        model.save(path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
