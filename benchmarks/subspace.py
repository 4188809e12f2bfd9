"""Subspace training and model compression beside plain vectorised numpy."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import genbound
from benchmarks.harness import Comparison, timed
from genbound.data.datasets import Dataset

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()

KNOWN_ANSWER = {"labels": [4, 9], "n": 4000, "subspace": 128, "batch_size": 200, "epochs": 20}
KNOWN_ANSWER |= {"step_size": 61.25, "noise": 0.495, "model": "logistic", "trials": 20}
SMALL = {"labels": [3, 5], "n": 500, "subspace": 32, "batch_size": 25, "epochs": 10}
SMALL |= {"step_size": 8.0, "noise": 0.3, "model": "logistic", "trials": 60}
SOFTMAX = {"labels": list(range(10)), "n": 3000, "subspace": 200, "batch_size": 200, "epochs": 6}
SOFTMAX |= {"step_size": 40.0, "noise": 0.2, "model": "softmax", "trials": 5}
MLP = {"labels": [0, 2, 3], "n": 1000, "subspace": 100, "batch_size": 100, "epochs": 10}
MLP |= {"step_size": 5.0, "noise": 0.05, "model": "mlp", "hidden": 16, "trials": 6}


def measure(data: Path) -> Iterator[Comparison]:
    with threadpool_limits(1):
        mnist, usps = (dict(np.load(data / f"{name}-train.npz")) for name in ("mnist", "usps"))
        yield _training("MNIST 4 against 9, n = 4,000, d = 128", mnist, KNOWN_ANSWER, target=5)
        yield _training("USPS 3 against 5, n = 500, d = 32", usps, SMALL)
        yield _training("USPS softmax, n = 3,000, d = 200", usps, SOFTMAX)
        yield _training("USPS MLP, n = 1,000, d = 100", usps, MLP)
        yield from _compression(10_000, 100)
        yield from _compression(2_000_000, 200)


def _training(work: str, arrays: Any, fields: dict[str, Any], target: float = 2) -> Comparison:
    run = partial(genbound.run, "subspace-train", data=Dataset(arrays))
    run(**fields | {"trials": 1, "epochs": 1})
    ours, result = timed(lambda: run(**fields))
    theirs, runs = timed(lambda: _numpy_training(arrays, **fields), repeats=1)
    last = result.by_epoch[-1]
    errors = runs.std(axis=0, ddof=1) / math.sqrt(len(runs))
    agrees = all(
        abs(found.mean - mean) < 4 * math.hypot(found.standard_error, error)
        for found, mean, error in zip(
            (last.train_error, last.ghost_error, last.information),
            runs.mean(0),
            errors,
            strict=True,
        )
    )
    note = (
        f"{fields['trials']} trials: training error {result.train_error.mean:.3f}, "
        f"published {result.bound.published:.3f}, value {result.bound.value:.3f}"
    )
    return Comparison(f"subspace-train, {work}", ours, "numpy", theirs, agrees, target, note=note)


def _numpy_training(arrays: Any, labels: list[int], trials: int, **settings: Any) -> Any:
    """Each trial's final training error, ghost error and mean information."""
    kept = np.isin(arrays["y"], labels)
    x, y = arrays["x"][kept].astype(float), np.searchsorted(labels, arrays["y"][kept])
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    generator = np.random.default_rng(1)
    return np.array([_numpy_trial(x, y, generator, **settings) for _ in range(trials)])


def _numpy_trial(x: Any, y: Any, generator: Any, n: int, model: str, **settings: Any) -> Any:
    rows = generator.permutation(len(x))[: 2 * n].reshape(2, n)
    build = _numpy_logistic if model == "logistic" else _numpy_network
    gradients, errors = build(x[rows], y[rows], generator, **settings)
    step, noise, size = settings["step_size"], settings["noise"], settings["batch_size"]
    weights, log_odds, information = np.zeros(settings["subspace"]), np.zeros(n), np.zeros(n)
    for _ in range(settings["epochs"]):
        for batch in generator.permutation(n).reshape(-1, size):
            member, ghost = gradients(weights, batch)
            draw = generator.standard_normal(len(weights))
            shift = step * (member - ghost) / (size * noise)
            separation = np.linalg.norm(shift, axis=1)
            information[batch] += _numpy_information(separation, log_odds[batch])
            log_odds[batch] += separation**2 / 2 - shift @ draw
            weights = weights - step * member.mean(axis=0) + noise * draw
        found = errors(weights)
    return *found, information.mean()


def _numpy_information(separation: Any, log_odds: Any) -> Any:
    """f(a, p) by Gauss–Hermite quadrature of the log-likelihood ratio."""
    p = 1 / (1 + np.exp(-log_odds[:, None]))
    ratio = np.exp(-separation[:, None] * (NODES + separation[:, None] / 2))
    return -(p * np.log(p + (1 - p) * ratio) + (1 - p) * np.log(1 - p + p * ratio)) @ NODE_WEIGHTS


def _numpy_logistic(x: Any, y: Any, generator: Any, subspace: int, **_: Any) -> Any:
    basis = np.linalg.qr(generator.standard_normal((x.shape[-1], subspace)))[0]
    signed = (x @ basis) * (2 * y - 1)[..., None]

    def gradients(weights: Any, batch: Any) -> Any:
        rows = signed[:, batch]
        return -rows / (1 + np.exp(rows @ weights))[..., None]

    return gradients, lambda weights: (signed @ weights <= 0).mean(axis=1)


def _numpy_network(x: Any, y: Any, generator: Any, subspace: int, hidden: int = 0, **_: Any) -> Any:
    classes = y.max() + 1
    shapes = [(x.shape[-1], hidden), (hidden, classes)] if hidden else [(x.shape[-1], classes)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    basis = np.linalg.qr(generator.standard_normal((ends[-1], subspace)))[0]
    start = generator.standard_normal(ends[-1]) * bool(hidden)
    start[ends[0] :] /= math.sqrt(hidden or 1)

    def forward(weights: Any, rows: Any) -> Any:
        layers = list(map(np.reshape, np.split(start + basis @ weights, ends[:-1]), shapes))
        inputs = [rows, np.maximum(rows @ layers[0], 0)] if hidden else [rows]
        return layers[-1], inputs, inputs[-1] @ layers[-1]

    def gradients(weights: Any, batch: Any) -> Any:
        head, inputs, scores = forward(weights, x[:, batch])
        chances = np.exp(scores - scores.max(axis=-1, keepdims=True))
        error = chances / chances.sum(axis=-1, keepdims=True) - np.eye(classes)[y[:, batch]]
        signals = [(error @ head.T) * (inputs[1] > 0), error] if hidden else [error]
        outers = (a[..., :, None] * s[..., None, :] for a, s in zip(inputs, signals, strict=True))
        return np.concatenate([each.reshape(2, len(batch), -1) for each in outers], -1) @ basis

    return gradients, lambda weights: (forward(weights, x)[2].argmax(axis=-1) != y).mean(axis=1)


def _compression(size: int, subspace: int) -> Iterator[Comparison]:
    """The two Θ differ, so the answers agree if both keep ⟨expanded, w⟩ near ‖w‖² = 1."""
    weights = np.random.default_rng(size).standard_normal(size)
    weights /= np.linalg.norm(weights)
    compress = partial(genbound.run, "compress-model", radius=2.0, subspace=subspace)
    genbound.run("expand-model", **dict(compress(weights=weights[:10]).public))
    ours, result = timed(lambda: compress(weights=weights))
    ours_back, expanded = timed(lambda: genbound.run("expand-model", **dict(result.public)))
    blocks = partial(_numpy_blocks, size, subspace)
    theirs, compressed = timed(lambda: _numpy_compress(blocks, weights / 2), repeats=1)
    theirs_back, restored = timed(lambda: 2 * np.hstack([b @ compressed for _, b in blocks()]), 1)
    overlaps = np.array([expanded.weights @ weights, restored @ weights])
    agrees = bool((abs(overlaps - 1) < 4 * math.sqrt(2.64 / subspace)).all())
    work = f"{size:,} weights, d = {subspace}"
    yield Comparison(f"compress-model, {work}", ours, "numpy in blocks", theirs, agrees, 2)
    yield Comparison(f"expand-model, {work}", ours_back, "numpy in blocks", theirs_back, agrees, 2)


def _numpy_blocks(size: int, subspace: int) -> Iterator[tuple[int, Any]]:
    generator = np.random.Generator(np.random.SFC64(0))
    for start in range(0, size, 1000):
        block = generator.standard_normal((min(1000, size - start), subspace), dtype=np.float32)
        yield start, block * np.float32(subspace**-0.5)


def _numpy_compress(blocks: Callable[[], Iterator[tuple[int, Any]]], weights: Any) -> Any:
    single = weights.astype(np.float32)
    projected = sum(single[start : start + len(block)] @ block for start, block in blocks())
    point = np.random.default_rng().standard_normal(len(projected) + 2)
    noise = 0.4 * point[:-2] / np.linalg.norm(point)
    return (projected * (np.linalg.norm(projected) <= 1.1) + noise).astype(np.float32)
