import bz2
import gzip
import lzma
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import genbound
from genbound.files import delimited
from tests.files.samples import (
    BODY,
    CLEAN,
    EUROPEAN,
    HEADER,
    ROWS,
    X,
    Y,
    columns_of,
    features_of,
    info_of,
    zipped,
)
from tests.refusals import refused


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def with_first_column(name, cells):
    lines = [f"{cell},{row}" for cell, row in zip(cells, ROWS, strict=True)]
    return "\n".join([name + HEADER, *lines, ""])


def assert_clean(read):
    label = read.reading.label or read.columns[-1].name
    assert features_of(read, label) == X
    assert columns_of(read)[label] == Y


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned with spaces": each_line(lambda line: "".join(f"{c:>9} " for c in line.split(","))),
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252 in a name": CLEAN.replace("height", "Höhe").encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n\n" + CLEAN.replace("dog\n", "dog\n\n  \n,,,\n") + ",,,\n",
    "title": "Animals, weighed in 2020\n\n" + CLEAN,
    "title from a spreadsheet": "Animals,,,\n,,,\n" + CLEAN,
    "title above semicolons": "Tiere, Stand 1.2.2020 12:30\n" + EUROPEAN,
    "title above spaces": "Weighed 2020\n" + CLEAN.replace(",", " "),
    "comments": "# exported 2020-01-01\n# rows: 6\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + EUROPEAN,
    "numpy's header": "# " + CLEAN,
    "numpy's header with spaces": "# " + CLEAN.replace(",", " "),
    "capitals": CLEAN.replace(HEADER, HEADER.upper()),
    "trailing delimiters": each_line(lambda line: line + ",,"),
    "trailing delimiters below the header": f"{HEADER}\n" + each_line(lambda r: r + ",", BODY),
    "trailing delimiters in some rows": CLEAN.replace("dog\n", "dog,\n"),
    "an empty first column": each_line(lambda line: "," + line),
    "padding": CLEAN.replace(",", "  ,  "),
    "quotes": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "padded quotes": re.sub(r"([^,\n]+)", r' "\1" ', CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "pandas index": with_first_column(",", range(6)),
    "shuffled pandas index": with_first_column(",", [41, 7, 19, 0, 3, 88]),
    "pandas index saved twice": with_first_column(",Unnamed: 0,", [f"{i},{i}" for i in range(6)]),
    "R's write.csv": with_first_column('"",', [f'"{i}"' for i in range(1, 7)]),
    "R's write.table": with_first_column("", [f'"{i}"' for i in (9, 2, 4, 8, 1, 5)]),
    "R's row names": with_first_column("", "abcdef").replace(",", " "),
    "features of one name": CLEAN.replace("height", "width"),
    "columns named by number": "0,1,2,label\n" + BODY,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip from a Mac": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x", "f/.DS_Store": "x"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_arrays(upload, name):
    for label in (None, "label", -1):
        assert_clean(upload(SAME[name], label=label))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
@pytest.mark.parametrize("repeats", [1, 200])
def test_a_table_without_a_header_keeps_its_first_row(upload, delimiter, repeats):
    text = each_line(lambda row: row.rpartition(",")[0].replace(",", delimiter), BODY)
    text = each_line(lambda row: delimiter.join([row] * repeats), text)
    expected = np.tile(X, repeats).tolist()
    assert features_of(upload(text)) == expected
    if delimiter in ";\t":
        assert features_of(upload(text.replace(".", ","))) == expected


GROUPED = CLEAN.replace("4646.5", '"4,646.5"').replace("54990.0", '"54,990.0"')
# The file, the code, field and facts of its refusal, and the options that give the clean arrays.
CURED = {
    "a row named total": (
        CLEAN + "1,2,3,Total\n",
        ("ambiguous", "skip_footer", "row 8"),
        {"skip_footer": 1},
    ),
    "a row of sums": (
        CLEAN + "7.125,18.126,70236.25,cat\n",
        ("ambiguous", "skip_footer", "row 8"),
        {"skip_footer": 1},
    ),
    "a row of means": (
        CLEAN + "1.19,3.02,11706.04,average\n",
        ("ambiguous", "skip_footer", "row 8"),
        {"skip_footer": 1},
    ),
    "a footer": (
        CLEAN + "\nSource: us\nPage 1\n",
        ("unreadable", "file", "row 9", "`skip_footer=2`"),
        {"skip_footer": 2},
    ),
    "units": (
        f"{HEADER}\ncm,cm,g,name\n{BODY}",
        ("ambiguous", "skip_rows", "'cm'", "`skip_rows=2`"),
        {"skip_rows": 2},
    ),
    "a title without a header": (
        "Animals\n" + BODY,
        ("ambiguous", "skip_rows", "`skip_rows=1`"),
        {"skip_rows": 1},
    ),
    "years as names": (
        "1990,2005,2010,label\n" + BODY,
        ("ambiguous", "header", "row 1"),
        {"header": True},
    ),
    "an unusual delimiter": (
        CLEAN.replace(",", "^"),
        ("ambiguous", "header", "`delimiter`"),
        {"delimiter": "^"},
    ),
}


@pytest.mark.parametrize("name", CURED)
def test_the_option_that_an_error_names_gives_the_clean_arrays(upload, name):
    content, refusal, options = CURED[name]
    with refused(*refusal):
        upload(content)
    assert_clean(upload(content, **options))


# The file, a column, its fault, what that must name, and the options that give the clean arrays.
CURED_COLUMNS = [
    (GROUPED, "mass", "not_numbers", "row 2.*`thousands=comma`", {"thousands": "comma"}),
    (
        EUROPEAN.replace("4646", "4.646"),
        "mass",
        "not_numbers",
        "row 2.*`thousands=point`",
        {"thousands": "point"},
    ),
    (
        EUROPEAN.replace("4646", "4\xa0646"),
        "mass",
        "not_numbers",
        "row 2.*`thousands=space`",
        {"thousands": "space"},
    ),
    (with_first_column("ID,", range(70, 82, 2)), "ID", "like_id", "an id", {"drop": "id"}),
    (with_first_column("", range(6)).partition("\n")[2], "0", "like_id", "counts", {"drop": 0}),
    (with_first_column(",", [0.5, 1.5, 2.5, 2.5, 1, 2]), "0", "like_id", "no name", {"drop": "0"}),
    (
        with_first_column('"a, b",', ["", "ok", "", "", "x", ""]),
        "a, b",
        "not_numbers",
        "'ok' in row 3",
        {"drop": "a, b"},
    ),
    (
        CLEAN.replace("1200.5,cat", "1200.5,Cat"),
        "label",
        "not_labels",
        "'Cat' in row 5.*`similar_labels=merge`",
        {"similar_labels": "merge"},
    ),
]


@pytest.mark.parametrize(
    ("content", "name", "fault", "facts", "options"), CURED_COLUMNS, ids=range(len(CURED_COLUMNS))
)
def test_an_option_cures_the_fault_of_a_column(upload, content, name, fault, facts, options):
    assert re.search(facts, getattr(info_of(upload(content), name), fault))
    assert_clean(upload(content, **options))


FAULTY_COLUMNS = [
    (CLEAN.replace("8.25", ""), {}, "height", "first_missing", "3"),
    (CLEAN.replace("8.25", "NA"), {}, "height", "first_missing", "3"),
    (CLEAN.replace("8.25", "1e999"), {}, "height", "first_infinite", "3"),
    (CLEAN.replace("8.25", "1_0"), {}, "height", "not_numbers", "'1_0' in row 3"),
    (CLEAN.replace("8.25", "0x10"), {}, "height", "not_numbers", "'0x10' in row 3"),
    (CLEAN.replace("0.125,-2.5,4646.5", ",,"), {}, "width", "first_missing", "2"),
    (CLEAN.replace("54990.0,dog", "54990.0,"), {}, "label", "first_missing", "3"),
    (CLEAN.replace("dog", "d" * 300), {}, "label", "not_labels", "row 3"),
    (
        "# a\n" + CLEAN.replace("0.125,-2.5,4646.5", ",,"),
        {"skip_rows": 0},
        "mass",
        "first_missing",
        "3",
    ),
    (CLEAN, {"header": False}, "0", "not_numbers", "'width' in row 1"),
    (EUROPEAN, {"decimal": "."}, "width", "not_numbers", "`decimal=,`"),
    (EUROPEAN.replace("8,25", "8.25"), {}, "height", "not_numbers", "'8.25' in row 3"),
    ("a;b\n1.234;0,5\n7.500;0,5\n", {"decimal": ","}, "a", "not_numbers", "`thousands=point`"),
    (BODY.replace("0.125", "NA"), {}, "0", "first_missing", "1"),
    ("#N/A\n0.5\n1\n", {}, "0", "first_missing", "1"),
    ("#DIV/0!\n0.5\n1\n", {}, "0", "not_numbers", "'#DIV/0!' in row 1"),
    ("a\tb\n" + "0,5\t5\xa0669,88\n" * 3, {}, "b", "not_numbers", "`thousands=space`"),
    ('loss\n0.5\n""\n0.25\n', {}, "loss", "first_missing", "3"),
    ("a,label\n0.5,cat\n0.2,NA\n", {}, "label", "first_missing", "3"),
    ("a,label\n0.5,AD\n0.2,NA\n0.1,CN\n", {}, "label", "first_missing", "3"),
    ("a,label\n0.5,1:yes\n0.2,1:?\n", {}, "label", "first_missing", "3"),
    ("a,label\n0.5,1\n0.2,#DIV/0!\n", {}, "label", "not_labels", "'#DIV/0!' in row 3"),
    ("a,label\n0.5,cat\n0.2,#VALUE!\n", {}, "label", "not_labels", "'#VALUE!' in row 3"),
    ("a,label\n0.5,1\n0.2,NA\n", {}, "label", "first_missing", "3"),
    (CLEAN.replace("dog", "bär").encode("cp1252"), {}, "label", "not_labels", "`encoding`"),
]


@pytest.mark.parametrize(
    ("content", "options", "name", "fault", "fact"), FAULTY_COLUMNS, ids=range(len(FAULTY_COLUMNS))
)
def test_the_fault_of_a_column_is_named_with_its_row(upload, content, options, name, fault, fact):
    assert fact in str(getattr(info_of(upload(content, **options), name), fault))


UNREADABLE, UNSURE = ("unreadable", "file"), ("ambiguous", "header", "row 1")
REFUSED = [
    (CLEAN.replace("8.25", "8,25"), {}, *UNREADABLE, "row 3 has 5 cells"),
    (CLEAN.replace("8.25,", ""), {}, *UNREADABLE, "row 3 has 3 cells"),
    (CLEAN + "1,2,3,cat,5\n", {}, *UNREADABLE, "row 8 has 5 cells"),
    (CLEAN + CLEAN, {}, *UNREADABLE, "row 8 repeats the header"),
    ("label,guess\ncat,dog\n" * 2, {}, *UNREADABLE, "row 3 repeats the header"),
    (CLEAN.replace("54990.0,dog", '54990.0,"dog'), {}, *UNREADABLE, "row 3", "quote"),
    (CLEAN.replace("dog", '"dog'), {}, *UNREADABLE, "row 3", "quote"),
    (CLEAN.replace("mass", "label"), {"label": "label"}, "ambiguous", "label", "-2", "-1"),
    (CLEAN, {"label": "kind"}, "unknown_name", "label", "'kind'", "'width'"),
    (CLEAN, {"label": 4}, "unknown_name", "label", "0 to 3"),
    (CLEAN, {"drop": "label", "label": 3}, "conflict", "drop"),
    (CLEAN, {"features": 3}, "conflict", "features"),
    (CLEAN, {"skip_rows": 9}, "out_of_range", "skip_rows"),
    (CLEAN, {"skip_footer": 9}, "out_of_range", "skip_footer"),
    (CLEAN, {"encoding": "utf-16"}, "conflict", "encoding"),
    (CLEAN, {"encoding": "zlib"}, "wrong_type", "encoding"),
    ("1,2\n3,4\n5,6,7\n8,9,1\n2,3,4\n", {}, *UNREADABLE, "row 1"),
    (with_first_column("", [3, 9, 4, 7, 1, 2]), {}, *UNREADABLE, "4 columns", "row 2 has 5"),
    (with_first_column(",", range(6)), {"label": 3}, "ambiguous", "label", "a row index"),
    ("label,0,1\n1,0.5,0.7\n", {"label": 0}, "ambiguous", "label"),
    ("a;b\n1,234;5\n7,500;6\n", {}, "ambiguous", "decimal", "row 2", "`thousands=comma`"),
    ("a;b\n1.234;5\n7.500;6\n", {}, "ambiguous", "decimal", "row 2", "`thousands=point`"),
    (BODY.replace("0.125", "O.125"), {"label": -1}, *UNSURE),
    ("name,2019,2020\na,1.5,2.5\nb,0.5,3.5\n", {}, *UNSURE),
    ("0\n1\n0\n1\n", {}, *UNSURE),
    # A Series that Excel saved again, and losses that Python wrote with max(0, …).
    ("0\n0.5\n1\n0\n", {}, *UNSURE),
    ("0\n0.5\n1.0\n", {}, *UNSURE),
    ("#love,odd\n" + "hi,no\nho,yes\n" * 9, {}, *UNSURE),
    ("0,1\n1,0\n0,0\n", {}, *UNSURE),
    ("p.png,fox\n" + "q.png,dog\nr.png,cat\n" * 50, {}, *UNSURE),
    ("0,1,2\n0.5,0.1,7\n", {}, *UNSURE),
    ("0\n0.5\n0.7\n", {}, *UNSURE),
    ("400,402,404\n7,3,9\n", {}, *UNSURE),
    ("10,20,50\n" + "0.5,0.1,0.3\n" * 5, {}, *UNSURE),
    (
        "id,loss\n" + "".join(f"r{n},0.{n}\n" for n in range(9)) + "ALL,0.7\n",
        {},
        "ambiguous",
        "skip_footer",
    ),
    ("score\n1,5\n2,25\n", {}, *UNREADABLE, "`delimiter`"),
    (HEADER, {}, *UNREADABLE, "no rows below row 1"),
    ("", {}, *UNREADABLE, "empty"),
    (" \n\n", {}, *UNREADABLE, "empty"),
    (zipped(mimetype="", content=""), {}, "unsupported", "file", ".ods"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "unsupported", "file", ".xls"),
    (zipped(a=CLEAN, b=CLEAN), {}, *UNREADABLE, "2 files"),
    (gzip.compress(CLEAN.encode())[:-9], {}, *UNREADABLE, "truncated"),
    (np.random.default_rng(0).bytes(999), {}, *UNREADABLE, "`encoding`"),
]


@pytest.mark.parametrize("case", REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_names_its_cause(upload, case):
    content, options, *refusal = case
    with refused(*refusal):
        upload(content, **options)


def test_the_answer_shows_how_the_file_was_read(upload):
    text = "Tiere\n" + with_first_column(",", range(6)).replace(",", ";").replace(".", ",")
    reading = upload(gzip.compress(text.encode("utf-16")), drop="HEIGHT").reading
    assert reading.model_dump(exclude={"notes"}, exclude_none=True) == {
        "format": "table",
        "compression": "gzip",
        "encoding": "utf-16",
        "delimiter": ";",
        "decimal": ",",
        "header": True,
        "skip_rows": 1,
        "skip_footer": 0,
        "dropped": ["0", "height"],
    }
    assert all(word in " ".join(reading.notes) for word in ("'Tiere'", "a row index"))


def test_an_empty_last_column_is_reported(upload):
    assert "end in a delimiter" in upload("0.5,1,\n0.7,0,\n", label=-1).reading.notes[0]


@pytest.mark.parametrize(("saved", "given"), [("utf-16", "utf-16"), ("utf-8-sig", "UTF8")])
def test_naming_the_encoding_of_a_marked_file_does_no_harm(upload, saved, given):
    assert_clean(upload(SAME["R's write.csv"].encode(saved), encoding=given))


def test_labels_in_another_encoding_need_its_name(upload):
    content = CLEAN.replace("dog", "bär").encode("cp1252")
    assert columns_of(upload(content, encoding="cp1252"))["label"][1] == "bär"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["+1", "-1.0", " 2e0"], [1, -1, 2]),
        (["0.5", "1", "2"], [0.5, 1.0, 2.0]),
        (["7", "A", "7"], ["7", "A", "7"]),
        (["NA", "EMEA", "null"], ["NA", "EMEA", None]),
        (["250.1", "250.10", "3"], ["250.1", "250.10", "3"]),
        (['"01"', '"1"'], ["01", "1"]),
        (["007", "010"], ["007", "010"]),
        (["1000000000000000001.0", "5"], ["1000000000000000001.0", "5"]),
        (["None", "None"], ["None", "None"]),
        (["AML", "AML", "ALL"], ["AML", "AML", "ALL"]),
        (['"[1, 0]"', "[0. 1.]"], [[1.0, 0.0], [0.0, 1.0]]),
        (["[1 2]", "[]", ""], [["1", "2"], [], None]),
        (["\"['a', 'b']\"", "['c' 'd']", "[]"], [["a", "b"], ["c", "d"], []]),
        (["[CLS]", "[SEP]"], ["[CLS]", "[SEP]"]),
        (["NA", "EU", "NA"], ["NA", "EU", "NA"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (['"a, ""b"""', '"c\nd"', '5" disk'], ['a, "b"', "c\nd", '5" disk']),
        (["e\u0301", "é "], ["é", "é"]),
    ],
)
def test_labels_keep_their_meaning(upload, cells, labels):
    read = upload("a,label\n" + "".join(f"0.{n}7,{cell}\n" for n, cell in enumerate(cells)))
    assert repr(columns_of(read)["label"]) == repr(labels)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,b\n0.5,1.5\n2.5,4\n", {}, {"x": [[0.5, 1.5], [2.5, 4]]}),
        ("a,b\nTRUE,0.5\nfalse,4\n", {}, {"x": [[1, 0.5], [0, 4]]}),
        (",0,1\n0,0.5,3\n1,0.7,4\n", {"label": 1}, {"x": [[0.5], [0.7]], "y": [3, 4]}),
        (",k,a\n0,5,0.5\n1,6,0.7\n", {"label": 0}, {"x": [[0.5], [0.7]], "y": [5, 6]}),
        (",k,a\n0,5,0.5\n1,6,0.7\n", {"label": 1, "drop": 0}, {"x": [[0.5], [0.7]], "y": [5, 6]}),
        ("id,a\n7,0.5\n9,0.7\n", {"keep": "id"}, {"x": [[7, 0.5], [9, 0.7]]}),
        ("1,0\n0,1\n0,0\n", {"label": "None"}, {"x": [[1, 0], [0, 1], [0, 0]]}),
        ("x,y\n0.5,1.5\n0.2,2.5\n", {}, {"x": [[0.5, 1.5], [0.2, 2.5]]}),
        ("height,age,weight\n1.5,30,60\n1.7,30,70\n", {}, {"x": [[1.5, 30, 60], [1.7, 30, 70]]}),
        ("1,2,3\n4,5,6\n", {"label": "none"}, {"x": [[1, 2, 3], [4, 5, 6]]}),
        ("0,1,2\n4,5,9\n", {"label": "none", "header": False}, {"x": [[0, 1, 2], [4, 5, 9]]}),
        ("0,1,2\n4,5,9\n", {"label": "none", "header": True}, {"x": [[4, 5, 9]]}),
        ("my score\n\n0.5\n0.7\n\n", {"label": "my score"}, {"y": [0.5, 0.7]}),
        ("a,label\n1,a\n5,A\n", {"similar_labels": "keep"}, {"x": [[1], [5]], "y": ["a", "A"]}),
        ("a,label\n1,x\n5,all\n", {"skip_footer": 0}, {"x": [[1], [5]], "y": ["x", "all"]}),
        ("1.5,2", {"label": "none", "drop": ""}, {"x": [[1.5, 2]]}),
        ("# by 2 of us\n1.5 2\n", {"label": 1}, {"x": [[1.5]], "y": [2]}),
    ],
)
def test_small_tables_are_read_as_meant(upload, content, options, expected):
    read = upload(content, **options)
    label = read.reading.label or ("label" if "y" in expected else None)
    assert features_of(read, label) == expected.get("x", [])
    assert columns_of(read).get(label) == expected.get("y")


def test_rows_and_their_numbers_survive_the_joins_of_blocks(upload, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 7)
    text = "Title\n" + CLEAN.replace("dog\n", '"dog\n"\n\n,,,\n') + BODY * 20
    assert features_of(upload(text), "label") == X * 21
    assert info_of(upload(text + "1,2,3,\n" + BODY), "label").first_missing == 135
    assert info_of(upload(text + "1,2,,cat\n" + BODY), "mass").first_missing == 135


def test_a_late_value_in_an_empty_column_is_not_dropped(upload):
    text = each_line(lambda line: "," + line, CLEAN + BODY * 400) + "5,1,2,3,cat\n"
    assert columns_of(upload(text))["0"][-2:] == [None, 5]


@pytest.mark.parametrize("late", ["01", '"01"', "+1", "1.0", "1e0", "0x1", "9007199254740993"])
def test_a_late_spelling_keeps_a_column_of_whole_numbers_as_text(upload, late):
    cells = ["1", "2"] * 400 + [late]
    read = upload("label\n" + "\n".join(cells))
    assert columns_of(read)["label"] == [cell.strip('"') for cell in cells]


def test_a_class_spelled_otherwise_in_the_next_column_stays_another_class(upload):
    read = upload("label,guess,k,j\n" + "250.1,250.10,1,1.0\n401.9,401.9,0,0.0\n" * 3)
    assert read.table[:1].to_pylist() == [{"label": "250.1", "guess": "250.10", "k": 1, "j": 1}]
    assert features_of(read)[0] == [250.1, 250.1, 1, 1]


def test_text_with_decimal_commas_gives_its_numbers_too(upload):
    read = upload("a;loss\n1;0,5\n1;0,50\n1;0,25\n")
    assert features_of(read) == [[1, 0.5], [1, 0.5], [1, 0.25]]


def test_the_option_na_says_whether_na_is_a_word(upload):
    content = "a,region\n0.5,NA\nNA,{}\n"
    assert columns_of(upload(content.format("Asia"), na="text")) == {
        "a": [0.5, None],
        "region": ["NA", "Asia"],
    }
    assert columns_of(upload(content.format("EU"), na="missing"))["region"] == [None, "EU"]


@pytest.mark.parametrize(
    ("first", "options", "in_doubt"),
    [
        ("fox,owl", {}, True),
        ("target,cat", {}, True),
        ("fox,owl", {"header": True}, False),
        ("label,model", {}, False),
    ],
)
def test_words_above_words_are_in_doubt_unless_something_shows_a_header(
    upload, first, options, in_doubt
):
    read = upload(first + "\n" + "cat,cat\ndog,dog\n" * 200, **options)
    assert [info.name_in_doubt for info in read.columns] == [in_doubt] * 2


def test_a_first_row_that_is_the_only_error_is_never_lost(upload):
    content = "fox,owl\n" + "cat,cat\ndog,dog\n" * 50
    columns = {"label": "0", "prediction": "1", "claims": ["error <= 0.5"]}
    with refused("ambiguous", "label", "fox", "header=false"):
        genbound.evaluate(upload(content), **columns)
    with refused("ambiguous", "header"):
        upload(content, label=0)
    with refused("ambiguous", "predictions", "fox"):
        alone = upload("fox\n" + "cat\ndog\n" * 50)
        genbound.certify(predictions={"dataset": alone}, labels=["cat", "dog"] * 50)
    [claim] = genbound.evaluate(upload(content, header=False), **columns).claims
    assert claim.estimate == pytest.approx(1 / 101)


def test_a_word_that_was_read_as_missing_is_named_with_its_option(upload):
    content = "label,guess,region\n" + "a,a,NA\nb,a,Asia\n" * 20
    with refused("missing_values", "group", "'NA'", "na=text"):
        genbound.evaluate(upload(content), label="label", prediction="guess", group="region")


@pytest.mark.slow
@settings(max_examples=40)
@given(
    arrays(float, (4, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ".")]),
    st.sampled_from(["", "−0"]),
)
def test_every_float_is_read_exactly_whether_or_not_all_cells_are_plain(
    upload, values, dialect, irregular
):
    delimiter, decimal = dialect
    rows = [["a", "b", "c"], *values.tolist(), [irregular or "0", 0, 0]]
    text = "\n".join(delimiter.join(map(str, row)) for row in rows).replace(".", decimal)
    x = features_of(upload(text, decimal=decimal, skip_footer=0, keep="a,b,c"))
    assert x[:-1] == values.tolist()


PETS = {"label": ["cat", "dog", "cat"], "prediction": ["cat", "cat", "dog"]}
PETS_CSV = "label,prediction\ncat,cat\ndog,cat\ncat,dog\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (PETS_CSV, PETS),
        ("Survey 2025\n\n" + PETS_CSV, PETS),
        ("Survey, May\n\n" + PETS_CSV, PETS),
        ("Survey 2025,\n,\n" + PETS_CSV, PETS),
        (PETS_CSV.replace(",", " "), PETS),
        (PETS_CSV.replace(",", ";"), PETS),
        (",label,prediction\n0,cat,cat\n1,dog,cat\n2,cat,dog\n", PETS),
        ("a,b\n" + "cat,cat\ndog,cat\n" * 4, {"a": ["cat", "dog"] * 4, "b": ["cat"] * 8}),
        ("a,b\nTrue,FALSE\nFalse,true\n", {"a": [True, False], "b": [False, True]}),
        ("Survey 2025\n\nsize,kind\n0.5,a\n1.5,b\n", {"size": [0.5, 1.5], "kind": ["a", "b"]}),
        (
            "p.png,cat\nq.png,dog\nr.png,cat\n",
            {"0": ["p.png", "q.png", "r.png"], "1": PETS["label"]},
        ),
        ("0\n1.0\n0.0\n", {"0": [1, 0]}),
        ("0,1\n3,1.0\n4,0.5\n", {"0": [3, 4], "1": [1, 0.5]}),
        ("# saved in May, by us\n" + PETS_CSV, PETS),
        ("# " + PETS_CSV, PETS),
        ("#" + PETS_CSV, PETS),
        ("#a,cat\n#b,dog\n#c,cat\n", {"0": ["#a", "#b", "#c"], "1": PETS["label"]}),
        ("0\ncat\ndog\ncat\n", {"0": PETS["label"]}),
        (",0\n0,0.5\n1,0.25\n", {"0": [0.5, 0.25]}),
        ('Report\n""\nloss\n0.5\n1\n', {"loss": [0.5, 1]}),
        ("sep=,\nloss\n0.5\n1\n", {"loss": [0.5, 1]}),
        (
            "a,label\n" + "row 5 6 9 of,x\n" * 3,
            {"a": ["row 5 6 9 of"] * 3, "label": ["x"] * 3},
        ),
        ("Survey 2025\nsize kind\n0.5 a\n1.5 b\n", {"size": [0.5, 1.5], "kind": ["a", "b"]}),
        (
            "a;b;p\nill;ill;0,9915\nfit;ill;0,5\n",
            {"a": ["ill", "fit"], "b": ["ill"] * 2, "p": [0.9915, 0.5]},
        ),
        (",a\nm1,0.5\nm2,1.5\n", {"index": ["m1", "m2"], "a": [0.5, 1.5]}),
        (f"{'n' * 300}a,{'n' * 300}b\n1,2\n", {"n" * 300 + "a": [1], "n" * 300 + "b": [2]}),
        ("0.5\n0\n1\n", {"0": [0.5, 0, 1]}),
        ("label\ntabby cat\ngreat dane\n", {"label": ["tabby cat", "great dane"]}),
        ("score,is_member\ninf,1\n-Inf,0\n", {"score": [np.inf, -np.inf], "is_member": [1, 0]}),
        ("in,out\n1,2\n3,4\n5,\n7,\n9,\n", {"in": [1, 3, 5, 7, 9], "out": [2, 4] + [None] * 3}),
        ("a,b\n?,x\n2,?\n3,y\n", {"a": [None, 2, 3], "b": ["x", None, "y"]}),
        (
            'id,text\n1,"a, b\nc"\n2,I have 2 cats\n',
            {"id": [1, 2], "text": ["a, b\nc", "I have 2 cats"]},
        ),
        ("id\ttext\n1\ta, b\n2\tc, d\n", {"id": [1, 2], "text": ["a, b", "c, d"]}),
        ("k\n" + "007\n" * 20 + "x7\n", {"k": ["007"] * 20 + ["x7"]}),
        ("index,a\n7,0.5\n3,1.5\n", {"index": [7, 3], "a": [0.5, 1.5]}),
    ],
)
def test_every_column_is_kept_with_no_option(upload, content, expected):
    assert columns_of(upload(content)) == expected


def test_columns_are_listed_with_their_types_and_gaps(upload):
    read = upload("id,score,ok,note\n1,0.5,True,\n2,?,False,fine\n3,NA,True,\n")
    assert read.rows == 3
    assert [(c.name, c.type, c.missing) for c in read.columns] == [
        ("id", "integer", 0),
        ("score", "number", 2),
        ("ok", "boolean", 0),
        ("note", "text", 2),
    ]


@pytest.mark.parametrize(
    ("rows", "thousands"),
    [
        ("1,234.5\t2,000,000\n3,456.25\t7,000,001\n", ","),
        ("1.234,5;2.000.000\n3.456,25;7.000.001\n", "."),
    ],
)
def test_marks_between_thousands_are_not_taken_for_the_delimiter(upload, rows, thousands):
    found = upload(rows * 4, thousands=thousands)
    assert features_of(found) == [[1234.5, 2_000_000], [3456.25, 7_000_001]] * 4


@pytest.mark.parametrize("mark", ";\t|")
def test_commas_in_words_and_numbers_do_not_outvote_the_headers_delimiter(upload, mark):
    content = "case;truth;guess;chance\n" + "case 1;a,b;c;0,61\ncase 2;c;c;0,5\n" * 10
    table = columns_of(upload(content.replace(";", mark)))
    assert (table["truth"][:2], table["chance"][:2]) == (["a,b", "c"], [0.61, 0.5])


def test_a_blank_line_in_a_table_of_one_column_is_not_passed_over(upload):
    with refused("ambiguous", "file", "row 4"):
        upload(pl.DataFrame({"loss": [0.5, 0.25, None, 0.75]}).write_csv())
    double_spaced = "loss\n\n" + "0.5\n\n" * 6
    assert columns_of(upload(double_spaced)) == {"loss": [0.5] * 6}


def test_a_leading_zero_in_only_one_column_makes_another_class(upload):
    content = "id,label,guess,flag\n" + "".join(f"{n:03},01,1,0\n1{n:02},7,7,5\n" for n in range(9))
    table = columns_of(upload(content))
    assert [table[name][:2] for name in ("label", "guess", "flag")] == [
        ["01", "7"],
        ["1", "7"],
        [0, 5],
    ]
