"""Asserts a refusal by its code and field, so that its wording is free to improve."""

from contextlib import contextmanager

import pytest

from genbound.errors import InvalidInput


@contextmanager
def refused(code, field, *facts):
    """The block raises InvalidInput. `facts` are what the message must name, such as a cell."""
    with pytest.raises(InvalidInput) as caught:
        yield caught
    error = caught.value
    assert (error.code, error.field) == (code, field), str(error)
    for fact in facts:
        assert str(fact) in str(error)
