"""`membership-attack`: runs the known attacks on one model, with other models as references."""

from genbound.operations.operation import Experiment, lazy
from genbound.privacy.membership_attack.schema import (
    MembershipAttackRequest,
    MembershipAttackResult,
    check,
    cost,
)


def _example() -> dict[str, object]:
    """Five models, each a little surer of its members, on records that differ in difficulty."""
    members = [[record >> model & 1 for record in range(32)] for model in range(5)]
    signals = [
        [
            record * 5 % 7 + 2 * member + (model + 3) * record % 4 / 4
            for record, member in enumerate(row)
        ]
        for model, row in enumerate(members)
    ]
    return {"signals": signals, "members": members, "signal": "logit", "target": 0}


operation = Experiment(
    name="membership-attack",
    version=3,
    topic="leaks",
    rank=20,
    title="Attack a model, with other models as references",
    statement="From several models' signals on the same records: the loss attack, calibration, "
    "LiRA and RMIA on one of the models, a test for leakage, a lower bound on ε, and each "
    "record's risk.",
    assumptions=[
        "The target's members and non-members come from one distribution, and were split at "
        "random.",
        "The target was chosen without looking at the attacks' results.",
        "The references were trained as the target was. If not, the attacks are only weaker.",
        "The intervals for the AUC and the true-positive rates treat the scores as independent.",
    ],
    source="Carlini et al. 2022, Membership Inference Attacks From First Principles; Zarifzadeh, "
    "Liu and Shokri 2024, Low-Cost High-Power Membership Inference Attacks",
    request=MembershipAttackRequest,
    result=MembershipAttackResult,
    check=check,
    cost=cost,
    run=lazy("genbound.privacy.membership_attack.report:report"),
    example=_example(),
)
