"""The settings and the answer that `self-certify` and `genbound.self_certify` share."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, StrictBool

from genbound.bounds.premises.copies import NaturalRepeats
from genbound.bounds.premises.held_out import PADDING_TEXTS
from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model
from genbound.reports.rounding import UpperLimit
from genbound.results import Bound, Plot, Result, Series


class PickingSettings(Model):
    """The settings of Pick-to-Learn, whatever the learner."""

    noisy_labels: StrictBool = Field(
        False,
        description="True if many labels are wrong or the classes overlap. The learner then keeps "
        "the rows nearest its boundary instead of its worst mistakes, and stops where the "
        "certificate is best.",
    )
    max_kept: Annotated[Count, Field(ge=16, le=20_000)] | None = Field(
        None,
        description="The most rows to train on, fixed before seeing the data. By default a few "
        "thousand, and fewer for very many rows.",
    )
    natural_repeats: NaturalRepeats = False
    delta: Delta = 0.05
    candidates: Count = Field(
        1, description="How many settings you try on these rows. Each gets δ over this."
    )

    def limit(self, rows: int, most: int) -> int:
        """A pass over the rows costs their number times the rows kept, which `most` keeps down."""
        return self.max_kept or round(most * min(1.0, max(0.05, 250_000 / rows)))


def refuse_padding(classes: Iterable[int | str], field: str) -> None:
    """Padding is easy to tell from the rest, so its rows would pass for right answers."""
    if any(str(label) in PADDING_TEXTS for label in classes):
        raise InvalidInput(
            field,
            "has rows labelled -100, the usual padding; drop them, or rename the class if it is a "
            "real one",
            code="ambiguous",
        )


class PickingCurve(Model):
    """One entry for each pass over all the rows. Each was paid for as a point to stop at."""

    trained_on: list[int] = Field(description="The rows picked so far.")
    wrong: list[int] = Field(description="The other rows that were misclassified.")
    upper: list[UpperLimit] = Field(description="The certificate, had the run stopped here.")


class PickingResult(Result):
    """A certificate from Pick-to-Learn, and the rows that it pays for."""

    certificate: Bound = Field(description="An upper limit on the model's error on new rows.")
    kept_rows: Array = Field(
        description="The rows that the certificate pays for, from 0: those trained on and, after "
        "an early stop, the others that are misclassified."
    )
    trained_on: int = Field(description="How many of them the model was trained on.")
    stopped_early: bool = Field(description="Whether it is still wrong on rows it did not pick.")
    curve: PickingCurve = Field(description="The certificate as rows were added.")

    def plots(self) -> dict[str, Plot]:
        curve = self.curve
        series = [
            Series(label="had it stopped here", x=list(curve.trained_on), y=list(curve.upper)),
            Series(
                label="this model", x=[self.trained_on], y=[self.certificate.value], marked=True
            ),
        ]
        plot = Plot(
            title="The certificate as rows are added",
            x_label="rows trained on",
            y_label="error at most",
            series=series,
            log_y=True,
        )
        return {"certificate": plot}
