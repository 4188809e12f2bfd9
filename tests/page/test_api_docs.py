"""The interactive API docs."""

import re

import pytest
from playwright.sync_api import expect

from genbound.operations.catalogue import find_bound
from tests.page.steps import HOME, KEY, PATIENCE, press

pytestmark = pytest.mark.slow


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
