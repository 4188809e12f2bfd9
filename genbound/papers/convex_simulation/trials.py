"""One trial of a convex problem: a supersample, a Θ, and a model for each of many choices of J.

Θ is Gaussian, so in any basis of the points' span it is a small Gaussian matrix. Losses are in
units of L·R.
"""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.operation import Part, Progress, stages
from genbound.papers.convex_simulation.information import (
    model_entropy,
    posterior_information,
    twin_information,
)
from genbound.papers.convex_simulation.learners import Members, minimise, projected_sgd
from genbound.papers.convex_simulation.schema import ConvexSimulationRequest
from genbound.papers.distributions import Sphere
from genbound.privacy.scheme import Scheme, row_norms

# The draws of Ŵ in a trial whose posterior over J is worked out.
_POSTERIORS = 128


def simulate(request: ConvexSimulationRequest, trials: range, progress: Progress) -> Part:
    """Each measurement by name, as trials × sizes."""
    found = []
    for (trial, n), within in stages(progress, list(product(trials, request.sizes))):
        generator = trial_generator(request.seed, f"n = {n}", trial)
        found.append(measure(request, draw_points(request, n, generator, within), generator))
    # The smallest size has every measurement that any has.
    return {
        name: np.reshape([each.get(name, 0.0) for each in found], (len(trials), -1))
        for name in found[0]
    }


def draw_points(
    request: ConvexSimulationRequest, n: int, generator: Generator, progress: Progress
) -> Floats:
    """The 2n points of a supersample, as coordinates in the space that they span."""
    dimension, biases = request.dimension_at(n), request.biases(n)
    if request.distribution == "sphere":
        return Sphere(dimension, biases[0]).coordinates(2 * n, generator)
    from genbound.papers.hypercube import Hypercube

    return Hypercube(dimension, biases).coordinates(2 * n, generator, progress)


def measure(
    request: ConvexSimulationRequest, points: Floats, generator: Generator
) -> dict[str, float]:
    """Unbiased figures for the terms of the bounds, from one supersample."""
    n = len(points) // 2
    scheme, listed = request.scheme_at(n), request.enumerates(n)
    choices = _choices(n, request.training_sets(n), listed, generator)
    models = train(request, points, 2 * np.arange(n) + choices)
    projection = scheme.draw_projection(points.shape[1], generator)
    centres = scheme.clipped(models @ projection)
    quantized = centres + scheme.draw_noise(generator, len(centres))

    raw = _advantages(request, models @ points.T, choices)
    compressed = _advantages(request, quantized @ (points @ projection).T, choices)
    figures = {
        "gap": float(raw.mean()),
        "compressed_gap": float(compressed.mean()),
        "loss_spread": float(np.square(compressed).mean()),
        # Of each pair, guess that the point with the smaller loss is the member.
        "decoding_error": float(1 - np.sign(raw).mean()) / 2,
        **_information(scheme, centres, quantized, listed, generator),
    }
    return {**figures, "raw_cmi": model_entropy(models)} if listed else figures


def _choices(n: int, count: int, listed: bool, generator: Generator) -> Members:
    """Values of J. The second half is the first with one pair, the same throughout, swapped."""
    if listed:
        others = np.arange(count // 2)[:, None] >> np.arange(n - 1) & 1
    else:
        others = generator.integers(2, size=(count // 2, n - 1))
    pair = generator.integers(n)
    return np.vstack([np.insert(others, pair, side, axis=1) for side in (0, 1)])


def train(request: ConvexSimulationRequest, points: Floats, members: Members) -> Floats:
    """w/R for each training set."""
    loss = request.loss
    if request.algorithm == "sgd":
        step_size = request.step_size and request.step_size * request.lipschitz / request.radius
        return projected_sgd(loss, points, members, request.epochs or 1, step_size)
    if request.algorithm == "erm":
        return minimise(loss, points, members)
    penalty = request.in_unit_ball(request.regularization or 0.0)
    return minimise(loss, points, members, penalty or 2 * loss.slope / math.sqrt(members.shape[1]))


def _advantages(request: ConvexSimulationRequest, margins: Floats, choices: Members) -> Floats:
    """The ghost's loss less the member's, for each training set and each pair."""
    losses = request.loss.values(margins)
    return (losses[:, 1::2] - losses[:, ::2]) * (1 - 2 * choices)


def _information(
    scheme: Scheme, centres: Floats, quantized: Floats, listed: bool, generator: Generator
) -> dict[str, float]:
    """Information about J and about the swapped pair.

    If the sets were drawn, telling which they are can only help to guess that pair, so its figure
    errs upward. The figure for J then errs downward, and is left out.
    """
    sources = generator.permutation(len(centres))[:_POSTERIORS]
    about_all, about_pair = posterior_information(
        centres, sources, quantized[sources], scheme.noise
    )
    first, second = np.split(centres, 2)
    distances = row_norms(first - second)
    between_twins = ((first + second) / 2).var(axis=0, ddof=0 if listed else 1).sum()
    figures = {
        "pair_cmi": about_pair,
        "conditioned_pair_cmi": float(twin_information(distances, scheme).mean()),
        "variance": float(between_twins + np.square(distances).mean() / 4),
    }
    return {**figures, "cmi": about_all} if listed else figures
