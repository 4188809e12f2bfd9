"""What a predictor is asked for: labels as training targets, and scores as predictions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genbound.data.array_info import MAX_LABELS, ArrayInfo, describe
from genbound.data.classes import (
    Label,
    check_same_kind,
    class_counts,
    class_indices,
    find_classes,
)
from genbound.data.frames import listed
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.sparse.model import Predictor, Task

# With more distinct whole numbers than this, labels may as well be quantities.
_MAX_ASSUMED_CLASSES = 50
# Squared errors and weights must stay within the range that the bounds take.
_LARGEST_TARGET = 1e19


def choose_task(labels: ArrayInfo, task: Task | None, positive: Label | None, field: str) -> Task:
    """The task that was asked for, or that the labels imply. Refuses labels that do not suit it."""
    if positive is not None and task not in (None, "binary"):
        raise InvalidInput(
            "positive_label", f"makes the task binary, not {task}; remove one", code="conflict"
        )
    task = "binary" if positive is not None else task or _implied_task(labels, field)
    if task == "regression":
        check_quantities(labels, field)
        return task
    classes = list(class_counts(labels, field))
    if positive is not None and 0 not in class_indices(np.array(classes), [positive]):
        raise InvalidInput(
            "positive_label",
            f"no training sample has this label; use one of {listed(classes)}, or add samples",
            code="unknown_name",
        )
    if len(classes) == 1:
        raise InvalidInput(
            field,
            f"the training samples hold one class only, {classes[0]}; add another class",
            code="too_few",
        )
    if task == "binary" and positive is None and len(classes) > 2:
        raise InvalidInput(
            "positive_label",
            f"is needed to make {len(classes)} classes binary; name one of them",
            code="required",
        )
    return task


def _implied_task(labels: ArrayInfo, field: str) -> Task:
    count = len(labels.label_counts) if labels.label_counts else MAX_LABELS + 1
    if labels.dtype != "text" and not labels.integral:
        return "regression"
    if labels.dtype != "text" and count > _MAX_ASSUMED_CLASSES:
        raise InvalidInput(
            "task",
            f"`{field}` holds over {_MAX_ASSUMED_CLASSES} distinct whole numbers, which may be "
            "classes or quantities; set `task` to multiclass or regression",
            code="ambiguous",
        )
    return "multiclass" if count > 2 else "binary"


def check_quantities(labels: ArrayInfo, field: str) -> None:
    """Refuse targets that a regression cannot take."""
    if labels.dtype == "text":
        raise InvalidInput(
            field, "holds text, and a regression needs numbers; give numbers", code="wrong_type"
        )
    if max(-(labels.minimum or 0), labels.maximum or 0) > _LARGEST_TARGET:
        raise InvalidInput(
            field,
            f"holds a value beyond {_LARGEST_TARGET:g}; rescale the targets",
            code="out_of_range",
        )


def check_comparable(labels: ArrayInfo, task: Task, known: ArrayInfo | None, field: str) -> None:
    """Refuse labels to be scored that are of another kind than the `known` ones."""
    if task == "regression" or known is None:
        check_quantities(labels, field)
    else:
        check_same_kind(labels, known, field)


@dataclass(frozen=True, eq=False)
class Targets:
    """The training labels, with the task and `classes` as a stored model has them."""

    task: Task
    classes: NDArray[Any] | None
    # Regression: the quantities. Binary: 1 for positive, else 0. Multi-class: the output's index.
    values: NDArray[Any]

    @classmethod
    def of(
        cls, labels: NDArray[Any], task: Task | None, positive: Label | None, field: str
    ) -> Self:
        """The targets for these labels. `positive` makes the task one class against the rest."""
        task = choose_task(describe(labels), task, positive, field)
        if task == "regression":
            return cls(task, None, labels.astype(np.float64))
        classes, values = find_classes(labels)
        if positive is None:
            return cls(task, classes, values)
        chosen = class_indices(classes, [positive]) == 0
        # Where "the rest" is one class, predictions can name it.
        kept = np.argsort(chosen) if len(classes) == 2 else chosen
        return cls(task, classes[kept], chosen[values].astype(np.int64))

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes is not None and self.task == "multiclass" else 1


def choose_classes(scores: Floats) -> NDArray[np.int64]:
    """Each sample's index among the classes. A single output chooses the second if positive."""
    return np.asarray(scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0, np.int64)


def predictions(predictor: Predictor, scores: Floats) -> NDArray[Any]:
    """Quantities, or labels as the training data spelled them."""
    if (classes := predictor.classes) is None:
        return scores[:, 0]
    if len(classes) == 1:
        classes = np.array([_all_others(classes[0]), classes[0]])
    return classes[choose_classes(scores)]


def _all_others(label: Any) -> Any:
    """What a model of one label against several others answers for the others."""
    if isinstance(label, str):
        return f"not {label}"
    return 0 if label == -1 else -1


def errors(predictor: Predictor, scores: Floats, labels: NDArray[Any]) -> Floats:
    """For each sample, 1 if it is misclassified and 0 if not, or the squared error."""
    predicted = predictions(predictor, scores)
    if predictor.classes is None:
        return np.asarray(np.square(predicted - labels, dtype=np.float64))
    if len(predictor.classes) == 1:
        predicted, labels = predicted == predictor.classes[0], labels == predictor.classes[0]
    return np.asarray(predicted != labels, dtype=np.float64)


def describe_error(task: Task, error: float) -> str:
    """An error as a summary words it."""
    return f"mean squared error {error:.4g}" if task == "regression" else f"error {error:.2%}"
