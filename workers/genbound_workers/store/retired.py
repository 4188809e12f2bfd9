"""Stored jobs that name an experiment or a field which has since been removed."""

from typing import Any

import orjson

from genbound.operations.catalogue import find_experiment
from genbound.operations.operation import Experiment
from genbound_workers.store.records import Record

# Each successor takes the same request, and no removed field ever changed a figure.
_SUCCESSORS = {"sparse-predict": "predict"}
_REMOVED_FIELDS = {("certify", "zero_one")}


def experiment_of(record: Record) -> Experiment[Any, Any]:
    """The experiment that computes a stored job, and reports on it."""
    return find_experiment(_SUCCESSORS.get(record.experiment, record.experiment))


def request_of(record: Record) -> dict[str, Any]:
    """A stored job's request, as its experiment takes it today."""
    fields = orjson.loads(record.request).items()
    return {name: v for name, v in fields if (record.experiment, name) not in _REMOVED_FIELDS}
