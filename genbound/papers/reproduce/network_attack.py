"""Trains a network on digits with some random labels, attacks it, and prints the result as JSON.

It takes two arguments: `ordinary` or `compressed`, and a file of square images `x` and digits `y`.
"""

import copy
import math
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from genbound.bounds.description_length import information_in
from genbound.networks import train_compressed
from genbound.papers.reproduce.real_network import AttackedNetwork
from genbound.privacy.auditing import audit

# A fifth of the images test the network, and each network trains on half of the rest. The first is
# attacked, with the others as references.
_IMAGES, _NETWORKS = 25_000, 5
_RANDOM_SHARE = 0.25
_MAX_BYTES = 100
_EPOCHS = {"ordinary": 50, "compressed": 20}


def train_ordinary(
    network: nn.Module, x: torch.Tensor, y: torch.Tensor, epochs: int, rate: float = 0.005
) -> nn.Module:
    """A copy of the network after Adam on the cross-entropy, with a rate that rises and falls."""
    network, batches = copy.deepcopy(network).train(), math.ceil(len(y) / 128)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * batches)
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).tensor_split(batches):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
            schedule.step()
    return network.eval()


def attack(training: str, file: Path) -> AttackedNetwork:
    """Audits one way of training. The images, labels and halves are the same for both ways."""
    torch.manual_seed(0)
    epochs = _EPOCHS[training]
    images, digits = _read(file)
    audited = len(digits) * 4 // 5
    x, y, test_x, test_y = images[:audited], digits[:audited], images[audited:], digits[audited:]
    y = torch.where(torch.rand(len(y)) < _RANDOM_SHARE, torch.randint_like(y, 10), y)
    untrained = nn.Sequential(
        nn.Conv2d(1, 8, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * 6 * 6, 256),
        nn.ReLU(),
        nn.Linear(256, 10),
    ).to(memory_format=torch.channels_last)
    trained: list[nn.Module] = []

    def learn(own_x: torch.Tensor, own_y: torch.Tensor, all_x: torch.Tensor, _: object) -> object:
        if training == "ordinary":
            network = train_ordinary(untrained, own_x, own_y, epochs)
        else:
            network = train_compressed(
                untrained, own_x, own_y, max_bytes=_MAX_BYTES, epochs=epochs, progress=False
            ).network
        trained.append(network)
        return network(all_x).detach()

    cmi = information_in(_MAX_BYTES, candidates=1) if training == "compressed" else None
    rates = [0.001, 0.01]
    report = audit(learn, x, y, runs=_NETWORKS, progress=False, cmi=cmi, false_positive_rates=rates)
    strongest = max(report.attacks.values(), key=lambda r: r.operating_points[1].true_positive_rate)
    test_error = float((trained[0](test_x).argmax(dim=1) != test_y).float().mean())
    return AttackedNetwork(
        summary=f"The {training} network trained on {len(y) // 2:,} images, of which "
        f"{_RANDOM_SHARE:.0%} had a random label. Its test error is {test_error:.1%}. The "
        f"strongest attack finds {strongest.operating_points[1].true_positive_rate:.1%} of those "
        "images while it accuses 1% of others.",
        attack=strongest,
        test_error=test_error,
        ceiling=[each.number() for each in report.ceiling],
        ceiling_curve=report.ceiling_curve,
    )


def _read(file: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """Some of the file's images in a random order, at 14 × 14 pixels, and their digits."""
    with np.load(file) as arrays:
        chosen = torch.randperm(len(arrays["y"]))[:_IMAGES].numpy()
        pixels, digits = torch.tensor(arrays["x"][chosen]).float(), arrays["y"][chosen]
    side = math.isqrt(pixels.shape[1])
    images = nn.functional.adaptive_avg_pool2d(pixels.view(-1, 1, side, side), 14)
    # Each image is scaled by itself, so that nothing is fitted to the rows outside the code.
    return nn.functional.layer_norm(images, (14, 14)), torch.tensor(digits).long()


if __name__ == "__main__":
    print(attack(sys.argv[1], Path(sys.argv[2])).model_dump_json())
