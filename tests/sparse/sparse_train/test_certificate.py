import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.stats import binomtest

from tests import running
from tests.sparse.samples import clusters, quick, stored

TRAIN, TEST = clusters(200, 0, 0.1), clusters(300, 1, 0.1)


def clopper_pearson(errors, count, delta=0.05):
    return pytest.approx(stats.beta.isf(delta, errors + 1, count - errors), rel=1e-9)


def predict(result, rows):
    return running.run("predict", model=result.model, samples=rows).predictions.dense()


def join(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in "xy"}


def test_it_is_the_binomial_limit_of_the_stored_models_mistakes():
    result = quick(train=TRAIN, test=TEST, delta=0.01, candidates=5)
    mistakes = (predict(result, TEST["x"]) != TEST["y"]).sum()
    assert result.test_error == mistakes / 300 > 0
    assert result.certificate.status == "certified"
    assert result.certificate.value == clopper_pearson(mistakes, 300, 0.002)


@pytest.mark.slow
def test_the_summary_never_rounds_it_down():
    for count in range(290, 296):
        result = quick(train=TRAIN, test={name: part[:count] for name, part in TEST.items()})
        shown = float(result.summary.split("at most ")[1].split("%")[0]) / 100
        assert result.certificate.value <= shown < result.certificate.value * 1.01


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_nothing_about_the_split_off_rows_reaches_the_model(task):
    before = quick(train=TRAIN, task=task, validation_share=0.2)
    rows = before.test_rows.dense(None)
    changed = {name: part.copy() for name, part in TRAIN.items()}
    changed["x"][rows] *= 100 if task == "binary" else -100
    changed["y"][rows] = 1 - changed["y"][rows] if task == "binary" else 9
    after = quick(train=changed, task=task, validation_share=0.2)
    assert len(set(rows)) == 40
    assert after.test_error != before.test_error
    assert after.learning_curve == before.learning_curve
    assert after.certificate.quantity == before.certificate.quantity
    for name in before.model:
        np.testing.assert_array_equal(stored(after, name), stored(before, name))


@pytest.mark.slow
def test_it_covers_the_true_risk_as_often_as_it_claims():
    population, trials, delta = clusters(4000, 999, 0.2), 40, 0.3
    misses = 0
    for seed in range(trials):
        result = quick(train=clusters(100, seed, 0.2), atoms=12, l2=0.01, delta=delta)
        risk = (predict(result, population["x"]) != population["y"]).mean()
        misses += result.certificate.value < risk
    assert misses > 0
    assert stats.binomtest(misses, trials, delta, alternative="greater").pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "disguise", [np.copy, np.float32, lambda rows: np.float32(rows) / np.float32(255)]
)
def test_training_rows_in_the_test_set_cannot_lower_it(disguise):
    clean = quick(train=TRAIN, test=TEST)
    leaked = quick(train=TRAIN, test=join(TEST, TRAIN | {"x": disguise(TRAIN["x"])}))
    others = {each.name: each.value for each in leaked.certificate.alternatives}
    assert leaked.samples.repeats == 200
    assert leaked.certificate.value == clopper_pearson(round(300 * clean.test_error) + 200, 500)
    assert others["repeats-dropped"] == clean.certificate.value
    assert others["repeats-scored"] == clopper_pearson(round(500 * leaked.test_error), 500)
    assert "200 held-out samples repeat" in leaked.summary


def test_a_shuffled_training_set_certifies_nothing():
    result = quick(train=TRAIN, test={name: part[::-1] for name, part in TRAIN.items()})
    assert result.certificate.value == 1
    assert result.certificate.vacuous


def test_copying_the_test_set_cannot_lower_it():
    once, thrice = (quick(train=TRAIN, test=join(*[TEST] * copies)) for copies in (1, 3))
    assert thrice.samples.repeats == 600
    assert thrice.certificate.value > once.certificate.value


def test_rescaled_single_precision_copies_within_the_test_set_are_all_found():
    scales = np.float32(np.random.default_rng(0).uniform(0.1, 9, (600, 1)))
    copies = join(*[{name: part[:20] for name, part in TEST.items()}] * 30)
    result = quick(train=TRAIN, test=copies | {"x": np.float32(copies["x"]) * scales})
    assert result.samples.repeats == 580


def test_repeats_that_are_declared_natural_are_scored_as_they_are():
    result = quick(train=TRAIN, test=join(TEST, TEST), natural_repeats=True)
    assert result.certificate.value == clopper_pearson(round(600 * result.test_error), 600)
    assert (
        "300 held-out samples repeat another row; repeats were declared natural" in result.summary
    )


def test_copies_among_the_training_rows_void_the_theorems():
    for natural in (False, True):
        result = quick(train=join(TRAIN, TRAIN), test=TEST, natural_repeats=natural)
        holds = {each.name: each.holds for each in result.overcomplete.bound.conditions}
        assert holds["no-copies"] == natural


@pytest.mark.parametrize("given", [None, 0.3])
def test_a_regression_is_certified_for_a_cap_that_the_test_set_does_not_set(given):
    test = TEST | {"y": np.r_[1e6, TEST["y"][1:]]}
    result = quick(
        train=TRAIN | {"y": 2 * TRAIN["y"]}, test=test, task="regression", loss_bound=given
    )
    squares, cap = (predict(result, test["x"]) - test["y"]) ** 2, given or 4
    weights = np.random.default_rng(0).dirichlet(np.ones(301), 10_000)
    limit = np.quantile(weights @ np.r_[np.minimum(squares, cap), cap], 0.95)
    assert result.test_error == pytest.approx(squares.mean())
    assert result.certificate.value == pytest.approx(limit, rel=0.01)
    assert f"capped at {cap}" in result.certificate.quantity


def test_held_out_rows_with_a_missing_cell_count_as_errors():
    data = clusters(500, 0)
    table = pa.table({**{f"f{j}": x for j, x in enumerate(data["x"].T)}, "label": data["y"]})
    whole = quick(train=table)
    gaps = np.arange(500) % 4 == 0
    holed = quick(
        train=table.set_column(0, "f0", pa.array(data["x"][:, 0], mask=gaps)), missing="drop"
    )
    held_out = whole.test_rows.dense(None)
    assert holed.test_rows.dense(None).tolist() == held_out[~gaps[held_out]].tolist()
    errors = round(holed.test_error * holed.samples.test) + int(gaps[held_out].sum())
    assert holed.certificate.value == pytest.approx(
        binomtest(errors, 100, alternative="less").proportion_ci().high, rel=1e-3
    )
    assert holed.model.columns == table.column_names[:-1]
