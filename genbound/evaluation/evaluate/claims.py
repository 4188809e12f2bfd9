"""A claim about a metric: its fields, and the one parser of its form as text."""

import re
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from genbound.data.classes import ClassName
from genbound.errors import InvalidInput
from genbound.evaluation.evaluate.meanings import metric_choices
from genbound.evaluation.evaluate.measured import MEASURED
from genbound.evaluation.evaluate.metrics import METRICS, NAMES, Metric
from genbound.fields import Count, Model, Real
from genbound.reports.quoting import Direction
from genbound.reports.rounding import Rounding

Share = Annotated[Real, Field(gt=0, lt=1)]

_MAX_TEXT = 2200
# These split a claim whose blanks at either end are gone.
_COMPARISON = re.compile(r"(>=|≥|<=|≤)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)$")
_SUBJECT = re.compile(r"(\w+)\s*(?:\[(.*?)\]\s*)?(?:\bin\s+(.+))?")


def _known_metric(name: str) -> str:
    if name in MEASURED:
        raise InvalidInput(
            "",
            f"`{name}` is shown as a measured value, and cannot be certified; the nearest metric "
            f"that can is {MEASURED[name].nearest}",
            code="unsupported",
        )
    if name not in NAMES:
        raise InvalidInput(
            "",
            f"give one of {', '.join(METRICS)}; or one of those as worst_group_NAME or NAME_gap",
            code="unknown_name",
        )
    return name


class Subject(Model):
    """One metric, of a class and in a group where those apply."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    metric: Annotated[str, AfterValidator(_known_metric)] = Field(
        description="`worst_group_NAME` is a metric in the group where it is worst, and `NAME_gap` "
        "its greatest difference between two groups.",
        json_schema_extra={"enum": list(NAMES), "metrics": metric_choices()},
    )
    class_: ClassName | None = Field(
        None,
        alias="class",
        description="For a metric of one class, such as recall. In a claim the default is the "
        "positive label; or, with more than two classes and none positive, their mean.",
        json_schema_extra={"class_of": "label"},
    )
    group: ClassName | None = Field(
        None, description="By default, all rows.", json_schema_extra={"class_of": "group"}
    )
    quantile: Annotated[Share, Rounding.NEVER] | None = Field(
        None, description="For `error_quantile`, such as 0.9."
    )
    k: Count | None = Field(None, description="For `pass_at`: how many tries a question gets.")

    @property
    def definition(self) -> Metric:
        """The entry of the metric that this one is built on."""
        return METRICS[NAMES[self.metric][0]]

    @property
    def caption(self) -> str:
        """As it is written in a claim, such as `recall[fraud] in eu`."""
        details = (each for each in (self.class_, self.quantile, self.k) if each is not None)
        name = self.metric + "".join(f"[{each}]" for each in details)
        return name if self.group is None else f"{name} in {self.group}"


class Claim(Subject):
    """That a metric is at least, or at most, some value."""

    at_least: Annotated[Real, Rounding.NEVER] | None = None
    at_most: Annotated[Real, Rounding.NEVER] | None = None

    @model_validator(mode="after")
    def _has_one_side(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise InvalidInput(
                "",
                "give either `at_least` or `at_most`; for both, make two claims",
                code="required" if self.at_least is None else "conflict",
            )
        is_of_worst = NAMES[self.metric][1] == "worst"
        if is_of_worst and self.definition.is_neutral and self.at_most is not None:
            raise InvalidInput(
                "",
                f"`{self.metric}` is that of the lowest group, so an upper limit on it says "
                f"nothing of the others; claim `{NAMES[self.metric][0]} in GROUP` for each group",
                code="ambiguous",
            )
        return self

    @property
    def target(self) -> float:
        """The value that the metric is compared with."""
        target = self.at_most if self.at_least is None else self.at_least
        assert target is not None
        return target

    @property
    def side(self) -> Direction:
        """The limit that must meet the target."""
        return "upper" if self.at_least is None else "lower"

    @property
    def text(self) -> str:
        """The claim in a line, such as `recall[fraud] in eu ≥ 0.9`."""
        return f"{self.caption} {'≤' if self.at_least is None else '≥'} {self.target!r}"

    def check_target(self, low: float, high: float, field: str) -> None:
        """Refuses a target that the metric meets, or misses, whatever the data."""
        if low <= self.target <= high:
            return
        percent = self.target if high < self.target <= 100 * high else 80
        cure = f"write {percent:g}% as {percent / 100:g}" if high == 1 else "give a target in there"
        raise InvalidInput(
            field,
            f"`{self.metric}` lies between {low:g} and {high:g}, and {self.target:g} does not; "
            + cure,
            code="out_of_range",
        )


def parse_claim(text: str) -> dict[str, Any]:
    """The fields of a claim that is written as `recall[fraud] in eu >= 0.9`."""
    text = text.strip()
    comparison = _COMPARISON.search(text) if len(text) <= _MAX_TEXT else None
    written = text[: comparison.start()].rstrip() if comparison else ""
    subject = _SUBJECT.fullmatch(re.sub(r"(?i)^(\w*pass)@(\d+)", r"\1_at[\2]", written))
    if comparison is None or subject is None:
        raise InvalidInput(
            "",
            f"{text[:100]!r} is not a claim; write METRIC[CLASS] in GROUP >= LIMIT, or with <=. "
            "The class and the group may be left out",
            code="wrong_type",
        )
    (name, detail, group), (sign, number, percent) = subject.groups(), comparison.groups()
    target = float(Decimal(number).scaleb(-2 if percent else 0))
    claim = {"metric": name.lower(), "at_least" if sign in (">=", "≥") else "at_most": target}
    if detail is not None:
        kind = METRICS[NAMES[name.lower()][0]].detail if name.lower() in NAMES else None
        is_number = kind in ("quantile", "k") and re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*", detail)
        claim[kind or "class"] = float(detail) if is_number else detail
    return claim if group is None else claim | {"group": group}


def _parsed_if_text(claim: Any) -> Any:
    return parse_claim(claim) if isinstance(claim, str) else claim


ClaimOrText = Annotated[Claim, BeforeValidator(_parsed_if_text, json_schema_input_type=Claim | str)]
