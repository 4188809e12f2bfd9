import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather

from genbound.data.arrow_columns import as_numbers, typed_table
from tests.files.samples import (
    COLUMNS,
    FORMATS,
    SHEET,
    columns_of,
    info_of,
    parquet,
    saved,
    workbook,
    zipped,
)
from tests.refusals import refused


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_columns(upload, name):
    assert columns_of(upload(FORMATS[name]())) == COLUMNS


def arff(frame):
    declared = (f"@attribute {name} string\n" for name in frame)
    rows = (",".join(map(repr, row)) + "\n" for row in frame.itertuples(index=False))
    return f"@relation r\n{''.join(declared)}@data\n{''.join(rows)}"


WRITERS = [
    lambda frame: frame.to_csv(index=False),
    lambda frame: frame.to_csv(quoting=1),
    lambda frame: frame.to_json(orient="records", lines=True),
    lambda frame: saved(frame.to_parquet),
    lambda frame: saved(frame.astype("category").to_feather),
    lambda frame: saved(frame.to_excel, index=False),
    arff,
]
CODES = ["250.1", "250.10", "250.100", "01", "1", "007", "V45", str(10**18), str(10**18 + 1)]


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from(CODES)] * 2), min_size=4, max_size=9))
def test_no_format_makes_two_labels_one_or_one_label_two(upload, pairs):
    frame = pd.DataFrame(pairs, columns=["label", "prediction"])
    for write in WRITERS:
        table = upload(write(frame), **({"header": True} if write in WRITERS[:2] else {})).table
        assert [tuple(map(str, row.values())) for row in table.to_pylist()] == pairs


def test_types_that_a_file_declares_are_kept(upload):
    columns = {
        "a": pa.array([0.5, 1.5], pa.float32()),
        "b": pa.array([-3, 4], pa.int8()),
        "c": [True, False],
        "d": [Decimal("1.25"), Decimal("2.50")],
        "e": [[1.0, 2.0], [3.0, 4.0]],
        "f": ["1", "0"],
        "g": [["a", "b"], []],
        "h": pa.DictionaryArray.from_arrays([2, 1], ["a", "", "b"]),
        "i": [{"p": 1, "q": {"r": "s"}}, None],
    }
    read = upload(parquet(columns))
    assert read.table.to_pylist()[1] == dict.fromkeys(["h", "i.p", "i.q.r"]) | {
        "a": 1.5,
        "b": 4,
        "c": False,
        "d": 2.5,
        "e": [3, 4],
        "f": "0",
        "g": [],
    }
    assert (read.table, read.columns) == typed_table(pa.table(columns))
    assert as_numbers(read.table["f"].chunk(0)).to_pylist() == [1, 0]
    assert [info.name for info in read.columns if info.not_numbers] == ["g", "h", "i.q.r"]


@pytest.mark.parametrize("kind", [pa.decimal128(38, 0), pa.decimal128(38, 9), pa.uint64()])
def test_long_ids_stay_distinct_and_are_no_numbers(upload, kind):
    read = upload(parquet({"key": pa.array([10**18 + 1, 10**18 + 2]).cast(kind)}))
    assert list(map(Decimal, columns_of(read)["key"])) == [10**18 + 1, 10**18 + 2]
    assert "row 1" in read.columns[0].not_numbers


def test_row_groups_are_joined_in_order(upload):
    columns = {"a": np.arange(100) / 8, "k": [f"class {i // 9}" for i in range(100)]}
    assert columns_of(upload(parquet(columns, row_group_size=17))) == pa.table(columns).to_pydict()


@pytest.mark.parametrize("name", [None, "patient"])
def test_a_pandas_index_is_marked_wherever_the_table_comes_from(upload, name):
    frame = pd.DataFrame({"a": [0.5, 0.7], "k": [3, 4]}, pd.Index([9, 2], name=name))
    from_file = upload(saved(frame.to_parquet), label=-1)
    assert from_file.reading.label == "k"
    for infos in (from_file.columns, typed_table(frame)[1], typed_table(pa.table(frame))[1]):
        assert [info.name for info in infos if info.is_index] == [name or "index"]
        assert [info.name for info in infos if not info.is_index] == ["a", "k"]


def test_bins_and_sparse_columns_of_pandas_are_ordinary_columns():
    frame = pd.DataFrame(
        {"bin": pd.cut([1, 5, 99], [0, 2, 9]), "s": pd.arrays.SparseArray([0, 3, 0])}
    )
    assert typed_table(frame)[0].to_pydict() == {"bin": ["(0, 2]", "(2, 9]", None], "s": [0, 3, 0]}


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_lists_survive_in_memory(make):
    columns = {"tags": [["a", "b"], [], None], "ragged": [[1], [2, 3], []], "hot": ["[1, 0]"] * 3}
    expected = columns | {"ragged": [["1"], ["2", "3"], []], "hot": [[1, 0]] * 3}
    assert typed_table(make(columns))[0].to_pydict() == expected


@pytest.mark.parametrize(
    ("column", "facts"),
    [
        ([1.5, np.nan], {"first_missing": 2}),
        (["cat", ""], {"first_missing": 2}),
        ([[0.5, 1], [None, 1]], {"first_missing": 2, "width": 2}),
        ([None, [0.5, 1], [np.inf, 1]], {"first_missing": 1, "first_infinite": 3}),
        (["0.5", "inf"], {"first_infinite": 2, "not_numbers": None}),
        ([[0.5], [0.5, 1]], {"type": "list", "width": None}),
        ([[[1]]], {"type": "other"}),
    ],
)
def test_a_fault_is_recorded_with_its_row(upload, column, facts):
    assert upload(parquet({"a": column})).columns[0].model_dump().items() >= facts.items()


def test_decimals_are_rounded_correctly(upload):
    written = [f"{cents / 100:.2f}" for cents in range(1, 500)]
    read = upload(parquet({"a": list(map(Decimal, written))}))
    assert columns_of(read)["a"] == list(map(float, written))


def test_an_empty_or_damaged_parquet_file_is_refused(upload):
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    content = parquet({"a": [0.5, 1.5]}, write_page_checksum=True, **plain)
    assert upload(content).rows == 2
    with refused("unreadable", "file", "checksum"):
        upload(content.replace(np.float64(1.5).tobytes(), bytes(8)))
    with refused("unreadable", "file", "no rows"):
        upload(parquet({"a": pa.array([], pa.float64())}))


def test_a_dictionary_counts_only_the_words_in_use_and_each_once(upload):
    column = pa.DictionaryArray.from_arrays([4, 3, 2, 3], ["Cat", "x" * 300, "dog", "cat", "dog"])
    read = upload(saved(lambda file: feather.write_feather(pa.table({"guess": column}), file)))
    assert read.columns[0].not_labels is None
    assert read.table["guess"].chunk(0).dictionary.to_pylist() == ["dog", "cat"]
    assert columns_of(read)["guess"] == ["dog", "cat", "dog", "cat"]


@pytest.mark.parametrize("as_csv", [True, False])
def test_text_that_starts_like_ids_may_repeat_later(upload, as_csv):
    words = [f"user{n % 2100}" for n in range(4200)]
    table = pd.DataFrame({"user": words, "score": 0.5})
    read = upload(table.to_csv(index=False) if as_csv else parquet(table))
    assert columns_of(read)["user"] == words


def test_an_empty_cell_in_a_sheet_of_one_column_is_a_missing_value(upload):
    content = workbook(a=[[], ["loss"], [0.5], [], [1], [None]])
    assert columns_of(upload(content)) == {"loss": [0.5, None, 1]}


def test_a_workbook_of_several_sheets_needs_one_named(upload):
    content = workbook(Old=SHEET[:2], Results=SHEET)
    for unclear in (None, 1):
        with refused("ambiguous", "sheet", "'Old', 'Results'"):
            upload(content, sheet=unclear)
    with refused("unknown_name", "sheet"):
        upload(content, sheet="New")
    for sheet in ("results", 2):
        assert columns_of(read := upload(content, sheet=sheet)) == COLUMNS
        assert (read.reading.sheet, read.reading.sheets) == ("Results", ["Old", "Results"])


def with_formulas(file):
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([["a", "loss"], [0.5, "=A2*2"], [0.25, "=A3*2"]]):
            sheet.write_row(place, 0, row)
        sheet.write_formula("B2", "=A2*2", value=1)


def as_excel_saves_it(content):
    """Once it has worked out the formulas, Excel drops the request to do so."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    return zipped(
        **{name: part.replace(b'fullCalcOnLoad="1"', b"") for name, part in parts.items()}
    )


def test_a_formula_counts_only_once_it_was_calculated(upload):
    unvalued = workbook(a=[["a", "loss"], [0.5, 1], ["=1+1", "=A3*2"]])
    for content in (saved(with_formulas), unvalued, as_excel_saves_it(unvalued)):
        loss = info_of(read := upload(content), "loss")
        assert read.rows == 2
        assert "never calculated" in loss.not_numbers == loss.not_labels
    assert columns_of(upload(saved(with_formulas)))["a"] == [0.5, 0.25]
    assert columns_of(upload(as_excel_saves_it(saved(with_formulas))))["loss"] == [1, 0]


def test_an_error_in_a_cell_is_no_class(upload):
    read = upload(workbook(a=[["label"], ["cat"], ["#VALUE!"], ["dog"]]))
    assert "'#VALUE!' in row 3" in read.columns[0].not_labels


def test_arff_may_have_any_line_ends_and_padding(upload):
    content = FORMATS["ARFF"]().replace("\n", "\r").replace(",", " , ")
    assert columns_of(upload(content)) == COLUMNS


@pytest.mark.parametrize("row", ["0,5,1,true,a", "1,1,true,c", "1,1,true,'a"])
def test_a_row_of_arff_must_fit_the_attributes(upload, row):
    with refused("unreadable", "file", "row 11"):
        upload(FORMATS["ARFF"]() + row)


def test_arff_may_quote_and_escape_any_value(upload):
    content = r"""@relation r
        @attribute 'the kind' {plain,'a, b','it\'s',"bär",'?'}
        @attribute note string
        @data
        plain,x % a comment
        'a, b','50\% \\ \nb'
        'it\'s',NA
        "bär",?
        '?',y"""
    assert columns_of(upload(content)) == {
        "the kind": ["plain", "a, b", "it's", "bär", "?"],
        "note": ["x", "50% \\ \nb", "NA", None, "y"],
    }


def test_json_records_may_differ_in_their_keys_and_types(upload):
    read = upload('{"a": 1, "b": {"c": {"e": 2}}}\n\n{"a": "x", "b": "none", "d": [0.5, 1]}\n')
    assert columns_of(read) == {
        "a": ["1", "x"],
        "b.c.e": [2, None],
        "b": [None, "none"],
        "d": [None, [0.5, 1]],
    }
    with refused("unreadable", "file", "row 2"):
        upload('{"a": 1}\n{"a": \n{"a": 3}\n')
    with refused("unreadable", "file", "not valid JSON"):
        upload('// saved in May\n{"a": 1}\n')


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([[1, 2], [3, 4]], {"0": [[1, 2], [3, 4]]}),
        ({"loss": [0.5, 1]}, {"loss": [0.5, 1]}),
        ({"0": 0.5, "1": 1}, {"0": [0.5, 1]}),
        ({"run": {"rows": [{"a": 1}, {"a": 2}], "seed": 3}}, {"a": [1, 2]}),
    ],
)
def test_small_json_layouts(upload, content, expected):
    assert columns_of(upload(json.dumps(content))) == expected


@pytest.mark.parametrize("orient", ["index", "columns"])
def test_objects_within_an_object_are_never_transposed(upload, orient):
    frame = pd.DataFrame({"a": [0.5, 1.5, 2], "b": [1, 0, 1]}, ["p", "q", "r"])
    expected = {"index": ["p", "q", "r"], **frame.to_dict("list")}
    with refused("ambiguous", "orient"):
        upload(frame.to_json(orient=orient))
    assert columns_of(upload(frame.to_json(orient=orient), orient=orient)) == expected
    mixed = frame.assign(k="cat").to_json(orient=orient)
    assert columns_of(upload(mixed)) == expected | {"k": ["cat"] * 3}


def test_a_list_of_records_is_reached_by_position(upload):
    lines = [{"choices": [{"message": {"text": "a"}}, {"n": 2}]}, {"choices": [{"n": 1}]}]
    table = columns_of(upload("\n".join(map(json.dumps, lines))))
    assert table["choices.0.message.text"] == ["a", None]
    assert (table["choices.0.n"], table["choices.1.n"]) == ([None, 1], [2, None])


def test_the_rows_of_a_json_object_are_never_guessed(upload):
    columns = {"label": [1, 0, 1], "guess": [1, 1, 1]}
    assert columns_of(upload(json.dumps({"run": "May", **columns}))) == columns
    with refused("ambiguous", "file", "label", "models"):
        upload(json.dumps(columns | {"models": [{"label": 1, "guess": 1}]}))
    with refused("ambiguous", "file", "train", "held.test"):
        upload(json.dumps({"train": [{"loss": 0}], "held": {"test": [{"loss": 1}]}}))
