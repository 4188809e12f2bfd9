"""Fixed features of a small image: where its edges lie, and which way they run.

Each image is centred, scaled and unslanted by its own moments, so its features owe nothing to any
other image. They suit one shape on a plain ground, such as a digit. The sizes below were chosen on
the USPS digits, and stored models rely on them.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats
from genbound.prediction import IMAGE_CELLS, IMAGE_ORIENTATIONS

_GRID = 28
# The grid reaches this many standard deviations from the centre of the ink.
_REACH = 2.1
# 1 would stretch the ink to a square, and 0 keep its proportions.
_STRETCH = 0.8
# The standard deviation of a cell's window, in cells.
_WINDOW = 0.42


def image_features(rows: Floats, shape: Sequence[int], turn: float = 0.0) -> Floats:
    """Of flattened images, channels last, each turned by about `turn` radians."""
    images = rows.reshape(len(rows), shape[0], shape[1], -1)
    grey = images[..., 0] if images.shape[3] == 1 else (images / images.shape[3]).sum(axis=3)
    width = (_GRID - 2) / IMAGE_CELLS
    centres = (np.arange(IMAGE_CELLS) + 0.5) * width + 0.5
    windows = np.exp(-0.5 * ((np.arange(_GRID)[:, None] - centres) / (_WINDOW * width)) ** 2)
    pooled = _pooled_edges(np.ascontiguousarray(grey), turn, windows)
    return np.cbrt(pooled.reshape(len(rows), -1))


@compiled()
def _pooled_edges(images: Floats, turn: float, windows: Floats) -> NDArray[np.float64]:
    pooled = np.zeros((len(images), IMAGE_CELLS, IMAGE_ORIENTATIONS * IMAGE_CELLS))
    upright = np.empty((_GRID, _GRID))
    for index in range(len(images)):
        _straighten(_ink(images[index]), turn, upright)
        _pool(upright, windows, pooled[index])
    return pooled


@compiled()
def _ink(image: Floats) -> Floats:
    """From 0 on the ground to 1, whether the ground is dark or light."""
    halves = image / 2
    low, high = halves.min(), halves.max()
    if low == high:
        return np.zeros(image.shape)
    ink: Floats = (halves - low) / (high - low)
    border = ink[0].mean() + ink[-1].mean() + ink[:, 0].mean() + ink[:, -1].mean()
    return 1 - ink if border > 2 else ink


@compiled(fastmath={"contract"})
def _straighten(ink: Floats, turn: float, out: Floats) -> None:
    mass, y, x, yy, xx, xy = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(ink.shape[0]):
        for j in range(ink.shape[1]):
            weight = ink[i, j]
            mass, y, x = mass + weight, y + weight * i, x + weight * j
            yy, xx, xy = yy + weight * i * i, xx + weight * j * j, xy + weight * i * j
    y, x = y / mass, x / mass
    # A pixel has a width of its own, which keeps a single line of ink from having none.
    yy, xx, xy = yy / mass - y * y + 0.1, xx / mass - x * x + 0.1, xy / mass - x * y
    slant = xy / yy
    tall, wide = math.sqrt(yy), math.sqrt(xx - slant * xy)
    common = _REACH * max(tall, wide) ** (1 - _STRETCH)
    tall, wide = common * tall**_STRETCH, common * wide**_STRETCH
    # A large image is sampled several times in each point of the grid, and averaged.
    fine = max(1, round(2 * max(tall, wide) / _GRID))
    out[:] = 0
    for i in range(_GRID * fine):
        for j in range(_GRID * fine):
            down, across = (2 * i + 1) / (_GRID * fine) - 1, (2 * j + 1) / (_GRID * fine) - 1
            below = (down + turn * across) * tall
            beside = (across - turn * down) * wide + slant * below
            out[i // fine, j // fine] += _between_pixels(ink, y + below, x + beside)


@compiled(inline="always")
def _between_pixels(ink: Floats, y: float, x: float) -> float:
    top, left, total = math.floor(y), math.floor(x), 0.0
    for i in range(max(top, 0), min(top + 2, ink.shape[0])):
        for j in range(max(left, 0), min(left + 2, ink.shape[1])):
            total += ink[i, j] * (1 - abs(y - i)) * (1 - abs(x - j))
    return total


@compiled(fastmath={"contract"})
def _pool(image: Floats, windows: Floats, out: Floats) -> None:
    """Sobel gradients, each shared between its two nearest orientations and among the cells."""
    line = np.empty(IMAGE_ORIENTATIONS * IMAGE_CELLS)
    for i in range(1, _GRID - 1):
        line[:] = 0
        for j in range(1, _GRID - 1):
            falling = image[i + 1, j + 1] - image[i - 1, j - 1]
            rising = image[i - 1, j + 1] - image[i + 1, j - 1]
            down = 2 * (image[i + 1, j] - image[i - 1, j]) + falling - rising
            across = 2 * (image[i, j + 1] - image[i, j - 1]) + falling + rising
            if down == 0 and across == 0:
                continue
            strength = math.sqrt(down * down + across * across)
            angle = (math.atan2(down, across) / (2 * math.pi) + 1) * IMAGE_ORIENTATIONS
            share = strength * (angle - int(angle))
            first = int(angle) % IMAGE_ORIENTATIONS * IMAGE_CELLS
            second = (first + IMAGE_CELLS) % len(line)
            for cell in range(IMAGE_CELLS):
                line[first + cell] += (strength - share) * windows[j, cell]
                line[second + cell] += share * windows[j, cell]
        for cell in range(IMAGE_CELLS):
            for entry in range(len(line)):
                out[cell, entry] += windows[i, cell] * line[entry]
