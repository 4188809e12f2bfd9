"""Everything that `sparse-stability` finds for a run of samples, as one array for each finding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.monte_carlo import join
from genbound.numerics.notation import Floats
from genbound.operations.operation import Part, Progress
from genbound.sparse.analysis.gram import Gram
from genbound.sparse.analysis.margins import row_blocks
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.stability.certificates import Certificates, theorem_radii
from genbound.sparse.stability.comparison import SecondDictionary, compare_codes
from genbound.sparse.stability.prediction_guard import PredictionGuard
from genbound.sparse.stability.schema import SparseStabilityRequest

Findings = dict[str, NDArray[Any]]


def examine_rows(request: SparseStabilityRequest, rows: range, progress: Progress) -> Part:
    """One shard's findings, with the size of the change under `distance` if there is one."""
    if not request.has_radius().holds and request.second_dictionary is None:
        return {}
    examiner, blocks = Examiner(request), []
    for block in row_blocks(rows, examiner.model.dictionary, request.outputs):
        blocks.append(examiner.examine(block))
        progress((block.stop - rows.start) / len(rows))
    distance = [] if examiner.distance is None else [examiner.distance]
    return join(blocks) | {"distance": np.array(distance)}


class Examiner:
    """Gives each sample its radii, and compares its codes under the two dictionaries."""

    def __init__(self, request: SparseStabilityRequest) -> None:
        self.request, self.model = request, request.load_model()
        self.encoder = Encoder(self.model.dictionary, **self.model.mode.arguments())
        self.gram = Gram.of(self.model.dictionary) if request.has_radius().holds else None
        predictor = request.load_predictor(self.model)
        self.guard = None if predictor is None else PredictionGuard(predictor, request.tolerance)
        self.distance, self.second = request.perturbation, None
        if request.second_dictionary is not None:
            self.second = SecondDictionary(request, self.model)
            self.second_encoder = Encoder(self.second.atoms, **self.second.model.mode.arguments())
            self.distance = self.second.distance

    def examine(self, block: slice) -> Findings:
        """The findings for these rows of the request's samples."""
        samples, mask = self.request.rows(block), self.request.mask_rows(block)
        old = self.encoder.encode(samples, mask=mask, first_row=block.start)
        findings: Findings = {"sparsity": np.diff(old.codes.indptr)}
        if self.guard is not None and self.guard.tolerance is None:
            findings["predictions"] = self.guard.labels(old.codes)
        certificates = None
        if self.gram is not None:
            mode, spare = self.model.mode, self.request.spare_atoms
            certificates = Certificates.of(samples, self.gram, mode, old.codes, spare)
            findings |= self._radii(certificates, old.codes, self.gram.longest)
        if self.second is not None:
            new = self.second_encoder.encode(samples, mask=mask, first_row=block.start)
            new_codes = self.second.pairing.align_codes(new.codes)
            findings |= self._differences(old.codes, new_codes, certificates)
            # A greedy code has no `unique`: it is whatever its steps give.
            findings["unique"] = np.ones(len(samples), bool)
            if old.unique is not None and new.unique is not None:
                findings["unique"] = old.unique & new.unique
        return findings

    def _radii(self, found: Certificates, codes: Any, longest: float) -> Findings:
        radius: Floats = found.at(found.radii, found.best_size)
        findings: Findings = theorem_radii(found, codes, longest) | {
            "radius": radius,
            "movement": found.movement(radius),
            "limiting_atom": found.first_outside(found.best_size),
            "margin": found.margin_of(found.best_size),
            "allowed_count": found.best_size,
            "allowed_indices": found.order[found.allowed].astype(np.int32),
            "support_radius": found.at(found.radii, found.sparsity),
            "support_limiting_atom": found.first_outside(found.sparsity),
        }
        if self.guard is not None:
            findings["prediction_radius"] = self.guard.radius(found, codes)
        if self.distance is not None:
            findings["movement_bound"] = found.movement(self.distance)
        return findings

    def _differences(self, codes: Any, new_codes: Any, found: Certificates | None) -> Findings:
        findings = compare_codes(codes, new_codes)
        if found is not None:
            used = new_codes.toarray() != 0
            allowed = np.take_along_axis(used, found.order, axis=1) & found.allowed
            findings["stayed"] = allowed.sum(axis=1) == used.sum(axis=1)
        if self.guard is not None:
            # The predictor has no weight for an atom without a partner.
            findings["flipped"] = self.guard.changed(codes, new_codes[:, : codes.shape[1]])
        return findings
