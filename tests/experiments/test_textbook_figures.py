"""The reproductions of Sutton & Barto's plots, with fewer runs."""

import json

import pytest


@pytest.mark.parametrize(("name", "pictures"), [("mountain-car", 3), ("random-walk", 2)])
def test_our_figures_are_the_published_ones(name, pictures, command, tmp_path):
    status, printed, _ = command("reproduce", name, "--quick", "--json", "--out", tmp_path)
    rows = json.loads(printed)["rows"]
    assert status == 0 and len(rows) >= 3 and len(list(tmp_path.glob("*.png"))) == pictures
    for row in rows:
        assert row["low"] < 1.05 * row["published"] and 0.95 * row["published"] < row["high"]
        assert row["ours"] == pytest.approx(row["published"], rel=0.12)
