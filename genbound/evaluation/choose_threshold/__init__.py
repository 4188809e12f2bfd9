"""`choose-threshold`: the most useful threshold on a score at which a metric is certified."""

from genbound.evaluation.choose_threshold.schema import (
    ChooseThresholdRequest,
    ChooseThresholdResult,
    check,
    cost,
)
from genbound.operations.operation import Experiment, lazy

operation = Experiment(
    name="choose-threshold",
    version=2,
    title="Choose a certified threshold",
    topic="quality",
    rank=30,
    statement="The most useful threshold on a model's score at which its precision, recall, "
    "false-positive rate, or error among the rows that it answers, is certified. The same rows "
    "choose the threshold and certify it.",
    assumptions=[
        "The rows, or else their clusters, are independent draws from what the model will meet.",
        "They played no part in training, and judge at most `candidates` models or targets.",
    ],
    source="Clopper and Pearson 1934; Ville 1939; Angelopoulos et al. 2021, Learn then Test",
    request=ChooseThresholdRequest,
    result=ChooseThresholdResult,
    check=check,
    cost=cost,
    run=lazy("genbound.evaluation.choose_threshold.report:choose"),
    main=("positive_label", "at_least", "at_most", "prediction", "cluster", "prevalence"),
    example={
        "table": {
            "truth": [int(i >= 40 or i % 7 == 6) for i in range(80)],
            "probability": [i / 80 for i in range(80)],
        },
        "label": "truth",
        "score": "probability",
        "metric": "precision",
        "at_least": 0.8,
    },
)
