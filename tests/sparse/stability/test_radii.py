import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.sparse import csr_array

from genbound.sparse import encode
from genbound.sparse.analysis.gram import Gram
from genbound.sparse.mode import Mode
from genbound.sparse.stability.certificates import Certificates
from genbound.sparse.stability.linear_radius import (
    change_for_movement,
    linear_radius,
    movement,
)
from tests import running
from tests.sparse.cases import KINDS, least_singular_value, make_dictionary, unit
from tests.sparse.stability.adversary import attack, climb, solve


def certify(samples, dictionary, l1, **fields):
    return running.run("sparse-stability", samples=samples, dictionary=dictionary, l1=l1, **fields)


def problem(kind, atoms=9, dimension=6, count=4, seed=0):
    """Atoms a little short, so that those changed by a theorem's radius stay in the unit ball."""
    generator = np.random.default_rng(seed)
    dictionary = 0.9 * make_dictionary(kind, atoms, dimension, generator)
    return unit(generator.normal(size=(count, dimension))), dictionary


def radius_by_definition(sample, dictionary, l1, spare, positive=False):
    """The best radius over the sets of least slack, each by a root finder and an SVD."""
    code, residual = solve(sample, dictionary, l1, 0, positive)
    slack = l1 - (dictionary @ residual if positive else np.abs(dictionary @ residual))
    order, size = np.argsort(slack), np.count_nonzero(code)
    z, r = np.linalg.norm(code), np.linalg.norm(residual)

    def excess(change, sigma, margin):
        return change * r + (1 + change) * change * np.hypot(z, r / (sigma - change)) - margin

    radii = [0.0]
    for m in range(size, min(size + spare + 1, len(order))):
        sigma = least_singular_value(dictionary[order[:m]])
        if sigma > 1e-6:
            top = min(sigma * (1 - 1e-9), 9)
            radii.append(brentq(excess, 0, top, (sigma, slack[order[m]]), xtol=1e-18))
    return max(radii)


@pytest.mark.parametrize("spare", [0, 2, 100])
@pytest.mark.parametrize(("atoms", "dimension"), [(9, 12), (14, 6), (70, 60)])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("kind", ["gaussian", "coherent"])
def test_the_radius_is_the_best_that_the_formula_gives(kind, positive, atoms, dimension, spare):
    samples, dictionary = problem(kind, atoms, dimension)
    dictionary = unit(dictionary)
    found = np.asarray(
        certify(samples, dictionary, 0.15, spare_atoms=spare, positive=positive).radius
    )
    best = np.array(
        [radius_by_definition(row, dictionary, 0.15, spare, positive) for row in samples]
    )
    assert (best > 0).all()
    assert (found <= best).all()
    assert (found >= best / (1.02 if atoms > 20 else 1.0001)).all()


CLAIMS = [
    ("radius", "movement"),
    ("support_radius", None),
    ("published_radius", "published_movement"),
    ("restricted_radius", "restricted_movement"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0.3, 0), (0.2, 0.1)])
@pytest.mark.parametrize("kind", KINDS)
def test_no_change_within_a_radius_breaks_its_claim(kind, l1, l2):
    samples, dictionary = problem(kind, count=3)
    result, attacked = certify(samples, dictionary, l1, l2=l2), 0
    for row, sample in enumerate(samples):
        code = solve(sample, dictionary, l1, l2)[0]
        for name, limit in CLAIMS:
            if (radius := np.asarray(getattr(result, name))[row]) == 0:
                continue
            strict = name in ("support_radius", "restricted_radius")
            allowed = code != 0 if strict else result.allowed_atoms.dense()[row] > 0
            codes = attack(sample, dictionary, l1, l2, radius, allowed)
            attacked += 1
            assert not codes[:, ~allowed].any()
            if limit is not None:
                most = np.asarray(getattr(result, limit))[row]
                assert np.linalg.norm(codes - code, axis=1).max() <= most
            if name == "restricted_radius":
                assert (np.sign(codes) == np.sign(code)).all()
    assert attacked or kind == "duplicate"


@pytest.mark.parametrize(
    ("l1", "l2", "positive"), [(0.1, 0, True), (0.1, 0.1, True), (0, 0, True), (0.1, 0, False)]
)
@pytest.mark.parametrize(("sample_norm", "atom_norm"), [(1, 1), (60, 1), (0.5, 30), (200, 0.01)])
@pytest.mark.parametrize("kind", ["gaussian", "coherent", "uneven"])
def test_no_change_breaks_the_radius_of_non_negative_codes_or_of_long_rows(
    kind, sample_norm, atom_norm, l1, l2, positive
):
    samples, dictionary = problem(kind, atoms=7, dimension=8, count=2)
    samples, dictionary = sample_norm * samples, atom_norm * dictionary
    l1, l2 = l1 * sample_norm * atom_norm, l2 * atom_norm**2
    result = certify(samples, dictionary, l1, l2=l2, positive=positive, spare_atoms=2)
    figures = (each.dense() for each in (result.radius, result.movement, result.allowed_atoms))
    for sample, radius, most, allowed in zip(samples, *figures, strict=True):
        assert radius > 1e-5 * atom_norm
        code = solve(sample, dictionary, l1, l2, positive)[0]
        codes = attack(sample, dictionary, l1, l2, radius, allowed > 0, positive)
        assert not codes[:, allowed == 0].any()
        assert np.linalg.norm(codes - code, axis=1).max() <= most


@pytest.mark.parametrize(("sample_norm", "atom_norm"), [(60, 1), (1, 30), (1e40, 1e20)])
def test_every_radius_follows_the_scale_of_the_atoms(sample_norm, atom_norm):
    samples, dictionary = problem("gaussian")
    plain = certify(samples, unit(dictionary), 0.2)
    scaled = certify(
        sample_norm * samples, atom_norm * unit(dictionary), 0.2 * sample_norm * atom_norm
    )
    for radius, limit in CLAIMS:
        expected = atom_norm * getattr(plain, radius).dense()
        assert expected.all()
        assert getattr(scaled, radius).dense() == pytest.approx(expected, rel=1e-6)
        if limit is not None:
            expected = sample_norm / atom_norm * getattr(plain, limit).dense()
            assert getattr(scaled, limit).dense() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("positive", [False, True])
def test_the_same_search_breaks_the_claims_a_little_further_out(positive):
    samples, dictionary = problem("gaussian", count=12)
    result = certify(samples, dictionary, 0.3, spare_atoms=0, positive=positive)
    entered, shares = [], []
    for sample, radius, most in zip(
        samples, np.asarray(result.radius), np.asarray(result.movement), strict=True
    ):
        code = solve(sample, dictionary, 0.3, 0, positive)[0]
        entered.append(
            attack(sample, dictionary, 0.3, 0, 2.5 * radius, code != 0, positive)[
                :, code == 0
            ].any()
        )
        codes = attack(sample, dictionary, 0.3, 0, radius, code != 0, positive)
        shares.append(np.linalg.norm(codes - code, axis=1).max() / most if most else 1)
    assert np.mean(entered) > 0.7
    assert np.median(shares) > 0.6


@pytest.mark.parametrize(("outputs", "tolerance"), [(1, None), (4, None), (2, 0.05)])
@pytest.mark.parametrize("kind", ["gaussian", "coherent", "uneven"])
def test_no_change_within_its_radius_flips_a_prediction(kind, outputs, tolerance):
    samples, dictionary = problem(kind, count=10)
    generator = np.random.default_rng(1)
    weights, intercept = generator.normal(size=(outputs, 9)), 0.1 * generator.normal(size=outputs)
    result = certify(
        samples, dictionary, 0.3, weights=weights, intercept=intercept, tolerance=tolerance
    )

    def flips(sample, radius):
        scores = weights @ solve(sample, dictionary, 0.3, 0)[0] + intercept
        rivals = weights - weights[scores.argmax()]
        aims = rivals if outputs == 4 else [*weights, *-weights]
        codes = np.vstack([climb(sample, dictionary, 0.3, 0, radius, aim) for aim in aims])
        new = codes @ weights.T + intercept
        if tolerance:
            return np.abs(new - scores).max() > tolerance
        return (new.argmax(axis=1) != scores.argmax() if outputs > 1 else new * scores <= 0).any()

    radii = np.asarray(result.prediction_radius)
    assert (radii > 0).all()
    assert not any(map(flips, samples, radii))
    assert any(map(flips, samples, 5 * radii))


@pytest.mark.parametrize("noise", [1e-7, 1e-4, 1e-3])
def test_a_sloppy_solver_cannot_inflate_a_radius(noise):
    samples, dictionary = problem("gaussian", count=40)
    dictionary = unit(dictionary)
    codes = encode(samples, dictionary, 0.2).codes.toarray()
    sloppy = codes * (1 + noise * np.random.default_rng(0).normal(size=codes.shape))
    found = Certificates.of(samples, Gram.of(dictionary), Mode(0.2), csr_array(sloppy), 100)
    exact = [radius_by_definition(row, dictionary, 0.2, 100) for row in samples]
    assert found.radii.any()
    assert (found.radii.max(axis=1) <= exact).all()


scales = st.floats(-12, 3).map(lambda exponent: 10.0**exponent)


@settings(max_examples=300)
@given(scales, scales, scales, scales)
def test_the_formulas_round_to_the_safe_side_and_lose_little(margin, sigma, z, r):
    radius = linear_radius(margin, sigma, z, r, 1.0, 1e9)
    terms = np.array([[sigma], [z], [r]])
    limit = movement(radius, *terms)
    back = change_for_movement(limit, *terms)[0]
    with mpmath.workdps(60):

        def used(change):
            return change * r + (1 + change) * change * mpmath.hypot(z, r / (sigma - change))

        def moves(change):
            return change * (z + r / (sigma - change)) / (sigma - change)

        assert used(mpmath.mpf(radius)) < margin
        assert radius > 0.9899 * sigma or used(mpmath.mpf(radius) * 1.000001) > margin
        assert max(moves(mpmath.mpf(radius)), moves(mpmath.mpf(back))) < limit[0]
    assert back == pytest.approx(radius, rel=1e-9)


def test_the_theorems_are_evaluated_as_printed():
    # The code is (0.5, 0.2, 0), and the third atom's slack is 0.06.
    result = certify([[0.6, 0.3, 0.04]], np.eye(3), 0.1)
    first, second = np.asarray(result.published_radius)[0], np.asarray(result.restricted_radius)[0]
    assert first == pytest.approx(0.06**2 * 0.1 / 43, rel=1e-8)
    mu = (1 - second) ** 2
    printed = 0.06 * mu / ((2 + mu) / 0.1 + 2**0.5 + mu)
    assert 0.9999 * printed < second <= printed
    assert result.published_movement.dense() == pytest.approx(3 * first * 2**0.5 / 0.1, rel=1e-4)
    assert result.restricted_movement.dense() == pytest.approx(second / mu * (2**0.5 / 0.1 + 1))
    assert result.limiting_atom.dense().tolist() == [2]
    assert result.margin.dense() == pytest.approx(0.06)
