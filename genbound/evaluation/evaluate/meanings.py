"""Each metric in plain words, for someone who chooses one from a list."""

from typing import Any

from genbound.evaluation.evaluate.metrics import METRICS, metric_name

MEANINGS = {
    "accuracy": "The share of rows that are right.",
    "error": "The share of rows that are wrong.",
    "precision": "Of the rows predicted as the class, the share that belong to it.",
    "recall": "Of the rows that belong to the class, the share that are found.",
    "f1": "The harmonic mean of the class's precision and recall.",
    "false_positive_rate": "Of the rows outside the class, the share that are predicted as it.",
    "sensitivity": "Another name for recall: the share of the class's rows that are found.",
    "specificity": "Of the rows outside the class, the share that are not predicted as it.",
    "false_negative_rate": "Of the rows that belong to the class, the share that are missed.",
    "npv": "Of the rows not predicted as the class, the share that are indeed outside it.",
    "selection_rate": "The share of all rows that are predicted as the class.",
    "macro_precision": "Precision, averaged so that each class counts alike.",
    "macro_recall": "Recall, averaged so that each class counts alike.",
    "macro_f1": "F1, averaged so that each class counts alike.",
    "macro_false_positive_rate": "The false-positive rate, averaged over the classes.",
    "balanced_accuracy": "Another name for mean recall, in which each class counts alike.",
    "auc": "The chance that a row of the class has a higher `score` than a row outside it.",
    "brier": "The mean squared gap between the probability in `score` and what happened.",
    "grade": "The mean of the column `grade`.",
    "pass_at": "The chance that at least one of k tries at a question passes.",
    "loss": "The mean of the column `loss`.",
    "error_quantile": "The absolute error within which a given share of the rows stay.",
    "mean_absolute_error": "The mean distance between the prediction and the true value.",
    "mean_squared_error": "The mean squared distance between the prediction and the true value.",
    "accuracy_gain": "The model's accuracy less that of `baseline`.",
    "recall_gain": "The model's recall of the class less that of `baseline`.",
    "auc_gain": "The model's AUC less that of `baseline`.",
    "grade_gain": "The model's mean grade less that of `baseline`.",
    "loss_gain": "The mean loss of `baseline` less that of the model.",
    "mean_absolute_error_gain": "The mean absolute error of `baseline` less that of the model.",
}


def metric_choices() -> list[Any]:
    """What a form needs to offer each metric, with its names across groups."""
    return [
        {
            "name": name,
            "worst": metric_name(name, "worst"),
            "gap": metric_name(name, "gap"),
            "words": metric.words,
            "meaning": MEANINGS[name],
            "detail": metric.detail,
            "higher_is_better": metric.higher_is_better,
        }
        for name, metric in METRICS.items()
    ]
