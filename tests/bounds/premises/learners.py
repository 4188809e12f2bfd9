"""Learners that hide a fitted model, and one that only seems to."""

import copy

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def already_fitted(model):
    frozen = FrozenEstimator(model)

    def stack(part):
        return StackingClassifier([("old", part)], cv="prefit")

    def after(function):
        return make_pipeline(FunctionTransformer(function), LogisticRegression())

    return {
        "frozen": frozen,
        "in a pipeline": make_pipeline(frozen),
        "calibrated": CalibratedClassifierCV(frozen, cv=KFold(2)),
        "in a vote": VotingClassifier([("a", frozen), ("b", LogisticRegression())], voting="soft"),
        "in a stack": stack(frozen),
        "in a stack, not frozen": stack(model),
        "its method as a step": after(model.predict_proba),
        "called by a step": after(lambda x: model.predict(x)[:, None]),
        "stacked by a function": lambda x, y: stack(model).fit(x, y),
        "copied by a function": lambda x, y: stack(copy.deepcopy(model)).fit(x, y),
        "returned by a function": lambda x, y: model,
    }


def calibrated_on_half(x, y):
    """Freezes a model that it trained itself, which is sound."""
    frozen = FrozenEstimator(RidgeClassifier().fit(x[::2], y[::2]))
    return CalibratedClassifierCV(frozen, cv=KFold(2)).fit(x[1::2], y[1::2])
