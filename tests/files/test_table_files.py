import io
import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from pyarrow import feather

from tests.files.test_delimited import columns_of


def saved(columns, metadata=None, **settings):
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), file, **settings)
    return file.getvalue()


def test_every_type_of_number_becomes_a_feature(upload):
    columns = {
        "a": pa.array([0.5, 1.5], pa.float32()),
        "details": [{"p": 1, "q": "r"}] * 2,
        "Label": ["cat", "dog"],
        "b": pa.array([-3, 4], pa.int8()),
        "c": [True, False],
        "d": [Decimal("1.25"), Decimal("2.50")],
        "e.f": [[1.0, 2.0], [3.0, 4.0]],
    }
    read = upload(saved(columns), drop="details")
    assert read.arrays["x"].tolist() == [[0.5, -3, 1, 1.25, 1, 2], [1.5, 4, 0, 2.5, 3, 4]]
    assert read.arrays["y"].tolist() == ["cat", "dog"]
    assert read.reading.columns == ["a", "b", "c", "d", "e.f[0]", "e.f[1]"]


def test_row_groups_are_joined_in_order(upload):
    x = np.random.default_rng(0).random((100, 2), np.float32)
    y = [f"class {i // 9}" for i in range(100)]
    read = upload(saved({"a": x[:, 0], "k": y, "b": x[:, 1]}, row_group_size=17), label=1).arrays
    assert read["x"].tobytes() == x.tobytes()
    assert read["y"].tolist() == y


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ([1.0, 0.0], [1, 0]),
        ([True, False], [1, 0]),
        ([0.5, 2.0], [0.5, 2.0]),
        (pa.array(["b", "a"], pa.large_string()), ["b", "a"]),
        (pa.DictionaryArray.from_arrays([2, 0], ["a", "", "b"]), ["b", "a"]),
    ],
)
def test_labels_are_as_a_text_table_gives_them(upload, column, labels):
    y = upload(saved({"a": [0.5, 0.7], "label": column})).arrays["y"]
    assert repr(y.tolist()) == repr(labels)


def test_a_pandas_index_is_left_out_and_reported(upload):
    metadata = {"pandas": json.dumps({"index_columns": ["__index_level_0__"]})}
    content = saved({"a": [0.5, 0.7], "k": [3, 4], "__index_level_0__": [9, 2]}, metadata)
    for label in (1, -1):
        read = upload(content, label=label)
        assert (read.arrays["x"].tolist(), read.arrays["y"].tolist()) == ([[0.5], [0.7]], [3, 4])
        assert read.reading.dropped == ["__index_level_0__"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [0.5, None]}, "'a' has a missing value, first in row 2"),
        ({"a": [0.5, 1.5], "b": [1.5, np.nan]}, "'b' has a missing value, first in row 2"),
        ({"a": [[0.5], [0.5, 1]]}, "'a' holds .* lists of several lengths"),
        ({"a": [[0.5, 1], [None, 1]]}, "'a' has a missing value, first in row 2"),
        ({"a": [None, [0.5, 1], [np.inf, 1]]}, "first in row 1; .* not finite in row 3"),
        ({"a": [0.5], "kind": ["cat"]}, "'kind' holds text"),
        ({"a": [0.5, 1], "label": ["cat", None]}, "'label' has a missing value, first in row 2"),
        ({"a": [0.5, 1], "label": [1, np.nan]}, "'label' has a missing value, first in row 2"),
        ({"a": [0.5], "label": [[1]]}, "'label' holds lists"),
        ({"user_id": [5, 9], "a": [[0.5, 1]] * 2}, "'user_id' is named like an id"),
        ({"a": pa.array([], pa.float64())}, "has no rows"),
    ],
)
def test_a_fault_is_named_with_its_place(refusal, columns, message):
    assert re.search(message, refusal(saved(columns)))


def test_decimals_are_rounded_correctly(upload):
    written = [f"{cents / 100:.2f}" for cents in range(1, 500)]
    x = upload(saved({"a": list(map(Decimal, written))})).arrays["x"]
    assert x.ravel().tolist() == list(map(float, written))


def test_a_page_that_fails_its_checksum_is_refused(upload, refusal):
    settings = {"compression": None, "use_dictionary": False, "write_statistics": False}
    content = saved({"a": [0.5, 1.5]}, write_page_checksum=True, **settings)
    assert upload(content).rows == 2
    assert "checksum" in refusal(content.replace(np.float64(1.5).tobytes(), bytes(8)))


COLUMNS = {
    "size": [0.1, None, 3.0],
    "count": [1, 2, 2],
    "ok": [True, False, True],
    "kind": ["a", "b", None],
}


def written(write, **settings):
    file = io.BytesIO()
    write(file, **settings)
    return file.getvalue()


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FRAME = pd.DataFrame(COLUMNS)
FORMATS = {
    "Parquet": lambda: written(FRAME.to_parquet),
    "Parquet with deltas": lambda: saved(
        COLUMNS, use_dictionary=False, column_encoding={"kind": "DELTA_BYTE_ARRAY"}
    ),
    "Feather from Polars": lambda: written(
        pl.DataFrame(COLUMNS, schema_overrides={"kind": pl.Categorical}).write_ipc
    ),
    "JSON by index": lambda: FRAME.to_json(orient="index"),
    "JSON split": lambda: FRAME.to_json(orient="split"),
    "JSON beside other facts": lambda: json.dumps({"run": 3, "rows": FRAME.to_dict("records")}),
    "Feather": lambda: written(FRAME.to_feather),
    "Feather with zstd": lambda: written(lambda f: feather.write_feather(FRAME, f, "zstd")),
    "JSON Lines": lambda: FRAME.to_json(orient="records", lines=True),
    "JSON Lines from Python": lambda: "\r\n".join(map(json.dumps, FRAME.to_dict("records"))),
    "JSON records": lambda: FRAME.to_json(orient="records", indent=1).encode("utf-8-sig"),
    "JSON from pandas": FRAME.to_json,
    "JSON lists": lambda: json.dumps(COLUMNS),
    "Excel": lambda: workbook(notes=[["Read me"]], data=ROWS, empty=[]),
    "Excel from pandas": lambda: written(FRAME.to_excel),
    "Excel with a title": lambda: workbook(data=[["Survey 2025"], [], *([None, *r] for r in ROWS)]),
    "ARFF": lambda: (
        "% By us\n@RELATION r\n@attribute size real\n@attribute count integer\n"
        "@attribute ok {true,false}\n@attribute kind {a,b}\n@data\n"
        "0.1,1,true,a\n?,2,false,b\n3,2,true,?\n"
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_columns(upload, name):
    assert columns_of(upload(FORMATS[name]())) == COLUMNS


def test_an_empty_cell_in_a_sheet_of_one_column_is_a_missing_value(upload):
    content = workbook(a=[[], ["loss"], [0.5], [], [1], [None]])
    assert columns_of(upload(content)) == {"loss": [0.5, None, 1]}


def test_columns_of_the_same_classes_are_typed_alike(upload):
    columns = {"label": ["1", "0"], "guess": ["1", "1"], "code": ["007", "1.10"]}
    assert columns_of(upload(saved(columns))) == columns | {"label": [1, 0], "guess": [1, 1]}


def test_arff_may_have_any_line_ends_and_padding_but_no_extra_cell(upload, refusal):
    content = FORMATS["ARFF"]()
    assert columns_of(upload(content.replace("\n", "\r").replace(",", " , "))) == COLUMNS
    assert "row 11 needs 4 cells" in refusal(content + "0,5,1,true,a\n")


def test_a_workbook_of_several_sheets_needs_one_named(upload, refusal):
    content = workbook(Old=ROWS[:2], Results=ROWS)
    assert "sheet: say which sheet holds the table; give one of 'Old', 'Results'" in refusal(
        content
    )
    for sheet in ("results", 1):
        assert columns_of(upload(content, sheet=sheet)) == COLUMNS


def test_json_records_may_differ_in_their_keys_and_types(upload, refusal):
    read = upload('{"a": 1, "b": {"c": 2}}\n\n{"a": "x", "d": [0.5, 1]}\n')
    assert [(c.type, c.missing) for c in read.columns] == [("text", 0), ("other", 0), ("list", 1)]
    assert "row 2 is not JSON" in refusal('{"a": 1}\n{"a": \n{"a": 3}\n')
    assert "not valid JSON" in refusal('// saved in May\n{"a": 1}\n')
    assert upload("[[1, 2], [3, 4]]").arrays["x"].tolist() == [[1, 2], [3, 4]]


def test_a_dictionary_counts_only_the_words_in_use_and_each_once(upload):
    words = ["Cat", "x" * 300, "dog", "cat", "dog"]
    column, file = pa.DictionaryArray.from_arrays([4, 3, 2, 3], words), io.BytesIO()
    feather.write_feather(pa.table({"guess": column}), file)
    frame = upload(file.getvalue()).frame
    assert frame.faults("guess", text=True) == []
    assert [each.tolist() for each in frame.categories("guess")] == [["cat", "dog"], [1, 0, 1, 0]]


@pytest.mark.parametrize("as_csv", [True, False])
def test_text_that_starts_like_ids_may_repeat_later(upload, as_csv):
    words = [f"user{n % 2100}" for n in range(4200)]
    table = pd.DataFrame({"user": words, "score": 0.5})
    frame = upload(table.to_csv(index=False) if as_csv else saved(table)).frame
    classes, codes = frame.categories("user")
    assert classes.tolist() == sorted(set(words))
    assert classes[codes].tolist() == frame.load("user").to_pylist() == words
    # The guard against rows that share an id counts on this.
    assert len(frame.load("user").unique()) == 2100
    some = frame.take_rows(np.array([2101, 1, 0]))
    assert some.categories("user")[1].tolist() == [1, 1, 0]
