import numpy as np
import pytest

from genbound.operations.operation import no_progress
from genbound.sparse import encode
from genbound.sparse.dictionary_analyze import operation
from tests import running
from tests.sparse.cases import brute_incoherence, make_dictionary, unit

GENERATOR = np.random.default_rng(6)
DICTIONARY = make_dictionary("coherent", 12, 9, GENERATOR)
SAMPLES = unit(GENERATOR.normal(size=(50, 9)))
FIELDS = {"samples": SAMPLES, "dictionary": DICTIONARY, "l1": 0.15}


def run(**fields):
    return running.run("dictionary-analyze", **(FIELDS | fields))


def test_every_figure_follows_its_definition():
    request = operation.request.parse(FIELDS)
    shards = [range(20), range(20, 50)]
    parts = [operation.run.run_shard(request, rows, no_progress) for rows in shards]
    result = operation.run.merge(request, parts)
    codes = encode(SAMPLES, DICTIONARY, 0.15).codes.toarray()
    slacks = np.sort(0.15 - np.abs((SAMPLES - codes @ DICTIONARY) @ DICTIONARY.T), axis=1)
    sizes = np.count_nonzero(codes, axis=1)

    assert (result.sparsity, result.mean_sparsity) == (sizes.max(), pytest.approx(sizes.mean()))
    assert result.sparsity_counts == np.bincount(sizes).tolist()
    assert result.usage == np.count_nonzero(codes, axis=0).tolist()
    assert result.margins == pytest.approx(slacks.min(axis=0), abs=1e-9)
    assert result.margins == pytest.approx(slacks[result.limiting_samples, range(12)], abs=1e-9)
    assert result.margins[result.sparsity - 1] == 0 < result.margins[result.sparsity]
    assert result.coherence == pytest.approx(np.abs(np.triu(DICTIONARY @ DICTIONARY.T, 1)).max())
    assert result.incoherence.lower == pytest.approx(brute_incoherence(DICTIONARY, sizes.max()))
    assert result.plots()["margins"].series[0].y == result.margins


@pytest.mark.parametrize("size", [1, 3, 10, 2**53])
def test_the_bracket_is_taken_at_the_sparsity_asked_for(size):
    bracket, truth = run(sparsity=size).incoherence, brute_incoherence(DICTIONARY, min(size, 12))
    assert bracket.exact
    assert bracket.lower <= truth <= bracket.upper


def test_one_sample_with_an_empty_code_is_analyzed():
    result = run(samples=[[0.1]], dictionary=[[0.5]])
    assert (result.sparsity, result.coherence) == (0, None)
    assert result.margins == pytest.approx([0.1])
    assert result.incoherence.lower == pytest.approx(0.25)


def test_progress_climbs_to_the_end():
    shares = []
    run(sparsity=3, progress=shares.append)
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1
