import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_moons
from sklearn.preprocessing import normalize, scale

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.data.arrays import Array


def repeats(rows, *seen):
    earlier = [MatrixRows(Array(each)) for each in seen]
    return Repeats.among(MatrixRows(Array(rows)), earlier, natural=False).found


def rescaled(rows, rng):
    return np.float32(rows) * np.float32(rng.uniform(0.01, 300, (len(rows), 1)))


@pytest.mark.parametrize("width", [2, 3, 12, 13, 400])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_all_but_the_first_of_each_rows_rescaled_copies_are_found(width, form):
    rng = np.random.default_rng(width)
    source = rng.integers(20, size=600)
    rows = rescaled(rng.normal(size=(20, width))[source], rng)
    first = np.unique(source, return_index=True)[1]
    assert np.flatnonzero(~repeats(form(rows))).tolist() == sorted(first)


def test_copies_of_seen_rows_are_found_whatever_their_type():
    rng = np.random.default_rng(0)
    seen, fresh = rng.integers(256, size=(2, 300, 30), dtype=np.uint8)
    found = repeats(np.vstack([fresh, np.float32(seen) / np.float32(255)]), csr_array(seen))
    assert found.tolist() == [False] * 300 + [True] * 300


def test_only_the_chosen_rows_are_compared():
    matrix = Array(np.eye(3)[[0, 1, 2, 0, 1]])
    fresh, seen = MatrixRows(matrix, np.array([2, 3, 4])), MatrixRows(matrix, np.array([0]))
    nothing = MatrixRows(matrix, np.array([], int))
    assert Repeats.among(fresh, [seen, nothing], natural=False).found.tolist() == [0, 1, 0]


def test_distinct_rows_are_not_repeats():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 50))
    assert not repeats(rows + 0.5 * rng.normal(size=rows.shape), rows).any()
    assert not repeats(-rows, rows).any()
    assert not repeats(np.column_stack([np.full(500, 1.7e12), rows[:, :3]])).any()
    assert not repeats(rows * 1e300).any()
    assert not repeats(rows * 1e-250).any()


ALTERATIONS = {
    "slight noise": lambda rows, rng: rows + 1e-5 * rng.normal(size=rows.shape),
    "noise": lambda rows, rng: rows + 1e-2 * rng.normal(size=rows.shape),
    "half precision": lambda rows, rng: np.float32(np.float16(rescaled(rows, rng))),
    "six digits": lambda rows, rng: np.char.mod("%g", rescaled(rows, rng)).astype(float),
}


@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("how", ALTERATIONS)
def test_near_copies_are_found(how, width):
    rng = np.random.default_rng(0)
    rows = ALTERATIONS[how](np.tile(rng.normal(size=(50, width)), (20, 1)), rng)
    assert repeats(rows).tolist() == [False] * 50 + [True] * 950


@pytest.mark.parametrize("width", [2, 3, 64])
def test_a_few_near_copies_of_seen_rows_are_found(width):
    rng = np.random.default_rng(0)
    seen, fresh = rng.normal(size=(2, 300, width))
    found = repeats(np.vstack([fresh, np.float16(seen[:40])]), seen)
    assert found.tolist() == [False] * 300 + [True] * 40


def test_noise_on_pixels_that_are_always_blank_hides_no_copy():
    images = np.tile(load_digits().data[:50], (10, 1))
    assert repeats(images + 0.05 * np.random.default_rng(0).normal(size=images.shape)).sum() == 450


def ordinary_data():
    rng, n = np.random.default_rng(0), 2000
    flags = rng.integers(2, size=(n, 6))
    yield from (load_digits().data, load_breast_cancer().data, make_moons(n, random_state=0)[0])
    yield make_blobs(n, 3, centers=10, cluster_std=0.1, random_state=0)[0]
    yield rng.normal(size=(20_000, 2))
    yield rng.normal([40.7, -74], 0.03, (n, 2))
    yield rng.normal(size=(n, 1))
    yield np.column_stack([flags, rng.lognormal(0, 2, n)])
    yield np.column_stack([flags, rng.normal(1000, 1, (n, 2))])
    yield np.column_stack([1000 * rng.integers(200, size=n), rng.random(n) / 100, flags])
    yield rng.choice([-1, 1], (n, 1)) + 0.01 * rng.normal(size=(n, 8))


def test_ordinary_data_raises_no_alarm():
    assert [repeats(rows).sum() for rows in ordinary_data()] == [0] * 11


@pytest.mark.parametrize(("levels", "measured"), [(50, 1), (50, 3), (300, 5)])
def test_rows_that_share_a_rare_category_are_not_copies(levels, measured):
    rng = np.random.default_rng(0)
    flags = np.eye(levels)[rng.integers(levels, size=2000)]
    rows = np.hstack([flags, rng.normal(size=(2000, measured))])
    assert not repeats(rows).any()
    copies = np.tile(rows[:50], (20, 1))
    copies[:, levels:] += 1e-3 * rng.normal(size=(1000, measured))
    assert repeats(copies)[50:].all()


def test_rare_categories_may_be_standardised_and_their_rows_normalised():
    rng = np.random.default_rng(0)
    rows = np.hstack([np.eye(300)[rng.integers(300, size=1500)], rng.normal(size=(1500, 5))])
    assert not repeats(normalize(rows)).any()
    assert not repeats(normalize(scale(rows))).any()


def test_noise_hides_no_copy_if_nearly_all_columns_are_blank():
    rng = np.random.default_rng(0)
    rows = np.tile(np.pad(rng.normal(size=(50, 8)), [(0, 0), (0, 300)]), (10, 1))
    assert repeats(rows + 1e-5 * rng.normal(size=rows.shape)).sum() == 450


def test_rows_with_one_number_are_compared_by_its_value_in_a_wide_table_too():
    rng = np.random.default_rng(0)
    mostly_zero = rng.exponential(size=(300, 6)) * (rng.random((300, 6)) < 0.2)
    rows = np.column_stack([rng.normal(size=300), mostly_zero])
    assert not repeats(rows).any()
    for originals in np.split(rows, 6):
        copies = np.tile(originals, (10, 1)) * rng.normal(1, 0.003, (500, 7))
        assert repeats(copies).sum() >= 440


def test_a_single_feature_is_compared_by_its_value():
    column = np.array([[0.1], [0.2], [-0.1], [0], [np.float32(0.1)], [0]])
    assert repeats(column).tolist() == [0, 0, 0, 0, 1, 1]


def test_many_copies_of_one_row_leave_one():
    rng = np.random.default_rng(0)
    assert (~repeats(rescaled(np.tile(rng.normal(size=20), (5000, 1)), rng))).sum() == 1
    assert (~repeats(np.zeros((20_000, 4)))).sum() == 1


def test_natural_repeats_are_counted_but_not_charged():
    found = Repeats.among(MatrixRows(Array(np.ones((5, 3)))), natural=True)
    assert (found.count, found.charged.sum()) == (4, 0)
    assert "declared natural" in found.sentences("rows")[0]
