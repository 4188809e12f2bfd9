"""A user's training rows as tensors, and a network's scores for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.data.arrays import Array
from genbound.errors import InvalidInput

_REREAD_ROWS = 64
_DATASET = "a Dataset of (input, label) pairs, or of dicts with a `labels` entry"


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Inputs by the name of the network's argument, or under None if it takes one; and classes."""

    inputs: Mapping[str | None, torch.Tensor]
    labels: torch.Tensor

    @classmethod
    def read(cls, x: Any, y: Any) -> "TrainingRows":
        """A Dataset is read once, so that training and the count of errors see the same rows."""
        if y is None:
            x, y = _collate(x)
        elif isinstance(x, torch.utils.data.Dataset):
            raise InvalidInput("y", "a Dataset holds its labels; leave this out", code="conflict")
        named = x if isinstance(x, Mapping) else {None: x}
        inputs, labels = {name: _tensor("x", named[name]) for name in named}, _tensor("y", y)
        if labels.shape not in [(len(labels),), (len(labels), 1)]:
            message = f"has shape {tuple(labels.shape)}; give one class number for each row"
            raise InvalidInput("y", message, code="wrong_shape")
        if (labels != labels.long()).any() or labels.long().min() < 0:
            message = "give each row's class as the number of the network's output for it, from 0"
            raise InvalidInput("y", message, code="wrong_type")
        if (lengths := {len(each) for each in inputs.values()}) != {len(labels)}:
            message = f"has {len(labels):,} rows, and `x` has {sorted(lengths)}"
            raise InvalidInput("y", message, code="wrong_shape")
        return cls(inputs, labels.long().flatten())

    def __len__(self) -> int:
        return len(self.labels)

    def repeats(self, *, natural: bool) -> Repeats:
        """The rows whose inputs repeat an earlier row's, whatever their labels."""
        parts = [each.reshape(len(self), -1).float() for each in self.inputs.values()]
        matrix = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return Repeats.among(MatrixRows(Array(matrix.numpy())), natural=natural)

    def scores(self, network: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
        """The network's score for each class of each of these rows, on the network's device."""
        weights = next(each for each in network.parameters() if each.is_floating_point())
        batch: dict[Any, torch.Tensor] = {
            name: each[rows].to(weights.device, weights.dtype if each.is_floating_point() else None)
            for name, each in self.inputs.items()
        }
        output = network(batch[None]) if None in batch else network(**batch)
        output = getattr(output, "logits", output)
        is_tensor = isinstance(output, torch.Tensor)
        if not is_tensor or output.ndim > 2 or (len(rows) > 1 and output.shape[:1] != rows.shape):
            found = f"shape {tuple(output.shape)}" if is_tensor else f"a {type(output).__name__}"
            message = f"it returned {found} for {len(rows)} rows; return a row of logits for each"
            raise InvalidInput("network", message, code="wrong_shape")
        scores = output.reshape(len(rows), -1).float()
        # A single logit is that of class 1 against class 0.
        return torch.nn.functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores


def _collate(dataset: Any) -> tuple[Any, Any]:
    if isinstance(dataset, np.ndarray | torch.Tensor | Mapping):
        raise InvalidInput("y", f"give the labels, or give as `x` {_DATASET}", code="required")
    if isinstance(dataset, torch.utils.data.IterableDataset):
        message = "a stream cannot be checked for random augmentation; if it has none, give list(x)"
        raise InvalidInput("x", message, code="unsupported")
    try:
        items = [dataset[row] for row in range(len(dataset))]
        whole = torch.utils.data.default_collate(items)
        _require_fixed(dataset, items)
        if isinstance(whole, Mapping):
            return {name: whole[name] for name in whole if name != "labels"}, whole["labels"]
        x, y = whole
    except InvalidInput:
        raise
    except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        message = f"give {_DATASET}, whose inputs all have one shape ({error!r})"
        raise InvalidInput("x", message, code="wrong_type") from error
    return x, y


def _require_fixed(dataset: Any, items: list[Any]) -> None:
    """Refuses a random transform: the certificate would be about the transformed rows."""
    rows = range(0, len(items), max(1, len(items) // _REREAD_ROWS))
    first, second = (
        torch.utils.data.default_collate([source[row] for row in rows])
        for source in (items, dataset)
    )
    try:
        torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    except AssertionError as error:
        message = (
            "the Dataset gives a row differently each time. Remove random augmentation, and give "
            "the rows as the network will meet them"
        )
        raise InvalidInput("x", message, code="premise") from error


def _tensor(field: str, values: Any) -> torch.Tensor:
    try:
        tensor = values if isinstance(values, torch.Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        message = "give an array of numbers. Number any names or words first, and pad sequences"
        raise InvalidInput(field, message, code="wrong_type") from error
    if not tensor.ndim or not tensor.numel():
        raise InvalidInput(field, "it has no rows", code="too_few")
    if not tensor.isfinite().all():
        raise InvalidInput(field, "it holds NaN or infinity", code="missing_values")
    return tensor.detach().cpu()
