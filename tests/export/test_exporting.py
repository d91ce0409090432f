"""Exported models, compiled with a C compiler and run by ONNX Runtime, against the same models in Python."""

import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import valuefit as vf
from valuefit import features, problems
from valuefit.advice.forecaster import Forecaster
from valuefit.advice.policy import SUPPORT, OpenStates, SupportedPolicy
from valuefit.approximators.weighted import SolvedModel
from valuefit.core.actions import ActionSpace
from valuefit.core.states import StateSpace
from valuefit.evaluation.partition import partition
from valuefit.export.exporting import export_model
from valuefit.features import defaults

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]
BOX = StateSpace([-1.2, -0.07, 1e6], [0.6, 0.07, 1e6 + 10])
GRID = StateSpace([1, -2], [4, 3], discrete=True)
LINE = StateSpace.counted(13)
HOSTILE = ['"); system("x"); //', "*/ #error /*", "??/\n\\", "naïve 😀1", "%s{name}"]
DRIVER = """
#include "policy.h"
#include "policy.h"
void run(long rows, const double *states, const unsigned char *allowed, double *values, long *actions) {
    for (long i = 0; i < rows; i++) {
        const double *state = states + i * POLICY_STATE_SIZE;
        double *out = values + i * POLICY_VALUE_COUNT;
#ifdef POLICY_ACTION_COUNT
        actions[i] = policy_evaluate(state, allowed ? allowed + i * POLICY_ACTION_COUNT : NULL, out);
        if (!allowed && actions[i] != policy_act(state)) actions[i] = -99;
#else
        (void)allowed;
        actions[i] = policy_evaluate(state, out);
#endif
    }
}
"""


def compiled(model, folder, more=""):
    """Each library gets a file of its own, as a process loads a path only once."""
    export_model(model, "c", folder / "policy.h")
    (folder / "driver.c").write_text(DRIVER + more)
    library = folder / f"{len(list(folder.iterdir()))}.so"
    subprocess.run([*STRICT, "-shared", "-fPIC", folder / "driver.c", "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def in_c(library, rows, count, allowed=None):
    rows, values, actions = np.ascontiguousarray(rows, float), np.zeros((len(rows), count)), np.zeros(len(rows), "l")
    pointers = [
        None if each is None else ctypes.c_void_p(each.ctypes.data) for each in (rows, allowed, values, actions)
    ]
    library.run(ctypes.c_long(len(rows)), *pointers)
    return actions, values


def session(model, folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(export_model(model, "onnx", folder / "policy.onnx"), options)


def states_for(space, count=10_000):
    """Inside the bounds, on them, on the lines of grids, and far beyond."""
    random, shape = np.random.default_rng(0), (count, space.dimension)
    if space.discrete.all():
        return random.integers(space.low, space.high + 1, shape).astype(float)
    kinds = [random.random(shape), random.integers(0, 2, shape), random.integers(0, 65, shape) / 64]
    shares = np.choose(random.choice(4, shape, p=[0.5, 0.1, 0.2, 0.2]), [*kinds, random.normal(0.5, 3, shape)])
    return np.where(shares == 1, space.high, space.low + shares * (space.high - space.low))


def with_weights(basis, space, actions=3, costs=False, empty=0.0):
    """A model with random weights, of which a share of the features have none."""
    model, random = SolvedModel(), np.random.default_rng(1)
    model.states_, model.actions_, model.costs_ = space, actions and ActionSpace(actions), costs
    count = len(model.actions_ or [0])
    model.features_ = fitted = basis.fitted(space, None, count)
    weights = random.normal(size=(1 if fitted.joint else count, fitted.size_))
    model._set_solution(weights * (random.random(fitted.size_) >= empty))
    return model


def assert_exported_alike(model, folder, rows, tolerance=1e-9):
    library, runtime = compiled(model, folder), session(model, folder)
    states = rows if model.states_.labels else model.states_.decode(rows)
    close = {"rtol": tolerance, "atol": tolerance}
    if model.actions_ is None:
        expected = model.state_values(states)
        np.testing.assert_allclose(in_c(library, rows, expected[0].size)[1].reshape(expected.shape), expected, **close)
        np.testing.assert_allclose(*runtime.run(None, {"state": rows}), expected, strict=True, **close)
        return
    count, random = len(model.actions_), np.random.default_rng(2)
    masks = random.random((len(rows), count)) < 0.5
    masks[np.arange(len(rows)), random.integers(count, size=len(rows))] = True
    for allowed in (None, masks):
        actions, values = model.act(states, allowed=allowed), model.action_values(states, allowed=allowed)
        # In single precision, a near tie may fall either way.
        ranked = np.sort(np.nan_to_num(model.sign * values, neginf=-1e30), axis=1)
        clear = np.ptp(ranked[:, -2:], axis=1) > tolerance if tolerance > 1e-8 else np.ones(len(rows), bool)
        assert clear.mean() > 0.9
        numbers, from_c = in_c(library, rows, count, allowed)
        labels, from_onnx = runtime.run(
            ["action", "values"], {"state": rows} | ({} if allowed is None else {"allowed": allowed})
        )
        for chosen, found in ((model.actions_.values[numbers], from_c), (labels, from_onnx)):
            np.testing.assert_allclose(found, values, **close)
            np.testing.assert_array_equal(chosen[clear], actions[clear])


POINTS = states_for(BOX, 7)
TABLE = np.random.default_rng(3).normal(size=(13, 3, 4))
FAMILIES = {
    "table": (features.OneHot(), GRID),
    "all in one column": (features.Tiles(2) + features.Radial(1) + features.Wavelet(1) + features.Fourier(0), LINE),
    "tiles": (features.Tiles(), BOX),
    "one tiling": (features.Tiles(1, [4, 1, 8]), BOX),
    "hashed tiles": (features.Tiles(16, 2**20, size=1009), BOX),
    "tiles of whole numbers": (features.Tiles(4), GRID),
    "joined tiles": (features.Tiles(8, 6, groups=[[0], [2, 1], [0, 1, 2]]) + features.Tiles(5, 9, size=2**14), BOX),
    "radial grid": (features.Radial([3, 1, 4]), BOX),
    "radial centres": (features.Radial(centers=POINTS, constant=False), BOX),
    "fourier": (features.Fourier(3), BOX),
    "wavelet": (features.Wavelet(3), BOX),
    "polynomial": (features.Polynomial(3), BOX),
    "degree 0": (features.Polynomial(0), BOX),
    "landmarks": (features.Landmarks(POINTS), BOX),
    "identity": (features.Identity(), BOX),
    "constant": (features.Constant(), BOX),
    "mixed join": (features.Constant() + features.Tiles() + features.Fourier(1) + features.Wavelet(1), BOX),
    "lookup": (features.Lookup(TABLE[:, 0]), LINE),
    "joint join": (features.Polynomial(1) + features.Lookup(TABLE) + features.OneHot(), LINE),
    "hats": (problems.BoyanChain().features(), LINE),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_gives_pythons_values_and_actions(name, tmp_path):
    basis, space = FAMILIES[name]
    assert_exported_alike(with_weights(basis, space), tmp_path, states_for(space))


@settings(max_examples=6)
@given(st.integers(1, 9), st.integers(1, 12), st.none() | st.integers(1, 5000), st.sampled_from([None, 1, 2, 5]))
def test_any_tiles_that_are_mostly_unvisited(tmp_path_factory, tilings, tiles, size, actions):
    model = with_weights(features.Tiles(tilings, tiles, size=size), BOX, actions, empty=0.9)
    assert_exported_alike(model, tmp_path_factory.mktemp("tiles"), states_for(BOX, 2000))


def test_a_default_controller(tmp_path):
    model = vf.Sarsa(seed=0).learn("MountainCar-v0", 5000)
    assert_exported_alike(model, tmp_path, states_for(model.states_))
    source = (tmp_path / "policy.h").read_text()
    assert set(re.findall(r"#include (.*)", source)) == {"<float.h>", "<math.h>", "<stddef.h>", "<stdint.h>"}
    subprocess.run([*STRICT, "-x", "c", "-fsyntax-only", tmp_path / "policy.h"], check=True)


@pytest.mark.parametrize("actions", [[10, -1, 3], [[0.5, 1.0], [-0.5, 0.25], [0.0, 0.1]], ["keep", "mend", "scrap"]])
def test_costs_labels_and_actions_without_data(actions, tmp_path):
    model = with_weights(features.Fourier(1), BOX, actions, costs=True)
    model.usable_ = np.array([False, True, False]) if actions[0] == 10 else np.array([True, False, True])
    assert_exported_alike(model, tmp_path, states_for(BOX))


def test_default_tiles_of_many_columns_are_layered_and_hashed(tmp_path):
    rows = np.random.default_rng(0).normal(size=(500, 10))
    space = StateSpace(np.full(10, -3.0), np.full(10, 3.0))
    basis = defaults.for_incremental(space, rows)
    assert basis.size and len({len(group) for group in basis.groups}) > 2
    assert_exported_alike(with_weights(basis, space, 2, empty=0.99), tmp_path, states_for(space))


def test_lspi_never_prefers_an_action_that_has_no_data(tmp_path):
    rows = states_for(BOX, 201)
    data = vf.Transitions(state=rows[:-1], next_state=rows[1:], action=[0, 2] * 100, cost=np.ones(200), actions=3)
    model = vf.LSPI(features.Fourier(1), discount=0.5, ridge=1.0).fit(data)
    assert model.usable_.tolist() == [True, False, True]
    assert_exported_alike(model, tmp_path, states_for(BOX))


def test_values_of_states_with_several_signals_and_discounts(tmp_path):
    rows, rewards = states_for(BOX, 200), np.random.default_rng(0).normal(size=(199, 2))
    data = vf.Transitions(state=rows[:-1], next_state=rows[1:], cost=rewards)
    assert_exported_alike(vf.LSTD(features.Fourier(1), discount=[0.1, 0.5, 0.9]).fit(data), tmp_path, states_for(BOX))


LEARNERS = {
    "fitted": lambda: vf.FittedQ(features.Fourier(2), discount=0.5),
    "network": lambda: vf.Sarsa(vf.Network(), discount=0.5, seed=0),
    "smooth network": lambda: vf.Sarsa(vf.Network(9, "tanh"), discount=0.5, seed=0),
    "replayed network": lambda: vf.Replay(vf.QLearning(vf.Network((5, 4, 3)), discount=0.5), passes=3, seed=0),
}


@pytest.mark.parametrize("signal", ["reward", "cost"])
@pytest.mark.parametrize("name", LEARNERS)
def test_each_kind_of_model_keeps_the_sign_of_its_values(name, signal, tmp_path):
    space, random = BOX if signal == "reward" else LINE, np.random.default_rng(0)
    rows, action = space.decode(states_for(space, 1001)), random.integers(3, size=1000)
    data = vf.Transitions(state=rows[:-1], next_state=rows[1:], action=action, states=space, **{signal: action + 1.0})
    model = LEARNERS[name]().fit(data)
    assert_exported_alike(model, tmp_path, states_for(space), 1e-4 if "network" in name else 1e-9)


@pytest.mark.parametrize("kind", ["tree", "extra-trees", "boosting"])
def test_trees_also_on_their_thresholds(kind, tmp_path):
    rows, random = states_for(BOX, 401), np.random.default_rng(0)
    data = vf.Transitions(state=rows[:-1], next_state=rows[1:], action=[0, 2] * 200, cost=random.random(400), actions=3)
    model = vf.FittedQ(kind, discount=0.5, iterations=2, seed=0).fit(data)
    nodes, states = model.regressors_[0].nodes, states_for(BOX)
    picked = random.choice(np.flatnonzero(nodes["column"] >= 0), len(states))
    threshold = nodes["threshold"][picked]
    near = threshold + np.spacing(threshold.astype(np.float32)) * random.integers(-4, 5, len(states)) / 4
    halfway = threshold.astype(np.float32) + np.spacing(threshold.astype(np.float32)).astype(float) / 2
    states[np.arange(len(states)), nodes["column"][picked]] = np.where(picked % 2, near, halfway)
    assert_exported_alike(model, tmp_path, states)


def test_a_tree_that_is_one_leaf(tmp_path):
    data = vf.Transitions(state=POINTS, next_state=POINTS, reward=np.ones(len(POINTS)))
    assert_exported_alike(vf.FittedValue("tree", discount=0.5).fit(data), tmp_path, states_for(BOX))


def supported_policy(rows, inner, **space):
    """Random tables over real cells, with closed actions, thin cells and values past the limits."""
    policy, random = SupportedPolicy(), np.random.default_rng(0)
    policy.states_, policy.actions_, policy.costs_ = OpenStates(BOX.low, BOX.high, **space), ActionSpace(3), True
    labelled = np.array([known is not None for known in space.get("labels", [None] * 3)])
    policy.cells_ = cells = partition(rows, labelled, 1 / np.ptp(rows, axis=0), 10)
    shape = len(cells) + 1, 3
    closed = (random.random(shape) < 0.5) & (np.arange(3) != random.integers(3, size=(shape[0], 1)))
    policy.values_ = np.where(closed, -np.inf, random.integers(-8, 8, shape) / 4)
    policy.counts_, policy.thin_ = random.integers(3, size=shape), random.random(len(cells)) < 0.3
    policy.limits_, policy.model_, policy.scale_ = (-3.0, np.inf), inner, 0.5
    return policy


def assert_supported_alike(policy, folder, rows):
    library = compiled(policy, folder, "int support(const double *state) { return policy_support(state); }")
    from_c = [library.support(ctypes.c_void_p(row.ctypes.data)) for row in np.ascontiguousarray(rows)]
    (from_onnx,) = session(policy, folder).run(["support"], {"state": rows})
    assert np.array(SUPPORT)[from_c].tolist() == np.array(SUPPORT)[from_onnx].tolist() == policy.support(rows).tolist()
    return {SUPPORT[each] for each in from_c}


@pytest.mark.parametrize("with_model", [False, True])
def test_support_limits(with_model, tmp_path):
    inner = with_weights(features.Fourier(1), BOX)
    inner.usable_ = np.array([True, True, False])
    logged = np.random.default_rng(0).uniform(BOX.low, BOX.high, (500, 3))
    policy, rows = supported_policy(logged, inner if with_model else None), states_for(BOX)
    assert_exported_alike(policy, tmp_path, rows)
    assert assert_supported_alike(policy, tmp_path, rows) == {"supported", "thin", "outside"}


@pytest.mark.filterwarnings("ignore:A state is not in the log")
def test_support_limits_with_labels_that_the_log_lacks(tmp_path):
    random = np.random.default_rng(0)
    logged = np.column_stack([random.integers(3, size=(500, 2)), random.random(500)])
    logged = logged[logged[:, :2].sum(axis=1) < 4]
    policy = supported_policy(logged, with_weights(features.Identity(), BOX), labels=[[20, 5, 10], [1, 2, 3], None])
    rows = np.column_stack(
        [random.choice([0, 5, 7, 10, 20, 1e300], 2000), random.integers(5, size=2000), random.normal(size=2000)]
    )
    assert_exported_alike(policy, tmp_path, rows)
    assert assert_supported_alike(policy, tmp_path, rows) == set(SUPPORT)


def test_the_support_limits_of_a_policy_fitted_to_a_log(tmp_path):
    data = vf.collect(problems.EngineReplacement(), 3000, seed=0)
    vf.recommend(data, discount=0.9, approximator="linear").policy.save(tmp_path / "policy.vf")
    policy, rows = vf.load(tmp_path / "policy.vf"), np.linspace(-1, 2, 10_000)[:, None] * data.coded.state.max()
    assert_exported_alike(policy, tmp_path, rows)
    assert assert_supported_alike(policy, tmp_path, rows) >= {"supported", "outside"}


def test_states_that_python_refuses_get_no_action(tmp_path):
    model = with_weights(features.OneHot(), GRID, [0, -1, 7])
    rows = np.array([[1, 0], [np.nan, 0], [1, np.inf], [0, 0], [5, 0], [1.5, 0], [1e300, -1e300], [1, 0]])
    allowed = np.array([[True] * 3] * 7 + [[False] * 3])
    numbers, from_c = in_c(compiled(model, tmp_path), rows, 3, allowed)
    labels, from_onnx = session(model, tmp_path).run(None, {"state": rows, "allowed": allowed})
    assert numbers[0] >= 0 and numbers[1:].tolist() == [-1] * 7 and labels[1:].tolist() == [-2] * 7
    for values in (from_c, from_onnx):
        assert np.isnan(values[1:7]).all() and np.isneginf(values[7]).all()


def test_hostile_labels_stay_text(tmp_path):
    space = StateSpace(
        [0, 0, 0], [4, 2, 1], [True, True, False], names=HOSTILE[:3], labels=[HOSTILE, [5, 10, 20], None]
    )
    model = with_weights(features.Tiles(2, 4), space, HOSTILE)
    library = compiled(model, tmp_path, """
        const char *label(long number) { return policy_action_label(number); }
        const char *name(long number) { return policy_state_name(number); }
        double code(const char *text) { return policy_state_code(0, text); }
    """)  # fmt: skip
    library.label.restype = library.name.restype = ctypes.c_char_p
    library.code.restype = ctypes.c_double
    assert [library.label(ctypes.c_long(i)) for i in range(6)] == [*(each.encode() for each in HOSTILE), None]
    assert [library.name(ctypes.c_long(i)).decode() for i in range(3)] == HOSTILE[:3]

    known = [[text, size, x] for text in HOSTILE for size in (5, 10, 20) for x in (0.1, 0.9)]
    states = np.array([*known, ["other", 5, 0.5], [HOSTILE[0], 6, 0.5]], dtype=object)
    expected, values = model.act(states[:-2]).tolist(), model.action_values(states[:-2])
    numbers, from_c = in_c(library, [[library.code(text.encode()), *rest] for text, *rest in states], 5)
    assert numbers.tolist() == [*map(HOSTILE.index, expected), -1, -1]
    runtime = session(model, tmp_path)
    labels, from_onnx = runtime.run(None, {"state": states.astype(str).astype(object)})
    assert labels.tolist() == [*expected, "", ""]
    assert json.loads(runtime.get_modelmeta().custom_metadata_map["actions"]) == HOSTILE
    np.testing.assert_allclose([from_c[:-2], from_onnx[:-2]], [values, values])


def refused_models():
    data = vf.collect(problems.MountainCar(), 100, seed=0)

    class Stubborn(SolvedModel):
        def coded_actions(self, rows, allowed=None):
            return np.zeros(len(rows), int)

    stubborn = with_weights(features.Constant(), BOX)
    stubborn.__class__, tetris = Stubborn, problems.Tetris()
    yield vf.LSPI(features.Function(lambda x: np.cos(x)) + features.Constant(), discount=0.5).fit(data), "your own code"
    yield vf.FittedQ("neighbors", discount=0.1).fit(data), "only trees"
    yield with_weights(tetris.features(), tetris.states, len(tetris.actions)), "simulator itself"
    yield stubborn, "code of its own"
    yield vf.Sarsa(), "learned nothing"
    yield Forecaster(), "recent history"
    yield len, "Only a learned"
    yield with_weights(features.Constant(), BOX, [1, "1"]), "the same when written"


def test_what_needs_python_is_refused_with_the_reason(tmp_path):
    for model, reason in refused_models():
        for to in ("c", "onnx"):
            with pytest.raises(vf.InputError, match=reason):
                export_model(model, to, tmp_path / "policy")
    with pytest.raises(vf.InputError, match="NUL"):
        export_model(with_weights(features.Constant(), BOX, ["a\0b", "c"]), "c", tmp_path / "policy")
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, command):
    model = tmp_path / "2 cars.vf"
    vf.Sarsa(features.Tiles(), seed=0).learn("MountainCar-v0", 1000).save(model)
    for to, ending in (("c", ".h"), ("onnx", ".onnx")) * 2:
        status, printed, _ = command("export", model, "--to", to, "--json")
        assert (status, json.loads(printed)["bytes"]) == (0, model.with_suffix(ending).stat().st_size)
    assert "model_2_cars_act(" in model.with_suffix(".h").read_text()
    model.with_suffix(".h").write_text("mine")
    for options, message in (
        (["--to", "c"], "did not write it"),
        (["--to", "c", "--out", model], "the model itself"),
        (["--to", "onx"], "Did you mean 'onnx'"),
        (["--to", "c", "--out", tmp_path / "a.h", "--name", "a;b"], "cannot be"),
    ):
        status, _, errors = command("export", model, *options)
        assert status == 1 and message in errors
    assert model.with_suffix(".h").read_text() == "mine" and vf.load(model).steps_ == 1000
