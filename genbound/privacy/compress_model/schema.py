"""What `compress-model` is asked and what it answers."""

from typing import Annotated

from pydantic import Field

from genbound.bounds.premises.copies import NaturalRepeats
from genbound.data.classes import LabelledRows, LabelList
from genbound.data.datasets import Dataset
from genbound.data.needs import SameColumnsAs
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Real
from genbound.operations.operation import Cost
from genbound.privacy.compress_model.diagnostics import Diagnostics, check_linear
from genbound.privacy.compress_model.release import Release
from genbound.privacy.scheme import ENTRY_SECONDS
from genbound.reports.rounding import UpperLimit
from genbound.results import Bound, Condition, Result


class CompressModelRequest(Release):
    """A release, and what to report about it. No field below changes the draw."""

    train: Annotated[Dataset | None, SameColumnsAs("weights")] = Field(
        None, description="The rows that a linear model was trained on, for the diagnostics."
    )
    test: Annotated[Dataset | None, SameColumnsAs("weights", "train")] = Field(
        None, description="Held-out rows, for the test error and attack."
    )
    labels: LabelList | None = Field(
        None,
        description="The class of each row of `weights`; for a vector, the negative and then the "
        "positive class. By default those of `train`, sorted. Rows of other classes are left out.",
    )
    normalize: bool = Field(False, description="Whether the model takes rows scaled to unit norm.")
    n: Count | None = Field(
        None, description="The size of the training set; by default the rows kept of `train`."
    )
    releases: Annotated[Count, Field(le=10**9)] = Field(
        1,
        description="How many releases you draw in all from this training set, under any label, "
        "seed or weights. The CMI is multiplied by it, and `delta` divided.",
    )
    false_positive_rate: Annotated[Real, Field(ge=1e-9, lt=1)] = Field(
        0.05, description="The share of non-members that an attack may flag."
    )
    natural_repeats: NaturalRepeats = False
    delta: Delta = 0.05

    def labelled(self) -> dict[str, LabelledRows]:
        """`train` and `test`, where given, narrowed to the model's classes."""
        if self.train is None:
            return {}
        train = LabelledRows(self.train, "train", self.labels)
        if self.test is None:
            return {"train": train}
        return {"train": train, "test": LabelledRows(self.test, "test", train.classes)}


class PublicModel(Model):
    """Values only: a reference would hold the job's id, which is a hash of the secret weights."""

    compressed: list[float] = Field(description="Ŵ.")
    shape: list[int] = Field(description="The shape of the weights.")
    radius: float = Field(description="R.")
    seed: int = Field(description="The seed of Θ.")


class Privacy(Model):
    """How much the release can reveal about which rows were trained on."""

    holds: bool = Field(description="False for a reproducible draw, whose noise is no secret.")
    statement: str
    conditions: list[Condition] = Field(description="What the claim rests on.")
    cmi: UpperLimit | None = Field(description="The most nats that all `releases` reveal together.")
    membership: Bound | None = Field(
        description="The limit on any attack's recall, averaged over members. It needs `n` or "
        "`train`."
    )


class CompressModelResult(Result):
    """The release, how much of the model it keeps, and how much it can reveal."""

    public: PublicModel = Field(
        description="The only part that is fit to publish. It is a request for `expand-model`."
    )
    similarity: float = Field(
        description="An estimate of the cosine between the weights and the expanded release: 1 is "
        "the same model, and 0 an unrelated one."
    )
    zeroed: bool = Field(description="Whether the clip struck, so that Ŵ is noise alone.")
    zeroing_chance: float = Field(description="The chance of that over Θ, for these weights.")
    privacy: Privacy
    certificate: Bound | None = Field(
        description="PAC-Bayes, on the risk of the very model that `public` expands to. It needs "
        "`train`."
    )
    diagnostics: Diagnostics | None = Field(description="Null without `train`.")


def check(request: CompressModelRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    request.check_release()
    rows = request.labelled()
    for field in ("test", "labels"):
        if not rows and getattr(request, field) is not None:
            raise InvalidInput(
                "train", f"`{field}` is used only with the training rows; add them", code="required"
            )
    for field, labelled in rows.items():
        check_linear(request.weights.shape, labelled, field)
    if rows and request.n is not None and request.n < rows["train"].count:
        raise InvalidInput(
            "n",
            f"`train` alone has {rows['train'].count} rows; drop or raise it",
            code="out_of_range",
        )


def cost(request: CompressModelRequest) -> Cost:
    """About how much time and memory a request takes."""
    size, rows = request.size, request.labelled().values()
    count = sum(each.x.shape[0] for each in rows)
    # Θ is generated for the draw, perhaps again to see if it was zeroed, and for the diagnostics.
    seconds = 3 * (size + 32) * request.subspace * ENTRY_SECONDS + 2e-8 * size + 1e-6 * count
    return Cost(seconds + 0.01, 1e8 + 48 * size + 100 * request.subspace + 120 * count)
