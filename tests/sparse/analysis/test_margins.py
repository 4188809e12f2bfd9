import numpy as np
import pytest
from scipy.sparse import csr_array

from genbound.data.arrays import Array
from genbound.sparse import encode
from genbound.sparse.analysis.gram import Gram
from genbound.sparse.analysis.margins import assess, sample_margins
from genbound.sparse.mode import Mode
from genbound.sparse.model import Predictor, SparseModel
from genbound.sparse.training.scoring import score_with_margins
from tests.sparse.cases import KINDS, exact_slacks, make_dictionary, unit


def problem(kind, l2):
    generator = np.random.default_rng(3)
    dictionary = make_dictionary(kind, 9, 6, generator)
    samples = unit(generator.normal(size=(6, 6)))
    codes = encode(samples, dictionary, 0.1, l2).codes.toarray()
    pairs = zip(samples, codes, strict=True)
    exact = [sorted(exact_slacks(sample, dictionary, 0.1, l2, code)) for sample, code in pairs]
    return samples, dictionary, codes, np.array(exact, dtype=object)


@pytest.mark.slow
@pytest.mark.parametrize("l2", [0, 0.05])
@pytest.mark.parametrize("kind", KINDS)
def test_margins_lie_just_below_those_of_the_exact_code(kind, l2):
    samples, dictionary, codes, exact = problem(kind, l2)
    predictor = Predictor("regression", np.ones((1, 9)), np.zeros(1))
    model = SparseModel(dictionary, Mode(0.1, l2), predictor=predictor)
    _, found = score_with_margins(model, Array(samples), np.arange(6))
    shortfall = exact.min(axis=0) - found.margins
    assert found.sparsity == np.count_nonzero(codes, axis=1).max() > 0
    assert 0 <= shortfall.min() <= shortfall.max() < (1e-5 if "duplicate" in kind else 1e-8)


@pytest.mark.parametrize("noise", [1e-9, 1e-5, 1e-2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sloppy_solver_cannot_inflate_a_margin(kind, noise):
    samples, dictionary, codes, exact = problem(kind, 0)
    sloppy = codes * (1 + noise * np.random.default_rng(0).normal(size=codes.shape))
    sloppy[np.abs(codes) < 10 * noise] = 0
    fit = assess(samples, Gram.of(dictionary), 0.1, 0, csr_array(sloppy))
    assert (np.sort(fit.slack, axis=1) > exact).any()
    assert (sample_margins(fit) <= exact).all()
    assert (np.linalg.norm((sloppy - codes) @ dictionary, axis=1) <= fit.drift).all()
