"""PyTorch is optional."""

import sys

import pytest

import genbound


def test_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        genbound.networks.train_compressed  # noqa: B018
