import bz2
import io
import re

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from genbound.errors import TooLarge
from genbound.files import libsvm
from tests.files.samples import LIBSVM as CLEAN
from tests.refusals import refused

X = [[0.5, 0, -2], [0, 0.001, 0], [0, 0, 0], [4, 5, 6]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", " \r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", "\n\n  "),
        "# made at 12:30\n" + CLEAN.replace("\n", " # 7:7\n"),
        re.sub(r"(?m)^(..)", r"\1 qid:3", CLEAN),
        CLEAN.replace("1:4 2:5 3:6", "3:6 1:4 2:5"),
        CLEAN.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:"),
        bz2.compress(CLEAN.encode()),
    ],
    ids=range(10),
)
def test_a_file_as_people_save_it_gives_the_clean_arrays(upload, content):
    read = upload(content)
    assert read.reading.format == "libsvm"
    assert read.arrays["x"].toarray().tolist() == X
    assert read.arrays["y"].tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize("zero_based", [True, False])
def test_it_agrees_with_scikit_learn_across_blocks(upload, monkeypatch, zero_based):
    monkeypatch.setattr(libsvm, "_BLOCK", 300)
    rng, saved = np.random.default_rng(0), io.BytesIO()
    x = random_array((200, 30), density=0.1, rng=rng).toarray()
    dump_svmlight_file(x, rng.normal(size=200), saved, zero_based=zero_based)
    expected, y = load_svmlight_file(io.BytesIO(saved.getvalue()))
    read = upload(saved.getvalue())
    assert read.reading.first_index == (not zero_based)
    assert np.array_equal(read.arrays["x"].toarray(), expected.toarray())
    assert np.array_equal(read.arrays["y"], y)


def test_options_set_the_columns_and_the_labels(upload):
    read = upload("cat 1:5\ndog 2:6\n", features=4, first_index=0).arrays
    assert read["x"].toarray().tolist() == [[0, 5, 0, 0], [0, 0, 6, 0]]
    assert read["y"].tolist() == ["cat", "dog"]
    assert list(upload("1:5 2:1\n2:6\n", label="none").arrays) == ["x"]


def test_times_of_day_in_a_table_are_not_pairs(upload):
    read = upload("at,a,b\n12:30,0.5,1.5\n12:45,2.5,3.5\n", drop="at")
    assert read.table.to_pydict() == {"a": [0.5, 2.5], "b": [1.5, 3.5]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1:2 1:3", "row 6 has the index 1 twice"),
        ("1 1:nan", "row 6: '1:nan'"),
        ("1 1:0,5", "row 6: '1:0,5'"),
        ("1 -1:5", "row 6: '-1:5'"),
        ("1 0x2:5", "row 6: '0x2:5'"),
        ("1 1:2 3", "row 6: '3'"),
        ("1 1:2:3", "row 6: '1:2:3'"),
        ("1 2:", "row 6: '2:'"),
        ("2:5 3:1", "row 6 has no label"),
        ("1,2 3:1", "row 6 has several labels"),
        ("NA 1:1", "row 6"),
    ],
)
def test_a_fault_is_named_with_its_row(upload, row, message):
    with refused("unreadable", "file", message):
        upload(f"{CLEAN}\n{row}\n")


@pytest.mark.parametrize(
    ("row", "option", "value"),
    [("1 9:1", "features", 5), ("1 0:1", "first_index", 1), ("", "drop", 0)],
)
def test_an_option_that_does_not_fit_is_refused(upload, row, option, value):
    with refused("conflict", option):
        upload(f"{CLEAN}\n{row}\n", **{option: value})


@pytest.mark.parametrize("index", [2**31 - 1, 2**31, 10**30])
def test_a_huge_index_is_refused(upload, index):
    with pytest.raises(TooLarge, match="row 5"):
        upload(f"{CLEAN}1 {index}:1\n")
