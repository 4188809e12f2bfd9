"""`sparse-encode`: LASSO or elastic-net codes for a batch of samples."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from genbound.arrays import Array
from genbound.operation import Cost, Experiment, Part, Progress, Sharded
from genbound.results import Result
from genbound.sparse.encoder import Encoder
from genbound.sparse.model import CodingRequest


class SparseEncodeRequest(CodingRequest):
    """Samples to encode, with `dictionary` and `l1` or with a trained `model`."""


class SparseEncodeResult(Result):
    codes: Array = Field(description="Samples × atoms, sparse.")
    optimality: float = Field(description="The worst violation.")


def check(request: SparseEncodeRequest) -> None:
    request.outline()


def cost(request: SparseEncodeRequest) -> Cost:
    return Cost(request.samples.shape[0] * 2e-5, 1e8)


def plan(request: SparseEncodeRequest) -> Sequence[slice]:
    return [slice(start, start + 9600) for start in range(0, request.samples.shape[0], 9600)]


def run_shard(request: SparseEncodeRequest, rows: slice, progress: Progress) -> Part:
    model = request.load_model()
    found = Encoder(model.dictionary, model.l1, model.l2).encode(
        request.rows(rows), progress=progress
    )
    codes = found.codes
    return {
        "data": codes.data,
        "indices": codes.indices,
        "counts": np.diff(codes.indptr),
        "optimality": np.array([found.optimality]),
    }


def merge(request: SparseEncodeRequest, parts: Sequence[Part]) -> SparseEncodeResult:
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    shape = (request.samples.shape[0], request.outline().atoms)
    codes = csr_array((whole["data"], whole["indices"], np.r_[0, whole["counts"].cumsum()]), shape)
    return SparseEncodeResult(
        summary="Encoded.", codes=Array(codes), optimality=float(whole["optimality"].max())
    )


operation = Experiment(
    name="sparse-encode",
    title="Sparse codes",
    statement="For each sample x, the code z that minimises ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖².",
    source="On the Sample Complexity of Predictive Sparse Coding, eq. 1, with a factor ½",
    request=SparseEncodeRequest,
    result=SparseEncodeResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example={
        "samples": [[0.5, 0.5], [0.6, -0.8], [0.05, 0.0]],
        "dictionary": [[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]],
        "l1": 0.1,
    },
)
