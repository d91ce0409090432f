import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import valuefit as vf
from valuefit.logs.tables import read_table, write_table

CLEAN = """bus,day,miles,action,cost
a,2024-01-30,0.5,keep,1.25
a,2024-01-31,1.5,keep,2.5
a,2024-02-01,2.5,replace,10
b,2024-01-30,3.5,replace,10
b,2024-01-31,0.25,keep,1
"""
COLUMNS = {"state": "miles", "action": "action", "cost": "cost", "episode": "bus", "time": "day", "ends": "cut"}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def run(text, name="log.csv", **changes):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return vf.read_log(tmp_path / name, **COLUMNS | changes)

    return run


def assert_is_the_clean_log(log):
    assert log.state.tolist() == [0.5, 1.5, 3.5]
    assert log.next_state.tolist() == [1.5, 2.5, 0.25]
    assert log.action.tolist() == ["keep", "keep", "replace"]
    assert log.cost.tolist() == [1.25, 2.5, 10]
    assert log.truncated.tolist() == [False, True, True]
    assert not log.terminated.any()
    assert (log.counts.episodes, log.counts.endings, log.counts.cut_offs) == (2, 0, 2)


SAVED = {
    "clean": CLEAN,
    "interleaved": HEADER + "".join(ROWS[i] for i in (4, 2, 0, 3, 1)),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header case and spaces": " Bus , DAY,Miles ,Action,COST\n" + "".join(ROWS),
    "title": "Fleet report, January\n\n" + CLEAN,
    "empty rows": HEADER + "\n" + ",,,,\n".join(ROWS) + "\n\n",
    "day first": CLEAN.replace("2024-01-30", "30.01.2024")
    .replace("2024-01-31", "31.01.2024")
    .replace("2024-02-01", "01.02.2024"),
    "month names": CLEAN.replace("2024-01-30", "30 Jan 2024")
    .replace("2024-01-31", "31 Jan 2024")
    .replace("2024-02-01", "1 Feb 2024"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form):
    assert_is_the_clean_log(read(SAVED[form]))


def test_every_kind_of_source_gives_the_same(read):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_parquet(parquet := io.BytesIO())
    assert_is_the_clean_log(read(gzip.compress(CLEAN.encode()), "log.csv.gz"))
    assert_is_the_clean_log(read(parquet.getvalue(), "log.parquet"))
    assert_is_the_clean_log(vf.read_log(frame, **COLUMNS))
    assert_is_the_clean_log(vf.read_log(pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"]), **COLUMNS))


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (CLEAN.replace("1.5", ""), {}, "miles is missing in row 3"),
        ("Title\n\n" + CLEAN.replace("2.5\n", "n/a\n"), {}, "cost is 'n/a' in row 5"),
        (CLEAN.replace("a,2024-01-31", "a,2024-01-30"), {}, "row 3.*duplicate of the time in row 2"),
        (CLEAN, {"state": "milez"}, "Did you mean 'miles'"),
        (CLEAN, {"ends": None}, "Did the 2 episodes end.*--ends terminal"),
        (CLEAN.replace("keep,2.5", "keep,2,5"), {}, "row 3 has 6 cells"),
        (HEADER + "a,01/02/2024,1,x,1\na,02/01/2024,2,x,1\n", {}, "either way round"),
        ("bus;day;miles;action;cost\na;1;1.234;x;1\na;2;2.345;x;1\n", {}, "decimals or thousands"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (HEADER, {}, "no rows"),
        pytest.param(HEADER.strip() + ",x" * 10_000 + "\n" * 100_000, {}, "far fewer cells", id="wide and empty"),
    ],
)
def test_a_fault_is_named_with_its_row(read, text, changes, message):
    with pytest.raises(vf.InputError, match=message):
        read(text, **changes)


def test_labels_that_look_alike_are_pointed_out(read):
    assert "'Keep' and 'keep'" in str(read(CLEAN.replace("keep", "Keep", 1)).counts)
    assert "alike" not in str(read(CLEAN).counts)


def test_a_time_too_large_for_numpy_still_orders_the_rows():
    frame = pd.DataFrame({"t": [2**71, 2**70], "s": [2.0, 1.0], "r": [0, 0]})
    assert vf.read_log(frame, state="s", reward="r", time="t").state.tolist() == [1.0]


def test_an_episode_ends_only_where_the_user_says(read):
    assert read(CLEAN, ends="terminal").terminated.tolist() == [False, False, True, False, True]
    flagged = HEADER.strip() + ",done\n" + "".join(f"{row.strip()},{i == 2}\n" for i, row in enumerate(ROWS))
    log = read(flagged, ends=None, terminated="done")
    assert log.terminated.tolist() == [False, False, True, False]
    assert (log.counts.endings, log.counts.cut_offs) == (1, 1)


def test_with_no_episodes_a_state_that_is_never_acted_in_is_final():
    frame = {"s": ["a", "b", "a"], "a": [1, 2, 2], "r": [0, 1, 0], "t": ["b", "won", "lost"]}
    columns = {"state": "s", "action": "a", "reward": "r", "next_state": "t"}
    assert vf.read_log(frame, **columns, ends="terminal").terminated.tolist() == [False, True, True]
    with pytest.raises(vf.InputError, match="never appears as a state"):
        vf.read_log(frame, **columns)


def test_labels_masks_and_probabilities_keep_the_users_terms():
    frame = {"zone": [7, 30, 7], "x": [0.5, 1.0, 2.0], "a": ["up", "up", "down"], "r": [1, 2, 3], "p": [1, 0.5, 0.5]}
    frame["open"] = ["up", "up|wait", "up|down"]
    columns = {"state": ["zone", "x"], "action": "a", "reward": "r", "probability": "p", "allowed": "open"}
    log = vf.read_log(frame, **columns, categorical="zone", ends="terminal")
    assert log.states.labels == [[7, 30], None]
    assert log.actions.values.tolist() == ["down", "up", "wait"]
    assert log.allowed.astype(int).tolist() == [[0, 1, 0], [0, 1, 1], [1, 1, 0]]
    assert log.next_allowed[:2].tolist() == log.allowed[1:].tolist()
    assert log.behavior_probability.tolist() == [1, 0.5, 0.5]


def test_a_label_is_never_written_as_a_formula_and_reads_back_as_it_was(tmp_path):
    labels = ["=1+1", "@x", "'=y", "-", "007", "a,b"]
    write_table(["s", "r"], [pl.Series(labels), pl.Series([-1.5] * 6)], tmp_path / "log.csv")
    assert not any(cell[0] in "=@-" for cell in read_table(tmp_path / "log.csv", ["s"]).column("s"))
    assert vf.read_log(tmp_path / "log.csv", state="s", reward="r", ends="terminal").state.tolist() == labels


PIECES = [*',;\t|"\n\r .-\0\ufeff', "", "nan", "inf", "1e999", "9" * 30, "1,5", "2024-13-45", "1/2/3", "é", "true"]
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        name: st.sampled_from([None, *HEADER.strip().split(",")])
        for name in ("state", "next_state", "action", "episode", "time", "terminated", "categorical", "allowed")
    }
    | {"ends": st.sampled_from([None, "terminal"]), "time_format": st.sampled_from(["%Y-%m-%d", "%Q", "%z", ""])},
)


@settings(max_examples=200)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 12), st.sampled_from(PIECES) | st.binary()), max_size=4
    ),
    form=st.sampled_from(list(SAVED)),
    name=st.sampled_from(["log.csv"] * 6 + ["log.gz", "log.parquet"]),
    options=OPTIONS,
)
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path_factory, edits, form, name, options):
    content, path = SAVED[form].encode(), tmp_path_factory.getbasetemp() / name
    if name.endswith("parquet"):
        pl.read_csv(CLEAN.encode()).write_parquet(buffer := io.BytesIO())
        content = buffer.getvalue()
    content = gzip.compress(content, mtime=0) if name.endswith("gz") else content
    for start, length, piece in edits:
        content = content[:start] + (piece if isinstance(piece, bytes) else piece.encode()) + content[start + length :]
    path.write_bytes(content)
    try:
        log = vf.read_log(path, **COLUMNS | options)
    except vf.Error:
        return
    assert np.isfinite(log.coded.state).all() and np.isfinite(log.reward).all()
    assert log.counts.rows == len(log) + log.counts.last_rows


CELLS = st.sampled_from([None, 0, 1, 2**70, -1.5, np.nan, np.inf, True, "a", "", "1", b"x", [1], np.datetime64("2024")])


@settings(max_examples=100)
@given(name=st.sampled_from(HEADER.strip().split(",")), cells=st.lists(CELLS, min_size=1, max_size=2), options=OPTIONS)
def test_a_frame_with_odd_cells_is_read_soundly_or_refused(name, cells, options):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame[name] = pd.Series((cells * 5)[:5])
    try:
        log = vf.read_log(frame, **COLUMNS | options)
    except vf.Error:
        return
    assert np.isfinite(log.coded.state).all() and np.isfinite(log.reward).all()
