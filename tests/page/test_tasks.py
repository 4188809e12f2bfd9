"""Whole tasks, from a file to the answer."""

import csv
import io
import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.stats import beta

import genbound
from genbound.operations.catalogue import find_experiment
from tests.cluster import clean_environment
from tests.files.logs import inspect_log
from tests.page.steps import (
    KEY,
    MARKUP,
    choose,
    claim,
    enter,
    field,
    in_both_modes,
    press,
    reopened_request,
    request_of,
    saved,
    start,
    upload,
    upload_all,
    verdict,
    with_a_key,
)

pytestmark = pytest.mark.slow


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
    page.reload()
    expect(page.locator("#answer")).to_contain_text("was deleted")
    expect(field(page, "prediction")).to_have_value("guess")


@with_a_key
def test_a_model_is_trained_on_a_file_and_used_in_the_next_step(page):
    choose(page, "sparse-train")
    press(page, "Load an example")
    rows = [
        f"r{i},{i % 7 + 0.5},{(-1) ** i * (i + 9.5)},{['up', 'down'][i % 2]}" for i in range(60)
    ]
    upload(page, "train", "\n".join(["id,a,b,kind", *rows]))
    page.get_by_label("label column of train").select_option("kind")
    expect(page.locator(".notice")).to_contain_text("'r0' in row")
    press(page, "Leave them out")
    enter(page, atoms="3")
    request = request_of(page)
    assert (request.keys(), request["train"]["columns"]) == ({"train", "atoms"}, ["a", "b"])
    command = page.locator("#curl").text_content()
    press(page, "Run")
    page.get_by_role("link", name=find_experiment("predict").title).click()
    upload(page, "samples", "case,b,a\nx,30.5,1.5\ny,-30.5,2.5\n", "new.csv")
    press(page, "Run")
    expect(page.get_by_role("region", name="First rows of the results")).to_contain_text("down")
    rows = csv.DictReader(saved(page, "Download all 2 rows as CSV")[1].splitlines())
    assert [(row["case"], row["prediction"]) for row in rows] == [("x", "up"), ("y", "down")]
    next_steps = page.locator("#answer li a")
    expect(next_steps).to_have_text([find_experiment("certify").title])

    choose(page, "predict")
    offered = field(page, "model").locator("option").all_inner_texts()
    assert not any(text.startswith("new.csv") for text in offered)
    [trained] = [text for text in offered if text.startswith("sparse-train · mine.csv")]
    field(page, "model").select_option(label=trained)
    model = request_of(page)["model"]
    choose(page, "sparse-encode", "With a penalty")
    field(page, "dictionary").select_option(label=trained)
    assert request_of(page)["dictionary"] == model | {"array": "dictionary"}

    assert KEY not in command
    variables = clean_environment(GENBOUND_API_KEY=KEY, no_proxy="127.0.0.1")
    assert json.loads(subprocess.check_output(["sh", "-c", command], env=variables))["cached"]


def log_of(model, right):
    return json.dumps(inspect_log([["C" if i < right else "I"] for i in range(100)], model))


def assert_at_least(summary, truth):
    shown = float(re.search(r"is at least (\d\.\d+)", summary)[1])
    assert truth * 0.999 <= shown <= truth


def assert_same_summary(shown, result):
    """The page asked what the library call does."""
    assert shown.split() == result.summary.replace("`", "").replace("\n- ", " ").split()


def test_the_search_knows_the_words_that_people_use(page):
    for words, task in [
        ("csv", "Evaluate a model"),
        ("excel", "Evaluate a model"),
        ("compare models", "Rank several models"),
        ("patient", "Evaluate a model"),
        ("confidence interval", "Evaluate a model"),
        ("llm", "Turn an evaluation log"),
    ]:
        page.get_by_label("Search").fill(words)
        expect(page.get_by_role("link", name=task)).to_be_visible()
        expect(page.get_by_role("link", name="noisy observation")).to_have_count(0)


def test_a_log_is_dropped_on_the_home_page_and_gets_a_verdict(page):
    drop = """(box, text) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], "run.json"));
      box.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.locator(".drop").evaluate(drop, log_of("org/small", 90))
    expect(page.locator(".topics a")).to_have_count(2)
    start(page, "Turn an evaluation log")
    expect(field(page, "grade").locator(":checked")).to_have_text("from the log: match")
    claim(page, "accuracy", "80%")
    assert_at_least(verdict(page), beta.ppf(0.05, 90, 11))


def test_several_logs_make_a_leaderboard(page):
    start(page, "Make a leaderboard")
    upload_all(page, "table", {"a.json": log_of("middling", 55), "b.json": log_of("weak", 20)})
    expect(page.get_by_role("listitem").filter(has_text="b.json")).to_be_visible()
    upload(page, "table-stack", log_of("strong", 95), "c.json")
    assert re.findall(r"(\w+): rank (\d)", verdict(page)) == [
        ("strong", "1"),
        ("middling", "2"),
        ("weak", "3"),
    ]
    assert len(reopened_request(page)["table"]["stack"]) == 2


def test_one_model_among_several_logs_is_picked_from_a_list(page):
    start(page, "Turn an evaluation log")
    upload_all(page, "table", {"a.json": log_of("middling", 55), "b.json": log_of("weak", 20)})
    claim(page, "accuracy", "0.4")
    press(page, "Run")
    expect(page.locator("#mistake-where")).to_contain_text("middling")
    page.get_by_label("rows whose column").select_option("model")
    page.get_by_label("equals").fill("middling")
    assert_at_least(verdict(page), beta.ppf(0.05, 55, 46))


def test_a_judge_is_corrected_by_the_checked_rows(page):
    rng = np.random.default_rng(0)
    right, checked = rng.random(900) < 0.7, rng.permutation(900) < 200
    lenient = right | (rng.random(900) < 0.1)
    table = pd.DataFrame({"llm": 1 * lenient, "people": np.where(checked, right, np.nan)})
    start(page, "Correct a judge")
    upload(page, "table", table.to_csv(index=False))
    field(page, "grade").select_option("people")
    claim(page, "accuracy", "0.6")
    press(page, "Run")
    expect(field(page, "judge")).to_be_focused()
    field(page, "judge").select_option("llm")
    result = genbound.evaluate(table, grade="people", judge="llm", claims=["accuracy >= 0.6"])
    assert_same_summary(verdict(page), result)


def test_a_growing_table_is_looked_at_twice(page):
    start(page, "as a table grows")
    claim(page, "accuracy", "0.8")
    for tens, outcome in [(3, "Not passed"), (40, "Passed")]:
        upload(page, "table", "grade\n" + ("1\n" * 9 + "0\n") * tens)
        summary = verdict(page)
        assert summary.startswith(outcome)
    assert "however often" in summary


def test_a_table_is_evaluated_for_another_prevalence(page):
    table = pd.DataFrame({"label": [1] * 100 + [0] * 100, "prediction": [1] * 110 + [0] * 90})
    start(page, "another prevalence")
    upload(page, "table", table.to_csv(index=False))
    claim(page, "precision", "0.8")
    enter(page, prevalence="2%")
    measured = float(re.search(r"fails.*measured (\d\.\d+)", verdict(page))[1])
    assert measured == pytest.approx(0.02 / (0.02 + 0.98 * 0.1), abs=1e-3)


def give_all_columns(page, name, table, **options):
    upload(page, name, table.to_csv(**options), f"{name}.csv")
    expect(field(page, name).locator(":checked")).to_contain_text(f"{name}.csv")
    page.get_by_label(f"column of {name}").select_option(label="all or several columns…")


def test_a_membership_attack_takes_a_row_for_each_record(page):
    rng = np.random.default_rng(0)
    axes = {"index": [f"r{i}" for i in range(200)], "columns": [f"m{i}" for i in range(6)]}
    members = pd.DataFrame(rng.integers(2, size=(200, 6)), **axes)
    signals = rng.normal(size=(200, 6)) + 3 * members
    choose(page, "membership-attack")
    give_all_columns(page, "signals", signals)
    give_all_columns(page, "members", members.iloc[::-1, ::-1])
    field(page, "signal").select_option("logit")
    verdict(page)
    rows = pd.read_csv(io.StringIO(saved(page, "Download all 200 rows as CSV")[1]), index_col=0)
    assert rows["member"].astype(int).to_dict() == members["m0"].to_dict()


def test_a_supersample_audit_takes_a_column_for_each_run(page):
    masks = np.random.default_rng(0).integers(2, size=(8, 40))
    losses = np.stack([masks, 1 - masks], axis=-1).reshape(8, 80)
    choose(page, "supersample-audit")
    for name, values in [("losses", losses), ("masks", masks)]:
        give_all_columns(page, name, pd.DataFrame(values.T).add_prefix("run"), index=False)
    press(page, "Run")
    expect(page.locator("#mistake-losses")).to_contain_text("transpose")
    for name in ("losses", "masks"):
        page.get_by_label(f"rows and columns of {name}").select_option("swapped")
    result = genbound.run("supersample-audit", losses=losses, masks=masks)
    assert_same_summary(verdict(page), result)
