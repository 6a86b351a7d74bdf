"""`blaster work`: a program for each job."""

import os
import signal
from pathlib import Path

import pytest

from support import BIN, master, wait_until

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


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_ctrl_c_lets_the_running_job_finish(cluster, node):
    node.blaster("enqueue", "q", "film")
    words = ("work", "q", "--url", node.url, "--", "sh", "-c", HELD)
    worker = cluster.spawn("setsid", BIN / "blaster", *words)
    worker.wait_for_log("started film")
    os.killpg(worker.pid, signal.SIGINT)
    (cluster.folder / "release").touch()
    assert (worker.wait(), worker.log(), depth(node)) == (0, "started film\nfinished\n", {})


def test_a_killed_worker_leaves_not_even_a_stubborn_daemon_running(cluster, node):
    node.blaster("enqueue", "q", "film")
    daemon = "setsid sh -c 'trap \"\" TERM; echo $$ started; exec sleep 60'"
    worker = work(cluster, node, f"({daemon} &); sleep 60")
    worker.wait_for_log("started")
    worker.kill()
    wait_until(lambda: not is_alive(worker.log().split()[0]))


@pytest.mark.parametrize("at", ["heron", "frodo"])
@pytest.mark.parametrize("mishap", ["blink", "restart"])
def test_a_running_bucket_stays_with_its_worker(cluster, at, mishap):
    topology = cluster.clusternode("heron", master("JOBS"))
    nodes = {id: cluster.start(id, topology, {"cluster/grace": "5s"}) for id in ("heron", "frodo")}
    nodes["frodo"].wait_for_link(nodes["heron"])
    jobs = {"domain": "JOBS", "queue": "q"}
    nodes["heron"].post("buckets", **jobs, count=1, period=3_600_000)
    proxy = cluster.proxy(at)
    worker = work(cluster, nodes[at], HELD, "--domain", "JOBS", url=proxy.url)
    worker.wait_for_log("started")
    if mishap == "blink":
        proxy.cut()
        proxy.heal()
    else:
        nodes[at].stop()
        nodes[at].start()
    assert nodes["heron"].client().call("pull", **jobs, wait=7000)["jobs"] == []
    (cluster.folder / "release").touch()
    wait_until(lambda: nodes["heron"].post("stats", **jobs).json["delayed"] == 1)
    assert worker.log().count("started") == worker.log().count("finished") == 1
