"""Softmax regression and the one-hidden-layer network, in a subspace or in the whole space.

A layer's gradient for one sample is the outer product of its input and its error signal, so norms
and inner products of gradients come from those factors and no full gradient is ever formed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.data.classes import class_margins
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress, no_progress
from genbound.papers.subspace_train.descent import Rule, descend
from genbound.papers.subspace_train.features import Singles, lift
from genbound.papers.subspace_train.schema import Setup

PAIRS_AT_ONCE = 256
# ‖g₀‖² + ‖g₁‖² − 2⟨g₀, g₁⟩ cancels when the two are close; this keeps it from coming out too small.
_CANCELLATION = 1e-13


class _Factors(NamedTuple):
    """A row of each, members and ghosts in turn, gives one sample's gradient of one layer."""

    inputs: Floats
    signals: Floats


def split_layers(setup: Setup, flat: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of parameters, or of Θ's rows, as one inputs × outputs block a layer."""
    blocks, start = [], 0
    for inputs, outputs in setup.layers:
        block = flat[start : start + inputs * outputs]
        blocks.append(block.reshape(inputs, outputs, *flat.shape[1:]))
        start += inputs * outputs
    return blocks


class Network:
    """A `SubspaceLearner` with parameters `start` + Θw′.

    In the whole space there is no `basis`: a square Θ would only rotate the parameters. In a
    subspace the rows are multiplied once by the first layer's part of Θ (giving 2n × outputs × d),
    so that the cost of a step does not depend on the number of features.
    """

    def __init__(
        self,
        setup: Setup,
        rows: NDArray[np.intp],
        classes: NDArray[np.intp],
        start: Floats,
        basis: Singles | None,
        progress: Progress,
    ) -> None:
        self._setup, self._classes, self._start = setup, classes, split_layers(setup, start)
        self._basis = None if basis is None else split_layers(setup, basis)
        if self._basis is None:
            self._inputs = lift(setup, rows, None, progress)
            return
        width, outputs = setup.layers[0]
        lifted = lift(setup, rows, self._basis[0].reshape(width, -1), progress)
        self._inputs = lifted.reshape(len(rows), outputs, -1)
        self._offsets = np.zeros((len(rows), outputs), np.float32)
        if setup.model == "mlp":
            self._offsets = lift(setup, rows, self._start[0].astype(np.float32), no_progress)

    def run_epoch(
        self,
        weights: Floats,
        order: NDArray[np.intp],
        rule: Rule,
        generator: np.random.Generator,
        progress: Progress,
    ) -> tuple[Floats, Floats]:
        found = []
        for start in range(0, len(order), rule.batch_size):
            batch = order[start : start + rule.batch_size]
            draw, total = generator.standard_normal(len(weights)), np.zeros(len(weights))
            for first in range(0, len(batch), PAIRS_AT_ONCE):
                rows = (2 * batch[first : first + PAIRS_AT_ONCE, None] + np.arange(2)).ravel()
                found.append(_compare(self._gradients(rows, weights), rule.clip, draw, total))
            descend(weights, total, len(batch), draw, rule)
            progress((start + len(batch)) / len(order))
        squares, alignments = zip(*found, strict=True)
        return np.concatenate(squares), np.concatenate(alignments)

    def margins(self, weights: Floats) -> Floats:
        margins = np.empty(len(self._classes))
        for start in range(0, len(margins), 2 * PAIRS_AT_ONCE):
            rows = np.arange(start, min(start + 2 * PAIRS_AT_ONCE, len(margins)))
            _, scores = self._first_layer(rows, weights)
            if self._setup.model == "mlp":
                scores = self._activate(scores) @ self._layer(1, weights)
            margins[rows] = class_margins(scores, self._classes[rows])
        return margins.reshape(-1, 2)

    def _gradients(self, rows: NDArray[np.intp], weights: Floats) -> list[_Factors]:
        inputs, outputs = self._first_layer(rows, weights)
        if self._setup.model == "softmax":
            return self._factors(inputs, _error_signals(outputs, self._classes[rows]), None)
        hidden, head = self._activate(outputs), self._layer(1, weights)
        errors = _error_signals(hidden @ head, self._classes[rows])
        signals = (errors @ head[: outputs.shape[1]].T) * (outputs > 0)
        return self._factors(inputs, signals, _Factors(hidden, errors))

    def _activate(self, outputs: Floats) -> Floats:
        hidden = np.ones((len(outputs), self._setup.layers[1][0]))
        np.maximum(outputs, 0, out=hidden[:, : outputs.shape[1]])
        return hidden

    def _layer(self, index: int, weights: Floats) -> Floats:
        if self._basis is None:
            moved = split_layers(self._setup, weights)[index]
        else:
            moved = self._basis[index] @ weights.astype(np.float32)
        return np.asarray(self._start[index] + moved)

    def _first_layer(self, rows: NDArray[np.intp], weights: Floats) -> tuple[Any, Floats]:
        """The layer's inputs and its outputs."""
        inputs = self._inputs[rows]
        if self._basis is None:
            return inputs.astype(np.float64), inputs @ self._layer(0, weights)
        return inputs, np.add(self._offsets[rows], inputs @ weights.astype(np.float32), dtype=float)

    def _factors(self, inputs: Any, signals: Floats, head: _Factors | None) -> list[_Factors]:
        """The gradients with respect to w′."""
        if self._basis is None:
            return [_Factors(inputs, signals), *([head] if head else [])]
        gradients = (signals.astype(np.float32)[:, None] @ inputs)[:, 0].astype(np.float64)
        if head:
            hidden, errors = (factor.astype(np.float32) for factor in head)
            outer = (hidden[:, :, None] * errors[:, None, :]).reshape(len(hidden), -1)
            gradients += outer @ self._basis[1].reshape(-1, self._setup.subspace)
        return [_Factors(gradients, np.ones((len(gradients), 1)))]


def _error_signals(scores: Floats, classes: NDArray[np.intp]) -> Floats:
    """The cross-entropy's gradient in the scores."""
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    chances[np.arange(len(classes)), classes] -= 1
    return np.asarray(chances)


def _compare(
    layers: list[_Factors], clip: float, draw: Floats, total: Floats
) -> tuple[Floats, Floats]:
    """Add the members' clipped gradients to `total`; return each pair's ‖g‖² and ⟨g, ε⟩."""
    squares = sum(np.vecdot(x, x) * np.vecdot(s, s) for x, s in layers)
    cross = sum(np.vecdot(x[::2], x[1::2]) * np.vecdot(s[::2], s[1::2]) for x, s in layers)
    scales = np.minimum(1, clip / np.sqrt(squares))
    along, start = np.zeros(len(scales)), 0
    for inputs, signals in layers:
        block = slice(start, start + inputs.shape[1] * signals.shape[1])
        clipped = signals * scales[:, None]
        along += np.vecdot(inputs @ draw[block].reshape(inputs.shape[1], -1), clipped)
        total[block] += (inputs[::2].T @ clipped[::2]).ravel()
        start = block.stop
    lengths = (squares * scales**2).reshape(-1, 2).sum(axis=1) * (1 + _CANCELLATION)
    return lengths - 2 * cross * scales[::2] * scales[1::2], along[::2] - along[1::2]
