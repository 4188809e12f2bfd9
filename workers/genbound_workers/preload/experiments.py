"""Loads every experiment, once for all compute processes, a piece between one fork and the next.

A timer's signal does it, not a thread: a process must not fork while a thread is importing.
"""

import gc
import pkgutil
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module

from numba.core import event

import genbound
from genbound.numerics.elementwise import loaders
from genbound_workers.template import Warmth

# The service first has the processor to itself, to start.
_FIRST_SECONDS = 1.0
_PAUSE_SECONDS = 0.005
# What experiments import only when they need it. Arrow itself imports pandas, if that is installed.
_LIBRARIES = ["scipy.special", "scipy.spatial", "scipy.optimize", "pyarrow.compute", "pandas"]
_SUBJECTS = ["evaluation", "privacy", "sparse", "prediction", "papers", "bounds"]
# No job needs these, and they would load scikit-learn.
_LIBRARY_ONLY = (
    "genbound.bounds.premises.learners",
    "genbound.evaluation.pick_to_learn.estimators",
    "genbound.papers.reproduce",
    "genbound.privacy.auditing",
    "genbound.sparse.estimators",
)


class _RefuseToCompile(event.Listener):
    """Only what numba has cached is loaded, since compiling would hold forks up for long."""

    def on_start(self, _: event.Event) -> None:
        raise LookupError("not in the cache")

    def on_end(self, _: event.Event) -> None:
        pass


def _pieces() -> Iterator[Callable[[], object]]:
    for name in _LIBRARIES:
        yield partial(import_module, name)
    for subject in _SUBJECTS:
        folder = f"{genbound.__path__[0]}/{subject}"
        for module in pkgutil.walk_packages([folder], f"genbound.{subject}."):
            if not module.name.startswith(_LIBRARY_ONLY):
                yield partial(import_module, module.name)
    # A cached ufunc still takes 0.1 s to load. Other kernels take a tenth of that, so jobs do it.
    yield from loaders()


def _load_next(pieces: Iterator[Callable[[], object]], *_: object) -> None:
    # Whatever fails here fails again in the job that needs it, which reports it.
    with suppress(Exception):
        if (piece := next(pieces, None)) is None:
            gc.freeze()
            Warmth.is_complete = True
            return
        with event.install_listener("numba:run_pass", _RefuseToCompile()):
            piece()
    signal.setitimer(signal.ITIMER_REAL, _PAUSE_SECONDS)


signal.signal(signal.SIGALRM, partial(_load_next, _pieces()))
signal.setitimer(signal.ITIMER_REAL, _FIRST_SECONDS)
