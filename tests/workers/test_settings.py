import pytest

from genbound_workers.settings import usable_cores

V1 = "cpu,cpuacct/"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/docker/a",
            {V1 + "cpu.cfs_quota_us": 500, V1 + "cpu.cfs_period_us": 1000},
            1,
        ),
        ("3:cpu,cpuacct:/", {V1 + "cpu.cfs_quota_us": -1, V1 + "cpu.cfs_period_us": 1000}, 64),
        (None, {}, 64),
    ],
)
def test_the_slots_follow_a_containers_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores
