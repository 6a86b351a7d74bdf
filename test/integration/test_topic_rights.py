"""Rights by topic hold for every op and gateway, at a master and through a slave."""

import itertools

import pytest

from mqtt_client import Mqtt
from socket_client import Refused, key, login, xpath
from support import BlasterError, master
from tokens import SECRET, bearer, logged_in, token
from users import write_users

ROOT = ("root", "secret")
OWN = "D[users/%u/#]"

# Each op with fields that get it as far as the check. NAME stands for a topic, queue and the like.
NAME = object()
QUEUE, REGISTRY, TOPIC = {"queue": NAME}, {"registry": NAME}, {"topic": NAME}
OPS = [
    ("publish", TOPIC | {"data": "x"}),
    ("publish", TOPIC | {"data": "x", "ephemeral": True}),
    ("send", TOPIC | {"to": "client/root", "data": "x"}),
    ("request", TOPIC | {"data": "x", "wait": 1}),
    ("erase", TOPIC),
    ("get", TOPIC | {"history": 2}),
    ("subscribe", TOPIC | {"sub": NAME}),
    ("subscribe", TOPIC | {"sub": NAME, "durable": NAME}),
    ("subscribe", TOPIC | {"sub": NAME, "group": NAME}),
    ("enqueue", QUEUE | {"data": "x"}),
    ("modify", QUEUE | {"job": "1", "priority": 1}),
    ("cancel", QUEUE | {"job": "1"}),
    ("worker", QUEUE),
    ("pull", QUEUE),
    ("stats", QUEUE),
    ("peek", QUEUE),
    ("retry", QUEUE),
    ("result", QUEUE | {"job": "1"}),
    ("purge", QUEUE | {"state": "dead"}),
    ("configure", QUEUE | {"aging": 0}),
    ("schedule", QUEUE | {"name": NAME, "data": "x", "every": 3_600_000}),
    ("buckets", QUEUE | {"count": 2}),
    ("delete", QUEUE),
    ("elect", {"name": NAME}),
    ("elect", {"name": NAME, "candidate": "c"}),
    ("register", REGISTRY | {"set": "s", "ids": ["a"]}),
    ("unregister", REGISTRY | {"ids": ["a"]}),
    ("query", REGISTRY | {"where": "s"}),
    ("delete", REGISTRY),
]
SOCKET_CALLS = [
    lambda client, topic: client.publish(topic, "x"),
    lambda client, topic: client.subscribe(topic),
    lambda client, topic: client.get(topic),
    lambda client, topic: client.erase(topic),
]
numbers = itertools.count()


def fresh(user):
    return f"users/{user}/{next(numbers)}"


def filled(fields, name):
    return {field: name if it is NAME else it for field, it in fields.items()} | {"domain": "D"}


def topics(events):
    return [event["topic"] for event in events]


def behind(reply):
    return [{"log": reply["log"], "seq": reply["seq"]}]


@pytest.fixture(scope="module")
def nodes(module_cluster):
    """The user `ann` has her rights from the settings, and those with a token from its claims."""
    cluster = module_cluster
    users = write_users(
        cluster.folder / "users", **dict.fromkeys(["root", "ann", "frodo"], "secret")
    )
    text = cluster.clusternode("heron", master("D", dirtyRead=True))
    text += f"security/htpasswd={users}\nsecurity/jwt/secret={SECRET}\npasswd[frodo]=secret\n"
    text += "security/nodes=fro*\n"
    for right in ("read", "write"):
        text += f"security/{right}[root]=*\nsecurity/{right}[frodo]=D\n"
        text += f"security/{right}[an*]={OWN}\n"
    heron, frodo = cluster.start("heron", text), cluster.start("frodo", text)
    frodo.wait_for_link(heron, login=ROOT)
    return {"master": heron, "slave": frodo}


@pytest.fixture(params=["master", "slave"])
def node(nodes, request):
    yield nodes[request.param]
    nodes[request.param].drop_clients()


@pytest.fixture
def root(nodes):
    with nodes["master"].client(*ROOT) as client:
        yield client


@pytest.fixture
def user():
    return f"user-{next(numbers)}"


def own_token(user):
    return token(user, read=[OWN], write=[OWN])


def publish(root, *names, **fields):
    requests = ({"op": "publish", "domain": "D", "topic": it, "data": "x"} | fields for it in names)
    return root.call_all(requests)[-1]


@pytest.mark.parametrize("way", ["password", "token", "http"])
def test_each_op_is_allowed_on_the_users_own_names_alone(node, way):
    user = "ann" if way == "password" else "joe"
    client = node.client("ann", "secret") if way == "password" else logged_in(node, own_token(user))

    def is_refused(op, fields):
        if way == "http":
            return node.http(f"/v1/{op}", fields, headers=bearer(own_token(user))).status == 403
        return client.ask(op, **fields).get("code") == "forbidden"

    for op, fields in OPS:
        if way != "http" or not (op in ("subscribe", "worker") or "ephemeral" in fields):
            assert not is_refused(op, filled(fields, fresh(user))), (op, fields)
            assert is_refused(op, filled(fields, fresh("bob"))), (op, fields)
    assert is_refused("pull", {"domain": "D", "queues": [fresh(user), fresh("bob")]})


def test_each_call_over_socket_is_allowed_on_the_users_own_names_alone(node):
    client = login(node, "ann")
    for call in SOCKET_CALLS:
        call(client, key(fresh("ann"), domain="D"))
        with pytest.raises(Refused, match="notAuthorized"):
            call(client, key(fresh("bob"), domain="D"))


def test_a_query_over_socket_yields_and_erases_only_the_users_own(node, root):
    mark = f"m{next(numbers)}"
    own, hidden, later = fresh("ann"), fresh("bob"), fresh("ann")
    publish(root, hidden, own, meta=f"<{mark}/>")
    client, query = login(node, "ann"), xpath(f"//{mark}", domain="D")
    assert [it.oid for it in client.get(query)] == [own]
    client.subscribe(query)
    publish(root, hidden, later, meta=f"<{mark}/>")
    assert [it.oid for it in client.take(2)] == [own, later]
    assert sorted(client.erase(query)) == sorted([own, later])
    assert topics(root.call("get", domain="D", xpath=f"//{mark}")["messages"]) == [hidden]


def test_of_writes_that_arrive_together_only_the_forbidden_are_refused(node, root, user):
    names = [fresh(it) for it in (user, user, "bob", user, "bob", "bob", user)]
    client = logged_in(node, own_token(user))
    ids = client.request_all(
        {"op": "publish", "domain": "D", "topic": n, "data": ""} for n in names
    )
    assert [client.reply(id)["op"] == "ok" for id in ids] == [user in name for name in names]
    stored = [bool(root.call("get", domain="D", topic=name)["messages"]) for name in names]
    assert stored == [user in name for name in names]


@pytest.mark.parametrize(
    "selector",
    [{}, {"domain": "D"}, {"domain": "D", "topic": "users/+/+"}, {"domain": "D", "xpath": "//key"}],
    ids=str,
)
def test_a_wider_read_yields_only_what_the_user_may_read(node, root, user, selector):
    start = publish(root, "start")
    first, second, live = (fresh(user) for _ in range(3))
    publish(root, fresh("bob"), first, fresh(user + "x"), second, fresh("zed"))
    client = logged_in(node, own_token(user))

    for history in (1, 5):
        pages = client.pages("get", limit=1, history=history, **selector)
        seen = topics(message for page in pages for message in page["messages"])
        assert seen == sorted([first, second])

    client.call("subscribe", sub="values", **selector)
    assert topics(client.take(2, "message")) == [first, second]
    client.call("subscribe", sub="resumed", after=behind(start), **selector)
    assert topics(client.take(2, "message")) == [first, second]

    with node.client(*ROOT) as near:  # At the slave, these are dirty reads.
        hidden = fresh("bob")
        publish(near, hidden)
        near.call("erase", domain="D", topic=hidden)
        publish(near, live)
    assert topics(client.take(2, "message") + client.drain()) == [live, live]


@pytest.mark.parametrize("kind", ["durable", "group"])
def test_a_wider_durable_or_group_holds_only_what_the_user_may_read(node, root, user, kind):
    client = logged_in(node, own_token(user))
    client.call("subscribe", sub="s", domain="D", initial=False, **{kind: user})
    publish(root, fresh("bob"), own := fresh(user))
    assert topics(client.take(1, "message") + client.drain()) == [own]


def test_a_user_cannot_take_messages_from_the_group_of_one_with_other_rights(node, root, user):
    root.call("subscribe", sub="s", domain="D", group=user)
    intruder = logged_in(node, own_token(user))
    intruder.ask("subscribe", sub="s", domain="D", group=user)
    publish(root, *(names := [fresh("bob") for _ in range(6)]))
    assert topics(root.take(6, "message")) == names
    assert intruder.drain() == []


def test_a_request_reaches_only_those_who_may_read_its_topic(node, root, user):
    client = logged_in(node, own_token(user))
    client.call("subscribe", sub="s", domain="D", initial=False)
    with pytest.raises(BlasterError, match="^(not_found|timeout)"):
        root.call("request", domain="D", topic=fresh("bob"), data="", wait=200)
    asked = root.request("request", domain="D", topic=(own := fresh(user)), data="")
    request = client.event("message")
    assert request["topic"] == own
    client.call("reply", to=request["replyTo"], data="yes")
    assert root.result(asked)["data"] == "yes"


@pytest.mark.parametrize(
    "kind, op, fields",
    [
        ("queues", "enqueue", QUEUE | {"data": ""}),
        ("registries", "register", REGISTRY | {"set": "s", "ids": ["a"]}),
        ("elections", "elect", {"name": NAME, "candidate": "c"}),
        ("schedules", "schedule", QUEUE | {"name": NAME, "data": "", "every": 3_600_000}),
        ("durables", "subscribe", TOPIC | {"sub": NAME, "durable": NAME}),
        ("groups", "subscribe", TOPIC | {"sub": NAME, "group": NAME}),
    ],
)
def test_a_list_and_its_pages_name_only_the_users_own(node, root, user, kind, op, fields):
    client, own = logged_in(node, own_token(user)), sorted([fresh(user), fresh(user)])
    for other in ("bob", user + "-", "zed"):
        root.call(op, **filled(fields, fresh(other)))
    for name in own:
        client.call(op, **filled(fields, name))
    pages = list(client.pages("list", domain="D", kind=kind, limit=1))
    assert not any(other in str(pages) for other in ("bob", "zed", user + "-"))
    assert [item["name"] for page in pages for item in page["items"]] == own


@pytest.mark.parametrize("op", ["extend", "fail", "done"])
def test_a_receipt_is_no_right_on_its_queue(node, root, user, op):
    client = logged_in(node, own_token(user))
    for queue, outcome in ((fresh("bob"), "forbidden"), (fresh(user), None)):
        root.call("enqueue", domain="D", queue=queue, data="")
        receipt = root.call("pull", domain="D", queue=queue)["jobs"][0]["receipt"]
        assert client.ask(op, receipt=receipt).get("code") == outcome


def test_a_schedule_belongs_to_those_who_may_write_its_queue(node, root, user):
    schedule = {"domain": "D", "name": user, "data": "", "every": 3_600_000}
    root.call("schedule", queue=fresh("bob"), **schedule)
    client = logged_in(node, own_token(user))
    with pytest.raises(BlasterError, match="^forbidden"):
        client.call("schedule", queue=fresh(user), **schedule)
    with pytest.raises(BlasterError, match="^forbidden"):
        client.call("unschedule", domain="D", name=user)
    root.call("schedule", queue=fresh(user), **schedule)
    client.call("unschedule", domain="D", name=user)


@pytest.mark.parametrize("name", ["#", "+", "*", "ann/mail", "%u"])
def test_a_name_gains_nothing_by_what_it_holds(node, root, name):
    publish(root, "users/ann/mail/1")
    client = logged_in(node, token(name, read=[OWN, "%u"], write=[OWN, "%u"]))
    assert client.call("get")["messages"] == []
    for op, fields in (("erase", {"topic": "users/ann/mail/1"}), ("stats", {"queue": "q"})):
        assert client.ask(op, domain="D", **fields)["code"] == "forbidden"


def test_a_site_is_held_to_its_own_topics_whatever_it_allows_its_clients(cluster, tmp_path):
    users = write_users(tmp_path / "users", root="secret", **{"ship-1": "secret"})
    topology = cluster.clusternode("hub", master("D")) + "passwd[ship-1]=secret\n"
    rights = {f"security/{right}[root]": "*" for right in ("read", "write")}
    rights |= {f"security/{right}[ship-*]": "D[ships/%u/#]" for right in ("read", "write")}
    hub = cluster.start(
        "hub", topology, {"security/htpasswd": users, "security/nodes": "ship-*", **rights}
    )
    ship = cluster.start("ship-1", topology)
    root, crew = hub.client(*ROOT), ship.client()
    start = publish(root, "start")
    publish(root, "ships/ship-2/orders", "ships/ship-1/orders")
    root.call("enqueue", domain="D", queue="ships/ship-2/jobs", data="")
    ship.wait_for_link(hub)

    assert publish(crew, "ships/ship-1/position")["state"] == "committed"
    with pytest.raises(BlasterError, match="^forbidden"):
        publish(crew, "ships/ship-2/position")
    with pytest.raises(BlasterError, match="^forbidden"):
        crew.call("pull", domain="D", queue="ships/ship-2/jobs")
    own = ["ships/ship-1/orders", "ships/ship-1/position"]
    assert topics(crew.call("get", domain="D")["messages"]) == own
    assert crew.call("list", domain="D", kind="queues")["items"] == []
    crew.call("subscribe", sub="s", domain="D", after=behind(start))
    assert topics(crew.take(2, "message") + crew.drain()) == own


def test_mqtt_with_a_token_has_the_same_rights(node, root, user):
    client = Mqtt(node.port).connect(login=("ignored", own_token(user)))
    assert client.subscribe("D/users/bob/#", f"$share/{user}/D/users/bob/#") == [0x87, 0x87]
    publish(root, fresh("bob"), retained := fresh(user))
    assert client.subscribe("#") == [1]
    assert client.message().topic == f"D/{retained}"
    assert client.publish(f"D/{fresh('bob')}", "x").code == 0x87
    publish(root, fresh("bob"), live := fresh(user))
    assert client.message().topic == f"D/{live}"
    assert client.publish(f"D/{fresh(user)}", "x").code < 0x80

    will = {"topic": f"D/{fresh('bob')}", "payload": "x"}
    assert Mqtt(node.port).connect(login=("", own_token(user)), will=will).connack.code == 0x87


def test_a_resumed_mqtt_session_has_only_its_new_tokens_rights(node, root, user):
    def resume(*rights):
        login = (user, token(user, read=rights))
        return Mqtt(node.port).connect(user, clean=False, login=login, session_expiry=60)

    first = resume(OWN, f"D[former/{user}]")
    assert first.subscribe(f"D/+/{user}/#") == [1]
    publish(root, f"former/{user}")
    first.message(ack=False)
    first.close()
    second = resume(OWN)
    assert second.connack.present
    publish(root, f"former/{user}", own := fresh(user))
    assert second.message().topic == f"D/{own}"
