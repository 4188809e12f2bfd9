import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import genbound
from genbound.errors import NumericalError
from genbound.sparse import Encoder, encode
from tests.refusals import refused
from tests.sparse.solver.optimality import objective, random_problem, unit, violation
from tests.sparse.solver.ties import has_other_optima, tie_rich


def checked(samples, dictionary, l1, l2=0.0):
    """Both ways to solve, with and without the Gram matrix, must be optimal and say how well."""
    for expected_rows in (1, np.inf):
        found = Encoder(dictionary, l1, l2, expected_rows=expected_rows).encode(samples)
        worst = violation(samples, dictionary, found.codes, l1, l2).max()
        assert worst <= found.optimality + 1e-17 <= 1e-9
    return found


def test_a_tie_that_defeats_lars():
    codes = checked([[0.5, 0.5]], np.eye(2), 0.1).codes
    assert isinstance(codes, csr_array)
    np.testing.assert_allclose(codes.toarray(), [[0.4, 0.4]], rtol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("l2", [0, 1e-6, 0.5])
@pytest.mark.parametrize(
    ("atoms", "dimension", "l1"),
    [(1, 1, 0.1), (20, 50, 0.05), (130, 17, 0.05), (700, 200, 0.1), (300, 120, 0.005)],
)
def test_random_problems(atoms, dimension, l1, l2):
    assert checked(*random_problem(12, atoms, dimension), l1, l2).codes.nnz


@pytest.mark.parametrize("l1", [1e-4, 1e-8, 1e-12])
def test_a_tiny_penalty_fills_the_dimension(l1):
    found = checked(*random_problem(20, 40, 10), l1)
    assert np.diff(found.codes.indptr).max() == 10


def test_a_large_penalty_or_a_zero_sample_gives_the_zero_code():
    samples, dictionary = random_problem(5, 8, 4)
    for found in (checked(samples, dictionary, 1.0), checked(0 * samples, dictionary, 0.1)):
        assert found.codes.nnz == 0
        assert found.unique.all()


@pytest.mark.parametrize("closeness", [0, 1e-15, 1e-12, 1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("l1", [0.1, 1e-3])
def test_duplicate_zero_and_nearly_parallel_atoms(closeness, l1):
    samples, base = random_problem(40, 12, 8)
    nudged = unit(base + closeness * np.random.default_rng(1).normal(size=base.shape))
    checked(samples, np.vstack([base, nudged, -nudged[:3], np.zeros((2, 8))]), l1)


@pytest.mark.parametrize(("sample_scale", "atom_scale"), list(product([1e-8, 1, 1e8], repeat=2)))
def test_scaling_the_data_scales_the_codes(sample_scale, atom_scale):
    samples, dictionary = random_problem(20, 30, 10)
    plain = encode(samples, dictionary, 0.1).codes.toarray()
    found = checked(
        samples * sample_scale, dictionary * atom_scale, 0.1 * sample_scale * atom_scale
    )
    np.testing.assert_allclose(found.codes.toarray() * atom_scale / sample_scale, plain, atol=1e-11)


@pytest.mark.parametrize(
    "form", [np.float32, np.int64, np.uint8, np.asfortranarray, csr_array, np.ndarray.tolist]
)
def test_every_type_and_order_gives_the_same_codes(form):
    generator = np.random.default_rng(0)
    samples, dictionary = (generator.integers(200, size=(n, 9)).astype(float) for n in (70, 20))
    expected = checked(samples, dictionary, 500).codes
    assert (encode(form(samples), form(dictionary), 500).codes != expected).nnz == 0


@pytest.mark.slow
@settings(max_examples=400)
@given(tie_rich(6), st.sampled_from([0, 0, 0.25]))
def test_small_problems_full_of_ties(problem, l2):
    checked(*problem, l2)


@pytest.mark.slow
@settings(max_examples=120)
@given(tie_rich(1))
def test_codes_that_are_not_unique_are_flagged(problem):
    found, dictionary = checked(*problem), problem[1]
    code, penalties = found.codes.toarray()[0], np.ones(len(dictionary))
    assert found.unique[0] != has_other_optima(dictionary, code, penalties)


def test_a_duplicate_atom_in_use_is_flagged_unless_there_is_a_ridge():
    problem = [[1, 0], [0, 1]], [[1, 0], [1, 0], [0, 1]], 0.1
    assert encode(*problem).unique.tolist() == [False, True]
    assert encode(*problem, 0.01).unique.all()


def test_no_code_beats_it_by_more_than_the_duality_gap():
    samples, dictionary = random_problem(30, 6, 4)
    found = encode(samples, dictionary, 0.07, 0.02)
    least = np.full(30, np.inf)
    for signs in map(np.array, product([-1, 0, 1], repeat=6)):
        atoms, codes = dictionary[signs != 0], np.zeros((30, 6))
        gram = atoms @ atoms.T + 0.02 * np.eye(len(atoms))
        codes[:, signs != 0] = np.linalg.solve(
            gram, (samples @ atoms.T - 0.07 * signs[signs != 0]).T
        ).T
        least = np.minimum(least, objective(samples, dictionary, codes, 0.07, 0.02))
    np.testing.assert_allclose(found.objectives, least, rtol=1e-12)
    assert 0 < found.duality_gap < 1e-10


def test_threads_and_neighbours_do_not_change_a_code():
    samples, dictionary = random_problem(5000, 100, 64)
    encoder = Encoder(dictionary, 0.1)
    one, two = (encoder.encode(samples, threads=threads).codes for threads in (1, 2))
    assert (one != two).nnz == 0
    assert (encoder.encode(samples[777:778]).codes != one[777:778]).nnz == 0


def test_working_memory_does_not_grow_with_the_rows():
    def beyond_the_answer(rows):
        samples, dictionary = random_problem(rows, 200, 100)
        samples = samples.astype(np.float32)
        tracemalloc.start()
        codes = encode(samples, dictionary, 0.3, threads=1).codes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 24 * codes.nnz - 100 * rows

    beyond_the_answer(100)
    assert beyond_the_answer(60_000) < 1.2 * beyond_the_answer(6_000) < 2e7


def test_a_code_that_floats_cannot_hold_is_an_error_not_an_answer():
    with pytest.raises(NumericalError, match="row 0"):
        encode([[0.3, 1.0]], [[1, 0], [1, 1e-11]], 1e-30)


@pytest.mark.parametrize(
    ("changes", "code", "field"),
    [
        ({"samples": [[1.0, np.nan]]}, "missing_values", "samples"),
        ({"samples": [[1.0, 2.0, 3.0]]}, "wrong_shape", "samples"),
        ({"samples": np.zeros((0, 2))}, "wrong_shape", "samples"),
        ({"dictionary": [[np.inf, 0]]}, "missing_values", "dictionary"),
        ({"l1": 0}, "out_of_range", "l1"),
        ({"l2": -1}, "out_of_range", "l2"),
        ({"dtype": np.int8}, "unsupported", "dtype"),
    ],
)
def test_bad_input_names_its_field(changes, code, field):
    with refused(code, field):
        encode(**{"samples": [[1.0, 0.0]], "dictionary": np.eye(2), "l1": 0.1} | changes)


def test_the_experiment_joins_its_shards_in_order():
    samples, dictionary = random_problem(30_000, 300, 60)
    seen = []
    result = genbound.run(
        "sparse-encode", seen.append, samples=samples, dictionary=dictionary, l1=0.2
    )
    assert (result.codes != encode(samples, dictionary, 0.2).codes).nnz == 0
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)


@pytest.mark.parametrize("dtype", [np.float32, "float32", np.dtype("float32")], ids=repr)
def test_float32_codes_are_the_double_ones_rounded(dtype):
    samples, dictionary = (each.astype(np.float32) for each in random_problem(20, 30, 10))
    double, single = (encode(samples, dictionary, 0.1, dtype=t).codes for t in (float, dtype))
    assert (double.dtype, single.dtype) == (np.float64, np.float32)
    np.testing.assert_array_equal(single.toarray(), double.toarray().astype(np.float32))


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_a_code_beyond_float32_is_an_error(scale):
    with pytest.raises(NumericalError, match="float32"):
        encode([[scale]], [[1]], scale / 2, dtype=np.float32)


def test_codes_are_valid_arrays_that_share_nothing():
    samples, dictionary = random_problem(2, 256, 10)
    first, second = (checked(row[None], dictionary, 0.1).codes for row in samples)
    expected = second.toarray()
    first.data[:] = 0
    first.eliminate_zeros()
    first.resize((3, 4))
    second.check_format()
    np.testing.assert_array_equal(second.toarray(), expected)
    assert encode(samples[:1], dictionary, 0.1).codes.shape == (1, 256)
