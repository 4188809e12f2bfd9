"""One trial: draw a supersample and a subspace, train, and measure after every epoch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.errors import NumericalError
from genbound.numerics import mixture_information, mixture_information_from_log_odds
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.operation import Part, Progress, no_progress, stage, stages
from genbound.papers.subspace_train.descent import Logistic, Rule, SubspaceLearner
from genbound.papers.subspace_train.features import draw_stiefel, lift
from genbound.papers.subspace_train.lossy import LossyPlan, plan_lossy
from genbound.papers.subspace_train.network import Network, split_layers
from genbound.papers.subspace_train.schema import Setup

# At this separation a step gives the member away entirely, so any larger one is the same.
_REVEALING = 1e3
# Gradients closer than this count as this far apart, since the square of their distance may
# underflow. So a step without noise always reveals.
_LEAST_DISTANCE = 1e-150


class Ledger:
    """Theorem 10's sum along one path, with the observer's posterior p (eq. 51).

    The observer knows the supersample, the batches and every other pair's member, and sees each
    iterate before any projection, which can only overstate what the final model reveals.
    """

    def __init__(self, pairs: int) -> None:
        self.information = np.zeros(pairs)
        # In favour of the true member. f(a, p) = f(a, 1 − p), so its column does not matter.
        self.log_odds = np.zeros(pairs)

    def record(self, separation: Floats, alignment: Floats) -> None:
        """One use of each pair: ‖δ‖ and ⟨δ, ε⟩, both zero for a pair that was not used.

        δ = η(member's gradient − ghost's gradient)/(bσ), and ε is the step's unit normal draw.
        """
        self.information += mixture_information_from_log_odds(separation, self.log_odds)
        self.log_odds += separation**2 / 2 - alignment


class Trial:
    """`rows` lists the supersample, each member followed by its ghost.

    The rows come in random order, so which of a pair is the member is a fair coin, J.
    """

    def __init__(
        self,
        setup: Setup,
        pool: tuple[NDArray[np.intp], NDArray[np.intp]],
        index: int,
        progress: Progress = no_progress,
    ) -> None:
        self._setup, self._index = setup, index
        chosen = self._generator("rows").choice(len(pool[0]), 2 * setup.pairs, replace=False)
        self.rows, self.classes = pool[0][chosen], pool[1][chosen]
        self.start = self._draw_start()
        self.basis = None
        if not setup.whole_space:
            self.basis = draw_stiefel(setup.parameters, setup.subspace, self._generator("basis"))
        self.learner: SubspaceLearner
        if setup.model == "logistic":
            self.learner = Logistic(lift(setup, self.rows, self.basis, progress), self.classes)
        else:
            self.learner = Network(setup, self.rows, self.classes, self.start, self.basis, progress)

    def parameters(self, weights: Floats) -> Floats:
        """The model's own parameters at w′, layer after layer, each as inputs × outputs."""
        return self.start + (weights if self.basis is None else self.basis @ weights)

    def follow(
        self, noises: Floats, forgetting: Floats | None, progress: Progress
    ) -> tuple[dict[str, Floats], Floats]:
        """Train from w′ = 0 with these σ, for each figure by epoch and the final w′.

        `forgetting` holds Theorem 13's q for each epoch.
        """
        setup, ledger = self._setup, Ledger(self._setup.pairs)
        batches, draws = self._generator("batches"), self._generator("noise")
        weights, faded, epochs = np.zeros(setup.subspace), 0.0, []
        for epoch, within in stages(progress, range(len(noises))):
            rule, order = self._rule(epoch, noises[epoch]), batches.permutation(setup.pairs)
            with np.errstate(all="ignore"):
                compared = self.learner.run_epoch(weights, order, rule, draws, within)
                separation, alignment = self._in_units_of_noise(rule, *compared)
                margins = self.learner.margins(weights)
            if not (np.isfinite(margins).all() and np.isfinite(alignment).all()):
                raise NumericalError(
                    f"training diverged in epoch {epoch + 1}; lower `step_size` or `noise`, or set "
                    "`gradient_clip` or `radius`"
                )
            by_pair = np.empty_like(order)
            by_pair[order] = np.arange(setup.pairs)
            ledger.record(separation[by_pair], alignment[by_pair])
            figures = {**self._losses(margins), "information": ledger.information.mean()}
            if forgetting is not None:
                figures["faded"] = faded = self._fade(faded, separation, forgetting[epoch])
            epochs.append(figures)
        return _stacked(epochs), weights

    def _generator(self, stream: str) -> np.random.Generator:
        return trial_generator(self._setup.request.seed, stream, self._index)

    def _draw_start(self) -> Floats:
        """Zero for a linear model. An `mlp` starts where each layer's outputs are of order 1."""
        setup, start = self._setup, np.zeros(self._setup.parameters)
        if setup.model == "mlp":
            self._generator("start").standard_normal(out=start)
            first, head = split_layers(setup, start)
            first /= setup.feature_bound
            head /= math.sqrt(len(head))
        return start

    def _rule(self, epoch: int, noise: float) -> Rule:
        request = self._setup.request
        return Rule(
            batch_size=self._setup.batch_size,
            step_size=float(self._setup.step_sizes[epoch]),
            noise=float(noise),
            clip=request.gradient_clip or math.inf,
            decay=request.weight_decay,
            radius=request.radius or math.inf,
        )

    def _in_units_of_noise(
        self, rule: Rule, squares: Floats, alignments: Floats
    ) -> tuple[Floats, Floats]:
        """‖δ‖ and ⟨δ, ε⟩ for δ = ηg/(bσ), with the η and σ of the very rule that was applied."""
        gain = np.divide(rule.step_size, rule.noise) if rule.noise else math.inf
        distance = np.sqrt(np.maximum(squares, _LEAST_DISTANCE**2))
        separation = distance * (gain / rule.batch_size)
        separation[-self._setup.last_batch :] *= rule.batch_size / self._setup.last_batch
        np.minimum(separation, _REVEALING, out=separation)
        return separation, separation * (alignments / distance)

    def _losses(self, margins: Floats) -> dict[str, float]:
        request, errors = self._setup.request, margins <= 0
        losses = errors * 1.0
        if request.loss == "ramp":
            losses = np.clip(1 - margins / request.margin, 0, 1)
        difference, pairs = losses[:, 1] - losses[:, 0], len(margins)
        return {
            "train_error": np.count_nonzero(errors[:, 0]) / pairs,
            "ghost_error": np.count_nonzero(errors[:, 1]) / pairs,
            "train_loss": losses[:, 0].sum() / pairs,
            "gap": difference.sum() / pairs,
            "spread": difference @ difference / pairs,
        }

    def _fade(self, earlier: float, separation: Floats, kept: float) -> float:
        """Eq. 53's sum at p = ½: each step that does not use a pair keeps the share q of it."""
        setup = self._setup
        steps_after = setup.steps - 1 - np.arange(setup.pairs) // setup.batch_size
        fresh = np.mean(mixture_information(separation) * kept**steps_after)
        return float(earlier * kept ** (setup.steps - 1) + fresh)


def run_trials(setup: Setup, trials: range, progress: Progress) -> Part:
    """Each figure as trials × epochs, and the model of trial 0 if that is among them."""
    pool, lossy = setup.rows.members(), plan_lossy(setup)
    found, model = [], {}
    for index, within in stages(progress, trials):
        trial = Trial(setup, pool, index, stage(within, 0, 0.3))
        figures, weights = _follow_paths(setup, trial, lossy, within)
        found.append(figures)
        if index == 0:
            model = {"weights": trial.parameters(weights), "members": trial.rows[::2]}
        # Its features would otherwise be held beside the next trial's.
        del trial
    return _stacked(found) | model


def _follow_paths(
    setup: Setup, trial: Trial, lossy: LossyPlan | None, progress: Progress
) -> tuple[dict[str, Floats], Floats]:
    """The figures by epoch, with Theorem 13's under `lossy_`, and the final w′."""
    if lossy is not None and lossy.perturbation > 0:
        figures, weights = trial.follow(setup.noises, None, stage(progress, 0.3, 0.65))
        other, _ = trial.follow(lossy.noises, lossy.forgetting, stage(progress, 0.65, 1))
    else:
        forgetting = lossy.forgetting if lossy else None
        figures, weights = trial.follow(setup.noises, forgetting, stage(progress, 0.3, 1))
        other = figures if lossy else {}
    return figures | {f"lossy_{name}": values for name, values in other.items()}, weights


def _stacked(rows: list[dict[str, Any]]) -> dict[str, Floats]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
