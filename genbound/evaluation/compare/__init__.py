"""`compare`: a certified ranking of several models that were graded on the same items."""

from genbound.evaluation.compare.request import MAX_MODELS, CompareRequest, check, cost
from genbound.evaluation.compare.result import CompareResult
from genbound.operations.operation import Experiment, lazy
from genbound.operations.resources import UseCase

operation = Experiment(
    name="compare",
    version=1,
    title="Rank several models",
    topic="quality",
    rank=15,
    statement=f"Ranks up to {MAX_MODELS} models by their mean grade on the same items. It gives "
    "each model's interval and range of ranks, and the pairs whose order is certified. All of "
    "these hold together.",
    assumptions=["The items played no part in training or choosing the models."],
    source="Gaffke 2005; Vlassis and Thomas, arXiv 2607.08415; Holm 1979",
    request=CompareRequest,
    result=CompareResult,
    check=check,
    cost=cost,
    run=lazy("genbound.evaluation.compare.leaderboard:compare"),
    main=("model", "item", "grade", "models", "cluster"),
    use_cases=[
        UseCase(
            title="Make a leaderboard from evaluation logs",
            advice="Choose the logs of all the language models (LLMs) at once. The answer says "
            "which part of their order would stay the same on more questions.",
            main_fields=["table", "grade", "cluster", "unanswered"],
            reads_logs=True,
        )
    ],
    example={
        "table": {
            "large": [1] * 54 + [0] * 6,
            "medium": [0] * 8 + [1] * 48 + [0] * 4,
            "small": [0, 1] * 24 + [0] * 12,
        },
        "models": ["large", "medium", "small"],
    },
)
