"""The command's schedules, results and other job ops."""

import json

import pytest

from support import blaster, wait_until


def enqueue(node, *words, **options):
    return node.blaster("enqueue", "q", *words, **options).stdout.strip()


def peek(node, state):
    return node.post("peek", queue="q", state=state).json["jobs"]


def test_a_programs_output_and_progress_reach_whoever_asks_for_the_result(cluster, node):
    job = enqueue(node, "abc", "--key", "ann")
    script = """echo 50 > "$BLASTER_PROGRESS"; until [ -e release ]; do sleep 0.05; done
                printf '%s:' "$BLASTER_KEY"; tr a-z A-Z"""
    words = ["--url", node.url, "work", "q", "--result", "--", "sh", "-c", script]
    cluster.spawn(node.bin / "blaster", *words)
    wait_until(lambda: node.post("result", queue="q", job=job).json.get("progress") == 50)
    unfinished = node.blaster("result", "q", job, check=False)
    assert (unfinished.returncode, unfinished.stdout) == (8, "")
    assert "leased; progress: 50" in unfinished.stderr
    (cluster.folder / "release").touch()
    assert node.blaster("result", "q", job, "--wait", "20s").stdout == "ann:ABC"


def test_output_past_the_nodes_limit_ends_the_program_and_its_job(cluster):
    node = cluster.start(settings={"limits/messageBytes": 1024})
    endless = "while :; do printf %0999d 0; sleep 0.01; done"
    scripts = ["printf %01025d 0", endless, "trap '' TERM; " + endless, "printf %01024d 0"]
    *too_long, longest = [enqueue(node, script) for script in scripts]
    node.blaster("work", "q", "--result", "--count", len(scripts), "--", "sh")
    for job in too_long:
        dead = node.blaster("result", "q", job, check=False)
        assert dead.returncode == 1 and "over the 1024 bytes" in dead.stderr
    assert node.blaster("result", "q", longest).stdout == "0" * 1024


def test_exit_statuses_can_snooze_a_job_and_give_it_up(node):
    snoozed, hopeless = enqueue(node, "75"), enqueue(node, "65")
    options = ["--snooze-status", 75, "--dead-status", 65, "--retry-delay", "1h", "--count", 2]
    node.blaster("work", "q", *options, "--", "sh", "-c", "exit $(cat)")
    assert [(job["job"], job["attempt"]) for job in peek(node, "delayed")] == [(snoozed, 0)]
    dead = node.blaster("result", "q", hopeless, check=False)
    assert dead.returncode == 1 and "exit status 65" in dead.stderr
    assert node.blaster("purge", "q", "dead").stdout == "removed: 1\n"


def test_a_program_that_hangs_is_stopped_at_the_time_limit(node):
    node.blaster("configure", "q", "--time-limit", "500ms")
    enqueue(node, "x")
    ended = node.blaster("work", "q", "--count", 1, "--lease", "600ms", "--", "sleep", "600")
    assert "signal 15" in ended.stderr


def test_a_paused_queue_keeps_its_scheduled_jobs_until_it_is_resumed(node):
    node.blaster("pause", "q")
    node.blaster("schedule", "tick", "q", "hello", "--every", "1s", "--unique", "tick")
    assert "tick" in node.blaster("list", "schedules").stdout
    wait_until(lambda: peek(node, "ready"))
    assert node.blaster("unschedule", "tick").stdout == "removed: 1\n"
    assert json.loads(node.blaster("pull", "q", "--json").stdout)["jobs"] == []
    node.blaster("resume", "q")
    assert node.blaster("work", "q", "--count", 1, "--", "cat").stdout == "hello"


@pytest.mark.parametrize(
    "when", ["2030-01-31T09:00:00Z", "2030-01-31 10:00+01:00", "2030-01-31T04:00", "1896080400000"]
)
def test_a_job_can_be_due_at_a_date(node, when):
    enqueue(node, "x", "--at", when, env={"TZ": "EST5"})
    assert peek(node, "delayed")[0]["at"] == pytest.approx(1896080400000, abs=1000)


def test_a_date_that_does_not_exist_is_refused():
    refused = blaster("enqueue", "q", "x", "--at", "2030-02-30", check=False)
    assert refused.returncode == 2 and "not a date" in refused.stderr
