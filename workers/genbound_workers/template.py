"""The process that children are forked from, so that a new one is warm within milliseconds.

This module imports little: the template is started first, and loads while its parent does.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver

from genbound_workers.settings import WorkerSettings

CONTEXT = multiprocessing.get_context("forkserver")
_PR_SET_PDEATHSIG = 1
_THREAD_COUNTS = [
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
]


@contextmanager
def importing() -> Iterator[None]:
    """Imports leave next to no garbage, and looking for it would slow the start by a sixth."""
    gc.disable()
    try:
        yield
    finally:
        # Children then share these objects' pages instead of copying them at each collection.
        gc.freeze()
        gc.enable()


def start_template(settings: WorkerSettings) -> None:
    """Call this before numpy is imported."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    modules = ["attach"]
    if settings.workers:
        modules += ["warm", "experiments"] if settings.preload else ["warm"]
    CONTEXT.set_forkserver_preload([f"genbound_workers.preload.{name}" for name in modules])
    forkserver.ensure_running()


def live_and_die_with_parent() -> None:
    """Signals sent to the whole group are the parent's to act on. If it is killed, so is this."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
