"""The page and the API docs in Chromium, with an API key, and nothing but the service to reach."""

import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from genbound.catalogue import find_bound, find_experiment, names
from tests.cluster import Cluster, clean_environment

KEY = "page-secret"
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        yield cluster.service("embedded", variables={"GENBOUND_API_KEYS": f"ada:{KEY}"})


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def page(browser, keyed):
    trouble = []
    with browser.new_context(base_url=keyed.url) as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: trouble.append(error))
        opened.on("console", lambda line: "Security Policy" in line.text and trouble.append(line))
        own = (keyed.url, "blob:", "data:")
        opened.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent))
        opened.goto("/")
        opened.get_by_label("API key").fill(KEY)
        opened.get_by_role("button", name="Use key").click()
        expect(opened.locator("h1")).to_have_text("Held-out certificate")
        yield opened
    assert not trouble


def choose(page, family, name):
    page.goto(f"/#{family}/{name}")
    operation = (find_bound if family == "bounds" else find_experiment)(name)
    expect(page.locator("h1")).to_have_text(operation.title)
    return operation


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_a_bound_shows_its_verdict_conditions_alternatives_and_plot(page):
    press(page, "Run")
    answer = page.locator("#answer")
    for words in ("at most 0.01007", "independent draws", "0.020639", "errors = 84"):
        expect(answer).to_contain_text(words)
    page.wait_for_function("() => document.querySelector('figure img').naturalWidth > 0")
    page.get_by_label("n", exact=True).fill("5")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("more errors than")
    expect(page.get_by_label("errors", exact=True)).to_have_attribute("aria-invalid", "true")


def test_every_form_holds_its_example(page):
    for family in ("bounds", "experiments"):
        for name in names(family):
            operation = choose(page, family, name)
            page.get_by_role("button", name="Copy as curl").dispatch_event("click")
            body = page.locator("#curl").text_content().split("-d '")[1][:-1]
            assert json.loads(body) == json.loads(json.dumps(operation.example))


def test_an_upload_runs_its_text_stays_text_and_curl_repeats_it(page):
    choose(page, "experiments", "sparse-train")
    rows = [f"{i % 7 + 0.5},{(-1) ** i * (i + 0.5)},{[MARKUP, 'it’s'][i % 2]}" for i in range(60)]
    table = "\n".join(["a,b,kind", *rows]).replace("’", "'").encode()
    file = {"name": f"{MARKUP}.csv", "mimeType": "text/csv", "buffer": table}
    page.locator("#file-train").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("label")
    page.get_by_label("How to read the file").fill("label=kind")
    press(page, "Upload again")
    expect(page.get_by_role("status").first).to_contain_text(f"{MARKUP}.csv holds x: 60 × 2")
    page.get_by_label("atoms", exact=True).fill("3")
    page.get_by_label("positive_label").fill("it's")
    press(page, "Run")
    expect(page.locator("#answer figure")).to_have_count(3)
    assert page.locator("img:not(figure img)").count() == 0

    press(page, "Copy as curl")
    command = page.locator("#curl").text_content()
    assert KEY not in command
    variables = clean_environment(GENBOUND_API_KEY=KEY, no_proxy="127.0.0.1")
    job = json.loads(subprocess.check_output(["sh", "-c", command], env=variables))
    assert (job["cached"], job["result"]["classes"]) == (True, ["it's"])


def test_on_a_phone_a_job_is_watched_browsed_and_cancelled(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("Operation", exact=True).select_option("experiments/dictionary-learn")
    expect(page.locator("h1")).to_have_text(find_experiment("dictionary-learn").title)
    page.get_by_text("More fields").click()
    page.get_by_label("steps").fill("70000")
    press(page, "Run")
    page.wait_for_function("() => document.querySelector('progress')?.value > 0")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("#jobs li").first).to_contain_text("running")
    press(page, "Cancel")
    expect(page.locator("#jobs li").first).to_contain_text("cancelled")


def test_the_api_docs_send_a_request_with_the_key(page):
    page.goto("/docs#/bounds/bound_cmi")
    press(page, "Authorize")
    page.locator(".auth-container input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".auth-btn-wrapper .btn-done").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("certified")
