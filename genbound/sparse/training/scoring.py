"""Runs a model over samples, a block at a time, so that no copy of them all is made."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from genbound.data.arrays import Array
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress, no_progress
from genbound.sparse.analysis.gram import Gram
from genbound.sparse.analysis.margins import Margins, assess, sample_margins
from genbound.sparse.model import SparseModel, read_rows
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.training.settings import block_rows


def encode_blocks(
    model: SparseModel, samples: Array, rows: Indices, progress: Progress = no_progress
) -> Iterator[tuple[Floats, Any]]:
    """Runs of the chosen rows, preprocessed, each with its CSR codes."""
    encoder = Encoder(model.dictionary, **model.mode.arguments())
    step = block_rows(sum(model.dictionary.shape))
    for start in range(0, len(rows), step):
        block = read_rows(samples, rows[start : start + step], model.normalize)
        yield block, encoder.encode(block, threads=1).codes
        progress(min(1.0, (start + step) / len(rows)))


def score(
    model: SparseModel, samples: Array, rows: Indices, progress: Progress = no_progress
) -> Floats:
    """Chosen rows × outputs."""
    assert model.predictor is not None
    blocks = encode_blocks(model, samples, rows, progress)
    return np.vstack([model.predictor.scores(codes) for _, codes in blocks])


def score_with_margins(
    model: SparseModel, samples: Array, rows: Indices, progress: Progress = no_progress
) -> tuple[Floats, Margins]:
    """Margins are proved for plain codes only. For others they are given as zero."""
    assert model.predictor is not None
    scores, gram, plain = [], Gram.of(model.dictionary), model.mode.is_plain().holds
    sparsity, margins = 0, np.full(len(model.dictionary), model.l1 if plain else 0.0)
    for block, codes in encode_blocks(model, samples, rows, progress):
        scores.append(model.predictor.scores(codes))
        sparsity = max(sparsity, int(np.diff(codes.indptr).max()))
        if plain:
            fit = assess(block, gram, model.l1, model.l2, codes)
            np.minimum(margins, sample_margins(fit).min(axis=0), out=margins)
    return np.vstack(scores), Margins(sparsity, margins)
