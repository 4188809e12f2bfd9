"""The forms in which one table can arrive: in memory, and in each format that holds a table."""

import csv
import json

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet


def _rows(columns):
    return list(zip(*columns.values(), strict=True))


def _records(columns):
    return [dict(zip(columns, row, strict=True)) for row in _rows(columns)]


def _quoted_csv(columns, path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([columns, *_rows(columns)])


def _workbook(columns, path):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Results")
    for row in [list(columns), *_rows(columns)]:
        sheet.append(row)
    book.save(path)


def _arff(columns, path):
    def cell(value):
        return json.dumps(value, ensure_ascii=False)

    lines = ["@relation results"]
    for name, cells in columns.items():
        lines.append(f"@attribute {cell(name)} {'string' if type(cells[0]) is str else 'numeric'}")
    lines += ["@data", *(",".join(map(cell, row)) for row in _rows(columns))]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


_IN_MEMORY = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
_WRITERS = {
    "csv": lambda columns, path: pd.DataFrame(columns).to_csv(path, index=False),
    "indexed.csv": lambda columns, path: pd.DataFrame(columns).to_csv(path),
    "german.csv": lambda columns, path: pd.DataFrame(columns).to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "quoted.csv": _quoted_csv,
    "parquet": lambda columns, path: pa.parquet.write_table(pa.table(columns), path),
    "feather": lambda columns, path: pa.feather.write_feather(pa.table(columns), path),
    "json": lambda columns, path: path.write_text(json.dumps(_records(columns))),
    "jsonl": lambda columns, path: path.write_text("\n".join(map(json.dumps, _records(columns)))),
    "xlsx": _workbook,
    "arff": _arff,
}
FORMS = [*_IN_MEMORY, *_WRITERS]


def in_form(form, columns, stem):
    """Lists by name as a table in memory, or as a file whose path starts with `stem`."""
    if form in _IN_MEMORY:
        return _IN_MEMORY[form](columns)
    path = stem.with_name(f"{stem.name}.{form}")
    _WRITERS[form](columns, path)
    return path


def shuffled(columns, generator, rows=True):
    """The same table with its columns, and perhaps its rows, in another order."""
    names, count = list(columns), len(next(iter(columns.values())))
    order = generator.permutation(count) if rows else range(count)
    # No column keeps its place, and the first is a random one of the others.
    turn = int(generator.integers(1, max(2, len(names))))
    return {name: [columns[name][row] for row in order] for name in names[turn:] + names[:turn]}
