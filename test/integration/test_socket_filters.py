"""What content filters may cost, and what becomes of a message that they cannot judge."""

import random

import pytest

from socket_client import Refused, login, texts, unit

MIB = 1 << 20
COSTLY = "[ab]*a[ab]{900}"  # No small automaton matches it.


def filter(kind, query):
    return f"<filter type='{kind}'>{query}</filter>"


def a_or_b(size, matching):
    letters = random.Random(size).choices("ab", k=size)
    letters[-901] = "a" if matching else "b"
    return "".join(letters)


@pytest.mark.parametrize(
    "qos, small, large",
    [
        (filter("GnuRegexFilter", COSTLY), "a" * 901, "ab" * MIB),
        (filter("XPathFilter", "//a"), "<a/>", f"<a>{'x' * MIB}</a>"),
        (filter("XPathFilter", "//a"), "<a/>", "<a>" * 40 + "</a>" * 40),
    ],
    ids=["regex", "large XML", "deep XML"],
)
def test_a_message_that_a_filter_cannot_judge_is_reported(node, qos, small, large):
    joe, watcher = login(node), login(node, "watcher")
    watcher.subscribe("__sys__deadMessage")
    joe.subscribe("t", qos)
    joe.publish("t", large)
    with pytest.raises(Refused, match="^user.maxSizeExceed.*cannot be filtered"):
        joe.get("t", qos)
    assert joe.get("t", qos + filter("ContentLenFilter", 10)) == []
    joe.publish("t", small)
    [update], [dead] = joe.take(1), watcher.take(1)
    assert (update.content.decode(), update.properties["__gap"]) == (small, b"true")
    assert dead.properties["__oid"] == b"t"
    node.wait_for_log("cannot be filtered")


def test_costly_filters_that_take_many_turns_lose_nothing_and_keep_the_order(node):
    joe, ann = login(node), login(node, "ann")
    contents = [a_or_b(4_000 + n, matching=n % 2 == 1) for n in range(40)]
    for n, content in enumerate(contents):
        ann.publish(f"t{n}", content)
    costly = filter("GnuRegexFilter", COSTLY)
    joe.subscribe("<key queryType='XPATH'>//key[starts-with(@oid,'t')]</key>", costly)
    ann.publish("t0", contents[1])
    got = texts(joe.take(21))
    assert got == contents[1::2] + [contents[1]]
    assert sorted(texts(joe.get("<key queryType='XPATH'>//key</key>", costly))) == sorted(got)


def test_filters_that_take_seconds_over_one_message_do_so_off_the_event_loop(node):
    joe, content = login(node), a_or_b(30_000, matching=True)
    costly = filter("GnuRegexFilter", COSTLY) * 4
    joe.subscribe("t", costly)
    before = node.cpu_ticks(), node.cpu_ticks(main_thread=True)
    joe.publish("t", content)
    assert texts(joe.take(1)) == texts(joe.get("t", costly)) == [content]
    assert node.cpu_ticks(main_thread=True) - before[1] < (node.cpu_ticks() - before[0]) / 4


def test_calls_whose_filters_are_slow_to_compile_let_others_in_between(node):
    joe, sue = login(node), login(node, "sue")
    patterns = filter("Sql92Filter", " OR ".join(["a REGEX '[a-c]{0,490}'"] * 16))
    # In one write, and each refused at once, so that nothing else makes the node stop reading.
    refused = joe.frame("get", unit(patterns * 2, "t"), "refused")
    last = joe.frame("publish", unit("", "order", "joe"), "last")
    joe.send(refused * 60 + last)
    with pytest.raises(Refused, match="^user.maxSizeExceed.*16 patterns"):
        joe.result("refused")
    sue.publish("order", "sue")
    joe.result("last")
    assert texts(sue.get("order")) == ["joe"]
