"""A request for each experiment that takes data, at a usual size or a multiple of it.

The data is drawn at random, so nothing was tuned on it. Only the number of rows grows.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import genbound
from genbound.data.data_field import data_fields
from genbound.operations.catalogue import find_experiment, names

Fields = dict[str, Any]


def _labelled(rows: int, seed: int = 0) -> Fields:
    """Five overlapping classes of unit vectors in 64 dimensions."""
    centres, chance = np.random.default_rng(99).normal(size=(5, 64)), np.random.default_rng(seed)
    y = chance.integers(5, size=rows)
    x = centres[y] + 2 * chance.normal(size=(rows, 64))
    return {"x": x / np.linalg.norm(x, axis=1, keepdims=True), "y": y}


@cache
def _sparse_model() -> Any:
    return genbound.run("sparse-train", train=_labelled(1000, 1), atoms=100, epochs=2).model


@cache
def _kernel_model() -> Any:
    return genbound.run("self-certify", train=_labelled(1000, 1)).model


def _coding(rows: int) -> Fields:
    return {"samples": _labelled(rows)["x"], "model": _sparse_model()}


def _predictions(rows: int) -> Fields:
    chance, classes = np.random.default_rng(0), np.array(["ok", "fraud"])
    truth = chance.random(rows) < 0.2
    score = 1 / (1 + np.exp(-chance.normal(4 * truth - 2, 1.5)))
    table = {"truth": classes[truth * 1], "guess": classes[(score > 0.5) * 1], "score": score}
    table["region"] = chance.choice(["north", "south", "east", "west"], rows)
    named = {"label": "truth", "score": "score", "positive_label": "fraud"}
    return {"table": pd.DataFrame(table), **named}


def _normal(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).normal(size=shape)


def _graded(items: int) -> Fields:
    """Twenty models' grades on items of varying difficulty."""
    right = _normal(20, items) + _normal(items, seed=1) + np.linspace(0, 1, 20)[:, None] > 0
    table = pd.DataFrame({f"model {place}": grades for place, grades in enumerate(right)})
    return {"table": table, "models": list(table)}


def _attack(records: int) -> Fields:
    members = np.random.default_rng(1).permuted(np.tile([[0], [1]], (8, records)), axis=0)
    return {"signals": _normal(16, records) + members / 2, "members": members, "signal": "logit"}


def _sgld_log(pairs: int) -> Fields:
    visits = np.tile(np.arange(pairs), (10, 5))
    settings = {"n": pairs, "step_size": 0.1, "noise": 0.05, "batch_size": 100}
    return {"pairs": visits, "gradient_differences": abs(_normal(*visits.shape)), **settings}


def _subspace(rows: int) -> Fields:
    settings = {"labels": [0, 1], "subspace": 32, "step_size": 10, "noise": 0.3}
    return {"data": _labelled(rows), **settings}


# The usual number of rows, and the request for any number.
_WORKLOADS: dict[str, tuple[int, Callable[[int], Fields]]] = {
    "certify": (100_000, lambda n: {"losses": np.random.default_rng(0).random(n), "loss_bound": 1}),
    "choose-threshold": (
        100_000,
        lambda n: _predictions(n) | {"metric": "precision", "at_least": 0.9},
    ),
    "compress-model": (
        20_000,
        lambda n: {"weights": _normal(n), "radius": 2000, "subspace": 200, "reproducible": True},
    ),
    "dictionary-analyze": (5000, _coding),
    "dictionary-learn": (5000, lambda n: {"samples": _labelled(n)["x"], "atoms": 100, "l1": 0.15}),
    "evaluate": (100_000, lambda n: _predictions(n) | {"prediction": "guess", "group": "region"}),
    "expand-model": (20_000, lambda n: {"compressed": _normal(200), "shape": [n], "radius": 1}),
    "margin-study": (
        1000,
        lambda n: {"train": _labelled(n), "atoms": [32, 64], "l1": [0.1, 0.2], "epochs": 5},
    ),
    "compare": (10_000, _graded),
    "membership-attack": (10_000, _attack),
    "membership-audit": (
        100_000,
        lambda n: (
            {"member_scores": _normal(n) + 0.1, "nonmember_scores": _normal(n, seed=1)}
            | {"higher_is_member": True}
        ),
    ),
    "predict": (10_000, lambda n: {"samples": _labelled(n)["x"], "model": _kernel_model()}),
    "self-certify": (2000, lambda n: {"train": _labelled(n)}),
    "sgld-audit": (5000, _sgld_log),
    "sparse-encode": (10_000, _coding),
    "sparse-stability": (5000, _coding),
    "sparse-train": (2000, lambda n: {"train": _labelled(n), "l1": 0.15, "epochs": 10}),
    "subspace-train": (2000, _subspace),
    "supersample-audit": (
        5000,
        lambda n: {"losses": _normal(30, n, 2) > 1.3, "masks": _normal(30, n, seed=1) > 0},
    ),
}


def taking_data() -> list[str]:
    """By their declarations, so that an experiment which has no workload yet is an error."""
    operations = map(find_experiment, names("experiments"))
    return [op.name for op in operations if any(data_fields(op.request.parse(op.example)))]


def workload(name: str, times: int = 1) -> tuple[int, Fields]:
    """The number of rows (of weights, for a model), and the request."""
    rows, request = _WORKLOADS[name]
    return times * rows, request(times * rows)
