"""The HTTP API, the console's files and backups."""

import itertools
import json
import socket
import sqlite3

import pytest

from raw import Raw, head
from support import wait_until


@pytest.fixture(scope="module")
def node(module_cluster):
    settings = {"security/origins": "https://app.example:443", "security/hosts": "broker.example"}
    return module_cluster.start(settings=settings)


def post(op, headers=None, **fields):
    body = json.dumps(fields).encode()
    return head("POST", f"/v1/{op}", {"Content-Length": len(body)} | (headers or {})) + body


def test_a_publish_is_committed_and_can_be_read_back(node):
    published = node.post("publish", login=("joe", ""), topic="score", data="3:0")
    assert (published.status, published.headers["Content-Type"]) == (200, "application/json")
    assert published.json["state"] == "committed" and "id" not in published.json
    [message] = node.post("get", topic="score").json["messages"]
    assert (message["data"], message["sender"]) == ("3:0", "joe")


@pytest.mark.parametrize(
    "path, body, status, code",
    [
        ("/v1/fly", "{}", 400, "bad_request"),
        ("/v1/publish", "{", 400, "bad_request"),
        ("/v1/publish", b'{"topic":"\xff"}', 400, "bad_request"),
        ("/v1/publish", {"topic": 7, "data": ""}, 400, "bad_request"),
        ("/v1/subscribe", {"sub": "s"}, 400, "bad_request"),
        ("/v1/publish", {"topic": "t" * 2000, "data": ""}, 413, "too_large"),
        ("/v1/publish", None, 405, "bad_request"),
        ("/healthz", "{}", 405, "bad_request"),
        ("/../../etc/passwd", None, 404, "not_found"),
    ],
)
def test_a_failure_has_its_status_and_the_protocols_error(node, path, body, status, code):
    response = node.http(path, body)
    assert (response.status, response.json["op"], response.json["code"]) == (status, "error", code)


def test_pipelined_requests_are_answered_in_order_on_one_connection(node):
    publishes = b"".join(post("publish", topic="line", data=str(n)) for n in range(20))
    with Raw(node.port).send(
        publishes + head("GET", "/healthz") + post("get", topic="line")
    ) as raw:
        numbers = [json.loads(raw.response()[2])["seq"] for _ in range(20)]
        assert numbers == sorted(set(numbers))
        assert raw.response()[2] == b"ok\n"
        assert json.loads(raw.response()[2])["messages"][0]["data"] == "19"
        assert raw.send(post("ping", {"Connection": "close"})).response()[0] == 200
        assert raw.ended()


def test_a_body_may_wait_for_100_continue_and_come_in_chunks(node):
    headers = {"Expect": "100-continue", "Transfer-Encoding": "chunked"}
    with Raw(node.port).send(head("POST", "/v1/publish", headers)) as raw:
        assert raw.response()[0] == 100
        for chunk in (b'{"topic":"chunks",', b'"data":"whole"}', b""):
            raw.send(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        assert raw.response()[0] == 200
    assert node.post("get", topic="chunks").json["messages"][0]["data"] == "whole"


def test_what_is_not_http_is_refused_and_ends_the_connection(node):
    with Raw(node.port).send(b"\x00\x01 hello\r\n\r\n") as raw:
        assert raw.response()[0] == 400
        assert raw.ended()


def test_a_long_poll_gets_the_job_and_an_abandoned_one_does_not(node):
    def start_poll():
        """Returns once the node has counted a request beside those that ask for the count."""
        asked = itertools.count(node.status()["counters"]["requests"] + 1)
        poll = Raw(node.port).send(post("pull", queue="polled", wait=60_000))
        wait_until(lambda: node.status()["counters"]["requests"] > next(asked), "the poll")
        return poll

    with start_poll() as quitter:
        quitter.socket.shutdown(socket.SHUT_WR)
        assert json.loads(quitter.response()[2])["jobs"] == []
        assert quitter.ended()
    with start_poll() as worker:
        node.post("enqueue", queue="polled", data="work")
        [job] = json.loads(worker.response()[2])["jobs"]
    assert (job["data"], job["attempt"]) == ("work", 1)
    assert node.post("done", receipt=job["receipt"]).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Host": "evil.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
    ],
)
def test_a_foreign_page_can_neither_write_nor_read(node, headers):
    assert node.http("/v1/publish", {"topic": "forged", "data": ""}, headers=headers).status == 403
    for path in ("/", "/metrics", "/backup"):
        assert node.http(path, headers=headers).status == 403
    assert node.post("get", topic="forged").json["messages"] == []


def test_named_origins_and_hosts_are_served(node):
    origin = {"Origin": "https://app.example"}
    preflight = node.http("/v1/ping", method="OPTIONS", headers=origin)
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    for response in (preflight, node.http("/v1/ping", {}, headers=origin)):
        assert response.status == 200
        assert response.headers["Access-Control-Allow-Origin"] == origin["Origin"]
    assert node.http("/v1/ping", {}, headers={"Host": "broker.example:443"}).status == 200


def test_the_console_comes_with_a_strict_policy(node):
    page, bare = node.http("/"), node.http("/", method="HEAD")
    assert page.headers["Content-Type"].startswith("text/html")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert int(bare.headers["Content-Length"]) == len(page.body) > 0


def test_a_backup_is_a_sound_database_and_leaves_no_copy_behind(cluster, tmp_path):
    node = cluster.start()
    node.post("publish", topic="kept", data="needle" + "x" * 3_000_000)
    files = set(node.store.iterdir())
    copy = tmp_path / "copy.db"
    copy.write_bytes(node.http("/backup").body)
    assert b"needle" in copy.read_bytes()
    assert sqlite3.connect(copy).execute("pragma integrity_check").fetchall() == [("ok",)]

    Raw(node.port).send(head("GET", "/backup")).close()
    wait_until(lambda: node.http("/backup").status == 200, "the abandoned backup to end")
    wait_until(lambda: set(node.store.iterdir()) == files, "the copies to go")


def test_requests_are_answered_after_the_client_has_shut_down_its_side(node):
    node.post("enqueue", queue="ready", data="work")
    requests = post("publish", topic="half", data="x") + post("pull", queue="ready", wait=60_000)
    with Raw(node.port).send(requests) as raw:
        raw.socket.shutdown(socket.SHUT_WR)
        assert raw.response()[0] == 200
        assert json.loads(raw.response()[2])["jobs"][0]["data"] == "work"
        assert raw.ended()


@pytest.mark.parametrize(
    "fields",
    [
        "",
        "Host: localhost\r\nHost: localhost\r\n",
        "Host: localhost\r\nTransfer-Encoding: gzip\r\n",
        "Host: localhost\r\nTransfer-Encoding: gzip, chunked\r\n",
        "Host: localhost\r\nTransfer-Encoding: identity\r\nTransfer-Encoding: chunked\r\n",
        "Host: localhost\r\nTransfer-Encoding: chunked\r\nContent-Length: 0\r\n",
    ],
)
def test_an_ambiguous_request_is_refused_and_nothing_behind_it_is_served(node, fields):
    with Raw(node.port) as raw:
        raw.send(f"POST /v1/ping HTTP/1.1\r\n{fields}\r\n".encode() + post("ping"))
        assert raw.response()[0] == 400
        assert raw.ended()


@pytest.mark.parametrize(
    "url, host, status",
    [
        ("http://localhost:1/v1/ping", "evil.example", 200),
        ("HTTP://localhost/v1/ping?a=http://b", "localhost", 200),
        ("http://evil.example/v1/ping", "localhost", 403),
    ],
)
def test_a_target_may_be_a_whole_url_whose_host_counts(node, url, host, status):
    request = post("ping").replace(b"/v1/ping", url.encode())
    with Raw(node.port).send(request.replace(b"127.0.0.1", host.encode())) as raw:
        assert raw.response()[0] == status


def test_a_health_check_in_http_1_0_needs_no_host(node):
    with Raw(node.port).send(b"GET /healthz HTTP/1.0\r\n\r\n") as raw:
        assert raw.response()[0] == 200
