"""The commands that gate a release, with no service."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import beta

from genbound_service.cli import main
from tests.cluster import COMMAND, clean_environment
from tests.files.logs import inspect_log
from tests.pages import Page

EVALUATE = "evaluate test.csv --label truth --prediction guess"
# 95 of 100 frauds are found, so a recall of 0.8977 is certified.
RECALL = beta.ppf(0.05, 95, 6)


@pytest.fixture
def genbound(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = ["<b>fraud,<b>fraud"] * 95 + ["<b>fraud,ok"] * 5 + ["ok,ok"] * 900
    rows = [f"r{i},{pair},{['eu', 'north america'][i % 2]}" for i, pair in enumerate(pairs)]
    Path("test.csv").write_text("\n".join(["id,truth,guess,region", *rows]))

    def invoke(line, status=0):
        ended = CliRunner(catch_exceptions=False).invoke(main, line)
        assert ended.exit_code == status, ended.output
        return json.loads(ended.stdout) if "--json" in line else " ".join(ended.output.split())

    return invoke


@pytest.mark.parametrize(
    ("claims", "status", "words"),
    [
        ([], 0, "accuracy"),
        (["recall[<b>fraud] >= 0.89"], 0, "holds"),
        (["recall[<b>fraud]≥89%", "error in north america <= 2%"], 0, "holds"),
        (["error <= 0.02", "recall[<b>fraud] >= 0.9"], 4, "undecided"),
        (["recall[<b>fraud] >= 0.999"], 4, "fails"),
        (["recall[frod] >= 0.5"], 1, "frod"),
        (["recal >= 0.5"], 1, "recall"),
        (["F1[ok] >= 0.5"], 0, "holds"),
        (["error <= 0.5", "recall >= 0.5"], 1, "--require 'recall >= 0.5' class: is needed"),
        (["recall 0.5"], 2, "not a claim"),
    ],
)
def test_the_gate_opens_only_if_every_claim_holds(genbound, claims, status, words):
    required = "".join(f" --require '{claim}'" for claim in claims)
    assert words in genbound(f"{EVALUATE} --group region{required}", status)


@pytest.mark.slow
def test_a_shut_gate_still_writes_a_report_that_names_the_file(genbound):
    line = f"{EVALUATE} --require 'recall[<b>fraud] >= 0.9' --report report.html"
    answer = genbound(f"{line} --json", 4)
    assert answer["claims"][0]["bound"]["value"] == pytest.approx(RECALL)
    page = Page(Path("report.html").read_text(encoding="utf-8"))
    digest = hashlib.sha256(Path("test.csv").read_bytes()).hexdigest()
    facts = "≥ 0.8977", "test.csv", digest, "independent draws"
    for words in (*answer["summary"].splitlines(), *facts):
        assert words.replace("`", "") in page.text
    assert page.addresses
    assert "--force" in genbound(line, 1)


def test_two_files_are_joined_by_id(genbound):
    rows = [line.split(",") for line in Path("test.csv").read_text().splitlines()]
    Path("a.csv").write_text("\n".join(f"{row[0]},{row[1]}" for row in rows))
    Path("b.csv").write_text("\n".join(f"{row[0]},{row[2]}" for row in rows[:1] + rows[:0:-1]))
    line = "evaluate a.csv --join b.csv --on id --label truth --prediction guess --json"
    assert genbound(line)["metrics"] == genbound(f"{EVALUATE} --json")["metrics"]


def test_one_column_under_two_spellings_of_its_path_is_refused(genbound):
    line = "run certify --local predictions=@test.csv:truth labels=@./test.csv:truth"
    assert "two roles" in genbound(line, 1)


@pytest.mark.slow
def test_a_local_model_is_saved_and_used_again(genbound):
    np.save("x.npy", np.random.default_rng(0).normal(size=(50, 4)))
    genbound("run dictionary-learn --local samples=@x.npy atoms=3 l1=0.1 --save out")
    lines = [
        f"run sparse-encode --local samples=@x.npy {coder} --json"
        for coder in ("model=@out/model.npz", "dictionary=@out/dictionary.npy l1=0.1")
    ]
    by_model, by_atoms = (genbound(line)["result"]["codes"] for line in lines)
    assert by_model == by_atoms
    assert np.any(by_model)


@pytest.mark.slow
def test_local_commands_need_nothing_that_windows_lacks(genbound):
    script = """
import os, signal, sys
import numpy, numba, pyarrow
sys.modules.update(dict.fromkeys(["fcntl", "resource", "uvloop", "pwd", "grp", "termios"]))
for name in ("fork", "sched_getaffinity", "sysconf", "nice", "getuid", "setsid"):
    delattr(os, name)
del signal.SIGKILL
from genbound import Client
from genbound_service.cli import main
main()
"""
    claim = ["--require", "error <= 0.1", "--report", "report.html"]
    command = [sys.executable, "-c", script, *EVALUATE.split(), *claim]
    printed = subprocess.check_output(command, env=clean_environment(PYTHONIOENCODING="cp1252"))
    assert b"holds" in printed


def test_a_first_try_is_told_the_columns_and_how_to_give_a_file(genbound):
    assert "'truth', 'guess', 'region'" in genbound("evaluate test.csv", 1)
    assert "@FILE" in genbound("run certify --local losses=test.csv", 1)
    assert "--positive-label: " in genbound(f"{EVALUATE} --positive-label none", 1)


def test_scores_are_cut_at_a_threshold_and_candidates_share_delta(genbound):
    Path("scores.csv").write_text("truth,p\n" + "1,0.7\n" * 95 + "1,0.4\n" * 5 + "0,0.1\n" * 50)
    line = "evaluate scores.csv --label truth --score p --threshold 0.5 --candidates 5 --json"
    (claim,) = genbound(f"{line} --require 'recall >= 0.8'")["claims"]
    assert claim["bound"]["value"] == pytest.approx(beta.ppf(0.01, 95, 6))


@pytest.mark.slow
def test_a_closed_pipe_costs_neither_the_report_nor_the_exit_code(genbound):
    command = [COMMAND, *EVALUATE.split(), "--require", "error <= 0.001", "--report", "report.html"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as process:
        process.stdout.close()
    assert process.returncode == 4
    assert "Not passed" in Path("report.html").read_text(encoding="utf-8")


def test_a_shut_gate_still_writes_junit_and_markdown(genbound):
    claims = "--require 'error <= 0.02' --require 'error <= 0.0001'"
    genbound(f"{EVALUATE} {claims} --junit gate.xml --markdown gate.md", 4)
    cases = ElementTree.parse("gate.xml").findall(".//testcase")
    assert [case.find("failure") is None for case in cases] == [True, False]
    assert Path("gate.md").read_text(encoding="utf-8").startswith("**Not passed")
    assert "own name" in genbound(f"{EVALUATE} --junit test.csv --force", 2)


def test_a_log_is_gated_with_no_other_option(genbound):
    Path("log.json").write_text(json.dumps(inspect_log([["C", "C"]] * 95 + [["I", "I"]] * 5)))
    (claim,) = genbound("evaluate log.json --require 'accuracy >= 0.8' --json")["claims"]
    assert claim["bound"]["value"] == pytest.approx(RECALL)


def test_options_give_the_fields_of_their_names(genbound):
    line = f"{EVALUATE} --positive-label '<b>fraud' --require 'selection_rate <= 0.5' --json"
    options = "--where region=eu --prevalence 0.01,0.03 --growing"
    answer = genbound(f"{line} {options}")
    assert (answer["n"], answer["claims"][0]["estimate"]) == (500, pytest.approx(0.02 * 48 / 50))
    assert "growing" in {each["name"] for each in answer["conditions"]}
    line = f"{EVALUATE} --group region --require 'worst_group_error <= 0.1' --json"
    assert (
        genbound(f"{line} 'groups=eu,north america,asia'", 4)["claims"][0]["covers"] == "3 groups"
    )
