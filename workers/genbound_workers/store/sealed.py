"""Lines of JSON under a checksum, so that damage is never read as an answer."""

from collections.abc import Iterable

from xxhash import xxh3_128

from genbound_workers.store.blobs import Piece


def checksum(pieces: Iterable[Piece]) -> str:
    digest = xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def seal(*lines: bytes) -> bytes:
    body = b"\n".join(lines)
    return checksum([body]).encode() + b"\n" + body


def unseal(content: bytes) -> list[bytes] | None:
    """The lines, or None if they are damaged."""
    expected, _, body = content.partition(b"\n")
    return body.split(b"\n") if checksum([body]).encode() == expected else None
