"""Formulas: their forms, curves and searches."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.optimize import brentq
from scipy.special import rel_entr

from tests.page.steps import assert_limit_shown, choose, enter, field, press, saved

pytestmark = pytest.mark.slow


def test_a_bound_keeps_its_inputs_and_never_a_stale_answer(page):
    def excess(risk):
        budget = (20_000 + np.log(2 * np.sqrt(60_000) / 0.05)) / 60_000
        return rel_entr(0.02, risk) + rel_entr(0.98, 1 - risk) - budget

    truth = brentq(excess, 0.02, 0.99)
    choose(page, "pac-bayes")
    enter(page, n="60,000", empirical_risk="2%", kl="20000")
    page.keyboard.press("Enter")
    assert_limit_shown(page, truth)
    page.get_by_label("Vary").select_option("kl")
    page.get_by_label("From", exact=True).fill("100")
    page.get_by_label("To", exact=True).fill("30000")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("curve=.*30000"))
    filename, table = saved(page, "Save the table")
    curve = {float(row["kl"]): float(row["value"]) for row in csv.DictReader(table.splitlines())}
    assert (filename, min(curve), max(curve)) == ("pac-bayes-against-kl.csv", 100, 30_000)
    assert curve[20_000] == pytest.approx(truth)
    assert "your answer" in saved(page, "Save as SVG")[1]

    link = page.url
    enter(page, kl="10")
    expect(page.locator("#answer")).to_have_text(re.compile("^The inputs have changed"))
    page.go_back()
    expect(field(page, "kl")).to_have_value("20000")
    assert_limit_shown(page, truth)
    with page.context.new_page() as other:
        other.goto(link)
        assert_limit_shown(other, truth)
        expect(other.get_by_alt_text("the bound against kl")).to_be_visible()
        expect(other.get_by_label("To", exact=True)).to_have_value("30000")


def test_a_bound_that_does_not_apply_says_why_it_has_no_plot(page):
    choose(page, "overcomplete")
    press(page, "Load an example")
    enter(page, n="10")
    press(page, "Run")
    expect(page.locator("#answer")).to_contain_text("There is no plot")
    expect(page.locator("#answer img")).to_have_count(0)


def test_by_keyboard_it_solves_for_n_and_errors_take_the_focus(page):
    choose(page, "test-set")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(field(page, "error_rate")).to_be_visible()
    page.keyboard.press("Tab")
    expect(field(page, "n")).to_be_focused()
    page.keyboard.type("10.000")
    page.keyboard.press("Tab")
    page.keyboard.type("0%\n")
    expect(page.locator("#mistake-n")).to_contain_text("could mean 10000 or 10")
    expect(field(page, "n")).to_be_focused()
    enter(page, n="")
    press(page, "Solve")
    expect(page.locator("#solution")).to_contain_text("Say what the bound should reach")
    expect(page.get_by_label("Target")).to_be_focused()
    page.keyboard.type("1%")
    page.keyboard.press("Enter")
    # With no errors the limit is 1 − δ^(1/n).
    needed = int(np.ceil(np.log(0.05) / np.log(0.99)))
    expect(page.locator("#solution")).to_contain_text(f"n = {needed}")
    expect(page.get_by_alt_text("against n, around the answer")).to_be_visible()
    page.get_by_label("Target").fill("2%")
    expect(page.locator("#solution")).to_be_empty()
    page.go_back()
    expect(page.get_by_label("Target")).to_have_value("1%")
    expect(page.locator("#solution")).to_contain_text(f"n = {needed}")


def test_numbers_and_lists_are_read_as_people_type_them(page):
    whole, real = {"type": "integer"}, {"type": "number", "maximum": 1}
    numbers = [
        ("1,000", whole, 1000),
        ("1 000 000", whole, 10**6),
        ("1e6", whole, 10**6),
        ("10.000", whole, "could mean"),
        ("2.5", whole, "whole number"),
        ("5%", real, 0.05),
        ("0.7 %", real, 0.007),
        ("0,05", real, 0.05),
        ("0.050", real, 0.05),
        ("5", real, "write 5%"),
        ("20,000", {}, "could mean"),
        ("20.000", {}, "could mean"),
        ("0x10", {}, "not a number"),
    ]
    lists = [
        ("0.1, 0.05", [0.1, 0.05]),
        ("0.1,0.05", [0.1, 0.05]),
        ("0.1\n0.05", [0.1, 0.05]),
        ("0,1\n0,05", [0.1, 0.05]),
        ("0,1; 0,05", [0.1, 0.05]),
        ("1% 5%", [0.01, 0.05]),
        ("0,05", "one number or several"),
        ("0.1\n\n0.2", "Entry 2 is empty"),
        ("0.1;\n0.2;", [0.1, 0.2]),
        ("1\t0\n0\t0", "several columns"),
        ("0,1\n0,0\n1,1", "several columns"),
    ]
    read = """async (cases) => {
      const { entries, number } = await import("./static/typed.js");
      return cases.map(([text, schema]) => {
        try {
          if (schema) return number(text, schema);
          return entries(text, { type: "number" }).map((each) => number(each));
        } catch (error) { return error.message; }
      });
    }"""
    cases = numbers + [(text, None, wanted) for text, wanted in lists]
    for (text, _, wanted), found in zip(cases, page.evaluate(read, cases), strict=True):
        assert wanted in found if isinstance(wanted, str) else found == wanted, (text, found)


def test_a_target_out_of_reach_and_a_missing_field_are_explained(page):
    choose(page, "test-set", "an error rate")
    page.get_by_label("Target").fill("1%")
    press(page, "Solve")
    expect(page.locator("#mistake-error_rate")).to_contain_text("is needed")
    enter(page, error_rate="2%")
    page.get_by_role("radio", name="a count of errors").check()
    page.get_by_role("radio", name="an error rate").check()
    expect(field(page, "error_rate")).to_have_value("0.02")
    press(page, "Solve")
    expect(page.locator("#solution")).to_contain_text("No n reaches 0.01")
    assert not re.search(r"\d{12}", page.locator("#solution").inner_text())
