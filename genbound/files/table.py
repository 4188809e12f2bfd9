"""CSV, TSV and space-separated text, read a block at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from genbound.errors import InvalidInput
from genbound.files.cells import CellParser
from genbound.files.columns import Roles, assign_roles
from genbound.files.delimiter import detect_delimiter
from genbound.files.heading import Heading, read_heading
from genbound.files.labels import LabelReader
from genbound.files.notation import Notation, choose_notation
from genbound.files.suspects import check_features, refuse_totals
from genbound.files.text import Block, Text
from genbound.files.upload import Reading, ReadLimits, ReadOptions, Upload, quoted

_BLOCK = 1 << 20
_TABLE_OPTIONS = set(ReadOptions.model_fields) - {"features", "first_index"}


@dataclass
class Body:
    """The rows read so far. A bytearray grows in place, where joining arrays would copy them."""

    numbers: bytearray = field(default_factory=bytearray)
    labels: list[Any] = field(default_factory=list)
    lines: list[Sequence[int]] = field(default_factory=list)
    last_block: Block | None = None

    def line_of(self, sample: int) -> int:
        for lines in self.lines:
            if sample < len(lines):
                break
            sample -= len(lines)
        return lines[sample]


def read_table(text: Text, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only(*_TABLE_OPTIONS, kind="a table (for LIBSVM, give `format=libsvm`)")
    head = text.head((options.skip_rows or 0) + 1)
    delimiter = options.delimiter or detect_delimiter(head)
    end = _footer_line(text, delimiter, options.skip_footer)
    if end is not None and end <= head.first_line:
        raise InvalidInput("skip_footer", "leaves no rows; give a smaller number")
    heading = read_heading(head.between(1, end), delimiter, options)
    roles = assign_roles(heading.columns, options)
    _refuse_unnamed_features(heading, roles)
    parser = CellParser(heading, roles, delimiter, _notation(heading, roles, delimiter, options))
    body = _read_body(text, parser, end, limits)
    arrays, notes = _arrays(body, parser, options, limits)
    reading = Reading(
        format="table",
        encoding=text.encoding,
        delimiter=delimiter,
        decimal=parser.notation.decimal,
        thousands=parser.notation.thousands,
        header=heading.columns.names is not None,
        skip_rows=heading.skip_rows,
        skip_footer=options.skip_footer or 0,
        **roles.report(*heading.notes, *notes),
    )
    return Upload(dict(arrays), reading)


def _footer_line(text: Text, delimiter: str, rows: int | None) -> int | None:
    """The line on which the last `rows` rows start."""
    if not rows:
        return None
    last: deque[int] = deque(maxlen=rows)
    for block in text.blocks(_BLOCK):
        last.extend(block.filled_lines(delimiter))
    return last[0] if last else 0


def _refuse_unnamed_features(heading: Heading, roles: Roles) -> None:
    names = heading.columns.names
    for column in roles.features if names else ():
        if names and not names[column] and column not in roles.kept:
            raise InvalidInput(
                "drop",
                f"{heading.columns.describe(column)} has values but no name in row "
                f"{heading.skip_rows + 1}; give `drop={column}` if it is an index, "
                f"`keep={column}` if it is a feature, or `header=false` if that row is a sample",
            )


def _notation(heading: Heading, roles: Roles, delimiter: str, options: ReadOptions) -> Notation:
    unused = set(roles.dropped)
    cells = (
        (cell, (index, column))
        for index, row in enumerate(heading.sample)
        for column, cell in enumerate(row.cells[: heading.columns.count])
        if column not in unused
    )
    chosen = choose_notation(cells, delimiter, options)
    if isinstance(chosen, Notation):
        return chosen
    row, column = heading.sample[chosen[0]], chosen[1]
    mark, name = (",", "comma") if "," in row.cells[column] else (".", "point")
    raise InvalidInput(
        "decimal",
        f"row {row.line}, {heading.columns.describe(column)}: the {name} in "
        f"{quoted(row.cells[column])} may mark decimals or thousands; "
        f"give `decimal={mark}` or `thousands={name}`",
    )


def _read_body(text: Text, parser: CellParser, end: int | None, limits: ReadLimits) -> Body:
    def blocks() -> Iterator[Block]:
        # Arrow pays for each column of each block, so wide tables get longer blocks.
        size = min(max(_BLOCK, 2048 * parser.roles.columns.count), 16 * _BLOCK)
        return text.blocks(size, parser.heading.sample[0].line, end)

    # A cell takes at least two bytes in the file, and eight as a number.
    if 4 * text.source.size > limits.array_bytes:
        _check_size(blocks(), parser.roles, limits)
    body, label_bytes = Body(), 0
    for block in blocks():
        parsed = parser.parse(block)
        if len(parsed.lines):
            body.numbers += parsed.x.ravel().view(np.uint8).data
            body.lines.append(parsed.lines)
            body.last_block = block
            if parsed.labels is not None:
                body.labels.append(parsed.labels)
                label_bytes += parsed.labels.nbytes
        limits.check_arrays(len(body.numbers) + label_bytes)
    return body


def _check_size(blocks: Iterator[Block], roles: Roles, limits: ReadLimits) -> None:
    """Count the rows first, so that a table past the limit is refused before it is held."""
    rows, row_bytes = 0, 8 * (len(roles.features) + (roles.label is not None))
    for block in blocks:
        # Lines too short for a row are empty ones.
        rows += min(
            block.line_count - block.text.count("\n\n"),
            len(block.text) // (2 * roles.columns.count - 2 * len(roles.dropped)),
        )
        limits.check_arrays(rows * row_bytes)


def _arrays(
    body: Body, parser: CellParser, options: ReadOptions, limits: ReadLimits
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    roles, rows = parser.roles, sum(map(len, body.lines))
    x = np.frombuffer(body.numbers).reshape(rows, len(roles.features))
    arrays: dict[str, NDArray[Any]] = {"x": x} if roles.features else {}
    notes = []
    if roles.label is not None:
        column = roles.columns.describe(roles.label)
        reader = LabelReader(
            lambda i: f"row {body.line_of(i)}, {column}", options, limits, x.nbytes, parser.notation
        )
        arrays["y"] = reader.read(pa.chunked_array(body.labels))
        notes += reader.notes
    if roles.features:
        if options.skip_footer is None:
            refuse_totals(x, _last_words(body, parser, arrays.get("y")), body.lines[-1][-1])
        notes += check_features(x, roles, options)
    return arrays, notes


def _last_words(body: Body, parser: CellParser, y: NDArray[Any] | None) -> list[str]:
    """The last row's cells that were left out, and its label if no other row has it."""
    assert body.last_block is not None
    last = next(body.last_block.between(body.lines[-1][-1], None).rows(parser.delimiter))
    words = [last.cells[column] for column in parser.roles.dropped]
    return words if y is None or y[-1] in y[:-1] else [*words, str(y[-1])]
