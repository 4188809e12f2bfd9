"""`recall-game`: how much of its training data a model gives away, raw and compressed."""

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.operations.operation import Experiment, Sharded, lazy
from genbound.papers.recall_game.schema import (
    RecallGameRequest,
    RecallGameResult,
    check,
    cost,
    plan,
)

operation = Experiment(
    name="recall-game",
    title="Recall game",
    statement="Simulates how many of its training samples a model gives away, before and after it "
    "is compressed. An adversary flags z when ⟨model, z − E z⟩ passes a threshold that flags some "
    "ghost with probability at most ξ. It attacks the ERM model of the linear problem, and that "
    "model compressed by JL(d, c, ν) with Θ known. The answer is the (m, q, ξ) that it reaches, "
    "beside the dummy adversary and the limits that the CMI puts on every adversary.",
    assumptions=[
        "The loss is −⟨w, z⟩, and the raw model is the members' mean scaled to norm 1.",
        "The threshold is set on trials other than those scored.",
        "One attack is measured. A low recall does not show that no attack does better: only the "
        "limits do.",
    ],
    source=f"{CMI_PAPER}, Definitions 7 and 8, Theorems 4 to 6 and 8, Lemmas 1 and 2",
    request=RecallGameRequest,
    result=RecallGameResult,
    check=check,
    cost=cost,
    run=Sharded(
        plan=plan,
        run_shard=lazy("genbound.papers.recall_game.trials:play"),
        merge=lazy("genbound.papers.recall_game.report:report"),
    ),
    example={"n": 100, "dimension": 460_000_000, "subspace": [2303, 1000, 300, 100], "trials": 600},
)
