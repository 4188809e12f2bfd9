"""What `sparse-stability` is asked and what it answers, with its checks and its cost."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from genbound.data.arrays import Array, Matrix, Vector
from genbound.errors import InvalidInput
from genbound.fields import Model, Natural, NonNegative, Positive
from genbound.numerics.notation import Floats
from genbound.operations.operation import Cost
from genbound.results import Condition, Plot, Result, Series
from genbound.sparse.model import CodingRequest, Predictor, SparseModel, atoms_in_unit_ball

# The linear radius needs no limit on the second dictionary, and D + E seldom stays in the unit
# ball. An atom longer than this, though, is a sign of a dictionary on another scale.
_LONGEST_SECOND_ATOM = 2.0


class SparseStabilityRequest(CodingRequest):
    """Samples whose codes are to be certified against changes of the dictionary."""

    spare_atoms: Annotated[Natural, Field(le=1000)] = Field(
        100,
        description="How many atoms beyond its own a code may be allowed to take up. Fewer give a "
        "stronger claim within a smaller radius.",
    )
    perturbation: NonNegative | None = Field(
        None, description="A size of change, ‖D̃ − D‖₂, for which to certify the samples."
    )
    second_dictionary: Matrix | None = Field(
        None, description="A changed dictionary D̃, atom for atom, in place of `perturbation`."
    )
    weights: Array | None = Field(
        None,
        description="A linear predictor on the codes, if `model` holds none: one weight an atom "
        "(the class is 1 for a positive score, else 0), or one such row a class.",
    )
    intercept: Vector | None = Field(None, description="One entry for each row of `weights`.")
    tolerance: Positive | None = Field(
        None,
        description="For a regression: how far an output may move before it counts as flipped. "
        "With it, `weights` are read as a regression.",
    )

    def check(self) -> None:
        if self.is_plain().holds:
            self.check_unit_ball()
        if self.second_dictionary is not None:
            self._check_second(self.second_dictionary)
        if self.weights is not None:
            self._check_weights(self.weights)
        elif self.intercept is not None:
            raise InvalidInput("intercept", "has no `weights`; add them, or remove it")
        elif self.tolerance is not None and self.outline().task != "regression":
            raise InvalidInput(
                "tolerance",
                "is for a regression; add `weights` or a regression model, or remove it",
            )

    @property
    def outputs(self) -> int:
        if self.weights is None:
            return self.outline().outputs
        return self.weights.shape[0] if len(self.weights.shape) == 2 else 1

    @property
    def shortens_atoms(self) -> bool:
        return self.normalize and self.model is None

    def load_second(self) -> Floats | None:
        if self.second_dictionary is None:
            return None
        atoms = self.second_dictionary.dense()
        return atoms_in_unit_ball(atoms) if self.shortens_atoms else atoms

    def load_predictor(self, model: SparseModel) -> Predictor | None:
        """None if there is nothing that could flip."""
        if self.weights is None:
            idle = self.outline().task == "regression" and self.tolerance is None
            return None if idle else model.predictor
        weights = np.atleast_2d(self.weights.dense())
        intercept = np.zeros(len(weights)) if self.intercept is None else self.intercept.dense()
        if self.tolerance is not None:
            return Predictor("regression", weights, intercept)
        if len(weights) == 1:
            return Predictor("binary", weights, intercept, np.arange(2))
        return Predictor("multiclass", weights, intercept, np.arange(len(weights)))

    def _check_second(self, second: Matrix) -> None:
        shape, field = self.outline().dictionary.shape, "second_dictionary"
        if self.perturbation is not None:
            raise InvalidInput("perturbation", f"conflicts with `{field}`; give only one of them")
        if second.shape != shape:
            raise InvalidInput(field, f"has shape {second.shape}; give the dictionary's, {shape}")
        norm = second.info.largest_row_norm or 0.0
        if norm > _LONGEST_SECOND_ATOM and not self.shortens_atoms:
            raise InvalidInput(
                field,
                f"row {second.info.longest_row} has norm {norm:.8g}, far outside the unit ball; "
                "rescale the rows, or pass `dictionary` and `l1` with `normalize` set to true",
            )

    def _check_weights(self, weights: Array) -> None:
        outline = self.outline()
        if outline.task is not None:
            raise InvalidInput("weights", "conflicts with the predictor in `model`; remove them")
        if len(weights.shape) > 2 or weights.shape[-1] != outline.atoms:
            raise InvalidInput(
                "weights",
                f"has shape {weights.shape}; give {outline.atoms} weights, one an atom, or one "
                "such row for each class",
            )
        if self.intercept is not None and self.intercept.shape != (self.outputs,):
            raise InvalidInput(
                "intercept", f"give one entry for each of the {self.outputs} rows of `weights`"
            )


# The radii whose spread is reported, with their names in a plot.
RADII = {
    "radius": "linear radius",
    "support_radius": "linear radius, no atom enters",
    "prediction_radius": "prediction cannot flip",
    "restricted_radius": "Theorem 2",
    "published_radius": "Theorem 1",
}


class Change(Model):
    """The verdict on one change of the dictionary. Each array has one entry a sample."""

    distance: float = Field(description="‖D̃ − D‖₂, rounded up.")
    certified: Array = Field(description="1 if the code provably stays within `allowed_atoms`.")
    certified_count: int = Field(description="How many samples are certified.")
    movement_bound: Array = Field(
        description="The most that the code can move. Where it is not certified, this is ‖x‖²/λ."
    )
    moved: Array | None = Field(description="‖z̃ − z‖, measured with `second_dictionary`.")
    stayed: Array | None = Field(description="1 if the new code does lie within `allowed_atoms`.")
    cannot_flip: Array | None = Field(description="1 if the prediction provably holds.")
    cannot_flip_count: int | None = Field(description="How many predictions provably hold.")
    flipped: Array | None = Field(description="1 if `second_dictionary` does flip the prediction.")


class SparseStabilityResult(Result):
    """Each array has one entry a sample. A radius limits ‖D̃ − D‖₂; one of 0 certifies nothing."""

    status: Literal["certified", "not_applicable"] = Field(
        "certified",
        description="For codes of another mode than the plain one, every figure is null.",
    )
    radius: Array | None = Field(
        None,
        description="The linear radius: within it the code is unique and stays on `allowed_atoms`.",
    )
    allowed_atoms: Array | None = Field(
        None,
        description="Samples × atoms, sparse: 1 for the code's own atoms and the spare ones that "
        "make `radius` largest.",
    )
    movement: Array | None = Field(
        None, description="The most that the code can move within `radius`."
    )
    limiting_atom: Array | None = Field(
        None,
        description="The atom outside `allowed_atoms` that is nearest to entering; −1 if none is.",
    )
    margin: Array | None = Field(
        None, description="That atom's slack, λ − |⟨atom, residual⟩|, rounded down."
    )
    support_radius: Array | None = Field(
        None, description="Within it, no atom at all enters the code."
    )
    support_limiting_atom: Array | None = Field(
        None, description="The atom that limits `support_radius`."
    )
    published_radius: Array | None = Field(
        None, description="Theorem 1's radius, margin²·λ/43, for the same claim as `radius`."
    )
    published_movement: Array | None = Field(
        None, description="Theorem 1's movement within its radius."
    )
    restricted_radius: Array | None = Field(
        None,
        description="Theorem 2's radius: within it the code keeps exactly its atoms and signs.",
    )
    restricted_movement: Array | None = Field(
        None, description="Theorem 2's movement within its radius."
    )
    predictions: Array | None = Field(None, description="A classifier's answers.")
    prediction_radius: Array | None = Field(
        None, description="Within it the prediction cannot flip."
    )
    change: Change | None = Field(None, description="Given `perturbation` or `second_dictionary`.")
    percentiles: dict[str, list[float]] = Field(
        {}, description="For each kind of radius, its percentiles 0 to 100 over the samples."
    )
    median_ratio: float | None = Field(
        None, description="The median of `radius`/`published_radius`, where the latter is positive."
    )
    conditions: list[Condition] = Field(
        description="What Theorems 1 and 2 need besides; or why no radius applies."
    )

    def plots(self) -> dict[str, Plot]:
        series = []
        for name, radii in self.percentiles.items():
            positive = [radius for radius in radii if radius > 0]
            shares = [share / 100 for share in reversed(range(len(positive)))]
            if positive:
                series.append(Series(label=RADII[name], x=positive, y=[*shares]))
        plot = Plot(
            title="Samples certified against a change of the dictionary",
            x_label="‖D̃ − D‖₂",
            y_label="share of samples",
            series=series,
            log_x=True,
        )
        return {"radii": plot} if series else {}


def _extra_seconds(request: SparseStabilityRequest) -> float:
    """What a row takes besides its first encoding."""
    work = request.workload()
    size = min(work.support + request.spare_atoms, work.atoms)
    search = 1.5e-5 + 5e-9 * size**2 + 1e-10 * size**3
    return 3 * work.row_seconds + search + request.outputs * 3e-8 * (50 + size)


def plan(request: SparseStabilityRequest) -> list[range]:
    return request.workload().shards(request.samples.shape[0], _extra_seconds(request))


def cost(request: SparseStabilityRequest) -> Cost:
    work = request.workload()
    codes = work.cost(request.samples.info, _extra_seconds(request))
    results = request.samples.shape[0] * (400 + 20 * min(request.spare_atoms, work.atoms))
    matrices = 64 * work.atoms * (work.atoms + work.dimension + request.outputs)
    return Cost(codes.core_seconds, codes.peak_bytes + results + matrices)
