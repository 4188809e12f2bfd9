"""`certify`: a bound on one model's risk, from held-out examples or from a linear layer."""

from genbound.evaluation.certify.schema import (
    FORMS,
    CertifyRequest,
    CertifyResult,
    check,
    cost,
)
from genbound.operations.operation import Experiment, lazy
from genbound.operations.resources import Form


def _form(title: str, first: str, **example: object) -> Form:
    needed, optional = FORMS[first]
    return Form(title=title, fields=[first, *needed, *optional], example=example)


_LOSSES = [int(i % 25 == 0) for i in range(100)]

operation = Experiment(
    name="certify",
    version=3,
    title="Certify a model's risk",
    topic="quality",
    rank=40,
    statement="An upper bound on one model's risk, from held-out losses or predictions. For a "
    "linear model or last layer, a PAC-Bayes bound for its randomised form, from training rows.",
    assumptions=[
        "The examples are independent draws from the distribution that the model will meet.",
        "Held-out examples played no part in training, and judged at most `candidates` models.",
        "For a linear model: neither its features nor its `prior` were fitted to these rows.",
    ],
    source="Clopper and Pearson 1934; Gaffke 2005; Vlassis and Thomas, arXiv 2607.08415; Langford "
    "and Shawe-Taylor 2002; Maurer 2004",
    request=CertifyRequest,
    result=CertifyResult,
    check=check,
    cost=cost,
    run=lazy("genbound.evaluation.certify.report:certify"),
    example={"losses": _LOSSES, "candidates": 3},
    forms=[
        _form("Held-out losses", "losses", losses=_LOSSES),
        _form(
            "Held-out predictions and labels",
            "predictions",
            predictions=[(i + wrong) % 2 for i, wrong in enumerate(_LOSSES)],
            labels=[i % 2 for i in range(100)],
        ),
        _form(
            "A linear model and its training rows",
            "weights",
            weights=[1.0, 0.0],
            intercept=0.0,
            features=[[2 * (i % 2) - 1, i / 100] for i in range(100)],
            labels=[i % 2 for i in range(100)],
            features_learned=False,
        ),
    ],
)
