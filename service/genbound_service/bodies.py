"""JSON bodies, within the limits."""

import codecs
import re
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from genbound.errors import InvalidInput, Malformed

# A larger body is parsed in another process, where it stalls nobody.
INLINE_BYTES = 2**15
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class JsonBody(NamedTuple):
    """A body that is still bytes, so that a large one can be parsed in another process."""

    content: bytes
    max_nesting: int

    @property
    def is_large(self) -> bool:
        return len(self.content) > INLINE_BYTES

    def fields(self) -> dict[str, Any]:
        return parse(self.content, self.max_nesting)


def parse(body: bytes, max_nesting: int) -> dict[str, Any]:
    """The fields of a body that holds one JSON object."""
    if body.count(b"[") + body.count(b"{") > max_nesting and _depth(body) > max_nesting:
        raise InvalidInput(
            "body", f"nests deeper than the limit of {max_nesting}; flatten it", code="too_many"
        )
    try:
        # NaN passes here, so that its field can be named.
        fields = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        raise Malformed(f"the body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise InvalidInput(
            "body", 'give a JSON object of fields, such as {"n": 1000}', code="wrong_type"
        )
    return fields


def _depth(body: bytes) -> int:
    changes = _STRING.sub(b"", body).translate(_DEPTH_CHANGE, _NOT_BRACKETS)
    return int(np.frombuffer(changes, np.int8).cumsum(dtype=np.int32).max(initial=0))
