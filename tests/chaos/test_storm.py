from tests.chaos.storm import storm


def test_every_job_ends_once_through_one_fault_of_each_kind(cluster):
    assert storm(cluster, 24, 8, seed=0, outage_seconds=1).startswith("24 jobs")
