"""Files that lie, burst or are damaged end in a refusal, in little memory."""

import gzip
import io
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import format as npy
from scipy import sparse
from scipy.io import mmwrite, savemat

from genbound.errors import InvalidInput, TooLarge
from genbound.files import ReadLimits
from tests.files.samples import (
    CLEAN,
    EUROPEAN,
    FORMATS,
    LIBSVM,
    MATRIX,
    parquet,
    saved,
    workbook,
    zipped,
)

MB = 1 << 20
LIMITS = ReadLimits(unpacked_bytes=32 * MB, array_bytes=24 * MB)
LONG_AND_SHORT = ["a" * 1000, *map(str, range(1099))]


def lying_npy():
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)})
    return header.getvalue() + bytes(8)


BOMBS = {
    "gzip": lambda: gzip.compress(bytes(MB)) * 4000,
    "zip": lambda: zipped(a=bytes(33 * MB)),
    "npz": lambda: saved(np.savez_compressed, x=np.zeros(25 * MB, np.uint8)),
    "npy header": lying_npy,
    "npy header in an npz": lambda: zipped(**{"x.npy": lying_npy()}),
    "sparse shape": lambda: saved(sparse.save_npz, sparse.coo_array((10**10, 2))),
    "table": lambda: gzip.compress(b"5,0,0,0\n" * MB),
    "one line": lambda: gzip.compress(b"0," * 5 * MB),
    "columns": lambda: "0," * 200_000,
    "LIBSVM": lambda: gzip.compress(b"1 1:1\n" * 2 * MB),
    "Parquet": lambda: parquet({"a": np.zeros(4 * MB, np.int8)}),
    "Parquet text": lambda: parquet(
        {"a": pa.DictionaryArray.from_arrays([0] * 40_000, ["a" * 1000])}
    ),
    "Feather": lambda: saved(pd.DataFrame({"a": ["a" * 26 * MB]}).to_feather),
    "Parquet ids": lambda: parquet(
        {"a": pa.DictionaryArray.from_arrays([*range(1100), *[0] * 40_000], LONG_AND_SHORT)},
        store_schema=False,
    ),
    "Parquet deltas": lambda: parquet(
        {"a": ["a" * 1000] * 30_000}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "Feather views": lambda: saved(pl.DataFrame({"a": ["a" * 1000]})[[0] * 40_000].write_ipc),
    "JSON": lambda: gzip.compress(b'{"a":1}\n' * MB),
    "JSON keys": lambda: "".join(f'{{"k{i}":1}}\n' for i in range(3000)),
    "ARFF": lambda: "@relation r\n@attribute a {b,c}\n@data\n" + "b\n" * MB,
    "Excel": lambda: workbook(a=[{16000: 1}, *[[1]] * 300]),
    "Matrix Market": lambda: "%%MatrixMarket matrix array real general\n99999 99999\n1\n",
    "MATLAB": lambda: saved(savemat, {"a": np.zeros(25 * MB, np.uint8)}, do_compression=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_before_it_is_held(upload, name):
    content = BOMBS[name]()
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput if "header" in name else TooLarge):
            upload(content, LIMITS)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < LIMITS.array_bytes


def test_a_table_at_the_limit_passes(upload):
    content = "5,0,0,0\n\n" * 1000
    assert upload(content, ReadLimits(9000, 32_000), label=0).table.shape == (1000, 4)
    for limits in (ReadLimits(8999, 32_000), ReadLimits(9000, 31_999)):
        with pytest.raises(TooLarge):
            upload(content, limits, label=0)


BINARY = [
    saved(np.save, MATRIX),
    saved(np.savez_compressed, x=MATRIX),
    saved(sparse.save_npz, sparse.csr_array(MATRIX), compressed=False),
    parquet({"a": [0.5, 1.5], "label": ["cat", "dog"]}),
    gzip.compress(CLEAN.encode(), mtime=0),
    saved(mmwrite, sparse.coo_array(MATRIX)),
    saved(savemat, {"a": MATRIX}, do_compression=True),
    FORMATS["Feather"](),
    FORMATS["ARFF"]().encode(),
]


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(BINARY), st.integers(0, 2000), st.binary(max_size=4), st.integers(0, 4))
def test_damaged_bytes_give_arrays_or_a_refusal(upload, content, at, new, removed):
    at %= len(content)
    with suppress(InvalidInput, TooLarge):
        assert upload(content[:at] + new + content[at + removed :], LIMITS).size


PIECES = [*',;\t "\n#:.-e\0\x0c\xa0\u2028é²', "\r", "0", "1", "2.5", "1e308", "NA", "label", "id"]
OPTIONS = {
    "label": st.sampled_from(["none", "0", "-1", "label"]),
    "header": st.booleans(),
    "delimiter": st.sampled_from(",; #"),
    "decimal": st.sampled_from(".,"),
    "thousands": st.sampled_from(",. "),
    "skip_rows": st.integers(0, 2),
    "skip_footer": st.integers(0, 2),
    "drop": st.sampled_from(["0", "0,1"]),
}


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.sampled_from(["", CLEAN, EUROPEAN, LIBSVM]),
    st.integers(0, 170),
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
    st.lists(st.sampled_from(list(OPTIONS)), max_size=3).flatmap(
        lambda names: st.fixed_dictionaries({name: OPTIONS[name] for name in names})
    ),
)
def test_any_text_is_read_or_gets_a_refusal_with_its_own_cause(upload, text, at, new, options):
    try:
        upload(text[:at] + new + text[at:], LIMITS, **options)
        cause = None
    except (InvalidInput, TooLarge) as error:
        cause = error.__cause__
    assert cause is None


def test_importing_the_package_loads_no_reader():
    code = "import sys, genbound.files, genbound.plotting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "genbound.files.reader" in loaded
    assert not {"pyarrow", "matplotlib", "sklearn"} & set(loaded)
