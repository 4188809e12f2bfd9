"""`supersample-audit`: information bounds and memorization from a table of losses and masks."""

from genbound.operations.operation import Experiment, Sharded, lazy
from genbound.privacy.supersample_audit.schema import (
    SupersampleAuditRequest,
    SupersampleAuditResult,
    check,
    cost,
    plan,
)


def _example() -> dict[str, object]:
    """A model that fits its members, and errs on one held-out example in three."""
    masks = [[(run * (2 * pair + 1) + pair) % 13 % 2 for pair in range(12)] for run in range(12)]
    losses = [
        [
            [int(side != j and (2 * i + side) % 3 == 0) for side in (0, 1)]
            for i, j in enumerate(mask)
        ]
        for mask in masks
    ]
    return {"losses": losses, "masks": masks}


operation = Experiment(
    name="supersample-audit",
    version=3,
    topic="leaks",
    rank=40,
    title="Find the gap and the memorized examples, from several runs",
    statement="From the losses of several training runs on both examples of each pair: the "
    "measured gap, six estimated information bounds on it, and the most memorized examples.",
    assumptions=[
        "The examples are independent draws from one distribution, paired at random.",
        "Each run trains on one example of each pair, chosen by a fair coin, and on nothing else.",
        "Every possible loss lies in [0, loss_bound].",
    ],
    source="Steinke and Zakynthinou 2020; Harutyunyan et al. 2021; Hellström and Durisi 2022; "
    "Wang and Mao 2023",
    request=SupersampleAuditRequest,
    result=SupersampleAuditResult,
    check=check,
    cost=cost,
    run=Sharded(
        plan=plan,
        run_shard=lazy("genbound.privacy.supersample_audit.tally:tally"),
        merge=lazy("genbound.privacy.supersample_audit.report:report"),
    ),
    example=_example(),
)
