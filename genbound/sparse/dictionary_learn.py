"""`dictionary-learn`: atoms in which the samples have sparse codes."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StrictBool

from genbound.data.arrays import Array, Matrix, check_dimension
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows, Parameters, SameColumnsAs
from genbound.data.references import Missing
from genbound.fields import Count, Model, Seed
from genbound.numerics.notation import Floats
from genbound.operations.operation import Cost, Experiment, Progress, stage
from genbound.results import Plot, Result, Series
from genbound.sparse.cost import MAX_GRAM_ATOMS, Workload, typical_norm
from genbound.sparse.mode import ModeFields, check_sample_norm, describe_zero_codes
from genbound.sparse.model import Mask, SparseModel, check_mask
from genbound.sparse.training.settings import check_initial, check_learnable

_CURVE_POINTS = 200


class DictionaryLearnRequest(ModeFields):
    """Samples to learn atoms from, and the mode of their codes."""

    samples: Annotated[Matrix, MayDropRows()] = Field(description="The samples, one a row.")
    atoms: Annotated[Count, Field(le=MAX_GRAM_ATOMS)] = Field(description="How many to learn.")
    positive_atoms: StrictBool = Field(False, description="Allow no negative entry in an atom.")
    mask: Mask = None
    missing: Missing = "refuse"
    normalize: StrictBool = Field(False, description="Scale every sample to unit norm.")
    steps: Annotated[Count, Field(le=10**6)] = Field(200, description="Batches to learn from.")
    batch_size: Count = Field(512, description="The most samples in a batch.")
    initial: Annotated[Matrix | None, SameColumnsAs("samples"), Parameters()] = Field(
        None, description="Atoms to start from; else random samples."
    )
    held_out: Annotated[Matrix | None, SameColumnsAs("samples")] = Field(
        None, description="Samples to score but not to learn from."
    )
    seed: Seed = 0


class Curve(Model):
    """The objective during learning, averaged over stretches of steps."""

    steps: list[int] = Field(description="The last step of each stretch of steps.")
    objective: list[float] = Field(description="The mean over its batches, before their steps.")


class DictionaryLearnResult(Result):
    """The learned atoms, and how well they suit the samples."""

    dictionary: Array = Field(description="Atoms × dimension. Every atom has unit norm.")
    model: Dataset = Field(description="The dictionary with the codes' mode and `normalize`.")
    objective: float = Field(description="The mean over all samples, with the final dictionary.")
    held_out_objective: float | None = Field(description="The same over `held_out`.")
    mean_support: float = Field(description="The mean number of atoms in a sample's code.")
    replaced_atoms: int = Field(description="How often a dead atom gave way to a sample.")
    unused_atoms: int = Field(description="Final atoms that are in no sample's code.")
    curve: Curve = Field(description="The objective during learning.")

    def plots(self) -> dict[str, Plot]:
        line = Series(label="batches", x=[*self.curve.steps], y=[*self.curve.objective])
        plot = Plot(title="Dictionary learning", x_label="step", y_label="objective", series=[line])
        return {"curve": plot}


def check(request: DictionaryLearnRequest) -> None:
    """Refuse fields that do not go together, and samples that could teach nothing."""
    mode = request.given_mode()
    mode.check_atoms(request.atoms)
    check_mask(request.mask, request.samples)
    dimension, longest = request.samples.shape[1], request.samples.info.largest_row_norm or 0.0
    if request.initial is not None:
        check_initial(request.initial.shape, request.atoms, dimension)
    for field, rows in {"samples": request.samples, "held_out": request.held_out}.items():
        if rows is not None:
            check_dimension(rows, dimension, field)
            if not request.normalize:
                check_sample_norm(rows.info.largest_row_norm or 0.0, rows.info.longest_row, field)
    if request.samples.info.finite:
        check_learnable(longest, mode.least_l1, request.normalize, "samples")


def _workload(request: DictionaryLearnRequest) -> Workload:
    reach = typical_norm(request.samples.info, request.normalize)
    work = Workload.of(request.given_mode(), request.atoms, request.samples.shape[1], reach)
    return replace(work, shares_gram=request.mask is None)


def _learning_seconds(request: DictionaryLearnRequest) -> float:
    work, batch = _workload(request), min(request.batch_size, request.samples.shape[0])
    return request.steps * (4 * work.setup_seconds + 1.5 * batch * work.row_seconds)


def cost(request: DictionaryLearnRequest) -> Cost:
    """That of learning, and of encoding every sample once afterwards."""
    work = _workload(request)
    tables = [rows for rows in (request.samples, request.held_out) if rows is not None]
    scoring = [work.cost(rows.info) for rows in tables]
    batch = min(request.batch_size, request.samples.shape[0])
    learning_bytes = 8 * work.atoms**2 + 48 * (work.atoms + batch) * (work.dimension + 32)
    return Cost(
        _learning_seconds(request) + sum(each.core_seconds for each in scoring),
        learning_bytes + max(each.peak_bytes for each in scoring),
    )


def run(request: DictionaryLearnRequest, progress: Progress) -> DictionaryLearnResult:
    """Learn the dictionary, and score it on the samples and the held-out ones."""
    from genbound.sparse.training.learning import learn_dictionary

    mode, columns = request.given_mode(), request.samples.columns
    share = _learning_seconds(request) / cost(request).core_seconds
    learned = learn_dictionary(
        request.samples,
        request.atoms,
        **mode.arguments(),
        positive_atoms=request.positive_atoms,
        mask=request.mask,
        normalize=request.normalize,
        steps=request.steps,
        batch_size=request.batch_size,
        initial=request.initial,
        seed=request.seed,
        progress=stage(progress, 0, share),
    )
    model = SparseModel(learned.dictionary, mode, request.normalize, columns=columns)
    middle = 1.0 if request.held_out is None else (1 + share) / 2
    objective, codes = _score(model, request.samples, request.mask, stage(progress, share, middle))
    held_out = None
    if request.held_out is not None:
        held_out = _score(model, request.held_out, None, stage(progress, middle, 1))[0]
    sizes = np.diff(codes.indptr)
    support, unused = float(sizes.mean()), request.atoms - len(np.unique(codes.indices))
    summary = _summary(request.atoms, objective, held_out, support, unused)
    return DictionaryLearnResult(
        summary=" ".join([summary, *describe_zero_codes(mode, np.mean(sizes == 0))]),
        dictionary=Array(learned.dictionary, columns),
        model=model.to_dataset(),
        objective=objective,
        held_out_objective=held_out,
        mean_support=support,
        replaced_atoms=learned.replaced,
        unused_atoms=unused,
        curve=_thin(learned.curve),
    )


def _score(
    model: SparseModel, samples: Array, mask: Array | None, progress: Progress
) -> tuple[float, Any]:
    """The mean objective, and the codes."""
    from genbound.sparse.solver.encoder import encode

    found = encode(
        samples,
        model.dictionary,
        **model.mode.arguments(),
        mask=mask,
        normalize=model.normalize,
        progress=progress,
    )
    return float(found.objectives.mean()), found.codes


def _thin(curve: Floats) -> Curve:
    stretches = np.array_split(curve, min(len(curve), _CURVE_POINTS))
    return Curve(
        steps=np.cumsum([len(stretch) for stretch in stretches]).tolist(),
        objective=[stretch.mean() for stretch in stretches],
    )


def _summary(
    atoms: int, objective: float, held_out: float | None, support: float, unused: int
) -> str:
    elsewhere = "" if held_out is None else f" and {held_out:.6g} on the held-out ones"
    waste = f" Atoms that no sample uses: {unused}; fewer would do as well." if unused else ""
    learned = "1 atom" if atoms == 1 else f"{atoms:,} atoms"
    return (
        f"Learned {learned}, of which a code uses {support:.3g} on "
        f"average. The objective is {objective:.6g} on the samples{elsewhere}.{waste}"
    )


operation = Experiment(
    name="dictionary-learn",
    version=3,
    title="Learn atoms from samples",
    topic="signals",
    rank=20,
    statement="Learns a dictionary in which each of your samples is close to a sum of a few atoms. "
    "The atoms have unit norm, and make the mean of min ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖² over the "
    "samples small, or the objective of another mode of `sparse-encode`. They are learned from "
    "mini-batches, and an atom that no sample uses is replaced by the sample served worst.",
    assumptions=["The problem is not convex: another `seed` may give another dictionary."],
    source="Mairal, Bach, Ponce and Sapiro (2010), Online Learning for Matrix Factorization and "
    "Sparse Coding, Algorithms 1 and 2",
    request=DictionaryLearnRequest,
    result=DictionaryLearnResult,
    check=check,
    cost=cost,
    run=run,
    keep=True,
    example={"samples": {"dataset": "digits"}, "atoms": 50, "l1": 0.1, "normalize": True},
)
