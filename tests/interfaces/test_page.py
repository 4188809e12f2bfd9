"""Whole tasks in Chromium, in both modes, with nothing but the service to reach."""

import csv
import json
import os
import re
import subprocess
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import beta

from genbound.operations.catalogue import describe, find_bound, find_experiment, names
from tests.browser import chromium
from tests.cluster import Cluster, clean_environment

pytestmark = pytest.mark.slow

KEY = "page-secret"
HOME = "What do you want to know?"
MARKUP = "<img src=x onerror=alert(1)>"
# 87 of 300 rows are wrong, and only 3 predictions are 1: as losses they would read 1%.
MOSTLY_ZERO = "label,prediction\n" + "1,1\n" * 3 + "1,0\n" * 87 + "0,0\n" * 210
# Every wait ends on an event. Only a page that is broken meets this limit.
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)
in_both_modes = pytest.mark.parametrize("page", ["embedded", "keyed"], indirect=True)
with_a_key = pytest.mark.parametrize("page", ["keyed"], indirect=True)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """With Redis and an API key. The `embedded` service has neither."""
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        yield cluster.service("redis", variables={"GENBOUND_API_KEYS": f"ada:{KEY}"})


@pytest.fixture(scope="module")
def tab_of():
    """Gives a service's one tab, and the list of what has gone wrong in it."""

    @cache
    def tab(url, has_key):
        context, trouble = browser.new_context(base_url=url), []
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda event: trouble.append(event.error))
        context.on("console", lambda line: "Security Policy" in line.text and trouble.append(line))
        context.on("dialog", lambda dialog: dialog.accept())
        own = (url, "blob:", "data:")
        context.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent))
        page = context.new_page()
        page.goto("/#")
        if has_key:
            enter_key(page)
        return page, trouble

    with chromium() as browser:
        yield tab


@pytest.fixture
def page(tab_of, request):
    service = getattr(request, "param", "embedded")
    page, trouble = tab_of(request.getfixturevalue(service).url, service == "keyed")
    trouble.clear()
    page.set_viewport_size({"width": 800, "height": 600})
    page.goto("/#")
    expect(page.locator("h1")).to_have_text(HOME)
    yield page
    assert not trouble


def enter_key(page):
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(f"{KEY}\n")


def choose(page, name, form=None):
    family = "bounds" if name in names("bounds") else "experiments"
    page.goto(f"/#{family}/{name}")
    find = find_bound if family == "bounds" else find_experiment
    expect(page.locator("h1")).to_have_text(find(name).title)
    if form:
        page.get_by_role("radio", name=form).check()


def field(page, name):
    return page.locator(f"#field-{name}")


def enter(page, **texts):
    for name, text in texts.items():
        field(page, name).fill(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def upload(page, name, text, filename="mine.csv"):
    file = {"name": filename, "mimeType": "text/csv", "buffer": text.encode()}
    page.locator(f"#file-{name}").set_input_files(file)


def paste(page, name, text):
    page.context.grant_permissions(["clipboard-write", "clipboard-read"])
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.get_by_label(f"Values of {name}").press("ControlOrMeta+v")


def saved(page, button):
    with page.expect_download() as started:
        press(page, button)
    return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8")


def request_in(command):
    return json.loads(command.split("-d '")[1][:-1])


def request_of(page):
    press(page, "Copy as curl")
    return request_in(page.locator("#curl:visible").text_content())


def reopened_request(page):
    page.locator("#answer a[href^='#jobs/']").click()
    page.get_by_role("link", name="Open it in its form").click()
    return request_of(page)


def assert_limit_shown(page, truth):
    """The verdict's figure is the true one, rounded up at its fourth digit."""
    shown = re.search(r"at most (\d\.\d+)", page.locator("#answer .verdict").inner_text())
    assert truth <= float(shown[1]) <= truth * 1.001


@in_both_modes
def test_a_table_of_predictions_is_certified_above_its_error_rate(page):
    choose(page, "certify")
    expect(page.get_by_role("button", name="Run")).to_be_hidden()
    page.get_by_role("radio", name="Held-out losses").check()
    upload(page, "losses", MOSTLY_ZERO)
    press(page, "Run")
    expect(page.locator("#mistake-losses")).to_contain_text("Choose the column")

    page.get_by_role("radio", name="predictions and labels").check()
    upload(page, "predictions", MOSTLY_ZERO)
    press(page, "Run")
    assert_limit_shown(page, beta.ppf(0.95, 88, 213))
    expect(page.get_by_role("region", name="First rows")).to_have_count(1)
    page.reload()
    expect(page.get_by_label("column of labels")).to_have_value("label")
    assert_limit_shown(page, beta.ppf(0.95, 88, 213))


def test_predictions_and_labels_in_two_files_are_matched_by_their_ids(page):
    rows = [(f"case{i}", int(i < 90), int(i < 3)) for i in range(300)]
    guesses = "name,y\n" + "".join(f"{name},{guess}\n" for name, _, guess in rows)
    # Matched by position, 93 rows would be wrong, not 87.
    truths = "y,name\n" + "".join(f"{truth},{name}\n" for name, truth, _ in reversed(rows))
    choose(page, "certify", "predictions and labels")
    upload(page, "predictions", guesses, "guesses.csv")
    page.get_by_label("column of predictions").select_option("y")
    expect(page.get_by_label("column of labels")).to_be_visible()
    upload(page, "labels", truths, "truths.csv")
    expect(page.get_by_label("Match these rows")).to_have_value("name")
    page.get_by_label("column of labels").select_option("y")
    press(page, "Run")
    assert_limit_shown(page, beta.ppf(0.95, 88, 213))
    sent = reopened_request(page)
    assert (sent["labels"]["on"], sent["predictions"]["column"]) == ("name", "y")

    choose(page, "evaluate")
    field(page, "table").select_option(sent["predictions"]["dataset"])
    page.get_by_text("Add columns from a second file").click()
    page.get_by_label("Second file").select_option(sent["labels"]["dataset"])
    field(page, "prediction").select_option("y#1")
    field(page, "label").select_option("y#2")
    press(page, "Run")
    expect(page.locator(".verdict")).to_contain_text(f"accuracy is {213 / 300}")
    expect(page.get_by_role("region", name="Inputs", include_hidden=True)).to_contain_text("truths")
    files = {"dataset": sent["predictions"]["dataset"], "join": sent["labels"]["dataset"]}
    assert reopened_request(page) == {
        "table": files | {"on": "name"},
        "prediction": "y#1",
        "label": "y#2",
    }


@in_both_modes
def test_on_a_phone_a_release_is_gated_and_its_job_looked_after(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("Search").fill("recall release")
    page.get_by_role("link", name="Evaluate a model").click()
    rows = [f"{MARKUP},{MARKUP}"] * 95 + [f"{MARKUP},ok"] * 5 + ["ok,ok"] * 400
    upload(page, "table", "\n".join(["truth,guess", *rows]), f"{MARKUP}.csv")
    field(page, "label").select_option("truth")
    field(page, "prediction").select_option("guess")
    press(page, "Add a claim")
    page.get_by_label("metric").select_option("recall")
    page.get_by_label("class", exact=True).fill(MARKUP)
    page.get_by_label("at least").fill("high")
    press(page, "Run")
    expect(page.get_by_label("at least")).to_be_focused()
    page.get_by_label("at least").fill("89%")
    press(page, "Run")
    expect(page.get_by_role("region", name="claims")).to_contain_text("holds")
    limit = np.floor(1e4 * beta.ppf(0.05, 95, 6)) / 1e4
    expect(page.get_by_role("region", name="claims")).to_contain_text(f"≥ {limit}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("img:not(figure img)").count() == 0
    filename, report = saved(page, "Save the report")
    assert re.fullmatch(r"evaluate-\w{8}-report\.html", filename)
    assert f"≥ {limit}" in report

    page.get_by_role("link", name="Jobs").click()
    newest = page.locator("#jobs li").first
    for words in ("Passed", f"{MARKUP}.csv", "Expires"):
        expect(newest).to_contain_text(words)
    press(page, "Pin")
    expect(newest).to_contain_text("Pinned")
    newest.get_by_role("link").click()
    page.get_by_role("link", name="Open it in its form").click()
    expect(page.get_by_label("at least")).to_have_value("0.89")
    expect(field(page, "prediction")).to_have_value("guess")
    press(page, "Delete")
    expect(page.locator("#answer")).to_contain_text("was deleted")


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


@with_a_key
def test_a_link_asks_for_the_key_and_then_shows_what_was_sent(page):
    choose(page, "certify", "Held-out losses")
    upload(page, "losses", "loss\n" + "0\n" * 50)
    press(page, "Run")
    assert_limit_shown(page, beta.ppf(0.95, 1, 50))
    job = page.url
    choose(page, "pac-bayes")
    enter(page, kl="20000")
    with page.context.new_page() as other:
        other.goto(page.url)
        expect(other.get_by_label("API key")).to_be_focused()
        other.keyboard.type("wrong\n")
        expect(other.get_by_role("alert")).to_contain_text("not known")
        enter_key(other)
        expect(field(other, "kl")).to_have_value("20000")
        other.goto(job)
        assert_limit_shown(other, beta.ppf(0.95, 1, 50))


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


@with_a_key
def test_every_example_comes_back_out_of_its_form(page):
    # Clicked from within the page, and not drawn: otherwise these few hundred steps take long.
    copy_example = """async ([address, title, form]) => {
      const find = (selector, text) => new Promise(function look(found) {
        const node = [...document.querySelectorAll(selector)]
          .find((each) => !each.closest("[hidden]") && (!text || each.textContent === text));
        return node ? found(node) : setTimeout(look, 5, found);
      });
      document.body.style.display = "none";
      if (address) location.hash = address;
      await find("h1", title);
      if (form) (await find(".forms label", form)).click();
      await find(".banner[hidden] + *");
      (await find("button", "Load an example")).click();
      await find(".banner");
      (await find("button", "Copy as curl")).click();
      const { textContent } = await find("#curl, .problem, .mistake:not(:empty)");
      document.body.style.display = "";
      return textContent;
    }"""
    for family in ("bounds", "experiments"):
        for entry in (describe(family, name) for name in names(family)):
            for index, form in enumerate(entry.forms or [None]):
                address = None if index else f"{family}/{entry.name}"
                command = page.evaluate(copy_example, [address, entry.title, form and form.title])
                found, example = request_in(command), (form or entry).example
                for value in found.values():
                    if isinstance(value, dict) and value.get("array") == "x":
                        del value["array"]
                assert found == json.loads(json.dumps(example)), entry.name


def test_own_data_clears_the_whole_example(page):
    choose(page, "membership-audit", "Two lists")
    press(page, "Load an example")
    expect(page.locator(".banner")).to_be_visible()
    paste(page, "member_scores", "0.1\n0.2")
    expect(page.locator(".banner")).to_be_hidden()
    assert request_of(page) == {"member_scores": [0.1, 0.2]}


def test_a_penalty_is_a_setting_of_the_example_and_not_data(page):
    choose(page, "dictionary-learn")
    expect(page.locator(".drop:visible")).to_have_count(1)
    press(page, "Load an example")
    expect(page.locator(".banner")).to_be_visible()
    enter(page, l1="25%")
    request = request_of(page)
    assert request["l1"] == 0.25
    assert request.keys() == find_experiment("dictionary-learn").example.keys()


@with_a_key
def test_a_mended_file_is_read_anew_and_a_failed_one_stops_the_run(page, tmp_path):
    choose(page, "certify", "Held-out losses")
    (path := tmp_path / "losses.csv").write_text('loss\n0\n"1\n0\n')
    page.locator("#file-losses").set_input_files(path)
    expect(page.locator(".problem")).to_be_focused()
    press(page, "Run")
    expect(page.locator("#mistake-losses")).to_contain_text("upload failed")
    path.write_text("loss\n" + "0\n" * 99 + "1\n")
    # However soon it was saved again, the browser must see another time.
    os.utime(path, (0, path.stat().st_mtime + 10))
    page.get_by_label("How to read the file").fill("drop=loss")
    press(page, "Upload again")
    expect(page.locator(".problem")).to_contain_text("has changed")
    page.locator("#file-losses").set_input_files(path)
    press(page, "Run")
    assert_limit_shown(page, beta.ppf(0.95, 2, 99))

    page.get_by_role("link", name="Files").click()
    newest = page.locator("#files li").first
    expect(newest).to_contain_text("losses.csv (100 rows")
    page.route("**/v1/datasets/*", lambda route: route.abort(), times=1)
    press(page, "Delete")
    expect(newest.get_by_role("alert")).to_contain_text("cannot be reached")
    press(page, "Delete")
    expect(page.locator("#files")).not_to_contain_text("losses.csv")


@with_a_key
def test_a_model_is_trained_on_a_file_and_used_in_the_next_step(page):
    choose(page, "sparse-train")
    press(page, "Load an example")
    rows = [
        f"r{i},{i % 7 + 0.5},{(-1) ** i * (i + 9.5)},{['up', 'down'][i % 2]}" for i in range(60)
    ]
    upload(page, "train", "\n".join(["id,a,b,kind", *rows]))
    page.get_by_label("label column of train").select_option("kind")
    enter(page, atoms="3")
    request = request_of(page)
    assert (request.keys(), request["train"]["columns"]) == ({"train", "atoms"}, ["a", "b"])
    command = page.locator("#curl").text_content()
    press(page, "Run")
    page.get_by_role("link", name=find_experiment("predict").title).click()
    upload(page, "samples", "b,a\n30.5,1.5\n-30.5,2.5\n", "new.csv")
    press(page, "Run")
    assert saved(page, "csv")[1].split() == ['"up"', '"down"']
    next_steps = page.locator("#answer li a")
    expect(next_steps).to_have_text([find_experiment("certify").title])

    assert KEY not in command
    variables = clean_environment(GENBOUND_API_KEY=KEY, no_proxy="127.0.0.1")
    assert json.loads(subprocess.check_output(["sh", "-c", command], env=variables))["cached"]


def test_a_fault_that_only_the_job_finds_in_pasted_cells_is_shown_at_its_field(page):
    choose(page, "choose-threshold")
    field(page, "table").select_option(label="type or paste the values")
    paste(page, "table", "label\tscore\n" + "cat\t0.9\ndog\t0.2\n" * 30)
    field(page, "metric").select_option("precision")
    enter(page, at_least="80%")
    press(page, "Run")
    expect(page.locator("#mistake-positive_label")).to_contain_text("'cat', 'dog'")
    expect(field(page, "positive_label")).to_be_focused()


@with_a_key
def test_a_job_is_watched_and_cancelled(page):
    choose(page, "dictionary-learn")
    press(page, "Load an example")
    page.get_by_text("More settings").click()
    # Many minutes of work, so that it cannot end before the click.
    enter(page, steps="300000")
    press(page, "Run")
    page.wait_for_function("() => document.querySelector('progress')?.value > 0")
    press(page, "Cancel")
    expect(page.locator("#answer")).to_contain_text("cancelled")


def test_the_api_docs_filter_send_a_request_and_lead_back(page):
    def keep_a_few_paths(route):
        """Drawing every route would take the browser many seconds."""
        document = route.fetch(timeout=PATIENCE).json()
        kept = ("/v1/bounds/cmi", "/v1/bounds/sgld", "/v1/datasets")
        paths = {path: each for path, each in document["paths"].items() if path.startswith(kept)}
        route.fulfill(json=document | {"paths": paths})

    page.route("**/openapi.json", keep_a_few_paths, times=1)
    page.goto("/docs")
    page.locator(".operation-filter-input").fill("bounds/cmi")
    expect(page.locator(".opblock")).to_have_count(4)
    press(page, "Authorize")
    page.locator(".auth-container input").fill(KEY)
    press(page, "Apply credentials")
    page.locator(".auth-btn-wrapper .btn-done").click()
    page.locator(".opblock-summary-control").first.click()
    # Read as OpenAPI 3.0, a list of numbers that may be null has another type.
    answer = page.locator(".response[data-code='200']")
    answer.get_by_role("tab", name="Schema").click()
    expect(answer).to_contain_text(re.compile(r"interval\D{0,12}\(array<number> \| null\)"))
    press(page, "Try it out")
    with page.expect_request("**/v1/bounds/cmi") as sent:
        press(page, "Execute")
    assert sent.value.headers["authorization"] == f"Bearer {KEY}"
    assert sent.value.post_data_json == find_bound("cmi").example
    expect(page.locator(".live-responses-table")).to_contain_text("certified")

    page.get_by_placeholder("Filter by path").fill("v1/datasets")
    page.locator(".opblock-post .opblock-summary-control", has_text="/v1/datasets").first.click()
    press(page, "Try it out")
    file = {"name": "tried.csv", "mimeType": "text/csv", "buffer": b"a,b\n0.25,7.5\n"}
    page.locator("input[type=file]").set_input_files(file)
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"rows": 1')
    page.get_by_role("link", name="Back to genbound").click()
    expect(page.locator("h1")).to_have_text(HOME)
