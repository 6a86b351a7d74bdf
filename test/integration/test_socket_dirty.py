"""SOCKET subscribers at a slave that reads dirty."""

import pytest

from socket_client import (
    CONSUMABLE,
    PERSISTENT,
    STAYS,
    consumed,
    key,
    login,
    start_pair,
    texts,
    xpath,
)
from support import wait_until

TOPIC = key("t", domain="NEWS")
QUEUE = f"<topic>{CONSUMABLE}</topic>"


@pytest.fixture
def pair(cluster):
    return start_pair(cluster, dirtyRead=True)


@pytest.mark.parametrize("master_is_away", [True, False])
def test_a_restart_repeats_only_the_dirty_reads_that_were_not_acknowledged(pair, master_is_away):
    heron, frodo = pair
    joe, sue = login(frodo, "joe/1", callback=STAYS), login(frodo, "sue")
    joe.subscribe(TOPIC, PERSISTENT)
    if master_is_away:
        heron.kill()
        frodo.wait_for_link(heron, "down")
    for text in "ab":
        sue.publish(TOPIC, text, PERSISTENT)
    assert texts(joe.take(2) + joe.drain()) == list("ab")
    joe.acknowledging = False
    sue.publish(TOPIC, "c", PERSISTENT)
    assert texts(joe.take(1)) == ["c"]
    joe.subscribe("other", PERSISTENT)  # Its answer is behind the acknowledgements on the disk.

    frodo.restart()
    joe = login(frodo, "joe/1")
    if master_is_away:
        heron.start()
    frodo.wait_for_link(heron)
    login(frodo, "sue").publish(TOPIC, "d", PERSISTENT)
    reader = login(heron)
    wait_until(lambda: texts(reader.get(TOPIC)) == ["d"], "the master to have them all")
    reader.publish(TOPIC, "e", PERSISTENT)
    assert texts(joe.take(3) + joe.drain()) == list("cde")


def shared_out(sue, workers, sent):
    """Publishes those texts, and returns all that the workers get."""
    for text in sent:
        sue.publish(TOPIC, text)
    return sorted(sum(consumed(sue, TOPIC, workers), []))


def test_a_queue_gives_each_message_to_one_subscriber(pair):
    heron, frodo = pair
    login(heron).publish(TOPIC, "", "<administrative/>" + QUEUE)
    sue, workers = login(frodo, "sue"), [login(frodo), login(frodo)]
    for worker in workers:
        worker.subscribe(TOPIC)
    sue.erase(key("none", domain="NEWS"))  # Its answer follows those that the subscriptions await.
    assert shared_out(sue, workers, "abcdef") == list("abcdef")


def test_a_wide_subscription_learns_of_a_queue_from_its_first_message(pair):
    heron, frodo = pair
    sue, workers = login(frodo, "sue"), [login(frodo), login(frodo)]
    for worker in workers:
        worker.subscribe(xpath("//key", domain="NEWS"))
    login(heron).publish(TOPIC, "", "<administrative/>" + QUEUE)
    assert set(shared_out(sue, workers, "a")) == {"a"}
    assert shared_out(sue, workers, "bcdef") == list("bcdef")


def test_the_message_that_makes_a_queue_is_not_read_dirty(pair):
    _, frodo = pair
    sue, workers = login(frodo, "sue"), [login(frodo), login(frodo)]
    for worker in workers:
        worker.subscribe(TOPIC)
    sue.publish(TOPIC, "a", QUEUE)
    assert shared_out(sue, workers, "") == ["a"]


def test_a_dirty_read_that_the_master_puts_last_ends_as_the_subscribers_value(pair):
    heron, frodo = pair
    joe, sue = login(frodo), login(frodo, "sue")
    joe.subscribe(TOPIC)
    heron.kill()
    frodo.wait_for_link(heron, "down")
    sue.publish(TOPIC, "mine", PERSISTENT)
    assert texts(joe.take(1)) == ["mine"]
    frodo.pause()
    login(heron.start()).publish(TOPIC, "theirs", PERSISTENT)
    frodo.resume()
    assert texts(joe.take(2) + joe.drain()) == ["theirs", "mine"]
