import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import direct_simulation as direct
from genbound.operations.operation import no_progress
from genbound.papers.distributions import Sphere
from genbound.papers.hypercube import CoordinateBlock, Hypercube
from tests.agreement import assert_same_law


def unpack(signs, width):
    words = signs.view(np.uint32)
    bits = words[:, None, :] >> np.arange(32, dtype=np.uint32)[:, None] & 1
    return 1 - 2 * bits.reshape(len(signs), -1)[:, :width].astype(float)


@pytest.mark.parametrize(("dimension", "bias"), [(1, 0), (3, 0), (2, 0.5), (4, 0.6), (40, 0.3)])
def test_sphere_coordinates_have_the_inner_products_of_real_points(dimension, bias):
    rng, mean = np.random.default_rng(0), direct.mean_of("sphere", dimension, bias)
    ours = np.array([Sphere(dimension, bias).coordinates(5, rng) for _ in range(1500)])
    theirs = direct.draw_points("sphere", 5 * 1500, mean, rng).reshape(1500, 5, -1)
    ours, theirs = ours @ ours.mT, theirs @ theirs.mT
    np.testing.assert_allclose(ours.diagonal(axis1=1, axis2=2), 1)
    assert_same_law(ours[:, 0, 1], theirs[:, 0, 1])
    assert_same_law(ours[:, 3, 4], theirs[:, 3, 4])
    assert_same_law(np.linalg.eigvalsh(ours)[:, -1], np.linalg.eigvalsh(theirs)[:, -1])


@pytest.mark.parametrize("chance", [1, 2**15, 12345, 2**14 + 2**9])
def test_signs_are_independent_coins_with_the_stated_mean(chance):
    block = CoordinateBlock(8000, chance)
    minus = unpack(block.draw(200, np.random.default_rng(chance)), 8000) < 0
    p = (1 - block.mean) / 2
    assert stats.binomtest(minus.sum(), minus.size, p).pvalue > 1e-4
    for both in (minus[::2] & minus[1::2], minus[:, ::2] & minus[:, 1::2]):
        assert stats.binomtest(both.sum(), both.size, p * p).pvalue > 1e-4


@settings(max_examples=40)
@given(st.integers(1, 700), st.integers(1, 9), st.integers(0, 2**15))
def test_bit_kernels_equal_plain_arithmetic(width, points, chance):
    block, rng = CoordinateBlock(width, chance), np.random.default_rng(width)
    signs = block.draw(points, rng)
    plain, vectors = unpack(signs, width), rng.standard_normal((2, width), np.float32)
    np.testing.assert_array_equal(block.total(signs), plain.sum(axis=0))
    rows = np.vstack([plain - block.mean, np.full(width, block.mean)])
    np.testing.assert_allclose(block.products(signs, vectors), vectors @ rows.T, atol=1e-3)


@pytest.mark.parametrize("dimension", [2, 5, 100, 20_000])
def test_hypercube_coordinates_keep_the_streamed_points_inner_products(dimension):
    cube, rng = Hypercube(dimension, [0.9, 0.2]), np.random.default_rng(0)
    blocks = [unpack(block.draw(12, rng), block.width) for block in cube.blocks(no_progress)]
    points = np.hstack(blocks) / dimension**0.5
    rows = cube.coordinates(12, np.random.default_rng(0), no_progress)
    assert points.shape == (12, dimension)
    np.testing.assert_allclose(rows @ rows.T, points @ points.T, atol=1e-12)
