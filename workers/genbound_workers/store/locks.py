"""A lock between processes, made of empty files, so that it works in a folder and in a bucket."""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from genbound_workers.store.blobs import Blobs, Entry

# An older lock was left by a process that died.
_LOCK_SECONDS = 30


@contextmanager
def locked(blobs: Blobs, folder: str) -> Iterator[dict[str, Entry]]:
    """Hold a folder's lock, and give the folder's files.

    Each contender leaves a mark and then looks for others, so of two, at least one gives way.
    """
    while True:
        ours = f"lock.{time.time():.0f}.{secrets.token_hex(8)}"
        blobs.mark(f"{folder}/{ours}")
        try:
            others = {name for name in blobs.files(folder) if name.startswith("lock.")} - {ours}
            oldest = time.time() - _LOCK_SECONDS
            if all(int(name.split(".")[1]) < oldest for name in others):
                for name in others:
                    blobs.delete(f"{folder}/{name}")
                # The first listing may have missed the last writes of a holder that just left.
                files = blobs.files(folder)
                yield {name: entry for name, entry in files.items() if not name.startswith("lock.")}
                return
        finally:
            blobs.delete(f"{folder}/{ours}")
        time.sleep(random.uniform(0, 0.3 if blobs.remote else 0.05))
