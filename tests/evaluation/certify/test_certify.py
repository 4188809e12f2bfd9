import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import rel_entr
from scipy.stats import beta, binom, multinomial
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import genbound
from genbound.evaluation.certify.linear import QUADRATURE_ERROR, summed_error
from tests import running
from tests.refusals import refused


def certify(**fields):
    declared = {"features_learned": False} if "weights" in fields else {}
    declared |= {"loss_bound": 1} if "losses" in fields else {}
    return running.run("certify", **declared | fields)


@pytest.mark.parametrize("candidates", [1, 50])
def test_errors_give_the_clopper_pearson_limit_with_delta_shared(candidates):
    wrong = np.arange(10_000) < 84
    exact = beta.isf(0.05 / candidates, 85, 10_000 - 84)
    for fields in [
        {"losses": wrong},
        {"predictions": wrong, "labels": np.zeros(10_000)},
        {"predictions": np.where(wrong, "cat", "dog"), "labels": ["dog"] * 10_000},
        {"predictions": wrong[:, None], "labels": np.zeros(10_000, int)},
    ]:
        result = certify(**fields, candidates=candidates)
        assert result.certificate.value == pytest.approx(exact, rel=1e-9)
        assert (result.empirical_risk, result.certificate.status) == (0.0084, "certified")
    scaled = certify(losses=wrong * 3.0, loss_bound=3, candidates=candidates)
    assert scaled.certificate.value == pytest.approx(3 * exact)


def test_the_summary_rounds_the_certificate_up():
    assert "at most 0.01007." in certify(losses=np.arange(10_000) < 84).summary


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "low", "high"), [(20, 0, 1), (60, 0.1, 1), (400, 0, 0.9), (400, 0.3, 0.5), (900, 0.15, 1)]
)
@pytest.mark.parametrize("delta", [0.05, 0.5])
def test_a_real_loss_is_covered_under_every_law_on_two_points(n, low, high, delta):
    counts = np.arange(min(n, 130) + 1)
    limits = np.array(
        [
            certify(losses=np.where(np.arange(n) < count, high, low), delta=delta).certificate.value
            for count in counts
        ]
    )
    assert (np.diff(limits) >= 0).all()
    # The chance of failure peaks where the risk just passes a limit.
    chances = (limits - low) / (high - low)
    assert binom.cdf(counts, n, chances.clip(0, 1))[chances < 1].max() <= delta


@pytest.mark.parametrize("rare", [1e-6, 0.5, 0.999])
def test_the_default_covers_a_loss_that_often_looks_zero_one(rare):
    n = 12
    samples = [(k, j, n - k - j) for k in range(n + 1) for j in range(n - k + 1)]
    limits = np.array(
        [certify(losses=np.repeat([1, rare, 0], each)).certificate.value for each in samples]
    )
    failures = [
        multinomial.pmf(samples, n, [ones, share, 1 - ones - share]) @ (limits < risk)
        for risk in np.nextafter(limits, 2)
        for share in (1e-4, 0.01, 0.05, 0.2)
        if 0 <= (ones := risk - share * rare) < 1 - share
    ]
    assert 0.049 < max(failures) <= 0.05


@settings(max_examples=60)
@given(st.integers(1, 3000), st.floats(0.05, 5), st.floats(0.5, 50), st.sampled_from([0.05, 1e-9]))
def test_a_real_loss_does_no_worse_than_kl_inversion(n, a, b, delta):
    losses = np.random.default_rng(n).beta(a, b, n) * 0.8
    found = certify(losses=losses, delta=delta).certificate
    usual = genbound.bound("test-set", n=n, empirical_risk=losses.mean(), delta=delta).value
    assert found.alternatives[0].value == pytest.approx(usual)
    assert losses.mean() < found.value <= usual * (1 + 1e-9)


def test_a_low_variance_tightens_the_certificate_whatever_the_order():
    losses = np.random.default_rng(0).normal(0.3, 0.03, 5000)
    found = certify(losses=losses).certificate
    assert found.value - losses.mean() < (found.alternatives[0].value - losses.mean()) / 5
    assert certify(losses=np.sort(losses)).certificate.value == pytest.approx(found.value)
    assert certify(losses=losses, candidates=100).certificate.value > found.value


@pytest.mark.slow
@pytest.mark.parametrize("margins", [[0.3], [1, -2], [0, 0, 0], [2, 3, 0.5, 9, 4], [2.5] * 200])
def test_the_quadrature_is_within_its_allowance(margins):
    def winning(t):
        shifts, counts = np.unique(margins, return_counts=True)
        powers = (mpmath.ncdf(t + float(s)) ** int(c) for s, c in zip(shifts, counts, strict=True))
        return mpmath.npdf(t) * mpmath.fprod(powers)

    exact = 1 - mpmath.quad(winning, [-12, -2, 0, 2, 12])
    assert abs(summed_error(np.array([margins], float), 1.0) - exact) < QUADRATURE_ERROR


@pytest.fixture(scope="module", params=[2, 4])
def linear(request):
    x, y = load_digits(n_class=request.param, return_X_y=True)
    model = LogisticRegression(C=1e-3, tol=1e-2).fit(x + 20, y)
    intercept = model.intercept_ + 0.1 * np.arange(1, len(model.coef_) + 1)
    return {"weights": model.coef_, "intercept": intercept, "features": x + 20, "labels": y}


def test_the_certificate_is_for_the_noise_that_it_reports(linear):
    result, rng = certify(**linear), np.random.default_rng(0)
    weights, intercept, x, y = linear.values()
    noise, errors = result.randomised, []
    quiet = np.asarray(noise.quiet_directions)
    shape = np.eye(65) - quiet.T @ quiet
    sizes = np.r_[[noise.weight_noise] * 64, noise.intercept_noise]
    mean, rows = np.column_stack([weights, intercept]), np.column_stack([x, np.ones(len(x))])
    for _ in range(2000):
        scores = rows @ (mean + rng.standard_normal(mean.shape) @ shape * sizes).T
        errors.append(np.mean((scores.argmax(1) if len(weights) > 1 else scores[:, 0] > 0) != y))
    assert noise.train_error == pytest.approx(np.mean(errors), abs=4 * np.std(errors) / 2000**0.5)
    mean = mean - mean.mean(0) * (len(weights) > 1)
    covariance = shape @ shape
    narrowing = (np.trace(covariance) - 65 - np.linalg.slogdet(covariance)[1]) * y.max()
    divergence = (np.sum((mean / sizes) ** 2) + narrowing) / 2 + np.log(16)
    q, p = noise.train_error, result.certificate.value
    budget = (divergence + np.log(2 * np.sqrt(len(y)) / 0.05)) / len(y)
    assert rel_entr(q, p) + rel_entr(1 - q, 1 - p) == pytest.approx(budget)
    assert p <= min(min(noise.curves[1].y) + 1e-6, 0.4)
    assert result.deterministic_certificate.value == min(1, 2 * p)
    assert "randomised" in result.certificate.quantity
    assert "features were learned" in result.summary


def test_the_form_of_a_linear_model_does_not_matter(linear):
    value, weights, labels = (
        certify(**linear).certificate.value,
        linear["weights"],
        linear["labels"],
    )
    names = np.array(list("dcba"))
    for changes in [
        {"features": csr_array(linear["features"])},
        {"features": linear["features"].astype(np.uint8), "weights": weights.squeeze()},
        {"weights": weights * 1e-30, "intercept": linear["intercept"] * 1e-30},
        {"labels": 2 * labels - 1},
        {"labels": names[labels], "classes": names[: labels.max() + 1]},
    ]:
        assert certify(**linear | changes).certificate.value == pytest.approx(value)
    assert certify(**linear, candidates=10).certificate.value > value


def test_learned_features_give_no_certificate(linear):
    result = certify(**linear, features_learned=True)
    assert (result.certificate.value, result.deterministic_certificate) == (None, None)


def test_a_model_that_fits_random_labels_is_not_certified():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200, 2000)), rng.choice([-1, 1], 200)
    result = certify(weights=np.linalg.lstsq(x, y)[0], features=x, labels=y)
    assert result.empirical_risk == 0
    assert result.certificate.value > 0.5


def test_whether_the_features_were_learned_must_be_said(linear):
    with refused("required", "features_learned"):
        running.run("certify", **linear)


def test_copies_of_memorized_rows_are_not_certified():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((50, 200)), rng.choice([-1, 1], 50)
    copies = np.float32(np.tile(x, (100, 1)) * rng.uniform(0.5, 2, (5000, 1)))
    fields = {"weights": np.linalg.lstsq(x, y)[0], "features": copies, "labels": np.tile(y, 100)}
    guarded, declared = certify(**fields), certify(**fields, natural_repeats=True)
    assert guarded.certificate.value > 0.99
    assert "4,950 training rows repeat" in guarded.summary
    assert declared.certificate.value < 0.05
    assert "declared natural" in declared.summary


def fine_tuned(seed, n, width=300):
    """A head that starts near the truth, which is the first feature's sign; and that start."""
    rng = np.random.default_rng(seed)
    truth = np.eye(width)[0]
    prior = truth + 0.01 * rng.standard_normal(width)
    x = rng.standard_normal((n, width))
    y = np.sign(x @ truth)
    return {"weights": prior + 0.05 * (y @ x) / n, "features": x, "labels": y}, prior


def test_a_prior_makes_a_fine_tuned_head_pay_only_for_how_far_it_moved():
    fields, prior = fine_tuned(0, 1000)
    alone, helped = certify(**fields), certify(**fields, prior=prior)
    risk = np.arccos(fields["weights"][0] / np.linalg.norm(fields["weights"])) / np.pi
    assert risk < helped.certificate.value < alone.certificate.value / 3
    assert certify(**fields, prior=7 * prior[None]).certificate.value == pytest.approx(
        helped.certificate.value
    )
    for useless in (-prior, 0 * prior, np.roll(prior, 1)):
        value = certify(**fields, prior=useless).certificate.value
        assert value == pytest.approx(alone.certificate.value, abs=0.01)


def test_the_divergence_from_a_prior_is_that_of_the_reported_noise(linear):
    weights, intercept = linear["weights"], linear["intercept"]
    start = weights + 0.3 * weights.std() * np.random.default_rng(0).normal(size=weights.shape)
    result = certify(**linear, prior=start, prior_intercept=0.9 * intercept)
    noise = result.randomised
    sizes = np.r_[[noise.weight_noise] * 64, noise.intercept_noise]
    mean, prior = (
        (each - each.mean(0) * (len(weights) > 1)) / sizes
        for each in (np.c_[weights, intercept], np.c_[start, 0.9 * intercept])
    )
    prior /= np.linalg.norm(prior)
    moved = min(np.sum((mean - r * prior) ** 2) / 2 + np.log((r + 1) * (r + 2)) for r in range(999))
    quiet = np.asarray(noise.quiet_directions)
    covariance = np.linalg.matrix_power(np.eye(65) - quiet.T @ quiet, 2)
    narrowing = (np.trace(covariance) - 65 - np.linalg.slogdet(covariance)[1]) / 2
    divergence = moved + narrowing * linear["labels"].max() + np.log(16)
    assert result.certificate.terms["kl"] == pytest.approx(divergence)
    assert result.certificate.value < certify(**linear).certificate.value


@pytest.mark.parametrize("kind", [int, float, str])
def test_padding_is_never_scored_unasked(kind):
    labels = np.r_[[0, 1] * 10, [-100] * 980].astype(kind)
    predictions = np.r_[[0] * 20, [-100] * 980].astype(kind)
    with refused("ambiguous", "labels", "980 rows are labelled -100"):
        certify(predictions=predictions, labels=labels)
    ignored = certify(predictions=predictions, labels=labels, ignore_padding=True)
    assert (ignored.n, ignored.certificate.value) == (20, pytest.approx(beta.isf(0.05, 11, 10)))
    assert certify(predictions=predictions, labels=labels, ignore_padding=False).n == 1000


def test_padding_is_left_out_of_a_linear_models_rows(linear):
    x, y = linear["features"], linear["labels"]
    padded = {"features": np.vstack([x[:50], x]), "labels": np.r_[[-100] * 50, y]}
    value = certify(**linear | padded, ignore_padding=True).certificate.value
    assert value == pytest.approx(certify(**linear).certificate.value)


def test_rows_of_zeros_count_as_errors():
    result = certify(
        weights=[1.0], features=np.zeros((50, 1)), labels=np.arange(50) % 2, natural_repeats=True
    )
    assert result.certificate.value == 1


@pytest.mark.parametrize(
    ("fields", "doubt"),
    [
        ({"losses": [1] * 9 + [0]}, "accuracies"),
        ({"predictions": [-1, 1, -1, 1], "labels": [0, 1, 0, 1]}, "coded alike"),
        ({"predictions": [0, 1], "labels": [0, 1]}, "were held out"),
        ({"weights": [-1], "features": [[-1], [1]], "labels": [0, 1]}, "order of `classes`"),
    ],
)
def test_a_doubtful_request_is_flagged(fields, doubt):
    assert doubt in certify(**fields).summary


LINEAR = {"weights": np.ones((3, 2)), "features": np.ones((4, 2)), "labels": [0, 1, 2, 2]}


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({}, "required", "losses"),
        ({"losses": [0.2, 3.1]}, "out_of_range", "losses"),
        ({"losses": [-0.2]}, "out_of_range", "losses"),
        ({"losses": [0.5], "loss_bound": None}, "required", "loss_bound"),
        ({"losses": [0], "labels": [1]}, "conflict", "labels"),
        ({"predictions": [1]}, "required", "labels"),
        ({"predictions": [0.9, 0.1], "labels": [1, 0]}, "wrong_type", "predictions"),
        ({"predictions": [1], "labels": [1, 1]}, "wrong_shape", "predictions"),
        (LINEAR | {"weights": np.ones((2, 3))}, "wrong_shape", "weights"),
        (LINEAR | {"prior": np.ones(2)}, "wrong_shape", "prior"),
        (LINEAR | {"weights": np.eye(3, 2), "prior": 2 * np.eye(3, 2)}, "same_data", "prior"),
        (LINEAR | {"prior_intercept": [0, 0, 1]}, "required", "prior_intercept"),
        (LINEAR | {"intercept": 1.0}, "wrong_shape", "intercept"),
        (LINEAR | {"labels": [0, 1, 1, 1]}, "mismatch", "classes"),
        (LINEAR | {"classes": [0, 1, 5]}, "unknown_name", "labels"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(fields, code, field):
    with refused(code, field):
        certify(**fields)


def test_numbers_that_are_no_probabilities_are_no_predictions():
    with refused("wrong_shape", "predictions"):
        certify(predictions=[[2, 3], [4, 5]], labels=[1, 0])


@pytest.mark.parametrize(
    "save", [np.float16, lambda w: w.round(3), lambda w: np.char.mod("%.3g", w).astype(float)]
)
def test_the_weights_saved_with_fewer_digits_are_no_prior(save):
    rng = np.random.default_rng(0)
    features, coins = rng.normal(size=(100, 200)), rng.integers(2, size=100)
    weights = np.linalg.lstsq(features, 2.0 * coins - 1)[0]
    fields = {"features": features, "labels": coins, "features_learned": False}
    with refused("same_data", "prior"):
        certify(weights=weights, prior=save(weights), **fields)


def test_padding_that_was_saved_as_a_decimal_text_is_found():
    with refused("ambiguous", "labels"):
        certify(predictions=["0.0", "-100.0"], labels=["1.0", "-100.0"])


def test_a_range_that_was_read_off_the_losses_is_refused():
    with refused("premise", "loss_bound"):
        genbound.run("certify", losses=[0.1, 0.2, 2.718281], loss_bound=2.718281)
