"""A high-probability bound fails in at most a share δ of seeded simulations."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import genbound

DELTA = 0.1


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def values(name, field, column, **fixed):
    table = genbound.sweep_bound(name, {field: np.asarray(column)}, delta=DELTA, **fixed)
    return np.array(table.value, dtype=float)


def assert_covers(truth, bound):
    assert np.isfinite(bound).all()
    failures = np.asarray(truth > bound)
    assert binomtest(int(failures.sum()), failures.size, DELTA, "greater").pvalue > 1e-3
    return failures.mean()


@pytest.mark.parametrize(("n", "risk"), [(5, 0.5), (300, 0.01), (2000, 0.3), (10**6, 0.999)])
def test_held_out_error(generator, n, risk):
    assert_covers(risk, values("test-set", "errors", generator.binomial(n, risk, 4000), n=n))


def test_held_out_error_uses_nearly_all_of_delta(generator):
    bounds = values("test-set", "errors", generator.binomial(10**6, 0.3, 4000), n=10**6)
    assert assert_covers(0.3, bounds) > 0.8 * DELTA


def test_the_luckiest_string_of_each_length_is_covered(generator):
    # The least of many counts of errors, drawn through its own distribution function.
    bounds = []
    for length in range(6):
        chances = -np.expm1(np.log(generator.random(1000)) / 256**length)
        errors = binom.ppf(chances, 500, 0.3)
        bounds.append(values("description-length", "errors", errors, n=500, bytes=length))
    assert assert_covers(0.3, np.min(bounds, axis=0)) > DELTA / 3


def test_best_of_many_candidates_is_covered_only_when_it_pays(generator):
    best = generator.binomial(500, 0.3, (2000, 50)).min(axis=1)
    assert_covers(0.3, values("test-set", "errors", best, n=500, candidates=50))
    assert (values("test-set", "errors", best, n=500) < 0.3).mean() > 0.9


def test_held_out_bounded_loss(generator):
    means = 3 * generator.beta(0.05, 0.2, (2000, 40)).mean(axis=1)
    assert_covers(0.6, values("test-set", "empirical_risk", means, n=40, loss_bound=3))


def test_pac_bayes_with_a_posterior_on_the_luckiest_model(generator):
    best = generator.binomial(100, 0.4, (2000, 200)).min(axis=1) / 100
    assert_covers(0.4, values("pac-bayes", "empirical_risk", best, n=100, kl=np.log(200)))


def test_pac_bayes_with_a_risk_estimated_from_few_draws(generator):
    # The posterior is the prior: an even mixture of a perfect model and a useless one.
    estimates = generator.binomial(5, 0.5, 2000) / 5
    assert_covers(0.5, values("pac-bayes", "empirical_risk", estimates, n=10**6, kl=0, draws=5))
    assert (values("pac-bayes", "empirical_risk", estimates, n=10**6, kl=0) < 0.5).mean() > 0.4


def test_finite_class(generator):
    gaps = 0.5 - generator.binomial(100, 0.5, (2000, 200)).min(axis=1) / 100
    assert_covers(gaps, values("finite-class", "n", [100], hypotheses=200))


def test_linear_class(generator):
    # The loss (1 − ⟨w, x⟩)/2 has the gap ‖mean x‖/2 at its worst w.
    means = (2 * generator.binomial(50, 0.5, (2000, 4)) / 50 - 1) / 2
    gaps = np.linalg.norm(means, axis=1) / 2
    assert_covers(gaps, values("rademacher-linear", "n", [50], lipschitz=0.5))


def test_reconstruction(generator):
    # One atom in the plane, and samples that are ±e₁ or ±e₂ evenly: the worst atom is on an axis.
    n, l1 = 10**6, 0.5
    gaps = abs(generator.binomial(n, 0.5, 2000) / n - 0.5) * (1 - l1) ** 2 / 2
    assert_covers(gaps, values("reconstruction", "n", [n], atoms=1, l1=l1))


@pytest.mark.parametrize(
    ("name", "extra"),
    [("overcomplete", {"dimension": 8}), ("dimension-free", {"incoherence_2s": 1})],
)
def test_predictive_sparse_coding(generator, name, extra):
    # D = I, samples are atoms and labels are coins, so a code is (1 − λ)·eⱼ with margin λ. The loss
    # (1 − y⟨w, z⟩)/2 has its largest gap where w follows each atom's sum of labels.
    n, l1 = 10**8, 0.5
    counts = generator.multinomial(n, [1 / 16] * 16, 2000)
    gaps = (1 - l1) * np.linalg.norm(counts[:, :8] - counts[:, 8:], axis=1) / (2 * n)
    model = {"atoms": 8, "sparsity": 1, "incoherence": 1, "margin": l1, "l1": l1, "lipschitz": 0.5}
    bound = values(name, "n", [n], **model, **extra)
    assert bound < 0.1
    assert_covers(gaps, bound)


@pytest.mark.parametrize("privacy_delta", [0, 1e-4])
def test_audit_of_randomised_response(generator, privacy_delta):
    correct = generator.binomial(1000, privacy_delta + (1 - privacy_delta) / (1 + np.exp(-1)), 2000)
    counts = {"canaries": 1000, "guesses": 1000, "privacy_delta": privacy_delta}
    claimed = values("privacy-audit", "correct", correct, **counts)
    assert assert_covers(claimed, 1.0) > DELTA / 4


@pytest.mark.parametrize("n", [1, 2, 8, 100, 5000])
def test_sharp_pac_bayes_constant_exceeds_the_exact_moment(n):
    counts = np.arange(n + 1)
    moment = binom.pmf(counts, n, counts / n).sum()
    sharp = genbound.bound("pac-bayes", n=n, empirical_risk=0, kl=0).alternatives[0]
    assert sharp.value >= 1 - (0.05 / moment) ** (1 / n)


@pytest.mark.parametrize(("n", "common"), [(30, 5), (400, 60), (2000, 1500)])
def test_pick_to_learn_with_a_learner_that_looks_rows_up(generator, n, common):
    # It is right only on the values that it kept, and keeps one row of each: the risk is the
    # mass of the values that never came.
    chances = np.arange(1.0, common + 1) ** -2
    chances = np.append(0.9 * chances / chances.sum(), 0.1)
    counts = generator.multinomial(n, chances, 1000)
    # The last tenth of the mass is spread so thinly that none of its values comes twice.
    kept = (counts[:, :-1] > 0).sum(axis=1) + counts[:, -1]
    risk = (counts[:, :-1] == 0) @ chances[:-1] + 0.1
    assert_covers(risk, values("pick-to-learn", "kept", kept, n=n))
