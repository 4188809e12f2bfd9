"""Everything that `sparse-stability` finds for a block of samples, one array a finding."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.monte_carlo import join
from genbound.numerics.notation import Floats
from genbound.operations.operation import Part, Progress
from genbound.sparse.analysis.gram import EPSILON, TINY, Gram
from genbound.sparse.analysis.margins import row_blocks
from genbound.sparse.model import Predictor
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.stability.certificates import Certificates, theorem_radii
from genbound.sparse.stability.schema import SparseStabilityRequest
from genbound.sparse.training.targets import predictions

Findings = dict[str, NDArray[Any]]


def certify_rows(request: SparseStabilityRequest, rows: range, progress: Progress) -> Part:
    certifier, blocks = Certifier(request), []
    for block in row_blocks(rows, certifier.gram, request.outputs):
        blocks.append(certifier.certify(request.rows(block), block.start))
        progress((block.stop - rows.start) / len(rows))
    distance = [] if certifier.distance is None else [certifier.distance]
    return join(blocks) | {"distance": np.array(distance)}


def spectral_distance(dictionary: Floats, other: Floats) -> float:
    """At least ‖other − dictionary‖₂."""
    distance = float(np.linalg.norm(other - dictionary, 2))
    return distance * (1 + 8 * sum(dictionary.shape) * EPSILON)


class Certifier:
    def __init__(self, request: SparseStabilityRequest) -> None:
        self.model, self.spare = request.load_model(), request.spare_atoms
        self.gram = Gram.of(self.model.dictionary)
        self.encoder = Encoder(self.model.dictionary, self.model.l1, self.model.l2)
        predictor, second = request.load_predictor(self.model), request.load_second()
        self.guard = None if predictor is None else PredictionGuard(predictor, request.tolerance)
        self.distance, self.second_encoder = request.perturbation, None
        if second is not None:
            self.distance = spectral_distance(self.model.dictionary, second)
            self.second_encoder = Encoder(second, self.model.l1, self.model.l2)

    def certify(self, samples: Floats, first_row: int) -> Findings:
        codes = self.encoder.encode(samples, first_row=first_row).codes
        found = Certificates.of(samples, self.gram, self.model.l1, self.model.l2, codes, self.spare)
        findings = _radii(found) | theorem_radii(found, codes, self.gram.longest, self.model.l2)
        if self.guard is not None:
            findings["prediction_radius"] = self.guard.radius(found, codes)
            if self.guard.tolerance is None:
                findings["predictions"] = self.guard.labels(codes)
        if self.distance is not None:
            findings["movement_bound"] = found.movement(self.distance)
        if self.second_encoder is not None:
            new_codes = self.second_encoder.encode(samples, first_row=first_row).codes
            findings |= self._compare(found, codes, new_codes)
        return findings

    def _compare(self, found: Certificates, codes: Any, new_codes: Any) -> Findings:
        new = new_codes.toarray()
        held = (np.take_along_axis(new, found.order, axis=1) != 0) & found.allowed
        findings = {
            # Unlike a sum of squares, this cannot overflow.
            "moved": np.hypot.reduce(new - codes.toarray(), axis=1, initial=0.0),
            "stayed": held.sum(axis=1) == np.count_nonzero(new, axis=1),
        }
        if self.guard is not None:
            findings["flipped"] = self.guard.changed(codes, new_codes)
        return findings


def _radii(found: Certificates) -> Findings:
    radius = found.at(found.radii, found.best_size)
    return {
        "radius": radius,
        "movement": found.movement(radius),
        "limiting_atom": found.first_outside(found.best_size),
        "margin": found.margin_of(found.best_size),
        "sparsity": found.sparsity,
        "allowed_count": found.best_size,
        "allowed_indices": found.order[found.allowed].astype(np.int32),
        "support_radius": found.at(found.radii, found.sparsity),
        "support_limiting_atom": found.first_outside(found.sparsity),
    }


class PredictionGuard:
    """A class changes when it flips; a regression's output, when it moves by `tolerance`."""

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
        return predictions(self.predictor, self.predictor.scores(codes))

    def changed(self, codes: Any, other_codes: Any) -> NDArray[np.bool]:
        if self.tolerance is None:
            return np.asarray(self.labels(codes) != self.labels(other_codes))
        moves = np.abs((codes - other_codes) @ self.predictor.weights.T)
        return np.asarray(moves.max(axis=1) > self.tolerance)

    def radius(self, certificates: Certificates, codes: Any) -> Floats:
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
