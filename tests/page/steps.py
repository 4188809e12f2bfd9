"""What a user does on the page, step by step."""

import json
import re

import pytest
from playwright.sync_api import expect

from genbound.operations.catalogue import find_bound, find_experiment, names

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
    upload_all(page, name, {filename: text})


def upload_all(page, name, files):
    contents = {n: each.encode() if isinstance(each, str) else each for n, each in files.items()}
    chosen = [{"name": n, "mimeType": "text/csv", "buffer": each} for n, each in contents.items()]
    page.locator(f'[id="file-{name}"]').set_input_files(chosen)


def start(page, task):
    page.get_by_role("link", name=task).click()
    expect(page.locator("h1")).to_contain_text(task)


def claim(page, metric, at_least):
    press(page, "Add a claim")
    page.get_by_label("metric").last.select_option(metric)
    page.get_by_label("at least").last.fill(at_least)


def verdict(page):
    """Runs the form, and gives the answer's summary. A refusal fails at once, with its words."""
    press(page, "Run")
    shown = page.locator("#answer .verdict, #answer .problem, .mistake:not(:empty)").first
    expect(shown).to_be_visible()
    assert "verdict" in shown.get_attribute("class"), shown.inner_text()
    return shown.inner_text()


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
