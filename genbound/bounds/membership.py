"""What any membership attack can reach, given the CMI: Theorem 5, part ii, for finite n."""

from collections.abc import Iterator

from pydantic import Field

from genbound.bounds.theory.information import capped, fewest_false_positives, most_true_positives
from genbound.bounds.theory.inputs import CMI_PAPER, IID, TRUE_CMI, Cmi, SampleSize, log_span
from genbound.fields import Probability
from genbound.numerics import round_down
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

ASSUMED = (
    IID,
    TRUE_CMI,
    Premise(
        "through-the-model",
        "The attack sees the training set only through the model, and through Θ if the CMI is "
        "conditioned on Θ.",
    ),
    Premise("average", "Rates are means over the samples: one member may still be fully exposed."),
)


class MembershipRequest(BoundRequest):
    """What a model reveals, and the error rate at which an attack is held."""

    n: SampleSize
    cmi: Cmi
    false_positive_rate: Probability | None = Field(
        None, description="The share of non-members that the attack accuses."
    )
    true_positive_rate: Probability | None = Field(
        None,
        description="In its place, the share of members recalled. `value` is then the least "
        "false-positive rate that this forces.",
    )

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("false_positive_rate", "true_positive_rate")


def formula(request: MembershipRequest) -> BoundValues:
    """The best rate that any membership attack can reach, averaged over the members."""
    n, recall = request.n, request.true_positive_rate
    cmi = capped(request.cmi, n)
    if recall is not None:
        least = fewest_false_positives(n, cmi, recall)
        accusations = round_down(n * least)
        return BoundValues(
            value=least,
            quantity="false-positive rate of any membership attack with this recall",
            direction="lower",
            trivial=0.0,
            terms={"cmi": cmi, "baseline": recall, "false_accusations": accusations},
            assumed=ASSUMED,
        )
    baseline = request.false_positive_rate
    most = most_true_positives(n, cmi, baseline)
    return BoundValues(
        value=most,
        quantity="true-positive rate of any membership attack, averaged over members",
        trivial=1.0,
        terms={"cmi": cmi, "baseline": baseline, "advantage": most - baseline},
        assumed=ASSUMED,
    )


FORMS = (
    Form(
        title="Members found, at a rate of false alarms",
        fields=["false_positive_rate"],
        example={"n": 1000, "cmi": 10, "false_positive_rate": 0.01},
    ),
    Form(
        title="False alarms, at a rate of members found",
        fields=["true_positive_rate"],
        example={"n": 1000, "cmi": 10, "true_positive_rate": 0.5},
    ),
)

operation = BoundOperation(
    name="membership",
    title="The best that any membership attack can do",
    topic="leaks",
    rank=120,
    statement="The most that any attack can learn of which samples a model trained on, given the "
    "training's conditional mutual information (CMI). With b = min(FPR, 1 − TPR) and a = b + TPR − "
    "FPR, every attack satisfies (a + b)·kl(b/(a + b)‖½) ≤ CMI/n. That bounds the recall at a "
    "given false-positive rate, and the false accusations that a given recall forces. Guessing "
    "blindly gives TPR = FPR.",
    assumptions=statements(*ASSUMED),
    source=f"{CMI_PAPER}, Theorem 5 (ii) and Lemma 5, made finite",
    request=MembershipRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    example_grid={"false_positive_rate": log_span(1e-4, 1), "cmi": [1, 10, 100]},
    example_target=0.02,
)
