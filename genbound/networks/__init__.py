"""Trains a PyTorch classifier into a few hundred bytes, which bound its error and its leaks."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genbound.networks.certificate import certify
    from genbound.networks.compressed import CompressedNetwork, train_compressed
    from genbound.networks.subspace import expand

__all__ = ["CompressedNetwork", "certify", "expand", "train_compressed"]

NEEDS_PYTORCH = (
    "genbound.networks needs PyTorch. Run `pip install torch`, or install genbound with its "
    "`networks` extra."
)
_HOMES = {
    "CompressedNetwork": "compressed",
    "certify": "certificate",
    "expand": "subspace",
    "train_compressed": "compressed",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """PyTorch is imported when one of the public names is first asked for."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if find_spec("torch") is None:
            raise ModuleNotFoundError(NEEDS_PYTORCH, name="torch")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
