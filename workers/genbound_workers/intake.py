"""From a request's fields to an accepted job."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from genbound.data.arrays import Array
from genbound.data.data_field import data_fields
from genbound.data.datasets import Dataset
from genbound.data.resolving import dataset_ids, resolve
from genbound.data.tables import Table
from genbound.errors import InvalidInput, TooLarge
from genbound.fields import Model
from genbound.operations.catalogue import find_experiment
from genbound.operations.operation import Cost, Experiment, Sharded
from genbound_workers.logs import ORIGIN
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from genbound_workers.store.index import GRACE_SECONDS
from genbound_workers.store.jobs import Snapshot
from genbound_workers.store.records import Record
from genbound_workers.store.usage import size_of

# A larger array is stored once as a file, rather than parsed again by every shard.
_MAX_INLINE_VALUES = 2000
# What a compute process holds before any work: the interpreter, libraries and compiled code.
_RESTING_BYTES = 4 * 10**8


@dataclass(frozen=True)
class Submission:
    """A request that has passed every check."""

    owner: str
    job: str
    operation: Experiment[Any, Any]
    request: Model

    @property
    def inputs(self) -> list[str]:
        return dataset_ids(self.request)


def prepare(store: Store, limits: Settings, owner: str, name: str, fields: Any) -> Submission:
    """Check a request against its data and the limits, and name its job."""
    operation = find_experiment(name)
    request = operation.request.parse(fields)
    if sum(8 * math.prod(array.shape) for array in _inline(request)) > limits.max_array_bytes:
        raise TooLarge(f"the request's arrays pass the limit of {limits.max_array_bytes:,} bytes")
    request = resolve(request, store.datasets(owner).find)
    operation.verify(request)
    _check_cost(operation.cost(request), limits)
    return Submission(owner, operation.key(owner, request), operation, request)


def _inline(request: Model) -> Iterator[Array]:
    for _, holder in data_fields(request):
        if holder.reference is None and not isinstance(holder, Table):
            arrays = holder.values() if isinstance(holder, Dataset) else [holder]
            yield from (array for array in arrays if array.reference is None)


def _check_cost(cost: Cost, limits: Settings) -> None:
    if not cost.core_seconds <= limits.max_core_seconds:
        raise InvalidInput(
            "body",
            f"the work is estimated at {cost.core_seconds:.3g} core-seconds, past the limit of "
            f"{limits.max_core_seconds:g}; ask for less, or have GENBOUND_MAX_CORE_SECONDS raised",
            code="too_many",
        )
    if not cost.peak_bytes <= limits.max_memory_bytes - _RESTING_BYTES:
        raise InvalidInput(
            "body",
            f"the work is estimated to need {(cost.peak_bytes + _RESTING_BYTES) / 1e9:.3g} GB of "
            f"memory, past the limit of {limits.max_memory_bytes / 1e9:.3g} GB; ask for less, or "
            "have GENBOUND_MAX_MEMORY_BYTES raised",
            code="too_many",
        )


def accept(store: Store, limits: Settings, submission: Submission) -> tuple[Snapshot, bool]:
    """Store the request. Says whether it started a run, rather than joined one."""
    owner, job = submission.owner, submission.job
    operation, request, jobs = submission.operation, submission.request, store.jobs(owner)
    shards = len(operation.run.plan(request)) if isinstance(operation.run, Sharded) else 0
    large: list[Array | Table] = [
        array for array in _inline(request) if math.prod(array.shape) > _MAX_INLINE_VALUES
    ]
    tables = [each for _, each in data_fields(request) if isinstance(each, Table)]
    large += [t for t in tables if not t.reference and t.rows * len(t.columns) > _MAX_INLINE_VALUES]

    def save_request() -> Record:
        if large:
            # In case this process dies before the job is accepted.
            jobs.index.schedule(time.time() + GRACE_SECONDS, "job", job)
        with store.usage.reserved(owner, size_of(large), limits.max_storage_bytes):
            stored = store.datasets(owner).save_with_job(job, request, large)
        return Record(
            operation.name,
            operation.version,
            time.time_ns() // 1000,
            shards=shards if shards > 1 else 0,
            inputs=dataset_ids(stored),
            max_core_seconds=limits.max_core_seconds,
            max_storage_bytes=limits.max_storage_bytes,
            request_id=ORIGIN.get().request_id,
            trace=ORIGIN.get().trace,
            request=stored.model_dump_json(exclude_unset=True, by_alias=True).encode(),
        )

    return jobs.accept(job, save_request)
