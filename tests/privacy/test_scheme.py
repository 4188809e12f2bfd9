import numpy as np
import pytest
from scipy import stats

from genbound.privacy.scheme import Scheme


@pytest.mark.parametrize("subspace", [1, 2, 30])
def test_the_noise_fills_the_solid_ball_evenly(subspace):
    noise = Scheme(subspace, 1.0, 0.4).draw_noise(np.random.default_rng(0), 5000)
    volumes = (np.linalg.norm(noise, axis=1) / 0.4) ** subspace
    assert stats.kstest(volumes, "uniform").pvalue > 1e-3
    marginal = stats.beta((subspace + 1) / 2, (subspace + 1) / 2, loc=-0.4, scale=0.8)
    assert stats.kstest(noise[:, -1], marginal.cdf).pvalue > 1e-3


def test_the_clip_zeroes_and_does_not_rescale():
    scheme = Scheme(2, 1.0, 0.1)
    rows = np.array([[1.0, 0.0], [0.8, 0.7], [np.nan, 0.0]])
    np.testing.assert_array_equal(scheme.clipped(rows), [[1, 0], [0, 0], [0, 0]])
    assert [scheme.zeroes(row) for row in rows] == [False, True, True]
    errors = scheme.quantize(rows, np.random.default_rng(0)) - scheme.clipped(rows)
    assert 0 < np.linalg.norm(errors, axis=1).min() < np.linalg.norm(errors, axis=1).max() <= 0.1


def test_a_projection_drawn_in_blocks_is_the_whole_one():
    scheme, rng = Scheme(50, 1.0, 0.4), np.random.default_rng(0)
    blocks = np.vstack([scheme.draw_projection(rows, rng) for rows in (30, 70)])
    np.testing.assert_array_equal(blocks, scheme.draw_projection(100, np.random.default_rng(0)))
    assert stats.kstest(blocks.ravel() * 50**0.5, "norm").pvalue > 1e-3
