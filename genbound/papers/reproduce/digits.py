"""The USPS and MNIST training sets, as the files that the claims' requests name."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Digits(NamedTuple):
    """A set of handwritten digits, and how OpenML holds it."""

    name: str
    credit: str
    openml_id: int
    # OpenML holds the training set, then the test set.
    training_rows: int
    # What OpenML calls the digit 0.
    first_label: int


FILES = {
    "usps-train.npz": Digits("USPS", "US Postal Service; Hull 1994", 41082, 7291, 1),
    "mnist-train.npz": Digits("MNIST", "LeCun, Cortes and Burges", 554, 60_000, 0),
}


def _download(digits: Digits, path: Path) -> None:
    from sklearn.datasets import fetch_openml

    # The default parser needs pandas, which genbound does not install.
    images, labels = fetch_openml(
        data_id=digits.openml_id, as_frame=False, return_X_y=True, parser="liac-arff"
    )
    images = np.asarray(images[: digits.training_rows], np.float32)
    labels = np.asarray(labels[: digits.training_rows]).astype(np.int64) - digits.first_label
    # Rows are scaled to unit norm, so the background must be 0. That of USPS comes as −1.
    np.savez(path, x=images - images.min(), y=labels)


def provide(file: str, folder: Path, source: Path | None, download: bool) -> str | None:
    """Puts the file in `folder`. If that cannot be done, gives the reason."""
    digits = FILES[file]
    if source is not None:
        if not (source / file).is_file():
            return f"It needs {digits.name}, and {source} has no {file}."
        shutil.copyfile(source / file, folder / file)
        return None
    if not download:
        return f"It needs {digits.name}: give --data, or leave out --no-download."
    try:
        _download(digits, folder / file)
    # The loader's failures, from a lost connection to a wrong checksum, share no narrower class.
    except Exception as error:
        return f"It needs {digits.name}, whose download failed ({error}): give --data."
    return None
