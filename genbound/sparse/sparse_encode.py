"""`sparse-encode`: sparse codes for a batch of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.bounds.theory.inputs import SPARSE_PAPER
from genbound.data.arrays import Array
from genbound.numerics.monte_carlo import join
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded
from genbound.operations.resources import Form
from genbound.results import Result
from genbound.sparse.mode import (
    TOLERANCE,
    Mode,
    describe_zero_codes,
)
from genbound.sparse.model import CodingRequest

_LISTED_ROWS = 100


class SparseEncodeRequest(CodingRequest):
    """Samples to encode, with `dictionary` and a mode, or with a trained `model`."""


class SparseEncodeResult(Result):
    """The codes, with the evidence that they are optimal."""

    codes: Array = Field(description="Samples × atoms, sparse.")
    optimality: float = Field(
        description="The worst violation of the optimality conditions, rounding included, as a "
        f"share of ‖sample‖·‖longest atom‖. It is at most {TOLERANCE:g}, or 2e-07 where atoms with "
        "no penalty are nearly dependent."
    )
    duality_gap: float | None = Field(
        description="No code's objective is further above its minimum. Null with `nonzeros`, whose "
        "codes are optimal only on the atoms chosen."
    )
    objective: float = Field(
        description="The mean objective. With `nonzeros` that is half the squared residual, and "
        "with `max_error` alone ‖z‖₁."
    )
    mean_support: float = Field(description="The mean number of atoms in a code.")
    largest_support: int = Field(description="The most atoms in one code.")
    not_unique: int | None = Field(
        description="How many samples have other codes that are as good. Null with `nonzeros`."
    )
    not_unique_rows: list[int] = Field(description=f"The first {_LISTED_ROWS} of them, from 0.")
    unique: Array | None = Field(
        description="For each sample, 1 if its code is the only optimal one. Null if all are."
    )


def cost(request: SparseEncodeRequest) -> Cost:
    """That of encoding every row, and keeping the codes."""
    return request.workload().cost(request.samples.info)


def plan(request: SparseEncodeRequest) -> Sequence[range]:
    """The runs of rows that workers take."""
    return request.workload().shards(request.samples.shape[0])


def run_shard(request: SparseEncodeRequest, rows: range, progress: Progress) -> Part:
    """The codes of a run of rows, as the parts of a CSR array."""
    from genbound.sparse.solver.encoder import Encoder

    model, count = request.load_model(), request.samples.shape[0]
    part = slice(rows.start, rows.stop)
    found = Encoder(model.dictionary, **model.mode.arguments(), expected_rows=count).encode(
        request.samples.load()[part],
        mask=None if request.mask is None else request.mask.load()[part],
        normalize=model.normalize,
        progress=progress,
        first_row=rows.start,
    )
    return {
        "data": found.codes.data,
        "indices": found.codes.indices,
        "counts": np.diff(found.codes.indptr),
        "unique": np.ones(len(rows), bool) if found.unique is None else found.unique,
        "figures": np.array([[found.optimality, found.duality_gap or 0.0, found.objectives.sum()]]),
    }


def merge(request: SparseEncodeRequest, parts: Sequence[Part]) -> SparseEncodeResult:
    """The result, from the shards' codes in order."""
    from genbound.sparse.solver.encoder import pack_codes

    whole = join(parts)
    counts, (optimality, gaps, objectives) = whole["counts"], whole["figures"].T
    atoms, ambiguous = request.outline().atoms, np.flatnonzero(~whole["unique"])
    mode = request.outline().mode
    greedy = mode.nonzeros is not None
    return SparseEncodeResult(
        summary=_summary(mode, counts, atoms, optimality.max(), len(ambiguous)),
        codes=Array(pack_codes(whole["data"], whole["indices"], counts, atoms)),
        optimality=optimality.max(),
        duality_gap=None if greedy else gaps.max(),
        objective=objectives.sum() / len(counts),
        mean_support=counts.mean(),
        largest_support=int(counts.max()),
        not_unique=None if greedy else len(ambiguous),
        not_unique_rows=ambiguous[:_LISTED_ROWS].tolist(),
        unique=Array(whole["unique"]) if len(ambiguous) else None,
    )


def _summary(
    mode: Mode, counts: NDArray[Any], atoms: int, optimality: float, ambiguous: int
) -> str:
    if mode.penalised and not counts.any():
        return "Every code is zero: no sample correlates with an atom by more than `l1`."
    samples = "1 sample" if len(counts) == 1 else f"{len(counts):,} samples"
    text = f"Encoded {samples} with {counts.mean():.3g} of {atoms:,} atoms on average."
    text = " ".join([text, *describe_zero_codes(mode, np.mean(counts == 0))])
    if mode.nonzeros is not None:
        return f"{text} The atoms were chosen greedily, and fitted by least squares."
    text += f" The optimality conditions hold to {optimality:.1e}."
    if not ambiguous:
        return f"{text} Every code is unique."
    cure = "; any `l2` above zero would make them so" if mode.penalised else ""
    return f"{text} Codes that are not unique: {ambiguous:,}{cure}."


_EXAMPLE = {
    "samples": [[0.5, 0.5], [0.6, -0.8], [0.05, 0.0]],
    "dictionary": [[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]],
}

operation = Experiment(
    name="sparse-encode",
    version=3,
    title="Write samples with a few atoms",
    topic="signals",
    rank=10,
    statement="Writes each sample as a weighted sum of a few atoms of a dictionary. The code z of "
    "a sample x minimises ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖² (the LASSO, or the elastic net), and is "
    "checked against the optimality conditions. A code can instead be held to an error or to a "
    "number of atoms, be kept non-negative, and ignore entries that were not observed.",
    source=f"{SPARSE_PAPER}, eq. 1, with a factor ½",
    request=SparseEncodeRequest,
    result=SparseEncodeResult,
    check=SparseEncodeRequest.check_norms,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example=_EXAMPLE | {"l1": 0.1},
    forms=[
        Form(
            title="With a penalty",
            fields=["dictionary", "l1", "l2", "positive", "normalize"],
            example=_EXAMPLE | {"l1": 0.1},
        ),
        Form(
            title="With a few atoms, or within an error",
            fields=["dictionary", "nonzeros", "max_error", "positive", "normalize"],
            example=_EXAMPLE | {"nonzeros": 1},
        ),
        Form(
            title="With a trained model",
            fields=["model"],
            example={
                "samples": _EXAMPLE["samples"],
                "model": {"dictionary": _EXAMPLE["dictionary"], "l1": [0.1]},
            },
        ),
    ],
)
