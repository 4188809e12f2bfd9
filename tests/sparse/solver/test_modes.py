"""Non-negative, weighted, masked, error-bounded and greedy codes, by every way of solving them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize, nnls
from scipy.sparse import csr_array

import genbound
from genbound.sparse import Encoder, encode
from tests.refusals import refused
from tests.sparse.cases import KINDS, make_dictionary
from tests.sparse.solver.optimality import (
    common_level,
    objective,
    random_problem,
    squared_errors,
    unit,
    violation,
)
from tests.sparse.solver.ties import has_other_optima, tie_rich

# Without a Gram matrix, with one, and with the tables for a few atoms.
WAYS = (1, 1000, np.inf)


def each_way(samples, dictionary, mask=None, **mode):
    for rows in WAYS if mask is None else WAYS[:1]:
        yield Encoder(dictionary, **mode, expected_rows=rows).encode(samples, mask=mask)


def check_penalised(samples, dictionary, l1, l2=0.0, positive=False, mask=None):
    for found in each_way(samples, dictionary, mask, l1=l1, l2=l2, positive=positive):
        worst = violation(samples, dictionary, found.codes, l1, l2, positive, mask).max()
        assert worst <= found.optimality + 1e-17 <= 1e-9
        expected = objective(samples, dictionary, found.codes, l1, l2, mask)
        np.testing.assert_allclose(found.objectives, expected, atol=1e-9)
        assert found.codes.has_canonical_format
        assert found.codes.data.all()
    return found


def check_least_l1(samples, dictionary, max_error, positive=False, mask=None):
    """The code is optimal under some l1, and has the error asked for, or else is zero."""
    squares = squared_errors(samples, dictionary, np.zeros((len(samples), len(dictionary))), mask)
    for found in each_way(samples, dictionary, mask, max_error=max_error, positive=positive):
        level = common_level(samples, dictionary, found.codes, positive, mask)
        worst = violation(samples, dictionary, found.codes, level, 0, positive, mask).max()
        assert worst <= 2 * found.optimality + 1e-17 <= 2e-9
        errors = squared_errors(samples, dictionary, found.codes, mask)
        misses = abs(errors - np.minimum(squares, max_error))
        assert (misses <= (found.optimality + 1e-15) * squares).all()
        np.testing.assert_allclose(found.objectives, abs(found.codes).sum(axis=1), atol=1e-9)
    return found


def least_errors(samples, dictionary, positive, mask):
    def least(row, seen):
        columns, row = dictionary.T * seen[:, None], row * seen
        code = (nnls(columns, row) if positive else np.linalg.lstsq(columns, row))[0]
        return np.square(row - columns @ code).sum()

    return np.array([*map(least, samples, np.ones(samples.shape) if mask is None else mask)])


def draw_mask(generator, samples, masked):
    return generator.random(samples.shape) < 0.7 if masked else None


@pytest.mark.slow
@settings(max_examples=250)
@given(tie_rich(4), st.sampled_from([0, 0, 0.25]), st.booleans(), st.booleans(), st.integers(0, 99))
def test_penalised_problems_full_of_ties(problem, l2, positive, masked, seed):
    (samples, dictionary, l1), generator = problem, np.random.default_rng(seed)
    if seed % 2:
        l1 *= np.r_[1, generator.choice([0, 0.5, 1], len(dictionary) - 1)]
    elif positive and seed % 4:
        l1 = 0.0
    check_penalised(samples, dictionary, l1, l2, positive, draw_mask(generator, samples, masked))


@pytest.mark.slow
@settings(max_examples=200)
@given(tie_rich(3), st.booleans(), st.booleans(), st.sampled_from([0, 1e-6, 0.25, 1]))
def test_error_bounded_problems_full_of_ties(problem, positive, masked, spare):
    samples, dictionary, _ = problem
    mask = draw_mask(np.random.default_rng(0), samples, masked)
    reachable = least_errors(samples, dictionary, positive, mask).max() + spare
    check_least_l1(samples, dictionary, reachable, positive, mask)


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("atoms", "dimension"), [(3, 5), (90, 23)])
def test_degenerate_dictionaries(atoms, dimension, kind, positive, masked):
    generator = np.random.default_rng(0)
    dictionary = make_dictionary(kind, atoms, dimension, generator)
    samples = unit(generator.normal(size=(10, dimension)))
    mask = draw_mask(generator, samples, masked)
    for l1 in (0.02, generator.uniform(0, 0.1, atoms)):
        assert check_penalised(samples, dictionary, l1, 0, positive, mask).codes.nnz
    reachable = least_errors(samples, dictionary, positive, mask).max() + 0.01
    check_least_l1(samples, dictionary, reachable, positive, mask)


@pytest.mark.parametrize("closeness", [0, 1e-12, 1e-9, 1e-6])
@pytest.mark.parametrize("positive", [False, True])
def test_nearly_parallel_atoms(closeness, positive):
    samples, base = random_problem(8, 30, 6)
    nudged = unit(base + closeness * np.random.default_rng(1).normal(size=base.shape))
    dictionary = np.vstack([base, nudged, -nudged[:3]])
    check_penalised(samples, dictionary, 1e-3, 0, positive)
    check_least_l1(samples, dictionary, 1e-3, positive)


@pytest.mark.slow
@settings(max_examples=80)
@given(tie_rich(1), st.booleans(), st.integers(0, 99))
def test_non_negative_and_weighted_codes_that_are_not_unique_are_flagged(problem, positive, seed):
    samples, dictionary, l1 = problem
    l1 *= np.r_[1, np.random.default_rng(seed).choice([0, 1, 1], len(dictionary) - 1)]
    found = check_penalised(samples, dictionary, l1, 0, positive)
    assert found.unique[0] != has_other_optima(dictionary, found.codes.toarray()[0], l1, positive)


@pytest.mark.parametrize(("l1", "code"), [([1e300, 5], [0, 0]), ([1e300, 0.5], [0, 0.5])])
def test_a_vast_penalty_on_one_atom_leaves_the_others_theirs(l1, code):
    for found in each_way([[1, 1]], np.eye(2), l1=l1):
        np.testing.assert_allclose(found.codes.toarray(), [code])


def test_without_a_penalty_non_negative_codes_are_those_of_scipy():
    samples, dictionary = random_problem(20, 6, 9)
    expected = [nnls(dictionary.T, row)[0] for row in samples]
    found = check_penalised(samples, dictionary, 0, positive=True)
    np.testing.assert_allclose(found.codes.toarray(), expected, atol=1e-12)


@pytest.mark.parametrize("settings", [{"l1": 0, "positive": True}, {"l1": np.eye(40)[0] / 1e9}])
def test_unpenalised_atoms_do_not_fit_the_rounding_of_a_low_rank_dictionary(settings):
    generator = np.random.default_rng(0)
    exact = make_dictionary("low-rank", 40, 12, generator)
    samples, rounded = unit(generator.normal(size=(5, 12))), exact.astype(np.float32)
    least = least_errors(samples, exact, "positive" in settings, None)
    for found in each_way(samples, rounded, **settings):
        assert violation(samples, rounded, found.codes, **settings).max() <= found.optimality < 2e-7
        np.testing.assert_allclose(squared_errors(samples, rounded, found.codes), least, atol=1e-6)
        assert abs(found.codes).max() < 10
        assert not found.unique.any()
    with refused("out_of_range", "max_error", "row 0", f"of {str(least[0])[:5]}"):
        encode(samples, rounded, max_error=0.01, positive="positive" in settings)


def test_a_masked_row_is_coded_on_its_observed_columns_alone():
    samples, dictionary = random_problem(6, 30, 12)
    mask = np.random.default_rng(0).random(samples.shape) < 0.6
    mask[0] = False
    gappy = np.where(mask, samples, np.nan)
    codes = encode(gappy, dictionary, 0.05, mask=csr_array(mask), normalize=True).codes.toarray()
    assert not codes[0].any()
    for row, seen, code in zip(samples[1:], mask[1:], codes[1:], strict=True):
        alone = encode([row[seen]], dictionary[:, seen], 0.05, normalize=True).codes
        np.testing.assert_allclose(code, alone.toarray()[0], atol=1e-12)


def test_no_code_within_the_error_has_a_smaller_norm():
    samples, dictionary = random_problem(3, 8, 5)
    found, both = check_least_l1(samples, dictionary, 0.1), np.vstack([dictionary, -dictionary])
    for row, norm in zip(samples, found.objectives, strict=True):
        within = {"type": "ineq", "fun": lambda z, x=row: 0.1 - np.square(x - z @ both).sum()}
        best = minimize(np.sum, np.zeros(16), bounds=[(0, 9)] * 16, constraints=within, tol=1e-12)
        assert norm == pytest.approx(best.fun, rel=1e-6)
    assert (squared_errors(samples, dictionary, found.codes) <= 0.1).all()
    assert 0 < found.duality_gap < 1e-9


def test_an_error_of_zero_is_basis_pursuit():
    samples, dictionary = random_problem(5, 30, 8)
    both = np.vstack([dictionary, -dictionary]).T
    expected = [linprog(np.ones(60), A_eq=both, b_eq=row).fun for row in samples]
    assert check_least_l1(samples, dictionary, 0).objectives == pytest.approx(expected, rel=1e-5)


def test_an_error_that_no_code_reaches_is_refused_with_the_least_that_one_does():
    with refused("out_of_range", "max_error", "row 1", "of 4;"):
        encode([[1, 0], [3, 2]], [[1, 0]], max_error=1)


def forward_selection(sample, dictionary, most, max_error):
    chosen, code, error = [], np.zeros(len(dictionary)), sample @ sample
    while len(chosen) < most and error > max_error:
        trials = [[*chosen, atom] for atom in range(len(dictionary)) if atom not in chosen]
        fits = [np.linalg.lstsq(dictionary[trial].T, sample)[0] for trial in trials]
        errors = [
            np.square(sample - z @ dictionary[t]).sum() for z, t in zip(fits, trials, strict=True)
        ]
        best = np.argmin(errors)
        chosen, error = trials[best], errors[best]
        code[chosen] = fits[best]
    return code


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("max_error", [None, 1.5])
@pytest.mark.parametrize("kind", ["gaussian", "coherent", "uneven", "zero-atom"])
def test_greedy_codes_are_those_of_plain_forward_selection(kind, max_error, masked):
    generator = np.random.default_rng(0)
    dictionary, samples = (
        3 * make_dictionary(kind, 35, 19, generator),
        generator.normal(size=(4, 19)),
    )
    mask = draw_mask(generator, samples, masked)
    expected = [
        forward_selection(row[seen], dictionary[:, seen], 7, max_error or 0)
        for row, seen in zip(samples, mask if masked else samples != 0, strict=True)
    ]
    for found in each_way(samples, dictionary, mask, nonzeros=7, max_error=max_error):
        np.testing.assert_allclose(found.codes.toarray(), expected, atol=1e-9)
        errors = squared_errors(samples, dictionary, found.codes, mask)
        np.testing.assert_allclose(2 * found.objectives, errors)
        assert (found.duality_gap, found.unique) == (None, None)


@pytest.mark.slow
@settings(max_examples=150)
@given(tie_rich(4), st.booleans(), st.booleans())
def test_with_atoms_to_spare_greedy_codes_reach_the_least_error(problem, positive, masked):
    samples, dictionary, _ = problem
    mask = draw_mask(np.random.default_rng(0), samples, masked)
    least = least_errors(samples, dictionary, positive, mask)
    for found in each_way(samples, dictionary, mask, nonzeros=99, positive=positive):
        errors = squared_errors(samples, dictionary, found.codes, mask)
        np.testing.assert_allclose(errors, least, atol=1e-10)
        assert found.codes.data.all()
        assert not (positive and (found.codes.data < 0).any())


@pytest.mark.parametrize("closeness", [1e-3, 1e-4, 3e-5, 1e-6])
def test_nearly_parallel_and_very_short_atoms_do_not_stop_a_greedy_code(closeness):
    samples, base = random_problem(50, 6, 200)
    nudged = base[:3] + closeness * unit(np.random.default_rng(1).normal(size=(3, 200)))
    dictionary = np.vstack([base[:5], 1e-7 * base[5:], nudged])
    for found in each_way(samples, dictionary, nonzeros=9):
        only_the_chosen = np.where(found.codes.toarray() == 0, 1e9, 0)
        worst = violation(samples, dictionary, found.codes, only_the_chosen).max()
        assert worst <= found.optimality <= 1e-9
        errors = squared_errors(samples, dictionary, found.codes)
        assert errors.mean() < least_errors(samples, base, False, None).mean() + 1e-4
        assert found.codes[:, [5]].nnz == 50


@pytest.mark.parametrize("positive", [False, True])
def test_a_greedy_code_stops_at_the_atoms_that_made_its_sample(positive):
    _, dictionary = random_problem(1, 100, 60)
    codes = np.zeros((1, 100))
    codes[0, [3, 40, 99]] = 2, 1, 0.5
    for found in each_way(codes @ dictionary, dictionary, nonzeros=10, positive=positive):
        assert found.codes.indices.tolist() == [3, 40, 99]


@pytest.mark.parametrize("l2", [1e-5, 0.1])
@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_an_elastic_net_spreads_over_thousands_of_repeated_atoms(jitter, l2):
    samples, base = random_problem(2, 5, 20)
    dictionary = np.tile(base, (400, 1)) + jitter * np.random.default_rng(0).normal(size=(2000, 20))
    found = encode(samples, dictionary, 0.05, l2)
    assert violation(samples, dictionary, found.codes, 0.05, l2).max() <= found.optimality <= 1e-9
    assert found.codes.nnz > 300
    assert found.codes.has_canonical_format


def test_more_atoms_than_a_gram_matrix_could_hold():
    samples, dictionary = random_problem(2, 70_000, 6)
    assert check_penalised(samples, dictionary, 0.05).codes.indices.max() > 2**15


@pytest.mark.parametrize("normalize", [False, True])
def test_pixels_get_the_same_codes_from_the_tables_as_from_the_search(normalize):
    generator = np.random.default_rng(0)
    samples, dictionary = (
        generator.normal(size=(6000, 4)),
        make_dictionary("coherent", 4, 4, generator),
    )
    samples[::7] = 0
    tabled, searched = (
        Encoder(dictionary, 0.05, expected_rows=rows).encode(samples, normalize=normalize)
        for rows in (np.inf, 1000)
    )
    assert abs(tabled.codes - searched.codes).max() < 1e-9
    np.testing.assert_allclose(tabled.objectives, searched.objectives, atol=1e-12)
    assert tabled.unique.all()


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({}, ("required", "l1")),
        ({"l1": "0.1"}, ("wrong_type", "l1")),
        ({"l1": [0.1, -0.1]}, ("out_of_range", "l1", -0.1)),
        ({"l1": [0.1, 0.1, 0.1]}, ("wrong_shape", "l1")),
        ({"l1": 0.1, "nonzeros": 1}, ("conflict", "l1", "`nonzeros`")),
        ({"l2": 0.1, "max_error": 1}, ("conflict", "l2", "`max_error`")),
        ({"nonzeros": 1.5}, ("wrong_type", "nonzeros")),
        ({"max_error": -1}, ("out_of_range", "max_error")),
        ({"l1": 0.1, "mask": [[1, 0, 1]]}, ("wrong_shape", "mask")),
        ({"l1": 0.1, "mask": [[0.5, 1]]}, ("out_of_range", "mask")),
        (
            {"l1": 0.1, "mask": [[1, 0]], "samples": np.array([[np.nan, 1]])},
            ("missing_values", "samples", "row 0"),
        ),
        ({"l1": 0.1, "samples": np.array([[np.nan, 1]])}, ("missing_values", "samples")),
    ],
)
def test_the_function_and_the_experiment_refuse_alike(settings, fault):
    fields = {"samples": [[1.0, 0.0]], "dictionary": np.eye(2)} | settings
    with refused(*fault):
        encode(**fields)
    with refused(*fault):
        genbound.run("sparse-encode", **fields)


def test_the_hidden_entries_of_a_masked_array_are_not_read_as_data():
    fields = {"samples": np.ma.array([[1, 1]], mask=[[1, 0]]), "dictionary": np.eye(2), "l1": 0.1}
    with refused("missing_values", "samples", "`mask`"):
        encode(**fields)
    with refused("missing_values", "samples"):
        genbound.run("sparse-encode", **fields)


@pytest.mark.parametrize("masked", [False, True])
def test_greedy_codes_on_overlapping_spectra_stop_at_the_atoms_that_can_be_checked(masked):
    generator, places = np.random.default_rng(0), np.linspace(0, 1, 30)
    dictionary = unit(np.exp(-np.square(places - np.linspace(0, 1, 60)[:, None]) / 0.05))
    samples = generator.random((12, 8)) @ dictionary[::8] + generator.normal(0, 0.01, (12, 30))
    seen = generator.random(samples.shape) < (0.7 if masked else 1)
    for found in each_way(samples, dictionary, seen if masked else None, nonzeros=25):
        codes = found.codes.toarray().astype(np.longdouble)
        residuals = (samples - codes @ dictionary) * seen
        assert (abs(residuals @ dictionary.T) * (codes != 0) <= found.violations[:, None]).all()
        assert found.optimality <= 1e-9
        # About what the noise leaves.
        assert np.square(residuals).sum(axis=1).max() < 2 * 30 * 0.01**2


def test_the_gap_covers_a_residual_too_small_to_show_in_the_objective():
    """These atoms fit every sample exactly, so the least objective is 0."""
    dictionary = np.array([[1.0, 0.3], [-1.0, -0.29]])
    samples = np.random.default_rng(0).random((50, 2)) @ dictionary
    for found in each_way(samples, dictionary, l1=0, positive=True):
        residuals = samples - found.codes.toarray().astype(np.longdouble) @ dictionary
        assert (np.square(residuals).sum(axis=1) / 2 <= found.duality_gaps).all()
        assert found.duality_gap < 1e-9
