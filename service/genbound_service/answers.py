"""Large answers, sent no faster than the caller reads them."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from genbound.errors import Unavailable
from genbound_service.sharing import Shares

# A connection's buffers hold about this much anyway.
CHUNK_BYTES = 2**17
# Of all the answers that wait for their callers to read them.
MAX_UNREAD_BYTES = 2**28
STALL_SECONDS = 60


class PacedResponse(Response):
    """An answer whose next piece is made only once the caller has read the last.

    A large piece counts against its owner's share of `unread` until it is sent, so callers who do
    not read cannot fill the gateway's memory.
    """

    def __init__(
        self, pieces: AsyncGenerator[bytes, None], head: Response, owner: str, unread: Shares
    ) -> None:
        """`head` gives the status and the headers."""
        self.status_code, self.raw_headers = head.status_code, head.raw_headers
        self.background = None
        self._pieces, self._owner, self._unread = pieces, owner, unread

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"type": "http.response.start", "status": self.status_code}
        unsent = [start | {"headers": self.raw_headers}]
        async with aclosing(self._pieces) as pieces:
            async for piece in pieces:
                with self._counted(len(piece)):
                    # The status is sent only now, so that an earlier fault is still a problem.
                    if unsent:
                        await send(unsent.pop())
                    if not await _send_in_chunks(piece, send):
                        return
        await send({"type": "http.response.body"})

    @contextmanager
    def _counted(self, size: int) -> Iterator[None]:
        # An answer of any size can be sent if it is its owner's only one.
        amount = min(size, MAX_UNREAD_BYTES // 4) if size > CHUNK_BYTES else 0
        if amount and not self._unread.take(self._owner, amount):
            raise Unavailable("too many large answers are waiting to be read; try again")
        try:
            yield
        finally:
            self._unread.give_back(self._owner, amount)


async def _send_in_chunks(content: bytes, send: Send) -> bool:
    """False if the caller stopped reading. The server waits for room before it takes a chunk."""
    for start in range(0, len(content), CHUNK_BYTES):
        chunk = content[start : start + CHUNK_BYTES]
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except TimeoutError:
            return False
        # A caller who reads fast must not keep the event loop to itself.
        await asyncio.sleep(0)
    return True


async def in_one_piece(content: bytes) -> AsyncGenerator[bytes, None]:
    """The pieces of an answer that is whole already."""
    yield content
