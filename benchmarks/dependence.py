"""How often the guard against tied rows misses, and how often it objects to an ordinary table.

Every figure comes from whole requests. For tied rows it is the share of draws in which a claim that
is just false passes. For ordinary ones it is the share in which the guard changes the answer.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.model_selection import KFold, cross_val_predict

import genbound
from benchmarks.harness import Comparison
from tests.evaluation.tied_rows import ORDINARY, TIED, Case, videos

DRAWS = 200
# With two cases beyond the guard: a likeness near the noise, and so few sources as regions have.
_TIED = TIED | {
    "20 unequal videos that differ little": Case(lambda rng: videos(rng, even=False, spread=100)),
    "6 videos, 200 frames each": Case(lambda rng: videos(rng, 6)),
}
_UNGUARDED = "genbound: with `independent_rows`"
_ROLES = {"label": "label", "prediction": "prediction"}


def _evaluate(table: Any, case: Case, **fields: Any) -> Any:
    claims = [{"metric": case.metric, "at_least": case.truth + 1e-9}]
    return genbound.evaluate(table, **_ROLES, claims=claims, **fields)


def _certify(table: Any, **fields: Any) -> Any:
    frame = pd.DataFrame(table)
    columns = {f"{name}s": {"dataset": frame, "column": name} for name in _ROLES}
    return genbound.certify(**columns, **fields).certificate


def _is_doubted(result: Any) -> bool:
    statuses = [each.status for each in result.metrics] + [c.bound.status for c in result.claims]
    return "estimated" in statuses


def _threshold(table: Any, case: Case, target: float, **fields: Any) -> Any:
    """The one threshold that takes the model's own predictions, if that is certified."""
    if case.metric == "recall":
        fields |= {"score": "prediction", "metric": "recall", "at_least": target}
    else:
        table = table | {"confidence": np.ones(len(table["label"]))}
        fields |= {**_ROLES, "score": "confidence", "metric": "error", "at_most": 1 - target}
    return genbound.choose_threshold(table, **{"label": "label"} | fields).threshold


def _false_passes(table: Any, case: Case, **fields: Any) -> dict[str, bool]:
    result = _evaluate(table, case, **fields)
    found = {
        "evaluate": result.passed,
        "choose-threshold": _threshold(table, case, case.truth + 1e-9, **fields) == 1,
        "unnoticed": not _is_doubted(result),
    }
    if case.metric == "accuracy":
        limit = _certify(table, **fields)
        found["certify"] = limit.status == "certified" and limit.value < 1 - case.truth
    return found


def _percent(draw: Callable[[], dict[str, Any]], draws: int) -> dict[str, float]:
    shares: dict[str, float] = (100 * pd.DataFrame(draw() for _ in range(draws)).mean()).to_dict()
    return shares


def misses(name: str, draws: int) -> Comparison:
    case, rng = _TIED[name], np.random.default_rng(24)

    def draw() -> dict[str, bool]:
        table = case.draw(rng)
        unguarded = _evaluate(table, case, independent_rows=True).passed
        return _false_passes(table, case) | {"unguarded": unguarded}

    rates = _percent(draw, draws)
    ours, theirs, unnoticed = (rates.pop(each) for each in ("evaluate", "unguarded", "unnoticed"))
    note = f"the column goes unnoticed in {unnoticed:.1f}%; false passes of "
    note += ", ".join(f"`{operation}` {rate:.1f}%" for operation, rate in rates.items())
    worst = round(max(ours, *rates.values()) * draws / 100)
    is_sound = binomtest(worst, draws, 0.05, alternative="greater").pvalue > 0.01
    return Comparison(f"false passes: {name}", ours, _UNGUARDED, theirs, is_sound, None, "%", note)


def false_alarms(name: str, draws: int) -> Comparison:
    case, rng = ORDINARY[name], np.random.default_rng(24)

    def draw() -> dict[str, bool]:
        table = case.draw(rng)
        # A true claim that the rows can only just certify is the easiest to withhold.
        error = np.sqrt(case.truth * (1 - case.truth) / len(table["label"]))
        close = case._replace(truth=case.truth - 3 * error)
        result, declared = (_evaluate(table, close, independent_rows=b) for b in (False, True))
        thresholds = {
            _threshold(table, case, close.truth, independent_rows=b) for b in (False, True)
        }
        return {
            "doubted": _is_doubted(result),
            "`evaluate`": result.passed != declared.passed,
            "`choose-threshold`": len(thresholds) > 1,
            "`certify`": _certify(table).status != "certified",
        }

    rates = _percent(draw, draws)
    doubted = rates.pop("doubted")
    note = "answers changed: " + ", ".join(f"{each} {rate:.1f}%" for each, rate in rates.items())
    return Comparison(f"false alarms: {name}", doubted, _UNGUARDED, 0, None, None, "%", note)


def _with_predictions(table: pd.DataFrame, label: Any, seed: int) -> pd.DataFrame:
    """The table as people keep it: all its features, beside cross-validated predictions."""
    features = table.drop(columns=label).select_dtypes("number").fillna(0).to_numpy()
    is_regression = table[label].nunique() > 20
    model = (ExtraTreesRegressor if is_regression else ExtraTreesClassifier)(20, random_state=seed)
    folds = KFold(5, shuffle=True, random_state=seed)
    predictions = cross_val_predict(model, features, table[label], cv=folds)
    return table.rename(columns={label: "label"}).rename(columns=str).assign(prediction=predictions)


def real_tables(data: Path) -> Iterator[Comparison]:
    """Public tables. A draw is another model, or for COMPAS a random half.

    The housing table's rows are tracts of towns, and several columns are constant within a town. So
    an alarm there need not be false.
    """

    def spaced(name: str) -> pd.DataFrame:
        return pd.read_csv(data / "files" / name, sep=r"\s+", header=None, na_values="?")

    compas = pd.read_csv(data / "files" / "compas_for_aequitas.csv")
    compas = compas.rename(columns={"label_value": "label", "score": "prediction"})
    labelled = {
        "wisc_bc_data.csv": (pd.read_csv(data / "files" / "wisc_bc_data.csv"), "diagnosis"),
        "ecoli.data": (spaced("ecoli.data"), 8),
        "horse-colic.data": (spaced("horse-colic.data"), 23),
        "housing.data": (spaced("housing.data"), 13),
    }
    draws = {
        "compas_for_aequitas.csv": [
            compas,
            *(compas.sample(frac=0.5, random_state=s) for s in range(19)),
        ]
    }
    draws |= {
        name: [_with_predictions(*each, s) for s in range(20)] for name, each in labelled.items()
    }
    for name, tables in draws.items():
        doubted = 100 * np.mean([_is_doubted(genbound.evaluate(t, **_ROLES)) for t in tables])
        yield Comparison(
            f"false alarms: {name}", doubted, _UNGUARDED, 0, None, None, "%", "20 draws"
        )


def measure(data: Path) -> Iterator[Comparison]:
    yield from real_tables(data)
    yield from (misses(name, DRAWS) for name in _TIED)
    yield from (false_alarms(name, DRAWS // 2) for name in ORDINARY)
