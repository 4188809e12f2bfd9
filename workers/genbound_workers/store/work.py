"""What a run keeps while it is unfinished: its shards' parts, and a count of tries."""

import io
from dataclasses import dataclass

import numpy as np
import orjson

from genbound.operations.operation import Part
from genbound_workers.store.blobs import Blobs, checksum, seal, unseal
from genbound_workers.store.records import Run

_CHECKSUM_LENGTH = 32


def encode_part(part: Part) -> bytes:
    """A shard's arrays as an npz file below its checksum."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **part)
    return checksum([archive.getbuffer()]).encode() + archive.getbuffer()


def decode_part(content: bytes) -> Part | None:
    """The arrays that `encode_part` wrote, or None if they are damaged."""
    archive = content[_CHECKSUM_LENGTH:]
    if checksum([archive]).encode() != content[:_CHECKSUM_LENGTH]:
        return None
    with np.load(io.BytesIO(archive)) as arrays:
        return dict(arrays)


@dataclass
class Tries:
    """A step's tries that did not finish and were not handed back."""

    started: int = 0
    crashed: int = 0
    reason: str = "its worker vanished"
    store_failed: bool = False


class Work:
    """The folder of one unfinished run. It is removed when the run ends."""

    def __init__(self, blobs: Blobs, run: Run) -> None:
        self._blobs = blobs
        self._folder = f"work/{run}"

    def part_key(self, shard: int) -> str:
        return f"{self._folder}/{shard}.part"

    def finished_shards(self) -> set[int]:
        names = (name.partition(".") for name in self._blobs.ordered(self._folder))
        return {int(shard) for shard, _, kind in names if kind == "part" and shard.isdigit()}

    def tries(self, step: int) -> Tries:
        lines = unseal(self._blobs.get(f"{self._folder}/{step}.tries") or b"")
        return Tries(**orjson.loads(lines[0])) if lines else Tries()

    def save_tries(self, step: int, tries: Tries) -> None:
        self._blobs.put(f"{self._folder}/{step}.tries", [seal(orjson.dumps(tries))], durable=False)

    def discard(self) -> None:
        self._blobs.delete_folder(self._folder)
