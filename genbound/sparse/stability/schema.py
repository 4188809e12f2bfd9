"""What `sparse-stability` is asked and what it answers, with its checks and its cost."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool

from genbound.bounds.premises.copies import NaturalRepeats
from genbound.bounds.theory.inputs import Candidates
from genbound.data.arrays import Array, Matrix, Vector
from genbound.data.needs import ColumnsAreRowsOf, Parameters, SameColumnsAs, SameRowsAs
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.fields import Delta, Model, Natural, NonNegative, Positive
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import Check, Premise
from genbound.operations.operation import Cost
from genbound.reports.rounding import UpperLimit
from genbound.results import Bound, Condition, Plot, Result, Series
from genbound.sparse.model import CodingRequest, Predictor, SparseModel

HELD_OUT = Premise(
    "held-out",
    "The samples played no part in making either dictionary or the predictor, nor in choosing them "
    "or settings such as `l1`, `tolerance` and `min_cosine`, other than among the `candidates`.",
)
ONE_PENALTY = Premise(
    "one-penalty",
    "The codes have one `l1` for all atoms, and no `nonzeros`, `max_error` or `mask`.",
)


class SparseStabilityRequest(CodingRequest):
    """Samples whose codes are to be certified against changes of the dictionary."""

    second_dictionary: Annotated[
        Matrix | None,
        SameColumnsAs("model", "dictionary", "samples"),
        SameRowsAs("dictionary"),
        Parameters(),
    ] = Field(
        None,
        description="The changed dictionary D̃, such as a rounded or retrained one. With it, give "
        "`samples` that neither dictionary was learned from.",
    )
    match_atoms: StrictBool = Field(
        False,
        description="Pair the atoms of `second_dictionary` with the first's, up to order and, "
        "unless codes are `positive`, sign. By default each pairs with the atom in its own row.",
    )
    min_cosine: Annotated[Positive, Field(lt=1)] = Field(
        0.9, description="For `match_atoms`: the least cosine at which two atoms can be partners."
    )
    perturbation: NonNegative | None = Field(
        None,
        description="In place of `second_dictionary`: a size of change, ‖D̃ − D‖₂, for which to "
        "certify the samples. With `normalize`, it is the size after long atoms are shortened.",
    )
    spare_atoms: Annotated[Natural, Field(le=1000)] = Field(
        100,
        description="How many atoms beyond its own a code may be allowed to take up. Fewer give a "
        "stronger claim within a smaller radius.",
    )
    weights: Annotated[Array | None, ColumnsAreRowsOf("dictionary"), Parameters(reusable=False)] = (
        Field(
            None,
            description="A linear predictor on the codes, if `model` holds none: one weight an "
            "atom (the class is 1 for a positive score, else 0), or one such row a class.",
        )
    )
    intercept: Annotated[Vector | None, SameRowsAs("weights"), Parameters(reusable=False)] = Field(
        None, description="One entry for each row of `weights`."
    )
    tolerance: Positive | None = Field(
        None,
        description="For a regression: how far an output may move before it counts as flipped. "
        "With it, `weights` are read as a regression.",
    )
    delta: Delta = 0.05
    candidates: Candidates = 1
    natural_repeats: NaturalRepeats = False

    def check(self) -> None:
        """Refuse fields that do not go together."""
        self.check_norms()
        if self.second_dictionary is not None:
            self._check_second(self.second_dictionary)
        elif self.match_atoms:
            message = "is missing, and `match_atoms` needs it; add it"
            raise InvalidInput("second_dictionary", message, code="required")
        if self.weights is not None:
            self._check_weights(self.weights)
        elif self.intercept is not None:
            message = "has no `weights`; add them, or remove it"
            raise InvalidInput("intercept", message, code="conflict")
        elif self.tolerance is not None and self.outline().task != "regression":
            raise InvalidInput(
                "tolerance",
                "is for a regression; add `weights` or a regression model, or remove it",
                code="conflict",
            )

    def has_radius(self) -> Check:
        """The condition under which the radii are proved."""
        mode = self.outline().mode
        return ONE_PENALTY.check(
            mode.penalised and mode.atom_l1 is None and self.mask is None,
            "Give `second_dictionary`, whose certificate from held-out samples covers every mode.",
        )

    @property
    def outputs(self) -> int:
        if self.weights is None:
            return self.outline().outputs
        return self.weights.shape[0] if len(self.weights.shape) == 2 else 1

    def load_second(self) -> Floats:
        """The atoms of `second_dictionary`, preprocessed as the first's are."""
        assert self.second_dictionary is not None
        return self.load_atoms(self.second_dictionary)

    def load_predictor(self, model: SparseModel) -> Predictor | None:
        """The predictor whose answers are to hold; None if there is nothing that could flip."""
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
            message = f"conflicts with `{field}`; give only one of them"
            raise InvalidInput("perturbation", message, code="conflict")
        if second.shape[1] != shape[1] or (second.shape != shape and not self.match_atoms):
            raise InvalidInput(
                field,
                f"has shape {second.shape}; give the dictionary's, {shape}, or set `match_atoms` "
                "for another number of rows",
                code="wrong_shape",
            )
        self.check_atom_norms(second, field)

    def _check_weights(self, weights: Array) -> None:
        outline = self.outline()
        if outline.task is not None:
            message = "conflicts with the predictor in `model`; remove them"
            raise InvalidInput("weights", message, code="conflict")
        if len(weights.shape) > 2 or weights.shape[-1] != outline.atoms:
            raise InvalidInput(
                "weights",
                f"has shape {weights.shape}; give {outline.atoms} weights, one an atom, or one "
                "such row for each class",
                code="wrong_shape",
            )
        if self.intercept is not None and self.intercept.shape != (self.outputs,):
            raise InvalidInput(
                "intercept",
                f"give one entry for each of the {self.outputs} rows of `weights`",
                code="wrong_shape",
            )


# The radii whose spread is reported, with their names in a plot.
RADII = {
    "radius": "linear radius",
    "support_radius": "linear radius, no atom enters",
    "prediction_radius": "prediction cannot flip",
    "restricted_radius": "Theorem 2",
    "published_radius": "Theorem 1",
}


class Matching(Model):
    """How `match_atoms` paired the atoms. Each array has one entry an atom of the first
    dictionary, and atoms are counted from 0."""

    partners: Array = Field(description="The partner's row in `second_dictionary`; −1 if none.")
    signs: Array = Field(description="−1 if the partner points the other way, else 1.")
    cosines: Array = Field(description="The cosine with the partner, after `signs`; 0 if none.")
    paired_count: int = Field(description="How many atoms have a partner.")
    unmatched: list[int] = Field(description="The first dictionary's atoms without a partner.")
    unmatched_second: list[int] = Field(description="The second's atoms without a partner.")

    @classmethod
    def of(cls, partners: Indices, signs: Floats, cosines: Floats, new_atoms: Indices) -> Self:
        paired = partners >= 0
        return cls(
            partners=Array(partners),
            signs=Array(signs.astype(np.int8)),
            cosines=Array(cosines * paired),
            paired_count=int(paired.sum()),
            unmatched=np.flatnonzero(~paired).tolist(),
            unmatched_second=new_atoms.tolist(),
        )


class Change(Model):
    """The verdict on one change of the dictionary. Each array has one entry a sample.

    The Bounds concern new samples, need `second_dictionary`, and hold together.
    """

    agreement: Bound | None = Field(
        None, description="On the share of new samples whose two codes use the same atoms."
    )
    prediction_agreement: Bound | None = Field(
        None, description="On the share of new samples whose prediction holds."
    )
    overlap: Bound | None = Field(
        None, description="On the mean of: the atoms in both codes, over the atoms in either."
    )
    movement_limit: Bound | None = Field(
        None,
        description="On ‖z̃ − z‖, for 95% of new samples. With few samples it covers a smaller "
        "share, which is `terms.share`.",
    )
    matching: Matching | None = Field(None, description="Given `match_atoms`.")
    same_atoms: Array | None = Field(None, description="1 if the two codes use the same atoms.")
    moved: Array | None = Field(None, description="‖z̃ − z‖, measured with `second_dictionary`.")
    flipped: Array | None = Field(
        None, description="1 if `second_dictionary` flips the prediction."
    )
    distance: UpperLimit | None = Field(
        description="‖D̃ − D‖₂, rounded up. Null if `second_dictionary` has an atom without a "
        "partner, which no radius covers."
    )
    certified: Array | None = Field(
        None,
        description="1 if under every change of that size the code stays within `allowed_atoms`.",
    )
    certified_count: int | None = Field(None, description="How many samples are so certified.")
    movement_bound: Array | None = Field(
        None,
        description="The most that the code can move. Where it is not certified, this is ‖x‖²/λ.",
    )
    stayed: Array | None = Field(
        None, description="1 if the new code does lie within `allowed_atoms`."
    )
    cannot_flip: Array | None = Field(
        None, description="1 if under every change of that size the prediction holds."
    )
    cannot_flip_count: int | None = Field(None, description="How many predictions provably hold.")


class SparseStabilityResult(Result):
    """How stable the codes are. Each array has one entry a sample.

    A radius limits ‖D̃ − D‖₂, after `normalize` has shortened any long atoms of either. A radius
    of 0 certifies nothing.
    """

    status: Literal["certified", "estimated", "not_applicable"] = Field(
        "certified",
        description="Of the radii. In a mode that has none, it is that of `change.agreement`, and "
        "without `second_dictionary` every figure is null.",
    )
    change: Change | None = Field(None, description="Given `second_dictionary` or `perturbation`.")
    per_row: Table | None = Field(
        None,
        description="Each sample's id, with its entry of every vector in the result. `radius` is "
        "how large a change of the dictionary its code survives, and `certified` is 1 if it "
        "provably survives the change that was asked about.",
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
        None,
        description="That atom's slack, rounded down: λ − |⟨atom, residual⟩|, or for `positive` "
        "codes λ − ⟨atom, residual⟩.",
    )
    support_radius: Array | None = Field(
        None, description="Within it, no atom at all enters the code."
    )
    support_limiting_atom: Array | None = Field(
        None, description="The atom that limits `support_radius`."
    )
    published_radius: Array | None = Field(
        None,
        description="Theorem 1's radius, margin²·λ/43, for the same claim as `radius`. Like "
        "Theorem 2's, it covers no D̃ with an atom longer than both 1 and the longest of D.",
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
        if series and self.change is not None and (size := self.change.distance):
            series.append(Series(label="this change", x=[size, size], y=[0, 1], dashed=True))
            if self.change.agreement is not None:
                label, share = "same atoms, from held-out samples", self.change.agreement.value
                series.append(Series(label=label, x=[size], y=[share], marked=True))
        plot = Plot(
            title="Samples certified against a change of the dictionary",
            x_label="size of the change, ‖D̃ − D‖₂",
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
    """The runs of rows that workers take."""
    return request.workload().shards(request.samples.shape[0], _extra_seconds(request))


def cost(request: SparseStabilityRequest) -> Cost:
    """Besides the rows, this counts the Gram matrices and the pairing of the atoms."""
    work = request.workload()
    codes = work.cost(request.samples.info, _extra_seconds(request))
    results = request.samples.shape[0] * (400 + 20 * min(request.spare_atoms, work.atoms))
    second = request.second_dictionary
    atoms = max(work.atoms, 0 if second is None else second.shape[0])
    matrices = 64 * atoms * (atoms + work.dimension + request.outputs)
    setup = replace(work, atoms=atoms).setup_seconds * (3 * len(plan(request)) + 3)
    return Cost(codes.core_seconds + setup, codes.peak_bytes + results + matrices)
