"""The scripts in demo/jobs do what they say."""

import re
import sys

from support import ROOT, run


def test_the_jobs_demo_shows_priorities_a_killed_worker_a_shop_buckets_and_a_query():
    output = run([sys.executable, ROOT / "demo/jobs/run.py"], timeout=120).stdout

    assert "ann starts breaking-news (priority 9, attempt 1)" in output
    assert "joe starts breaking-news (priority 9, attempt 2)" in output
    finished = re.findall(r"finished (\S+)", output)
    assert finished.count("breaking-news") == 1
    finished.remove("breaking-news")
    assert finished == ["upload-1", "upload-2", "archive-1", "archive-2"]

    for order in "78":
        assert re.findall(rf"ann does: (\w+) {order}", output) == ["charge", "bill", "ship"]
    assert "order 8 has invoice 2027-008" in output
    assert re.search(r"nightly.*Europe/Berlin", output)
    assert output.count("glance at the stock") == 2

    buckets = re.findall(r"iteration (\d+), bucket (\d)", output)
    assert len(set(buckets)) == 8
    assert sorted(bucket for iteration, bucket in buckets if iteration == "1") == list("0123")

    assert output.endswith("\nbea\nzoe\n")
