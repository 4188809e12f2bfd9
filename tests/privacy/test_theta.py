import math

import numpy as np
import pytest
from scipy.stats import chi2, kstest

from genbound.privacy.theta import Theta
from tests.privacy.projections import matrix

GOLDEN, WORD = 0x9E3779B97F4A7C15, 2**64


def mix(state):
    state %= WORD
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB % WORD
    return state ^ state >> 31


def documented_entry(seed, row, column):
    bits = mix(mix(seed + GOLDEN) + (column * 2**32 + row // 2) * GOLDEN)
    length = math.sqrt(-2 * math.log(((bits >> 33) + 0.5) / 2**31))
    angle = (((bits | 3) + 2**31) % 2**32) / 2**32 * math.pi / 2
    size = length * (math.cos(angle) if row % 2 else math.sin(angle))
    return -size if bits >> row % 2 & 1 else size


@pytest.mark.parametrize(("seed", "start"), [(0, 0), (2**53, 99_999_000)])
def test_entries_follow_the_documented_formula_so_old_releases_still_expand(seed, start):
    assert mix(GOLDEN) == 0xE220A8397B1DCDAF  # SplitMix64's first output from the seed 0.
    rows = range(start, start + 301)
    expected = [[documented_entry(seed, row, column) / 2 for column in range(4)] for row in rows]
    assert matrix(seed, rows, 4) == pytest.approx(np.array(expected), abs=1e-5)


def test_entries_are_independent_normals():
    entries = np.hstack([matrix(seed, range(40_000), 8) for seed in (0, 1)]) * math.sqrt(8)
    assert kstest(entries.ravel(), "norm").pvalue > 0.001
    neighbours = entries.reshape(-1, 4 * 16)
    for power in (1, 2):
        above = np.corrcoef((neighbours**power).T)[np.triu_indices(64, 1)]
        assert 0.001 < chi2.cdf(len(neighbours) * above @ above, len(above)) < 0.999


def test_projection_is_the_transpose_of_expansion_across_blocks():
    weights, shares = np.random.default_rng(0).standard_normal(600_001).astype(np.float32), []
    projected = Theta(5, 3).project(weights, 4.0, shares.append)
    assert projected == pytest.approx(weights @ matrix(5, range(len(weights)), 3) / 4, rel=1e-10)
    assert len(shares) > 1
    assert shares[-1] == 1
