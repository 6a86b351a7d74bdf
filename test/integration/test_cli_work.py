"""`blaster work`: a program for each job."""

from pathlib import Path

from support import BIN, wait_until

# Says that it has started, then waits for the test to let it end.
HELD = 'echo "started $(cat)"; until [ -e release ]; do sleep 0.05; done; echo finished'


def work(cluster, node, script, *options, url=None):
    words = ("work", "q", *options, "--url", url or node.url, "--", "sh", "-c", script)
    return cluster.spawn(BIN / "blaster", *words)


def depth(node):
    stats = node.post("stats", queue="q").json
    return {state: stats[state] for state in ("ready", "delayed", "leased", "dead") if stats[state]}


def test_the_program_gets_the_job_but_not_the_password(node):
    job = node.client().call("enqueue", queue="q", data="$(x)", priority=4, headers={"a": "b"})
    inherited = {"BLASTER_PASSWORD": "secret", "BLASTER_BUCKET": "stale"}
    shown = node.blaster("work", "q", "--count", 1, "--", "sh", "-c", "env; cat", env=inherited)
    lines = shown.stdout.splitlines()
    assert lines[-1] == "$(x)"
    expected = [f"JOB={job['job']}", "QUEUE=q", "PRIORITY=4", "ATTEMPT=1", 'HEADERS={"a":"b"}']
    assert {f"BLASTER_{variable}" for variable in expected} < set(lines)
    assert not [line for line in lines if line.split("=")[0] in inherited]
    assert depth(node) == {}


def test_a_job_that_keeps_failing_ends_dead_with_the_reason(node):
    client = node.client()
    client.call("enqueue", queue="q", data="x" * 1_000_000, maxAttempts=2)
    node.blaster("work", "q", "--count", 2, "--", "sh", "-c", "exit 9")
    [job] = client.call("peek", queue="q", state="dead")["jobs"]
    assert "exit status 9" in job["reason"]


def test_it_takes_no_more_than_it_can_start_and_finishes_those_on_sigterm(cluster, node):
    worker = work(cluster, node, HELD, "--jobs", 2)
    wait_until(lambda: node.post("stats", queue="q").json.get("workers") == 2)
    node.blaster("enqueue", "q", "--lines", "-", input="a\nb\nc\n")
    worker.wait_for_log("started", 2)
    assert depth(node) == {"ready": 1, "leased": 2}
    worker.signal(15)
    status = Path(f"/proc/{worker.pid}/status")
    wait_until(lambda: not int(status.read_text().split("SigCgt:")[1].split()[0], 16) & 1 << 14)
    (cluster.folder / "release").touch()
    assert worker.wait() == 0
    assert (worker.log().count("finished"), depth(node)) == (2, {"ready": 1})


def test_a_killed_workers_job_goes_to_another(cluster, node):
    node.blaster("enqueue", "q", "film")
    first = work(cluster, node, "trap 'echo told; exit' TERM; " + HELD, "--lease", "1h")
    first.wait_for_log("started film")
    second = work(cluster, node, 'echo "attempt $BLASTER_ATTEMPT"', "--count", 1)
    first.kill()
    assert (second.wait(), second.log()) == (0, "attempt 2\n")
    first.wait_for_log("told")


def test_a_worker_outlives_its_node(cluster, node):
    node.blaster("enqueue", "q", "before")
    worker = work(cluster, node, HELD)
    worker.wait_for_log("started before")
    node.restart()
    (cluster.folder / "release").touch()
    node.blaster("enqueue", "q", "after")
    worker.wait_for_log("started after")
    wait_until(lambda: depth(node) == {})
    assert worker.log().count("started") == 2
    node.kill()
    assert worker.stop() == 0


def test_a_buckets_program_is_stopped_when_its_lease_is_lost(cluster, node):
    node.blaster("buckets", "q", 1, "--period", "1h")
    proxy = cluster.proxy(node.id)
    script = "trap 'echo told; exit 1' TERM; echo \"bucket $BLASTER_BUCKET/$BLASTER_ITERATION\"; "
    worker = work(cluster, node, script + HELD, url=proxy.url)
    worker.wait_for_log("bucket 0/1")
    proxy.cut()
    worker.wait_for_log("told")
