"""An evaluation as flat figures, as Markdown, as JUnit XML and as a saved report."""

import re
from posixpath import normpath
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import genbound
from tests.evaluation.evaluate.tables import FRAUD, by_name, confusion, evaluate
from tests.pages import Page

ODD = "<b>|[a](http://b.c) @d *e*\x01\n# f"
RESULT = evaluate(
    confusion(57, 23, 4, 916, (ODD, "ok")),
    "accuracy >= 0.95",
    {"metric": "recall", "class": ODD, "at_least": 0.9},
    "recall[ok] >= 0.995",
)


def test_the_flat_figures_are_the_results_numbers_under_plain_names():
    figures = RESULT.figures()
    assert figures["recall/ok/low"] == by_name(RESULT)["recall[ok]"].low
    assert figures["claims/accuracy/at_least_0.95/limit"] == RESULT.claims[0].bound.value
    assert (figures["passed"], figures["n"], figures["accuracy/estimate"]) == (0, 1000, 0.973)
    assert sum(name.endswith("/estimate") for name in figures) == len(RESULT.metrics)
    assert all(re.fullmatch(r"[\w. /-]+", name) and normpath(name) == name for name in figures)
    assert {type(value) for value in figures.values()} == {float}


def test_limits_that_are_not_certified_are_no_flat_figures():
    table = FRAUD | {"patient_id": np.arange(1000) // 20}
    assert not [name for name in evaluate(table).figures() if name.endswith("/low")]


def test_junit_has_a_test_for_each_claim_that_fails_unless_it_holds():
    suite = ElementTree.fromstring(RESULT.junit()).find("testsuite")
    failures = [case.find("failure") for case in suite.findall("testcase")]
    kinds = [None if each is None else each.get("type") for each in failures]
    assert kinds == [None, "fails", "undecided"]
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert failures[1].get("message") == RESULT.claims[1].summary


def test_markdown_keeps_a_classs_name_as_text():
    html = MarkdownIt("commonmark").enable("table").render(RESULT.markdown())
    tags = set(re.findall(r"<(\w+)", html))
    assert tags == {"p", "strong", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert "<td>fails</td>" in html
    assert "@d" not in html
    assert "://" not in html


@pytest.mark.slow
def test_a_saved_report_has_every_row_of_the_table():
    group = np.arange(12_000) // 60
    table = {
        "grade": (group < 199) | (np.arange(12_000) % 2 > 0),
        "group": [f"g{g:03}" for g in group],
    }
    result = evaluate(table, "worst_group_accuracy >= 0.9")
    assert len(result.metrics) > 600
    text = Page(genbound.report(result)).text
    assert text.count("certified") >= len(result.metrics)
    assert text.count("g199") > 3
