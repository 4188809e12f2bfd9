import numpy as np
import pytest

from genbound import numerics
from genbound.numerics.search import least_point, least_whole
from genbound.numerics.tails import chi2_beyond, chi2_within
from tests.bounds import exact
from tests.bounds.draws import Draw
from tests.bounds.exact import ln, mp, mpf
from tests.bounds.soundness import assert_sound_and_tight


def test_oracles_agree_with_mpmaths_own_functions():
    for a, b, x in [(1, 1, 0.3), (1, 400, 1e-5), (30, 7, 0.9), (200, 300, 0.1), (5, 1, 0.999)]:
        theirs = mp.betainc(a, b, 0, x, regularized=True)
        assert abs(exact.beta_below(a, b, ln(x / (1 - mpf(x)))) / theirs - 1) < 1e-14
    for degrees, threshold in [(1, 1), (1, 0.01), (3, 1.21), (100, 121), (2, 900), (5000, 4000)]:
        theirs = mp.gammainc(mpf(degrees) / 2, mpf(threshold) / 2, regularized=True)
        assert abs(exact.chi2_tail(degrees, threshold) / theirs - 1) < 1e-14


@pytest.mark.slow
def test_both_chi2_tails_err_upward_by_less_than_1e_9():
    draw = Draw(0)
    for _ in range(150):
        degrees = draw.whole(1e12)
        threshold = degrees * float(
            np.exp(draw.uniform(-1, 1) * draw.choice([1, 20]) / degrees**0.5)
        )
        below, above = exact.chi2_tails(degrees, threshold)
        log_ratio = float(ln(mpf(threshold) / degrees))
        within = chi2_within(degrees, log_ratio)
        assert above <= chi2_beyond(degrees, log_ratio) <= above * (1 + 1e-9) + 1e-300
        assert below <= within <= below * (1 + 1e-9) + 1e-300


@pytest.mark.slow
def test_lower_limits_err_downward_by_less_than_1e_9():
    draw = Draw(1)
    for _ in range(100):
        mean, budget = draw.random(), draw.between(1e-16, 10)
        least = mpf(numerics.kl_lower(mean, budget))
        assert least == 0 or exact.kl(mpf(mean), least) >= budget
        assert exact.kl(mpf(mean), min(mean, least * (1 + 1e-9) + 1e-300)) <= budget
        trials, delta = draw.whole(), draw.between(1e-100, 0.9)
        successes = draw.whole(trials)
        least = mpf(numerics.clopper_pearson_lower(successes, trials, delta))
        for chance, below in [(least, True), (min(least * (1 + 1e-9), 1 - mpf(1e-30)), False)]:
            lucky = exact.beta_below(successes, trials - successes + 1, ln(chance / (1 - chance)))
            assert (lucky <= delta) == below


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guesses", "correct", "privacy_delta"),
    [
        (10**5, 60_000, 1e-6),
        (10**7, 10**7 - 5, 1e-9),
        (10**9, 7 * 10**8, 1e-8),
        (10**15, 9 * 10**14, 1e-12),
    ],
)
def test_audit_of_very_many_guesses_is_sound_and_tight(guesses, correct, privacy_delta):
    counts = {"canaries": guesses, "guesses": guesses, "correct": correct}
    assert_sound_and_tight("privacy-audit", {**counts, "privacy_delta": privacy_delta})


def test_searches_treat_each_point_of_a_grid_separately():
    wanted = np.array([1, 2, 3, 1000, 10**15 + 1, 2**53])
    assert least_whole(lambda whole: whole >= wanted).tolist() == wanted.tolist()
    centres = np.array([-1, 0.123, 5.5, 20])
    found = least_point(lambda x: abs(x - centres), np.zeros(4), np.full(4, 12.0))
    assert found == pytest.approx([0, 0.123, 5.5, 12], abs=1e-3)
