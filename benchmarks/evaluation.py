"""`evaluate`, `choose-threshold` and `certify`, beside scikit-learn, SciPy and MAPIE."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score, classification_report, roc_auc_score

import genbound
from benchmarks.harness import ALLOWED, Comparison, load, raced, timed

MILLION = 1_000_000
# The distance between the two classes' scores, the share of positives, and the precision asked for.
TASKS = [
    (3, 0.3, 0.95),
    (3, 0.3, 0.9),
    (2, 0.3, 0.8),
    (2, 0.5, 0.9),
    (3, 0.08, 0.8),
    (4, 0.3, 0.95),
]
SIZES, DRAWS = (250, 500, 1000, 2000, 4000), 20


def measure(data: Path) -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    yield _binary_report(rng)
    yield _cifar_report(rng, data)
    yield _threshold_speed(rng)
    yield _threshold_recall(rng)
    yield _bounded_losses(rng)
    for count in (1000, MILLION):
        yield _held_out(rng, count)
    yield _linear(data)


def _ours(name: str, **fields: Any) -> tuple[float, Any]:
    work = partial(genbound.run, name, **fields)
    work()
    return timed(work)


def _draw(rng: np.random.Generator, count: int, distance: float, share: float) -> pd.DataFrame:
    """Labels, and the true chance of a positive as the score."""
    y = rng.random(count) < share
    x = rng.normal(size=count) + distance * y
    score = expit(distance * (x - distance / 2) + np.log(share / (1 - share)))
    return pd.DataFrame({"y": y.astype(int), "p": (score >= 0.5).astype(int), "s": score})


def _report(work: str, table: pd.DataFrame, positive: int) -> Comparison:
    fields = {"label": "y", "prediction": "p", "score": "s", "positive_label": positive}
    y, p, s = (table[name].to_numpy() for name in "yps")
    ours = partial(genbound.run, "evaluate", table=table, **fields)
    ours()
    (seconds, result), (baseline, (report, auc)) = raced(
        ours,
        lambda: (classification_report(y, p, output_dict=True), roc_auc_score(y == positive, s)),
        rounds=3,
    )
    found = {row.caption: row.estimate for row in result.metrics}
    pairs = [found["auc"], found["macro_f1"]], [auc, report["macro avg"]["f1-score"]]
    peer = "classification_report and roc_auc_score, without intervals"
    return Comparison(work, seconds, peer, baseline, bool(np.allclose(*pairs)), 2)


def _binary_report(rng: np.random.Generator) -> Comparison:
    return _report("evaluate, 1,000,000 rows with 8% positives", _draw(rng, MILLION, 3, 0.08), 1)


def _cifar_report(rng: np.random.Generator, data: Path) -> Comparison:
    with np.load(data / "cifar10-predictions.npz") as arrays:
        chances, labels = arrays["probabilities"], arrays["labels"]
    table = pd.DataFrame({"y": labels, "p": chances.argmax(1), "s": chances[:, 3].astype(float)})
    table = table.iloc[rng.integers(len(table), size=MILLION)].reset_index(drop=True)
    return _report("evaluate, 1,000,000 rows drawn from CIFAR-10 predictions", table, 3)


def _our_threshold(table: pd.DataFrame, precision: float) -> float | None:
    fields = {"label": "y", "score": "s", "metric": "precision", "at_least": precision}
    return genbound.run("choose-threshold", table=table, **fields).threshold


def _mapies_threshold(table: pd.DataFrame, precision: float) -> float | None:
    """With its defaults, but at our confidence."""
    controller = BinaryClassificationController(
        lambda scores: np.c_[1 - scores, scores], "precision", precision, confidence_level=0.95
    )
    with warnings.catch_warnings(action="ignore"):
        return controller.calibrate(table.s.to_numpy(), table.y.to_numpy()).best_predict_param


def _threshold_speed(rng: np.random.Generator) -> Comparison:
    table = _draw(rng, MILLION, 3, 0.3)
    _our_threshold(table, 0.95)
    seconds, ours = timed(partial(_our_threshold, table, 0.95))
    baseline, theirs = timed(partial(_mapies_threshold, table, 0.95), 1)
    work, agrees = "choose-threshold, 1,000,000 rows", abs(ours - theirs) < 0.02
    return Comparison(work, seconds, "MAPIE", baseline, bool(agrees), 20)


def _threshold_recall(rng: np.random.Generator) -> Comparison:
    """Recall on new rows at a certified precision; 0 where no threshold is certified."""
    recalls = []
    for distance, share, precision in TASKS:
        fresh = _draw(rng, 200_000, distance, share).query("y == 1").s.to_numpy()
        for size in np.repeat(SIZES, DRAWS):
            table = _draw(rng, 2 * size, distance, share)
            found = _our_threshold(table[:size], precision), _mapies_threshold(table, precision)
            recalls.append([0 if each is None else np.mean(fresh >= each) for each in found])
    ours, theirs = np.mean(recalls, axis=0)
    return Comparison(
        f"choose-threshold, mean over {len(TASKS)} tasks of {SIZES[0]} to {SIZES[-1]:,} rows",
        1 - ours,
        "MAPIE with twice the rows",
        1 - theirs,
        None,
        1,
        unit="of positives missed",
        note=f"recall {ours:.3f} against {theirs:.3f}",
    )


def _bounded_losses(rng: np.random.Generator) -> Comparison:
    losses = rng.beta(0.2, 5, MILLION)
    seconds, result = _ours("certify", losses=losses, loss_bound=1)
    width, usual = (
        each.value - losses.mean()
        for each in (result.certificate, result.certificate.alternatives[0])
    )
    agrees = bool(np.isclose(width, 1.645 * losses.std() / 1000, rtol=0.02))
    note = f"{usual / width:.1f} times narrower than kl inversion"
    work = "certify, 1,000,000 real-valued losses"
    return Comparison(work, seconds, ALLOWED, 1, agrees, 1, note=note)


def _held_out(rng: np.random.Generator, count: int) -> Comparison:
    labels = rng.integers(10, size=count)
    predictions = np.where(rng.random(count) < 0.9, labels, 0)

    def theirs() -> float:
        errors = count - int(accuracy_score(labels, predictions, normalize=False))
        return float(binomtest(errors, count, alternative="less").proportion_ci().high)

    seconds, result = _ours("certify", predictions=predictions, labels=labels)
    baseline, limit = timed(theirs)
    agrees = bool(np.isclose(result.certificate.value, limit))
    work = f"certify, {count:,} predictions"
    return Comparison(work, seconds, "accuracy_score and binomtest", baseline, agrees, 2)


def _linear(data: Path) -> Comparison:
    x, y = load(data, "mnist-train")
    model, rng, draws = RidgeClassifier(alpha=30).fit(x, y), np.random.default_rng(0), 100
    fields = {"weights": model.coef_, "intercept": model.intercept_, "features": x, "labels": y}
    fields["features_learned"] = False
    seconds, result = _ours("certify", **fields)
    noise, quiet = result.randomised, np.asarray(result.randomised.quiet_directions)

    def drawn_error() -> float:
        normal = rng.standard_normal((10, x.shape[1] + 1))
        normal -= normal @ quiet.T @ quiet
        scores = x @ (model.coef_ + noise.weight_noise * normal[:, :-1]).T
        scores += model.intercept_ + noise.intercept_noise * normal[:, -1]
        return float(np.mean(scores.argmax(axis=1) != y))

    baseline, errors = timed(lambda: [drawn_error() for _ in range(draws)], 1)
    return Comparison(
        "certify, a linear model on MNIST's 60,000 training rows",
        seconds,
        f"{draws} draws from the posterior, given the noise",
        baseline,
        bool(abs(np.mean(errors) - noise.train_error) < 4 * np.std(errors) / draws**0.5),
        2,
        note=f"error {result.empirical_risk:.3f}, certificate {result.certificate.value:.3f}",
    )
