"""From the trials' figures to the bounds and the verdict of `subspace-train`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.data.arrays import Array
from genbound.numerics.monte_carlo import estimate, join
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import bound
from genbound.operations.formula import AlternativeValue, BoundValues, Premise
from genbound.operations.operation import Part
from genbound.papers.subspace_train.lossy import LossyPlan, lossy_checks, plan_lossy
from genbound.papers.subspace_train.schema import Epoch, Setup, SubspaceTrainResult
from genbound.privacy.gap_bound import GapBound, information_bound, spread_bound
from genbound.results import Bound

# Each figure's value in every trial, at one epoch.
Trials = Mapping[str, Floats]

_ASSUMED = [
    Premise(
        "independent_rows",
        "The rows of `data` are independent draws from one distribution. The interval covers the "
        "trials' randomness on these rows, not the draw of the data set itself.",
    ),
    Premise(
        "fixed_settings",
        "The settings and the number of epochs do not depend on which rows are members.",
    ),
]
_LONGEST_ROW = Premise(
    "longest-row", "No row of the distribution is longer than the longest of `data`."
)


def report(setup: Setup, parts: Sequence[Part]) -> SubspaceTrainResult:
    """The parts hold each figure as trials × epochs, and the first also holds a model."""
    model = {name: parts[0][name] for name in ("weights", "members")}
    trials = join([{name: part[name] for name in part if name not in model} for part in parts])
    lossy, count = plan_lossy(setup), setup.request.epochs
    figures = [{name: values[:, e] for name, values in trials.items()} for e in range(count)]
    epochs = [_epoch(setup, lossy, figures[e], e) for e in range(count)]
    last = epochs[-1]
    lossless, perturbed = _lossless(setup, last, figures[-1]), _lossy(setup, lossy, figures[-1])
    train_loss = estimate(figures[-1]["train_loss"])
    return SubspaceTrainResult(
        summary=_summary(last, train_loss.mean, lossless, perturbed),
        model=setup.model,
        classes=setup.rows.classes,
        n=setup.pairs,
        parameters=setup.parameters,
        subspace=setup.subspace,
        train_error=last.train_error,
        ghost_error=last.ghost_error,
        train_loss=train_loss,
        gap=last.gap,
        bound=lossless,
        lossy_bound=perturbed,
        by_epoch=epochs,
        weights=_shaped(setup, model["weights"]),
        members=Array(setup.request.data.table_rows(model["members"])),
    )


def _shaped(setup: Setup, parameters: Floats) -> Array:
    if setup.model == "softmax":
        parameters = np.ascontiguousarray(parameters.reshape(setup.layers[0]).T)
    names = None if setup.model == "mlp" else setup.rows.x.columns
    return Array(parameters, [*names, "bias"] if names and setup.request.bias else names)


def _epoch(setup: Setup, lossy: LossyPlan | None, figures: Trials, index: int) -> Epoch:
    nats, delta = figures["information"], setup.request.delta
    return Epoch(
        epoch=index + 1,
        step_size=float(setup.step_sizes[index]),
        noise=float(setup.noises[index]),
        train_error=estimate(figures["train_error"]),
        ghost_error=estimate(figures["ghost_error"]),
        gap=estimate(figures["gap"]),
        information=estimate(nats),
        published=information_bound(nats, delta),
        sharper=spread_bound(nats, figures["spread"], setup.pairs, delta),
        lossy=_lossy_figures(setup, lossy, figures, index)[0] if lossy else None,
    )


def _lossless(setup: Setup, last: Epoch, figures: Trials) -> Bound:
    low, high = last.published.interval or (math.nan, math.nan)
    error = last.published.standard_error
    return BoundValues(
        **asdict(last.sharper),
        estimated=True,
        published=last.published.value,
        quantity=_quantity(setup),
        # Once Theorem 10 reaches 1, the root of the spread is as small, and needs no information.
        trivial=last.sharper.value if last.published.value >= 1 else 1.0,
        terms={
            "information": last.information.mean,
            "loss_spread": figures["spread"].mean(),
            "published_standard_error": math.nan if error is None else error,
            "published_low": low,
            "published_high": high,
        },
        assumed=_ASSUMED,
        alternatives=_worst_case(setup),
    ).bound(f"{CMI_PAPER}, Theorem 10 with the loss spread of Corollary 1")


def _worst_case(setup: Setup) -> list[AlternativeValue]:
    """The closed form. Its limit on gradients must hold for every row, not only those at hand."""
    request = setup.request
    longest = setup.gradient_bound if request.normalize else request.gradient_clip or math.inf
    scales = np.r_[setup.step_sizes, setup.noises, longest]
    if not 1e-40 <= scales.min() <= scales.max() <= 1e40:
        return []
    closed = bound(
        "sgld",
        epochs=request.epochs,
        batch_size=setup.last_batch,
        step_size=setup.step_sizes.tolist(),
        noise=setup.noises.tolist(),
        gradient_bound=longest,
    )
    note = "Certified without a run, from the largest possible gradient and the smallest batch."
    return [] if closed.value is None else [AlternativeValue("sgld", closed.value, note)]


def _lossy_figures(
    setup: Setup, lossy: LossyPlan, figures: Trials, index: int
) -> tuple[GapBound, GapBound, float]:
    """Theorem 13 with the loss spread and without, and the information that both rest on.

    The path's posterior and the factors q may not be combined, so the better one is taken, and
    the interval pays for that choice.
    """
    sums = [figures[name] for name in ("lossy_information", "lossy_faded") if name in figures]
    nats, delta = min(sums, key=np.mean), setup.request.delta / len(sums)
    distortion = float(lossy.distortions[index])
    return (
        spread_bound(nats, figures["lossy_spread"], setup.pairs, delta).plus(distortion),
        information_bound(nats, delta).plus(distortion),
        float(nats.mean()),
    )


def _lossy(setup: Setup, lossy: LossyPlan | None, figures: Trials) -> Bound:
    found = BoundValues(
        value=math.nan,
        estimated=True,
        quantity=_quantity(setup),
        trivial=math.sqrt(figures["spread"].mean()),
        checks=lossy_checks(setup),
        assumed=_ASSUMED if setup.request.normalize else [*_ASSUMED, _LONGEST_ROW],
    )
    if lossy is not None:
        sharper, published, information = _lossy_figures(setup, lossy, figures, -1)
        terms = {
            "information": information,
            "loss_spread": figures["lossy_spread"].mean(),
            "distortion": lossy.distortions[-1],
            "perturbation": lossy.perturbation,
            "lipschitz": lossy.lipschitz,
            "contraction": lossy.contraction,
            "forgetting": math.nan if lossy.forgetting is None else lossy.forgetting.max(),
        }
        found = replace(found, **asdict(sharper), published=published.value, terms=terms)
    return found.bound(f"{CMI_PAPER}, Theorem 13 with the loss spread of Corollary 2")


def _quantity(setup: Setup) -> str:
    loss = "0-1" if setup.request.loss == "zero-one" else "ramp"
    return f"expected generalization gap of the {loss} loss"


def _summary(last: Epoch, train_loss: float, lossless: Bound, perturbed: Bound) -> str:
    sentences = [
        f"The training error is {last.train_error.mean:.3g} and the ghost error "
        f"{last.ghost_error.mean:.3g}.",
        f"Theorem 10's bound on the {lossless.quantity} is estimated at "
        f"{last.published.value:.3g}, and its sharper form at {last.sharper.value:.3g}.",
    ]
    if lossless.vacuous:
        sentences.append("It is vacuous: the noise does not hide the members; raise `noise`.")
    elif last.sharper.interval:
        limit = train_loss + last.sharper.interval[1]
        sentences.append(f"The training loss plus the top of that interval is {limit:.3g}.")
    if last.sharper.interval is None:
        sentences.append("One trial gives no interval and tends to fall short; run more `trials`.")
    if perturbed.value is None:
        cures = " ".join(each.cure for each in perturbed.conditions if each.cure)
        sentences.append(f"Theorem 13 does not apply. {cures}")
    else:
        verdict = ", which is vacuous" if perturbed.vacuous else ""
        sentences.append(f"Theorem 13 is estimated at {perturbed.value:.3g}{verdict}.")
    return " ".join([*sentences, "These are Monte Carlo estimates, not certificates."])
