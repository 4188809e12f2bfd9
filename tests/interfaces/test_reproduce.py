"""`genbound reproduce`. No test here reaches OpenML: its loader is always a stand-in."""

import json
import re
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
from click.testing import CliRunner

import genbound
from genbound.operations.catalogue import find_bound, find_experiment
from genbound.papers.reproduce import digits
from genbound.papers.reproduce.claims import Evidence, at_most, decays, stays_below
from genbound.papers.reproduce.reproduction import CLAIMS
from genbound_service.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """The data sets that the stand-in serves, by id. For any other it is offline."""
    served = {}

    def fetch_openml(*, data_id, as_frame, return_X_y):
        assert (as_frame, return_X_y) == (False, True)
        if data_id not in served:
            raise URLError("<no route>")
        return served[data_id]

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    return served


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0):
        result = CliRunner().invoke(main, ["reproduce", *line.split()], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.mark.slow
def test_one_report_has_every_kind_of_verdict(reproduce):
    expected = {
        "cmi-theorem-8": "holds",
        "sparse-theorem-3": "holds with a correction",
        "cmi-dummy": "fails",
        "sparse-figure-4": "skipped. It needs USPS, whose download failed",
    }
    printed = " ".join(reproduce(f"--only {','.join(expected)}").stdout.split())
    page = Path("reproduction.html").read_text()
    for name, verdict in expected.items():
        assert f"{name} {CLAIMS[name].place} {verdict}" in printed
        section = re.search(rf'id="{name}".*?</section>', page, re.DOTALL)[0]
        assert f">{verdict.partition('.')[0]}</span>" in section
        assert f"genbound {CLAIMS[name].requests[0].split(' atoms')[0]}" in section
    assert re.findall(r'src="(.{18})', page) == ["data:image/svg+xml"]
    assert "&lt;no route&gt;" in page


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--no-download", "leave out --no-download"), ("--data .", "has no mnist-train.npz")],
)
def test_without_the_data_a_claim_is_skipped_and_nothing_is_fetched(reproduce, option, reason):
    (finding,) = json.loads(reproduce(f"--only cmi-theorem-10 --json {option}").stdout)
    assert (finding["verdict"], finding["checks"]) == ("skipped", [])
    assert reason in finding["reason"]


@pytest.mark.slow
def test_a_damaged_file_is_named_and_gives_no_verdict(reproduce):
    Path("mnist-train.npz").write_bytes(b"PK\x03\x04 cut short")
    result = reproduce("--only cmi-theorem-10 --data . --json", status=1)
    (finding,) = json.loads(result.stdout)
    assert finding["verdict"] == "skipped"
    assert "mnist-train.npz" in finding["reason"]


@pytest.mark.parametrize(
    ("file", "id", "rows", "training_rows", "background", "zero"),
    [("usps-train.npz", 41082, 9298, 7291, -1, 1), ("mnist-train.npz", 554, 70_000, 60_000, 0, 0)],
)
def test_a_download_is_the_training_set_with_true_digits_on_a_background_of_zero(
    openml, tmp_path, file, id, rows, training_rows, background, zero
):
    truth = np.arange(rows) % 10
    openml[id] = (np.eye(10)[truth] * 2 + background, (truth + zero).astype(str).astype(object))
    assert digits.provide(file, tmp_path, None, download=True) is None
    with np.load(tmp_path / file) as saved:
        assert np.array_equal(saved["y"], truth[:training_rows])
        assert np.array_equal(saved["x"], 2 * np.eye(10)[saved["y"]])


def test_bad_options_are_refused_before_any_work(reproduce):
    assert "cmi-theorem-1" in reproduce("--only theorem-99", status=2).output
    assert "no folder" in reproduce("-o absent/report.html", status=1).output
    Path("reproduction.html").write_text("mine")
    assert "--force" in reproduce("", status=1).output
    assert Path("reproduction.html").read_text() == "mine"


def test_a_verdict_follows_from_its_checks():
    met, missed = at_most("", 1, 2), at_most("", 2, 1)
    assert Evidence([met, met], [missed]).verdict == "holds"
    assert Evidence([met, missed], [met]).verdict == "holds with a correction"
    assert Evidence([missed], [met, missed]).verdict == Evidence([missed]).verdict == "fails"


def test_a_missing_figure_meets_no_check():
    assert not at_most("", None, 1).met
    assert not stays_below("", [0.1, 0.1], [1, None]).met
    assert not decays("", [1, 10, 100], [1, None, 1e-9], 0.5).met


def test_other_answers_give_other_verdicts():
    fixed = {"guarantee": "fixed-gap", "rate": 0.75, "dimension": 10**15}
    table = genbound.sweep_bound("compression", {"n": [10**8, 10**10, 10**12]}, **fixed)
    judge = CLAIMS["cmi-theorem-8"].judge
    assert judge(table).verdict == "holds"
    assert judge(table.model_copy(update={"value": [1e-4, 1e-5, 1e-6]})).verdict == "fails"
    informed = genbound.bound("tracing", cmi=20, recalled=30)
    assert CLAIMS["cmi-dummy"].judge(informed).verdict == "holds"


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_every_request_names_real_fields_and_is_documented(claim):
    for line in claim.requests:
        verb, name, *words = line.split()
        operation = (find_experiment if verb == "run" else find_bound)(name)
        fields = {re.split("[=.]", word)[0] for word in words if "=" in word}
        assert fields <= operation.request.model_fields.keys()
    assert f"claims.md#{claim.name})" in (ROOT / "docs" / "theorems.md").read_text()
