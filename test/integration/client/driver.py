"""The Python client under test/integration/client_drivers.py, which says what a driver does.

It uses the blocking interface, and so the one for asyncio that lies beneath.
"""

import json
import ssl
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

from blaster_client import BlasterError, GiveUp, Snooze, blocking

words = [word.split("=", 1) for word in sys.argv[1:]]
given = dict(words)
options = {name: int(given[name]) for name in ("timeout", "linger") if name in given}
if "ca" in given:
    options["tls"] = ssl.create_default_context(cafile=given["ca"])
if "tokens" in given:
    options["token"] = Path(given["tokens"]).read_text
client = blocking.connect([url for name, url in words if name == "url"], **options)

loop = {"lease": int(given.get("lease", 1500)), "concurrency": int(given.get("jobs", 1))}
subscriptions, unacked, snoozed = {}, [], set()
slow_may_read, printing = threading.Event(), threading.Lock()


def show(frame):
    with printing:
        print(json.dumps(frame, default=vars), flush=True)


def show_error(error, **to):
    show({"op": "error", **to, "code": error.code, "message": error.message})


def show_answer(id, answer):
    if error := answer.exception():
        show_error(error, id=id)
    else:
        show((vars(answer.result()) if answer.result() else {}) | {"op": "ok", "id": id})


def relay(events, sub):
    if sub == "slow":
        slow_may_read.wait()
    try:
        for event in events:
            unacked.append(event)
            show(vars(event) | {"sub": sub})
    except BlasterError as error:
        show_error(error, sub=sub)


def perform(job, stop):
    def note(what):
        show({"op": "message", "sub": "worker", "data": f"{what} {job.attempt}"})

    note(job.text)
    if job.text == "throw":
        raise RuntimeError("it broke")
    if job.text == "give up":
        raise GiveUp("it is hopeless")
    if job.text == "snooze" and job.job not in snoozed:
        snoozed.add(job.job)
        raise Snooze(100)
    if job.text == "stop":
        stop()
    if job.text == "too much":
        return "x" * 5000
    if job.text != "hold" or job.attempt > 1:
        return f"did {job.text}"
    for percent in range(1, 51):
        job.progress(percent)
    job.lost.wait()
    note("lost")
    raise RuntimeError("the lease is lost")


def obey_locally(op, sub=None, **fields):
    if op == "subscribe":
        subscriptions[sub] = client.subscribe(**fields, buffer=int(given.get("buffer", 10_000)))
        threading.Thread(target=relay, args=(subscriptions[sub], sub), daemon=True).start()
    elif op == "ack":
        oldest = [event.seq for event in unacked].index(fields["seq"])
        subscriptions[sub].ack(unacked.pop(oldest))
    else:
        worker = Future()  # Its first job may start before work() has returned.
        worker.set_result(
            client.work(lambda job: perform(job, lambda: worker.result().stop()), **fields, **loop)
        )


def obey(op, **fields):
    if op == "ping":
        slow_may_read.set()
    answer = Future()
    try:
        if op not in ("subscribe", "ack", "worker"):
            return client.start(getattr(client, op), **fields)
        answer.set_result(obey_locally(op, **fields))
    except BlasterError as error:
        answer.set_exception(error)
    return answer


with client:
    for request in map(json.loads, sys.stdin):
        id = request.pop("id")
        obey(**request).add_done_callback(lambda answer, id=id: show_answer(id, answer))
