"""What arrays, data sets and tables share as fields: each is given, or named by a reference."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from genbound.data.reading import Reading
from genbound.data.references import Reference
from genbound.results import Result

# Pass this as `context` to `model_dump`, and every array appears as its digest.
BY_CONTENT = "by content"
# The parts of a reference that name data sets.
SOURCE_FIELDS = ("dataset", "join", "stack")
_SCALARS = frozenset([int, float, str, bool, type(None)])


class DataField:
    """An array, a data set or a table. It is written as its `reference` if it has one."""

    reference_model: ClassVar[type[Reference]]
    inline_schema: ClassVar[dict[str, Any]] = {
        "type": "object",
        "additionalProperties": {"type": "array", "items": {}},
    }

    reference: Any

    @classmethod
    def of(cls, value: Any) -> Self:
        """From values in memory. Raises ValueError."""
        raise NotImplementedError

    @classmethod
    def is_reference(cls, value: Any) -> bool:
        """Whether a request's value has yet to be resolved."""
        return is_source(value) or (isinstance(value, Mapping) and "dataset" in value)

    @classmethod
    def parse(cls, value: Any) -> "Self | Unresolved":
        """From a request's value. Raises ValueError."""
        if isinstance(value, str):
            raise ValueError(
                "is text, not data. Give a file as @FILE on the command line or as a Path in "
                'Python, and an upload as {"dataset": id}'
            )
        refuse_result(value)
        if isinstance(value, Unresolved):
            return value
        return Unresolved.to(cls, value) if cls.is_reference(value) else cls.of(value)

    def plain(self) -> Any:
        """The values as users get them in a result."""
        raise NotImplementedError

    def with_reference(self, reference: Reference) -> Self:
        """The same values, once they are stored."""
        stored = copy.copy(self)
        vars(stored)["reference"] = reference
        return stored

    def serialize(self, info: core_schema.SerializationInfo) -> Any:
        return self.reference.model_dump(exclude_none=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.parse,
            json_schema_input_schema=handler.generate_schema(cls.reference_model),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda value, info: cls.parse(value).serialize(info), info_arg=True
            ),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        # The handler itself would repeat the reference's schema in place, rather than name it.
        reference = handler.generate_json_schema.generate_inner(schema["json_schema_input_schema"])
        if handler.mode == "serialization":
            return {"allOf": [reference]}
        return {"anyOf": [reference, copy.deepcopy(cls.inline_schema)]}


@dataclass(frozen=True, eq=False)
class Unresolved(DataField):
    """A reference, which `resolve` will replace by a value of its `kind`."""

    kind: Any
    reference: Any
    # Tables in memory that stood in place of ids, under the ids that were made up for them.
    in_memory: Mapping[str, Any]

    @classmethod
    def to(cls, kind: type[DataField], value: Any) -> Self:
        """From a request's reference, or from a table in memory that stands in for one."""
        in_memory: dict[str, Any] = {}

        def id_of(source: Any) -> Any:
            if not is_source(source):
                return source
            in_memory[f"memory-{id(source)}"] = source
            return f"memory-{id(source)}"

        fields = value if isinstance(value, Mapping) else {"dataset": value}
        return cls(kind, kind.reference_model.parse(replace_sources(fields, id_of)), in_memory)


def replace_sources(reference: Mapping[str, Any], id_of: Callable[[Any], Any]) -> dict[str, Any]:
    """A reference's fields, with `id_of` applied to each data set that they name."""
    replaced = dict(reference)
    for name in SOURCE_FIELDS:
        if (given := reference.get(name)) is not None:
            several = name == "stack" and isinstance(given, list | tuple)
            replaced[name] = list(map(id_of, given)) if several else id_of(given)
    return replaced


def refuse_result(value: Any) -> None:
    """Raise ValueError for a whole result that was passed as data."""
    if isinstance(value, Result):
        raise ValueError("is a whole result; give one of its fields, such as `.model`")


def is_table(value: Any) -> bool:
    """Whether it is a pandas, Polars or Arrow table."""
    return hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")


def is_source(value: Any) -> bool:
    """Whether it can stand in place of an id: a table in memory, or what `files.read` gave."""
    is_read = isinstance(getattr(value, "reading", None), Reading) and hasattr(value, "table")
    return is_read or is_table(value)


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel):
        value = vars(value)
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {}
    return {name: child for name, child in value.items() if type(child) not in _SCALARS}


def data_fields(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every array, data set and table within a request or a result, with its field's path."""
    if isinstance(value, DataField):
        yield path, value
    for name, child in _children(value).items():
        yield from data_fields(child, f"{path}.{name}" if path else name)


def replace_data(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a request or a result, with `change` applied to each of its data fields."""
    if isinstance(value, DataField):
        return change(value)
    changed = {
        name: new
        for name, child in _children(value).items()
        if (new := replace_data(child, change)) is not child
    }
    if not changed:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    if isinstance(value, dict):
        return value | changed
    return [changed.get(place, child) for place, child in enumerate(value)]


def with_values(result: Any) -> Any:
    """A result as users get it: with numpy or SciPy arrays, dicts of them, and Arrow tables."""
    return replace_data(result, lambda field: field.plain())
