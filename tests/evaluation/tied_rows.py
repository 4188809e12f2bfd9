"""Tables whose rows are tied together, and ordinary ones, each with its true value.

A case draws columns `label`, `prediction` and a third, `extra`, whose name says nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genbound.data.arrays import Labels
from genbound.data.tables import Table
from genbound.evaluation.dependence import DependenceGuard
from genbound.evaluation.predictions import Columns


class Case(NamedTuple):
    draw: Callable
    # The metric's true value. A claim that it is any higher is false.
    truth: float = 0.9
    metric: str = "accuracy"


def _table(rng, labels, chance_right, extra, classes=2):
    wrong = rng.random(len(labels)) >= chance_right
    predictions = (labels + wrong * rng.integers(1, classes, len(labels))) % classes
    return {"label": labels, "prediction": predictions, "extra": extra}


def _as_text(ids):
    return np.char.add("k", ids.astype(str))


def _sources(rng, sizes, chances, labels=None, name=_as_text):
    """Each source has its own chance of a right row, and perhaps one label."""
    ids = np.repeat(np.arange(len(sizes)), sizes)
    labels = rng.integers(0, 2, len(ids)) if labels is None else labels[ids]
    return _table(rng, labels, chances[ids], name(ids))


def questions(rng, accuracy=0.9, name=_as_text):
    """100 questions asked 8 times. A question is always answered rightly, or never."""
    return _sources(rng, [8] * 100, rng.random(100) < accuracy, rng.integers(0, 2, 100), name)


def sick_patients(rng, even=True):
    """40 sick patients with about 5 scans each, among 4,800 healthy ones with one."""
    sizes = np.r_[[5] * 40 if even else 1 + rng.poisson(4, 40), [1] * 4800]
    chances = np.r_[rng.random(40) < 0.9, [0.97] * 4800]
    return _sources(rng, sizes, chances, np.r_[[1] * 40, [0] * 4800], name=lambda ids: ids)


def videos(rng, count=20, even=True, spread=10, name=_as_text):
    """Videos of about 200 frames. The less `spread`, the more they differ."""
    sizes = [200] * count if even else rng.integers(50, 350, count)
    return _sources(rng, sizes, rng.beta(0.9 * spread, 0.1 * spread, count), name=name)


def heavy_users(rng):
    """Users whose number of rows varies widely, and who each have their own accuracy."""
    return _sources(rng, rng.geometric(0.1, 200), rng.beta(1.8, 0.2, 200), name=lambda ids: ids)


def faultless_patients(rng):
    """One patient in 50 is always misread, so many tables of 60 show no error at all."""
    return _sources(rng, rng.geometric(0.1, 60), rng.random(60) < 0.98, rng.integers(0, 2, 60))


TIED = {
    "100 questions, 8 times each": Case(questions),
    "the same, with numbers for ids": Case(lambda rng: questions(rng, name=lambda ids: ids)),
    "the same, 99% right": Case(lambda rng: questions(rng, 0.99), 0.99),
    "40 sick patients, 5 scans each": Case(sick_patients, metric="recall"),
    "the same, 1 to 12 scans": Case(lambda rng: sick_patients(rng, False), metric="recall"),
    "20 videos, 200 frames each": Case(videos),
    "20 videos, with numbers for ids": Case(lambda rng: videos(rng, name=lambda ids: ids)),
    "20 videos that differ little": Case(lambda rng: videos(rng, spread=100)),
    "20 videos of unequal length": Case(lambda rng: videos(rng, even=False)),
    "10 videos, 200 frames each": Case(lambda rng: videos(rng, 10)),
    "200 users, some heavy": Case(heavy_users),
    "60 patients, often no error": Case(faultless_patients, 0.98),
}


def _independent(rng, extra, chance_right=0.9):
    return _table(rng, rng.integers(0, 2, len(extra)), chance_right, extra)


def age(rng, n=2000):
    years = rng.integers(18, 91, n)
    return _independent(rng, years, 0.9 - (years - 54) / 400)


def age_with_a_step(rng, n=2000):
    years = rng.integers(18, 91, n)
    return _independent(rng, years, np.where(years > 72, 0.75, 0.9491))


def risk_score(rng, n=2000, decimals=2):
    """Errors gather where the score is near one half, and the score nearly fixes the label."""
    score = rng.beta(0.2, 0.2, n)
    labels = (rng.random(n) < score).astype(int)
    return {"label": labels, "prediction": (score > 0.5) * 1, "extra": score.round(decimals)}


def mostly_zero(rng, n=2000):
    """An amount that few rows have, and that makes errors likelier."""
    amount = rng.integers(1, 40, n) * (rng.random(n) < 0.2)
    return _independent(rng, amount, np.where(amount > 0, 0.7, 0.95))


def regions(rng, n=2000):
    region = np.arange(n) % 5
    return _independent(rng, _as_text(region), 0.82 + 0.04 * region)


def other_model(rng, classes, n=2000):
    """Both models find the same classes hard, and the same rows."""
    labels, ease = rng.integers(0, classes, n), rng.random(n)
    chance = np.where(ease < 0.2 * (labels % 2), 0.0, 0.9474)
    other = _table(rng, labels, 0.9 * chance, None, classes)["prediction"]
    return _table(rng, labels, chance, _as_text(other), classes)


def class_names(rng):
    labels = np.arange(2000) % 50
    return _table(rng, labels, 0.82 + 0.16 * (labels % 2), _as_text(labels), 50)


ORDINARY = {
    "an age that predicts errors": Case(age),
    "the same, 50,000 rows": Case(lambda rng: age(rng, 50_000)),
    "an age with a step": Case(age_with_a_step),
    "a risk score, two decimals": Case(risk_score, 0.89),
    "the same, three decimals": Case(lambda rng: risk_score(rng, decimals=3), 0.89),
    "an amount that is mostly 0": Case(mostly_zero),
    "300 postcodes": Case(lambda rng: _independent(rng, _as_text(rng.integers(0, 300, 2000)))),
    "30 postcodes": Case(lambda rng: _independent(rng, _as_text(rng.integers(0, 30, 2000)))),
    "300 postcodes, 99.5% right": Case(
        lambda rng: _independent(rng, rng.integers(0, 300, 2000), 0.995), 0.995
    ),
    "ten equal folds": Case(lambda rng: _independent(rng, np.arange(2000) % 10)),
    "batches of 32": Case(lambda rng: _independent(rng, np.arange(2048) // 32)),
    "five regions that differ": Case(regions),
    "another model, 2 classes": Case(lambda rng: other_model(rng, 2)),
    "another model, 10 classes": Case(lambda rng: other_model(rng, 10)),
    "another model, 100 classes": Case(lambda rng: other_model(rng, 100)),
    "the names of 50 classes": Case(class_names),
}


def suspects(table, metric="accuracy", **roles):
    """The columns that the guard suspects, among the rows that the metric counts."""
    names = {"label": "label", "prediction": "prediction", **roles}
    columns = Columns(Table.of(table), {k: (name, Labels) for k, name in names.items()}, None)
    labels = np.asarray(table["label"])
    counted = labels == 1 if metric == "recall" else None
    return DependenceGuard(columns).suspects(labels == table["prediction"], counted)
