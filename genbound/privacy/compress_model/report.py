"""What `compress-model` says about a draw that has been made."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.bounds.theory.inputs import IID
from genbound.bounds.theory.scheme import scheme_information, zeroing_chance
from genbound.numerics import round_up
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import LN2, Floats
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import Check, Premise
from genbound.privacy.compress_model.diagnostics import (
    BeforeAndAfter,
    Diagnostics,
    diagnose,
    least_test_rows,
    measure_margins,
)
from genbound.privacy.compress_model.release import was_zeroed
from genbound.privacy.compress_model.schema import (
    CompressModelRequest,
    CompressModelResult,
    Privacy,
    PublicModel,
)
from genbound.privacy.theta import Theta
from genbound.reports.quoting import quote, quote_confidence
from genbound.results import Bound

_VOID = (
    "The privacy claim is void: anyone can compute this draw's noise from `seed` and `release` and "
    "subtract it, which also defeats the noise of other releases of these weights."
)
_SECRET_NOISE = Premise("random-noise", "The noise is random, and independent of the weights.")
_BLIND_RADIUS = Premise(
    "radius-fixed-in-advance",
    "The radius, which is published, was chosen without seeing the data or the weights.",
)
_CHOSEN_BLIND = Premise(
    "prior_fixed_in_advance",
    "The seed, the scheme and the classes are among at most `releases` choices that were fixed "
    "without seeing the training rows.",
)


def report(request: CompressModelRequest, compressed: Floats) -> CompressModelResult:
    """The answer for one draw: what it keeps of the model, and what it reveals."""
    rows = request.labelled()
    zeroed, chance = was_zeroed(request, compressed), _zeroing_chance(request)
    diagnostics = certificate = None
    members, copies = request.n, 0
    similarity = 0.0 if zeroed else _similarity(request)
    sentences = _what_is_kept(request, similarity)
    if zeroed:
        sentences.append(
            f"The clip zeroed the model, so the release is noise alone. That has chance "
            f"{chance:.2g} over the seed; a larger `radius` or `clip` makes it rarer, and a new "
            "label does not help."
        )
    if rows:
        train, margins = rows["train"], _margins(request, compressed)
        split = trial_generator(request.seed, "calibration")
        diagnostics = diagnose(
            margins["train"], margins.get("test"), request.false_positive_rate, split
        )
        used = MatrixRows(train.x, train.members()[0])
        repeats = Repeats.among(used, natural=request.natural_repeats, labels=train.y)
        members, copies = members or train.count, int(repeats.charged.sum())
        certificate = _certificate(request, margins["train"][:, 1] <= 0, repeats)
        sentences += _findings(request, diagnostics, certificate)
        sentences += repeats.sentences("training rows")
    # A row and its copies are one member.
    privacy = _privacy(request, members and members - copies)
    return CompressModelResult(
        summary="\n".join([*sentences, privacy.statement]),
        public=PublicModel(
            compressed=compressed.tolist(),
            shape=list(request.weights.shape),
            radius=request.radius,
            seed=request.seed,
        ),
        similarity=similarity,
        zeroed=zeroed,
        zeroing_chance=chance,
        privacy=privacy,
        certificate=certificate,
        diagnostics=diagnostics,
    )


def _similarity(request: CompressModelRequest) -> float:
    """About the cosine between the weights w and the expansion ΘŴ, over draws of Θ and the noise.

    For L = ‖w‖/R, the expansion has length about L along w. In each of the other D − 1 directions
    its mean square is E‖Ŵ‖²/d, and E‖Ŵ‖² = L² + ν²·d/(d + 2).
    """
    signal, d = ((request.weights.info.norm or 0.0) / request.radius) ** 2, request.subspace
    noise = request.noise**2 * d / (d + 2)
    return math.sqrt(signal / (signal + ((request.size - 1) * signal + request.size * noise) / d))


def _what_is_kept(request: CompressModelRequest, similarity: float) -> list[str]:
    share = "most" if similarity >= 0.9 else "part" if similarity >= 0.5 else "little"
    lines = [
        f"Compressed {request.size:,} weights to {request.subspace:,} numbers, which keep "
        f"{share if similarity else 'nothing'} of the model.",
        f"Expanded again, they have a cosine similarity of about {similarity:.2g} with the "
        "weights, where 1 is the same model and 0 an unrelated one.",
    ]
    if request.train is None:
        lines.append(
            "Measure its error before you use it: for a linear model, give `train` and `test`."
        )
    if similarity < 0.9:
        lines.append("A larger `subspace` keeps more, and reveals more.")
    return [
        *lines,
        "To get a small model that is accurate, train it small with "
        "`genbound.networks.train_compressed` (docs/guides/networks.md).",
    ]


def _zeroing_chance(request: CompressModelRequest) -> float:
    length = (request.weights.info.norm or 0.0) / request.radius
    if length < 1e-3 * request.clip:
        return 0.0
    return float(zeroing_chance(request.subspace, request.clip / length))


def _random_noise(request: CompressModelRequest) -> Check:
    return _SECRET_NOISE.check(not request.reproducible, "Draw it without `reproducible`.")


def _privacy(request: CompressModelRequest, n: int | None) -> Privacy:
    only_public = "Only `public` is fit to publish: the rest of this answer is unprotected."
    conditions = [_random_noise(request).condition, _BLIND_RADIUS.condition]
    if request.reproducible:
        statement = f"{_VOID} The diagnostics are not fit to publish either."
        return Privacy(
            holds=False, statement=statement, conditions=conditions, cmi=None, membership=None
        )
    each = scheme_information(request.subspace, request.clip, request.noise)
    most = n * LN2 if n else math.inf
    cmi = float(round_up(min(request.releases * each, most)))
    drawn = (
        "This release reveals" if request.releases == 1 else f"{request.releases} releases reveal"
    )
    empty = ", which is all there is to reveal" if cmi >= most else ""
    membership = None
    if n:
        limit = find_bound("membership")
        figures = limit.figures(n=n, cmi=cmi, false_positive_rate=request.false_positive_rate)
        membership = replace(figures, assumed=[*figures.assumed, _BLIND_RADIUS]).bound(limit.source)
    return Privacy(
        holds=True,
        statement=f"{drawn} at most {quote(cmi)} nats about membership{empty}; k releases cost k "
        f"times as much. {only_public}",
        cmi=cmi,
        conditions=conditions,
        membership=membership,
    )


def _margins(request: CompressModelRequest, compressed: Floats) -> dict[str, Floats]:
    # A classifier ignores a common factor in its weights, so neither model needs R.
    original = request.weights.dense().reshape(-1) / (request.weights.info.norm or 1.0)
    expanded = Theta(request.seed, request.subspace).expand(compressed, range(request.size))
    models = np.stack([original, expanded]).reshape(2, -1, request.weights.shape[-1])
    return {
        field: measure_margins(models, rows, request.normalize, field)
        for field, rows in request.labelled().items()
    }


def _certificate(request: CompressModelRequest, wrong: NDArray[np.bool], repeats: Repeats) -> Bound:
    """The PAC-Bayes bound, for the one draw that was released rather than the mean over draws.

    The law of Ŵ has density at most e^KL against the prior, whatever the data. So Maurer's
    E e^(n·kl) ≤ 2√n under the prior gives at most e^KL·2√n under the joint law of data and draw,
    and Markov's inequality gives the usual formula with the draw's own training error.
    """
    pac_bayes = find_bound("pac-bayes")
    figures = pac_bayes.figures(
        n=len(wrong),
        empirical_risk=min(1.0, round_up(np.mean(wrong | repeats.charged))),
        subspace=request.subspace,
        clip=request.clip,
        noise=request.noise,
        delta=request.delta,
        candidates=request.releases,
    )
    return replace(
        figures,
        quantity="risk (0-1 loss) of the released model, not of the original weights",
        assumed=[IID, repeats.premise, _CHOSEN_BLIND, _BLIND_RADIUS],
        checks=[*figures.checks, _random_noise(request)],
        # An alternative is served even where a check fails.
        alternatives=() if request.reproducible else figures.alternatives,
    ).bound(f"{pac_bayes.source}; for a single draw, as its density ratio is bounded")


def _findings(request: CompressModelRequest, found: Diagnostics, certificate: Bound) -> list[str]:
    sentences = [f"The training error {_moves(found.train_error)}."]
    if found.test_error:
        sentences.append(f"The test error {_moves(found.test_error)}.")
    rate = request.false_positive_rate
    if found.recall:
        sentences.append(f"Where guessing recalls {rate:.3g}, the attack {_moves(found.recall)}.")
    else:
        sentences.append(f"The attack needs `test` with at least {least_test_rows(rate):,} rows.")
    if certificate.value is not None:
        sentences.append(
            f"With {quote_confidence(1 - request.delta)} confidence, the released model's risk is "
            f"at most {quote(certificate.value)}."
        )
    else:
        sentences.append(f"The risk has no certificate. {certificate.summary}")
    return sentences


def _moves(figure: BeforeAndAfter) -> str:
    return f"goes from {figure.original.mean:.3g} to {figure.compressed.mean:.3g}"
