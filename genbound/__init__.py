"""Generalization bounds, memorization audits and stable sparse coding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genbound import errors, experiments, files, networks, plotting, results, sparse
    from genbound.bounds.sweeps.solve import solve_bound
    from genbound.bounds.sweeps.sweep import sweep_bound
    from genbound.client import AsyncClient, Client
    from genbound.errors import GenboundError, InvalidInput
    from genbound.evaluation.pick_to_learn.estimators import self_certify
    from genbound.experiments import (
        certify,
        choose_threshold,
        compare,
        compress_model,
        convex_simulation,
        dictionary_analyze,
        dictionary_learn,
        evaluate,
        expand_model,
        margin_study,
        membership_attack,
        membership_audit,
        predict,
        recall_game,
        sgld_audit,
        sparse_encode,
        sparse_stability,
        sparse_train,
        subspace_train,
        supersample_audit,
        supersample_plan,
    )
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
    "certify",
    "choose_threshold",
    "compare",
    "compress_model",
    "convex_simulation",
    "dictionary_analyze",
    "dictionary_learn",
    "errors",
    "evaluate",
    "expand_model",
    "experiments",
    "files",
    "margin_study",
    "membership_attack",
    "membership_audit",
    "networks",
    "plotting",
    "predict",
    "recall_game",
    "report",
    "results",
    "run",
    "self_certify",
    "sgld_audit",
    "solve_bound",
    "sparse",
    "sparse_encode",
    "sparse_stability",
    "sparse_train",
    "subspace_train",
    "supersample_audit",
    "supersample_plan",
    "sweep_bound",
]

# Where each name is defined. The public names that are in neither list are experiments.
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
_MODULES = ("errors", "experiments", "files", "networks", "plotting", "results", "sparse")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Each name is imported when it is first asked for: most processes need one or two."""
        if name in _MODULES:
            return import_module(f"genbound.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(f"genbound.{_HOMES.get(name, 'experiments')}")
        return globals().setdefault(name, getattr(home, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_MODULES})
