"""GET /metrics."""

import re

from support import ROOT, clusternode, master, run, server_program
from users import write_users

JOE = ("joe", "secret")


def scrape(node, login=None):
    response = node.http("/metrics", login=login)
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


def test_backlogs_and_edges_that_went_down_are_shown(cluster):
    heron = cluster.start("heron")
    frodo = cluster.start("frodo", clusternode("heron", heron.url, master("NEWS")))
    heron.wait_for_link(frodo)
    frodo.kill()
    heron.wait_for_link(frodo, "down")
    heron.client().call("send", to="/node/frdoo/client/joe", topic="t", data="")
    metrics = scrape(heron)
    assert metrics['blaster_link_up{node="frodo"}'] == 0
    assert metrics['blaster_outbox_queued{domain="__node/frdoo",via="frdoo"}'] == 1


def test_promtool_accepts_the_page_whatever_queues_are_called(cluster):
    node = cluster.start(properties=clusternode("frodo", None))
    node.client().call("enqueue", domain="é", queue='a"} 1 \\', data="")
    page = node.http("/metrics").body
    assert 'domain="é",queue="a\\"} 1 \\\\"'.encode() in page
    run([server_program("promtool"), "check", "metrics"], input=page, text=False)


def test_clients_cannot_multiply_the_series_without_end(node):
    node.client().call_all({"op": "enqueue", "queue": f"q{n}", "data": ""} for n in range(1100))
    metrics = scrape(node)
    assert sum(series.startswith("blaster_queue_ready_jobs") for series in metrics) == 1000
    assert metrics["blaster_metrics_truncated"] == 1


def test_times_refusals_logins_lag_and_memory_are_shown(cluster, tmp_path):
    settings = {"security/htpasswd": write_users(tmp_path / "users", joe="secret")}
    node = cluster.start(
        settings=settings | {"security/read[joe]": "*", "security/write[joe]": "D"}
    )
    client = node.client(*JOE)
    client.call("subscribe", sub="s", domain="D", durable="audit")
    client.call("subscribe", sub="g", domain="D", topic="t", group="mail", durable="mail")
    before = scrape(node, JOE)
    client.call_all([{"op": "publish", "domain": "D", "topic": "t", "data": "x" * 1000}] * 3)
    client.ask("publish", topic="t", data="")
    client.ask("nonsense")
    node.http("/v1/ping", {}, headers={"Authorization": "Bearer x"})

    after = scrape(node, JOE)
    risen = {series: value - before.get(series, 0) for series, value in after.items()}
    for code in ("forbidden", "bad_request", "unauthenticated"):
        assert risen[f'blaster_refusals_total{{code="{code}"}}'] == 1
    assert risen["blaster_failed_logins_total"] == 1
    for name, least in (("commit", 1), ("request", 3)):
        counts = [it for series, it in risen.items() if f"_{name}_seconds_bucket" in series]
        assert counts == sorted(counts)
        assert counts[-1] == risen[f"blaster_{name}_seconds_count"] >= least
    assert after['blaster_durable_lag_bytes{domain="D",durable="audit",user="joe"}'] >= 3000
    assert after['blaster_durable_lag_messages{domain="D",durable="audit",user="joe"}'] == 3
    group = 'domain="D",group="mail",topic="t",xpath=""'
    assert after[f"blaster_consumer_group_lag_messages{{{group}}}"] == 3
    for limit in ("valueBytes", "logMemoryBytes"):
        assert risen[f'blaster_memory_bytes{{limit="limits/{limit}"}}'] >= 3000
    assert after['blaster_memory_limit_bytes{limit="limits/valueBytes"}'] == 2 << 30


def test_the_alert_rules_pass_promtool_and_use_only_documented_metrics():
    rules = ROOT / "packaging/alerts.yml"
    run([server_program("promtool"), "check", "rules", "--lint-fatal", rules])
    manual = (ROOT / "requirements/operations.md").read_text()
    names = set(re.findall(r"\bblaster_(\w+?)(?:_bucket)?\b", rules.read_text()))
    assert len(names) > 10 and {name for name in names if f"`{name}`" not in manual} == set()
