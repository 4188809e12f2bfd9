"""`evaluate`: from a table of held-out predictions to certified metrics and a release decision."""

from genbound.evaluation.evaluate.request import EvaluateRequest, check, cost
from genbound.evaluation.evaluate.result import EvaluateResult
from genbound.operations.operation import Experiment, lazy
from genbound.operations.resources import UseCase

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
    use_cases=[
        UseCase(
            title="Turn an evaluation log into a verdict",
            advice="Give the log that Inspect, lm-evaluation-harness or promptfoo wrote for a "
            "language model (LLM), and claim what the model must reach.",
            main_fields=["table", "grade", "group", "cluster", "unanswered", "claims"],
            reads_logs=True,
        ),
        UseCase(
            title="Correct a judge's grades with a few checked rows",
            advice="Name the column in which an LLM or another cheap judge graded every row as "
            "`judge`. Name the column in which people graded a random part of the rows as "
            "`grade`, and leave its other cells empty.",
            main_fields=["table", "judge", "grade", "claims"],
            required=["judge", "grade"],
        ),
        UseCase(
            title="Evaluate again and again as a table grows",
            advice="The verdicts hold however often you come back with more rows, if `growing` is "
            "set from the first look on. Name `label` and `prediction`, or else `grade`.",
            main_fields=["table", "label", "prediction", "grade", "group", "claims", "growing"],
            request={"growing": True},
        ),
        UseCase(
            title="Evaluate for another prevalence of the positive class",
            advice="If your table has more of one class than real life does, its precision and "
            "accuracy mislead. Give that class's real share as `prevalence`.",
            main_fields=["table", "label", "prediction", "positive_label", "prevalence", "claims"],
            required=["prevalence"],
        ),
    ],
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
