"""The projection experiments in plain numpy, with every point and Θ written out in D dimensions.

This is the baseline of the benchmarks and the oracle of the tests. It shares no code with genbound.
"""

import numpy as np


def mean_of(distribution, dimension, bias):
    if distribution == "sphere":
        return np.eye(1, dimension, dtype=np.float32)[0] * np.float32(bias)
    entries = np.atleast_1d(bias)
    ends = dimension * np.arange(len(entries) + 1) // len(entries)
    return (np.repeat(entries, np.diff(ends)) / np.sqrt(dimension)).astype(np.float32)


def draw_points(distribution, count, mean, rng):
    dimension = len(mean)
    if distribution == "hypercube":
        points = rng.random((count, dimension), np.float32)
        np.subtract((1 + dimension**0.5 * mean) / 2, points, out=points)
        return np.copysign(np.float32(dimension**-0.5), points, out=points)
    points = rng.standard_normal((count, dimension), np.float32)
    if mean[0]:
        points[:, 0] = 0
    points *= np.sqrt((1 - mean[0] ** 2) / np.vecdot(points, points))[:, None]
    points[:, 0] += mean[0]
    return points


def draw_projection(dimension, subspace, rng):
    projection = rng.standard_normal((dimension, subspace), np.float32)
    projection *= subspace**-0.5
    return projection


def erm(members):
    mean = members.mean(axis=0)
    norm = np.linalg.norm(mean)
    return mean / norm if norm > 1e-6 else 0 * mean


def compress(model, projection, clip, noise, rng):
    """ΘŴ."""
    projected = model @ projection
    direction = rng.standard_normal(len(projected))
    radius = noise * rng.random() ** (1 / len(projected))
    kept = projected * (np.linalg.norm(projected) <= clip)
    return projection @ np.float32(kept + radius * direction / np.linalg.norm(direction))


def recall_games(
    *, n, dimension, subspace, trials, distribution="sphere", bias=0.0, fixed=None, seed=0
):
    """Each trial's scores, risks and norms, for the raw model and the compressed one.

    `fixed` is a Θ for all trials. The members' scores come before the ghosts'.
    """
    rng, mean = np.random.default_rng(seed), mean_of(distribution, dimension, bias)
    scores, risks, norms = [], [], []
    for _ in range(trials):
        points = draw_points(distribution, 2 * n, mean, rng)
        projection = draw_projection(dimension, subspace, rng) if fixed is None else fixed
        raw = erm(points[:n])
        models = [raw, compress(raw, projection, 1.1, 0.4, rng)]
        scores.append([points @ model - mean @ model for model in models])
        risks.append([-mean @ model for model in models])
        norms.append([np.linalg.norm(model) for model in models])
    return {"scores": np.array(scores), "risk": np.array(risks), "norm": np.array(norms)}


def convex_trials(
    *, n, dimension, trials, scheme, learner=erm, loss=None, distribution="sphere", bias=0.0, seed=0
):
    """Each trial's gap, compressed gap and loss spread. `loss` takes points and a model."""
    rng, mean = np.random.default_rng(seed), mean_of(distribution, dimension, bias)
    loss = loss or (lambda points, model: -points @ model)
    subspace, clip, noise = scheme
    rows = []
    for _ in range(trials):
        members, ghosts = np.split(draw_points(distribution, 2 * n, mean, rng), 2)
        model = learner(members)
        image = compress(model, draw_projection(dimension, subspace, rng), clip, noise, rng)
        raw, compressed = (loss(ghosts, each) - loss(members, each) for each in (model, image))
        rows.append([raw.mean(), compressed.mean(), np.square(compressed).mean()])
    return dict(zip(("gap", "compressed_gap", "loss_spread"), np.transpose(rows), strict=True))
