"""The three forms of a request for a certificate, the mistakes that they refuse, and the answer."""

import math
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from genbound.bounds.premises.copies import NaturalRepeats
from genbound.bounds.premises.held_out import IgnorePadding, LossBound
from genbound.bounds.premises.verdicts import AuditResult, NumberOrArray, check_losses, extent
from genbound.data.arrays import Array, Labels, Matrix, Vector, check_same_rows
from genbound.data.classes import check_same_kind
from genbound.data.needs import Parameters, ProbabilitiesOf, SameColumnsAs, SameRowsAs
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import IndependentRows
from genbound.fields import Count, Delta, Model
from genbound.operations.operation import Cost
from genbound.results import Bound, Plot, Series

MAX_CLASSES = 1000
_LARGEST = 1e60
_SAY_IF_LEARNED = (
    "set it to false only if these rows played no part in learning, selecting or scaling the "
    "features. A network that was trained on them needs held-out rows instead"
)
# Each form's first field, the fields it needs, and those it may have.
FORMS = {
    "losses": ([], ["loss_bound", "independent_rows"]),
    "predictions": (["labels"], ["ignore_padding", "independent_rows"]),
    "weights": (
        ["features", "labels", "features_learned"],
        ["intercept", "classes", "prior", "prior_intercept", "natural_repeats", "ignore_padding"],
    ),
}


class CertifyRequest(Model):
    """Give `losses`; or `predictions` and `labels`; or `weights`, `features` and `labels`."""

    losses: Vector | None = Field(None, description="One for each held-out example.")
    loss_bound: LossBound = None
    predictions: Annotated[Labels | None, ProbabilitiesOf("labels")] = Field(
        None, description="The class predicted for each example."
    )
    labels: Annotated[Labels | None, SameRowsAs("predictions", "features")] = Field(
        None, description="The true classes: held out for `predictions`, trained on for `features`."
    )
    weights: Annotated[Array | None, Parameters(reusable=False)] = Field(
        None,
        description="Classes × features, as in scikit-learn and PyTorch. For two classes, one row "
        "or a list will do, positive for the second class.",
    )
    intercept: Annotated[
        NumberOrArray | None, SameRowsAs("weights"), Parameters(reusable=False)
    ] = Field(None, description="One for each row of `weights`.")
    features: Annotated[Matrix | None, SameColumnsAs("weights", "prior")] = Field(
        None, description="The linear layer's training inputs."
    )
    classes: Annotated[Labels | None, SameRowsAs("weights"), Parameters()] = Field(
        None, description="The classes in the order of `weights`; by default the sorted labels."
    )
    features_learned: StrictBool | None = Field(
        None,
        description="Needed with `weights`. True if these rows helped to learn, select or scale "
        "the features, as when the whole network was trained on them. There is then no "
        "certificate.",
    )
    prior: Annotated[
        Array | None, SameColumnsAs("weights"), SameRowsAs("weights"), Parameters(reusable=False)
    ] = Field(
        None,
        description="The weights that fine-tuning started from, which never saw these rows. The "
        "certificate then pays only for how far `weights` turned away from them.",
    )
    prior_intercept: Annotated[NumberOrArray | None, SameRowsAs("weights"), Parameters()] = Field(
        None, description="The prior's; 0 by default."
    )
    natural_repeats: NaturalRepeats = False
    ignore_padding: IgnorePadding = None
    independent_rows: IndependentRows = False
    candidates: Count = Field(1, description="How many models were compared on these examples.")
    delta: Annotated[Delta, Field(ge=1e-300)] = 0.05


class RandomisedPredictor(Model):
    """The given model, with fresh Gaussian noise on its parameters for every prediction.

    Draw a standard normal Z with a row for each row of the weights and one more column. Subtract
    Z·UᵀU, U being `quiet_directions`. Add `weight_noise` times the leading columns to the weights,
    and `intercept_noise` times the last one to the intercept.
    """

    weight_noise: float = Field(description="The scale of the noise on each weight.")
    intercept_noise: float = Field(description="The same for each intercept.")
    quiet_directions: Array = Field(description="A row is a direction that gets less noise.")
    train_error: float = Field(
        description="Its expected error on the training rows. Copies count as errors."
    )
    curves: list[Series] = Field(description="That error, and the bound, by `weight_noise`.")


class CertifyResult(AuditResult):
    """An upper limit on one model's risk."""

    method: Literal["clopper-pearson", "bounded-loss", "pac-bayes"] = Field(
        description="Gaffke's limit is `clopper-pearson` on 0-1 losses, and `bounded-loss` on "
        "others."
    )
    n: int = Field(description="The number of examples.")
    empirical_risk: float = Field(description="The given model's mean loss on them.")
    certificate: Bound = Field(description="For `pac-bayes`, it is for the randomised predictor.")
    randomised: RandomisedPredictor | None = Field(None, description="For `pac-bayes`.")
    deterministic_certificate: Bound | None = Field(
        None, description="For `pac-bayes`: twice the certificate covers the model without noise."
    )

    def plots(self) -> dict[str, Plot]:
        if self.randomised is None:
            return {}
        plot = Plot(
            title="More noise costs training error, less costs divergence",
            x_label="Noise on each weight",
            y_label="Error of the randomised predictor",
            series=self.randomised.curves,
            log_x=True,
        )
        return {"noise": plot}


def check(request: CertifyRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    _check_form(request)
    if request.losses is not None:
        check_losses(request.losses, request.loss_bound)
        return
    assert request.labels is not None
    _check_are_classes(request.labels, "labels")
    if request.predictions is not None:
        _check_are_classes(request.predictions, "predictions")
        check_same_rows(request.predictions, "predictions", request.labels, "labels")
    else:
        _check_linear(request, request.labels)


def _check_form(request: CertifyRequest) -> None:
    defaults = {name: field.default for name, field in CertifyRequest.model_fields.items()}
    given = [name for name, value in request if value != defaults[name]]
    form = next((name for name in FORMS if name in given), None)
    if form is None:
        raise InvalidInput(
            "losses",
            "give `losses`; or `predictions` and `labels`; or `weights`, `features` and `labels`",
            code="required",
        )
    needed, optional = FORMS[form]
    for name in given:
        if name not in [form, *needed, *optional, "candidates", "delta"]:
            raise InvalidInput(
                name, f"does not go with `{form}`; remove one of them", code="conflict"
            )
    for name in needed:
        if name not in given:
            cure = _SAY_IF_LEARNED if name == "features_learned" else "add it"
            raise InvalidInput(name, f"is needed with `{form}`; {cure}", code="required")


def _check_are_classes(array: Array, field: str) -> None:
    if array.info.dtype != "text" and not array.info.integral:
        raise InvalidInput(
            field,
            "holds fractions, such as probabilities or scores; give classes. For regression, give "
            "bounded `losses` instead",
            code="wrong_type",
        )


def weight_rows(weights: Array) -> int:
    """How many rows of weights there are. A plain list is one."""
    return weights.shape[0] if len(weights.shape) > 1 else 1


def _check_linear(request: CertifyRequest, labels: Array) -> None:
    weights, features = request.weights, request.features
    assert weights is not None
    assert features is not None
    check_same_rows(features, "features", labels, "labels")
    width, rows = features.shape[1], weight_rows(weights)
    if len(weights.shape) > 2 or weights.shape[-1] != width:
        swapped = "; its axes are swapped, so transpose it" if weights.shape[0] == width else ""
        raise InvalidInput(
            "weights",
            f"has shape {weights.shape}, but needs classes × {width:,} features{swapped}",
            code="wrong_shape",
        )
    if rows > MAX_CLASSES:
        raise InvalidInput(
            "weights", f"has {rows:,} rows; at most {MAX_CLASSES:,} classes fit", code="too_many"
        )
    if request.intercept is not None and request.intercept.shape != (rows,):
        raise InvalidInput(
            "intercept", f"needs one entry for each row of `weights`: {rows:,}", code="wrong_shape"
        )
    _check_prior(request, rows, width)
    for name in ("weights", "features", "intercept", "prior", "prior_intercept"):
        array = getattr(request, name)
        if array is not None and max(map(abs, extent(array))) > _LARGEST:
            raise InvalidInput(
                name, f"holds values beyond {_LARGEST:g}; rescale it", code="out_of_range"
            )
    if request.classes is not None:
        check_same_kind(labels.info, request.classes.info, "labels")


def _check_prior(request: CertifyRequest, rows: int, width: int) -> None:
    prior, offsets = request.prior, request.prior_intercept
    if offsets is not None and (prior is None or request.intercept is None):
        raise InvalidInput(
            "prior_intercept", "needs `prior` and `intercept`; add those", code="required"
        )
    if offsets is not None and offsets.shape != (rows,):
        raise InvalidInput(
            "prior_intercept",
            f"needs one entry for each row of `prior`: {rows:,}",
            code="wrong_shape",
        )
    shapes = [(rows, width), (width,)] if rows == 1 else [(rows, width)]
    if prior is not None and prior.shape not in shapes:
        raise InvalidInput(
            "prior", f"has shape {prior.shape}; give it the shape of `weights`", code="wrong_shape"
        )


def cost(request: CertifyRequest) -> Cost:
    """About how much time and memory a request takes."""
    examples = request.losses or request.labels
    assert examples is not None
    n = examples.shape[0]
    if request.weights is None or request.features is None:
        return Cost(0.3 + (5e-7 if examples.info.dtype == "text" else 2e-7) * n, 2.5e8 + 80 * n)
    classes, width = max(2, weight_rows(request.weights)), request.features.shape[1]
    # The stored entries of a sparse matrix are not recorded; text features have about this many.
    entries = n * (min(width, 1000) if request.features.info.sparse else width)
    margins = (classes - 1) * (n + 21 * min(n, max(200, 20_000 // classes)))
    nodes = 1 if classes == 2 else 14 * math.sqrt(classes)
    return Cost(
        0.3
        + entries * (1.2e-8 + 6e-11 * classes)
        + 8e-6 * n
        + 2e-8 * (margins * nodes + (classes + 640) * width),
        4e8 + 8 * entries * (1 + min(1, 4000 / n)) + 500 * n + (90 * classes + 400) * width,
    )
