"""S3 servers that are slow or that misbehave, played by a small one on loopback."""

import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

import pytest

from genbound.errors import Conflict
from genbound_workers import dispatch
from genbound_workers.store import bucket, removal
from tests import jobs

_DATE = "2026-01-01T00:00:00.000Z"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    @property
    def key(self):
        return unquote(urlsplit(self.path).path).removeprefix("/store").lstrip("/")

    def answer(self, status, content=b"", pause=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        for start in range(0, len(content), 50_000):
            time.sleep(pause)
            self.wfile.write(content[start : start + 50_000])

    def body(self):
        left, pieces = int(self.headers["Content-Length"] or 0), []
        while left:
            time.sleep(self.server.pause)
            pieces.append(self.rfile.read(min(left, 50_000)))
            left -= len(pieces[-1])
        return b"".join(pieces)

    def do_PUT(self):
        server, content = self.server, self.body()
        server.requests.append(self.path)
        if self.headers["If-None-Match"] and server.conflicts:
            server.conflicts -= 1
            return self.answer(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
        if self.headers["If-None-Match"] and server.is_conditional and self.key in server.objects:
            return self.answer(412)
        server.objects[self.key] = content
        return self.answer(200)

    def do_DELETE(self):
        self.server.objects.pop(self.key, None)
        self.answer(204)

    def do_POST(self):
        self.server.requests.append(self.path)
        keys = [each.text for each in ElementTree.fromstring(self.body()).iterfind(".//{*}Key")]
        for key in keys:
            self.server.objects.pop(key, None)
        deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        self.answer(200, f"<DeleteResult>{deleted}</DeleteResult>".encode())

    def do_GET(self):
        if not self.key:
            self.answer(200, self.listing(parse_qs(urlsplit(self.path).query)).encode())
        elif self.key in self.server.objects:
            self.answer(200, self.server.objects[self.key], self.server.pause)
        else:
            self.answer(404)

    def listing(self, query):
        prefix, after = (query.get(name, [""])[0] for name in ("prefix", "start-after"))
        files, folders = [], {}
        for key, content in sorted(self.server.objects.items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if not key.startswith(prefix) or key <= after:
                continue
            if slash and "delimiter" in query:
                folders[f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"] = None
            else:
                facts = f"<Size>{len(content)}</Size><LastModified>{_DATE}</LastModified>"
                files.append(f"<Contents><Key>{key}</Key>{facts}</Contents>")
        return f"<ListBucketResult>{''.join([*files, *folders])}</ListBucketResult>"


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.requests, server.conflicts, server.pause = {}, [], 0, 0
        server.is_conditional, server.handle_error = True, lambda *_: None
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3-secret")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def connect(server, owner_with):
    return lambda: owner_with(s3="s3://store/genbound")


def test_an_http_endpoint_works_unless_it_is_forbidden(connect, monkeypatch):
    assert connect().run(*jobs.quick()).record.state == "succeeded"
    monkeypatch.setenv("AWS_ALLOW_HTTP", "false")
    with pytest.raises(Conflict, match="AWS_ALLOW_HTTP"):
        connect()


def test_a_server_that_ignores_if_none_match_is_refused_untouched(server, connect):
    server.is_conditional = False
    with pytest.raises(Conflict, match="If-None-Match"):
        connect()
    assert server.objects == {}


def test_a_conflict_is_retried_and_never_read_as_exists(server, connect, monkeypatch):
    blobs = connect().store.blobs
    server.conflicts = 2
    assert blobs.create("outcome", b"first")
    server.conflicts = 1
    assert not blobs.create("outcome", b"second")
    assert blobs.get("outcome") == b"first"
    server.conflicts = 10**6
    monkeypatch.setattr(bucket.random, "uniform", lambda *_: 0)
    with pytest.raises(OSError, match="conflict"):
        blobs.create("other", b"third")


def test_folder_markers_change_nothing(server, connect, pass_days):
    owner = connect()
    done, waiting = owner.run(*jobs.quick(1)), owner.submit(*jobs.quick(2))
    owner.store.blobs.mark(f"work/{waiting}/0.tries")
    for key in list(server.objects):
        server.objects |= {key[: i + 1]: b"" for i, letter in enumerate(key) if letter == "/"}
    assert list(dispatch._unfinished(owner.store)) == [waiting]
    assert owner.jobs.index.count_unfinished() == 1
    listed = owner.jobs.newest_first(["queued", "succeeded"], None, "")
    assert [each.run for each in listed] == [waiting, done.run]
    pass_days(31)
    removal.sweep(owner.store)
    assert owner.jobs.get_run(done.run) is None
    assert owner.compute(waiting).record.state == "succeeded"


def test_a_large_array_is_one_request_so_no_part_can_be_left_behind(server, connect):
    blobs, pieces = connect().store.blobs, [b"head", os.urandom(20 * 2**20)]
    server.requests.clear()
    blobs.put("array", pieces)
    assert server.requests == ["/store/genbound/array"]
    assert blobs.file("array").read_bytes() == b"".join(pieces)


@pytest.mark.slow
def test_a_transfer_may_take_long_but_not_stall(server, connect, monkeypatch):
    monkeypatch.setattr(bucket, "SILENCE_SECONDS", 0.5)
    blobs, content = connect().store.blobs, os.urandom(10**6)
    server.pause = 0.05
    blobs.put("array", [content])
    assert blobs.create("part", content)
    assert blobs.get("part") == content
    server.pause = 1
    with pytest.raises(ConnectionError):
        blobs.file("array")
