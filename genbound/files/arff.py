"""Weka's ARFF. SciPy's reader alters escapes, and takes its rules for quotes from the first row."""

import re

import pyarrow as pa

from genbound.data.frames import quoted
from genbound.data.reading import Reading
from genbound.files.columns import table_upload
from genbound.files.notation import Notation
from genbound.files.source import SourceFile
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

# A quoted value, a comment, a list in braces, a bare value, or a stray quote or brace.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|%.*|[^\s,'"{}%][^\s,{}%]*+|[^\s,]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# About what a value takes as a Python object.
_OBJECT_BYTES = 64


def read_arff(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table in a dense ARFF file."""
    with source.open() as stream:
        blocks = iter(lambda: stream.read(1 << 18), b"")
        values = sum(sum(map(block.count, b",\n\r\t ")) for block in blocks)
    limits.check_arrays(source.size + _OBJECT_BYTES * values)
    names, rows, lines = list[str](), list[list[str | None]](), list[int]()
    classes: dict[int, set[str | None]] = {}
    in_data = False
    for number, line in enumerate(Text(source, options).read().split("\n"), 1):
        if not (tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]):
            continue
        if in_data:
            rows.append(_row(tokens, number, len(names), classes))
            lines.append(number)
        elif tokens[0].lower() == "@attribute":
            if tokens[2] == "{":
                classes[len(names)] = {None, *map(_value, tokens[3:-1])}
            names.append(_value(tokens[1]) or "?")
        in_data = in_data or tokens[0].lower() == "@data"
    texts = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    columns = Notation(na="text").typed(texts)
    return table_upload(Reading(format="arff"), names, columns, options, set(), lines.__getitem__)


def _row(
    tokens: list[str], number: int, width: int, classes: dict[int, set[str | None]]
) -> list[str | None]:
    if tokens[0] == "{":
        raise unreadable("is a sparse ARFF file; save it as LIBSVM, or as dense ARFF")
    if len(tokens) != width or "'" in tokens or '"' in tokens:
        raise unreadable(f"row {number} needs {width} cells, with any quotes closed; mend it")
    values = list(map(_value, tokens))
    for place, declared in classes.items():
        if values[place] not in declared:
            cause = f"{quoted(tokens[place])}, which its attribute does not declare"
            raise unreadable(f"row {number} has {cause}; mend it")
    return values


def _value(token: str) -> str | None:
    if token[0] not in "'\"":
        return None if token == "?" else token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
