"""`margin-study`: Figures 4 and 5 of Mehta and Gray, as one job over a grid of dictionaries."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from genbound.data.arrays import Labels, Matrix
from genbound.data.classes import Label, labelled
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows
from genbound.data.references import Missing
from genbound.fields import Model, Real
from genbound.operations.catalogue import bound
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded, stage
from genbound.results import Plot, Result, Series
from genbound.sparse.training.settings import (
    Atoms,
    Penalty,
    Schedule,
    TrainingSettings,
    Weight,
    check_trainable,
    measuring_seconds,
    training_cost,
)
from genbound.sparse.training.targets import Targets, choose_task, errors

_GRID = Field(min_length=1, max_length=12)
_AS_SET = AfterValidator(lambda values: sorted(set(values)))


class MarginStudyRequest(Schedule):
    """Labelled samples, and the dictionary sizes and penalties to train with."""

    train: Annotated[Dataset, MayDropRows()] = Field(
        description="Labelled samples: `x`, one a row, and `y`. All are used."
    )
    positive_label: Label = Field(4, description="Tell this label from all the others.")
    atoms: Annotated[list[Atoms], _GRID, _AS_SET] = Field(
        [50, 100, 200, 400], description="The sizes of dictionary to train."
    )
    l1: Annotated[list[Penalty], _GRID, _AS_SET] = Field(
        [0.05, 0.1, 0.2], description="The values of λ to train each size with."
    )
    missing: Missing = "refuse"
    reconstruction: Weight = Field(
        0.0, description="The weight of the LASSO objective in training. The paper has none."
    )
    threshold: Annotated[Real, Field(gt=0, lt=1)] = Field(
        0.1, description="A margin counts as non-trivial from this share of λ, its upper limit."
    )


class Cell(Model):
    """One trained dictionary. Its margins are lower bounds, over all the training samples."""

    atoms: int = Field(description="The size of the dictionary.")
    l1: float = Field(description="λ.")
    train_error: float = Field(description="The share of the samples misclassified.")
    sparsity: int = Field(description="s, the most atoms in one code.")
    margin: float | None = Field(description="The s-margin; null if s atoms leave none out.")
    margin_2s: float | None = Field(description="The 2s-margin; null if 2s atoms leave none out.")
    extra_atoms: int | None = Field(
        description="ρ, the least for which the (s + ρ)-margin is non-trivial; null if none is."
    )
    holds: bool = Field(description="Whether ρ ≤ s: the margin is non-trivial by 2s.")
    samples_to_apply: float | None = Field(
        description="The sample size at which the 2s-margin would meet Theorem 3's condition."
    )
    margins: list[float] = Field(description="The margin for every s, from 0 to atoms − 1.")


class MarginStudyResult(Result):
    """The error and the margins of each trained dictionary."""

    cells: list[Cell] = Field(description="In order of `atoms`, then of `l1`.")
    holds: bool = Field(description="Whether the paper's claim holds in every cell.")

    def plots(self) -> dict[str, Plot]:
        sizes = sorted({cell.atoms for cell in self.cells})
        return {f"atoms-{size}": self._figure(size) for size in sizes} | {"overview": self._ends()}

    def _figure(self, atoms: int) -> Plot:
        series = [
            Series(
                label=f"λ = {cell.l1:g}, sparsity {cell.sparsity}",
                x=list(range(cell.sparsity, atoms)),
                y=list(cell.margins[cell.sparsity :]),
            )
            for cell in self.cells
            if cell.atoms == atoms
        ]
        label = "s (each curve starts at its sparsity)"
        return Plot(title=f"{atoms} atoms", x_label=label, y_label="s-margin", series=series)

    def _ends(self) -> Plot:
        series = []
        for name, where in [("margin_2s", "2s"), ("margin", "s")]:
            for l1 in sorted({cell.l1 for cell in self.cells}):
                cells = [cell for cell in self.cells if cell.l1 == l1]
                x, y = [cell.atoms for cell in cells], [getattr(cell, name) for cell in cells]
                series.append(
                    Series(label=f"λ = {l1:g}, at {where}", x=x, y=y, dashed=where == "s")
                )
        return Plot(
            title="The margin at the sparsity s, and at 2s",
            x_label="atoms",
            y_label="margin",
            series=series,
            log_x=True,
            log_y=True,
        )


class CellIdentity(Model):
    """All that a cell depends on, so that studies with other grids share it."""

    samples: Matrix
    labels: Labels
    positive_label: str
    settings: TrainingSettings


def check(request: MarginStudyRequest) -> None:
    """Refuse a grid with a cell that cannot be trained."""
    samples, labels = labelled(request.train, "train")
    choose_task(labels.info, "binary", request.positive_label, "train.y")
    check_trainable(
        samples, samples.shape[0], max(request.atoms), max(request.l1), request.normalize
    )


def cost(request: MarginStudyRequest) -> Cost:
    """The time of all the trainings, and the memory of the largest."""
    count, dimension = request.train["x"].shape
    cells = plan(request)
    trainings = [training_cost(cell, count, dimension, 1) for cell in cells]
    seconds = sum(count * measuring_seconds(cell, dimension) for cell in cells)
    return Cost(
        seconds + sum(each.core_seconds for each in trainings),
        max(each.peak_bytes for each in trainings),
    )


def plan(request: MarginStudyRequest) -> Sequence[TrainingSettings]:
    """The slowest cells come first, so that the workers finish together."""
    schedule = {name: getattr(request, name) for name in Schedule.model_fields}
    schedule["epochs"] = request.passes(request.train["x"].shape[0])
    grid = [(atoms, l1) for atoms in reversed(request.atoms) for l1 in request.l1]
    return [TrainingSettings(atoms=atoms, l1=l1, **schedule) for atoms, l1 in grid]


def identity(request: MarginStudyRequest, settings: TrainingSettings) -> CellIdentity:
    """All that determines one cell, so that studies with a cell in common train it once."""
    samples, labels = labelled(request.train, "train")
    label = str(request.positive_label)
    return CellIdentity(samples=samples, labels=labels, positive_label=label, settings=settings)


def run_shard(request: MarginStudyRequest, settings: TrainingSettings, progress: Progress) -> Part:
    """Train one cell's model, and measure its margins."""
    from genbound.sparse.training.scoring import score_with_margins
    from genbound.sparse.training.task_driven import train

    samples, labels = request.train["x"], request.train["y"].dense(None)
    rows = np.arange(len(labels))
    targets = Targets.of(labels, "binary", request.positive_label, "train.y")
    model = train(samples, rows, targets, settings, stage(progress, 0, 0.9)).model
    assert model.predictor is not None
    scores, measured = score_with_margins(model, samples, rows, stage(progress, 0.9, 1))
    return {
        "margins": measured.margins,
        "sparsity": np.array([measured.sparsity]),
        "error": np.array([errors(model.predictor, scores, labels).mean()]),
    }


def _samples_to_apply(margin: float, l1: float) -> float | None:
    # The condition on n reads none of these.
    others = dict.fromkeys(["n", "dimension", "atoms", "sparsity", "incoherence"], 1)
    return bound("overcomplete", margin=margin, l1=l1, **others).terms["n_needed"]


def _cell(settings: TrainingSettings, part: Part, threshold: float) -> Cell:
    margins, sparsity = part["margins"].tolist(), int(part["sparsity"][0])
    at_s, at_2s = (margins[s] if s < len(margins) else None for s in (sparsity, 2 * sparsity))
    wide = np.flatnonzero(part["margins"][sparsity:] >= threshold * settings.l1)
    extra = int(wide[0]) if len(wide) else None
    return Cell(
        atoms=settings.atoms,
        l1=settings.l1,
        train_error=float(part["error"][0]),
        sparsity=sparsity,
        margin=at_s,
        margin_2s=at_2s,
        extra_atoms=extra,
        holds=extra is not None and extra <= sparsity,
        samples_to_apply=_samples_to_apply(at_2s, settings.l1) if at_2s else None,
        margins=margins,
    )


def merge(request: MarginStudyRequest, parts: Sequence[Part]) -> MarginStudyResult:
    """Gather the cells into the study's result."""
    cells = [_cell(*each, request.threshold) for each in zip(plan(request), parts, strict=True)]
    cells.sort(key=lambda cell: (cell.atoms, cell.l1))
    held = sum(cell.holds for cell in cells)
    summary = (
        f"In {held} of {len(cells)} cells the margin reaches {request.threshold:g}·λ by twice the "
        "sparsity, as the paper claims."
    )
    if extras := [cell.extra_atoms for cell in cells if cell.extra_atoms is not None]:
        summary += f" Reaching it takes {min(extras)} to {max(extras)} atoms past the sparsity."
    if needs := [cell.samples_to_apply for cell in cells if cell.samples_to_apply]:
        summary += (
            f" At the 2s-margin Theorem 3 needs {min(needs):.2g} to {max(needs):.2g} samples to "
            f"apply, and there are {request.train['x'].shape[0]:,}."
        )
    return MarginStudyResult(summary=summary, cells=cells, holds=held == len(cells))


operation = Experiment(
    name="margin-study",
    version=2,
    title="The margin study",
    statement="Trains a predictive dictionary for each size and λ, and measures its s-margin on "
    "the training samples, to test the claim that the margin is non-trivial soon past the "
    "sparsity, and by twice the sparsity at the latest.",
    assumptions=["The paper names no λ and no level for non-trivial; `l1` and `threshold` do."],
    source="Mehta and Gray, On the Sample Complexity of Predictive Sparse Coding, §6, Figures 4, 5",
    request=MarginStudyRequest,
    result=MarginStudyResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge, identity=identity),
    example={"train": {"dataset": "digits"}, "atoms": [32, 48], "l1": [0.1, 0.2], "epochs": 10},
)
