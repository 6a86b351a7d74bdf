"""What a node says as it starts."""

import shutil
import socket

from support import TIMEOUT


def start_by_default(cluster, folder, id=None):
    """A node with the default store, and by default named after the machine."""
    settings = {"store/dir": None, "cluster.node.id": id}
    name = f"run{len(cluster.nodes)}"
    return cluster.start(name, settings=settings, env={"XDG_STATE_HOME": str(folder)})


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
