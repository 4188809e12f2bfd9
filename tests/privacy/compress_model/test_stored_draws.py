"""`fixtures/draws-1` holds draws that release 1 made, one for each layout of the same weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import genbound

FIXTURE = Path(__file__).parents[2] / "fixtures" / "draws-1"
MATRIX = np.array([[0.5, 0, -0.25], [0, 0.75, 0.125]])
LAYOUTS = {
    "cube": MATRIX.reshape(1, 2, 3),
    "flat": MATRIX.ravel(),
    "matrix": MATRIX,
    "sparse": csr_array(MATRIX),
}


@pytest.mark.slow
def test_stored_draws_are_honoured_and_no_layout_causes_another(cluster):
    shutil.copytree(FIXTURE / "store", cluster.data)
    stored = json.loads((FIXTURE / "draws.json").read_text())
    with genbound.Client(cluster.service("embedded").url) as client:

        def draw(label, layout):
            fields = {"weights": LAYOUTS[layout], "radius": 2, "subspace": 3, "release": label}
            return client.run("compress-model", **fields).public.compressed

        for label in ("matrix", "sparse", "cube"):
            others_first = sorted(LAYOUTS, key=label.__eq__)
            assert [draw(label, each) for each in others_first] == [stored[f"{label} {label}"]] * 4
        for layout in ("matrix", "flat"):
            assert draw("both", layout) == stored[f"both {layout}"]
        assert len({tuple(draw("new", layout)) for layout in LAYOUTS}) == 1
