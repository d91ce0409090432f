import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, tree

import valuefit as vf
from valuefit import features
from valuefit.approximators.regression.regressors import NAMES, regressor_named


def deterministic_mdp(seed, states=6, actions=3, discount=0.7):
    """Every state and action once, with a mask, and the exact Q by value iteration."""
    random = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(states * actions), actions)
    following, reward = random.integers(states, size=len(state)), random.normal(size=len(state))
    terminated = random.random(len(state)) < 0.2
    allowed = random.random((states, actions)) < 0.6
    allowed[np.arange(states), random.integers(actions, size=states)] = True
    q = np.zeros((states, actions))
    for _ in range(200):
        best = np.where(allowed, q, -np.inf).max(axis=1)
        q = (reward + discount * ~terminated * best[following]).reshape(q.shape)
    columns = {"state": state, "action": action, "next_state": following, "terminated": terminated}
    return columns | {"next_allowed": allowed[following], "truncated": ~terminated}, reward, q


def smooth_data(rows=300):
    random = np.random.default_rng(0)
    state, action = random.normal(size=(rows, 2)) * [1, 50], random.integers(2, size=rows)
    following = 0.8 * state + (action[:, None] - 0.5) * [1, 20]
    return vf.Transitions(state=state, action=action, reward=-np.abs(state[:, 0]), next_state=following)


@pytest.mark.parametrize(
    "regressor", [features.OneHot(6), tree.DecisionTreeRegressor(), neighbors.KNeighborsRegressor(1)], ids=repr
)
@given(seed=st.integers(0, 1000))
def test_a_regression_that_can_hold_the_table_is_value_iteration(regressor, seed):
    columns, reward, q = deterministic_mdp(seed)
    model = vf.FittedQ(regressor, discount=0.7).fit(vf.Transitions(**columns, reward=reward))
    assert model.stopped_ in ("converged", "settled")
    assert model.action_values(np.arange(6)) == pytest.approx(q, abs=1e-4)


@pytest.mark.parametrize("regressor", [features.OneHot(6), neighbors.KNeighborsRegressor(1)], ids=repr)
def test_costs_are_minimised_and_keep_their_sign(regressor):
    columns, reward, q = deterministic_mdp(3)
    model = vf.FittedQ(regressor, discount=0.7).fit(vf.Transitions(**columns, cost=-reward))
    assert model.action_values(np.arange(6)) == pytest.approx(-q, abs=1e-5)
    assert (model.act(np.arange(6)) == q.argmax(axis=1)).all()


def test_joint_features_that_hold_the_table_are_value_iteration():
    columns, reward, q = deterministic_mdp(4)
    joint = features.Function(lambda state, action: np.eye(18)[3 * int(state[0]) + action], joint=True)
    for model in (vf.FittedQ(joint), vf.FittedQ(neighbors.KNeighborsRegressor(1), features=joint)):
        model.set_params(discount=0.7).fit(vf.Transitions(**columns, reward=reward))
        assert model.action_values(np.arange(6)) == pytest.approx(q, abs=1e-5)


@pytest.mark.parametrize("regressor", ["tree", "neighbors", features.OneHot(1)], ids=repr)
@pytest.mark.parametrize(("flag", "value"), [("truncated", 10), ("terminated", 1)])
def test_only_termination_stops_the_bootstrap(regressor, flag, value):
    data = vf.Transitions(state=[0] * 5, reward=1.0, next_state=[0] * 5, **{flag: True})
    assert vf.FittedValue(regressor, discount=0.9).fit(data).state_values(0) == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("regressor", ["tree", features.OneHot(1)], ids=repr)
def test_an_action_without_data_is_taken_only_if_no_other_is_allowed(regressor):
    data = vf.Transitions(state=[0], action=["wait"], reward=[-1.0], next_state=[0])
    model = vf.FittedQ(regressor, discount=0.5, actions=["sell", "wait"]).fit(data)
    assert model.act(0) == "wait"
    assert model.state_values(0) == pytest.approx(-2)
    assert model.act(0, allowed=[True, False]) == "sell"


@pytest.mark.parametrize("regressor", [tree.DecisionTreeRegressor(), features.OneHot(1)], ids=repr)
def test_rows_are_weighed_for_the_target_policy(regressor):
    data = vf.Transitions(state=[0, 0], action=[0, 1], reward=[0.0, 1.0], next_state=[0, 0], behavior_probability=0.5)
    model = vf.FittedValue(regressor, discount=0.5, target_policy=[0.2, 0.8]).fit(data)
    assert model.state_values(0) == pytest.approx(0.8 / 0.5)


@pytest.mark.parametrize(
    "regressor",
    [
        tree.DecisionTreeRegressor(max_depth=5, random_state=1),
        ensemble.ExtraTreesRegressor(3, random_state=1),
        ensemble.RandomForestRegressor(3, random_state=1),
        ensemble.GradientBoostingRegressor(n_estimators=5, random_state=1),
        ensemble.HistGradientBoostingRegressor(max_iter=5, random_state=1),
        neighbors.KNeighborsRegressor(4, weights="distance", p=1),
        regressor_named("neighbors"),
        pipeline.make_pipeline(preprocessing.MinMaxScaler(), neighbors.KNeighborsRegressor()),
        pipeline.make_pipeline(preprocessing.PolynomialFeatures(2), linear_model.Ridge()),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_a_saved_model_gives_what_a_plain_loop_over_scikit_learn_does(regressor, tmp_path):
    from sklearn.base import clone

    data = smooth_data()
    targets = data.reward
    for _ in range(3):
        fits = [clone(regressor).fit(data.state[data.action == a], targets[data.action == a]) for a in (0, 1)]
        expected = np.column_stack([each.predict(data.next_state) for each in fits])
        targets = data.reward + 0.9 * expected.max(axis=1)
    model = vf.FittedQ(regressor, discount=0.9, iterations=3).fit(data)
    assert (model.stopped_, model.iterations_) == ("limit", 3)
    model.save(tmp_path / "model.vf")
    opened = vf.load(tmp_path / "model.vf")
    assert opened.action_values(data.next_state) == pytest.approx(expected)
    assert repr(opened) == repr(model)
    assert not hasattr(regressor, "n_features_in_")
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(tmp_path / "model.vf").namelist()} == {"json", "npy"}


def test_repeats_of_a_state_all_count_as_neighbours():
    data = vf.Transitions(state=[0.0] * 100, reward=np.arange(100.0), next_state=[0.0] * 100, terminated=True)
    assert vf.FittedValue("neighbors", discount=0.9).fit(data).state_values(0.0) == pytest.approx(49.5)


def two_states(ending=0.1):
    """Values w and 2w. The first leads to the second, which ends with this probability, or loops."""
    terminated = np.arange(20) >= 20 - 10 * ending
    return vf.Transitions(state=[1.0] * 10 + [2.0] * 10, reward=0.0, next_state=[2.0] * 20, terminated=terminated)


def test_each_linear_refit_multiplies_the_weight_by_the_known_factor():
    model = vf.FittedValue(features.Identity(), discount=0.8, initial_weights=1.0, iterations=4).fit(two_states())
    assert model.weights_ == pytest.approx([(0.8 * (6 - 0.4) / 5) ** 4])


def test_divergence_is_raised_and_the_last_sound_round_kept():
    model = vf.FittedValue(features.Identity(), discount=0.99, initial_weights=1.0)
    with pytest.raises(vf.DivergenceError, match="round") as caught:
        model.fit(two_states())
    assert model.weights_ == pytest.approx([(0.99 * 5.6 / 5) ** (caught.value.step - 1)])


def test_a_regressor_that_extrapolates_is_caught_diverging():
    data = vf.Transitions(state=[1.0, 2.0], reward=1.0, next_state=[2.0, 2.0])
    with pytest.raises(vf.DivergenceError):
        vf.FittedValue(linear_model.LinearRegression(fit_intercept=False), discount=0.9).fit(data)


def test_a_regressor_that_holds_code_is_refused_before_training():
    calls = []
    holding = pipeline.make_pipeline(preprocessing.FunctionTransformer(lambda x: calls.append(x)), linear_model.Ridge())
    model = vf.FittedQ("tree", discount=0.5, iterations=2).fit(data := smooth_data())
    before = model.action_values(data.state)
    with pytest.raises(vf.InputError, match="cannot be saved safely"):
        model.set_params(regressor=holding).fit(data)
    assert not calls
    assert (model.action_values(data.state) == before).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": None}, "discount"),
        ({"regressor": "forest"}, "extra-trees"),
        ({"regressor": tree.DecisionTreeRegressor}, "scikit-learn regressor"),
        ({"regressor": tree.DecisionTreeRegressor(max_depth=-1)}, "max_depth"),
        ({"iterations": 0}, "iterations"),
        ({"initial_weights": 1.0}, "linear features"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing_learned(settings, message):
    model = vf.FittedQ(**{"discount": 0.9} | settings)
    with pytest.raises(vf.InputError, match=message):
        model.fit(smooth_data())
    assert not hasattr(model, "states_")


def test_trees_that_would_walk_for_ever_are_refused_on_opening(tmp_path):
    model = vf.FittedQ("tree", discount=0.5, iterations=1).fit(smooth_data())
    model.regressors_[0].nodes["left"][0] = 0
    model.save(tmp_path / "model.vf")
    with pytest.raises(vf.InputError, match="not consistent"):
        vf.load(tmp_path / "model.vf")


@pytest.mark.parametrize("name", NAMES)
def test_one_seed_gives_one_model(name):
    data = smooth_data(100)
    first, second = (vf.FittedQ(name, discount=0.5, iterations=2, seed=1).fit(data) for _ in range(2))
    assert (first.action_values(data.state) == second.action_values(data.state)).all()


@pytest.mark.parametrize("regressor", [ensemble.ExtraTreesRegressor(5, min_samples_leaf=5), "neighbors"], ids=repr)
def test_the_pendulum_is_balanced_from_random_episodes(regressor):
    pendulum = vf.problems.InvertedPendulum(horizon=300)
    model = vf.FittedQ(regressor, iterations=30, seed=0).learn(pendulum, episodes=1000)
    assert vf.evaluate(model, pendulum, 5).estimate == 0  # a fall pays −1; random actions fall within about 9 steps
