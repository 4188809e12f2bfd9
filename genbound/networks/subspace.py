"""The random subspace of a network's weights, and the network that a code expands to.

Like the code's format, the fingerprint, the subspace and the arithmetic of `expand` must never
change. Their randomness comes from SHAKE-128, since no library promises its random streams.
"""

import copy
import hashlib

import numpy as np
import torch

from genbound.errors import InvalidInput
from genbound.networks.coding import decode
from genbound.numerics.notation import Indices


def trainable(network: torch.nn.Module) -> list[torch.nn.Parameter]:
    """The parameters that require gradients, in the network's order. Tied ones come once."""
    if not isinstance(network, torch.nn.Module):
        raise InvalidInput("network", "give a torch.nn.Module", code="wrong_type")
    if any(map(torch.nn.parameter.is_lazy, [*network.parameters(), *network.buffers()])):
        message = "it has lazy layers; call it once on a batch of zeros to give them weights"
        raise InvalidInput("network", message, code="unsupported")
    parameters = [each for each in network.parameters() if each.requires_grad and each.numel()]
    if not parameters:
        raise InvalidInput("network", "none of its parameters requires gradients", code="too_few")
    return parameters


def fingerprint(network: torch.nn.Module) -> int:
    """One byte that tells most untrained networks apart."""
    digest = hashlib.shake_128()
    for tensor in [*network.parameters(), *network.buffers()]:
        digest.update(bytes([tensor.requires_grad]))
        digest.update(tensor.detach().cpu().to_dense().float().numpy().astype("<f4").tobytes())
    return digest.digest(1)[0]


def places(tensor: int, size: int, dimensions: int) -> Indices:
    """For each weight of a tensor, its place among the coordinates followed by their negatives.

    The weights are dealt out to the coordinates in a random order, each with a random sign.
    """
    stream = hashlib.shake_128(f"genbound subspace {tensor}".encode()).digest(8 * size)
    keys = np.frombuffer(stream, "<u8")
    dealt = np.empty(size, np.int64)
    dealt[np.argsort(keys, kind="stable")] = np.arange(size) % dimensions
    dealt[keys % 2 == 1] += dimensions
    return dealt


def evaluation_copy(network: torch.nn.Module) -> torch.nn.Module:
    """A copy in which dropout is off and batch normalization keeps the statistics that it has."""
    duplicate = copy.deepcopy(network)
    duplicate.eval()
    return duplicate


def expand(network: torch.nn.Module, code: bytes) -> torch.nn.Module:
    """The trained copy of an untrained `network` that `code` describes, in evaluation mode."""
    if not isinstance(code, bytes | bytearray):
        raise InvalidInput("code", "give the bytes that training returned", code="wrong_type")
    sizes = [each.numel() for each in trainable(network)]
    description = decode(bytes(code), fingerprint(network), sizes)
    trained = evaluation_copy(network)
    for tensor, parameter in enumerate(trainable(trained)):
        if any(coordinates := description.coordinates[tensor]):
            changes = description.steps[tensor] * np.array(coordinates, np.float64)
            changes = np.r_[changes, -changes][places(tensor, sizes[tensor], len(coordinates))]
            initial = parameter.detach().cpu().double()
            weights = initial + torch.from_numpy(changes).view(parameter.shape)
            parameter.detach().copy_(weights.to(parameter.dtype))
    return trained
