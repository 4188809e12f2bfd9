"""A JSON Schema's fields in words, for the command line and the reference pages."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_EXTREME = 1e12
_NAMES = {"ArrayReference": "array", "DatasetReference": "data set", "string": "text"}


class FieldRow(NamedTuple):
    """One field, as a row of a reference table."""

    name: str
    kind: str
    default: str
    description: str


def field_rows(schema: Mapping[str, Any]) -> list[FieldRow]:
    """A row for each field of a model's JSON Schema."""
    return [
        FieldRow(name, _kind(field), _default(schema, name), field.get("description", ""))
        for name, field in schema["properties"].items()
    ]


def _default(schema: Mapping[str, Any], name: str) -> str:
    default = schema["properties"][name].get("default")
    if name in schema.get("required", ()):
        return "required"
    return "optional" if default is None else f"default {json.dumps(default)}"


def _kind(field: Mapping[str, Any]) -> str:
    if forms := field.get("anyOf") or field.get("oneOf") or field.get("allOf"):
        kinds = dict.fromkeys(_kind(form) for form in forms if form.get("type") != "null")
        stored = [kind for kind in kinds if kind in ("array", "data set")]
        return " or ".join(stored or kinds)
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return str(_NAMES.get(name, name))
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(map(str, choices))
    if field.get("type") == "array":
        return f"list of {_kind(field['items'])}" if field.get("items") else "list"
    limits = dict.fromkeys(_limits(field))
    types = field.get("type", "any")
    kind = " or ".join(
        _NAMES.get(each, each) for each in ([types] if type(types) is str else types)
    )
    return f"{kind} {', '.join(limits)}".strip()


def _limits(field: Mapping[str, Any]) -> Iterator[str]:
    """Those that a caller could meet. The others only keep the arithmetic in range."""
    for name, sign in _LIMITS.items():
        limit = field.get(name, math.inf)
        if 0 < limit <= 1 / _EXTREME:
            yield "> 0"
        elif abs(limit) < _EXTREME:
            yield f"{sign} {limit:g}"
