"""`genbound.networks` on small problems whose true risk is known, or can be drawn."""

import copy
import hashlib
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.datasets import load_digits

import genbound
from genbound import networks
from genbound.networks.coding import Description, encode
from genbound.papers.reproduce.reproduction import CLAIMS
from tests.refusals import refused

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.slow


def blobs(n, seed=0):
    """Two normal clouds in 8 dimensions, 3 apart along the first."""
    generator = np.random.default_rng(seed)
    y = generator.integers(2, size=n)
    return generator.normal(size=(n, 8)) + np.outer(3 * y - 1.5, np.eye(8)[0]), y


X, Y = blobs(1000)


def train(network, x=X, y=Y, **options):
    quick = {"epochs": 12, "subspace": 64, "progress": False}
    return networks.train_compressed(network, x, y, **quick | options)


def error_of(network, x, y):
    with torch.no_grad():
        return float((network(torch.tensor(x).float()).argmax(1).numpy() != y).mean())


def same_state(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def two_layers(*middle):
    return nn.Sequential(nn.Linear(8, 16), *middle, nn.ReLU(), nn.Linear(16, 2))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def linear():
    torch.manual_seed(0)
    untrained = nn.Linear(8, 2)
    return untrained, train(untrained, max_bytes=16)


def test_the_certificate_covers_the_exact_risk_and_is_useful(linear):
    _, result = linear
    weights, bias = (np.diff(p.detach().numpy(), axis=0)[0] for p in result.network.parameters())
    margins = (1.5 * weights[0] + np.array([bias, -bias])) / np.linalg.norm(weights)
    assert norm.cdf(-margins).mean() < result.certificate.value < 0.18
    assert (result.certificate.status, result.certificate.vacuous) == ("certified", False)


def test_the_certificate_follows_from_the_real_length_and_errors(linear):
    untrained, result = linear
    length, errors = len(result.code), round(1000 * error_of(result.network, X, Y))
    level = 0.05 / 256**length / (length + 1) / (length + 2)
    assert binom.cdf(errors, 1000, result.certificate.value) == pytest.approx(
        level, rel=1e-6, abs=0
    )
    assert networks.certify(untrained, result.code, X, Y) == result.certificate
    assert (
        networks.certify(untrained, result.code, X, Y, candidates=9).value
        > result.certificate.value
    )


def test_every_bound_can_be_asked_of_the_service(linear, embedded):
    _, result = linear
    with genbound.Client(embedded.url) as client:
        for bound in (result.certificate, result.gap, result.membership):
            assert client.bound(bound.operation, **bound.request).value == bound.value


def test_the_information_is_that_of_the_longest_code_allowed(linear):
    _, result = linear
    strings = sum(256**length for length in range(17))
    assert len(result.code) < 16
    for nats in (result.gap.request["information"], result.membership.request["cmi"]):
        assert 0 <= nats - math.log(strings) < 1e-9


def test_a_stored_code_expands_to_the_same_bits_for_ever():
    network = two_layers()
    for parameter in network.parameters():
        values = torch.arange(parameter.numel()) % 7 / 8 - 0.375
        parameter.detach().copy_(values.view(parameter.shape))
    expanded = networks.expand(
        network, bytes.fromhex("33d3532f85af9af9cd8e14cbd2518be91c6b4e3f472b")
    )
    weights = b"".join(p.detach().numpy().astype("<f4").tobytes() for p in expanded.parameters())
    assert hashlib.sha256(weights).hexdigest()[:16] == "d4cee4420624c7c6"
    assert error_of(expanded, *blobs(2000, seed=1)) < 0.1


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.last = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 2)
        self.second.weight = self.first.weight
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return self.last(self.second(self.first(x).tanh()))


class Recorder(nn.Module):
    """Keeps a running sum of its inputs, which it adds to them if it `uses` it."""

    def __init__(self, uses):
        super().__init__()
        self.uses = uses
        self.register_buffer("total", torch.zeros(16))

    def forward(self, x):
        output = x + 1e-3 * self.total if self.uses else x
        self.total = self.total + x.detach().sum(0)
        return output


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class CentresOnFirstBatch(nn.Module):
    centre = None

    def forward(self, x):
        if self.centre is None:
            self.centre = x.detach().mean(0)
        return x - self.centre


@pytest.mark.parametrize(
    "build",
    [lambda: two_layers(nn.BatchNorm1d(16), nn.Dropout(), Recorder(uses=False)), Tied],
    ids=["batch normalization, dropout and a buffer", "tied weights"],
)
def test_nothing_but_the_code_carries_the_data(build):
    network = build()
    before, random_state = copy.deepcopy(network), torch.get_rng_state()
    result = train(network)
    assert same_state(network, before)
    assert network.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert same_state(result.network, networks.expand(before, result.code))
    assert all(map(torch.equal, result.network.buffers(), before.buffers()))
    assert all(each.grad is None for each in result.network.parameters())
    assert len(list(result.network.parameters())) == len(list(before.parameters()))
    assert error_of(result.network, *blobs(20_000, seed=1)) < result.certificate.value < 0.3


@pytest.mark.parametrize(
    "layer",
    [
        nn.BatchNorm1d(16, track_running_stats=False),
        Applies(nn.functional.dropout),
        Applies(lambda x: x - x.mean(0)),
        Recorder(uses=True),
        CentresOnFirstBatch(),
    ],
    ids=["batch statistics", "dropout that stays on", "batch mean", "buffer", "attribute"],
)
def test_a_network_that_is_no_fixed_function_of_a_row_is_refused(layer):
    with refused("premise", "network"):
        train(two_layers(layer))


@pytest.mark.parametrize(
    "hide",
    [
        lambda x: x + 3000,
        lambda x: nn.functional.pad(x, (0, 1), value=-1e3),
        lambda x: nn.functional.pad(x, (0, 1), value=-math.inf),
    ],
    ids=["a common offset", "a masked class", "a class masked with infinity"],
)
def test_large_scores_neither_hide_a_dependence_on_the_batch_nor_cost_the_certificate(hide):
    order = Y.argsort()
    peeks = nn.Sequential(Applies(lambda x: x + 5 * x.mean(0)), nn.Linear(8, 2), Applies(hide))
    with refused("premise", "network"):
        train(peeks, X[order], Y[order])
    assert train(peeks[1:], X[order], Y[order], epochs=4).certificate.value < 0.3


def test_a_dataset_with_random_augmentation_is_refused():
    class Jittered(torch.utils.data.TensorDataset):
        def __getitem__(self, row):
            x, y = super().__getitem__(row)
            return x + 0.1 * torch.rand(8), y

    with refused("premise", "x"):
        train(nn.Linear(8, 2), Jittered(torch.tensor(X), torch.tensor(Y)), None)


def test_a_code_is_refused_by_a_network_with_other_buffers():
    network = two_layers(nn.BatchNorm1d(16))
    code = train(network, epochs=1).code
    network[1].running_mean += 1
    with refused("mismatch", "network"):
        networks.expand(network, code)


def test_copies_of_an_easy_row_do_not_hide_the_gap():
    rows = np.r_[np.arange(1000), np.zeros(9000, int)]
    result = train(nn.Linear(8, 2), X[rows], blobs(1000, seed=1)[1][rows], max_bytes=8, epochs=1)
    # The labels are random, so the risk is one half.
    assert result.certificate.terms["training_error"] + result.gap.value >= 0.5


def test_training_cannot_leave_the_data_in_a_closure():
    seen = torch.zeros(16)

    def remember(x):
        if x.requires_grad:
            seen.copy_(x.detach().mean(0))
        return x + seen

    with refused("premise", "network"):
        train(two_layers(Applies(remember)), epochs=1)


@pytest.mark.parametrize("n", [40, 400])
def test_random_labels_get_no_useful_certificate(n):
    x = np.random.default_rng(1).normal(size=(n, 100))
    result = train(nn.Linear(100, 2), x, Y[:n], epochs=12_000 // n, subspace=256)
    assert result.certificate.value >= 0.5
    assert result.certificate.vacuous
    assert "vacuous" in result.summary


def test_copied_rows_are_charged(linear):
    untrained, original = linear
    x, y = np.tile(X, (5, 1)), np.tile(Y, 5)
    assert networks.certify(untrained, original.code, x, y).value > 0.8
    declared = networks.certify(untrained, original.code, x, y, natural_repeats=True)
    assert declared.value < original.certificate.value
    result = train(untrained, x, y, epochs=1, max_bytes=16)
    assert result.certificate.terms["repeats"] == 4000
    assert result.membership.value == original.membership.value


def test_the_code_never_exceeds_its_budget():
    assert len(train(two_layers(), max_bytes=8, epochs=1, subspace=512).code) <= 8


def test_frozen_parameters_stay_and_a_trained_start_is_pointed_out(linear):
    network = copy.deepcopy(linear[1].network)
    network.weight.requires_grad_(False)
    result = train(network, epochs=2)
    assert torch.equal(result.network.weight, network.weight)
    assert "Before training" in result.summary


def test_arrays_tensors_and_datasets_give_one_code():
    class ByKeyword(nn.Linear):
        def forward(self, *, features):
            return super().forward(features)

    network, by_keyword = nn.Linear(8, 1), ByKeyword(8, 1)
    by_keyword.load_state_dict(network.state_dict())
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    results = [
        train(network, epochs=4),
        train(network, X.tolist(), Y[:, None] == 1, epochs=4),
        train(network, pairs, None, epochs=4),
        train(by_keyword, {"features": X}, epochs=4),
        train(by_keyword, [{"features": x, "labels": y} for x, y in pairs], None, epochs=4),
    ]
    assert len({each.code for each in results}) == 1
    assert results[0].certificate.value < 0.3


def test_ties_and_nan_count_as_errors():
    from genbound.networks.subspace import fingerprint

    for value in (0.0, math.nan):
        network = nn.Sequential(nn.Linear(8, 2), Applies(lambda x, value=value: x * 0 + value))
        code = encode(Description(16, [1.0] * 2, [[0], [0]]), fingerprint(network))
        assert networks.certify(network, code, X, 0 * Y).value == 1


@pytest.mark.parametrize(
    ("change", "code", "field"),
    [
        ({"y": Y[1:]}, "wrong_shape", "y"),
        ({"y": np.eye(2)[Y]}, "wrong_shape", "y"),
        ({"y": Y + 1}, "out_of_range", "y"),
        ({"y": 2 * Y - 1}, "wrong_type", "y"),
        ({"y": Y / 2}, "wrong_type", "y"),
        ({"y": Y.astype(str)}, "wrong_type", "y"),
        ({"y": None}, "required", "y"),
        ({"x": [], "y": []}, "too_few", "x"),
        ({"x": np.where(X > 3, np.nan, X)}, "missing_values", "x"),
        ({"x": X[:, :5]}, "mismatch", "x"),
        ({"x": X.astype(np.uint8)}, "mismatch", "x"),
        ({"x": [(X[0], 0), (X[1, :3], 1)], "y": None}, "wrong_type", "x"),
        ({"x": torch.utils.data.ChainDataset([]), "y": None}, "unsupported", "x"),
        ({"max_bytes": 3}, "out_of_range", "max_bytes"),
        ({"delta": 5.0}, "out_of_range", "delta"),
        ({"network": nn.Linear}, "wrong_type", "network"),
        ({"network": nn.LazyLinear(2)}, "unsupported", "network"),
        ({"network": two_layers(nn.LazyBatchNorm1d(affine=False))}, "unsupported", "network"),
        ({"network": nn.Linear(8, 2).requires_grad_(False)}, "too_few", "network"),
        ({"network": nn.LSTM(8, 2)}, "wrong_shape", "network"),
    ],
)
def test_bad_input_is_refused_by_name(change, code, field):
    with refused(code, field):
        train(**{"network": nn.Linear(8, 2)} | change)


def test_the_guide_runs(tmp_path, monkeypatch, capsys):
    guide = (Path(__file__).parents[2] / "docs" / "guides" / "networks.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("genbound.networks.compressed._MIN_DEFAULT_UPDATES", 1)
    np.savez("mnist-train.npz", x=np.random.default_rng(0).random((20, 784)), y=Y[:20])
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)), {})
    printed = capsys.readouterr()
    assert "error on new rows is at most" in printed.out
    assert "40/40" in printed.err


def test_a_ceiling_that_says_nothing_does_not_confirm_the_papers_claim(tmp_path, monkeypatch):
    from genbound.papers.reproduce import network_attack

    monkeypatch.setattr(network_attack, "_NETWORKS", 2)
    monkeypatch.setattr(network_attack, "_EPOCHS", {"ordinary": 3, "compressed": 20})
    x, y = load_digits(return_X_y=True)
    np.savez(file := tmp_path / "digits.npz", x=x, y=y)
    answers = [network_attack.attack(way, file) for way in ("ordinary", "compressed")]
    evidence = CLAIMS["cmi-real-network"].judge(*answers)
    assert evidence.verdict == "fails"
    assert [each.met for each in evidence.printed[:4]] == [False, True, False, True]
    assert evidence.plots[0].series[2].y == answers[1].ceiling_curve.y


def test_noisy_updates_do_not_spill_into_the_inputs_mean():
    # A last layer's gradients on uncentred features. A shift along their mean moves every score.
    from genbound.networks.training import _Decorrelation

    mean = 2 + 8 * torch.rand(100)
    decorrelation = _Decorrelation(torch.ones(100, dtype=torch.bool))
    for gradient in torch.randn(1000, 1) * mean + torch.randn(1000, 100):
        decorrelation.observe(gradient)
    updates = torch.randn(50, 100)
    shifts = torch.stack([decorrelation.apply(each) @ mean for each in updates])
    assert shifts.std() < 0.3 * (updates @ mean).std()
