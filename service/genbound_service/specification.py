"""The OpenAPI document, in a shape from which generators can make clients."""

import json
from functools import cache
from typing import Any

from fastapi import FastAPI

_KEY = {"type": "http", "scheme": "bearer", "description": "Needed if the service has API keys."}
_NULL = {"type": "null"}
_ARRAY = {"type": "array", "items": {}}
# Stands for each inline object in a union. Without a property, Java would get no class for it.
_VALUES_BY_NAME = {
    "type": "object",
    "description": "Data written inline: a table's columns by name, or the arrays `x` and `y`.",
    "properties": {"x": _ARRAY, "y": _ARRAY},
    "additionalProperties": _ARRAY,
}


@cache
def openapi_document(app: FastAPI) -> bytes:
    """What `/openapi.json` answers."""
    document = app.openapi()
    components = document["components"]
    added: dict[str, Any] = {"ValuesByName": _VALUES_BY_NAME}
    components["schemas"] = _with_named_unions(components["schemas"], added) | added
    components["securitySchemes"] = {"apiKey": _KEY}
    for methods in document["paths"].values():
        for route in methods.values():
            if "401" in route["responses"]:
                route["security"] = [{"apiKey": []}, {}]
    return json.dumps(document, indent=1, ensure_ascii=False).encode() + b"\n"


def _with_named_unions(node: Any, unions: dict[str, Any]) -> Any:
    """The schemas, in which each union refers to a plain `oneOf` that is added to `unions`.

    From an `anyOf`, openapi-generator makes TypeScript that knows only the first member. From a
    union with a default, a map or a list of lists, it makes Java that does not compile. It calls
    unnamed ones `Label1` and `Label2`. The catalogue at `/v1/experiments` has the exact schemas.
    """
    if isinstance(node, list):
        return [_with_named_unions(each, unions) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _with_named_unions(value, unions) for key, value in node.items()}
    keyword = "anyOf" if "anyOf" in node else "oneOf"
    members = [member for member in node.get(keyword, ()) if member != _NULL]
    if len(members) < 2:
        return node
    plain = _plain_members(members)
    name = "Or".join(sorted(plain))
    unions[name] = {"oneOf": [plain[each] for each in sorted(plain)]}
    if (default := node.pop("default", None)) is not None:
        words = f"{node.get('description', '')} By default {json.dumps(default)}."
        node["description"] = words.strip()
    is_nullable = _NULL in node.pop(keyword)
    return node | ({"anyOf": [_reference(name), _NULL]} if is_nullable else _reference(name))


def _plain_members(members: list[dict[str, Any]]) -> dict[str, Any]:
    """By name: members that allow all that these do, and of which no value fits two."""
    plain: dict[str, Any] = {}
    for member in members:
        if "$ref" in member or member["type"] == "object":
            name = member.get("$ref", "ValuesByName").rpartition("/")[2]
            plain[name] = _reference(name)
            continue
        for kind in member["type"] if isinstance(member["type"], list) else [member["type"]]:
            plain[kind.title()] = _ARRAY if kind == "array" else {"type": kind}
    if "Number" in plain:
        plain.pop("Integer", None)
    return plain


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}
