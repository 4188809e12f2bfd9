"""One Chromium, with nothing but the service to reach."""

from functools import cache

import pytest
from playwright.sync_api import expect

from tests.browser import chromium
from tests.cluster import Cluster
from tests.page.steps import HOME, KEY, PATIENCE, enter_key


@pytest.fixture(scope="package")
def keyed(tmp_path_factory):
    """With Redis and an API key. The `embedded` service has neither."""
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        yield cluster.service("redis", variables={"GENBOUND_API_KEYS": f"ada:{KEY}"})


@pytest.fixture(scope="package")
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
    page.get_by_label("Search").clear()
    yield page
    assert not trouble
