"""Generalization bounds, memorization audits and stable sparse coding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genbound import sparse
    from genbound.bounds.sweeps.solve import solve_bound
    from genbound.bounds.sweeps.sweep import sweep_bound
    from genbound.client import AsyncClient, Client
    from genbound.errors import GenboundError, InvalidInput
    from genbound.evaluation.pick_to_learn.estimators import self_certify
    from genbound.operations.catalogue import bound, run
    from genbound.privacy.auditing import audit
    from genbound.reports.report import report

__all__ = [
    "AsyncClient",
    "Client",
    "GenboundError",
    "InvalidInput",
    "audit",
    "bound",
    "report",
    "run",
    "self_certify",
    "solve_bound",
    "sparse",
    "sweep_bound",
]


_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "GenboundError": "errors",
    "InvalidInput": "errors",
    "audit": "privacy.auditing",
    "bound": "operations.catalogue",
    "report": "reports.report",
    "run": "operations.catalogue",
    "self_certify": "evaluation.pick_to_learn.estimators",
    "solve_bound": "bounds.sweeps.solve",
    "sweep_bound": "bounds.sweeps.sweep",
}
_PUBLIC_MODULES = ("errors", "files", "plotting", "results", "sparse")


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first asked for: most processes need one or two."""
    if name in _PUBLIC_MODULES:
        return import_module(f"genbound.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"genbound.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_PUBLIC_MODULES})
