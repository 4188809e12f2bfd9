"""Behind a real nginx, which serves the gateway under a prefix that the gateway is not told."""

import shutil

import httpx
import pytest
from playwright.sync_api import expect

from tests import jobs
from tests.browser import chromium
from tests.cluster import Cluster, Program, free_port, until

pytestmark = pytest.mark.slow
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
  scgi_temp_path t;
  server {
    listen 127.0.0.1:%(port)d;
    location /tools/bare/ { proxy_pass %(gateway)s/; }
    location /tools/silent/ {
      proxy_pass %(gateway)s/;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
    }
    location /tools/usual/ {
      proxy_pass %(gateway)s/;
      proxy_http_version 1.1;
      proxy_set_header Connection keep-alive;
      proxy_set_header Host $host;
      proxy_set_header X-Forwarded-For $remote_addr;
    }
  }
}
"""


@pytest.fixture(scope="module")
def nginx(embedded, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "nginx.conf").write_text(CONFIGURATION % {"port": port, "gateway": embedded.url})
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    arguments = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with Cluster(folder) as cluster:
        cluster.add(Program(arguments, folder / "nginx.log"))
        until((folder / "nginx.pid").exists)
        yield f"http://127.0.0.1:{port}/tools"


@pytest.mark.parametrize("setup", ["bare", "silent", "usual"])
def test_a_location_keeps_the_prefix(nginx, setup):
    name, fields = jobs.quick()
    with httpx.Client(base_url=f"{nginx}/{setup}", trust_env=False, timeout=120) as http:
        job = http.post(f"/v1/experiments/{name}", json=fields, headers={"prefer": "wait=60"})
        upload = http.post("/v1/datasets", files={"file": ("t.csv", b"a,b\n0.5,1.5\n")})
        for answer, kind in [(job, "jobs"), (upload, "datasets")]:
            address = answer.url.join(answer.headers["location"])
            assert address == f"{nginx}/{setup}/v1/{kind}/{answer.json()['id']}"
            assert http.get(address).status_code == 200


def test_a_direct_caller_can_append_a_location_to_the_address(embedded):
    name, fields = jobs.quick()
    answer = embedded.http.post(f"/v1/experiments/{name}", json=fields)
    assert answer.headers["location"] == f"/v1/jobs/{answer.json()['id']}"


def keep_one_path(route):
    """Drawing every route would take the browser many seconds."""
    answer = route.fetch()
    document, path = answer.json(), "/v1/bounds/cmi"
    route.fulfill(response=answer, json=document | {"paths": {path: document["paths"][path]}})


def test_the_page_and_the_api_docs_keep_the_prefix(nginx):
    home, answers = f"{nginx}/bare/", []
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.on("response", lambda answer: answers.append((answer.url, answer.status)))
        with page.expect_response(f"{home}v1/bounds"):
            page.goto(home)
        page.route(f"{home}openapi.json", keep_one_path)
        page.goto(f"{home}docs#/papers/bound_cmi")
        route = page.locator("#operations-papers-bound_cmi")
        route.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{home}v1/bounds/cmi"):
            route.get_by_role("button", name="Execute").click()
        expect(route.locator(".live-responses-table")).to_contain_text("certified", timeout=60_000)
    fetched = [(url, status) for url, status in answers if url.startswith("http")]
    assert [each for each in fetched if not each[0].startswith(home) or each[1] >= 400] == []
