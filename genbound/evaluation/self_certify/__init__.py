"""`self-certify`: a classifier with a certificate from its own training rows."""

from genbound.evaluation.self_certify.schema import (
    SelfCertifyRequest,
    SelfCertifyResult,
    check,
    cost,
)
from genbound.operations.operation import Experiment, lazy

operation = Experiment(
    name="self-certify",
    version=2,
    title="Train a classifier, and certify it without a test set",
    topic="quality",
    rank=50,
    statement="Trains on the rows that it gets wrong, a few at a time, until no other is wrong. "
    "The fewer rows that takes, the lower the certified error of the model on new rows. Noisy "
    "labels and large data stop early, and pay for the rows that are still wrong.",
    assumptions=[
        "The rows are independent draws from the distribution that the model will meet.",
        "No preprocessing of yours was fitted on these rows.",
        "The settings were chosen without looking at these rows, or `candidates` counts them.",
        "The model contains its kept rows, so it is not private.",
    ],
    source="Paccagnan, Campi and Garatti (2023), Pick-to-Learn; Campi and Garatti (2023)",
    request=SelfCertifyRequest,
    result=SelfCertifyResult,
    check=check,
    cost=cost,
    run=lazy("genbound.evaluation.self_certify.training:self_certify"),
    keep=True,
    main=("train", "learner", "positive_label", "image_shape", "noisy_labels"),
    example={"train": {"dataset": "digits"}},
)
