"""Every experiment as a function, such as `evaluate(table, label=…, prediction=…)`.

A function is made from its experiment's declaration when it is first asked for. Editors and type
checkers read `experiments.pyi`, which `python -m scripts.generate` writes from the same functions.
"""

from genbound.operations.catalogue import names
from genbound.operations.functions import function_name, function_of

_EXPERIMENTS = {function_name(name): name for name in names("experiments")}
__all__ = list(_EXPERIMENTS)


def __getattr__(name: str) -> object:
    if name not in _EXPERIMENTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, function_of(_EXPERIMENTS[name]))


def __dir__() -> list[str]:
    return __all__
