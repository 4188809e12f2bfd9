"""What the tests' callers send: keys, files, and requests whose answers they do not read."""

import bz2
import io
import socket

import numpy as np

# The owners of the `keyed` service.
ADA, BOB = ({"authorization": f"Bearer {key}"} for key in ("first-secret", "third-secret"))
KEYS = {"GENBOUND_API_KEYS": "ada:first-secret, ada:second-secret,bob:third-secret"}
# 1.9 GB once unpacked, which takes minutes.
SLOW_FILE = {"file": ("slow.csv.bz2", bz2.compress(b"1000.5,2000.5,3.25\n" * 1000) * 100_000)}


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def upload(service, content, **headers):
    return service.http.post("/v1/datasets", files={"file": ("file", content)}, headers=headers)


def send(service, request, withheld=0):
    """An open connection on which the request has been sent, but for its last bytes."""
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    head = f"{request.method} {request.url.path} HTTP/1.1\r\n{headers}\r\n"
    content = head.encode() + request.read()
    link = socket.create_connection(("127.0.0.1", service.port))
    link.sendall(content[: len(content) - withheld])
    return link
