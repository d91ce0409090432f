import numpy as np
import pytest
from scipy.signal import lfilter

import valuefit as vf


@pytest.fixture(scope="module")
def stream():
    return lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=20_000))


def log_of(stream):
    return vf.read_log({"x": 50 + stream}, state="x", reward="x")


def test_an_autoregression_is_forecast_as_its_closed_form(stream, tmp_path):
    found = vf.recommend(log_of(stream), discount=0.9)
    found.model.save(tmp_path / "model.vf")
    discounts = np.array(found.model.discounts_)
    exact = 50 + np.outer(stream, (1 - discounts) * 0.8 / (1 - 0.8 * discounts))
    assert discounts.tolist() == [0.9, 0.6, 0.975]
    assert np.abs(vf.load(tmp_path / "model.vf").predict(50 + stream, 50 + stream)[:, 0] - exact).mean() < 0.1
    assert [each.verdict for each in found.scores] == ["better"] * 3


def test_the_scores_are_those_of_later_rows_which_the_fit_never_saw(stream):
    found, changed = (
        vf.recommend(log_of(each), discount=[0.5, 0], refit=False)
        for each in (stream, np.where(np.arange(20_000) < 14_000, stream, 0))
    )
    assert found.model.weights_ == pytest.approx(changed.model.weights_)
    assert found.scores[1].same_as_now == pytest.approx(np.sqrt(np.mean(np.diff(stream[14_000:-1]) ** 2)))


def test_a_forecast_uses_neither_later_rows_nor_other_episodes(stream):
    model = vf.recommend(log_of(stream + np.sin(np.arange(20_000) / 50)), discount=0.9).model
    assert "changes" in model.groups_
    whole = model.predict(stream[:200], stream[:200], episode=np.arange(200) // 100)
    assert whole[100:150] == pytest.approx(model.predict(stream[100:150], stream[100:150]))


def test_nothing_follows_a_true_end():
    frame = {"left": [3, 2, 1, 0] * 100, "paid": [1.0] * 400, "job": np.arange(400) // 4}
    log = vf.read_log(frame, state="left", cost="paid", episode="job", ends="terminal")
    found = vf.recommend(log, discount=[0.5, 1]).model.predict([3, 2, 1, 0], [1.0] * 4, episode=[0] * 4)[:, 0]
    assert found.T.tolist() == [pytest.approx([0.875, 0.75, 0.5, 0], abs=0.01), pytest.approx([3, 2, 1, 0], abs=0.01)]


def test_a_horizon_longer_than_the_log_is_refused(stream):
    with pytest.raises(vf.InputError, match="followed by 3,000 more"):
        vf.recommend(log_of(stream[:1000]), discount=0.999)


def test_the_transformers_oil_temperature(public_data):
    sensors = ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
    log = vf.read_log(public_data("etth1/ETTh1.csv"), state=sensors, reward="OT", time="date")
    score = vf.recommend(log, discount=0.96).scores[0]
    assert score.same_as_now == pytest.approx(1.60, abs=0.01) and score.rmse <= 1.40
