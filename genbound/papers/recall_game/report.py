"""Sets the adversary's thresholds, and judges the recall games by them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.theory.scheme import scheme_cmi
from genbound.numerics import clopper_pearson_lower
from genbound.numerics.monte_carlo import estimate, join
from genbound.numerics.notation import LN2
from genbound.operations.catalogue import bound
from genbound.operations.operation import Part
from genbound.papers.recall_game.schema import (
    Attack,
    Dummy,
    RecallCurve,
    RecallGameRequest,
    RecallGameResult,
    Trace,
)
from genbound.privacy.scheme import Scheme
from genbound.results import Estimate

_CURVE_POINTS = 100
_TEST_LEVEL = 0.05


class Flags:
    """How many members and ghosts of each trial score above a calibrated threshold.

    A new trial's top ghost is as likely to take any rank among the N calibrating trials' top
    ghosts, so it exceeds the ⌊(N + 1)ξ⌋-th largest with probability at most ξ.
    """

    def __init__(
        self, scores: NDArray[np.float32], top_ghosts: NDArray[np.float32], soundness: float
    ) -> None:
        count = len(top_ghosts)
        rank = count - min(max(1, math.floor((count + 1) * soundness)), count)
        # The rank of the true quantile is binomial. Thresholds that far off show what it costs.
        deviation = math.sqrt(count * soundness * (1 - soundness))
        reach = math.ceil(deviation)
        ranks = [rank, max(rank - reach, 0), min(rank + reach, count - 1)]
        self._scale = deviation / (ranks[2] - ranks[1]) if count > 1 else None
        thresholds = np.sort(top_ghosts)[ranks]
        self.threshold = float(thresholds[0])
        pairs = scores.reshape(len(scores), 2, -1)
        # Each is thresholds × trials, the calibrated threshold first.
        self.members, self.ghosts = np.array(
            [(pairs > t).sum(axis=2).T for t in thresholds]
        ).swapaxes(0, 1)

    def estimate(self, samples: NDArray[Any]) -> Estimate:
        """The mean of a figure of the counts. Its error covers the trials and the threshold."""
        trials = estimate(samples[0])
        if trials.standard_error is None or self._scale is None:
            return Estimate(mean=trials.mean, standard_error=None)
        shift = self._scale * float(samples[1].mean() - samples[2].mean())
        return Estimate(mean=trials.mean, standard_error=math.hypot(trials.standard_error, shift))

    def beat_dummy(self) -> bool:
        members, ghosts = self.members[0] > 0, self.ghosts[0] > 0
        wins, decided = int((members > ghosts).sum()), int((members != ghosts).sum())
        return wins > 0 and bool(clopper_pearson_lower(wins, decided, _TEST_LEVEL) > 0.5)


def report(request: RecallGameRequest, parts: Sequence[Part]) -> RecallGameResult:
    """Set each attack's threshold on the calibration trials, and score it on the others."""
    games = join(parts)
    raw, *trade_off = (
        _attack(request, scheme, {name: table[:, i] for name, table in games.items()})
        for i, scheme in enumerate([None, *request.schemes])
    )
    coin = -math.expm1(math.log1p(-request.soundness) / request.n)
    return RecallGameResult(
        summary=_summary(request, raw, trade_off),
        raw=raw,
        compressed=trade_off[0],
        trade_off=trade_off,
        dummy=Dummy(probability=request.soundness, recall=coin),
        calibration_trials=request.calibrations,
    )


def _attack(request: RecallGameRequest, scheme: Scheme | None, games: Part) -> Attack:
    n = request.n
    flags = Flags(games["scores"], games["top_ghost"], request.soundness)
    # Entry m is the share of trials in which at least m members were flagged.
    chances = np.bincount(flags.members[0], minlength=n + 1)[::-1].cumsum()[::-1] / request.trials
    recalled = int((chances >= request.probability).sum()) - 1
    shown = [*range(1, n, -(-n // _CURVE_POINTS)), n]
    false_positives = flags.estimate(flags.ghosts / n)
    cmi = scheme_cmi(n, scheme.subspace, scheme.clip, scheme.noise) if scheme else n * LN2
    tracing = {"cmi": cmi, "recalled": recalled, "soundness": request.soundness}
    return Attack(
        subspace=scheme and scheme.subspace,
        **{name: estimate(games[name]) for name in ("gap", "risk", "norm", "zeroed")},
        threshold=flags.threshold,
        recall=flags.estimate(flags.members / n),
        false_positive_rate=false_positives,
        traces=Trace(
            recalled=recalled,
            probability=flags.estimate(flags.members >= recalled),
            soundness=flags.estimate(flags.ghosts > 0),
        ),
        curve=RecallCurve(recalled=shown, probability=chances[shown].tolist()),
        beats_dummy=flags.beat_dummy(),
        cmi=cmi,
        tracing_limit=bound("tracing", **tracing) if recalled else None,
        membership_limit=bound(
            "membership", n=n, cmi=cmi, false_positive_rate=false_positives.mean
        ),
    )


def _summary(request: RecallGameRequest, raw: Attack, trade_off: Sequence[Attack]) -> str:
    sentences = [
        f"At soundness {request.soundness:g} the adversary recalls {raw.recall.mean:.1%} of the "
        f"members from the raw model (gap {raw.gap.mean:.3g})."
    ]
    for attack in trade_off:
        verdict = "it beats" if attack.beats_dummy else "it is not shown to beat"
        sentences.append(
            f"At d = {attack.subspace} it recalls {attack.recall.mean:.1%} (gap "
            f"{attack.gap.mean:.3g}, norm {attack.norm.mean:.4g}), and {verdict} a dummy."
        )
    if any(attack.recall.mean > 0.5 and attack.beats_dummy for attack in trade_off):
        sentences.append(
            "A compressed model still memorizes when d is well above n: the adversary's "
            "signal-to-noise ratio is about √(d/n)."
        )
    if any(attack.zeroed.mean > 0.5 for attack in trade_off):
        sentences.append("The clip zeroed a model in most trials; raise `clip`.")
    return " ".join(sentences)
