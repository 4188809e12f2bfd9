"""`genbound.self_certify`: Pick-to-Learn around a scikit-learn estimator or a training function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing, indexable

from genbound.bounds.premises.learners import (
    check_retrained,
    comparable_rows,
    find_repeats,
    has_class_scores,
    read_labels,
    row_count,
    seeded_clone,
    trained_parts,
)
from genbound.data.array_info import plain
from genbound.data.arrays import Array
from genbound.data.classes import class_counts, class_indices, find_classes
from genbound.errors import InvalidInput
from genbound.evaluation.pick_to_learn.certificate import TrainingSet, pick_to_learn
from genbound.evaluation.pick_to_learn.rounds import content_tags, row_contents, signed_margins
from genbound.evaluation.pick_to_learn.schema import PickingResult, PickingSettings, refuse_padding
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import Premise
from genbound.operations.operation import Progress, no_progress

# Until it has this many rows a learner is not called, and it may refuse up to this many.
_MIN_ROWS, _MAX_REFUSED = 8, 2000
_MAX_KEPT = 4000
_LEARNER = "estimator_or_function"
# Even in half precision, rounding moves a score by less than this share of the largest.
_ROUNDING = 0.02
_OWN_ROWS_ONLY = Premise(
    "kept-rows-only",
    "The learner reads no rows but those it is given, not even through features or a starting "
    "point that were fitted on these rows, and its model predicts each row on its own.",
)


class SelfCertified(PickingResult):
    """What `genbound.self_certify` returns: your fitted model, and its certificate."""

    model: Any = Field(exclude=True, description="The fitted estimator, or what the function gave.")


def self_certify(
    estimator_or_function: Any,
    x: Any,
    y: Any,
    *,
    batch_share: float = 0.03,
    progress: Progress = no_progress,
    **settings: Any,
) -> SelfCertified:
    """Train a classifier on a few of the rows, and certify its error on new rows.

    An estimator is cloned for each fit, with any unset `random_state` fixed. A function
    `train(x, y)` must return a fresh model each time: something with `predict`, or a function of
    rows that gives a label for each, or a score for each class: the sorted classes that it was
    trained on, or the labels 0, 1, 2 and so on. Each fit adds `batch_share` to the rows kept: less
    keeps fewer rows, and takes more fits.

    `settings` are `delta`, `candidates`, `noisy_labels`, `max_kept` and `natural_repeats`, as in
    the experiment `self-certify`.
    """
    chosen = PickingSettings.parse(settings)
    if not 0 <= batch_share <= 1:
        raise InvalidInput(
            "batch_share", f"is {batch_share}; give a share from 0 to 1", code="out_of_range"
        )
    train, labels = _Tested(_trainer(estimator_or_function)), _labels(y)
    if row_count(x) != len(labels):
        raise InvalidInput(
            "y", f"has {len(labels)} labels; give one for each row of `x`", code="wrong_shape"
        )
    (x,) = indexable(x)
    rows = comparable_rows(x)
    sample = TrainingSet(
        tags=content_tags(row_contents(rows) if isinstance(rows, Array) else rows, labels),
        classes=find_classes(labels)[1],
        repeats=find_repeats(rows, natural=chosen.natural_repeats),
    )
    found = pick_to_learn(
        lambda noisy: _Refitted(train, x, labels, batch_share, noisy),
        sample,
        chosen,
        chosen.limit(len(labels), _MAX_KEPT),
        progress,
    )
    if train.refusal and (not train.heeds_labels or isinstance(found.stop.model, DummyClassifier)):
        raise train.refusal
    if not train.heeds_labels:
        raise InvalidInput(
            _LEARNER,
            "ignores the labels that it is given; train on those rows alone. To certify a model "
            "that is already fitted, use `evaluate` on rows that it has not seen",
            code="premise",
        )
    answer = found.answer(_OWN_ROWS_ONLY)
    answer["summary"] += (
        "\nThe certificate holds only if no feature or starting point was fitted on these rows."
    )
    # As from `genbound.run`, the array stays numpy's.
    answer |= {"kept_rows": found.kept_rows, "model": found.stop.model}
    return SelfCertified.model_construct(**answer)


def _trainer(learner: Any) -> Callable[[Any, Any], Any]:
    if not hasattr(learner, "fit"):
        if not callable(learner):
            raise InvalidInput(
                _LEARNER, "give a classifier, or a function of x and y", code="wrong_type"
            )
        function: Callable[[Any, Any], Any] = learner
        return function
    if isinstance(learner, type) or not hasattr(learner, "get_params"):
        raise InvalidInput(
            _LEARNER,
            "cannot be cloned; give an instance of an estimator, or a function of x and y",
            code="wrong_type",
        )
    if hasattr(learner, "__sklearn_tags__") and is_regressor(learner):
        raise InvalidInput(_LEARNER, "is a regressor; give a classifier", code="wrong_type")
    return lambda x, y: seeded_clone(learner, 0, "estimator_or_function").fit(x, y)


def _labels(y: Any) -> NDArray[Any]:
    labels = read_labels(y)
    classes = class_counts(labels.info, "y")
    refuse_padding(classes, "y")
    if len(classes) < 2 or labels.shape[0] < _MIN_ROWS:
        raise InvalidInput(
            "y", f"needs at least two classes and {_MIN_ROWS} rows; add some", code="too_few"
        )
    return labels.dense(bool if plain(y).dtype == bool else None)


class _Refitted:
    """A `Learner` that trains afresh on the kept rows, in the order in which they were picked."""

    watched_margin = 0.0

    def __init__(
        self,
        train: Callable[[Any, Any], Any],
        x: Any,
        labels: NDArray[Any],
        batch_share: float,
        noisy: bool,
    ) -> None:
        self._train, self._x, self._labels, self.batch_share = train, x, labels, batch_share
        self._kept, self._noisy = np.empty(0, np.intp), noisy

    def learn(self, rows: Indices, margins: Floats) -> None:
        self._kept = np.r_[self._kept, rows]
        x, y = _safe_indexing(self._x, self._kept), self._labels[self._kept]
        self._classes = np.unique(y)
        model = self._train(x, y)
        self._trained = model is not None
        self._model = model if self._trained else DummyClassifier().fit(x, y)

    def model(self) -> Any:
        return self._model

    def margins(self, rows: Indices) -> Floats:
        """The model's own predictions say which rows are wrong. Its scores only rank them."""
        truth = class_indices(self._labels[rows], self._classes)
        if not self._trained:
            # Every row counts as wrong, which is safe, and has the next ones picked by their tags.
            return np.where(truth < 0, -np.inf, 0.0)
        predicted, scores = _predict(
            self._model, _safe_indexing(self._x, rows), len(rows), self._classes
        )
        sizes = np.ones(len(rows))
        if scores is not None:
            with np.errstate(all="ignore"):
                margins = signed_margins(scores, truth, self._noisy)
            sizes = np.maximum(np.nan_to_num(abs(margins)), 1e-9)
        return np.where(truth < 0, -np.inf, np.where(predicted == truth, sizes, -sizes))


class _Tested:
    """A training function, tried on wrong labels too until it shows that it learns from them.

    A model that was fitted beforehand, perhaps on these very rows, would keep almost none of them.
    """

    def __init__(self, train: Callable[[Any, Any], Any]) -> None:
        self._train, self.heeds_labels = train, False
        # Of the latest rows that it was given.
        self.refusal: ValueError | None = None

    def __call__(self, x: Any, y: NDArray[Any]) -> Any:
        """None if the rows are too few, as 10 are for 20 principal components or 15 neighbours."""
        classes = np.unique(y)
        if len(classes) < 2 or len(y) < _MIN_ROWS:
            return None
        try:
            model = self._train(x, y) if self.heeds_labels else self._test(x, y)
            _predict(model, _safe_indexing(x, [0, 1]), 2, classes)
        except ValueError as refusal:
            if isinstance(refusal, InvalidInput) or len(y) > _MAX_REFUSED:
                raise
            self.refusal = refusal
            return None
        self.refusal = None
        return model

    def _test(self, x: Any, y: NDArray[Any]) -> Any:
        classes, places = np.unique(y, return_inverse=True)

        def answers(model: Any, parts: int = 1) -> Floats:
            found = []
            for rows in np.array_split(np.arange(len(y)), parts):
                predicted, scores = _predict(model, _safe_indexing(x, rows), len(rows), classes)
                found.append(predicted if scores is None else scores)
            return np.nan_to_num(np.concatenate(found, dtype=np.float64), posinf=0, neginf=0)

        misled = self._train(x, np.roll(classes, 1)[places])
        before, parts = answers(misled), trained_parts(misled)
        model = self._train(x, y)
        check_retrained(parts, trained_parts(model), _LEARNER)
        if np.abs(answers(misled, parts=2) - before).max() > _ROUNDING * np.abs(before).max():
            raise InvalidInput(
                _LEARNER,
                "its model answers differently when asked again. Return a fresh model from each "
                "call, which predicts each row on its own, with no dropout or batch statistics",
                code="premise",
            )
        self.heeds_labels = not np.array_equal(answers(model), before)
        return model


def _predict(
    model: Any, x: Any, count: int, classes: NDArray[Any]
) -> tuple[Indices, Floats | None]:
    """Each row's place among the classes, and its score for each if the model has scores."""
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise InvalidInput(
            _LEARNER, "must return a fitted model, or a function of rows", code="wrong_type"
        )
    answers, shape = plain(predict(x)), (count, len(classes))
    one_a_class = answers.ndim == 2 and answers.shape[1] > 1 and len(answers) == count
    if one_a_class and np.isfinite(answers).all():
        if answers.shape == shape:
            return answers.argmax(axis=1), answers
        # A network's head has an output for each label from 0, whichever it has seen so far.
        if classes.dtype.kind != "U" and np.isin(classes, range(answers.shape[1])).all():
            return class_indices(answers.argmax(axis=1), classes), answers[:, classes.astype(int)]
    if answers.shape not in ((count,), (count, 1)):
        raise InvalidInput(
            _LEARNER,
            f"its model gave shape {answers.shape} for {count} rows; give a label for each, "
            f"or a finite score for each of the {shape[1]} classes that it was trained on",
            code="wrong_shape",
        )
    if answers.dtype.kind == "f" and not np.array_equal(answers, answers.round()):
        raise InvalidInput(
            _LEARNER,
            "its model gave one fraction for each row; give a label, or a score for each class",
            code="wrong_type",
        )
    predicted = class_indices(answers.ravel(), classes)
    method = "decision_function" if has_class_scores(model) else "predict_proba"
    if not hasattr(model, method):
        return predicted, None
    scores = plain(getattr(model, method)(x)).astype(np.float64)
    binary = scores.shape == (count,) and shape[1] == 2
    return predicted, scores if binary or scores.shape == shape else None
