import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp
from scipy.stats import chi2, kstest

import genbound
from genbound.errors import NumericalError
from genbound.operations.operation import no_progress
from genbound.papers import subspace_train
from genbound.papers.subspace_train.features import draw_stiefel
from genbound.papers.subspace_train.schema import SubspaceTrainRequest
from genbound.papers.subspace_train.trial import Ledger
from tests.papers.subspace_train.reference import Reference, blobs, first_trial, train
from tests.refusals import refused

MODELS = [("logistic", 2), ("softmax", 3), ("mlp", 3)]
SMALL = {"data": blobs(40, 4, 2), "step_size": 1.0, "noise": 0.3, "epochs": 2, "trials": 2}
EVERY_OPTION = {"bias": True, "gradient_clip": 0.3, "weight_decay": 0.05, "radius": 1.0}
EVERY_OPTION |= {"normalize": False, "loss": "ramp", "margin": 0.7}


@pytest.mark.parametrize("options", [{}, EVERY_OPTION], ids=["plain", "every option"])
@pytest.mark.parametrize("subspace", [3, None])
@pytest.mark.parametrize(("model", "classes"), MODELS)
def test_the_path_and_its_information_match_bayes_rule(model, classes, subspace, options):
    steps, noises = [2.0, 1.0, 0.5], [0.5, 0.2, 0.3]
    fields = {"data": blobs(24, 4, classes), "model": model, "hidden": 3, "subspace": subspace}
    fields |= {"n": 8, "batch_size": 3, "epochs": 3, "step_size": steps, "noise": noises, **options}
    result, reference = train(**fields, trials=1), Reference(**fields)
    weights, information, _ = reference.run(steps, noises)
    found = result.weights.dense().T.ravel()
    assert found == pytest.approx(reference.trial.start + reference.basis @ weights, abs=1e-5)
    assert information.mean() > 0.01
    assert result.bound.published == pytest.approx(math.sqrt(2 * information.mean()), rel=1e-5)
    margins = reference.margins(weights)
    losses = np.clip(1 - margins / 0.7, 0, 1) if options else 1.0 * (margins <= 0)
    spread = np.mean(np.diff(losses) ** 2)
    assert result.bound.value == pytest.approx(math.sqrt(2 * spread * information.mean()), rel=1e-4)
    assert [result.train_error.mean, result.ghost_error.mean] == list((margins <= 0).mean(axis=0))
    assert result.gap.mean == pytest.approx(np.diff(losses).mean(), abs=1e-5)


@pytest.mark.parametrize(("model", "classes"), MODELS)
def test_without_gradients_the_weights_are_the_stated_normal_noise(model, classes):
    data = {"x": np.zeros((20, 3000)), "y": np.arange(20) % classes}
    fields = {"data": data, "model": model, "hidden": 2, "batch_size": 4, "epochs": 2}
    fields |= {"step_size": 7.0, "noise": [0.3, 0.1], "trials": 1}
    moved = train(**fields).weights.dense().T.ravel() - first_trial(**fields)[1].start
    unit = moved / math.sqrt(3 * 0.3**2 + 3 * 0.1**2)
    assert 0.001 < chi2.cdf(unit @ unit, len(unit)) < 0.999
    assert kstest(unit, "norm").pvalue > 0.001


def test_one_step_reveals_what_the_spread_of_the_released_weights_says():
    # The noise's size is read off the models alone: the request's σ plays no part in the check.
    data = {"x": np.eye(2, 400), "y": [0, 1]}
    runs = [train(data=data, step_size=2, noise=0.8, epochs=1, trials=1, seed=s) for s in range(25)]
    deviation = np.std([run.weights.dense()[2:] for run in runs])
    separation = 2 * math.sqrt(0.5) / deviation
    nodes, masses = np.polynomial.hermite_e.hermegauss(60)
    surprise = np.logaddexp(0, -separation * (nodes + separation / 2)) @ masses / masses.sum()
    assert runs[0].bound.terms["information"] == pytest.approx(math.log(2) - surprise, rel=0.03)


def test_the_ledger_sums_to_the_mutual_information_of_the_whole_path():
    generator, ledger = np.random.default_rng(0), Ledger(100_000)
    for _ in range(6):
        separation = np.where(ledger.log_odds**2 > 1, 0.3, 1.0)
        ledger.record(separation, separation * generator.standard_normal(len(separation)))
    surprise = logsumexp([np.zeros(100_000), -ledger.log_odds], axis=0)
    assert ledger.information.mean() == pytest.approx(math.log(2) - surprise.mean(), abs=0.005)


@pytest.mark.parametrize(("model", "classes"), MODELS)
def test_the_bounds_cover_the_gap_of_a_model_that_memorizes_noise(model, classes):
    data = blobs(2000, 100, classes, separation=0)
    fields = {"model": model, "hidden": 4, "n": 30, "subspace": 60, "epochs": 4, "trials": 60}
    result = train(data=data, step_size=20, noise=0.6, **fields)
    assert result.gap.mean > 5 * result.gap.standard_error
    assert not result.bound.vacuous
    for epoch in result.by_epoch:
        assert epoch.gap.mean < epoch.sharper.value < epoch.published.value
    assert np.all(np.diff([epoch.published.value for epoch in result.by_epoch]) > 0)
    closed = {each.name: each.value for each in result.bound.alternatives}
    assert closed == {} if model == "mlp" else closed["sgld"] > result.bound.published


@pytest.mark.parametrize("noise", [0, 5e-324, [0.5, 0]])
def test_a_step_without_noise_reveals_every_member(noise):
    result = train(**SMALL | {"noise": noise, "trials": 200})
    assert result.bound.terms["information"] == pytest.approx(math.log(2), abs=2e-3)
    assert result.bound.vacuous
    assert "vacuous" in result.summary


@pytest.mark.parametrize(
    ("schedule", "noise_schedule", "steps", "noises"),
    [
        ("linear", "proportional", [1, 0.75, 0.5, 0.25], [1, 0.75, 0.5, 0.25]),
        ("cosine", "constant", [1, 0.853553, 0.5, 0.146447], [1, 1, 1, 1]),
        (
            "inverse-sqrt",
            "langevin",
            [1, 0.707107, 0.57735, 0.5],
            [1, 0.840896, 0.759836, 0.707107],
        ),
    ],
)
def test_a_schedule_is_the_same_as_its_lists(schedule, noise_schedule, steps, noises):
    fields = SMALL | {"epochs": 4, "noise": 1.0}
    named = train(**fields, schedule=schedule, noise_schedule=noise_schedule)
    listed = train(**fields | {"step_size": steps, "noise": noises})
    assert named.weights.dense() == pytest.approx(listed.weights.dense(), abs=1e-5)


def test_an_epoch_reports_what_a_shorter_run_would():
    longer, shorter = train(**SMALL | {"epochs": 5}), train(**SMALL | {"epochs": 3})
    assert longer.by_epoch[:3] == shorter.by_epoch
    assert [len(plot.series[0].x) for plot in longer.plots().values()] == [5, 5]


def test_the_result_does_not_depend_on_how_trials_are_sharded():
    request, shares = SubspaceTrainRequest.parse(SMALL | {"trials": 5}), []
    whole, split = (
        subspace_train.merge(request, [subspace_train.run_shard(request, s, told) for s in shards])
        for shards, told in (([range(5)], shares.append), ([range(2), range(2, 5)], no_progress))
    )
    assert whole.model_dump_json() == split.model_dump_json()
    assert np.all(np.diff(shares) >= -1e-12)
    assert shares[-1] == pytest.approx(1)


@pytest.mark.parametrize(("subspace", "bias"), [(5, True), (5, False), (None, True)])
def test_storage_and_scale_of_the_rows_do_not_matter(subspace, bias):
    data = blobs(60, 120, 2)
    x = data["x"] * (np.random.default_rng(1).random((60, 120)) < 0.15)
    fields = SMALL | {"subspace": subspace, "bias": bias, "batch_size": 10}
    scales = np.resize([1e300, 1e-300, 3.0], (60, 1))
    # The tiny offset makes the rows dense without moving them.
    expected = train(**fields | {"data": data | {"x": x + 1e-12}}).weights.dense()
    for rows in (x, csr_array(x), np.asfortranarray(x * scales)):
        found = train(**fields | {"data": data | {"x": rows}}).weights.dense()
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32])
def test_the_type_of_mostly_zero_rows_does_not_matter(dtype):
    data = blobs(60, 150, 2)
    x = (9 * data["x"] * (np.random.default_rng(1).random((60, 150)) < 0.15)).astype(dtype)
    found, expected = (
        train(**SMALL | {"subspace": 5, "batch_size": 10, "data": data | {"x": rows}}).weights
        for rows in (x, x.astype(float) + 1e-12)
    )
    assert found.dense() == pytest.approx(expected.dense(), abs=1e-5)


def test_labels_choose_the_rows_and_the_positive_class():
    data = blobs(300, 5, 3, separation=3)
    named = data | {"y": np.array(["cat", "dog", "eel"])[data["y"]]}
    result = train(**SMALL | {"data": named, "labels": ["eel", "cat"], "step_size": 10, "n": 50})
    members = result.members.dense(None)
    assert (result.model, result.n, len(set(members))) == ("logistic", 50, 50)
    assert set(named["y"][members]) == {"cat", "eel"}
    positive = data["x"][members] @ result.weights.dense() > 0
    assert np.mean(positive == (named["y"][members] == "cat")) > 0.9


@pytest.mark.parametrize(("rows", "columns"), [(50, 3), (200, 199)])
def test_the_subspace_has_orthonormal_columns(rows, columns):
    basis = draw_stiefel(rows, columns, np.random.default_rng(0)).astype(float)
    assert abs(basis.T @ basis - np.eye(columns)).max() < 1e-6


def test_the_subspace_is_uniform():
    generator = np.random.default_rng(0)
    draws = np.array([draw_stiefel(3, 2, generator) for _ in range(1500)])
    # Each coordinate of a uniform point on the sphere in three dimensions is uniform on [−1, 1].
    for entries in draws.reshape(len(draws), -1).T:
        assert kstest(entries, "uniform", (-1, 2)).pvalue > 0.001


@pytest.mark.parametrize(
    ("change", "field", "code"),
    [
        ({"n": 21}, "n", "out_of_range"),
        ({"subspace": 5}, "subspace", "out_of_range"),
        ({"labels": [0, 7]}, "labels", "unknown_name"),
        ({"labels": [0, 0]}, "labels", "repeated"),
        ({"step_size": [1.0]}, "step_size", "wrong_shape"),
        ({"noise": [1.0, 1.0], "noise_schedule": "langevin"}, "noise_schedule", "conflict"),
        ({"weight_decay": 3.0}, "weight_decay", "out_of_range"),
        ({"data": blobs(30, 2, 3), "model": "logistic"}, "model", "conflict"),
        ({"data": blobs(30, 2, 1)}, "data.y", "too_few"),
        ({"data": {"x": [[1], [2]], "y": [0.5, 1]}}, "data.y", "wrong_type"),
        ({"data": {"x": [[1], [2]], "y": [0, 1, 1]}}, "data.y", "wrong_shape"),
        ({"data": {"x": [[1e9], [2]], "y": [0, 1]}, "normalize": False}, "data.x", "out_of_range"),
    ],
)
def test_a_bad_request_names_the_field_and_the_fault(change, field, code):
    with refused(code, field):
        train(**SMALL | change)


def test_divergence_is_an_error_and_never_a_number():
    fields = {"model": "mlp", "step_size": 1e6, "epochs": 200, "batch_size": 1, "subspace": 100}
    with pytest.raises(NumericalError, match="step_size"):
        train(**SMALL | fields | {"data": blobs(40, 4, 2, separation=0)})


def test_a_huge_request_is_priced_past_the_limits():
    fields = SMALL | {"model": "mlp", "hidden": 4096, "subspace": 20_000, "trials": 100_000}
    cost = subspace_train.cost(SubspaceTrainRequest.parse(fields))
    assert cost.core_seconds > 4 * 3600
    assert cost.peak_bytes > 4e9


def test_the_shipped_mnist_request_is_valid():
    path = Path(__file__).parents[3] / "docs" / "examples" / "mnist-4-against-9.json"
    request = SubspaceTrainRequest.parse(json.loads(path.read_text()))
    assert (request.labels, request.loss) == ([4, 9], "zero-one")


def test_the_closed_form_never_rests_on_the_longest_row_that_happened_to_be_seen():
    fields = {"data": blobs(60, 4, 2), "step_size": 0.1, "noise": 1, "epochs": 2, "trials": 2}

    def closed_forms(**change):
        found = genbound.run("subspace-train", **fields, **change).bound.alternatives
        return [each.value for each in found]

    def worst_case(longest):
        steps = {"epochs": 2, "batch_size": 30, "step_size": 0.1, "noise": 1}
        return [pytest.approx(genbound.bound("sgld", **steps, gradient_bound=longest).value)]

    assert closed_forms() == worst_case(1)
    assert closed_forms(normalize=False) == []
    assert closed_forms(normalize=False, gradient_clip=50) == worst_case(50)


@pytest.mark.slow
def test_the_service_keeps_the_weights_like_any_model(embedded):
    fields = {"data": {"dataset": "digits"}, "step_size": 1, "noise": 1, "epochs": 1, "trials": 1}
    job = embedded.submit("subspace-train", fields, wait=100)
    assert (job["state"], job["expires_at"]) == ("succeeded", None)
