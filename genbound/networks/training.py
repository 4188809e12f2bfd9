"""The search for a short code whose network makes few errors.

The certificate does not depend on how the code was found, so everything here is a heuristic.
Training has two stages. In the first, the coordinates are real numbers, noise stands in for their
rounding, and each tensor learns its step. In the second, ever more coordinates are rounded, and
the others make up for it.
"""

import math
from collections.abc import Iterator

import torch
from tqdm.auto import tqdm

from genbound.errors import NumericalError
from genbound.networks import coding
from genbound.networks.rows import TrainingRows
from genbound.networks.subspace import evaluation_copy, fingerprint, places, trainable

# These were chosen on the USPS digits.
_COORDINATE_RATE, _FINAL_RATE_SHARE, _STEP_RATE = 0.06, 0.1, 0.02
_FIRST_STEP = 1.5  # In units of a tensor's typical weight.
_NOISE = 0.6  # Less than rounding's, since later coordinates make up for earlier ones.
_PRICE = 2.0  # Of a nat of code, in units of the loss summed over the rows.
_LOSS_POWER = 0.7
_SHRINKAGE, _MAX_RELATIVE_RATE = 0.05, 3.0
# As shares of the run.
_WARM_UP, _ROUNDING_STARTS, _ROUNDING_ENDS = 0.25, 0.5, 0.99
_UPDATES_PER_CHECK = 20


def search(
    network: torch.nn.Module,
    rows: TrainingRows,
    *,
    max_bytes: int,
    subspace: int,
    updates: int,
    batch_size: int,
    seed: int,
    progress: bool,
) -> bytes:
    """Trains a scratch copy of the network, and returns a code of at most `max_bytes`."""
    generator = torch.Generator().manual_seed(seed)
    weights = _SubspaceWeights(network, subspace)
    # A common factor of all scores changes no prediction, so it need not be in the code.
    log_temperature = torch.zeros((), device=weights.device, requires_grad=True)
    groups = [[weights.coordinates], [weights.log_steps, log_temperature]]
    optimizer = torch.optim.Adam(
        [{"params": each} for each in groups], betas=(0.9, 0.99), eps=1e-12
    )
    decorrelation = _Decorrelation(weights.free)
    batches, surcharge = _batches(len(rows), batch_size, generator), 1.0
    bar = tqdm(range(updates), "Training", unit="batch", mininterval=1, disable=not progress)
    for update in bar:
        done, batch = update / updates, next(batches)
        warmth = min(1.0, 0.02 + done / _WARM_UP)
        optimizer.param_groups[0]["lr"] = _COORDINATE_RATE * _FINAL_RATE_SHARE**done
        optimizer.param_groups[1]["lr"] = _STEP_RATE * max(0.0, 1 - done / _ROUNDING_STARTS)
        if update % _UPDATES_PER_CHECK == 0:
            if done >= _ROUNDING_STARTS:
                weights.round((done - _ROUNDING_STARTS) / (_ROUNDING_ENDS - _ROUNDING_STARTS))
            length = len(weights.code())
            surcharge = min(max(1.0, surcharge * (1.05 if length >= max_bytes else 0.97)), 1e3)
            bar.set_postfix(bytes=length, refresh=False)

        changes = weights.noisy_changes(generator)
        weights.load(changes)
        # A class that is masked with −∞ would make the temperature's gradient NaN.
        scores = rows.scores(weights.network, batch).clamp(min=-1e9) / log_temperature.exp()
        loss = _bounded_loss(scores, rows.labels[batch].to(scores.device), _LOSS_POWER * warmth)
        optimizer.zero_grad()
        loss.backward()
        price = _PRICE * warmth * surcharge / len(rows)
        (changes @ weights.take_gradient() + price * weights.nats()).backward()

        before = weights.coordinates.detach().clone()
        optimizer.step()
        with torch.no_grad():
            decorrelation.observe(weights.coordinates.grad)
            moved = before + decorrelation.apply(weights.coordinates - before)
            weights.coordinates.copy_(moved.clamp(-coding.MAX_MAGNITUDE, coding.MAX_MAGNITUDE))
            weights.log_steps.clamp_(math.log(coding.STEPS[0]), math.log(coding.STEPS[-1]))
            if not moved.isfinite().all():
                raise NumericalError("the network's gradients overflowed; are its inputs scaled?")
    return weights.code_within(max_bytes, optimizer.state[weights.coordinates]["exp_avg_sq"])


def _batches(size: int, batch_size: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
    while True:
        order = torch.randperm(size, generator=generator)
        yield from order.tensor_split(math.ceil(size / batch_size))


def _bounded_loss(scores: torch.Tensor, labels: torch.Tensor, power: float) -> torch.Tensor:
    """(1 − p^power)/power. Unlike cross-entropy, it spends no bytes on hopeless rows."""
    cross_entropy = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
    return -torch.expm1(-power * cross_entropy).mean() / power


class _SubspaceWeights:
    """A scratch network whose weights follow from coordinates, which are counted in steps."""

    def __init__(self, network: torch.nn.Module, subspace: int) -> None:
        self.network, self.subspace = evaluation_copy(network), subspace
        for module in self.network.modules():
            # On a GPU, recurrent layers have gradients only in training mode.
            if isinstance(module, torch.nn.RNNBase):
                module.train().dropout = 0.0
        self.fingerprint = fingerprint(network)
        self.parameters = trainable(self.network)
        self.initial = [each.detach() for each in trainable(network)]
        self.device = self.initial[0].device
        self.dimensions = coding.allocate(subspace, [each.numel() for each in self.initial])
        self.places = [
            torch.from_numpy(places(tensor, each.numel(), self.dimensions[tensor])).to(each.device)
            for tensor, each in enumerate(self.initial)
        ]
        self.counts = torch.tensor(self.dimensions, device=self.device)
        self.tensor_of = torch.repeat_interleave(self.counts)
        typical = [float(each.float().square().mean().sqrt()) or 0.1 for each in self.initial]
        steps = _FIRST_STEP * torch.tensor(typical, device=self.device)
        self.log_steps = steps.log().requires_grad_()
        self.coordinates = torch.zeros(len(self.tensor_of), device=self.device, requires_grad=True)
        self.free = torch.ones_like(self.coordinates, dtype=torch.bool)

    def noisy_changes(self, generator: torch.Generator) -> torch.Tensor:
        """The coordinates in the weights' units, with noise on those that are not yet rounded."""
        noise = (torch.rand(len(self.free), generator=generator) - 0.5).to(self.device)
        noisy = self.coordinates + _NOISE * noise * self.free
        return noisy * self.log_steps.exp()[self.tensor_of]

    def load(self, changes: torch.Tensor) -> None:
        for tensor, part in enumerate(changes.detach().split(self.dimensions)):
            initial, signed = self.initial[tensor], torch.cat([part, -part])
            change = signed.to(initial.device).index_select(0, self.places[tensor])
            self.parameters[tensor].detach().copy_(initial + change.view(initial.shape))

    def take_gradient(self) -> torch.Tensor:
        """The loss's gradient in the changes that were loaded. It clears the weights' own."""
        parts = []
        for tensor, parameter in enumerate(self.parameters):
            signed = torch.zeros(2, self.dimensions[tensor], device=parameter.device)
            if parameter.grad is not None:
                gradient = parameter.grad.to_dense().flatten().float()
                signed.view(-1).scatter_add_(0, self.places[tensor], gradient)
            parts.append((signed[0] - signed[1]).to(self.device))
            parameter.grad = None
        return torch.cat(parts)

    def nats(self) -> torch.Tensor:
        """A smooth stand-in for the length of the code: geometric magnitudes, and signs."""
        magnitudes = self.coordinates.abs()
        sums = torch.full_like(self.log_steps, 0.5).index_add(0, self.tensor_of, magnitudes)
        geometric = sums * (self.counts / sums).log1p() + self.counts * (sums / self.counts).log1p()
        return geometric.sum() + math.log(2) * magnitudes.clamp(max=1).sum()

    def round(self, share: float) -> None:
        """Fixes the steps, and this share of the coordinates: those nearest to a whole number."""
        coordinates, log_steps = self.coordinates.detach(), self.log_steps.detach()
        allowed = torch.tensor(coding.STEPS, device=self.device).log()[self._step_levels()]
        coordinates *= (log_steps - allowed).exp()[self.tensor_of]
        log_steps.copy_(allowed)
        distances = torch.where(self.free, (coordinates - coordinates.round()).abs(), -1)
        chosen = distances.argsort()[: math.ceil(share * len(distances))]
        coordinates[chosen] = coordinates[chosen].round()
        self.free[chosen] = False

    def code(self) -> bytes:
        """The code of the nearest whole coordinates."""
        whole = self.coordinates.detach().round().clamp(-coding.MAX_MAGNITUDE, coding.MAX_MAGNITUDE)
        coordinates = [part.tolist() for part in whole.long().split(self.dimensions)]
        steps = [coding.STEPS[level] for level in self._step_levels().tolist()]
        description = coding.Description(self.subspace, steps, coordinates)
        return coding.encode(description, self.fingerprint)

    def code_within(self, max_bytes: int, sensitivity: torch.Tensor) -> bytes:
        """Rounds what is left, and zeroes the least useful coordinates until the code fits."""
        self.round(1.0)
        coordinates = self.coordinates.detach()
        while (excess := len(code := self.code()) - max_bytes) > 0:
            worth = torch.where(coordinates == 0, torch.inf, sensitivity * coordinates.square())
            coordinates[worth.argsort()[:excess]] = 0
        return code

    def _step_levels(self) -> torch.Tensor:
        allowed = torch.tensor(coding.STEPS, device=self.device).log()
        return (self.log_steps.detach()[:, None] - allowed).abs().argmin(dim=1)


class _Decorrelation:
    """Multiplies Adam's updates by the inverse of the correlations of recent gradients.

    Random directions overlap in their effect, so plain Adam crawls along those that shorten the
    code. A subspace is small enough for the whole matrix. Rounded coordinates are never moved.
    """

    def __init__(self, free: torch.Tensor) -> None:
        self.free, self.seen = free, 0
        self.recent: list[torch.Tensor] = []
        self.inverse = torch.eye(len(free), device=free.device)
        self.moments = torch.zeros_like(self.inverse)

    def observe(self, gradient: torch.Tensor) -> None:
        self.recent.append(gradient.clone())
        size = len(self.free)
        if len(self.recent) < max(100, size // 8):
            return
        gradients, self.recent = torch.stack(self.recent), []
        self.seen += len(gradients)
        weight = min(1.0, len(gradients) / min(self.seen, 2 * size))
        self.moments.lerp_(gradients.T @ gradients / len(gradients), weight)
        # Few gradients say little about so many correlations.
        shrinkage = min(1.0, max(_SHRINKAGE, 0.2 * size / self.seen))
        scales = (self.moments.diagonal() + 1e-30).rsqrt()
        free = self.free * scales
        correlations = (1 - shrinkage) * self.moments * free * free[:, None]
        # Adam has scaled the gradients; the result is scaled likewise. Otherwise noise in the flat
        # directions spills into the steep ones, such as the inputs' mean, and training diverges.
        relative = (scales / scales.median()).clamp(max=_MAX_RELATIVE_RATE)
        self.inverse = relative[:, None] * torch.linalg.inv(correlations.fill_diagonal_(1.0))

    def apply(self, update: torch.Tensor) -> torch.Tensor:
        return self.free * (self.inverse @ (self.free * update))
