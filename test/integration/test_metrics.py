"""GET /metrics."""

import subprocess

from support import clusternode, server_program


def scrape(node):
    response = node.http("/metrics")
    assert response.status == 200, response.text
    lines = (line for line in response.text.split("\n") if line and not line.startswith("#"))
    return {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}


def test_the_figures_follow_what_the_node_did(cluster):
    node = cluster.start(properties=clusternode("frodo", None))
    client = node.client()
    client.call("subscribe", sub="s", topic="t")
    client.call_all([{"op": "publish", "topic": "t", "data": ""}] * 3)
    client.take(3, "message")
    client.call_all([{"op": "enqueue", "queue": "video", "data": ""}] * 5)
    client.call("pull", queue="video", max=2)

    metrics = scrape(node)
    assert metrics["blaster_published_total"] == metrics["blaster_delivered_total"] == 3
    assert metrics['blaster_queue_ready_jobs{domain="",queue="video"}'] == 3
    assert metrics['blaster_queue_leased_jobs{domain="",queue="video"}'] == 2
    assert metrics['blaster_link_up{node="frodo"}'] == 0
    assert metrics["blaster_commit_seconds_count"] > 0
    assert metrics["blaster_metrics_truncated"] == 0


def test_promtool_accepts_the_page_whatever_queues_are_called(cluster):
    node = cluster.start(properties=clusternode("frodo", None))
    node.client().call("enqueue", domain="é", queue='a"} 1 \\', data="")
    page = node.http("/metrics").body
    assert 'domain="é",queue="a\\"} 1 \\\\"'.encode() in page
    command = [server_program("promtool"), "check", "metrics"]
    check = subprocess.run(command, input=page, capture_output=True, timeout=60)
    assert check.returncode == 0, check


def test_clients_cannot_multiply_the_series_without_end(node):
    node.client().call_all({"op": "enqueue", "queue": f"q{n}", "data": ""} for n in range(1100))
    metrics = scrape(node)
    assert sum(series.startswith("blaster_queue_ready_jobs") for series in metrics) == 1000
    assert metrics["blaster_metrics_truncated"] == 1
