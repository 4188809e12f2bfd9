import io
import json
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from genbound.files import parquet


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


def test_batches_and_row_groups_are_joined_in_order(upload, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 20)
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
        ({"a": [0.5, None]}, "row 2, column 'a': the value is missing"),
        ({"a": [0.5, 1.5], "b": [1.5, np.nan]}, "row 2, column 'b': the value is NaN"),
        ({"a": [[0.5], [0.5, 1]]}, "row 2, column 'a': the list has 2 values"),
        ({"a": [[0.5, 1], [None, 1]]}, "row 2, column 'a': the value is missing"),
        ({"a": [0.5], "kind": ["cat"]}, "'kind' holds string.*`label=kind`"),
        ({"a": [0.5, 1], "label": ["cat", None]}, "row 2, column 'label'.*missing"),
        ({"a": [0.5, 1], "label": [1, np.nan]}, "row 2, column 'label'.*missing"),
        ({"a": [0.5], "label": [[1]]}, "labels are numbers or text"),
        ({"user_id": [5, 9], "a": [[0.5, 1]] * 2}, "`drop=user_id`"),
        ({"a": [[0.5, 1.5]] * 3, "digit": [1, 0, 1]}, "'digit' repeats whole numbers"),
        ({"a": pa.array([], pa.float64())}, "has no rows"),
    ],
)
def test_a_fault_is_named_with_its_place(refusal, columns, message):
    assert re.search(message, refusal(saved(columns)))
