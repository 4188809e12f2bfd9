import gzip
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite, savemat

from tests.files.samples import MATRIX, saved, zipped
from tests.refusals import refused


@pytest.mark.parametrize("values", [MATRIX, MATRIX.T, MATRIX.astype(">f4"), MATRIX > 0])
def test_an_npy_file_is_x(upload, values):
    content = saved(np.save, values)
    assert np.array_equal(upload(content).arrays["x"], values)
    assert np.array_equal(upload(gzip.compress(content), label="none").arrays["x"], values)


def test_a_column_of_an_npy_file_can_be_the_labels(upload):
    read = upload(saved(np.save, MATRIX), label=-1, drop=1).arrays
    assert (read["x"].tolist(), read["y"].tolist()) == ([[1.5], [0]], [3, 7])
    with refused("wrong_shape", "label"):
        upload(saved(np.save, MATRIX[0]), label=0)


def test_npy_files_zipped_on_a_mac_are_arrays_by_name(upload):
    members = {"run/x.npy": saved(np.save, MATRIX), "run/y.npy": saved(np.save, [0, 1])}
    read = upload(zipped(**members, **{"__MACOSX/run/._x.npy": "?", "run/.DS_Store": "?"}))
    assert (read.arrays["x"].tolist(), read.arrays["y"].tolist()) == (MATRIX.tolist(), [0, 1])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_file_keeps_its_names(upload, save):
    read = upload(saved(save, X=MATRIX, y=np.array([b"a", b"b"]), weights=[1, 2]))
    arrays = {name: values.tolist() for name, values in read.arrays.items()}
    assert arrays == {"x": MATRIX.tolist(), "y": ["a", "b"], "weights": [1, 2]}
    assert read.reading.notes == ["The array `X` is named `x`."]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_a_sparse_npz_file_stays_sparse(upload, layout):
    x = upload(saved(sparse.save_npz, sparse.csr_array(MATRIX).asformat(layout))).arrays["x"]
    assert isinstance(x, sparse.csr_array)
    assert np.array_equal(x.toarray(), MATRIX)


@pytest.mark.parametrize(("indices", "indptr"), [([0, 9], [0, 1, 2]), ([0, 1], [0, 9, 2])])
def test_sparse_indices_out_of_bounds_are_refused(upload, indices, indptr):
    parts = {"format": "csc", "shape": (2, 2), "data": [1, 1], "indices": indices}
    with refused("unreadable", "file", "damaged"):
        upload(saved(np.savez, **parts, indptr=indptr))


def test_pickles_are_refused_without_being_loaded(upload, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    objects = np.array([Marker()])
    for content in (pickle.dumps(objects), saved(np.save, objects), saved(np.savez, x=objects)):
        with refused("unsupported", "file", "pickle"):
            upload(content)
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("content", "fact"),
    [
        (saved(np.save, MATRIX)[:-1], "truncated"),
        (saved(np.save, MATRIX) * 2, "saved to twice"),
        (saved(np.save, MATRIX[:0]), "is empty"),
        (saved(np.save, MATRIX * 1j), "complex128"),
        (saved(np.savez), "0 arrays"),
        (saved(np.savez, **{"a b": MATRIX}), "'a b'"),
        ("%%MatrixMarket matrix array real symmetric\n3 3\n1\n2\n3\n4\n", "4 of its 6"),
        ("%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n", "2 of its 3"),
        ("%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n1 1 1\n", "truncated"),
    ],
    ids=range(9),
)
def test_a_fault_is_named(upload, content, fact):
    with refused("unreadable", "file", fact):
        upload(content)


@pytest.mark.parametrize(("option", "value"), [("delimiter", ";"), ("label", "0"), ("label", "y")])
def test_an_option_that_does_not_apply_is_refused(upload, option, value):
    with refused("conflict", option):
        upload(saved(np.savez, x=MATRIX), **{option: value})


@pytest.mark.parametrize(
    "values",
    [MATRIX, MATRIX.T @ MATRIX, sparse.coo_array(MATRIX), sparse.coo_array(MATRIX.T @ MATRIX)],
)
def test_a_matrix_market_file_is_x(upload, values):
    x = upload(saved(mmwrite, values).rstrip()).arrays["x"]
    assert sparse.issparse(x) == sparse.issparse(values)
    assert np.array_equal(sparse.coo_array(x).toarray(), sparse.coo_array(values).toarray())


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_file_keeps_its_variables(upload, compressed):
    variables = {
        "X": MATRIX,
        "y": np.array(["cat", "horse"], object),
        "params": {"D": sparse.csc_array(MATRIX), "weights": [1.5, 2]},
        "spectrum": MATRIX * 1j,
    }
    read = upload(saved(savemat, variables, do_compression=compressed))
    assert np.array_equal(read.arrays.pop("params.D").toarray(), MATRIX)
    arrays = {name: values.tolist() for name, values in read.arrays.items()}
    assert arrays == {"x": MATRIX.tolist(), "y": ["cat", "horse"], "params.weights": [1.5, 2]}
    assert "Left out 'spectrum'" in read.reading.notes[0]


@pytest.mark.parametrize(("kind", "value"), [("real", "1,5"), ("real", "1D+1"), ("integer", "1.5")])
def test_matrix_market_refuses_a_number_that_scipy_would_cut_short(upload, kind, value):
    content = f"%%MatrixMarket matrix coordinate {kind} general\n% May, 2.\n1 1 1\n1 1 {value}\n"
    with refused("unreadable", "file", "row 4"):
        upload(content)
