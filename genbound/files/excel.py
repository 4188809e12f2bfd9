"""Excel workbooks. A sheet is read as the CSV that it would be saved as, title and totals too."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from openpyxl import load_workbook

from genbound.data.column_facts import UNCALCULATED
from genbound.data.frames import listed, normalize_name
from genbound.errors import FaultCode, InvalidInput
from genbound.files.delimited import read_delimited
from genbound.files.source import SourceFile
from genbound.files.upload import ReadLimits, ReadOptions, Upload

_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
# A program that writes formulas without working them out asks Excel to do so, with this.
_RECALCULATE = re.compile(rb"fullCalcOnLoad=.(1|true)")


def read_excel(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table on the sheet that the options name, or on the only sheet that has one."""
    source.check_members(limits)
    # openpyxl warns of styles and extensions that it leaves unread.
    with source.open() as stream, warnings.catch_warnings(action="ignore"):
        sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            # The size that a sheet declares is often wrong.
            sheet.reset_dimensions()
        sheet = _chosen(sheets, options.sheet)
        rows, width, size = {}, 0, 0
        for place, row in enumerate(_rows(sheet, stream)):
            width, size = max(width, len(row)), size + sum(len(str(cell)) for cell in row)
            limits.check_unpacked(size)
            limits.check_arrays(size + 8 * (place + 1) * max(width, 1))
            if set(row) - {None}:
                rows[place] = row
    first, saved = min(rows, default=0), io.StringIO()
    saved.write("\n" * first)
    writer = csv.writer(saved, delimiter="\t", lineterminator="\n")
    for place in range(first, max(rows, default=0) + 1):
        # In a table of one column an empty row is written as "", which is a missing value.
        writer.writerow([*rows.get(place, ()), *[None] * width][:width])
    content = saved.getvalue().encode(errors="replace")
    as_text = options.model_copy(update={"delimiter": "\t", "decimal": options.decimal or "."})
    upload = read_delimited(
        SourceFile(lambda: io.BytesIO(content), len(content), b""), as_text, limits
    )
    facts = {"sheet": sheet.title, "sheets": [each.title for each in sheets]}
    return upload.with_facts(format="excel", delimiter=None, encoding=None, **facts)


def _rows(sheet: Any, stream: Any) -> Iterator[Any]:
    """The values of a sheet's rows, with a mark for each formula whose stored value is none."""
    with zipfile.ZipFile(stream) as archive:
        stale = _RECALCULATE.search(archive.read("xl/workbook.xml"))
        parts = (name for name in archive.namelist() if "worksheets/" in name)
        has_formulas = any(_has_formula(archive.open(name)) for name in parts)
    if not has_formulas:
        yield from sheet.values
        return
    # openpyxl gives either a cell's formula or its value.
    written = load_workbook(stream, read_only=True)[sheet.title]
    written.reset_dimensions()
    for cells, formulas in zip(sheet.rows, written.rows, strict=True):
        yield [
            UNCALCULATED
            if formula.data_type == "f" and (stale or (cell.value, cell.data_type) == (None, "n"))
            else cell.value
            for cell, formula in zip(cells, formulas, strict=True)
        ]


def _has_formula(sheet: Any) -> bool:
    while block := sheet.read(1 << 20):
        if _FORMULA.search(block + sheet.peek(20)):
            return True
    return False


def _chosen(sheets: list[Any], name: str | None) -> Any:
    if name is None:
        tops = {s: list(islice(s.values, 20)) for s in sheets if s.sheet_state == "visible"}
        filled = [sheet for sheet, rows in tops.items() if rows]
        found = [sheet for sheet in filled if not _is_prose(tops[sheet])] or filled
    else:
        # People count sheets from 1 and programs from 0, so most numbers could mean two.
        counted = [s for place, s in enumerate(sheets) if name in (str(place), str(place + 1))]
        found = [
            sheet for sheet in sheets if normalize_name(sheet.title) == normalize_name(name)
        ] or counted
    if len(found) != 1:
        names = [sheet.title for sheet in sheets]
        cure = f"give the name of the sheet that holds the table: {listed(names)}"
        code: FaultCode = "ambiguous" if found else "unknown_name"
        raise InvalidInput("sheet", cure, code=code, choices=names)
    return found[0]


def _is_prose(rows: list[tuple[Any, ...]]) -> bool:
    """Whether a sheet is only a few lines of text, such as notes on the others."""
    filled = [[type(cell) for cell in row if cell is not None] for row in rows]
    return len(rows) < 20 and all(kinds in ([], [str]) for kinds in filled)
