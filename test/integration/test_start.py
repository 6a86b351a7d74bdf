"""What a node says as it starts."""

import re
import shutil
import socket
import stat

from support import TIMEOUT, blasterd


def start_by_default(cluster, folder, id=None):
    """A node with the default store, and by default named after the machine."""
    settings = {"store/dir": None, "cluster.node.id": id}
    name = f"run{len(cluster.nodes)}"
    return cluster.start(name, settings=settings, env={"XDG_STATE_HOME": str(folder)})


def test_it_tells_its_version_and_its_usage():
    assert re.fullmatch(r"blasterd \d+\.\d+\.\d+\n", blasterd("--version").stdout)
    assert "-propertyFile" in blasterd("-help").stdout


def test_it_says_where_it_serves_and_keeps_its_files_private(node):
    node.wait_for_log(f"node heron is ready: ws://127.0.0.1:{node.port}/ws")
    node.client().call("publish", topic="t", data="")
    for path in (node.store, *node.store.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_port_in_use_is_explained(cluster, node):
    second = cluster.add("frodo", port=node.port).start(wait=False)
    assert second.wait() == 1
    assert f"127.0.0.1:{node.port}" in second.log() and "plugin/websocket/port" in second.log()


def test_a_damaged_store_is_reported_and_left_as_it_is(node):
    node.client().call("publish", topic="t", data="needle")
    assert node.stop() == 0
    [database] = [path for path in node.store.iterdir() if b"needle" in path.read_bytes()]
    database.write_bytes(database.read_bytes().replace(b"needle", b"noodle"))
    assert node.start().client().call("get", topic="t")["messages"] == []
    assert node.stop() == 0
    assert "damaged" in node.log() and database.name in node.log()
    assert b"noodle" in database.read_bytes()


def test_a_renamed_machine_goes_on_with_its_store(cluster, tmp_path):
    before = start_by_default(cluster, tmp_path)
    before.post("publish", topic="t", data="kept")
    before.kill()
    # What the machine would have left under another name.
    stores = tmp_path / "blaster"
    (stores / socket.gethostname()).rename(stores / "oldname")
    (link,) = (path for path in stores.iterdir() if path.is_symlink())
    link.unlink()
    link.symlink_to("oldname")

    after = start_by_default(cluster, tmp_path)
    assert "was called oldname" in after.log()
    after.reload()
    after.wait_for_log("settings reloaded")
    assert after.restart().post("get", topic="t").json["messages"][0]["data"] == "kept"
    after.kill()
    shutil.rmtree(stores / "oldname")
    assert not after.start().post("get", topic="t").json["messages"]


def test_the_store_of_a_node_that_was_given_its_id_is_named_but_not_taken(cluster, tmp_path):
    heron = start_by_default(cluster, tmp_path, "heron")
    heron.post("publish", topic="t", data="heron's")
    heron.kill()
    other = start_by_default(cluster, tmp_path)
    assert "empty store, beside those of heron" in other.log()
    assert not other.post("get", topic="t").json["messages"]


def test_systemd_hears_when_the_node_serves_and_when_it_stops(cluster):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(TIMEOUT)
        name = "@" + systemd.getsockname()[1:].decode()
        node = cluster.add("heron", env={"NOTIFY_SOCKET": name}).start(wait=False)
        assert systemd.recv(100) == b"READY=1"
        assert node.http("/healthz").status == 200
        node.stop()
        assert systemd.recv(100) == b"STOPPING=1"
