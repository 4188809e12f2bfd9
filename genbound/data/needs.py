"""What a data field declares about itself, as in `Annotated[Matrix, SameColumnsAs("train")]`.

`resolve` acts on these. A declaration that names a field which the request lacks does nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from genbound.data.data_field import DataField

NeedT = TypeVar("NeedT", bound="Need")


class Need:
    """The base of the declarations. `fields` are those that must be resolved before this one."""

    def __init__(self, *fields: str) -> None:
        self.fields = fields


class SameColumnsAs(Need):
    """Its columns are matched by name to those of the first of these fields that has names."""


class ColumnsAreRowsOf(Need):
    """Its columns are matched by name to the ids of another field's rows."""


class SameRowsAs(Need):
    """It has a row for each row of the first of these fields that is given."""


class ProbabilitiesOf(Need):
    """It may hold a probability for each class of the labels in another field."""


class MaskOf(Need):
    """It says which entries of another field are observed. The others may then be missing."""


class MayDropRows(Need):
    """It is only trained on, so the request's `missing` may leave its incomplete rows out."""


class Parameters(Need):
    """It holds a model's numbers, not samples, so its header may name something else.

    If it is `reusable`, it may be made from another field's data without harm to any figure.
    """

    def __init__(self, *, reusable: bool = True) -> None:
        super().__init__()
        self.reusable = reusable


@dataclass(frozen=True)
class Needs:
    """The declarations of one request's fields."""

    by_field: dict[str, list[Need]]
    # The class of each field that takes data, such as Matrix.
    kinds: dict[str, type[DataField]]

    def of(self, field: str, kind: type[NeedT]) -> NeedT | None:
        return next((each for each in self.by_field.get(field, ()) if isinstance(each, kind)), None)

    def pairs(self, kind: type[Need]) -> list[tuple[str, str]]:
        """Each field that a declaration of this kind names, with the field that declares it."""
        return [
            (other, field)
            for field in self.by_field
            if (need := self.of(field, kind))
            for other in need.fields
            if other in self.by_field
        ]


@cache
def needs_of(request: type[BaseModel]) -> Needs:
    """The declarations on a request's fields, within unions too."""
    fields = request.model_fields.items()
    parts = {name: parts_of_type(info) for name, info in fields}
    return Needs(
        {name: [part for part in each if isinstance(part, Need)] for name, each in parts.items()},
        {
            name: part
            for name, each in parts.items()
            for part in each
            if isinstance(part, type) and issubclass(part, DataField)
        },
    )


def parts_of_type(field: FieldInfo) -> list[Any]:
    """The types and the annotations that a field's type is made of, at any depth."""
    return list(_parts([*field.metadata, field.annotation]))


def _parts(annotations: Any) -> Iterator[Any]:
    for each in annotations:
        yield get_origin(each) or each
        yield from _parts(get_args(each))
