"""scikit-learn estimators: the encoder, and the predictive model as a classifier or a regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from genbound.data.array_info import plain, refuse_masked
from genbound.data.arrays import Array, check_dimension
from genbound.data.matching import ExpectedColumns, with_columns_of, with_mask
from genbound.errors import InvalidInput, as_invalid_input
from genbound.numerics.notation import Floats
from genbound.sparse.mode import Mode
from genbound.sparse.model import SparseModel
from genbound.sparse.solver.encoder import Encoder, Encoding
from genbound.sparse.training.learning import BATCH_SIZE, STEPS, LearningSamples, OnlineLearner
from genbound.sparse.training.scoring import score
from genbound.sparse.training.settings import TrainingSettings, check_learnable, check_trainable
from genbound.sparse.training.targets import Targets, choose_classes
from genbound.sparse.training.task_driven import train
from genbound.sparse.training.task_gradient import log_probabilities

_DEFAULT = TrainingSettings()


def _unwrapped(values: Any, field: str) -> Any:
    """scikit-learn would drop a mask, and cannot read a tensor that requires grad."""
    with as_invalid_input(field):
        refuse_masked(values)
    return plain(values) if hasattr(values, "detach") else values


class _SparseEstimator(BaseEstimator):  # type: ignore[misc]
    """`model_` is the fitted `SparseModel`; `model_.to_dataset()` is a request's `model`."""

    model_: SparseModel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def components_(self) -> Floats:
        """The atoms, one a row."""
        return self.model_.dictionary

    def _validate(self, X: Any, *y: Any, **options: Any) -> Any:
        X, *labels = (_unwrapped(each, field) for field, each in zip("Xy", (X, *y), strict=False))
        if options.get("reset") is False:
            X = with_columns_of(X, ExpectedColumns(self._columns() or [], "fit"), "X")
        return validate_data(self, X, *labels, accept_sparse="csr", **options)

    def _columns(self) -> list[str] | None:
        return self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None

    def _atom_count(self, samples: int) -> Any:
        return min(_DEFAULT.atoms, samples) if self.atoms is None else self.atoms

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))


class SparseEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SparseEstimator):  # type: ignore[misc]
    """`learn_dictionary` and `encode` as a transformer, with their settings and their defaults.

    `fit` learns `atoms` atoms (by default 100, or one a sample if there are fewer), unless a
    `dictionary` is given. `l1` is 0.1 if neither it nor `nonzeros` nor `max_error` is given.
    `sparse_output` gives the codes as a CSR array. Each method that takes samples takes a `mask`.
    """

    def __init__(
        self,
        atoms: int | None = None,
        *,
        l1: Any = None,
        l2: float = 0.0,
        positive: bool = False,
        positive_atoms: bool = False,
        nonzeros: int | None = None,
        max_error: float | None = None,
        normalize: bool = False,
        dictionary: Any = None,
        initial: Any = None,
        steps: int = STEPS,
        batch_size: int = BATCH_SIZE,
        threads: int | None = None,
        sparse_output: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.atoms, self.l1, self.l2, self.normalize = atoms, l1, l2, normalize
        self.positive, self.positive_atoms = positive, positive_atoms
        self.nonzeros, self.max_error = nonzeros, max_error
        self.dictionary, self.initial = dictionary, initial
        self.steps, self.batch_size, self.threads = steps, batch_size, threads
        self.sparse_output, self.random_state = sparse_output, random_state

    def fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Learn the atoms from these samples, or take the given `dictionary`."""
        return self._learn(X, mask, self.steps, afresh=True)

    def partial_fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Go on learning, by one pass over these samples."""
        return self._learn(X, mask, None, afresh=not hasattr(self, "model_"))

    def transform(self, X: Any, mask: Any = None) -> Any:
        """The codes of these samples, as samples × atoms."""
        codes = self._encode(X, mask).codes
        return codes if self.sparse_output else codes.toarray()

    def fit_transform(self, X: Any, y: Any = None, mask: Any = None) -> Any:
        """Fit, and give the codes of the same samples."""
        return self.fit(X, mask=mask).transform(X, mask=mask)

    def inverse_transform(self, X: Any) -> Floats:
        """The samples that these codes reconstruct; with `normalize`, as it scaled them."""
        check_is_fitted(self)
        codes, atoms = check_array(X, accept_sparse="csr"), len(self.components_)
        if codes.shape[1] != atoms:
            raise InvalidInput(
                "X",
                f"has {codes.shape[1]} columns; give codes on {atoms} atoms",
                code="wrong_shape",
            )
        return np.asarray(codes @ self.components_)

    def score(self, X: Any, y: Any = None, mask: Any = None) -> float:
        """Minus the codes' mean objective, so that higher is better."""
        return -float(self._encode(X, mask).objectives.mean())

    def _validate_masked(self, X: Any, mask: Any, reset: bool) -> tuple[Any, Any]:
        known = None if reset else self._columns()
        X, mask = with_mask(X, mask, ExpectedColumns(known or [], "fit"), "X")
        return self._validate(X, reset=reset, ensure_all_finite=mask is None), mask

    def _encode(self, X: Any, mask: Any) -> Encoding:
        check_is_fitted(self)
        (samples, mask), model = self._validate_masked(X, mask, reset=False), self.model_
        encoder = Encoder(
            model.dictionary, **model.mode.arguments(), expected_rows=samples.shape[0]
        )
        return encoder.encode(samples, mask=mask, normalize=model.normalize, threads=self.threads)

    def _learn(self, X: Any, mask: Any, steps: int | None, afresh: bool) -> Self:
        samples, mask = self._validate_masked(X, mask, reset=afresh)
        unset = self.l1 is None and self.nonzeros is None and self.max_error is None
        l1 = _DEFAULT.l1 if unset else self.l1
        mode = Mode.of(l1, self.l2, self.positive, self.nonzeros, self.max_error)
        if self.dictionary is None:
            source = LearningSamples.of(samples, mask, self.normalize)
            if afresh:
                self._learner = self._start_learning(source, mode)
            self._learner.mode = mode
            self._learner.learn(source, steps, self.batch_size, self.threads)
            dictionary = self._learner.dictionary
        else:
            atoms = _unwrapped(self.dictionary, "dictionary")
            atoms = with_columns_of(
                atoms, ExpectedColumns(self._columns() or [], "X", False), "dictionary"
            )
            dictionary = check_array(atoms, dtype=np.float64, order="C", copy=True)
            check_dimension(samples, dictionary.shape[1], "X")
            mode.check_atoms(len(dictionary))
            if self.atoms not in (None, len(dictionary)):
                raise InvalidInput(
                    "atoms", "differs from the rows of `dictionary`; leave it None", code="conflict"
                )
        self.model_ = SparseModel(dictionary, mode, self.normalize, columns=self._columns())
        self._n_features_out = len(dictionary)
        return self

    def _start_learning(self, source: LearningSamples, mode: Mode) -> OnlineLearner:
        if source.mask is None:
            longest = row_norms(source.samples.astype(np.float64, copy=False)).max()
            check_learnable(longest, mode.least_l1, self.normalize, "X")
        atoms = self._atom_count(source.samples.shape[0])
        if self.atoms is None and self.initial is not None:
            atoms = np.shape(self.initial)[0]
        return OnlineLearner(source, atoms, mode, self.positive_atoms, self.initial, self._seed())


class _PredictiveModel(_SparseEstimator):
    """What the classifier and the regressor share: their parameters and their training."""

    def __init__(
        self,
        atoms: int | None = None,
        *,
        l1: float = _DEFAULT.l1,
        l2: float = _DEFAULT.l2,
        positive: bool = False,
        normalize: bool = True,
        intercept: bool | None = None,
        epochs: int | None = None,
        batch_size: int = _DEFAULT.batch_size,
        step_size: float = _DEFAULT.step_size,
        reconstruction: float = _DEFAULT.reconstruction,
        random_state: Any = 0,
    ) -> None:
        self.atoms, self.l1, self.l2, self.normalize = atoms, l1, l2, normalize
        self.intercept, self.epochs, self.batch_size = intercept, epochs, batch_size
        self.step_size, self.reconstruction = step_size, reconstruction
        self.positive, self.random_state = positive, random_state

    def _train(self, samples: Any, targets: Targets) -> Self:
        count = samples.shape[0]
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in (self.get_params() | {"atoms": self._atom_count(count)}).items()
            if name in TrainingSettings.model_fields
        }
        settings = TrainingSettings.parse(given | {"seed": self._seed()})
        rows = Array(samples, self._columns())
        check_trainable(rows, count, settings.atoms, settings.l1, settings.normalize, "X")
        trained = train(rows, np.arange(count), targets, settings)
        predictor = trained.model.predictor
        assert predictor is not None
        self.model_, self.loss_curve_ = trained.model, [point.loss for point in trained.curve]
        self.coef_, self.intercept_ = predictor.weights, predictor.intercept
        return self

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        samples = self._validate(X, reset=False)
        return score(self.model_, Array(samples), np.arange(samples.shape[0]))


class SparseClassifier(ClassifierMixin, _PredictiveModel):  # type: ignore[misc]
    """A dictionary and a linear classifier of its codes, trained together.

    The parameters are the fields of `sparse-train`. `coef_` is outputs × atoms.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train the atoms and the classifier on samples and their labels."""
        samples, labels = self._validate(X, y)
        check_classification_targets(labels)
        self.classes_, values = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InvalidInput("y", "holds one class only; add samples of another", code="too_few")
        # A stored model holds plain numbers or text, never Python objects.
        classes = np.array(self.classes_.tolist())
        return self._train(
            samples, Targets("binary" if len(classes) == 2 else "multiclass", classes, values)
        )

    def decision_function(self, X: Any) -> Floats:
        """Each sample's score for each class; with two classes, that of the second."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return log_probabilities(self._scores(X))

    def predict_proba(self, X: Any) -> Floats:
        """Each sample's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each sample's most probable class."""
        chosen = choose_classes(self._scores(X))
        return np.asarray(self.classes_[chosen])


class SparseRegressor(RegressorMixin, _PredictiveModel):  # type: ignore[misc]
    """A dictionary and a linear regression on its codes, trained together.

    The parameters are the fields of `sparse-train`. `coef_` is 1 × atoms.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train the atoms and the regression on samples and their targets."""
        samples, labels = self._validate(X, y, y_numeric=True)
        return self._train(samples, Targets.of(labels.astype(np.float64), "regression", None, "y"))

    def predict(self, X: Any) -> Floats:
        """Each sample's predicted value."""
        return self._scores(X)[:, 0]
