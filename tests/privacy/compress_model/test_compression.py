import copy
import math
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import rel_entr
from scipy.stats import binomtest, chi2, kstest, norm

import genbound
from genbound.data.arrays import Array
from genbound.data.data_field import data_fields
from genbound.errors import InvalidInput, NumericalError
from genbound.operations.operation import no_progress
from genbound.privacy import compress_model, expand_model
from genbound.privacy.compress_model.release import draw
from genbound.privacy.compress_model.schema import CompressModelRequest
from tests import running
from tests.papers.subspace_train.reference import blobs
from tests.privacy.projections import matrix
from tests.refusals import refused

WEIGHTS = np.array([3.0, -1.0, 0.5, 2.0])
BASE = {"weights": WEIGHTS, "radius": 10, "subspace": 6}


def compress(**fields):
    return running.run("compress-model", **fields)


def expand(result):
    return running.run("expand-model", **dict(result.public)).weights.dense()


def request(**change):
    return CompressModelRequest.parse(BASE | change)


def test_the_release_is_the_projection_plus_fresh_noise_uniform_in_the_ball():
    secret = request(noise=0.25)
    noises = np.array([draw(secret, no_progress) for _ in range(2000)])
    noises -= WEIGHTS / 10 @ matrix(0, range(4), 6)
    lengths = np.linalg.norm(noises, axis=1)
    assert len(np.unique(noises, axis=0)) == 2000
    # The system's entropy has no seed, so these thresholds leave chance no room.
    assert kstest((lengths / 0.25) ** 6, "uniform").pvalue > 1e-9
    for direction in (noises / lengths[:, None]).T:
        assert kstest((1 + direction) / 2, "beta", (2.5, 2.5)).pvalue > 1e-9


def test_low_bits_do_not_betray_the_projection():
    first, second = (
        draw(request(weights=WEIGHTS * scale, reproducible=True), no_progress)
        for scale in (1, 1 + 1e-13)
    )
    assert first.tobytes() == second.tobytes()


def test_only_the_draw_is_stored_or_returned():
    secret = request(train=blobs(30, 4, 2), test=blobs(60, 4, 2, seed=1))
    part = compress_model.run_shard(secret, 0, no_progress)
    result = compress_model.merge(secret, [part])
    assert (list(part), len(compress_model.operation.run.plan(secret))) == (["compressed"], 1)
    assert [path for path, _ in data_fields(result)] == []
    assert np.array_equal(result.public.compressed, part["compressed"])
    assert compress_model.merge(secret, [part]).model_dump_json() == result.model_dump_json()
    assert compress_model.operation.keep
    assert "Only `public`" in result.summary


def key(**change):
    return compress_model.operation.key("owner", request(**change).flat(), kept=True)


def test_requests_that_differ_only_in_what_they_report_share_one_draw():
    rows = blobs(30, 4, 2)
    reports = {"train": rows, "test": rows, "labels": [1, 0], "normalize": True, "n": 99}
    reports |= {"releases": 3, "false_positive_rate": 0.2, "delta": 0.3, "natural_repeats": True}
    assert key(**reports, weights=WEIGHTS.astype(np.float32), radius=10.0, clip=1.1) == key()
    changes = {"weights": -WEIGHTS, "radius": 11, "subspace": 7, "clip": 1.0, "noise": 0.5}
    changes |= {"seed": 1, "release": "second", "reproducible": True}
    assert len({key(), *(key(**{name: changes[name]}) for name in changes)}) == len(changes) + 1
    assert {*reports, *changes} == set(CompressModelRequest.model_fields)


def test_the_key_of_a_release_is_frozen_since_a_new_key_would_draw_again():
    assert key() == "1c37d69293ab71872f84519d694a2a2e"


def test_the_same_weights_share_one_draw_in_every_layout():
    layouts = [WEIGHTS.reshape(2, 2), WEIGHTS.reshape(1, 2, 2), csr_array(WEIGHTS.reshape(4, 1))]
    layouts.append(Array(WEIGHTS, columns=list("abcd")))
    assert {key(weights=weights) for weights in layouts} == {key()}


@pytest.mark.parametrize("factor", [1, 1 + 1e-9, 1.0001, 1.01, 1.1, 2])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_radius_read_off_the_weights_is_refused(factor, kind):
    weights = np.random.default_rng(0).normal(size=50).astype(kind)
    with refused("premise", "radius"):
        compress(weights=weights, radius=factor * float(np.linalg.norm(weights)), subspace=3)


@pytest.mark.parametrize("allowance", [0.01, 0.25, 1, 10])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_norm_plus_a_round_allowance_is_refused_as_a_radius(allowance, kind):
    weights = np.random.default_rng(0).normal(size=50).astype(kind)
    with refused("premise", "radius"):
        compress(weights=weights, radius=float(np.linalg.norm(weights)) + allowance, subspace=3)


@pytest.mark.parametrize(("norm", "radius"), [(3.7749, 3.78), (12.36, 12.4), (122.1, 123)])
def test_the_norm_rounded_to_three_digits_is_refused_as_a_radius(norm, radius):
    with refused("premise", "radius"):
        compress(weights=[0.6 * norm, 0.8 * norm], radius=radius, subspace=3)


@pytest.mark.parametrize(
    ("norm", "radius"),
    [(0.9999, 1), (2.499, 2.5), (1.249, 1.25), (255.7, 256), (3.78, 3.78), (3.5, 3.78)],
)
def test_a_radius_that_may_have_been_picked_beforehand_is_accepted(norm, radius):
    assert compress(weights=[norm, 0], radius=radius, subspace=3).public.radius == radius


def test_a_radius_with_many_digits_of_its_own_is_accepted_and_listed_as_a_condition():
    result = compress(**BASE | {"radius": math.sqrt(50)}, train=blobs(30, 4, 2))
    for claim in (result.privacy, result.privacy.membership, result.certificate):
        assert "radius-fixed-in-advance" in [each.name for each in claim.conditions]


def test_a_reproducible_draw_has_no_certificate():
    # With known noise the weights can steer Ŵ anywhere, so it may hold more than KL nats.
    found = compress(**BASE, train=blobs(500, 4, 2), reproducible=True).certificate
    assert (found.status, found.value, found.alternatives) == ("not_applicable", None, [])


def test_a_reproducible_draw_repeats_and_claims_no_privacy():
    first, again, other = (compress(**BASE, reproducible=True, release=name) for name in "aab")
    assert np.array_equal(expand(first), expand(again))
    assert not np.array_equal(expand(first), expand(other))
    assert (first.privacy.holds, first.privacy.cmi, first.privacy.membership) == (False, None, None)
    assert "void" in first.summary


def test_releases_add_up_to_at_most_a_bit_a_member():
    each = 6 * math.log(1.5 / 0.4)
    assert compress(**BASE).privacy.cmi == pytest.approx(each)
    three = compress(**BASE, releases=3, n=1000).privacy
    assert three.cmi == pytest.approx(3 * each)
    limit = genbound.bound("membership", n=1000, cmi=3 * each, false_positive_rate=0.05)
    assert three.membership.value == pytest.approx(limit.value)
    assert compress(**BASE, releases=3, n=10).privacy.cmi == pytest.approx(10 * math.log(2))


def test_zeroing_is_reported_whenever_it_happens_and_at_the_stated_rate():
    fields = BASE | {"radius": 4, "subspace": 3, "noise": 2.0, "reproducible": True}
    results = [compress(**fields, seed=seed) for seed in range(200)]
    for seed, result in enumerate(results):
        too_long = np.linalg.norm(WEIGHTS / 4 @ matrix(seed, range(4), 3)) > 1.1
        assert result.zeroed == too_long == ("zeroed" in result.summary)
        assert not too_long or np.linalg.norm(result.public.compressed) <= 2.0001
    chance = chi2.sf(3 * 1.1**2 * 16 / (WEIGHTS @ WEIGHTS), 3)
    assert results[0].zeroing_chance == pytest.approx(chance)
    assert binomtest(sum(result.zeroed for result in results), 200, chance).pvalue > 0.001


def test_expansion_restores_the_shape_and_the_scale():
    weights = np.arange(12.0).reshape(2, 3, 2)
    result = compress(weights=np.asfortranarray(weights), radius=50, subspace=50_000, seed=4)
    assert expand(result) == pytest.approx(weights, abs=1.0)


def test_expansion_does_not_depend_on_its_shards():
    fields = {"compressed": [1.0, -2.0], "shape": [4099], "radius": 3, "seed": 2}
    public = expand_model.ExpandModelRequest.parse(fields)
    parts = [expand_model.run_shard(public, r, no_progress) for r in (range(70), range(70, 4099))]
    expected = 3 * matrix(2, range(4099), 2) @ [1, -2]
    assert expand_model.merge(public, parts).weights.dense() == pytest.approx(expected)
    large = expand_model.ExpandModelRequest.parse(fields | {"shape": [99_999_999]})
    shards = expand_model.plan(large)
    assert len(shards) > 1
    assert [0, *(shard.stop for shard in shards)] == [*(s.start for s in shards), 99_999_999]
    assert all(shard.start % 2 == 0 for shard in shards)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_errors_are_those_of_the_original_and_the_expanded_weights(classes, sparse):
    train, test = blobs(90, 5, classes), blobs(70, 5, classes + 1, seed=1)
    weights = np.random.default_rng(0).standard_normal((classes, 6) if classes > 2 else 6)
    stored = train | {"x": csr_array(train["x"])} if sparse else train
    result = compress(
        weights=weights, radius=9, subspace=5, train=stored, test=test, normalize=True
    )
    for data, found in (
        (train, result.diagnostics.train_error),
        (test, result.diagnostics.test_error),
    ):
        x, y = data["x"][data["y"] < classes], data["y"][data["y"] < classes]
        x = np.c_[x / np.linalg.norm(x, axis=1, keepdims=True), np.ones(len(x))]
        before, after = (
            np.mean(y != (x @ w > 0 if classes == 2 else (x @ w.T).argmax(axis=1)))
            for w in (weights, expand(result))
        )
        assert [found.original.mean, found.compressed.mean] == pytest.approx([before, after])
        assert found.change.mean == pytest.approx(after - before)


def test_compression_defeats_the_attack_on_a_model_that_memorized():
    train, test = blobs(200, 3000, 2, separation=0), blobs(800, 3000, 2, seed=1, separation=0)
    weights = (2 * train["y"] - 1) @ train["x"]
    fields = {"radius": 1500, "subspace": 5, "train": train, "test": test}
    result = compress(weights=weights, **fields, reproducible=True)
    found = result.diagnostics
    assert found.recall.original.mean > 0.9
    limit = compress(weights=weights, **fields).privacy.membership
    assert found.recall.compressed.mean < limit.value < 0.3
    for rate in (found.false_positives.original, found.false_positives.compressed):
        assert rate.mean == pytest.approx(0.05, abs=0.04)


def test_the_attack_says_how_many_test_rows_it_needs():
    result = compress(**BASE, train=blobs(30, 4, 2), test=blobs(37, 4, 2))
    assert result.diagnostics.recall is None
    assert "at least 38 rows" in result.summary


def test_the_certificate_is_the_pac_bayes_formula_at_the_released_models_own_error():
    train = blobs(500, 4, 2, separation=2)
    weights = (2 * train["y"] - 1) @ train["x"] / 500
    fields = {"train": train, "releases": 4, "delta": 0.01}
    result = compress(**BASE | {"weights": weights}, **fields)
    error = np.mean((train["x"] @ expand(result) > 0) != train["y"])
    budget = (6 * math.log(1.5 / 0.4) + math.log(2 * math.sqrt(500) * 4 / 0.01)) / 500
    expected = brentq(
        lambda p: rel_entr(error, p) + rel_entr(1 - error, 1 - p) - budget, error, 1 - 1e-9
    )
    assert result.certificate.status == "certified"
    assert result.certificate.value == pytest.approx(expected)
    assert "randomised-model" not in [each.name for each in result.certificate.conditions]


def test_the_certificate_covers_the_true_risk_of_the_released_model(monkeypatch):
    monkeypatch.setattr(os, "urandom", np.random.default_rng(0).bytes)
    centre, excess = np.full(150, 0.1), []
    for seed in range(40):
        generator = np.random.default_rng(seed)
        y = generator.integers(2, size=100)
        x = (2 * y - 1)[:, None] * centre + generator.standard_normal((100, 150))
        fields = {"train": {"x": x, "y": y}, "seed": seed}
        result = compress(weights=(2 * y - 1) @ x / 100, radius=2.2, subspace=12, **fields)
        risk = norm.sf(expand(result) @ centre / np.linalg.norm(expand(result)))
        assert risk < result.certificate.value < 0.9
        excess.append(risk - result.diagnostics.train_error.compressed.mean)
    assert np.mean(excess) > 0.01


def test_copies_of_rows_with_random_labels_earn_no_certificate():
    rows = blobs(50, 400, 2, separation=0)
    weights = (2 * rows["y"] - 1) @ rows["x"]
    train = {"x": np.tile(rows["x"], (100, 1)), "y": np.tile(rows["y"], 100)}
    fields = {"weights": weights, "radius": 200, "subspace": 200, "train": train}
    guarded, declared = compress(**fields), compress(**fields, natural_repeats=True)
    assert declared.certificate.value < 0.45 < 0.99 < guarded.certificate.value
    assert declared.privacy.membership.value < guarded.privacy.membership.value == 1
    assert "4,950 training rows repeat" in guarded.summary
    assert "declared natural" in declared.summary


def test_too_few_rows_give_no_certificate():
    assert compress(**BASE, train=blobs(7, 4, 2)).certificate.status == "not_applicable"


def test_weights_scaled_to_the_radius_in_single_precision_are_accepted():
    weights = np.float32([0.6, 0.8])
    assert np.linalg.norm(weights.astype(float)) > 1
    assert expand(compress(weights=weights, radius=1, subspace=3)).shape == (2,)


@pytest.mark.parametrize(
    ("change", "field", "code"),
    [
        ({"radius": 3.7}, "radius", "out_of_range"),
        ({"noise": 1e-5}, "noise", "out_of_range"),
        ({"weights": csr_array((10**4, 10**4 + 1))}, "weights", "too_many"),
        ({"test": blobs(9, 4, 2)}, "train", "required"),
        ({"train": blobs(9, 6, 2)}, "train.x", "wrong_shape"),
        ({"train": blobs(9, 4, 3)}, "labels", "mismatch"),
        ({"train": blobs(9, 4, 2), "labels": [5, 6]}, "train.y", "too_few"),
        ({"train": blobs(9, 4, 2), "n": 8}, "n", "out_of_range"),
        ({"train": blobs(9, 4, 2), "weights": np.ones((1, 1, 4))}, "weights", "wrong_shape"),
    ],
)
def test_a_bad_request_names_the_field(change, field, code):
    with refused(code, field):
        compress(**BASE | change)


def test_the_radius_is_required():
    with refused("required", "radius"):
        compress(weights=WEIGHTS, subspace=2)


extremes = st.sampled_from([0, 5e-324, 1e-200, 1, 1e200, 1e308])


@given(extremes, extremes.filter(bool), extremes, st.sampled_from([1e-6, 1e6]), st.booleans())
def test_extreme_scales_give_finite_figures_or_a_named_error(weight, radius, row, length, unit):
    rows = {"x": np.resize([row, -row, 0], (40, 2)), "y": np.arange(40) % 2}
    fields = {"weights": [weight, 0], "radius": radius, "clip": length, "noise": length}
    try:
        result = compress(
            **fields, subspace=3, train=rows, test=copy.deepcopy(rows), normalize=unit, delta=5e-324
        )
        expanded = expand(result)
    except InvalidInput:
        assert weight > radius or radius == 1e308
    except NumericalError:
        assert row >= 1e200
    else:
        assert np.isfinite(expanded).all()
        assert result.diagnostics.train_error.compressed.mean <= result.certificate.value <= 1


@pytest.mark.parametrize(("size", "subspace", "kept"), [(8000, 200, "little"), (50, 5000, "most")])
def test_the_summary_says_what_the_release_keeps_without_any_data(size, subspace, kept):
    weights = np.random.default_rng(0).normal(size=size) / math.sqrt(2 * size)
    result = compress(weights=weights, radius=1, subspace=subspace, reproducible=True)
    expanded = expand(result)
    cosine = expanded @ weights / np.linalg.norm(expanded) / np.linalg.norm(weights)
    assert result.similarity == pytest.approx(cosine, rel=0.2)
    assert f"keep {kept} of the model" in result.summary.split("\n")[0]
