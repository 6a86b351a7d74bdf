"""Behind a reverse proxy on the same machine, whose headers the tests write themselves."""

import pytest

from raw import Raw, head, request, upgrade
from support import basic, blasterd
from users import write_users

NAMED = {"security/proxies": "127.0.0.1, 10.0.0.0/8"}
STRANGER = {"X-Forwarded-For": "203.0.113.7"}
HTTPS = {"X-Forwarded-Proto": "https"}


def ping(node, headers):
    return node.http("/v1/ping", {}, headers=headers).status


@pytest.fixture
def secured(cluster, tmp_path):
    users = write_users(tmp_path / "users", ann="secret")
    return cluster.start(settings=NAMED | {"security/htpasswd": users})


@pytest.mark.parametrize("settings", [{}, NAMED], ids=["unnamed", "named"])
def test_a_node_without_users_serves_no_stranger(cluster, settings):
    node = cluster.start(settings=settings)
    for headers in (
        STRANGER,
        HTTPS,
        {"X-Real-IP": "203.0.113.7"},
        {"X-Forwarded-For": "127.0.0.1, 203.0.113.7"},
        {"X-Forwarded-For": "203.0.113.7, 127.0.0.1"},
        {"Forwarded": 'for="[2001:db8::7]:4711";proto=https'},
        {"Forwarded": 'for=127.0.0.1;by=", for=203.0.113.7'},
        {"Forwarded": "for=127.0.0.1"} | STRANGER,
    ):
        assert ping(node, headers) == 403, headers
        for path, status in (("/backup", 403), ("/metrics", 403), ("/healthz", 200)):
            assert node.http(path, headers=headers).status == status
        with Raw(node.port).send(upgrade(headers=headers)) as raw:
            assert raw.response()[0] == 403
    assert ping(node, {"X-Forwarded-For": "127.0.0.1"}) == (200 if settings else 403)


def test_each_request_on_a_connection_has_its_own_caller(cluster):
    with Raw(cluster.start(settings=NAMED).port) as raw:
        for headers, status in (({}, 200), (STRANGER, 403), ({}, 200), (STRANGER, 403)):
            assert raw.send(head("POST", "/v1/ping", headers)).response()[0] == status


def test_a_login_must_have_reached_the_proxy_with_tls(secured):
    ann = basic("ann", "secret")
    for headers, status in (
        (STRANGER | HTTPS, 200),
        ({"Forwarded": "for=203.0.113.7;proto=https, for=10.1.2.3;proto=http"}, 200),
        (STRANGER, 403),
        (STRANGER | {"X-Forwarded-Proto": "https, http"}, 403),
        (STRANGER | {"X-Forwarded-Proto": "http", "Forwarded": "proto=https"}, 403),
    ):
        assert ping(secured, ann | headers) == status, headers


def test_one_callers_wrong_passwords_hold_up_nobody_else(secured):
    guess = head("POST", "/v1/ping", basic("ann", "outdated") | STRANGER | HTTPS)
    guessers = [Raw(secured.port).send(guess) for _ in range(200)]  # 100 s of waiting.
    secured.wait_for_log("failed login from 203.0.113.7 as ann")
    with Raw.websocket(secured.port, {"X-Forwarded-For": "203.0.113.8"} | HTTPS) as raw:
        assert raw.send(request("hello", id=1, user="ann", password="secret")).json()["op"] == "ok"
    for guesser in guessers:
        guesser.close()


def test_a_proxy_that_is_not_named_is_told_the_setting(cluster):
    refusal = cluster.start().http("/v1/ping", {}, headers=STRANGER)
    assert "add 127.0.0.1 to security/proxies" in refusal.json["message"]
    result = blasterd("-check", "-security/proxies", "nginx", check=False)
    assert "'nginx' is no IP address" in result.stderr
