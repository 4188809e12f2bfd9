"""`genbound.audit`: trains a learner on a plan's runs, then measures and attacks the models."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit, logsumexp
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, indexable
from tqdm.auto import tqdm

from genbound.bounds.premises.learners import (
    TrainedPart,
    check_retrained,
    comparable_rows,
    find_repeats,
    has_class_scores,
    read_labels,
    row_count,
    seeded_clone,
    trained_parts,
)
from genbound.bounds.premises.verdicts import findings, summarize
from genbound.data.array_info import plain
from genbound.data.arrays import Array
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats, Indices
from genbound.operations.catalogue import run
from genbound.privacy.membership_attack.schema import (
    MembershipAttackRequest,
    MembershipAttackResult,
    Signal,
    check,
    check_range,
)
from genbound.privacy.supersample import runs_to_find_memorization
from genbound.privacy.supersample_audit.report import gap_sentence
from genbound.privacy.supersample_audit.schema import SupersampleAuditResult
from genbound.results import Plot

_USUAL_RUNS = 32
_MIN_ROWS = 20


class AuditReport(MembershipAttackResult, SupersampleAuditResult):
    """`memorization`, `scores` and `risk` have an entry for each row of the data.

    Of an odd number of rows, one is in no run, and its entries are 0.
    """

    loss: str = Field(description="The loss whose gap is measured and bounded.")
    memorized_rows: list[int] | None = Field(
        description="Every row that is significantly memorized, the worst first; null if the runs "
        "cannot tell."
    )
    per_row: Table = Field(description="Each row's `memorization`, `significant` and `risk`.")
    signal: Signal = Field(description="What `signals` holds.")
    signals: Array = Field(description="Runs × rows, to give to `membership-attack` again.")
    members: Array = Field(description="Runs × rows: 1 if the run trained on the row.")

    def plots(self) -> dict[str, Plot]:
        return SupersampleAuditResult.plots(self) | MembershipAttackResult.plots(self)


class _Run(NamedTuple):
    """One trained model's figures on every row."""

    signal: Signal
    signals: Floats
    loss: str
    losses: NDArray[Any]
    loss_bound: float = 1.0
    predictions: NDArray[Any] | None = None
    # The model's parts that came already trained, if it is an estimator.
    parts: Sequence[TrainedPart] = ()

    @classmethod
    def of_classifier(cls, signal: Signal, signals: Floats, predicted: Any, labels: Any) -> Self:
        return cls(signal, signals, "0-1 loss", predicted != labels, 1.0, predicted)


# Trains on some rows, with the labels of as many rows and a seed, and measures the model on all.
_Observer = Callable[[Indices, Indices, int], _Run]


def audit(
    learner: Any,
    x: Any,
    y: Any,
    *,
    runs: int | None = None,
    signal: Signal | None = None,
    loss_bound: float | None = None,
    delta: float = 0.05,
    seed: int = 0,
    progress: bool = True,
    **attack: Any,
) -> Any:
    """Train `learner` on `runs` halves of the rows, and return an `AuditReport`.

    `learner` is a scikit-learn estimator, or a function `learner(x_train, y_train, x, y)` that
    trains a fresh model on the first two and returns what it gives each row of `x`: a matrix of
    probabilities or logits, with a column for each class in sorted order, or one number a row,
    whose kind is `signal`. As for `self_certify`, it may instead be `learner(x_train, y_train)`,
    and return a fitted estimator or a function of rows.

    A squared error, or a function's loss, is clipped at `loss_bound` for the gap. Other keywords,
    such as `fail_on_leak`, `privacy_delta` and `cmi`, go to `membership-attack`.
    """
    observe = _observer(learner, x, y, signal, loss_bound)
    size = len(y)
    settings: dict[str, Any] = {"delta": delta, "seed": seed}
    # Refuse a faulty setting now, not after hours of training.
    if fixed := attack.keys() & {"signals", "members", "pairs", "target", "base"}:
        raise InvalidInput(fixed.pop(), "`audit` sets this itself; leave it out", code="conflict")
    placeholders = {"signals": [[0, 0]], "members": [[0, 1]], "signal": signal or "logit"}
    request = MembershipAttackRequest.parse(placeholders | settings | attack)
    check(request)
    if runs is None:
        runs = max(_USUAL_RUNS, runs_to_find_memorization(size, delta) + 2)
    plan = run("supersample-plan", size=size, runs=runs, **settings)
    pairs, masks = plan.pairs, plan.masks
    # The first run is attacked. With coins of its own, the references know nothing of its members.
    masks[0] = trial_generator(seed, "target").integers(2, size=plan.n)
    members = np.zeros((runs, size), np.uint8)
    np.put_along_axis(members, np.where(masks, pairs[:, 1], pairs[:, 0]), 1, axis=1)
    trained = []
    for index in tqdm(range(runs), "Training", unit="model", disable=not progress):
        generator = trial_generator(seed, "training", index)
        rows = generator.permutation(np.flatnonzero(members[index]))
        trained.append(observe(rows, rows, int(generator.integers(2**31))))
        if len(trained) == min(2, runs):
            _check_it_retrains(trained, observe, rows, generator)
    first, signals = trained[0], np.array([each.signals for each in trained])
    table = {"losses": np.array([each.losses[pairs] for each in trained]), "masks": masks}
    if first.predictions is not None:
        table["predictions"] = np.array([each.predictions for each in trained])[:, pairs]
    gaps = run(
        "supersample-audit",
        **table,
        pairs=pairs,
        loss_bound=first.loss_bound,
        top=request.top,
        **settings,
    )
    table = {"signals": signals[:, pairs], "members": masks, "pairs": pairs}
    attacks = run("membership-attack", **table, signal=first.signal, **settings, **attack)
    fields = {"loss": first.loss, "signal": first.signal, "signals": signals, "members": members}
    return _combined(gaps, attacks, pairs, fields | {"warnings": _copy_warnings(x)})


def _check_it_retrains(
    trained: list[_Run], observe: _Observer, rows: Indices, generator: np.random.Generator
) -> None:
    """Refuse a model that was fitted beforehand.

    It treats members and others alike, so even one that memorized every row would show no leak.
    """
    first, last = trained[0], trained[-1]

    def is_unchanged(run: _Run) -> bool:
        return np.allclose(run.signals, first.signals, rtol=1e-5, atol=1e-8)

    # On easy data two honest fits can agree exactly. A fit on shuffled labels tells them apart.
    if last is first or is_unchanged(last):
        last = observe(rows, generator.permutation(rows), 0)
    check_retrained(first.parts, last.parts, "learner")
    is_constant = first.predictions is not None and np.ptp(first.predictions) == 0
    if is_unchanged(last) and not is_constant:
        raise InvalidInput(
            "learner",
            "gives the same outputs whichever rows and labels it is trained on. Train a fresh "
            "model in each call. To test a model that is already fitted, give its losses on its "
            "training rows and on held-out rows to `membership-audit`",
            code="premise",
        )


def _copy_warnings(x: Any) -> list[str]:
    # A function may take rows that no array can hold.
    with suppress(InvalidInput):
        if count := find_repeats(comparable_rows(x), natural=False).count:
            return [
                f"{count:,} rows repeat another. A held-out row whose copy was trained on looks "
                "like a member, which hides leaks and gaps; drop them if they are copies."
            ]
    return []


def _combined(gaps: Any, attacks: Any, pairs: NDArray[Any], fields: dict[str, Any]) -> AuditReport:
    def by_row(values: NDArray[Any]) -> Floats:
        placed = np.zeros(fields["signals"].shape[1])
        placed[pairs.ravel()] = values.ravel()
        return placed

    memorization, rows = by_row(gaps.memorization), pairs[gaps.significant == 1]
    worst_first = rows[np.argsort(-memorization[rows], kind="stable")].tolist()
    warnings = gaps.warnings + attacks.warnings + fields["warnings"]
    # How each finding was reached is left to the fields.
    leak = [line for line in findings(attacks) if not line.startswith(("The evidence", "Model "))]
    lines = [*leak, findings(gaps)[-1], gap_sentence(gaps.gap, fields["loss"])]
    fields |= {
        "summary": summarize("\n".join(lines), warnings),
        "warnings": warnings,
        "memorized_rows": None if gaps.memorized is None else worst_first,
        "memorization": memorization,
        "significant": by_row(gaps.significant).astype(np.uint8),
        "scores": by_row(attacks.scores),
        "risk": None if attacks.risk is None else by_row(attacks.risk),
        "most_exposed": [
            each.model_copy(update={"record": each.row}) for each in attacks.most_exposed
        ],
    }
    columns = {name: fields[name] for name in ("memorization", "significant", "risk")}
    fields["per_row"] = Table.with_ids("row", np.arange(len(memorization)), columns).plain()
    # As from `genbound.run`, the arrays stay numpy's.
    return AuditReport.model_construct(**dict(gaps) | dict(attacks) | fields)


def _observer(
    learner: Any, x: Any, y: Any, signal: Signal | None, loss_bound: float | None
) -> _Observer:
    """Check the learner and its data, and wrap an estimator and a function alike."""
    rows = row_count(x)
    if rows != len(y) or rows < _MIN_ROWS:
        raise InvalidInput(
            "y",
            f"has {len(y):,} rows and `x` {rows:,}; give as many, and {_MIN_ROWS} or more",
            code="wrong_shape",
        )
    if loss_bound is not None and not 0 < loss_bound < np.inf:
        raise InvalidInput("loss_bound", "give a positive number", code="out_of_range")
    x = indexable(x)[0]
    if hasattr(learner, "__sklearn_tags__") and not isinstance(learner, type):
        if not (is_classifier(learner) or is_regressor(learner)):
            raise InvalidInput(
                "learner",
                "is neither a classifier nor a regressor; give a function",
                code="wrong_type",
            )
        if signal is not None:
            raise InvalidInput(
                "signal", "goes with a function; an estimator needs none", code="conflict"
            )
        labels = read_labels(y).dense(None)

        def fit(rows: Indices, label_rows: Indices, seed: int) -> _Run:
            model = seeded_clone(learner, seed, "learner").fit(
                _safe_indexing(x, rows), labels[label_rows]
            )
            return _from_estimator(model, x, labels, loss_bound)._replace(
                parts=trained_parts(model)
            )

        return fit
    if isinstance(learner, type) or not callable(learner):
        raise InvalidInput(
            "learner",
            "give a scikit-learn estimator, such as LogisticRegression(), or a function "
            "learner(x_train, y_train, x, y) that trains a model and returns its signals on x",
            code="wrong_type",
        )

    def observe(rows: Indices, label_rows: Indices, _: int) -> _Run:
        own = _safe_indexing(x, rows), _safe_indexing(y, label_rows)
        outputs = learner(*own) if _takes_two_arguments(learner) else learner(*own, x, y)
        if hasattr(outputs, "__sklearn_tags__"):
            found = _from_estimator(outputs, x, read_labels(y).dense(None), loss_bound)
            return found._replace(parts=trained_parts(outputs))
        return _from_outputs(
            outputs(x) if callable(outputs) else outputs, y, signal, loss_bound or 1.0
        )

    return observe


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    required = [each.kind for each in parameters if each.default is each.empty]
    return len(required) == 2 and inspect.Parameter.VAR_POSITIONAL not in required


def _from_estimator(model: Any, x: Any, y: NDArray[Any], loss_bound: float | None) -> _Run:
    predicted = np.ravel(model.predict(x))
    if is_regressor(model):
        errors, limit = np.abs(predicted - y), loss_bound or float(f"{y.var():.2g}") or 1.0
        name = f"squared error, clipped at {limit:g}"
        return _Run("logit", -errors, name, np.minimum(errors**2, limit), limit)
    classes, labels = np.unique(y, return_inverse=True)
    # A run's rows may lack a rare class.
    known, predicted = classes.searchsorted(model.classes_), classes.searchsorted(predicted)
    if hasattr(model, "predict_proba"):
        probabilities = np.zeros((len(y), len(classes)))
        probabilities[:, known] = model.predict_proba(x)
        signals = probabilities[np.arange(len(y)), labels].clip(0, 1)
        return _Run.of_classifier("probability", signals, predicted, labels)
    if has_class_scores(model):
        logits, decisions = np.full((len(y), len(classes)), -np.inf), model.decision_function(x)
        logits[:, known] = np.c_[-decisions, decisions] / 2 if decisions.ndim == 1 else decisions
        return _Run.of_classifier("logit", _true_class_logit(logits, labels), predicted, labels)
    return _Run.of_classifier("loss", 1.0 * (predicted != labels), predicted, labels)


def _from_outputs(outputs: Any, y: Any, signal: Signal | None, loss_bound: float) -> _Run:
    values = plain(outputs)
    if values.dtype.kind not in "biuf" or values.shape[:1] != (len(y),) or values.ndim > 2:
        raise InvalidInput(
            "learner",
            f"returned {values.dtype} of shape {values.shape}; return numbers for all {len(y):,} "
            "rows of its third argument",
            code="wrong_shape",
        )
    values = values.astype(np.float64)
    if np.isnan(values).any():
        raise InvalidInput(
            "learner", "returned NaN; did its training diverge?", code="missing_values"
        )
    if values.size > len(y):
        return _from_class_scores(values, y, signal)
    values = values.ravel()
    if signal is None:
        raise InvalidInput(
            "signal",
            'say what the one number a row is: a "loss", a "probability" or a "logit"',
            code="required",
        )
    check_range(signal, values.min(), values.max(), "learner")
    if signal == "loss":
        name = f"loss, clipped at {loss_bound:g}"
        return _Run(signal, values, name, np.minimum(values, loss_bound), loss_bound)
    losses = expit(-values) if signal == "logit" else 1 - values
    return _Run(signal, values, "loss 1 − p, p being the true class's probability", losses)


def _from_class_scores(scores: Floats, y: Any, signal: Signal | None) -> _Run:
    classes, labels = read_labels(y).categories()
    if len(classes) != scores.shape[1] and np.isin(classes, np.arange(scores.shape[1])).all():
        # Numbered classes, of which the data lacks some.
        labels = classes[labels].astype(int)
    elif len(classes) != scores.shape[1] or signal == "loss":
        raise InvalidInput(
            "learner",
            f"returned {scores.shape[1]:,} columns; return probabilities or logits for the "
            f"{len(classes):,} classes of `y` in sorted order, or one number a row",
            code="wrong_shape",
        )
    summing_to_one = scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=0.01)
    if signal == "probability" or (signal is None and summing_to_one):
        check_range("probability", scores.min(), scores.max(), "learner")
        with np.errstate(divide="ignore"):
            scores = np.log(scores)
    return _Run.of_classifier("logit", _true_class_logit(scores, labels), scores.argmax(1), labels)


def _true_class_logit(logits: Floats, labels: NDArray[Any]) -> Floats:
    """ln(p/(1 − p)) after a softmax, without forming p, which rounds to 1."""
    is_true = np.arange(logits.shape[1]) == labels[:, None]
    logit: Floats = logits[is_true] - logsumexp(np.where(is_true, -np.inf, logits), axis=1)
    return logit
