"""What the outbox sends first, and what it leaves out, between real nodes."""

import time

import pytest

from support import clusternode, master, wait_until

D = "SHIPS"


@pytest.fixture
def fleet(cluster):
    line = cluster.proxy("hub")
    line.cut()
    hub = cluster.start("hub", cluster.clusternode("hub", master(D)))
    return cluster.start("ship", clusternode("hub", line.url, master(D))), line, hub


def publishes(topics, **fields):
    return [{"op": "publish", "domain": D, "topic": t, "data": d, **fields} for t, d in topics]


def test_an_alarm_passes_a_backlog_and_a_large_message(fleet):
    ship, line, hub = fleet
    client, reader = ship.client(), hub.subscriber(domain=D)
    client.call_all(publishes([("film", "x" * 2_000_000)] + [("log", "x" * 1000)] * 500))
    line.throttle(400_000)
    line.heal()
    wait_until(lambda: line.bytes_up > 30_000, "the film to be on its way")
    before = line.bytes_up
    client.tell("publish", domain=D, topic="alarm", data="fire", priority=9)
    assert reader.event()["topic"] == "alarm"
    assert line.bytes_up - before < 150_000


def test_only_the_newest_unexpired_values_cross_and_say_when_they_were_sent(fleet):
    ship, line, hub = fleet
    reader = hub.subscriber(domain=D)
    began = time.time()
    for numbers in range(0, 300), range(300, 600):
        ship.restart()
        ship.client().call_all(publishes([(f"at/{n % 3}", str(n)) for n in numbers], latest=True))
    ship.client().call("publish", domain=D, topic="wind", data="7", ttl=100)
    wait_until(lambda: ship.status()["counters"]["expired"] == 1, "the wind to expire")
    [backlog] = ship.status()["outboxes"]
    assert (backlog["queued"], backlog["bytes"], backlog["replaced"]) == (3, 9, 300)
    assert backlog["oldest"] >= 100

    line.heal()
    wait_until(lambda: not ship.status()["outboxes"], "the backlog to drain")
    events = reader.take(3, "message") + reader.drain()
    assert [event["data"] for event in events] == ["597", "598", "599"]
    assert all(began * 1000 < event["sent"] <= event["time"] - 100 for event in events)


def test_a_large_message_goes_on_after_the_hub_is_killed(fleet):
    ship, line, hub = fleet
    ship.client().call("publish", domain=D, topic="film", data="x" * 1_000_000)
    line.throttle(800_000)
    line.heal()
    wait_until(lambda: line.bytes_up > 450_000, "some pieces to be stored")
    hub.restart()
    wait_until(lambda: hub.post("get", domain=D).json["messages"], "the film")
    assert line.bytes_up < 1_300_000
