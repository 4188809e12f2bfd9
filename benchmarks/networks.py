"""Networks certified from their training rows, beside their targets and ordinary training.

It needs PyTorch and transformers. `python -m benchmarks.networks FOLDER` also redraws the picture.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import nn

from benchmarks.harness import ALLOWED, Comparison
from genbound.networks import train_compressed
from genbound.papers.reproduce.network_attack import train_ordinary
from genbound.plotting import render
from genbound.prediction.images import image_features
from genbound.results import Plot, Series

# More than the networks and ways of preprocessing that were ever tried on any one of these sets.
_CANDIDATES = 32
_MAX_SECONDS = 600
_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "networks.png"

Rows = tuple[torch.Tensor, torch.Tensor]
Task = tuple[nn.Module, Rows, Rows]


class Outcome(NamedTuple):
    """One task's figures. The times include its preprocessing, but not the ordinary training."""

    certificate: float
    bytes: int
    training_error: float
    test_error: float
    ordinary_error: float
    seconds: float
    processor_seconds: float
    summary: str


def _mnist(data: Path, prepare: Callable[[np.ndarray], torch.Tensor]) -> list[Rows]:
    parts = [np.load(data / f"mnist-{part}.npz") for part in ("train", "test")]
    return [(prepare(part["x"]), torch.tensor(part["y"]).long()) for part in parts]


def _zeroed_layer(inputs: int, outputs: int) -> nn.Module:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def lenet(data: Path) -> Task:
    """LeNet-5, with 61,706 weights, on pixels."""
    network = nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    ).to(memory_format=torch.channels_last)
    return network, *_mnist(data, lambda x: torch.tensor(x).view(-1, 1, 28, 28) / 255)


def edges(data: Path) -> Task:
    """Fixed edge filters, 12 directions at 3 × 3 places, and one trained layer. Chosen on USPS."""

    def prepare(pixels: np.ndarray) -> torch.Tensor:
        cells = torch.tensor(image_features(pixels.astype(float), [28, 28])).view(-1, 7, 12, 7)
        return nn.functional.layer_norm(cells[:, 1::2, :, 1::2].flatten(1).float(), [108])

    return _zeroed_layer(108, 10), *_mnist(data, prepare)


def _minilm_states(data: Path, layers: int) -> tuple[nn.Module, Rows, Rows]:
    """The next layer of all-MiniLM-L6-v2, and each token's state before it. Padding is zero.

    Using four of its six layers was chosen on these sentences, which `_CANDIDATES` pays for.
    """
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    next_layer, model.encoder.layer = model.encoder.layer[layers], model.encoder.layer[:layers]
    table = pq.read_table(data / "subjectivity.parquet").to_pydict()
    y = torch.tensor([label == "subjective" for label in table["label"]]).long()
    x = torch.zeros(len(y), 48, 384)
    # Sentences of like length need little padding.
    for batch in torch.tensor([len(text) for text in table["text"]]).argsort().split(32):
        texts = [table["text"][row] for row in batch]
        tokens = tokenizer(texts, padding=True, truncation=True, max_length=48, return_tensors="pt")
        with torch.no_grad():
            states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        x[batch, : states.shape[1]] = states
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [9000])
    return next_layer, (x[train], y[train]), (x[test], y[test])


def _pooled(states: torch.Tensor) -> torch.Tensor:
    return 10 * nn.functional.normalize(states.sum(dim=1))


def _head() -> nn.Module:
    # One logit is enough for two classes, and halves the weights.
    return nn.Sequential(_zeroed_layer(384, 1), nn.ZeroPad1d((1, 0)))


def minilm_head(data: Path) -> Task:
    """A new last layer on the mean output of MiniLM's first four layers, which are frozen."""
    _, *parts = _minilm_states(data, 4)
    return _head(), *((_pooled(x), y) for x, y in parts)


class _FineTuned(nn.Module):
    """One layer of MiniLM, with its queries' bias and a normalization's scales free, and a head."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer, self.head = layer.requires_grad_(False), _head()
        layer.attention.self.query.bias.requires_grad_()
        layer.attention.output.LayerNorm.weight.requires_grad_()

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        is_token = states.any(dim=2)
        attended = self.layer.attention(states, attention_mask=is_token[:, None, None])[0]
        # Most of the work is in the feed-forward part, which need not see the padding.
        output = torch.zeros_like(states)
        output[is_token] = self.layer.feed_forward_chunk(attended[is_token])
        return self.head(_pooled(output))


def minilm_tuned(data: Path) -> Task:
    """As `minilm_head`, but the fourth layer is fine-tuned too."""
    layer, train, test = _minilm_states(data, 3)
    return _FineTuned(layer), train, test


# Each task, the largest certificate that meets its target, and any options that are not defaults.
TASKS = {
    "LeNet-5, MNIST": (lenet, 0.09, {}),
    "Edge filters, MNIST": (edges, 0.07, {}),
    "MiniLM, new last layer": (minilm_head, 0.15, {}),
    "MiniLM, fine-tuned": (minilm_tuned, 0.15, {"epochs": 15, "subspace": 1536}),
}


def _error(network: nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    with torch.no_grad():
        predicted = torch.cat([network(batch).argmax(dim=1) for batch in x.split(256)])
    return float((predicted != y).float().mean())


def run(data: Path, task: str) -> Outcome:
    """Trains one task's network into a code, and then in the ordinary way."""
    torch.manual_seed(0)
    start, processor = time.perf_counter(), time.process_time()
    build, _, options = TASKS[task]
    network, train, test = build(data)
    result = train_compressed(network, *train, candidates=_CANDIDATES, **options)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    ordinary = train_ordinary(network, *train, epochs=3 if options else 10)
    errors = _error(result.network, *train), _error(result.network, *test), _error(ordinary, *test)
    certificate = result.certificate.number()
    return Outcome(certificate, len(result.code), *errors, seconds, processor, result.summary)


def comparisons(task: str, found: Outcome) -> Iterator[Comparison]:
    """The certificate and the time, each beside its target."""
    note = (
        f"{found.bytes} bytes; training error {found.training_error:.2%}, test error "
        f"{found.test_error:.2%}; {found.ordinary_error:.2%} after ordinary training"
    )
    work, holds = f"train_compressed: {task}", found.test_error <= found.certificate
    yield Comparison(
        work, 100 * found.certificate, ALLOWED, 100 * TASKS[task][1], holds, 1, "%", note
    )
    note = f"{found.processor_seconds:.0f} s of processor"
    yield Comparison(f"{work}: time", found.seconds, ALLOWED, _MAX_SECONDS, None, 1, note=note)


def measure(data: Path) -> Iterator[Comparison]:
    for task in TASKS:
        yield from comparisons(task, run(data, task))


def draw(outcomes: dict[str, Outcome]) -> None:
    """Each network's test error, under its certificate."""
    places = list(range(len(outcomes)))
    limits = [100 * each.certificate for each in outcomes.values()]
    errors = [100 * each.test_error for each in outcomes.values()]
    plot = Plot(
        title="Networks certified from their training rows alone",
        x_label="",
        y_label="Error on new rows (%)",
        rows=[f"{task}: {found.bytes} bytes" for task, found in outcomes.items()],
        series=[
            Series(label="test error", x=places, y=errors, low=[0] * len(places), high=limits),
            Series(label="certificate", x=places, y=limits, dashed=True),
        ],
    )
    _PICTURE.write_bytes(render(plot, "png"))


if __name__ == "__main__":
    outcomes = {task: run(Path(sys.argv[1]), task) for task in TASKS}
    print(*outcomes.items(), sep="\n")
    draw(outcomes)
