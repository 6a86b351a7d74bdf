"""The store, seen through real nodes."""

import os
import resource
import shutil
import subprocess

import pytest

from support import BlasterError, Closed, wait_until

MIB = 1024 * 1024


def publish(client, topic, data="x"):
    return client.call("publish", topic=topic, data=data)


def values(node):
    messages = node.client().call("get", domain="", topic="#", limit=10_000)["messages"]
    return {message["topic"]: message["data"] for message in messages}


def accepts_a_job(client, size=1):
    reply = client.ask("enqueue", queue="q", data="x" * size)
    assert reply["op"] == "ok" or reply["code"] == "full", reply
    return reply["op"] == "ok"


def fill(client):
    """Enqueues until the node is full. Returns how many jobs it took."""
    for count in range(1000):
        if not accepts_a_job(client, 100_000):
            return count
    pytest.fail("the store never filled")


def finish_jobs(client):
    count = 0
    while jobs := client.call("pull", queue="q", max=10)["jobs"]:
        client.call("done", receipts=[job["receipt"] for job in jobs])
        count += len(jobs)
    return count


def spoil(path, marker):
    content = path.read_bytes()
    assert marker in content
    path.write_bytes(content.replace(marker, marker.swapcase()))
    return path.read_bytes()


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 16 MiB."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("mounting a small file system needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_acknowledged_publishes_survive_kill_9_in_mid_stream(node):
    acknowledged = {}
    for life in range(3):
        client = node.client()
        sent = [{"op": "publish", "topic": f"{life}/{n}", "data": str(n)} for n in range(1000)]
        for request, id in zip(sent[:300], client.request_all(sent)):
            client.result(id)
            acknowledged[request["topic"]] = request["data"]
        node.restart()
    assert acknowledged.items() <= values(node).items()


def test_a_second_node_cannot_open_the_same_store(cluster, node):
    second = cluster.add("frodo", settings={"store/dir": node.store}).start(wait=False)
    assert second.wait() == 1
    assert f"{node.store} is locked" in second.log()
    assert publish(node.client(), "t")["state"] == "committed"


@pytest.mark.parametrize("limit", ["max_bytes", "file_size", "disk"])
def test_a_full_store_refuses_jobs_until_workers_have_made_room(cluster, request, limit):
    options = {
        "max_bytes": lambda: {"settings": {"store/maxBytes": 4 * MIB}},
        "file_size": lambda: {"rlimits": {resource.RLIMIT_FSIZE: 8 * MIB}},
        "disk": lambda: {"settings": {"store/dir": request.getfixturevalue("small_disk")}},
    }
    node = cluster.start(**options[limit]())
    accepted = fill(node.client())
    assert accepted > 20
    client = node.restart().client()
    assert finish_jobs(client) == accepted
    wait_until(lambda: accepts_a_job(client), "room")


def test_work_goes_on_while_another_program_has_filled_the_disk(cluster, small_disk):
    node = cluster.start(settings={"store/dir": small_disk / "store"})
    client = node.client()
    client.call("enqueue", queue="q", data="early")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "hog").write_bytes(bytes(16 * MIB))
    node.wait_for_log("is full")
    with pytest.raises(BlasterError, match="^full"):
        publish(client, "t")

    client = node.restart().client()
    assert finish_jobs(client) == 1
    (small_disk / "hog").unlink()
    wait_until(lambda: accepts_a_job(client), "room")


def test_a_failed_sync_ends_the_node_and_acknowledges_nothing(cluster, tmp_path):
    source, library, switch = tmp_path / "sync.cpp", tmp_path / "sync.so", tmp_path / "fail"
    source.write_text(
        f"""#include <cerrno>
        #include <unistd.h>
        int fdatasync(int file) {{
          if (access("{switch}", F_OK) != 0) return fsync(file);
          errno = EIO;
          return -1;
        }}"""
    )
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source], check=True)
    node = cluster.start(
        env={"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    )
    client = node.client()
    publish(client, "before")
    switch.touch()
    with pytest.raises(Closed):
        publish(client, "after")
    assert node.wait() == os.EX_IOERR
    assert "Input/output error" in node.log()


def test_a_zero_filled_tail_starts_unattended(node):
    publish(node.client(), "t", "kept")
    node.kill()
    with (node.store / "blaster.db-wal").open("ab") as log:
        log.write(bytes(10_000))
    assert values(node.start()) == {"t": "kept"}


def test_damage_further_back_in_the_log_stops_the_start_and_is_preserved(node):
    client = node.client()
    for topic in "abc":
        publish(client, topic, f"precious {topic}")
    node.kill()
    log = node.store / "blaster.db-wal"
    spoiled = spoil(log, b"precious a")
    assert node.start(wait=False).wait() == 1
    assert f"{log} is damaged at offset" in node.log()
    assert log.read_bytes() == spoiled


def test_a_damaged_job_is_reported_and_only_the_others_are_served(node):
    for data in ("first", "precious", "last"):
        node.client().call("enqueue", queue="q", data=data)
    assert node.stop() == 0
    database = node.store / "blaster.db"
    spoil(database, b"precious")
    client = node.start().client()
    served = [job["data"] for _ in range(3) for job in client.call("pull", queue="q")["jobs"]]
    assert served == ["first", "last"]
    node.wait_for_log(f"{database} is damaged at offset")
    assert b"PRECIOUS" in database.read_bytes()


def test_a_restored_backup_has_the_data_of_its_moment_and_a_new_log(node, tmp_path):
    client = node.client()
    old_log = publish(client, "before")["log"]
    client.call("enqueue", queue="q", data="job")
    node.blaster("backup", tmp_path / "heron.backup")
    publish(client, "after")

    node.wipe()
    node.store.mkdir()
    shutil.copy(tmp_path / "heron.backup", node.store / "blaster.db")
    client = node.start().client()
    assert values(node) == {"before": "x"}
    assert finish_jobs(client) == 1
    assert publish(client, "later")["log"] != old_log
