"""Whether a prediction made from a code survives a change of the dictionary."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats
from genbound.sparse.analysis.gram import EPSILON, TINY
from genbound.sparse.model import Predictor
from genbound.sparse.stability.certificates import Certificates
from genbound.sparse.training.targets import predictions


class PredictionGuard:
    """Tells whether a linear predictor's answers change, and within which radius they cannot.

    A class changes when it flips; a regression's output, when it moves by more than `tolerance`.
    """

    def __init__(self, predictor: Predictor, tolerance: float | None) -> None:
        # Scaling by a power of two changes no prediction, and keeps every score in range.
        largest = max(np.abs(predictor.weights).max(), np.abs(predictor.intercept).max())
        exponent = -max(int(np.frexp(largest)[1]), -900)
        weights, intercept = (
            np.ldexp(x, exponent) for x in (predictor.weights, predictor.intercept)
        )
        self.predictor = Predictor(predictor.task, weights, intercept, predictor.classes)
        self.tolerance = None if tolerance is None else tolerance * 2.0**exponent

    def labels(self, codes: Any) -> NDArray[Any]:
        """A classifier's answer for each code."""
        return predictions(self.predictor, self.predictor.scores(codes))

    def changed(self, codes: Any, other_codes: Any) -> NDArray[np.bool]:
        """For each sample, whether its two codes give different answers."""
        if self.tolerance is None:
            return np.asarray(self.labels(codes) != self.labels(other_codes))
        moves = np.abs((codes - other_codes) @ self.predictor.weights.T)
        return np.asarray(moves.max(axis=1) > self.tolerance)

    def radius(self, certificates: Certificates, codes: Any) -> Floats:
        """For each sample, a change of the dictionary within which its answer holds."""
        radius = np.full(codes.shape[0], np.inf)
        for weights, gaps in self._contests(codes, certificates.order):
            np.minimum(radius, certificates.score_radius(weights, gaps), out=radius)
        return radius

    def _contests(self, codes: Any, order: NDArray[np.int64]) -> Iterator[tuple[Floats, Floats]]:
        """Each linear score that must hold, with its weights in `order`, and the room it has."""
        weights, intercept = self.predictor.weights, self.predictor.intercept
        scores = self.predictor.scores(codes)
        errors = (abs(codes) @ np.abs(weights.T) + np.abs(intercept)) * (len(weights.T) + 4)
        errors = errors * EPSILON + TINY
        if self.tolerance is not None:
            for output, error in zip(weights, errors.T, strict=True):
                yield output[order], self.tolerance - error
        elif self.predictor.task == "binary":
            yield weights[0][order], np.abs(scores[:, 0]) - errors[:, 0]
        else:
            rows, top = np.arange(len(scores)), scores.argmax(axis=1)
            lead, leading = (scores - errors)[rows, top], weights[top[:, None], order]
            for rival, output in enumerate(weights):
                gaps = lead - scores[:, rival] - errors[:, rival]
                yield leading - output[order], np.where(top == rival, np.inf, gaps)
