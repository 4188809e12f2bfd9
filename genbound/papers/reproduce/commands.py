"""Runs command lines in processes of their own, so that what a report shows is what was run."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

# Each may hold all of MNIST.
_MAX_PROCESSES = 4
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Output(NamedTuple):
    """What a command printed, or why it printed nothing."""

    json: str = ""
    error: str | None = None


def _run(line: str, folder: Path) -> Output:
    first, *rest = shlex.split(line)
    arguments = (
        rest if first == "python" else ["-m", "genbound_service.cli", first, *rest, "--json"]
    )
    variables = os.environ | _ONE_THREAD | {"PYTHONIOENCODING": "utf-8"}
    variables.pop("GENBOUND_URL", None)
    ended = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=variables,
        capture_output=True,
        encoding="utf-8",
    )
    if ended.returncode < 0:
        return Output(error="its process was killed, perhaps for lack of memory")
    # Where there is an answer, the exit code says only what the answer says too.
    if ended.stdout:
        return Output(ended.stdout)
    return Output(error=ended.stderr.rpartition("Error: ")[2].strip())


def run_all(lines: Sequence[str], folder: Path) -> Iterator[tuple[str, Output]]:
    """Each line with its output, as it ends. Lines that save files come before the others."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_PROCESSES))
    try:
        for saves in (True, False):
            chosen = [line for line in lines if ("--save" in line) == saves]
            stage = {pool.submit(_run, line, folder): line for line in chosen}
            for future in as_completed(stage):
                yield stage[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)
