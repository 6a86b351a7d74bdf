"""`blaster` behind web servers and on thin lines."""

import http.server
import sqlite3
import threading

import pytest

from support import blaster

STORE = sqlite3.connect(":memory:").execute("create table t (a)").connection.serialize()


@pytest.fixture
def site():
    """Has a store under /blaster, and answers every other path with a page."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            pages = {"/blaster/backup": STORE, "/empty/backup": b"", "/short/backup": STORE[:-1]}
            body = pages.get(self.path, b"<html>The home page</html>")
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"ws://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("path", ["/blaster", "/blaster/", "/blaster/ws"])
def test_backup_follows_the_path_of_its_url(site, tmp_path, path):
    blaster("backup", tmp_path / "copy", "--url", site + path)
    assert (tmp_path / "copy").read_bytes() == STORE


@pytest.mark.parametrize("path", ["", "/empty", "/short"])
def test_a_reply_that_is_no_whole_store_leaves_the_old_backup(site, tmp_path, path):
    (tmp_path / "copy").write_text("good")
    ran = blaster("backup", tmp_path / "copy", "--url", site + path, check=False)
    assert ran.returncode != 0 and "check the URL" in ran.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]


def test_an_upload_that_outlasts_the_allowed_silence_keeps_its_connection(cluster, node):
    proxy = cluster.proxy(node.id)
    proxy.throttle(200_000)
    blaster("enqueue", "q", "--url", proxy.url, "--timeout", "1m", input="x" * 560_000, timeout=60)
    assert proxy.connections == 1


def test_a_download_that_outlasts_the_allowed_silence_keeps_its_connection(cluster, node):
    node.post("publish", topic="t", data="x" * 560_000)
    proxy = cluster.proxy(node.id)
    proxy.throttle(200_000)
    got = blaster("get", "t", "--url", proxy.url, "--timeout", "1m", timeout=60)
    assert (len(got.stdout), proxy.connections) == (560_000, 1)
