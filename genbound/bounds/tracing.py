"""How often an adversary can trace the data, given the CMI: Theorem 5 and Lemma 1, for finite n."""

from collections.abc import Iterator

from pydantic import Field

from genbound.bounds.theory.information import capped, fewest_false_positives
from genbound.bounds.theory.inputs import CMI_PAPER, IID, TRUE_CMI, Cmi, given, log_span
from genbound.fields import Count, Probability
from genbound.numerics import Values, guessing_chance, maximum, minimum, round_down, round_up
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    TRUE_CMI,
    Premise("recall-game", "The adversary sees the model and one sample at a time (Definition 7)."),
)


class TracingRequest(BoundRequest):
    """What a model reveals, and how many members an attack must find."""

    cmi: Cmi
    recalled: Count = Field(description="m: how many members the adversary must flag.")
    soundness: Probability = Field(
        0.05, description="ξ: the chance that it flags any non-member at all."
    )
    n: Count | None = Field(None, description="The number of training samples, if known.")
    probability: Probability | None = Field(
        None,
        description="q: a chance with which the adversary recalls m members. With `n`, the terms "
        "give the false accusations that this forces.",
    )
    accused: Count | None = Field(
        None, description="m′: the terms give the least chance of that many; 1 by default."
    )

    def constraints(self) -> Iterator[Constraint]:
        yield self.only_with("probability", "n")
        yield self.only_with("accused", "probability")
        if self.n is not None:
            yield Constraint("recalled", self.recalled <= self.n, "there are only `n` members")
            yield Constraint(
                "accused", given(self.accused, 1) <= self.n, "there are only `n` ghosts"
            )


def _forced_accusations(request: TracingRequest, cmi: Values, clean: Values) -> dict[str, Values]:
    """Theorem 5 (ii): the mean recall is at least mq/n, and Markov's inequality does the rest."""
    n, chance, spared = request.n, given(request.probability, 0), given(request.accused, 1) - 1
    recall = maximum(round_down(request.recalled * chance / n), 0.0)
    expected = maximum(round_down(n * fewest_false_positives(n, cmi, recall)), 0.0)
    return {
        "least_soundness": maximum(round_down(chance - clean), 0.0),
        "false_accusations": expected,
        "accusation_probability": maximum(round_down((expected - spared) / (n - spared)), 0.0),
    }


def formula(request: TracingRequest) -> BoundValues:
    """The most that any attack's chance of finding that many can be."""
    cmi = request.cmi if request.n is None else capped(request.cmi, request.n)
    clean = guessing_chance(request.recalled, cmi)
    terms = {"cmi": cmi, "baseline": request.soundness, "clean_recall": clean}
    if request.probability is not None:
        terms |= _forced_accusations(request, cmi, clean)
    return BoundValues(
        value=minimum(round_up(request.soundness + clean), 1.0),
        quantity="probability that an adversary with this soundness recalls this many members",
        trivial=1.0,
        terms=terms,
        assumed=ASSUMED,
    )


operation = BoundOperation(
    name="tracing",
    title="The chance that an attack finds many members and accuses nobody else",
    topic="leaks",
    rank=130,
    statement="The highest chance q with which an attack can find m training samples, if it "
    "accuses any other with chance at most ξ. No adversary (m, q, ξ)-traces the data with q above "
    "ξ + max{p : kl(p‖2⁻ᵐ) ≤ CMI}. One that ignores the data reaches q = ξ, the baseline.",
    assumptions=statements(*ASSUMED),
    source=f"{CMI_PAPER}, Theorem 5 and Lemma 1, made finite",
    request=TracingRequest,
    formula=formula,
    example={"cmi": 10, "recalled": 100, "soundness": 0.05},
    example_grid={"recalled": log_span(1, 1e4), "cmi": [1, 10, 100]},
    example_target=0.1,
    unknown="recalled",
)
