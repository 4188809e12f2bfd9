"""`membership-audit`: whether an attack's scores tell members from non-members, and how well."""

from typing import Annotated

import numpy as np
from pydantic import Field, StrictBool

from genbound.bounds.premises.verdicts import summarize
from genbound.data.arrays import GroupScores, Ranking, Vector, check_same_rows
from genbound.data.needs import SameRowsAs
from genbound.errors import InvalidInput
from genbound.fields import Delta, Model, Seed
from genbound.numerics.notation import Floats
from genbound.operations.operation import Experiment, Progress
from genbound.operations.resources import Form
from genbound.privacy.epsilon import SOURCE, Design, epsilon
from genbound.privacy.leak_test import LeakEvidence, weigh
from genbound.privacy.leakage import (
    USUAL_RATES,
    FailOnLeak,
    FalsePositiveRates,
    Leakage,
    LeakageResult,
    MaxEpsilon,
    PrivacyDelta,
)
from genbound.privacy.roc import Scores

_MEMBERS, _OTHERS = ([i * 7 % 30 / spread for i in range(60)] for spread in (100, 20))
_SETTINGS = {"higher_is_member": False, "false_positive_rates": [0.01, 0.1]}
_FORMS = [
    Form(
        title="Two lists of scores",
        fields=["member_scores", "nonmember_scores"],
        example={"member_scores": _MEMBERS, "nonmember_scores": _OTHERS, **_SETTINGS},
    ),
    Form(
        title="Scores beside a membership column",
        fields=["scores", "is_member"],
        example={"scores": _MEMBERS + _OTHERS, "is_member": [1] * 60 + [0] * 60, **_SETTINGS},
    ),
]


class MembershipAuditRequest(Model):
    """An attack's scores for rows that a model was trained on, and for others."""

    member_scores: GroupScores | None = Field(
        None, description="The score, such as the loss, of each example that was trained on."
    )
    nonmember_scores: GroupScores | None = Field(
        None, description="The same score for like examples that were held out."
    )
    scores: Ranking | None = Field(
        None, description="The scores, such as losses, of members and non-members together."
    )
    is_member: Annotated[Vector | None, SameRowsAs("scores")] = Field(
        None, description="For each of `scores`: 1 or true if it was trained on, else 0 or false."
    )
    higher_is_member: StrictBool = Field(
        description="True for confidences and likelihood ratios, false for losses."
    )
    false_positive_rates: FalsePositiveRates = USUAL_RATES
    privacy_delta: PrivacyDelta = 0.0
    fail_on_leak: FailOnLeak = False
    max_epsilon: MaxEpsilon = None
    coin_flips: StrictBool = Field(
        False,
        description="True if each scored example was made a member by its own fair coin, as "
        "canaries are. ε is then for adding or removing an example, not for replacing one.",
    )
    delta: Annotated[Delta, Field(ge=1e-12)] = 0.05
    seed: Seed = 0

    def sizes(self) -> tuple[int, int]:
        """How many members and non-members there are."""
        if self.is_member is not None:
            counts = self.is_member.info.label_counts or {}
            return counts.get("1", 0), counts.get("0", 0)
        assert self.member_scores is not None
        assert self.nonmember_scores is not None
        return self.member_scores.shape[0], self.nonmember_scores.shape[0]

    def groups(self) -> list[Floats]:
        """The members' scores and the non-members'."""
        if self.scores is not None and self.is_member is not None:
            return [self.scores.dense()[self.is_member.dense(None) == flag] for flag in (1, 0)]
        return [each.dense() for each in (self.member_scores, self.nonmember_scores) if each]


class MembershipAuditResult(LeakageResult):
    """The attack's figures, in the stated direction of its scores."""


def check(request: MembershipAuditRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    given = [name for form in _FORMS for name in form.fields if getattr(request, name) is not None]
    if given not in [form.fields for form in _FORMS]:
        raise InvalidInput(
            given[-1] if given else "member_scores",
            "give `member_scores` and `nonmember_scores`, or else `scores` and `is_member`",
            code="required",
        )
    members, nonmembers = request.sizes()
    if request.scores is not None and request.is_member is not None:
        if members + nonmembers != request.is_member.shape[0] or not members or not nonmembers:
            raise InvalidInput(
                "is_member",
                "must hold both 1 and 0 (or true and false), and no more",
                code="out_of_range",
            )
        check_same_rows(request.is_member, "is_member", request.scores, "scores")
    if request.coin_flips and (members - nonmembers) ** 2 > 25 * (members + nonmembers):
        raise InvalidInput(
            "coin_flips",
            f"fair coins do not give {members:,} members and {nonmembers:,} non-members; score "
            "every canary, or set this to false",
            code="premise",
        )


def run(request: MembershipAuditRequest, progress: Progress) -> MembershipAuditResult:
    """Test the scores for a leak, and bound ε from below."""
    sign, delta = 1.0 if request.higher_is_member else -1.0, request.delta
    members, nonmembers = request.groups()
    scores = Scores.of(members, nonmembers, sign)
    progress(0.2)
    evidence, roc = weigh(scores), scores.roc(request.false_positive_rates, delta)
    progress(0.6)
    design: Design = "coins" if request.coin_flips else "split"
    privacy = epsilon(
        scores,
        evidence,
        design,
        privacy_delta=request.privacy_delta,
        delta=delta,
        seed=request.seed,
    ).bound(SOURCE)
    warnings = _warnings(request, scores, evidence)
    gate = request.fail_on_leak, request.max_epsilon
    leakage = Leakage(evidence, roc, privacy, design, delta, *gate)
    return MembershipAuditResult(
        summary=summarize("\n".join(leakage.lines()), warnings),
        warnings=warnings,
        leaks=leakage.leaks,
        passed=leakage.passed,
        p_value=evidence.p_value,
        epsilon=privacy,
        **dict(roc),
    )


def _warnings(request: MembershipAuditRequest, scores: Scores, evidence: LeakEvidence) -> list[str]:
    warnings = []
    if evidence.opposite <= request.delta and scores.auc < 0.5:
        warnings.append(
            "the scores run against their stated direction, so the AUC and the true-positive rates "
            "understate the attack. Flip `higher_is_member`, or swap the two lists."
        )
    if np.array_equal(scores.members, scores.nonmembers):
        warnings.append("the two lists of scores are identical.")
    return warnings


operation = Experiment(
    name="membership-audit",
    version=3,
    topic="leaks",
    rank=10,
    title="Test one model for leaks, by its losses or an attack's scores",
    statement="Can a score tell the rows that a model trained on, its members, from others? "
    "It gives the ROC, the AUC and "
    "true-positive rates with intervals, a test for leakage, and a lower bound on ε.",
    assumptions=[
        "Members and non-members come from one distribution, and were split at random.",
        "The attack was chosen without looking at these scores.",
        "The intervals for the AUC and the true-positive rates treat the scores as independent.",
    ],
    source=f"Carlini et al. 2022, Membership Inference Attacks From First Principles; {SOURCE}",
    request=MembershipAuditRequest,
    result=MembershipAuditResult,
    check=check,
    run=run,
    example=_FORMS[0].example,
    forms=_FORMS,
)
