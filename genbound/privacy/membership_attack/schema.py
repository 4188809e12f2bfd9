"""The request and the result of a membership attack, and what the arrays' shapes mean."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictStr

from genbound.bounds.premises.verdicts import extent
from genbound.data.arrays import Array
from genbound.data.column_info import MAX_NAME_LENGTH
from genbound.data.frames import listed, quoted
from genbound.data.needs import SameColumnsAs, SameRowsAs
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Natural, NonNegative, Seed
from genbound.operations.operation import Cost
from genbound.privacy.leakage import (
    USUAL_RATES,
    FailOnLeak,
    FalsePositiveRates,
    LeakageResult,
    MaxEpsilon,
    PrivacyDelta,
)
from genbound.privacy.roc import Roc
from genbound.privacy.supersample import MAX_RUNS, check_pairs
from genbound.results import Answer, Bound, Plot, Series

# The false-positive rate at which a record's risk is stated.
RISK_RATE = 0.01
# A table with this many rows for each column is taken to have a row for each record.
_RECORDS_PER_MODEL = 4
Signal = Literal["loss", "probability", "logit"]
ModelName = Annotated[StrictStr, Field(max_length=MAX_NAME_LENGTH)]


class ByModel(Array):
    """An array with a row for each model, and a column for each record.

    A signal is infinite where a model is certain. In memory it is not hashed, which would be slow.
    """

    may_be_infinite = True
    has_named_rows = True

    def is_transposed(self, field: str) -> bool:
        """An attack needs many records and few models, so a long table's rows are records."""
        if self.source_rows is None or len(self.shape) != 2 or self.shape[0] <= self.shape[1]:
            return False
        if self.shape[0] < _RECORDS_PER_MODEL * self.shape[1]:
            raise InvalidInput(
                f"{field}.transpose",
                f"is needed, since {self.shape[0]:,} rows of {self.shape[1]:,} columns could be "
                "either; set it to true if a row is a record, and to false if a row is a model",
                code="ambiguous",
            )
        return True

    @cached_property
    def extent(self) -> tuple[float, float]:
        if self.reference is not None and self.info.finite:
            return extent(self)
        return float(self.load().min()), float(self.load().max())

    def check(self, field: str, *, masked: bool = False) -> None:
        numbers = self.reference is None and self.load().dtype.kind != "U"
        if not numbers or 0 in self.shape or math.isnan(self.extent[0]):
            super().check(field)


class MembershipAttackRequest(Model):
    """What several models give the same records, and which records each was trained on."""

    signals: ByModel = Field(
        description="Models × records: what each model gives each record. A table may instead have "
        "a row for each record and a column for each model. Or the `losses` of "
        "`supersample-audit`, whose record 2i + j is column j of pair i."
    )
    members: Annotated[ByModel, SameRowsAs("signals"), SameColumnsAs("signals")] = Field(
        description="Like `signals`: 1 if the model trained on the record, and 0 if not. Or the "
        "`masks` of `supersample-audit`."
    )
    signal: Signal = Field(
        description="`loss`: cross-entropy, or any loss from 0 up. `probability`: p, that of the "
        "true class. `logit`: ln(p/(1 − p)), or any figure that is higher for a better fit."
    )
    target: Natural | ModelName = Field(
        0,
        description="The model to attack: its name in the table `signals`, or its place there from "
        "0. The others are its references.",
    )
    base: Natural | ModelName | None = Field(
        None,
        description="The model that the target was fine-tuned from. `calibrated` compares with it "
        "alone, and it is a reference only if there is no other.",
    )
    many_models: StrictBool = Field(
        False,
        description="Confirms that an array `signals` with more rows than columns has a row for "
        "each model, and so more models than records.",
    )
    pairs: Array | None = Field(
        None, description="For a supersample, the plan's `pairs`: records are then named by row."
    )
    cmi: NonNegative | None = Field(
        None,
        description="A sound upper bound on the training's CMI, in nats; not an estimate. It puts "
        "a `ceiling` on every attack.",
    )
    n: Count | None = Field(
        None,
        description="With `cmi`: the size of the training set, if the target's members here are "
        "only a random part of it.",
    )
    false_positive_rates: FalsePositiveRates = USUAL_RATES
    privacy_delta: PrivacyDelta = 0.0
    fail_on_leak: FailOnLeak = False
    max_epsilon: MaxEpsilon = None
    top: Annotated[Natural, Field(le=1000)] = Field(
        20, description="How many of the most exposed records to list."
    )
    delta: Annotated[Delta, Field(ge=1e-12)] = 0.05
    seed: Seed = 0

    @property
    def paired(self) -> bool:
        """Whether `members` holds a supersample's masks."""
        return self.members.shape != self.signals.shape

    @property
    def models(self) -> int:
        return self.members.shape[-2 if self.paired else 0]

    @property
    def could_be_sideways(self) -> bool:
        """Whether there are more models than records, and nobody has said that this is meant."""
        signals = self.signals
        # Of a table, `is_transposed` has asked already.
        is_stated = signals.source_rows or getattr(signals.reference, "transpose", None) is not None
        is_long = len(signals.shape) == 2 and signals.shape[0] > signals.shape[1]
        return is_long and not (self.paired or self.many_models or is_stated)

    @property
    def model_names(self) -> list[str]:
        """The models' names, if `signals` is a table that has them."""
        rows = self.signals.source_rows
        return (rows and rows.names()) or []

    def place_of(self, field: Literal["target", "base"]) -> int | None:
        """The row of `signals` that holds the model which this field names."""
        model, names = getattr(self, field), self.model_names
        if model is not None and str(model) in names:
            return names.index(str(model))
        if isinstance(model, str) or (model or 0) >= self.models:
            named = f", and named {listed(names)}" if names else ""
            raise InvalidInput(
                field,
                f"there is no model {quoted(model)}; the models are numbered from 0 to "
                f"{self.models - 1}{named}",
                code="unknown_name" if isinstance(model, str) else "out_of_range",
            )
        return model  # type: ignore[no-any-return]

    def by_model(self) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """The signals and the members, models × records. Supersamples are laid end to end."""
        signals, members = self.signals.dense(None), self.members.dense(np.uint8)
        if self.paired:
            members = np.stack([1 - members, members], axis=-1)
            signals, members = (
                np.moveaxis(each, members.ndim - 3, 0) for each in (signals, members)
            )
        return signals.reshape(self.models, -1), members.reshape(self.models, -1)


class ExposedRecord(Answer):
    """A record that an attack is likely to find."""

    record: int = Field(description="Its place in `scores` and `risk`.")
    row: int | None = Field(description="Its row of the data, if `pairs` was given.")
    id: str | None = Field(None, description="Its id, if `signals` names the records.")
    risk: float
    member: bool = Field(description="Whether the target trained on it.")
    score: float = Field(description="The recommended attack's, on the target.")


class MembershipAttackResult(LeakageResult):
    """The AUC, the rates, the ROC and ε are those of the recommended attack."""

    recommended: str = Field(description="Chosen by the number of references, not by any result.")
    references: int = Field(description="How many models served as references.")
    attacks: dict[str, Roc] = Field(
        description="Those of `loss`, `calibrated`, `lira-offline`, `lira-online`, `rmia` and "
        "`combined` (the last two together) that the references allow. The recommended is first."
    )
    scores: Array = Field(
        description="The recommended attack's, on the target: higher for a member."
    )
    risk: Array | None = Field(
        description=f"For each record, the estimated chance that LiRA finds it, at a "
        f"false-positive rate of {RISK_RATE:.0%}, in a model that trained on it. Null unless "
        "some records were seen both in and out of training."
    )
    per_row: Table = Field(
        description="Each record's id, whether it is a `member` of the target, and its `score` and "
        "`risk`."
    )
    most_exposed: list[ExposedRecord] = Field(description="The highest risks first.")
    ceiling: list[Bound] = Field(
        description="With `cmi`: the most that any attack can find, at each false-positive rate."
    )
    ceiling_curve: Series | None = Field(description="The same at every rate.")
    risk_curve: Series | None = Field(description="The risk by rank.")

    def curves(self) -> Sequence[Series]:
        ceiling = [self.ceiling_curve] if self.ceiling_curve else []
        return [*(attack.roc for attack in self.attacks.values()), *ceiling]

    def plots(self) -> dict[str, Plot]:
        plots = super().plots()
        if self.risk_curve:
            plots["risk"] = Plot(
                title="Risk of each record",
                x_label="Rank of the record",
                y_label=f"Chance of being found at {RISK_RATE:.0%} false positives",
                series=[self.risk_curve],
                log_x=True,
            )
        return plots


def check(request: MembershipAttackRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    _check_shapes(request)
    least, greatest = request.members.extent
    whole = request.members.reference is None and request.members.load().dtype.kind in "iu"
    if least < 0 or greatest > 1 or not (whole or request.members.info.integral):
        raise InvalidInput(
            "members", "must hold only 0 and 1, or false and true", code="out_of_range"
        )
    check_range(request.signal, *request.signals.extent, "signals")
    if request.place_of("target") == request.place_of("base"):
        raise InvalidInput(
            "base", "is the `target`; name the fine-tuned model as the target", code="conflict"
        )
    if request.n is not None and request.cmi is None:
        raise InvalidInput(
            "n", "this needs `cmi` as well; add that, or remove this", code="required"
        )


def check_range(signal: Signal, least: float, greatest: float, field: str) -> None:
    """Refuse signals that cannot be of the kind that they are said to be."""
    if signal == "probability" and not 0 <= least <= greatest <= 1:
        raise InvalidInput(
            field,
            f"gives values from {least:.6g} to {greatest:.9g}; a probability lies in [0, 1]",
            code="out_of_range",
        )
    if signal == "loss" and least < 0:
        raise InvalidInput(
            field,
            f"gives {least:.6g}, but a loss is never negative; give a log-likelihood, or the "
            "negative of such a loss, as a `logit`",
            code="out_of_range",
        )


def _check_shapes(request: MembershipAttackRequest) -> None:
    signals, members = request.signals.shape, request.members.shape
    if request.paired:
        tables = [(*members, 2), (*members[:-1], 2 * members[-1])]
        fits = len(members) in (2, 3) and signals in tables
    else:
        fits = len(signals) == 2 or signals[2:] == (2,)
    if not fits:
        raise InvalidInput(
            "signals",
            f"has shape {signals}, and `members` {members}; give both as models × records, with "
            "one number a record (not one a class), or give a supersample's losses and masks",
            code="wrong_shape",
        )
    if request.models > MAX_RUNS:
        raise InvalidInput(
            "signals",
            f"reads as {request.models:,} models; give a row to a model, not a record",
            code="wrong_shape",
        )
    if request.could_be_sideways:
        raise InvalidInput(
            "many_models",
            f"`signals` reads as {signals[0]:,} models of {signals[1]:,} records. If that is "
            "so, set this to true. If a row is a record, transpose `signals` and `members`: with "
            "`.T` in Python, or with `signals.transpose` and `members.transpose` for files",
            code="ambiguous",
        )
    if request.pairs is not None:
        if not request.paired:
            raise InvalidInput(
                "pairs", "goes with a supersample's masks as `members`", code="conflict"
            )
        check_pairs(request.pairs, members)


def cost(request: MembershipAttackRequest) -> Cost:
    """About how much time and memory a request takes."""
    entries = math.prod(request.signals.shape)
    records = entries / request.models
    return Cost(0.3 + 1.5e-8 * entries + 1.5e-6 * records, 3e8 + 20 * entries + 350 * records)
