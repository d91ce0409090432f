"""The model file's schema: that it is fixed, that classes keep to it, and that a forged file harms nothing."""

import inspect
import json
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import own_code
import pytest
from cases import cases

import valuefit as vf
from valuefit.approximators.stores import sparse
from valuefit.core.archive import FORMAT_VERSION, container, records, schema, tags
from valuefit.core.parameters import parameters_of
from valuefit.incremental import recipe
from valuefit.incremental.step import Step

SAVED = Path(__file__).parents[1] / "saved"
CASES = cases()


def test_the_schema_is_that_of_its_version():
    """A change needs a new FORMAT_VERSION, an upgrade, and a new folder from tests/saved/make.py."""
    present, kept = Path(schema.__file__).with_suffix(".toml"), SAVED / f"version-{FORMAT_VERSION}" / "schema.toml"
    assert tomllib.loads(present.read_text("utf-8")) == tomllib.loads(kept.read_text("utf-8"))


@pytest.mark.parametrize("tag", tags.PLACES)
def test_the_schema_has_each_argument_of_each_class(tag):
    kind = tags.class_of(container.Record(type=tag))
    assert tags.tag_of(kind) == (tag, None)
    if "__dataclass_fields__" in vars(kind) or not inspect.isfunction(vars(kind).get("__init__")):
        assert set(parameters_of(kind)) <= set(schema.layout(tag).sections["settings"])


def within(value):
    if isinstance(value, container.Record):
        yield value
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from within(each)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("own-")])
def test_a_file_holds_nothing_that_the_schema_does_not_name(name):
    model = vf.load(max(SAVED.glob(f"version-*/{name}.vf")), **CASES[name].supplied)
    for record in within(records.to_record(model)):
        sections = schema.layout(record["type"]).sections
        assert [key for section in sections for key in record.get(section, ()) if key not in sections[section]] == []


def test_a_new_field_or_wider_lanes_break_no_file(monkeypatch):
    class Wider(Step):
        unused: float

    monkeypatch.setattr(recipe, "Step", Wider)
    monkeypatch.setattr(sparse, "_PADDING", 7)
    for file in (*SAVED.glob("version-*/tdc.vf"), *SAVED.glob("version-*/waiting-sarsa.vf")):
        entries = vf.load(file)._entries()
        monkeypatch.undo()
        np.testing.assert_equal(entries, vf.load(file)._entries())


def test_a_users_class_never_opens_as_one_of_ours(tmp_path):
    kind = type("Sarsa", (vf.LSTD,), {})
    kind(vf.features.Fourier(1), discount=0.5).fit(vf.collect("mountain-car", 50, seed=0)).save(tmp_path / "own.vf")
    assert type(vf.load(tmp_path / "own.vf")) is kind
    assert type(vf.load(SAVED / "version-1" / "own-learner.vf")) is own_code.Candidate


def test_a_users_own_attributes_are_kept(tmp_path):
    model = vf.load(SAVED / "version-1" / "td.vf")
    model.note, model.score_ = "first try", np.arange(3.0)
    model.save(tmp_path / "noted.vf")
    assert (opened := vf.load(tmp_path / "noted.vf")).note == "first try" and opened.score_.tolist() == [0, 1, 2]


def numbers_in(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from numbers_in(node[key], (*path, key))
    elif type(node) is int:
        yield path


def forged(source, target, path, value):
    """With a checksum that is right. An array's number is a number too, so arrays get swapped."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        node = (header := json.loads(old.read("model.json")))["model"]
        for key in path[:-1]:
            node = node[key]
        node[path[-1]] = value
        for name in old.namelist():
            if name != "model.json":
                new.writestr(name, old.read(name))
        new.writestr("model.json", json.dumps(header | {"checksum": container.checksum(header["model"], new)}))
    return target


def test_more_tilings_under_a_right_checksum_are_refused(tmp_path):
    path = ("state", "features_", "state", "tilings")
    with pytest.raises(vf.InputError, match="do not have the size"):
        vf.load(forged(SAVED / "version-1" / "expected-sarsa.vf", tmp_path / "forged.vf", path, 5000))


@pytest.mark.parametrize("name", ["tdc", "sparse-states", "replay-returns", "recursive-lstd", "schedules", "dqn"])
def test_any_forged_number_gives_an_error_or_a_model_that_runs(name, tmp_path):
    source, case, refused = SAVED / f"version-{FORMAT_VERSION}" / f"{name}.vf", CASES[name], 0
    with zipfile.ZipFile(source) as zipped:
        paths = list(numbers_in(json.loads(zipped.read("model.json"))["model"]))
    for place, path in enumerate(paths):
        value = (5000, -1, 0, 3)[place % 4] if path[-1] != "array" else place * 7 % 12
        try:
            model = vf.load(forged(source, tmp_path / "forged.vf", path, value))
            assert not np.isnan(case.go_on(model).state_values(case.states)).any()
        except vf.Error:
            refused += 1
    assert refused > len(paths) / 4
