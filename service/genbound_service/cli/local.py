"""Running an experiment in this process, on files."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from genbound.data.data_field import data_fields
from genbound.data.tables import Table
from genbound.files import ReadOptions
from genbound.files.table_writer import write_table
from genbound.files.writer import csv_lines, in_one_file, write
from genbound.numerics.elementwise import single_answer
from genbound.operations.catalogue import FilesByPath, find_experiment
from genbound.operations.operation import Progress
from genbound.reports.display import IN_BRIEF
from genbound_service.cli import output


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """It shows only in a terminal, and only for work that takes a while."""
    from tqdm import tqdm

    with tqdm(total=1.0, disable=None, leave=False, delay=1, bar_format="{l_bar}{bar}|") as bar:
        yield lambda share: bar.update(share - bar.n)


class LocalRun:
    """A request may hold a Path wherever it would hold a data set's id."""

    def __init__(self, name: str, fields: Mapping[str, Any], reading: Mapping[str, str]) -> None:
        self._operation = find_experiment(name)
        self._reading = reading
        self._files = FilesByPath(ReadOptions.parse(reading))
        self._request = self._files.with_ids(dict(fields))
        with progress_bar() as progress, single_answer():
            self.result = self._operation.run_here(self._request, progress, self._files.find)

    def answer(self, whole: bool) -> dict[str, Any]:
        """The result's JSON. Unless it is wanted `whole`, each array is a few words."""
        return self.result.model_dump(mode="json", context=None if whole else IN_BRIEF)  # type: ignore[no-any-return]

    def report(self) -> str:
        from genbound.reports.report import Report, Source

        sources = {}
        for id, path in self._files.paths.items():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            sources[id] = Source(self._files.find(id).filename, f"SHA-256 {digest}")
        return Report(
            answer=self.answer(whole=False),
            plots=list(self.result.plots().values()),
            operation=self._operation,
            version=self._operation.version,
            request=self._request | {"reading": self._reading},
            sources=sources,
        ).html()

    def save_arrays(self, folder: Path, force: bool) -> None:
        """Each as a file that `FIELD=@FILE` reads back: a model is one npz, and a table a CSV.

        A matrix with named columns is saved as CSV too, since npy has no room for the names.
        """
        folder.mkdir(parents=True, exist_ok=True)
        for name, field in data_fields(self.result):
            if isinstance(field, Table):
                files = {"csv": b"".join(write_table(field.frame, "csv"))}
            else:
                values = field.plain()
                suffix = "npy" if isinstance(values, np.ndarray) else "npz"
                files = {suffix: in_one_file(values).getvalue()}
                if suffix == "npy" and values.ndim == 2 and field.columns:
                    files["csv"] = b"".join(
                        [csv_lines([field.columns]), *write(field.load(), "csv")]
                    )
            for suffix, content in files.items():
                output.save(folder / f"{name}.{suffix}", content, force)
