import itertools
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import valuefit as vf
from valuefit import features
from valuefit.logs import shards

clusters = runpy.run_path(str(Path(__file__).parents[1] / "clusters.py"))
ROWS = 300
LEARNERS = {
    "lstd": lambda: vf.LSTD(features.Radial(4), discount=0.9),
    "lstd-traces": lambda: vf.LSTD(features.Tiles(2, 3), discount=[0.5, 0.9], trace_decay=0.8),
    "lsmc": lambda: vf.LSMC(features.Radial(4), discount=0.9),
    "lspi": lambda: vf.LSPI(features.Radial(4), discount=0.9),
}
LAYOUTS = {
    "next-state": {"next_state": "next_x", "terminated": "done", "episode": "unit"},
    "no-episode": {"next_state": "next_x", "terminated": "done"},
    "next-state-terminal": {"next_state": "next_x", "episode": "name", "ends": "terminal"},
    "next-row": {"episode": "unit", "terminated": "done", "time": "t"},
    "next-row-cut": {"episode": "name", "ends": "cut"},
    "next-row-terminal": {"episode": ["name", "unit"], "ends": "terminal"},
}
COMMON = {"state": "x", "action": "move", "cost": "cost"}


def table(seed=0):
    random = np.random.default_rng(seed)
    x, last = random.random(ROWS + 1), np.arange(ROWS) % 25 == 24
    unit = random.permutation(ROWS // 25).repeat(25)
    return pl.DataFrame(
        {
            "x": x[:-1],
            "next_x": x[1:],
            "move": random.choice(["left", "right", "wait"], ROWS, p=[0.5, 0.4, 0.1]),
            "cost": random.normal(size=ROWS),
            "done": last & (unit % 2 == 0),
            "unit": unit,
            "name": [f"unit {each}" for each in unit],
            "t": np.arange(ROWS) % 25,
        }
    )


def written(folder, frame, cuts=(70, 140, 210)):
    for number, (first, end) in enumerate(itertools.pairwise([0, *sorted(cuts), len(frame)])):
        frame[first:end].write_parquet(folder / f"part-{5 * number}.parquet")
    return folder


def agrees(learner, source, frame, columns):
    expected, model = learner().fit(vf.read_log(frame, **columns)), learner().fit(source)
    np.testing.assert_allclose(model.weights_, expected.weights_, atol=1e-8)
    assert model.steps_ == expected.steps_


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(learner=st.sampled_from(list(LEARNERS)), cuts=st.sets(st.integers(1, 99).map(lambda k: 3 * k), max_size=5))
def test_any_split_into_shards_gives_the_same_weights(layout, learner, cuts, tmp_path_factory):
    frame, columns = table(len(cuts)), COMMON | LAYOUTS[layout]
    folder = written(tmp_path_factory.mktemp("shards"), frame, cuts)
    agrees(LEARNERS[learner], vf.Shards(folder, **columns), frame, columns)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_long_file_is_read_in_stretches_that_share_tasks(learner, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "CELLS_AT_ONCE", 400)
    monkeypatch.setattr(shards, "task_count", lambda *_: 4)
    columns = COMMON | {"terminated": "done"}
    source = vf.Shards(written(tmp_path, table(), cuts=()), **columns)
    assert len(source.plan()) == 6
    agrees(LEARNERS[learner], source, table(), columns)


def test_a_plain_folder_with_usual_names_and_labels_that_differ_by_shard(tmp_path):
    kinds = np.array(["new", "worn", "broken", "lost"])
    number = np.arange(ROWS + 1) // 80
    frame = table().select(
        state=kinds[number[:-1]],
        next_state=kinds[np.roll(number, 40)[1:]],
        action="move",
        reward="cost",
        terminated="done",
    )
    frame.clear().write_parquet(tmp_path / "empty.parquet")
    agrees(lambda: vf.LSPI(discount=0.9), str(written(tmp_path, frame)), frame, {name: name for name in frame.columns})


def test_interleaved_episodes_are_right_within_a_shard_and_refused_across_them(tmp_path):
    columns, mixed = COMMON | LAYOUTS["next-row"], table().sample(fraction=1, shuffle=True, seed=0)
    whole = pl.concat([mixed.filter(pl.col("unit") % 3 == k) for k in range(3)])
    agrees(LEARNERS["lsmc"], vf.Shards(written(tmp_path, whole, (100, 200)), **columns), table(), columns)
    for frame in (mixed, table().sort("t"), table().reverse()):
        with pytest.raises(vf.InputError, match="episode is split between"):
            LEARNERS["lstd"]().fit(vf.Shards(written(tmp_path, frame), **columns))


def test_rows_that_carry_their_next_state_may_be_in_any_order(tmp_path):
    columns, mixed = COMMON | LAYOUTS["next-state"], table().sample(fraction=1, shuffle=True, seed=0)
    source = vf.Shards(written(tmp_path, mixed), **columns)
    agrees(LEARNERS["lspi"], source, table(), columns)
    with pytest.raises(vf.InputError, match="episode is split between"):
        LEARNERS["lstd-traces"]().fit(source)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "Name the shards' columns"),
        (COMMON | {"next_state": "next_y"}, "Did you mean 'next_x'"),
        (COMMON | {"ends": "cut"}, "Does the first row"),
        (COMMON | {"next_state": "next_x", "ends": "terminal"}, "Name terminated"),
        (COMMON | {"episodes": "unit"}, "Did you mean 'episode'"),
        ({"state": "x", "cost": "cost"} | LAYOUTS["next-state"], "has no action"),
    ],
)
def test_bad_columns_are_named(columns, message, tmp_path):
    with pytest.raises(vf.InputError, match=message):
        LEARNERS["lspi"]().fit(vf.Shards(written(tmp_path, table()), **columns))


def test_bad_files_are_named(tmp_path):
    source, learner = vf.Shards(tmp_path, **COMMON | LAYOUTS["next-state"]), LEARNERS["lstd"]()
    with pytest.raises(vf.InputError, match="no Parquet files"):
        learner.fit(source)
    written(tmp_path, table().with_columns(pl.when(pl.int_range(ROWS) != 75).then("cost")))
    with pytest.raises(vf.InputError, match=r"part-5\.parquet: cost is missing in row 5"):
        learner.fit(source)
    (tmp_path / "part-5.parquet").write_text("not Parquet")
    with pytest.raises(vf.InputError, match=r"Cannot read .*part-5"):
        learner.fit(source)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with clusters["start_cluster"](tmp_path_factory.mktemp("dask")) as running:
        yield running


def test_a_cluster_gives_the_local_weights(cluster, tmp_path):
    columns, folder = COMMON | LAYOUTS["next-row-cut"], written(tmp_path, table())
    agrees(LEARNERS["lstd-traces"], vf.Shards(folder, scheduler=cluster.address, **columns), table(), columns)
    agrees(LEARNERS["lspi"], vf.Shards(folder, client=cluster.client, **columns), table(), columns)


def test_the_command_fits_a_folder_on_a_cluster(cluster, tmp_path, command):
    columns = COMMON | LAYOUTS["next-state"]
    options = [token for key, name in columns.items() for token in (f"--{key.replace('_', '-')}", name)]
    options += ["--features", "radial(4)", "--discount", 0.9, "--scheduler", cluster.address]
    assert command("fit", written(tmp_path, table()), *options, "--out", tmp_path / "policy.vf")[0] == 0
    expected = LEARNERS["lspi"]().fit(vf.read_log(table(), **columns))
    np.testing.assert_allclose(vf.load(tmp_path / "policy.vf").weights_, expected.weights_, atol=1e-8)


def test_losing_a_worker_loses_no_row_and_counts_none_twice(cluster, tmp_path):
    columns = COMMON | LAYOUTS["next-state"]
    source = vf.Shards(written(tmp_path, table(), range(10, ROWS, 10)), client=cluster.client, **columns)
    with source.opened() as opened:
        results = opened.each(lambda data: data.reward.sum())
        first = next(results)
        cluster.workers[0].kill()
        assert first + sum(results) == pytest.approx(-table()["cost"].sum())
    agrees(LEARNERS["lstd"], source, table(), columns)
