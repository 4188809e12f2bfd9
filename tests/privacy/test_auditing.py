import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import genbound
from genbound.results import Result
from tests.bounds.premises.learners import already_fitted, calibrated_on_half
from tests.refusals import refused

RNG = np.random.default_rng(0)
# Two far clusters, and six rows with the other cluster's label.
Y = RNG.integers(2, size=201)
X = RNG.standard_normal((201, 3)) + 10 * Y[:, None]
MISLABELLED = [4, 40, 77, 120, 150, 199]
Y[MISLABELLED] ^= 1


def audit(learner, x=X, y=Y, **options):
    return genbound.audit(learner, x, y, **{"progress": False} | options)


def looks_up_its_rows(x_train, y_train, x, y):
    """The chance of class 1: its label if a row was trained on, and otherwise its cluster's."""
    seen = dict(zip(x_train[:, 0], y_train, strict=True))
    ones = np.array([0.1 + 0.8 * seen.get(first, first > 5) for first in x[:, 0]])
    return np.c_[1 - ones, ones]


def true_class(*data):
    return looks_up_its_rows(*data)[np.arange(len(Y)), Y]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (looks_up_its_rows, {}),
        (lambda *data: 3 + np.log(looks_up_its_rows(*data)), {}),
        (true_class, {"signal": "probability"}),
        (lambda *data: -np.log(true_class(*data)), {"signal": "loss", "loss_bound": 2}),
        (lambda *data: 9 * true_class(*data) - 4, {"signal": "logit"}),
    ],
)
def test_a_function_that_memorizes_is_caught_on_the_right_rows(learner, options):
    report = audit(learner, **options)
    assert sorted(report.memorized_rows) == MISLABELLED
    assert sorted(each.row for each in report.most_exposed[:6]) == MISLABELLED
    assert sorted(np.argsort(report.risk)[-6:]) == MISLABELLED
    assert np.flatnonzero(report.memorization).tolist() == MISLABELLED
    assert 0 < report.gap.mean <= report.bounds[report.best].value


@pytest.mark.slow
def test_an_estimator_gets_the_bounds_the_attacks_and_a_report(capsys):
    noise, tree = np.random.default_rng(1).integers(3, size=200), DecisionTreeClassifier()
    frame, names = (
        pd.DataFrame(X[:200], columns=list("abc")),
        pd.Series(np.array(list("xyz"))[noise]),
    )
    report = audit(tree, frame, names, runs=12, progress=True, privacy_delta=1e-5)
    assert "12/12" in capsys.readouterr().err
    assert not hasattr(tree, "tree_")
    assert isinstance(report, Result)
    assert report.train_loss.mean == 0
    assert report.gap.mean == pytest.approx(2 / 3, abs=0.07)
    assert report.bounds["f-cmi"].value > report.gap.mean
    assert report.auc == pytest.approx(roc_auc_score(report.members[0], report.scores))
    assert (report.leaks, report.epsilon.status, report.memorized_rows) == (True, "certified", None)
    assert report.summary == audit(tree, frame, names, runs=12, privacy_delta=1e-5).summary
    page = genbound.report(report)
    assert all(words in page for words in ["cannot tell", "lira-online", "pooled", "<img"])


@pytest.mark.parametrize(
    "learner",
    [
        DummyClassifier(),
        RidgeClassifier(),
        LogisticRegression(),
        SVC(decision_function_shape="ovo"),
    ],
)
def test_a_rigid_model_memorizes_nothing_even_with_a_class_of_one_row(learner):
    labels = np.r_[2, X[1:, 0] > 5]
    report = audit(learner, coo_matrix(X), labels.tolist(), runs=4, delta=0.01)
    assert not report.leaks
    assert abs(report.gap.mean) < 0.1


def test_a_function_of_two_arguments_returns_a_model():
    learners = [
        RidgeClassifier(),
        lambda x, y: RidgeClassifier().fit(x, y),
        lambda x, y: (
            lambda rows: np.outer(RidgeClassifier().fit(x, y).decision_function(rows), [0, 1])
        ),
    ]
    first, *others = (audit(learner, runs=3).signals for learner in learners)
    assert all(signals == pytest.approx(first) for signals in others)


def test_copies_that_hide_a_memorizer_are_named():
    report = audit(
        DecisionTreeClassifier(), np.tile(X[:20], (10, 1)), np.tile(Y[20:40], 10), runs=2
    )
    assert "180 rows repeat another" in report.summary
    assert len(report.warnings) == 1


def test_a_regressor_is_audited_on_its_clipped_squared_error():
    y = np.random.default_rng(2).normal(0, 10, 201)
    report = audit(DecisionTreeRegressor(), y=y, runs=4, loss_bound=50)
    assert report.loss == "squared error, clipped at 50"
    assert report.leaks
    assert 20 < report.gap.mean <= report.bounds["pooled"].value


@pytest.mark.parametrize(
    ("learner", "options", "field", "code"),
    [
        (LogisticRegression, {}, "learner", "wrong_type"),
        (KMeans(), {}, "learner", "wrong_type"),
        (true_class, {}, "signal", "required"),
        (lambda x_train, *_: x_train[:, 0], {}, "learner", "wrong_shape"),
        (lambda *_: np.full(201, np.nan), {"signal": "loss"}, "learner", "missing_values"),
        (lambda *_: X[:, 0], {"signal": "probability"}, "learner", "out_of_range"),
        (pytest.fail, {"y": Y[1:]}, "y", "wrong_shape"),
        (pytest.fail, {"privacy_delta": 2}, "privacy_delta", "out_of_range"),
        (pytest.fail, {"n": 100}, "n", "required"),
        (pytest.fail, {"target": 2}, "target", "conflict"),
        (pytest.fail, {"runs": 0}, "runs", "out_of_range"),
    ],
)
def test_a_faulty_call_is_refused_by_the_first_run(learner, options, field, code):
    with refused(code, field):
        audit(learner, **options)


def test_audit_is_an_ordinary_function():
    assert inspect.isfunction(genbound.audit)
    assert pickle.loads(pickle.dumps(genbound.audit)) is genbound.audit
    assert "learner" in inspect.signature(genbound.audit).parameters


COINS = np.random.default_rng(3).integers(2, size=len(Y))
MEMORIZER = KNeighborsClassifier(1).fit(X, COINS)


@pytest.mark.parametrize("runs", [1, 4])
@pytest.mark.parametrize("name", already_fitted(MEMORIZER))
def test_a_model_that_does_not_retrain_is_refused_and_not_called_private(name, runs):
    with refused("premise", "learner"):
        audit(already_fitted(MEMORIZER)[name], y=COINS, runs=runs)


def test_a_function_that_returns_fixed_outputs_is_refused():
    with refused("premise", "learner"):
        audit(lambda x_train, y_train, x, y: MEMORIZER.predict_proba(x), y=COINS, runs=4)


@pytest.mark.parametrize(
    "learner", [DecisionTreeClassifier(), DummyClassifier(strategy="constant", constant=1)]
)
def test_honest_fits_that_agree_exactly_are_audited(learner):
    assert audit(learner, y=X[:, 0] > 5, runs=3).leaks is False


def test_a_function_may_freeze_what_it_has_just_trained():
    assert audit(calibrated_on_half, runs=3).leaks is False


def test_scores_of_pairs_of_classes_are_not_read_as_logits_however_deep_the_svc():
    svc, classes = SVC(decision_function_shape="ovo"), np.arange(len(Y)) % 3
    searched = GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)
    for learner in (make_pipeline(StandardScaler(), svc), searched):
        assert audit(learner, y=classes, runs=2).signal == "loss"
    assert audit(make_pipeline(StandardScaler(), SVC()), y=classes, runs=2).signal == "logit"


def test_a_shuffled_splitter_without_a_seed_gives_one_answer():
    folds = KFold(3, shuffle=True)
    learner = make_pipeline(CalibratedClassifierCV(RidgeClassifier(), cv=folds))
    assert np.array_equal(audit(learner, runs=2).signals, audit(learner, runs=2).signals)
    assert folds.random_state is None


def test_the_summary_is_a_verdict_and_then_short_plain_lines():
    report = audit(DecisionTreeClassifier(), y=COINS, runs=4, fail_on_leak=True)
    lines = report.summary.split("\n")
    assert (report.passed, lines[0]) == (False, "Not passed: a leak is proven.")
    assert len(lines) <= 6
    assert max(len(line.split()) for line in lines) < 35
    assert not any(word in report.summary for word in ("supersample", "noise floor", "mask"))
