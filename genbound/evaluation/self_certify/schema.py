"""What `self-certify` is asked, what it answers and what it costs."""

import math
from typing import Annotated, Literal

from pydantic import Field

from genbound.data.classes import Label, class_counts, labelled
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows
from genbound.data.references import Missing
from genbound.errors import InvalidInput
from genbound.evaluation.pick_to_learn.schema import PickingResult, PickingSettings, refuse_padding
from genbound.fields import Count, Real
from genbound.operations.operation import Cost
from genbound.prediction import IMAGE_FEATURES
from genbound.sparse.model import Task
from genbound.sparse.theorems import TheoremReport
from genbound.sparse.training.targets import choose_task

# The kernel keeps at most this many similarities between passes, and computes the others again.
CACHED_ENTRIES = 3 * 10**8
# From this many columns on, rows are taken for pixels or embeddings, whose columns share a unit.
_MANY_COLUMNS = 64


class SelfCertifyRequest(PickingSettings):
    """Labelled rows, all of which serve both to train a classifier and to certify it."""

    train: Annotated[Dataset, MayDropRows()] = Field(
        description="Labelled rows: `x`, one a row, and `y`. None is held out."
    )
    learner: Literal["kernel", "sparse"] = Field(
        "kernel",
        description="Kernel ridge regression, or a linear predictor of sparse codes whose atoms "
        "come from the kept rows.",
    )
    positive_label: Label | None = Field(None, description="Tell this label from all the others.")
    image_shape: Annotated[list[Count], Field(min_length=2, max_length=3)] | None = Field(
        None,
        description="If each row is an image of one shape on a plain ground, such as a digit: its "
        "height, width and any channels. The learner then sees fixed features of its edges.",
    )
    scaling: Literal["rows", "columns"] | None = Field(
        None,
        description="For `kernel`: scale each row to unit length, or each column by its range "
        f"among the kept rows. By default `columns` if there are fewer than {_MANY_COLUMNS}.",
    )
    l1: Annotated[Real, Field(ge=1e-3, lt=1)] | None = Field(
        None, description="For `sparse`: λ in ½‖x − zD‖² + λ‖z‖₁, on unit rows; 0.1 by default."
    )
    missing: Missing = "refuse"

    @property
    def task(self) -> Task:
        """Labels are always classes here."""
        return "multiclass" if self.positive_label is None else "binary"

    @property
    def width(self) -> int:
        """The number of features."""
        return IMAGE_FEATURES if self.image_shape else self.train["x"].shape[1]

    @property
    def scales_columns(self) -> bool:
        return self.scaling == "columns" if self.scaling else self.width < _MANY_COLUMNS

    @property
    def turns(self) -> tuple[float, ...]:
        """The angles of the copies of a kept row that the kernel trains on."""
        return (0.0, -0.2, 0.2) if self.image_shape and self.learner == "kernel" else (0.0,)

    @property
    def most_kept(self) -> int:
        most = 4500 // len(self.turns) if self.learner == "kernel" else 3000
        return self.limit(self.train["x"].shape[0] + self.train.dropped_rows, most)


class SelfCertifyResult(PickingResult):
    """The trained model, and an upper limit on its error on new rows."""

    model: Dataset = Field(description="For `predict`. It contains its kept rows.")
    classes: list[int] | list[str] = Field(
        description="The labels in the order of the scores. One alone stands against the rest."
    )
    overcomplete: TheoremReport | None = Field(
        description="For `sparse`: Theorem 3 of Mehta and Gray, on the same model and rows."
    )


def check(request: SelfCertifyRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    samples, labels = labelled(request.train, "train")
    refuse_padding(class_counts(labels.info, "train.y"), "train.y")
    choose_task(labels.info, request.task, request.positive_label, "train.y")
    if request.image_shape and math.prod(request.image_shape) != samples.shape[1]:
        raise InvalidInput(
            "image_shape",
            f"makes {math.prod(request.image_shape):,} pixels, but the rows have "
            f"{samples.shape[1]:,} columns; give height, width and any channels",
            code="wrong_shape",
        )
    for field, learner in (("scaling", "kernel"), ("l1", "sparse")):
        if getattr(request, field) is not None and request.learner != learner:
            raise InvalidInput(
                field,
                f"has no effect here; remove it or set `learner` to {learner}",
                code="conflict",
            )


def cost(request: SelfCertifyRequest) -> Cost:
    """About how much time and memory a request takes."""
    rows, width = request.train["x"].shape[0], request.width
    centres = min(request.most_kept, rows) * len(request.turns)
    classes = len(request.train["y"].info.label_counts or ())
    pair = 1e-10 * width + 5e-9 * classes if request.learner == "kernel" else 1e-9 * width + 2e-7
    numbers = 3 * rows * (width + classes) + 3 * centres * (centres + width)
    seconds = 0.1 + rows * (1e-4 + centres * pair) + 1e-9 * centres**3
    return Cost(seconds, 2e8 + 8 * numbers + 4 * min(rows * centres, CACHED_ENTRIES))
