"""Every bound beside a learner or a distribution whose truth is known without its formula.

A case gives a request, the truth, and the most by which the bound may exceed it, as a factor. For
a bound that holds with probability 1 − δ, the truth is the figure that is exceeded with chance δ.
"""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import entr, ndtr, ndtri_exp
from scipy.stats import beta, binom, chi2, norm

import genbound
from genbound.operations.catalogue import names
from tests.bounds.draws import function_name

LN2 = math.log(2)


def entropy(chance):
    return entr(chance) + entr(1 - chance)


def luckiest(coins, n, risk, delta):
    """The count of errors that the best of several useless models gets down to with chance δ."""
    return binom.ppf(-math.expm1(math.log1p(-delta) / coins), n, risk)


def cmi():
    # It stores its first sample, on which its loss is 0; everywhere else the loss is 1.
    stored = {"n": 2, "per_sample_cmi": [LN2, 0]}
    yield stored | {"loss_spread": 0.5}, 0.5, 1.18
    yield stored | {"per_sample_spread": [1, 0]}, 0.5, 1.18
    yield stored, 0.5, 1.18
    yield {"n": 2, "cmi": LN2, "loss_spread": 0.5}, 0.5, 1.18
    # The model is a table with a loss for every point: a fair coin, but on sample i one that is
    # better by edgeᵢ. A pair's losses differ half of the time, and then point to the member.
    for edges in (np.full(4, 0.01), np.array([0.1, 0.01, 0, 0.03])):
        leaks = (LN2 - entropy(0.5 + edges)) / 2
        table = {"n": 4, "per_sample_cmi": leaks.tolist()}
        yield table, edges.mean(), 1.42
        yield table | {"per_sample_spread": [0.5] * 4}, edges.mean(), 1.01
        yield table | {"loss_spread": 0.5}, edges.mean(), 1.01 if edges.std() == 0 else 1.51
    # The loss is −wz, where z is a fair sign and w equals it with chance 0.55.
    leak = (LN2 - entropy(0.55)) / 2
    yield {"n": 1, "cmi": leak, "lipschitz": 1, "radius": 1}, 0.1, 1.42


def mutual_information():
    # The loss is −wz for a normal z, and w is the sign of the scaled mean plus noise of size 5.
    doubt = quad(lambda mean: norm.pdf(mean) * entropy(ndtr(mean / 5)), -9, 9)[0]
    gap = math.sqrt(2 / math.pi / 26 / 100)
    yield {"n": 100, "information": LN2 - doubt, "subgaussian": 1}, gap, 1.01
    # The same with z a fair sign and a loss in [0, 1].
    yield {"n": 1, "information": LN2 - entropy(0.55)}, 0.05, 1.01


def sample_compression():
    # Each sample names a model that is right on a random half of all points. It keeps the best.
    n = 10_000
    fewest = (binom.sf(np.arange(n), n, 0.5) ** n).sum()
    yield {"n": n, "size": 1}, 0.5 - fewest / n, 2.4


def projected_cmi():
    # Samples are signed axes of a huge space, and the model is their normalised mean.
    samples = np.eye(100)
    model = samples.sum(axis=0) / 10
    gap = (samples @ model).mean()
    yield {"problem": "linear", "n": 100}, gap, 4
    yield {"problem": "strongly-convex", "n": 100}, gap, 4
    # The best scheme discards the model, and its distortion is then the whole gap.
    yield {"problem": "linear", "n": 100, "best_scheme": True}, gap, 1.001
    fresh = 1 + model @ model
    gap_of_squares = fresh - ((samples - model) ** 2).sum(axis=1).mean()
    yield {"problem": "squared-distance", "n": 100}, gap_of_squares, 4
    yield {"problem": "squared-distance", "n": 100, "best_scheme": True}, gap_of_squares, 1.001
    yield {"problem": "generalized-linear", "n": 100, "best_scheme": True}, gap, 21
    yield {"problem": "generalized-linear", "n": 1, "best_scheme": True}, 1.0, 2.001


def compression():
    # The same learner. Its gap shrinks by the share of ‖Θᵀw‖² that the clip removes.
    squares = (np.random.default_rng(0).normal(size=(400_000, 3)) ** 2).mean(axis=1)
    lost = squares * (squares > 1.1**2)
    at_least = lost.mean() - 4 * lost.std() / math.sqrt(len(lost))
    yield {"n": 100, "dimension": 10**9, "subspace": 3}, at_least / 10, 1.03


def tracing():
    # With this chance it publishes its training set, and otherwise nothing.
    for chance in (0.1, 0.6, 1.0):
        yield {"cmi": chance * 1000 * LN2, "recalled": 1000, "soundness": 0}, chance, 1.01


def membership():
    # It publishes each sample with chance 0.3, and the attack flags those.
    yield {"n": 50, "cmi": 50 * 0.3 * LN2, "false_positive_rate": 0}, 0.3, 1 + 1e-9


def mixture_information():
    for separation, weight in [(1, 0.5), (3, 0.1)]:

        def surprise(x, a=separation, p=weight):
            return entr(p * norm.pdf(x) + (1 - p) * norm.pdf(x - a))

        information = quad(surprise, -12, 15, epsabs=1e-13)[0] - norm.entropy()
        yield {"separation": separation, "weight": weight}, information - 1e-12, 1 + 1e-8


def sgld():
    # One sample, a fair sign z, pulls the weight its way four times. The loss is 0-1.
    run = {"epochs": 4, "batch_size": 1, "step_size": 0.05, "noise": 1, "gradient_bound": 1}
    yield run, ndtr(4 * 0.05 / math.sqrt(4)) - 0.5, 2.52


def lossy_sgld():
    # The same run, scored by the ramp ½ − Lwz, cut off at 0 and 1.
    run = {"n": 1, "subspace": 1, "batch_size": 1, "gradient_bound": 1}
    gap = quad(lambda w: norm.pdf(w, 0.2, 2) * np.clip(10 * w, -0.5, 0.5), -20, 20, points=[0])[0]
    yield run | {"epochs": 4, "step_size": 0.05, "noise": 1, "lipschitz": 10}, gap, 2.52
    # With no noise the weight is ηz.
    yield run | {"epochs": 1, "step_size": 0.15, "noise": 0}, 0.15, 6.5


def lasso_stability():
    # An atom of length a along the sample has the code (a − λ)/a². The other atom is across it.
    l1, length, change = 0.9, 0.91, 1e-4
    moved = (length + change - l1) / (length + change) ** 2 - (length - l1) / length**2
    fields = {"perturbation": change, "l1": l1, "sparsity": 1, "incoherence": length**2}
    yield fields | {"margin": l1}, moved, 3.5
    yield fields | {"least_slack": l1, "least_coefficient": (length - l1) / length**2}, moved, 2.2


def held_out():
    # The luckiest count that a model of risk 0.3 shows with chance above δ must still cover it.
    errors = binom.ppf(0.05, 10_000, 0.3)
    yield {"n": 10_000, "errors": errors}, 0.3, 1.001
    yield {"n": 10_000, "error_rate": errors / 10_000}, 0.3, 1.001
    yield {"n": 10_000, "empirical_risk": errors / 10_000}, 0.3, 1.015


def pac_bayes():
    # The posterior sits on the luckiest of 10⁹ models of risk 0.4.
    observed = luckiest(1e9, 1000, 0.4, 0.05) / 1000
    yield {"n": 1000, "empirical_risk": observed, "kl": math.log(1e9)}, 0.4, 1.05


def finite_class():
    yield {"n": 1000, "hypotheses": 10**9}, 0.5 - luckiest(1e9, 1000, 0.5, 0.05) / 1000, 1.09


def description_length():
    # Each string of four bytes names a useless model of risk 0.4, and the luckiest is chosen.
    yield {"n": 1000, "errors": luckiest(256**4, 1000, 0.4, 0.05), "bytes": 4}, 0.4, 1.03


def rademacher_linear():
    # On signed axes of a huge space, the loss (1 − ⟨w, x⟩)/2 has the gap ‖mean x‖/2 for sure.
    yield {"n": 400, "lipschitz": 0.5, "delta": 0.999}, 1 / 40, 2.05
    # With x a fair sign and a tiny δ, the deviation is nearly all of the bound.
    gap = 0.5 - luckiest(1, 10**6, 0.5, 1e-15) / 10**6
    yield {"n": 10**6, "lipschitz": 0.5, "delta": 1e-15}, gap, 1.31


def pick_to_learn():
    # It keeps the k largest samples, and is right on those and on all below them.
    for n, kept, factor in [(20, 1, 2.2), (1000, 100, 1.14), (60_000, 2549, 1.04)]:
        yield {"n": n, "kept": kept}, beta.isf(0.05, kept, n - kept + 1), factor


def privacy_audit():
    # Randomised response with ε = 1, as lucky as it is with chance above δ.
    correct = binom.isf(0.05, 10_000, 1 / (1 + math.exp(-1)))
    yield {"canaries": 10_000, "guesses": 10_000, "correct": correct}, 1.0, 1.002


# These three have large constants, so a tiny δ brings them as near as they come.
MANY, TINY = 10**8, 1e-300


def coin_excess():
    return 0.5 - binom.ppf(TINY, MANY, 0.5) / MANY


def reconstruction():
    # A sample is one of two axes, and the one atom is the first. There it saves (1 − λ)²/2.
    yield {"n": MANY, "atoms": 1, "l1": 0.4, "delta": TINY}, coin_excess() * 0.6**2 / 2, 6
    # A sample is zero, which costs nothing, or lies across the atom, where it costs ½.
    yield {"n": MANY, "atoms": 1, "l1": 1, "delta": TINY}, coin_excess() / 2, 1.51
    yield {"n": MANY, "atoms": 1, "l1": 10, "delta": TINY}, coin_excess() / 2, 1.15


# Every sample is the first of two atoms, with the code ½. Its label y is a fair sign, and the loss
# (1 − y⟨w, z⟩)/2 at w = 2 counts those signs.
PREDICTOR = {"n": MANY, "atoms": 2, "sparsity": 1, "incoherence": 1, "margin": 0.5, "l1": 0.5}
PREDICTOR |= {"radius": 2, "lipschitz": 0.5, "delta": TINY}


def overcomplete():
    yield PREDICTOR | {"dimension": 2}, coin_excess(), 4.4


def dimension_free():
    yield PREDICTOR | {"incoherence_2s": 1}, coin_excess(), 46


@pytest.mark.parametrize("name", names("bounds"))
def test_bound_covers_a_known_truth_and_is_near_it(name):
    for fields, truth, factor in globals()[function_name(name)]():
        bound = genbound.bound(name, **fields)
        slack = bound.value / truth if bound.direction == "upper" else truth / bound.value
        assert 1 <= slack <= factor, fields


# Where a proof gives away a constant factor, each of its steps is set beside a truth of its own.


def assert_near(figure, truth, factor):
    assert truth <= figure <= factor * truth


def test_the_parts_of_projected_cmi():
    def terms(problem, **scheme):
        return genbound.bound("projected-cmi", problem=problem, n=1, **scheme).terms

    # The one sample is ±e, and the compressed model is the sign of its projection.
    gap = norm.expect(abs)
    assert_near(terms("linear", subspace=1, clip=1, noise=1e-9)["rate"], gap, 2.1)
    assert_near(terms("generalized-linear", subspace=1, clip=1, noise=1e-9)["rate"], gap, 3)
    # The distortion is twice the mean error in ⟨w, z⟩, here at w = z. First from Θ alone.
    error = chi2.expect(lambda square: abs(square / 50 - 1), (50,), lb=0, ub=200)
    parts = terms("generalized-linear", subspace=50, clip=3, noise=1e-9)
    assert_near(parts["distortion"] / 2, error, 1.26)
    # Then from the clip, which always strikes; and from the noise, uniform on a segment.
    assert_near(terms("generalized-linear", subspace=10**6, clip=0.5)["distortion"] / 2, 1, 1.01)
    parts = terms("generalized-linear", subspace=1, clip=9, noise=1000)
    assert_near(parts["distortion"] / 2, 500 * gap, 1.26)


def swapped_excess(log_chance):
    """Sample and ghost differ by 1 in every pair, so their means differ by a mean of fair signs."""
    return -ndtri_exp(log_chance) / math.sqrt(MANY)


# This many points without a margin all land among the ghosts with chance δ.
UNLUCKY_GHOSTS = -math.log2(TINY)


def test_the_parts_of_overcomplete():
    terms = genbound.bound("overcomplete", **PREDICTOR, dimension=2).terms
    # Passing to a ghost sample doubles each.
    assert_near(terms["deviation"] / 2, swapped_excess(math.log(TINY)), 1.1)
    assert_near(terms["unstable_ghosts"] / 2, UNLUCKY_GHOSTS / MANY, 1.13)


def test_the_parts_of_dimension_free():
    terms = genbound.bound("dimension-free", **PREDICTOR, incoherence_2s=1).terms
    # The luckiest of as many models as there are ways to leave those ghosts out.
    ways = math.log(math.comb(MANY, round(UNLUCKY_GHOSTS)))
    assert_near(terms["deviation"] / 4, swapped_excess(math.log(TINY) - ways), 1.22)
    assert_near(terms["unstable_ghosts"] / 8, UNLUCKY_GHOSTS / MANY, 1.02)
    # Every sample is the one atom, with the code 1 − λ: the average is E|2/n·Σ γᵢ·(1 − λ)|.
    alone = PREDICTOR | {"atoms": 1, "radius": 1, "l1": 0.01, "margin": 0.01, "incoherence_2s": 1}
    average = 2 * 0.99 * norm.expect(abs) / math.sqrt(MANY)
    assert_near(genbound.bound("dimension-free", **alone).terms["gaussian_average"], average, 3.6)
