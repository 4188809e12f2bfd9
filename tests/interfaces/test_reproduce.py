"""`genbound reproduce`. No test here reaches OpenML: its responses are recorded, or made up."""

import gzip
import hashlib
import io
import json
import re
import sys
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError
from urllib.response import addinfourl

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
def openml(monkeypatch, tmp_path):
    """The bodies that OpenML answers with, by the end of their address. Otherwise it is offline."""
    served = {}

    def urlopen(request):
        for ending, body in served.items():
            if request.full_url.endswith(ending):
                return addinfourl(io.BytesIO(body), {}, request.full_url)
        raise URLError("<no route>")

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
    monkeypatch.setattr("sklearn.datasets._openml.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    return served


@pytest.fixture
def without_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)


def recorded_responses():
    """What OpenML really answered for its data set 561. scikit-learn ships the recordings."""
    folder = resources.files("sklearn.datasets.tests.data.openml.id_561")
    files = {
        "data/561": "api-v1-jd-561.json.gz",
        "features/561": "api-v1-jdf-561.json.gz",
        "qualities/561": "api-v1-jdq-561.json.gz",
        "cpu.arff": "data-v1-dl-52739.arff.gz",
    }
    return {end: gzip.decompress((folder / file).read_bytes()) for end, file in files.items()}


def responses_with(id, images, labels):
    """The recorded responses, under another id and with these rows of seven pixels."""
    served = recorded_responses()
    columns = json.loads(served["features/561"])["data_features"]["feature"]
    header = [f"@attribute {column['name']} real" for column in columns[:-1]]
    header.append(f"@attribute class {{{','.join(map(str, np.unique(labels)))}}}")
    rows = [",".join(map(str, row)) for row in np.c_[images, labels].tolist()]
    table = "\n".join(["@relation digits", *header, "@data", *rows]).encode()
    description = json.loads(served["data/561"])
    description["data_set_description"]["md5_checksum"] = hashlib.md5(table).hexdigest()
    qualities = {"quality": [{"name": "NumberOfInstances", "value": len(rows)}]}
    return {
        f"data/{id}": json.dumps(description).encode(),
        f"features/{id}": served["features/561"],
        f"qualities/{id}": json.dumps({"data_qualities": qualities}).encode(),
        "cpu.arff": table,
    }


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0):
        result = CliRunner().invoke(main, ["reproduce", *line.split()], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A network error")
def test_one_report_has_every_kind_of_verdict(reproduce):
    expected = {
        "cmi-theorem-8": "holds",
        "sparse-theorem-3": "holds with a correction",
        "cmi-dummy": "fails",
        "sparse-figure-4": "skipped. It needs USPS, whose download failed",
    }
    result = reproduce(f"--only {','.join(expected)}")
    # Progress shows although this is no terminal.
    finished = re.findall(r"Finished (\d+) of (\d+)", result.stderr)
    assert [int(done) for done, _ in finished] == list(range(1, int(finished[0][1]) + 1))
    printed = " ".join(result.stdout.split())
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


def test_a_recorded_download_is_read_without_pandas(openml, without_pandas, tmp_path, monkeypatch):
    openml.update(recorded_responses())
    monkeypatch.setitem(digits.FILES, "cpu.npz", digits.Digits("CPU", "", 561, 200, 0))
    assert digits.provide("cpu.npz", tmp_path, None, download=True) is None
    with np.load(tmp_path / "cpu.npz") as saved:
        assert saved["x"].shape == (200, 7)
        assert (saved["x"][0].tolist(), saved["y"][0]) == ([0, 125, 256, 6000, 256, 16, 128], 199)


@pytest.mark.parametrize(
    ("file", "id", "rows", "training_rows", "background", "zero"),
    [("usps-train.npz", 41082, 9298, 7291, -1, 1), ("mnist-train.npz", 554, 70_000, 60_000, 0, 0)],
)
def test_a_download_is_the_training_set_with_true_digits_on_a_background_of_zero(
    openml, without_pandas, tmp_path, file, id, rows, training_rows, background, zero
):
    truth, ink = np.arange(rows) % 10, 2 * np.eye(10, 7, dtype=int)
    openml.update(responses_with(id, ink[truth] + background, truth + zero))
    assert digits.provide(file, tmp_path, None, download=True) is None
    with np.load(tmp_path / file) as saved:
        assert np.array_equal(saved["y"], truth[:training_rows])
        assert np.array_equal(saved["x"], ink[saved["y"]])


def test_without_pytorch_its_claim_is_skipped(reproduce, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (finding,) = json.loads(reproduce("--only cmi-real-network --json --no-download").stdout)
    assert finding["verdict"] == "skipped"
    assert "pip install torch" in finding["reason"]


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
    for line in [] if claim.needs_pytorch else claim.requests:
        verb, name, *words = line.split()
        operation = (find_experiment if verb == "run" else find_bound)(name)
        fields = {re.split("[=.]", word)[0] for word in words if "=" in word}
        assert fields <= operation.request.model_fields.keys()
    assert f"claims.md#{claim.name})" in (ROOT / "docs" / "theorems.md").read_text()
