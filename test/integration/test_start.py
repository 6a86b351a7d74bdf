"""What a node says as it starts."""

import socket

from support import TIMEOUT


def test_a_node_under_a_new_name_points_to_the_store_of_the_old_one(cluster, tmp_path):
    def start(name):
        node = cluster.add(name, env={"XDG_STATE_HOME": str(tmp_path / "shared")})
        node.settings["store/dir"] = None
        node.start().kill()
        return node

    before, after = start("oldname"), start("newname")
    assert "empty store" not in before.log()
    assert "empty store, beside those of oldname" in after.log()
    assert "empty store" not in after.start().log()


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
