"""MQTT's topics in named domains, and at sites whose line is cut."""

import pytest

from mqtt_client import connect, resume
from support import master, wait_until


def test_a_topic_that_starts_with_a_named_domain_is_in_it(cluster):
    node = cluster.start("heron", cluster.clusternode("heron", master("NEWS")))
    names = ["NEWS/scores/final", "NEWS", "OTHER/scores/final"]
    filters = {
        "#": names,
        "+/scores/+": names[::2],
        "NEWS/#": names[:2],
        "NEWS/+/final": names[:1],
        "NEWS/scores/final": names[:1],
    }
    readers = {filter: connect(node) for filter in filters}
    for filter, reader in readers.items():
        assert reader.subscribe(filter, "$end") == [1, 1]
    writer = connect(node)
    for name in names:
        writer.publish(name, "x", retain=True)
    values = [(it["domain"], it["topic"]) for it in node.post("get").json["messages"]]
    assert values == [("", "NEWS"), ("", "OTHER/scores/final"), ("NEWS", "scores/final")]

    node.post("publish", topic="NEWS/scores/final", data="poses as NEWS")
    node.post("publish", domain="OTHER", topic="scores/final", data="not named")
    writer.publish("$end", "end")
    for filter, reader in readers.items():
        assert [it.topic for it in reader.until()] == filters[filter], filter


def test_subscriptions_follow_a_domain_that_is_named_later(cluster):
    node = cluster.start()
    # More than one turn's work comes before the reader's session.
    crowd, reader = connect(node, "crowd"), connect(node, "reader")
    crowd.subscribe(*(f"f/{number}" for number in range(2000)))
    reader.subscribe("NEWS/+")
    node.post("publish", domain="NEWS", topic="final", data="We win")
    node.reload(cluster.clusternode("heron", master("NEWS")))
    assert reader.texts(1) == ["We win"]
    assert reader.unsubscribe("NEWS/+") == [0]


@pytest.mark.parametrize("dirty", [False, True])
def test_a_sensor_at_a_site_is_stored_and_forwarded(cluster, dirty):
    hub, site, line = cluster.start_pair(master("PLANT", dirtyRead=dirty))
    office, sensor = connect(hub), connect(site)
    office.subscribe("PLANT/#", options=2)
    sensor.publish("PLANT/alarm", "on", retain=True)
    line.cut()
    sensor.publish("PLANT/level", "1", 1)
    sensor.publish("PLANT/level", "2", 2, correlation=b"c")
    sensor.publish("PLANT/alarm", "", retain=True)
    site.restart()
    line.heal()
    got = [office.message() for _ in range(4)]
    assert [(it.payload, it.qos) for it in got] == [(b"on", 1), (b"1", 1), (b"2", 2), (b"", 1)]
    assert got[2].properties == {"correlation": b"c"}
    assert hub.post("get", domain="PLANT").json["messages"] == []


def test_a_subscription_that_is_raised_to_qos_2_gets_no_more_dirty_reads(cluster):
    _, site, line = cluster.start_pair(master("PLANT", dirtyRead=True))
    reader = resume(site, "reader")
    for qos in (1, 2):
        reader.subscribe("PLANT/level", "last", options=qos)
    line.cut()
    connect(site).publish("PLANT/level", "once", 2)
    connect(site).publish("last", "end")
    assert reader.until() == []
    line.heal()
    assert reader.texts(1) == ["once"]


def test_a_share_at_a_site_outlasts_a_cut_line_but_not_its_session(cluster):
    hub, site, line = cluster.start_pair(master("PLANT"))
    member = connect(site)
    member.subscribe("$share/g/PLANT/+")
    line.cut()
    connect(hub).publish("PLANT/order", "waits")
    line.heal()
    assert member.texts(1) == ["waits"]
    line.cut()
    member.disconnect()
    site.restart()
    line.heal()
    wait_until(lambda: hub.post("list", kind="groups", domain="PLANT").json["items"] == [])
