"""Request ids, the access log and traces."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from genbound import Client, InvalidInput
from genbound_workers.tracing import Tracing, exporting_spans
from tests import jobs
from tests.cluster import until
from tests.refusals import refused
from tests.service.callers import ADA, KEYS

pytestmark = pytest.mark.slow
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


def logged(program, event, request_id):
    return until(lambda: [e for e in program.events(event) if e.get("request_id") == request_id])[0]


@pytest.mark.parametrize("given", ["", "two words", '"}\\n', "x" * 200])
def test_an_unusable_id_is_replaced_and_a_401_is_logged_under_the_new_one(keyed, given):
    answer = keyed.http.get("/v1/jobs/a-secret?key=a-secret", headers={"x-request-id": given})
    made = answer.headers["x-request-id"]
    assert (len(made), answer.json()["request_id"]) == (32, made)
    line = logged(keyed, "request", made)
    assert (line["method"], line["route"], line["status"]) == ("GET", "/v1/jobs/{id}", 401)
    assert (line["client"], line["owner"]) == ("127.0.0.1", None)
    assert "a-secret" not in keyed.log.read_text()


def test_the_clients_error_has_the_id(embedded):
    with Client(embedded.url) as client, pytest.raises(InvalidInput) as refusal:
        client.bound("cmi", n=0)
    assert logged(embedded, "request", refusal.value.request_id)["status"] == 422


def test_a_submits_id_reaches_its_jobs_lines_and_its_error(service):
    ours = {"x-request-id": "Root=1-67891233-abc"}
    job = service.submit(*jobs.slow(100, seed=81), **ours, **TRACED)
    assert logged(service.worker, "step running", ours["x-request-id"])["trace_id"] == TRACE
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    for event in ("request", "job accepted", "job cancelled"):
        assert logged(service, event, ours["x-request-id"])["job"] == job["id"]

    failing = {"samples": [[0.81, 1.0]], "dictionary": [[1, 0], [1, 1e-11]], "l1": 1e-30}
    job = service.submit("sparse-encode", failing, wait=100, **{"x-request-id": "second"})
    assert service.poll(job)["error"]["request_id"] == "second"
    assert "trace_id" not in logged(service.worker, "job failed", "second")


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        self.send_header("content-length", "0")
        self.end_headers()


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_callers_trace_goes_on_through_the_gateway_the_queue_and_the_worker(cluster, collector):
    variables = KEYS | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    service = cluster.service("redis", variables=variables | {"OTEL_SERVICE_NAME": "bounds"})
    job = service.submit(*jobs.quick(0.987654), wait=100, **ADA, **TRACED, baggage="a=secret")
    service.http.get("/v1/datasets/digits/arrays/secret?format=secret", headers=ADA)
    assert (service.terminate(), service.worker.terminate()) == (0, 0)

    batches = map(ExportTraceServiceRequest.FromString, collector.bodies)
    sources = [source for batch in batches for source in batch.resource_spans]
    spans = [span for source in sources for scope in source.scope_spans for span in scope.spans]
    ours = {span.name: span for span in spans if span.trace_id.hex() == TRACE}
    submit = ours.pop("POST /v1/experiments/sparse-encode")
    assert submit.parent_span_id.hex() == CALLER
    parents = {name: span.parent_span_id for name, span in ours.items()}
    assert parents == dict.fromkeys(
        ["queue sparse-encode", "compute sparse-encode"], submit.span_id
    )
    assert all(job["id"] in str(span) for span in [submit, *ours.values()])
    assert all('"bounds"' in str(source.resource) for source in sources)
    exported = b"".join(collector.bodies)
    assert b"/arrays/{array" in exported
    assert (b"secret" in exported, b"987654" in exported) == (False, False)


@pytest.mark.parametrize(
    "variables",
    [{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "none"}],
)
def test_nothing_is_exported_unless_the_variables_ask(monkeypatch, variables):
    monkeypatch.setattr("os.environ", variables)
    with exporting_spans():
        assert not Tracing.is_exporting


def test_an_exporter_that_is_not_installed_stops_the_start(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    with refused("unknown_name", "OTEL_TRACES_EXPORTER", "pigeon"), exporting_spans():
        pass
