"""Answers a request for a certificate, and certifies a linear model from its training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.bounds.premises.held_out import is_padding, scored_rows
from genbound.bounds.premises.verdicts import summarize
from genbound.data.arrays import Array
from genbound.data.classes import class_indices, find_classes
from genbound.errors import InvalidInput
from genbound.evaluation.certify.held_out import certify_held_out
from genbound.evaluation.certify.linear import Layer, LayerInputs, certify_linear
from genbound.evaluation.certify.schema import (
    CertifyRequest,
    CertifyResult,
    RandomisedPredictor,
    weight_rows,
)
from genbound.numerics.notation import Floats, Indices
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundValues, Premise
from genbound.operations.operation import Progress
from genbound.reports.quoting import quote, quote_confidence
from genbound.results import Bound, Series

_UNLEARNED = Premise(
    "features-not-learned", "The features were not learned, selected or scaled on these rows."
)
_BLIND_PRIOR = Premise("prior-weights", "`prior` was trained and chosen without these rows.")


def certify(request: CertifyRequest, progress: Progress) -> CertifyResult:
    """Bound the model's risk, by the method that the request's form calls for."""
    if request.features is None:
        return certify_held_out(request)
    assert request.labels is not None
    labels, warnings = request.labels.dense(None), []
    index = scored_rows(is_padding(labels), request.ignore_padding, "labels")
    if index is not None:
        warnings.append(
            f"{len(labels) - len(index):,} rows of padding were left out. Tokens of one sequence "
            "are not independent: for those, use `evaluate` with `cluster`."
        )
        labels = labels[index]
    return _from_linear_model(
        request, MatrixRows(request.features, index), labels, warnings, progress
    )


def _from_linear_model(
    request: CertifyRequest,
    rows: MatrixRows,
    labels: NDArray[Any],
    warnings: list[str],
    progress: Progress,
) -> CertifyResult:
    assert request.weights is not None
    targets = _targets(request, labels, max(2, weight_rows(request.weights)))
    layer = _layer(request.weights, request.intercept)
    prior = _prior_layer(request, layer)
    repeats = Repeats.among(rows, natural=request.natural_repeats, labels=request.labels)
    found = certify_linear(
        LayerInputs(rows, targets, repeats.charged),
        layer,
        prior,
        request.delta,
        request.candidates,
        progress,
    )
    if found.train_error >= 0.5:
        warnings.append(
            f"the model gets {found.train_error:.0%} of its training rows wrong. Check the order "
            "of `classes`, the `intercept`, and that `features` is what the layer saw."
        )
    figures = _with_conditions(request, found.figures, repeats)
    source = find_bound("pac-bayes").source
    certificate = figures.bound(source)
    doubled = _without_noise(figures).bound(source) if figures.applies else None
    sentences = [
        _linear_verdict(request, certificate, doubled),
        *repeats.sentences("training rows"),
    ]
    levels, errors, bounds = found.curve.T.tolist()
    curves = {"training error": errors, "bound": bounds}
    return CertifyResult(
        summary=summarize("\n".join(sentences), warnings),
        warnings=warnings,
        method="pac-bayes",
        n=rows.size,
        empirical_risk=found.train_error,
        certificate=certificate,
        deterministic_certificate=doubled,
        randomised=RandomisedPredictor(
            weight_noise=found.weight_noise,
            intercept_noise=found.intercept_noise,
            quiet_directions=Array(found.quiet_directions),
            train_error=found.gibbs_error,
            curves=[Series(label=name, x=levels, y=y) for name, y in curves.items()],
        ),
    )


def _layer(weights: Array, intercept: Array | None) -> Layer:
    return Layer(np.atleast_2d(weights.dense()), None if intercept is None else intercept.dense())


def _prior_layer(request: CertifyRequest, layer: Layer) -> Layer | None:
    if request.prior is None:
        return None
    prior = _layer(request.prior, request.prior_intercept)
    start, end = (Layer(each.weights, None).direction(0)[0] for each in (prior, layer))
    if np.linalg.norm(end - start) < 1e-6 or _is_rounded(prior.weights, layer.weights):
        raise InvalidInput(
            "prior",
            "is `weights` again, up to scale or rounding; give the weights from before training on "
            "these rows. If the model never saw them, give its `predictions` instead",
            code="same_data",
        )
    return prior


def _targets(request: CertifyRequest, labels: NDArray[Any], wanted: int) -> Indices:
    """The row of `weights` for each label."""
    classes = find_classes(labels)[0] if request.classes is None else request.classes.dense(None)
    named = len(np.unique(classes))
    if named != wanted or len(classes) != wanted:
        raise InvalidInput(
            "classes",
            f"`weights` is for {wanted:,} classes, but {named:,} are named; list each class "
            "once, in the order of its rows",
            code="mismatch",
        )
    targets = class_indices(labels, classes)
    if targets.min() < 0:
        raise InvalidInput(
            "labels",
            "holds a class that is not in `classes`; add it, or drop it",
            code="unknown_name",
        )
    return targets


def _is_rounded(copy: Floats, weights: Floats) -> bool:
    """As by half precision, or by printing a few digits or decimals."""
    roundings = (weights, *(weights.round(decimals) for decimals in range(2, 9)))
    underflow = 1e-5 * np.abs(weights).max()
    return bool(copy.any()) and any(np.allclose(copy, each, 2**-7, underflow) for each in roundings)


def _with_conditions(
    request: CertifyRequest, figures: BoundValues, repeats: Repeats
) -> BoundValues:
    checks, assumed = list(figures.checks), [*figures.assumed, repeats.premise]
    if request.features_learned:
        cure = "Fit the layer on rows that the features never saw, or certify on held-out rows."
        checks.append(_UNLEARNED.check(False, cure))
    else:
        assumed.append(_UNLEARNED)
    if request.prior is not None:
        assumed.append(_BLIND_PRIOR)
    return replace(
        figures,
        quantity="risk of the randomised predictor",
        terms={**figures.terms, "repeats": repeats.count},
        checks=checks,
        assumed=assumed,
        alternatives=() if request.features_learned else figures.alternatives,
    )


def _without_noise(randomised: BoundValues) -> BoundValues:
    """Where the model errs, symmetric noise leaves the error in place at least half the time."""
    value = min(1.0, 2 * randomised.value)
    return replace(randomised, value=value, quantity="risk of this model", alternatives=())


def _linear_verdict(request: CertifyRequest, certificate: Bound, doubled: Bound | None) -> str:
    if doubled is None:
        cure = next(each.cure for each in certificate.conditions if each.holds is False)
        return f"There is no certificate. {cure}"
    prior = "" if request.prior is None else ", or if `prior` saw them"
    return (
        f"With {quote_confidence(1 - request.delta)} confidence the randomised predictor, which "
        "adds fresh noise to the weights for every prediction, has a risk of at most "
        f"{quote(certificate.number())}.\nFor the model as given, without noise, the bound is "
        f"{quote(doubled.number())}.\nNeither holds if the features were learned, selected or "
        f"scaled on these rows{prior}."
    )
