import numpy as np
import pytest

from genbound.papers.margin_study import MarginStudyRequest, operation
from genbound.plotting import render
from tests import running
from tests.refusals import refused
from tests.sparse.samples import FIRST, SECOND, quick

STUDY = {"train": FIRST, "atoms": [40, 4], "l1": [0.2, 0.1], "epochs": 3}


@pytest.fixture(scope="module")
def study():
    return running.run("margin-study", **STUDY)


def cell_keys(**changes):
    request = MarginStudyRequest.parse(STUDY | changes)
    cells = operation.run.plan(request)
    return {operation.key("owner", operation.run.identity(request, cell)) for cell in cells}


def test_the_default_grid_is_the_papers():
    request = MarginStudyRequest(train=FIRST)
    cells = {(cell.atoms, cell.l1) for cell in operation.run.plan(request)}
    assert cells == {(k, l1) for k in (50, 100, 200, 400) for l1 in (0.05, 0.1, 0.2)}
    assert request.positive_label == 4


def test_a_cell_is_the_model_that_sparse_train_gives(study):
    alone = quick(train=FIRST, test=SECOND, positive_label=4, atoms=40, l1=0.2, reconstruction=0)
    cell = study.cells[-1]
    assert (cell.atoms, cell.l1, cell.sparsity) == (40, 0.2, alone.sparsity)
    assert cell.margins == alone.margins
    assert cell.train_error == alone.train_error


def test_the_figures_of_a_cell_are_read_off_its_margins(study):
    cell = study.cells[-1]
    s, reached = cell.sparsity, cell.sparsity + cell.extra_atoms
    assert cell.margins[s - 1] == 0 < cell.margin == cell.margins[s]
    assert cell.margin < cell.margin_2s == cell.margins[2 * s]
    assert cell.margins[reached - 1] < 0.1 * cell.l1 <= cell.margins[reached]
    assert cell.samples_to_apply == np.ceil(387 / cell.margin_2s**2 / cell.l1)


def test_codes_that_use_every_atom_have_no_margin_and_fail_the_claim(study):
    cell = study.cells[0]
    assert cell.sparsity == cell.atoms == 4
    assert (cell.margin, cell.margin_2s, cell.extra_atoms, cell.holds) == (None, None, None, False)
    assert not study.holds


def test_the_verdict_follows_the_threshold():
    one = STUDY | {"atoms": [40], "l1": [0.2]}
    assert running.run("margin-study", **one, threshold=0.01).holds
    assert not running.run("margin-study", **one, threshold=0.9).holds


def test_studies_share_the_cells_that_they_have_in_common():
    keys = cell_keys()
    assert len(keys) == 4
    assert len(keys & cell_keys(atoms=[40, 50], l1=[0.1], threshold=0.5, positive_label="4")) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"train": FIRST | {"x": FIRST["x"] + 1}},
        {"train": FIRST | {"y": FIRST["y"][::-1]}},
        {"positive_label": 5},
        {"seed": 1},
        {"epochs": 4},
        {"batch_size": 9},
        {"step_size": 0.2},
        {"reconstruction": 0.1},
        {"normalize": False},
    ],
)
def test_whatever_changes_a_cell_changes_its_key(change):
    assert cell_keys().isdisjoint(cell_keys(**change))


@pytest.mark.slow
def test_there_is_a_figure_for_each_size(study):
    plots = study.plots()
    assert list(plots) == ["atoms-4", "atoms-40", "overview"]
    assert plots["atoms-40"].series[0].y[0] == study.cells[2].margin
    assert b"<svg" in render(plots["atoms-4"], "svg")
    assert b"at 2s" in render(plots["overview"], "svg")


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"positive_label": 11}, ("unknown_name", "positive_label")),
        ({"atoms": [900]}, ("out_of_range", "atoms", 899)),
        ({"atoms": []}, ("too_few", "atoms")),
        ({"l1": [0.1, 1.0]}, ("out_of_range", "l1")),
        ({"normalize": False}, ("out_of_range", "train.x", "`normalize`")),
    ],
)
def test_a_study_that_cannot_be_run_is_refused(change, refusal):
    with refused(*refusal):
        running.run("margin-study", **STUDY | change)
