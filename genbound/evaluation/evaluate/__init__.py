"""`evaluate`: from a table of held-out predictions to certified metrics and a release decision."""

from genbound.evaluation.evaluate.request import EvaluateRequest, check, cost
from genbound.evaluation.evaluate.result import EvaluateResult
from genbound.operations.operation import Experiment, lazy

operation = Experiment(
    name="evaluate",
    version=2,
    title="Evaluate a model and gate its release",
    topic="quality",
    rank=10,
    statement="Certified intervals for a model's metrics, from a table of its held-out "
    "predictions or grades: by class, by group, against a baseline, and with clustered rows. Each "
    "claim gets a verdict, and the model passes only if all hold.",
    assumptions=[
        "The rows, or else their clusters, are independent draws from what the model will meet.",
        "They played no part in training, and judge at most `candidates` models.",
        "The claims were chosen before the rows were scored.",
    ],
    source="Clopper and Pearson 1934; Gaffke 2005; Vlassis and Thomas, arXiv 2607.08415; Hoeffding "
    "1963; Bentkus 2004",
    request=EvaluateRequest,
    result=EvaluateResult,
    check=check,
    cost=cost,
    run=lazy("genbound.evaluation.evaluate.report:evaluate"),
    main=(
        *("label", "prediction", "score", "grade", "positive_label"),
        *("baseline", "group", "cluster", "claims"),
    ),
    example={
        "table": {
            "truth": ["fraud"] * 20 + ["ok"] * 40,
            "predicted": ["fraud"] * 19 + ["ok"] * 39 + ["fraud"] * 2,
        },
        "label": "truth",
        "prediction": "predicted",
        "claims": [{"metric": "recall", "class": "fraud", "at_least": 0.75}],
    },
)
