"""Reading files of about 100 MB, beside the bare reader of each format, and writing downloads."""

import gzip
import io
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy.sparse import csr_array, issparse
from sklearn.datasets import load_svmlight_file

from benchmarks.harness import Comparison, memory, raced
from genbound.data.arrays import Labels
from genbound.data.choosing import usual_arrays
from genbound.data.contents import Contents
from genbound.data.tables import Table
from genbound.files import ReadOptions, read, write

BareReader = Callable[[Path], Any]
WITH_PANDAS = """
import sys, pandas
from sklearn.metrics import classification_report, roc_auc_score
rows = pandas.read_csv(sys.argv[1])
# scikit-learn would take ten times as long on the labels as text.
label, prediction = (rows[name] == "fraud" for name in ("label", "prediction"))
classification_report(label, prediction)
print(roc_auc_score(label, rows.score))
"""


def processor_time(work: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    """The least processor time of `work`, which counts Arrow's threads too, and its answer."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        answer = work()
        times.append(time.process_time() - start)
    return min(times), answer


def upload(path: Path, label: str) -> Any:
    """The `x` and `y` that a request gets from the file."""
    contents = Contents.of(read(path, options=ReadOptions(label=label)))
    arrays = usual_arrays(contents.frame) if contents.frame else contents.arrays
    return {name: array.load() for name, array in arrays.items()}


def peak_growth(path: Path, label: str) -> tuple[int, int]:
    """How far reading raises a new process's resident memory, and how much of that is code."""
    before = psutil.Process().memory_info()
    upload(path, label)
    return round(
        1e6 * memory("VmHWM")
    ) - before.rss, psutil.Process().memory_info().shared - before.shared


def features(table: Any) -> Any:
    """All columns but the first as a matrix, which is what an upload must end in."""
    kept = table.select(range(1, table.num_columns))
    return np.concatenate([batch.to_tensor().to_numpy() for batch in kept.to_batches()])


def arrow_csv(path: Path, delimiter: str = ",", decimal: str = ".") -> Any:
    reading = csv.ReadOptions(autogenerate_column_names=True, use_threads=False)
    marks = csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(decimal_point=decimal)
    return features(csv.read_csv(path, reading, *marks))


def samples(data: Path) -> Iterator[tuple[str, str, bytes, str, BareReader]]:
    """The title, name and bytes of each file, and its bare reader. The labels come first."""
    rng = np.random.default_rng(0)
    parts = [np.load(data / f"mnist-{part}.npz") for part in ("train", "test")]
    mnist = np.concatenate([np.column_stack([part["y"], part["x"]]) for part in parts])
    text = b"".join(write(mnist.astype(np.uint8), "csv"))
    yield "all of MNIST as CSV", "a.csv", text, "pyarrow.csv", arrow_csv
    yield "the same, gzipped", "a.csv.gz", gzip.compress(text, 1), "pyarrow.csv", arrow_csv
    text = b"".join(write(rng.normal(size=(100_000, 51)), "csv"))
    yield "CSV of 100,000 × 50 floats", "a.csv", text, "pyarrow.csv", arrow_csv
    text = text.replace(b",", b";").replace(b".", b",")
    european = partial(arrow_csv, delimiter=";", decimal=",")
    yield "the same with decimal commas", "a.csv", text, "pyarrow.csv", european
    text = b"".join(write(rng.normal(size=(3_000_000, 4)).round(5), "csv"))
    yield "CSV of 3,000,000 × 3 floats", "a.csv", text, "pyarrow.csv", arrow_csv
    text = (data / "zip.test.gz").read_bytes()
    yield "zip.test.gz", "a.gz", text, "numpy.loadtxt", lambda path: np.loadtxt(path)[:, 1:]
    matrix, file = rng.normal(size=(50, 250_000)), io.BytesIO()
    pq.write_table(pa.table({f"c{i}": column for i, column in enumerate(matrix)}), file)
    bare = "pyarrow.parquet", lambda path: features(pq.read_table(path, use_threads=False))
    yield "Parquet", "a.parquet", file.getvalue(), *bare
    yield "npy", "a.npy", b"".join(write(matrix.T, "npy")), "numpy.load", np.load
    yield "LIBSVM", "a.svm", libsvm_text(mnist), "scikit-learn", lambda p: load_svmlight_file(p)[0]


def libsvm_text(table: Any) -> bytes:
    rows = csr_array(table[:7000, 1:])
    lines = (
        " ".join([str(label), *map("{}:{}".format, (row.indices + 1).tolist(), row.data.tolist())])
        for label, row in zip(table[:, 0], rows, strict=False)
    )
    return "".join(line + "\n" for line in lines).encode() * 12


def reading(title: str, path: Path, baseline: str, bare: BareReader) -> Iterator[Comparison]:
    label = "none" if path.suffix == ".npy" else "0"
    title = f"Read {title} ({path.stat().st_size / 1e6:.3g} MB)"
    ours, arrays = processor_time(lambda: upload(path, label))
    theirs, expected = processor_time(lambda: bare(path))
    x = arrays["x"]
    agrees = (x != expected).nnz == 0 if issparse(x) else np.array_equal(x, expected)
    size = sum(
        a.data.nbytes + a.indices.nbytes if issparse(a) else a.nbytes for a in arrays.values()
    )
    large = size > 1e7
    # Where we call the bare reader ourselves, it is no rival.
    baseline = (
        f"limit: {baseline}"
        if baseline.startswith("pyarrow") or path.suffix == ".npy"
        else baseline
    )
    yield Comparison(title, ours, baseline, theirs, agrees, target=0.5 if large else None)
    if large:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            peak, code = pool.submit(peak_growth, path, label).result()
        note = f"and {code / 1e6:.0f} MB of shared library code"
        held = (peak - code) / 1e6
        yield Comparison(
            f"{title}: memory", held, "limit: the arrays", size / 1e6, None, 1 / 3, "MB", note
        )


def predictions(folder: Path) -> Iterator[Comparison]:
    """From a file of labels and predictions to the count of errors, beside pandas."""
    rng, classes = np.random.default_rng(2), np.array(["cat", "dog", "horse", "frog"])
    names = ["label", "prediction"]
    table = pd.DataFrame({name: rng.choice(classes, 10**6) for name in names})
    table["score"] = rng.random(len(table)).round(6)
    with_ids = table.assign(id=[f"image-{n:07}" for n in rng.permutation(len(table))])
    as_lines = {"orient": "records", "lines": True}
    formats = [
        ("CSV", table, partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        ("Parquet", table, pd.DataFrame.to_parquet, pd.read_parquet),
        (
            "CSV, beside a column of ids",
            with_ids,
            partial(pd.DataFrame.to_csv, index=False),
            pd.read_csv,
        ),
        ("Parquet, beside a column of ids", with_ids, pd.DataFrame.to_parquet, pd.read_parquet),
        ("Feather", table, pd.DataFrame.to_feather, pd.read_feather),
        (
            "JSON Lines",
            table[:200_000],
            partial(pd.DataFrame.to_json, **as_lines),
            partial(pd.read_json, **as_lines),
        ),
        ("Excel", table[:10_000], partial(pd.DataFrame.to_excel, index=False), pd.read_excel),
    ]

    def our_errors(path: Path) -> int:
        columns = Table.of(read(path, options=ReadOptions(label="none")))
        label, guess = (columns.take(name, Labels, name).categories()[1] for name in names)
        return int((label != guess).sum())

    def their_errors(load: BareReader, path: Path) -> int:
        columns = load(path)
        label, guess = (pd.factorize(columns[name], sort=True)[0] for name in names)
        return int((label != guess).sum())

    for format, rows, save, load in formats:
        save(rows, path := folder / "predictions.xlsx")
        rivals = partial(our_errors, path), partial(their_errors, load, path)
        (ours, found), (theirs, expected) = map(processor_time, rivals)
        (our_wait, _), (their_wait, _) = raced(*rivals, rounds=3)
        note = f"processor time; {their_wait / our_wait:.2g}× in wall time"
        title = f"Count the errors among {len(rows):,} text labels in {format}"
        yield Comparison(title, ours, "pandas", theirs, found == expected, 2, note=note)


def verdict(folder: Path) -> Comparison:
    """From a large CSV to its figures, each side in a new process."""
    rng, count, path = np.random.default_rng(3), 3_000_000, folder / "scored.csv"
    fraud = rng.random(count) < 0.1
    score = (1 / (1 + np.exp(2 - 3 * fraud - rng.normal(size=count)))).round(6)
    columns = {
        "id": rng.permutation(count),
        "label": np.where(fraud, "fraud", "genuine"),
        "prediction": np.where(score > 0.5, "fraud", "genuine"),
        "score": score,
        "region": rng.choice(["north", "south", "east", "west"], count),
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))
    options = "--label label --prediction prediction --score score --positive-label fraud --json"
    ours = ["-m", "genbound_service.cli", "evaluate", path, *options.split()]
    commands = [*ours, "--require", "accuracy >= 0.9"], ["-c", WITH_PANDAS, path]
    runs = (partial(subprocess.check_output, [sys.executable, *each]) for each in commands)
    (seconds, answer), (baseline, auc) = raced(*runs, rounds=3)
    [found] = (row["estimate"] for row in json.loads(answer)["metrics"] if row["metric"] == "auc")
    work, peer = "genbound evaluate, a CSV of 3,000,000 rows", "pandas and scikit-learn"
    return Comparison(work, seconds, peer, baseline, bool(np.isclose(found, float(auc))), 4)


def download() -> Comparison:
    values, file = np.random.default_rng(1).normal(size=(10_000, 50)), io.BytesIO()
    ours, text = processor_time(lambda: b"".join(write(values, "csv")))
    theirs, _ = processor_time(lambda: np.savetxt(file, values, "%.17g", ","))
    agrees = np.array_equal(np.loadtxt(io.BytesIO(text), delimiter=","), values)
    return Comparison("Write 10,000 × 50 floats as CSV", ours, "numpy.savetxt", theirs, agrees, 2)


def measure(data: Path) -> Iterator[Comparison]:
    multiprocessing.set_forkserver_preload([__name__])
    with tempfile.TemporaryDirectory() as folder:
        for title, name, content, baseline, bare in samples(data):
            (path := Path(folder) / name).write_bytes(content)
            yield from reading(title, path, baseline, bare)
        yield from predictions(Path(folder))
        yield verdict(Path(folder))
    yield download()
