"""Eq. 46 and Theorem 10's sum, one sample at a time, with gradients by complex differences."""

import numpy as np
from scipy.special import expit

from genbound.numerics import mixture_information
from genbound.numerics.monte_carlo import trial_generator
from genbound.papers.subspace_train.schema import Setup, SubspaceTrainRequest
from genbound.papers.subspace_train.trial import Trial
from tests import running


def blobs(rows, columns, classes, seed=0, separation=1.0):
    generator = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = separation * generator.standard_normal((classes, columns))
    return {"x": centres[y] + generator.standard_normal((rows, columns)), "y": y}


def train(**fields):
    return running.run("subspace-train", **fields)


def first_trial(**fields):
    setup = Setup(SubspaceTrainRequest.parse(fields))
    return setup, Trial(setup, setup.rows.members(), 0)


class Reference:
    """Shares only the first trial's random draws with the product."""

    def __init__(self, **fields):
        self.setup, self.trial = first_trial(**fields)
        self.request = self.setup.request
        x = fields["data"]["x"][self.trial.rows]
        self.x = x / np.linalg.norm(x, axis=1, keepdims=True) if self.request.normalize else x
        self.y = fields["data"]["y"][self.trial.rows]
        basis = self.trial.basis
        self.basis = np.eye(self.setup.parameters) if basis is None else basis.astype(float)

    def scores(self, weights, row):
        signal, rest = self.x[row], self.trial.start + self.basis @ weights
        for depth, (inputs, outputs) in enumerate(self.setup.layers):
            signal = signal * (signal.real > 0) if depth else signal
            signal = np.r_[signal, 1] if self.request.bias else signal
            layer, rest = np.split(rest, [inputs * outputs])
            signal = signal @ layer.reshape(inputs, outputs)
        return np.r_[0, signal] if len(signal) == 1 else signal

    def gradient(self, weights, row):
        def loss(at):
            scores = self.scores(at, row)
            return np.log(np.exp(scores).sum()) - scores[self.y[row]]

        nudges = 1e-30j * np.eye(len(weights))
        gradient = np.array([loss(weights + nudge).imag * 1e30 for nudge in nudges])
        clip = self.request.gradient_clip or np.inf
        return gradient / max(1, np.linalg.norm(gradient) / clip)

    def margins(self, weights):
        scores = np.array([self.scores(weights, row) for row in range(len(self.y))])
        own = np.eye(scores.shape[1], dtype=bool)[self.y]
        return (scores[own] - np.where(own, -np.inf, scores).max(axis=1)).reshape(-1, 2)

    def run(self, step_sizes, noises, forgetting=None):
        """The final w′, and each pair's information: by the posterior, and faded at p = ½."""
        request, pairs = self.request, self.setup.pairs
        batches, draws = (trial_generator(request.seed, name) for name in ("batches", "noise"))
        weights = np.zeros(self.setup.subspace)
        log_odds, information, faded = np.zeros((3, pairs))
        for epoch, (step, noise) in enumerate(zip(step_sizes, noises, strict=True)):
            order = batches.permutation(pairs)
            for batch in np.split(order, range(request.batch_size, pairs, request.batch_size)):
                members = np.array([self.gradient(weights, 2 * pair) for pair in batch])
                ghosts = np.array([self.gradient(weights, 2 * pair + 1) for pair in batch])
                centre = weights - step * (members.mean(axis=0) + request.weight_decay * weights)
                seen = centre + noise * draws.standard_normal(len(weights))
                swapped = centre + step * (members - ghosts) / len(batch)
                separation = np.linalg.norm(swapped - centre, axis=1) / noise
                information[batch] += mixture_information(separation, expit(log_odds[batch]))
                # Bayes's rule, from the two normal densities at the iterate that was really taken.
                excess = ((seen - swapped) ** 2).sum(axis=1) - ((seen - centre) ** 2).sum()
                log_odds[batch] += excess / (2 * noise**2)
                faded[np.setdiff1d(order, batch)] *= 1 if forgetting is None else forgetting[epoch]
                faded[batch] += mixture_information(separation)
                weights = seen / max(1, np.linalg.norm(seen) / (request.radius or np.inf))
        return weights, information, faded
