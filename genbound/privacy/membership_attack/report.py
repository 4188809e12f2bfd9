"""Runs the attacks that the references allow, and judges them as `membership-audit` does."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from genbound.bounds.premises.verdicts import summarize
from genbound.bounds.theory.information import capped, most_true_positives
from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import bound
from genbound.operations.formula import AlternativeValue, BoundValues
from genbound.operations.operation import Progress, stage
from genbound.privacy.epsilon import SOURCE, Design, epsilon
from genbound.privacy.leak_test import LeakEvidence, weigh, weigh_pairs
from genbound.privacy.leakage import Leakage
from genbound.privacy.membership_attack import attacks, combined, references
from genbound.privacy.membership_attack.ordering import model_order, record_order
from genbound.privacy.membership_attack.schema import (
    RISK_RATE,
    ExposedRecord,
    MembershipAttackRequest,
    MembershipAttackResult,
)
from genbound.privacy.roc import Roc, Scores
from genbound.privacy.supersample import by_rank, per_row
from genbound.reports.quoting import quote_percent
from genbound.results import Bound, Series

# The recommended attack's share of δ in the test for a leak. The others split the rest, in case
# the references behave unlike the target.
_RECOMMENDED_SHARE = 0.8


class Target:
    """The model under attack, and what its references say of each record."""

    def __init__(self, request: MembershipAttackRequest, progress: Progress) -> None:
        self.request = request
        self.place, self.base = request.place_of("target") or 0, request.place_of("base")
        self.name = (request.model_names or range(request.models))[self.place]
        self.design: Design = "pairs" if request.paired else "split"
        self.signals, members = request.by_model()
        self.order = record_order(self.signals, members, self.place, request.signal)
        self.is_member = members[self.place] == 1
        if self.is_member.all() or not self.is_member.any():
            raise InvalidInput(
                "target",
                f"model {self.name} trained on all of the records or on none; attack a model "
                "that has both members and non-members among them",
                code="too_few",
            )
        if self.base is not None and members[self.base].any():
            raise InvalidInput(
                "base", "has members; name a model that trained on no record", code="premise"
            )
        models = model_order(self.signals, members, self.order)
        others = [each for each in models if each not in (self.place, self.base)]
        self.coins = len(self.is_member) // 2 if request.paired else len(self.is_member)
        self.references = references.unrelated(members, self.place, others, self.coins)
        self.related = len(others) - len(self.references)
        if not self.references and self.base is not None:
            self.references = [self.base]
        some = self.signals[:, self.order[:: 1 + self.signals.size // 100_000]]
        self.scale = references.Scale(request.signal, np.r_[self.signals[self.place], some.ravel()])
        self.logits, self.probabilities = self.scale.convert(self.signals[self.place])
        sides = members[self.references]
        # Whether the references' members depend on the target's, as balanced masks do.
        self.balanced = self._match_counts(sides)
        self.table = references.References(
            self.signals, np.array(self.references), sides, self.scale, self.order
        )
        self.seen = self.table.moments(progress) if self.references else None

    def _match_counts(self, sides: np.ndarray) -> bool:
        """Give members and non-members equally many IN references, and say if that was needed.

        Matching reads the target's members, so ε is then only an estimate.
        """
        counts = sides.sum(axis=0, dtype=np.int32)
        difference = counts[self.is_member].mean() - counts[~self.is_member].mean()
        if self.coins * self.is_member.var() * difference**2 <= 9 * counts.var():
            return False
        generator = trial_generator(self.request.seed, "references")
        surplus = references.surplus(counts[self.order], self.is_member[self.order], generator)
        references.give_up(sides, self.order, surplus, generator)
        if self.request.paired:
            references.mirror(sides, self.is_member)
        return True

    def scores(self) -> Iterator[tuple[str, Floats]]:
        fit = self._fit(self.logits)
        yield "loss", fit
        if self.seen is None:
            return
        yield "lira-offline", attacks.lira_offline(self.logits, self.seen)
        outside = usual = attacks.out_logits(self.seen)
        if self.base is not None:
            usual = self.scale.convert(self.signals[self.base])[0]
        yield "calibrated", fit - self._fit(usual)
        rmia = attacks.rmia(self.probabilities, self.seen)
        yield "rmia", rmia
        if population := attacks.Population.fit(self.seen):
            lira = population.lira_online(self.logits, self.seen)
            yield "lira-online", lira
            generator = trial_generator(self.request.seed, "weights")
            weights = combined.weights(self.table, population, self.logits, generator)
            features = combined.features(lira, rmia, self.logits, outside)
            # A matrix product could round a record's sum differently in another place.
            yield "combined", (weights[:, None] * features).sum(axis=0)

    def loss_alone(self) -> Floats:
        """The loss attack, with even the stand-in for an infinite logit set by the target alone."""
        own = self.signals[self.place]
        return self._fit(references.Scale(self.request.signal, own).convert(own)[0])

    def recommended(self, names: Collection[str]) -> str:
        if len(self.references) < 2:
            return "calibrated" if self.references else "loss"
        return "combined" if "combined" in names else "rmia"

    def _fit(self, logits: Floats) -> Floats:
        """The negative loss; or the logit, if that is the signal, since it may be any figure."""
        if self.request.signal == "logit":
            return logits
        fit: Floats = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
        return fit

    def margins(self) -> Floats | None:
        """Each record's risk as a normal quantile. The target joins `seen`, so attack first."""
        if self.seen is None:
            return None
        self.seen.add(self.logits, self.probabilities, self.is_member)
        population = attacks.Population.fit(self.seen)
        return population.margins(self.seen, RISK_RATE) if population else None


def report(request: MembershipAttackRequest, progress: Progress) -> MembershipAttackResult:
    """Attack the target in every way that its references allow, and judge the attacks."""
    target, delta = Target(request, stage(progress, 0, 0.5)), request.delta
    members, nonmembers = np.flatnonzero(target.is_member), np.flatnonzero(~target.is_member)
    by_attack, rocs, found = dict(target.scores()), {}, {}
    recommended = target.recommended(by_attack)
    scores = by_attack[recommended]
    for name in sorted(by_attack, key=lambda name: name != recommended):
        ranked = Scores.of(by_attack[name][members], by_attack[name][nonmembers], 1.0)
        rocs[name] = ranked.roc(request.false_positive_rates, delta, name)
        if request.paired:
            leads = by_attack[name][members] - by_attack[name][nonmembers]
            found[name] = weigh_pairs(leads, ranked.auc)
        else:
            found[name] = weigh(ranked)
        progress(0.6 + 0.05 * len(rocs))
    strongest, evidence = _strongest(found, recommended, delta)
    ceiling, ceiling_curve = _ceiling(request, len(members), len(nonmembers))
    warnings = list(_warnings(target, found["loss"], rocs, ceiling))
    if evidence.p_value > delta:
        found = dict.fromkeys(found, LeakEvidence(1.0, 1.0, ""))
    figures = _epsilon(target, scores, found[recommended])
    if target.balanced:
        # The references' training sets then depend on the target's, which the theorem excludes.
        alone = _epsilon(target, target.loss_alone(), found["loss"]).value
        note = "Certified: the loss attack reads no reference."
        figures = replace(
            figures, estimated=True, alternatives=[AlternativeValue("loss", alone, note)]
        )
    privacy = figures.bound(SOURCE)
    margins = target.margins()
    risk = None if margins is None else ndtr(margins)
    count = len(target.references)
    gate = request.fail_on_leak, request.max_epsilon
    leakage = Leakage(evidence, rocs[strongest], privacy, target.design, delta, *gate)
    lines = [
        *leakage.lines(),
        f"Model {target.name} was attacked by `{strongest}`, with {count:,} reference "
        f"{'model' if count == 1 else 'models'}.",
        *_beside_ceiling(rocs[strongest], ceiling),
    ]
    return MembershipAttackResult(
        summary=summarize("\n".join(lines), warnings),
        warnings=warnings,
        leaks=leakage.leaks,
        passed=leakage.passed,
        p_value=evidence.p_value,
        epsilon=privacy,
        **dict(rocs[recommended]),
        recommended=recommended,
        references=count,
        attacks=rocs,
        scores=Array(scores),
        risk=None if risk is None else Array(risk),
        per_row=per_row(
            request.pairs, _record_ids(request), member=target.is_member, score=scores, risk=risk
        ),
        most_exposed=[] if margins is None else _most_exposed(target, scores, margins),
        ceiling=ceiling,
        ceiling_curve=ceiling_curve,
        risk_curve=None if risk is None else by_rank("risk", risk),
    )


def _strongest(
    found: dict[str, LeakEvidence], recommended: str, delta: float
) -> tuple[str, LeakEvidence]:
    """The attack to quote, and its evidence once every attack has paid its share of δ."""
    if len(found) == 1:
        return recommended, found[recommended]
    rest = (1 - _RECOMMENDED_SHARE) / (len(found) - 1)
    paid = {name: evidence.with_share(rest) for name, evidence in found.items()}
    paid[recommended] = found[recommended].with_share(_RECOMMENDED_SHARE)
    # An attack that runs the right way round makes the clearer witness.
    significant = [name for name in paid if paid[name].stated <= delta]
    significant += [name for name in paid if paid[name].opposite <= delta]
    quoted = significant[0] if significant else recommended
    return quoted, paid[quoted]


def _epsilon(target: Target, scores: Floats, evidence: LeakEvidence) -> BoundValues:
    request, is_member = target.request, target.is_member
    if request.paired:
        # A pair's two records share one coin, so they get one guess.
        scores, is_member = scores[1::2] - scores[::2], is_member[1::2]
    return epsilon(
        Scores.of(scores[is_member], scores[~is_member], 1.0),
        evidence,
        target.design,
        privacy_delta=request.privacy_delta,
        delta=request.delta,
        seed=request.seed,
    )


def _ceiling(
    request: MembershipAttackRequest, members: int, nonmembers: int
) -> tuple[list[Bound], Series | None]:
    if request.cmi is None:
        return [], None
    n = request.n or members
    if n < members:
        raise InvalidInput(
            "n", f"is less than the target's {members:,} members", code="out_of_range"
        )
    bounds = [
        bound("membership", n=n, cmi=request.cmi, false_positive_rate=rate)
        for rate in request.false_positive_rates
    ]
    rates = np.geomspace(1 / nonmembers, 1, 80)
    most = most_true_positives(n, capped(request.cmi, n), rates)
    return bounds, Series(
        label="any attack, at most", x=rates.tolist(), y=most.tolist(), dashed=True
    )


def _beside_ceiling(roc: Roc, ceiling: list[Bound]) -> list[str]:
    sides = list(zip(roc.operating_points, ceiling, strict=False))
    # The lowest rate that the non-members can vouch for, or else the nearest to it.
    sides.sort(key=lambda each: (each[0].nonmembers_needed or 0, each[0].false_positive_rate))
    return [
        f"Given `cmi`, no attack finds more than {quote_percent(most.number())} of members on "
        f"average at a false-positive rate of {100 * point.false_positive_rate:g}%; this one finds "
        f"{point.true_positive_rate:.1%}."
        for point, most in sides[:1]
    ]


def _record_ids(request: MembershipAttackRequest) -> list[str] | None:
    if len(request.signals.shape) != 2:
        return None
    return request.signals.columns or (None if request.paired else request.members.columns)


def _most_exposed(target: Target, scores: Floats, margins: Floats) -> list[ExposedRecord]:
    request = target.request
    top = min(request.top, len(margins))
    chosen = np.argpartition(-margins, top - 1)[:top]
    rows = None if request.pairs is None else request.pairs.dense(None).ravel()
    ids = _record_ids(request)
    return [
        ExposedRecord(
            record=record,
            row=None if rows is None else int(rows[record]),
            id=None if ids is None else ids[record],
            risk=ndtr(margins[record]),
            member=bool(target.is_member[record]),
            score=scores[record],
        )
        for record in chosen[np.argsort(-margins[chosen])].tolist()
    ]


def _warnings(
    target: Target, by_loss: LeakEvidence, rocs: dict[str, Roc], ceiling: list[Bound]
) -> Iterator[str]:
    request = target.request
    if by_loss.opposite <= request.delta / 10 and rocs["loss"].auc < 0.5:
        yield (
            f"the target fits its members worse than its non-members. Check that the signals are "
            f"of the kind `{request.signal}`, and that `members` marks what was trained on."
        )
    if target.related:
        yield (
            f"{target.related:,} of the other models trained mostly on the target's members, or on "
            "its non-members. That gives the answer away, so they were not used."
        )
    if not target.references:
        yield "without references only the loss attack ran, and it misses most leaks."
    for roc in rocs.values():
        sides = zip(roc.operating_points, ceiling, strict=False)
        if any(point.interval[0] > most.number() for point, most in sides):
            yield "an attack beats the ceiling, so `cmi` is probably no upper bound for this model."
            return
