"""Every operation that certifies from a table of features notices rows that share a source."""

import numpy as np
import pandas as pd
import pytest

import genbound

WIDTH = 20
FEATURES = [f"f{i}" for i in range(WIDTH)]


def scans(rng, sizes):
    """A patient's scans look alike, and the diagnosis is a coin: any model errs on half."""
    ids = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=(len(sizes), WIDTH))[ids] + 0.3 * rng.normal(size=(len(ids), WIDTH))
    table = pd.DataFrame(x, columns=FEATURES)
    return table.assign(sick=rng.integers(2, size=len(sizes))[ids], MRN=[f"k{i}" for i in ids])


def labelled(table):
    return {"dataset": table, "label": "sick", "columns": FEATURES}


def features(table):
    return {"dataset": table, "columns": FEATURES}


OPERATIONS = {
    "self-certify": lambda table: {"train": labelled(table)},
    "sparse-train": lambda table: {"train": labelled(table), "atoms": 8, "epochs": 1},
    "certify": lambda table: {
        "weights": np.ones(WIDTH),
        "features": features(table),
        "labels": {"dataset": table, "column": "sick"},
        "features_learned": False,
    },
    "compress-model": lambda table: {
        "weights": np.ones(WIDTH),
        "radius": 10,
        "subspace": 5,
        "train": labelled(table),
    },
    "sparse-stability": lambda table: {
        "samples": features(table),
        "dictionary": np.eye(WIDTH),
        "second_dictionary": np.eye(WIDTH) + 1e-3,
        "l1": 0.2,
    },
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_summary_names_the_column(name):
    table = scans(np.random.default_rng(0), [12] * 30)
    assert "'MRN'" in genbound.run(name, **OPERATIONS[name](table)).summary


@pytest.mark.parametrize("sizes", [[20] * 30, np.arange(5, 35)])
def test_memorized_patients_do_not_certify_a_coin(sizes):
    train = labelled(scans(np.random.default_rng(0), sizes))
    assert genbound.run("self-certify", train=train).certificate.value > 0.5
    assert genbound.run("self-certify", train=train, natural_repeats=True).certificate.value < 0.3


def test_ordinary_columns_that_were_left_out_cost_nothing():
    rng = np.random.default_rng(0)
    table = scans(rng, [1] * 640)
    table = table.assign(
        sick=table["f0"] > 0,
        fold=np.arange(640) % 10,
        batch=np.arange(640) // 32,
        age=(50 + 10 * table["f0"]).round(),
        postcode=[f"p{i}" for i in (10 * table["f1"] + rng.normal(size=640)).astype(int)],
    )
    assert genbound.run("self-certify", train=labelled(table)).certificate.terms["repeats"] == 0
