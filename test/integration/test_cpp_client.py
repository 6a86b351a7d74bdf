"""The C++ library against a real node: the cases in client/, and the examples in demo/cpp."""

import re

import pytest

from support import BIN, ROOT, wait_until

SOURCES = "".join(it.read_text() for it in (ROOT / "test/integration/client").glob("*.cpp"))
CASES = set(re.findall(r"BOOST_AUTO_TEST_CASE\(\s*(\w+)", SOURCES))
THROUGH_CRASHES = "each_message_once_through_crashes"


def scenario(cluster, node, name):
    program = BIN / "client_scenarios"
    return cluster.spawn(program, f"--run_test={name}", env={"BLASTER_URL": node.url})


@pytest.mark.parametrize("name", sorted(CASES - {THROUGH_CRASHES}))
def test_scenario(cluster, node, name):
    assert scenario(cluster, node, name).wait() == 0


def test_each_message_is_seen_once_while_the_node_is_killed_and_stopped(cluster, node):
    program = scenario(cluster, node, THROUGH_CRASHES)
    for end in (node.kill, node.stop, node.kill, node.kill):
        rounds = program.log().count("in step")
        wait_until(lambda: program.log().count("in step") > rounds + 1 or not program.running)
        end()
        node.start()
    node.client().call("publish", topic="stop", data="")
    assert program.wait() == 0


@pytest.mark.parametrize(
    "example, output", [("scores", "scores/final: We win\n"), ("coroutine", "hello\n")]
)
def test_example_runs_to_its_end(cluster, node, example, output):
    program = cluster.spawn(BIN / f"example_{example}", node.url)
    assert (program.wait(), program.log()) == (0, output)


@pytest.mark.parametrize(
    "example, output", [("worker", "encoding a.mp4"), ("buckets", "is 7"), ("leader", "leading")]
)
def test_example_runs_until_sigterm(cluster, node, example, output):
    node.client().call("enqueue", queue="encode", data="a.mp4")
    program = cluster.spawn(BIN / f"example_{example}", node.url)
    program.wait_for_log(output)
    assert program.stop() == 0


def test_a_leader_that_is_cut_off_steps_down_and_another_takes_over(cluster, node):
    proxy = cluster.proxy(node.id)
    first = cluster.spawn(BIN / "example_leader", proxy.url)
    first.wait_for_log("leading, with")
    second = cluster.spawn(BIN / "example_leader", node.url)
    proxy.cut()
    first.wait_for_log("no longer leading")
    second.wait_for_log("leading, with")
    assert first.stop() == 0
