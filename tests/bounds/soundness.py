"""Checks a bound's value against its oracle in exact arithmetic."""

from types import SimpleNamespace

import genbound
from genbound.operations.catalogue import find_bound
from tests.bounds import oracles
from tests.bounds.draws import function_name
from tests.bounds.exact import mpf


def _exactly(value):
    if isinstance(value, list):
        return [mpf(entry) for entry in value]
    return mpf(value) if type(value) in (int, float) else value


def assert_sound_and_tight(name, fields):
    answer = genbound.bound(name, **fields)
    assert answer.status == "certified", fields
    request = find_bound(name).request.parse(fields)
    exactly = SimpleNamespace(**{field: _exactly(value) for field, value in request})
    exact = getattr(oracles, function_name(name))(exactly, answer.terms)
    value = mpf(answer.value)
    allowance = max(value / 10**9, mpf("1e-300"))
    at_least = exact if callable(exact) else lambda number: number >= exact
    # An exact answer, such as 0 or 1, is on both sides.
    hair = value / 10**40 + mpf("1e-400")
    if answer.direction == "upper":
        assert at_least(value + hair), f"too small: {fields}"
        assert not at_least(value - allowance), f"too large: {fields}"
    else:
        assert not at_least(value - hair), f"too large: {fields}"
        assert at_least(value + allowance), f"too small: {fields}"
