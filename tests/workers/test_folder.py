import os
from pathlib import Path

from genbound_workers.store.folder import flush_to_disk
from tests import jobs


def test_a_system_with_a_full_flush_gets_that_unless_the_volume_refuses_it(monkeypatch):
    calls = []

    def control(descriptor, command):
        if descriptor == 8:
            raise OSError("not supported")
        calls.append(("full", descriptor, command))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", control)
    monkeypatch.setattr("os.fsync", lambda descriptor: calls.append(("plain", descriptor)))
    flush_to_disk(7)
    flush_to_disk(8)
    monkeypatch.undo()
    assert calls == [("full", 7, 51), ("plain", 8)]


def test_every_name_on_the_way_to_an_accepted_job_is_flushed(owner, monkeypatch):
    """A power cut keeps only the names that a folder held when it was flushed."""
    flushed = set()

    def flush(descriptor):
        status = os.fstat(descriptor)
        if Path(f"/dev/fd/{descriptor}").is_dir():
            flushed.update((status.st_ino, name) for name in os.listdir(descriptor))  # noqa: PTH208

    monkeypatch.setattr(os, "fsync", flush)
    for seed in range(2):
        job, root = owner.submit(*jobs.quick(seed)).job, owner.store.root
        needed = [
            root / f"owners/default/jobs/{job}/1.accepted",
            *root.glob(f"unfinished/*/*{job}*"),
        ]
        assert len(needed) == 2
        for path in {each for file in needed for each in (file, *file.parents)}:
            assert (
                not path.is_relative_to(root) or (path.parent.stat().st_ino, path.name) in flushed
            )
