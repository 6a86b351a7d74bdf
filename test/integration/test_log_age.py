"""log/maxAge, on a real node."""

from support import wait_until


def test_one_domains_log_is_bounded_by_age(cluster):
    node = cluster.start(settings={"log/maxAge[RADAR]": "200ms", "queue/history/maxEntries": 1})

    def replay(domain, log):
        with node.subscriber(domain=domain, after=[{"log": log, "seq": 0}]) as reader:
            return [event.get("data", event["op"]) for event in reader.drain()]

    logs = {
        domain: node.post("publish", domain=domain, topic="t", data=data).json["log"]
        for domain in ("NEWS", "RADAR")
        for data in "123"
    }
    wait_until(lambda: replay("RADAR", logs["RADAR"]) == ["gap", "3"], "the log to age")
    assert replay("NEWS", logs["NEWS"]) == ["1", "2", "3"]
