"""Small files in each format, and plain views of what reading them gives."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook
from pyarrow import feather

from genbound.data.arrow_columns import as_numbers

HEADER = "width,height,mass,label"
ROWS = [
    "0.125,-2.5,4646.5,cat",
    "-0.5,8.25,54990.0,dog",
    "1.75,0.001,310.25,fox",
    "3.0,7.5,1200.5,cat",
    "0.25,6.0,88.0,dog",
    "2.5,-1.125,9001.0,fox",
]
BODY = "".join(row + "\n" for row in ROWS)
CLEAN = f"{HEADER}\n{BODY}"
X = [[float(cell) for cell in row.split(",")[:3]] for row in ROWS]
Y = ["cat", "dog", "fox"] * 2
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


LIBSVM = "+1 1:0.5 3:-2\n-1 2:1e-3\n+1\n-1 1:4 2:5 3:6\n"
MATRIX = np.array([[1.5, 0, 3], [0, 0, 7]])
COLUMNS = {
    "size": [0.1, None, 3.0],
    "count": [1, 2, 2],
    "ok": [True, False, True],
    "kind": ["a", "b", None],
}


def saved(save, *arguments, **settings):
    """The bytes that a function writes to the file that is its first argument."""
    file = io.BytesIO()
    save(file, *arguments, **settings)
    return file.getvalue()


def parquet(columns, metadata=None, **settings):
    return saved(lambda f: pq.write_table(pa.table(columns, metadata=metadata), f, **settings))


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


SHEET = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FRAME = pd.DataFrame(COLUMNS)
FORMATS = {
    "Parquet": lambda: saved(FRAME.to_parquet),
    "Parquet with deltas": lambda: parquet(
        COLUMNS, use_dictionary=False, column_encoding={"kind": "DELTA_BYTE_ARRAY"}
    ),
    "Feather from Polars": lambda: saved(
        pl.DataFrame(COLUMNS, schema_overrides={"kind": pl.Categorical}).write_ipc
    ),
    "JSON by index": lambda: FRAME.to_json(orient="index"),
    "JSON split": lambda: FRAME.to_json(orient="split"),
    "JSON table": lambda: FRAME.to_json(orient="table", index=False),
    "JSON beside other facts": lambda: json.dumps({"run": 3, "rows": FRAME.to_dict("records")}),
    "Feather": lambda: saved(FRAME.to_feather),
    "Feather with zstd": lambda: saved(lambda f: feather.write_feather(FRAME, f, "zstd")),
    "JSON Lines": lambda: FRAME.to_json(orient="records", lines=True),
    "JSON Lines from Python": lambda: "\r\n".join(map(json.dumps, FRAME.to_dict("records"))),
    "JSON records": lambda: FRAME.to_json(orient="records", indent=1).encode("utf-8-sig"),
    "JSON from pandas": FRAME.to_json,
    "JSON lists": lambda: json.dumps(COLUMNS),
    "Excel": lambda: workbook(notes=[["Read me"]], data=SHEET, empty=[]),
    "Excel from pandas": lambda: saved(FRAME.to_excel),
    "Excel with a title": lambda: workbook(
        data=[["Survey 2025"], [], *([None, *r] for r in SHEET)]
    ),
    "ARFF": lambda: (
        "% By us\n@RELATION r\n@attribute size real\n@attribute count integer\n"
        "@attribute ok {true,false}\n@attribute kind {a,b}\n@data\n"
        "0.1,1,true,a\n?,2,false,b\n3,2,true,?\n"
    ),
}


def columns_of(upload):
    return upload.table.to_pydict()


def info_of(upload, name):
    return next(info for info in upload.columns if info.name == name)


def features_of(upload, label=None):
    """The rows of numbers in every column but the labels and an index."""
    infos = [info for info in upload.columns if info.name != label and not info.is_index]
    assert not any(info.not_numbers or info.like_id for info in infos)
    columns = (as_numbers(upload.table[info.name].chunk(0)).to_pylist() for info in infos)
    return list(map(list, zip(*columns, strict=True)))
