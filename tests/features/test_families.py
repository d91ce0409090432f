"""Each family against its definition, written here in plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event
from scipy import sparse

import valuefit as vf
from valuefit import features as F

RANDOM = np.random.default_rng(0)
LOW, HIGH = np.array([-1.0, 2.0, 0.0]), np.array([3.0, 2.5, 100.0])
UNIT = RANDOM.random((200, 3))
STATES = LOW + UNIT * (HIGH - LOW)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def test_one_hot_is_the_identity_matrix():
    assert np.array_equal(dense(F.OneHot(5).transform(np.arange(5))), np.eye(5))
    pairs = list(itertools.product(range(2), range(3)))
    assert np.array_equal(dense(F.OneHot((2, 3)).transform(pairs)), np.eye(6))


@pytest.mark.parametrize("state", [5, -1, 1.5])
def test_one_hot_names_a_state_outside_its_table(state):
    with pytest.raises(vf.InputError, match=r"row 1.*0 to 4"):
        F.OneHot(5).transform([0, state])


def test_fourier():
    orders = np.array(list(itertools.product(range(4), repeat=3)))
    assert F.Fourier(3, LOW, HIGH).transform(STATES) == pytest.approx(np.cos(np.pi * UNIT @ orders.T), abs=1e-12)


def test_polynomial():
    expected = [
        np.prod((2 * UNIT - 1)[:, list(columns)], axis=1)
        for degree in range(4)
        for columns in itertools.combinations_with_replacement(range(3), degree)
    ]
    assert F.Polynomial(3, LOW, HIGH).transform(STATES) == pytest.approx(np.transpose(expected))
    assert F.Polynomial(2).transform(STATES).shape[1] == 10


@pytest.mark.parametrize(
    ("family", "size"),
    [(F.Polynomial(20), "47,129,212,243,960"), (F.Fourier(3), "1.15e"), (F.Tiles(), "e\\+29"), (F.Radial(5), "9.31e")],
)
def test_too_many_features_are_refused_with_their_number(family, size):
    with pytest.raises(vf.InputError, match=f"too large for memory.*{size}"):
        family.transform(RANDOM.random((3, 30)))


def test_radial_grid_equals_the_same_centres_listed():
    axes = [low + (high - low) * (np.arange(3) + 0.5) / 3 for low, high in zip(LOW, HIGH, strict=True)]
    centers, width = np.array(list(itertools.product(*axes))), (HIGH - LOW) / 4
    gaussians = np.exp(-0.5 * (((STATES[:, None] - centers) / width) ** 2).sum(axis=2))
    expected = np.column_stack([np.ones(len(STATES)), gaussians])
    assert F.Radial(3, width=width, low=LOW, high=HIGH).transform(STATES) == pytest.approx(expected)
    assert F.Radial(centers=centers, width=width, constant=False).transform(STATES) == pytest.approx(gaussians)


def test_wavelets_are_an_orthogonal_basis_of_the_grid():
    cells = (np.array(list(itertools.product(range(8), repeat=2))) + 0.5) / 8
    matrix = dense(F.Wavelet(3, 0, 1).transform(cells))
    gram = matrix.T @ matrix
    assert np.array_equal(gram, np.diag(np.diag(gram)))
    assert np.linalg.matrix_rank(matrix) == 64
    assert set(np.count_nonzero(matrix, axis=1)) == {16}


def test_landmarks_and_identity():
    points = STATES[:4]
    distances = np.linalg.norm(STATES[:, None] - points, axis=2)
    assert F.Landmarks(points).transform(STATES) == pytest.approx(distances)
    assert np.array_equal(F.Identity().transform(STATES), STATES)


def test_tiles_share_a_feature_exactly_when_they_share_an_offset_cell():
    matrix = dense(F.Tiles(8, [4, 2, 3], LOW, HIGH).transform(STATES))
    shared = np.zeros((len(STATES), len(STATES)))
    for tiling in range(8):
        cells = np.floor(UNIT * [4, 2, 3] + np.array([1, 3, 5]) * tiling % 8 / 8)
        shared += (cells[:, None] == cells).all(axis=2)
    assert np.array_equal(matrix @ matrix.T, shared)


def test_tile_groups_are_the_groups_side_by_side():
    grouped = F.Tiles(4, [[5, 1, 5], [1, 9, 1]], LOW, HIGH, groups=[[0, 2], [1]]).transform(STATES)
    first = F.Tiles(4, 5, LOW[[0, 2]], HIGH[[0, 2]]).transform(STATES[:, [0, 2]])
    second = F.Tiles(4, 9, LOW[1], HIGH[1]).transform(STATES[:, 1])
    assert np.array_equal(dense(grouped), np.hstack([dense(first), dense(second)]))


def test_hashing_collides_about_as_often_as_chance():
    states = RANDOM.random((20_000, 4))
    distinct = len(np.unique(F.Tiles(8, 6, 0, 1).transform(states).indices))
    hashed = len(np.unique(F.Tiles(8, 6, 0, 1, size=2**15).transform(states).indices))
    assert hashed == pytest.approx(2**15 * (1 - np.exp(-distinct / 2**15)), rel=0.03)


@pytest.mark.parametrize("family", [F.Tiles(8, 8, 0, 1), F.Tiles(1, 8, 0, 1), F.Wavelet(3, 0, 1)])
def test_a_state_past_a_bound_counts_as_on_it(family):
    inside, on, past = dense(family.transform([0.5, 1.0, 1.5]))
    assert np.count_nonzero(on) == np.count_nonzero(inside)
    assert np.array_equal(on, past)
    with pytest.raises(vf.InputError, match="NaN in row 2"):
        family.transform([0.5, 1.0, np.nan])


@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2), st.integers(1, 9), st.sampled_from([None, 7, 512]))
def test_tiles_are_always_in_range(state, tilings, size):
    matrix = F.Tiles(tilings, 5, [0, 0], [1, 1], size=size).transform([state])
    assert matrix.sum() == tilings
    assert 0 <= matrix.indices.min() <= matrix.indices.max() < matrix.shape[1]


def test_a_join_is_its_members_side_by_side():
    members = [F.Tiles(2, 3), F.Constant(), F.Fourier(1), F.Identity()]
    joined = (members[0] + members[1] + members[2] + members[3]).transform(STATES)
    assert sparse.issparse(joined)
    assert dense(joined) == pytest.approx(np.hstack([dense(each.transform(STATES)) for each in members]))


def compilable(state):
    return np.array([1.0, state[0] * state[-1]])


def only_python(state):
    return [1.0, float(f"{float(state[0] * state[-1])!r}")]


@pytest.mark.parametrize(("function", "compiled"), [(compilable, True), (only_python, False)])
def test_a_function_is_compiled_if_it_can_be_and_works_either_way(function, compiled):
    data = vf.Transitions(state=STATES, next_state=STATES, reward=1.0, terminated=True)
    fitted = vf.TD(F.Function(function), discount=0.9).fit(data).features_
    assert fitted.compiled == compiled
    assert fitted.transform(STATES) == pytest.approx(np.array([function(state) for state in STATES]))


def test_a_function_of_a_plain_number():
    assert F.Function(lambda n: np.array([1.0, n * n])).transform([1, 2, 3]).tolist() == [[1, 1], [1, 4], [1, 9]]


def test_joint_features_join_with_a_block_for_each_action():
    joint = F.Function(lambda state, action: np.array([state[0] * action]), joint=True)
    matrix = (joint + F.Constant()).transform([[2.0]], actions=3, allowed=[True, False, True])
    assert matrix.tolist() == [[[0, 1, 0, 0], [0, 0, 0, 0], [4, 0, 0, 1]]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda state: np.ones(2 + int(state[0] == 7)), "2 numbers each time"),
        (lambda state: np.array([1.0, np.log(abs(state[0] - 7))]), "NaN or infinity"),
        (lambda state: np.array([state[int(state[0] == 7)]]), "IndexError"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_broken_function_is_told_what_is_wrong(function, message):
    with pytest.raises(vf.InputError, match=message):
        F.Function(function).transform(np.arange(100.0)[:, None])


def test_a_function_is_compiled_once_unless_what_it_gives_has_changed():
    scale = np.ones(1)
    family = vf.features.Function(lambda state: state * scale)
    assert family.transform([[2.0]]).tolist() == [[2.0]]
    with event.install_recorder("numba:compile") as recorder:
        assert family.transform([[3.0]]).tolist() == [[3.0]]
    assert not recorder.buffer
    scale[0] = 10
    assert family.transform([[3.0]]).tolist() == [[30.0]]
