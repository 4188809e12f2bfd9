import csv
import io
import json
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array, load_npz

from genbound.files import write, writer
from tests.refusals import refused

READERS = {
    "json": json.load,
    "npy": np.load,
    "csv": lambda file: np.loadtxt(file, delimiter=",", ndmin=2),
    "npz": lambda file: load_npz(file).toarray(),
}
FLOATS = np.random.default_rng(0).normal(size=(23, 4)).clip(0) * [1, 1e-300, 1e30, 1]
MATRICES = {
    "float64": FLOATS,
    "float32": FLOATS.astype(np.float32),
    "Fortran order": np.asfortranarray(FLOATS),
    "uint8": np.arange(200, 246, dtype=np.uint8).reshape(23, 2),
    "sparse": csr_array(FLOATS),
    "all zero": csr_array((3, 2)),
}


def downloaded(values, format):
    return io.BytesIO(b"".join(write(values, format)))


@pytest.mark.parametrize("format", READERS)
@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("block_cells", [3, 20])
def test_a_download_holds_exactly_the_values(monkeypatch, name, format, block_cells):
    monkeypatch.setattr(writer, "_BLOCK_CELLS", block_cells)
    values = MATRICES[name]
    expected = values.toarray() if isinstance(values, csr_array) else values
    assert np.array_equal(READERS[format](downloaded(values, format)), expected)


@pytest.mark.parametrize("format", ["json", "npy"])
@pytest.mark.parametrize("values", [np.arange(24).reshape(2, 3, 4), np.array(["=a", 'é"', ""])])
def test_json_and_npy_keep_axes_and_text(monkeypatch, values, format):
    monkeypatch.setattr(writer, "_BLOCK_CELLS", 3)
    assert np.array_equal(READERS[format](downloaded(values, format)), values)


@pytest.mark.slow
@pytest.mark.parametrize("format", READERS)
@pytest.mark.parametrize("kind", [np.array, csr_array])
@pytest.mark.parametrize("shape", [(1, 125_000), (125_000, 1)])
def test_one_long_row_or_column_is_written_in_little_memory(monkeypatch, shape, kind, format):
    monkeypatch.setattr(writer, "_BLOCK_CELLS", writer._BLOCK_CELLS // 8)
    values = kind(np.full(shape, 0.5))
    tracemalloc.start()
    try:
        size = sum(map(len, write(values, format)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size >= 4 * 125_000
    assert peak < np.float64().itemsize * 125_000  # Not even one copy of the values.


def test_a_vector_is_a_column_in_csv_even_with_gaps():
    assert downloaded(np.array([1.5, np.nan, -np.inf]), "csv").read() == b"1.5\nnan\n-inf\n"


def test_labels_in_csv_are_not_formulas():
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "＝1", "-1+1"]
    harmless = ["cat", "-1", "+2.5", 'a,"b"\n=c', ""]
    text = downloaded(np.array(formulas + harmless), "csv").read().decode()
    cells = [cell for [cell] in csv.reader(io.StringIO(text))]
    assert cells == ["'" + label for label in formulas] + harmless


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (np.array([np.inf]), "json"),
        (np.zeros((2, 2, 2)), "csv"),
        (np.zeros(2), "npz"),
        (np.array(["a"]), "npz"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_the_first_block(values, format):
    with refused("unsupported", "format", "npy"):
        write(values, format)
