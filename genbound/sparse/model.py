"""The stored sparse-coding model, and how a request names one.

docs/guides/sparse-training.md gives its arrays.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from genbound.data.arrays import Array, Labels, Matrix, Vector, check_dimension
from genbound.data.datasets import Dataset
from genbound.data.needs import MaskOf, Parameters, SameColumnsAs
from genbound.errors import FaultCode, InvalidInput
from genbound.numerics.notation import Floats
from genbound.operations.formula import Check
from genbound.sparse.cost import Workload, typical_norm
from genbound.sparse.mode import Mode, ModeFields, check_longest_atom, check_sample_norm

Task: TypeAlias = Literal["binary", "multiclass", "regression"]

# Rows normalised in single precision may be this long. A theorem about the unit ball applies to
# them through (x/c, D/c, λ/c²), which has the same codes, with margins and incoherence over c².
LONGEST_UNIT_ROW = 1 + 1e-6

NOT_FINITE = "NaN or an infinity; drop or fill those entries, or hide them by `mask`"

SMALL_EXAMPLE = {
    "samples": [[0.8, 0.1, 0.0], [0.1, -0.7, 0.3], [0.4, 0.4, 0.5]],
    "dictionary": [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.6, 0.8, 0.0]],
    "l1": 0.1,
}
_CODER_ARRAYS = ("dictionary", "normalize", "columns", *ModeFields.model_fields)
_PREDICTOR_ARRAYS = ("task", "weights", "intercept", "classes")


def unit_rows(rows: Floats) -> Floats:
    """A copy with every row scaled to unit norm. A zero row stays zero."""
    with np.errstate(over="ignore", under="ignore"):
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        extreme = ~((norms > 1e-140) & (norms < 1e140))
        scaled: Floats = rows / np.where(extreme, 1.0, norms)[:, None]
        # The squares of these rows leave the range of floats, so bring them near 1 first.
        extreme[extreme] = rows[extreme].any(axis=1)
        if extreme.any():
            largest = np.abs(rows[extreme]).max(axis=1, keepdims=True)
            scaled[extreme] = unit_rows(rows[extreme] / largest)
    return scaled


def atoms_in_unit_ball(dictionary: Floats) -> Floats:
    """A copy in which every atom outside the unit ball is shortened to unit norm."""
    with np.errstate(over="ignore"):
        outside = np.einsum("ij,ij->i", dictionary, dictionary) > LONGEST_UNIT_ROW**2
    return np.where(outside[:, None], unit_rows(dictionary), dictionary)


def read_rows(samples: Array, index: slice | NDArray[Any], normalize: bool) -> Floats:
    """Some rows, preprocessed, as float64 in C order. Do not write to them."""
    rows = samples.rows(index)
    return unit_rows(rows) if normalize else rows


def check_unit_ball(rows: Array, field: str, cure: str = "set `normalize` to true") -> None:
    """Refuse a matrix with a row outside the unit ball, from its metadata alone."""
    norm = rows.info.largest_row_norm or 0.0
    if norm > LONGEST_UNIT_ROW:
        raise InvalidInput(
            field,
            f"row {rows.info.longest_row} has norm {norm:.8g}, and the theorems need every row "
            f"in the unit ball; rescale the rows, or {cure}",
            code="out_of_range",
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear map from codes to scores, with the classes that they stand for."""

    task: Task
    weights: Floats
    intercept: Floats
    classes: NDArray[Any] | None = None

    def scores(self, codes: Any) -> Floats:
        """Samples × outputs, from dense or sparse codes."""
        return np.asarray(codes @ self.weights.T + self.intercept)

    def arrays(self) -> dict[str, Any]:
        """Its arrays, by their names in a stored model."""
        parts = vars(self) | {"task": np.array([self.task])}
        return {name: part for name, part in parts.items() if part is not None}

    @classmethod
    def from_dataset(cls, model: Dataset, task: Task) -> Self:
        """The predictor in a stored model, which `outline_predictor` has checked."""
        weights = model["weights"].dense()
        intercept = model["intercept"].dense() if "intercept" in model else np.zeros(len(weights))
        return cls(
            task, weights, intercept, model["classes"].dense(None) if "classes" in model else None
        )


@dataclass(frozen=True, eq=False)
class SparseModel:
    """A dictionary, the mode of its codes, and perhaps a predictor trained on them."""

    dictionary: Floats
    mode: Mode
    normalize: bool = False
    predictor: Predictor | None = None
    # The names of the features, if it was trained on a table.
    columns: list[str] | None = None

    @property
    def l1(self) -> float:
        return self.mode.l1

    @property
    def l2(self) -> float:
        return self.mode.l2

    def to_dataset(self) -> Dataset:
        """The model as named arrays, for storing or as a request's `model`."""
        settings = self.mode.arguments() | {"normalize": self.normalize}
        arrays: dict[str, Any] = {name: np.atleast_1d(value) for name, value in settings.items()}
        arrays["dictionary"] = self.dictionary
        if self.predictor is not None:
            arrays |= self.predictor.arrays()
        return Dataset(arrays).with_columns(self.columns)

    @classmethod
    def from_dataset(cls, model: Dataset, field: str = "model") -> Self:
        """A stored model, checked against the format."""
        outline = outline_model(model, field)
        predictor = None if outline.task is None else Predictor.from_dataset(model, outline.task)
        return cls(
            outline.dictionary.dense(), outline.mode, outline.normalize, predictor, model.columns
        )


@dataclass(frozen=True)
class Outline:
    """What is known of a model before any array is loaded."""

    dictionary: Matrix
    mode: Mode
    normalize: bool
    task: Task | None = None
    outputs: int = 0

    @property
    def atoms(self) -> int:
        return self.dictionary.shape[0]

    @property
    def dimension(self) -> int:
        return self.dictionary.shape[1]

    def workload(self, samples: Array) -> Workload:
        """The sizes that decide what encoding these samples costs."""
        longest = self.dictionary.info.largest_row_norm or 0.0
        reach = min(longest, 1.0) if self.normalize else typical_norm(samples.info, False) * longest
        return Workload.of(self.mode, self.atoms, self.dimension, reach)


def outline_model(model: Dataset, field: str = "model") -> Outline:
    """Check a stored model against the format, from its metadata alone."""
    dictionary = model.take("dictionary", Matrix, field)
    known = _CODER_ARRAYS + _PREDICTOR_ARRAYS
    if unknown := sorted(set(model) - set(known)):
        raise InvalidInput(
            f"{field}.{unknown[0]}",
            f"is no part of a model; use only {', '.join(known)}",
            code="unknown_field",
        )
    if "columns" in model and model.take("columns", Labels, field).shape != dictionary.shape[1:]:
        raise InvalidInput(
            f"{field}.columns", "give one name for each column of `dictionary`", code="wrong_shape"
        )
    mode, normalize = _mode(model, field), _switch(model, "normalize", field)
    mode.check_atoms(dictionary.shape[0], f"{field}.l1")
    if set(model).isdisjoint(_PREDICTOR_ARRAYS):
        return Outline(dictionary, mode, normalize)
    return Outline(
        dictionary, mode, normalize, *outline_predictor(model, dictionary.shape[0], field)
    )


def outline_predictor(model: Dataset, inputs: int, field: str = "model") -> tuple[Task, int]:
    """The task and the number of outputs of a stored linear predictor, checked."""
    task, outputs = _task(model, field), _outputs(model, inputs, field)
    _check_classes(model, task, outputs, field)
    return task, outputs


def _mode(model: Dataset, field: str) -> Mode:
    l1 = model.take("l1", Vector, field) if "l1" in model else None
    l2, positive = _setting(model, "l2", field) or 0.0, _switch(model, "positive", field)
    nonzeros: Any = _setting(model, "nonzeros", field)
    if nonzeros is not None and nonzeros.is_integer():
        nonzeros = int(nonzeros)
    max_error = _setting(model, "max_error", field)
    try:
        return Mode.of(l1, l2, positive, nonzeros, max_error)
    except InvalidInput as error:
        raise InvalidInput(
            f"{field}.{error.field}", error.faults[0].message, code=cast(FaultCode, error.code)
        ) from None


def _switch(model: Dataset, name: str, field: str) -> bool:
    if (value := _setting(model, name, field)) not in (None, 0, 1):
        raise InvalidInput(f"{field}.{name}", f"is {value:g}; give [0] or [1]", code="out_of_range")
    return bool(value)


def _setting(model: Dataset, name: str, field: str) -> float | None:
    if name not in model:
        return None
    info = model.take(name, Vector, field).info
    if info.shape != [1] or info.minimum is None:
        raise InvalidInput(
            f"{field}.{name}",
            f"has {info.shape[0]} entries; give a list of one",
            code="wrong_shape",
        )
    return info.minimum


def _task(model: Dataset, field: str) -> Task:
    counts = model.take("task", Labels, field).info.label_counts
    for task in get_args(Task):
        if counts == {task: 1}:
            return cast(Task, task)
    raise InvalidInput(
        f"{field}.task", 'give ["binary"], ["multiclass"] or ["regression"]', code="unknown_name"
    )


def _outputs(model: Dataset, atoms: int, field: str) -> int:
    outputs, columns = model.take("weights", Matrix, field).shape
    if columns != atoms:
        raise InvalidInput(
            f"{field}.weights",
            f"has {columns} columns; give one for each of the {atoms} atoms",
            code="wrong_shape",
        )
    if "intercept" in model and model.take("intercept", Vector, field).shape != (outputs,):
        raise InvalidInput(
            f"{field}.intercept",
            f"give one entry for each of the {outputs} rows of `weights`",
            code="wrong_shape",
        )
    return outputs


def _check_classes(model: Dataset, task: Task, outputs: int, field: str) -> None:
    if task == "regression":
        if "classes" in model:
            raise InvalidInput(
                f"{field}.classes", "a regression has none; remove them", code="conflict"
            )
        return
    classes = model.take("classes", Labels, field)
    count = classes.shape[0]
    if task == "binary" and (outputs != 1 or count > 2):
        raise InvalidInput(
            field,
            f"has {outputs} rows of `weights` and {count} `classes`; for a binary task give one "
            "row, and the classes [negative, positive] or [positive]",
            code="wrong_shape",
        )
    if task == "multiclass" and (count != outputs or count < 2):
        raise InvalidInput(
            field,
            f"has {outputs} rows of `weights` and {count} `classes`; for a multiclass task give "
            "at least two classes, and one row for each",
            code="wrong_shape",
        )
    if max((classes.info.label_counts or {"": 1}).values()) > 1:
        raise InvalidInput(
            f"{field}.classes", "repeats a label; name each class once", code="repeated"
        )


Mask = Annotated[
    Matrix | None,
    MaskOf("samples"),
    Parameters(),
    Field(description="True where an entry of `samples` is observed. The others may be NaN."),
]


def check_mask(mask: Matrix | None, samples: Matrix) -> None:
    """Refuse a mask that does not fit the samples."""
    if mask is None:
        return
    if mask.shape != samples.shape:
        raise InvalidInput(
            "mask",
            f"has shape {mask.shape}; give the samples', {samples.shape}",
            code="wrong_shape",
        )
    if not (mask.info.integral and {mask.info.minimum, mask.info.maximum} <= {0, 1}):
        raise InvalidInput(
            "mask",
            "give true or 1 where an entry is observed, else false or 0",
            code="out_of_range",
        )


class CodingRequest(ModeFields):
    """Samples, and what encodes them: `dictionary` with a mode, or a trained `model`."""

    samples: Annotated[Matrix, SameColumnsAs("model", "dictionary")] = Field(
        description="The samples, one a row."
    )
    dictionary: Annotated[Matrix | None, Parameters()] = Field(
        None, description="The atoms, one a row."
    )
    mask: Mask = None
    normalize: StrictBool = Field(
        False,
        description="Scale every sample to unit norm, and shorten to unit norm every atom that is "
        "longer. A `model` applies its own preprocessing instead.",
    )
    model: Annotated[Dataset | None, Parameters()] = Field(
        None, description="A trained model, in place of `dictionary`, the mode and `normalize`."
    )

    def outline(self) -> Outline:
        """The settings in force, from metadata alone. Refuses a request that does not add up."""
        outline = self._given_outline() if self.model is None else self._model_outline(self.model)
        check_dimension(self.samples, outline.dimension, "samples")
        check_mask(self.mask, self.samples)
        return outline

    def workload(self) -> Workload:
        """The sizes that decide what encoding this request's samples costs."""
        work = self.outline().workload(self.samples)
        return work if self.mask is None else replace(work, shares_gram=False)

    def is_plain(self) -> Check:
        """The condition under which margins and the learning bounds are proved."""
        return self.outline().mode.is_plain(masked=self.mask is not None)

    def check_norms(self) -> None:
        """Refuse samples or atoms so long, or atoms so short, that the solver would overflow."""
        outline, samples = self.outline(), self.samples.info
        field = "dictionary" if self.model is None else "model.dictionary"
        self.check_atom_norms(outline.dictionary, field)
        if not outline.normalize and self.mask is None:
            check_sample_norm(samples.largest_row_norm or 0.0, samples.longest_row)

    def check_atom_norms(self, atoms: Matrix, field: str) -> None:
        """The same for one dictionary, as it is after `load_atoms`."""
        longest = atoms.info.largest_row_norm or 0.0
        check_longest_atom(min(longest, 1.0) if self.shortens_atoms else longest, field)

    @property
    def shortens_atoms(self) -> bool:
        return self.normalize and self.model is None

    def load_atoms(self, atoms: Matrix) -> Floats:
        """A dictionary of this request, with its long atoms shortened if `normalize` asks."""
        return atoms_in_unit_ball(atoms.dense()) if self.shortens_atoms else atoms.dense()

    def load_model(self) -> SparseModel:
        """The stored `model`, or the one that `dictionary` and the mode amount to."""
        if self.model is not None:
            return SparseModel.from_dataset(self.model)
        outline = self.outline()
        return SparseModel(self.load_atoms(outline.dictionary), outline.mode, outline.normalize)

    def rows(self, index: slice | NDArray[Any]) -> Floats:
        """Some samples, preprocessed, with zeros for hidden entries. Do not write to them."""
        rows, mask = self.samples.rows(index), self.mask_rows(index)
        rows = rows if mask is None else np.where(mask, rows, 0.0)
        return unit_rows(rows) if self.outline().normalize else rows

    def mask_rows(self, index: slice | NDArray[Any]) -> NDArray[np.bool] | None:
        """Which entries of those samples are observed; None if all are."""
        return None if self.mask is None else self.mask.rows(index, bool)

    def _given_outline(self) -> Outline:
        if self.dictionary is None:
            raise InvalidInput(
                "dictionary", "is missing; give `dictionary` and `l1`, or `model`", code="required"
            )
        mode = self.given_mode()
        mode.check_atoms(self.dictionary.shape[0])
        return Outline(self.dictionary, mode, self.normalize)

    def _model_outline(self, model: Dataset) -> Outline:
        if self.dictionary is not None:
            raise InvalidInput(
                "dictionary", "conflicts with `model`; give only one of them", code="conflict"
            )
        outline = outline_model(model)
        stored = outline.mode.arguments() | {"normalize": outline.normalize}
        for name in ("normalize", *ModeFields.model_fields):
            given, unset = getattr(self, name), type(self).model_fields[name].default
            if given != unset and _content(given) != _content(stored.get(name)):
                own = "one an atom" if isinstance(stored.get(name), Array) else stored.get(name)
                raise InvalidInput(
                    name,
                    f"conflicts with the model, whose `{name}` is {str(own).lower()}; remove "
                    "it, or pass the model's `dictionary` in place of `model`",
                    code="conflict",
                )
        return outline


def _content(setting: Any) -> Any:
    return setting.info.digest if isinstance(setting, Array) else setting
