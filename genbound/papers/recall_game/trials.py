"""Plays the recall game (Definition 7): trains, compresses, and scores members and ghosts.

The adversary's score is ⟨model, z − E z⟩. In every table the raw model comes first, then one model
for each scheme; the n members come first, then the n ghosts.
On the hypercube, memory does not grow with the dimension.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.operation import Part, Progress, stage, stages
from genbound.papers.distributions import Sphere, leading_coordinates, span_coordinates
from genbound.papers.hypercube import BLOCK_WIDTH, CoordinateBlock, Hypercube
from genbound.papers.recall_game.images import FixedProjection, FreshProjection, Image, Surroundings
from genbound.papers.recall_game.schema import HELD_NUMBERS, RecallGameRequest


class Game(NamedTuple):
    """What the attack sees of each model in one trial."""

    # Each model's inner products with the 2n centred points, and last with the mean.
    products: Floats
    norms: Floats
    zeroed: NDArray[np.bool_]


class Supersample(NamedTuple):
    """A supersample as seen from its ERM model: all that a compressed model can depend on."""

    model: Image
    # The same inner products as a Game's, for the anchor, the axis and a direction of the rest.
    products: Floats


def play(request: RecallGameRequest, trials: range, progress: Progress) -> Part:
    """What the merge needs of these trials. Those past `request.trials` only calibrate."""
    n, models = request.n, 1 + len(request.schemes)
    scored = len(range(trials.start, min(trials.stop, request.trials)))
    scores = np.empty((scored, models, 2 * n), np.float32)
    top_ghosts = np.empty((len(trials) - scored, models), np.float32)
    gaps, risks, norms, zeroed = np.empty((4, scored, models))
    games = _streamed_games if request.streams_projection else _games
    for i, game in enumerate(games(request, trials, progress)):
        if i < scored:
            scores[i], norms[i], zeroed[i] = game.products[:, :-1], game.norms, game.zeroed
            gaps[i], risks[i] = game.products[:, :n].sum(axis=1) / n, 0 - game.products[:, -1]
        else:
            top_ghosts[i - scored] = game.products[:, n:-1].max(axis=1)
    figures = {"gap": gaps, "risk": risks, "norm": norms, "zeroed": zeroed}
    return {"scores": scores, "top_ghost": top_ghosts, **figures}


def _games(request: RecallGameRequest, trials: range, progress: Progress) -> Iterator[Game]:
    """Games in which Θ is never formed."""
    if request.distribution == "sphere":
        sphere = Sphere(request.dimension, request.biases(request.n)[0])
        frame = Surroundings(sphere.free_dimension, anchored=sphere.bias > 0)
        draw_sample = partial(_sphere_sample, sphere, request.n)
    else:
        cube = Hypercube(request.dimension, request.biases(request.n))
        frame = Surroundings(request.dimension, anchored=False)
        draw_sample = partial(_cube_sample, cube, request.n)
    projections = [
        FreshProjection(scheme, frame)
        if request.projection == "fresh"
        else FixedProjection(scheme, frame, projection_generator(request, scheme.subspace))
        for scheme in request.schemes
    ]
    for trial, within in stages(progress, trials):
        generator = trial_generator(request.seed, "game", trial)
        sample = draw_sample(generator, within)
        compressed = (each.compress(sample.model, generator) for each in projections)
        images = np.array([sample.model, *compressed])
        models = images[:, :3]
        yield Game(models @ sample.products, np.sqrt(np.vecdot(models, models)), images[:, 3] > 0)


def projection_generator(request: RecallGameRequest, subspace: int) -> Generator:
    """The source of the fixed Θ, which every shard draws alike."""
    return trial_generator(request.seed, "projection", subspace)


def _sphere_sample(sphere: Sphere, n: int, generator: Generator, _: Progress) -> Supersample:
    free = sphere.free_dimension
    members = span_coordinates(n, free, generator)
    mean = members.sum(axis=0) / n
    axis = _unit(mean)
    # A Gaussian vector, less its part along the axis, points uniformly among the rest.
    rest = generator.standard_normal(len(mean))
    rest -= (rest @ axis) * axis
    rest_norm = math.sqrt(rest @ rest + 2 * generator.standard_gamma((free - len(mean)) / 2))
    ghosts = leading_coordinates(n, min(2, free), free, generator).T

    products = np.zeros((3, 2 * n + 1))
    products[1, :n], products[2, :n] = members @ axis, members @ rest / (rest_norm or 1.0)
    # On a line, the only direction is the axis; or the rest, if the members cancel.
    first = 1 if axis.any() else 2
    products[first : first + len(ghosts), n:-1] = ghosts[: 3 - first]
    products *= sphere.spread
    products[0, -1] = sphere.bias
    return Supersample(
        Image(*_unit(np.array([sphere.bias, sphere.spread * (mean @ axis)]))), products
    )


def _unit(vector: Floats) -> Floats:
    """The vector at norm 1, as ERM scales the members' mean; zero stays zero."""
    return vector / (math.sqrt(vector @ vector) or 1.0)


def _cube_sample(cube: Hypercube, n: int, generator: Generator, progress: Progress) -> Supersample:
    """One pass takes the points' products with the members' sum and with a Gaussian vector."""
    products, gram = np.zeros((2, 2 * n + 1)), np.zeros((2, 2))
    for block in cube.blocks(progress):
        signs = block.draw(2 * n, generator)
        vectors = np.empty((2, block.width), np.float32)
        vectors[0] = block.total(signs[:n])
        generator.standard_normal(dtype=np.float32, out=vectors[1])
        products += block.products(signs, vectors)
        gram += np.vecdot(vectors[:, None], vectors)
    sum_norm = math.sqrt(gram[0, 0]) or 1.0
    axis, overlap = products[0] / sum_norm, gram[0, 1] / sum_norm
    rest = (products[1] - overlap * axis) / (math.sqrt(max(0.0, gram[1, 1] - overlap**2)) or 1.0)
    directions = np.stack([np.zeros_like(axis), axis, rest]) / math.sqrt(cube.dimension)
    return Supersample(Image(0.0, float(gram[0, 0] > 0)), directions)


def _streamed_games(
    request: RecallGameRequest, trials: range, progress: Progress
) -> Iterator[Game]:
    cube = Hypercube(request.dimension, request.biases(request.n))
    for start, within in stages(progress, range(0, len(trials), request.batch_size)):
        yield from _Batch(request, cube, trials[start : start + request.batch_size]).play(within)


class _Batch:
    """Two passes over Θ, one for Θᵀw and one for ΘŴ. The trials share the cost of drawing it."""

    def __init__(self, request: RecallGameRequest, cube: Hypercube, trials: range) -> None:
        self.request, self.cube, self.trials = request, cube, trials
        self.schemes = request.schemes

    def play(self, progress: Progress) -> Iterator[Game]:
        projected = self._project(stage(progress, 0, 0.4))
        noises = self._generators("noise")
        quantized, zeroed = [], [[False] * len(self.trials)]
        for scheme, rows in zip(self.schemes, projected, strict=True):
            quantized.append(np.array(list(map(scheme.quantize, rows, noises))))
            zeroed.append(list(map(scheme.zeroes, rows)))
        products, norms = self._restore(quantized, stage(progress, 0.4, 1))
        return map(Game, products, norms, np.transpose(zeroed))

    def _generators(self, stream: str) -> list[Generator]:
        return [trial_generator(self.request.seed, stream, trial) for trial in self.trials]

    def _blocks(self, progress: Progress) -> Iterator[tuple[CoordinateBlock, list[Floats]]]:
        """Each block of coordinates with its rows of each Θ, alike in both passes."""
        sources = [projection_generator(self.request, each.subspace) for each in self.schemes]
        columns = sum(each.subspace for each in self.schemes)
        for block in self.cube.blocks(progress, min(BLOCK_WIDTH, -(-HELD_NUMBERS // columns))):
            pairs = zip(self.schemes, sources, strict=True)
            yield block, [scheme.draw_projection(block.width, source) for scheme, source in pairs]

    def _project(self, progress: Progress) -> list[Floats]:
        """Θᵀw, for each scheme and each trial."""
        generators = self._generators("game")
        projected = [np.zeros((len(self.trials), each.subspace)) for each in self.schemes]
        squares = np.zeros(len(self.trials))
        for block, projections in self._blocks(progress):
            totals = [block.total(block.draw(self.request.n, each)) for each in generators]
            sums = np.array(totals, np.float64)
            squares += np.vecdot(sums, sums)
            for rows, projection in zip(projected, projections, strict=True):
                rows += sums @ projection
        return [rows / _lengths(squares) for rows in projected]

    def _restore(self, quantized: list[Floats], progress: Progress) -> tuple[Floats, Floats]:
        """The products and the norms of each trial's models."""
        n, generators = self.request.n, self._generators("game")
        shape = (len(self.trials), 1 + len(self.schemes))
        products, squares = np.zeros((*shape, 2 * n + 1)), np.zeros(shape)
        for block, projections in self._blocks(progress):
            models = np.empty((*shape, block.width), np.float32)
            for j, (rows, projection) in enumerate(zip(quantized, projections, strict=True), 1):
                models[:, j] = rows @ projection.T
            for i, generator in enumerate(generators):
                signs = block.draw(2 * n, generator)
                models[i, 0] = block.total(signs[:n])
                products[i] += block.products(signs, models[i])
            squares += np.vecdot(models, models)
        # So far the raw model is the members' sum, and the points are ±1.
        products[:, 0] /= _lengths(squares[:, 0])
        squares[:, 0] = squares[:, 0] > 0
        return products / math.sqrt(self.cube.dimension), np.sqrt(squares)


def _lengths(squares: Floats) -> Floats:
    """A column of divisors for whole-numbered sums, which leaves a zero sum as it is."""
    return np.sqrt(np.maximum(squares, 1))[:, None]
