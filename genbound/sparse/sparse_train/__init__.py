"""`sparse-train`: task-driven dictionary learning, with a certificate from held-out samples."""

from genbound.operations.operation import Experiment, lazy
from genbound.sparse.sparse_train.schema import (
    SparseTrainRequest,
    SparseTrainResult,
    check,
    cost,
)

operation = Experiment(
    name="sparse-train",
    version=3,
    title="Train and certify a sparse predictor",
    topic="signals",
    rank=60,
    statement="Trains a dictionary and a linear predictor of its LASSO codes together, bounds the "
    "model's risk on held-out samples, and evaluates Theorems 3 and 4 on it.",
    assumptions=[
        "The samples are independent draws from the distribution that the model will meet.",
        "No preprocessing of yours was fitted on the held-out samples.",
        "Settings were chosen without looking at the held-out error, or `candidates` counts them.",
        "The certificate and the two theorems each hold with probability 1 − δ, separately.",
    ],
    source="Mairal, Bach and Ponce, Task-Driven Dictionary Learning; Mehta and Gray, On the Sample "
    "Complexity of Predictive Sparse Coding, Theorems 3 and 4",
    request=SparseTrainRequest,
    result=SparseTrainResult,
    check=check,
    cost=cost,
    run=lazy("genbound.sparse.sparse_train.training:train_and_certify"),
    keep=True,
    example={"train": {"dataset": "digits"}, "positive_label": 4, "atoms": 32, "l1": 0.1},
)
