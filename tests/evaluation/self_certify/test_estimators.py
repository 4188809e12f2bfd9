import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import binomtest
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

import genbound
from tests.bounds.premises.learners import already_fitted
from tests.evaluation.self_certify.runs import exact
from tests.refusals import refused
from tests.sparse.samples import DIGITS, PIXELS

X, Y = PIXELS[DIGITS < 4][:300], DIGITS[DIGITS < 4][:300]


def class_means(x, y):
    means = np.array([x[y == label].mean(axis=0) for label in np.unique(y)])
    return lambda rows: rows @ means.T - np.square(means).sum(axis=1) / 2


def fixed_head(x, y):
    weights = np.linalg.lstsq(x, np.eye(10)[y], rcond=0.01)[0]
    return lambda rows: rows @ weights


def nearest_row(x, y):
    return lambda rows: y[np.square(rows[:, None] - x).sum(axis=2).argmin(axis=1)]


LEARNERS = {
    "scores": make_pipeline(StandardScaler(), RidgeClassifier()),
    "an unset seed": make_pipeline(ExtraTreeClassifier()),
    "needs twelve rows to predict": KNeighborsClassifier(12),
    "needs twenty rows to fit": make_pipeline(PCA(20, svd_solver="full"), RidgeClassifier()),
    "function of scores": class_means,
    "head with ten outputs": fixed_head,
    "function of labels": nearest_row,
    "function of an estimator": lambda x, y: RidgeClassifier().fit(x, y),
}


def predictions(model, x):
    answers = getattr(model, "predict", model)(x)
    return answers.argmax(axis=1) if answers.ndim == 2 else answers


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_any_learner_is_right_on_the_others_and_owes_them_nothing(name):
    found = genbound.self_certify(LEARNERS[name], X, Y)
    assert set(np.flatnonzero(predictions(found.model, X) != Y)) <= set(found.kept_rows)
    assert found.certificate.value == pytest.approx(exact(len(found.kept_rows), 300, 0.045))
    assert found.certificate.value < 0.6
    rows = np.random.default_rng(0).permutation(np.union1d(found.kept_rows, np.arange(0, 300, 3)))
    again = genbound.self_certify(LEARNERS[name], X[rows], Y[rows])
    assert sorted(rows[again.kept_rows]) == list(found.kept_rows)
    assert np.array_equal(predictions(again.model, PIXELS), predictions(found.model, PIXELS))


@pytest.mark.slow
def test_the_learner_sees_only_kept_rows_and_an_estimator_is_left_unfitted():
    seen, estimator = set(), RidgeClassifier()

    def spy(x, y):
        seen.update(map(bytes, x))
        return class_means(x, y)

    found = genbound.self_certify(spy, X, Y)
    assert seen == set(map(bytes, X[found.kept_rows]))
    genbound.self_certify(estimator, csr_array(X), Y.astype(str))
    assert not hasattr(estimator, "coef_")


def test_texts_go_through_a_pipeline_and_their_copies_are_charged():
    texts = [f"{word} film number{i}" for i in range(60) for word in ("good", "bad")]
    labels, learner = ["yes", "no"] * 60, make_pipeline(CountVectorizer(), RidgeClassifier())
    found = genbound.self_certify(learner, texts, labels)
    assert found.model.predict(["a good one"]).tolist() == ["yes"]
    assert (
        found.certificate.value
        < 0.2
        < 0.5
        < genbound.self_certify(learner, texts * 2, labels * 2).certificate.value
    )
    assert "certificate" in genbound.report(found)


@pytest.mark.slow
def test_the_certificate_is_nearly_tight_for_a_learner_that_can_only_memorize():
    """Its risk is the mass of the points it has not seen, nearly the share of rows kept."""

    def memorize(x, y):
        known = dict(zip(x[:, 0].tolist(), y.tolist(), strict=True))
        return lambda rows: np.array([known.get(value, 0) for value in rows[:, 0].tolist()])

    misses, values = 0, []
    for seed in range(60):
        generator = np.random.default_rng(seed)
        x, y = generator.random((400, 1)), (generator.random(400) < 0.2).astype(int)
        found = genbound.self_certify(
            memorize, x, y, delta=0.5, batch_share=0.5, natural_repeats=True
        )
        misses += found.certificate.value < 0.2
        values.append(found.certificate.value)
    assert binomtest(misses, 60, 0.5, alternative="greater").pvalue > 0.01
    assert 0.2 < np.mean(values) < 0.27


@pytest.mark.parametrize(
    ("learner", "y", "fields", "field", "code"),
    [
        (LinearRegression(), Y, {}, "estimator_or_function", "wrong_type"),
        (RidgeClassifier, Y, {}, "estimator_or_function", "wrong_type"),
        (3, Y, {}, "estimator_or_function", "wrong_type"),
        (lambda x, y: None, Y, {}, "estimator_or_function", "wrong_type"),
        (
            lambda x, y: lambda rows: np.zeros((999, 9)),
            Y,
            {},
            "estimator_or_function",
            "wrong_shape",
        ),
        (lambda x, y: lambda rows: rows[:, 20] + 0.5, Y, {}, "estimator_or_function", "wrong_type"),
        (class_means, Y[:50], {}, "y", "wrong_shape"),
        (class_means, Y / 7, {}, "y", "wrong_type"),
        (class_means, np.ma.masked_equal(Y, 0), {}, "y", "missing_values"),
        (class_means, Y, {"delta": 2}, "delta", "out_of_range"),
        (class_means, Y, {"batch_share": -1}, "batch_share", "out_of_range"),
    ],
)
def test_a_mistake_is_named(learner, y, fields, field, code):
    with refused(code, field):
        genbound.self_certify(learner, X, y, **fields)


def test_a_model_that_was_fitted_beforehand_is_refused():
    """It is right on every row, so it would keep eight and certify 5% on coin flips."""
    coins = np.random.default_rng(0).integers(2, size=len(X))
    fitted = KNeighborsClassifier(1).fit(X, coins)

    def refuses_few(x, y):
        PCA(12).fit(x)
        return fitted

    functions = lambda x, y: fitted, lambda x, y: fitted.predict, refuses_few
    for learner in (*already_fitted(fitted).values(), *functions):
        with refused("premise", "estimator_or_function"):
            genbound.self_certify(learner, X, coins)


def test_a_frozen_step_that_never_read_a_label_may_stay():
    scaler = FrozenEstimator(StandardScaler().fit(PIXELS[DIGITS >= 4]))
    learner = make_pipeline(scaler, RidgeClassifier())
    assert genbound.self_certify(learner, X, Y, batch_share=0.5).certificate.value < 0.6


def test_a_shuffled_splitter_without_a_seed_gives_one_answer():
    learner = RidgeClassifierCV(np.geomspace(0.01, 100, 3), cv=KFold(2, shuffle=True))
    first, second = (genbound.self_certify(learner, X[:80], Y[:80], batch_share=1) for _ in "ab")
    assert np.array_equal(first.model.coef_, second.model.coef_)


def test_a_learner_that_refuses_all_the_rows_gives_its_own_error():
    with pytest.raises(ValueError, match="n_neighbors"):
        genbound.self_certify(KNeighborsClassifier(99), X[:30], Y[:30])


def test_an_error_in_later_fits_is_not_answered_with_a_constant_model():
    def breaks(x, y):
        if len(y) > 8:
            raise ValueError("a fault of the learner")
        return class_means(x, y)

    with pytest.raises(ValueError, match="a fault of the learner"):
        genbound.self_certify(breaks, X[:60], Y[:60])


def test_a_model_of_true_and_false_predicts_them():
    assert genbound.self_certify(nearest_row, X[:40], Y[:40] < 1).model(X).dtype == bool


def test_a_learner_may_ignore_its_first_few_rows():
    def late(x, y):
        return class_means(x, y) if len(y) > 20 else lambda rows: np.zeros(len(rows), int)

    assert genbound.self_certify(late, X, Y).certificate.value < 0.6


def test_a_model_whose_answers_change_is_refused():
    """An early stop would return the model of the last fit, with the certificate of another."""
    shared, generator = RidgeClassifier(), np.random.default_rng(0)
    learners = [
        shared.fit,
        lambda x, y: lambda rows: class_means(x, y)(rows * generator.integers(2, size=rows.shape)),
        lambda x, y: lambda rows: class_means(x, y)(rows - rows.mean(axis=0)),
    ]
    for learner in learners:
        with refused("premise", "estimator_or_function"):
            genbound.self_certify(learner, X, Y, noisy_labels=True)


def test_padding_is_no_class():
    padded = np.where(Y == 0, -100, Y)
    with refused("ambiguous", "y"):
        genbound.self_certify(class_means, X, padded)
    with refused("ambiguous", "train.y"):
        genbound.run("self-certify", train={"x": X, "y": padded})
