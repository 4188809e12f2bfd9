"""The code's format, which needs no PyTorch."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from genbound.errors import InvalidInput
from genbound.networks import coding
from genbound.networks.coding import Description, allocate, decode, encode
from tests.refusals import refused

tensor_sizes = st.lists(st.sampled_from([1, 2, 10, 300, 10**8]), min_size=1, max_size=5)


@st.composite
def described_networks(draw):
    sizes, subspace = draw(tensor_sizes), draw(st.sampled_from(coding.SUBSPACES[:5]))
    values = st.sampled_from([0, 0, 0, 1, -1, 2, -7, 254, 255, -255])
    tensors = [draw(st.lists(values, min_size=d, max_size=d)) for d in allocate(subspace, sizes)]
    steps = [draw(st.sampled_from(coding.STEPS[: 48 if any(each) else 1])) for each in tensors]
    return sizes, Description(subspace, steps, tensors)


@settings(max_examples=60)
@given(described_networks(), st.integers(0, 255))
def test_a_description_survives_its_code(network, fingerprint):
    sizes, description = network
    assert decode(encode(description, fingerprint), fingerprint, sizes) == description


@given(tensor_sizes, st.sampled_from(coding.SUBSPACES))
def test_the_subspace_is_used_but_not_exceeded(sizes, subspace):
    dimensions = allocate(subspace, sizes)
    assert all(1 <= each <= size for each, size in zip(dimensions, sizes, strict=True))
    assert min(subspace, sum(sizes)) - len(sizes) <= sum(dimensions) <= subspace


def test_a_code_is_within_five_bytes_of_the_entropy():
    # 21 bits of header and step, 5 to learn each of two odds, and up to 8 to fill the last byte.
    coordinates = [1, 0, 0, 0, -1, 0, 0, 0] * 128
    bits = -256 * math.log2(1 / 8) - 768 * math.log2(3 / 4)
    assert 0 < len(encode(Description(1024, [1.0], [coordinates]), 7)) - bits / 8 < 5


def test_an_unchanged_network_of_any_depth_fits_the_least_budget():
    unchanged = Description(16, [1.0] * 20_000, [[0]] * 20_000)
    assert len(encode(unchanged, 255)) <= coding.MIN_BYTES


@settings(max_examples=100)
@given(st.binary(max_size=30))
def test_any_bytes_are_read_or_refused(tail):
    code = b"\x00\x00" + tail
    try:
        description = decode(code, 0, [5, 300])
    except InvalidInput as error:
        outcome = error.code
    else:
        outcome = encode(description, 0)
    assert outcome in (code, "unreadable", "mismatch")


def test_a_wrong_network_a_later_version_and_added_bytes_are_refused():
    code = encode(Description(16, [1.0], [[3, 0, -1]]), 9)
    with refused("mismatch", "network"):
        decode(code, 10, [3])
    for damaged in (bytes([code[0] | 0x40]) + code[1:], code + b"\n"):
        with refused("unreadable", "code"):
            decode(damaged, 9, [3])
