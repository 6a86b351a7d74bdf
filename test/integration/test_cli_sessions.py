"""The command's groups, requests, presence, tokens and connections."""

import json

import jwt

from support import BIN, blaster, wait_until

SECRET = "a secret of thirty-two bytes, or more"


def spawn(cluster, node, *words, **options):
    return cluster.spawn(BIN / "blaster", "--url", node.url, *words, **options)


def test_a_request_is_answered_by_a_program(cluster, node):
    assert node.blaster("request", "shout", "x", check=False).returncode == 4
    spawn(cluster, node, "serve", "shout", "--group", "g", "--", "tr", "a-z", "A-Z")
    wait_until(lambda: node.post("list", kind="groups").json["items"])
    assert node.blaster("request", "shout", input="hello").stdout == "HELLO"


def test_a_program_that_prints_without_end_is_stopped_and_the_next_request_answered(cluster):
    node = cluster.start(settings={"limits/messageBytes": 1024})
    server = spawn(cluster, node, "serve", "run", "--group", "g", "--", "sh")
    wait_until(lambda: node.post("list", kind="groups").json["items"])
    spawn(cluster, node, "request", "run", "while :; do printf %0999d 0; sleep 0.01; done")
    server.wait_for_log("over the 1024 bytes")
    assert node.blaster("request", "run", "printf next").stdout == "next"


def test_a_request_can_be_answered_by_hand(cluster, node):
    server = node.client()
    server.call("subscribe", sub="s", topic="time")
    asker = spawn(cluster, node, "request", "time", "?", "--wait", "20s")
    node.blaster("reply", server.event("message")["replyTo"], "09:30")
    assert (asker.wait(), asker.log()) == (0, "09:30")


def test_a_durable_group_hands_on_what_a_member_has_not_printed(cluster, node):
    member = ["sub", "t", "--group", "g", "--durable", "g", "--count", 2]
    first = spawn(cluster, node, *member)
    wait_until(lambda: "g" in node.blaster("list", "groups").stdout.split())
    node.blaster("pub", "t", "--lines", "-", input="a\nb\nc\nd\n")
    assert (first.wait(), first.log()) == (0, "a\nb\n")
    assert node.blaster(*member).stdout == "c\nd\n"
    node.blaster("unsubscribe", "--group", "g")
    assert node.post("list", kind="groups").json["items"] == []


def test_an_ephemeral_value_lasts_as_long_as_the_command(cluster, node):
    watcher = node.client()
    watcher.call("subscribe", sub="s", topic="online/+")
    present = spawn(cluster, node, "pub", "online/ann", "here", "--ephemeral")
    assert watcher.event("message")["data"] == "here"
    present.stop()
    assert watcher.event("erased")["topic"] == "online/ann"


def test_a_token_has_its_claims_and_logs_in_by_either_transport(cluster, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    words = ["token", 'a"nn', "--secret-file", tmp_path / "secret", "--write", "(default)"]
    token = blaster(*words, "--read", "A", "--read", "(default)", "--issuer", "me").stdout.strip()
    claims = jwt.decode(token, SECRET, algorithms=["HS256"], issuer="me")
    assert (claims["sub"], claims["read"]) == ('a"nn', ["A", "(default)"])

    node = cluster.start(settings={"security/jwt/secret": SECRET})
    (tmp_path / "token").write_text(token)
    assert node.blaster("enqueue", "q", "x", check=False).returncode == 5
    node.blaster("enqueue", "q", "x", "--token-file", tmp_path / "token")
    assert node.blaster("pull", "q", env={"BLASTER_TOKEN": token}).stdout
    assert blaster("token", "ann", env={"BLASTER_JWT_SECRET": "short"}, check=False).returncode == 2


def test_a_connection_can_be_found_and_ended(node):
    client = node.client("joe")
    listed = json.loads(node.blaster("list", "connections", "--json").stdout)["items"]
    node.blaster("disconnect", next(it["name"] for it in listed if it.get("user") == "joe"))
    assert client.wait_closed() == 1008


def test_sub_can_start_in_the_past(node):
    for data in ("earlier", "later"):
        node.blaster("pub", "t", data)
    assert node.blaster("sub", "t", "--since", "1h", "--count", "2").stdout == "earlier\nlater\n"
