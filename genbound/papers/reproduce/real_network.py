"""The CMI paper's promise, as a claim about a network. `network_attack` runs the experiment."""

from genbound.papers.reproduce.claims import Evidence, PaperClaim, at_least, at_most
from genbound.privacy.roc import Roc
from genbound.results import Plot, Result, Series

_ATTACK = "python -m genbound.papers.reproduce.network_attack {} mnist-train.npz"


class AttackedNetwork(Result):
    """What the strongest membership attack found in one network."""

    attack: Roc
    # On images that it did not train on, against their true digits.
    test_error: float
    # The most that any attack finds in the compressed network: at the false-positive rate of each
    # of the attack's operating points, and at every rate. The ordinary network has no ceiling.
    ceiling: list[float]
    ceiling_curve: Series | None


def _judge(ordinary: AttackedNetwork, compressed: AttackedNetwork) -> Evidence:
    criteria = []
    points = ordinary.attack.operating_points, compressed.attack.operating_points
    for before, after, ceiling in zip(*points, compressed.ceiling, strict=True):
        found = f"share of members found at {100 * after.false_positive_rate:g}% false positives"
        criteria += [
            at_least(f"ordinary: {found}", before.true_positive_rate, ceiling),
            at_most(f"compressed: {found}", after.true_positive_rate, ceiling),
        ]
    # A network that learned nothing would reveal nothing too.
    allowed = ordinary.test_error + 0.05
    criteria.append(at_most("compressed: test error", compressed.test_error, allowed))
    return Evidence(criteria, plots=[_plot(ordinary, compressed)])


def _plot(ordinary: AttackedNetwork, compressed: AttackedNetwork) -> Plot:
    assert compressed.ceiling_curve is not None
    curves = {
        "ordinary network": ordinary.attack.roc,
        "compressed network": compressed.attack.roc,
        "proven ceiling for the compressed network": compressed.ceiling_curve,
    }
    rates = compressed.ceiling_curve.x
    return Plot(
        title="A membership attack on a network for MNIST",
        x_label="Share of other images accused",
        y_label="Share of training images found",
        series=[
            *(curve.model_copy(update={"label": label}) for label, curve in curves.items()),
            Series(label="guessing", x=rates, y=list(rates), dashed=True),
        ],
        log_x=True,
        log_y=True,
    )


CLAIM = PaperClaim(
    name="cmi-real-network",
    place="§5, on a network",
    statement="Projecting and quantizing a model keeps it useful, and limits what any attack "
    "learns of its training set. It is tried on a convolutional network for MNIST, with some "
    "labels randomized, where ordinary training gives away more than the limit.",
    requests=[_ATTACK.format("ordinary"), _ATTACK.format("compressed")],
    judge=_judge,
    needs_pytorch=True,
)
