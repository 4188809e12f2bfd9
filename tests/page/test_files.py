"""Files, their columns, and how two of them are matched."""

import io
import os
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.stats import beta

from tests.page.steps import (
    MOSTLY_ZERO,
    assert_limit_shown,
    choose,
    enter,
    field,
    in_both_modes,
    paste,
    press,
    reopened_request,
    request_of,
    start,
    upload,
    upload_all,
    verdict,
    with_a_key,
)

pytestmark = pytest.mark.slow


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
    expect(page.get_by_label("Match the rows of guesses")).to_have_value("name")
    expect(page.get_by_text("300 of 300 rows matched")).to_be_visible()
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
    page.get_by_text("Other ways to read").click()
    page.get_by_label("header").select_option("true")
    press(page, "Read it again")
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


def test_a_fault_that_only_the_job_finds_in_pasted_cells_is_shown_at_its_field(page):
    choose(page, "choose-threshold")
    field(page, "table").select_option(label="type or paste the values")
    paste(page, "table", "label\tscore\n" + "cat\t0.9\ndog\t0.2\n" * 30)
    field(page, "metric").select_option("precision")
    enter(page, at_least="80%")
    press(page, "Run")
    expect(page.locator("#mistake-positive_label")).to_contain_text("'cat', 'dog'")
    expect(field(page, "positive_label")).to_be_focused()


def test_ids_under_two_names_are_matched_and_a_row_count_is_not(page):
    rows = [(f"case{i}", int(i < 90), int(i < 3)) for i in range(300)]
    guesses = pd.DataFrame(rows, columns=["scan", "label", "prediction"])
    truths = guesses[::-1].reset_index(drop=True).rename(columns={"scan": "sample"})
    truths = truths.drop(columns="prediction").to_csv(index_label="index")
    guesses = guesses.drop(columns="label").to_csv(index_label="index")
    upload_all(page, "any task", {"guesses.csv": guesses, "truths.csv": truths})
    expect(page.get_by_text("What you can do with")).to_be_visible()
    start(page, "Evaluate a model")
    expect(page.get_by_label("Match the rows of guesses.csv")).to_have_value("scan")
    expect(page.get_by_label("ids of truths.csv")).to_have_value("sample")
    assert f"accuracy is {213 / 300}" in verdict(page)
    page.get_by_label("ids of truths.csv").select_option("index")
    expect(page.get_by_text("0 of 300 rows matched")).to_contain_text("exactly once")
    page.get_by_label("Match the rows of").select_option(index=1)
    assert f"accuracy is {207 / 300}" in verdict(page)


def test_a_mistyped_cell_costs_no_feature_and_choices_outlive_their_file(page):
    rows = [f"{i},{i % 7}.5,{i % 5}.25,{i % 3}.5,{i % 2}" for i in range(40)]
    mended = "\n".join(["id,width,depth,height,kind", *rows])
    choose(page, "sparse-train")
    upload(page, "train", mended.replace("\n8,1.5", "\n8,12.3mm"))
    page.get_by_label("label column of train").select_option("kind")
    page.get_by_role("checkbox", name="height").uncheck()
    expect(page.locator(".notice")).to_contain_text(re.compile("width .*'12.3mm' in row"))
    expect(page.locator(".notes")).to_contain_text("id is named like an id")
    press(page, "Run")
    expect(page.locator("#mistake-train")).to_contain_text("12.3mm")
    upload(page, "train", 'a,b\n0,0\n1,"1\n0,0\n')
    expect(page.locator(".problem")).to_be_visible()
    upload(page, "train", mended)
    train = request_of(page)["train"]
    assert (train["label"], train["columns"]) == ("kind", ["width", "depth"])


def test_a_sheet_is_picked_by_name_and_a_new_file_keeps_the_cluster(page):
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as writer:
        for name, rows in [("first", 20), ("second", 30), ("third", 40)]:
            table = pd.DataFrame({"ward": np.arange(rows) // 2, "grade": 1})
            table.to_excel(writer, sheet_name=name, index=False)
    choose(page, "evaluate")
    upload(page, "table", workbook.getvalue(), "book.xlsx")
    page.get_by_label("sheet").select_option("second")
    expect(field(page, "table").locator(":checked")).to_contain_text("30 rows")
    field(page, "cluster").select_option("ward")
    page.get_by_label("sheet").select_option("third")
    expect(field(page, "table").locator(":checked")).to_contain_text("40 rows")
    assert request_of(page)["cluster"] == "ward"
    upload(page, "table", "room,grade\n1,1\n2,0\n")
    press(page, "Run")
    expect(page.locator("#mistake-cluster")).to_contain_text("room")


def test_all_but_a_few_of_over_a_thousand_columns_are_chosen_by_a_search(page):
    names = [f"pixel{i}" for i in range(1200)] + ["extra_a", "extra_b"]
    choose(page, "dictionary-learn")
    upload(page, "samples", pd.DataFrame(np.eye(3, 1202) / 2, columns=names).to_csv(index=False))
    page.get_by_label("Search the columns of samples").fill("extra")
    press(page, "Untick these")
    expect(page.get_by_text("1,200 of 1,202 ticked")).to_be_visible()
    assert request_of(page)["samples"]["columns"] == names[:1200]
