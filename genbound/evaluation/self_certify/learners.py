"""The two learners of `self-certify`. Each reads other rows only to score them, one by one.

Their constants were chosen on the USPS digits, scikit-learn's `digits` and small tables.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.data.datasets import Dataset
from genbound.evaluation.pick_to_learn.rounds import signed_margins
from genbound.evaluation.self_certify.schema import CACHED_ENTRIES, SelfCertifyRequest
from genbound.numerics.notation import Floats, Indices
from genbound.prediction.kernel import Scaling, similarities, squared_distances, weighted_sums
from genbound.prediction.models import read_features
from genbound.sparse.mode import Mode
from genbound.sparse.model import Predictor, SparseModel, unit_rows
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.training.settings import block_rows
from genbound.sparse.training.targets import Targets

# The kernel is exp(−this) between two kept rows at a typical distance.
_SHARPNESS = 2.5
_RIDGE = 0.05
# A kept row aims at a score of 1, plus this times how wrong it was when it was picked.
_EMPHASIS = 2.0
# A new atom is its row, moved towards the atoms of its class that code it, and away from others.
_PULL, _PUSH = 0.4, 0.6
# Against one label, an atom of the rest speaks for more rows, and its vote counts this much.
_REST = 1.4
# The kernel's scales are measured afresh whenever the kept rows double, until there are this many.
_SCALED_BY = 128


def all_features(request: SelfCertifyRequest) -> NDArray[Any]:
    """Each row as the learner takes it, as far as that needs no other row."""
    samples, blocks = request.train["x"], []
    step = block_rows(samples.shape[1])
    for start in range(0, samples.shape[0], step):
        rows = np.arange(start, min(start + step, samples.shape[0]))
        features = read_features(samples, rows, request.image_shape)
        if request.learner == "sparse":
            features = unit_rows(features)
        elif not request.scales_columns:
            features = Scaling().apply(features)
        blocks.append(features)
    return np.vstack(blocks)


class _OneWeightARow:
    """A linear predictor with an input for each kept row, and an output for each class kept."""

    def __init__(self, targets: Targets, noisy: bool) -> None:
        self.targets, self._noisy = targets, noisy
        # The class of each input, and the score that it aims at.
        self.labels, self._aims = np.empty(0, np.intp), np.empty(0)

    def add_inputs(self, rows: Indices, margins: Floats, copies: int = 1) -> None:
        """A worse mistake aims higher, which also mends more of the mistakes around it."""
        aims = 1 + (_EMPHASIS * np.clip(-margins, 0, 1)).round(2)
        self.labels = np.r_[self.labels, self.targets.values[rows].repeat(copies)]
        self._aims = np.r_[self._aims, aims.repeat(copies)]

    def scores(self, rows: Indices) -> Floats:
        raise NotImplementedError

    def wanted(self) -> Floats:
        """Inputs × outputs: the aim for the own class and 0 for others, or ± it for two classes."""
        seen = np.unique(self.labels)
        own = np.where(self.labels[:, None] == seen, self._aims[:, None], 0.0)
        return own[:, 1:] - own[:, :1] if len(seen) == 2 else own

    def margins(self, rows: Indices) -> Floats:
        seen, labels = np.unique(self.labels), self.targets.values[rows]
        known = np.isin(labels, seen)
        margins = np.where(known, np.inf, -np.inf)
        if len(seen) > 1 and known.any():
            places = np.searchsorted(seen, labels[known])
            margins[known] = signed_margins(self.scores(rows[known]), places, self._noisy)
        return margins

    def predictor(self, weights: Floats) -> Predictor:
        seen, classes = np.unique(self.labels), self.targets.classes
        assert classes is not None
        # One label against the rest is stored as that label alone.
        names = classes if len(classes) == 1 else classes[seen]
        return Predictor(
            "binary" if len(seen) == 2 else "multiclass", weights, np.zeros(len(weights)), names
        )


class SparseLearner(_OneWeightARow):
    """Each kept row makes one atom, which votes for the row's class with its entry in the code.

    On the USPS digits that kept far fewer rows than training the atoms by gradient descent did.
    """

    batch_share, watched_margin = 0.02, 0.2

    def __init__(self, features: Floats, targets: Targets, l1: float, noisy: bool) -> None:
        super().__init__(targets, noisy)
        self._features, self._l1, self._atoms = features, l1, features[:0]

    def learn(self, rows: Indices, margins: Floats) -> None:
        fresh = self._features[rows]
        if len(self._atoms):
            codes = Encoder(self._atoms, self._l1).encode(fresh).codes.toarray()
            alike = self.labels == self.targets.values[rows, None]
            fresh = unit_rows(fresh + (codes * np.where(alike, _PULL, -_PUSH)) @ self._atoms)
        self._atoms = np.vstack([self._atoms, fresh])
        self.add_inputs(rows, margins)

    def wanted(self) -> Floats:
        votes = super().wanted()
        one_against_rest = self.targets.task == "binary"
        return np.where(votes < 0, _REST * votes, votes) if one_against_rest else votes

    def scores(self, rows: Indices) -> Floats:
        encoder, votes = Encoder(self._atoms, self._l1), self.wanted()
        step = block_rows(self._features.shape[1])
        blocks = (self._features[rows[at : at + step]] for at in range(0, len(rows), step))
        return np.vstack([np.asarray(encoder.encode(block).codes @ votes) for block in blocks])

    def model(self) -> Dataset:
        predictor = self.predictor(np.ascontiguousarray(self.wanted().T))
        return SparseModel(self._atoms, Mode(self._l1), True, predictor).to_dataset()


class KernelLearner(_OneWeightARow):
    """Kernel ridge regression on the kept rows and, for images, on turned copies of them."""

    batch_share, watched_margin = 0.01, 0.2

    def __init__(
        self, request: SelfCertifyRequest, features: NDArray[Any], targets: Targets, noisy: bool
    ) -> None:
        super().__init__(targets, noisy)
        self._request, self._unscaled = request, features
        self._kept, self._scaled_at = np.empty(0, np.intp), 0
        most = min(request.most_kept, len(features)) * len(request.turns)
        # Similarities to the centres, for as many of the rows as are worth the memory.
        self._table = np.empty((min(len(features), CACHED_ENTRIES // most), most), np.float32)
        # The inverse of the Cholesky factor of the centres' kernel matrix. It grows in place.
        self._inverse = np.zeros((most, most))

    def learn(self, rows: Indices, margins: Floats) -> None:
        self._kept = np.r_[self._kept, rows]
        self.add_inputs(rows, margins, len(self._request.turns))
        if self._scaled_at < _SCALED_BY and len(self._kept) >= 2 * self._scaled_at:
            self._start_over()
            rows = self._kept
        self._add_centres(self._centres_of(rows))
        inverse = self._inverse[: len(self._centres), : len(self._centres)]
        self._weights = np.ascontiguousarray((inverse @ self.wanted()).T @ inverse, np.float32)

    def _start_over(self) -> None:
        self._scaling, self._features = Scaling(), self._unscaled
        if self._request.scales_columns:
            kept = self._unscaled[self._kept]
            low, high = kept.min(axis=0) / 2, kept.max(axis=0) / 2
            self._scaling = Scaling(low + high, np.where(high > low, high - low, 1.0))
            self._features = self._scaling.apply(self._unscaled)
        kept = self._features[self._kept]
        typical = float(squared_distances(kept, kept).mean(dtype=np.float64))
        self._gamma = _SHARPNESS / max(typical, 1.0)
        self._centres = self._features[:0]
        self._filled = np.zeros(len(self._table), np.intp)
        self._scaled_at = len(self._kept)

    def _centres_of(self, rows: Indices) -> NDArray[Any]:
        request = self._request
        copies = [
            read_features(request.train["x"], rows, request.image_shape, turn)
            for turn in request.turns
        ]
        return self._scaling.apply(np.stack(copies, axis=1).reshape(-1, self._features.shape[1]))

    def _add_centres(self, fresh: NDArray[Any]) -> None:
        old, self._centres = len(self._centres), np.vstack([self._centres, fresh])
        rows = similarities(fresh, self._centres, self._gamma).astype(np.float64)
        inverse, new = self._inverse[:old, :old], slice(old, len(self._centres))
        left = rows[:, :old] @ inverse.T
        rest = rows[:, new] + _RIDGE * np.eye(len(fresh)) - left @ left.T
        self._inverse[new, new] = corner = np.linalg.inv(np.linalg.cholesky(rest))
        self._inverse[new, :old] = -corner @ (left @ inverse)

    def scores(self, rows: Indices) -> Floats:
        count, scores = len(self._centres), np.empty((len(rows), len(self._weights)))
        starts = np.full(len(rows), -1)
        cached = rows < len(self._table)
        starts[cached] = self._filled[rows[cached]]
        for start in np.unique(starts):
            places = np.flatnonzero(starts == start)
            step = block_rows(self._features.shape[1] + count - start)
            for block in np.split(places, range(step, len(places), step)):
                scores[block] = self._score_block(rows[block], start)
        self._filled[rows[cached]] = count
        return scores

    def _score_block(self, rows: Indices, start: int) -> Floats:
        """The table holds these rows' first `start` similarities; −1 if it has no room for them."""
        fresh = similarities(self._features[rows], self._centres[max(start, 0) :], self._gamma)
        if start < 0:
            return weighted_sums(fresh, np.arange(len(rows)), self._weights)
        self._table[rows, start : len(self._centres)] = fresh
        return weighted_sums(self._table, rows, self._weights)

    def model(self) -> Dataset:
        scaling = {name: part for name, part in vars(self._scaling).items() if part is not None}
        kernel = {"centres": self._centres.astype(np.float32), "gamma": np.array([self._gamma])}
        return Dataset(kernel | scaling | self.predictor(self._weights.astype(np.float64)).arrays())
