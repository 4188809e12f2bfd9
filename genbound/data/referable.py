"""What arrays, data sets and tables share as fields: each may be given, or named by reference."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from genbound.data.array_info import ArrayInfo
from genbound.data.choices import Reference, Wanted
from genbound.data.frames import Frame, Loader, frame_of_arrays
from genbound.results import Result

# Pass this as `context` to `model_dump`, and every array appears as its digest.
BY_CONTENT = "by content"

# Stands for the id in a reference to data that is not stored.
IN_MEMORY = "inline"


class Referable:
    """A field that is written as a reference once it has one."""

    reference_model: ClassVar[type[Reference]]
    inline_schema: ClassVar[dict[str, Any]] = {
        "type": "object",
        "additionalProperties": {"type": "array", "items": {}},
    }

    reference: Any = None
    # A table, and what the request said of its columns, until `choose` has taken them.
    frame: Frame | None = None
    choice: Any = None
    # The table's rows that `missing: "drop"` kept, and how many it left out.
    kept_rows: NDArray[np.intp] | None = None
    dropped_rows: int = 0
    # The column that was taken as the labels.
    label: str | None = None

    @classmethod
    def of(cls, value: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def _validate(cls, value: Any) -> Self:
        if isinstance(value, str):
            raise ValueError(
                "is text, not data. Give a file as @FILE on the command line or as a Path in "
                'Python, and an upload as {"dataset": id}'
            )
        refuse_result(value)
        return cls.of(value)

    def bind(self, arrays: Mapping[str, ArrayInfo], load: Loader, frame: Frame | None) -> None:
        """Connect a reference to its data set's arrays and, if that is a table, its columns."""
        raise NotImplementedError

    def choose(self, field: str, wanted: Wanted | None = None) -> None:
        """Take the columns that the request means, in the order of any that are `wanted`."""

    @classmethod
    def _of_table(cls, value: Any) -> Self | None:
        """Of a table in memory, alone or as the `dataset` of a choice of its columns."""
        fields = value if isinstance(value, Mapping) else {"dataset": value}
        if not is_table(table := fields.get("dataset")):
            return None
        holder = cls(cls.reference_model.parse({**fields, "dataset": IN_MEMORY}))  # type: ignore[call-arg]
        holder.reference, holder.frame = None, as_frame(table)
        return holder

    def _numbered_columns(self, arrays: Mapping[str, ArrayInfo], load: Loader) -> Frame | None:
        """If the request names columns of a data set that is no table: those of a lone matrix."""
        if not self.choice.names_columns:
            return None
        info = arrays.get("x") if len(arrays) == 1 else None
        if info is None or len(info.shape) != 2 or info.sparse or not info.finite:
            raise LookupError(
                f"the data set is no table, so it has no columns; its arrays are {sorted(arrays)}"
            )
        return frame_of_arrays(arrays, load)

    def _serialize(self, info: core_schema.SerializationInfo) -> Any:
        raise NotImplementedError

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls._validate,
            json_schema_input_schema=handler.generate_schema(cls.reference_model),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda value, info: cls.of(value)._serialize(info), info_arg=True
            ),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        # The handler itself would repeat the reference's schema in place, rather than name it.
        reference = handler.generate_json_schema.generate_inner(schema["json_schema_input_schema"])
        if handler.mode == "serialization":
            return {"allOf": [reference]}
        return {"anyOf": [reference, copy.deepcopy(cls.inline_schema)]}


def refuse_result(value: Any) -> None:
    if isinstance(value, Result):
        raise ValueError("is a whole result; give one of its fields, such as `.model`")


def is_table(value: Any) -> bool:
    """Whether it is a pandas, Polars or Arrow table, or what `files.read` made of one."""
    if hasattr(value, "__arrow_c_stream__"):
        return hasattr(value, "columns")
    return not isinstance(value, Referable) and isinstance(getattr(value, "frame", None), Frame)


def as_frame(table: Any) -> Frame:
    if isinstance(frame := getattr(table, "frame", None), Frame):
        return frame
    from genbound.data.arrow_columns import frame_of

    return frame_of(table)
